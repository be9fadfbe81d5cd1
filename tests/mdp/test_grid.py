"""The grid method, against closed forms, exact solutions and an independent fine grid."""

import math
import pickle
from pathlib import Path

import numpy as np
import pytest
from scipy import stats

import planner
from planner.diagrams.manager import OutOfTime
from planner.mdp.criteria import criterion_of
from planner.mdp.grid import portfolio, solver
from planner.mdp.grid.ranges import interval_bounds
from planner.mdp.grid.reach import is_in_reach
from planner.mdp.options import Options
from planner.runtime.errors import InputError, ModelWarning
from tests.oracles.real_bounds import check_exact_model, check_nonlinear_model

NEWSVENDOR = """
state x: real[0, 100] = 10
let d ~ normal(50, 10)
action order(q: real[0, 100]) {
  require x + q <= 100
  next x = max(0, min(100, x + q - d))
  cost q + max(x + q - d, 0) + 9 * max(d - x - q, 0)
}
horizon 1
"""
REGULATOR = """
state x: window[-2, 2] = 1
let e ~ normal(0, 0.5)
action go(u: real[-4, 4]) { next x = x + u + e; reward -x^2 - u^2 }
"""
LEDGE = """
state x: real[0, 4] = 1
action wait
action walk { next x = min(4, x + 1); reward -sin(x)^2 / 10 }
reward if x >= 3 then 1 else 0
horizon 3
"""


def on_grid(text, approx=0.01, **options):
    return planner.solve(planner.parse(text), approx=approx, approx_method="grid", **options)


def assert_brackets(solution, value):
    summary = solution.summary
    assert summary["status"] == "solved"
    assert summary["lower"] <= value <= summary["upper"]
    assert summary["upper"] - summary["lower"] <= 2 * summary["error_bound"] * 1.1 + 1e-9


def newsvendor_cost(x):
    level = max(x, stats.norm.ppf(0.8, 50, 10))
    z = (level - 50) / 10
    return level - x + level - 50 + 10 * 10 * (stats.norm.pdf(z) - z * stats.norm.sf(z))


@pytest.mark.parametrize("seed", range(13))
def test_the_bounds_hold_the_exact_value(seed):
    assert check_exact_model(seed, "grid", most_cells=300)


@pytest.mark.parametrize("seed", [2, 6, 7, 8, 9, 12, 13])
def test_the_bounds_hold_the_value_of_a_fine_grid(seed):
    check_nonlinear_model(seed, "grid", fineness=1)


@pytest.mark.parametrize(
    ("draw", "distribution"),
    [
        ("normal(x, x / 4)", stats.norm(2, 0.5)),
        ("exponential(x)", stats.expon(scale=2)),
        ("gamma(2 + b, x)", stats.gamma(3, scale=2)),
        ("gamma(x + 1, 0.5)", stats.gamma(3, scale=0.5)),
        ("lognormal(1, x / 4)", stats.lognorm(0.5, scale=np.e)),
        ("weibull(x, 3)", stats.weibull_min(2, scale=3)),
        ("triangular(0, x, 4)", stats.triang(0.5, 0, 4)),
        ("density(3 * t^2 / 8 for t in real[0, 2])", stats.powerlaw(3, scale=2)),
        ("poisson(20)", stats.poisson(20)),
    ],
)
def test_an_unbounded_reward_of_a_draw_has_its_mean(draw, distribution):
    text = f"state x: real[1, 3] = 2\nstate b: bool = true\nlet d ~ {draw}\naction go\nreward d^2"
    assert_brackets(on_grid(text, 0.03, horizon=1), distribution.moment(2))


