"""`explain`: the rules that it finds, and what it claims of them."""

import itertools
from pathlib import Path

import pytest

import planner
from planner.api import explaining
from planner.rules import growing, listed, measuring, sampled_judge, search
from tests.rules.checks import check_random_model
from tests.support import read

REORDER = """
state stock: int[0, 30] = 0
let demand ~ binomial(8, 0.5)
action order[q in 0..30] {
  require stock + q <= 30
  next stock = max(0, stock + q - demand)
  cost 20 * (q > 0) + 0.5 * stock' + 9 * max(0, demand - stock - q)
}
discount 0.95
"""
# The best policy of each follows a switching curve.
ROUTING = """  # Send each job to one of two servers with different speeds (Hajek 1984).
state a: int[0, 14] = 0
state b: int[0, 14] = 0
let event ~ categorical(0: 0.44, 1: 0.4, 2: 0.16)
action to_a { next a = min(14, max(0, a + (event == 0) - (event == 1))); next b = max(0, b - (event == 2)) }
action to_b { next b = min(14, max(0, b + (event == 0) - (event == 2))); next a = max(0, a - (event == 1)) }
cost a + b + 50 * (a == 14 or b == 14)
discount 0.99
"""
TANDEM = """  # Admit jobs to two queues in a row (Ghoneim and Stidham 1985).
state a: int[0, 12] = 0
state b: int[0, 12] = 0
let event ~ categorical(0: 0.4, 1: 0.33, 2: 0.27)
let moves = event == 1 and a > 0 and b < 12
next b = b + moves - (event == 2 and b > 0)
action admit { require a < 12; next a = a + (event == 0) - moves; reward 70 * (event == 0) }
action reject { next a = a - moves }
reward -a - 2 * b
discount 0.995
"""
PRODUCTS = """  # One machine makes two products to stock, with backorders (Ha 1997).
state x[1..2]: int[-8, 8] = 0
let event ~ categorical(0: 0.55, 1: 0.27, 2: 0.18)
next x[i in 1..2] = max(-8, x[i] - (event == i))
action idle
action make[k in 1..2] { require x[k] < 8; next x[k] = max(-8, x[k] + (event == 0) - (event == k)) }
cost max(x[1], 0) + 1.5 * max(x[2], 0) + 9 * max(-x[1], 0) + 14 * max(-x[2], 0)
discount 0.99
"""


def explained(solution, loss):
    """The result, after a check that `evaluate` finds the same value for its rule."""
    found = planner.explain(solution, loss)
    summary = planner.evaluate(solution, rule=found["rule"]).summary
    assert found["value"] == pytest.approx(summary["value"], abs=2 * summary["error_bound"] + 1e-9)
    assert found["loss"] <= loss
    return found


@pytest.mark.parametrize("seed", range(28))
def test_the_claims_hold_on_random_models(seed, tune):
    if seed % 2:  # long rules, which take in their rows by rounds, and iterated sums
        tune(search, short=0, medium=0, new_rows=4)
        tune(listed, few_nodes=0)
    if seed % 4 == 0:
        tune(growing, rows=5)
    check_random_model(seed)


@pytest.mark.parametrize("seed", range(100, 108))
def test_the_claims_hold_where_the_search_only_samples(seed, tune):
    tune(listed, most_states=0)
    tune(sampled_judge, episodes=10, most_steps=10)
    tune(search, short=3)
    check_random_model(seed, tolerance=3e-6)


def test_an_inventory_orders_up_to_a_level_below_a_threshold():
    solution = planner.solve(read(REORDER))
    orders = [int(solution.action({"stock": x})[6:-1]) for x in range(12)]
    threshold = orders.index(0)
    assert orders[:threshold] == [orders[0] - x for x in range(threshold)]
    rule = f"if stock < {threshold} then order[{orders[0]} - stock] else order[0]"
    assert explained(solution, 0)["rule"] == rule


def test_a_ring_gets_a_priority():
    found = explained(planner.solve(planner.load("sysadmin", n=7)), 0.01)
    assert found["size"] <= 3 and " for i in 1..7 if not up[i]" in found["rule"]


@pytest.mark.parametrize("text", [ROUTING, TANDEM, PRODUCTS], ids=["routing", "tandem", "products"])
def test_a_switching_curve_takes_few_tests(text):
    assert 1 <= explained(planner.solve(read(text)), 0.01)["size"] <= 4


