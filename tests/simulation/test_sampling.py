"""Draws follow their distributions, against cumulative distributions in closed form."""

import math

import numpy as np
import pytest

import planner
from planner.runtime.errors import InputError
from planner.simulation.evaluation import Evaluator
from planner.simulation.sampling import first_states
from tests.inference.test_inference import network
from tests.support import read, solve

COUNT = 1000
SPIKE = "density((if t < 5 then 0.1005 else 0.0005) for t in real[0, 1000])"


def sample(text):
    model, rng = read(f"{text}  action wait"), np.random.default_rng(0)

    def episodes(columns):
        return Evaluator(COUNT, rng, model.is_hybrid, columns)

    columns = first_states(model, episodes, COUNT, rng, None)
    return {v.name: c.astype(float) for v, c in columns.items() if v.name != "k"}


def assert_uniform(shares):
    """The test of Kolmogorov and Smirnov, at a level of 1 in 10,000."""
    gap = abs(np.sort(shares) - (np.arange(len(shares)) + 0.5) / len(shares)).max()
    assert gap < 2.23 / math.sqrt(len(shares))


def ramp(x, low, high):
    return np.clip((x - low) / (high - low), 0, 1)


def bump(x, low, high):
    return 3 * ramp(x, low, high) ** 2 - 2 * ramp(x, low, high) ** 3


def tent(x, low, high):
    return np.where((u := ramp(x, low, high)) < 0.5, 2 * u**2, 1 - 2 * (1 - u) ** 2)


def over(body, support="real[0, 1000]"):
    return f"density(({body}) for t in {support})"


@pytest.mark.parametrize(
    ("draw", "cumulative"),
    [
        (SPIKE, lambda x: (ramp(x, 0, 5) + x / 1000) / 2),
        (over("if t < 1e-20 then 5e19 else 0.0005"), lambda x: (ramp(x, 0, 1e-20) + x / 1000) / 2),
        (over("0.0005 + 5e5 * (t in real[7, 7.000001])"), lambda x: (ramp(x, 7, 7.000001) + x / 1000) / 2),
        (over("max(0, 1000 - 1e6 * abs(t - 333))"), lambda x: tent(x, 332.999, 333.001)),
        (over("max(0, 7.5e8 * (1000 * t - t * t - 249999.999999))"), lambda x: bump(x, 499.999, 500.001)),
        (over("401 * t ^ 400", "real[0, 1]"), lambda x: x**401),
        (over("2.5 * (t - 1) ^ 4", "real[0, 2]"), lambda x: ((x - 1) ** 5 + 1) / 2),
        (over("if floor(t) % 500 == 7 then 0.5 else 0"), lambda x: (ramp(x, 7, 8) + ramp(x, 507, 508)) / 2),
        (over("if t == 500 then 1e3 else 0.001"), lambda x: x / 1000),
        (over("2 * (t - 700)", "real if 700 < t < 701"), lambda x: (x - 700) ** 2),
        ("triangular(0, 0, 10)", lambda x: 1 - (1 - x / 10) ** 2),
        ("parabolic(2, 3)", lambda x: bump(x, 2, 3)),
        (f"categorical(uniform(0, 1): 0.5, {SPIKE}: 0.5)", lambda x: ramp(x, 0, 1) / 2 + (ramp(x, 0, 5) + x / 1000) / 4),
    ],
)  # fmt: skip
def test_a_density_is_sampled_whatever_its_peaks(draw, cumulative):
    assert_uniform(cumulative(sample(f"state x: real[0, 1000] ~ {draw}")["x"]))


def test_a_peak_may_move_with_the_state():
    peak = over("0.0005 + (if c < t < c + w then 0.5 / w else 0)")
    text = "initial 1  state c: real[0, 900]  state w: {0, 0.001, 50}  state x: real[0, 1000] ~"
    found = sample(f"{text} if w == 0 then uniform(0, 1000) else {peak}")
    c, w, x = (found[name][found["w"] > 0] for name in "cwx")
    assert_uniform((ramp(x, c, c + w) + x / 1000) / 2)


def test_a_peak_that_doubles_cannot_resolve_is_refused():
    with pytest.raises(InputError, match="too narrow"):
        sample(f"state x: real[0, 1000] ~ {over('0.0005 + 5e14 * (0 <= t - 500 <= 1e-15)')}")


def test_simulating_and_estimating_find_a_narrow_peak():
    text = f"state x: real[0, 1000] = 0  action a {{ next x ~ {SPIKE}  reward x' }}"
    outcome = planner.simulate(solve(text, horizon=1), episodes=COUNT)
    assert outcome.mean == pytest.approx(251.25, abs=4 * outcome.stderr)
    found = planner.infer(network(f"var x: real[0, 1000] ~ {SPIKE}"), "x", estimate=COUNT)
    assert found["mean"] == pytest.approx(251.25, abs=4 * outcome.stderr)


@pytest.mark.parametrize(
    ("text", "cumulative"),
    [
        ("state x: real[0, 1000]  initial if x < 1e-6 then 1e9 + 1 else 1", lambda x: (ramp(x, 0, 1e-6) + x / 1000) / 2),
        ("state x: real[0, 1] ~ density(2 * t for t in real[0, 1])  initial x ^ 30", lambda x: x**32),
        ("state x: real[0, 1]  state y: real[0, 1]  initial abs(x - y) < 1e-3", lambda x: x),
        ("state x: real[0, 1]  state y: real[0, 2] = 2 * x  initial 1 < y < 1.01", lambda x: ramp(x, 0.5, 0.505)),
        ("state x: real[0, 1]  state k: {lo, hi}  state b: bool  initial if b and k == hi then 4e6 * (x < 1e-6) else 4 / 3", lambda x: (ramp(x, 0, 1e-6) + x) / 2),
    ],
)  # fmt: skip
def test_weighted_first_states_are_independent_and_unbiased(text, cumulative):
    x = sample(text)["x"]
    assert len(set(x)) == COUNT
    assert_uniform(cumulative(x))


def test_a_first_state_that_cannot_be_found_is_refused():
    with pytest.raises(InputError, match="NAME=VALUE"):
        sample("state x: real[0, 1]  initial x > 2")


def test_wide_draws_and_weights_are_sampled():
    assert_uniform(sample("state x: int[0, 9999] ~ uniform(0..9999)")["x"] / 10_000)
    assert_uniform((sample("state x: int[0, 499]  initial x")["x"] / 499.5) ** 2)
