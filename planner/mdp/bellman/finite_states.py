"""The states of a finite model that get solved, and the problem as it is simplified on them."""

import math
from collections.abc import Sequence
from functools import cached_property
from typing import Any, cast

from planner.compiler.causes import when
from planner.compiler.ordering import with_drawn
from planner.compiler.problem import Problem
from planner.compiler.reachability.lists import ListSearch
from planner.compiler.reachability.search import EVER, Reach, ReachSearch
from planner.compiler.reduction import one_hot_groups, reduced
from planner.diagrams.aadd import AaddAlgebra
from planner.diagrams.add import AddAlgebra
from planner.diagrams.algebra import ROUNDING, Algebra, FiniteValues, ValueBounds
from planner.diagrams.manager import Add
from planner.diagrams.stored import StoredDiagram
from planner.mdp.backups import Coverage, Rule, SolvedStates
from planner.mdp.bellman.reordering import Reordering
from planner.mdp.bellman.rounding import operation_count
from planner.mdp.criteria import Criterion
from planner.mdp.options import Options
from planner.runtime.errors import InputError

MOST_TIMED_STATES = 2**20


class FiniteStates(SolvedStates):
    """It also holds what the backends of one run share, as `auto` moves between them."""

    def __init__(
        self,
        problem: Problem,
        criterion: Criterion,
        options: Options,
        is_evaluation: bool,
        begun: ReachSearch | None = None,
    ) -> None:
        """`begun` is a search for the problem's reachable states that is already under way."""
        begun = begun or ReachSearch(problem, criterion.horizon)
        self.criterion, self.is_evaluation = criterion, is_evaluation
        self.options, self.whole = options, problem  # as it is before it is simplified
        self.manager, self.threads = problem.manager, options.thread_count
        self.has_terminals = not problem.terminal.equals(0)
        self.reach = reach = _reachable_states(problem, begun, options)
        self.coverage = _coverage(problem, reach)
        self.depth = self.selected_depth = reach.depth if reach else EVER
        self.depend_on_horizon = self.depth < EVER
        self._selected = reach.states if reach else self.manager.one
        self._exported: StoredDiagram | None = None
        search = reach and reach.search
        self.is_listed = isinstance(search, ListSearch) and options.named_backend in (
            None,
            "sparse",
        )
        # A policy that is given may test any variable.
        is_kept_whole = self.is_listed or is_evaluation
        self.problem = problem if is_kept_whole else reduced(problem, self._selected)
        self.manager.care = self.problem.on_relevant(self._selected)
        self.search = cast(ListSearch, search) if self.is_listed else ListSearch(self.problem)
        self.keeps_order = options.keep_order
        self.reordering = None if options.keep_order or is_evaluation else Reordering(self.problem)

    @property
    def solved_set(self) -> Add:
        return self._selected

    def algebra(self, name: str) -> Algebra[Any]:
        return AaddAlgebra(self.manager) if name == "aadd" else self._plain_algebra

    @cached_property
    def _plain_algebra(self) -> AddAlgebra:
        groups = [] if self.is_listed else one_hot_groups(self.problem, self.manager.care)
        return AddAlgebra(self.manager, [v for group in groups for v in group], self.threads)

    def select(self, steps: int) -> None:
        if self.reach and self.depend_on_horizon:
            self.selected_depth = int(self.criterion.horizon) - steps
            self._selected, self._exported = self.reach.within(self.selected_depth), None
            self.manager.care = self.problem.on_relevant(self._selected)

    def diagram(self) -> StoredDiagram | None:
        if not self._exported and not self._selected.equals(1):
            self._exported = StoredDiagram(self.manager.arities, *self._selected.flatten())
        return self._exported

    def can_read(self, value: StoredDiagram) -> bool:
        return {*value.tests.tolist()} <= {self.manager.numbers[s] for s in self.problem.states}

    def extremes(self, value: ValueBounds[Any], stored: StoredDiagram) -> tuple[float, float]:
        return stored.bounds()

    def initial_value(self, value: ValueBounds[Any]) -> tuple[float, float, float] | None:
        if not (start := self.problem.start):
            return None
        algebra = cast(FiniteValues[Any], value.algebra)
        functions = [value.lower] if value.is_thin else [value.lower, value.middle(), value.upper]
        means, errors = zip(
            *[algebra.mean(f, start.weight, start.step) for f in functions], strict=True
        )
        # The weight was scaled by an expectation like this one, so its rounding counts twice.
        operations = 2 * (operation_count(self.manager, start.step) + 4)
        rounding = max(errors) + operations * ROUNDING * value.magnitude()
        return means[0] - rounding, means[len(means) // 2], means[-1] + rounding

    def variable_order(self) -> Sequence[int]:
        count = len(self.problem.model.states)
        return [number for number in self.manager.store.order if number < count]

    def reorder(self, order: Sequence[int]) -> None:
        """Return to the order that `variable_order` gave. No backup may have been prepared yet."""
        if not self.is_listed and list(order) != self.variable_order():
            model = self.problem.model
            AddAlgebra(self.manager).reorder(with_drawn(model, [model.states[n] for n in order]))

    def actions_of(self, rule: Rule) -> Add | None:
        """The actions that a fixed rule takes, as a diagram. None stands for a random action."""
        problem = self.problem
        if isinstance(rule, StoredDiagram):
            return self.manager.load(rule, problem.model.states)
        if not isinstance(rule, int):
            return None
        action = problem.actions[rule]
        forbidden = self._selected * (1 - action.legal) * (1 - problem.terminal)
        if not forbidden.equals(0):
            cause = f"{action.name} is not legal{when(self.manager.example(forbidden))}"
            raise InputError(cause, problem.model.legal.at)
        return self.manager.constant(rule)


def needs_search(problem: Problem, options: Options) -> bool:
    """Whether only the reachable states are to be solved."""
    return bool(problem.start) and not (options.all_states or _is_solved_whole(problem, options))


def _reachable_states(problem: Problem, search: ReachSearch, options: Options) -> Reach | None:
    """None stands for all states. A fault in any of the states is raised."""
    if needs_search(problem, options):
        return search.result()
    if options.named_backend == "sparse":
        raise InputError(
            "the sparse backend lists the reachable states, so it needs an initial state and no --all-states"
        )
    problem.check_all_states()
    return None


def _is_solved_whole(problem: Problem, options: Options) -> bool:
    """A clock is no part of the state, so a state can be asked for at any time, where that is cheap."""
    is_small = problem.model.clock and problem.model.state_count <= MOST_TIMED_STATES
    return bool(
        is_small and options.named_backend != "sparse" and not problem.fault_in(problem.manager.one)
    )


def _coverage(problem: Problem, reach: Reach | None) -> Coverage:
    if not reach:
        count = problem.model.state_count
        return Coverage("all", count if count < 1e300 else None)
    size = problem.count(reach.states)
    kind = "reachable" if reach.depth == EVER else "by_step"
    return Coverage(kind, int(size) if size < math.inf else None)
