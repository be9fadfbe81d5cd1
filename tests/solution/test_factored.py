"""Action values made of local terms answer as a brute force over all states does."""

import itertools
import json
import math
from dataclasses import replace

import numpy as np
import pytest

import planner
from planner.diagrams.factors import ActionValues, Factor
from planner.solution import term_diagrams
from planner.solution.factored import FactoredStage, FactoredStages, FactoredValues, GreedyPolicy
from tests.support import GENERATORS, solve


def random_values(rng, arities, actions):
    """Tenths do not add up exactly, so many actions tie only after rounding. In some states
    no action is legal, as can happen in those that were not solved."""

    def term(entries):
        scope = tuple(sorted(rng.permutation(len(arities))[: rng.integers(4)].tolist()))
        return Factor(scope, np.array(rng.choice(entries, [arities[v] for v in scope])))

    def terms():
        return [term([-0.1, 0.0, 0.1, 0.2, 0.3]) for _ in range(rng.integers(4))]

    own = [[*terms(), term([0.0, 0.0, -math.inf])] for _ in range(actions)]
    return ActionValues(terms(), own, term([0.0] * 7 + [1.0]), rng.choice([0, 1e-9, 0.1, 0.15]))


def brute_force(q, state):
    def add(terms):
        result = 0.0
        for scope, table in terms:
            result += table[tuple(state[v] for v in scope)]
        return result

    if add([q.terminal]):
        return 0.0, -1
    own = list(map(add, q.own))
    return add(q.shared) + max(own), next(a for a, x in enumerate(own) if x >= max(own) - q.tie)


def all_states(arities):
    return list(itertools.product(*map(range, arities)))


def with_terms(solution, values, **fields):
    arities = [len(v.domain.values) for v in solution.variables]
    stages = FactoredStages([FactoredStage(q, 0.5) for q in values], arities, **fields)
    return replace(
        solution,
        policy=GreedyPolicy(stages),
        value_function=FactoredValues(stages),
        resume_state=None,
    )


@pytest.mark.parametrize("seed", range(60))
def test_values_actions_and_diagrams_agree_with_brute_force(seed, tune):
    rng = np.random.default_rng(seed)
    arities = rng.integers(2, 4, 5).tolist()
    q, states = random_values(rng, arities, 5), all_states(arities)
    stages = FactoredStages([FactoredStage(q, 0.0)], arities)
    values, actions = map(list, zip(*[brute_force(q, state) for state in states], strict=True))
    assert FactoredValues(stages).at(states) == values
    assert GreedyPolicy(stages).decide(states).actions.tolist() == actions
    assert FactoredValues(stages).diagram().evaluate(np.array(states)).tolist() == values
    for most_states in (1000, 0):  # state by state, and then by diagrams
        tune(term_diagrams, most_states=most_states)
        assert GreedyPolicy(stages).diagram().evaluate(np.array(states)).tolist() == actions


@pytest.mark.parametrize("count", [0, 1, 3])
def test_saved_terms_answer_as_before(tmp_path, count):
    rng = np.random.default_rng(count)
    base = planner.solve(planner.load("machine"), horizon=3)
    arities = [len(v.domain.values) for v in base.variables]
    values = [random_values(rng, arities, len(base.actions)) for _ in range(count)]
    planner.save_solution(with_terms(base, values), tmp_path / "s")
    loaded, states = planner.load_solution(tmp_path / "s"), all_states(arities)
    assert loaded.policy.is_empty == (count == 0)
    assert loaded.value_function.at(states, 0) == [0] * len(states)
    assert loaded.policy.decide(states, 0).actions.tolist() == [-1] * len(states)
    for steps, q in enumerate(values, start=1):
        actions = loaded.policy.decide(states, steps).actions.tolist()
        found = zip(loaded.value_function.at(states, steps), actions, strict=True)
        assert list(found) == [brute_force(q, state) for state in states]


def test_stages_that_share_their_terms_are_stored_once(tmp_path):
    rng, base = np.random.default_rng(0), planner.solve(planner.load("machine"), horizon=4)
    arities = [len(v.domain.values) for v in base.variables]
    first, last = (random_values(rng, arities, len(base.actions)) for _ in range(2))
    items = [FactoredStage(first, 0.0), *[FactoredStage(last, 0.0, x) for x in (0.0, 2.0, 3.0)]]
    stages, states = FactoredStages(items, arities), all_states(arities)
    solution = replace(base, policy=GreedyPolicy(stages), value_function=FactoredValues(stages))
    for name in "ab":  # the second one is written from what was read
        planner.save_solution(solution, tmp_path / name)
        solution = planner.load_solution(tmp_path / name)
    assert len(json.loads((tmp_path / "b" / "solution.json").read_text())["ties"]) == 2
    for steps, (q, _, offset) in enumerate(items, start=1):
        values, actions = np.array([brute_force(q, state) for state in states]).T
        expected = values + offset * (actions >= 0)
        assert solution.value_function.at(states, steps) == pytest.approx(expected)
        assert np.array_equal(solution.policy.diagram(steps).evaluate(np.array(states)), actions)


def rough_terms(solution, mdp, horizon, rng):
    """The action values of brute force with some noise, as one term for each action."""
    arities = [len(v.domain.values) for v in solution.variables]
    scope, stages = tuple(range(len(arities))), []
    for future in mdp.optimal(horizon)[:horizon]:
        tables = {name: np.full(arities, -math.inf) for name in solution.actions}
        terminal = np.ones(arities)
        for state, moves in mdp.moves.items():
            point = tuple(solution.reader.state(mdp.named(state).items()))
            for name in moves:
                tables[name][point], terminal[point] = mdp.q(future, state, name) + rng.normal(), 0
        own = [[Factor(scope, table)] for table in tables.values()]
        stages.append(ActionValues([], own, Factor(scope, terminal), 0.0))
    return with_terms(solution, stages)


@pytest.mark.parametrize("kind", ["language", "modern"])
@pytest.mark.parametrize("seed", range(15))
def test_simulate_and_evaluate_find_what_the_greedy_policy_earns(kind, seed):
    text, mdp = GENERATORS[kind](seed)
    solution = rough_terms(solve(text, horizon=3), mdp, 3, np.random.default_rng(seed))
    earned = mdp.earned(
        [{s: solution.action(mdp.named(s), k) for s in mdp.states} for k in (1, 2, 3)]
    )
    exact = planner.evaluate(solution)
    assert {s: exact.value(mdp.named(s)) for s in mdp.states} == pytest.approx(earned)
    start = max(mdp.states, key=lambda s: abs(earned[s]))
    outcome = planner.simulate(solution, episodes=4000, state=mdp.named(start))
    assert abs(outcome.mean - earned[start]) <= 4.5 * outcome.stderr + 1e-9
