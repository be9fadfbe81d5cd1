"""Models with thousands of values or of actions."""

import math

import numpy as np
import pytest

import planner
from planner._kernel import Budget, TableDraw, TableProgram
from tests.oracles.random_wide import Shape
from tests.oracles.wide_checks import check_a_wide_model
from tests.support import read, solve

N = 10_000  # a cost of N squared would pass the memory limit, or take minutes
X = f"state x: 1..{N} = 1  reward x  horizon 2  "
WALK = f"action walk {{ next x ~ categorical(min(x + 1, {N}): 0.5, max(x - 1, 1): 0.5) }}  "
DRAWS = {
    "uniform": (X + WALK + f"action a {{ next x ~ uniform(1..{N}) }}", 1 + (N + 1) / 2),
    "named": (X + WALK + f"let d ~ uniform(1..{N}) action a {{ next x = d }}", 1 + (N + 1) / 2),
    "under a test": (
        X + "state y: bool = true  next y ~ bernoulli(0.5)  reward y  "
        f"action a {{ next x ~ if y and x % 2 == 1 then uniform(1..{N}) else x }}",
        2.5 + (N + 1) / 2,
    ),
}


@pytest.mark.parametrize("seed", range(1, 41))
def test_wide_random_models_agree_with_brute_force(seed):
    assert len(check_a_wide_model(seed)) >= 5


@pytest.mark.parametrize(
    ("seed", "shape"),
    [
        (0, Shape("classes", 16_384, 1, 64)),
        (0, Shape("values", 1500, 2, 3)),
        (0, Shape("actions", 3, 1, 260)),
        (0, Shape("pair", 5, 300, 4)),
    ],
)
def test_models_past_the_thresholds_agree_with_brute_force(seed, shape):
    assert len(check_a_wide_model(seed, shape)) == 6


def test_a_table_backs_up_classes_of_states_when_no_draw_reads_the_state():
    text = """
        state x: 0..16383 = 0
        let d ~ uniform(0..2)
        action go[k in 0..63] { next x = 100 * k + d }
        reward x
        horizon 2
    """
    solution = solve(text, backend="table")
    assert solution.value({"x": 16383}) == pytest.approx(16383 + 6301)
    assert solution.action({"x": 16383}) == "go[63]"


def test_a_table_program_refuses_a_step_that_would_overrun_a_buffer():
    program = TableProgram(Budget(), [(0, False), (1024, True)], 1)
    program.add_phase([])
    copy = TableDraw(np.zeros(1, np.uint32), [[(0, 1.0)]])
    program.add_average((0, []), (1, []), 0, copy, [], [(1024, 0, 0)], 0)
    with pytest.raises(RuntimeError):
        program.add_average((0, []), (1, []), 0, copy, [], [(1025, 0, 0)], 0)


@pytest.mark.parametrize("name", DRAWS)
def test_a_wide_draw_costs_in_proportion_to_its_size(name):
    text, value = DRAWS[name]
    model = read(text)
    for backend in ["auto", "table", "add", "aadd"]:
        summary = planner.solve(model, backend=backend, time_limit=20).summary
        assert (summary["status"], summary["solved_states"]) == ("solved", "reachable")
        assert summary["value"] == pytest.approx(value, rel=1e-11)


def test_a_fault_is_ruled_out_behind_a_wide_draw():
    """The logarithm of 0 has no value, but the walk never gets there."""
    summary = solve(f"state x: 0..{N} = 5  {WALK} reward log(x')  horizon 1").summary
    assert summary["value"] == pytest.approx(math.log(4 * 6) / 2)


def test_an_affine_solution_with_a_wide_variable_resumes():
    model = read(X + WALK)
    solution = planner.solve(model, backend="aadd", all_states=True)
    assert planner.solve(model, resume=solution, horizon=3).value({"x": 100}) == pytest.approx(300)


def test_a_pomdp_has_hundreds_of_observations():
    """The first guess is right one time in three, and the later ones always."""
    text = """
        state x: 0..599 ~ uniform(0..599)
        observation o: 0..299
        observe o = x' // 2
        action guess[k in 0..2] { reward x // 200 == k }
        horizon 3
    """
    assert planner.solve(read(text)).summary["value"] == pytest.approx(1 / 3 + 2)


def test_a_pomdp_has_hundreds_of_actions():
    text = """
        state x: 0..2 ~ uniform(0..2)
        observation o: bool
        observe o ~ bernoulli(if x' == 0 then 0.9 else 0.2)
        action a[k in 0..399] { reward if x == k % 3 then k else 0 }
        horizon 2
    """
    expected = (399 + 0.9 * 399 + 0.8 * 398) / 3
    assert planner.solve(read(text)).summary["value"] == pytest.approx(expected)


@pytest.mark.parametrize("rule", ["reward k * (x - 1) / 1000", "require x >= k  reward 1000 * k"])
def test_the_error_of_affine_diagrams_does_not_grow_with_the_actions(rule):
    text = f"state x: 0..2  action a[k in 0..599] {{ {rule} }}  reward x / 3  horizon 1"
    solution = solve(text, backend="aadd")
    best = 2 / 3 + (2000 if "require" in rule else 0.599)
    assert solution.value({"x": 2}) == pytest.approx(best, rel=1e-12)
    assert solution.summary["error_bound"] < 1e-12 * best
