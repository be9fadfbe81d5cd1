import itertools
import math
import pickle
from pathlib import Path

import numpy as np
import pytest

import planner
from planner.mdp.anytime import schedule
from planner.mdp.anytime.searching import PatternHeuristic
from planner.mdp.explicit import topological
from planner.mdp.options import Options
from planner.mdp.search import ilao, solver
from planner.mdp.search.goals import Lookahead
from planner.mdp.solver import Task
from planner.runtime.errors import InputError
from planner.runtime.limits import Limits
from tests.formats.test_ppddl import OBJECTIVES, atoms_of
from tests.mdp.test_anytime import prepared, solved_patterns
from tests.oracles.ppddl import Enumeration, random_problem
from tests.oracles.random_local import random_local_model
from tests.support import GENERATORS, read

SETTINGS = [(math.inf, 1), (5, 1), (math.inf, 0.7), (math.inf, 1), (4, 0.9)]


@pytest.fixture
def small_batches(tune):
    """A proof follows each pass, and each pass expands one or two states."""
    tune(ilao, fewest_tips=1, most_tips=2, work_of_a_proof=0, work_of_an_entry=0, growth=0.5)


def earned(truth, solution, objective, horizon, discount):
    """What the saved policy earns, by brute force."""
    values, states = dict.fromkeys(truth.moves, 0.0), list(truth.moves.keys() - truth.goals)
    points = [solution.reader.state(atoms_of(solution, state).items()) for state in states]
    for steps in range(1, min(horizon, 300) + 1):
        if steps == 1 or horizon < math.inf:
            decisions = solution.decisions(points, steps if horizon < math.inf else None)
        values |= {
            state: truth.worth(objective, truth.moves[state][action], values, discount)
            if truth.moves[state]
            else (discount * values[state] - 1) * (objective == "steps")
            for state, (action, _) in zip(states, decisions, strict=True)
        }
    return truth.value(objective, values)


@pytest.mark.usefixtures("small_batches")
@pytest.mark.parametrize("seed", range(200, 224))
def test_every_proof_holds_and_the_last_one_is_exact(seed, tune):
    text, objective, (horizon, discount) = (
        random_problem(seed),
        OBJECTIVES[seed % 3],
        SETTINGS[seed % 5],
    )
    if (objective, horizon, discount) == ("reward", math.inf, 1):  # which would have no limit
        text = text.replace("(reward) ", "(reward) -").replace("decrease", "increase")
        text = text.replace(":goal-reward -1", ":goal-reward 1")
    tune(topological, fewest_states=seed % 2 * 1000)
    truth, stops = Enumeration(text), {}
    if len(truth.moves) > 200:
        return
    optimal = truth.value(objective, truth.values(objective, horizon, discount))

    def keep(solution):
        stops[solution.summary["solved_state_count"]] = solution

    options = {"horizon": horizon, "discount": discount, "checkpoint": keep, "checkpoint_every": 0}
    last = planner.solve(read(text, objective=objective), solver="anytime", **options)
    assert last.in_rewards["value"] == pytest.approx(optimal, abs=1e-6)
    for solution in [*filter(lambda s: not s.policy.is_empty, stops.values()), last]:
        summary = solution.in_rewards
        assert summary["lower"] - 1e-10 <= optimal <= summary["upper"] + 1e-10
        assert earned(truth, solution, objective, horizon, discount) >= summary["lower"] - 1e-6
    first = next((each for each in stops.values() if not each.policy.is_empty), last)
    found = planner.evaluate(first).in_rewards["value"]
    expected = earned(truth, first, objective, horizon, discount)
    assert expected < -100 if found == -math.inf else found == pytest.approx(expected, abs=1e-5)


def corridor(length, switches, may_jump=False):
    """A slow walk to the end, among switches that do not matter. A jump may fail for good."""
    cells, others = [f"c{n}" for n in range(length)], [f"s{n}" for n in range(switches)]
    return f"""(define (domain corridor) (:types cell switch)
      (:predicates (fit) (at ?c) (next ?c ?d) (on ?s) (fallen))
      (:action flip :parameters (?s - switch) :effect (on ?s))
      (:action jump :parameters (?c ?d - cell) :precondition (and (fit) (at ?c) (not (fallen)))
        :effect (probabilistic 0.9 (and (not (at ?c)) (at ?d)) 0.1 (fallen)))
      (:action walk :parameters (?c ?d - cell) :precondition (and (at ?c) (next ?c ?d) (not (fallen)))
        :effect (probabilistic 0.5 (and (not (at ?c)) (at ?d)))))
      (define (problem p) (:objects {" ".join(cells)} - cell {" ".join(others)} - switch)
        (:init (at c0) {"(fit)" * may_jump} {" ".join(f"(next {c} {d})" for c, d in itertools.pairwise(cells))})
        (:goal (at {cells[-1]})))"""


