"""The policy and the values of the grid method, and the file in which a solution folder holds them."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from fractions import Fraction
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple, NoReturn

import numpy as np

from planner._kernel import Budget, GridJob, GridStage
from planner.compiler.boxes.program import Layout, Program
from planner.diagrams.table.dense import Reals
from planner.diagrams.xadd.piecewise import Point
from planner.model import build
from planner.model.expressions import Const, Expr, Read
from planner.model.intervals import declared
from planner.model.mdp import Model
from planner.model.operators import as_value
from planner.model.variables import Variable, exact
from planner.runtime.errors import InputError
from planner.solution.by_steps import BySteps, ComputedPolicy
from planner.solution.cells import (
    ACTION,
    CAP,
    LOWER,
    OPTIMISTIC_ACTION,
    ROOT,
    UPPER,
    Cells,
    Numbers,
)
from planner.solution.interfaces import NO_ACTION, Decisions, Indices, States
from planner.solution.pickling import PickledWithoutCaches

_MOST_BOXES, _MOST_EVALUATIONS = 32, 500  # of a backup in a state whose cell has no proven action


class Figures(NamedTuple):
    """What the cells alone do not tell."""

    stages: int
    period: int  # the layers of each stage, of which the last holds its states
    discount: float
    error: float  # the most by which a value may be wrong, if it is given
    tails: float  # what the cut tails of draws add to each bound


class _Points(NamedTuple):
    """States as the cells know them."""

    roots: Numbers
    reals: Reals
    excesses: Reals  # the sign of what rounding took from each


@dataclass(eq=False)
class GridStages(PickledWithoutCaches, BySteps[int]):
    """The stages of the grid method. Each is just its number, as all of them share the arrays."""

    cells: Cells
    figures: Figures
    variables: Sequence[Variable]
    clock: str | None
    is_stationary: bool
    read_model: Callable[[], Model] = field(init=False)
    nothing_to_go = 0

    def __post_init__(self) -> None:
        self.items = range(1, self.figures.stages + 1)
        clock = next((v for v in self.variables if v.name == self.clock), None)
        self.layout = Layout.of(self.variables, clock)

    @cached_property
    def program(self) -> Program:
        return Program(self.read_model())

    def points(self, states: States, stage: int) -> _Points:
        columns = dict(zip(self.variables, zip(*states, strict=True), strict=True))
        roots = np.full(len(states), stage * self.figures.period - 1, np.int32)
        for variable in reversed(self.layout.finites):
            roots = roots * len(variable.domain) + np.array(columns[variable], np.int32)
        given = [columns[variable] for variable in self.layout.reals]
        reals = np.array(given, float).reshape(len(given), len(states))
        excesses = np.zeros_like(reals)
        for excess, column, rounded in zip(excesses, given, reals.tolist(), strict=True):
            if not isinstance(column[0], float):
                excess[:] = list(map(_excess, column, rounded))
        return _Points(roots, reals.T, excesses.T)

    def middle_states(self, stage: int) -> tuple[list[Point], Reals]:
        """The middle and the box of each leaf of a stage that lies in the declared ranges, in order."""
        cells, (reals, finites, clock) = self.cells, self.layout
        leaves = cells.leaves()
        layers, numbers = np.divmod(cells.links[leaves, ROOT], self.layout.finite_count)
        middles = cells.middles(leaves) + 0.0
        low, high = np.array([declared(v) for v in reals], float).reshape(-1, 2).T
        is_kept = ((low <= middles) & (middles <= high)).all(axis=1)
        order = np.lexsort([*middles.T[::-1], numbers])
        order = order[(is_kept & (layers + 1 == stage * self.figures.period))[order]]
        columns = dict(zip(reals, middles[order].T, strict=True))
        numbers = numbers[order]
        for variable in finites:
            numbers, columns[variable] = np.divmod(numbers, len(variable.domain))
        if clock:
            columns[clock] = np.full(len(order), self.figures.stages - stage)
        states = zip(*[columns[v].tolist() for v in self.variables], strict=True)
        return list(states), cells.boxes[leaves[order]] + 0.0

    def caps(self, points: _Points) -> tuple[Reals, Numbers]:
        """For each state, bounds on its value and on the negation, and the leaf that has the highest
        lower bound, or -1 if no leaf holds the state."""
        rows, leaves = self.cells.locate(*points)
        each = self.cells.caps_at(leaves, points.reals[rows])
        caps, best = (
            np.full((len(points.roots), 2), np.inf),
            np.full(len(points.roots), -1, np.int32),
        )
        np.minimum.at(caps, rows, each)
        is_best = each[:, LOWER] == caps[rows, LOWER]
        best[rows[is_best]] = leaves[is_best]
        return caps, best

    def own_cells(self, points: _Points) -> Cells:
        """A cell for each state alone."""
        roots, reals, excesses = points
        ends = [
            np.where(excesses * side > 0, np.nextafter(reals, side * np.inf), reals)
            for side in (-1, 1)
        ]
        own = Cells.of_roots(np.stack(ends, axis=2), roots, self.program.parameter_count)
        own.tolerances[:] = self.figures.error / 100 if self.figures.error < np.inf else 0
        return own

    def job(self, own: Cells, leaves: Numbers, stage: int, only: int | None = None) -> GridJob:
        """Work on such cells, with all actions or only one."""
        later = stage if self.is_stationary else stage - 1
        root = (later * self.figures.period - 1) * self.layout.finite_count if later else -1
        actions = (0, self.program.action_count) if only is None else (only, only + 1)
        clock, discount = self.figures.stages - stage, self.figures.discount
        limits = _MOST_BOXES, _MOST_EVALUATIONS
        settings = GridStage(*actions, root, clock, discount, (-math.inf, -math.inf), 1e30, *limits)
        work = leaves, own.tolerances[leaves], Budget(), 1
        return GridJob(self.program.kernel, own, self.cells, settings, *work)


def _excess(number: Any, rounded: float) -> int:
    (a, b), (c, d) = Fraction(number).as_integer_ratio(), rounded.as_integer_ratio()
    return (a * d > c * b) - (a * d < c * b)


def _no_diagram(what: str) -> NoReturn:
    raise InputError(
        f"the grid method keeps its {what} in cells, and not in a diagram; "
        "query, simulate, plot and export to a .csv file work without one"
    )


class GridValues(NamedTuple):
    """The value of a state is the middle of its bounds."""

    stages: GridStages

    def bounds(self, states: States, steps_to_go: int | None = None) -> tuple[Reals, Reals]:
        """A lower and an upper bound on the optimal value of each state."""
        stages = self.stages
        if not len(states) or not (stage := stages.at(steps_to_go)):
            unknown = math.inf if steps_to_go is None else 0.0
            return np.full(len(states), 0 - unknown), np.full(len(states), unknown)
        caps = stages.caps(stages.points(states, stage))[0] + stages.figures.tails
        return 0 - caps[:, LOWER], caps[:, UPPER]

    def middles(self, states: States, steps_to_go: int | None = None) -> Reals:
        """The values, with NaN where the bounds are too far apart for the solution's error bound."""
        lower, upper = self.bounds(states, steps_to_go)
        with np.errstate(invalid="ignore"):
            is_close = (upper - lower <= 2 * self.stages.figures.error) & (upper - lower < np.inf)
            return np.where(
                upper == -np.inf, upper, np.where(is_close, (lower + upper) / 2, np.nan)
            )

    def at(self, states: States, steps_to_go: int | None = None) -> list[float]:
        values = self.middles(states, steps_to_go)
        if (is_open := np.isnan(values)).any():
            which = f"the state of row {is_open.argmax() + 1}" if len(values) > 1 else "this state"
            raise InputError(
                f"the bounds of {which} are too far apart for a value within the error bound; "
                "solve again with it as the initial state"
            )
        return list(values.tolist())

    def of_actions(self, states: States, steps_to_go: int | None) -> list[dict[int, float]]:
        """For each state, the middle of the bounds of each action that may be taken."""
        stages, found = self.stages, [dict[int, float]() for _ in states]
        if not found or not (stage := stages.at(steps_to_go)):
            return found
        points, each = stages.points(states, stage), np.arange(len(states), dtype=np.int32)
        stops = stages.job(stages.own_cells(points), each, stage).values(stages.program.terminal)
        for action in range(stages.program.action_count):
            stages.job(own := stages.own_cells(points), each[stops != 1], stage, action).back_up()
            for values, (high, negated) in zip(found, own.planes[..., CAP].tolist(), strict=True):
                values |= {action: (high - negated) / 2} if abs(high) < math.inf else {}
        return found

    def diagram(self, steps_to_go: int | None = None) -> NoReturn:
        _no_diagram("values")


