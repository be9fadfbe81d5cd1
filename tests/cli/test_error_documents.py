"""With --json, a command that exits with 2 prints where the fault is, and what it is."""

from pathlib import Path

import pytest


@pytest.mark.parametrize("command", ["solve", "check", "infer", "plan"])
def test_a_fault_in_a_file_has_its_place(run, command):
    Path("m.txt").write_text("state x: bool\naction a\nreward 2 * y\nhorizon 1")
    found = run.json(command, "m.txt", code=2)
    assert "'y'" in found.pop("error")
    assert found == {"file": "m.txt", "line": 3, "column": 12}


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["solve", "machine", "--horizn", 3], "--horizn"),
        (["solve", "machine", "--time-limit", -1], "above 0"),
        (["solve"], "MODEL"),
        (["query", "nowhere"], "not a solution"),
        (["psdd", "count", "rankings:x:y"], ""),
    ],
)
def test_bad_usage_has_no_place(run, arguments, words):
    found = run.json(*arguments, code=2)
    assert words in found.pop("error")
    assert found == {"file": None, "line": None, "column": None}


def test_the_keys_join_the_summary_of_a_refused_run(run):
    Path("m.txt").write_text(
        "state x: real[0, 10] = 0\nlet d ~ uniform(0, 4)\nhorizon 6\n"
        "action order(q: real[0, 10]) { require x + q <= 10; next x = max(0, x + q - d)\n"
        "  reward 3 * min(x + q, d) - q - 0.5 * x }"
    )
    found = run.json("solve", "m.txt", code=2)
    assert (found["status"], found["file"]) == ("refused", "m.txt")
    assert found["iterations"] > 0 and found["line"] > 0 and found["error"] in found["refusal"]
