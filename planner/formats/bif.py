"""Read Bayesian networks in BIF."""

import re
from collections.abc import Iterator, Sequence
from itertools import islice
from typing import NamedTuple

import numpy as np

from planner.formats.tables import Grammar
from planner.formats.trees import Node, Token
from planner.model.network import Network, Table
from planner.model.variables import Finite, Variable, size_of
from planner.runtime.errors import InputError, Position, Source, listing, suggestion

_ROW_TOLERANCE = 2e-3  # files round their numbers to as few as three digits
_MOST_ENTRIES = 2**27
_QUOTED = r'"[^"\n]*"'
_COMMENT = re.compile(rf"({_QUOTED})|//[^\n]*|/\*.*?\*/", re.S)
_BAR = re.compile(rf"({_QUOTED})|\|")
_BRACKETED = r"[(\[][^()\[\]]*[)\]]"
_FUNCTION = re.compile(r'property\s+"?function\b', re.I)
_ROW = re.compile(r"(\([^)]*\))\s*([^;]*);")
_ITEMS = [
    re.compile(rf'{_QUOTED}|[^\s,"]+'),  # a space or a comma ends a name
    re.compile(rf'{_QUOTED}|[^\s,"][^\n,"]*'),  # only a comma does
    re.compile(rf'{_QUOTED}|(?=\S)(?:{_BRACKETED}|[^\n,"])+'),  # but none in an interval: (0, 5]
]


GRAMMAR = Grammar("bif", None, start=["start"], remarks=["PROPERTY"])


class _Names(NamedTuple):
    """One way to split a list, which stands between two brackets."""

    words: list[str]
    item: re.Pattern[str]
    text: str
    start: int

    def offset(self, number: int) -> int:
        found = self.item.finditer(self.text, 1, len(self.text) - 1)
        return self.start + next(islice(found, number, None)).start()


def read_bif(source: Source) -> Network:
    return _Reader(source).network(GRAMMAR.parse(source, "start").children)