def test_the_longest_queue_and_two_indices_need_no_list_of_cases():
    queues = """state q[1..4]: int[0, 3] ~ uniform(0..3)
    action serve[i in 1..4] { reward q[i] }
    horizon 1"""
    assert "if q[i] == max(q)" in explained(planner.solve(read(queues)), 0)["rule"]
    pair = """state x: int[0, 6] ~ uniform(0..6); state y: int[0, 6] ~ uniform(0..6)
    action go[a in 0..6, b in 0..6] { reward 1 - abs(x + a - 4) - abs(y - b) }
    horizon 1"""
    assert explained(planner.solve(read(pair)), 0)["rule"] == "go[max(0, 4 - x), y]"


def test_numbered_names_count_as_an_array():
    text = "".join(
        f"state m{n}: bool; action fix{n} {{ reward (9 - {n}) * (not m{n}) }}\n"
        for n in range(1, 6)
    )
    found = explained(planner.solve(read(text), horizon=1), 0)
    assert found["size"] == 2 and "fix[first(i for i in 1..5 if not m[i])]" in found["rule"]


def test_time_is_tested_where_it_matters():
    text = (
        "state x: int[0, 9] = 0\naction grow { next x = min(9, x + 1) }\naction reap { reward x }\n"
    )
    assert explained(planner.solve(read(text), horizon=7), 0)["size"] == 1
    prices = "param p = [3, 1, 4, 1]\nclock day\nstate on: bool = true\naction buy { cost p[day] }\naction rent { cost 2 }\nhorizon 4"
    found = explained(planner.solve(read(prices)), 0)
    assert found["value"] == pytest.approx(6) and "day" in found["rule"]


def test_the_average_and_the_total_reward():
    """The first is the policy of Zheng and Federgruen (1991). The second never stays for free."""
    narrow = planner.load("reorder", least=-2, most=42)  # which leaves the best policy as it is
    assert explained(planner.solve(narrow), 0)["rule"] == (
        "if stock < 7 then order[40 - stock] else order[0]"
    )
    text = """state x: int[0, 6] = 3
    action stay
    action go { next x ~ categorical(x + 1: 0.6, x - 1: 0.4); reward x' == 6 }
    terminal x == 0 or x == 6"""
    found = explained(planner.solve(read(text)), 0)
    assert (found["rule"], found["value"]) == ("go", pytest.approx(1 / (1 + (2 / 3) ** 3)))


def test_a_repeated_subtree_is_written_once(tune):
    """A plain tree for this policy has 30 tests."""
    tune(search, short=0, medium=0)
    pairs = ["a", "b"], ["c", "d"], ["e", "f"], ["g", "h"]
    text = "".join(f"state {x}: bool; state {y}: bool\n" for x, y in pairs)
    text += "".join(
        f"action by_{x} {{ reward {9 - n} * ({x} and {y}) }}\n" for n, (x, y) in enumerate(pairs)
    )
    assert (
        explained(planner.solve(read(text + "action rest { reward 1 }"), horizon=1), 0)["size"] == 8
    )


def test_real_parameters_get_formulas():
    solution = planner.solve(planner.load("inventory"), horizon=4)
    found = explained(solution, 0)
    assert found["value"] == pytest.approx(solution.summary["value"])
    assert "- stock[1])" in found["rule"] and found["size"] <= 4


def test_the_policy_itself_is_the_last_resort_where_samples_miss_a_case(tune):
    tune(sampled_judge, real_episodes=1)
    text = """state x: real[0, 10] ~ uniform(0, 10)
    action a { reward 4 - x }; action b; action c(u: real[0, 10]) { require u <= x; reward u - 9 }
    horizon 1"""
    assert explained(planner.solve(read(text)), 0)["value"] == pytest.approx(0.85)


def test_awkward_names_are_written_so_that_they_read_back():
    text = """state "if": {"if", "a b", i} ~ uniform("if", "a b", i)
    state steps_to_go: {0.5, 1/3, 2} ~ uniform(0.5, 1/3, 2)
    action "go on"[k in {"if", "a b"}] { reward (k == "a b") * (steps_to_go == 1/3) + 0.5 * ("if" in {"if"}) }
    action "then" { reward 0.2 }
    horizon 2"""
    assert explained(planner.solve(read(text)), 0)["value"] == pytest.approx(
        2 * (2.5 + 0.4 * 2 + 2) / 9
    )


