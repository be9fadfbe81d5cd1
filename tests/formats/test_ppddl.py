import csv
import math
from pathlib import Path

import pytest

import planner
from planner.runtime.errors import InputError, ModelWarning
from tests.oracles.ppddl import Enumeration, random_problem
from tests.support import GENERATORS, SHARED, WRITERS, needs_shared, read

DOMAIN = """(define (domain trip)
  (:types town) (:functions (total-cost) (length ?a ?b - town) - number)
  (:predicates (at ?t - town) (road ?a ?b - town) (track ?a ?b - town) (broken))
  (:action drive :parameters (?a ?b - town)
    :precondition (and (at ?a) (road ?a ?b) (not (broken)))
    :effect (and (increase (total-cost) (* 3 (length ?a ?b)))
                 (probabilistic 4/5 (and (not (at ?a)) (at ?b)))))
  (:action rush :parameters (?a ?b - town)
    :precondition (and (at ?a) (track ?a ?b) (not (broken)))
    :effect (and (increase (total-cost) 1)
                 (probabilistic .7 (and (not (at ?a)) (at ?b)) 0.3 (broken)))))
"""
PROBLEM = """(define (problem coast) (:domain trip)
  (:objects home mill port - town)
  (:init (at home) (road home mill) (road mill port) (track home port)
         (= (length home mill) 1) (= (length mill port) 2))
  (:goal (at port))
  (:metric minimize (total-cost)))
"""
TRIP = DOMAIN + PROBLEM
OBJECTIVES = ("probability", "steps", "reward")


def atoms_of(solution, state):
    return {atom: True for v in solution.variables for atom in v.atoms if atom in state}


@pytest.mark.parametrize("seed", range(24))
def test_random_problems_have_the_values_and_actions_of_an_enumeration(seed):
    text, objective = random_problem(seed), OBJECTIVES[seed % 3]
    truth, horizon = Enumeration(text), 4 if objective == "reward" or seed % 2 else math.inf
    values = truth.values(objective, horizon)
    solution = planner.solve(read(text, objective=objective), horizon=horizon)
    assert solution.in_rewards["value"] == pytest.approx(truth.value(objective, values), abs=1e-6)
    later = truth.values(objective, horizon - 1)
    for _, state, _ in truth.first:
        if truth.moves[state] and values[state] > -math.inf:
            move = truth.moves[state][solution.action(atoms_of(solution, state))]
            assert truth.worth(objective, move, later) == pytest.approx(values[state], abs=1e-6)
    if horizon == math.inf:
        assert solution.summary["solved_state_count"] in (len(truth.moves), None)


def test_a_dead_end_is_cheap_only_if_the_metric_is_asked_for_by_name():
    model = read(TRIP)
    assert "the objective is probability" in model.notes[0]
    assert planner.solve(model).action({"at(home)": True}) == "drive(home,mill)"
    assert planner.solve(model, objective="steps").summary["value"] == pytest.approx(2.5)
    assert "a dead end stops the costs" in read(TRIP, objective="reward").notes[0]
    for penalty, cost in [({}, 1), ({"penalty": "10"}, 1 + 3), ({"penalty": "99"}, 9 / 0.8)]:
        summary = planner.solve(read(TRIP, objective="reward", **penalty)).summary
        assert (summary["sense"], summary["value"]) == ("minimize", pytest.approx(cost))
    no_road = read(TRIP.replace("(road mill port)", ""), objective="steps")
    assert planner.solve(no_road).summary["value"] == math.inf
    assert planner.solve(no_road, horizon=10).summary["value"] == pytest.approx(0.7 + 0.3 * 10)


@pytest.mark.parametrize("prize", [1, 20])
def test_a_reward_for_the_goal_does_not_make_a_crash_the_default(prize):
    text = TRIP.replace("(:goal (at port))", f"(:goal (at port)) (:goal-reward {prize})")
    home = {"at(home)": True}
    assert planner.solve(read(text, objective="reward")).action(home) == "rush(home,port)"
    assert planner.solve(read(text)).action(home) == "drive(home,mill)"


