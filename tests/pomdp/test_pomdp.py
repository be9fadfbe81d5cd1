"""Finite POMDPs: published values, the formats, the limits and the commands."""

import csv
import math
from pathlib import Path

import pytest

import planner
from planner.runtime.errors import InputError
from planner.runtime.limits import _ShareIsOver
from planner.runtime.status import Status
from tests.support import SPUDD, needs_shared, read

TIGER = {1: -1, 3: 2.3098, 5: 2.763096193, 10: 6.693368432, 20: 11.879568729, 40: 16.679938894}
TIGER_FOR_EVER = 19.37137

TIGER_IN_SPUDD = """
(variables (tiger left right))
(observations (growl left right))
init (tiger (left (0.5)) (right (0.5)))
dd hidden (tiger' (left (0.5)) (right (0.5))) enddd
action listen
  tiger (SAMEtiger)
  observe growl (tiger' (left (0.85 0.15)) (right (growl' (left (0.15)) (right (0.85))))) endobserve
  cost (1)
endaction
action open_left tiger (hidden) observe growl (growlleft) endobserve cost (tiger (left (100)) (right (-10))) endaction
action open_right tiger (hidden) observe growl (0.5 0.5) endobserve cost (tiger (left (-10)) (right (100))) endaction
discount 0.95
"""

TIGER_IN_RDDL = """
domain tiger {
  requirements = { partially-observed };
  pvariables {
    left : { state-fluent, bool, default = false };
    placed : { state-fluent, bool, default = false };
    growl : { observ-fluent, bool };
    open-left : { action-fluent, bool, default = false };
    open-right : { action-fluent, bool, default = false };
  };
  cpfs {
    placed' = true;
    left' = if (open-left | open-right | ~placed) then Bernoulli(0.5) else left;
    growl = if (open-left | open-right | ~placed) then false else Bernoulli(if (left') then 0.85 else 0.15);
  };
  reward = placed * (if (open-left) then (if (left) then -100 else 10)
                     else if (open-right) then (if (left) then 10 else -100) else -1);
}
non-fluents nothing { domain = tiger; }
instance doors { domain = tiger; non-fluents = nothing; max-nondef-actions = 1; horizon = 6; discount = 0.95; }
"""


def assert_brackets(summary, value, within):
    assert value - within <= summary["lower"] <= value + within / 100
    assert value - within / 100 <= summary["upper"] <= value + within


@pytest.mark.parametrize(("horizon", "value"), [*TIGER.items(), (math.inf, TIGER_FOR_EVER), (0, 0)])
def test_the_bundled_tiger_has_the_published_values(horizon, value):
    summary = planner.solve(planner.load("tiger"), horizon=horizon, tolerance=5e-4).summary
    assert summary["status"] == "solved"
    assert_brackets(summary, value, 1e-3)


def test_the_tiger_in_spudd_and_in_rddl():
    assert_brackets(planner.solve(read(TIGER_IN_SPUDD), horizon=5).summary, TIGER[5], 1e-5)
    # RDDL's initial state is certain, so one idle step places the tiger.
    assert_brackets(planner.solve(read(TIGER_IN_RDDL)).summary, 0.95 * TIGER[5], 1e-5)


def test_a_gym_agent_follows_its_observations():
    gym = pytest.importorskip("planner.gym")
    agent = gym.Agent(planner.solve(read(TIGER_IN_RDDL)))
    actions = [agent.sample_action({"growl": seen}) for seen in (None, False, True, True, True)]
    assert actions == [{}, {}, {}, {}, {"open-right": True}]


def test_with_the_state_in_view_the_right_door_is_always_opened(run):
    assert run.json("solve", "tiger", "--fully-observable")["value"] == pytest.approx(200)
    assert run.json("query", "tiger.solution", "tiger=left")["action"] == "open[right]"
    assert run.json("evaluate", "tiger.solution")["value"] == pytest.approx(200)


@pytest.mark.parametrize("backend", ["sparse", "add"])
def test_a_policy_is_found_where_no_action_is_always_legal(backend):
    text = """
    state full: bool = true  observation lamp: bool  observe lamp = {}
    action work {{ require full  next full ~ bernoulli(0.5)  reward 1 }}
    action fill {{ require not full  next full = true }}
    discount 0.5"""
    # V = 1 + (V + V / 2) / 4
    assert_brackets(planner.solve(read(text.format("full'")), backend=backend).summary, 1.6, 1e-5)
    blind = planner.solve(read(text.format("true")), backend=backend).summary
    assert (blind["status"], blind["lower"], blind["upper"]) == ("solved", -math.inf, -math.inf)


@pytest.mark.parametrize("backend", ["sparse", "table", "add"])
def test_a_fault_counts_only_where_it_can_be_reached(backend):
    text = """
    state n: 0..3 = 0  observation seen: bool
    observe seen ~ bernoulli(n / 2)
    action up { next n = min(n + 1, TOP)  reward n }
    horizon 5"""
    solution = planner.solve(read(text.replace("TOP", "2")), backend=backend)
    assert solution.summary["value"] == pytest.approx(7)
    with pytest.raises(InputError, match="--all-states"):
        planner.agent(solution, {"n": 3})
    with pytest.raises(InputError, match=r"test.txt:3:.*1\.5"):
        planner.solve(read(text.replace("TOP", "3")), backend=backend)


