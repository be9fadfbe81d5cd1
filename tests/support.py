"""Short ways to drive the planner from a test."""

import math
from pathlib import Path

import numpy as np
import pytest

import planner
from planner.formats.reading import read_model
from planner.formats.registry import writable
from planner.model.mdp import Model
from planner.runtime.errors import Source
from tests.oracles.brute_force import largest
from tests.oracles.random_language import random_language_model
from tests.oracles.random_spudd import random_spudd_model

ROOT = Path(__file__).parent.parent
SHARED = ROOT.parent / "shared"
SPUDD = SHARED / "spudd"
needs_shared = pytest.mark.skipif(not SPUDD.is_dir(), reason="the shared folder is absent")

WRITERS = {suffix: each.write for suffix, each in writable(Model).items()}
GENERATORS = {
    "language": random_language_model,
    "infinite_rewards": lambda seed: random_language_model(seed, infinite_rewards=True),
    "classic": lambda seed: random_spudd_model(seed, modern=False),
    "modern": lambda seed: random_spudd_model(seed, modern=True),
}


def read(text, **parameters):
    return read_model(Source("test.txt", text), parameters)


def solve(text, **options):
    return planner.solve(read(text), **{"all_states": True} | options)


def are_solved(solution, points, steps_to_go=None):
    solved = solution.policy.solved_states(steps_to_go)
    return solved.evaluate(np.array(points)) != 0 if solved else np.ones(len(points), bool)


def gap(x, y):
    return 0 if x == y else abs(x - y)


def assert_keeps_its_bounds(solution, mdp, horizon):
    """Check every claim of a solution against brute force, and give the largest optimal value."""
    summary = solution.summary
    steps = mdp.steps_to_converge() if horizon == math.inf else horizon
    optimal = mdp.optimal(steps)[-1]
    scale = largest(optimal)
    noise = 1e-14 * max(1, scale)  # of the brute-force solver

    values = {state: solution.value(mdp.named(state)) for state in mdp.states}
    assert max(gap(values[s], optimal[s]) for s in mdp.states) <= summary["error_bound"] + noise
    assert (summary["min"], summary["max"]) == pytest.approx(
        (min(values.values()), max(values.values())), abs=10 * noise, rel=0
    )

    def policy(k):
        return {state: solution.action(mdp.named(state), k) for state in mdp.states}

    solved = 0 if horizon == math.inf else summary["iterations"]
    earned = mdp.earned([policy(k + 1) for k in range(solved)] + [policy(None)] * (steps - solved))
    assert (
        max(gap(earned[s], optimal[s]) for s in mdp.states) <= summary["policy_loss_bound"] + noise
    )

    if mdp.initial is None:
        assert summary["value"] is summary["lower"] is summary["upper"] is None
    else:
        assert summary["lower"] - noise <= mdp.mean(optimal) <= summary["upper"] + noise
        if summary["status"] == "solved":
            compression = summary["error_bound"] if "approx" in summary["approximation"] else 0
            assert gap(summary["value"], mdp.mean(values)) <= compression + 1e-12 * max(1, scale)
            assert summary["lower"] <= summary["value"] <= summary["upper"]
    return scale
