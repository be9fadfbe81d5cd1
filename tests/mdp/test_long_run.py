"""Total and average reward, against every policy in exact fractions and against closed forms."""

import json
import math
from collections import Counter
from pathlib import Path

import pytest

import planner
from planner.mdp.explicit import chains, solver, topological
from tests.oracles.long_run_checks import check_average, check_total
from tests.support import read

ROOMS = """state room: {hall, poor, rich, trap} = hall
action safe { next room = if room == hall then poor else room }
action bold { next room ~ if room == hall then categorical(rich: 0.6, trap: 0.4) else room }
reward match room { hall: 100, poor: 2, rich: 5, trap: 0 }"""

WALK = """param n = 25
state x: int[-n, n] = 0
action step {
  next x ~ if x == 0 then categorical(1: 0.7, -1: 0.3)
    else categorical(x + (if x > 0 then 1 else -1): 0.5, 0: 0.5)
}
terminal abs(x) == n
reward x' == n"""


def solve(text, **options):
    return planner.solve(read(text), **options)


def test_random_models_of_every_kind():
    assert set(map(check_total, range(45))) == {"plain", "refused", "swinging", "doomed"}
    assert len(Counter(map(check_average, range(25)))) == 2


@pytest.mark.parametrize("check", [check_total, check_average])
def test_random_models_whose_equations_count_as_costly(check, tune):
    tune(chains, free_work=0, first_sweeps=1)
    assert all(check(seed, threads=1) for seed in range(100, 120))


def test_random_models_component_by_component(tune):
    tune(topological, fewest_states=0)
    assert all(map(check_total, range(400, 440)))


def test_steps_that_cost_and_an_end_that_pays_need_no_graph_search():
    text = """state x: int[0, 1500] = 0
    action walk { next x ~ categorical(x + 1: 0.8, max(x - 1, 0): 0.2) }
    reward 50 * (x' == 1500) - 0.01
    terminal x == 1500"""
    summary, steps = solve(text).summary, 1500 / 0.6 - 0.2 / 0.36
    assert summary["lower"] <= 50 - 0.01 * steps <= summary["upper"]
    assert summary["solver"] == "value-iteration" and summary["error_bound"] <= 1e-6


@pytest.mark.parametrize("check", [check_total, check_average])
def test_random_models_on_tables_and_diagrams(check, backend):
    assert all(check(seed, backend=backend) for seed in range(200, 212))


@pytest.mark.parametrize("check", [check_total, check_average])
@pytest.mark.parametrize("solver_name", ["value-iteration", "policy-iteration"])
def test_random_models_under_a_named_solver(check, solver_name):
    """In the first of these models, the greedy moves tie along a loop that breaks even."""
    assert all(check(seed, solver=solver_name) for seed in range(302, 312))


@pytest.mark.parametrize("check", [check_total, check_average])
def test_random_models_on_arrays_with_and_without_backups(check, tune):
    assert all(check(seed, backend="array") for seed in range(300, 310))
    tune(solver, few_edges=0, many_edges=0)
    assert all(check(seed, backend="array") for seed in range(310, 320))


@pytest.mark.parametrize(
    "options", [{"backend": "table"}, {"backend": "add"}, {"backend": "aadd"}, {}]
)
def test_plain_backups_need_no_list(options, tune):
    """Each lamp is lit with the chance 1/2 in a step, and the last state rests with no reward."""
    tune(solver, list_work=1)
    lamps = (
        "state lit[1..9]: bool = false\nnext lit[i in 1..9] ~ bernoulli(if lit[i] then {} else 0.5)"
    )
    total = solve(
        lamps.format(1) + "\naction wait\ncost 9 - count(lit)", horizon=math.inf, **options
    )
    average = solve(
        lamps.format(0.75) + "\naction wait\nreward count(lit)", horizon="average", **options
    )
    for summary, expected in [(total.summary, 18), (average.summary, 6)]:
        assert summary["lower"] <= expected <= summary["upper"] and summary["error_bound"] <= 1e-6
        assert summary["backend"] == options.get("backend", summary["backend"])
        assert "graph search" not in summary["backend_reason"]


@pytest.mark.parametrize("n", [25, 100])
def test_a_walk_that_hardly_moves_has_its_value(n):
    """By symmetry (Haddad and Monmege 2014). Value iteration would take 2^n backups."""
    summary = planner.solve(read(WALK, n=str(n))).summary
    assert summary["lower"] <= 0.7 <= summary["upper"] and summary["error_bound"] < 1e-6


def test_a_sure_goal_is_proven_though_a_tied_policy_is_very_slow():
    text = """state x: int[0, 80] = 0
    action risk { next x ~ categorical(x + 1: 0.5, 0: 0.5) }
    action step { next x = x + 1 }
    goal x == 80
    terminal x == 80"""
    summary = solve(text).summary
    assert summary["value"] == pytest.approx(1) and summary["policy_loss_bound"] < 1e-6


def test_a_gamble_behind_a_very_slow_tied_policy_is_proven():
    text = """state x: int[0, 82] = 0
    action risk { require x < 80; next x ~ categorical(x + 1: 0.5, 0: 0.5) }
    action step { next x ~ if x < 80 then x + 1 else categorical(81: 0.3, 82: 0.7) }
    reward x' == 81
    terminal x > 80"""
    solution = solve(text)
    assert (
        solution.summary["value"] == pytest.approx(0.3) and solution.summary["error_bound"] < 1e-9
    )
    assert solution.action({"x": 40}) == "step"


