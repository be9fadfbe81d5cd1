"""Random POMDPs in both published formats, against an exact solver."""

import math
import xml.etree.ElementTree as ET

import numpy as np
import pytest

import planner
from planner.formats.pomdp import expected
from planner.mdp.criteria import criterion_of
from planner.mdp.options import Options
from planner.pomdp import portfolio
from planner.pomdp.backends import choose_engine
from planner.pomdp.listed import blocks
from planner.pomdp.listed.augmented import AugmentedBound
from planner.runtime.errors import InputError
from planner.runtime.limits import Limits
from tests.oracles.random_pomdp import RandomPomdp
from tests.oracles.random_pomdp_files import RandomTables
from tests.support import WRITERS

KINDS = ["rewards", "costs", "hidden", "visible"]
SEEN_AT_START = 1  # a seed whose first value of x is random


@pytest.fixture(autouse=True)
def _as_if_large(tune):
    tune(blocks, few_states=0)
    tune(portfolio, head_start=0, least_share=0.5)


def example(seed, kind, discount=0.9):
    tables = RandomTables(seed, kind == "visible", discount)
    is_flat = kind in ("rewards", "costs")
    return tables, planner.parse(tables.cassandra(kind == "costs") if is_flat else tables.pomdpx())


def in_rewards(summary):
    ends = summary["lower"], summary["upper"]
    return (-ends[1], -ends[0]) if summary["sense"] == "minimize" else ends


