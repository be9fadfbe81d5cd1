"""`planner sweep`, and runs that start from the values of a similar model."""

import csv
import math
from pathlib import Path

import pytest

import planner
from planner.bench.suite import values_of_range
from tests.oracles.random_language import random_language_model
from tests.support import assert_keeps_its_bounds, read

# Selling at once is best where x >= price.
SALE = """
param price = 1
param bonus = 0
state x: int[0, 9] ~ uniform(0..9)
action sell { reward x + bonus }
action keep { reward price - 0.5 + bonus }
discount 0.5
"""


def test_the_values_and_the_changes_are_those_of_a_closed_form(run):
    Path("m.txt").write_text(SALE)
    rows = run.json(
        "sweep", "m.txt", "--over", "price=2,4..5", "--over", "bonus=0..0.5 by 0.5", "-o", "s.csv"
    )["rows"]
    assert [tuple(row["set"].values()) for row in rows] == [
        (p, b) for p in (2, 4, 5) for b in (0, 0.5)
    ]
    for row in rows:
        price, bonus = row["set"].values()
        assert row["value"] == pytest.approx(
            sum(max(x, price - 0.5) + bonus for x in range(10)) / 5
        )
    assert [row["changes"].get("price", {}).get("states") for row in rows] == [
        None,
        None,
        2,
        2,
        1,
        1,
    ]
    assert [row["changes"]["bonus"]["states"] for row in rows[1::2]] == [0, 0, 0]
    assert rows[4]["changes"]["price"]["example"] == {
        "state": {"x": 4},
        "before": "sell",
        "after": "keep",
    }
    written = list(csv.DictReader(Path("s.csv").read_text().splitlines()))
    assert float(written[2]["changed_along_price"]) == pytest.approx(0.2)


def test_the_table_and_the_plots_show_rules_and_changes(run):
    Path("m.txt").write_text(SALE)
    text = run("sweep", "m.txt", "--over", "price=3..4", "--loss", 0, "-o", "s.svg").stdout
    assert "if x < 3 then keep else sell" in text and "if x < 4 then keep else sell" in text
    assert "changes in 1 state, as from sell to keep at x=3" in text
    assert "marks a change" in Path("s.svg").read_text()
    run("sweep", "m.txt", "--over", "horizon=1..2", "--over", "discount=0.5,0.9", "-o", "s.svg")
    assert "marks a change" not in Path("s.svg").read_text()
    assert "not compared" in run("sweep", "sysadmin", "--over", "n=2..3").stdout


def test_a_model_with_no_first_state_shows_the_mean_over_all_states(run):
    Path("m.txt").write_text(SALE.replace(" ~ uniform(0..9)", ""))
    rows = run.json("sweep", "m.txt", "--over", "price=0,4", "-o", "s.svg")["rows"]
    assert [row["value"] for row in rows] == pytest.approx([9, (4 * 3.5 + 39) / 5])
    assert rows[1]["changes"]["price"]["states"] == 4
    assert "mean value" in Path("s.svg").read_text()
    Path("m.txt").write_text("state x: int[0, 3]\nclock t\naction a { reward x * t }\nhorizon 2")
    rows = run.json("sweep", "m.txt", "--over", "horizon=1..3")["rows"]
    assert [row["value"] for row in rows] == pytest.approx([1.5, 4.5, 9])


@pytest.mark.parametrize(
    ("first", "reward", "values", "expected"),
    [
        ("[0, 0]", "sum(p)", "[1,2],[3, 4]", [3, 7]),
        ("0.5", "p > 0.1", "0.1,0.10000000000000000001,max(0,1)", [0, 1, 1]),
    ],
)
def test_a_value_means_what_it_does_for_set(run, first, reward, values, expected):
    Path("m.txt").write_text(
        f"param p = {first}\nstate x: bool = true\naction a\nreward {reward}\nhorizon 1"
    )
    rows = run.json("sweep", "m.txt", "--over", f"p={values}")["rows"]
    assert [row["value"] for row in rows] == expected


def test_policies_that_draw_with_other_chances_are_not_called_the_same(run):
    Path("m.txt").write_text(
        "param most = 1\nstate x: bool = true\nbudget fuel <= most\n"
        "action a { reward 1; spend fuel: 1 }\naction b\ndiscount 0.5"
    )
    rows = run.json("sweep", "m.txt", "--over", "most=1.2,1.6")["rows"]
    assert [row["value"] for row in rows] == pytest.approx([1.2, 1.6])
    assert rows[1]["changes"] == {"most": None}


def test_a_fault_at_one_point_keeps_the_rows_before_it(run):
    Path("m.txt").write_text(SALE)
    result = run("sweep", "m.txt", "--over", "discount=0.5,2", "-o", "s.csv", code=2)
    assert "with discount=2" in result.stderr and "9.1" in result.stdout
    assert len(Path("s.csv").read_text().splitlines()) == 2


def test_real_policies_are_compared_in_sampled_states(run):
    rows = run.json("sweep", "inventory", "--horizon", 3, "--over", "largest_order=100,200,300")[
        "rows"
    ]
    assert rows[1]["changes"]["largest_order"]["example"]["before"] == "order(100)"
    assert rows[2]["changes"]["largest_order"] == {"states": None, "share": 0, "example": None}


@pytest.mark.parametrize("seed", range(16))
def test_a_bad_first_guess_keeps_the_bounds_and_a_good_one_saves_backups(seed):
    text, mdp = random_language_model(seed, infinite_rewards=seed % 6 == 0)
    mdp.discount, backend = 0.8, ["auto", "table", "add", "aadd"][seed % 4]
    options = {"horizon": math.inf, "discount": 0.8, "all_states": True, "backend": backend}
    # The other model's values are far off, and depend on every variable.
    more = "".join(
        f"\nreward 70 * ({name} == {str(x).lower()})"
        for name, x in mdp.named(mdp.states[0]).items()
    )
    other, cold = (planner.solve(read(each), **options) for each in (text + more, text))
    assert_keeps_its_bounds(planner.solve(read(text), start_from=other, **options), mdp, math.inf)
    again = planner.solve(read(text), start_from=cold, **options).summary
    assert again["iterations"] <= 2 or again["min"] == -math.inf


@pytest.mark.parametrize(
    ("text", "values"),
    [
        ("-1..5 by 3", [-1, 2, 5]),
        ("0.1..0.35 by 0.1", [0.1, 0.2, 0.3]),
        ("0..1.0", [n / 10 for n in range(11)]),
        ("3..2", []),
        ("1..3 by 0", None),
        ("ring", None),
    ],
)
def test_ranges(text, values):
    assert values_of_range(text) == values


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (
            ["--over", "prize=1..2"],
            "with prize=1: --set: m.txt has no parameter 'prize'; did you mean 'price'?",
        ),
        (["--over", "price=5..1"], "neither a value nor a rising range"),
        (["--over", "discount=high"], "neither a value nor a rising range"),
        (["--over", "price=1", "--over", "price=2"], "for different parameters"),
        (["--over", "price=1", "--set", "price=2"], "cannot also be fixed"),
        (["--over", "price=1..999", "--over", "bonus=1..999"], "over 100,000 runs"),
        (["--over", "price=1", "-o", "s.txt"], ".csv"),
    ],
)
def test_a_bad_sweep_is_refused(run, options, message):
    Path("m.txt").write_text(SALE)
    assert message in run.error("sweep", "m.txt", *options)
