"""In finite models, every test on numbers has the answer that exact arithmetic gives."""

import itertools
import math
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import planner
from planner.runtime.errors import InputError
from planner.simulation.evaluation import Evaluator
from tests.inference.test_inference import network
from tests.oracles.random_decimals import DECLARATIONS, VALUES, random_condition
from tests.support import WRITERS, read, solve

STATES = [dict(zip(VALUES, each, strict=True)) for each in itertools.product(*VALUES.values())]
HEAD = "".join(f"state {name}: {kind}\n" for name, kind in DECLARATIONS.items())


def check_random_condition(seed):
    condition, holds = random_condition(seed)
    expected = list(map(holds, STATES))
    model = read(f"{HEAD}action wait  reward {condition}")
    backend = ["table", "add", "aadd", "array"][seed % 4]
    for each in (model, read(WRITERS["txt"](model))):
        solution = planner.solve(each, horizon=1, backend=backend)
        assert [solution.value(s | {"d": float(s["d"])}) for s in STATES] == expected, condition

    places = np.array(list(itertools.product(*[range(len(x)) for x in VALUES.values()]))).T
    for is_exact in (False, True):
        episodes = Evaluator(len(STATES), np.random.default_rng(0), is_exact, {})
        for variable, column in zip(model.states, places, strict=True):
            episodes.columns[variable] = episodes.column(variable, column)
        assert episodes.of(model.reward.expression).tolist() == expected, condition

    state = STATES[seed % len(STATES)]
    constants = "".join(f"let {name} = {str(x).lower()}\n" for name, x in state.items())
    folded = read(f"{constants}state unused: bool  action wait  reward {condition}")
    assert folded.reward.expression.value == holds(state), condition


@pytest.mark.parametrize("seed", range(40))
def test_random_conditions_agree_with_fractions(seed):
    check_random_condition(seed)


TRUE_AT_THREE = [
    "0.1 * n <= 0.3",
    "0.1 * n in {0.3, 0.5}",
    "0.1 * n in real[0, 0.3]",
    "match 0.1 * n { 0.3: true, else: false }",
    "marks[(0.1 * n + 0.3) / 0.3]",
    "floor(0.1 * n / 0.1 - 3) == 0 and ceil(n * 0.1 * 10) == 3",
    "(0.1 * n) % 0.1 == 0 and 0.3 // (n / 30) == 3",
    "round(0.145 * 100 * n / 3) == 15",
    "n / 49 / 3 * 49 == 1",
    "1e-17 * n + 1 > 1 and 1e-400 * n > 0",
    "0.1 * n < 0.30000000000000000001",
    "sqrt(0.3 - 0.1 * n) == 0",
    "(n * 2 ^ 53 + 1) % 2 == 1 and n ^ 40 % 10 == 1",
    "sqrt(n) * sqrt(n) == 3 and sqrt(3 * n) >= 3",
    "sqrt(n - 1) + sqrt(n) == sqrt(5 + 2 * sqrt(2 * n))",
    "floor(log(n ^ 5) / log(3)) == 5 and ceil(log(125) / log(n + 2)) == 3",
    "(n * 9) ^ (1 / 3) == 3",
    "sin(n) ^ 2 + cos(n) ^ 2 == 1 and sin(n * acos(-1)) == 0",
    "exp(log(n)) == 3 and 1 + exp(-20 * n) > 1",
]


@pytest.mark.parametrize("condition", TRUE_AT_THREE)
@pytest.mark.parametrize("declared", ["state n: {3} = 3", "param n = 3  state b: bool = true"])
def test_conditions_that_doubles_get_wrong(declared, condition):
    model = read(f"{declared}  let marks = [0, 1, 0]  action wait  reward {condition}  horizon 1")
    solution = planner.solve(model)
    assert solution.summary["value"] == planner.simulate(solution, episodes=2).mean == 1
    assert planner.solve(read(WRITERS["txt"](model))).summary["value"] == 1


