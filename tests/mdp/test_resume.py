"""A run that goes on from an earlier one gives what an unbroken run gives."""

import math
from pathlib import Path

import pytest

import planner
from planner.compiler.reachability import search
from tests.support import GENERATORS, assert_keeps_its_bounds, read

FIGURES = ("value", "lower", "upper", "min", "max", "iterations")


def stop_at(count):
    def observer(report):
        if report[0] == count:
            raise KeyboardInterrupt

    return observer


@pytest.fixture
def stored(tmp_path):
    def through_a_folder(solution):
        planner.save_solution(solution, tmp_path / "stored")
        return planner.load_solution(tmp_path / "stored")

    return through_a_folder


def assert_same(resumed, unbroken, steps):
    assert resumed.summary["resumed_from"] == steps
    for key in FIGURES:
        found, expected = (each.summary[key] or 0 for each in (resumed, unbroken))
        assert found == pytest.approx(expected, rel=1e-10, abs=1e-10)
    for key in ("error_bound", "policy_loss_bound"):
        assert resumed.summary[key] == pytest.approx(unbroken.summary[key], rel=1e-6, abs=1e-9)


@pytest.mark.parametrize("seed", range(6))
@pytest.mark.parametrize("kind", GENERATORS)
@pytest.mark.parametrize("backend", ["table", "add", "aadd", "xadd"])
def test_after_a_stop_or_with_a_longer_horizon(kind, seed, backend, stored):
    text, mdp = GENERATORS[kind](seed)
    model, horizon = read(text), [5, 5, math.inf][seed % 3]
    if backend == "xadd":
        horizon = 4
    options = {"backend": backend, "all_states": True, "keep_order": True}
    options |= [{}, {"approx_step": 0.05}, {"approx": 0.05}][seed // 2]
    if seed % 3:
        earlier = planner.solve(model, horizon=horizon, observer=stop_at(2), **options)
    else:
        earlier = planner.solve(model, horizon=2, **options)
    resumed = planner.solve(model, horizon=horizon, resume=stored(earlier))
    assert_same(
        resumed, planner.solve(model, horizon=horizon, **options), earlier.summary["iterations"]
    )
    assert_keeps_its_bounds(stored(resumed), mdp, horizon)


@pytest.mark.parametrize(
    ("name", "parameters", "options", "backend"),
    [
        ("sysadmin", {"n": 9}, {"horizon": 6}, "table"),
        ("sysadmin", {"n": 9}, {"horizon": 6, "approx": 0.05}, "table"),
        (
            "sysadmin",
            {"n": 9},
            {"horizon": 6, "approx_method": "madcap", "approx_step": 0.1},
            "aadd",
        ),
        ("machine", {}, {"horizon": 6}, "sparse"),
        ("machine", {}, {}, "sparse"),
        ("inventory", {}, {"horizon": 6}, "xadd"),
    ],
)
def test_from_a_checkpoint(name, parameters, options, backend, stored):
    model, checkpoints = planner.load(name, **parameters), []
    watched = planner.solve(model, checkpoint=checkpoints.append, checkpoint_every=0, **options)
    unbroken = planner.solve(model, **options)
    assert_same(watched, unbroken, 0)
    assert (checkpoints[3].summary["status"], unbroken.summary["backend"]) == (
        "checkpoint",
        backend,
    )
    assert_same(planner.solve(model, resume=stored(checkpoints[3])), unbroken, 4)


def test_a_stop_after_the_last_backup_repeats_only_that(stored):
    model = planner.load("machine")
    earlier = stored(planner.solve(model, horizon=5, observer=stop_at(5)))
    assert_same(planner.solve(model, resume=earlier), planner.solve(model, horizon=5), 4)


WALK = "state x: window[0, 2] = 1  action left { next x = x - 1 }  action right { next x = x + 1 }  reward abs(x - 0.5)"
COUNTER = "state x: 0..5000 = 0  action a { next x ~ uniform(x, min(x + 1, 5000), 0) }  reward x"


@pytest.mark.parametrize(
    ("text", "backend"),
    [(WALK, "xadd"), *[(COUNTER, b) for b in ("sparse", "add", "aadd", "table")]],
)
def test_where_the_solved_states_depend_on_the_horizon(text, backend, stored, tune):
    tune(search, short_list_work=0, set_work=4000, list_work=1000)
    model, options = read(text), {"backend": backend}
    earlier = stored(planner.solve(model, horizon=6, observer=stop_at(3), **options))
    assert earlier.summary["solved_states"] == ("all" if backend == "xadd" else "by_step")
    assert_same(planner.solve(model, resume=earlier), planner.solve(model, horizon=6, **options), 3)
    longer = planner.solve(model, horizon=9, resume=earlier)
    assert_same(longer, planner.solve(model, horizon=9, **options), 0)


@pytest.mark.parametrize("backend", ["auto", "add", "aadd", "xadd"])
def test_a_pomdp_keeps_its_bounds_and_closes_them(backend, stored):
    model = planner.load("tiger")
    earlier = stored(planner.solve(model, horizon=10, backend=backend, observer=stop_at(4)))
    first = planner.solve(model, resume=earlier, observer=stop_at(5)).summary
    assert first["lower"] >= earlier.summary["lower"] - 1e-8
    assert first["upper"] <= earlier.summary["upper"] + 1e-8
    resumed = stored(planner.solve(model, resume=earlier))
    assert resumed.summary["resumed_from"] == earlier.summary["backups"]
    assert resumed.summary["lower"] <= 6.6933684325 and resumed.summary["upper"] >= 6.6933684315
    assert resumed.summary["error_bound"] <= 1e-6
    assert planner.agent(resumed).value == pytest.approx(6.693368432, abs=1e-6)


def test_the_command_prefers_the_checkpoint_and_then_removes_it(run):
    unbroken = run.json("solve", "machine", "--horizon", 9, "--out", "whole")
    run("solve", "machine", "--horizon", 2)
    checkpoints = []
    planner.solve(
        planner.load("machine"), horizon=9, checkpoint=checkpoints.append, checkpoint_every=0
    )
    planner.save_solution(checkpoints[3], "machine.solution.checkpoint")
    assert "give --resume" in run.error("solve", "machine", "--horizon", 3)
    assert "does not serve" in run.error("solve", "machine", "--horizon", 3, "--resume")
    resumed = run.json("solve", "machine", "--resume", "--checkpoint-every", 0)
    assert (resumed["resumed_from"], resumed["value"]) == (4, pytest.approx(unbroken["value"]))
    assert sorted(path.name for path in Path().iterdir()) == ["machine.solution", "whole"]
    assert run.json("solve", "machine", "--resume")["resumed_from"] == 9


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["sysadmin", "--set", "n=4"], "it has --set n=3"),
        (["machine"], "differs from the model"),
        (["sysadmin", "--set", "n=3", "--discount", 0.5], "it has --discount 0.9"),
        (["sysadmin", "--set", "n=3", "--approx", 0.1], "without --approx"),
    ],
)
def test_another_problem_is_not_resumed(run, arguments, cause):
    run("solve", "sysadmin", "--set", "n=3", "--horizon", 2, "--out", "s")
    assert cause in run.error("solve", *arguments, "--resume", "--out", "s")


def test_a_solution_with_the_name_of_a_checkpoint_is_left_alone(run):
    run("solve", "machine", "--horizon", 2, "--out", "s.checkpoint")
    run("solve", "machine", "--horizon", 5, "--out", "s", "--checkpoint-every", 0)
    assert planner.load_solution("s.checkpoint").summary["horizon"] == 2


@pytest.mark.parametrize("option", [{"max_nodes": 8}, {"approx": 0.1}, {}])
def test_the_stopping_rule_goes_on_where_it_was(option, stored):
    model, checkpoints = planner.load("sysadmin", n=4), []
    options = {"backend": "add", "keep_order": True, **option}
    unbroken = planner.solve(model, checkpoint=checkpoints.append, checkpoint_every=0, **options)
    for earlier in (checkpoints[-3], checkpoints[-1]):
        assert_same(
            planner.solve(model, resume=stored(earlier)), unbroken, earlier.summary["iterations"]
        )