@dataclass(frozen=True, eq=False)
class GridPolicy(ComputedPolicy):
    """Takes the action that earns the lower bound of the state's cell. Where that bound is minus
    infinity, the action may not be legal, so the state gets a backup of its own."""

    stages: GridStages

    def attach(self, read_model: Callable[[], Model]) -> None:
        self.stages.read_model = read_model

    def decide(self, states: States, steps_to_go: int | None = None) -> Decisions:
        stages = self.stages
        if not len(states) or not (stage := stages.at(steps_to_go)):
            return Decisions(np.full(len(states), NO_ACTION), [()] * len(states))
        points, program = stages.points(states, stage), stages.program
        caps, leaves = stages.caps(points)
        actions, settings = self._followed(stages.cells, leaves, points.reals)
        is_open = (caps[:, LOWER] == np.inf) | (actions < 0)
        if program.model.terminal.expression.reads or is_open.any():
            own, each = stages.own_cells(points), np.arange(len(states), dtype=np.int32)
            stops = stages.job(own, each, stage).values(program.terminal)
            for row in np.flatnonzero(np.isnan(stops)).tolist():
                stops[row] = self._holds(program.model.terminal.expression, states[row], {})
            stages.job(own, rows := each[is_open & (stops == 0)], stage).back_up()
            actions[rows], settings[rows] = self._followed(own, rows, points.reals[rows])
            for row in rows[own.planes[rows, LOWER, 0] == np.inf]:
                actions[row], settings[row] = self._any_legal(own, row, states[row], settings[row])
            actions[stops == 1] = NO_ACTION
        counts = [*[len(action.parameters.variables) for action in program.model.actions], 0]
        chosen = zip(settings.tolist(), actions.tolist(), strict=True)
        return Decisions(actions, [numbers[: counts[action]] for numbers, action in chosen])

    def _followed(self, cells: Cells, leaves: Numbers, reals: Reals) -> tuple[Indices, Reals]:
        actions, policies = cells.links[leaves, ACTION].astype(np.int64), cells.policies[leaves]
        settings = policies[..., 0] + (policies[..., 1:] * reals[:, None]).sum(axis=2)
        ends = self.stages.program.inner_ranges[actions]
        return actions, settings.clip(ends[..., 0], ends[..., 1]) + 0.0

    def _any_legal(self, own: Cells, row: int, state: Point, tried: Reals) -> tuple[int, Reals]:
        """The most promising choice that is legal in exact arithmetic."""
        program, links = self.stages.program, own.links[row]
        hoped, ends = own.optimistic_boxes[row], program.inner_ranges
        choices = [(links[OPTIMISTIC_ACTION], x) for x in (hoped.mean(axis=1), *hoped.T)]
        choices += [(links[ACTION], tried)]
        for number in range(program.action_count):
            choices += [(number, x) for x in (np.zeros(len(tried)), *ends[number].T)]
        for number, numbers in choices:
            action, inside = program.model.actions[number], numbers.clip(*ends[number].T)
            values = dict(zip(action.parameters.variables, inside.tolist(), strict=False))
            if np.isfinite(inside).all() and self._holds(action.legal.expression, state, values):
                return number, inside
        raise InputError("no legal action was found in this state", program.model.legal.at)

    def _holds(self, test: Expr, state: Point, parameters: Mapping[Variable, float]) -> bool:
        values = dict(zip(self.stages.program.model.states, state, strict=True)) | dict(parameters)
        result = _AtPoint(values).of(test)
        return isinstance(result, Const) and bool(result.value)

    def diagram(self, steps_to_go: int | None = None) -> NoReturn:
        _no_diagram("policy")

    def solved_states(self, steps_to_go: int | None = None) -> None:
        """None, as this policy acts in every state."""


