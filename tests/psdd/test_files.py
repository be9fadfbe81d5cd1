"""Data, graphs and circuits as users and other programs write them, and what the commands write."""

import csv
import math
from pathlib import Path

import pytest

from planner.psdd.formats.tables import read_data
from planner.psdd.opening import open_parts
from planner.runtime.errors import InputError, Source

VTREE = "vtree 3\nL 0 1\nL 1 2\nI 2 0 1\n"  # numbered from the leaves up, as some programs do
PSDD = f"""psdd 99
L 5 0 1
L 6 0 -1
T 7 1 2 {math.log(0.9)}
L 8 1 2
D 0 2 2 5 7 {math.log(0.25)} 6 8 {math.log(0.75)}
"""
TABLE = "wet,town,kids\ntrue,New York,2\nfalse,Oslo,0\ntrue,Oslo,2\n"


@pytest.fixture
def small(run):
    Path("m.vtree").write_text(VTREE)
    Path("m.psdd").write_text(PSDD)


def cases(text, constraint=None):
    source = Source("rows", text)
    data = read_data(source, constraint and open_parts([constraint], {}, data=source)[0].encoding)
    return [list(case.values()) for case in data.encoding.decoded(data.rows)]


@pytest.mark.parametrize(
    "text",
    [
        TABLE,
        TABLE.replace(",", ";"),
        TABLE.replace(",", "\t").replace("\n", "\n\n"),
        TABLE.replace(",", " , ").replace("true", "YES").replace("Oslo,2", "OSLO,2"),
        TABLE.replace(",2", ",2.0").replace(",0", ",0.00e+00"),
        "A survey of 2024\n\n" + TABLE + "# the end",
        "Survey,,\n" + TABLE + ",,\n",
        TABLE.replace("\n", ",\n"),
    ],
)
def test_a_table_reads_the_same_however_it_was_saved(text):
    assert cases(text) == [[True, "New York", 2], [False, "Oslo", 0], [True, "Oslo", 2]]


def test_both_spellings_of_an_accent_are_one_value():
    assert cases("town\nZ\u00fcrich\nZu\u0308rich") == [["Z\u00fcrich"]] * 2


def test_a_cell_that_starts_with_a_hash_is_no_comment():
    assert cases("colour\n#00f\n#f00") == [["#00f"], ["#f00"]]


@pytest.mark.parametrize(
    ("text", "constraint"),
    [
        ("b > c > a\na > b > c", "rankings"),
        ("Votes\nfirst,second,third\nb,c,a\na,B,c", "rankings"),
        ("b c a\na b c", "rankings:c,b,a"),
        ("rank[3],rank[2],rank[1]\na,c,b\nc,b,a", "rankings"),
        ("c,a,b\n2,3,1\n3,1,2", "rankings:a,b,c"),
        ("0,1,0,0,0,1,1,0,0\n1,0,0,0,1,0,0,0,1", "rankings:a,b,c"),
    ],
)
def test_rankings_come_as_orders_places_or_bits(text, constraint):
    assert cases(text, constraint) == [["b", "c", "a"], ["a", "b", "c"]]


def test_bits_tell_how_many_items_are_ranked():
    assert cases("0,1,1,0\n1,0,0,1", "rankings") == [[2, 1], [1, 2]]


@pytest.mark.parametrize(
    "text",
    [
        "1,2,4\n4,3,1",
        "Trips\n1 > 2 > 4\n1 > 3 > 4",
        "1,0,1,0\n0,1,0,1",
        "edge[1,3],edge[1,2],edge[2,4],edge[3,4]\n0,1,1,0\n1,0,0,1",
    ],
)
def test_paths_come_as_routes_or_edges(text):
    assert cases(text, "paths:2x2") == [[True, False, True, False], [False, True, False, True]]


