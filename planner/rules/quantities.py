"""The quantities that a rule may test: variables, counts over arrays, and weighted sums."""

import itertools
import math
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from planner.formats.language import printing
from planner.formats.language.scope import Key
from planner.model.variables import Kind, Value, Variable
from planner.rules.names import Names, element
from planner.rules.trees import Columns, Condition, Quantity, Rows, Test, joined


class Tuning(NamedTuple):
    most_pairs: int = 240  # of the weighted sums of two numbers
    most_values_named: int = 24  # of an integer that may be tested for equality
    largest_number: float = 2**40  # beyond it, sums in doubles would not be exact


TUNING = Tuning()

_SLOPES = [(1, 1), (1, 2), (2, 1), (1, 3), (3, 1), (2, 3), (3, 2), (1, 4), (4, 1), (1, 6), (6, 1)]


def is_numeric(variable: Variable) -> bool:
    """Whether the variable's column holds its values, and not their positions."""
    values = variable.domain.values
    return all(not isinstance(x, str) and abs(x) < TUNING.largest_number for x in values)


def column_of(variable: Variable, states: NDArray[Any]) -> NDArray[Any]:
    """A variable's column, from its real values or from its values' positions."""
    if variable.is_real:
        return states.astype(float)
    values = variable.domain.values
    listed = np.array(values if is_numeric(variable) else range(len(values)))
    is_small = listed.dtype.kind == "i" and abs(listed).max() < 2**15
    return np.asarray(
        listed.astype(np.int16 if is_small else listed.dtype)[states.astype(np.int64)]
    )


def total(text: str, places: Sequence[int], size: int = 0, is_whole: bool = True) -> Quantity:
    """The sum of some variables, or one variable as a number."""

    def of(columns: Columns, rows: Rows) -> NDArray[Any]:
        return sum((columns[place][rows] for place in places), np.zeros(len(rows)))

    return Quantity(text, of, size, is_whole=is_whole)


