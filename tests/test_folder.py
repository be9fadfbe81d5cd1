"""A solution folder appears whole, and harms nothing."""

import json
from pathlib import Path

import pytest

import planner

STATE = {"wear": 1, "busy": False}


def contents(folder):
    return {path.name: path.read_bytes() for path in Path(folder).iterdir()}


def test_a_saved_solution_answers_as_before(tmp_path, backend):
    solution = planner.solve(planner.load("machine"), horizon=5, backend=backend)
    planner.save_solution(solution, tmp_path / "deep" / "saved")
    loaded = planner.load_solution(tmp_path / "deep" / "saved")
    for steps in range(6):
        assert loaded.value(STATE, steps) == solution.value(STATE, steps)
        assert loaded.action(STATE, steps) == solution.action(STATE, steps)


def test_bad_input_leaves_the_earlier_solution(run):
    run("solve", "machine", "--out", "s")
    before = contents("s")
    Path("bad.txt").write_text("state x: 0..1  action a { next x = x + 1 }  horizon 2")
    run.error("solve", "bad.txt", "--out", "s")
    assert contents("s") == before


def test_a_failed_write_leaves_the_earlier_solution_and_no_litter(run, monkeypatch):
    def full_disk(*arguments, **keywords):
        raise OSError(28, "No space left on device")

    run("solve", "machine", "--out", "s")
    before = contents("s")
    monkeypatch.setattr(Path, "write_text", full_disk)
    assert "cannot write s: No space left" in run.error("solve", "coffee", "--out", "s")
    assert contents("s") == before
    assert list(Path().iterdir()) == [Path("s")]


def test_a_new_solution_replaces_the_old_and_keeps_the_users_files(run):
    run("solve", "machine", "--out", "s")
    Path("s/notes.md").write_text("mine")
    run("solve", "sysadmin", "--set", "n=9", "--horizon", 3, "--out", "s")
    assert Path("s/notes.md").read_text() == "mine"
    assert not Path("s/value.dot").exists()
    assert planner.load_solution("s").summary["model"] == "sysadmin"


@pytest.mark.parametrize("existing", ["s", "s/thesis.tex", "s/solution.json", "s/summary.json"])
def test_nothing_but_a_solution_is_replaced(run, existing):
    Path(existing).parent.mkdir(exist_ok=True)
    Path(existing).write_text("{}")
    assert "is not a solution" in run.error("solve", "machine", "--out", "s")
    assert Path(existing).read_text() == "{}"


@pytest.mark.parametrize("name", ["diagrams.npz", "solution.json", "summary.json"])
def test_a_damaged_solution_is_refused(run, name):
    run("solve", "machine", "--out", "s")
    path = Path("s") / name
    path.write_bytes(path.read_bytes()[:-20])
    assert "is damaged" in run.error("query", "s", "wear=1", "busy=false")


def test_a_newer_solution_is_refused(run):
    run("solve", "machine", "--out", "s")
    path = Path("s/solution.json")
    path.write_text(json.dumps(json.loads(path.read_text()) | {"version": 99}))
    assert "newer planner" in run.error("export", "s", "-o", "p.dot")
