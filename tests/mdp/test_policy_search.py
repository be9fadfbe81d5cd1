"""Policy search, against brute force, closed forms, scipy's distributions and pyRDDLGym."""

import itertools
import math
import pickle
import time
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from scipy import stats

import planner
from planner.api.solvers import run
from planner.mdp import time_sharing
from planner.mdp.criteria import criterion_of
from planner.mdp.grid.ranges import interval_bounds
from planner.mdp.options import Options
from planner.mdp.policy_search import portfolio, schedule
from planner.mdp.policy_search.bounds import proven_bounds
from planner.mdp.policy_search.shapes import LINEAR, NETWORK, RANDOM, Shape
from planner.mdp.policy_search.simulator import Simulator
from planner.mdp.policy_search.solver import PolicySearch
from planner.mdp.solver import Task
from planner.mdp.time_sharing import Share
from planner.runtime.errors import InputError
from planner.runtime.limits import Limits
from planner.solution.rollouts import NoiseTrials
from planner.solution.searched import SampledValues
from tests.formats.test_rddl_numbers import problem
from tests.oracles.random_language import random_language_model
from tests.support import read

SHOP = """
state stock: real = 0
state price: {low, high} = low
let demand ~ normal(10, 2)
next price ~ categorical(low: 0.8, high: 0.2)
action wait { next stock = stock - demand }
action order(q: real[0, 60]) {
  require stock + q <= 50
  next stock = stock + q - demand
  cost 20 + (if price == low then 1 else 2) * q
}
cost 0.5 * max(stock', 0) + 6 * max(-stock', 0)
horizon 6
"""


def lamps(count, cpfs="on'(?l) = press(?l);", needs="", reward="sum_{?l : lamp} on(?l)", most=5):
    names = ", ".join(f"l{i}" for i in range(count))
    return f"""domain d {{
      types {{ lamp : object; }};
      pvariables {{
        on(lamp) : {{state-fluent, bool, default = false}};
        press(lamp) : {{action-fluent, bool, default = false}};
      }};
      cpfs {{ {cpfs} }};
      reward = {reward};
      {f"action-preconditions {{ {needs} }};" * bool(needs)}
    }}
    non-fluents f {{ domain = d; objects {{ lamp : {{{names}}}; }}; }}
    instance i {{ domain = d; non-fluents = f; max-nondef-actions = {most}; horizon = 4; discount = 1.0; }}
    """


def stop_after(steps):
    def observer(progress):
        if progress.iteration >= steps:
            raise KeyboardInterrupt

    return observer


def task_for(text, **options):
    model, settings = read(text), Options(solver="anytime", **options)
    return Task(model, criterion_of(model, settings), settings, Limits())


def searched(text, steps, **options):
    """Search for a counted number of steps, whether or not another solver could do better."""
    task = task_for(text, **options)
    return run(
        PolicySearch(task), task, {"reader_version": 2, "ranges_for": None}, stop_after(steps)
    )


def any_policies(text, seed, **options):
    """Solutions with policies of several shapes, whose weights are random."""
    solution, simulator = searched(text, 1, **options), Simulator(task_for(text, **options))
    rng = np.random.default_rng(seed)
    for shape in Shape(RANDOM), Shape(LINEAR), Shape(NETWORK, 3, has_noise=True):
        policy = simulator.policy(shape, rng.normal(size=len(simulator.family(shape).terms)))
        rollouts = NoiseTrials(6, 1, 2, 2, (0.0, 0.5)) if shape.has_noise else None
        policy = replace(policy, rollouts=rollouts)
        yield replace(solution, policy=policy, value_function=SampledValues(policy))


@pytest.mark.parametrize("seed", range(14))
def test_a_policy_is_legal_everywhere_and_earns_what_brute_force_says(seed):
    text, mdp = random_language_model(seed)
    for solution in any_policies(text, seed, horizon=3):
        states = {name: [state[i] for state in mdp.states] for i, name in enumerate(mdp.names)}
        rules = [dict(zip(mdp.states, solution.action(states, k), strict=True)) for k in (1, 2, 3)]
        for rule, state in itertools.product(rules, mdp.states):
            assert rule[state] in (mdp.moves[state] or [None])
        start, earned = mdp.states[seed % len(mdp.states)], mdp.earned(rules)
        outcome = planner.simulate(solution, episodes=800, state=mdp.named(start))
        assert abs(outcome.mean - earned[start]) <= 4.5 * outcome.stderr + 1e-9


