"""Rolling policies out, evaluating them exactly, and the values of single actions."""

import math
from pathlib import Path

import pytest

import planner
from planner.mdp.lookahead import action_values
from tests.support import GENERATORS, gap, read, solve

SEEDS = range(900, 916)
each_kind = pytest.mark.parametrize("kind", ["language", "infinite_rewards", "modern"])


def policies(solution, mdp, horizon):
    return [{s: solution.action(mdp.named(s), k + 1) for s in mdp.states} for k in range(horizon)]


@each_kind
@pytest.mark.parametrize("seed", SEEDS)
def test_rollouts_earn_the_value(kind, seed):
    text, mdp = GENERATORS[kind](seed)
    solution, optimal = solve(text, horizon=4), mdp.optimal(4)[-1]
    start = None if mdp.initial else mdp.named(mdp.states[-1])
    expected = mdp.mean(optimal) if mdp.initial else optimal[mdp.states[-1]]
    outcome = planner.simulate(solution, episodes=4000, seed=seed, state=start)
    if expected > -math.inf:
        assert abs(outcome.mean - expected) <= 4.5 * outcome.stderr + 1e-9
        assert outcome.stderr < 1


@each_kind
@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("all_states", [False, True])
def test_an_approximate_policy_and_a_random_one_are_evaluated_exactly(kind, seed, all_states):
    text, mdp = GENERATORS[kind](seed)
    solution = solve(text, horizon=4, approx_step=0.3, backend="add")
    random = dict.fromkeys(mdp.states, 0.0)
    for _ in range(4):
        random = {s: sum(mdp.q(random, s, a) / len(m) for a in m) for s, m in mdp.moves.items()}
    solution.summary["solved_states"] = "all" if all_states else "reachable"
    for name, expected in [(None, mdp.earned(policies(solution, mdp, 4))), ("random", random)]:
        found = planner.evaluate(solution, name)
        states = (
            mdp.states
            if all_states or not mdp.initial
            else [s for s, p in mdp.initial.items() if p]
        )
        assert max(gap(found.value(mdp.named(s)), expected[s]) for s in states) < 1e-9


@each_kind
@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("name", ["add", "aadd", "xadd"])
def test_each_legal_action_gets_its_value(kind, seed, name):
    text, mdp = GENERATORS[kind](seed)
    solution, future = solve(text, horizon=3, backend=name), mdp.optimal(2)[-1]
    states = mdp.states[:: 1 + len(mdp.states) // 6]
    points = [solution.reader.state(mdp.named(s).items()) for s in states]
    for state, found in zip(states, action_values(solution, points, 3), strict=True):
        assert found.keys() == mdp.moves[state].keys()
        assert all(gap(q, mdp.q(future, state, action)) < 1e-9 for action, q in found.items())


@pytest.mark.parametrize("name", ["inventory", "reservoir", "rover", "navigation"])
def test_continuous_policies_earn_their_value(name):
    solution = planner.solve(planner.load(name), horizon=3)
    outcome = planner.simulate(solution, episodes=400, seed=1)
    slack = 4.5 * outcome.stderr + solution.summary["policy_loss_bound"] + 1e-7
    assert abs(outcome.mean - solution.summary["value"]) <= slack


def test_a_robust_policy_earns_at_least_its_value():
    solution = planner.solve(planner.load("robust_reservoir"), horizon=3)
    assert planner.simulate(solution, episodes=50).mean >= solution.summary["value"] - 1e-6


def test_an_infinite_horizon_is_rolled_out_until_the_rest_is_negligible():
    solution = planner.solve(read("state x: bool = true  action a  reward 1  discount 0.9"))
    assert planner.simulate(solution, episodes=2).mean == pytest.approx(10, abs=1e-6)


class TestCommands:
    @pytest.fixture(autouse=True)
    def shop(self, run):
        Path("shop.txt").write_text(
            "state stock: 0..3 = 0  action wait { next stock = min(3, stock + 1) }"
            "action sell { require stock > 0  next stock = 0  reward stock ^ 2 }"
        )
        run("solve", "shop.txt", "--horizon", 3)

    def test_simulate_gives_a_mean_and_a_trace(self, run):
        assert run.json("simulate", "shop.solution", "--episodes", 5) == {
            "mean": 4,
            "stderr": 0,
            "episodes": 5,
        }
        trace = run.json("simulate", "shop.solution", "stock=1", "--trace")["trace"]
        assert [(step["action"], step["reward"]) for step in trace] == [
            ("wait", 0),
            ("wait", 0),
            ("sell", 9),
        ]
        assert "estimate" in run("simulate", "shop.solution", "--trace").stdout

    def test_a_seed_repeats_a_run(self, run):
        run("solve", "machine", "--horizon", 10)
        means = [run.json("simulate", "machine.solution", "--seed", s)["mean"] for s in (1, 1, 2)]
        assert means[0] == means[1] != means[2]

    def test_evaluate_tells_the_loss(self, run):
        assert run.json("evaluate", "shop.solution", "--loss")["loss"] == 0
        facts = run.json("evaluate", "shop.solution", "--policy", "noop", "--loss")
        assert (facts["value"], facts["loss"]) == (0, 4)
        assert "sell is not legal, when stock=0" in run.error(
            "evaluate", "shop.solution", "--policy", "sell"
        )
        assert "did you mean 'wait'" in run.error("evaluate", "shop.solution", "--policy", "wiat")

    def test_query_lists_all_actions(self, run):
        answer = run.json("query", "shop.solution", "stock=2", "--all-actions")
        assert answer["action_values"] == {"wait": 9, "sell": 5}


def test_a_simulation_ends_with_its_last_episode(run):
    """The schedule of this discount has twenty million steps."""
    Path("m.txt").write_text(
        "state done: bool = false  action a { next done = true; reward 1 }  terminal done\n"
        "discount 0.999999"
    )
    run("solve", "m.txt")
    assert run.json("simulate", "m.solution") == {"mean": 1, "stderr": 0, "episodes": 1000}


def test_episodes_keep_their_numbers_as_others_end(run):
    Path("m.txt").write_text(
        "state done: bool = false  next done ~ bernoulli(0.5)  action a { reward 1 }\n"
        "action b { reward 1 }  terminal done  horizon 40"
    )
    run("solve", "m.txt")
    found = run.json("simulate", "m.solution", "--episodes", 4000, "--explore", 0.5, "-o", "t.csv")
    rows = [line.split(",") for line in Path("t.csv").read_text().splitlines()[1:]]
    assert [int(row[0]) for row in rows if row[-2] == "true"] == list(range(1, 4001))
    assert found["mean"] == pytest.approx(len(rows) / 4000)
    assert found["mean"] == pytest.approx(2, abs=4 * found["stderr"])


@pytest.mark.parametrize("episodes", [5, 500])
def test_episodes_with_equal_operands_share_a_result_and_others_do_not(episodes):
    text = """state x: 0..5 = 0  state y: 1..3 = 1  action wait
    next x ~ uniform(0..5)  next y ~ uniform(1..3)  reward y ^ x + x % y"""
    steps = planner.simulate(solve(text, horizon=3), episodes=episodes, records=True).records
    assert steps["reward"] == [y**x + x % y for x, y in zip(steps["x"], steps["y"], strict=True)]