def test_diagrams_take_over_where_states_are_too_many_to_list():
    text = """
    state good[1..40]: bool ~ bernoulli(0.5)  observation seen: bool
    action look { observe seen = good[7]' }
    action bet { reward if good[7] and good[9] then 6 else -4 }
    horizon 2"""
    summary = planner.solve(read(text)).summary
    assert summary["backend"] == "add"
    assert_brackets(summary, 0.5, 1e-6)


def test_an_interrupted_search_keeps_true_bounds_and_its_policy():
    def interrupt(report):
        if report.iteration == 3:
            raise KeyboardInterrupt

    solution = planner.solve(planner.load("tiger"), observer=interrupt)
    summary, outcome = solution.summary, planner.simulate(solution, episodes=300)
    assert summary["status"] == "interrupted"
    assert summary["lower"] < TIGER_FOR_EVER < summary["upper"] - 1
    assert abs(outcome.mean - summary["value"]) <= 4 * outcome.stderr + 1e-6


def test_a_limit_before_any_bound_is_no_crash(run):
    summary = run.json("solve", "tiger", "--memory-limit", "1M", code=3)
    assert (summary["value"], summary["lower"], summary["upper"]) == (None, "-inf", "inf")
    assert "before it had a policy" in run.error("query", "tiger.solution")


@pytest.fixture(scope="module")
def tiger(tmp_path_factory):
    folder = tmp_path_factory.mktemp("solved") / "tiger.solution"
    planner.save_solution(planner.solve(planner.load("tiger")), folder)
    return folder


def test_a_history_and_its_belief_get_the_same_answer(run, tiger):
    left = 0.85**2 / (0.85**2 + 0.15**2)
    Path("belief.csv").write_text(f"\ufeffProbability;Tiger\r\n{left};LEFT\r\n{1 - left};right\r\n")
    questions = [
        ["--history", "listen growl=left; listen left"],
        ["--history", "listen right", "--history", "open[left]; listen left; listen left"],
        ["tiger=left:0.85", "--history", "listen left"],
        [f"tiger=left:{left},right"],
        ["--belief", "belief.csv"],
    ]
    for answer in (run.json("query", tiger, *question) for question in questions):
        assert answer["action"] == "open[right]"
        assert answer["belief"]["tiger"]["left"] == pytest.approx(left)
        assert answer["value"] == pytest.approx(110 * left - 100 + 0.95 * TIGER_FOR_EVER, abs=1e-5)


def test_the_first_belief_is_the_default_and_states_are_certain_beliefs(run, tiger):
    answer = run.json("query", tiger, "--all-actions")
    assert answer["action"] == "listen"
    assert answer["action_values"]["open[left]"] == pytest.approx(-45 + 0.95 * TIGER_FOR_EVER)
    Path("states.csv").write_text("tiger\nleft\nright\n")
    answers = run.json("query", tiger, "--states", "states.csv")
    assert [each["action"] for each in answers] == ["open[right]", "open[left]"]


def test_a_trace_tracks_the_belief_by_bayes_rule(run, tiger):
    left = 0.85
    for step in run.json("simulate", tiger, "tiger=left:0.85", "--episodes", 1, "--trace")["trace"]:
        assert step["belief"]["tiger"]["left"] == pytest.approx(left)
        heard = 0.85 if step["observed"]["growl"] == "left" else 0.15
        left = left * heard / (left * heard + (1 - left) * (1 - heard))
        left = left if step["action"] == "listen" else 0.5


def test_the_tigers_graph_is_the_textbook_one(run, tiger):
    run("export", tiger, "-o", "policy.csv")
    rows = list(csv.reader(Path("policy.csv").read_text().splitlines()))
    assert rows[1:] == [
        ["1", "listen", "growl == left", "2"],
        ["1", "listen", "growl == right", "3"],
        ["2", "listen", "growl == left", "4"],
        ["2", "listen", "growl == right", "1"],
        ["3", "listen", "growl == left", "1"],
        ["3", "listen", "growl == right", "5"],
        ["4", "open[right]", "", "1"],
        ["5", "open[left]", "", "1"],
    ]
    assert (tiger / "policy.dot").read_text().count("->") == 9