@pytest.mark.parametrize("seed", range(10))
def test_pyrddlgym_accepts_every_action_and_pays_the_same(seed):
    pytest.importorskip("pyRDDLGym")
    from planner.gym import Agent
    from tests.oracles.random_rddl import COIN, environment, random_problem, searched_value

    text = random_problem(seed).replace(COIN[1], "coin = x > y;")
    if searched_value(random_problem(seed)) == -math.inf:
        pytest.skip("no action is legal")
    env = environment(text, enforce_action_constraints=True)
    for solution in any_policies(text, seed):
        assert Agent(solution).evaluate(env)["mean"] == planner.simulate(solution, episodes=1).mean


COUNT = "(sum_{?l : lamp} press(?l))"
CONSTRAINTS = {
    "exactly three": (f"{COUNT} == 3;", lambda on, pressed: len(pressed) == 3),
    "two or five": (f"{COUNT} == 2 | {COUNT} == 5;", lambda on, pressed: len(pressed) in (2, 5)),
    "those that are on, and one more": (
        f"forall_{{?l : lamp}} [on(?l) => press(?l)]; {COUNT} == 1 + (sum_{{?l : lamp}} on(?l));",
        lambda on, pressed: on < pressed and len(pressed) == len(on) + 1,
    ),
    "some, but none that is on": (
        "forall_{?l : lamp} [press(?l) => ~on(?l)]; exists_{?l : lamp} press(?l);",
        lambda on, pressed: 0 < len(pressed) <= 5 and not on & pressed,
    ),
}


@pytest.mark.parametrize("name", CONSTRAINTS)
def test_joint_actions_are_repaired_where_doing_nothing_is_illegal(name):
    needs, is_legal = CONSTRAINTS[name]
    for solution in any_policies(lamps(40, needs=needs), 0):
        for step in planner.simulate(solution, episodes=1).trace:
            on = {name[3:-1] for name, is_on in step.state.items() if is_on}
            assert is_legal(on, {each[6:-1] for each in step.action.split(",")})


def test_real_parameters_are_repaired_to_meet_joint_constraints():
    text = """
    state x: real = 1
    action mix(a: real[0, 5], b: real[0, 5], c: real) {
      require a + b + c == x and a * b <= 1 and c >= 0.25
      next x ~ uniform(0.5, 9)
    }
    horizon 8
    """
    for solution in any_policies(text, 0):
        steps = planner.simulate(solution, episodes=20, records=True).records
        x, a, b, c = (np.array(steps[name]) for name in "xabc")
        assert len(x) == 160
        assert abs(a + b + c - x).max() <= 1e-9
        assert ((a * b <= 1) & (c >= 0.25) & (a >= 0) & (b >= 0)).all()


DRAWS = {
    "Normal(1, 4)": stats.norm(1, 2),
    "Uniform(-1, 3)": stats.uniform(-1, 4),
    "Exponential(2)": stats.expon(scale=2),
    "Weibull(1.5, 2)": stats.weibull_min(1.5, scale=2),
    "Gamma(0.7, 2)": stats.gamma(0.7, scale=2),
    "ChiSquare(3)": stats.chi2(3),
    "Student(3)": stats.t(3),
    "Beta(2, 5)": stats.beta(2, 5),
    "Pareto(3, 2)": stats.lomax(3, scale=2),
    "Gumbel(1, 2)": stats.gumbel_r(1, 2),
    "Laplace(1, 2)": stats.laplace(1, 2),
    "Cauchy(1, 2)": stats.cauchy(1, 2),
    "Gompertz(2, 4)": stats.gompertz(2, scale=1 / 4),
    "Kumaraswamy(1, 3)": stats.beta(1, 3),
    "lognormal(0.5, 0.3)": stats.lognorm(0.3, scale=math.exp(0.5)),
    "triangular(0, 1, 4)": stats.triang(0.25, 0, 4),
    "density(2 * t for t in real[0, 1])": stats.beta(2, 1),
}


