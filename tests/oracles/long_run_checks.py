"""Compare the planner's total and average reward with the enumeration of all policies."""

import math
from fractions import Fraction

import planner
from tests.oracles.long_run import random_mdp
from tests.support import gap, read

NOISE = 1e-12  # of the model's decimals in doubles, over a thousand steps


def check_total(seed, **options):
    """Gives what kind of model this was."""
    mdp = random_mdp(seed)
    chains = [mdp.chain(policy) for policy in mdp.policies()]
    grows = any(gain > 0 for chain in chains for gain in chain.class_gains.values())
    swings = [pair for chain in chains for pair in chain.swings().items()]
    try:
        solution = planner.solve(read(mdp.text()), horizon=math.inf, all_states=True, **options)
    except planner.InputError as error:
        assert "--horizon average" in error.cause
        assert grows if "without bound" in error.cause else swings, error
        return "refused"
    best = list(map(max, zip(*[chain.totals() for chain in chains], strict=True)))
    assert not grows and all(mean <= best[s] for s, mean in swings)
    check_claims(solution, mdp, best, solution.value, lambda chain: chain.totals(), options)
    return "swinging" if swings else "doomed" if -math.inf in best else "plain"


def check_average(seed, **options):
    mdp = random_mdp(seed)
    best = list(map(max, zip(*[mdp.chain(p).gains() for p in mdp.policies()], strict=True)))
    solution = planner.solve(read(mdp.text()), horizon="average", all_states=True, **options)
    chain = check_claims(solution, mdp, best, solution.gain, lambda c: c.gains(), options)
    relative = [solution.value({"s": s}) for s in chain.states]
    for s, move in enumerate(chain.moves):
        if best[s] > -math.inf:
            ahead = sum(p * relative[t] for t, p in move.chances.items())
            assert abs(move.reward + ahead - best[s] - relative[s]) < 1e-5
    return "several gains" if len(set(best) - {-math.inf}) > 1 else "one gain"


def check_claims(solution, mdp, best, value_of, earned_by, options):
    summary, states = solution.summary, [{"s": s} for s in range(len(best))]
    noise = NOISE * max([1, *[abs(x) for x in best if x > -math.inf]])
    assert summary["status"] == "solved" and summary["error_bound"] <= 1e-6
    assert max(map(gap, map(value_of, states), best)) <= summary["error_bound"] + noise
    assert summary["lower"] - noise <= best[0] <= summary["upper"] + noise
    chain = mdp.chain(list(map(solution.action, states)))
    assert max(map(gap, earned_by(chain), best)) <= summary["policy_loss_bound"] + noise
    assert summary["policy_loss_bound"] <= 2e-6
    if not options:
        assert gap(planner.evaluate(solution).summary["value"], best[0]) <= 2e-6
        mixed = mdp.chain([{a: Fraction(1, len(own)) for a in own} for own in mdp.moves])
        if solution.is_average or not mixed.swings():
            found = planner.evaluate(solution, "random").summary
            assert gap(found["value"], earned_by(mixed)[0]) <= found["error_bound"] + 1e3 * noise
    return chain