@pytest.mark.parametrize(
    ("text", "constraint", "message"),
    [
        ("", None, "has no rows"),
        ("a,b\n", None, "no rows under its header"),
        ("0,1\n1,2", None, "rows:2:1: a file with no header holds 0, 1"),
        ("a,b\n0,1\n0,1\n1", None, "rows:4:1: this row has 1 cells, and the header has 2"),
        ("a,a\n0,1", None, "two columns are called a"),
        ("a,b\n1.5,1\n2,0", None, "rows:2:1: a has the value '1.5'"),
        ("a,b\n1,1\n#DIV/0!,0\n0,0", None, "rows:3:1: a mixes numbers and words"),
        (TABLE + "true,Oslo.,2", None, "town has both 'Oslo' and 'Oslo.'"),
        (TABLE + "Total,,4", None, "rows:5:1: this looks like a row of totals"),
        ("a,b\nx,y\na,b", None, "is the header missing, or repeated?"),
        ("a,b\n1,0", "exactly-one:a,b,c", "no column for c"),
        (
            "tea,milk,rum\n2,3,1\n1,2,3",
            "rankings",
            "write rankings:3; if it gives the place of each of these, rankings:tea,milk,rum",
        ),
        ("a,b,c\na,b,d", "rankings:a,b,c", "rows:2:1: .* cannot be 'd'"),
        ("1,2,4\n1,4", "paths:2x2", "rows:2:1: no edge joins '1' and '4'"),
        ("1,4\n1,2,4", "paths:2x2", "rows:1:1: no edge joins '1' and '4'"),
        ("1,2,1,2,4", "paths:2x2", "twice"),
    ],
)
def test_doubtful_data_is_refused_with_its_cause(text, constraint, message):
    with pytest.raises(InputError, match=message):
        cases(text, constraint)


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("c", "p cnf 2 1\n1 3 0", "c:2:3: expected a literal or 0 from -2 to 2, not '3'"),
        ("c", "p cnf 2 2\n1 2 0", "the header says 2 clauses, and there are 1"),
        ("c", "p cnf 2 1\n1 2", "does not end in 0"),
        ("c", "1 2 0", "DIMACS starts with"),
        ("c", "var x: real[0, 1]", "x is real"),
        ("c", "state x: bool", "no place in a constraint"),
        ("trees:c", "a,b\nb,A", "c:2:1: this edge is listed twice"),
        ("trees:c", "u,v\na,b\nb,c", "if it is a header"),
        ("paths:c:a:z", "To;From\na;b", "no vertex 'z'"),
        ("ranking:3", "", "did you mean 'rankings'"),
        ("rankings:30", "", "need over 12,000,000 elements"),
    ],
)
def test_a_bad_constraint_is_refused_with_its_cause(run, name, text, message):
    Path("c").write_text(text)
    assert message in run.error("psdd", "count", name)


@pytest.mark.parametrize("text", [PSDD, PSDD.replace("T 7 1 2", f"T 7 1 2 {math.log(0.1)}")])
def test_a_psdd_of_another_program_is_read(run, small, text):
    Path("m.psdd").write_text("\ufeffc from elsewhere\n" + text, "utf-8", newline="\r\n")
    Path("rows.data").write_text("1,1\n0,1\n1,?\n")
    found = run.json("psdd", "query", "m.psdd", "--data", "rows.data")
    assert found["models"] == 3
    assert found["log_likelihood"] == pytest.approx(math.log(0.225 * 0.75 * 0.25) / 3)


def test_an_sdd_may_skip_variables(run, small):
    Path("m.sdd").write_text("sdd 1\nL 0 1 -2")
    assert run.json("psdd", "count", "m.sdd")["models"] == 2


@pytest.mark.parametrize(
    ("name", "old", "new", "message"),
    [
        ("m.psdd", str(math.log(0.75)), "-1", "m.psdd:6:1: the probabilities sum to 0.617879"),
        ("m.psdd", str(math.log(0.9)), "0.9", "m.psdd:4:1: a parameter is the logarithm"),
        (
            "m.psdd",
            "L 6 0 -1",
            "L 6 0 1",
            "m.psdd:6:1: two elements of this node can hold together",
        ),
        ("m.psdd", "L 8 1 2\n", "", "node 8 does not stand above"),
        ("m.psdd", "D 0", "c 0", "cut short"),
        ("m.vtree", "L 0 1\nL 1 2", "L 0 2\nL 1 1", "is this the circuit's vtree?"),
        ("m.vtree", "I 2 0 1", "", "2 trees"),
    ],
)
def test_a_damaged_circuit_is_refused(run, small, name, old, new, message):
    Path(name).write_text(Path(name).read_text().replace(old, new))
    assert message in run.error("psdd", "query", "m.psdd")


