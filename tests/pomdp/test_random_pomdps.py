"""Random POMDPs go through every backend, and through a brute-force belief tree."""

import math

import pytest

import planner
from planner.formats.reading import read_model
from planner.pomdp.listed import action_node, blocks
from planner.runtime.errors import Source
from tests.oracles.random_pomdp import RandomPomdp
from tests.support import WRITERS, read

BACKENDS = ["sparse", "table", "add", "aadd", "xadd"]


@pytest.fixture(autouse=True)
def _as_if_large(tune):
    tune(blocks, few_states=0)
    tune(action_node, most_interpolated=2)


@pytest.mark.parametrize("backend", BACKENDS)
@pytest.mark.parametrize("seed", range(6))
def test_the_bounds_bracket_the_belief_tree_and_meet_it(seed, backend):
    pomdp, reports = RandomPomdp(seed), []
    optimal = pomdp.optimal(pomdp.start, 4, pomdp.discount)
    solution = planner.solve(
        read(pomdp.text()), horizon=4, backend=backend, tolerance=1e-8, observer=reports.append
    )
    summary = solution.summary
    assert (summary["status"], summary["backend"]) == ("solved", backend)
    assert all(report.lower <= optimal <= report.upper for report in reports)
    assert summary["lower"] <= optimal <= summary["upper"] <= summary["lower"] + 1e-8
    assert pomdp.earned(solution.policy, pomdp.discount) == pytest.approx(
        summary["value"], abs=1e-9
    )


@pytest.mark.parametrize("backend", ["sparse", "add"])
@pytest.mark.parametrize("seed", range(10, 16))
def test_an_infinite_horizon_is_within_the_tail_of_a_finite_tree(seed, backend):
    pomdp, discount = RandomPomdp(seed), 0.2
    near, tail = pomdp.optimal(pomdp.start, 4, discount), 9 * discount**4 / (1 - discount)
    solution = planner.solve(read(pomdp.text()), discount=discount, backend=backend, tolerance=1e-3)
    summary = solution.summary
    assert summary["horizon"] == math.inf
    assert near - tail - 1e-3 <= summary["lower"] <= near + tail
    assert summary["lower"] <= pomdp.earned(solution.policy, discount) <= summary["upper"]
    assert summary["upper"] - summary["lower"] <= 1e-3


@pytest.mark.parametrize("backend", BACKENDS)
@pytest.mark.parametrize("seed", range(15, 17))
def test_a_saved_solution_tracks_beliefs_and_bounds_their_values(seed, backend, tmp_path):
    pomdp = RandomPomdp(seed)
    planner.save_solution(planner.solve(read(pomdp.text()), horizon=4, backend=backend), tmp_path)
    first = planner.agent(solution := planner.load_solution(tmp_path))
    assert first.value == pytest.approx(solution.summary["value"], abs=1e-6)
    for seen, joint in pomdp.successors(pomdp.start, 0).items():
        belief = {state: p / sum(joint.values()) for state, p in joint.items()}
        agent = first.after("a0", dict(zip("oq", seen, strict=False)))
        for x, p in agent.belief["x"].items():
            assert p == pytest.approx(sum(q for state, q in belief.items() if state[0] == int(x)))
        optimal = pomdp.optimal(belief, 3, pomdp.discount)
        assert agent.value <= optimal + 1e-9
        assert agent.refine(60) == pytest.approx((optimal, optimal), abs=2e-6)
        chosen = pomdp.action_value(belief, int(agent.action[1]), 3, pomdp.discount)
        assert chosen == pytest.approx(optimal, abs=2e-6)


@pytest.mark.parametrize("replan", [False, True])
@pytest.mark.parametrize("seed", range(19, 23))
def test_simulation_earns_the_value(seed, replan):
    solution = planner.solve(read(RandomPomdp(seed).text()), horizon=5)
    outcome = planner.simulate(solution, episodes=4000, replan=replan)
    assert abs(outcome.mean - solution.summary["value"]) <= 4 * outcome.stderr + 1e-9


@pytest.mark.parametrize("kind", ["txt", "spudd"])
@pytest.mark.parametrize("seed", range(23, 27))
def test_converting_keeps_the_value(seed, kind):
    pomdp = RandomPomdp(seed)
    for action in pomdp.actions if kind == "spudd" else ():
        action["illegal"] = None
    converted = read_model(Source("converted", WRITERS[kind](read(pomdp.text()))), {})
    value = planner.solve(converted, horizon=3).summary["value"]
    assert value == pytest.approx(pomdp.optimal(pomdp.start, 3, pomdp.discount), abs=1e-6)
