"""The types and values that Python programs give to variables."""

import math
from collections.abc import Iterable
from fractions import Fraction
from typing import Any, TypeAlias

import numpy as np

from planner.model.variables import BOOL, MOST_VALUES, Domain, Finite, Real, Value, exact
from planner.runtime.errors import InputError, TooLarge

PythonType: TypeAlias = type[bool] | type[float] | Real | Iterable[Any]
"""`bool`, `float`, `Real(low, high)`, a `range`, or a list of numbers or of names."""


def plain_value(given: object) -> Value:
    """A number, a truth value or a name, without numpy's wrapping."""
    value = given.item() if isinstance(given, np.generic | np.ndarray) and not given.ndim else given
    if not isinstance(value, int | float | str):
        raise InputError(f"expected a number, a truth value or a name, not {type(given).__name__}")
    if isinstance(value, float) and math.isnan(value):
        raise InputError("NaN is no value")
    return value


def domain_of(name: str, given: PythonType) -> Domain:
    """The domain of the variable of this name."""
    if given is bool or given is float:
        return BOOL if given is bool else Real()
    if isinstance(given, Real):
        ends = given.low, given.high
        low, high = (x if isinstance(x, Fraction) else exact(float(x)) for x in ends)
        if not low <= high:
            raise InputError(f"the interval of {name} is empty")
        return Real(low, high, given.binds)
    if not isinstance(given, Iterable) or isinstance(given, str | type | set):
        raise InputError(
            f"the type of {name} is bool, a range, a list of values or Real(low, high)"
        )
    if isinstance(given, range) and len(given) > MOST_VALUES:
        raise TooLarge(f"{name} has more than the limit of {MOST_VALUES:,} values")
    if isinstance(given, range) and given and given.step == 1:
        return Finite(given)
    values = list(map(plain_value, given))
    kinds = set(map(type, values))
    if isinstance(given, tuple) and len(values) == 2 and kinds <= {int, float}:
        raise InputError(
            f"the type of {name} could be an interval or two values; write Real{given} or {values}"
        )
    if kinds == {int, float}:
        values = list(map(float, values))
    elif len(kinds) != 1:
        raise InputError(f"{name} needs values that are all numbers, or all names")
    if len(set(values)) < len(values):
        raise InputError(f"a value of {name} is listed twice")
    return Finite(tuple(values))