def test_a_goal_that_can_be_left_counts_if_it_can_be_kept():
    text = "state on: bool = false\naction flip { next on ~ bernoulli(0.5) }\ngoal on\n"
    solution = solve(text + "action stay")
    assert solution.summary["value"] == pytest.approx(1)
    assert [solution.action({"on": on}) for on in (False, True)] == ["flip", "stay"]
    with pytest.raises(planner.InputError, match=r"no limit.*make the goal terminal"):
        solve(text)


@pytest.mark.parametrize("up", [0.3, 0.499, 0.7])
def test_a_long_queue_has_its_mean_length(up):
    """With a drift upwards, the initial state is visited once in 10^1100 steps."""
    text = f"""state n: int[0, 3000] = 0
    action wait {{ next n ~ categorical(min(n + 1, 3000): {up}, max(n - 1, 0): 1 - {up}) }}
    cost n"""
    ratio = up / (1 - up)
    weights = [ratio ** (n - 3000 * (ratio > 1)) for n in range(3001)]
    expected = math.fsum(n * x for n, x in enumerate(weights)) / math.fsum(weights)
    summary = solve(text, horizon="average").summary
    assert summary["lower"] <= expected <= summary["upper"] and summary["error_bound"] < 1e-5
    assert summary["iterations"] < 100


@pytest.mark.parametrize("sign", ["+", "-"])
def test_a_loop_is_free_though_its_large_terms_round(sign):
    text = f"""state x: int[0, 40] = 40
    action wait {{ reward {sign.strip("+")}(10000.1 * x + 20000.2 * x - 30000.3 * x) }}
    action go {{ next x = x - 1; reward -1 }}
    terminal x == 0"""
    assert solve(text).summary["min"] == 0


def test_a_long_cycle_has_its_mean():
    text = "state t: int[0, 999] = 0\naction go { next t = (t + 1) % 1000 }\nreward t == 7"
    assert solve(text, horizon="average").summary["value"] == pytest.approx(0.001, rel=1e-9)


def test_every_command_knows_the_average(run):
    Path("rooms.txt").write_text(ROOMS)
    message = run.error("solve", "rooms.txt", "--horizon", "inf")
    assert "grows without bound" in message and "when room=" in message
    assert "never ends" in run.error("solve", "rooms.txt")
    summary = run.json("solve", "rooms.txt", "--horizon", "average")
    assert summary["criterion"] == "average"
    assert [summary[key] for key in ("value", "min", "max")] == pytest.approx([3, 0, 5])
    assert json.loads(Path("rooms.solution/solution.json").read_text())["version"] == 2
    answer = run.json("query", "rooms.solution", "room=hall", "--all-actions")
    assert (answer["gain"], answer["value"]) == pytest.approx((3, 97))
    assert answer["action_gains"] == pytest.approx({"safe": 2, "bold": 3})
    rule = run.json("evaluate", "rooms.solution", "--rule", "safe", "--loss")
    assert (rule["value"], rule["loss"]) == pytest.approx((2, 1))
    simulated = run.json("simulate", "rooms.solution", "--rule", "safe", "--steps", 98)
    assert simulated["mean"] == pytest.approx(3)
    again = run.json("solve", "rooms.txt", "--horizon", "average", "--resume")
    assert again["resumed_from"] > 0
    assert run.json("solve", "rooms.txt", "--horizon", 2, "--resume")["value"] == pytest.approx(103)
    Path("rooms.txt").write_text(ROOMS + "\nhorizon average")
    run("convert", "rooms.txt", "-o", "copy.txt")
    assert run.json("solve", "copy.txt")["value"] == pytest.approx(3)
    assert run.json("solve", "copy.txt", "--discount", 0.5)["criterion"] == "discounted"


def test_a_policy_that_never_ends_is_cut_and_told(run):
    run("solve", "grid_world")
    assert run.json("evaluate", "grid_world.solution", "--policy", "go[left]")["value"] == "-inf"
    cut = run.json("simulate", "grid_world.solution", "--rule", "go[left]", "--steps", 50)
    assert (cut["mean"], cut["unfinished"]) == (pytest.approx(-2), 1000)
    whole = run.json("simulate", "grid_world.solution")
    assert "unfinished" not in whole and abs(whole["mean"] - 0.7053) < 4 * whole["stderr"]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("tiger --horizon average", "--fully-observable"),
        ("inventory --horizon average", "finite states"),
        ("gambler --max-nodes 10", "no bound on their sum"),
        ("gambler --approx 0.1 --approx-method factored", "no bound on their sum"),
        ("gambler --horizon average --discount 0.5", "has no discount"),
        ("gambler --horizon often", "inf or average"),
    ],
)
def test_a_pairing_that_cannot_work_is_refused(run, arguments, message):
    assert message in run.error("solve", *arguments.split())


@pytest.mark.parametrize("name", ["gambler", "reorder"])
def test_a_run_that_is_stopped_keeps_true_bounds(name):
    def stop(progress):
        raise KeyboardInterrupt

    whole = planner.solve(planner.load(name)).summary["value"]
    stopped = planner.solve(planner.load(name), observer=stop)
    assert stopped.summary["status"] == "interrupted" and not stopped.policy.is_empty
    assert -math.inf < stopped.summary["lower"] <= whole <= stopped.summary["upper"] < math.inf