def test_a_problem_with_too_many_states_is_searched_and_its_folder_serves(run, tune):
    tune(solver, list_work=1e4)
    Path("far.pddl").write_text(corridor(8, 70))
    summary = run.json("solve", "far.pddl")
    assert (summary["solver"], summary["value"]) == ("heuristic-search", pytest.approx(1))
    assert summary["solved_state_count"] < 5000
    assert run.json("query", "far.solution", "(at c2)")["action"] == "walk(c2,c3)"
    unknown = run.json("query", "far.solution", "(at c6)", *[f"(on s{n})" for n in range(9)])
    assert unknown == {"value": None, "action": "walk(c6,c7)"}
    assert run.json("simulate", "far.solution", "--episodes", 200)["mean"] == 1
    values = run.json("query", "far.solution", "(at c2)", "--all-actions")["action_values"]
    assert (values["walk(c2,c3)"], values["flip(s69)"]) == (pytest.approx(1), None)
    assert run.json("evaluate", "far.solution")["value"] == pytest.approx(1)
    copy = pickle.loads(pickle.dumps(planner.load_solution("far.solution")))
    assert copy.action({"at(c6)": True} | {f"on(s{n})": True for n in range(9)}) == "walk(c6,c7)"


def test_the_value_of_an_action_counts_the_dead_ends_that_were_never_expanded(run):
    text = corridor(3, 0, may_jump=True).replace(
        "(:action flip :parameters (?s - switch)",
        "(:action flip :parameters (?s - cell) :precondition (fallen)",
    )
    Path("near.pddl").write_text(text)
    run.json("solve", "near.pddl", "--solver", "anytime")
    values = run.json("query", "near.solution", "(at c0)", "--all-actions")["action_values"]
    assert values["jump(c0,c2)"] == pytest.approx(0.9)


def test_the_lookahead_prefers_a_long_way_to_a_dead_end():
    text = corridor(3, 0).replace("probabilistic 0.5", "probabilistic 0.0001")
    model = read(text.replace("(:action flip", "(:action fall :effect (fallen)) (:action flip"))
    (action,) = Lookahead(model, 1)(np.zeros((1, len(model.states)), np.int64))
    assert model.action_names[action] == "walk(c0,c1)"


def test_a_gap_ends_a_search_that_could_not_close():
    solution = planner.solve(
        read(corridor(8, 70), objective="steps"), solver="anytime", gap=20, time_limit=20
    )
    summary = solution.summary
    assert (summary["status"], summary["upper"]) == ("solved", pytest.approx(14))
    assert 1 <= summary["lower"] <= 14


@pytest.mark.parametrize("penalty", [3, 50])
def test_giving_up_is_searched_too(penalty):
    model = read(corridor(8, 2, may_jump=True), objective="steps", penalty=str(penalty))
    best = min(penalty, 14, 1 + 0.1 * penalty)
    assert planner.solve(model, solver="anytime").summary["value"] == pytest.approx(best)


def test_a_total_with_no_limit_is_refused():
    text = corridor(3, 1).replace(":effect (on ?s)", ":effect (increase (reward) 1)")
    with pytest.raises(InputError, match="give a finite --horizon"):
        planner.solve(read(text, objective="reward"), solver="anytime")


def assert_the_search_closes(text, horizon, optimum):
    simulator, structure = prepared(model := read(text), horizon)
    weak, better = (
        PatternHeuristic(simulator, solved_patterns(simulator, structure, n)) for n in (2, 8)
    )
    search = ilao.Search(Task(model, simulator.criterion, Options(), Limits()), weak, 1)
    noise = 1e-9 * max(1, abs(optimum))
    for count, proof in enumerate(filter(None, search.steps())):
        assert proof.lower - noise <= optimum <= proof.upper + noise
        if count == 1:
            search.envelope.tighten(better)
    assert (proof.lower, proof.upper) == pytest.approx((optimum, optimum), abs=2e-6)


@pytest.mark.parametrize("seed", range(4))
def test_patterns_lead_it_to_the_optimum_of_models_with_local_structure(seed, tune):
    tune(ilao, fewest_tips=2, work_of_a_proof=1000)
    models = map(random_local_model, itertools.count(10 * seed))
    mdp = next(model for model in models if model.initial is not None)
    horizon = math.inf if mdp.discount < 0.9 else 1 + seed % 4
    assert_the_search_closes(mdp.text, horizon, mdp.initial @ mdp.values(horizon)[-1])


@pytest.mark.usefixtures("small_batches")
@pytest.mark.parametrize("seed", range(12))
def test_patterns_lead_it_to_the_optimum_of_models_in_the_language(seed):
    models = map(GENERATORS["language"], itertools.count(10 * seed))
    text, mdp = next(pair for pair in models if pair[1].initial)
    assert_the_search_closes(text, 3, mdp.mean(mdp.optimal(3)[-1]))


DOORS = """
state open[1..40]: bool = false
state paid: bool = false
action push[i in 1..40] {
  require i == 1 or open[max(1, i - 1)]
  next open[i] ~ bernoulli(if open[i] then 1 else 0.5)
  cost 1
}
action collect {
  next paid = true
  reward if not paid then 3 * count(open[i] for i in 1..3) + 9 * (open[2] and not open[3]) else 0
}
horizon 6
"""


def test_the_anytime_solver_ends_with_a_proof_where_few_states_matter(run, tune):
    tune(schedule, pattern_sizes=(4,))
    Path("doors.txt").write_text(DOORS)
    optimum = planner.solve(read(DOORS)).summary["value"]
    summary = run.json("solve", "doors.txt", "--solver", "anytime")
    assert (summary["lower"], summary["upper"]) == pytest.approx((optimum, optimum))
    assert "a search from the initial state" in summary["backend_reason"]
    assert run.json("simulate", "doors.solution", "--episodes", 4000)["mean"] == pytest.approx(
        optimum, abs=0.4
    )