BUY = "state n: int[0, 5] = 3  action buy { require 0.1 * n <= 0.3  reward 100 }  action skip\n"


@pytest.mark.parametrize("backend", ["table", "add", "aadd", "sparse", "array", "xadd"])
def test_every_backend_reads_decimals_alike(backend):
    assert planner.solve(read(BUY), horizon=1, backend=backend).summary["value"] == 100


def test_the_other_commands_read_decimals_alike(run):
    Path("buy.txt").write_text(f"{BUY}horizon 1")
    assert run.json("plan", "buy.txt")["lower"] == pytest.approx(100)
    run("solve", "buy.txt")
    assert "buy" in run("query", "buy.solution", "n=3", "--all-actions").stdout
    run("convert", "buy.txt", "-o", "buy.spudd")
    assert run.json("solve", "buy.spudd", "-o", "other")["value"] == 100

    shop = network("var n: int[0, 4] ~ uniform(0..4)  var cheap: bool = 0.1 * n <= 0.3")
    assert planner.infer(shop, "cheap")["distribution"]["true"] == pytest.approx(0.8)
    guess = planner.infer(shop, "cheap", estimate=4000)["distribution"]["true"]
    assert guess == pytest.approx(0.8, abs=0.03)


@pytest.mark.parametrize("rule", ["0.1 * n <= 0.3", "1 + 1e-17 * n > 1", "n / 49 * 49 != 1"])
def test_constraints_read_decimals_alike(run, rule):
    pytest.importorskip("pysdd")
    Path("rule.txt").write_text(f"var n: int[0, 4]  require {rule}")
    assert run.json("psdd", "count", "rule.txt")["models"] == 4


@pytest.mark.parametrize("more", ["", "state x: real[0, 1] = 0"])
@pytest.mark.parametrize(
    ("values", "step", "total"),
    [
        ("0.1, 0.2, 0.3", "min(p + 0.1, 0.3)", 0.6),
        ("1/3, 2/3, 1", "min(p + 1/3, 1)", 2),
    ],
)
def test_a_next_value_is_found_in_its_list(run, more, values, step, total):
    first = values.partition(",")[0]
    text = f"state p: {{{values}}} = {first}  {more}  action go  next p = {step}  reward p"
    Path("list.txt").write_text(f"{text}  horizon 3")
    run("convert", "list.txt", "-o", "copy.txt")
    assert run.json("solve", "copy.txt")["value"] == pytest.approx(total)
    assert run.json("simulate", "copy.solution", "--episodes", 2)["mean"] == pytest.approx(total)


def test_irrational_values_can_be_listed():
    text = "state p: {1, sqrt(2), 2} = 1  action go  next p = min(p * sqrt(2), 2)  reward p"
    solution = solve(text, horizon=4)
    assert solution.summary["value"] == pytest.approx(5 + math.sqrt(2))
    assert planner.simulate(solution, episodes=2).mean == pytest.approx(5 + math.sqrt(2))


@pytest.mark.parametrize(
    ("statement", "cause"),
    [
        ("reward 1 / (0.1 + 0.2 - 0.3)", "division by zero"),
        ("reward 1 / (0.1 * n - 0.3)", "division by zero"),
        ("reward 1 / (sqrt(n) * sqrt(n) - 3)", "division by zero"),
        ("reward log(0.1 * n - 0.3)", "is undefined"),
        ("reward (0.1 * n - 0.3) ^ -1", "is undefined"),
        ("let p: {1, 2.5} = 1 + 1e-17 * n  reward p", "outside"),
        ("reward 4 * atan(1 / (n + 2)) - atan(1 / 239) == atan(1)", "cannot be decided"),
    ],
)
def test_faults_that_doubles_miss(statement, cause):
    with pytest.raises(InputError, match=rf"test.txt:2:\d+: .*{cause}"):
        planner.solve(read(f"state n: int[0, 3] = 3  action wait\n{statement}"), horizon=1)