def weighted(terms: Iterable[tuple[Quantity, int]]) -> Quantity:
    """A weighted sum with its common factor taken out, and its first weight positive."""
    kept = [(quantity, weight) for quantity, weight in terms if weight]
    unit = math.gcd(*[weight for _, weight in kept]) * (1 if kept[0][1] > 0 else -1)
    parts = tuple((quantity, weight // unit) for quantity, weight in kept)

    def side(sign: int) -> str:
        own = [(q.text, sign * weight) for q, weight in parts if sign * weight > 0]
        return " + ".join(text if weight == 1 else f"{weight} * {text}" for text, weight in own)

    def of(columns: Columns, rows: Rows) -> NDArray[Any]:
        return np.asarray(sum(weight * quantity.of(columns, rows) for quantity, weight in parts))

    size, is_whole = sum(q.size for q, _ in parts), all(q.is_whole for q, _ in parts)
    return Quantity(side(1), of, size, minus=side(-1), is_whole=is_whole, terms=parts)


def equal(names: Names, place: int, position: int) -> Quantity:
    """Whether the variable at this place has the value at this position."""
    variable, text = names.variables[place], names.variable_texts[place]
    values = variable.domain.values
    entry = values[position] if is_numeric(variable) else position

    def written(value: Value, is_equal: bool) -> str:
        if isinstance(value, bool):
            return text if value == is_equal else f"not {text}"
        if names.can_write((value,)):
            return f"{text} {'==' if is_equal else '!='} {printing.literal(value)}"
        return f"{'not ' * (not is_equal)}{text} in {{{printing.literal(value)}}}"

    denial = (
        written(values[1 - position], True)
        if len(values) == 2
        else written(values[position], False)
    )
    return Quantity(
        written(values[position], True), lambda c, rows: c[place][rows] == entry, 1, denial
    )


def among(names: Names, place: int, positions: Sequence[int]) -> Condition:
    """Whether a variable has one of these values, which are not all. A chain becomes a range."""
    domain, parts = names.variables[place].domain, list[Condition]()
    number = total(names.variable_texts[place], [place])
    for _, group in itertools.groupby(enumerate(positions), lambda pair: pair[1] - pair[0]):
        if len(run := [position for _, position in group]) == 1 or not domain.is_range:
            parts += [Test(equal(names, place, position), 0.5, False) for position in run]
            continue
        ends = [(run[0], False), (run[-1] + 1, True)]
        tests = [
            Test(number, int(domain.values[n]), below) for n, below in ends if 0 < n < len(domain)
        ]
        parts.append(joined(True, tests))
    return joined(False, parts)


class Quantities:
    """All that the search tries at first, with the plainer ones before the others."""

    def __init__(self, names: Names, columns: Columns, rows: Rows, is_plain: bool) -> None:
        """The states in these rows show how far each number ranges. Plain sums have no weights."""
        self._names, self._is_plain = names, is_plain
        self.time = names.variable_texts[-1] if names.countdown else None  # the steps to go
        self.numbers: list[Quantity] = []  # what may enter a weighted sum
        self._places: dict[Quantity, set[int]] = {}  # of the variables that each of those reads
        self.all: list[Quantity] = []
        # A model's own clock tells as much as the steps to go.
        variables = names.model.states if names.model.clock else names.variables
        for place, variable in enumerate(variables):
            if variable.is_real or len(variable.domain) > 1:
                self.all += self._of_variable(place, variable)
        for name, elements in names.arrays.items():
            self.all += self._of_array(name, elements)
        self.sums = list(self._sums())  # with weights of 1 and -1
        spans = {q: float(np.ptp(q.of(columns, rows))) if len(rows) else 0 for q in self.numbers}
        pairs = itertools.islice(self._pairs(spans), 0 if is_plain else TUNING.most_pairs)
        self.all = list(dict.fromkeys([*self.all, *self.sums, *pairs]))

    def near(self, quantity: Quantity) -> list[Quantity]:
        """Weighted sums that differ a little from this number, and may have one more term."""
        weights = dict(quantity.terms or [(quantity, 1)])
        if self._is_plain or not weights.keys() <= set(self.numbers):
            return []
        others = [
            q for q in self.numbers[: 12 * (len(weights) < 4)] if self._are_apart([q, *weights])
        ]
        found = []
        for scale, term, step in itertools.product(
            (1, 2), dict.fromkeys([*weights, *others]), (1, -1)
        ):
            changed = {q: scale * weights.get(q, 0) + step * (q == term) for q in self.numbers}
            if 0 < max(map(abs, changed.values())) <= max(9, *map(abs, weights.values())):
                found.append(weighted(changed.items()))
        return list(dict.fromkeys(found))

    def _add_number(self, number: Quantity, places: Iterable[int]) -> None:
        self.numbers.append(number)
        self._places[number] = set(places)

    def _are_apart(self, numbers: Sequence[Quantity]) -> bool:
        """Whether no variable counts twice. A sum such as `x[2] + 7 * sum(x)` is hard to read."""
        each = [self._places[number] for number in numbers]
        return len(set().union(*each)) == sum(map(len, each))

    def _disjoint_pairs(
        self, numbers: Sequence[Quantity], most: int
    ) -> list[tuple[Quantity, Quantity]]:
        return list(
            itertools.islice(filter(self._are_apart, itertools.combinations(numbers, 2)), most)
        )

    def _of_variable(self, place: int, variable: Variable) -> Iterator[Quantity]:
        text, kind = self._names.variable_texts[place], variable.domain.kind
        values = variable.domain.values
        if kind is Kind.BOOL or not is_numeric(variable):
            yield from (
                equal(self._names, place, n) for n in range(len(values) if len(values) > 2 else 1)
            )
            return
        yield (number := total(text, [place], is_whole=kind is Kind.INT))
        if kind is Kind.INT or variable.is_real:
            self._add_number(number, [place])
        if len(values) <= TUNING.most_values_named:
            inner = [n for n, x in enumerate(values) if min(values) < x < max(values)]  # type: ignore[operator]
            yield from (equal(self._names, place, n) for n in inner)

    def _of_array(self, name: str, elements: dict[Key, int]) -> Iterator[Quantity]:
        """Aggregates of the whole array, and of each of its rows."""
        variables = [self._names.variables[place] for place in elements.values()]
        kinds = {variable.domain.kind for variable in variables}
        is_listed = kinds == {Kind.REAL} and not all(variable.is_real for variable in variables)
        if len(kinds) > 1 or is_listed or not all(map(is_numeric, variables)):
            return
        for inside, places in self._groups(name, elements):
            if kinds == {Kind.BOOL}:
                number = total(f"count({inside})", places, 1)
                yield from (
                    _counted(w, inside, number, n) for w, n in [("any", 1), ("all", len(places))]
                )
            else:
                number = total(f"sum({inside})", places, is_whole=kinds == {Kind.INT})
                yield from (extreme(w, inside, places, number.is_whole) for w in ("min", "max"))
            self._add_number(number, places)
            yield number

    def _groups(self, name: str, elements: dict[Key, int]) -> Iterator[tuple[str, list[int]]]:
        if len(elements) > 1:
            yield printing.name(name), list(elements.values())
        by_row: dict[Key, dict[Any, int]] = defaultdict(dict)
        for key, place in elements.items():
            by_row[key[:-1]][key[-1]] = place
        for head, row in by_row.items():
            if head and len(row) > 1 and self._names.can_write(head) and (span := range_of(row)):
                index = self._names.index
                body = element(name, [*map(printing.literal, head), index])
                yield f"{body} for {index} in {span}", list(row.values())

    def _sums(self) -> Iterator[Quantity]:
        """The sum of all numbers of the state, and the sums and differences of any two."""
        names = self._names
        whole = {f"sum({printing.name(name)})" for name in names.arrays}
        elements = {
            place for array in names.arrays.values() if len(array) > 1 for place in array.values()
        }
        scalars = {
            names.variable_texts[n] for n in range(len(names.model.states)) if n not in elements
        }
        if len(parts := [q for q in self.numbers if q.text in whole | scalars]) > 1:
            yield weighted((quantity, 1) for quantity in parts)
        for x, y in self._disjoint_pairs(self.numbers, TUNING.most_pairs // 2):
            yield from (weighted([(x, 1), (y, sign)]) for sign in (-1, 1))

    def _pairs(self, spans: dict[Quantity, float]) -> Iterator[Quantity]:
        """Sums of two numbers with small weights, also after scaling them to the same range."""
        pairs = self._disjoint_pairs([q for q in self.numbers if spans[q]], TUNING.most_pairs)
        for (a, b), (x, y) in itertools.product(_SLOPES, pairs):
            ratio = float(f"{max(spans[x] / spans[y], spans[y] / spans[x]):.1g}")
            is_scaled = 4 <= ratio <= 1000 and self.time not in (x.text, y.text)
            for scale in [1, round(ratio)][: 1 + is_scaled]:
                left, right = (a, b * scale) if spans[x] > spans[y] else (a * scale, b)
                yield from (weighted([(x, left), (y, sign * right)]) for sign in (-1, 1))


def range_of(indices: Iterable[Any]) -> str | None:
    """The indices as a range such as 1..5, if they are one."""
    found = list(indices)
    is_range = all(type(x) is int for x in found) and max(found) - min(found) + 1 == len(found)
    return f"{min(found)}..{max(found)}" if is_range else None


def extreme(word: str, inside: str, places: Sequence[int], is_whole: bool = True) -> Quantity:
    """The `min` or the `max` of some variables."""

    def of(columns: Columns, rows: Rows) -> NDArray[Any]:
        values = np.array([columns[place][rows] for place in places], float)
        return np.asarray(values.min(axis=0) if word == "min" else values.max(axis=0))

    return Quantity(f"{word}({inside})", of, is_whole=is_whole)


def _counted(word: str, inside: str, count: Quantity, least: int) -> Quantity:
    text = f"{word}({inside})"
    return Quantity(text, lambda columns, rows: count.of(columns, rows) >= least, 1, f"not {text}")
