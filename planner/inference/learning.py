"""Estimate a model's tables from data, by counting. What the model states as certain is kept."""

import warnings
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence, Set
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from planner.compiler.causes import when
from planner.formats.columns import CountOptions, folded_name, own_names, read_counts
from planner.formats.states import StateReader, position_of
from planner.inference.support import support
from planner.model import build
from planner.model.expressions import Expr, is_random
from planner.model.mdp import LocatedExpr, Model
from planner.model.network import Network, Potential, Table
from planner.model.tabulation import as_expression
from planner.model.variables import Finite, Variable, show, size_of
from planner.runtime.errors import InputError, ModelWarning, Position, Source
from planner.simulation.evaluation import Column, Evaluator

_MOST_ENTRIES = 2**20  # of one table


class Options(NamedTuple):
    smoothing: float = 1.0
    columns: CountOptions = CountOptions()
    keeps_zeros: bool = True  # whether an outcome that a random draw rules out stays ruled out


class Unseen(NamedTuple):
    """Settings of a variable's parents that no row has. Their possible outcomes are uniform."""

    variable: str
    actions: list[str] | None
    settings: int
    of: int
    examples: list[str]


class Learner:
    """Holds the rows of a data file, and estimates one conditional table at a time from them."""

    def __init__(
        self,
        variables: Sequence[Variable],
        data: Source,
        options: Options,
        action: Variable | None = None,
    ) -> None:
        if real := [variable.name for variable in variables if variable.is_real]:
            raise InputError(f"{real[0]} is real, and only finite variables have tables to count")
        rows, self._offsets, others = StateReader(variables, action).table(data)
        if not len(rows):
            raise InputError(f"{data.name} has no rows under its header")
        every = [*variables, *filter(None, [action])]
        self.columns = dict(zip(every, rows.T, strict=True))
        self.row_count = len(rows)
        self.counts_column = name = options.columns.column_of_counts(data, list(others))
        self.counts = np.array(
            read_counts(data, name, others[name], self._offsets) if name else [1.0] * len(rows)
        )
        of_trace = own_names(["episode", "step"], [v.name for v in variables]) if action else []
        self.unused = [x for x in options.columns.unused(others) if x not in (name, *of_trace)]
        self.unseen: list[Unseen] = []
        self._others = others
        self._data = data
        self._options = options

    def at(self, row: int) -> Position:
        return self._data.at(self._offsets[row])

    def add_column(self, variable: Variable, rows: Column) -> None:
        """Read these rows of a column that several variables of one name share."""
        names = [x for x in self._others if folded_name(x) == folded_name(variable.name)]
        if not names:
            raise InputError(f"{self._data.name} has no column for {variable.name}")
        name = variable.name if variable.name in names else names[0]
        self.unused = [other for other in self.unused if other != name]
        self.columns[variable] = np.zeros(self.row_count, np.int64)
        for row in rows:
            try:
                self.columns[variable][row] = position_of(variable, self._others[name][row])
            except InputError as error:
                raise InputError(error.cause, self.at(row)) from None

    def cases(self, variables: Iterable[Variable], rows: Column) -> Evaluator:
        """Prepare these rows for evaluating expressions over these variables."""
        cases = Evaluator(len(rows), np.random.default_rng(0), False, {})
        cases.columns.update({v: cases.column(v, self.columns[v][rows]) for v in variables})
        return cases

    def learned(
        self,
        variable: Variable,
        parents: Sequence[Variable],
        draw: Potential,
        rows: Column,
        actions: list[str] | None = None,
    ) -> Potential:
        scope = (*parents, variable)
        if isinstance(draw, LocatedExpr) and not is_random(draw.expression):
            self._refuse_contradictions(scope, draw.expression, rows)
            return draw
        if size_of(scope) > _MOST_ENTRIES:
            cause = f"the table of {variable.name} would have over {_MOST_ENTRIES:,} entries"
            raise InputError(cause, draw.at)
        shape = [len(each.domain) for each in scope]
        places = np.ravel_multi_index([self.columns[each][rows] for each in scope], shape)
        counts = np.bincount(places, self.counts[rows], size_of(scope)).reshape(shape)
        allowed = np.ones(shape, bool)
        if self._options.keeps_zeros:
            allowed = self._allowed(scope, draw, rows, places)
        is_empty = counts.sum(axis=-1, keepdims=True) == 0
        is_unseen = is_empty & (allowed.sum(axis=-1, keepdims=True) > 1)
        if is_unseen.any():
            settings = [
                {p: p.domain.values[i] for p, i in zip(parents, each, strict=False)}
                for each in np.argwhere(is_unseen)[:5]
            ]
            examples = [when(setting).removeprefix(", when ") for setting in settings]
            unseen = Unseen(variable.name, actions, int(is_unseen.sum()), is_unseen.size, examples)
            self.unseen.append(unseen)
        weights = counts + allowed * np.where(is_empty, 1.0, self._options.smoothing)
        return Table(scope, weights / weights.sum(axis=-1, keepdims=True), draw.at)

    def _allowed(
        self, scope: Sequence[Variable], draw: Potential, rows: Column, places: Column
    ) -> NDArray[np.bool_]:
        """The outcomes that the learned table may have. `places` are the rows' entries in it. A
        formula inside `bernoulli` is only a guess at the numbers, so rows may overrule its zeros."""
        *parents, variable = scope

        def ruled_out(row: int) -> str:
            *setting, value = (v.domain.values[self.columns[v][row]] for v in scope)
            context = when(dict(zip(parents, setting, strict=True)))
            return f"the model rules out {variable.name}={show(value)}{context}"

        allowed = support(draw, parents, variable)
        for overruling in rows[~allowed.ravel()[places]][:1]:
            allowed = support(draw, parents, variable, trusts_formulas=False)
            for row in rows[~allowed.ravel()[places]][:1]:
                advice = (
                    "correct this row or the model, or give --ignore-zeros to count every outcome"
                )
                raise InputError(f"{ruled_out(row)}; {advice}", self.at(row))
            cause = f"{ruled_out(overruling)}, but only by a formula inside bernoulli"
            text = f"{self.at(overruling)}: {cause}, so the counts replace it"
            warnings.warn(text, ModelWarning, stacklevel=1)
        return allowed

    def _refuse_contradictions(self, scope: Sequence[Variable], draw: Expr, rows: Column) -> None:
        cases = self.cases(scope, rows)
        for row in rows[cases.draw(draw) != cases.columns[scope[-1]]][:1]:
            cause = (
                f"the model defines {scope[-1].name} for certain, and this row has another value"
            )
            raise InputError(cause, self.at(row))


