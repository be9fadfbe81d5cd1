"""Sample the initial states and the adversary's noise, which a model does not give as plain CPDs."""

import math
from collections.abc import Callable, Mapping, MutableMapping
from fractions import Fraction

import numpy as np

from planner.compiler.hybrid.problem import compile_hybrid
from planner.compiler.problem import compile_problem
from planner.diagrams.table.dense import Reals
from planner.diagrams.xadd.manager import Xadd, closed
from planner.diagrams.xadd.piecewise import Point
from planner.formats.beliefs import Mixture
from planner.model import build
from planner.model.densities import any_value
from planner.model.expressions import Certain, Density
from planner.model.graphs import ancestors
from planner.model.intervals import Intervals, declared
from planner.model.mdp import LocatedExpr, Model, parents_first
from planner.model.variables import Variable
from planner.runtime.errors import InputError
from planner.simulation.affine import Affine, bounds_of
from planner.simulation.evaluation import Column, Evaluator
from planner.simulation.rejection import BoxEnvelope

_LEAST_BATCH = 2000  # of candidates for the initial state
_FREE_BATCHES = 150  # in which the envelope on a weight may close in, before any state is found
_LEAST_SHARE = 1e-4  # of the later candidates that must be accepted


def first_states(
    model: Model,
    episodes: Callable[[dict[Variable, Column]], Evaluator],
    count: int,
    rng: np.random.Generator,
    given: Point | None,
) -> dict[Variable, Column]:
    blank = episodes({})
    if given is not None:
        pairs = zip(model.states, given, strict=True)
        return {
            v: np.full(count, x, object) if v.is_real else blank.column(v, [x] * count)
            for v, x in pairs
        }
    assert model.initial
    joint, at = model.initial.joint, model.source.at(0)
    weight = None if joint else model.initial.weight
    if weight and not model.is_hybrid:
        pairs = zip(model.states, _weighted(model, count, rng).T, strict=True)
        return {v: blank.column(v, column) for v, column in pairs}
    now = Evaluator(count, rng, model.is_hybrid, {})
    if joint:
        now.columns.update({v: now.column(v, x) for v, x in joint.sample(count, rng).items()})
    others = [state for state in model.states if state not in now.columns]
    draws = {s: model.initial.draws.get(s) or LocatedExpr(any_value(s, at), at) for s in others}
    if weight:
        now.columns = _by_rejection(parents_first(draws), weight, count, rng)
    else:
        _draw_rest(now, parents_first(draws))
    return {state: now.columns[state] for state in model.states}


def _draw_rest(now: Evaluator, draws: Mapping[Variable, LocatedExpr]) -> None:
    for variable, located in draws.items():
        if variable not in now.columns:
            kind = object if variable.is_real else now.column(variable, [0]).dtype
            now.columns[variable] = now.draw(located.expression).astype(kind)


def _by_rejection(
    draws: Mapping[Variable, LocatedExpr], weight: LocatedExpr, count: int, rng: np.random.Generator
) -> dict[Variable, Column]:
    """Independent initial states with real variables, in proportion to the draws times the weight.

    A variable with a fixed density is proposed from boxes, which adapt, and that density joins the
    weight. The others are drawn as they stand.
    """
    bounds = Intervals(declared)
    ranges = {v: bounds.of(x.expression) if v.is_real else declared(v) for v, x in draws.items()}
    read = ancestors(weight.expression.reads, lambda v: draws[v].expression.reads)
    bounded = {v for v, (low, high) in ranges.items() if v in read and 0 < high - low < math.inf}
    fixed = {v: x for v, (x, _) in draws.items() if isinstance(x, Density) and not x.reads}
    densities = {v: x for v, x in fixed.items() if v in bounded}
    factors = [build.Renamed({x.outcome: v}).of(x.density) for v, x in densities.items()]
    target = build.call("*", [weight.expression, *factors], weight.at)
    # A variable that is given by a formula is bounded through the boxes of what it reads.
    formulas = {v: x.value for v, (x, _) in draws.items() if v.is_real and isinstance(x, Certain)}

    def envelope(low: Reals, high: Reals) -> Reals:
        boxes = {v: Affine(*map(np.float64, ranges[v])) for v in draws}
        boxes |= {v: Affine(low[:, i], high[:, i]) for i, v in enumerate(densities)}
        constant = Evaluator(1, rng, False, {}).of
        for variable, formula in formulas.items():
            boxes[variable] = bounds_of(formula, boxes, constant)
        return np.broadcast_to(bounds_of(target, boxes, constant).high, len(low))

    def completed(points: Reals) -> Evaluator:
        now = Evaluator(len(points), rng, True, {})
        for variable, column in zip(densities, points.T.tolist(), strict=True):
            now.columns[variable] = np.array(list(map(Fraction, column)), object)
        _draw_rest(now, draws)
        return now

    corners = np.array([ranges[v] for v in densities], float).reshape(-1, 2)
    partition = BoxEnvelope(corners[:, 0], corners[:, 1], envelope)
    batches, found = list[Mapping[Variable, Column]](), 0
    while found < count:
        size = _LEAST_BATCH if not found else max(_LEAST_BATCH, count - found)
        is_hopeless = found < (len(batches) - _FREE_BATCHES) * _LEAST_BATCH * _LEAST_SHARE
        if is_hopeless or not (proposal := partition.propose(size, rng)):
            cause = "too few initial states were found by sampling; give one as NAME=VALUE pairs"
            raise InputError(cause, weight.at)
        boxes, points, thresholds = proposal
        rough = Evaluator(size, rng, False, dict(zip(densities, points.T, strict=True)))
        if target.reads <= densities.keys():  # then only the points that are kept need the rest
            is_kept = thresholds <= rough.of(target)
            batches.append(completed(points[is_kept]).columns)
        else:
            now = completed(points)
            is_kept = thresholds <= now.of(target).astype(float)
            batches.append({v: column[is_kept] for v, column in now.columns.items()})
        found += int(is_kept.sum())
        partition.halve(boxes[~is_kept])
    return {v: np.concatenate([batch[v] for batch in batches])[:count] for v in draws}


