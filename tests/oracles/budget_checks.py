"""Compare budgets with the best mixture of deterministic policies, in exact fractions.

What policies can earn and spend is the convex hull of what the deterministic ones do (Altman 1999).
The optimum mixes at most one policy more than there are budgets, so those few can be enumerated.
"""

import itertools
import math
import random
from fractions import Fraction

import planner
from tests.oracles.long_run import Mdp, Move, random_mdp, solved
from tests.support import read

DISCOUNT = Fraction(9, 10)


def measured(mdp, policy, horizon):
    chain = mdp.chain(policy)
    if horizon == "discounted":
        return chain.discounted(DISCOUNT)[0]
    return chain.gains()[0] if horizon == "average" else chain.totals()[0]


def best_mixture(points, limits):
    """A point has a reward and then its uses. None if no mixture meets the limits."""
    points = [p for p in set(points) if p[0] > -math.inf]
    points = [
        p
        for p in points
        if not any(
            q != p and q[0] >= p[0] and all(map(Fraction.__le__, q[1:], p[1:])) for q in points
        )
    ]
    values = []
    for size in range(1, len(limits) + 2):
        tight = itertools.combinations(range(len(limits)), size - 1)
        for binding, mixed in itertools.product(tight, itertools.combinations(points, size)):
            rows = [[*[p[1 + k] for p in mixed], limits[k]] for k in binding]
            try:
                shares = solved([*rows, [1] * (size + 1)])
            except ZeroDivisionError:
                continue
            value, *uses = (sum(map(Fraction.__mul__, shares, x)) for x in zip(*mixed, strict=True))
            if min(shares) >= 0 and all(map(Fraction.__le__, uses, limits)):
                values.append(value)
    return max(values, default=None)


def check_budgets(seed):
    """Gives how the model came out."""
    rng = random.Random(seed)
    horizon = rng.choice(["discounted", "average", "total"])
    mdp = random_mdp(seed, rng.randint(2, 4), ["costs" if horizon == "total" else "mixed"])

    def spending():
        def spent(move):  # in a total, a free loop stays free
            is_free = horizon == "total" and not move.reward
            return Move(Fraction(0 if is_free else rng.choice([0, 1, 2, 5])), move.chances)

        return Mdp([{name: spent(move) for name, move in own.items()} for own in mdp.moves])

    spends = [spending() for _ in range(rng.choice([1, 1, 2]))]
    points = [tuple(measured(m, p, horizon) for m in (mdp, *spends)) for p in mdp.policies()]
    if not (finite := [point for point in points if point[0] > -math.inf]):
        return "doomed"
    first, second, share = rng.choice(finite), max(finite), Fraction(rng.randint(-1, 10), 10)
    ends = zip(first[1:], second[1:], strict=True)
    limits = [Fraction(round(100 * (x + share * (y - x))), 100) for x, y in ends]
    text = mdp.text()
    for k, (limit, each) in enumerate(zip(limits, spends, strict=True)):
        text += f"\nbudget b[{k}] <= {limit}\nspend b[{k}]: 0"
        for name in "abc":
            arms = "".join(
                f"{s}: {own[name].reward}, " for s, own in enumerate(each.moves) if name in own
            )
            text = text.replace(
                f"action {name} {{", f"action {name} {{ spend b[{k}]: match s {{ {arms}else: 0 }}\n"
            )
    options = (
        {"discount": 0.9}
        if horizon == "discounted"
        else {"horizon": horizon.replace("total", "inf")}
    )
    best = best_mixture(points, limits)
    try:
        solution = planner.solve(read(text), **options)
    except planner.InputError as error:
        if "no policy can meet" in error.cause:
            assert best is None
            return "unmet"
        if "has no limit" in error.cause or "without bound" in error.cause:
            raise
        assert "stay for good" in error.cause and horizon != "discounted", error
        return "needs memory"
    summary, noise = solution.summary, 1e-9 * max(1, abs(best))
    assert summary["status"] == "solved" and summary["error_bound"] <= 1e-6 * max(1, abs(best))
    assert summary["lower"] - noise <= best <= summary["upper"] + noise
    policy = [_chances(solution, s, own) for s, own in enumerate(mdp.moves)]
    assert abs(measured(mdp, policy, horizon) - best) <= 1e-6 * max(1, abs(best))
    for each, limit, report in zip(spends, limits, summary["budgets"].values(), strict=True):
        use = measured(each, policy, horizon)
        assert use <= limit + 2e-9 * max(1, limit) and abs(use - report["use"]) <= 1e-8 * max(
            1, limit
        )
    prices = [Fraction(report["shadow_price"]) for report in summary["budgets"].values()]
    dual = max(
        p[0] + sum(x * (b - u) for x, b, u in zip(prices, limits, p[1:], strict=True))
        for p in finite
    )
    assert abs(dual - best) <= 1e-6 * max(1, abs(best))
    return "drawn" if solution.policy.lotteries else "fixed"


def _chances(solution, state, own):
    try:
        chances = {name: Fraction(p) for name, p in solution.chances({"s": state}).items()}
    except planner.InputError:  # no policy reaches this state
        return next(iter(own), None)
    return {name: p / sum(chances.values()) for name, p in chances.items()}
