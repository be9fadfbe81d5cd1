"""Turn a list of entries with wildcards, of which later ones overwrite earlier ones, into a decision
diagram of expressions. A wildcard is never expanded, so the work is in proportion to the file."""

import itertools
import math
from collections import Counter, defaultdict
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from functools import cache
from typing import NamedTuple, TypeAlias

from planner.model import build
from planner.model.expressions import ZERO, Categorical, Certain, Const, Expr
from planner.model.mdp import LocatedExpr
from planner.model.variables import Finite, Variable, show
from planner.runtime.errors import InputError, Position, TooLarge, listing, suggestion

ANY = -1
"""In a pattern, or as a column, this matches every value."""

SUM_TOLERANCE = 1.001e-3  # three times 0.333 is accepted
_UNREMARKABLE = 1e-5  # a sum that misses 1 by no more is scaled without a note
_MOST_VALUES = 2**20

Row: TypeAlias = Mapping[int, float]
"""The probability of each value. Those that are left out have none."""


class Entry(NamedTuple):
    """One assignment to a table. A table of rewards has no columns."""

    pattern: tuple[int, ...]  # the position of each parent's value
    column: int  # the value whose probability is set
    content: float | Row  # a row comes with the column `ANY`
    place: int  # tells the reader where the file states it


class Names:
    """Finds the values of one variable by the words that a file has for them."""

    def __init__(self, variable: Variable, what: str, has_numbers: bool = False) -> None:
        """With `has_numbers`, a value may also be cited by its position."""
        words = list(map(show, variable.domain.values))
        self.variable, self.size, self._what, self._words = variable, len(words), what, words
        self.places = {str(place): place for place in range(self.size * has_numbers)}
        self.places |= {word: place for place, word in enumerate(words)} | {"*": ANY}

    def unknown(self, word: str, at: Position) -> InputError:
        hint = "" if word.isdigit() else suggestion(word, self._words)
        hint = hint or f"; there are {self.size}: {listing(self._words, 6)}"
        return InputError(f"there is no {self._what} '{word}'{hint}", at)


def named_values(words: Sequence[str], at: Callable[[int], Position]) -> Finite:
    """The domain with these values. `at` gives the position of each word."""
    met = {"*", "-"}
    for number, word in enumerate(words):
        if word in met:
            cause = "is a wildcard, so it cannot be a name" if word in "*-" else "is listed twice"
            raise InputError(f"'{word}' {cause}", at(number))
        met.add(word)
    is_numbered = all(word == str(number) for number, word in enumerate(words))
    return Finite(range(len(words)) if is_numbered else tuple(words))


def checked_count(word: str, what: str, at: Position) -> int:
    if not (word.isascii() and word.isdigit() and word.strip("0")):
        raise InputError(f"the number of {what} is a whole number above 0, not '{word}'", at)
    if float(word) > _MOST_VALUES:
        raise TooLarge(f"at most {_MOST_VALUES:,} {what} can be read", at)
    return int(word)


def checked_numbers(
    words: Sequence[str], are_chances: bool, at: Callable[[int], Position]
) -> list[float]:
    """The numbers that these words spell. `at` gives the position of each word."""
    with suppress(ValueError):  # a long table with no fault needs no loop
        numbers = list(map(float, words))
        is_in_range = not are_chances or 0 <= min(numbers) <= max(numbers) <= 1
        if is_in_range and math.isfinite(sum(numbers)) and "_" not in "".join(words):
            return numbers
    numbers = []
    for place, word in enumerate(words):
        try:
            number = math.nan if "_" in word else float(word)
        except ValueError:
            number = math.nan
        if not math.isfinite(number):
            hint = "; write the decimal mark as a point" * ("," in word)
            raise InputError(f"expected a finite number, not '{word}'{hint}", at(place))
        if are_chances and not 0 <= number <= 1 + SUM_TOLERANCE:
            raise InputError(f"a probability lies from 0 to 1, so it cannot be {word}", at(place))
        numbers.append(number)
    return numbers


def as_row(chances: Sequence[float]) -> Row:
    return dict(itertools.compress(enumerate(chances), chances))


