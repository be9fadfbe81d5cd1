"""`--solver anytime`: its bounds against enumeration, its policies against exact evaluation."""

import itertools
import math
import pickle
import random
import time
from dataclasses import replace
from pathlib import Path

import numpy as np
import psutil
import pytest

import planner
from planner.compiler.problem import compile_problem
from planner.compiler.reachability.space import StateSpace
from planner.diagrams.factors import all_rows
from planner.diagrams.manager import OutOfTime, OutOfWork, allowance
from planner.mdp import time_sharing
from planner.mdp.anytime import exact_turn, portfolio, prices, rounds, schedule
from planner.mdp.anytime.exploration import Explorer
from planner.mdp.anytime.learning import Learner, extended
from planner.mdp.anytime.neural_learning import NeuralLearner
from planner.mdp.anytime.patterns import Patterns
from planner.mdp.anytime.prices import Annealing
from planner.mdp.anytime.regions import Size
from planner.mdp.anytime.rewards import tail_bounds
from planner.mdp.anytime.simulator import Simulator
from planner.mdp.anytime.structure import Structure
from planner.mdp.anytime.turns import Turns
from planner.mdp.criteria import criterion_of
from planner.mdp.options import Options
from planner.mdp.value_iteration import ValueIteration
from planner.runtime.errors import InputError, ModelWarning
from planner.runtime.limits import Limits
from planner.solution.learned import Choice, LearnedPolicy, LearnedStages, LearnedValues, Rollouts
from tests.oracles.random_local import random_local_model
from tests.support import GENERATORS, read, solve


def prepared(model, horizon):
    simulator = Simulator(compile_problem(model), criterion_of(model, Options(horizon=horizon)), 1)
    simulator.returns(simulator.blank([()], Choice.RANDOM), 16, 0, visited := [])
    return simulator, Structure(simulator, np.concatenate(visited))


def solved_patterns(simulator, structure, size):
    list((patterns := Patterns(simulator, structure, size)).steps())
    return patterns


def priced(simulator, structure):
    return prices.bounds(simulator, structure, Turns(simulator, Limits()))


def assert_all_bounds_hold(tune, seed, text, horizon, optimum):
    rng, noise = random.Random(seed), 1e-9 * max(1, abs(optimum)) if optimum > -math.inf else 0
    size = Size(rng.choice([2, 4, 16]), rng.choice([4, 16, 64]), rng.choice([0, 4]))
    tune(prices, sizes=[size], trial=Annealing(0.08, 5), final=Annealing(0.01, 2), cooling=30)
    simulator, structure = prepared(read(text), horizon)
    ends = [tail_bounds(simulator, 0)]
    for size in (2, 12, 10**6):
        patterns = solved_patterns(simulator, structure, size)
        ends.append((patterns.lower, patterns.upper))
    uppers = filter(math.isfinite, priced(simulator, structure))
    for lower, upper in [*ends, *[(-math.inf, upper) for upper in uppers]]:
        assert lower - noise <= optimum <= upper + noise < math.inf


@pytest.mark.parametrize("seed", range(24))
def test_every_bound_holds_on_models_with_local_structure(tune, seed):
    mdp = next(
        m for m in map(random_local_model, itertools.count(10 * seed)) if m.initial is not None
    )
    horizon = random.Random(seed).choice([1, 3, 7, math.inf if mdp.discount < 0.9 else 4])
    assert_all_bounds_hold(tune, seed, mdp.text, horizon, mdp.initial @ mdp.values(horizon)[-1])


@pytest.mark.parametrize("seed", range(24))
def test_every_bound_holds_on_models_of_every_format(tune, seed):
    generate = GENERATORS[["language", "infinite_rewards", "modern"][seed % 3]]
    text, mdp = next(each for each in map(generate, itertools.count(10 * seed)) if each[1].initial)
    horizon = 1 + seed % 5
    assert_all_bounds_hold(tune, seed, text, horizon, mdp.mean(mdp.optimal(horizon)[-1]))


