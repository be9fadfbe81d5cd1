"""Heuristic search from the initial state, led by the bounds of patterns."""

import math
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from planner.compiler.reachability.space import NotListable
from planner.diagrams.algebra import ROUNDING
from planner.diagrams.manager import OutOfWork
from planner.mdp.anytime import rewards
from planner.mdp.anytime.patterns import Patterns
from planner.mdp.anytime.selection import Selection
from planner.mdp.anytime.simulator import Simulator
from planner.mdp.anytime.turns import Turns
from planner.mdp.explicit.graph import Indices, Reals
from planner.mdp.search.envelope import Estimates
from planner.mdp.search.ilao import Search
from planner.mdp.solver import Task


class Tuning(NamedTuple):
    most_work_of_a_state: float = 1e5  # about one for each transition
    most_entries: float = 1.2e8  # of the envelope
    bytes_of_an_entry: float = 70  # in a proof, and with room for the other lines of work
    share_of_a_choice: float = 0.03  # of the work so far, for each simulation of the policy
    unit: float = 0.05  # of the largest reward


TUNING = Tuning()

_WORK_OF_A_TICK = 32


class PatternHeuristic:
    """A state is worth at most the sum of its patterns' values, and at least the worst rewards."""

    has_guesses, step_cost = False, 0.0

    def __init__(self, simulator: Simulator, patterns: Patterns) -> None:
        self._simulator, self._patterns = simulator, patterns
        magnitude, weight = rewards.magnitude(simulator), simulator.criterion.weight_of
        self.unit = TUNING.unit * magnitude or 1.0
        steps = range(simulator.length + 1) if not simulator.is_stationary else [math.inf]
        worst = rewards.step_bounds(simulator)[0] - 16 * ROUNDING * magnitude
        self._floors = np.array([worst * weight(k) if k else 0 for k in steps])

    def estimates(self, rows: Indices, steps_to_go: Reals) -> Estimates:
        patterns, arities = self._patterns, self._simulator.arities
        steps = np.where(steps_to_go < np.inf, steps_to_go, 0).astype(np.int64)
        upper = np.full(len(rows), patterns.margin)
        for scope, tables in zip(patterns.scopes, patterns.by_steps, strict=True):
            strides = np.zeros(len(arities), np.int64)
            strides[list(scope)] = [
                math.prod(arities[w] for w in scope[i + 1 :]) for i in range(len(scope))
            ]
            upper += tables[steps - 1, rows @ strides]
        self._simulator.problem.manager.budget.tick(len(rows) * len(patterns.scopes))
        return Estimates(self._floors[steps], upper, upper)


def bounds(
    task: Task,
    simulator: Simulator,
    latest: Callable[[], Patterns],
    selection: Selection,
    turns: Turns,
) -> Iterator[tuple[float, float]]:
    """Gives a lower and an upper bound after each step. It ends if a state has too many successors,
    or if the memory is used up. Its policies, which elsewhere follow the patterns, are offered."""
    budget, patterns, work, offered = task.limits.budget, latest(), 0, 0
    most = min(TUNING.most_entries, task.limits.most_bytes / TUNING.bytes_of_an_entry)
    with suppress(NotListable, OutOfWork):
        heuristic, before = PatternHeuristic(simulator, patterns), budget.work
        search = Search(task, heuristic, simulator.threads, TUNING.most_work_of_a_state)
        for proof in search.steps():
            if latest() is not patterns and not search.is_proving:
                search.envelope.tighten(PatternHeuristic(simulator, patterns := latest()))
            done = _WORK_OF_A_TICK * (budget.work - before)
            simulator.work, work = simulator.work + done, work + done
            if proof and (search.is_solved or search.is_ending or work > 3 * offered):
                offered, origin = work, f"follows a search of {len(proof.states):,} states"
                terms = replace(patterns.terms, expanded=search.expanded_states())
                selection.offer(terms, origin, 1 + TUNING.share_of_a_choice * work)
            is_late = 2 * _WORK_OF_A_TICK * search.work_of_a_proof > turns.affordable()
            search.is_ending |= is_late or search.envelope.size > most
            yield proof[:2] if proof else (-math.inf, math.inf)
            before = budget.work
