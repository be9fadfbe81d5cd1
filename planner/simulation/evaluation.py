"""Evaluate expressions, and make draws, for many episodes at once."""

import operator
from collections.abc import Callable, Iterable, Mapping, MutableMapping
from dataclasses import dataclass
from fractions import Fraction
from functools import lru_cache, partial, reduce
from itertools import repeat
from typing import Any, TypeAlias

import numpy as np

from planner.model import parametric, rounding
from planner.model.build import exact_value
from planner.model.expressions import (
    Bernoulli,
    Call,
    Cases,
    Categorical,
    Certain,
    Const,
    Density,
    Expr,
    Parametric,
    Read,
    Switch,
)
from planner.model.irrational import Irrational, nearest_double, to_double
from planner.model.matrices import LazySwitch
from planner.model.mdp import Model
from planner.model.operators import JUMPS, OPERATORS, TRIGONOMETRIC
from planner.model.variables import Kind, Real, Rounded, Value, Variable, exact
from planner.runtime.errors import InputError
from planner.simulation.exact_columns import Coded, ExactColumns
from planner.simulation.lookups import lookup_of
from planner.simulation.rejection import from_density

Column: TypeAlias = Any
"""An array with one value for each episode. Numbers are doubles or, where boundaries must hold, Fractions."""

_ON_COLUMNS: dict[str, Callable[[Any, Any], Any]] = {
    "and": np.logical_and,
    "or": np.logical_or,
    "min": np.minimum,
    "max": np.maximum,
    "+": operator.add,
    **{name: OPERATORS[name].function for name in ("==", "!=", "<", "<=", ">", ">=")},
}
UFUNCS = {
    name: getattr(np, f"arc{name[1:]}" if name[0] == "a" else name)
    for name in ("sqrt", "exp", "log", *TRIGONOMETRIC)
}
_CLOSE = 1e-9  # a test of real variables that is this close to its boundary is redone exactly
_FEW = 64  # episodes, below which it does not pay to look for those with equal operands
_SHORT = 4096  # episodes
_MANY_CASES = 16  # of a switch, from which it pays to look which are taken


