"""A solution's values and decisions on a grid over one or two variables, with the others fixed."""

import math
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from fractions import Fraction
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from planner.diagrams.xadd.piecewise import PiecewiseSum
from planner.formats import formulas
from planner.model.variables import MOST_VALUES, Kind, Real, Variable, show
from planner.runtime.errors import InputError, listing
from planner.simulation.evaluation import Evaluator
from planner.simulation.sampling import first_states
from planner.solution.interfaces import Bounded, Policy, States, ValueFunction
from planner.solution.solution import Solution

_POINTS = {1: 1601, 2: 301}
_SIMULATED_POINTS = {1: 201, 2: 31}  # where each value takes some episodes


@dataclass(frozen=True)
class Slice:
    """A grid of states, in which one or two variables vary and the others are fixed."""

    axes: Mapping[Variable, NDArray[Any]]  # real values, or positions
    fixed: Mapping[Variable, Any]

    @classmethod
    def of(
        cls,
        solution: Solution,
        over: Sequence[str],
        at: Sequence[tuple[str, str]],
        ranges: Mapping[str, tuple[float, float]],
    ) -> "Slice":
        """By default the axes are the first two numbers that are not fixed, and cover the states
        of finite value. Other variables are in the middle of their range, or at their first value.
        Where no such state was solved, they are as in the initial state."""
        reader, fixed = solution.reader, solution.reader.partial_state(at)
        # An array's name in `at` leaves free those of its elements that `over` names.
        for variable in {*map(reader.variable, over)} - {reader.find(name) for name, _ in at}:
            fixed.pop(variable, None)
        free = [v for v in solution.variables if v not in fixed and v is not solution.clock]
        numeric = (
            [v for v in free if v.is_real] or [v for v in free if v.domain.kind is Kind.INT] or free
        )
        chosen = [reader.variable(name) for name in over] or numeric[:2]
        if len(set(chosen) - fixed.keys()) != len(chosen) or len(chosen) not in _POINTS:
            raise InputError("a plot is over one or two different variables, which are not fixed")
        given = {reader.variable(name): ends for name, ends in ranges.items()}
        if others := [v.name for v in given if v not in chosen or not v.is_real]:
            raise InputError(
                f"--range is for a real variable on an axis, which {listing(others)} is not"
            )
        unnamed = [v for v in free if v not in chosen]
        fixed |= {v: _default(v) for v in unnamed}
        is_simulated = solution.summary.get("solver") == "policy-search"
        count = (_SIMULATED_POINTS if is_simulated else _POINTS)[len(chosen)]
        whole = cls({v: _grid(v, given.get(v), count) for v in chosen}, fixed)
        if np.isnan(values := whole.values(solution, None)).all() and unnamed:
            first = dict(zip(solution.variables, first_state(solution), strict=True))
            fixed |= {
                v: Fraction(x) if v.is_real else x for v in unnamed if (x := first[v]) is not None
            }
            values = cls(whole.axes, fixed).values(solution, None)
        is_finite = np.isfinite(values)
        for axis, variable in enumerate(chosen):
            used = np.flatnonzero(is_finite.any(axis=1 - axis) if len(chosen) == 2 else is_finite)
            if variable.is_real and variable not in given and len(used):
                points = whole.axes[variable]
                given[variable] = (
                    points[max(0, used[0] - 1)],
                    points[min(len(points) - 1, used[-1] + 1)],
                )
        return cls({v: _grid(v, given.get(v), count) for v in chosen}, fixed)

    @property
    def caption(self) -> str:
        shown = {
            v: formulas.number(x) if v.is_real else show(v.domain.values[x])
            for v, x in self.fixed.items()
        }
        return listing((f"{variable.name} = {text}" for variable, text in shown.items()), most=8)

    def values(self, solution: Solution, steps_to_go: int | None) -> NDArray[np.float64]:
        function, (view, stage) = solution.values, self._timed(solution, steps_to_go)
        if band := isinstance(solution.value_function, Bounded) and self.band(
            solution, steps_to_go
        ):
            with np.errstate(invalid="ignore"):
                return (band[0] + band[1]) / 2

        def column(states: States, steps: int | None) -> list[Any]:
            if formula := _formula(solution, function, steps):
                return [formula.sample_values(list(np.transpose(states)))]
            return [function.at(states, steps)]

        return view._where_solved(solution, stage, column)[0]

    def band(self, solution: Solution, steps_to_go: int | None) -> list[NDArray[np.float64]]:
        """A grid of lower and one of upper bounds on the optimal value, if it is approximated."""
        view, stage = self._timed(solution, steps_to_go)
        if isinstance(solution.value_function, Bounded):
            return view._where_solved(solution, stage, solution.bounds_at)
        if not solution.summary.get("approximation") or solution.clock in self.axes:
            return []
        values, error = self.values(solution, steps_to_go), solution.error_at(stage)
        return [values - error, values + error] if error < math.inf else []

    def decisions(self, solution: Solution, steps_to_go: int | None) -> list[NDArray[np.float64]]:
        """A grid with each state's action number, and then one for each of the action's
        parameters."""
        policy, (view, stage) = solution.policy, self._timed(solution, steps_to_go)

        def columns(states: States, steps: int | None) -> list[Any]:
            if formula := _formula(solution, policy, steps):
                return formula.sample_annotations(list(np.transpose(states)))
            actions, settings = policy.decide(states, steps)
            places = range(max(map(len, solution.action_parameters)))
            return [actions, *[[x[i] if i < len(x) else np.nan for x in settings] for i in places]]

        return view._where_solved(solution, stage, columns)

    def _timed(self, solution: Solution, steps_to_go: int | None) -> tuple["Slice", int | None]:
        """The slice with the clock set, if there is one, and the stage that holds its values."""
        if not (clock := solution.clock):
            return self, steps_to_go
        if any(axis.name == clock.name for axis in self.axes):
            if steps_to_go is not None:
                raise InputError(f"{clock.name} is an axis, so give no --steps-to-go")
            return self, None
        given = [(v.name, x + 1) for v, x in self.fixed.items() if v.name == clock.name]
        (*_, (_, time)), steps_to_go = solution.timed(given, steps_to_go)
        fixed = {**self.fixed, clock: int(time) - 1}
        return Slice(self.axes, fixed), solution.stage_for(steps_to_go)

    def _where_solved(
        self,
        solution: Solution,
        steps_to_go: int | None,
        function: Callable[[States, int | None], Sequence[ArrayLike]],
    ) -> list[NDArray[np.float64]]:
        """A grid for each of the function's results."""
        is_real = any(variable.is_real for variable in solution.variables)
        states = np.array(self._columns(solution), float if is_real else np.int64).T
        found: dict[int, NDArray[np.float64]] = {}
        stages = {steps_to_go: np.arange(len(states))}
        if solution.clock and solution.stage_for(1):  # each time has a stage of its own
            left = solution.summary["horizon"] - states[:, solution.variables.index(solution.clock)]
            stages = {k: np.flatnonzero(left == k) for k in {*left.astype(int).tolist()} - {0}}
        for stage, rows in stages.items():
            solved = solution.policy.solved_states(stage)
            rows = rows[solved.evaluate(states[rows]) != 0] if solved else rows
            for place, result in enumerate(function(states[rows], stage)):
                found.setdefault(place, np.full(len(states), np.nan))[rows] = result
        return list(map(self._shaped, found.values())) or [self._shaped(np.nan * states[:, 0])]

    def _columns(self, solution: Solution) -> list[NDArray[Any]]:
        """By name, so that solutions of one model can share a slice."""
        grids = [grid.ravel() for grid in np.meshgrid(*self.axes.values(), indexing="ij")]
        columns = {
            v.name: np.full(len(grids[0]), float(x) if v.is_real else x)
            for v, x in self.fixed.items()
        }
        columns |= {variable.name: grid for variable, grid in zip(self.axes, grids, strict=True)}
        return [columns[variable.name] for variable in solution.variables]

    def _shaped(self, flat: NDArray[np.float64]) -> NDArray[np.float64]:
        return flat.reshape([len(points) for points in self.axes.values()])