@pytest.mark.parametrize("seed", range(8))
def test_the_simulator_draws_from_the_right_distribution(seed):
    mdp = random_local_model(seed)
    simulator, count = prepared(read(mdp.text), 2)[0], 20_000
    for action, state in itertools.product(range(2), (1, len(mdp.states) - 2)):
        states = np.tile(mdp.states[state].astype(np.int32), (count, 1))
        rewards = simulator.kernel.step(states, np.full(count, action), seed)
        found = np.bincount(
            np.ravel_multi_index(states.T, simulator.arities), minlength=len(mdp.states)
        )
        expected = count * mdp.chances[action, state]
        assert (np.abs(found - expected) <= 5 * np.sqrt(expected) + 3 * (expected > 0)).all()
        assert mdp.rewards[action, state] in (-math.inf, pytest.approx(rewards[0]))


@pytest.mark.parametrize("seed", range(8))
def test_looking_ahead_is_exact_on_terms_of_one_variable(seed):
    mdp = random_local_model(seed)
    simulator, rng = prepared(read(mdp.text), 2)[0], np.random.default_rng(seed)
    terms = simulator.blank([(variable,) for variable in range(len(simulator.arities))])
    terms.weights[:] = rng.normal(size=terms.weights.shape)
    value = terms.weights[0, mdp.states + np.cumsum([0, *simulator.arities[:-1]])].sum(axis=1)
    expected = np.where(mdp.is_terminal, -math.inf, mdp.action_values(value)).T
    states = mdp.states.astype(np.int32)
    wider = extended(terms, [tuple({0, v}) for (v,) in terms.scopes], simulator.arities)
    if "' + 1" not in "".join(line for line in mdp.text.splitlines() if line.startswith("next")):
        for each in (terms, wider):
            assert each.action_values(states, 2)[0] == pytest.approx(expected)
    for choice in Choice:
        actions = simulator.blank([()], choice).actions(
            states, 2, terms.action_values(states, 2)[0]
        )
        assert (actions < 0).tolist() == mdp.is_terminal.tolist()
        assert (expected[np.arange(len(states)), actions] > -math.inf)[actions >= 0].all()


def test_each_part_comes_close_on_a_ring(tune):
    tune(prices, sizes=[Size(16, 16, 4)], trial=Annealing(0.08, 20), final=Annealing(0.002, 0))
    model = planner.load("sysadmin", n=10)
    optimum = planner.solve(model, horizon=12).summary["value"]
    simulator, structure = prepared(model, 12)
    assert solved_patterns(simulator, structure, 2**10).upper == pytest.approx(optimum, rel=1e-9)
    assert optimum < min(priced(simulator, structure)) < 1.07 * optimum
    learner = Learner(simulator, simulator.blank([]), structure.tuples(8), 8, 0)
    for progress in np.linspace(0, 1, 60):
        learner.train(progress)
    assert simulator.returns(learner.terms, 4000, 1).mean() > 0.985 * optimum


def test_learning_adds_the_tables_that_explain_its_errors():
    model = read(
        "state pin[1..8]: bool = false\nstate dial[1..8]: bool = false\n"
        "for i in 1..8: next pin[i] ~ bernoulli(if pin[i] then 0.9 else 0.1)\n"
        "action wait\naction turn[i in 1..8] { next dial[i] = not dial[i] }\n"
        "reward count(pin[i] == dial[9 - i] for i in 1..8)\n"
    )
    simulator, _ = prepared(model, 12)
    learner = Learner(simulator, simulator.blank([]), [(v,) for v in range(16)], 4, 0)
    for progress in np.linspace(0, 1, 50):
        learner.train(progress)
    assert {(i, 15 - i) for i in range(8)} <= set(learner.terms.scopes)
    optimum = planner.solve(model, horizon=12).summary["value"]
    assert simulator.returns(learner.terms, 2000, 1).mean() > 0.99 * optimum


def test_an_explorer_takes_only_legal_actions_and_repeats_some():
    rng = np.random.default_rng(0)
    explorer, episodes = Explorer(500, 0.02, rng), np.arange(500)
    q = np.where(rng.random((500, 50)) < 0.7, rng.random((500, 50)), -math.inf)
    q[0] = -math.inf
    actions = np.array([explorer.actions(q, episodes) for _ in range(40)])
    assert (actions[:, 0] == -1).all()
    assert (q[episodes, actions][:, 1:] > -math.inf).all()
    is_random = (actions != q.argmax(axis=1))[:, 1:]
    assert is_random[:, :100].mean() > 5 * is_random[:, -100:].mean() > 0
    assert (actions[1:] == actions[:-1])[:, 1:][is_random[1:]].mean() > 0.4


