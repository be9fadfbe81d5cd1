"""Evaluate terms at every combination of the values of some axes."""

from collections.abc import Iterable, Iterator, Sequence
from copy import copy
from functools import reduce
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from planner.compiler.arrays.estimates import estimate
from planner.compiler.arrays.exact import Exact
from planner.compiler.arrays.terms import Reals, Term, size_of, subterms
from planner.compiler.causes import RANGE_TOLERANCE, SUM_TOLERANCE
from planner.compiler.compiler import SAFE_SIZE
from planner.diagrams.manager import Budget
from planner.model.rounding import is_doubtful
from planner.model.variables import Kind


class Tuning(NamedTuple):
    part: int = 2**16  # entries that are evaluated at a time, so that they stay in the cache


TUNING = Tuning()

_WORK = {"exact": 30, "^": 20, "table": 4, "place": 20}  # for each entry; 1 for the others
_WORK_OF_A_TERM = 5000
_PRECISION = 1e-9  # relative; a bound on the rounding of a real number, past which it is made exact
_PLAIN: dict[str, Any] = {"+": np.add, "min": np.minimum, "max": np.maximum}
_FUNCTIONS = {"asin": "arcsin", "acos": "arccos", "atan": "arctan", "^": "power", "/": "divide"}


class Places(NamedTuple):
    """The data of `place`, which finds a number among some whole ones."""

    keys: tuple[float, ...]
    is_whole: bool = True

    @property
    def ends(self) -> tuple[float, float]:
        return 0, len(self.keys) - 1


def work_of(terms: Iterable[Term]) -> float:
    """What evaluating the terms costs, in operations on one entry."""
    return sum(
        _WORK_OF_A_TERM + size_of(term.axes) * _WORK.get(term.operator, 1) * len(term.operands)
        for term in subterms(terms)
    )


