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


ABSORBING = """state alive: bool = true
next alive ~ if alive then bernoulli(0.9) else false
action a
reward alive
horizon 3
"""
STEPS = "alive,action,alive'\ntrue,a,true\ntrue,a,true\ntrue,a,false\n"
GATED = "var a: bool ~ bernoulli(0.5)  var b: {x, y, z} ~ if a then uniform(x, y) else z"


@pytest.mark.parametrize(
    "draw",
    ["if alive then bernoulli(0.9) else false", "bernoulli(if alive then 0.9 else 0)"],
)
def test_an_absorbing_state_stays_absorbing(run, draw):
    Path("m.txt").write_text(ABSORBING.replace("if alive then bernoulli(0.9) else false", draw))
    Path("d.csv").write_text(STEPS)
    assert run.json("learn", "m.txt", "d.csv", "-o", "n.txt")["unseen"] == []
    assert run.json("solve", "n.txt")["value"] == pytest.approx(1 + 3 / 5 + 9 / 25)


@pytest.mark.parametrize("kind", ["txt", "spudd"])
def test_a_row_that_contradicts_a_certain_branch_is_refused(run, kind):
    Path("m.txt").write_text(ABSORBING)
    Path("d.csv").write_text(STEPS + "false,a,true\n")
    run("convert", "m.txt", "-o", f"c.{kind}")
    message = run.error("learn", f"c.{kind}", "d.csv", "-o", "n.txt")
    assert "d.csv:5:1" in message and "--ignore-zeros" in message
    run("learn", f"c.{kind}", "d.csv", "-o", "n.txt", "--ignore-zeros")
    assert run.json("solve", "n.txt")["value"] == pytest.approx(1 + 3 / 5 + 9 / 25 + 2 / 5 * 2 / 3)


@pytest.mark.parametrize("kind", ["txt", "bif", "uai"])
def test_outcomes_that_a_network_rules_out_stay_ruled_out(run, kind):
    Path("m.txt").write_text(GATED)
    run("convert", "m.txt", "-o", f"c.{kind}")
    a, b, no, yes, x, z = "010102" if kind == "uai" else ("a", "b", "false", "true", "x", "z")
    Path("d.csv").write_text(f"{a},{b}\n{yes},{x}\n{yes},{x}\n")
    run("learn", f"c.{kind}", "d.csv", "-o", "n.txt")
    found = run.json("infer", "n.txt", "--query", b)["distribution"]
    assert list(found.values()) == pytest.approx([3 / 4 * 3 / 4, 3 / 4 * 1 / 4, 1 / 4])
    for row in (f"{yes},{z}", f"{no},{x}"):
        Path("d.csv").write_text(f"{a},{b}\n{yes},{x}\n{row}\n")
        assert "d.csv:3:1: the model rules out" in run.error(
            "learn", f"c.{kind}", "d.csv", "-o", "o.txt"
        )


def test_a_row_of_data_is_not_the_header_of_numbered_variables(run):
    Path("m.txt").write_text(GATED)
    run("convert", "m.txt", "-o", "c.uai")
    Path("d.csv").write_text("a,b\n1,0\n1,1\n")
    assert "no column for 0, 1" in run.error("learn", "c.uai", "d.csv", "-o", "n.txt")


def test_rows_overrule_the_zeros_of_a_formula_with_a_warning(run):
    Path("d.csv").write_text(ROWS)
    assert "d.csv:6:1" in run("learn", "rusty_robot", "d.csv", "-o", "n.txt").stderr
    assert chance(run, "n.txt", "rusty", "metal=false", "wet=false") == pytest.approx(1 / 2)


def test_illegal_actions_are_refused_and_terminal_states_left_out(run):
    Path("m.txt").write_text(
        "state done: bool = false  state rich: bool = false  next done ~ bernoulli(0.5)\n"
        "action wait { reward 1 }  action buy { require rich }  terminal done  horizon 2"
    )
    rows = "done,rich,action,done',rich'\n0,0,wait,0,0\n1,0,wait,1,0\n1,0,buy,1,0\n"
    Path("d.csv").write_text(rows)
    assert "d.csv:3:1" in run("learn", "m.txt", "d.csv", "-o", "n.txt").stderr
    assert run.json("solve", "n.txt")["value"] == pytest.approx(1 + 2 / 3)
    Path("d.csv").write_text(rows + "0,0,buy,0,0\n")
    assert "d.csv:5:1: the model does not allow the action buy" in run.error(
        "learn", "m.txt", "d.csv", "-o", "o.txt"
    )


@pytest.mark.parametrize(
    ("column", "options", "expected"),
    [
        ("Count", [], 991 / 1002),
        ("robots", ["--counts", "robots"], 991 / 1002),
        ("count", ["--ignore", "count"], 1 / 2),
        ("robots", [], 1 / 2),
    ],
)
def test_a_column_of_counts_is_used_or_named(run, column, options, expected):
    Path("m.txt").write_text(GATED)
    Path("d.csv").write_text(f"a;b;{column}\n1;x;990\n0;z;10,0\n")
    said = run("learn", "m.txt", "d.csv", "-o", "n.txt", *options).stderr
    assert (column in said) == ("--ignore" not in options)
    assert chance(run, "n.txt", "a") == pytest.approx(expected)


@pytest.mark.parametrize(
    ("rows", "cause"),
    [
        ("a,b,n\n1,x,3", "--counts 'n'"),
        ("a,b,count\n1,x,3\n1,y,-1", "d.csv:3:1: the column 'count' is read as counts"),
        ("a;b;count\n1;x;1.250", "d.csv:2:1: '1.250' is ambiguous"),
        ("a,b,count\n1,x,0", "sum above 0"),
    ],
)
def test_doubtful_counts_are_refused(run, rows, cause):
    Path("m.txt").write_text(GATED)
    Path("d.csv").write_text(rows)
    assert cause in run.error("learn", "m.txt", "d.csv", "-o", "n.txt")
