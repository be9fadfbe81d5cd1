"""`evaluate --rule` and `simulate --rule`."""

import math
import random
from pathlib import Path

import pytest

import planner
from planner.rules.names import Names
from tests.oracles.random_language import random_language_model
from tests.oracles.rules import follow
from tests.rules.checks import size_of_rule
from tests.support import read

STOCK = """
param most = 5
state stock: int[0, most] = 0
let room = most - stock
let demand ~ categorical(0: 0.5, 1: 0.5)
action order[q in 0..most] { require q <= room; next stock = max(0, stock + q - demand); reward -q }
action close { require stock == 0 }
reward 3 * min(stock, 1)
"""
TANK = """
state level: real[0, 10] = 0
action fill(amount: real[0, 4]) { next level = min(10, level + amount); reward -0.1 * amount }
action rest
reward level
"""


def value_of(solution, rule):
    return planner.evaluate(solution, rule=rule).summary["value"]


@pytest.mark.parametrize("seed", range(32))
def test_a_rule_earns_what_brute_force_finds_or_is_refused_where_it_is_illegal(seed):
    (text, mdp), rng = (
        random_language_model(seed, infinite_rewards=seed % 5 == 0),
        random.Random(seed),
    )
    horizon = math.inf if mdp.discount < 1 and seed % 2 else 4
    solution = planner.solve(read(text), horizon=horizon, all_states=seed % 3 == 0)
    name, wanted = mdp.names[0], rng.choice(mdp.states)[0]
    first, second, last = (rng.choice(solution.actions) for _ in range(3))
    rule = f"if {name} == {str(wanted).lower()} then {first} else {second}"
    is_timed = horizon < math.inf and seed % 4 == 0
    rule = f"if steps_to_go < 3 then {last} else {rule}" if is_timed else rule

    def decide(state, steps):
        return last if is_timed and steps < 3 else first if state[0] == wanted else second

    if (expected := follow(mdp, decide, horizon)) is None:
        with pytest.raises(planner.InputError, match="the rule's action is not legal"):
            value_of(solution, rule)
    else:
        assert value_of(solution, rule) == pytest.approx(expected, abs=2e-6)


def test_a_rule_may_use_the_names_of_the_model_and_computed_indices():
    solution = planner.solve(read(STOCK), horizon=2)
    assert value_of(solution, "if stock < 1 then order[room] else order[0]") == pytest.approx(-2)
    assert value_of(
        solution, "match stock { 0: order[most - 4], else: order[0] }"
    ) == pytest.approx(0)
    assert value_of(solution, "close") == 0  # it is illegal only in states that it never reaches


def test_a_rule_need_not_be_legal_beyond_the_horizon():
    assert value_of(planner.solve(read(STOCK), horizon=2), "order[2]") == pytest.approx(-1)
    with pytest.raises(
        planner.InputError, match=r"not legal under action order\[2\], when stock=4"
    ):
        value_of(planner.solve(read(STOCK), horizon=3), "order[2]")


def test_real_parameters_are_arguments():
    solution = planner.solve(read(TANK), horizon=4)
    rule = "if steps_to_go == 1 then rest else fill(min(4, 10 - level))"
    assert value_of(solution, rule) == pytest.approx(4 + 8 + 10 - 1)
    assert planner.simulate(solution, rule=rule, episodes=2).mean == pytest.approx(21)
    for use in (planner.evaluate, planner.simulate):
        with pytest.raises(planner.InputError, match="not legal under action fill"):
            use(solution, rule="fill(level + 3)")


def test_both_commands_agree_on_a_priority(run):
    run("solve", "sysadmin", "--set", "n=4")
    rule = "if all(up) then wait else reboot[first(i for i in 1..n if not up[i])]"
    spelt = "".join(f"if not up[{i}] then reboot[{i}] else " for i in range(1, 5)) + "wait"
    exact = run.json("evaluate", "sysadmin.solution", "--rule", rule, "--loss")
    assert exact["value"] == pytest.approx(
        run.json("evaluate", "sysadmin.solution", "--rule", spelt)["value"]
    )
    assert 0 < exact["loss"] == pytest.approx(exact["optimal_value"] - exact["value"])
    sampled = run.json("simulate", "sysadmin.solution", "--rule", rule, "--episodes", 300)
    assert abs(sampled["mean"] - exact["value"]) < 4 * sampled["stderr"]


def test_with_no_first_state_every_state_counts_equally(run):
    Path("m.txt").write_text("state x: int[0, 3]\naction stay\naction earn { reward x }\nhorizon 2")
    run("solve", "m.txt")
    found = run.json("evaluate", "m.solution", "--rule", "if x == 1 then earn else stay", "--loss")
    assert [found[k] for k in ("value", "min", "max", "loss")] == pytest.approx([0.5, 0, 2, 2.5])


@pytest.mark.parametrize("command", ["evaluate", "simulate"])
@pytest.mark.parametrize(
    ("rule", "message"),
    [
        ("stock + 1", "--rule:1:1: expected an action"),
        (
            "if stok < 1 then close else close",
            "--rule:1:4: unknown name 'stok'; did you mean 'stock'?",
        ),
        ("cloze", "did you mean 'close'?"),
        ("order", "order takes an index"),
        ("close[1]", "takes no index"),
        ("close(1)", "is written as close"),
        ("order[9]", "there is no order[9]"),
        ("order[stock - 1]", "the index is outside"),
        ("order[first(i for i in 1..2 if stock > i)]", "first finds no value"),
        ("order[demand]", "only the current state"),
        ("if stock < 1 then close", "needs an 'else'"),
        ("order[steps_to_go]", "needs a horizon"),
        ("order[5]", "not legal under action order[5], when stock="),
        ("", "--rule:1:1"),
    ],
)
def test_a_bad_rule_is_refused(run, command, rule, message):
    Path("m.txt").write_text(STOCK)
    run("solve", "m.txt", "--discount", 0.5)
    assert message in run.error(command, "m.solution", "--rule", rule)


def test_a_rule_cannot_read_a_hidden_state(run):
    run("solve", "tiger", "--horizon", 2)
    assert "--fully-observable" in run.error("evaluate", "tiger.solution", "--rule", "listen")


@pytest.mark.parametrize(
    ("rule", "size"),
    [
        ("wait", 0),
        ("if up[1] and not up[2] then wait else reboot[1]", 2),
        ("if 1 < count(up) <= 2 then wait else reboot[1]", 3),
        ("if all(up) then wait else reboot[last(i for i in {3, 1} if not up[i])]", 4),
        ("match steps_to_go { 1: wait, 2: wait, else: reboot[1] }", 2),
    ],
)
def test_the_size_counts_what_is_written(rule, size):
    assert (
        size_of_rule(Names(planner.solve(planner.load("sysadmin", n=3), horizon=3)), rule) == size
    )


def test_a_rule_is_followed_over_more_variables_than_an_array_has_axes():
    model = planner.parse("""
        state fixed[1..70]: int[0, 0] = 0
        state x: int[0, 5] = 0
        action up { next x = min(x + 1, 5) }
        action stay
        reward x
    """)
    outcome = planner.simulate(planner.solve(model, horizon=4), rule="if x < 2 then up else stay")
    assert outcome.mean == 0 + 1 + 2 + 2
