"""Our own columns beside the user's, and numbers with decimal commas."""

import csv
from pathlib import Path

import pytest

SHOP = "state stock: real[0, 2000] = 10  state wear: int[0, 3] = 0  action a { reward stock + wear }  horizon 1"


def table(name):
    header, *rows = csv.reader(Path(name).read_text().splitlines())
    assert len({cell.casefold() for cell in header}) == len(header)
    return [dict(zip(header, row, strict=True)) for row in rows]


@pytest.mark.parametrize(
    "name",
    ["value", "Value", "step", "episode", "Action", "Reward", "count", '"action"', '"reward"'],
)
def test_a_variable_may_have_the_name_of_one_of_our_columns(run, name):
    Path("m.txt").write_text(
        f"state {name}: int[0, 3] = 3  state coin: bool = false  next {name} = max({name} - 1, 0)\n"
        f"next coin ~ bernoulli(0.5)  action a  reward 10 * {name}  horizon 3"
    )
    name = name.strip('"')

    def own(column):
        return "_" * (column == name.lower()) + column

    run("solve", "m.txt", "--all-states")
    for what, column in [("value", "value"), ("policy", "action")]:
        run("export", "m.solution", "--what", what, "-o", f"{what}.csv")
        assert list(table(f"{what}.csv")[0]) == [name, "coin", own(column)]
        values = [x["value"] for x in run.json("query", "m.solution", "--states", f"{what}.csv")]
        assert values == pytest.approx([0, 0, 10, 10, 30, 30, 60, 60])
    run("simulate", "m.solution", "--episodes", 2, "-o", "t.csv")
    columns = [own("episode"), own("step"), name, own("action"), own("reward")]
    assert [[row[column] for column in columns] for row in table("t.csv")] == [
        [str(episode), str(step), str(3 - step), "a", str(30.0 - 10 * step)]
        for episode in (1, 2)
        for step in range(3)
    ]
    assert len(run.json("query", "m.solution", "--states", "t.csv")) == 6
    assert run.json("learn", "m.txt", "t.csv", "-o", "n.txt")["cases"] == 6
    assert run.json("solve", "n.txt")["value"] == pytest.approx(60)


def test_a_belief_may_be_over_a_variable_called_probability(run):
    Path("m.txt").write_text(
        "state probability: bool = true  observation seen: bool  observe seen ~ bernoulli(0.5)\n"
        "action a  reward probability  horizon 1"
    )
    run("solve", "m.txt", "--all-states")
    Path("b.csv").write_text("probability;_probability\ntrue;0,25\nfalse;0,75\n")
    assert run.json("query", "m.solution", "--belief", "b.csv")["value"] == pytest.approx(0.25)
    Path("b.csv").write_text("probability\ntrue\n")
    assert "no column for _probability" in run.error("query", "m.solution", "--belief", "b.csv")


def test_the_answers_of_a_psdd_do_not_hide_a_variable(run):
    Path("d.csv").write_text("probability,ai\n1,1\n1,0\n1,1\n")
    run("psdd", "learn", "d.csv", "-o", "d.psdd")
    run("psdd", "query", "d.psdd", "ai=true", "--data", "d.csv", "--most-likely", "-o", "a.csv")
    assert [(row["probability"], row["_probability"]) for row in table("a.csv")] == [
        ("true", x) for x in ("1.0", "0.0", "1.0")
    ]
    assert run.json("psdd", "query", "d.psdd", "--data", "a.csv")["rows"] == 3


@pytest.mark.parametrize(
    ("rows", "expected"),
    [
        ("stock;wear\n12,5;1,0\n1,250;0\n1.250,75;0\n1 000,5;0", [13.5, 1.25, 1250.75, 1000.5]),
        ('stock,wear\n"12,5",1\n"0,125",0', [13.5, 0.125]),
        ("stock\twear\n1,5E+02\t0", [150]),
        ("stock;wear\n1.250;0\n1,250.75;0", [1.25, 1250.75]),
        ("stock;wear\n1,250;0", "2:1: '1,250' is ambiguous"),
        ("stock;wear\n12,5;0\n1.250;0", "3:1: '1.250' is ambiguous"),
        ('stock,wear\n12.5,0\n"1,250",0', "3:1: '1,250' is ambiguous"),
        ("stock,wear\n12,5,1", "decimal commas"),
    ],
)
def test_decimal_commas_are_read_unless_they_are_ambiguous(run, rows, expected):
    Path("m.txt").write_text(SHOP)
    Path("s.csv").write_text(rows)
    run("solve", "m.txt")
    command = ("query", "m.solution", "--states", "s.csv")
    if isinstance(expected, str):
        assert expected in run.error(*command)
    else:
        assert [each["value"] for each in run.json(*command)] == pytest.approx(expected)


def test_a_comma_in_a_single_column_is_a_decimal_mark(run):
    Path("m.txt").write_text("state x: real[0, 20] = 1  action a { reward x }  horizon 1")
    Path("s.csv").write_text("x\n12,5\n3\n")
    run("solve", "m.txt")
    assert [x["value"] for x in run.json("query", "m.solution", "--states", "s.csv")] == [12.5, 3]


def test_draws_of_one_name_in_different_actions_share_a_column(run):
    Path("m.txt").write_text(
        "state x: int[0, 9] = 0  horizon 2\n"
        "action a { let k ~ uniform(0..1)  let j: int[0, 2] = 2 * k  next x = j  reward x }\n"
        "action b { let k ~ uniform(5..7)  next x = k  reward x }"
    )
    run("solve", "m.txt")
    run("simulate", "m.solution", "--episodes", 20, "--explore", 1, "-o", "t.csv")
    for row in table("t.csv"):
        assert int(row["x'"]) == int(row["k"]) * (2 if row["action"] == "a" else 1)
    run("learn", "m.txt", "t.csv", "-o", "n.txt")
    Path("t.csv").write_text("x,action,k,j,x'\n0,a,1,2,2\n0,b,7,2,7\n0,b,7,0,7\n0,b,5,0,5\n")
    run("learn", "m.txt", "t.csv", "-o", "n.txt", "--smoothing", 0)
    assert run.json("solve", "n.txt")["value"] == pytest.approx(19 / 3)