@pytest.mark.parametrize("draw", DRAWS)
def test_real_draws_follow_their_distributions(draw):
    text = f"state y: real = 0\naction go {{ next y ~ {draw} }}\nreward y'\nhorizon 1"
    if draw[0].isupper():
        text = problem("y|go", f"y' = {draw};", "y'", horizon=1)
    simulator = Simulator(task_for(text))
    sample = simulator.returns(simulator.policy(Shape(RANDOM)), 20_000, 1)
    assert stats.kstest(sample, DRAWS[draw].cdf).pvalue > 1e-4


def test_cholesky_factors_a_matrix_of_fluents():
    matrix = np.array([[4.0, 2, -1], [2, 5, 1], [-1, 1, 6]])
    pairs = list(itertools.product(enumerate(["@low", "@mid", "@high"]), repeat=2))
    text = problem(
        "M(grade, grade) : {non-fluent, real};|f(grade, grade) : {state-fluent, real, default = 0.0};|go",
        "f'(?a, ?b) = cholesky[row=?a, col=?b][M(?a, ?b) + f(?a, ?b)];",
        "0",
        facts=" ".join(f"M({a}, {b}) = {matrix[i, j]};" for (i, a), (j, b) in pairs),
    )
    state = planner.simulate(searched(text, 1), episodes=1).trace[1].state
    assert list(state.values()) == pytest.approx(np.linalg.cholesky(matrix).ravel())


def test_it_finds_the_regulator_of_a_linear_system():
    text = """
    state x: real = 3
    let noise ~ normal(0, 0.5)
    action push(u: real) { next x = 1.1 * x + u + noise; cost x * x + u * u }
    discount 0.7
    """
    p = 0.0
    for _ in range(200):  # Riccati's equation
        p = 1 + 0.7 * 1.21 * p - (0.7 * 1.1 * p) ** 2 / (1 + 0.7 * p)
    optimal = 9 * p + 0.25 * p * 0.7 / 0.3
    summary = planner.solve(read(text), solver="anytime", observer=stop_after(25)).summary
    mean, stderr, _ = summary["estimate"].values()
    assert (summary["solver"], summary["status"]) == ("policy-search", "interrupted")
    assert optimal - 4 * stderr <= mean <= 1.03 * optimal + 4 * stderr
    assert summary["lower"] <= optimal <= summary["upper"]


def test_a_car_swings_out_of_a_valley_though_only_the_top_pays():
    text = """
    state x: real = -0.5
    state v: real = 0
    action push(u: real[-1, 1]) {
      next v = v + 0.001 * u - 0.0025 * cos(3 * x)
      next x = x + v'
      reward 10 * (x' > 0.5) - 0.01 * u * u
    }
    terminal x > 0.5
    horizon 200
    """
    assert searched(text, 12).summary["estimate"]["mean"] > 8


def test_too_many_joint_actions_are_searched_under_a_limit_and_else_refused(run, monkeypatch):
    monkeypatch.setattr("planner.formats.rddl.actions.MOST_JOINT_ACTIONS", 100)
    Path("p.rddl").write_text(lamps(60))
    assert "--time-limit" in run.error("solve", "p.rddl")
    assert "very many actions" in run("check", "p.rddl").stdout
    solution = planner.solve(planner.load("p.rddl"), solver="anytime", observer=stop_after(3))
    assert solution.summary["estimate"]["mean"] == 15
    planner.save_solution(solution, "s")
    answer = run.json("query", "s", "on=false")
    assert (answer["value"], answer["action"].count("press"), len(answer)) == (15, 5, 2)
    assert run.json("simulate", "s")["mean"] == 15
    states = {"on": [False, True]}
    assert [name.count("press") for name in solution.action(states)] == [5, 5]
    assert sum(planner.query(solution, states).parameters.values()).tolist() == [5, 5]


def test_integers_with_no_bound_are_searched():
    text = problem(
        "x|n", "x' = 3 * x + n;", "-abs[x' - 7] * (x < 100)", needs="n >= -20;", horizon=30
    )
    with pytest.raises(InputError, match="--time-limit"):
        planner.solve(read(text))
    solution = planner.solve(read(text), solver="anytime", observer=stop_after(12))
    assert solution.summary["estimate"]["mean"] > 30 * -7
    assert solution.action({"x": 10**9}).startswith(("n=", "noop"))


