"""Fixed plans, against a brute force over all sequences of actions."""

import itertools
import math
import re
from collections import defaultdict
from pathlib import Path

import pytest

import planner
from planner.api import searching as answers
from planner.diagrams.manager import Budget
from planner.inference.mmap import solver as mmap_solver
from planner.mdp.options import Options
from planner.pomdp.conformant import chain, solver, vectors
from planner.runtime.bounds import Bounds
from tests.support import GENERATORS, read

EXACT = ["beliefs", "mmap", "ssat", "ilp"]
CAKE = {1: 0, 2: 0, 3: 0.576, 4: 0.6912, 5: 0.82944, 6: 0.884736, 7: 0.9234432, 8: 0.95422464}


def earned(mdp, plan):
    """Minus infinity if an action may be illegal."""
    belief, total = mdp.initial or dict.fromkeys(mdp.states, 1 / len(mdp.states)), 0
    for step, action in enumerate(plan):
        later, weight = defaultdict(float), mdp.discount**step
        for state, p in belief.items():
            if p > 0 and weight > 0 and mdp.moves[state]:
                for q, reward, after in mdp.moves[state].get(action, [(1, -math.inf, state)]):
                    total += weight * p * q * reward if q > 0 else 0
                    later[after] += p * q
        belief = later
    return total


def assert_is_optimal(kind, seed, horizon, **options):
    text, mdp = GENERATORS[kind](seed)
    model = read(text)
    plans = itertools.product([action.name for action in model.actions], repeat=horizon)
    best = pytest.approx(max(earned(mdp, plan) for plan in plans), rel=1e-9, abs=1e-9)
    found, trace = answers.plan(model, horizon=horizon, **options)
    assert found["proved"]
    assert found["lower"] == best and found["upper"] == best
    assert (earned(mdp, found["plan"]) if found["plan"] else -math.inf) == best
    assert all(
        point.upper >= found["lower"] - 1e-9 * max(1, abs(found["lower"]))
        for point in trace
        if found["plan"]
    )


@pytest.mark.parametrize("kind", GENERATORS)
@pytest.mark.parametrize("seed", range(30))
def test_belief_search_finds_the_best_plan(kind, seed, tune):
    tune(vectors, most_states=0)
    assert_is_optimal(kind, seed, 4)


@pytest.mark.parametrize("kind", GENERATORS)
@pytest.mark.parametrize("seed", range(10))
def test_the_search_over_vectors_finds_it_too(kind, seed, tune):
    tune(vectors, first_width=1, head_start=10**12, states_for_a_belief=256)
    assert_is_optimal(kind, seed, 4)


def test_the_search_over_vectors_adds_little_where_it_does_not_help(tune):
    def work(most_states):
        tune(vectors, most_states=most_states, head_start=10**5)
        model, criterion = solver.prepared(planner.load("coffee"), Options(horizon=25))
        bounds, budget = Bounds([]), Budget()
        list(solver.best_plan(model, criterion, solver.Settings(), bounds, budget))
        assert bounds.is_closed
        return budget.work

    assert work(256) < 1.2 * work(0)


@pytest.mark.parametrize("kind", GENERATORS)
@pytest.mark.parametrize("seed", range(8))
def test_bounds_that_were_rounded_outwards_still_lead_to_it(kind, seed, tune):
    tune(chain, most_nodes=3)
    tune(vectors, most_states=seed % 2 * 256)
    assert_is_optimal(kind, seed, 4)


@pytest.mark.parametrize("kind", GENERATORS)
@pytest.mark.parametrize("seed", range(8))
@pytest.mark.parametrize(("method", "horizon"), [("mmap", 3), ("ssat", 2)])
def test_the_translations_find_it_too(kind, seed, method, horizon, tune):
    tune(mmap_solver, exact_entries=1e7 * (seed % 4 == 0))  # which leaves the others to the chain
    assert_is_optimal(kind, seed, horizon, method=method)


@pytest.mark.parametrize("kind", GENERATORS)
@pytest.mark.parametrize("seed", range(4))
def test_a_plan_from_scenarios_is_scored_exactly(kind, seed):
    text, mdp = GENERATORS[kind](seed)
    model = read(text)
    found = answers.plan(model, horizon=2, method="scenarios", samples=200, rounds=1).document
    best = answers.plan(model, horizon=2).document["lower"]
    assert found["lower"] == pytest.approx(
        earned(mdp, found["plan"]) if found["plan"] else -math.inf
    )
    assert found["upper"] >= best - 1e-9


@pytest.mark.parametrize(
    ("method", "horizon"),
    [
        *itertools.product(["beliefs", "mmap", "ssat"], CAKE),
        *itertools.product(["ilp", "scenarios"], range(1, 7)),  # longer plans take them seconds
    ],
)
def test_the_cake(run, method, horizon):
    found = run.json("plan", "cake", "--horizon", horizon, "--method", method)
    assert found["lower"] == pytest.approx(CAKE[horizon], abs=1e-12)
    assert found["proved"] or method == "scenarios"
    assert len(found["plan"]) == horizon