@pytest.mark.parametrize(
    "formula",
    [
        *["floor(3 * x)", "ceil(x)", "round(x)", "round_even(x + 1)", "x % 1", "x // 0.25"],
        *["(-x)^3", "(-2)^floor(x)", "x^x", "1 / (0.5 - x)^3", "tan(x / 2)", "acos(x / 2)"],
        *[
            f"if x {sign} {a} then {a} else if x {other} {b} then {b} else x"
            for sign, other in [(">=", "<"), ("<=", ">"), ("<", "<")]
            for a, b in [(1.25, 1.75), (1.75, 1.25), (1.75, 1.6), (1.25, 1.4)]
        ],
    ],
)
@pytest.mark.filterwarnings("ignore:the bounds are proven for the initial state")
def test_each_operator_has_its_exact_value(formula):
    solution = on_grid(f"state x: real[1, 2] = 1.5\naction go\nreward {formula}\nhorizon 1")
    exact = planner.parse(f"state x: {{1.5}} = 1.5\naction go\nreward {formula}\nhorizon 1")
    assert_brackets(solution, planner.solve(exact).summary["value"])


def test_costs_keep_the_promise_in_every_state():
    solution = planner.solve(planner.parse(NEWSVENDOR), approx=0.001)
    assert solution.summary["backend"] == "grid"
    assert solution.summary["error_bound"] <= 0.001 * newsvendor_cost(0)
    assert_brackets(solution, newsvendor_cost(10))
    for x in (0, 31.7, 58.4, 100):
        low, high = solution.bounds({"x": x})
        assert low <= newsvendor_cost(x) <= high
        assert abs(solution.value({"x": x}) - newsvendor_cost(x)) <= solution.summary["error_bound"]
    copy = pickle.loads(pickle.dumps(solution))
    assert copy.parameters({"x": 10})["q"] == pytest.approx(48.4, abs=1.5)


@pytest.mark.parametrize(("horizon", "discount"), [(3, 1), (math.inf, 0.5)])
def test_an_unbounded_state_has_the_value_of_the_riccati_equation(horizon, discount):
    p = constant = 0
    for _ in range(min(horizon, 100)):
        p, constant = 1 + discount * p / (1 + discount * p), discount * (constant + p / 4)
    solution = on_grid(REGULATOR, 0.02, horizon=horizon, discount=discount)
    assert_brackets(solution, -p - constant)
    earned = planner.simulate(solution, episodes=200, seed=0)
    assert earned.mean + 4 * earned.stderr >= -p - constant - 2 * solution.summary["error_bound"]


def test_a_jump_leaves_the_states_beside_it_unsolved(tune):
    tune(solver, work_near_jumps=1e4)
    solution = on_grid(LEDGE)
    assert solution.summary["solved_states"] == "partial"
    assert_brackets(solution, 1 - (math.sin(1) ** 2 + math.sin(2) ** 2) / 10)
    assert solution.value({"x": 3.5}) == pytest.approx(3, abs=solution.summary["error_bound"])
    low, high = solution.bounds({"x": "2.9999999999"})
    assert low <= 2 - math.sin(3) ** 2 / 10 <= high
    with pytest.raises(InputError, match="too far apart"):
        solution.value({"x": "2.9999999999"})
    assert on_grid(LEDGE, all_states=True).summary["status"] == "accuracy_limit"


def test_a_clock_a_final_reward_and_an_end_have_their_exact_values():
    text = """
    clock t
    state x: real[0, 10] = 2
    state mode: {calm, wild} = calm
    next mode ~ categorical(calm: 0.75, wild: 0.25)
    action save { next x = min(10, x + (if mode == wild then 2 else 1)) }
    action spend(c: real[0, 3]) { require c <= x; next x = x - c; reward t * c }
    terminal x >= 9
    final reward 1.5 * x
    horizon 3
    """
    solution = on_grid(text)
    assert_brackets(solution, planner.solve(planner.parse(text)).summary["value"])
    assert solution.action({"x": 9, "mode": "calm", "t": 2}) is None


def test_a_long_sum_has_its_value():
    text = "state x: real[1, 1] = 1\naction go\nreward sum(sin(i * x) for i in 1..1900)\nhorizon 1"
    assert_brackets(on_grid(text), math.fsum(map(math.sin, range(1, 1901))))


