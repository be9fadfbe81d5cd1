"""Stocks and queues: arrays, policy iteration, and families of actions that are read at once."""

import json
import math
from pathlib import Path

import numpy as np
import pytest

import planner
from planner.formats.language import families
from planner.mdp import linear
from planner.mdp.bellman import array_states, forecast
from planner.runtime.errors import Source
from tests.mdp import test_random_models
from tests.oracles.random_textbook import random_textbook_model
from tests.oracles.textbook_checks import check_a_textbook_model, eagerly
from tests.support import GENERATORS, WRITERS, assert_keeps_its_bounds, read, solve

QUEUE = """
    state n: int[0, 300] = 0
    let arrives ~ bernoulli(0.48)
    action admit { require n < 300  next n = if arrives then n + 1 else max(n - 1, 0)  reward 200 * arrives }
    action reject { next n = if arrives then n else max(n - 1, 0) }
    reward -n
    discount 0.999
"""
SHOP = """
    state stock: int[0, 99] = 0
    let demand ~ uniform(0..9)
    action order[q in 0..99] {
      require stock + q <= 99
      next stock = max(stock + q - demand, 0)
      reward 3 * min(stock + q, demand) - q - 5 * (q > 0)
    }
    horizon 5
"""
SEASON = """
    state week: int[0, 6] = 0
    state level: int[0, 40] = 20
    next week = week + 1
    action use[k in 0..5] { require k <= level  next level = min(level - k + 2, 40)  reward k * week }
    terminal week == 6
    horizon 6
"""


@pytest.mark.parametrize("seed", range(90))
def test_small_models_on_the_paths_of_large_ones_agree_with_brute_force(seed):
    with eagerly():
        check_a_textbook_model(seed, 10)


@pytest.mark.parametrize("seed", [1000, 1001, 1002, 1003])
def test_wide_models_agree_with_brute_force(seed):
    check_a_textbook_model(seed, 150)


@pytest.mark.parametrize("kind", GENERATORS)
@pytest.mark.parametrize("seed", range(3))
def test_arrays_hold_models_in_every_format(kind, seed):
    checks = test_random_models
    checks.test_exact_values_and_policies_are_optimal_for_every_step_to_go(kind, seed, "array")
    checks.test_a_run_that_is_stopped_still_bounds_the_requested_horizon(kind, 500 + seed, "array")
    checks.test_approx_keeps_its_promise(kind, 202 + seed, False, "array", None)


@pytest.mark.parametrize("seed", range(12))
def test_a_family_means_what_its_members_mean(seed, tune):
    text = random_textbook_model(seed, 6).text
    tune(families, fewest_members=2, fewest_with_draws=2)
    at_once = read(text)
    tune(families, fewest_members=math.inf)
    one_by_one = read(text)
    assert [v.name for v in at_once.dynamics] == [v.name for v in one_by_one.dynamics]
    assert (
        WRITERS["txt"](at_once).split("\naction")[0]
        == WRITERS["txt"](one_by_one).split("\naction")[0]
    )
    outcomes = []
    for model in (at_once, one_by_one):
        try:
            outcomes.append(planner.solve(model, backend="add", horizon=2).summary["value"])
        except planner.InputError as error:
            outcomes.append(str(error))
    assert outcomes[0] == pytest.approx(outcomes[1])


def test_a_family_indexes_an_array_by_the_action_and_the_state():
    rng = np.random.default_rng(0)
    moves, rewards = rng.dirichlet(np.ones(3), (5, 3)), rng.random((3, 5))
    model = read(f"""param p = {moves.tolist()}  param r = {rewards.tolist()}  state s: int[1, 3] = 1
        action a[k in 1..5] {{ next s ~ categorical(t: p[k][s][t] for t in 1..3)  reward r[s][k] }}""")
    best = (rewards[0] + moves[:, 0] @ rewards.max(axis=1)).max()
    assert planner.solve(model, horizon=2).summary["value"] == pytest.approx(best)


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        ("reward price[k]", "there is no price[4]"),
        ("reward match k { 1: 5, 2: 6, 3: 7 }", "no case for 4"),
        ("next x = 1 / k", "x is of type int[0, 9], but this is a real number"),
    ],
)
def test_an_error_of_one_member_is_told_when_the_family_is_read(body, cause):
    with pytest.raises(planner.InputError) as caught:
        read(f"param price = [5, 6, 7]  state x: 0..9  action a[k in 1..6] {{ {body} }}")
    assert cause in str(caught.value)