@dataclass(eq=False)
class Evaluator:
    """Evaluates expressions on a batch of episodes, with one column of values for each variable.
    All branches are computed, so what is undefined counts as 0. A solved model never takes it."""

    count: int
    rng: np.random.Generator
    is_exact: bool  # whether numbers are Fractions
    columns: MutableMapping[Variable, Column]

    def __post_init__(self) -> None:
        self._known: dict[Expr, Column] = {}
        self._positions: dict[Variable, Column] = {}  # of the values in `columns`
        self.undecided: list[InputError] = []  # tests on irrational numbers, which counted as 0

    def column(self, variable: Variable, positions: Any) -> Column:
        """The values at these positions of a finite domain."""
        values, kind = variable.domain.values, self._type(variable.domain.kind)
        if kind is float and variable.domain.is_range:
            return np.add(positions, float(values[0]))
        if len(values) >= _MANY_CASES and np.ndim(positions) == 1 and len(positions) < len(values):
            return np.array([self._plain(values[place]) for place in positions], kind)
        return np.array([self._plain(value) for value in values], kind)[positions]

    def assign(self, variable: Variable, positions: Column) -> None:
        """Give a finite variable the values at these positions."""
        self.columns[variable] = self.column(variable, positions)
        self._positions[variable] = positions

    def put(self, variable: Variable, column: Column) -> None:
        """Give a variable these values."""
        self.columns[variable] = column

    def of(self, e: Expr) -> Column:
        if e not in self._known:
            found = self._of(e)
            is_whole = isinstance(found, np.ndarray) and found.shape == (self.count,)
            self._known[e] = found if is_whole else _repeated(found, self.count)
        return self._known[e]

    def draw(self, e: Expr, wanted: Column = None) -> Column:
        """New samples of a distribution. They mean nothing outside the mask `wanted`."""
        if isinstance(e, Certain):
            return self._listed(e.value)
        wanted = np.full(self.count, True) if wanted is None else wanted
        match e:
            case LazySwitch() if e.column:
                return self._of(e)
            case Switch() if (found := self._looked_up(e)) is not None:
                return found
            case Cases() | Switch():
                parts, rest = [], wanted
                for holds, branch in self._taken_branches(e):
                    parts.append((rest & holds, branch))
                    rest = rest & ~holds
                return self._draw_each([*parts, (rest, e.otherwise)], e.kind)
            case Bernoulli(probability):
                return np.less(self.rng.random(self.count), self.of(probability).astype(float))
            case Categorical():
                return self._from_categorical(e, wanted)
            case Density():
                return self._from_density(e, np.flatnonzero(wanted))
            case Parametric():
                return self._from_family(e)
        return self.of(e)

    def weight(self, e: Expr) -> Column:
        """A probability or a weight, which is 0 or 1 wherever it is so without rounding."""
        chances = self.of(e).astype(float)
        if _reads_real(e) or not rounding.is_doubtful(e, chances):
            return chances
        return self._decoded(self._exact_columns().of(e), Kind.REAL).astype(float)

    def likelihood(self, e: Expr, drawn: Variable) -> Column:
        """The probability, or the density, with which the draw gives the variable's column."""
        match e:
            case Cases() | Switch():
                return self._branch(e, partial(self.likelihood, drawn=drawn))
            case Bernoulli(probability):
                chance = self.weight(probability)
                return np.where(self.columns[drawn], chance, 1 - chance)
            case Categorical(outcomes, weights):
                chance, total = np.zeros(self.count), np.zeros(self.count)
                for outcome, share in zip(outcomes, map(self.weight, weights), strict=True):
                    chance += share * self.likelihood(outcome, drawn)
                    total += share
                return chance / total
            case Density(outcome, density):
                columns = {**self.columns, outcome: self.columns[drawn]}
                return Evaluator(self.count, self.rng, False, columns).of(density).astype(float)
            case Certain() | Parametric() if drawn.is_real:
                cause = f"{drawn.name} has no density here; observe it as an interval"
                raise InputError(cause, e.at)
            case Certain(value):
                return (self._listed(value) == self.columns[drawn]).astype(float)
        return np.zeros(self.count)

    def _of(self, e: Expr) -> Any:
        match e:
            case Call(name, operands) if not rounding.needs_exactness(e):
                return self._call(name, list(map(self.of, operands)), e.kind)
            case Call():
                return self._near_reals(e) if _reads_real(e) else self._without_rounding(e)
            case Read(variable):
                return self.columns[variable]
            case Const(value):
                is_fraction = self.is_exact and e.kind is Kind.REAL
                constant = exact_value(e) if is_fraction else self._plain(value)
                return np.array(constant, self._type(e.kind))
            case LazySwitch(variable) if e.column:
                return e.column(self.columns[variable].astype(np.int64), self.rng)
            case Switch() if (found := self._looked_up(e)) is not None:
                return found
            case Cases() | Switch():
                return self._branch(e, self.of)
        return np.zeros((), self._type(e.kind))

    def _looked_up(self, e: Switch) -> Column:
        """The values or the samples of a wide switch over constants. None for any other."""
        if self.is_exact or not (lookup := lookup_of(e)):
            return None
        positions = {variable: self._positions_of(variable) for variable in lookup.variables}
        return lookup.at(positions, self.rng).astype(self._type(e.kind))

    def _without_rounding(self, e: Call) -> Column:
        if rewritten := rounding.in_integers(e):
            return self.of(rewritten)
        return self._decoded(self._exact_columns().of_call(e), e.kind)

    def _near_reals(self, e: Call) -> Column:
        """Evaluate in doubles, and again exactly in the episodes that are close to a jump."""
        operands = list(map(self.of, e.operands))
        result = self._call(e.operator, operands, e.kind)
        if e.operator not in JUMPS or (self.is_exact and not rounding.may_be_irrational(e)):
            return result
        x, y = operands[0].astype(float), operands[-1].astype(float)
        with np.errstate(all="ignore"):
            if e.kind is not Kind.BOOL:
                x = 2 * (x / y if len(operands) == 2 else x)
                y = np.round(x)
            # With no arithmetic inside, nothing can have cancelled.
            is_plain = e.kind is Kind.BOOL and all(isinstance(p, Read | Const) for p in e.operands)
            scale = abs(x) if is_plain else np.maximum(1, abs(x))
            is_close = np.isfinite(x - y) & (abs(x - y) <= _CLOSE * scale)
        if len(rows := np.flatnonzero(is_close)):
            result = np.array(result)
            result[rows] = self._decoded(self._exact_columns(rows).of_call(e), e.kind)
        return result

    def _listed(self, e: Expr) -> Column:
        """Values that equal those of a finite type, wherever they do so without rounding."""
        if e.kind is not Kind.REAL or _reads_real(e):
            return self.of(e)
        return self._decoded(self._exact_columns().of(e), e.kind, nearest_double)

    def _exact_columns(self, rows: Column = None) -> ExactColumns:
        if rows is None:
            return ExactColumns(self.count, self.of)
        return ExactColumns(len(rows), lambda e: self.of(e)[rows])

    def _decoded(
        self, coded: Coded, kind: Kind, rounded: Callable[[Any], float] = to_double
    ) -> Column:
        def plain(x: Any) -> Any:
            if isinstance(x, InputError):
                self.undecided.append(x)
                return 0
            is_kept = self.is_exact and not isinstance(x, Irrational)
            return x if is_kept else self._plain(rounded(x))

        return np.array(list(map(plain, coded.values)), self._type(kind))[coded.codes]

    def branches(self, e: Cases | Switch) -> list[tuple[Column, Expr]]:
        """Each branch but the last, with the episodes in which its own test holds."""
        if isinstance(e, Cases):
            return [(self.of(test).astype(bool), branch) for test, branch in e.cases]
        if (positions := self._positions.get(e.variable)) is not None:  # names are slow to compare
            return [(positions == i, branch) for i, branch in e.cases.items()]
        subject, values = self.columns[e.variable], e.variable.domain.values
        return [(subject == self._plain(values[i]), branch) for i, branch in e.cases.items()]

    def _taken_branches(self, e: Cases | Switch) -> list[tuple[Column, Expr]]:
        """The branches, without some that no episode takes. A switch may have thousands of
        actions."""
        if (
            isinstance(e, Cases)
            or len(e.cases) < _MANY_CASES
            or e.variable.domain.kind is Kind.REAL
        ):
            return self.branches(e)
        positions = self._positions_of(e.variable)
        taken = set(numbers_in(positions).tolist())
        return [(positions == i, branch) for i, branch in e.cases.items() if i in taken]

    def _positions_of(self, variable: Variable) -> Column:
        if variable not in self._positions:
            self._positions[variable] = positions_in(variable, self.columns[variable])
        return self._positions[variable]

    def _branch(self, e: Cases | Switch, result_of: Callable[[Expr], Column]) -> Column:
        result = result_of(e.otherwise)
        for holds, branch in reversed(self._taken_branches(e)):
            result = np.where(holds, result_of(branch), result) if holds.any() else result
        return result

    def _call(self, name: str, operands: list[Column], kind: Kind) -> Any:
        dtype = self._type(kind)
        if kind is not Kind.BOOL:
            operands = [x.astype(int).astype(dtype) if x.dtype == bool else x for x in operands]
        if name in ("not", "neg"):
            return ~operands[0] if name == "not" else -operands[0]
        if name in _ON_COLUMNS and name != "+" and not self.is_exact:  # these never warn
            return reduce(_ON_COLUMNS[name], operands)
        with np.errstate(all="ignore"):
            if name in _ON_COLUMNS:
                return reduce(_ON_COLUMNS[name], operands)
            if name == "/" and not self.is_exact:
                return np.where(operands[1] == 0, 0.0, np.divide(*operands))
            if name == "*":
                if (
                    not self.is_exact
                    and np.isfinite(product := reduce(np.multiply, operands)).all()
                ):
                    return product + 0.0  # which is never -0
                return reduce(lambda x, y: np.where((x == 0) | (y == 0), 0, x * y), operands)
            if name in UFUNCS and not self.is_exact:
                result = UFUNCS[name](operands[0].astype(float))
                return np.where(np.isfinite(result), result, 0.0)
            each = np.frompyfunc(partial(self._one, name), len(operands), 1)
            if self.count < _FEW or any(x.dtype == object for x in operands):
                return each(*operands).astype(dtype)
            rows, places = _distinct_rows(operands)
            return each(*[x[rows] for x in operands]).astype(dtype)[places]

    def _one(self, name: str, *operands: Any) -> Any:
        try:
            if name == "^" and self.is_exact and operands[1] == int(operands[1]):
                return Fraction(operands[0]) ** int(operands[1])
            first, *others = operands
            first = Fraction(first) if self.is_exact else first
            return self._plain(OPERATORS[name].function(first, *others))
        except (ArithmeticError, ValueError):
            return 0

    def _draw_each(self, parts: Iterable[tuple[Column, Expr]], kind: Kind) -> Column:
        """Sample each distribution in the episodes of its mask."""
        result: Column = np.zeros(self.count, self._type(kind))
        for mask, distribution in parts:
            if mask.any():
                np.putmask(
                    result, mask, self.draw(distribution, mask).astype(result.dtype, copy=False)
                )
        return result

    def _from_categorical(self, e: Categorical, wanted: Column) -> Column:
        shares = self.rng.random(self.count)
        if (ends := constant_ends(e)) is not None:
            picks = ends[:-1].searchsorted(shares * ends[-1], side="right")
        else:
            ends = np.cumsum([self.of(weight).astype(float) for weight in e.weights], axis=0)
            picks = (ends[:-1] <= shares * ends[-1]).sum(axis=0)
        if (constants := constant_outcomes(e, self.is_exact, self._type(e.kind))) is not None:
            return constants[picks]
        picked = numbers_in(picks)
        places = np.searchsorted(picked, picks) if len(picked) < len(e.outcomes) else picks
        outcomes = [e.outcomes[pick] for pick in picked]
        parts = ((wanted & (places == i), x) for i, x in enumerate(outcomes))
        return self._draw_each(parts, e.kind)

    def _from_density(self, e: Density, rows: Column) -> Column:
        rough = {
            v: c.astype(float) if c.dtype == object and v.domain.kind is not Kind.NAMED else c
            for v, c in self.columns.items()
            if v in e.reads
        }

        def within(some: Column, more: Mapping[Variable, Column]) -> Callable[[Expr], Column]:
            columns = {v: c[some] for v, c in rough.items()} | dict(more)
            return Evaluator(len(some), self.rng, False, columns).of

        low, high = (self.of(end)[rows].astype(float) for end in (e.low, e.high))
        result: Column = np.zeros(self.count, self._type(Kind.REAL))
        points = from_density(e, rows, (low, high), within, self.rng)
        result[rows] = list(map(Fraction, points.tolist())) if self.is_exact else points
        return result

    def _from_family(self, e: Parametric) -> Column:
        variate, standard = parametric.FAMILIES[e.family].variate, Variable("a variate", Real())
        arguments = [self.of(argument).astype(float) for argument in e.arguments]
        chances = np.maximum(self.rng.random(self.count), 2.0**-54)  # 0 may have no quantile
        rough = Evaluator(self.count, self.rng, False, {})
        rough._known |= dict(zip(e.arguments, arguments, strict=True))
        rough.columns[standard] = variate.quantile(chances, *arguments[: variate.shapes])
        points = np.nan_to_num(rough.of(parametric.outcome(e, Read(standard))))
        return np.array(list(map(Fraction, points.tolist())), object) if self.is_exact else points

    def _plain(self, value: Value) -> Any:
        return exact(value) if self.is_exact and isinstance(value, float) else value

    def _type(self, kind: Kind) -> type:
        number = object if self.is_exact else float
        return bool if kind is Kind.BOOL else object if kind is Kind.NAMED else number