def test_a_weighted_first_state_has_its_mean():
    text = "state x: real[0, 2]\ninitial x\naction go\nreward exp(x)\nhorizon 1"
    solution = on_grid(text)
    assert solution.summary["lower"] <= (math.e**2 + 1) / 2 <= solution.summary["upper"]
    assert solution.summary["upper"] - solution.summary["lower"] <= 0.02 * math.e**2


@pytest.mark.parametrize(
    ("step", "message"),
    [
        (
            "let e ~ normal(0, 1)\naction go { next x = x + e }",
            r"outside real\[0, 9\] under action go",
        ),
        ("action go { next x = x - 1; reward log(x - 2) }", "log is undefined.*x=2"),
        ("action go { require x > 3; next x = x - 1 }", "no action is legal, when x=3"),
        ("let e ~ normal(0, 1)\naction go { reward exp(e^2) }", "grow too fast"),
        ("let e ~ density(exp(t) for t in real[0, 1])\naction go { reward e }", "integrate to 1"),
        ("action go { reward sum(sin(x + i) for i in 1..2100) }", "chains of up to"),
        ("let n: real ~ adversary(0, 1)\naction go { reward n }", "no adversary"),
    ],
)
def test_faults_and_limits_of_the_method_are_named(step, message):
    with pytest.raises(InputError, match=message):
        on_grid(f"state x: real[0, 9] = 4\n{step}\nhorizon 4")


def test_a_fault_that_is_not_reached_is_a_warning():
    with pytest.warns(ModelWarning, match="proven for the initial state, but not"):
        solution = on_grid(
            "state x: real[0, 9] = 0\naction go { next x = x + 1 }\nreward x\nhorizon 3"
        )
    assert_brackets(solution, 3)
    assert solution.summary["solved_states"] == "reachable"


@pytest.mark.parametrize(
    ("step", "fault"),
    [
        ("next x = if abs(u - 3.3) < 1e-6 then 50 else u", "outside real"),
        ("next x = u; reward sin(1 / (x - 3.3))", "division by zero"),
        ("next x = u; reward sqrt(min(1, abs(x - 3.3) - 1e-6))", "root is undefined"),
        ("require abs(x - 3.3) > 1e-6; next x = u", "no action is legal"),
    ],
)
def test_no_bound_is_proven_beside_a_fault_that_paths_miss(step, fault):
    text = f"state x: real[0, 9] = 1\naction go(u: real[0, 9]) {{ {step} }}\nreward x\nhorizon 2"
    with pytest.warns(ModelWarning, match=f"no bound is proven.*{fault}"):
        summary = on_grid(text, 0.2).summary
    assert summary["status"] == "accuracy_limit"
    assert summary["upper"] == -summary["lower"] == summary["error_bound"] == math.inf


@pytest.mark.parametrize(
    "step",
    [
        "action go(c: real[0, 9], d: real[0, 3]) { require c + d <= x; next x = x - c - d }",
        "let d ~ gamma(2, 1)\naction go { next x = x - min(x, d) }",
        "let d ~ parabolic(0, 1 + x)\naction go { next x = max(0, x - d) }",
        "action go { next x = 0.4 * x * (10 - x) }",
        "action go { reward if x > 0 then min(1, 1 / x) else 1 }",
        "state p: {0.1, 0.2, 0.3}\naction go { next p = min(0.3, p + 0.1) }",
        "let k ~ categorical(0: exp(-x), 1: 1 - exp(-x))\naction go { reward k }",
        "action low { require x <= 5 }\naction high { require x > 5 }",
        "action go(u: real[0, 10]) { require abs(u - x) <= 1 }",
        "let p = 1 / (1 + exp(-x))\nlet k ~ categorical(0: p * p, 1: p * (1 - p), 2: 1 - p)\n"
        "action go { reward k }",
    ],
)
def test_faults_that_cannot_happen_are_ruled_out(step):
    summary = on_grid(f"state x: real[0, 10]\n{step}\nreward x\nhorizon 2", 0.5).summary
    assert summary["status"] == "solved"
    assert "caveat" not in summary


