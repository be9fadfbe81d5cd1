"""Draws of counts agree with closed forms, and the effect of a cut tail is counted."""

import math
from pathlib import Path

import pytest

import planner
from tests.support import solve


def drawn(draw, reward, state="state x: int[0, 6] = 3", **options):
    return solve(f"{state}\nlet d ~ {draw}\naction a\nreward {reward}", horizon=1, **options)


@pytest.mark.parametrize(
    ("draw", "mean", "variance", "least", "chance_of_least"),
    [
        ("poisson(4.5)", 4.5, 4.5, 0, math.exp(-4.5)),
        ("poisson(0)", 0, 0, 0, 1),
        ("poisson(900)", 900, 900, 0, 0),
        ("poisson(x / 2)", 1.5, 1.5, 0, math.exp(-1.5)),
        ("geometric(0.2)", 5, 20, 1, 0.2),
        ("geometric(1)", 1, 0, 1, 1),
        ("geometric(1 / (1 + x))", 4, 12, 1, 0.25),
        ("negative_binomial(3, 0.4)", 4.5, 11.25, 0, 0.4**3),
        ("negative_binomial(0.5, 0.5)", 0.5, 1, 0, 0.5**0.5),
        ("negative_binomial(x, 0.5)", 3, 6, 0, 0.125),
        ("binomial(x + 1, 0.3)", 1.2, 0.84, 0, 0.7**4),
        ("binomial(x, x / 6)", 1.5, 0.75, 0, 0.125),
    ],
)
def test_a_count_has_its_moments(draw, mean, variance, least, chance_of_least):
    questions = {"d": mean, f"(d - {mean}) ^ 2": variance, f"d == {least}": chance_of_least}
    for reward, expected in questions.items():
        assert drawn(draw, reward).summary["value"] == pytest.approx(expected, rel=1e-12, abs=1e-20)


def test_trials_may_count_many_variables():
    found = drawn("binomial(count(up), 0.5)", "d", "state up[1..18]: bool = true", all_states=False)
    assert found.summary["value"] == pytest.approx(9)


@pytest.mark.parametrize(
    ("draw", "reward", "expected"),
    [
        ("geometric(0.5)", "1e40 * (d > 120)", 1e40 * 0.5**120),
        ("geometric(0.5)", "d ^ 40 * (d > 90)", math.fsum(k**40 / 2**k for k in range(91, 999))),
    ],
)
def test_the_bounds_hold_where_the_tail_matters(draw, reward, expected):
    summary = drawn(draw, reward).summary
    assert summary["value"] < expected <= summary["upper"] < math.inf
    assert summary["error_bound"] >= expected - summary["value"]


@pytest.mark.parametrize(
    ("draw", "reward", "message"),
    [
        ("geometric(0.5)", "2 ^ d", "grow too fast"),
        ("poisson(1)", "if d > 50 then -inf else 0", "may be infinite"),
        ("poisson(x - 1)", "d", "at least 0, not -1"),
        ("poisson(1 / x)", "d", "division by zero"),
        ("geometric(0)", "d", "above 0 and at most 1"),
        ("geometric(1e-9)", "d", "above the limit"),
        ("binomial(x - 1, 0.5)", "d", "trials must lie between"),
        ("poisson(1, 2)", "d", "takes a mean"),
    ],
)
def test_a_count_that_cannot_be_solved_is_refused(draw, reward, message):
    with pytest.raises(planner.InputError, match=message):
        drawn(draw, reward)


def test_a_capped_draw_may_stand_in_any_function():
    assert drawn("geometric(0.5)", "2 ^ min(d, 10)").summary["value"] == pytest.approx(11)


@pytest.mark.parametrize(
    ("change", "reward", "value"),
    [
        (
            "min[9, Poisson(2)]",
            "x",
            3 + 2 - sum(k * 2 ** (k + 9) / math.factorial(k + 9) for k in range(40)) / math.e**2,
        ),
        ("x + 1", "Poisson(x / 2)", 3.5),
        ("x + 1", "Geometric(1 / x) + NegativeBinomial(2, 0.5)", 11),
        ("min[1, Poisson(x)]", "x", 4 - math.exp(-3)),
    ],
)
def test_rddl_has_the_same_counts(change, reward, value):
    text = f"""domain d {{ pvariables {{ x : {{ state-fluent, int, default = 3 }};
        go : {{ action-fluent, bool, default = false }}; }};
        cpfs {{ x' = {change}; }}; reward = {reward}; }}
        instance i {{ domain = d; horizon = 2; discount = 1.0; }}"""
    assert solve(text, all_states=False).summary["value"] == pytest.approx(value, rel=1e-12)


def test_a_reward_may_divide_by_an_unbounded_count_or_take_its_logarithm(run):
    Path("count.txt").write_text("""
state idle: bool = false
let d ~ poisson(2)
action wait { reward d / (d + 1) + log(d + 1) }
horizon 1""")
    chances = [math.exp(-2) * 2**d / math.factorial(d) for d in range(40)]
    mean = sum(p * (d / (d + 1) + math.log(d + 1)) for d, p in enumerate(chances))
    found = run.json("solve", "count.txt")
    assert found["lower"] <= mean <= found["upper"] <= mean + 1e-9
