"""Missing values, units, counts and other columns in the data of a PSDD."""

import math
from pathlib import Path

import pytest

SIGNS = "test,sick\n+,true\n-,false\n-,false\n-,false\n+,true\n-,true\n"
LEARN = ("psdd", "learn", "d.csv", "-o", "d.psdd", "--smoothing", 0, "--parameters-only")


def learned(run, rows, *options):
    """The marginals by maximum likelihood, and what was said on the way."""
    Path("d.csv").write_text(rows)
    Path("d.vtree").unlink(missing_ok=True)
    said = run(*LEARN, *options).stderr
    return run.json("psdd", "query", "d.psdd", "--marginals")["marginals"], said


def refusal(run, rows, *options):
    Path("d.csv").write_text(rows)
    return run.error(*LEARN, *options)


@pytest.mark.parametrize("marker", ["-", "NA", "null"])
def test_a_marker_in_over_half_a_column_must_be_declared(run, marker):
    rows = SIGNS.replace("-", marker)
    message = refusal(run, rows)
    assert f"--missing='{marker}'" in message and f"--value='{marker}'" in message
    marginals, said = learned(run, rows, "--value", marker)
    assert marginals["test"][marker] == pytest.approx(4 / 6) and not said
    assert run.json("psdd", "query", "d.psdd", "--data", "d.csv")["incomplete_rows"] == 0
    marginals, said = learned(run, rows, "--missing", marker)
    assert marginals["test"] == {"+": 1} and not said


def test_rarer_markers_are_named_and_may_differ_by_column(run):
    rows = "region,age\nNA,1\nEU,NA\nEU,2\nEU,999\n?,1\n"
    assert "'NA' in 2 cells" in learned(run, rows)[1]
    assert "'NA' in 2 cells" in run("psdd", "query", "d.psdd", "--data", "d.csv").stderr
    marginals, said = learned(run, rows, "--value", "region=NA", "--missing", "999")
    assert marginals["region"] == pytest.approx({"EU": 3 / 4, "NA": 1 / 4}, abs=1e-3)
    assert list(marginals["age"]) == ["1", "2"] and "'NA' in 1 cell" in said


def test_a_value_of_a_constraint_is_never_missing(run):
    Path("c.txt").write_text("var region: {NA, EU}  var dose: {0.5, 1.5}")
    rows = "region;dose\nNA;0,5\nNA;1,5\nEU;0,5\nNA;0,5\n"
    marginals, said = learned(run, rows, "--constraint", "c.txt")
    assert [marginals["region"]["NA"], marginals["dose"]["0.5"]] == pytest.approx([3 / 4, 3 / 4])
    assert not said


def test_minus_one_may_stand_for_false(run):
    rows = "1,-1\n-1,-1\n1,-1\n1,1\n"
    assert "column 2" in refusal(run, rows)
    assert learned(run, rows, "--value=-1")[0]["x2"]["true"] == pytest.approx(1 / 4)


@pytest.mark.parametrize("options", [["rankings", "--value", "NA"], ["rankings:NA,EU,AS"]])
def test_an_item_may_look_like_a_marker(run, options):
    rows = "NA > EU > AS\nEU > NA > AS\n"
    assert "--value='NA'" in refusal(run, rows, "--constraint", "rankings")
    assert learned(run, rows, "--constraint", *options)[0]["rank[1]"]["NA"] == pytest.approx(1 / 2)


def test_a_row_of_units_is_never_data_in_silence(run):
    rows = "smoker,sex\n{}\nyes,m\nno,f\nyes,f\n"
    for units in ("yes/no,m/f", "(flag),", "-,[letter]"):
        assert "d.csv:2:1: this looks like a row of units" in refusal(run, rows.format(units))
    assert "d.csv:2:1: this looks" in refusal(run, rows.format("yes/no,m/f") + "yes/no,m/f\n")
    assert "d.csv:6:1: this looks" in refusal(run, rows.format("no,m") + "yes/no,m/f\n")
    assert "row of units, as it has 'mg'" in refusal(run, "dose,size\nmg,cm\n1,2\n2,3\n")
    assert not learned(run, "os,kind\nwin/10,pc\nwin/10,pc\nmac,book\nmac,book\n")[1]
    assert "no other row has flag, letter" in learned(run, rows.format("flag,letter"))[1]
    assert not learned(run, "day,sex\n1/2,m\n2/2,m\n3/2,f\n4/2,f\n")[1]


def test_counts_weigh_the_rows(run):
    rows = "a,b,count\n1,0,90\n0,1,10\n"
    assert "--counts 'count'" in refusal(run, rows)
    assert learned(run, rows, "--counts", "")[0]["count"]["90"] == pytest.approx(0.5)
    for options in (["--counts", "count"], ["--constraint", "exactly-one:a,b"]):
        assert learned(run, rows, *options)[0]["a"]["true"] == pytest.approx(0.9)
    score = run.json("psdd", "query", "d.psdd", "--data", "d.csv")["log_likelihood"]
    assert score == pytest.approx(0.9 * math.log(0.9) + 0.1 * math.log(0.1))


@pytest.mark.parametrize("constraint", ["rankings", "rankings:a,b,c"])
@pytest.mark.parametrize(
    ("rows", "column"),
    [
        ("voter,first,second,third\nAnn,a,b,c\nBob,a,c,b\nEve,b,a,c\nJo,a,b,c", "voter"),
        ("1,a,b,c\n2,a,c,b\n3,b,a,c\n4,a,b,c", "column 1"),
        ("first;second;third;count\na;b;c;2\na;c;b;1\nb;a;c;1", "count"),
        ("first;second;third;count;note;\na;b;c;3;ok;\nb;a;c;1;ok;\na;c;b;0;ok;", "note"),
        ('id,order\n1,a > b > c\n2,"a > c > b"\n3,b > a > c\n4,a > b > c', "id"),
        ("order,count\na > b > c,2\na > c > b,1\nb > a > c,1", "count"),
    ],
)
def test_orders_may_stand_beside_other_columns(run, constraint, rows, column):
    marginals, said = learned(run, rows, "--constraint", constraint)
    assert marginals["rank[1]"] == pytest.approx({"a": 3 / 4, "b": 1 / 4, "c": 0})
    assert column in said


def test_a_row_of_totals_is_no_count(run):
    rows = "id,a,b,count\nx,1,0,3\ny,0,1,2\nTotal,,,5\n"
    assert "d.csv:4:1: this looks like a row of totals" in refusal(
        run, rows, "--constraint", "exactly-one:a,b"
    )


def test_numbers_with_no_header_beside_orders_might_be_counts(run):
    assert "add a header" in refusal(run, "5,a,b\n2,b,a\n", "--constraint", "rankings:a,b")
