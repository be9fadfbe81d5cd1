"""Pictures of rules and of large policies, and the Markov chain of a policy."""

import csv
import math
import re
from collections import defaultdict
from pathlib import Path

import pytest

from tests.oracles.random_language import random_language_model
from tests.oracles.rules import first_states
from tests.rules.test_explaining import REORDER


def labels(name):
    return [
        x.replace("\\n", " ")
        for x in re.findall(r'label="((?:[^"\\]|\\.)*)"', Path(name).read_text())
    ]


def test_a_rule_is_drawn_as_a_tree_with_its_names_as_text(run):
    Path("m.txt").write_text('state x: {a, b} = a\naction "<b>  i"\naction go[1..2]\nhorizon 3')
    run("solve", "m.txt")
    rule = 'if steps_to_go  > 1 then match x { a: "<b>  i", else: go[1] } else go[steps_to_go]'
    run("export", "m.solution", "--rule", rule, "-o", "rule.dot")
    assert labels("rule.dot") == [
        *["steps_to_go > 1", " yes ", " no ", "x", " a ", " else "],
        *["go[steps_to_go]", '\\"<b>  i\\"', "go[1]"],
    ]
    assert "no action 'stay'" in run.error("export", "m.solution", "--rule", "stay", "-o", "r.dot")
    assert "--depth" in run.error(
        "export", "m.solution", "--rule", "go[1]", "--depth", 1, "-o", "r.dot"
    )


def test_a_long_rule_is_cut_and_still_names_actions(run):
    Path("m.txt").write_text("state x: int[0, 99] = 0\naction go[0..99]\nhorizon 1")
    run("solve", "m.txt")
    rule = "".join(f"if x == {n} then go[{n}] else " for n in range(99)) + "go[99]"
    run("export", "m.solution", "--rule", rule, "-o", "rule.dot")
    assert labels("rule.dot")[-2].startswith("go[60] or go[61]")
    assert "60 of the rule's 100 cases" in labels("rule.dot")[-1]


@pytest.mark.parametrize("options", [[], ["--steps-to-go", 6]])
def test_a_large_policy_is_simplified_and_says_how_much_it_shows(run, options):
    run("solve", "sysadmin", "--set", "n=8", "--horizon", 8)
    run("export", "sysadmin.solution", "-o", "policy.dot", *options)
    *nodes, caption = labels("policy.dot")
    assert len(nodes) < 50 and any(label.startswith("reboot[first(") for label in nodes)
    assert 85 <= int(re.search(r"in about (\d+)% of the decisions", caption)[1]) < 100
    run("export", "sysadmin.solution", "-o", "policy.dot", "--depth", 2)
    assert sum("reboot[" in label for label in labels("policy.dot")) >= 3


def test_an_action_that_is_rarely_right_is_still_drawn(run):
    run("solve", "traffic", "--set", "length=5")
    run("export", "traffic.solution", "-o", "policy.dot")
    assert {"keep", "switch"} <= set(labels("policy.dot")) and "Simplified" in labels("policy.dot")[
        -1
    ]


def test_a_row_for_each_level_of_stock_becomes_a_threshold(run):
    Path("m.txt").write_text(REORDER.replace("30", "70").replace("binomial(8", "binomial(90"))
    run("solve", "m.txt")
    run("export", "m.solution", "-o", "policy.dot")
    assert any(re.fullmatch(r"order\[.*\d+ - stock.*]", label) for label in labels("policy.dot"))
    assert len(labels("policy.dot")) <= 6


def solved_at_random(run, seed):
    """A solved model, and the optimal value by brute force."""
    text, mdp = random_language_model(seed)
    horizon = math.inf if mdp.discount < 1 and seed % 2 else 3
    Path("m.txt").write_text(text)
    run("solve", "m.txt", "--horizon", horizon)
    optimal = mdp.optimal(mdp.steps_to_converge() if horizon == math.inf else horizon)[-1]
    return mdp, horizon, sum(p * optimal[state] for state, p in first_states(mdp).items())


@pytest.mark.parametrize("seed", range(10))
def test_the_chain_as_csv_earns_the_optimal_value(run, seed):
    mdp, horizon, expected = solved_at_random(run, seed)
    run("export", "m.solution", "--what", "chain", "-o", "chain.csv")
    moves = defaultdict(list)
    for row in csv.DictReader(Path("chain.csv").read_text().splitlines()):
        source, target = (tuple(row[name + mark] for name in mdp.names) for mark in ("", "'"))
        moves[source, row.get("steps_to_go", "")].append(
            (float(row["probability"]), float(row["reward"] or 0), target)
        )
    assert all(math.isclose(sum(p for p, *_ in each), 1) for each in moves.values())
    chances, total = {target: p for p, _, target in moves[("",) * len(mdp.names), ""]}, 0.0
    for step in range(mdp.steps_to_converge() if horizon == math.inf else horizon):
        later, left = defaultdict(float), "" if horizon == math.inf else str(horizon - step)
        for state, chance in chances.items():
            for p, reward, target in moves.get((state, left), []):
                later[target] += chance * p
                total += mdp.discount**step * chance * p * reward
        chances = later
    assert total == pytest.approx(expected, abs=1e-5)


@pytest.mark.parametrize("seed", range(0, 12, 2))
def test_storm_finds_the_same_value_in_the_chain(run, seed):
    stormpy = pytest.importorskip("stormpy")
    mdp, horizon, _ = solved_at_random(run, seed)
    summary = run.json("solve", "m.txt", "--horizon", horizon, "--discount", 1)
    mdp.discount = 1
    expected = sum(p * mdp.optimal(horizon)[-1][state] for state, p in first_states(mdp).items())
    run("export", "m.solution", "--what", "chain", "-o", "chain.prism")
    program = stormpy.parse_prism_program("chain.prism")
    questions = stormpy.parse_properties(
        'R{"gains"}=? [F "ended"]; R{"costs"}=? [F "ended"]', program
    )
    chain = stormpy.build_model(program, questions)
    results = [stormpy.model_checking(chain, question) for question in questions]
    for result in results:
        stormpy.filter_initial_states(result, chain)
    gains, costs = (float(result.get_min()) for result in results)
    assert summary["status"] == "solved" and gains - costs == pytest.approx(expected, abs=1e-5)


def test_the_chain_of_a_rule_has_only_the_states_that_it_reaches(run):
    Path("m.txt").write_text(
        "state x: int[0, 9] = 0\naction up { require x < 9; next x = x + 1; cost 2 }\naction stay\ndiscount 0.5"
    )
    run("solve", "m.txt")
    run(
        "export",
        "m.solution",
        "--what",
        "chain",
        "--rule",
        "if x < 1 then up else stay",
        "-o",
        "c.csv",
    )
    assert Path("c.csv").read_text().split() == [
        "x,action,cost,probability,x'",
        ",,,1.0,0",
        "0,up,2.0,1.0,1",
        "1,stay,0.0,1.0,1",
    ]
    assert "not legal" in run.error(
        "export", "m.solution", "--what", "chain", "--rule", "up", "-o", "c.csv"
    )
    run("solve", "inventory", "--horizon", 2)
    assert "real variables" in run.error(
        "export", "inventory.solution", "--what", "chain", "-o", "c.csv"
    )