def test_impossible_evidence_is_an_error_and_an_impossible_row_is_told(run, small):
    assert "probability 0" in run.error(
        "psdd", "sample", "m.psdd", "--given", "x1=0", "--given", "x2=0"
    )
    Path("rows.data").write_text("1,?\n0,0\n")
    result = run("psdd", "query", "m.psdd", "--data", "rows.data", "--most-likely", "-o", "out.csv")
    assert "line 2 of rows.data" in result.stderr
    first, second = csv.DictReader(Path("out.csv").read_text().splitlines())
    assert (first["x2"], float(first["most_likely_probability"])) == ("true", pytest.approx(0.9))
    assert (second["x2"], second["log_evidence_probability"]) == ("", "-inf")
    assert run.json("psdd", "query", "m.psdd", "--data", "rows.data")["log_likelihood"] == "-inf"


def test_no_input_and_no_vtree_of_another_circuit_is_overwritten(run, small):
    Path("rows.csv").write_text(TABLE)
    Path("m.sdd").write_text("sdd 1\nT 0")
    assert "is an input" in run.error(
        "psdd", "query", "m.psdd", "--data", "rows.csv", "-o", "rows.csv"
    )
    assert "belongs to m.sdd" in run.error("psdd", "learn", "rows.csv", "-o", "m.psdd")
    assert [Path(x).read_text() for x in ("rows.csv", "m.vtree", "m.psdd")] == [TABLE, VTREE, PSDD]


def test_names_stay_text_in_samples_and_drawings(run):
    Path("rows.csv").write_text('=cmd,"a ""b"" <i>"\n1,+x\n0,y\n')
    run("psdd", "learn", "rows.csv", "-o", "m.psdd")
    run("psdd", "sample", "m.psdd", "-n", 50, "-o", "drawn.csv")
    header, *rows = csv.reader(Path("drawn.csv").read_text().splitlines())
    assert (header, {row[1] for row in rows}) == (["'=cmd", 'a "b" <i>'], {"'+x", "y"})
    found = run.json("psdd", "query", "m.psdd", "--data", "drawn.csv")
    assert found["log_likelihood"] == pytest.approx(math.log(0.25))
    run("psdd", "draw", "m.psdd", "-o", "m.dot")
    assert 'a \\"b\\" <i>=+x' in Path("m.dot").read_text()


def test_a_drawing_and_an_explanation_use_the_ids_of_the_file(run, small):
    run("psdd", "draw", "m.psdd", "-o", "m.dot")
    for label in ('"0"', '"x1  ∧  x2: 0.9"', '"¬x1  ∧  x2"', '" 0.75"'):
        assert f"label={label}" in Path("m.dot").read_text("utf-8")
    text = " ".join(run("psdd", "explain", "m.psdd", 7).stdout.split())
    assert "context x1 P(context) 0.25" in text
    assert "{x2} of {x1}, given the context" in text
    assert "the root is 0" in run.error("psdd", "explain", "m.psdd", 1)


def test_a_ranking_is_drawn_by_its_items_and_a_large_one_by_its_top(run):
    Path("votes").write_text("a,b,c,d,e,f,g,h")
    run("psdd", "learn", "votes", "--constraint", "rankings", "-o", "m.psdd")
    assert "--depth 3" in run.error("psdd", "draw", "m.psdd", "-o", "m.dot")
    run("psdd", "draw", "m.psdd", "--depth", 1, "-o", "m.dot")
    assert Path("m.dot").read_text("utf-8").count('label="rank[1]=') == 8


@pytest.mark.parametrize("line", ['"{}"\n', "{},\n", '"{}";;\r\n'])
def test_orders_that_a_spreadsheet_saved_as_single_cells(run, line):
    Path("orders.csv").write_text("".join(map(line.format, ["a > b > c", "b > a > c", "a > c"])))
    run("psdd", "learn", "orders.csv", "--constraint", "rankings", "--smoothing", 0, "-o", "o.psdd")
    assert run.json("psdd", "query", "o.psdd", "rank[1]=a")["probability"] == pytest.approx(2 / 3)