@pytest.mark.parametrize(
    ("old", "new", "objective"),
    [
        ("(:goal (at port))", "(:goal (at port)) (:goal-reward 50)", "probability"),
        ("(:goal (at port))", "", "reward"),
        ("(total-cost)))\n", "(total-time)))\n", "steps"),
        ("(:action rush", "(:action beg :effect (increase reward 1)) (:action rush", "probability"),
    ],
)
def test_the_file_decides_the_objective(old, new, objective):
    assert read(TRIP.replace(old, new)).parameters["objective"] == objective


def test_the_commands_take_two_files_and_the_users_atoms(run):
    Path("domain.pddl").write_bytes(b"\xef\xbb\xbf; caf\xe9\r\n" + DOMAIN.upper().encode())
    Path("coast.pddl").write_text(PROBLEM.replace("- town", "-town"))
    files = "domain.pddl", "coast.pddl"
    assert run.json("solve", *files, "--objective", "steps", "-o", "out")["value"] == pytest.approx(
        2.5
    )
    for state in (["(AT mill)"], ["at(mill)=true", "at(home)=false"], ["at(_)=mill"]):
        assert run.json("query", "out", *state)["action"] == "drive(mill,port)"
    assert run.json("query", "out", "(at home)", "(broken)") == {"value": "inf", "action": "(wait)"}
    assert "did you mean 'at(mill)'" in run.error("query", "out", "(at mil)")
    assert "two different values" in run.error("query", "out", "(at mill)", "(at home)")
    assert run.json("simulate", "out", "--episodes", 2000)["mean"] == pytest.approx(2.5, abs=0.1)
    assert [v["name"] for v in run.json("check", *files)["variables"]] == ["at(_)", "broken"]
    run("convert", *files, "--objective", "steps", "-o", "trip.txt")
    assert run.json("solve", "trip.txt")["value"] == pytest.approx(2.5)
    run("solve", *files, "-o", "out")
    each = run.json("query", "out", "(at home)", "--all-actions")["action_values"]
    assert each == pytest.approx({"drive(home,mill)": 1, "rush(home,port)": 0.7})
    assert "there is no domain" in run.error("solve", "coast.pddl")


def test_independent_effects_stay_factored():
    names = " ".join(f"c{n}" for n in range(60))
    model = read(f"""(define (domain d) (:predicates (up ?c))
        (:action wait :effect (forall (?c) (and (when (up ?c) (increase (reward) 1))
            (probabilistic 1/4 (up ?c)) (probabilistic 1/2 (not (up ?c)))))))
        (define (problem p) (:objects {names}) (:init (up c0)) (:horizon 2))""")
    assert not model.intermediates
    assert planner.solve(model, backend="aadd").summary["value"] == pytest.approx(
        1 + 59 / 4 + 5 / 8
    )


def test_a_goal_that_nothing_can_reach_has_the_probability_zero():
    text = TRIP.replace("(:goal (at port))", "(:goal (road port home))")
    model = read(text.replace("(:action rush", "(:action rest) (:action rush"))
    assert "no sequence of actions can make this goal true" in model.notes[-1]
    assert planner.solve(model).summary["value"] == 0


@pytest.mark.parametrize(
    ("entry", "cause"),
    [
        ("(= (length home mill) 7)", r"gives length\(home,mill\) two values"),
        ("(probabilistic 0.5 (= (length port mill) 7))", "numeric fluents are not supported"),
        ("(probabilistic 0.5 (when (at home) (at mill)))", "'when' is not supported in :init"),
    ],
)
def test_a_first_state_that_has_no_one_meaning_is_refused(entry, cause):
    with pytest.raises(InputError, match=cause):
        read(TRIP.replace("(:init", f"(:init {entry}"))


def test_a_cost_before_the_first_step_gets_a_note():
    notes = [read(TRIP.replace("(:init", f"(:init (= (total-cost) {x})")).notes for x in (0.0, 10)]
    assert ["count total-cost from 0" in each[0] for each in notes] == [False, True]


def test_slips_of_published_files_get_a_note():
    model = read(TRIP.replace("rush", "drive").replace("0.3 (broken)", "0.3 (at lake)"))
    assert "drive~2(home,port)" in model.action_names
    assert [note.split(": ")[0] for note in model.notes[:2]] == ["test.txt:11:72", "test.txt:8:12"]


