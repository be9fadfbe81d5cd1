"""No command destroys a file or a result that the user did not give up."""

from pathlib import Path

import pytest

import planner

STOPPED = "solve", "machine", "--horizon", 10**6, "--time-limit", 0.2, "--out", "s"


def summary_of(folder):
    return planner.load_solution(folder).summary


def test_a_stopped_run_keeps_the_finished_solution(run):
    run("solve", "coffee", "--out", "s")
    Path("s/notes.md").write_text("mine")
    for _ in range(2):
        result = run(*STOPPED, code=3)
        assert summary_of("s")["status"] == "time_limit"
        assert summary_of("s.previous")["model"] == "coffee"
        assert Path("s/notes.md").read_text() == "mine"
    assert "kept as s.previous" in result.stderr


def test_an_unrelated_folder_of_that_name_is_spared(run):
    run("solve", "coffee", "--out", "s")
    Path("s.previous").write_text("mine")
    assert "kept as s.previous.2" in run(*STOPPED, code=3).stderr
    assert Path("s.previous").read_text() == "mine"
    assert summary_of("s.previous.2")["model"] == "coffee"


def test_a_stopped_run_that_was_resumed_leaves_no_copy(run):
    run(*STOPPED, code=3)
    run(*STOPPED[:5], 1, *STOPPED[6:], "--resume", code=3)
    assert not Path("s.previous").exists()


def test_a_finished_run_leaves_no_copy(run):
    run("solve", "coffee", "--out", "s")
    run("solve", "machine", "--out", "s")
    assert list(Path().iterdir()) == [Path("s")]


SIDE_FILES = [
    (["convert", "cake", "--horizon", 2, "-o", "c.uai"], "c.query"),
    (
        [
            "psdd",
            "learn",
            "courses",
            "--constraint",
            "courses",
            "--parameters-only",
            "-o",
            "c.psdd",
        ],
        "c.vtree",
    ),
    (["psdd", "count", "courses", "-o", "c.sdd"], "c.vtree"),
]


@pytest.mark.parametrize(("command", "side"), SIDE_FILES)
def test_a_side_file_is_never_lost(run, command, side):
    Path(side).write_text("mine")
    assert f"would overwrite {side}" in run.error(*command)
    assert [path.read_text() for path in Path().iterdir()] == ["mine"]

    Path(side).unlink()
    run(*command)
    written = Path(side).read_text()
    run(*command)
    assert len(list(Path().iterdir())) == 2

    Path(side).write_text("edited")
    assert f"kept as {side}.previous" in run(*command).stderr
    assert (Path(side).read_text(), Path(f"{side}.previous").read_text()) == (written, "edited")


@pytest.mark.parametrize(
    "text",
    [
        "# Unfinished\nstate x: bool\nnext x = ",
        "\ufeffSTATE x: bool",
        "// SPUDD\r\n(variables (x t f))",
        "domain d {",
        "type T = {a, b}; state x: T; action go",
        "horizon 3; state x: bool; action go",
        "var x: real[0, 1]\nmaximize x",
    ],
)
def test_export_spares_any_model(run, text):
    run("solve", "machine")
    Path("other.txt").write_bytes(text.encode())
    assert "other.txt is a model" in run.error("export", "machine.solution", "-o", "other.txt")
    assert Path("other.txt").read_bytes() == text.encode()


def test_export_replaces_its_own_listing(run):
    Path("m.txt").write_text("state state: bool action action horizon 1 reward state")
    run("solve", "m.txt")
    run("export", "m.solution", "-o", "cases.txt")
    run("export", "m.solution", "--what", "value", "-o", "cases.txt")
    assert "if state: 1" in Path("cases.txt").read_text()


def test_no_output_goes_into_a_solution(run):
    run("solve", "machine", "--out", "s")
    assert "part of a solution" in run.error("convert", "coffee", "-o", "s/model.txt")
    assert summary_of("s")["model"] == "machine"


def test_a_replaced_file_keeps_its_permissions(run):
    Path("m.txt").touch(0o600)
    run("convert", "coffee", "-o", "m.txt")
    assert Path("m.txt").stat().st_mode & 0o777 == 0o600
