"""The expressions of the builder, which Python's operators put together as text."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from fractions import Fraction
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from planner.formats.language import printing
from planner.model.python_types import plain_value
from planner.model.variables import show
from planner.runtime.errors import InputError

Operand: TypeAlias = "Term | float | Fraction | str | np.generic"

_IF, _OR, _AND, _NOT, _COMPARE, _SUM, _PRODUCT, _UNARY, _POWER, _ATOM = range(10)


def _infix(
    sign: str, level: int, is_reflected: bool = False
) -> Callable[["Term", Operand], "Term"]:
    def joined(self: "Term", other: Operand) -> "Term":
        if isinstance(other, np.ndarray | TermArray) and other.shape:
            each: Any = np.frompyfunc(lambda x: joined(self, x), 1, 1)(np.asarray(other, object))
            return each  # type: ignore[no-any-return]
        left, right = (term_of(other), self) if is_reflected else (self, term_of(other))
        may_chain = level not in (_COMPARE, _POWER)
        text = f"{left.enclosed(level + (not may_chain))} {sign} {right.enclosed(level + 1)}"
        return Term(text, level)

    return joined


def _both_ways(sign: str, level: int) -> tuple[Callable[["Term", Operand], "Term"], ...]:
    return _infix(sign, level), _infix(sign, level, True)


@dataclass(frozen=True, eq=False, repr=False)
class Term:
    """An expression or a draw. `&`, `|` and `~` stand for `and`, `or` and `not`."""

    text: str
    level: int = _ATOM  # how tightly it binds
    is_draw: bool = False

    __array_priority__ = 1000  # so that numpy leaves `array < term` to us

    __add__, __radd__ = _both_ways("+", _SUM)
    __sub__, __rsub__ = _both_ways("-", _SUM)
    __mul__, __rmul__ = _both_ways("*", _PRODUCT)
    __truediv__, __rtruediv__ = _both_ways("/", _PRODUCT)
    __floordiv__, __rfloordiv__ = _both_ways("//", _PRODUCT)
    __mod__, __rmod__ = _both_ways("%", _PRODUCT)
    __pow__, __rpow__ = _both_ways("^", _POWER)
    __and__, __rand__ = _both_ways("and", _AND)
    __or__, __ror__ = _both_ways("or", _OR)
    __lt__, __le__ = _infix("<", _COMPARE), _infix("<=", _COMPARE)
    __gt__, __ge__ = _infix(">", _COMPARE), _infix(">=", _COMPARE)
    __eq__ = _infix("==", _COMPARE)  # type: ignore[assignment]
    __ne__ = _infix("!=", _COMPARE)  # type: ignore[assignment]
    __hash__ = object.__hash__

    def __neg__(self) -> "Term":
        return Term(f"-{self.enclosed(_POWER)}", _UNARY)

    def __invert__(self) -> "Term":
        return Term(f"not {self.enclosed(_NOT)}", _NOT)

    def __abs__(self) -> "Term":
        return call("abs", [self])

    def __floor__(self) -> "Term":
        return call("floor", [self])

    def __ceil__(self) -> "Term":
        return call("ceil", [self])

    def __round__(self) -> "Term":
        """Halves go to the even neighbour, as in Python."""
        return call("round_even", [self])

    def exp(self) -> "Term":
        """`numpy.exp` calls this, and `numpy.log` and `numpy.sqrt` do likewise."""
        return call("exp", [self])

    def log(self) -> "Term":
        return call("log", [self])

    def sqrt(self) -> "Term":
        return call("sqrt", [self])

    def __bool__(self) -> bool:
        raise InputError(
            f"'{self}' has no value yet, so Python cannot test it; use &, |, ~, where, minimum "
            "and maximum in place of 'and', 'or', 'not', 'if', 'min' and 'max'"
        )

    def __index__(self) -> int:
        raise InputError(
            f"'{self}' has no value yet, so Python cannot use it as a number; to look it up in a "
            "list or an array, declare that with param"
        )

    @property
    def next(self) -> "Term":
        """The value of this state variable after the step."""
        return Term(f"{self}'")

    def where(self, then: Operand, otherwise: Operand) -> "Term":
        """`then` where this condition holds, and else `otherwise`."""
        first, second = term_of(then), term_of(otherwise)
        text = f"if {self.enclosed()} then {first.enclosed()} else {second}"
        return Term(text, _IF, first.is_draw or second.is_draw)

    def enclosed(self, level: int = _OR) -> str:
        return self.text if self.level >= level else f"({self.text})"

    def definition(self) -> str:
        return f" {'~' if self.is_draw else '='} {self}"

    def __repr__(self) -> str:
        return self.text


@dataclass(frozen=True, eq=False)
class TermArray:
    """An array of variables or of constants. An index may be a term, and counts from 0. Arithmetic,
    comparisons and slices give numpy arrays of terms."""

    name: str
    shape: tuple[int, ...]
    first: int = 0  # the index at which the language starts to count
    given: tuple[str, ...] = ()  # the indices that are fixed already

    def __len__(self) -> int:
        return self.shape[0]

    def __iter__(self) -> Iterator[Any]:
        return (self[index] for index in range(len(self)))

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> NDArray[Any]:
        table = np.empty(self.shape, object)
        for index in np.ndindex(self.shape):
            table[index] = self[index]
        return table

    def __getitem__(self, key: Any) -> Any:
        indices = key if isinstance(key, tuple) else (key,)
        if any(isinstance(index, slice | list | np.ndarray) for index in indices):
            return np.asarray(self)[key]
        if len(indices) > len(self.shape):
            raise InputError(
                f"{self.name} has the shape {self.shape}, so these are too many indices"
            )
        given = (*self.given, *map(self._index, indices, self.shape))
        if rest := self.shape[len(indices) :]:
            return replace(self, shape=rest, given=given)
        return Term(f"{word(self.name)}[{', '.join(given)}]")

    def _index(self, index: Any, size: int) -> str:
        if isinstance(index, Term):
            return str(index + self.first if self.first else index)
        if not (isinstance(index, int | np.integer) and -size <= index < size):
            raise InputError(f"an index of {self.name} runs from 0 to {size - 1}, not {index!r}")
        return str(index % size + self.first)

    @property
    def next(self) -> NDArray[Any]:
        """The values of these state variables after the step."""
        return np.asarray(np.frompyfunc(lambda term: term.next, 1, 1)(np.asarray(self)))

    def __bool__(self) -> bool:
        raise InputError(f"{self.name} has no values yet, so Python cannot test it")

    def sum(self, axis: int | None = None, **options: Any) -> Any:
        return np.asarray(self).sum(axis, **options)


def _by_element(name: str) -> Callable[..., Any]:
    return lambda self, *others: getattr(np.asarray(self), name)(*others)


def _compared(name: str) -> Callable[..., Any]:
    """numpy's own comparisons would ask each result for its truth value."""
    each = np.frompyfunc(lambda term, other: getattr(term, name)(other), 2, 1)
    return lambda self, other: each(np.asarray(self), np.asarray(other, object))


