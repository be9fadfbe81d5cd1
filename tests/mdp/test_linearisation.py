"""`--approx` keeps XADDs linear, and costly exact runs leave out what cannot be reached."""

import math
import random
from fractions import Fraction

import numpy as np
import pytest
from scipy.ndimage import maximum_filter1d

import planner
from planner._kernel import NotClosed
from planner.diagrams.xadd.manager import XaddManager
from planner.mdp import linearisation
from planner.mdp.bellman import xadd
from planner.model.variables import Real, Variable
from planner.render.plots import Charts, Series
from planner.render.slices import Slice
from planner.runtime.errors import InputError, ModelWarning
from tests.mdp.test_random_hybrid import earned, points, value_at
from tests.oracles.random_hybrid import random_hybrid
from tests.support import read, solve

X, Y = (Variable(name, Real(Fraction(-4), Fraction(4))) for name in "xy")

STOCK = """
state x: real[-40, 60] = 0
let d ~ uniform(10, 20)
action order(q: real[0, 60]) {
  require x + q <= 60
  next x = max(-40, x + q - d)
  reward -max(x', 0) - 4 * max(-x', 0)
}
"""

PRICES = [3, 1, 7, 2, 9, 4]
POND = f"""
param price = {PRICES}
state hour: int[1, 6] = 2
state level: real[0, 20] = 8
let rain ~ {{rain}}
next hour = hour % 6 + 1
action drain(u: real[0, 5]) {{{{
  require u <= level
  next level = min(20, level - u + rain)
  reward price[hour] * u
}}}}
"""

SHELF = """
state a: real[0, 10] = 1
state b: real[0, 10] = 2
let da ~ categorical(2: 0.5, 5: 0.5)
let db ~ categorical(1: 0.3, 4: 0.7)
action buy(p: real[0, 10], q: real[0, 10]) {
  require p + q <= max(0, 8 - a - b)
  next a = max(0, a + p - da)
  next b = max(0, b + q - db + GIFT)
  reward 3 * min(a + p, da) + 4 * min(b + q, db) - p - q
}
"""


def approximated(text, share, **options):
    return solve(text, approx=share, approx_method="linear", **options)


def random_function(manager, rng, is_ridge):
    """Curved pieces, with jumps and single points along straight lines."""
    x, y = manager.real(X), manager.real(Y)

    def line():
        slope = 2 if is_ridge else rng.randint(-2, 2)
        return x + y * slope + Fraction(rng.randint(-12, 12), 3)

    def piece(depth):
        if not depth:
            factors = [line() for _ in range(rng.randint(0, 3 if is_ridge else 2))]
            return math.prod(factors, start=manager.constant(Fraction(rng.randint(-9, 9), 20)))
        test = rng.choice(
            [
                line().exceeds,
                line().at_least,
                lambda _: (p := line()).at_least(0) * (p * -1).at_least(0),
            ]
        )
        return test(0).choose(
            piece(depth - 1), -math.inf if rng.random() < 0.1 else piece(depth - 1)
        )

    return piece(2) + y * 3


@pytest.mark.parametrize("seed", range(24))
def test_linear_pieces_stay_within_their_proven_error(seed):
    rng, manager = random.Random(seed), XaddManager([X, Y])
    f, allowed = random_function(manager, rng, seed % 3), 0.3
    linear, error = f.linearised(allowed, 3000)
    assert max(linear.degrees()) <= 1 and error <= allowed
    before, after = manager.export(f), manager.export(linear)
    for _ in range(80):
        parts = rng.choice([3, 3, 997])  # thirds often lie on a boundary
        point = [Fraction(rng.randint(-4 * parts, 4 * parts), parts) for _ in "xy"]
        exact, found = before.at(point)[0], after.at(point)[0]
        assert exact == found or abs(exact - found) <= error


def test_chords_of_a_concave_function_are_about_as_few_as_can_be():
    manager = XaddManager([X])
    x = manager.real(X)
    linear, _ = (x * x * -1).linearised(0.01, 3000)
    fewest = 8 / math.sqrt(8 * 0.01)  # a line misses x^2 over a width w by w^2 / 8
    assert fewest <= len(linear.leaves()) <= 1.25 * fewest


