"""Check everything that a solution of a wide model claims against brute force."""

import math
import random
import tempfile
from pathlib import Path

import numpy as np

import planner
from tests.oracles.random_wide import random_wide_model
from tests.support import are_solved, read

_MOST_FOR_XADDS = 40  # pairs of state and action
_MOST_FOR_EVER = 20_000


def check_a_wide_model(seed, shape=None):
    """Solves it on every backend that can take it, and gives their names."""
    rng, wide = random.Random(seed), random_wide_model(seed, shape)
    model, mdp = read(wide.text), wide.mdp
    may_last = mdp.discount <= 0.5 and mdp.legal.size <= _MOST_FOR_EVER
    horizon = math.inf if may_last and rng.random() < 0.2 else rng.randint(2, 3)
    steps = round(math.log(1e-15, mdp.discount)) if horizon == math.inf else horizon
    optimal = mdp.optimal(steps)
    backends = ["auto", "table", "add", "aadd", "sparse", "array"]
    stored, evaluated = rng.choices([*backends, *[None] * 14], k=2)
    if mdp.legal.size <= _MOST_FOR_XADDS and horizon == 2:
        backends.append("xadd")
    for backend in backends:
        options = {
            "backend": backend,
            "horizon": horizon,
            "tolerance": 1e-3,
            "all_states": backend != "sparse" and rng.random() < 0.5,
            "threads": rng.randint(1, 2),
        }
        try:
            solution = planner.solve(model, **options)
            solution = _stored(solution) if backend == stored else solution
            earned = _check(solution, wide, optimal)
            if backend == evaluated:
                summary, mean = planner.evaluate(solution).summary, _mean(mdp, earned)
                assert (
                    summary["lower"] - _noise(earned) <= mean <= summary["upper"] + _noise(earned)
                )
        except Exception as error:
            error.add_note(f"{wide.shape}, {options}")
            raise
    return backends


def _stored(solution):
    with tempfile.TemporaryDirectory() as folder:
        planner.save_solution(solution, Path(folder) / "solution")
        return planner.load_solution(Path(folder) / "solution")


def _check(solution, wide, optimal):
    """Gives the value of the solution's policy."""
    summary, mdp, best = solution.summary, wide.mdp, optimal[-1]
    sizes = [len(variable.domain) for variable in solution.variables]
    points = np.indices(sizes).reshape(len(sizes), -1).T
    noise, steps = _noise(best), len(optimal) - 1
    numbers = {name: number for number, name in enumerate(wide.actions)} | {None: 0}

    def solved_with(steps_to_go):
        solved = are_solved(solution, points, steps_to_go)
        if summary["solved_states"] == "by_step":
            assert solved[mdp.reached(steps - (steps_to_go or steps))].all()
        return solved

    def policy(steps_to_go):
        solved = solved_with(steps_to_go)
        chosen = np.where(mdp.legal, mdp.rewards, -np.inf).argmax(axis=1)
        names = [action for action, _ in solution.decisions(points[solved], steps_to_go)]
        assert [name is None for name in names] == mdp.terminal[solved].tolist()
        chosen[solved] = [numbers[name] for name in names]
        return chosen

    assert summary["status"] == "solved"
    solved = solved_with(None)
    if summary["solved_states"] != "by_step":
        assert (solved == (summary["solved_states"] == "all" or mdp.reached())).all()
    values = np.array(solution.value_function.at(points[solved]))
    assert np.abs(values - best[solved]).max() <= summary["error_bound"] + noise
    assert abs(summary["min"] - values.min()) <= noise
    assert abs(summary["max"] - values.max()) <= noise
    assert summary["lower"] - noise <= _mean(mdp, best) <= summary["upper"] + noise
    assert summary["lower"] <= summary["value"] <= summary["upper"]

    if solution.is_stationary:
        earned = mdp.earned([policy(None)] * steps)
        assert summary["error_bound"] <= 1e-3 + 1e4 * noise
    else:
        earned = mdp.earned([policy(k + 1) for k in range(steps)])
        # An affine diagram rounds in proportion to its whole range, which poor actions widen.
        rewards = mdp.rewards[np.isfinite(mdp.rewards)] if summary["backend"] == "aadd" else best
        most = 1e4 * max(noise, _noise(rewards))
        assert max(summary["error_bound"], summary["policy_loss_bound"]) <= most
    assert (best - earned)[solved].max() <= summary["policy_loss_bound"] + noise
    return earned


def _mean(mdp, values):
    return float(mdp.initial @ values)


def _noise(values):
    """A bound on the rounding of the brute-force solver."""
    return 1e-13 * max(1, np.abs(values).max())