def test_a_state_with_millions_of_successors_stays_within_the_allowance():
    model = read(
        "state x[1..23]: bool = false\nfor i in 1..23: next x[i] ~ bernoulli(0.5)\naction a\n"
    )
    space = StateSpace(model, budget := Limits().budget)
    with pytest.raises(OutOfWork), allowance(budget, 1e4):
        space.expand(space.first[0])
    assert space.count < 1e5


@pytest.mark.parametrize("seed", range(12))
def test_taking_the_luck_out_keeps_the_mean(seed):
    mdp = random_local_model(seed)
    simulator = prepared(read(mdp.text), 3)[0]
    terms = simulator.blank([tuple(range(min(4, len(simulator.arities))))])
    terms.weights[:] = np.random.default_rng(seed).normal(size=terms.weights.shape)
    plain, steadied = simulator.returns(terms, 20_000, 1)
    luck = plain[plain > -math.inf] - steadied[plain > -math.inf]
    assert abs(luck.sum()) <= 4.5 * np.sqrt((luck**2).sum()) + 1e-6


def test_the_luck_stays_in_where_next_values_share_a_draw():
    text = (
        "state a: bool = false\nstate b: bool = false\nlet coin ~ bernoulli(0.5)\nnext a = coin\n"
    )
    simulator = prepared(read(f"{text}next b = coin\naction go\nreward a and b"), 3)[0]
    terms = simulator.blank([(0, 1)])
    terms.weights[:, 3] = 100
    assert simulator.returns(terms, 4000, 1).mean(axis=1) == pytest.approx([1, 1], abs=0.05)


PARITY = """state x[1..3]: bool = false
next x[i in 1..3] ~ bernoulli(0.5)
action wait
action flip { next x[1] = not x[1]; next x[2] = x[2]; next x[3] = x[3] }
action keep { next x[1] = x[1]; next x[2] = x[2]; next x[3] = x[3] }
reward count(x) % 2
horizon 6
"""


def test_a_network_and_rollouts_each_see_what_tables_miss():
    simulator = prepared(model := read(PARITY), 6)[0]
    optimum, blind = planner.solve(model).summary["value"], simulator.blank([()])
    assert simulator.returns(blind, 500, 1)[0].mean() < 0.6 * optimum
    assert (
        simulator.returns(replace(blind, rollouts=Rollouts(3, 12, 1)), 50, 1)[0].mean() == optimum
    )
    learner = NeuralLearner(simulator, blind, 0)
    for progress in np.linspace(0, 1, 150):
        learner.train(progress)
    assert simulator.returns(learner.terms, 500, 1)[0].mean() == optimum


def test_a_network_with_rollouts_is_stored_whole_and_decides_by_the_state_alone(run, quick):
    model = planner.load("sysadmin", n=6)
    solution = planner.solve(model, horizon=5, solver="anytime", observer=stopping_after(1))
    learner = NeuralLearner(simulator := prepared(model, 5)[0], simulator.blank([(0, 1)]), 0)
    for progress in (0, 0.5):
        learner.train(progress)
    stages = LearnedStages(replace(learner.terms, rollouts=Rollouts(3, 2, 2)), 5)
    planner.save_solution(replace(solution, policy=LearnedPolicy(stages)), "s")
    states, opened = all_rows([2] * 6), planner.load_solution("s")
    expected = LearnedValues(stages).at(states)
    assert len(set(expected)) > 20
    assert [opened.value_function.at([state])[0] for state in states] == pytest.approx(
        expected, 1e-4
    )


RING = "sysadmin", "--set", "n=12", "--horizon", 8, "--solver", "anytime"


@pytest.fixture
def quick(tune):
    tune(rounds, first_round=2e7)
    tune(schedule, pattern_sizes=(16,))
    tune(prices, sizes=[Size(16, 16, 4)])


