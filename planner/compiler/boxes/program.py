"""A whole model as nodes: what each action pays, and where it leads.

After the model's actions come two that lead to the initial state, and then the halves of the actions.
The last one meets a fault wherever no action is sure to be legal.
"""

import itertools
import math
from collections.abc import Iterator, Mapping, Sequence
from fractions import Fraction
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from planner._kernel import GRID_SYMBOLS, GridProgram
from planner.compiler.boxes.draws import Draws
from planner.compiler.boxes.halves import Outcome, halves
from planner.compiler.boxes.nodes import Expressions, Nodes, Op, outwards
from planner.diagrams.table.dense import Reals
from planner.model.densities import any_value
from planner.model.intervals import Intervals, declared
from planner.model.mdp import Action, Initial, LocatedExpr, Model, parents_first
from planner.model.variables import Number, Variable, size_of
from planner.runtime.errors import BeyondCalculus, Position, TooLarge

NO_LEGAL_ACTION = "no action is legal"

_SHARES = [Fraction(k, 8) for k in (0, 8, 4, 2, 6, 1, 3, 5, 7)]
_MOST_DEPTH = 2000  # of the nodes, which the kernel evaluates by recursion


class Arrays(NamedTuple):
    """The parts of `Program` in kernel/grid/evaluator.hpp."""

    nodes: NDArray[np.int32]
    ranges: Reals
    lists: NDArray[np.int32]
    finite_sizes: NDArray[np.int32]
    variates: Sequence[Reals]
    actions: NDArray[np.int32]
    parameter_ranges: Reals


class Layout(NamedTuple):
    """The state variables by their kinds. The first finite one changes fastest in their number."""

    reals: Sequence[Variable]
    finites: Sequence[Variable]
    clock: Variable | None  # which the steps to go tell

    @classmethod
    def of(cls, states: Sequence[Variable], clock: Variable | None) -> "Layout":
        finites = [v for v in states if not v.is_real and v is not clock]
        return cls([v for v in states if v.is_real], finites, clock)

    @property
    def finite_count(self) -> int:
        return size_of(self.finites)