def test_the_three_questions_from_python(run):
    run("convert", "cake", "--horizon", 3, "-o", "cake.sdimacs")
    run("convert", "cake", "--horizon", 3, "-o", "cake.uai")
    network = planner.load_network("cake.uai")
    chosen = [network.variables[int(i)].name for i in Path("cake.query").read_text().split()[1:]]
    assert planner.plan(planner.load("cake"), horizon=3)["lower"] == pytest.approx(CAKE[3])
    assert planner.ssat("cake.sdimacs")["probability"] == pytest.approx(CAKE[3])
    assert 10 ** planner.mmap(network, *chosen)["log10_lower"] == pytest.approx(CAKE[3])


@pytest.mark.parametrize(
    ("horizon", "chance"), [(5, 0.815863375), (10, 0.966887068518), (25, 0.999826203464)]
)
def test_the_sand_castle(run, horizon, chance):
    found = run.json("plan", "sand_castle", "--horizon", horizon)
    assert (found["lower"], found["upper"]) == pytest.approx((chance, chance), abs=1e-11)


@pytest.mark.parametrize("method", EXACT)
def test_a_goal_that_holds_at_the_start_counts(run, method):
    options = "--from", "have=true", "--from", "eaten=true", "--horizon", 2, "--method", method
    assert run.json("plan", "cake", *options)["lower"] == pytest.approx(1)


TRAP = """
state door: bool ~ bernoulli(0.999)
action peek {{ {peek} }}
action run {{ require door; reward 100 }}
horizon 2
"""


@pytest.mark.parametrize("method", EXACT)
def test_an_action_must_be_legal_in_every_state_that_it_may_meet(run, method):
    Path("trap.txt").write_text(TRAP.format(peek="next door = true"))
    assert run.json("plan", "trap.txt", "--method", method)["plan"] == ["peek", "run"]
    Path("trap.txt").write_text(TRAP.format(peek="require not door"))
    found = run.json("plan", "trap.txt", "--method", method)
    assert (found["plan"], found["upper"], found["proved"]) == (None, "-inf", True)


def test_unrolled_files_have_the_same_optimum(run):
    run("convert", "cake", "-o", "cake.sdimacs")
    assert run.json("ssat", "cake.sdimacs")["probability"] == pytest.approx(0.884736)
    run("convert", "cake", "--horizon", 5, "-o", "cake.uai")
    for algorithm in ("auto", "sbfs", "ldfs"):
        found = run.json("mmap", "cake.uai", "--query-file", "cake.query", "--algorithm", algorithm)
        assert 10 ** found["log10_lower"] == pytest.approx(0.82944) and found["proved"]


def test_the_note_on_an_unrolled_file_turns_its_optimum_into_the_reward(run):
    model = "sysadmin", "--set", "n=2", "--horizon", 2
    words = run("convert", *model, "-o", "ring.sdimacs").stderr.split()
    offset, scale = float(words[words.index("+") - 1]), float(words[words.index("+") + 1])
    chance = run.json("ssat", "ring.sdimacs")["probability"]
    assert offset + scale * chance == pytest.approx(run.json("plan", *model)["lower"])


def test_a_stopped_search_gives_a_plan_and_bounds_and_its_trace(run):
    options = "--horizon", 30, "--time-limit", 1, "--trace", "bounds.csv", "--trace", "bounds.svg"
    found = run.json("plan", "sysadmin", "--set", "n=6", *options, code=3)
    assert found["status"] == "time_limit" and len(found["plan"]) == 30
    assert 0 < found["lower"] < float(found["upper"])
    header, *_, last = Path("bounds.csv").read_text().splitlines()
    assert header.startswith("seconds,lower,upper")
    assert float(last.split(",")[1]) == pytest.approx(found["lower"])
    assert "seconds" in Path("bounds.svg").read_text()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["inventory"], "has real variables"),
        (["machine"], "give --horizon"),
        (["cake", "--from", "hav=true"], "did you mean 'have'"),
        (["cake", "--trace", "bounds.doc"], "must end in one of"),
    ],
)
def test_bad_questions(run, arguments, message):
    assert message in run.error("plan", *arguments)


def test_the_ticks_of_a_trace_are_typeset(run):
    run("plan", "sand_castle", "--horizon", 12, "--trace", "t.svg")
    assert not re.search(r">[^<]*mathdefault[^<]*</text>", Path("t.svg").read_text())
    assert "seconds" in Path("t.svg").read_text()


@pytest.mark.parametrize("method", ["beliefs", "mmap", "ssat"])
def test_a_plan_that_may_be_illegal_is_passed_over_however_well_it_pays(run, method):
    Path("risk.txt").write_text("""
state wet: bool ~ bernoulli(0.1)
action dash { require not wet; reward 10 }
action walk { reward 1 }
horizon 2""")
    found = run.json("plan", "risk.txt", "--method", method)
    assert found["plan"] == ["walk", "walk"] and found["proved"]
    assert found["lower"] == pytest.approx(2)