def test_a_fault_that_a_factor_of_zero_switches_off_is_none():
    text = "state x: 0..99 = 0  action a[k in 0..5] { require k == 0  reward k * (1 / x) + 2 }  horizon 3"
    assert planner.solve(read(text)).summary["value"] == 6


def _queue_by_linear_algebra():
    """The best of all policies that admit below a threshold."""
    n, best = np.arange(301), -math.inf
    for threshold in range(1, 40):
        matrix = np.zeros((301, 301))
        np.add.at(matrix, (n, n + (n < threshold)), 0.48)
        np.add.at(matrix, (n, np.maximum(n - 1, 0)), 0.52)
        value = np.linalg.solve(np.eye(301) - 0.999 * matrix, 96 * (n < threshold) - n)[0]
        best = max(best, value)
    return best


def test_auto_takes_policy_iteration_on_arrays_for_a_queue(run, tune):
    Path("m.txt").write_text(QUEUE)
    summary, expected = run.json("solve", "m.txt"), _queue_by_linear_algebra()
    keys = [summary[key] for key in ("backend", "solver", "criterion")]
    assert keys == ["array", "policy-iteration", "discounted"]
    assert summary["iterations"] < 30
    assert summary["lower"] - 1e-6 <= expected <= summary["upper"] + 1e-6
    assert summary["error_bound"] < 1e-4
    assert run.json("evaluate", "m.solution")["value"] == pytest.approx(expected, abs=1e-3)
    tune(linear, fill=0, import_work=0)  # which leaves the sparse LU decomposition
    factored = run.json("solve", "m.txt")
    assert (factored["value"], factored["iterations"] < 30) == (pytest.approx(expected), True)


@pytest.mark.parametrize("backend", ["table", "add", "aadd", "sparse", "array"])
@pytest.mark.parametrize("seed", range(100, 104))
def test_policy_iteration_keeps_its_bounds_on_every_backend(seed, backend):
    text, mdp = GENERATORS[["language", "infinite_rewards"][seed % 2]](seed)
    if backend == "sparse":
        solution = planner.solve(
            read(QUEUE), backend=backend, solver="policy-iteration", discount=0.9
        )
        other = planner.solve(read(QUEUE), solver="value-iteration", discount=0.9).summary
        assert solution.summary["value"] == pytest.approx(other["value"], abs=2e-6)
        assert solution.summary["iterations"] < other["iterations"] / 4
    else:
        solution = solve(text, backend=backend, solver="policy-iteration")
        assert_keeps_its_bounds(solution, mdp, math.inf)
    assert solution.summary["solver"] == "policy-iteration"
    assert solution.summary["error_bound"] <= 1e-6


@pytest.mark.parametrize("stop", [1, 2, 3])
def test_stopped_policy_iteration_has_true_bounds_and_resumes(stop):
    def interrupt(report):
        if report.iteration == stop:
            raise KeyboardInterrupt

    model = read(QUEUE)
    whole, stopped = planner.solve(model).summary, planner.solve(model, observer=interrupt)
    assert stopped.summary["lower"] <= whole["value"] <= stopped.summary["upper"]
    resumed = planner.solve(model, resume=stopped).summary
    assert (resumed["value"], resumed["resumed_from"]) == (pytest.approx(whole["value"]), stop)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["sysadmin", "--horizon", "3"], "needs an infinite horizon"),
        (["sysadmin", "--horizon", "inf", "--max-nodes", "9"], "needs exact backups"),
        (["sysadmin", "--horizon", "inf", "--backend", "xadd"], "another backend than xadd"),
        (["tiger"], "--fully-observable"),
    ],
)
def test_policy_iteration_is_refused_where_it_cannot_work(run, arguments, cause):
    assert cause in run.error("solve", *arguments, "--solver", "policy-iteration")


def test_a_suite_names_the_solver(run):
    Path("m.txt").write_text(QUEUE)
    Path("s.toml").write_text(
        'model = "m.txt"\ndiscount = 0.9\nsolver = ["value-iteration", "policy-iteration"]'
    )
    run("bench", "s.toml", "--out", "results")
    rows = [
        json.loads(line) for line in Path("results/rows.jsonl").read_text().splitlines() if line
    ]
    iterations = {row["settings"]["solver"]: row["iterations"] for row in rows}
    assert 4 * iterations["policy-iteration"] < iterations["value-iteration"]