def test_a_policy_acts_on_what_it_has_observed():
    seen = "b|go|o : {observ-fluent, real};"
    text = problem(seen, "b' = Bernoulli(0.5); o = Normal(2 * b', 1);", "go == b", horizon=5)
    solution = planner.solve(read(text), solver="anytime", observer=stop_after(10))
    mean, stderr, _ = solution.summary["estimate"].values()
    best = 1 + 4 * stats.norm.cdf(1)
    assert 0.95 * best - 4 * stderr < mean < best + 4 * stderr
    pytest.importorskip("pyRDDLGym")
    from planner.gym import Agent
    from tests.oracles.random_rddl import environment

    assert Agent(solution).evaluate(environment(text), episodes=150, seed=0)["mean"] > 0.9 * best


def test_rollouts_improve_a_policy_that_does_nothing():
    simulator = Simulator(
        task_for(lamps(8, "on'(?l) = on(?l) | (press(?l) ^ Bernoulli(0.8));", most=1))
    )
    idle = simulator.policy(Shape(LINEAR, has_noise=True))
    improved = replace(idle, rollouts=NoiseTrials(24, 2, 2, 4, (0.0,)))
    assert not simulator.returns(idle, 10, 1).any()
    returns = simulator.returns(improved, 200, 1)
    assert returns.mean() == pytest.approx(0.8 * (1 + 2 + 3), abs=0.5)  # not 6, by foresight


def test_a_policy_with_rollouts_is_saved_and_resumed(tmp_path, tune):
    tune(schedule, first_trial=0, first_episodes=16, least_turn=0, turn=0, trial_episodes=1)
    weights = " + ".join(
        f"{(-2) ** (i % 3)} * (on(l{i}) <=> press(l{(i + 1) % 12}))" for i in range(12)
    )
    first = searched(text := lamps(12, reward=weights), 12)
    assert "rollouts" in first.summary["backend_reason"]
    planner.save_solution(first, tmp_path / "s")
    opened = planner.load_solution(tmp_path / "s")
    assert planner.simulate(opened, episodes=1).mean == first.summary["value"]
    later = planner.solve(read(text), resume=opened, time_limit=600, observer=stop_after(1))
    assert later.summary["value"] == first.summary["value"]


def test_a_solution_is_saved_queried_simulated_and_resumed(run, tune):
    tune(schedule, first_trial=1e8)
    Path("shop.txt").write_text(SHOP)
    assert "--time-limit" in run.error("solve", "shop.txt")
    first = planner.solve(read(SHOP), solver="anytime", observer=stop_after(5))
    planner.save_solution(first, "s")
    state = {"stock": -3.5, "price": "low"}
    for copy in planner.load_solution("s"), pickle.loads(pickle.dumps(first)):
        assert copy.parameters(state) == first.parameters(state)
    answer = run.json("query", "s", "stock=-3.5", "price=low")
    assert (answer["action"], answer["parameters"]) == ("order", first.parameters(state))
    mean, stderr, _ = first.summary["estimate"].values()
    outcome = run.json("simulate", "s", "--seed", 5, "-o", "steps.csv", "--episodes", 200)
    assert abs(outcome["mean"] - mean) < 4 * math.hypot(stderr, outcome["stderr"])
    assert len(Path("steps.csv").read_text().splitlines()) == 1 + 6 * 200
    for command in ["evaluate"], ["explain"], ["export", "-o", "p.dot"], ["report", "-o", "p.html"]:
        assert "found by simulation" in run.error(command[0], "s", *command[1:])

    with pytest.raises(InputError, match="has no end; give a --time-limit"):
        planner.solve(read(SHOP), resume=first, observer=stop_after(1))
    later = planner.solve(
        read(SHOP), resume=planner.load_solution("s"), time_limit=600, observer=stop_after(1)
    )
    assert later.summary["resumed_from"] == first.summary["iterations"] > 0
    assert later.parameters(state) == first.parameters(state)
    cut = planner.solve(read(SHOP), resume=first, time_limit=1e-9)
    assert cut.parameters(state) == first.parameters(state)


def test_the_result_does_not_depend_on_the_threads():
    one, two = (searched(SHOP, 4, threads=count).summary["estimate"] for count in (1, 2))
    assert one == two


