"""The two things in an episode that a model does not state as plain draws."""

import math
from collections.abc import Callable, MutableMapping
from fractions import Fraction

import numpy as np

from planner.diagrams.space import Add
from planner.diagrams.xadd.calculus import Xadd, closed
from planner.diagrams.xadd.piecewise import Point
from planner.errors import InputError
from planner.factors.hybrid.problem import compile_hybrid
from planner.factors.problem import compile_problem
from planner.model.densities import any_value
from planner.model.mdp import Model, Stated, parents_first
from planner.model.variables import Number, Variable
from planner.simulation.evaluation import Column, Episodes
from planner.solution.beliefs import Mixture

_CANDIDATES = 50  # for each episode, where a weight picks among real states


def first_states(
    model: Model,
    episodes: Callable[[dict[Variable, Column]], Episodes],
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
        return {
            v: blank.column(v, column)
            for v, column in zip(model.states, _weighted(model, count, rng).T, strict=True)
        }
    now = Episodes(count * (_CANDIDATES if weight else 1), rng, model.is_hybrid, {})
    if joint:
        now.columns.update({v: now.column(v, x) for v, x in joint.sample(count, rng).items()})
    others = [state for state in model.states if state not in now.columns]
    draws = {s: model.initial.draws.get(s) or Stated(any_value(s, at), at) for s in others}
    for variable, stated in parents_first(draws).items():
        now.columns[variable] = now.draw(stated.expression).astype(
            object if variable.is_real else blank.column(variable, [0]).dtype
        )
    rows = np.arange(count)
    if weight:
        if not (chances := now.of(weight.expression).astype(float)).any():
            raise InputError(
                "no first state was found by sampling; give one as NAME=VALUE pairs", weight.at
            )
        rows = rng.choice(len(chances), count, p=chances / chances.sum())
    return {state: now.columns[state][rows] for state in model.states}


def states_from(
    model: Model, belief: Mixture, blank: Episodes, count: int, rng: np.random.Generator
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
    """One variable after another, each by its exact probability given those before it."""
    problem = compile_problem(model)
    space, start, positions = (
        problem.space,
        problem.start,
        np.zeros((count, len(model.states)), int),
    )
    assert start
    waiting: list[tuple[Add, Column, int]] = [(start.weight, np.arange(count), 0)]
    while waiting:
        weight, rows, place = waiting.pop()
        if place == len(model.states) or not len(rows):
            continue
        index = space.index(model.states[place])
        parts = [weight * index.relabel(case) for case in np.eye(len(model.states[place].domain))]
        masses = np.array([space.expectation(part, start.step).bounds()[0] for part in parts])
        picks = positions[rows, place] = rng.choice(len(parts), len(rows), p=masses / masses.sum())
        waiting += [(part, rows[picks == value], place + 1) for value, part in enumerate(parts)]
    return positions


class Adversary:
    """Plays the largest or the smallest noise that it may, at random: not its worst."""

    def __init__(self, model: Model) -> None:
        problem = compile_hybrid(model)
        self._calculus = calculus = problem.calculus
        calculus.set_box(
            {} if problem.is_closed else dict.fromkeys(problem.box, (-math.inf, math.inf))
        )
        self._ends: dict[str, list[tuple[Variable, list[Xadd]]]] = {}
        self._names = [action.name for action in model.actions]
        for action in problem.actions:
            for noise in reversed(action.noise):
                value, ends = calculus.real(noise.variable), []
                with closed(f"bound {noise.variable.name}", noise.at):
                    for sign in (1, -1):
                        best, _ = calculus.arg_max(
                            noise.allowed.choose(value * sign, -math.inf), noise.variable
                        )
                        ends.append(calculus.with_nudge(best.first_note(), Fraction(1, 10**9)))
                self._ends.setdefault(action.name, []).append((noise.variable, ends))
        self._all = list(model.noise)

    def pick(
        self, action: int, columns: MutableMapping[Variable, Column], rng: np.random.Generator
    ) -> None:
        count = len(next(iter(columns.values())))
        columns.update({variable: np.zeros(count, object) for variable in self._all})
        for variable, ends in self._ends.get(self._names[action], []):
            read = set().union(*map(self._calculus.support, ends))
            for row, side in enumerate(rng.integers(2, size=count)):
                point: dict[Variable, Number] = {
                    v: columns[v][row] if v.is_real else v.domain.indices[columns[v][row]]
                    for v in read
                }
                columns[variable][row] = self._calculus.at(ends[side], point)
