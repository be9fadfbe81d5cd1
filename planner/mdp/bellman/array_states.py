"""The states of a model on arrays that get solved, and value functions over them."""

import math
from collections.abc import Sequence
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from planner.compiler.arrays.choices import NO_FAULT
from planner.compiler.arrays.lowering import Unsupported
from planner.compiler.arrays.problem import ArrayProblem
from planner.compiler.arrays.start import first_states
from planner.compiler.problem import fault_among
from planner.compiler.reachability.search import EVER
from planner.diagrams.algebra import ROUNDING, ValueBounds
from planner.diagrams.manager import Add, AddManager, Budget
from planner.diagrams.stored import StoredDiagram, StoredTable
from planner.diagrams.table.dense import Dense, Reals, Table
from planner.mdp.backups import Coverage, Ranges, SolvedStates
from planner.mdp.bellman.finite_states import MOST_TIMED_STATES
from planner.mdp.criteria import Criterion
from planner.model.intervals import Intervals, declared
from planner.model.variables import size_of


class Tuning(NamedTuple):
    least_work: float = 1e8  # of all backups, from which a counter is solved layer by layer
    most_listed: float = 1e8  # nodes in all layers together


TUNING = Tuning()

_MOST_SUSPECTS = 8  # actions that are compiled to diagrams for the sake of a message


class Layer(NamedTuple):
    """The states that one backup solves. They lie in a slice of the array."""

    first: int
    is_solved: NDArray[np.bool_] | None  # for each state of the slice; None if all are
    chance_nodes: NDArray[np.uint32] | None = None  # that they need; None stands for all