def test_log_utility_with_lognormal_returns_has_its_closed_form():
    text = """
    state w: window[1, 10] = 5
    let r ~ lognormal(0.03, 0.15)
    action consume(f: real[0.01, 0.99]) { next w = w * (1 - f) * r; reward log(f * w) }
    horizon 2
    """
    assert_brackets(on_grid(text), 2 * math.log(5 / 2) + 0.03 + math.log(0.99))


def test_two_constraints_that_bind_together_get_close_bounds():
    text = """
    state up: real[1, 100] = 25
    state down: real[1, 80] = 10
    action release(a: real[0, 40], b: real[0, 40]) {
      require a <= up and b <= down + a
      reward sqrt(a) + 2 * sqrt(b)
    }
    horizon 1
    """
    solution = on_grid(text, 0.005)
    assert_brackets(solution, 5 + 2 * math.sqrt(35))
    assert solution.summary["solved_states"] == "all"


def test_post_decision_states_that_are_illegal_do_not_hold_the_bounds_apart():
    text = """
    state w: real[1, 100] = 1
    let r ~ lognormal(0, 0.1)
    action eat(c: real[0.1, 100]) { require c <= w; next w = min(100, (w - c) * r + 1); reward log(c) }
    discount 0.5
    """
    solution = on_grid(text)
    assert_brackets(solution, 0)  # as it is best to save nothing
    assert solution.summary["solved_states"] == "all"
    assert solution.summary["policy_loss_bound"] < 1


def test_nothing_is_put_on_a_grid_unasked_but_a_limit_asks():
    model = planner.parse("state x: real[0, 1] = 1\naction go\nreward sin(x)\nhorizon 2")
    with pytest.raises(InputError, match="--approx"):
        planner.solve(model)
    with pytest.raises(InputError, match="needs --approx F or a --time-limit"):
        planner.solve(model, approx_method="grid")
    solution = planner.solve(model, time_limit=600)
    assert_brackets(solution, 2 * math.sin(1))
    assert solution.summary["error_bound"] < 2e-6


def test_approx_alone_gives_turns_to_both_methods(tune):
    model = planner.load("reservoir")
    assert planner.solve(model, approx=0.05, horizon=2).summary["backend"] == "xadd"
    tune(portfolio, first_turn=1, grid_step=1e-9)
    text = "state x: real[0, 1] = 1\naction go { next x = x * x }\nreward x\nhorizon 9"
    solution = planner.solve(planner.parse(text), approx=0.05)
    assert solution.summary["backend_reason"] == "XADDs were slower"
    assert_brackets(solution, 9)


@pytest.mark.parametrize("stop", [MemoryError, OutOfTime])
def test_a_limit_that_xadds_meet_while_summing_up_loses_nothing(tune, monkeypatch, stop):
    def failing(_):
        raise stop

    def observer(progress):
        if "cells" in progress.describe() and progress.iteration > 1:
            monkeypatch.setattr("planner.mdp.value_iteration.ValueIteration.error", failing)
            raise KeyboardInterrupt

    tune(portfolio, first_turn=1, grid_step=1e-9)
    text = "state x: real[0, 1] = 1\naction go { next x = x * x }\nreward x\nhorizon 9"
    summary = planner.solve(planner.parse(text), approx=1e-4, observer=observer).summary
    assert (summary["status"], summary["backend"]) == ("interrupted", "grid")
    assert -math.inf < summary["lower"] <= 9 <= summary["upper"] < math.inf


