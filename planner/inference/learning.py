"""Estimate a model's tables from data, by counting. What the model states as certain is kept."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from planner.errors import InputError, Position, Source
from planner.factors.faults import when
from planner.formats.language.printing import is_random
from planner.model import build
from planner.model.expressions import Expr
from planner.model.mdp import Model, Stated
from planner.model.network import Network, Potential, Table
from planner.model.tabulation import as_stated
from planner.model.variables import Finite, Variable, size_of
from planner.simulation.evaluation import Column, Episodes
from planner.solution.states import StateReader

_MOST_ENTRIES = 2**20  # of one table


class Unseen(NamedTuple):
    """Settings of a variable's parents that no row has. Their rows are uniform."""

    variable: str
    actions: list[str] | None
    settings: int
    of: int
    examples: list[str]


class Learner:
    def __init__(self, variables: Sequence[Variable], data: Source, smoothing: float) -> None:
        if real := [variable.name for variable in variables if variable.is_real]:
            raise InputError(f"{real[0]} is real, and only finite variables have tables to count")
        rows, self._offsets = StateReader(variables).located_table(data)
        if not rows:
            raise InputError(f"{data.name} has no rows under its header")
        self.columns = dict(zip(variables, np.array(rows, np.int64).T, strict=True))
        self.row_count = len(rows)
        self.unseen: list[Unseen] = []
        self._data = data
        self._smoothing = smoothing

    def learned(
        self,
        variable: Variable,
        parents: Sequence[Variable],
        draw: Potential,
        rows: Column,
        actions: list[str] | None = None,
    ) -> Potential:
        scope = (*parents, variable)
        if isinstance(draw, Stated) and not is_random(draw.expression):
            self._refuse_contradictions(scope, draw.expression, rows)
            return draw
        if size_of(scope) > _MOST_ENTRIES:
            raise InputError(
                f"the table of {variable.name} would have over {_MOST_ENTRIES:,} entries", draw.at
            )
        shape = [len(each.domain) for each in scope]
        places = np.ravel_multi_index([self.columns[each][rows] for each in scope], shape)
        counts = np.bincount(places, minlength=size_of(scope)).reshape(shape)
        is_unseen = counts.sum(axis=-1, keepdims=True) == 0
        if is_unseen.any():
            settings = [
                {p: p.domain.values[i] for p, i in zip(parents, each, strict=False)}
                for each in np.argwhere(is_unseen)[:5]
            ]
            examples = [when(setting).removeprefix(", when ") for setting in settings]
            self.unseen.append(
                Unseen(variable.name, actions, int(is_unseen.sum()), is_unseen.size, examples)
            )
        weights = counts + np.where(is_unseen, 1.0, self._smoothing)
        return Table(scope, weights / weights.sum(axis=-1, keepdims=True), draw.at)

    def _refuse_contradictions(self, scope: Sequence[Variable], draw: Expr, rows: Column) -> None:
        cases = Episodes(len(rows), np.random.default_rng(0), False, {})
        cases.columns.update({v: cases.column(v, self.columns[v][rows]) for v in scope})
        for row in rows[cases.draw(draw) != cases.columns[scope[-1]]][:1]:
            raise InputError(
                f"the model defines {scope[-1].name} for certain, and this row has another value",
                self._data.at(self._offsets[row]),
            )


def learn_network(network: Network, data: Source, smoothing: float) -> tuple[Network, Learner]:
    for factor in network.factors:
        raise InputError("counting estimates draws, and no factors", factor.at)
    learner = Learner(network.variables, data, smoothing)
    rows, start = np.arange(learner.row_count), network.source.at(0)
    draws = {
        v: learner.learned(
            v, network.parents[v], network.draws.get(v) or _placeholder(v, start), rows
        )
        for v in network.variables
        if v not in network.decisions
    }
    return replace(network, draws=draws), learner


def learn_model(model: Model, data: Source, smoothing: float) -> tuple[Model, Learner]:
    """Actions that share a draw in the model share their rows. Rewards stay as they are."""
    if model.is_hybrid:
        raise InputError("only finite variables have tables to count, and this model has real ones")
    choice = Variable("action", Finite(tuple(action.name for action in model.actions)))
    variables = [*model.states, choice, *model.dynamics]
    learner, dynamics = Learner(variables, data, smoothing), dict[Variable, Stated]()
    for variable, stated in model.dynamics.items():
        groups: dict[Expr, list[int]] = defaultdict(list)
        for number, action in enumerate(model.actions):
            groups[action.dynamics[variable].expression].append(number)
        branches: dict[int, Expr] = {}
        for e, numbers in groups.items():
            rows = np.flatnonzero(np.isin(learner.columns[choice], numbers))
            names = [model.actions[number].name for number in numbers]
            found = learner.learned(
                variable, [v for v in variables if v in e.reads], Stated(e, stated.at), rows, names
            )
            branches |= dict.fromkeys(numbers, as_stated(found, variable).expression)
        dynamics[variable] = _by_action(choice, branches, stated.at)
    legal, reward = (
        _by_action(
            choice,
            {n: getattr(a, part).expression for n, a in enumerate(model.actions)},
            getattr(model, part).at,
        )
        for part in ("legal", "reward")
    )
    changes = {"action_variables": (choice,), "concurrency": None, "preconditions": ()}
    return replace(model, dynamics=dynamics, legal=legal, reward=reward, **changes), learner  # type: ignore[arg-type]


def _by_action(choice: Variable, branches: Mapping[int, Expr], at: Position) -> Stated:
    return Stated(build.switch(choice, [branches[number] for number in range(len(branches))]), at)


def _placeholder(variable: Variable, at: Position) -> Table:
    return Table((variable,), np.zeros(0), at)