def test_a_gap_ends_the_run_with_a_solution_that_every_command_takes(run, quick):
    summary = run.json("solve", *RING, "--gap", 0.06, "-o", "s")
    mean, stderr, _ = summary["estimate"].values()
    assert (summary["status"], summary["solver"]) == ("solved", "anytime")
    assert summary["upper"] - mean <= 0.0601 * mean
    assert abs(run.json("evaluate", "s")["value"] - mean) < 4 * stderr
    assert abs(run.json("simulate", "s")["mean"] - mean) < 0.03 * mean
    assert "(an estimate)  action reboot[3]" in run("query", "s", "up=true", "up[3]=false").stdout
    assert len(run.json("query", "s", "up=true", "--all-actions")["action_values"]) == 13
    run("export", "s", "-o", "policy.csv")
    run("plot", "s", "--at", "up=true", "--over", "up[1]", "-o", "value.png")
    again = run.json("solve", *RING, "--gap", 0.06, "--threads", 1, "-o", "t")
    assert (again["estimate"], again["upper"]) == (summary["estimate"], summary["upper"])
    solution = pickle.loads(pickle.dumps(planner.load_solution("s")))
    assert solution.action({"up": True, "up[3]": False}) == "reboot[3]"


def stopping_after(steps):
    def observer(progress):
        if progress.iteration == steps:
            raise KeyboardInterrupt

    return observer


def test_an_interrupted_run_has_a_policy_and_is_resumed(quick):
    model = planner.load("sysadmin", n=12)
    first = planner.solve(model, horizon=8, solver="anytime", observer=stopping_after(80))
    assert (first.summary["status"], first.summary["iterations"] > 0) == ("interrupted", True)
    second = planner.solve(model, resume=first, observer=stopping_after(5)).summary
    assert second["resumed_from"] == first.summary["iterations"]
    assert second["upper"] <= first.summary["upper"]
    assert second["value"] == pytest.approx(first.summary["value"], rel=0.05)


@pytest.mark.parametrize("horizon", [0, 1, 6, math.inf])
def test_a_small_model_ends_by_itself_with_its_optimum(horizon):
    model = planner.load("machine")
    exact, found = (planner.solve(model, horizon=horizon, solver=s) for s in ("auto", "anytime"))
    value = exact.summary["value"]
    assert (found.summary["lower"], found.summary["upper"]) == pytest.approx(
        (value, value), abs=1e-2
    )
    assert not horizon or planner.evaluate(found).summary["value"] == pytest.approx(value, rel=0.02)


def test_costs_have_their_own_sign():
    text = "state x: bool = true\naction a { cost 3 }\naction b { cost 2 }\nhorizon 4"
    summary = solve(text, solver="anytime").summary
    assert (summary["estimate"]["mean"], summary["lower"]) == pytest.approx((8, 8))


def test_exact_solving_goes_first_and_gives_way(tune, quick):
    assert planner.solve(planner.load("machine"), gap=0.1).summary["solver"] != "anytime"
    assert planner.solve(planner.load("machine"), time_limit=60).summary["solver"] != "anytime"
    tune(time_sharing, finite_backups=time_sharing.Share(total=1e-9))
    model = planner.load("sysadmin", n=40)
    summary = planner.solve(model, horizon=9, time_limit=600, observer=stopping_after(30)).summary
    assert summary["solver"] == "anytime"
    assert 0 < summary["estimate"]["mean"] < summary["upper"] < math.inf


def give_way_after(monkeypatch, backups):
    steps = ValueIteration.steps_on

    def stalling(self, states):
        yield from itertools.islice(steps(self, states), backups)
        raise OutOfTime

    monkeypatch.setattr(ValueIteration, "steps_on", stalling)


@pytest.mark.parametrize(("backups", "solver"), [(2, "anytime"), (40, "value-iteration")])
def test_what_exact_solving_had_proven_is_kept(monkeypatch, quick, backups, solver):
    model = planner.load("sysadmin", n=6)
    optimum = planner.solve(model, horizon=math.inf).summary["value"]
    alone = planner.solve(model, horizon=math.inf, observer=stopping_after(backups)).summary
    give_way_after(monkeypatch, backups)
    count = itertools.count(1)

    def observer(_):
        if next(count) == backups + 3:
            raise KeyboardInterrupt

    options = {"horizon": math.inf, "time_limit": 600, "observer": observer}
    summary = planner.solve(model, **options).summary
    assert summary["solver"] == solver
    assert alone["lower"] <= summary["lower"] <= optimum <= summary["upper"] <= alone["upper"]


def test_a_discounted_run_that_is_on_course_does_not_give_way(tune, monkeypatch):
    tune(time_sharing, finite_backups=time_sharing.Share(total=0.01))
    shares = []
    monkeypatch.setattr(Limits, "within", lambda _, seconds, work: shares.append(seconds) or work())
    solution = planner.solve(planner.load("sysadmin", n=4), horizon=math.inf, time_limit=600)
    renewed = [seconds for seconds in shares if 6 < seconds < 100]
    assert len(renewed) > solution.summary["iterations"] / 2 > 5