def states_from(
    model: Model, belief: Mixture, blank: Evaluator, count: int, rng: np.random.Generator
) -> dict[Variable, Column]:
    cases = rng.choice(len(belief), count, p=[float(weight) for weight, _ in belief])
    drawn = {variable: np.zeros(count, object) for variable in model.states}
    for case in np.unique(cases):
        rows = np.flatnonzero(cases == case)
        for variable, marginal in zip(model.states, belief[case][1], strict=True):
            picks = rng.choice(len(marginal), len(rows), p=list(map(float, marginal.values())))
            low, high = np.array(list(marginal), object)[picks].T
            drawn[variable][rows] = low + (high - low) * list(map(Fraction, rng.random(len(rows))))
    return {v: x if v.is_real else blank.column(v, x.astype(int)) for v, x in drawn.items()}


def _weighted(model: Model, count: int, rng: np.random.Generator) -> Column:
    """Sample weighted finite states exactly, one variable after another, by halving its values."""
    problem = compile_problem(model)
    manager, start = problem.manager, problem.start
    positions = np.zeros((count, len(model.states)), int)
    assert start
    sizes = [len(state.domain) for state in model.states]
    waiting = [(start.weight, np.arange(count), 0, range(sizes[0]))]
    while waiting:
        weight, rows, place, values = waiting.pop()
        if len(values) == 1:
            positions[rows, place] = values[0]
            if place + 1 < len(sizes):
                waiting.append((weight, rows, place + 1, range(sizes[place + 1])))
            continue
        halves = values[: len(values) // 2], values[len(values) // 2 :]
        index, is_lower = manager.index(model.states[place]), np.arange(sizes[place]) < halves[1][0]
        parts = [weight * index.relabel(side.astype(float)) for side in (is_lower, ~is_lower)]
        masses = [manager.expectation(part, start.step).bounds()[0] for part in parts]
        picks = rng.random(len(rows)) * sum(masses) >= masses[0]
        for side, (part, half) in enumerate(zip(parts, halves, strict=True)):
            if len(own := rows[picks == side]):
                waiting.append((part, own, place, half))
    return positions


class Adversary:
    """Plays the largest or the smallest noise that it may, at random: not its worst."""

    def __init__(self, model: Model) -> None:
        problem = compile_hybrid(model)
        self._manager = manager = problem.manager
        if not problem.is_closed:
            manager.set_box(dict.fromkeys(problem.box, (-math.inf, math.inf)))
        self._ends: dict[str, list[tuple[Variable, list[Xadd]]]] = {}
        self._names = [action.name for action in model.actions]
        for action in problem.actions:
            for noise in reversed(action.noise):
                value, ends = manager.real(noise.variable), []
                with closed(f"bound {noise.variable.name}", noise.at):
                    for sign in (1, -1):
                        signed = noise.allowed.choose(value * sign, -math.inf)
                        end = manager.arg_max(signed, noise.variable)[0].first_annotation()
                        ends.append(manager.substitute_epsilon(end, Fraction(1, 10**9)))
                self._ends.setdefault(action.name, []).append((noise.variable, ends))
        self._all = list(model.noise)

    def pick(
        self, action: int, columns: MutableMapping[Variable, Column], rng: np.random.Generator
    ) -> None:
        count = len(next(iter(columns.values())))
        columns.update({variable: np.zeros(count, object) for variable in self._all})
        for variable, ends in self._ends.get(self._names[action], []):
            read = set().union(*map(self._manager.support, ends))
            for row, side in enumerate(rng.integers(2, size=count)):
                point = {v: columns[v][row] for v in read}
                point |= {v: v.domain.indices[x] for v, x in point.items() if not v.is_real}
                columns[variable][row] = self._manager.at(ends[side], point)
