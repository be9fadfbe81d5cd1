"""Only the states that the initial state can reach are solved, whichever search finds them."""

import math
from pathlib import Path

import pytest

import planner
from planner.compiler.reachability import lists, search, sets
from planner.diagrams.manager import OutOfWork
from planner.mdp.bellman import auto
from tests.support import GENERATORS, gap, read

MODELS = [
    (text, mdp)
    for kind in ("language", "infinite_rewards", "modern")
    for text, mdp in map(GENERATORS[kind], range(800, 830))
    if mdp.initial
]
each_model = pytest.mark.parametrize(("text", "mdp"), MODELS, ids=range(len(MODELS)))


def layers(mdp, depth):
    """The states within 0, 1, ... `depth` steps."""
    found = [{state for state, p in mdp.initial.items() if p > 0}]
    for _ in range(depth):
        moves = [move for state in found[-1] for each in mdp.moves[state].values() for move in each]
        found.append(found[-1] | {after for p, _, after in moves if p > 0})
    return found


def give_up(*_):
    raise OutOfWork


def assert_solves_just(solution, mdp, states, steps):
    optimal = mdp.optimal(steps)
    for state in mdp.states:
        if state not in states:
            with pytest.raises(planner.InputError, match="--all-states"):
                solution.value(mdp.named(state), steps)
            continue
        assert gap(solution.value(mdp.named(state), steps), optimal[-1][state]) < 1e-9
        if action := solution.action(mdp.named(state), steps):
            assert gap(mdp.q(optimal[-2], state, action), optimal[-1][state]) < 1e-9
        assert bool(action) == bool(mdp.moves[state])


@each_model
@pytest.mark.parametrize(
    ("name", "route"),
    [
        ("sparse", "list"),
        ("table", "list"),
        ("aadd", "closure"),
        ("add", "layers"),
        ("sparse", "closure"),
    ],
)
def test_every_search_and_backend_solves_the_reachable_states(
    text, mdp, name, route, monkeypatch, tune
):
    if route != "list":
        tune(search, short_list_work=0)
        expand, calls = lists.ListSearch.expand, iter([give_up])
        monkeypatch.setattr(lists.ListSearch, "expand", lambda *a: next(calls, expand)(*a))
    if route == "layers":
        monkeypatch.setattr(sets.SetSearch, "close", give_up)
        tune(sets, first_sifting=0)
    solution = planner.solve(read(text), horizon=4, backend=name)
    reachable, optimal = layers(mdp, len(mdp.states))[-1], mdp.optimal(4)[-1]
    summary = solution.summary
    assert (summary["backend"], summary["solved_state_count"]) == (name, len(reachable))
    assert gap(summary["value"], mdp.mean(optimal)) < 1e-9
    assert gap(summary["min"], min(optimal[s] for s in reachable)) < 1e-9
    assert gap(summary["max"], max(optimal[s] for s in reachable)) < 1e-9
    for steps in (1, 4):
        assert_solves_just(solution, mdp, reachable, steps)


@each_model
def test_an_infinite_horizon_on_the_list(text, mdp):
    summary = planner.solve(read(text), horizon=math.inf, tolerance=1e-7).summary
    optimal = mdp.mean(mdp.optimal(mdp.steps_to_converge())[-1])
    assert summary["backend"] == "sparse"
    assert gap(summary["value"], optimal) <= summary["error_bound"] + 1e-13 <= 1.1e-7


COUNTER = """
state x: 0..9 = 0
state lamp: bool = false
action stay
action step { next x ~ categorical(x: 0.5, min(9, x + 1): 0.5) }
action flip { next lamp = not lamp }
reward x * (if lamp then 2 else 1)
"""


@pytest.mark.parametrize("name", ["sparse", "add", "aadd", "table", "auto"])
def test_where_the_states_are_too_many_only_those_of_the_horizon_are_solved(name, monkeypatch):
    def stops_at(depth, expand):
        return (
            lambda self, goal: expand(self, goal) if goal <= depth else give_up(expand(self, depth))
        )

    exact = planner.solve(read(COUNTER), horizon=4, all_states=True)
    monkeypatch.setattr(sets.SetSearch, "close", give_up)
    for kind in (sets.SetSearch, lists.ListSearch):
        monkeypatch.setattr(kind, "expand", stops_at(3, kind.expand))
    solution = planner.solve(read(COUNTER), horizon=4, backend=name)
    assert solution.summary["solved_states"] == "by_step"
    assert solution.summary["lower"] <= exact.summary["value"] <= solution.summary["upper"]
    for steps in range(1, 5):
        for state in ({"x": x, "lamp": lamp} for x in range(10) for lamp in (False, True)):
            if state["x"] + state["lamp"] <= 4 - steps:
                assert solution.value(state, steps) == pytest.approx(exact.value(state, steps))
                assert solution.action(state, steps) == exact.action(state, steps)
            else:
                with pytest.raises(planner.InputError, match="this many steps to go"):
                    solution.value(state, steps)


def test_auto_moves_to_a_list_in_mid_run(monkeypatch, tune):
    text = """
    state at[1..14]: bool = false
    state x: 0..99 = 0
    for i in 1..14: next at[i] = (x + i) % 7 < 3
    action small { next x ~ categorical((x + 1) % 100: 0.3, (x * 7) % 100: 0.7) }
    action large { next x = (x + 31) % 100 }
    reward sum(at[i] * sqrt(i + x) for i in 1..14)
    """
    exact = planner.solve(read(text), horizon=6, backend="sparse").summary
    tune(search, short_list_work=0)
    tune(auto, first_allowance=1e5)
    expand, calls = lists.ListSearch.expand, iter([give_up])
    monkeypatch.setattr(lists.ListSearch, "expand", lambda *a: next(calls, expand)(*a))
    summary = planner.solve(read(text), horizon=6).summary
    assert "a list of the reachable states" in summary["backend_reason"]
    assert summary["value"] == pytest.approx(exact["value"], rel=1e-12)


@pytest.mark.parametrize("command", [["check"], ["solve", "--horizon", 9]], ids=["check", "solve"])
def test_a_fault_counts_only_where_it_can_be_reached(run, command):
    text = "state x: 0..4 = 0  state hit: bool = false  next hit ~ bernoulli(x / 2)  action up { next x = min(TOP, x + 1) }"
    Path("m.txt").write_text(text.replace("TOP", "2"))
    run(*command, "m.txt")
    assert "outside [0, 1]" in run.error(*command, "m.txt", "--all-states")
    Path("m.txt").write_text(text.replace("TOP", "4"))
    assert "is 1.5, outside [0, 1] under action up, when x=3" in run.error(*command, "m.txt")


def test_variables_that_no_reward_depends_on_cost_nothing():
    text = """
    state noise[1..60]: bool = false
    state x: bool = false
    for i in 1..60: next noise[i] ~ bernoulli(if noise[i % 60 + 1] or x then 0.3 else 0.6)
    action flip { next x = not x }
    reward x
    """
    summary = planner.solve(read(text), horizon=4, backend="table", memory_limit=2e9).summary
    assert (summary["status"], summary["value"]) == ("solved", 2)


def test_exports_hold_only_solved_states(run):
    Path("m.txt").write_text("state x: 0..5 = 1  action up { next x = min(3, x + 1) }  reward x")
    run("solve", "m.txt", "--horizon", 1)
    run("export", "m.solution", "--what", "value", "-o", "v.csv")
    assert [line[0] for line in Path("v.csv").read_text().splitlines()] == list("x123")
    assert "--all-states" in run.error("query", "m.solution", "x=0")