def test_a_time_limit_leaves_an_exact_model_exact_and_searches_the_others(tune):
    exact = SHOP.replace("let demand ~ normal(10, 2)", "let demand = 10").replace("6\n", "2\n")
    assert planner.solve(read(exact), time_limit=600).summary["status"] == "solved"
    wide = SHOP + "".join(
        f"state y{i}: real = 0\nnext y{i} = sin(stock) * y{i}\n" for i in range(9)
    )
    wide += "cost " + " + ".join(f"y{i}" for i in range(9))
    summary = planner.solve(read(wide), time_limit=600, observer=stop_after(2)).summary
    assert summary["solver"] == "policy-search"


def test_a_grid_whose_bounds_stay_wide_gives_way(tune):
    text = "state x: real[0, 9] = 1\naction go(u: real[0, 3]) { next x = u * u; reward sin(x + u) }"
    exact = planner.solve(read(text + "\nhorizon 1"), time_limit=600).summary
    assert (exact["backend"], exact["value"]) == ("grid", pytest.approx(1, abs=1e-4))
    tune(portfolio, long_horizon=1, long_grid_share=1e-4, narrow_gap=0)
    stop = stop_after(4)

    def observer(progress):
        if "estimate" in progress.describe():
            stop(progress)

    summary = planner.solve(read(text + "\nhorizon 60"), time_limit=600, observer=observer).summary
    assert summary["solver"] == "policy-search"
    assert 0 < summary["estimate"]["mean"] <= summary["upper"]


def test_a_run_ends_once_a_certain_policy_earns_the_bound():
    text = "state x: real = 0\naction go(u: real[0, 9]) { next x = sin(u); reward x' > 0.5 }\nhorizon 3"
    for options in {"solver": "anytime"}, {"gap": 0.1}:
        summary = planner.solve(read(text), **options).summary
        assert (summary["status"], summary["value"]) == ("solved", 3)


def test_a_solver_that_stalls_gives_way(tune, monkeypatch):
    def never(_):
        time.sleep(60)
        yield

    tune(time_sharing, finite_solver=Share(total=0))
    monkeypatch.setattr("planner.mdp.anytime.portfolio.AnytimePortfolio.steps", never)
    solution = planner.solve(read(lamps(3)), time_limit=600, observer=stop_after(3))
    assert (solution.summary["solver"], solution.summary["value"]) == ("policy-search", 9)


@pytest.mark.parametrize(
    ("text", "limit", "solver"),
    [
        (lamps(3), 2.9, "value-iteration"),
        (
            problem("b|go|o : {observ-fluent, bool};", "b' = Bernoulli(0.5); o = b';", "go == b"),
            7,
            "heuristic-search",
        ),
    ],
)
def test_a_slow_start_is_awaited_under_a_short_limit(text, limit, solver, tune, monkeypatch):
    shares = []
    beliefs = time_sharing.TUNING.first_belief_step._replace(total=1e-9)
    tune(time_sharing, finite_solver=Share(total=1e-9), first_belief_step=beliefs)
    monkeypatch.setattr(Limits, "within", lambda _, seconds, work: shares.append(seconds) or work())
    summary = planner.solve(read(text), time_limit=limit).summary
    assert (summary["solver"], summary["status"]) == (solver, "solved")
    assert min(shares) > 0.1


def test_a_property_is_never_left_to_the_search(tmp_path):
    text = "mdp\nmodule m\n x: [0..3];\n [] x < 3 -> 0.5: (x' = x + 1) + 0.5: true;\nendmodule"
    (path := tmp_path / "m.prism").write_text(text)
    model, options = planner.load(path, property="Pmax=? [F<=5 x=2]"), Options(time_limit=60)
    task = Task(model, criterion_of(model, Options(horizon=5)), options, Limits(60))
    assert not portfolio.SearchPortfolio.supports(task)


def test_a_finite_model_with_observations_is_searched_if_that_is_asked():
    exact = planner.solve(planner.load("tiger"), horizon=4).summary["value"]
    found = planner.solve(
        planner.load("tiger"), horizon=4, solver="anytime", observer=stop_after(6)
    )
    mean, stderr, _ = found.summary["estimate"].values()
    assert found.summary["solver"] == "policy-search"
    assert -4 - 4 * stderr <= mean <= exact + 4 * stderr  # listening costs 1


