"""Problems of the RDDL repository, against reference values and pyRDDLGym's simulator."""

import csv
import math
import statistics
import warnings
from pathlib import Path

import numpy as np
import pytest

import planner
from planner.compiler.problem import compile_problem
from tests.support import SHARED, needs_shared

pyRDDLGym = pytest.importorskip("pyRDDLGym")
rddlrepository = pytest.importorskip("rddlrepository")

from planner.gym import Agent, gym_action, gym_name  # noqa: E402

ARCHIVE = Path(rddlrepository.__file__).parent / "archive"
DOMAINS = [
    *[f"{name}_MDP_ippc2011" for name in ("CooperativeRecon", "CrossingTraffic", "Elevators", "GameOfLife", "Navigation", "SkillTeaching", "SysAdmin")],
    *[f"{name}_MDP_ippc2014" for name in ("AcademicAdvising", "Tamarisk", "Traffic", "TriangleTireworld", "Wildfire")],
]  # fmt: skip


def rows(name):
    path = SHARED / "rddl" / name
    return (
        list(csv.DictReader(path.read_text().splitlines(), delimiter="\t")) if path.exists() else []
    )


def environment(domain):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        return pyRDDLGym.make(domain, "1")


@needs_shared
@pytest.mark.parametrize("row", rows("other-values.tsv"), ids=lambda row: row["folder"])
def test_intermediates_enums_and_integers(row):
    folder = ARCHIVE / row["folder"]
    summary = planner.solve(
        planner.load(folder / "domain.rddl", folder / f"instance{row['instance']}.rddl")
    ).summary
    assert summary["value"] == pytest.approx(float(row["V_star"]), rel=1e-8)


@needs_shared
@pytest.mark.parametrize("domain", DOMAINS)
def test_the_first_instance_has_its_reference_value(domain):
    family = domain.partition("_")[0]
    row = next(row for row in rows("ippc-values.tsv") if row["domain"].startswith(family))
    summary = planner.solve(planner.load(domain, row["instance"]), horizon=3).summary
    assert summary["value"] == pytest.approx(float(row["V_3"]), rel=1e-8, abs=1e-8)


@pytest.mark.parametrize("domain", DOMAINS)
def test_rewards_and_transitions_agree_with_the_simulator(domain):
    """Along random walks, a certain outcome must occur, and the others as often as predicted."""
    problem, env, rng = (
        compile_problem(planner.load(domain, 1)),
        environment(domain),
        np.random.default_rng(0),
    )
    manager, states = problem.manager, problem.model.states
    surprise, variance = np.zeros(len(states)), np.zeros(len(states))
    stored = {}

    def at(f, point):
        return stored.setdefault(f, stored.get(f) or manager.export(f)).evaluate(point)[0]

    for episode in range(6):
        now, _ = env.reset(seed=episode)
        for _ in range(25):
            point = np.array([[int(now[gym_name(state.name)]) for state in states]])
            legal = [action for action in problem.actions if at(action.legal, point)]
            action = legal[rng.integers(len(legal))]
            now, reward, *_ = env.step(gym_action(action.name))
            assert reward == pytest.approx(
                sum(at(f, point) for f in (*problem.shared_reward, *action.reward))
            )
            for place, state in enumerate(states):
                row = at(action.step[0].get(state, manager.index(state)), point)
                p, happened = dict(manager.outcomes(row)).get(1, 0), now[gym_name(state.name)]
                assert 0 < p < 1 or p == happened
                surprise[place] += happened - p
                variance[place] += p * (1 - p)
    assert (abs(surprise) <= 4.5 * np.sqrt(variance) + 2).all()
    assert abs(surprise.sum()) <= 4 * math.sqrt(variance.sum()) + 1


@pytest.mark.parametrize("domain", ["SysAdmin_MDP_ippc2011", "TriangleTireworld_MDP_ippc2014"])
def test_the_agent_earns_the_value(domain):
    solution, env = planner.solve(planner.load(domain, 1)), environment(domain)
    totals = [Agent(solution).evaluate(env, episodes=1, seed=seed)["mean"] for seed in range(40)]
    error = statistics.stdev(totals) / math.sqrt(len(totals))
    assert abs(statistics.mean(totals) - solution.summary["value"]) <= 4 * error


def test_unknown_names_and_instances_get_a_hint(run):
    assert "did you mean 'SysAdmin_MDP_ippc2011'" in run.error("check", "SysAdmin_MDP_ipc2011", 1)
    assert "has the instances 1, 2" in run.error("check", "SysAdmin_MDP_ippc2011", 11)