class _AtPoint(build.Substitution):
    """Fixes real variables too, and so folds a test without rounding."""

    def __init__(self, values: Mapping[Variable, Any]) -> None:
        super().__init__({v: x if v.is_real else int(x) for v, x in values.items()})

    def _rebuilt(self, e: Expr) -> Expr:
        if isinstance(e, Read) and e.variable.is_real:
            return Const(as_value(exact(self.indices[e.variable]), e.kind))
        return super()._rebuilt(e)


def write_grid(stages: GridStages, path: Path) -> dict[str, Any]:
    """Gives the keys that it adds to the manifest."""
    arrays: dict[str, Any] = stages.cells.saved()
    np.savez(path, **arrays)
    return {"grid": stages.figures._asdict()}


def read_grid(
    path: Path,
    manifest: Mapping[str, Any],
    variables: Sequence[Variable],
    summary: Mapping[str, Any],
) -> tuple[GridPolicy, GridValues]:
    with np.load(path, allow_pickle=False) as archive:
        cells = Cells.of_saved(dict(archive))
    stages, period, *others = (manifest["grid"][key] for key in Figures._fields)
    figures, is_stationary = (
        Figures(stages, period, *map(float, others)),
        summary["horizon"] == math.inf,
    )
    grid = GridStages(cells, figures, variables, summary.get("clock"), is_stationary)
    return GridPolicy(grid), GridValues(grid)