@pytest.mark.parametrize("policy", [None, "random", "order[0]"])
def test_policies_are_evaluated_as_on_a_table(policy, tune):
    solution = planner.solve(read(SHOP))
    on_arrays = planner.evaluate(solution, policy).summary
    tune(forecast, wide=math.inf)
    other = planner.evaluate(solution, policy).summary
    assert (on_arrays["backend"], other["backend"] != "array") == ("array", True)
    assert on_arrays["value"] == pytest.approx(other["value"], rel=1e-12)


def test_an_illegal_action_cannot_be_evaluated():
    with pytest.raises(planner.InputError, match=r"order\[5\] is not legal, when stock=9[5-9]"):
        planner.evaluate(planner.solve(read(SHOP)), "order[5]")


def test_a_longer_horizon_goes_on_from_the_saved_arrays(run):
    Path("m.txt").write_text(SHOP)
    expected = run.json("solve", "m.txt", "--horizon", 9)["value"]
    run("solve", "m.txt")
    resumed = run.json("solve", "m.txt", "--horizon", 9, "--resume")
    assert (resumed["value"], resumed["resumed_from"]) == (pytest.approx(expected), 5)
    assert run.json("solve", "m.txt", "--approx", 0.01)["backend"] == "array"


def test_a_layer_answers_for_its_states_where_every_run_ends_in_time(tune, tmp_path):
    tune(array_states, least_work=0)
    planner.save_solution(planner.solve(read(SEASON)), tmp_path / "season")
    layered = planner.load_solution(tmp_path / "season")
    assert layered.summary["solved_states"] == "by_step"
    # From a level of 18, there is enough to use 5 in each week that is left.
    state = {"week": 2, "level": 18}
    assert (layered.value(state), layered.action(state)) == (5 * (2 + 3 + 4 + 5), "use[5]")
    assert layered.value({"week": np.array([5, 2, 4]), "level": 18}).tolist() == [25, 70, 45]
    _, stages = layered.tabled(Source("states.csv", "week,level\n5,18\n2,18\n"))
    assert stages == [1, 4]
    assert planner.simulate(layered, state=state, episodes=2).mean == 70
    with pytest.raises(planner.InputError, match="cannot reach"):
        layered.value({"week": 1, "level": 3})
    with pytest.raises(planner.InputError, match="cannot reach"):  # here more steps would count
        planner.solve(read(SEASON), horizon=5).value(state)


def test_a_simulation_from_a_later_time_follows_the_layers_from_that_time_on(tune):
    tune(array_states, least_work=0)
    model = read("""
        clock week
        state level: int[0, 40] = 20
        action use[k in 0..5] { require k <= level  next level = level - k  reward k * week }
        horizon 6
    """)
    layered = planner.solve(model, backend="array")
    assert layered.summary["solved_states"] == "by_step"
    outcome = planner.simulate(layered, state={"week": 3, "level": 7}, episodes=2)
    assert outcome.mean == 2 * 5 + 5 * 6


@pytest.mark.parametrize("margin", ["0.1 * q + 0.2 * q - 0.3 * q", "0.8 * q - 0.1 * q - 0.7 * q"])
def test_actions_tie_where_decimal_prices_cancel(margin):
    text = f"state s: int[0, 40] = 0  action sell[q in 0..40] {{ next s = q  reward {margin} }}"
    solution = planner.solve(read(text), horizon=2, backend="array")
    assert (solution.summary["value"], solution.action({"s": 0})) == (0, "sell[0]")


def test_a_counter_is_solved_layer_by_layer(tune, tmp_path):
    model = read(SEASON)
    whole = planner.solve(model)
    tune(array_states, least_work=0)
    layered = planner.solve(model)
    assert [s.summary["solved_states"] for s in (whole, layered)] == ["reachable", "by_step"]
    assert (
        layered.summary["value"]
        == planner.evaluate(layered).summary["value"]
        == whole.summary["value"]
    )
    state = {"week": 2, "level": 18}
    assert layered.value(state, 4) == whole.value(state, 4)
    with pytest.raises(planner.InputError, match="with this many steps to go"):
        layered.value(state, 5)

    def interrupt(report):
        if report.iteration == 3:
            raise KeyboardInterrupt

    stopped = planner.solve(model, observer=interrupt)
    assert stopped.summary["lower"] <= whole.summary["value"] <= stopped.summary["upper"]
    assert np.isfinite([stopped.summary["lower"], stopped.summary["upper"]]).all()
    assert planner.solve(model, resume=stopped).summary["value"] == whole.summary["value"]
    planner.save_solution(stopped, tmp_path / "s")
    for follow in planner.evaluate, planner.simulate:
        for solution in stopped, planner.load_solution(tmp_path / "s"):
            with pytest.raises(planner.InputError, match="for more than 3 steps to go"):
                follow(solution)