def test_check_tells_the_observations(run):
    (growl,) = run.json("check", "tiger")["observations"]
    assert (growl["name"], growl["parents"]) == ("growl", ["tiger", "action"])


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["query", "tiger=left:0.9,right:0.2"], "sum to 1.1"),
        (["query", "tiger=left:high"], "a chance is a number"),
        (["query", "tiger=middle"], "cannot be 'middle'"),
        (["query", "--history", "lissen left"], "did you mean 'listen'"),
        (["query", "--history", "listen left; listen"], "step 2 of the history: after listen, say"),
        (["query", "--history", "open[left] right"], "cannot be seen"),
        (["query", "--steps-to-go", 2], "infinite"),
        (["simulate", "--explore", 0.1], "--fully-observable"),
        (["export", "--what", "value", "-o", "v.txt"], "query gives the value"),
        (["evaluate"], "simulate checks it"),
    ],
)
def test_a_bad_question_gets_one_clear_message(run, tiger, arguments, message):
    assert message in run.error(arguments[0], tiger, *arguments[1:])


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("state x: bool = true\nobservation o: bool\naction a", "m.txt:2:1: no 'observe' says"),
        ("state x: bool = true\nobserve x = true\naction a", "m.txt:2:9: 'x' is no observation"),
        ("state x: bool observation o: bool observe o = x action a", "needs a first belief"),
        ("state x: bool = true observation o: bool observe o = x action a\nrequire o", "m.txt:2:"),
        (TIGER_IN_SPUDD.replace("observe growl (growlleft) endobserve", ""), "no tree for growl"),
        (TIGER_IN_SPUDD.replace("observe growl (0.5", "observe growll (0.5"), "mean 'growl'"),
    ],
)
def test_a_bad_model_gets_one_clear_message(run, text, message):
    Path("m.txt").write_text(text)
    assert message in run.error("solve", "m.txt", "--horizon", 2)


@needs_shared
@pytest.mark.parametrize("path", sorted(SPUDD.glob("pomdp/*")), ids=lambda path: path.name)
def test_a_published_file_earns_its_value_in_simulation(path):
    solution = planner.solve(planner.load(path), horizon=2 if "sysadmin" in path.name else 4)
    summary, outcome = solution.summary, planner.simulate(solution, episodes=2000)
    assert summary["upper"] - summary["lower"] <= summary["tolerance"]
    assert abs(outcome.mean - summary["value"]) <= 4 * outcome.stderr + 1e-9


def test_a_discount_near_one_gets_true_bounds():
    text = """
        state bad: bool ~ bernoulli(0.5)  state done: bool = false  terminal done
        observation beep: bool
        action test { observe beep = bad  reward -1 }
        action ship { reward if bad then -20 else 10  next done = true }
        action scrap { next done = true }"""
    summary = planner.solve(read(text), discount=0.99999).summary
    assert 3.5 < summary["lower"] <= -1 + 0.99999 * 5 <= summary["upper"] < 4.5


def test_where_no_policy_is_legal_none_is_recommended(run):
    Path("m.txt").write_text("""
        state s: bool ~ bernoulli(0.5)  observation o: bool  observe o = s'  horizon 2
        action yes { require s }  action no { require not s }""")
    assert "risks an illegal action" in run("solve", "m.txt").stdout
    assert run.json("query", "m.solution")["action"] is None


@pytest.mark.parametrize("horizon", [3, float("inf")])
def test_an_action_that_is_never_legal_changes_nothing(horizon):
    text = planner.load("tiger").source.text + "action sleep { require false }"
    with_it, without = (
        planner.solve(m, horizon=horizon, tolerance=1e-4)
        for m in (read(text), planner.load("tiger"))
    )
    assert with_it.summary["value"] == pytest.approx(without.summary["value"], abs=1e-4)


def test_a_belief_over_more_states_than_a_double_can_count():
    text = """
    state good: bool ~ bernoulli(0.5)
    state noise[1..1100]: bool ~ bernoulli(0.5)
    observation hint: bool
    next noise[i in 1..1100] ~ bernoulli(0.5)
    action listen { observe hint ~ bernoulli(if good' then 0.85 else 0.15)  reward -1 }
    action open { reward if good then 10 else -20 }
    """
    # After one hint, the agent opens twice if it was good, and otherwise goes on listening.
    expected = -1 + 0.5 * 2 * (0.85 * 10 - 0.15 * 20) + 0.5 * -2
    value = planner.solve(read(text), horizon=3, backend="add").summary["value"]
    assert value == pytest.approx(expected)


def test_episodes_that_end_are_bounded_at_a_discount_near_one(run):
    """One look tells the side, so the best plan looks and then opens that door."""
    Path("doors.txt").write_text("""
state left: bool ~ bernoulli(0.5)
state done: bool = false
observation z: bool
observe z = left'
action look { reward -1 }
action open[side in {l, r}] { next done = true; reward if left == (side == l) then 10 else -20 }
terminal done
discount 0.9999""")
    found = run.json("solve", "doors.txt")
    assert found["lower"] <= -1 + 0.9999 * 10 <= found["upper"] <= found["lower"] + 0.01


@pytest.mark.parametrize(
    ("interrupted", "status"), [("find_safe_loop", "time_limit"), ("close_the_loop", "solved")]
)
def test_a_run_is_solved_if_its_time_ends_after_the_bounds_meet(monkeypatch, interrupted, status):
    def alarm(*_):
        raise _ShareIsOver(Status.TIME_LIMIT)

    monkeypatch.setattr(f"planner.pomdp.solver.{interrupted}", alarm)
    summary = planner.solve(planner.load("tiger"), horizon=5, time_limit=1000).summary
    assert summary["status"] == status
    assert (summary["value"] == pytest.approx(TIGER[5])) == (status == "solved")