def augmented_uppers(model, horizon, rounds, threads=1):
    options = Options(horizon=horizon)
    engine, _ = choose_engine(model, criterion_of(model, options), options, Limits().budget)
    starts = [(start.chance, start.belief) for start in engine.starts]
    bound = AugmentedBound(engine, starts, horizon, threads)
    for number in range(rounds):
        bound.round(engine.scale if number < rounds // 3 else 0)  # at first, points are trimmed
        yield np.dot(bound.uppers, [chance for chance, _ in starts]) + engine.slack


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("seed", range(5))
def test_a_finite_horizon_brackets_the_belief_tree(seed, kind):
    tables, model = example(seed, kind, discount=[1, 0.9][seed % 2])
    solution, optimal = planner.solve(model, horizon=4, tolerance=1e-8), tables.optimal(4)
    lower, upper = in_rewards(solution.summary)
    assert lower <= optimal <= upper <= lower + 1e-8
    assert lower <= tables.earned(solution.policy) <= upper


@pytest.mark.parametrize("seed", range(3))
def test_rewards_that_are_replaced_by_their_means_keep_the_value(seed, tune):
    tune(expected, most_children=0)
    tables, model = example(seed, "rewards")
    assert model.reward.expression.reads.isdisjoint(model.dynamics)
    summary = planner.solve(model, horizon=3).summary
    assert summary["value"] == pytest.approx(tables.optimal(3), abs=1e-6)


@pytest.mark.parametrize("kind", ["rewards", "visible"])
@pytest.mark.parametrize("seed", range(5, 9))
def test_an_infinite_horizon_is_within_the_tail_of_the_tree(seed, kind):
    tables, model = example(seed, kind, discount=0.2)
    solution = planner.solve(model, tolerance=1e-5)
    near, (lower, upper) = tables.optimal(4), in_rewards(solution.summary)
    least, most = 0.2**4 / 0.8 * np.array([tables.rewards.min(), tables.rewards.max()])
    assert near + least <= upper <= lower + 1e-5 <= near + most + 1e-5
    assert lower <= tables.earned(solution.policy) <= upper


@pytest.mark.parametrize("kind", ["hidden", "visible"])
@pytest.mark.parametrize("seed", range(4))
def test_the_augmented_pomdp_alone_falls_to_the_optimum_and_no_further(seed, kind):
    tables, model = example(seed, kind)
    uppers, optimal = list(augmented_uppers(model, 4, 45)), tables.optimal(4)
    assert uppers == sorted(uppers, reverse=True)
    assert optimal <= uppers[-1] <= optimal + 0.05 * (uppers[0] - optimal) + 1e-9


@pytest.mark.parametrize("seed", range(4))
def test_the_augmented_pomdp_allows_for_illegal_actions_and_terminal_states(seed):
    pomdp = RandomPomdp(seed)
    uppers = list(augmented_uppers(planner.parse(pomdp.text()), 4, 30))
    optimal = pomdp.optimal(pomdp.start, 4, pomdp.discount)
    assert optimal <= uppers[-1] <= optimal + 0.05 * (uppers[0] - optimal) + 1e-9


@pytest.mark.parametrize("seed", range(4))
def test_the_informed_bound_is_that_of_the_textbook(seed):
    """The state moves within a band, so many observations never follow the same state."""
    random, size = np.random.default_rng(seed), 12
    band = sum(np.eye(size, k=k) for k in (0, 1))
    moves, sensors = (x / x.sum(2, keepdims=True) for x in random.random((2, 2, size, size)) * band)
    rewards = random.normal(size=(2, size))
    lines = [f"discount: 1 states: {size} actions: 2 observations: {size}"]
    for a in range(2):
        lines += [f"T: {a}", *moves[a].ravel(), f"O: {a}", *sensors[a].ravel()]
        lines += [f"R: {a} : {s} : * : * {x}" for s, x in enumerate(rewards[a])]
    model, options = planner.parse(" ".join(map(str, lines))), Options(horizon=3)
    engine, _ = choose_engine(model, criterion_of(model, options), options, Limits().budget)
    bounds = rewards
    for _ in range(2):
        bounds = rewards + np.einsum("ast,ato,bt->asob", moves, sensors, bounds).max(3).sum(2)
    assert np.array(engine.action_bounds(3)) == pytest.approx(bounds)


def test_the_augmented_pomdp_takes_a_model_in_which_nothing_pays():
    text = "discount: 0.5 states: 2 actions: 1 observations: 1 T: * uniform O: * uniform"
    assert list(augmented_uppers(planner.parse(text), math.inf, 3)) == [0, 0, 0]


def test_the_augmented_pomdp_stays_above_what_a_policy_earns_with_any_number_of_threads():
    tables, model = example(2, "hidden")
    one, two = (list(augmented_uppers(model, math.inf, 30, threads)) for threads in (1, 2))
    earned = tables.earned(planner.solve(model, tolerance=0.02).policy)
    assert one == two
    assert earned <= one[-1] < one[0]


@pytest.mark.parametrize("replan", [False, True])
@pytest.mark.parametrize("kind", ["costs", "visible"])
def test_a_saved_policy_earns_its_value(kind, replan, tmp_path):
    _, model = example(SEEN_AT_START, kind)
    planner.save_solution(planner.solve(model, horizon=4), tmp_path)
    solution = planner.load_solution(tmp_path)
    outcome = planner.simulate(solution, episodes=4000, replan=replan, beliefs=True)
    assert abs(outcome.mean - solution.summary["value"]) <= 4 * outcome.stderr


def test_an_agent_starts_from_what_it_sees_and_earns_the_value_in_an_environment():
    tables, model = example(SEEN_AT_START, "visible")
    solution = planner.solve(model, horizon=3)
    with pytest.raises(InputError, match="sees part of the initial state, so give it, as in x0=s"):
        _ = planner.agent(solution).action
    first = {x: planner.agent(solution, {"x0": f"s{x}"}) for x in np.flatnonzero(tables.first_x)}
    mean = sum(tables.first_x[x] * agent.value for x, agent in first.items())
    assert len(first) > 1
    assert mean == pytest.approx(tables.optimal(3), abs=1e-6)
    environment, totals = planner.to_gym(model, 3), []
    for seed in range(200):
        (_, x), _ = environment.reset(seed=seed)
        assert environment.observed == {"x0": f"s{x}"}
        agent, total = first[x], 0
        for step in range(3):
            (o, x), reward, *_ = environment.step(environment.action_names.index(agent.action))
            assert environment.observed == {"o": f"o{o}", "x1": f"s{x}"}
            agent = agent.after(agent.action, environment.observed)
            total += 0.9**step * reward
        totals.append(total)
    assert abs(np.mean(totals) - mean) <= 4 * np.std(totals) / 200**0.5


@pytest.mark.parametrize("kind", ["hidden", "visible"])
def test_the_vectors_of_a_policy_file_are_those_of_plans(kind, tmp_path):
    tables, model = example(SEEN_AT_START, kind, discount=0.5)
    solution = planner.solve(model, tolerance=1e-3)
    planner.export(solution, tmp_path / "out.policy")
    (element,) = ET.parse(tmp_path / "out.policy").getroot()
    length = tables.ny if tables.is_visible else tables.size
    assert [int(element.get(key)) for key in ("vectorLength", "numVectors")] == [
        length,
        len(element),
    ]
    assert int(element.get("numObsValue")) * length == tables.size

    def best(belief):
        """The value and the action of the best vector."""
        x = np.flatnonzero(belief)[0] // length
        own = (vector for vector in element if int(vector.get("obsValue")) == x)
        chances = belief[x * length : (x + 1) * length]
        return max((chances @ np.array(v.text.split(), float), int(v.get("action"))) for v in own)

    views = [view for view in tables.views(tables.start) if view.any()]
    lower, upper = in_rewards(solution.summary)
    assert lower <= sum(best(view)[0] for view in views) <= upper
    for view in views:
        value, a = best(view)
        parts = [part for o in tables.O[a].T for part in tables.views(view @ tables.T[a] * o)]
        future = sum(best(part)[0] for part in parts if part.any())
        assert view @ tables.rewards[a] + 0.5 * future >= value - 1e-9


@pytest.mark.parametrize("suffix", ["pomdp", "pomdpx", "txt", "spudd"])
@pytest.mark.parametrize("kind", ["rewards", "hidden"])
def test_converting_keeps_the_value(kind, suffix, recwarn):
    tables, model = example(3, kind)
    summary = planner.solve(planner.parse(WRITERS[suffix](model)), horizon=3).summary
    assert summary["value"] == pytest.approx(tables.optimal(3), abs=1e-6)


@pytest.mark.parametrize("suffix", ["pomdp", "pomdpx"])
@pytest.mark.parametrize("seed", range(23, 27))
def test_observations_of_draws_and_of_the_last_state_are_written_as_part_of_the_state(seed, suffix):
    pomdp = RandomPomdp(seed)
    for action in pomdp.actions:
        action["illegal"] = None
    converted = planner.parse(WRITERS[suffix](planner.parse(pomdp.text())))
    value = planner.solve(converted, horizon=3).summary["value"]
    assert value == pytest.approx(pomdp.optimal(pomdp.start, 3, pomdp.discount), abs=1e-6)


def test_only_pomdpx_says_what_is_seen_at_the_start(tmp_path):
    tables, model = example(SEEN_AT_START, "visible")
    planner.convert(model, tmp_path / "copy.pomdpx")
    summary = planner.solve(planner.load(tmp_path / "copy.pomdpx"), horizon=3).summary
    assert summary["value"] == pytest.approx(tables.optimal(3), abs=1e-6)
    for suffix in ("pomdp", "txt"):
        with pytest.raises(InputError, match="sees the random first value of x0"):
            planner.convert(model, tmp_path / f"copy.{suffix}")
    with pytest.raises(InputError, match="leave out --backend"):
        planner.solve(model, backend="add")


@pytest.mark.parametrize("has_rules", [False, True])
def test_loops_are_closed_where_a_belief_rules_out_a_whole_block(has_rules):
    """After a look that shows nothing amiss, `go` cannot lead to the block of the pit. With rules,
    no single action is always legal."""
    go, look = ("require not lost or not sure", "require not sure") if has_rules else ("", "")
    text = f"""state lost: bool ~ bernoulli(0.5)
    state pit: bool = false
    state sure: bool = false
    observation amiss: bool
    observation fallen: bool
    observe fallen = pit'
    action go {{ next pit = pit or lost
      reward if lost then -5 else 1
      {go} }}
    action look {{ observe amiss = lost
      next sure = true
      {look} }}
    action rest {{ {"require sure" * has_rules} }}
    discount 0.5"""
    summary = planner.solve(planner.parse(text)).summary
    assert summary["value"] == pytest.approx(0.5 * 0.5 * 1 / (1 - 0.5), abs=1e-6)
