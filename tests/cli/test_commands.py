"""The commands, as a user runs them."""

import csv
import json
import shutil
import subprocess
import sys
from pathlib import Path
from xml.etree import ElementTree

import pytest

from planner.mdp import history

CONTRACT_KEYS = {
    *["value", "lower", "upper", "error_bound", "policy_loss_bound", "min", "max", "status"],
    *[
        "backend",
        "horizon",
        "iterations",
        "value_nodes",
        "policy_nodes",
        "peak_memory_mb",
        "seconds",
    ],
}
# Selling pays the stock, and waiting adds 1 to it: with k steps to go, sell only at the last.
SHOP = """
state stock: 0..3 = 0
state shelf[{top, low}, 1..1]: bool = false
action wait { next stock = min(3, stock + 1) }
action sell { require stock > 0  next stock = 0  reward stock ^ 2 }
"""
needs_graphviz = pytest.mark.skipif(not shutil.which("dot"), reason="Graphviz is absent")


@pytest.fixture
def shop(run):
    Path("shop.txt").write_text(SHOP)
    run("solve", "shop.txt", "--horizon", 3, "--all-states")
    Path("shop.txt").unlink()
    return "shop.solution"


def test_solve_prints_the_summary_that_it_stores_and_is_otherwise_quiet(run):
    result = run("solve", "machine", "--horizon", 10, "--approx", 0.05, "--json")
    summary = json.loads(result.stdout)
    assert result.stderr == ""
    assert summary.keys() >= CONTRACT_KEYS
    assert summary["seconds"].keys() == {"read", "solve", "write"}
    stored = json.loads(Path("machine.solution/summary.json").read_text())
    assert summary == stored | {"sense": "maximize"} and "sense" not in stored
    assert {"value.dot", "policy.dot", "model.txt"} <= {
        p.name for p in Path("machine.solution").iterdir()
    }


def test_the_printed_bounds_are_rounded_outwards(run):
    text = run("solve", "sysadmin", "--horizon", 10, "--approx", 0.05).stdout
    summary = json.loads(Path("sysadmin.solution/summary.json").read_text())
    words = {line.split()[0] + line.split()[1]: line.split() for line in text.splitlines()}
    assert summary["error_bound"] <= float(words["valueerror"][4]) < 1.01 * summary["error_bound"]
    assert (
        float(words["optimalvalue"][3])
        <= summary["lower"]
        < summary["upper"]
        <= float(words["optimalvalue"][5])
    )


def test_infinities_are_strings_in_json(run):
    Path("m.txt").write_text(
        "state x: bool = true  action a  reward if x then -inf else 0  discount 0.5"
    )
    summary = run.json("solve", "m.txt", "--all-states")
    assert (summary["horizon"], summary["value"], summary["max"]) == ("inf", "-inf", 0)
    assert run.json("query", "m.solution", "x=true") == {"value": "-inf", "action": "a"}


def test_horizon_zero_is_worth_nothing(run):
    assert run.json("solve", "machine", "--horizon", 0)["value"] == 0
    assert run.json("query", "machine.solution", "wear=1", "busy=true") == {
        "value": 0,
        "action": None,
    }


def test_query_follows_the_steps_to_go(run, shop):
    answers = [
        run.json("query", shop, "stock=1", "shelf=false", "--steps-to-go", k) for k in (1, 2, 3)
    ]
    assert [tuple(answer.values()) for answer in answers] == [(1, "sell"), (4, "wait"), (9, "wait")]
    assert "0 to 3 steps" in run.error("query", shop, "stock=1", "shelf=false", "--steps-to-go", 4)


def test_a_value_that_was_not_kept_is_null_and_never_another_number(run, tune):
    tune(history, kept_value_nodes=1)
    Path("shop.txt").write_text(SHOP)
    run("solve", "shop.txt", "--horizon", 4)
    answer = run.json("query", "shop.solution", "stock=1", "shelf=false", "--steps-to-go", 2)
    assert answer == {"value": None, "action": "wait"}


@pytest.mark.parametrize(
    ("pairs", "cause"),
    [
        (["stok=1"], "did you mean 'stock'"),
        (["stock=1"], "needs a value for shelf[top,1], shelf[low,1]"),
        (["stock=4", "shelf=true"], "cannot be '4'"),
        (["stock=1.5", "shelf=true"], "cannot be '1.5'"),
        (["stock=1", "stock=2", "shelf=true"], "two different values"),
    ],
)
def test_query_refuses_what_is_no_state(run, shop, pairs, cause):
    assert cause in run.error("query", shop, *pairs)


@pytest.mark.parametrize(
    "text",
    [
        'stock,"shelf[top,1]","shelf[low,1]"\n0,true,false\n1,false,false\n',
        "stock,shelf[top,1],shelf[low,1]\n0,true,false\n1,false,false",
        "\ufeffMy states\r\n\r\nid;Shelf[top, 1];SHELF[low,1]; Stock\r\n7;TRUE;0;0.0\r\n;;;\r\n8;no;No;1\r\n",
        "stock\tshelf[top,1]\tshelf[low,1]\t\n0\t1\t0\t\n1\t0\t0\t\n",
    ],
)
def test_query_reads_states_as_people_save_them(run, shop, text):
    Path("states.csv").write_bytes(text.encode())
    assert [row["value"] for row in run.json("query", shop, "--states", "states.csv")] == [4, 9]