def learn_network(network: Network, data: Source, options: Options) -> tuple[Network, Learner]:
    for factor in network.factors:
        raise InputError("counting estimates draws, and no factors", factor.at)
    learner = Learner(network.variables, data, options)
    rows, start = np.flatnonzero(learner.counts), network.source.at(0)
    draws = {}
    for v in network.variables:
        if v not in network.decisions:
            draw = network.draws.get(v) or Table((v,), np.ones(len(v.domain)), start)
            draws[v] = learner.learned(v, network.parents[v], draw, rows)
    return replace(network, draws=draws), learner


def learn_model(model: Model, data: Source, options: Options) -> tuple[Model, Learner]:
    """Learn a model's dynamics. Actions that share a draw share their rows."""
    if model.is_hybrid:
        raise InputError("only finite variables have tables to count, and this model has real ones")
    choice = Variable("action", Finite(tuple(action.name for action in model.actions)))
    variables = [*model.states, *model.dynamics]
    uses = Counter(variable.name for variable in variables)
    namesakes = {variable for variable in model.intermediates if uses[variable.name] > 1}
    learner = Learner([v for v in variables if v not in namesakes], data, options, choice)
    steps, dynamics = _steps(model, learner, choice), dict[Variable, LocatedExpr]()
    own_steps = _own_steps(model, namesakes, steps, learner.columns[choice])
    for variable in filter(namesakes.__contains__, variables):
        learner.add_column(variable, own_steps[variable])
    for variable, located in model.dynamics.items():
        groups: dict[Expr, list[int]] = defaultdict(list)
        for number, action in enumerate(model.actions):
            groups[action.dynamics[variable].expression].append(number)
        relevant: Column = own_steps.get(variable, steps)
        branches: dict[int, Expr] = {}
        for e, numbers in groups.items():
            rows = relevant[np.isin(learner.columns[choice][relevant], numbers)]
            names = [model.actions[number].name for number in numbers]
            parents = [v for v in variables if v in e.reads]
            found = learner.learned(variable, parents, LocatedExpr(e, located.at), rows, names)
            branches |= dict.fromkeys(numbers, as_expression(found, variable).expression)
        draws = [branches[number] for number in range(len(branches))]
        dynamics[variable] = _by_action(choice, draws, located.at)
    legal = _by_action(choice, [a.legal.expression for a in model.actions], model.legal.at)
    reward = _by_action(choice, [a.reward.expression for a in model.actions], model.reward.at)
    changes = {"action_variables": (choice,), "concurrency": None, "preconditions": ()}
    budgets = [
        b._replace(
            spent=_by_action(
                choice, [build.given(b.spent[0], a.choice) for a in model.actions], b.at
            )
        )
        for b in model.budgets
    ]
    model = replace(model, budgets=tuple(budgets))
    model = replace(model, clock=None)  # it is written as the state variable that it has become
    return replace(model, dynamics=dynamics, legal=legal, reward=reward, **changes), learner  # type: ignore[arg-type]


def _steps(model: Model, learner: Learner, choice: Variable) -> Column:
    """The rows that are steps of the process. Nothing is drawn in a terminal state, so a row that
    starts in one tells nothing about the tables."""
    rows, terminal = np.flatnonzero(learner.counts), model.terminal.expression
    has_ended = learner.cases(terminal.reads, rows).of(terminal).astype(bool)
    for row in rows[has_ended][:1]:
        cause = f"{learner.at(row)}: this row starts in a terminal state, so it is left out"
        warnings.warn(f"{cause}; rows of this kind: {has_ended.sum():,}", ModelWarning, 1)
    rows = rows[~has_ended]
    numbers, is_legal = learner.columns[choice][rows], np.ones(len(rows), bool)
    for number in np.unique(numbers):
        legal, takes = model.actions[number].legal.expression, numbers == number
        is_legal[takes] = learner.cases(legal.reads, rows[takes]).of(legal)
    for row in rows[~is_legal][:1]:
        name = model.actions[learner.columns[choice][row]].name
        cause = f"the model does not allow the action {name} in this row's state"
        raise InputError(cause, learner.at(row))
    return rows


def _own_steps(
    model: Model, namesakes: Set[Variable], steps: Column, actions: Column
) -> dict[Variable, Column]:
    """Draws of one name, each inside its own action, share a column. They and the draws that
    depend on them are known only in the steps of the actions that use them."""
    if not namesakes:
        return {}
    used = [action.reads(model.states, model.observations) for action in model.actions]
    return {
        variable: steps[np.array([variable in each for each in used])[actions[steps]]]
        for variable in model.intermediates
        if variable not in model.observations and model.ancestors_of({variable}) & namesakes
    }


def _by_action(choice: Variable, branches: Sequence[Expr], at: Position) -> LocatedExpr:
    return LocatedExpr(build.switch(choice, branches), at)