def _repeated(value: Any, count: int) -> Column:
    """A short column is filled more quickly than it is broadcast."""
    return np.asarray(value).repeat(count) if count <= _SHORT else np.broadcast_to(value, count)


def positions_in(variable: Variable, column: Column) -> Column:
    """The positions of finite values. One that is outside the variable's type gets 0."""
    domain = variable.domain
    if domain.is_range and column.dtype != object:
        places = column - domain.values[0]
        return np.where((places >= 0) & (places < len(domain)), places, 0).astype(np.int64)
    return np.fromiter(map(domain.indices.get, column.tolist(), repeat(0)), np.int64, len(column))


def numbers_in(column: Column) -> Column:
    """The distinct numbers, in order, of a column of small integers that are not negative."""
    return np.flatnonzero(np.bincount(column))


def _reads_real(e: Expr) -> bool:
    return any(variable.is_real for variable in e.reads)


def _distinct_rows(columns: Iterable[Column]) -> tuple[Column, Column]:
    """One row for each combination of values, and for every row the place of its own among them."""
    columns = list(columns)
    table = np.array([x for x in columns if (x != x[0]).any()] or columns[:1])
    are_small = len(table) == 1 and 0 <= table.min() <= table.max() < table.size
    if are_small and ((whole := table[0].astype(np.intp)) == table[0]).all():  # no sort is needed
        rows = np.full(whole.max() + 1, -1)
        rows[whole] = np.arange(len(whole))
        return rows[rows >= 0], (np.cumsum(rows >= 0) - 1)[whole]
    order = np.lexsort(table)
    ordered = table.take(order, axis=1)
    is_first = np.append(True, (ordered[:, 1:] != ordered[:, :-1]).any(axis=0))
    places = np.empty(len(order), np.int64)
    places[order] = np.cumsum(is_first) - 1
    return order[is_first], places


@lru_cache(maxsize=256)
def constant_ends(e: Categorical) -> Column:
    """The running sums of the weights, or None if they depend on variables."""
    weights = [float(weight.value) for weight in e.weights if isinstance(weight, Const)]
    return np.cumsum(weights) if len(weights) == len(e.weights) else None


@lru_cache(maxsize=256)
def constant_outcomes(e: Categorical, is_exact: bool, kind: type) -> Column:
    """The value of each outcome, or None unless all are plain constants."""
    fixed = [x.value for x in e.outcomes if isinstance(x, Certain)]
    values = [x.value for x in fixed if isinstance(x, Const) and not isinstance(x.value, Rounded)]
    if len(values) < len(e.outcomes):
        return None
    return np.array([exact(x) if is_exact and isinstance(x, float) else x for x in values], kind)


def holds_at(model: Model, condition: Expr, rows: Column) -> Column:
    """Whether a condition on the state holds, where each row has the positions of finite values."""
    now = Evaluator(len(rows), np.random.default_rng(0), False, {})
    for variable, positions in zip(model.states, rows.T, strict=True):
        if variable in condition.reads:
            now.columns[variable] = now.column(variable, positions)
    return now.of(condition).astype(bool)