for _name in ("add", "sub", "mul", "truediv", "floordiv", "mod", "pow", "matmul", "and", "or"):
    for _method in (f"__{_name}__", f"__r{_name}__"):
        setattr(TermArray, _method, _by_element(_method))
for _method in ("__neg__", "__abs__", "__invert__"):
    setattr(TermArray, _method, _by_element(_method))
for _method in ("__eq__", "__ne__", "__lt__", "__le__", "__gt__", "__ge__"):
    setattr(TermArray, _method, _compared(_method))


def word(name: str) -> str:
    """A name as the language writes it."""
    if not isinstance(name, str) or not name or '"' in name or not name.isprintable():
        raise InputError(f"a name is text on one line, with no double quotes, unlike {name!r}")
    return printing.name(name)


def term_of(given: Operand) -> Term:
    if isinstance(given, np.ndarray) and not given.ndim:
        given = given.item()
    if isinstance(given, Term):
        return given
    if isinstance(given, Fraction):
        return term_of(given.numerator) / given.denominator
    if isinstance(value := plain_value(given), str):
        return Term(word(value))
    return Term(show(value), _UNARY if show(value).startswith("-") else _ATOM)


def call(name: str, operands: Sequence[Operand], is_draw: bool = False) -> Term:
    return Term(f"{name}({', '.join(str(term_of(x)) for x in operands)})", is_draw=is_draw)


def nested(table: Any) -> str:
    """An array as a list of lists."""
    return f"[{', '.join(map(nested, table))}]" if np.ndim(table) else str(term_of(table))
