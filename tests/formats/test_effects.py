"""Goals and STRIPS-like effects."""

import pytest

import planner
from planner.formats.language.writer import write_language
from planner.runtime.errors import InputError
from tests.support import read, solve

STATES = "state a: bool = false; state b: bool = false; state n: int[0, 3] = 0\n"


@pytest.mark.parametrize(
    ("text", "chance"),
    [
        ("action go { effect a and b with 0.3, a with 0.5 } goal a and b", 0.3),
        ("action go { effect a and b with 0.3, a with 0.5 } goal a; goal not b", 0.5),
        ("action go { effect a with 0.3; effect b with 0.5 } goal a and b", 0.15),
        ("action go { effect a with 0.3 when b } goal a", 0),
        ("action go { effect a; effect not a with 0.25 } goal a", 0.75),
        ("next a ~ bernoulli(0.5) action go { effect a with 0.5 } goal a", 0.75),
        ("effect n == n + 2 with 0.1, n == 1 with 0.9 when n == 0 action go goal n == 2", 0.1),
    ],
)
def test_one_step_reaches_the_goal_with_the_stated_chance(text, chance):
    assert solve(STATES + text, horizon=1).summary["value"] == pytest.approx(chance)
    written = write_language(read(STATES + text))
    assert read(written).goal
    assert solve(written, horizon=1).summary["value"] == pytest.approx(chance)


def test_the_cake_of_a_cook_who_may_look():
    assert planner.solve(planner.load("cake")).summary["value"] == pytest.approx(0.96768)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("effect a or b", "an effect sets state variables"),
        ("effect n", "n is no bool"),
        ("effect a, b", "needs its chance"),
        ("effect a and not a", "twice"),
        ("effect a with 0.7, b with 0.6", "1.3"),
        ("goal a", "cannot stand inside an action"),
    ],
)
def test_a_bad_effect_is_named(text, cause):
    with pytest.raises(InputError, match=cause):
        solve(STATES + f"action go {{ {text} }} reward a + b", horizon=1)