def test_a_stopped_run_goes_on_and_threads_change_nothing():
    def interrupt(progress):
        if progress.iteration == 4:
            raise KeyboardInterrupt

    stopped = on_grid(NEWSVENDOR, observer=interrupt)
    assert stopped.summary["lower"] <= newsvendor_cost(10) <= stopped.summary["upper"]
    resumed = planner.solve(planner.parse(NEWSVENDOR), resume=stopped)
    assert resumed.summary["resumed_from"] == 4
    assert_brackets(resumed, newsvendor_cost(10))
    one, two = (on_grid(REGULATOR, horizon=3, threads=n).summary for n in (1, 2))
    assert (one["lower"], one["value_nodes"]) == (two["lower"], two["value_nodes"])


def test_the_commands_read_a_saved_solution(run, tmp_path):
    (tmp_path / "shop.txt").write_text(NEWSVENDOR)
    summary = run.json("solve", "shop.txt", "--approx", 0.01)
    answer = run.json("query", "shop.solution", "x=20", "--all-actions")
    assert answer["lower"] <= newsvendor_cost(20) <= answer["upper"]
    assert answer["action_values"]["order"] == pytest.approx(answer["value"], rel=0.03)
    assert "between" in run("query", "shop.solution", "x=20").stdout
    sampled = run.json("simulate", "shop.solution", "--episodes", 300)
    assert abs(sampled["mean"] - summary["value"]) <= 4 * sampled["stderr"] + summary["error_bound"]
    run("plot", "shop.solution", "-o", "shop.svg")
    assert "PolyCollection" in (tmp_path / "shop.svg").read_text()
    assert "simulate" in run.error("evaluate", "shop.solution")
    assert "no rule" in run.error("explain", "shop.solution")
    assert "cells" in run.error("export", "shop.solution", "-o", "shop.policy.txt")
    run("export", "shop.solution", "--what", "value", "-o", "cells.csv")
    x, low, high, lower, upper = np.loadtxt(tmp_path / "cells.csv", delimiter=",", skiprows=1).T
    assert [0, *high] == [*low, 100]
    assert all(a <= newsvendor_cost(at) <= b for at, a, b in zip(x, lower, upper, strict=True))
    run("export", "shop.solution", "-o", "cells.csv")
    header, first, *_ = (tmp_path / "cells.csv").read_text().split()
    assert header == "x,x_from,x_to,action,q"
    assert float(first.split(",")[0]) + float(first.split(",")[-1]) == pytest.approx(58.4, abs=5)


def test_interval_arithmetic_bounds_every_policy():
    model = planner.parse(
        "state x: real = 0\naction go(u: real[-1, 2]) { next x = x + u }\nreward x\nhorizon 4"
    )
    criterion = criterion_of(model, Options())
    assert interval_bounds(model, criterion) == pytest.approx((-6, 12))
    assert is_in_reach(model, criterion)
    wide = planner.parse("state x[1..9]: real[0, 1] = 0\naction go\nreward sum(x)\nhorizon 4")
    assert not is_in_reach(wide, criterion)


def test_a_test_that_doubles_cannot_settle_is_decided_exactly_in_a_query(run):
    Path("edge.txt").write_text("""
state x: real[0, 10] = 5
action low { require x <= 1 / 3; reward sin(x) }
action high { require x > 1 / 3; reward 2 }
terminal x * x == 49
horizon 2""")
    run("solve", "edge.txt", "--approx", 0.1, "--approx-method", "grid")
    points = "0.3333333333333333", "0.33333333333333337", "7"
    actions = [run.json("query", "edge.solution", f"x={x}")["action"] for x in points]
    assert actions == ["low", "high", None]


def test_a_reward_that_intervals_cannot_bound_is_bounded_on_smaller_cells(run):
    Path("logistic.txt").write_text("""
state x: real[0, 1] = 0.5
action wait { next x = x * (1 - x); reward 1 / (1 + x * x - x) }
discount 0.5""")
    x, value = 0.5, 0.0
    for step in range(60):
        x, value = x * (1 - x), value + 0.5**step / (1 + x * x - x)
    found = run.json("solve", "logistic.txt", "--approx", 0.01, "--approx-method", "grid")
    assert found["lower"] <= value <= found["upper"] <= found["lower"] + 0.06