class _Reader:
    def __init__(self, source: Source) -> None:
        self._source = source
        self._variables: dict[str, Variable] = {}
        # By the values of all parents, the number of the setting that each list stands for.
        self._places: dict[object, dict[str, int]] = {}

    def network(self, blocks: Sequence[Node]) -> Network:
        declared = {self._declare(block): block for block in blocks if block.data == "variable"}
        if not declared:
            raise InputError("the network has no variable", self._source.at(0))
        cpts: dict[Variable, Table] = {}
        for table in (self._table(block) for block in blocks if block.data == "probability"):
            if cpts.setdefault(table.scope[-1], table) is not table:
                raise InputError(f"{table.scope[-1].name} has two tables", table.at)
        for variable, block in declared.items():
            if variable not in cpts:
                cause = f"{variable.name} has no probability table"
                raise InputError(cause, self._at(block.children[0]))
        return Network(self._source, tuple(declared), cpts)

    def _declare(self, block: Node) -> Variable:
        word = _unquoted(_uncommented(block.children[0]))
        count, labels = next(x for x in block.children if isinstance(x, Node)).children
        values = tuple(_names(labels, count).words)
        if word in self._variables:
            raise InputError(f"{word} is declared twice", self._at(block.children[0]))
        if count != str(len(set(values))) or not 0 < len(set(values)) == len(values):
            cause = f"{word} should have {count} different values, but lists {listing(values)}"
            raise InputError(cause, self._at(count))
        return self._variables.setdefault(word, Variable(word, Finite(values)))

    def _table(self, block: Node) -> Table:
        family, *entries = block.children
        names = self._family(family)
        child, *parents = [self._variables[word] for word in names.words]
        scope, at = (*parents, child), self._source.at(names.offset(0))
        if len(set(scope)) < len(scope) or size_of(scope) > _MOST_ENTRIES:
            raise InputError(f"the parents of {child.name} repeat a variable, or are too many", at)
        rows: dict[int, Sequence[float]] = {}  # by the number of the parents' setting
        count, default = size_of(parents), None
        places = self._places.setdefault(tuple(parent.domain.values for parent in parents), {})
        for entry in entries:
            for labels, start, numbers, offset in _given_rows(entry):
                if (place := places.get(labels)) is None:
                    place = places[labels] = self._place(Token.at(labels, start), parents)
                if place in rows:
                    raise InputError("this row is given twice", self._source.at(start))
                rows[place] = self._row(numbers, offset, child)
            if isinstance(entry, Token):
                if _FUNCTION.match(entry):
                    cause = "a table that a function completes is not read; list every row"
                    raise InputError(cause, self._at(entry))
            elif entry.data == "table":
                rows = dict(enumerate(self._rows(*_numbers(entry), child, count)))
            elif entry.data == "default":
                own = self._row(*_numbers(entry), child)
                default = default or own
        shape = [len(variable.domain) for variable in scope]
        if len(rows) < count and not default:
            missing = np.unravel_index(next(n for n in range(count) if n not in rows), shape[:-1])
            labels = ", ".join(
                str(p.domain.values[i]) for p, i in zip(parents, missing, strict=True)
            )
            raise InputError(f"the table of {child.name} has no row for ({labels})", at)
        if default:
            values = np.full((count, shape[-1]), default)
            values[list(rows)] = list(rows.values()) or 0
        else:
            values = np.array([rows[place] for place in range(count)])
        return Table(scope, (values / values.sum(axis=1, keepdims=True)).reshape(shape), at)

    def _place(self, row: Token, parents: Sequence[Variable]) -> int:
        labels = _names(row, str(len(parents)))
        if len(labels.words) != len(parents) or not parents:
            cause = f"expected one value for each of the {len(parents)} parents"
            raise InputError(cause, self._at(row))
        place = 0
        for number, (label, parent) in enumerate(zip(labels.words, parents, strict=True)):
            if label not in parent.domain.indices:
                cause = f"{parent.name} is one of {parent.domain}, not {label}"
                raise InputError(cause, self._source.at(labels.offset(number)))
            place = place * len(parent.domain) + parent.domain.indices[label]
        return place

    def _family(self, items: Token) -> _Names:
        """The child and its parents. A fault is sought in the reading with the fewest unknown names."""
        text, readings = _BAR.sub(lambda found: found[1] or ",", _uncommented(items)), []
        for names in _readings(text, items.start_pos):
            if not names.words:
                raise InputError("expected the name of a variable", self._at(items))
            if not (unknown := [word for word in names.words if word not in self._variables]):
                return names
            readings.append((unknown, names))
        (word, *_), names = min(readings, key=lambda reading: len(reading[0]))
        at = self._source.at(names.offset(names.words.index(word)))
        raise InputError(f"unknown variable {word}{suggestion(word, self._variables)}", at)

    def _row(self, numbers: str, offset: int, child: Variable) -> list[float]:
        """Read one row of probabilities. `_rows` does that too, and says what is wrong."""
        try:
            row = list(map(float, numbers.replace(",", " ").split()))
        except ValueError:
            row = []
        is_whole = len(row) == len(child.domain.values) and abs(sum(row) - 1) <= _ROW_TOLERANCE
        return row if is_whole and min(row) >= 0 else self._rows(numbers, offset, child, 1)[0]

    def _rows(self, numbers: str, offset: int, child: Variable, count: int) -> list[list[float]]:
        """Read `count` rows of probabilities, among which the child changes slowest."""
        words, width = numbers.replace(",", " ").split(), len(child.domain)
        at = self._source.at(offset)
        if len(words) != count * width:
            raise InputError(f"expected {count * width} probabilities, not {len(words)}", at)
        try:
            chances = list(map(float, words))
        except ValueError:
            raise InputError("these are not all numbers", at) from None
        if min(chances) < 0:
            raise InputError(f"probabilities of {child.name} are negative", at)
        rows = [chances[row::count] for row in range(count)]
        if _excess(rows) > _ROW_TOLERANCE:
            cause = f"sum to {max(map(sum, rows), key=lambda x: abs(x - 1)):.6g}, not 1"
            if _excess(np.reshape(chances, (count, width)).tolist()) <= _ROW_TOLERANCE:
                cause += "; they would if the child changed fastest, but in a table it is slowest"
            raise InputError(f"probabilities of {child.name} {cause}", at)
        return rows

    def _at(self, word: Token) -> Position:
        return self._source.at(word.start_pos)


def _given_rows(entry: Node | Token) -> list[tuple[str, int, str, int]]:
    """For each row, the list of the parents' values and the probabilities, each with its offset."""
    if isinstance(entry, Node):
        labels = entry.children[0]
        return [(str(labels), labels.start_pos, *_numbers(entry))] if entry.data == "row" else []
    first, rows = entry.start_pos, _ROW.finditer(entry) if entry[0] == "(" else ()
    return [(row[1], first + row.start(), row[2], first + row.start(2)) for row in rows]


def _numbers(entry: Node) -> tuple[str, int]:
    parts = entry.children[-1].children
    return " ".join(parts), parts[0].start_pos


def _names(items: Token, count: str) -> _Names:
    """Split a list so that it has `count` names or, failing that, at its commas if it has any."""
    readings = []
    for names in _readings(_uncommented(items), items.start_pos):
        if str(len(names.words)) == count:
            return names
        readings.append(names)
    return readings[-1 if "," in items else 0]


def _readings(text: str, start: int) -> Iterator[_Names]:
    for item in _ITEMS:
        yield _Names(list(map(_unquoted, item.findall(text, 1, len(text) - 1))), item, text, start)


def _excess(rows: Sequence[Sequence[float]]) -> float:
    """The furthest that the sum of a row is from 1."""
    return max([abs(sum(row) - 1) for row in rows])


def _uncommented(text: str) -> str:
    """The text with spaces in place of its comments, so that everything keeps its offset."""
    return _COMMENT.sub(lambda x: x[1] or " " * len(x[0]), text) if "/" in text else text


def _unquoted(text: str) -> str:
    """The name without its quotes or, if it has none, with single spaces between its words."""
    return text.strip().strip('"') if '"' in text else " ".join(text.split())