def test_an_estimate_refuses_a_test_that_cannot_be_decided():
    machin = "4 * atan(1 / n) - atan(1 / 239) == atan(1)"
    with pytest.raises(InputError, match="cannot be decided"):
        planner.infer(
            network(f"var n: {{4, 5}} ~ uniform(4..5)  var b: bool = {machin}"), "b", estimate=100
        )


@pytest.mark.parametrize("chance", ["0.1 * n - 0.3", "1 - n / 49 / 3 * 49"])
def test_a_probability_of_exactly_zero_hides_what_follows(chance):
    text = f"state n: {{3}} = 3  let hit ~ bernoulli({chance})  action wait"
    assert solve(f"{text}  reward if hit then -inf else 1", horizon=1).summary["value"] == 1


def test_large_integers_cancel():
    text = "state n: int[0, 3] = 3  action wait  reward 2 * (n + 2 ^ 60 - 2 ^ 60) // 2"
    assert solve(text, horizon=1).summary["value"] == 3


def test_a_test_that_is_not_close_needs_no_sympy():
    text = "state n: int[0, 9] = 9  action wait  reward sqrt(n) >= 3 or sin(n) > exp(-n)  horizon 1"
    script = (
        f"import sys, planner; from tests.support import solve; solve({text!r}); print(sys.modules)"
    )
    root = Path(__file__).parents[2]
    modules = subprocess.check_output([sys.executable, "-c", script], text=True, cwd=root)
    assert "planner.model.irrational" in modules and not re.search(r"'sympy'", modules)


def test_a_wide_range_is_tested_by_its_ends():
    text = "state n: int[0, 9] = 5  action wait  reward (1000 * n in 5000..99999) + (n in 6..99)"
    assert solve(text, horizon=1).summary["value"] == 1


def test_evidence_on_a_boundary_is_tested_exactly():
    edge = network("var x: real[0, 1] ~ uniform(0, 1)  var b: bool = 3 * x <= 0.3")
    found = planner.infer(edge, "b", given={"x": 0.1}, estimate=10)
    assert found["distribution"]["true"] == pytest.approx(1)


RDDL = """
domain shop {
  pvariables {
    PRICE : { non-fluent, real, default = 0.1 };
    a : { state-fluent, bool, default = true };
    go : { action-fluent, bool, default = false };
  };
  cpfs { a' = a; };
  reward = if (CONDITION) then 1 else 0;
}
non-fluents none { domain = shop; }
instance one { domain = shop; non-fluents = none; horizon = 1; discount = 1.0; }
"""


@pytest.mark.parametrize(
    "condition",
    [
        "PRICE * 3 <= 0.3",
        "PRICE * (a + 2) <= 0.3",
        "(1 / 49) * (48 + a) == 1",
        "floor[0.3 / PRICE] == 3",
        "sqrt[2] * sqrt[1 + a] == 2",
        "sqrt[8] == 2 * sqrt[2]",
        "0.30000000000000000001 > 0.3",
    ],
)
def test_rddl_reads_decimals_alike(run, condition):
    Path("shop.rddl").write_text(RDDL.replace("CONDITION", condition))
    assert run.json("solve", "shop.rddl")["value"] == 1


@pytest.mark.parametrize(
    "draw",
    [
        "uniform(0..4999)",
        "categorical(i: 1 / 5000 for i in 0..4999)",
        "weighted(i: (if b then 2 else i) for i in 0..4999)",
    ],
)
def test_a_wide_draw_has_its_mean(draw):
    text = f"state x: int[0, 4999] = 0  state b: bool = true  action go  next x ~ {draw}  reward x'"
    solution = solve(text, horizon=1, backend="add")
    assert solution.summary["value"] == pytest.approx(2499.5)


def test_a_first_weight_that_is_exactly_zero_is_not_negative():
    solution = solve("state n: int[0, 3]  initial 0.3 - 0.1 * n  action a  reward n", horizon=1)
    assert solution.summary["value"] == pytest.approx(2 / 3)
