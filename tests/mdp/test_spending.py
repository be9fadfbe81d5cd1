"""How `--approx` spends its error in value iteration."""

import math
from collections import defaultdict

import pytest

import planner
from planner.mdp import approximation, compression, history
from tests.oracles.brute_force import largest
from tests.support import GENERATORS, assert_keeps_its_bounds, gap, solve

KINDS = list(GENERATORS)


def random_model(seed):
    return GENERATORS[KINDS[seed % len(KINDS)]](seed)


def assert_stages_keep_their_bounds(solution, mdp, horizon):
    stages = solution.policy.stages.items
    assert len(stages) == horizon
    for steps, optimal in list(enumerate(mdp.optimal(horizon)))[1:]:
        if stages[steps - 1].value:
            error = max(gap(solution.value(mdp.named(s), steps), optimal[s]) for s in mdp.states)
            assert error <= stages[steps - 1].error_bound + 1e-14 * max(1, largest(optimal))


@pytest.fixture
def spends_eagerly(tune):
    """Small models take the paths that only costly backups would."""
    tune(
        approximation,
        size_worth_merging=defaultdict(int),
        worthwhile=1,
        worth_two_backups=1,
        work_worth_saving=0,
    )


@pytest.mark.parametrize("large_table", [0, math.inf])
def test_exact_backups_report_the_exact_value(backend, large_table, tune):
    tune(compression, large_table=large_table)
    model = planner.load("sysadmin", n=5)
    exact = planner.solve(model, horizon=6, backend=backend)
    small = planner.solve(model, horizon=6, backend=backend, approx=0.05)
    for key in ("value", "lower", "upper"):
        assert small.summary[key] == pytest.approx(exact.summary[key], rel=1e-12)
    assert small.summary["policy_loss_bound"] < 1e-9
    assert small.summary["value_nodes"] < exact.summary["value_nodes"]
    first = {variable.name: True for variable in small.variables}
    assert abs(small.value(first) - exact.value(first)) <= small.summary["error_bound"]


@pytest.mark.parametrize("seed", range(16))
def test_a_rounded_table_keeps_the_promise(seed, tune):
    tune(compression, large_table=0)
    text, mdp = random_model(seed)
    solution = solve(text, horizon=4, approx=0.1, backend="table")
    assert (
        solution.summary["error_bound"] <= 0.1 * assert_keeps_its_bounds(solution, mdp, 4) + 1e-11
    )


@pytest.mark.parametrize("seed", range(24))
def test_eager_spending_keeps_the_promise_in_one_pass(seed, backend, spends_eagerly):
    text, mdp = random_model(seed)
    fraction, horizon, reported = [0.02, 0.1, 0.4][seed % 3], [5, 14][seed // 4 % 2], []
    mdp.discount = 1 if seed % 5 == 0 else mdp.discount
    options = {"horizon": horizon, "discount": mdp.discount, "backend": backend}
    solution = solve(text, approx=fraction, observer=reported.append, **options)
    scale = assert_keeps_its_bounds(solution, mdp, horizon)
    assert solution.summary["error_bound"] <= fraction * scale + 1e-11
    assert_stages_keep_their_bounds(solution, mdp, horizon)
    assert len(reported) == solution.summary["iterations"]


def test_an_early_stop_serves_every_step_and_can_be_resumed(spends_eagerly, tune):
    tune(history, kept_value_nodes=1)
    model = planner.load("sysadmin", n=4)
    exact = planner.solve(model, horizon=60).summary
    early = planner.solve(model, horizon=50, approx=0.05, backend="table")
    assert early.summary["iterations"] < 15
    assert early.policy.stages.items[48].value is not None
    longer = planner.solve(model, horizon=60, resume=early).summary
    assert longer["resumed_from"] == early.summary["iterations"]
    assert longer["lower"] <= exact["value"] <= longer["upper"]
    assert longer["error_bound"] <= 0.05 * exact["max"]