def test_a_loose_tolerance_in_the_file_hides_no_loss(tune):
    tune(listed, most_states=0)
    tune(sampled_judge, episodes=20, most_steps=20)
    text = """state x: bool = false
    next x ~ bernoulli(if x then 0.9 else 0.1)
    action a { reward 1 + 0.01 * x }; action b { reward 1 + 0.01 * (not x) }
    reward x; discount 0.9; tolerance 0.5"""
    found = explained(planner.solve(read(text)), 0)
    assert (found["size"], found["value"]) == (1, pytest.approx(10.1 + 5 - 0.5 / 0.28))


def test_a_model_beyond_exact_evaluation_gets_a_labelled_estimate(run, tune, monkeypatch):
    tune(sampled_judge, episodes=30)
    tune(search, short=2)
    tune(measuring, episodes=100)
    run(
        "solve",
        "sysadmin",
        "--set",
        "n=26",
        "--horizon",
        8,
        "--approx-method",
        "factored",
        "--approx",
        0.3,
    )
    found = run.json("explain", "sysadmin.solution", "--loss", 0.05)
    assert (found["reference"], found["estimate"]["episodes"]) == ("saved policy", 100)
    again = run.json("simulate", "sysadmin.solution", "--rule", found["rule"], "--seed", 9)
    assert abs(again["mean"] - found["value"]) < 4 * found["estimate"]["stderr"]
    monkeypatch.setattr(explaining, "explain", lambda *_, **__: found)  # one search is enough
    assert (
        "is an estimate from 100 episodes"
        in run("explain", "sysadmin.solution", "--loss", 0.05).stdout
    )


def test_a_learned_policy_is_explained_against_the_optimum(run):
    run("solve", "sysadmin", "--set", "n=4", "--horizon", 5, "--solver", "anytime", "--gap", 0.9)
    found = run.json("explain", "sysadmin.solution", "--loss", 0.01)
    exact = run.json("evaluate", "sysadmin.solution", "--rule", found["rule"], "--loss")
    assert found["loss"] == pytest.approx(exact["loss"] / exact["optimal_value"], abs=1e-9)
    run("report", "sysadmin.solution", "--loss", 0.5)
    assert "with 5 steps to go" in Path("sysadmin.html").read_text()


def test_the_table_buys_less_loss_with_each_line(run, monkeypatch):
    run("solve", "sysadmin", "--set", "n=4")
    found = run.json("explain", "sysadmin.solution")
    for line, later in itertools.pairwise(found["rules"]):
        assert line["size"] < later["size"] and line["loss"] > later["loss"]
    assert (found["rules"][0]["size"], found["rules"][-1]["loss"]) == (0, 0)
    assert found["rule"] == next(x["rule"] for x in found["rules"] if x["loss"] <= 0.01)
    monkeypatch.setattr(explaining, "explain", lambda *_, **__: found)  # one search is enough
    assert found["rules"][1]["rule"].splitlines()[0] in run("explain", "sysadmin.solution").stdout
    run("plot", "sysadmin.solution", "--what", "loss", "-o", "loss.svg")
    assert "size of the rule" in Path("loss.svg").read_text()


def test_losses_beside_an_optimum_of_zero_or_near_it_are_shown_and_drawn(run):
    text = "state x: bool ~ bernoulli(0.5)\naction a { cost x }\naction b { cost not x }\nhorizon 1"
    Path("m.txt").write_text(text)
    run("solve", "m.txt")
    assert "0.5  an infinite share  a" in run("explain", "m.solution").stdout
    run("plot", "m.solution", "--what", "loss", "-o", "loss.svg")
    assert ">0%<" in Path("loss.svg").read_text()
    Path("m.txt").write_text(text + "\ncost 0.01")
    run("solve", "m.txt")
    assert "0.51  5,000%  a" in run("explain", "m.solution").stdout


def test_a_model_that_ends_at_once_needs_no_test():
    text = "state x: bool = true\naction a\nterminal x\nhorizon 3"
    assert explained(planner.solve(read(text)), 0)["rule"] == "a"


def test_bad_requests_are_refused(run):
    run("solve", "coffee")
    for loss in ("-1", "nan", "inf"):
        assert "--loss is a share" in run.error("explain", "coffee.solution", "--loss", loss)
    assert ".dot" in run.error("explain", "coffee.solution", "-o", "rule.txt")
    run("solve", "tiger", "--horizon", 2)
    assert "--fully-observable" in run.error("explain", "tiger.solution")
    stopped = run.json("explain", "coffee.solution", "--time-limit", 1e-6, code=3)
    assert stopped["status"] == "time_limit"