@pytest.mark.parametrize(
    ("old", "new", "line", "cause"),
    [
        ("(at ?b)))))\n", "(at ?b))))\n", 8, "unexpected ':action'"),
        ("(road ?a ?b) (not", "(raod ?a ?b) (not", 5, "did you mean 'road'"),
        ("(at ?a) (track", "(at ?a ?b) (track", 9, "'at' takes 1 argument, not 2"),
        ("(at ?a) (track", "(at ?c) (track", 9, "unknown variable ?c"),
        ("port - town", "port - city", 13, "unknown type 'city'"),
        ("(:goal (at port", "(:goal (at prot", 16, "unknown object 'prot'"),
        ("port - town", "port \u2013 town", 13, "a plain '-' comes before a type"),
        ("0.3", "0.4", 11, "sum to 1.1"),
        ("0.3", "-0.3", 11, "negative"),
        ("0.3", "0,3", 11, "expected a number"),
        ("0.3", "3/0", 11, "expected a number"),
        ("0.3", "", 11, "pairs of a probability and an effect"),
        ("(= (length home mill) 1)", "", 6, "gives length(home,mill) no value"),
        ("(increase (total-cost) 1)", "(increase (length ?a ?b) 1)", 10, "numeric fluents"),
        ("(probabilistic 4/5", "(oneof", 7, "'oneof' is not supported"),
        ("(:action rush", "(:durative-action rush", 8, ":durative-action is not supported"),
        (":effect (and (increase (total-cost) 1)", ":efect (and", 10, "did you mean ':effect'"),
        ("(:domain trip)", "(:domain tour)", 12, "for the domain tour, not for trip"),
        ("minimize (total-cost)", "maximize (total-cost)", 17, "the metric must be one of"),
        ("(:objects", "(:object", 13, "did you mean ':objects'"),
    ],
)
def test_a_broken_file_gets_its_line_and_cause(old, new, line, cause):
    with pytest.raises(InputError) as caught:
        read(TRIP.replace(old, new))
    assert (caught.value.at.line, cause in caught.value.cause) == (line, True), caught.value


@pytest.mark.parametrize("seed", range(15))
def test_a_written_file_keeps_the_value(seed):
    model = (
        read(GENERATORS["language"](seed)[0])
        if seed % 3
        else read(random_problem(seed), objective="reward")
    )
    if not model.initial or model.initial.weight:
        with pytest.raises(InputError, match="PPDDL cannot hold it"):
            WRITERS["pddl"](model)
        return
    with pytest.warns(ModelWarning):
        copy = read(WRITERS["pddl"](model), objective="reward")
    values = [planner.solve(m, horizon=3, discount=0.9).summary["value"] for m in (model, copy)]
    assert values[1] == pytest.approx(values[0])


@needs_shared
def test_the_small_published_problems_have_their_values():
    folder = SHARED / "formats" / "ppddl"
    with (folder / "suite.tsv").open() as file:
        rows = [row for row in csv.DictReader(file, delimiter="\t") if int(row["states"]) < 150]
    for row in rows:
        files = [folder / row[key] for key in ("domain", "problem") if row[key] != "-"]
        for objective, horizon, column in [
            ("probability", None, "goal_probability"),
            ("steps", None, "expected_steps"),
            ("reward", 40, "reward_40"),
        ]:
            solution = planner.solve(planner.load(*files, objective=objective), horizon=horizon)
            summary = solution.summary if objective == "steps" else solution.in_rewards
            assert summary["value"] == pytest.approx(float(row[column]), rel=1e-6), row


@pytest.mark.parametrize(
    ("effect", "objective", "value"), [("(not (new))", "reward", 3), ("", "probability", 1)]
)
def test_rewards_are_the_default_objective_unless_they_can_be_earned_for_ever(
    run, effect, objective, value
):
    Path("shop.pddl").write_text(f"""(define (domain shop) (:predicates (new) (shut))
  (:action sell :precondition (new) :effect (and {effect} (increase (reward) 3)))
  (:action leave :effect (shut)))
(define (problem day) (:domain shop) (:init (new)) (:goal (shut)) (:metric maximize (reward)))""")
    found = run.json("solve", "shop.pddl")
    assert found["parameters"]["objective"] == objective
    assert found["value"] == pytest.approx(value)