def test_a_bad_row_is_named_by_its_line(run, shop):
    Path("states.csv").write_text("stock;shelf[top,1];shelf[low,1]\n0;1;1\n\n9;1;1\n")
    assert "states.csv:4:1: stock is of type int[0, 3]" in run.error(
        "query", shop, "--states", "states.csv"
    )


def test_an_exported_table_can_be_queried_back(run, shop):
    run("export", shop, "-o", "policy.csv", "--steps-to-go", 1)
    rows = list(csv.DictReader(Path("policy.csv").read_text().splitlines()))
    assert len(rows) == 16
    assert all(row["action"] == ("wait" if row["stock"] == "0" else "sell") for row in rows)
    answers = run.json("query", shop, "--states", "policy.csv", "--steps-to-go", 1)
    assert [answer["action"] for answer in answers] == [row["action"] for row in rows]


def test_cases_and_drawings_group_the_values_of_a_variable(run, shop):
    run("export", shop, "-o", "policy.txt", "--steps-to-go", 1)
    assert Path("policy.txt").read_text() == "if stock == 0: wait\nif stock in 1..3: sell\n"
    run("export", shop, "-o", "policy.dot", "--steps-to-go", 1)
    drawing = Path("policy.dot").read_text()
    assert (drawing.count('label="stock"'), drawing.count("->"), drawing.count("1..3")) == (1, 2, 1)


def test_a_large_drawing_is_cut_and_says_so(run):
    run("solve", "sysadmin", "--set", "n=9", "--horizon", 5)
    assert not Path("sysadmin.solution/value.dot").exists()
    run("export", "sysadmin.solution", "--what", "value", "-o", "value.dot")
    run("export", "sysadmin.solution", "--depth", 2, "-o", "policy.dot")
    assert "cut at depth" in Path("value.dot").read_text()
    assert "cut at depth 2: 3 of" in Path("policy.dot").read_text()


@needs_graphviz
def test_names_stay_text_in_drawings_and_tables(run):
    names = ["<b>&amp;\\N", "=1+1", "}];\\"]
    text = 'state "{0}": bool  action "{1}" {{ reward "{0}" }}  action "{2}" {{ reward 0.5 }}'
    Path("m.txt").write_text(text.format(*names))
    run("solve", "m.txt", "--horizon", 1)
    run("export", "m.solution", "-o", "p.svg")
    run("export", "m.solution", "-o", "p.csv")
    assert set(names) <= {element.text for element in ElementTree.parse("p.svg").iter()}
    assert "true,'=1+1" in Path("p.csv").read_text()


@needs_graphviz
@pytest.mark.parametrize(("kind", "start"), [("png", b"\x89PNG"), ("pdf", b"%PDF")])
def test_pictures_are_rendered(run, shop, kind, start):
    run("export", shop, "-o", f"p.{kind}")
    assert Path(f"p.{kind}").read_bytes().startswith(start)


def test_only_pictures_need_graphviz(run, shop, monkeypatch):
    monkeypatch.setenv("PATH", "")
    run("export", shop, "-o", "p.dot")
    assert "install graphviz" in run.error("export", shop, "-o", "p.png")
    assert "must end in one of" in run.error("export", shop, "-o", "p.jpg")


def test_check_describes_and_draws_the_network(run):
    facts = run.json("check", "discrete_inventory", "--set", "capacity=3", "-o", "network.dot")
    assert (facts["states"], len(facts["actions"])) == (8, 4)
    assert facts["variables"][0]["parents"] == ["stock", "demand", "action"]
    assert Path("network.dot").read_text().count("->") == 8


def test_a_printed_domain_is_the_bundled_one(run):
    assert "sysadmin" in [entry["name"] for entry in run.json("domains")]
    Path("mine.txt").write_text(run("domains", "coffee").stdout)
    assert run.json("solve", "mine.txt")["value"] == run.json("solve", "coffee")["value"]


def test_convert_writes_sums_and_defaults_and_spares_the_model(run):
    tree = "(a (b (5) (3)) (b (2) (0)))"
    actions = "".join(
        f"action {n} a (0.5) b {b} endaction " for n, b in [("x", "(b (1) (0))"), ("y", "(1)")]
    )
    Path("m.dat").write_text(f"variables (a b) {actions} reward {tree} discount 0.9")
    run("convert", "m.dat", "-o", "m.txt")
    lines = [line.strip() for line in Path("m.txt").read_text().splitlines()]
    assert [line for line in lines if line.startswith(("next", "reward"))] == [
        *["next a ~ bernoulli(0.5)", "reward 3 * a + 2 * b", "next b = true"]
    ]
    assert "is an input of this command" in run.error("convert", "m.dat", "-o", "m.dat")


def test_help_imports_nothing_heavy():
    script = "import sys, planner.cli; print({'numpy', 'lark', 'rich'} & set(sys.modules))"
    output = subprocess.run(
        [sys.executable, "-c", script], capture_output=True, text=True, check=True
    )
    assert output.stdout == "set()\n"
