"""Each construct of the language, against a closed form."""

import math
from pathlib import Path

import pytest

import planner
from tests.support import read, solve


def first_reward(statements, **state):
    """The best expected reward of one step."""
    text = statements if "action" in statements else f"{statements}\naction go"
    return solve(text, horizon=1).value(state)


@pytest.mark.parametrize(
    ("expression", "expected"),
    [
        ("1 + 2 * 3 - 4 / 8", 6.5),
        ("-2 ^ 2 + 2 ^ -1 + 2 ^ 3 ^ 2", 508.5),
        ("7 // 2 + -7 // 2 + -7 % 3", 1),
        ("x / 2 + 2 ^ -x", 1.625),
        ("abs(1 - x) + floor(x / 2) + ceil(x / 2) + round(2.5)", 8),
        ("sqrt(x + 1) + log(exp(x))", 5),
        ("1 < x <= 3", 1),
        ("1 < x < 3 or not x != 3 and false", 0),
        ("(x in {1, 3}) + (x in 0..2)", 1),
        ("2 * if x > 2 then 10 else 20", 20),
        ("if x == 0 then 1 else if x == 3 then 2 else 3", 2),
        ("match x { 0: 5, 3: 6, else: 7 }", 6),
        ("match x + 1 { 4: 8, else: 9 }", 8),
        ("sum(i * j for i in 1..3 for j in 1..i)", 25),
        ("sum(i for i in 1..5 if i <= x)", 6),
        ("product(i for i in 1..4 if i != 2) + sum(i for i in 1..0)", 12),
        ("count(i < x for i in 0..9) + all(i < x for i in 0..2) + any(i == x for i in 4..9)", 4),
        ("max(1, x, 2) + min(i - x for i in 1..2)", 1),
        ("price[x] + price[1] + sum(price)", 100),
        ("grid[2][1] + grid[1, 2]", 5),
        ("x > 0 and 6 / x == 2", 1),
        ("1e-3 + .5 + 2.", 2.501),
    ],
)
def test_expressions(expression, expected):
    text = "state x: 1..3  param price = [10, 20, 30]  let grid = [[1, 2], [3, 4]]"
    assert first_reward(f"{text} reward {expression}", x=3) == pytest.approx(expected)


@pytest.mark.parametrize(
    ("draw", "mean"),
    [
        ("bernoulli(0.25)", 0.25),
        ("categorical(0: 0.5, 4: 0.25, x: 0.25)", 1.5),
        ("categorical(k: k / 10 for k in 1..4)", 3),
        ("categorical(1: 0.5, weighted(2: 1, 4: 1): 0.5)", 2),
        ("weighted(k: k <= x for k in 0..4)", 1),
        ("uniform(0..3)", 1.5),
        ("uniform(k for k in 0..4 if k > x)", 3.5),
        ("binomial(4, x / 8)", 1),
    ],
)
def test_draws_have_their_means(draw, mean):
    assert first_reward(f"state x: 0..3  let d ~ {draw}  reward d", x=2) == pytest.approx(mean)
    assert first_reward(
        f"state x: 0..3  state y: 0..4  next y ~ {draw}  reward y'", x=2, y=0
    ) == pytest.approx(mean)


def test_an_intermediate_is_drawn_once_and_correlates_its_readers():
    model = "state a: bool  state b: bool  reward a' and b'\n"
    shared = "let coin ~ bernoulli(0.5)  next a = coin  next b = coin"
    apart = "next a ~ bernoulli(0.5)  next b ~ bernoulli(0.5)"
    assert first_reward(model + shared, a=False, b=False) == 0.5
    assert first_reward(model + apart, a=False, b=False) == 0.25


def test_a_draw_inside_a_loop_is_separate_for_each_index():
    text = "state up[1..2]: bool\nfor i in 1..2:\n  let c ~ bernoulli(0.5)\n  next up[i] = c\nreward all(up')"
    assert first_reward(text, up=False) == 0.25


def test_indentation_braces_and_one_line_blocks_agree():
    head = "state x[1..2]: bool\n"
    forms = [
        "for i in 1..2:\n  reward x[i]\n  reward 10\nreward 100",
        "for i in 1..2:\n\treward x[i]\n\n\t# a comment\n\treward\n\t\t10\nreward 100",
        "for i in 1..2 { reward x[i]; reward 10 } reward 100",
        "for i in 1..2: reward x[i] + 10\nreward 100",
        "action go:\n  for i in 1..2:\n    reward x[i]\n  reward 20\nreward 100",
    ]
    assert [first_reward(head + form, x=True) for form in forms] == [122] * len(forms)


def test_an_action_overrides_only_what_it_names():
    text = """
        state a: bool  state b: bool  state c: bool
        next a = true  next b = true
        action flip { next b = false }
        reward a' + 2 * b' + 4 * c'
    """
    assert first_reward(text, a=False, b=True, c=True) == 5


