"""Random models with real variables go through the planner and through pointwise solvers."""

import math
from fractions import Fraction

import pytest

from tests.oracles.random_hybrid import LIMIT, random_hybrid
from tests.support import WRITERS, read, solve


def points(model, g, count=12):
    corners = [
        g.point(model.reals, model.flags, True) | dict.fromkeys(model.reals, end)
        for end in (-LIMIT, LIMIT)
    ]
    return [g.point(model.reals, model.flags, on_grid=i % 3 > 0) for i in range(count)] + corners


def row(solution, state):
    return [
        Fraction(state[v.name]) if v.is_real else int(state[v.name]) for v in solution.variables
    ]


def value_at(solution, state, steps=None):
    return solution.value_function.diagram(steps).value_at(row(solution, state))


def earned(model, solution, state, steps):
    def policy(state, steps):
        return solution.policy.diagram(steps).annotations_at(row(solution, state))

    return model.earned(policy, state, steps)


@pytest.mark.parametrize("seed", range(40))
def test_discrete_actions_agree_exactly_with_expectimax(seed):
    degree = 1 + (seed % 4 == 3)
    model, g = random_hybrid(seed, degree=degree)
    horizon = 3 if degree == 1 and len(model.reals) == 1 else 2
    solution = solve(model.text(), horizon=horizon)
    low, high = solution.summary["min"], solution.summary["max"]
    for state in points(model, g):
        for steps in range(1, horizon + 1):
            assert value_at(solution, state, steps) == model.expectimax(state, steps)
        assert earned(model, solution, state, horizon) == value_at(solution, state)
        assert (low is None and degree > 1) or low <= float(value_at(solution, state)) <= high


@pytest.mark.parametrize("seed", range(16))
def test_real_actions_agree_with_a_scenario_tree(seed):
    model, g = random_hybrid(seed, parameters=1 + seed % 2, is_continuous=True)
    solution = solve(model.text(), horizon=2)
    assert solution.summary["policy_loss_bound"] < 1e-9
    for state in points(model, g, 3):
        found = value_at(solution, state)
        assert float(found) == pytest.approx(model.scenario_tree(state, 2), abs=1e-5)
        assert earned(model, solution, state, 2) == found


@pytest.mark.parametrize("seed", range(100, 116))
def test_a_policy_with_jumps_is_legal_and_comes_within_its_bound(seed):
    model, g = random_hybrid(seed, parameters=1)
    horizon = 3 - len(model.reals)
    solution = solve(model.text(), horizon=horizon)
    assert (loss := solution.summary["policy_loss_bound"]) < 1e-6
    for state in points(model, g):
        found = value_at(solution, state)
        assert 0 <= found - earned(model, solution, state, horizon) <= loss
        for action in model.actions:
            grid = [state | {"u": Fraction(k, 4)} for k in range(-8, 9)]
            for names in filter(lambda names: model.is_legal(action, names), grid):
                assert (
                    model.q(
                        action,
                        names,
                        lambda after: value_at(solution, after, horizon - 1) if horizon > 1 else 0,
                    )
                    <= found
                )


@pytest.mark.parametrize("seed", range(200, 216))
@pytest.mark.parametrize("option", [{"approx": 0.1}, {"approx_step": 0.1}, {"max_nodes": 9}])
def test_approximations_keep_their_bounds(seed, option):
    model, g = random_hybrid(seed)
    horizon = 5 - len(model.reals) - (len(model.reals) > 1)
    solution, exact = (solve(model.text(), horizon=horizon, **o) for o in (option, {}))
    summary = solution.summary
    for state in points(model, g, 40):
        optimal = value_at(exact, state)
        assert abs(value_at(solution, state) - optimal) <= summary["error_bound"]
        assert optimal - earned(model, solution, state, horizon) <= summary["policy_loss_bound"]
    largest = max(abs(exact.summary[key]) for key in ("min", "max"))
    assert summary["error_bound"] <= option.get("approx", math.inf) * largest
    assert summary["value_nodes"] < option.get("max_nodes", math.inf)


@pytest.mark.parametrize("seed", range(300, 308))
def test_a_stopped_run_bounds_the_requested_horizon(seed):
    def interrupt(report):
        raise KeyboardInterrupt

    model, g = random_hybrid(seed)
    solution = solve(model.text(), horizon=3, observer=interrupt)
    for state in points(model, g, 4):
        assert (
            abs(value_at(solution, state) - model.expectimax(state, 3))
            <= solution.summary["error_bound"]
        )


@pytest.mark.parametrize("seed", range(400, 408))
def test_converting_keeps_every_value(seed):
    model, g = random_hybrid(seed, parameters=seed % 2)
    first, second = (
        solve(text, horizon=1) for text in (model.text(), WRITERS["txt"](read(model.text())))
    )
    for state in points(model, g):
        assert value_at(first, state) == value_at(second, state)