class Grid:
    """Evaluates terms at all values of some axes. Each result has a dimension for each axis, of
    length 1 where it does not read that axis."""

    def __init__(self, axes: Sequence[Term], budget: Budget) -> None:
        self.shape = tuple(axis.size for axis in axes)
        self._axes, self._budget = axes, budget
        self._known: dict[Term, NDArray[Any]] = {}
        self._whole: Grid | None = None  # of which this is a part

    def parts(self) -> Iterator[tuple[int, "Grid"]]:
        """Cuts the grid along its first axis. Each part comes with the position where it starts."""
        first, count = self._axes[0], self.shape[0]
        length = max(1, TUNING.part // size_of(self._axes[1:]))
        for start in range(0, count, length):
            part, values = copy(self), self.of(first)[start : start + length]
            part.shape = (len(values), *self.shape[1:])
            part._known, part._whole = {first: values}, self
            yield start, part

    def flat(self, term: Term) -> Reals:
        """The value at each entry, with the last axis changing fastest."""
        return np.broadcast_to(self.numbers(term), self.shape).ravel()

    def numbers(self, term: Term) -> Reals:
        return self.of(term).astype(float, copy=False)

    def of(self, term: Term) -> NDArray[Any]:
        """The values as doubles or, for a condition that has no fault, perhaps as booleans."""
        if self._whole and self._axes[0] not in term.axes:
            return self._whole.of(term)
        if (known := self._known.get(term)) is None:
            self._budget.poll()
            with np.errstate(all="ignore"):
                known = self._known[term] = self._evaluated(term)
        return known

    def _evaluated(self, term: Term) -> Any:
        operands, ones = term.operands, (1,) * len(self.shape)
        match term.operator:
            case "constant" | "undefined":
                return np.full(ones, term.data, float)
            case "axis":
                shape = [-1 if axis is term else 1 for axis in self._axes]
                return np.arange(term.low, term.high + 1, dtype=float).reshape(shape)
            case "linear":
                return self._linear(term)
            case "and" | "or" | "not" if not term.may_fail:
                truths = sorted(
                    (self.of(x).astype(bool, copy=False) for x in operands), key=np.size
                )
                function = np.logical_and if term.operator == "and" else np.logical_or
                return ~truths[0] if term.operator == "not" else reduce(function, truths)
            case "if":
                test = self.of(operands[0])
                result = np.where(test, self.of(operands[1]), self.of(operands[2]))
                return _failing_with(result, test, operands[0])
            case "select":
                return self._selected(self.numbers(operands[0]), list(map(self.of, operands[1:])))
        return self._of_numbers(term, [self.numbers(operand) for operand in operands])

    def _of_numbers(self, term: Term, operands: list[Reals]) -> Any:
        x, y, first = operands[0], operands[-1], term.operands[0]
        match name := term.operator:
            case "at_most_zero":
                return _failing_with(x <= 0, x, first)
            case "is_zero" | "not":
                return _failing_with(x == 0, x, first)
            case "table":
                entries, start = term.data
                return _failing_with(
                    entries.take((x - start).astype(np.intp), mode="clip"), x, first
                )
            case "place":
                order = np.argsort(keys := np.array(term.data.keys))
                found = order.take(np.searchsorted(keys[order], x), mode="clip")
                return np.where(keys[found] == x, found, np.nan)
            case "within":
                return np.where((term.data[0] <= x) & (x <= term.data[1]), x, np.nan)
            case "defined":
                return x * 0
            case "moderate":
                return np.where((abs(x) <= term.data) | (x == -np.inf), x, np.nan)
            case "+" | "min" | "max":
                return reduce(_PLAIN[name], sorted(operands, key=np.size))
            case "neg":
                return -x
            case "abs":
                return abs(x)
            case "*":
                if np.isnan(product := x * y).any():  # 0 times infinity is 0
                    product[np.isnan(product) & ~np.isnan(x) & ~np.isnan(y)] = 0
                return product
            case "//" | "%":
                quotient = np.floor(x / (np.where(y == 0, np.nan, y) if term.may_fail else y))
                return quotient if name == "//" else x - y * quotient
            case "shares":
                return self._shares(x, operands[1:], term.data)
            case "exact":
                return self._exact(term.data, operands)
            case "weight":
                return self._weight(term.data, x, operands[1:])
        result = getattr(np, _FUNCTIONS.get(name, name))(*operands)
        if np.isfinite(result).all() and name != "^":
            return result
        is_new = np.isinf(result) & ((np.isfinite(x) & np.isfinite(y)) | (y == 0))
        return np.where(is_new | np.isnan(x) | np.isnan(y), np.nan, result)

    def _linear(self, term: Term) -> Reals:
        """The small arrays are added first."""
        total = np.full((1,) * len(self.shape), float(term.offset))
        parts = [(self.of(part), float(factor)) for part, factor in term.parts.items()]
        for values, factor in sorted(parts, key=lambda part: part[0].size):
            is_whole = total.shape == np.broadcast_shapes(total.shape, values.shape)
            function = np.subtract if factor == -1 else np.add
            scaled = values if abs(factor) == 1 else factor * values
            is_spare = scaled is not values and scaled.shape == self.shape
            total = function(total, scaled, out=total if is_whole else scaled if is_spare else None)
        return total

    def _selected(self, index: Reals, cases: Sequence[NDArray[Any]]) -> Reals:
        result = np.full(np.broadcast_shapes(index.shape, *{x.shape for x in cases}), np.nan)
        numbers = np.clip(index, 0, len(cases) - 1)
        if index.size != max(index.shape):
            for number, case in enumerate(cases):
                np.copyto(result, case, where=numbers == number)
            return result
        axis = int(np.argmax(index.shape))
        for number, case in enumerate(cases):
            found = np.flatnonzero(numbers == number)
            places = (slice(None),) * axis + (found if index.size > 1 else slice(None),)
            if len(found):
                result[places] = case[places] if case.shape[axis] > 1 else case
        return result

    def _shares(self, outcome: Reals, weights: Sequence[Reals], normalise: bool) -> Reals:
        """The probabilities of a draw, whose outcomes are numbered along the last axis."""
        shape = np.broadcast_shapes(*{weight.shape for weight in weights})
        shares = np.zeros((*shape[:-1], outcome.shape[-1]))
        for number, weight in enumerate(weights):
            shares[..., number] = weight[..., 0]
        return checked_shares(shares, normalise)

    def _exact(self, exact: Exact, inputs: Sequence[Reals]) -> Reals:
        """In doubles wherever their rounding cannot show."""
        values, errors = estimate(exact.expression, dict(zip(exact.inputs, inputs, strict=True)))
        is_sure = (errors == 0) | (errors < _PRECISION * abs(values))
        if exact.expression.kind is not Kind.REAL or exact.target:
            is_sure = errors == 0
        if exact.target:
            domain = exact.target.domain
            values = values - float(domain.values[0] if domain.is_range else np.nan)
            values = np.where((values >= 0) & (values < len(domain)), values, np.nan)
            is_sure = is_sure & domain.is_range
        values = np.broadcast_to(values, np.broadcast_shapes(*[x.shape for x in inputs]))
        return (
            values
            if is_sure.all()
            else np.where(is_sure, values, self._exactly(exact, inputs, ~is_sure))
        )

    def _weight(self, exact: Exact, values: Reals, inputs: Sequence[Reals]) -> Reals:
        """A probability or a weight, which is 0 or 1 wherever it is so without rounding."""
        if not is_doubtful(exact.expression, values):
            return values
        distance = np.minimum(abs(values), abs(1 - values))
        is_near = (distance > 0) & (distance < 1e-12)
        return np.where(is_near, self._exactly(exact, inputs, is_near), values)

    def _exactly(self, exact: Exact, inputs: Sequence[Reals], is_wanted: NDArray[Any]) -> Reals:
        is_wanted, *columns = np.broadcast_arrays(is_wanted, *inputs)
        done: dict[tuple[float, ...], float] = {}
        rows = list(zip(*[column[is_wanted].tolist() for column in columns], strict=True))
        for row in rows:
            if row not in done:
                self._budget.tick(64)
                done[row] = exact.at(row)
        result = np.zeros(is_wanted.shape)
        result[is_wanted] = [done[row] for row in rows]
        return result


def checked_shares(weights: Reals, normalise: bool) -> Reals:
    """Scales the last axis to sum to 1. It becomes NaN where its numbers are no distribution."""
    low, high = (0, SAFE_SIZE) if normalise else (-RANGE_TOLERANCE, 1 + RANGE_TOLERANCE)
    is_valid = ((low <= weights) & (weights < high)).all(axis=-1, keepdims=True)
    weights = np.clip(weights, 0, SAFE_SIZE if normalise else 1)
    total = weights.sum(axis=-1, keepdims=True)
    is_valid &= total > 0 if normalise else abs(total - 1) <= SUM_TOLERANCE
    shares: Reals = weights / np.where(is_valid, total, np.nan)
    return shares


def _failing_with(result: NDArray[Any], values: NDArray[Any], operand: Term) -> NDArray[Any]:
    return np.where(np.isnan(values), np.nan, result) if operand.may_fail else result