class Tables:
    """Builds the tables of one file. Equal parts of them are one object."""

    def __init__(self, locate: Callable[[int], Position]) -> None:
        """`locate` gives the position of an entry's `place`."""
        self._locate, self._constant = locate, cache(Const)
        self._worst = _UNREMARKABLE, ""  # the sum that misses 1 by most, and its subject

    @property
    def notes(self) -> tuple[str, ...]:
        return (f"{self._worst[1]}; every row was scaled to sum to 1",) * bool(self._worst[1])

    def rewards(self, parents: Sequence[Variable], entries: Sequence[Entry]) -> Expr:
        def leaf(own: Sequence[Entry], _: Mapping[Variable, int]) -> Expr:
            return self._constant(own[-1].content) if own and own[-1].content else ZERO

        return _Diagram(parents, entries, leaf).root

    def distribution(
        self,
        target: Variable,
        parents: Sequence[Variable],
        entries: Sequence[Entry],
        subject: str,
        at: Position,
    ) -> LocatedExpr:
        """Every row must sum to nearly 1. Messages call its probabilities `subject`."""
        values = target.domain.values
        certain = cache(lambda place: Certain(Const(values[place]), at))

        draws: dict[tuple[float, ...], Expr] = {}

        def draw(row: Row) -> Expr:
            places = sorted(row if all(row.values()) else filter(row.__getitem__, row))
            chances = [*map(row.__getitem__, places)]
            if (found := draws.get(key := (*places, *chances))) is None:
                outcomes, weights = (*map(certain, places),), (*map(self._constant, chances),)
                found = Categorical(outcomes, weights, True, at) if places[1:] else outcomes[0]
                draws[key] = found
            return found

        def leaf(own: Sequence[Entry], path: Mapping[Variable, int]) -> Expr:
            row = _overwritten(own, len(values))
            total = math.fsum(row.values())
            if (miss := abs(total - 1)) > self._worst[0]:
                given = listing(f"{v.name} {show(v.domain.values[i])}" for v, i in path.items())
                whose = f"{subject} for {given}" if given else subject
                if not own:
                    raise InputError(f"no entry gives {whose}", at)
                self._worst = miss, f"{whose} sum to {total:.9g}, not 1"
                if miss > SUM_TOLERANCE:
                    raise InputError(self._worst[1], self._locate(own[-1].place))
            return draw(row)

        return LocatedExpr(_Diagram(parents, entries, leaf).root, at)


def _overwritten(entries: Sequence[Entry], size: int) -> Row:
    """The row that these entries leave. Only the first of them can set the whole row."""
    row: dict[int, float] = {}
    for _, column, content, _ in entries:
        if not isinstance(content, float):
            row = dict(content)
        elif column != ANY:
            row[column] = content
        elif content:
            row = dict.fromkeys(range(size), content)
    return row


class _Diagram:
    """Splits the entries by one parent after another, until all that are left match."""

    def __init__(
        self,
        parents: Sequence[Variable],
        entries: Sequence[Entry],
        leaf: Callable[[Sequence[Entry], Mapping[Variable, int]], Expr],
    ) -> None:
        """`leaf` gets the entries that count, and some values of the parents that they match."""
        self._parents, self._entries, self._leaf = parents, entries, leaf
        self._patterns = [entry.pattern for entry in entries]
        # For each entry, the number of parents after which it has only wildcards.
        self._depths = [len(x) if x and x[-1] != ANY else _depth(x) for x in self._patterns]
        self._is_whole = [entry.column == ANY for entry in entries]
        self._built: dict[tuple[int, ...], Expr] = {}
        self._switches: dict[tuple[object, ...], Expr] = {}
        self._path: dict[Variable, int] = {}  # to the node that is being built
        self.root = self._node(0, range(len(entries)))

    def _node(self, depth: int, numbers: Sequence[int]) -> Expr:
        depths, is_whole, is_leaf = self._depths, self._is_whole, True
        for number in reversed(numbers):
            if depths[number] > depth:
                is_leaf = False
            elif is_whole[number]:
                numbers = numbers[numbers.index(number) :]  # that entry overwrites all before it
                break
        if (node := self._built.get(key := (ANY if is_leaf else depth, *numbers))) is None:
            if is_leaf:
                node = self._leaf([*map(self._entries.__getitem__, numbers)], self._path)
            else:
                node = self._switch(depth, numbers)
            self._built[key] = node
        return node

    def _switch(self, depth: int, numbers: Sequence[int]) -> Expr:
        parent, by_value = self._parents[depth], defaultdict[int, list[int]](list)
        patterns, path, cases = self._patterns, self._path, {}
        for number in numbers:
            by_value[patterns[number][depth]].append(number)
        shared = by_value.pop(ANY, [])
        for value in sorted(by_value):
            path[parent], own = value, by_value[value]
            cases[value] = self._node(depth + 1, sorted(shared + own) if shared else own)
        if len(cases) < len(parent.domain):
            if cases:
                path[parent] = next(x for x in range(len(parent.domain)) if x not in cases)
            otherwise = self._node(depth + 1, shared)
        else:
            ((otherwise, _),) = Counter(cases.values()).most_common(1)
        path.pop(parent, None)
        if (key := (parent, otherwise, *cases.items())) not in self._switches:
            self._switches[key] = build.override(parent, cases, otherwise)
        return self._switches[key]


def _depth(pattern: Sequence[int]) -> int:
    """The number of parents after which the pattern has only wildcards."""
    depth = len(pattern)
    while depth and pattern[depth - 1] == ANY:
        depth -= 1
    return depth
