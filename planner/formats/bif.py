"""Read Bayesian networks in BIF."""

import re
from collections.abc import Iterator, Sequence
from functools import cache
from typing import NamedTuple

import numpy as np
from lark import Token
from numpy.typing import NDArray

from planner.formats.parsing import Node, Parser
from planner.model.network import Network, Table
from planner.model.variables import Finite, Variable, size_of
from planner.runtime.errors import InputError, Position, Source, listing, suggestion

_ROW_TOLERANCE = 2e-3  # files round their numbers to as few as three digits
_MOST_ENTRIES = 2**27
_QUOTED = r'"[^"\n]*"'
_COMMENT = re.compile(rf"({_QUOTED})|//[^\n]*|/\*.*?\*/", re.S)
_BRACKETED = r"[(\[][^()\[\]]*[)\]]"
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
        values = np.full([len(variable.domain) for variable in scope], np.nan)
        for entry in sorted(entries, key=lambda entry: getattr(entry, "data", "") == "default"):
            if isinstance(entry, Token):
                if re.match(r'property\s+"?function\b', entry, re.I):
                    cause = "a table that a function completes is not read; list every row"
                    raise InputError(cause, self._at(entry))
            elif entry.data == "table":  # here the child changes slowest
                rows = self._rows(entry.children[0], child, size_of(parents))
                values[...] = rows.reshape(values.shape)
            elif entry.data == "default":
                values[np.isnan(values[..., 0])] = self._rows(entry.children[0], child, 1)[0]
            else:
                place = self._place(entry.children[0], parents)
                if not np.isnan(values[(*place, 0)]):
                    raise InputError("this row is given twice", self._at(entry.children[0]))
                values[place] = self._rows(entry.children[-1], child, 1)[0]
        for place in np.argwhere(np.isnan(values[..., :1]))[:1]:
            labels = [str(p.domain.values[i]) for p, i in zip(parents, place, strict=False)]
            raise InputError(f"the table of {child.name} has no row for ({', '.join(labels)})", at)
        return Table(scope, values, at)

    def _place(self, row: Token, parents: Sequence[Variable]) -> tuple[int, ...]:
        labels = self._names(row, str(len(parents)))
        if len(labels) != len(parents) or not parents:
            cause = f"expected one value for each of the {len(parents)} parents"
            raise InputError(cause, self._at(row))
        for label, parent in zip(labels, parents, strict=True):
            if label.text not in parent.domain.indices:
                cause = f"{parent.name} is one of {parent.domain}, not {label.text}"
                raise InputError(cause, label.at)
        return tuple(p.domain.indices[x.text] for x, p in zip(labels, parents, strict=True))

    def _names(self, items: Token, count: str) -> list[_Name]:
        """Split a list so that it has `count` names or, failing that, at its commas if it has any."""
        for names in self._readings(items, _uncommented(items)):
            if str(len(names)) == count:
                return names
        return list(self._readings(items, _uncommented(items)))[-1 if "," in items else 0]

    def _family(self, items: Token) -> list[_Name]:
        """The child and its parents, in the reading that has the fewest unknown names."""
        text = re.sub(rf"({_QUOTED})|\|", lambda found: found[1] or ",", _uncommented(items))
        readings = self._readings(items, text)
        names = min(readings, key=lambda names: sum(n.text not in self._variables for n in names))
        if not names:
            raise InputError("expected the name of a variable", self._at(items))
        return names

    def _readings(self, items: Token, text: str) -> Iterator[list[_Name]]:
        """The ways to split a list, which stands between two brackets."""
        for item in _ITEMS:
            found = item.finditer(text, 1, len(text) - 1)
            yield [_Name(_unquoted(each[0]), self._at(items, each.start())) for each in found]

    def _rows(self, numbers: Node, child: Variable, count: int) -> NDArray[np.float64]:
        """Read `count` rows of probabilities, and scale each to sum to exactly 1."""
        at = self._at(numbers.children[0])
        words = " ".join(numbers.children).replace(",", " ").split()
        if len(words) != count * len(child.domain):
            cause = f"expected {count * len(child.domain)} probabilities, not {len(words)}"
            raise InputError(cause, at)
        try:
            rows = np.array(words, float).reshape(-1, count).T
        except ValueError:
            raise InputError("these are not all numbers", at) from None
        sums = rows.sum(axis=1, keepdims=True)
        if rows.min() < 0:
            raise InputError(f"probabilities of {child.name} are negative", at)
        if not abs(sums - 1).max() <= _ROW_TOLERANCE:
            cause = f"sum to {sums[abs(sums - 1).argmax(), 0]:.6g}, not 1"
            if abs(rows.T.reshape(rows.shape).sum(axis=1) - 1).max() <= _ROW_TOLERANCE:
                cause += "; they would if the child changed fastest, but in a table it is slowest"
            raise InputError(f"probabilities of {child.name} {cause}", at)
        scaled: NDArray[np.float64] = rows / sums
        return scaled

    def _variable(self, name: _Name) -> Variable:
        if name.text not in self._variables:
            hint = suggestion(name.text, self._variables)
            raise InputError(f"unknown variable {name.text}{hint}", name.at)
        return self._variables[name.text]

    def _at(self, word: Token, shift: int = 0) -> Position:
        return self._source.at((word.start_pos or 0) + shift)


def _uncommented(text: str) -> str:
    """The text with spaces in place of its comments, so that everything keeps its offset."""
    return _COMMENT.sub(lambda found: found[1] or " " * len(found[0]), text)


def _unquoted(text: str) -> str:
    """The name without its quotes or, if it has none, with single spaces between its words."""
    return text.strip().strip('"') if '"' in text else " ".join(text.split())
