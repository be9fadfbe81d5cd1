"""A whole model as arrays. It is planned first, which tells the cost before any array is made."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from planner._kernel import ArrayStep
from planner.compiler.arrays.chains import Chains
from planner.compiler.arrays.choices import NO_FAULT, Listed, Ranged, Site
from planner.compiler.arrays.families import Family, lowered_families
from planner.compiler.arrays.grid import Grid, work_of
from planner.compiler.arrays.lowering import Lowering, first_code
from planner.compiler.arrays.moves import Moves
from planner.compiler.arrays.rewards import Extremes, Summands, pieces_of, total
from planner.compiler.arrays.terms import Reals, Term, Terms, size_of
from planner.compiler.arrays.windows import as_windows
from planner.diagrams.manager import Budget
from planner.model.expressions import Certain, Const
from planner.model.mdp import Model
from planner.model.variables import Variable


class Tuning(NamedTuple):
    long_axis: int = 256  # values; such a variable changes fastest, so that loops run along it
    shortest_counter: int = 4  # values


TUNING = Tuning()

MOST_NODES = 2**31 - 2

_BYTES_OF_A_STATE, _BYTES_OF_A_NODE, _BYTES_OF_AN_ENTRY, _BYTES_OF_A_PAIR = 100, 17, 25, 12


class Forecast(NamedTuple):
    """What the arrays are expected to cost. Work is counted in operations on one entry of an
    array."""

    compiling: float
    backup: float
    bytes: float
    nodes: int


class ArrayProblem(NamedTuple):
    """A model that has been compiled to arrays. The states are the entries of an array whose last
    variable changes fastest."""

    model: Model
    variables: Sequence[Variable]
    step: ArrayStep
    shared_reward: Reals | None  # which all actions earn beside their own
    is_terminal: NDArray[np.bool_]
    # For each state, the first action that is at fault. Past the actions come the faults of none.
    faults: NDArray[np.int32]
    is_stuck: NDArray[np.bool_]  # not terminal, but with no legal action
    operations: int  # an expectation errs by at most this many roundings of the largest value
    tie_floor: float
    shifted: float  # the most by which the values that are compared are off those of the actions
    has_windows: bool
    has_counter: bool  # whether the first variable follows from the number of steps


class ArrayPlan:
    """The arrays that a model needs, before any is made. A model that arrays cannot hold raises
    `Unsupported`."""

    def __init__(
        self, model: Model, ranges: Sequence[range], budget: Budget, keep_order: bool
    ) -> None:
        """`ranges` has the numbers of the actions of each family."""
        self._model, self._budget, self._terms = model, budget, Terms()
        self._action_count, terms, names = ranges[-1].stop, self._terms, dict[str, int]()
        axes = {
            s: terms.axis(s, first_code(s), first_code(s) + len(s.domain) - 1) for s in model.states
        }
        self._terminal = Lowering(terms, axes, {}, names, budget).of(model.terminal.expression)
        families = list(lowered_families(model, ranges, axes, terms, names, budget))

        counter = _counter(model, families, list(axes.values()))
        self.variables = list(model.states)
        if not keep_order:
            self.variables.sort(key=lambda v: (v is not counter, len(v.domain) >= TUNING.long_axis))
        self.has_counter = self.variables[0] is counter
        self._axes = states = [axes[variable] for variable in self.variables]
        self._shared = _shared_reward(families, frozenset(states))
        places, moves = [model.states.index(v) for v in self.variables], Moves(terms, states)
        self._moves, self._choices = moves, list[Listed | Ranged]()
        for family in families:
            budget.poll()
            family = family._replace(
                move=family.move._replace(results=tuple(family.move.results[i] for i in places)),
                reward={term: x for term, x in family.reward.items() if term not in self._shared},
            )
            if found := as_windows(terms, family, states):
                self._choices.append(Ranged(terms, family, found, states, moves))
            else:
                self._choices.append(Listed(terms, family, states, moves))

        stages, count = moves.plan(), size_of(states)
        nodes, pairs = count + sum(s.size for s in stages), sum(c.entries for c in self._choices)
        largest = max(choice.largest for choice in self._choices)
        self.forecast = Forecast(
            compiling=moves.work
            + work_of([self._terminal, *self._shared])
            + sum(c.work for c in self._choices),
            # Along a line, the processor does several products at once.
            backup=pairs + sum(s.entries + s.size * s.outcome.size / 4 for s in stages) + 4 * count,
            bytes=_BYTES_OF_A_STATE * count
            + _BYTES_OF_A_NODE * nodes
            + _BYTES_OF_AN_ENTRY * (largest + sum(stage.entries for stage in stages))
            + _BYTES_OF_A_PAIR * pairs,
            nodes=max(nodes, largest),
        )

    def build(self, threads: int) -> ArrayProblem:
        terms, budget, count = self._terms, self._budget, size_of(self._axes)
        chains = Chains(terms, count, budget, threads)
        self._moves.build(chains)
        is_faulty_node = None
        if chains.has_faults:
            chains.step.average(values := np.zeros(chains.step.nodes + 1))
            is_faulty_node = np.isnan(values)
        grid, extremes, pieces = (
            Grid(self._axes, budget),
            Extremes(),
            pieces_of(terms, self._shared),
        )
        terminal = grid.flat(self._terminal)
        is_alive, faults = terminal == 0, np.full(count, NO_FAULT, np.int32)
        shared = np.where(is_alive, grid.flat(total(terms, pieces)), 0)
        extremes.note(grid, pieces)
        faults[np.isnan(terminal)] = self._action_count
        can_act = np.zeros(count, bool)
        site = Site(
            chains.step,
            budget,
            threads,
            is_alive,
            np.isnan(shared),
            is_faulty_node,
            faults,
            can_act,
            extremes,
        )
        for choice in self._choices:
            choice.build(site)
        is_stuck = is_alive & ~site.can_act
        faults[is_stuck] = self._action_count
        return ArrayProblem(
            self._model,
            self.variables,
            chains.step,
            shared if pieces else None,
            ~is_alive,
            faults,
            is_stuck,
            self._moves.operations,
            extremes.tie_floor,
            float(site.shifted),
            any(isinstance(choice, Ranged) for choice in self._choices),
            self.has_counter,
        )


def _counter(model: Model, families: Sequence[Family], axes: Sequence[Term]) -> Variable | None:
    """The widest variable whose value follows from the number of steps, whatever is done."""
    found, draws = [], model.initial.draws if model.initial else {}
    for i, (state, axis) in enumerate(zip(model.states, axes, strict=True)):
        first = draws[state].expression if state in draws else None
        after, *others = {family.move.results[i] for family in families}
        is_known = isinstance(first, Certain) and isinstance(first.value, Const)
        is_own = not others and after.axes == {axis} and after is not axis
        if is_known and is_own and axis.size >= TUNING.shortest_counter:
            found.append(state)
    return max(found, key=lambda state: len(state.domain), default=None)


def _shared_reward(families: Sequence[Family], states: frozenset[Term]) -> Summands:
    return {
        term: factor
        for term, factor in families[0].reward.items()
        if term.axes <= states and all(family.reward.get(term) == factor for family in families)
    }