def first_state(solution: Solution) -> list[Any]:
    """A sample of the initial state, or None for each variable."""
    model, rng = solution.model, np.random.default_rng(0)
    with suppress(InputError):
        if model.initial:
            found = first_states(
                model, lambda c: Evaluator(1, rng, model.is_hybrid, c), 1, rng, None
            )
            return [float(x[0]) if v.is_real else v.domain.indices[x[0]] for v, x in found.items()]
    return [None] * len(model.states)


def _formula(
    solution: Solution, function: Policy | ValueFunction, steps_to_go: int | None
) -> PiecewiseSum | None:
    """The function's XADD, if it has one. Any other is asked state by state, with no diagram."""
    diagram = function.diagram(steps_to_go) if solution.has_xadds else None
    return diagram if isinstance(diagram, PiecewiseSum) else None


def _default(variable: Variable) -> Any:
    if not isinstance(domain := variable.domain, Real):
        return domain.indices.get(0, 0) if len(domain) > MOST_VALUES else 0
    if domain.high - domain.low == math.inf:
        return max(domain.low, min(Fraction(0), domain.high))
    return (domain.low + domain.high) / 2


def _grid(variable: Variable, ends: tuple[float, float] | None, count: int) -> NDArray[Any]:
    if not isinstance(domain := variable.domain, Real):
        if len(domain) > MOST_VALUES:
            raise InputError(f"{variable.name} has too many values for an axis")
        return np.arange(len(domain))
    low, high = ends or (float(domain.low), float(domain.high))
    if not float(domain.low) <= low < high <= float(domain.high) or high - low == math.inf:
        raise InputError(
            f"{variable.name} is of type {domain}; --range needs a bounded part of that, as {variable.name}=LOW..HIGH"
        )
    return np.linspace(low, high, count)
