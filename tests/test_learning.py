"""Tables from counts."""

from pathlib import Path

import pytest

ROWS = "metal,rains,outside,wet,rusty\n1,0,1,1,0\n1,1,1,1,1\n0,1,1,0,0\n1,0,0,0,1\n0,0,1,0,1\n"


def chance(run, model, name, *given):
    return run.json("infer", model, "--query", name, *[x for g in given for x in ("--given", g)])[
        "distribution"
    ]["true"]


@pytest.mark.parametrize("kind", ["txt", "bif"])
@pytest.mark.parametrize(
    ("smoothing", "expected"), [(0, [3 / 5, 0, 1, 1 / 2]), (1, [4 / 7, 1 / 3, 2 / 3, 1 / 2])]
)
def test_five_robots(run, kind, smoothing, expected):
    Path("d.csv").write_text(ROWS)
    report = run.json("learn", "rusty_robot", "d.csv", "-o", f"n.{kind}", "--smoothing", smoothing)
    assert [(each["variable"], each["examples"]) for each in report["unseen"]] == [
        ("wet", ["rains=true, outside=false"]),
        ("rusty", ["metal=false, wet=true"]),
    ]
    questions = [
        ["metal"],
        ["wet", "rains=false", "outside=false"],
        ["rusty", "metal=true", "wet=false"],
        ["wet", "rains=true", "outside=false"],
    ]
    assert [chance(run, f"n.{kind}", *each) for each in questions] == pytest.approx(expected)


def test_a_structure_needs_no_numbers_and_data_comes_as_people_save_it(run):
    Path("s.txt").write_text(
        "var metal: bool  var wet: bool  var rusty: bool ~ unknown(metal, wet)  var sound: bool = not rusty"
    )
    Path("d.csv").write_bytes(
        "\ufeffRobots\r\n\r\nMetal;WET;rusty;sound\r\nyes;no;TRUE;0\r\n;;;\r\n1;0;1;0\r\n".encode()
    )
    assert run.json("learn", "s.txt", "d.csv", "-o", "n.txt")["rows"] == 2
    assert chance(run, "n.txt", "sound", "metal=true", "wet=false") == pytest.approx(1 / 4)
    for row, cause in [("1,0,1,1", "defines sound for certain"), ("1,,1,0", "wet is of type bool")]:
        Path("d.csv").write_text(f"metal,wet,rusty,sound\n1,0,1,0\n{row}\n")
        message = run.error("learn", "s.txt", "d.csv", "-o", "n.txt")
        assert "d.csv:3:1" in message and cause in message


@pytest.mark.parametrize(
    ("model", "settings"),
    [
        ("sysadmin", ["--set", "n=4"]),
        ("discrete_inventory", ["--set", "capacity=4"]),
        ("traffic", ["--set", "length=2"]),
    ],
)
def test_learning_from_a_trace_recovers_the_value(run, model, settings):
    truth = run.json("solve", model, *settings, "--horizon", 15, "--out", "s")["value"]
    run("simulate", "s", "--episodes", 1000, "--explore", 0.4, "-o", "trace.csv")
    assert run.json("learn", model, "trace.csv", *settings, "-o", "learned.txt")["rows"] == 15_000
    assert run.json("solve", "learned.txt", "--horizon", 15)["value"] == pytest.approx(
        truth, rel=0.03
    )