@pytest.mark.parametrize(("paid", "value"), [("reward", 1), ("cost", -1)])
def test_the_bounds_allow_for_an_episode_that_has_ended(paid, value):
    text = (
        f"state x: real = 0\naction go {{ next x = x + 1; {paid} 1 }}\nterminal x == 1\nhorizon 5"
    )
    model, criterion, *_ = task_for(text)
    low, high = interval_bounds(model, criterion)
    assert low <= value <= high


@pytest.mark.parametrize(
    ("line", "is_proven"),
    [
        ("next x = x + 3 * u", True),
        ("next x = x + 4 * u", False),
        ("next x = x + u; reward 0 * u + min(0, 1 / (x + 1))", True),
        ("next x = x + u; reward min(0, sqrt(1 - x))", False),
        ("next x = x + u; require u <= 2 - x", True),
        ("next x = x + u; require u <= 1 - x * x", False),
        ("next x = x + u; next b ~ bernoulli(x / 2)", True),
        ("next x = x + u; next b ~ bernoulli(x)", False),
    ],
)
def test_bounds_are_given_only_where_faults_are_ruled_out(line, is_proven):
    text = "state x: real[0, 9] = 0\nstate b: bool = false\nreward 1\nhorizon 3\n"
    model, criterion, *_ = task_for(f"{text}action go(u: real[0, 1]) {{ {line} }}")
    expected = (3, 3) if is_proven else (-math.inf, math.inf)
    assert proven_bounds(model, criterion) == pytest.approx(expected)


def test_a_few_lucky_episodes_do_not_meet_a_gap():
    text = "state x: real = 1\nlet b ~ bernoulli(0.002)\nhorizon 1\n"
    text += "action go(u: real[0, 1]) { next x = sin(x); reward 1 - 1000 * b }"
    summary = planner.solve(read(text), gap=0.01, solver="anytime", observer=stop_after(2)).summary
    mean, stderr, _ = summary["estimate"].values()
    assert summary["status"] == "interrupted"
    assert abs(mean + 1) < 4 * stderr


def test_a_fault_in_a_branch_that_is_not_taken_does_not_count():
    text = """state x: real = 0
    action go(u: real[0, 1]) {
      reward (if x > 0 then log(x) else 1) + (x == 0 or 1 / x > 2) + (x < 0 and sqrt(x - 1) > u)
    }
    horizon 2
    """
    assert searched(text, 2).summary["estimate"]["mean"] == 4


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("next n = n + 1", r"test.txt:5:\d+: n' would be 3, outside int\[0, 2\], when n=2"),
        ("next x = x + 4", r"x' would be 13.0, outside real\[0, 9\]"),
        ("next x = 1 / (x - 1)", "division by zero, when x=1"),
        ("next x = min(1 / (x - 1), 3)", "division by zero, when x=1"),
        ("next n = 2 % n", "division by zero, when n=0"),
        ("reward 1 / (x - 1)", "division by zero, when x=1"),
        ("reward max(sqrt(-x), 0)", r"sqrt\(-1.0\) is undefined"),
        ("reward log(x - 1) > 0", r"log\(0.0\) is undefined"),
        ("require not (sqrt(-x) > u)", r"sqrt\(-1.0\) is undefined"),
        ("next b ~ bernoulli(2 * x)", r"a probability of b' is 2, outside \[0, 1\]"),
        ("require x < 1 or u > 2", "no legal action was found, when x=1"),
    ],
)
def test_a_fault_that_an_episode_meets_is_refused(line, cause):
    text = f"""state x: real[0, 9] = 1
    state n: int[0, 2] = 0
    state b: bool = false
    action go(u: real[0, 1]) {{
      {line}
    }}
    horizon 5
    """
    with pytest.raises(InputError, match=cause):
        searched(text, 2)


def test_a_search_over_beliefs_that_makes_no_step_gives_way(monkeypatch, tune):
    def stalling(self):
        time.sleep(60)
        yield

    monkeypatch.setattr("planner.pomdp.solver.Hsvi.steps", stalling)
    tune(time_sharing, first_belief_step=Share(total=1e-4))
    solution = planner.solve(
        planner.load("tiger"), horizon=3, time_limit=600, observer=stop_after(3)
    )
    assert (solution.summary["solver"], solution.policy.is_empty) == ("policy-search", False)
