"""Places where a double, or a simplification, once stood in for the exact result."""

import math

import pytest

import planner
from tests.support import WRITERS, read, solve

X = "state x: real[0, 1] = 0.3\naction wait\n"


@pytest.mark.parametrize(
    ("reward", "expected"),
    [
        ("if 0.1 + 0.2 == 0.3 then x else 0", 0.3),
        ("floor(0.3 / 0.1) + x", 3.3),
        ("if 3 * x >= 0.9 then 1 else 0", 1),
        ("floor(10 * x)", 3),
    ],
)
def test_decimals_are_exact(reward, expected):
    assert solve(f"{X}reward {reward}", horizon=1).summary["value"] == pytest.approx(expected)


def test_converting_keeps_fractions():
    text = WRITERS["txt"](
        read("state x: real[0, 1] = 1 / 3  action wait  reward if 3 * x == 1 then 1 else 0")
    )
    assert solve(text, horizon=1).summary["value"] == 1


def test_a_square_root_cancels_against_its_square():
    solution = solve(f"{X}reward if sqrt(x) ^ 2 >= x then 1 else 0", horizon=1)
    assert [solution.value({"x": x}) for x in (0, 0.2, 0.3, 0.7)] == [1] * 4


def test_a_draw_may_have_bounds_that_read_the_state():
    text = "state x: real[1, 2] = 2  let d ~ uniform(0, x)  action wait  reward d"
    assert solve(text, horizon=2).summary["value"] == pytest.approx(2)


def test_approx_is_scaled_by_values_that_occur():
    solution = solve(
        f"{X}reward exp(x) - exp(x) * x + (if x > 0.5 then 0.2 else 0)", horizon=1, approx=0.05
    )
    truth = {x / 20: math.exp(x / 20) * (1 - x / 20) + 0.2 * (x > 10) for x in range(21)}
    bound = solution.summary["error_bound"]
    assert max(abs(solution.value({"x": x}) - v) for x, v in truth.items()) <= bound + 1e-12
    assert bound <= 0.05 * max(truth.values())


def test_a_parameter_steps_inside_an_open_bound_even_where_doubles_are_coarse():
    text = "state b: bool = true  action go(a: real[0, 2e12]) { require a < 1e12  reward a }"
    assert planner.solve(read(text), horizon=1).parameters({"b": True})["a"] < 1e12
