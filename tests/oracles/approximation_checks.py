"""Checks of `--approx` on random models, which the tests and a long script share."""

import math
import random
from collections import defaultdict

from planner.mdp import approximation
from planner.mdp.bellman import diagrams, pruning
from tests.oracles.brute_force import largest
from tests.support import GENERATORS, assert_keeps_its_bounds, gap, solve

WAYS = ("merging", "pruning", "stopping", "all")


def force(way, tune):
    """Small models take the paths that only costly backups would."""
    if way in ("merging", "all"):
        tune(approximation, worthwhile=1, worth_two_backups=1, worth_new_scales=1)
        tune(approximation, size_worth_merging=defaultdict(int), growth_before_retry=0)
    if way in ("pruning", "all"):
        tune(approximation, worth_pruning=0)
        tune(diagrams, worth_pruning=0)
        tune(pruning, weak=1, worthwhile=0)
    if way in ("stopping", "all"):
        tune(approximation, work_worth_saving=-1)


def check_promise(seed, is_one_pass=True, **options):
    """Check the promise and all bounds, and that the run took one pass. Tell whether the backups
    spent any error."""
    text, mdp = _random_model(seed)
    pick = random.Random(seed).choice
    fraction, horizon, reported = pick([0.02, 0.1, 0.4, 1]), pick([3, 3, 6, 6, 14, math.inf]), []
    mdp.discount = pick([1, mdp.discount]) if horizon < math.inf else mdp.discount
    options |= {"horizon": horizon, "discount": mdp.discount, "approx": fraction}
    solution = solve(text, observer=reported.append, **options)
    summary, scale = solution.summary, assert_keeps_its_bounds(solution, mdp, horizon)
    assert summary["status"] == "solved"
    assert summary["error_bound"] <= fraction * scale + 1e-11
    assert len(reported) == summary["iterations"] or not is_one_pass
    if horizon < math.inf and summary["backend"] != "factored":
        _check_stages(solution, mdp, horizon)
    return horizon < math.inf and summary["policy_loss_bound"] > 1e-8 * max(1, scale)


def check_pruning(seed, monkeypatch, backend):
    """Offer each backup a large error, and check the bounds. Tell whether any was spent."""
    (text, mdp), horizon = _random_model(seed), 2 + seed % 3
    backup, error = diagrams.DiagramBellman.backup, random.Random(seed).choice([0.3, 1, 3, 100])

    def offered_backup(bellman, *arguments):
        bellman.offer(error)
        return backup(bellman, *arguments)

    with monkeypatch.context() as patch:
        patch.setattr(diagrams.DiagramBellman, "backup", offered_backup)
        solution = solve(text, horizon=horizon, backend=backend)
        reached = solve(text, horizon=horizon, backend=backend, all_states=False).summary
    assert_keeps_its_bounds(solution, mdp, horizon)
    if mdp.initial:
        optimal = mdp.mean(mdp.optimal(horizon)[-1])
        assert reached["lower"] - 1e-12 <= optimal <= reached["upper"] + 1e-12
    assert solution.summary["error_bound"] <= 4 * error + 1e-9
    return solution.summary["error_bound"] > 1e-8


def _random_model(seed):
    return list(GENERATORS.values())[seed % len(GENERATORS)](seed)


def _check_stages(solution, mdp, horizon):
    stages, optima = solution.policy.stages.items, mdp.optimal(horizon)[1:]
    for steps, (stage, optimal) in enumerate(zip(stages, optima, strict=True), 1):
        error = max(gap(solution.value(mdp.named(s), steps), optimal[s]) for s in mdp.states)
        assert error <= stage.error_bound + 1e-14 * max(1, largest(optimal))