class ArrayStates(SolvedStates):
    """Solves the reachable states. With a counter, each backup solves only those of one step."""

    def __init__(
        self, problem: ArrayProblem, criterion: Criterion, all_states: bool, budget: Budget
    ) -> None:
        """A fault in a solved state is raised."""
        model, step, count = problem.model, problem.step, len(problem.faults)
        self.problem, self.criterion = problem, criterion
        self.manager = AddManager(model.states, problem.variables, budget)
        self.first_states = first_states(model, self.manager) if model.initial else None
        self._has_faults = bool((problem.faults != NO_FAULT).any())
        self._layers: list[Layer] = []
        self.depend_on_horizon = not all_states and self._is_layered()
        self.variables = problem.variables[self.depend_on_horizon :]  # of a slice
        self.size = size_of(self.variables)
        is_small = model.clock and count <= MOST_TIMED_STATES and not self._has_faults
        if self.depend_on_horizon:
            is_solved = self._find_layers()
        elif all_states or not self.first_states or is_small:
            self._check(np.arange(count), np.array([count]), is_search=False)
            is_solved = None
        else:
            step.keep(nodes := self._reachable())
            is_solved = self._flags(nodes[nodes < count], 0, count)
        solved = count if is_solved is None else int(np.count_nonzero(is_solved))
        kind = "by_step" if self.depend_on_horizon else "all" if is_solved is None else "reachable"
        self.coverage = Coverage(kind, solved)
        self.has_terminals = bool(
            problem.is_terminal.any(where=True if is_solved is None else is_solved)
        )
        self.layer = (
            self._layers[-1] if self._layers else Layer(0, is_solved if solved < count else None)
        )
        self.algebra, self._care = ArrayValues(self), self._care_set()
        self._exported: StoredDiagram | None = None

    def layer_of(self, steps: int) -> Layer:
        """The states that are solved with this many steps to go."""
        return self._layers[-max(1, steps)] if self._layers else self.layer

    def select(self, steps: int) -> None:
        if (layer := self.layer_of(steps)) is not self.layer:
            self.layer, self._exported = layer, None
            self._care = self._care_set()

    def diagram(self) -> StoredDiagram | None:
        if not self._exported and not self._care.equals(1):
            self._exported = StoredDiagram(self.manager.arities, *self._care.flatten())
        return self._exported

    def extremes(self, value: ValueBounds[Any], stored: StoredDiagram) -> tuple[float, float]:
        return stored.bounds()

    def initial_value(self, value: ValueBounds[Any]) -> tuple[float, float, float] | None:
        if not (first := self.first_states):
            return None
        if self._layers and self.layer is not self._layers[0]:
            return -math.inf, 0.0, math.inf
        places, means = first.places - self.layer.first, []
        for f in [value.lower] if value.is_thin else [value.lower, value.middle(), value.upper]:
            means.append(math.fsum(first.chances * np.broadcast_to(f.values, self.size)[places]))
        rounding = (
            value.algebra.uncertainty(value.upper) + first.roundings * ROUNDING * value.magnitude()
        )
        return means[0] - rounding, means[len(means) // 2], means[-1] + rounding

    def ranges_ahead(self, value: ValueBounds[Any]) -> Ranges | None:
        if not self._layers or self.layer is self._layers[0]:
            return None
        least, most = Intervals(declared).of(self.problem.model.reward.expression)
        is_solved = True if self.layer.is_solved is None else self.layer.is_solved
        low, high = (np.broadcast_to(f.values, self.size) for f in (value.lower, value.upper))
        ends = low.min(where=is_solved, initial=np.inf), high.max(where=is_solved, initial=-np.inf)
        values = float(ends[0]) - value.slack, float(ends[1]) + value.slack
        return Ranges((float(least), float(most)), values)

    def variable_order(self) -> Sequence[int]:
        return self.manager.store.order

    def points(self) -> NDArray[np.int64]:
        """The states of the selected slice, as the rows that a stored diagram takes."""
        points, states = self._points, self.problem.model.states
        if self._layers:
            points[:, states.index(self.problem.variables[0])] = self.layer.first // self.size
        return points

    @cached_property
    def _points(self) -> NDArray[np.int64]:
        variables = self.problem.variables
        columns = np.unravel_index(np.arange(self.size), [len(v.domain) for v in variables])
        return np.array([columns[variables.index(v)] for v in self.problem.model.states]).T

    def table(self, leaves: Reals, codes: NDArray[Any] | None = None) -> StoredTable:
        """A function with one entry for each state of a slice, or a single one."""
        is_constant = len(leaves) == 1 and codes is None
        numbers = [self.manager.numbers[v] for v in self.variables if not is_constant]
        table = StoredTable(self.manager.arities, np.array(numbers, np.int32), leaves)
        return table if codes is None else StoredTable(table.arities, table.axes, leaves, codes)

    def _care_set(self) -> Add:
        manager, (first, is_solved, _) = self.manager, self.layer
        care = manager.one
        if is_solved is not None:
            care = manager.from_dense(is_solved.astype(np.int32), self.variables)
        if self._layers:
            counter = self.problem.variables[0]
            is_now = np.arange(len(counter.domain)) == first // self.size
            care *= manager.from_dense(is_now.astype(np.int32), [counter])
        manager.care = manager.one if care.equals(0) else care
        return care

    def _is_layered(self) -> bool:
        problem, horizon = self.problem, self.criterion.horizon
        if not (problem.has_counter and 0 < horizon < math.inf):
            return False
        work = horizon * (sum(problem.step.work()) + 4 * len(problem.faults))
        listed = horizon * problem.step.nodes / len(problem.variables[0].domain)
        return work >= TUNING.least_work and listed <= TUNING.most_listed

    def _find_layers(self) -> NDArray[np.bool_]:
        """Tells which states are in any layer. A clock is no part of the state, so its slices are
        solved whole where that can be done."""
        assert self.first_states
        problem, horizon, size = self.problem, int(self.criterion.horizon), self.size
        is_solved = np.zeros(len(problem.faults), bool)
        clock = problem.model.clock
        if clock and clock.variable is problem.variables[0] and not self._has_faults:
            for first in range(0, horizon * size, size):
                nodes, _ = problem.step.search(
                    np.arange(first, first + size, dtype=np.uint32), 1, True
                )
                self._layers.append(Layer(first, None, nodes[size:]))
            is_solved[: horizon * size] = True
            return is_solved
        nodes, ends = problem.step.search(self.first_states.places, horizon + 1, True)
        parts = np.split(nodes, ends[:-1])
        is_closed = not len(parts[-1]) and not self._is_faulty(nodes[nodes < len(is_solved)])
        self.end_in_time = is_closed and bool(problem.is_terminal[parts[-2]].all())
        if self._has_faults and not self.end_in_time:
            self._reachable()
        for states, chance_nodes in zip(parts[:-2:2], parts[1::2], strict=False):
            first = int(states[0]) // size * size if len(states) else 0
            self._layers.append(Layer(first, self._flags(states, first, size), chance_nodes))
            is_solved[states] = True
        return is_solved

    def _reachable(self) -> NDArray[np.uint32]:
        assert self.first_states
        nodes, ends = self.problem.step.search(self.first_states.places, EVER, False)
        self._check(nodes, ends[::2], is_search=True)
        return nodes

    def _is_faulty(self, states: NDArray[Any]) -> bool:
        return self._has_faults and bool((self.problem.faults[states] != NO_FAULT).any())

    def _check(self, nodes: NDArray[Any], ends: NDArray[np.int64], is_search: bool) -> None:
        """Raise one of the earliest faults among the nodes, as what follows one means nothing. The
        compiler of diagrams words it, from the first action that is at fault."""
        problem, count = self.problem, len(self.problem.faults)
        if not self._is_faulty(states := nodes[nodes < count] if self._has_faults else nodes):
            return
        if is_search and not problem.model.ranges_hold_for_ever:
            raise Unsupported("an integer leaves its range, which was inferred for the horizon")
        earliest = states[np.argmax(problem.faults[states] != NO_FAULT)]
        nodes = nodes[: ends[np.searchsorted(ends, np.argmax(nodes == earliest), "right")]]
        states = nodes[nodes < count]
        numbers = np.array([self.manager.numbers[v] for v in problem.variables], np.int32)
        among = StoredTable(
            self.manager.arities, numbers, self._flags(states, 0, count).astype(float)
        )
        # A fault in the reward that all actions share marks each of them, but is told last.
        is_shared = (
            problem.shared_reward is not None and np.isnan(problem.shared_reward[states]).any()
        )
        actions = np.unique(problem.faults[states])[: _MOST_SUSPECTS if is_shared else 1].tolist()
        is_stuck = bool(problem.is_stuck[states].any())
        if error := fault_among(problem.model, among, actions, is_stuck, self.manager.budget):
            raise error
        raise Unsupported("only its actions, taken one by one, show that it has no fault")

    @staticmethod
    def _flags(states: NDArray[Any], first: int, count: int) -> NDArray[np.bool_]:
        flags = np.zeros(count, bool)
        flags[states - np.uint32(first)] = True
        return flags


class ArrayValues(Dense):
    """Values with one entry for each state of the selected slice. A state that is not solved
    holds the value of one that is, and so widens no bound."""

    name = "array"

    def __init__(self, states: ArrayStates) -> None:
        super().__init__(states.manager, 1)
        self._states = states
        self._unsolved: tuple[Layer, NDArray[np.intp], int] | None = None

    def fill(self, entries: NDArray[Any]) -> None:
        """Overwrite the entries of the states that are not solved."""
        if (layer := self._states.layer).is_solved is None:
            return
        if not self._unsolved or self._unsolved[0] is not layer:
            self._unsolved = layer, np.flatnonzero(~layer.is_solved), int(layer.is_solved.argmax())
        entries[self._unsolved[1]] = entries[self._unsolved[2]]

    def lift(self, terms: Sequence[Add]) -> Table:
        if not terms:
            return Table(np.zeros(1))
        manager = self._manager
        return self.load(manager.export(sum(terms, manager.zero)))

    def load(self, stored: StoredDiagram | StoredTable) -> Table:
        self.fill(values := stored.evaluate(self._states.points()))
        return Table(values)

    def to_add(self, f: Table) -> tuple[Add, float]:
        axes = self._states.variables if len(f.values) > 1 else []
        return self._manager.from_dense(f.values, axes), 0.0

    def export_cheaply(self, f: Table) -> StoredTable:
        return self._states.table(f.values)