def test_planes_follow_a_kink_along_a_curve_but_no_jump():
    manager = XaddManager([X, Y])
    x, y = manager.real(X), manager.real(Y)
    cap = x * x * -1 - y * y + 2
    linear, error = cap.maximum(0).linearised(0.5, 3000)
    assert max(linear.degrees()) == 1
    for a, b in np.random.default_rng(0).integers(-16, 17, (40, 2)) / 8:
        found = manager.at(linear, {X: Fraction(a), Y: Fraction(b)})
        assert abs(found - Fraction(max(0, 2 - a * a - b * b))) <= error
    with pytest.raises(NotClosed, match="too many planes"):
        cap.exceeds(0).linearised(0.2, 200)


@pytest.mark.parametrize("horizon, discount", [(1, 1), (5, 1), (40, 1), (math.inf, 0.8)])
def test_a_real_order_against_a_uniform_demand_has_its_closed_form(horizon, discount):
    """Orders are free, so each step fills up to the quantile 4/5 of the demand, 18, and costs 4."""
    solution = approximated(STOCK, 0.002, horizon=horizon, discount=discount)
    summary, best = solution.summary, -4 * (horizon if discount == 1 else 1 / (1 - discount))
    assert summary["status"] == "solved"
    assert summary["lower"] <= best <= summary["upper"]
    assert summary["error_bound"] <= 0.002 * -summary["min"] * 1.01
    assert abs(solution.value({"x": -7.25}) - best) <= summary["error_bound"]
    level = solution.parameters({"x": 0})["q"]
    cost = ((level - 10) ** 2 + 4 * (20 - level) ** 2) / 20
    assert cost - 4 <= summary["policy_loss_bound"]


def test_a_run_with_planes_is_resumed_with_planes():
    def interrupt(report):
        if report.iteration == 4:
            raise KeyboardInterrupt

    stopped = approximated(STOCK, 0.002, horizon=6, observer=interrupt)
    assert stopped.summary["lower"] <= -24 <= stopped.summary["upper"]
    summary = planner.solve(read(STOCK), resume=stopped).summary
    assert (summary["status"], summary["resumed_from"]) == ("solved", 4)
    assert summary["lower"] <= -24 <= summary["upper"] < summary["lower"] + 1


def test_a_fixed_cost_of_an_order_is_a_jump_beside_the_chords():
    """The cost is so small that each step still orders."""
    summary = solve(
        STOCK.replace("reward", "reward (if q > 0 then -0.5 else 0)"),
        horizon=4,
        approx=0.002,
        approx_method="linear",
    ).summary
    assert summary["lower"] <= -4.5 * 4 <= summary["upper"] < summary["lower"] + 1


@pytest.mark.parametrize("rest", ["", "action rest { next x = x; reward -100 - x * x * x }"])
def test_quadratic_costs_agree_with_the_riccati_equation(rest):
    """From the initial state, neither the limits nor the second action are ever met."""
    text = f"""
state x: real[-4, 4] = 1
let w ~ uniform(-1, 1)
action go(u: real[-2, 2]) {{ next x = max(-4, min(4, x + u + w)); reward -x * x - u * u }}
{rest}
"""
    curvature = level = 0
    for _ in range(4):
        curvature, level = 1 + curvature / (1 + curvature), level + curvature / 3
    summary = approximated(text, 0.01, horizon=4).summary
    assert summary["lower"] <= -curvature - level <= summary["upper"] < summary["lower"] + 0.6