@pytest.mark.parametrize("backups", range(1, 6))
@pytest.mark.parametrize(
    "more", ["", "cost 40", "terminal week == 2", "terminal level < 17  cost 9", "discount 0.5"]
)
def test_a_run_that_stops_between_layers_bounds_the_optimum(tune, more, backups):
    def interrupt(report):
        if report.iteration == backups:
            raise KeyboardInterrupt

    model = read(
        SEASON.replace("terminal week == 6", more or "terminal week == 6").replace(
            "= week + 1", "= min(week + 1, 6)"
        )
    )
    optimum = planner.solve(model, backend="table").summary["value"]
    tune(array_states, least_work=0)
    summary = planner.solve(model, backend="array", observer=interrupt).summary
    assert summary["solved_states"] == "by_step"
    assert -np.inf < summary["lower"] <= optimum <= summary["upper"] < np.inf


def test_with_a_clock_every_state_of_a_layer_is_solved(tune):
    model = read(SHOP + "clock week  reward stock * (week == 3)  final reward stock / 2")
    whole = planner.solve(model, backend="table")
    tune(array_states, least_work=0)
    layered = planner.solve(model)
    assert layered.summary["solved_states"] == "by_step"
    for state in [{"stock": 77, "week": 1}, {"stock": 5, "week": 4}]:
        assert layered.value(state) == pytest.approx(whole.value(state))


def test_a_variable_has_more_values_than_are_listed(run):
    Path("m.txt").write_text(
        "state n: int[-5, 300000] = 7  action go[k in 0..3] { next n = min(n + k, 300000) }  reward n  horizon 2"
    )
    assert run.json("solve", "m.txt")["value"] == 17
    assert run.json("check", "m.txt")["states"] == 300006
    assert "200003" in run("query", "m.solution", "n=100000").output
    assert Path("m.solution/solution.json").stat().st_size < 2000
    Path("m.txt").write_text("state n: int[0, 10000000]  action go")
    assert "limit of 10,000,000 values" in run.error("solve", "m.txt")


def test_arrays_that_would_not_fit_end_the_run_at_once(run):
    Path("m.txt").write_text("state x[1..4]: 0..199  action go  reward sum(x)  horizon 2")
    summary = run.json("solve", "m.txt", "--backend", "array", "--memory-limit", "2G", code=3)
    assert (summary["status"], "arrays would need" in summary["backend_reason"]) == (
        "memory_limit",
        True,
    )


def test_auto_leaves_arrays_where_few_states_can_be_reached():
    text = "state x[1..3]: 0..199 = 0  action a[i in 1..3] { next x[i] = (x[i] + 100) % 200 }  reward sum(x)  horizon 300"
    summary = planner.solve(read(text)).summary
    assert (summary["backend"] != "array", summary["solved_state_count"]) == (True, 8)


def test_auto_leaves_arrays_where_many_small_variables_are_drawn():
    text = "state x[1..5]: 0..7 = 0  next x[i in 1..5] ~ categorical(x[i]: 0.8, min(7, x[i] + 1): 0.2)  action a  reward max(x)  horizon 9"
    assert planner.solve(read(text)).summary["backend"] != "array"


def test_check_finds_the_fault_of_a_wide_model(run):
    Path("m.txt").write_text(SHOP.replace("<= 99", "<= 100"))
    assert "stock' would be 100, outside int[0, 99] under action order[1]" in run.error(
        "check", "m.txt"
    )


def test_a_short_queue_gets_policy_iteration_too():
    summary = planner.solve(read(QUEUE.replace("300", "20"))).summary
    assert (summary["solver"], summary["iterations"] < 30) == ("policy-iteration", True)


def test_auto_keeps_to_value_iteration_where_that_converges_quickly():
    model = planner.load("car_rental")
    plain, asked = (
        planner.solve(model, discount=0.5, solver=name).summary
        for name in ("auto", "policy-iteration")
    )
    assert (plain["backend"], plain["solver"]) == ("array", "value-iteration")
    assert plain["value"] == pytest.approx(asked["value"], abs=2e-6)