def test_a_run_that_gave_way_is_not_resumed_without_an_end(monkeypatch, quick):
    model = planner.load("sysadmin", n=4)
    with monkeypatch.context() as patch:
        give_way_after(patch, 0)
        first = planner.solve(model, horizon=5, time_limit=600, observer=stopping_after(3))
    with pytest.raises(InputError, match="needs a --time-limit"):
        planner.solve(model, resume=first)
    again = planner.solve(model, resume=first, solver="value-iteration").summary
    assert again["value"] == planner.solve(model, horizon=5).summary["value"]


def test_a_resumed_run_offers_nothing_worse_than_the_earlier_one(run, quick):
    model = planner.load("sysadmin", n=12)
    first = planner.solve(model, horizon=8, solver="anytime", observer=stopping_after(80))
    second = planner.solve(model, resume=first, observer=stopping_after(1)).summary
    assert second["upper"] <= first.summary["upper"]
    run("solve", *RING, "--gap", 10, "-o", "s")
    assert "anew" not in run("solve", *RING, "--gap", 5, "--resume", "-o", "s").stderr


COINS = """state up[1..4]: bool = false
next up[i in 1..4] ~ bernoulli(if up[i] then 0.5 else 0)
action wait
action set[i in 1..4] { next up[i] = true }
horizon 3
"""


@pytest.mark.parametrize("unit", [1e-200, 1, 1e199])
def test_the_size_of_the_rewards_does_not_matter(unit):
    summary = solve(f"{COINS}reward {unit} * count(up)", solver="anytime").summary
    figures = [summary["lower"], summary["upper"], summary["estimate"]["mean"]]
    assert np.array(figures) / unit == pytest.approx(2.5, rel=0.02)
    assert summary["estimate"]["stderr"] / unit < 1e-9  # as exact values cancel all luck


def test_minus_infinity_closes_a_gap_only_if_it_is_the_optimum():
    options = {"solver": "anytime", "gap": 0.01, "observer": stopping_after(500)}
    risky = solve(f"{COINS}reward if up[4]' then 1 else -inf", **options).summary
    assert (risky["status"], risky["estimate"]["mean"]) == ("solved", 3)
    lost = solve(f"{COINS}reward -inf", **options).summary
    assert (lost["status"], lost["upper"]) == ("solved", -math.inf)


def test_variables_with_one_value_take_no_room():
    text = f"{COINS}state c[1..70]: int[3, 3] = 3\nreward count(up) + c[1]"
    summary = solve(text, solver="anytime").summary
    assert (summary["lower"], summary["upper"]) == pytest.approx((11.5, 11.5))


def test_with_a_clock_each_decision_has_its_own_value(run, tune):
    tune(schedule, pattern_sizes=(2,))
    tune(prices, sizes=())
    text = "clock day\nstate on: bool = false\naction wait\naction buy { next on = true; cost 1.5 }"
    text += "\nreward on\nhorizon 4"
    solution = solve(text, solver="anytime", observer=stopping_after(30))
    assert solution.value({"on": True, "day": 4}) == 1
    assert [solution.action({"on": False, "day": day}) for day in (1, 4)] == ["buy", "wait"]
    planner.export(solution, "values.csv", what="value")
    assert "true,4,1.0" in Path("values.csv").read_text()


def test_a_fault_that_cannot_be_reached_does_not_stop_an_evaluation():
    text = "state n: int[0, 3] = 0\naction a { next n = if n == 3 then 4 else 1 - min(n, 1) }"
    solution = solve(f"{text}\nreward n\nhorizon 4", gap=1, solver="anytime", all_states=False)
    assert planner.evaluate(solution).summary["value"] == 2


def test_a_fault_that_an_episode_meets_is_refused():
    text = "state n: int[0, 3] = 0\naction a { next n = n + 1 }\nreward n"
    with pytest.raises(InputError, match="would be 4"):
        solve(text, horizon=9, solver="anytime", all_states=False)