def pond_on_a_grid(rains, horizon, step):
    """The values at hour 2, by level. Each rain is as likely, and a whole number of steps."""
    level, most = np.arange(round(20 / step) + 1), round(5 / step)
    value = 0.0 * level
    for price in reversed((PRICES * horizon)[1 : horizon + 1]):
        after = np.mean([value[np.minimum(level + rain, level[-1])] for rain in rains], axis=0)
        gain = after - price * step * level
        value = maximum_filter1d(gain, most + 1, origin=most // 2, mode="nearest")
        value += price * step * level
    return value


def test_a_uniform_inflow_agrees_with_a_fine_grid(tune):
    tune(xadd, work_for_all_states=0)
    solution = planner.solve(
        read(POND.format(rain="uniform(1, 4)")), horizon=9, approx=0.001, approx_method="linear"
    )
    grid = pond_on_a_grid(range(101, 400, 2), 9, 0.01)
    assert (error := solution.summary["error_bound"]) <= 0.001 * grid.max()
    for level in (0, 3.7, 8, 19.99):
        found = solution.value({"hour": 2, "level": level})
        assert abs(found - grid[round(level * 100)]) <= error + 1e-3


def narrowed(tune, text, **options):
    tune(xadd, work_for_all_states=0)
    return planner.solve(read(text), **options)


def test_a_counter_is_solved_only_at_its_value_of_each_step(tune):
    text = POND.format(rain="categorical(0.5: 0.5, 3.5: 0.5)")
    solution, grid = narrowed(tune, text, horizon=8), pond_on_a_grid([1, 7], 8, 0.5)
    summary = solution.summary
    assert summary["solved_states"] == "by_step"
    assert [summary[key] for key in ("value", "min", "max")] == pytest.approx(grid[[16, 0, 40]])
    assert solution.value({"hour": 3, "level": 2}, 1) == 7 * 2
    with pytest.raises(InputError, match="--steps-to-go"):
        solution.value({"hour": 3, "level": 2})
    assert planner.evaluate(solution).summary["value"] == summary["value"]
    outcome = planner.simulate(solution, episodes=200)
    assert abs(outcome.mean - summary["value"]) < 5 * outcome.stderr
    assert narrowed(tune, text, horizon=8, all_states=True).summary["solved_states"] == "all"


@pytest.mark.parametrize("work", [0, 5000])
def test_a_window_keeps_the_values_beyond_it_when_its_run_is_narrowed(tune, work):
    """With a little work allowed, a backup is given up midway, and then done again."""
    text = """
state hour: int[0, 2] = 0
state x: window[0, 1] = 0.5
next hour = (hour + 1) % 3
action go { next x = x + 2 }
reward hour + sum(abs(x - i / 40) for i in 0..200)
"""
    tune(xadd, work_for_all_states=work)
    summary = planner.solve(read(text), horizon=5).summary
    rewards = [k % 3 + sum(abs(0.5 + 2 * k - i / 40) for i in range(201)) for k in range(5)]
    assert summary["solved_states"] == "by_step"
    assert summary["value"] == pytest.approx(sum(rewards))


def test_a_random_variable_is_no_counter(tune):
    text = POND.format(rain="uniform(1, 4)").replace(
        "= hour % 6 + 1", "~ categorical(1: 0.5, 2: 0.5)"
    )
    assert narrowed(tune, text, horizon=1).summary["solved_states"] == "all"


@pytest.mark.parametrize("gift, kind", [(0, "reachable"), (1, "reachable"), (1.5, "all")])
def test_a_capacity_is_used_only_if_no_step_can_exceed_it(tune, gift, kind):
    text = SHELF.replace("GIFT", f"min({gift}, 10 - b - q + db)" if gift else "0")
    whole, solution = solve(text, horizon=2), narrowed(tune, text, horizon=2)
    assert solution.summary["solved_states"] == kind
    assert solution.summary["value"] == whole.summary["value"]
    for state in ({"a": 8, "b": 0}, {"a": 2.5, "b": 3}):
        assert solution.value(state) == whole.value(state)
    if kind == "reachable":
        with pytest.raises(InputError, match="not solved"):
            solution.value({"a": 8, "b": 0.5})


@pytest.mark.parametrize(
    "text", [SHELF.replace("GIFT", "0"), POND.format(rain="categorical(1: 0.5, 3: 0.5)")]
)
def test_a_narrowed_run_stops_with_true_bounds_and_resumes(tune, text):
    value = solve(text, horizon=3).summary["value"]
    stopped = stopped_after(tune, text, 2, horizon=3)
    assert stopped.summary["lower"] <= value <= stopped.summary["upper"]
    tune(xadd, work_for_all_states=math.inf)
    summary = planner.solve(read(text), resume=stopped).summary
    assert (summary["resumed_from"], summary["value"]) == (2, value)


def stopped_after(tune, text, backups, **options):
    def interrupt(report):
        if report.iteration == backups:
            raise KeyboardInterrupt

    return narrowed(tune, text, observer=interrupt, **options)


@pytest.mark.parametrize(
    "ending, lower, upper",
    [
        ("reward hour + x", 1.5 + 0.25 * 3, 1.5 * 4 + 0.25 * 4),
        ("cost hour + x", 1.5 + 0.25 * 3, 1.5 * 4 + 0.25 * 4),
        ("reward hour + x\nterminal hour == 2", 0, 1.5 * 4 + 0.25 * 4),
    ],
)
def test_a_run_that_stops_before_its_first_hour_is_bounded_by_the_rewards(
    tune, ending, lower, upper
):
    """Two steps earn 1 to 4 each, and then the solved hour 3 is worth 3 to 4."""
    text = f"""
state hour: int[1, 3] = 1
state x: real[0, 1] = 0.5
next hour = hour % 3 + 1
action wait
{ending}
"""
    stopped = stopped_after(tune, text, 1, horizon=3, discount=0.5)
    assert [stopped.summary[key] for key in ("lower", "upper")] == pytest.approx([lower, upper])
    for follow in (planner.evaluate, planner.simulate):
        with pytest.raises(InputError, match="--resume"):
            follow(stopped)


def test_a_counter_that_repeats_is_found_at_once_for_a_long_horizon(tune):
    """The counter runs 0, 1, 2, 3, 4, 2, 3, 4, and so on."""
    text = """
state n: int[0, 4] = 0
state x: real[0, 1] = 0.5
next n = if n == 4 then 2 else n + 1
action wait
reward n * x
"""
    stopped = stopped_after(tune, text, 2, horizon=9_000_000)
    assert stopped.value({"n": 4, "x": 1}) == 4 + 2
    assert narrowed(tune, text, horizon=8).summary["value"] == (1 + 2 * 9) / 2


def test_the_requirement_of_an_action_with_no_parameters_leaves_out_no_state(tune):
    tune(xadd, work_for_all_states=0)
    assert planner.solve(planner.load("rover"), horizon=2).summary["solved_states"] == "all"


def test_a_quick_approximate_run_solves_every_hour():
    text = POND.format(rain="categorical(0.5: 0.5, 3.5: 0.5)")
    assert approximated(text, 0.01, horizon=8).summary["solved_states"] == "all"


def test_a_plot_shows_the_hour_that_was_solved_and_warns_of_another(tune):
    solution = narrowed(tune, POND.format(rain="categorical(1: 0.5, 3: 0.5)"), horizon=2)
    view = Slice.of(solution, [], [], {})
    assert view.caption == "hour = 2"
    assert view.values(solution, None)[-1] == 1 * 5 + 7 * 5
    with pytest.warns(ModelWarning, match="none of these states was solved with 1 steps"):
        Charts([Series("", solution, 1)], view, "both")


def test_a_plot_over_a_clock_takes_each_time_from_its_own_step(tune):
    text = "clock t\nstate x: real[0, 1] = 0\naction go(u: real[0, 9]) { require u <= t; reward u }"
    solution = narrowed(tune, text, horizon=3)
    view = Slice.of(solution, ["t"], [], {})
    assert solution.summary["solved_states"] == "by_step"
    assert view.values(solution, None)[:3].tolist() == [6, 5, 3]
    assert view.decisions(solution, None)[1][:3].tolist() == [1, 2, 3]


def test_an_early_stop_keeps_its_bounds(tune):
    tune(linearisation, work_worth_an_early_stop=0)
    text = SHELF.replace("GIFT", "0")
    exact, solution = (
        narrowed(tune, text, horizon=12, **o)
        for o in ({}, {"approx": 0.01, "approx_method": "linear"})
    )
    assert solution.summary["iterations"] < 6
    assert solution.summary["lower"] <= exact.summary["value"] <= solution.summary["upper"]
    for steps in (12, 7):
        state = {"a": 6, "b": 1.5}
        gap = abs(solution.value(state, steps) - exact.value(state, steps))
        assert gap <= solution.summary["error_bound"] <= 0.01 * exact.summary["max"]


@pytest.mark.filterwarnings("ignore:leaves over curved")
@pytest.mark.parametrize("seed", range(501, 513))
def test_planes_and_merges_keep_their_bounds_on_random_models(tune, seed):
    tune(linearisation, size_worth_a_restart=0, size_worth_merging=0, worthwhile=1)
    tune(linearisation, work_worth_planes=0, work_worth_an_early_stop=0)
    tune(xadd, most_pieces=100)
    model, g = random_hybrid(seed, degree=1 + (seed % 3 > 0))
    horizon = 4 - len(model.reals)
    solution = approximated(model.text(), 0.2, horizon=horizon)
    for state in points(model, g):
        best = model.expectimax(state, horizon)
        assert abs(value_at(solution, state) - best) <= solution.summary["error_bound"]
        assert (
            best - earned(model, solution, state, horizon) <= solution.summary["policy_loss_bound"]
        )
