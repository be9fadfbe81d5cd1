"""Episodes of a finite model in the kernel's simulator, where compiling the model for it pays."""

import math
import os
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

import numpy as np

from planner._kernel import Budget, FlatModel
from planner.diagrams.manager import OutOfWork, allowance
from planner.model.matrices import matrices_of
from planner.model.mdp import Model
from planner.runtime.errors import InputError
from planner.simulation.evaluation import Column, holds_at
from planner.simulation.outcomes import Step, Taken
from planner.solution.interfaces import Controller
from planner.solution.solution import Solution


class Tuning(NamedTuple):
    least_steps: float = 2e5  # of all episodes, times the state variables
    steps_for_an_action: float = 2e4  # likewise, which compiling one action costs
    work_for_a_step: float = 0.05  # which compiling may take
    least_work: float = 4e5  # which it may take in any case, as each step in numpy has a fixed cost


TUNING = Tuning()

_MOST_KEPT = 8  # compiled forms of one model
_compiled = WeakKeyDictionary[Model, dict[tuple[float, bool], FlatModel | None]]()
"""The search for rules runs the same episodes under many controllers."""


def flat_model(solution: Solution, steps: float, is_own: bool = True) -> FlatModel | None:
    """The model for so many steps of all episodes under the solution's own policy, or another, if it
    suits the kernel. That pays expected rewards, so the reward must not depend on a draw."""
    model = solution.model
    if model.is_hybrid or model.observations or model.budgets or matrices_of(model):
        return None
    steps *= len(model.states)
    if steps < TUNING.least_steps + TUNING.steps_for_an_action * len(solution.actions):
        return None
    if not model.reward.expression.reads.isdisjoint(model.dynamics):
        return None
    known, is_checked = _compiled.setdefault(model, {}), is_own and solution.policy.has_diagram
    if (key := (steps, is_checked)) not in known:
        if len(known) >= _MOST_KEPT:
            known.clear()
        known[key] = _flattened(model, steps, is_checked)
    return known[key]


def _flattened(model: Model, steps: float, is_checked: bool) -> FlatModel | None:
    """The kernel reports no fault, so the model may have one only if the solve has checked the
    states that the episodes reach."""
    from planner.compiler.flattening import FlatProblem
    from planner.compiler.problem import compile_problem

    try:
        with allowance(budget := Budget(), TUNING.least_work + TUNING.work_for_a_step * steps):
            problem = compile_problem(model, budget)
            return None if problem.faults and not is_checked else FlatProblem(problem).kernel
    except (OutOfWork, InputError, MemoryError):  # another engine has solved this model
        return None


class KernelRun:
    """The episodes of one simulation. Each state is a row with the positions of its values."""

    def __init__(
        self,
        solution: Solution,
        controller: Controller,
        rows: Column,
        rng: np.random.Generator,
        kernel: FlatModel,
    ) -> None:
        self._solution, self._controller, self._rng, self._kernel = (
            solution,
            controller,
            rng,
            kernel,
        )
        self._rows, self._threads = np.ascontiguousarray(rows, np.int32), os.cpu_count() or 1
        self.records: dict[str, list[Any]] = {}
        self.alive = np.arange(len(rows))  # the episodes that have not ended

    def step(self, steps_to_go: float) -> Taken:
        """Take one step in each episode that is alive. The kernel overwrites the rows."""
        solution, alive, rows = self._solution, self.alive, self._rows
        numbers = self._controller.act(alive, rows.astype(np.int64), steps_to_go).actions
        pairs = zip(solution.model.states, rows[0].tolist(), strict=True)
        state = {variable.name: variable.domain.values[position] for variable, position in pairs}
        seed = int(self._rng.integers(2**63))
        rewards = self._kernel.step(rows, numbers, seed, len(rows), self._threads)
        if (has_ended := numbers < 0).any():
            if steps_to_go < math.inf:  # a later rule may have an action
                has_ended[has_ended] = self._is_terminal(rows[has_ended])
            self.alive, self._rows = alive[~has_ended], rows[~has_ended]
        if alive[0] != 0 or numbers[0] < 0:
            return Taken(rewards, np.zeros(0), None)
        shown = Step(state, solution.actions[numbers[0]], {}, solution.shown(float(rewards[0])))
        return Taken(rewards, np.zeros(0), shown)

    def unfinished(self) -> int:
        """How many episodes have not reached a terminal state."""
        return int((~self._is_terminal(self._rows)).sum()) if len(self.alive) else 0

    def _is_terminal(self, rows: Column) -> Column:
        model = self._solution.model
        return holds_at(model, model.terminal.expression, rows)