class Program:
    """The model, compiled for the kernel's `GridJob`."""

    def __init__(self, model: Model) -> None:
        self.model, self._nodes = model, Nodes()
        self.layout = layout = Layout.of(model.states, model.clock and model.clock.variable)
        self.action_count = len(model.actions)
        self.parameter_count = max(len(a.parameters.variables) for a in model.actions)
        self._tables: list[Reals] = []
        self._rows: list[list[int]] = []
        self._ranges: list[list[tuple[float, ...]]] = []
        self._input_count = len(layout.reals) + self.parameter_count + len(layout.finites) + 1
        for number in range(self._input_count):
            self._nodes.add(Op.INPUT, identity=number)
        self._legal_choices: list[int] = []  # tests of the state alone
        outcomes = list(map(self._add_action, model.actions))
        self.terminal = self._rows[0][0]  # a node
        if model.initial:
            self._add_start(model.initial)
        self.decisions = range(self.action_count)  # whole actions, or their first halves
        self.chance_moves = range(0)  # the second halves
        real_inputs = len(layout.reals) + self.parameter_count
        if layout.reals and (
            two := halves(self._nodes, outcomes, real_inputs, self.parameter_count > 0)
        ):
            self._add_halves(*two)
        self.dead_end_check = self._add_dead_end_check()
        nodes, self.faults = self._nodes, self._nodes.faults
        if max(nodes.depths) > _MOST_DEPTH:
            raise TooLarge(f"the grid method takes chains of up to {_MOST_DEPTH:,} terms or cases")
        self.densities = {node for node in self.faults if nodes.rows[node][0] == Op.VARIATE}
        sizes = [len(v.domain) for v in layout.finites]
        arrays = Arrays(
            nodes=np.array(nodes.rows, np.int32),
            ranges=np.array(nodes.ranges, float),
            lists=np.array(nodes.lists, np.int32),
            finite_sizes=np.array(sizes, np.int32),
            variates=self._tables,
            actions=np.array(self._rows, np.int32),
            parameter_ranges=np.array(self._ranges, float),
        )
        self.kernel = GridProgram(arrays)
        self.inner_ranges = arrays.parameter_ranges.reshape(len(self._rows), -1, 4)[..., 2:]

    def _add_action(self, action: Action) -> Outcome:
        model, (reals, finites, clock) = self.model, self.layout
        parameters, nodes = action.parameters.variables, self._nodes
        for variable in action.noise.keys() & action.reads(model.states):
            cause = f"the grid method has no adversary, who would pick {variable.name}"
            raise BeyondCalculus(cause, action.noise[variable].at)
        symbols = len(reals) + len(parameters)
        now = Draws(nodes, self._tables, GRID_SYMBOLS - symbols)
        now.values |= {v: number for number, v in enumerate([*reals, *parameters])}
        counted = [*finites, *filter(None, [clock])]
        for number, variable in enumerate(counted, len(reals) + self.parameter_count):
            now.set_position(variable, number)
        needed = action.reads(model.states)
        for variable, (draw, at) in action.dynamics.items():
            if variable in needed:
                now.draw(variable, draw, at)
        stops, legal = (
            nodes.add(Op.SETTLE, now.of(test.expression)) for test in (model.terminal, action.legal)
        )
        self._legal_choices += self._legal_at_points(action, now)
        after = {state: state.primed for state in model.states}
        outcome = self._outcome(now, now.of(action.reward.expression), after, symbols)
        self._add_row(stops, legal, outcome, parameters, symbols)
        return outcome

    def _legal_at_points(self, action: Action, now: Draws) -> Iterator[int]:
        """Whether the action is legal with its parameters near 0, or at some share of their ranges."""
        if not action.parameters.variables:
            yield now.of(action.legal.expression)
            return
        for share in (None, *_SHARES):
            point = Expressions(self._nodes)
            point.values, point.positions = dict(now.values), now.positions
            for parameter in action.parameters.variables:
                low, high = declared(parameter)
                number = min(max(0, low), high)
                if share is not None and high - low < math.inf:
                    number = low + share * (high - low)
                point.values[parameter] = self._nodes.constant(number)
            yield point.of(action.legal.expression)

    def _add_dead_end_check(self) -> range:
        nodes, tests = self._nodes, list(dict.fromkeys(self._legal_choices))
        zero, one = nodes.constant(0), nodes.constant(1)
        if one in tests:
            return range(0)
        while len(tests) > 1:  # in pairs, which keeps the nodes shallow
            pairs = itertools.zip_longest(tests[::2], tests[1::2], fillvalue=zero)
            tests = [nodes.choose(first, one, second) for first, second in pairs]
        reward = nodes.choose(tests[0], zero, nodes.fault(NO_LEGAL_ACTION, self.model.legal.at))
        reals = len(self.layout.reals)
        self._add_row(self.terminal, one, Outcome(reward, zero, (zero,) * reals), (), reals)
        return range(len(self._rows) - 1, len(self._rows))

    def _add_halves(self, firsts: list[Outcome], seconds: list[Outcome]) -> None:
        """A first half keeps the finite state, and leads to the cells of its kind of second half."""
        nodes, (reals, finites, _), start = self._nodes, self.layout, len(self._rows)
        same = self._number(list(range(len(reals) + self.parameter_count, self._input_count - 1)))
        for row, action, first in zip(self._rows[:], self.model.actions, firsts, strict=False):
            kind = nodes.constant(first.next_finite * size_of(finites))
            outcome = first._replace(next_finite=nodes.add(Op.ADD, same, kind))
            self._add_row(row[0], row[1], outcome, action.parameters.variables, row[-1])
        for second in seconds:
            self._add_row(nodes.constant(0), nodes.constant(1), second, (), len(reals))
        self.decisions = range(start, start + len(firsts))
        self.chance_moves = range(self.decisions.stop, len(self._rows))

    def _add_start(self, initial: Initial) -> None:
        """A weight becomes the chance of going on. A second action earns that chance."""
        model, nodes = self.model, self._nodes
        at = initial.weight.at if initial.weight else model.source.at(0)
        draws = {s: initial.draws.get(s) or LocatedExpr(any_value(s, at), at) for s in model.states}
        now = Draws(nodes, self._tables, GRID_SYMBOLS)
        for variable, (draw, place) in parents_first(draws).items():
            now.draw(variable, draw, place)
        zero, one = nodes.constant(0), nodes.constant(1)
        stops = self._rejection(now, initial.weight, at) if initial.weight else zero
        for reward in (zero, one):
            outcome = self._outcome(now, reward, {state: state for state in model.states}, 0)
            self._add_row(stops, one, outcome, (), 0)

    def _rejection(self, now: Draws, weight: LocatedExpr, at: Position) -> int:
        nodes, largest = self._nodes, Intervals(declared).of(weight.expression)[1]
        if not 0 < largest < math.inf:
            raise BeyondCalculus("the grid method needs a bounded weight on the initial state", at)
        share = nodes.add(Op.DIVIDE, now.of(weight.expression), nodes.constant(largest))
        share = nodes.within(share, 0, 1, "a weight is below 0", at)
        return nodes.add(Op.CHOICE, items=[share, nodes.add(Op.SUBTRACT, nodes.constant(1), share)])

    def _outcome(
        self, now: Draws, reward: int, after: Mapping[Variable, Variable], symbols: int
    ) -> Outcome:
        if (count := symbols + now.variate_count) > GRID_SYMBOLS:
            raise TooLarge(
                f"a step has {count} real state variables, parameters and draws, and the grid "
                f"method takes {GRID_SYMBOLS}; --time-limit without --approx looks for a policy"
            )
        finite = self._number([now.positions[after[state]] for state in self.layout.finites])
        return Outcome(reward, finite, tuple(now.values[after[v]] for v in self.layout.reals))

    def _number(self, positions: list[int]) -> int:
        """The node for the number of a finite state."""
        nodes, number = self._nodes, positions[0] if positions else self._nodes.constant(0)
        for place, position in enumerate(positions[1:], 1):
            stride = nodes.constant(size_of(self.layout.finites[:place]))
            number = nodes.add(Op.ADD, number, nodes.add(Op.MULTIPLY, position, stride))
        return number

    def _add_row(
        self, stops: int, legal: int, outcome: Outcome, parameters: Sequence[Variable], symbols: int
    ) -> None:
        lists = self._nodes.lists
        self._rows.append([stops, legal, *outcome[:2], len(lists), len(parameters), symbols])
        lists += outcome.next_reals
        ends = [declared(parameter) for parameter in parameters]
        ends += [(0, 0)] * (self.parameter_count - len(ends))
        self._ranges.append([(*outwards(low, high), *_inwards(low, high)) for low, high in ends])


def _inwards(low: Number, high: Number) -> list[float]:
    return sorted([outwards(low, low)[1], outwards(high, high)[0]])
