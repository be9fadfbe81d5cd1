"""Read Bayesian networks in BIF."""

import re
from collections.abc import Iterator, Sequence
from functools import cache
from typing import NamedTuple

import numpy as np
from lark import Token

from planner.formats.parsing import Node, Parser
from planner.model.network import Network, Table
from planner.model.variables import Finite, Variable, size_of
from planner.runtime.errors import InputError, Position, Source, listing, suggestion

_ROW_TOLERANCE = 2e-3  # files round their numbers to as few as three digits
_MOST_ENTRIES = 2**27
_QUOTED = r'"[^"\n]*"'
_COMMENT = re.compile(rf"({_QUOTED})|//[^\n]*|/\*.*?\*/", re.S)
_BRACKETED = r"[(\[][^()\[\]]*[)\]]"
_FUNCTION = re.compile(r'property\s+"?function\b', re.I)
_ROW = re.compile(r"(\([^)]*\))\s*([^;]*);")
_ITEMS = [
    re.compile(rf'{_QUOTED}|[^\s,"]+'),  # a space or a comma ends a name
    re.compile(rf'{_QUOTED}|[^\s,"][^\n,"]*'),  # only a comma does
    re.compile(rf'{_QUOTED}|(?=\S)(?:{_BRACKETED}|[^\n,"])+'),  # but none in an interval: (0, 5]
]


class _Name(NamedTuple):
    text: str
    at: Position


@cache
def _parser() -> Parser:
    return Parser("bif", None, remarks=["PROPERTY"])


def read_bif(source: Source) -> Network:
    return _Reader(source).network(_parser().parse(source).children)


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
        values = tuple(name.text for name in self._names(labels, count))
        if word in self._variables:
            raise InputError(f"{word} is declared twice", self._at(block.children[0]))
        if count != str(len(set(values))) or not 0 < len(set(values)) == len(values):
            cause = f"{word} should have {count} different values, but lists {listing(values)}"
            raise InputError(cause, self._at(count))
        return self._variables.setdefault(word, Variable(word, Finite(values)))

    def _table(self, block: Node) -> Table:
        family, *entries = block.children
        names = self._family(family)
        child, *parents = map(self._variable, names)
        scope, at = (*parents, child), names[0].at
        if len(set(scope)) < len(scope) or size_of(scope) > _MOST_ENTRIES:
            raise InputError(f"the parents of {child.name} repeat a variable, or are too many", at)
        rows: dict[int, Sequence[float]] = {}  # by the number of the parents' setting
        count, default = size_of(parents), None
        places = self._places.setdefault(tuple(parent.domain.values for parent in parents), {})
        for entry in entries:
            for labels, start, numbers in self._given_rows(entry):
                if labels not in places:
                    places[labels] = self._place(Token("LIST", labels, start), parents)
                if places[labels] in rows:
                    raise InputError("this row is given twice", self._source.at(start))
                (rows[places[labels]],) = self._rows(numbers, child, 1)
            if isinstance(entry, Token):
                if _FUNCTION.match(entry):
                    cause = "a table that a function completes is not read; list every row"
                    raise InputError(cause, self._at(entry))
            elif entry.data == "table":
                rows = dict(enumerate(self._rows(self._numbers(entry), child, count)))
            elif entry.data == "default":
                (own,) = self._rows(self._numbers(entry), child, 1)
                default = default or own
        shape = [len(variable.domain) for variable in scope]
        if len(rows) < count and not default:
            missing = np.unravel_index(next(n for n in range(count) if n not in rows), shape[:-1])
            labels = ", ".join(
                str(p.domain.values[i]) for p, i in zip(parents, missing, strict=True)
            )
            raise InputError(f"the table of {child.name} has no row for ({labels})", at)
        values = np.full((count, shape[-1]), default or 0.0)
        if rows:
            values[list(rows)] = list(rows.values())
        return Table(scope, (values / values.sum(axis=1, keepdims=True)).reshape(shape), at)

    def _given_rows(self, entry: Node | Token) -> Iterator[tuple[str, int, _Name]]:
        """For each row, the list of the parents' values, its offset, and the probabilities."""
        if isinstance(entry, Node):
            if entry.data == "row":
                yield str(labels := entry.children[0]), labels.start_pos, self._numbers(entry)
        elif entry.type == "ROWS":
            first = entry.start_pos or 0
            for row in _ROW.finditer(entry):
                yield row[1], first + row.start(), _Name(row[2], self._at(entry, row.start(2)))

    def _numbers(self, entry: Node) -> _Name:
        parts = entry.children[-1].children
        return _Name(" ".join(parts), self._at(parts[0]))

    def _place(self, row: Token, parents: Sequence[Variable]) -> int:
        labels = self._names(row, str(len(parents)))
        if len(labels) != len(parents) or not parents:
            cause = f"expected one value for each of the {len(parents)} parents"
            raise InputError(cause, self._at(row))
        place = 0
        for label, parent in zip(labels, parents, strict=True):
            if label.text not in parent.domain.indices:
                cause = f"{parent.name} is one of {parent.domain}, not {label.text}"
                raise InputError(cause, label.at)
            place = place * len(parent.domain) + parent.domain.indices[label.text]
        return place

    def _names(self, items: Token, count: str) -> list[_Name]:
        """Split a list so that it has `count` names or, failing that, at its commas if it has any."""
        for names in self._readings(items, _uncommented(items)):
            if str(len(names)) == count:
                return names
        return list(self._readings(items, _uncommented(items)))[-1 if "," in items else 0]

    def _family(self, items: Token) -> list[_Name]:
        """The child and its parents, in the reading that has the fewest unknown names."""
        text = re.sub(rf"({_QUOTED})|\|", lambda found: found[1] or ",", _uncommented(items))
        readings = []
        for names in self._readings(items, text):
            readings.append((sum(name.text not in self._variables for name in names), names))
            if not readings[-1][0]:
                break
        _, names = min(readings, key=lambda reading: reading[0])
        if not names:
            raise InputError("expected the name of a variable", self._at(items))
        return names

    def _readings(self, items: Token, text: str) -> Iterator[list[_Name]]:
        """The ways to split a list, which stands between two brackets."""
        for item in _ITEMS:
            found = item.finditer(text, 1, len(text) - 1)
            yield [_Name(_unquoted(each[0]), self._at(items, each.start())) for each in found]

    def _rows(self, numbers: _Name, child: Variable, count: int) -> list[list[float]]:
        """Read `count` rows of probabilities, among which the child changes slowest."""
        words, at, width = numbers.text.replace(",", " ").split(), numbers.at, len(child.domain)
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

    def _variable(self, name: _Name) -> Variable:
        if name.text not in self._variables:
            hint = suggestion(name.text, self._variables)
            raise InputError(f"unknown variable {name.text}{hint}", name.at)
        return self._variables[name.text]

    def _at(self, word: Token, shift: int = 0) -> Position:
        return self._source.at((word.start_pos or 0) + shift)


def _excess(rows: Sequence[Sequence[float]]) -> float:
    """The furthest that the sum of a row is from 1."""
    return max([abs(sum(row) - 1) for row in rows])


def _uncommented(text: str) -> str:
    """The text with spaces in place of its comments, so that everything keeps its offset."""
    return _COMMENT.sub(lambda found: found[1] or " " * len(found[0]), text)


def _unquoted(text: str) -> str:
    """The name without its quotes or, if it has none, with single spaces between its words."""
    return text.strip().strip('"') if '"' in text else " ".join(text.split())