@pytest.mark.parametrize(
    ("name", "options", "message"),
    [
        ("tiger", {"gap": 0.1}, "no observations"),
        ("robust_reservoir", {"gap": 0.1, "horizon": 2}, "finite variables"),
        ("machine", {"gap": -1}, "at least 0"),
        ("machine", {"gap": 0.1, "approx": 0.1}, "no other solver"),
    ],
)
def test_what_it_cannot_do_is_refused(name, options, message):
    with pytest.raises(InputError, match=message):
        planner.solve(planner.load(name), **options)


def test_a_run_that_is_meant_to_be_resumed_stays_exact(run, tune):
    tune(time_sharing, finite_backups=time_sharing.Share(total=1e-9))
    arguments = "sysadmin", "--set", "n=12", "--horizon", 4, "--time-limit", 600, "--resume"
    assert run.json("solve", *arguments)["solver"] == "value-iteration"


@pytest.mark.parametrize(("horizon", "expected"), [(math.inf, [6]), (3, [5.25, 3, 4.5])])
def test_the_values_of_a_plain_policy_count_the_later_steps(horizon, expected):
    text = "state on: bool = true\naction cheap { cost 3 }\naction dear { cost 4 }\ndiscount 0.5"
    solution = planner.solve(planner.parse(text), horizon=horizon, gap=0.01)
    values = [solution.value({"on": True}, k or None) for k in range(len(expected))]
    assert values == pytest.approx(expected, rel=1e-3)


def test_a_second_process_learns_while_exact_solving_stalls(monkeypatch, tune, quick):
    def stalling(*_):
        (child,) = set(psutil.Process().children()) - others
        child.wait()  # for the end of its rounds
        raise KeyboardInterrupt

    others = set(psutil.Process().children())
    steps = schedule.Schedule.steps
    monkeypatch.setattr(schedule.Schedule, "steps", lambda self: itertools.islice(steps(self), 40))
    monkeypatch.setattr(ValueIteration, "steps_on", stalling)
    tune(portfolio, small_model=0, least_memory=0)
    model = planner.load("sysadmin", n=6)
    summary = planner.solve(model, horizon=5, time_limit=600, threads=2).summary
    assert (summary["status"], summary["solver"]) == ("interrupted", "anytime")
    assert summary["estimate"]["mean"] < 1.05 * summary["upper"] < math.inf


def test_no_process_outlives_an_exact_answer(tune):
    tune(portfolio, small_model=0, least_memory=0)
    others = set(psutil.Process().children())
    summary = planner.solve(planner.load("machine"), time_limit=600, threads=2).summary
    assert (summary["status"], "estimate" in summary) == ("solved", False)
    assert set(psutil.Process().children()) == others


def test_one_process_does_all_where_no_second_one_can_start(monkeypatch, tune):
    def refusing():
        raise BlockingIOError

    monkeypatch.setattr("os.fork", refusing)
    tune(portfolio, small_model=0, least_memory=0)
    model = planner.load("machine")
    summary = planner.solve(model, time_limit=600, threads=2).summary
    assert summary["value"] == pytest.approx(planner.solve(model).summary["value"])


def test_slow_exact_solving_of_a_huge_model_names_the_time_limit(tune):
    tune(exact_turn, seconds_until_a_warning=0, seconds_in_reach=0)
    tune(portfolio, huge_model=10)
    with pytest.warns(ModelWarning, match="over 10.1 states; with --time-limit 60") as caught:
        planner.solve(planner.load("sysadmin", n=4), horizon=3, observer=lambda _: time.sleep(0.03))
    assert len(caught) == 1


def test_a_resumed_run_trains_the_earlier_tables_and_network(quick, monkeypatch):
    model = planner.load("sysadmin", n=12)
    first = planner.solve(model, horizon=8, solver="anytime", observer=stopping_after(30))
    simulator, structure = prepared(model, 8)
    tables = Learner(simulator, simulator.blank([]), structure.tuples(8), 8, 0)
    for progress in np.linspace(0, 1, 30):
        tables.train(progress)
    (both := NeuralLearner(simulator, tables.terms, 0)).train(0)
    policy = LearnedPolicy(LearnedStages(both.terms, 8))
    earlier, starts = replace(first, policy=policy), []

    def steps(self, _):
        starts.append((self._best_tables().weights, self.network))
        raise KeyboardInterrupt

    monkeypatch.setattr(rounds.Rounds, "steps", steps)
    planner.solve(model, resume=earlier, observer=stopping_after(50))
    ((weights, network),) = starts
    assert np.array_equal(weights, tables.terms.weights)
    assert network is both.terms.network
