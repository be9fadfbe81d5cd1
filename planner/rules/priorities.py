"""Leaves that pick an action by a priority, such as `reboot[first(i for i in 1..9 if not up[i])]`."""

import itertools
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from planner.formats.language import printing
from planner.model.variables import Kind
from planner.rules.names import Names, element
from planner.rules.quantities import extreme, is_numeric, range_of
from planner.rules.trees import UNDEFINED, Columns, Flags, Leaf, Quantity, Rows

_MOST_THRESHOLDS = 6  # for the elements of one array
_MOST_FILTERS = 150


class _Filter(NamedTuple):
    """A condition on an index. `of` gives a row for each index, and a column for each state."""

    text: str
    of: Callable[[Columns, Rows], Flags]
    array: str
    shift: int  # the element that it reads, counted round the array from the index


def priorities(names: Names, name: str) -> Iterator[tuple[Leaf, Quantity]]:
    """Leaves for an array of actions. Each comes with the truth value that tells where it applies."""
    actions = names.action_arrays[name]
    if len(actions) < 2 or any(len(key) > 1 for key in actions):
        return
    indices: list[Any] = [key[0] for key in actions]
    span = range_of(indices)
    if span:
        indices.sort()
    numbers = np.array([actions[index,] for index in indices])
    listed = span or "{" + ", ".join(map(printing.literal, indices)) + "}"
    loop, entries = f"for {names.index} in {listed}", 0 if span else len(indices)
    filters = [
        each for array in names.arrays for each in _filters(names, array, indices, bool(span))
    ]
    for parts in itertools.islice(_conjunctions(filters), _MOST_FILTERS):
        for word in ("first", "last"):
            yield _priority(names, name, word, loop, parts, numbers, entries)


def _priority(
    names: Names,
    name: str,
    word: str,
    loop: str,
    parts: Sequence[_Filter],
    numbers: Rows,
    entries: int,
) -> tuple[Leaf, Quantity]:
    order = slice(None, None, 1 if word == "first" else -1)

    def passes(columns: Columns, rows: Rows) -> Flags:
        return np.asarray(np.logical_and.reduce([part.of(columns, rows) for part in parts]))

    def of(columns: Columns, rows: Rows) -> Rows:
        flags = passes(columns, rows)[order]
        return np.where(flags.any(axis=0), numbers[order][flags.argmax(axis=0)], UNDEFINED)

    condition, size = " and ".join(part.text for part in parts), len(parts) + entries
    leaf = Leaf(element(name, [f"{word}({names.index} {loop} if {condition})"]), of, size)
    text = f"any({condition} {loop})"
    return leaf, Quantity(
        text, lambda c, rows: np.asarray(passes(c, rows).any(axis=0)), size, f"not {text}"
    )


def _conjunctions(filters: Sequence[_Filter]) -> Iterator[tuple[_Filter, ...]]:
    """One condition on the element itself, with up to two on other elements."""
    for count in (1, 2, 3):
        for parts in itertools.combinations(
            sorted(filters, key=lambda each: each.shift != 0), count
        ):
            if not parts[0].shift and len({(part.array, part.shift) for part in parts}) == count:
                yield parts


def _filters(names: Names, array: str, indices: list[Any], is_range: bool) -> Iterator[_Filter]:
    elements = names.arrays[array]
    if any((index,) not in elements for index in indices):
        return
    places = [elements[index,] for index in indices]
    if len({names.variables[place].domain.kind for place in places}) > 1:
        return
    i, count = names.index, len(indices)
    subscripts = {0: i}
    if is_range and count > 2 and indices[0] in (0, 1):
        before, after = (f"({i} - 2) % {count} + 1", f"{i} % {count} + 1")
        if indices[0] == 0:
            before, after = f"({i} - 1) % {count}", f"({i} + 1) % {count}"
        subscripts |= {-1: before, 1: after}
    for shift, subscript in subscripts.items():
        shifted = np.roll(places, -shift).tolist()
        for text, test in _tests(names, array, element(array, [subscript]), places, shift == 0):
            yield _Filter(text, _applied(test, shifted), array, shift)


_Test = Callable[[NDArray[Any], Columns, Rows], Flags]


def _applied(test: _Test, places: list[int]) -> Callable[[Columns, Rows], Flags]:
    return lambda columns, rows: test(np.array([columns[n][rows] for n in places]), columns, rows)


def _tests(
    names: Names, array: str, text: str, places: list[int], is_own: bool
) -> Iterator[tuple[str, _Test]]:
    """The tests of one element. Only Boolean elements are also tested at the neighbours."""
    variables = [names.variables[place] for place in places]
    domain = variables[0].domain

    def compared(compare: Any, constant: Any) -> _Test:
        return lambda values, *_: compare(values, constant)

    def equal_to(quantity: Quantity) -> _Test:
        return lambda values, columns, rows: values == quantity.of(columns, rows)

    if domain.kind is Kind.BOOL:
        yield from [(f"not {text}", compared(np.equal, 0)), (text, compared(np.equal, 1))]
    elif is_own and all(map(is_numeric, variables)):
        every = list(names.arrays[array].values())
        for word in ("max", "min"):
            quantity = extreme(word, printing.name(array), every)
            yield f"{text} == {quantity.text}", equal_to(quantity)
        values = sorted(domain.values)[1:] if domain.kind is Kind.INT else []
        ends = _MOST_THRESHOLDS // 2
        for x in dict.fromkeys([*values[:ends], *values[-ends:]]):
            yield f"{text} >= {x}", compared(np.greater_equal, x)
            yield f"{text} < {x}", compared(np.less, x)
    elif is_own and all(variable.domain == domain for variable in variables):
        for position, value in enumerate(domain.values[:_MOST_THRESHOLDS]):
            if names.can_write((value,)):
                yield f"{text} == {printing.literal(value)}", compared(np.equal, position)
                yield f"{text} != {printing.literal(value)}", compared(np.not_equal, position)
