"""Random models in every format go through the planner and through brute force."""

import math
from collections import defaultdict
from functools import cache, partial

import pytest

import planner
from planner.mdp import approximation
from planner.mdp.bellman import reordering
from tests.support import GENERATORS, WRITERS, assert_keeps_its_bounds, gap, read

pytestmark = pytest.mark.parametrize("kind", GENERATORS)
solve = partial(planner.solve, all_states=True)


@cache
def random_model(kind, seed):
    """A model and its listed twin. All backends share them, and the twin's optimal values."""
    text, mdp = GENERATORS[kind](seed)
    mdp.optimal = cache(mdp.optimal)
    return read(text), mdp


@pytest.mark.parametrize("seed", range(40))
def test_exact_values_and_policies_are_optimal_for_every_step_to_go(kind, seed, backend):
    model, mdp = random_model(kind, seed)
    solution = solve(model, horizon=4, backend=backend)
    scale = assert_keeps_its_bounds(solution, mdp, 4)
    assert solution.summary["backend"] == backend
    assert solution.summary["error_bound"] < 1e-9 * max(1, scale)
    assert solution.summary["policy_loss_bound"] < 1e-9 * max(1, scale)
    for steps, optimal in enumerate(mdp.optimal(4)):
        for state in mdp.states:
            assert solution.value(mdp.named(state), steps) == pytest.approx(
                optimal[state], 1e-9, 1e-9
            )


@pytest.mark.parametrize("seed", range(10))
def test_xadds_solve_finite_models_too(kind, seed):
    model, mdp = random_model(kind, seed)
    assert_keeps_its_bounds(solve(model, horizon=3, backend="xadd"), mdp, 3)


@pytest.mark.parametrize("seed", range(100, 108))
def test_an_infinite_horizon_stops_within_the_tolerance(kind, seed, backend):
    model, mdp = random_model(kind, seed)
    tolerance = [1e-8, 1e-2][seed % 2]
    solution = solve(model, tolerance=tolerance, backend=backend)
    assert_keeps_its_bounds(solution, mdp, math.inf)
    assert solution.summary["error_bound"] <= tolerance


@pytest.mark.parametrize("seed", range(200, 218))
@pytest.mark.parametrize("merges_early", [False, True])
def test_approx_keeps_its_promise(kind, seed, merges_early, backend, tune):
    if merges_early:
        tune(
            approximation,
            size_worth_merging=defaultdict(int),
            worthwhile=1,
            worth_two_backups=1,
            worth_new_scales=1,
        )
    model, mdp = random_model(kind, seed)
    fraction, horizon = [0.01, 0.05, 0.4][seed % 3], [3, 8, 8, math.inf][seed % 4]
    mdp.discount = 1 if seed % 4 == 1 else mdp.discount
    solution = solve(
        model, horizon=horizon, discount=mdp.discount, approx=fraction, backend=backend
    )
    scale = assert_keeps_its_bounds(solution, mdp, horizon)
    assert solution.summary["error_bound"] <= fraction * scale + 1e-11


@pytest.mark.parametrize("seed", [*range(300, 312), 17906])
def test_approx_step_reports_true_bounds(kind, seed, backend):
    model, mdp = random_model(kind, seed)
    horizon = [6, 6, math.inf][seed % 3]
    solution = solve(model, horizon=horizon, approx_step=0.05, backend=backend)
    assert_keeps_its_bounds(solution, mdp, horizon)
    assert solution.summary["error_bound"] < math.inf


@pytest.mark.parametrize("seed", range(400, 412))
def test_max_nodes_holds_and_reports_true_bounds(kind, seed, backend):
    model, mdp = random_model(kind, seed)
    horizon, limit = [6, 6, math.inf][seed % 3], 20 if kind == "infinite_rewards" else 6
    solution = solve(model, horizon=horizon, max_nodes=limit, backend=backend)
    assert_keeps_its_bounds(solution, mdp, horizon)
    assert solution.summary["value_nodes"] < limit


@pytest.mark.parametrize("seed", range(500, 512))
def test_a_run_that_is_stopped_still_bounds_the_requested_horizon(kind, seed, backend):
    def interrupt(report):
        if report.iteration == 1 + seed % 3:
            raise KeyboardInterrupt

    model, mdp = random_model(kind, seed)
    options = {"approx_step": 0.05} if seed % 2 else {}
    solution = solve(model, horizon=9, observer=interrupt, backend=backend, **options)
    assert (solution.summary["status"], solution.summary["value"]) == ("interrupted", None)
    assert solution.summary["iterations"] == 1 + seed % 3
    assert_keeps_its_bounds(solution, mdp, 9)


@pytest.mark.parametrize("seed", range(600, 610))
def test_reordering_in_mid_run_changes_no_value(kind, seed, backend, tune):
    tune(reordering, first_try=0, growth=0, dense=[0, math.inf][seed % 2])
    model, mdp = random_model(kind, seed)
    solution = solve(model, horizon=12, backend=backend)
    assert solution.summary["error_bound"] < 1e-9 * max(
        1, assert_keeps_its_bounds(solution, mdp, 12)
    )


@pytest.mark.parametrize("seed", range(700, 725))
@pytest.mark.parametrize("route", [["txt"], ["spudd", "txt"]], ids="-".join)
def test_converting_keeps_every_value(kind, seed, route):
    text, mdp = GENERATORS[kind](seed)
    try:
        for extension in route:
            text = WRITERS[extension](read(text))
    except planner.InputError as error:
        assert kind == "infinite_rewards" and "SPUDD has no infinite rewards" in str(error)
        return
    solution, optimal = solve(read(text), horizon=4), mdp.optimal(4)[-1]
    extras = {variable.name: variable.domain.values[-1] for variable in solution.variables}
    for state in mdp.states:
        assert gap(solution.value(extras | mdp.named(state)), optimal[state]) < 1e-9
        assert (
            not mdp.moves[state] or solution.action(extras | mdp.named(state)) in mdp.moves[state]
        )
    if mdp.initial:
        assert gap(solution.summary["value"], mdp.mean(optimal)) < 1e-9
