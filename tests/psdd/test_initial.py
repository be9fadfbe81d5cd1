"""A PSDD as the distribution of the initial state."""

import math
import random
import shutil
from pathlib import Path

import pytest

import planner
from planner.mdp.options import BACKENDS
from planner.psdd import chain_rule, initial, learning
from tests.oracles.random_psdds import random_vtree, table_of, write_rows

UP = [f"up[{i}]" for i in range(1, 6)]
DRAIN = """
state level: 0..3 = 0
state mode: {slow, fast} = slow
state doubled: bool = level > 1
next level = max(0, level - (if mode == fast then 2 else 1))
action wait
reward level * (if doubled then 2 else 1)
horizon 3
"""


@pytest.fixture(params=["weight", "draws"])
def form(request, tune):
    if request.param == "draws":
        tune(initial, most_weighed=0)


@pytest.fixture(autouse=True)
def short_search(tune):
    tune(learning, thresholds=(1.0,))


def learn(run, rows, header, *options):
    write_rows("rows.csv", rows, header)
    run("psdd", "learn", "rows.csv", "-o", "first.psdd", *options)


@pytest.mark.parametrize(
    ("seed", "backend"), list(enumerate(name for name in BACKENDS if name != "xadd"))
)
def test_the_value_is_the_mean_under_the_psdd(run, form, seed, backend):
    rng = random.Random(seed)
    Path("given.vtree").write_text(random_vtree(rng, 5))
    rows = rng.choices([[rng.randrange(2) for _ in UP] for _ in range(6)], k=80)
    learn(run, rows, UP[::-1], "--vtree", "given.vtree", "--smoothing", seed % 2)
    plain = planner.solve(planner.load("sysadmin", n=5), horizon=4, all_states=True)
    expected = sum(
        p * plain.value(dict(zip(UP[::-1], bits, strict=True)))
        for bits, p in table_of("first.psdd").items()
    )
    options = ["--set", "n=5", "--horizon", 4, "--backend", backend, "--out", "s"]
    found = run.json("solve", "sysadmin", "--initial", "first.psdd", *options)
    assert (found["value"], found["initial"]) == (pytest.approx(expected), "first.psdd")
    assert found["lower"] - 1e-12 <= expected <= found["upper"] + 1e-12

    planner.save_solution(plain, "plain")
    runs = [run.json("simulate", "plain", "--initial", "first.psdd", "--episodes", 4000)]
    Path("first.psdd").unlink()  # the folder stands alone
    runs.append(run.json("simulate", shutil.move("s", "moved"), "--episodes", 4000))
    assert all(abs(each["mean"] - expected) < 4 * each["stderr"] for each in runs)
    assert run.json("evaluate", "moved")["value"] == pytest.approx(expected)


def test_values_match_by_name_and_other_variables_keep_their_start(run, form):
    Path("drain.txt").write_text(DRAIN)
    learn(
        run,
        [["FAST", 3], ["slow", 3], ["FAST", 1], ["slow", 1]],
        ["Mode", "level"],
        "--smoothing",
        0,
    )
    expected = (2 * (3 + 1) + 2 * (3 + 2 + 1) + 1 + 1) / 4
    assert run.json("solve", "drain.txt", "--initial", "first.psdd")["value"] == pytest.approx(
        expected
    )
    assert run.json("simulate", "drain.solution")["mean"] == pytest.approx(expected, abs=0.6)

    assert run.json("solve", "drain.txt")["value"] == 0
    assert not list(Path("drain.solution").glob("*.psdd"))
    assert run.json("simulate", "drain.solution")["mean"] == 0
    assert "not solved" in run.error("simulate", "drain.solution", "--initial", "first.psdd")
    assert "not both" in run.error(
        "simulate", "drain.solution", "level=0", "--initial", "first.psdd"
    )


def test_real_variables_keep_their_start(run, form):
    Path("m.txt").write_text(
        "state x: real[0, 9] = 2\nstate on: bool = false\naction wait\nreward if on then x else 0\nhorizon 1"
    )
    learn(run, [[1], [1], [1], [0]], ["on"], "--smoothing", 0)
    assert run.json("solve", "m.txt", "--initial", "first.psdd")["value"] == pytest.approx(1.5)
    assert run.json("simulate", "m.solution")["mean"] == pytest.approx(1.5, abs=0.12)


def test_far_more_first_states_than_could_be_listed(run):
    Path("m.txt").write_text(
        "state x[1..40]: bool\naction wait\nreward sum(x[i] for i in 1..40)\nhorizon 1"
    )
    learn(run, [[1] * 40] * 3, (), "--smoothing", 1)
    assert run.json("solve", "m.txt", "--initial", "first.psdd")["value"] == pytest.approx(32)
    found = run.json("simulate", "m.solution")
    assert found["stderr"] == pytest.approx(math.sqrt(40 * 0.8 * 0.2 / 1000), rel=0.1)


def test_what_is_too_large_to_solve_for_can_be_simulated(run, tune):
    tune(chain_rule, most_work=10)
    Path("m.txt").write_text("state x[1..20]: bool\naction wait\nreward x[1]\nhorizon 1")
    learn(run, [[1] * 20] * 3, (), "--smoothing", 1)
    assert "simulate --initial" in run.error("solve", "m.txt", "--initial", "first.psdd")
    run("solve", "m.txt", "--all-states")
    found = run.json("simulate", "m.solution", "--initial", "first.psdd")
    assert found["mean"] == pytest.approx(0.8, abs=0.05)


@pytest.mark.parametrize(
    ("rows", "header", "message"),
    [
        ([[2], [7]], ["level"], "can give level the value 7, outside int[0, 3]"),
        ([[1]], ["levl"], "did you mean 'level'"),
        ([[1, 0]], (), "one variable for each of the model's 3"),
    ],
)
def test_a_psdd_that_does_not_fit_is_refused(run, rows, header, message):
    Path("drain.txt").write_text(DRAIN)
    learn(run, rows, header)
    assert message in run.error("solve", "drain.txt", "--initial", "first.psdd")
