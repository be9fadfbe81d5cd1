"""Work out a call without rounding, for many episodes at once."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from planner.model import operators, rounding
from planner.model.expressions import Call, Cases, Const, Expr, Read, Switch
from planner.model.operators import UndecidedError, UndefinedError
from planner.model.variables import Kind
from planner.runtime.errors import InputError


class Coded(NamedTuple):
    """A column as its distinct values, so that an operation is done once for each of them."""

    values: Sequence[Any]  # exact numbers, or the error for a test that cannot be decided
    codes: NDArray[np.intp]  # for each episode, a place in `values`


class ExactColumns:
    """Evaluates expressions without rounding. As in `Episodes`, what is undefined counts as 0."""

    def __init__(self, count: int, column_of: Callable[[Expr], Any]) -> None:
        """`column_of` gives variables, and the expressions that doubles hold exactly."""
        self._zeros = np.zeros(count, np.intp)
        self._column_of = column_of
        self._known: dict[Expr, Coded] = {}

    def of(self, e: Expr) -> Coded:
        if e not in self._known:
            self._known[e] = self._of(e)
        return self._known[e]

    def of_call(self, e: Call) -> Coded:
        def apply(*numbers: Any) -> Any:
            if errors := [x for x in numbers if isinstance(x, InputError)]:
                return errors[0]
            try:
                return operators.apply(e.operator, numbers)
            except UndecidedError as error:
                return InputError(str(error), e.at)
            except UndefinedError:
                return 0

        result, *others = map(self.of, e.operands)
        for other in others:
            width = len(other.values)
            pairs, codes = np.unique(result.codes * width + other.codes, return_inverse=True)
            values = [apply(result.values[p // width], other.values[p % width]) for p in pairs]
            result = _merged(values, codes)
        return result if others else _merged(list(map(apply, result.values)), result.codes)

    def _of(self, e: Expr) -> Coded:
        match e:
            case Const(value):
                return Coded([operators.unrounded(value)], self._zeros)
            case Call() if rounding.is_rounded(e):
                return self.of_call(e)
            case Cases(pairs, otherwise):
                return self._chosen([(self._column_of(test), x) for test, x in pairs], otherwise)
            case Switch(variable, cases, otherwise):
                subject, values = self._column_of(Read(variable)), variable.domain.values
                subject = subject.astype(float) if variable.domain.kind is Kind.REAL else subject
                branches = [(subject == values[i], x) for i, x in cases.items()]
                return self._chosen(branches, otherwise)
        distinct, codes = np.unique(self._column_of(e), return_inverse=True)
        found = distinct.tolist()
        if isinstance(e, Read) and not (domain := e.variable.domain).is_range and domain.values:
            found = [domain.values[domain.indices.get(float(x), 0)] for x in found]
        return Coded(list(map(operators.unrounded, found)), codes)

    def _chosen(self, pairs: Sequence[tuple[Any, Expr]], otherwise: Expr) -> Coded:
        values, codes = self.of(otherwise)
        for holds, branch in reversed(pairs):
            if holds.any():
                own = self.of(branch)
                codes = np.where(holds, own.codes + len(values), codes)
                values = [*values, *own.values]
        used, codes = np.unique(codes, return_inverse=True)
        return _merged([values[place] for place in used], codes)


def _merged(values: Sequence[Any], codes: NDArray[np.intp]) -> Coded:
    places: dict[Any, int] = {}
    new_codes = np.array([places.setdefault(x, len(places)) for x in values], np.intp)
    return Coded(list(places), new_codes[codes])