def test_actions_are_indexed_by_sets_and_filters():
    text = """
        type Side = {left, right}
        state x: bool
        action push[Side, f in 1..2]
        for i in 1..3 if i != 2: action wait[i]
        action move[i in 1..2, j in 1..2 if i != j]
    """
    assert [action.name for action in read(text).actions] == [
        *["push[left,1]", "push[left,2]", "push[right,1]", "push[right,2]"],
        *["wait[1]", "wait[3]", "move[1,2]", "move[2,1]"],
    ]


def test_parameters_reach_ranges_lists_and_named_values():
    text = """
        param n = 1  param mode: {low, high} = low  param w = [1, 1, 1]
        state x[1..n]: bool
        action go
        reward sum(w[i] for i in 1..n) * (if mode == high then 10 else 1)
    """
    model = read(text, n="3", mode="high", w="[1, 2, 4]")
    assert planner.solve(model, horizon=1).summary["max"] == 70


def test_definitions_may_follow_their_use_and_build_on_earlier_elements():
    text = "reward total[4]  let total[i in 0..4] = if i == 0 then 0 else total[i - 1] + i  state x: bool"
    assert first_reward(text, x=True) == 10


def test_keywords_and_odd_names_can_be_names():
    text = 'param discount = 0.5  state "tiger-left": bool  action draw  reward "tiger-left"  discount discount'
    assert solve(text, horizon=2).value({"tiger-left": True}) == 1.5


def test_a_terminal_state_is_worth_nothing_and_has_no_action():
    text = "state x: 0..2 = 0  action step { next x = x + 1 }  terminal x == 2  reward 1"
    solution = solve(text, horizon=9)
    assert [solution.value({"x": x}) for x in range(3)] == [2, 1, 0]
    assert solution.action({"x": 2}) is None


def test_the_first_state_may_be_correlated_or_weighted():
    base = "action go  reward a and b\n"
    chained = "state a: bool ~ bernoulli(0.3)  state b: bool = a"
    weighted = "state a: bool  state b: bool  initial a or b"
    assert solve(base + chained, horizon=1).summary["value"] == pytest.approx(0.3)
    assert solve(base + weighted, horizon=1).summary["value"] == pytest.approx(1 / 3)


@pytest.mark.parametrize(
    "rules",
    [
        "action up { require x < 2  next x = x + 1 }  action stay",
        "action up { next x ~ categorical(x + 1: 0.5 * (x < 2), x: 1 - 0.5 * (x < 2)) }",
        "let d ~ if x == 2 then 0 else uniform(0..1)  action up { next x = x + d }",
    ],
)
def test_a_fault_that_cannot_happen_is_no_fault(rules):
    assert solve(f"state x: 0..2  reward x  {rules}", horizon=3).value({"x": 2}) == 6


def test_a_tiny_chance_of_a_huge_reward_survives(backend):
    text = "state won: bool = false  action play { next won ~ bernoulli(1e-12) }  reward 1e12 * won"
    assert solve(text, horizon=2, backend=backend).summary["value"] == pytest.approx(1, 1e-12)


def test_minus_infinity_counts_only_with_a_positive_probability(backend):
    text = """
        state dead: bool
        action risk { next dead ~ bernoulli(1e-300)  reward 5 }
        action rest { next dead ~ categorical(true: 0, dead: 1) }
        reward if dead then -inf else 1
    """
    solution = solve(text, horizon=3, backend=backend)
    assert solution.value({"dead": False}) == 8
    assert solution.value({"dead": True}) == -math.inf
    assert [solution.action({"dead": False}, k) for k in (3, 1)] == ["rest", "risk"]


def test_actions_within_rounding_tie_and_the_first_wins(backend):
    text = "state x: bool  action a { reward 0.3 }  action b { reward 0.1 + 0.2 }  action c { reward 0.3 + 1e-11 * x }"
    solution = solve(text, horizon=1, backend=backend)
    assert [solution.action({"x": x}) for x in (False, True)] == ["a", "c"]


def test_long_chains_and_sums_do_not_overflow_the_stack():
    chain = " else ".join(f"if x == {i} then {i}" for i in range(1500))
    total = " + ".join(["x"] * 3000)
    assert first_reward(f"state x: 0..9  reward {chain} else 0  reward {total}", x=2) == 6002


def test_a_poor_declared_order_is_replaced():
    text = "state a[1..30]: bool  state b[1..30]: bool  action go  reward count(a[i] == b[i] for i in 1..30)"
    assert solve(text, horizon=1, backend="add").summary["value_nodes"] < 1500


def test_an_irrational_formula_picks_the_arm_and_the_element_that_it_equals(run):
    Path("root.txt").write_text("""
state on[i in 1..2]: bool = i == 2
action wait { reward on[sqrt(2) * sqrt(2)] + match sqrt(3) * sqrt(3) { 2: 10, 3: 20 } }
horizon 1""")
    assert run.json("solve", "root.txt")["value"] == pytest.approx(21)
