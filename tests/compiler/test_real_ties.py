"""Tests on irrational numbers in models with real variables: right, or refused with their line."""

import math
from pathlib import Path

import pytest

import planner
from planner.formats.reading import read_problem
from planner.runtime.errors import Source
from tests.inference.test_inference import network
from tests.support import read

REFUSAL = r"test.txt:2:\d+: .*irrational numbers"
BOTH_SIDES = "action a reward 100 * (sqrt(2) * x >= sqrt(8)) + 100 * (sqrt(2) * x <= sqrt(8))"


def solve(first, text, **options):
    return planner.solve(read(f"state x: real[0, 10] = {first}\n{text}"), **options)


def is_right_or_refused(question, expected):
    try:
        return question() == pytest.approx(expected)
    except planner.InputError as error:
        return "test.txt:2:" in str(error) and "irrational" in str(error)


@pytest.mark.parametrize("n", [2, 3, 5, 6, 7])
@pytest.mark.parametrize(
    ("first", "text", "expected"),
    [
        (
            3,
            "action a reward (sqrt({n}) * x >= sqrt(9 * {n})) - (sqrt({n}) * x > sqrt(9 * {n}))",
            3,
        ),
        ("{n}", "action a reward sqrt(x) * sqrt(x) == {n}", 3),
        ("{n}", "action a reward floor(log(x ^ 3) / log({n})) + ceil(exp(log(x))) - x", 9),
        (1, "action a {{ next x = min(10, sqrt({n}) * x) }} reward x == {n}", 1),
        (
            1,
            "action a(u: real[0, 3]) {{ require 7 * u <= sqrt(49 * {n}) reward u >= sqrt({n}) }}",
            3,
        ),
        (
            1,
            "action a(u: real[0, 3]) {{ require 7 * u <= sqrt(49 * {n}) reward u > sqrt({n}) }}",
            0,
        ),
        (2, "action a terminal sqrt({n}) * x == sqrt(4 * {n}) reward 1", 0),
        (1, "action a reward x > 1 - exp(-100 * {n})", 3),
        (1, "action a reward exp(x / 10 ^ (40 * {n})) > 1", 3),
    ],
)
def test_a_tie_is_never_guessed(first, text, expected, n):
    def value():
        return solve(str(first).format(n=n), text.format(n=n), horizon=3).summary["value"]

    assert is_right_or_refused(value, expected)


def test_only_the_states_at_a_tie_are_refused():
    with pytest.raises(planner.InputError, match=REFUSAL):
        solve(2, BOTH_SIDES, horizon=1)
    solution = solve(1, BOTH_SIDES, horizon=1)
    assert solution.summary["value"] == solution.value({"x": 2.000000001}) == 100
    with pytest.raises(planner.InputError, match=REFUSAL):
        solution.value({"x": 2})


@pytest.mark.parametrize("digits", [14, 16, 17, 30, 60, 90])
def test_a_query_beside_a_root_is_never_guessed(digits):
    solution = solve(1, "action a reward x > sqrt(3)", horizon=1)
    below = math.isqrt(3 * 100**digits)
    for top, expected in [(below, 0), (below + 1, 1)]:
        state = {"x": f"{top}/{10**digits}"}
        assert is_right_or_refused(lambda state=state: solution.value(state), expected)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("action a { next x = min(10, sqrt(3) * x) } reward x >= 10", 3),
        ("action a { next x = x * exp(-1) } reward (x > 0) + (x > exp(-2.5))", 11),
        ("action a reward sqrt(4 * x) >= 2", 8),
        (
            "action a(u: real[0, 2]) { require u <= sqrt(3) next x = min(10, x + u) reward -0.1 * u }"
            "reward x >= sqrt(5)",
            7 - 0.1 * (math.sqrt(5) - 1),
        ),
    ],
)
def test_ordinary_irrational_tests_are_solved(text, expected):
    assert solve(1, text, horizon=8).summary["value"] == pytest.approx(expected)
    rough = solve(1, text, horizon=8, approx_step=0.05).summary
    assert rough["lower"] <= expected <= rough["upper"]


def test_a_pole_at_an_irrational_first_state_is_refused():
    with pytest.raises(planner.InputError, match=REFUSAL):
        solve("sqrt(2)", "action a reward 1 / (x ^ 2 - 2)", horizon=1)


def test_lookahead_does_not_guess_the_value_of_a_worse_action(run):
    Path("m.txt").write_text("""state x: real[0, 3] = 2  action safe { reward 5 }  horizon 1
        action other { reward sqrt(2) * x == sqrt(8) }""")
    assert run.json("solve", "m.txt")["value"] == 5
    assert "m.txt:2:" in run("query", "m.solution", "x=2", "--all-actions", code=2).stderr


@pytest.mark.parametrize("n", [2, 3, 5, 6, 7])
def test_an_optimum_at_a_tie_is_never_guessed(n):
    def optimum(threshold):
        text = f"var x: real[0, 3]\nrequire 7 * x <= sqrt({49 * n}) maximize x >= {threshold}"
        return planner.optimize(read_problem(Source("test.txt", text), {})).summary["value"]

    assert is_right_or_refused(lambda: optimum(f"sqrt({n})"), 1)
    assert (optimum(f"sqrt({n}) - 1e-9"), optimum(f"sqrt({n}) + 1e-9")) == (1, 0)


def test_inference_refuses_a_tie_or_a_pole_that_is_observed():
    text = "var x: real ~ uniform(0, 4)\nvar b: bool = sqrt(3) * x >= sqrt(12)"
    assert planner.infer(network(text), expect=["b"])["expectations"]["b"] == pytest.approx(0.5)
    assert planner.infer(network(text), expect=["b"], given=["x=3"])["expectations"]["b"] == 1
    with pytest.raises(planner.InputError, match=r":2:.*irrational"):
        planner.infer(network(text), "b", given=["x=2"])
    text = "var x: real ~ uniform(0, 4)\nvar b: bool ~ bernoulli(min(1, 1 / (x - 2) ^ 2))"
    with pytest.raises(planner.InputError, match=r":2:.*division by zero.*x=2"):
        planner.infer(network(text), "b", given=["x=2"])


def test_inference_refuses_a_tie_with_a_positive_probability():
    text = "var k: int[1, 3] ~ uniform(1..3) var x: real = k * sqrt(3)\nvar b: bool = x > sqrt(12)"
    with pytest.raises(planner.InputError, match=r":2:.*irrational"):
        planner.infer(network(text), "b")


def test_with_observations_only_a_likely_tie_is_refused():
    text = """state s: real[0, 4] {} observation o: bool observe o ~ bernoulli(0.5) horizon 2
        action a {{ next s = s / 2 }} reward sqrt(3) * s >= sqrt(3 / 4)"""
    assert planner.solve(read(text.format("~ uniform(0, 4)"))).summary["value"] == pytest.approx(
        13 / 8
    )
    with pytest.raises(planner.InputError, match=REFUSAL):
        planner.solve(read(text.format("= 1")))


def test_a_saved_solution_keeps_both_readings(run):
    Path("m.txt").write_text(f"state x: real[0, 3] = 1\n{BOTH_SIDES}")
    run("solve", "m.txt", "--horizon", 2)
    assert run.json("solve", "m.txt", "--horizon", 3, "--resume")["resumed_from"] == 2
    assert run.json("query", "m.solution", "x=2.5", "--all-actions")["action_values"] == {"a": 300}
    assert "m.txt:2:" in run("query", "m.solution", "x=2", code=2).stderr
