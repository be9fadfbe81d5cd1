"""Check what the array backend claims of a random stock or queue against brute force."""

import math
import random
import tempfile
from contextlib import ExitStack, contextmanager
from importlib import import_module
from pathlib import Path
from unittest.mock import patch

import numpy as np

import planner
from tests.oracles.random_textbook import random_textbook_model
from tests.support import are_solved, read

EAGER = {
    "planner.compiler.arrays.grid": {"part": 64},
    "planner.compiler.arrays.problem": {"long_axis": 6},
    "planner.compiler.arrays.rewards": {"least_for_differences": 0},
    "planner.compiler.arrays.stages": {
        "shortest_line": 2,
        "least_for_convolution": 0,
        "least_for_fork": 0,
    },
    "planner.compiler.arrays.windows": {"fewest_actions": 0, "least_saving": 0},
    "planner.formats.language.families": {"fewest_members": 2, "fewest_with_draws": 2},
    "planner.mdp.bellman.array": {"narrowing": 1},
    "planner.mdp.bellman.array_states": {"least_work": 0},
    "planner.mdp.linear": {"trial_sweeps": 2, "slow": 2, "import_work": 0},
}
"""For each module, the tuning under which a small model takes the paths of a large one."""


@contextmanager
def eagerly():
    with ExitStack() as stack:
        for name, fields in EAGER.items():
            module = import_module(name)
            stack.enter_context(patch.object(module, "TUNING", module.TUNING._replace(**fields)))
        yield


def check_a_textbook_model(seed, width):
    """Gives the summary, or None for a model with a fault, whose message is then compared."""
    rng, (text, mdp, is_faulty, horizon) = random.Random(seed), random_textbook_model(seed, width)
    horizon = math.inf if mdp.discount < 1 and rng.random() < 0.5 else horizon
    options = {"horizon": horizon, "all_states": rng.random() < 0.2, "threads": rng.randint(1, 2)}
    if horizon == math.inf and mdp.discount <= 0.9 and rng.random() < 0.3:
        options["solver"] = "value-iteration"
    elif horizon == math.inf and seed % 3:
        options["solver"] = "policy-iteration"
    wanted = np.ones_like(is_faulty) if options["all_states"] else mdp.reached()
    try:
        if is_faulty[wanted].any():
            assert _error(text, options, "array") == _error(text, options, "table")
            return None
        solution = planner.solve(read(text), backend="array", **options)
        if rng.random() < 0.2:
            with tempfile.TemporaryDirectory() as folder:
                planner.save_solution(solution, Path(folder) / "solution")
                solution = planner.load_solution(Path(folder) / "solution")
        (_check_for_ever if horizon == math.inf else _check_steps)(solution, mdp, wanted)
    except Exception as error:
        error.add_note(f"{options}\n{text}")
        raise
    return solution.summary


def _error(text, options, backend):
    try:
        planner.solve(read(text), backend=backend, **options)
    except planner.InputError as error:
        return str(error)
    raise AssertionError(f"{backend} finds no fault")


def _points(solution):
    sizes = [len(variable.domain) for variable in solution.variables]
    return np.indices(sizes).reshape(len(sizes), -1).T


def _size(values):
    return max(1, np.abs(values[np.isfinite(values)]).max(initial=0))


def _gap(x, y):
    with np.errstate(invalid="ignore"):
        return np.where(x == y, 0, np.abs(x - y)).max(initial=0)


def _policy(solution, mdp, solved, steps_to_go):
    """Where a state is not solved, it takes any legal action."""
    chosen = mdp.legal.argmax(axis=1)
    actions = solution.policy.decide(_points(solution)[solved], steps_to_go).actions
    assert ((actions < 0) == mdp.terminal[solved]).all()
    chosen[solved] = np.maximum(actions, 0)
    assert (mdp.legal[np.arange(len(chosen)), chosen] | mdp.terminal)[solved].all()
    return chosen


def _check_figures(solution, mdp, solved, best, earned, noise):
    summary = solution.summary
    values = np.array(solution.value_function.at(_points(solution)[solved]))
    assert summary["status"] == "solved"
    assert _gap(values, best[solved]) <= summary["error_bound"] + noise
    assert _gap(earned[solved], best[solved]) <= summary["policy_loss_bound"] + noise
    assert _gap(np.array([summary["min"], summary["max"]]), [values.min(), values.max()]) <= noise
    first = mdp.initial > 0
    assert summary["lower"] - noise <= mdp.initial[first] @ best[first] <= summary["upper"] + noise
    assert summary["lower"] <= summary["value"] <= summary["upper"]


def _check_steps(solution, mdp, wanted):
    summary, points = solution.summary, _points(solution)
    horizon, is_by_step = summary["horizon"], summary["solved_states"] == "by_step"
    optimal, policies = mdp.optimal(horizon), []
    for steps in range(1, horizon + 1):
        solved = are_solved(solution, points, steps)
        assert (
            solved == (mdp.reached(horizon - steps, exactly=True) if is_by_step else wanted)
        ).all()
        values = np.array(solution.value_function.at(points[solved], steps))
        assert _gap(values, optimal[steps][solved]) <= 1e-11 * _size(optimal[steps])
        policies.append(chosen := _policy(solution, mdp, solved, steps))
        # Of the actions that tie, the first wins.
        q, rows = mdp.q(optimal[steps - 1]), np.arange(len(chosen))
        is_earlier = mdp.legal & (np.arange(q.shape[1]) < chosen[:, None])
        assert not (is_earlier & (q >= q[rows, chosen][:, None]))[solved & ~mdp.terminal].any()
    size = _size(optimal[-1][solved])
    _check_figures(
        solution, mdp, solved, optimal[-1], mdp.earned(policies), 1e-13 * _size(optimal[-1])
    )
    assert summary["error_bound"] <= 1e-9 * max(size, _size(mdp.rewards[mdp.legal]))


def _check_for_ever(solution, mdp, wanted):
    summary, solved = solution.summary, are_solved(solution, _points(solution))
    assert (solved == wanted).all()
    best = mdp.optimal_for_ever()
    noise = 1e-13 * _size(best) / (1 - mdp.discount)
    earned = mdp.earned_for_ever(_policy(solution, mdp, solved, None))
    _check_figures(solution, mdp, solved, best, earned, noise)
    assert summary["error_bound"] <= 1e-6 + 10 * noise
