"""Read and write Bayesian networks in BIF."""

import itertools
import re
from collections.abc import Mapping, Sequence
from functools import cache

import numpy as np
from lark import Token
from numpy.typing import NDArray

from planner.errors import InputError, Position, Source, listing, suggestion
from planner.formats.parsing import Node, Parser
from planner.model.network import Network, Table
from planner.model.variables import Finite, Variable, show, size_of

_ROW_TOLERANCE = 2e-3  # files round their numbers to as few as three digits
_MOST_ENTRIES = 2**27


@cache
def _parser() -> Parser:
    return Parser("bif", None)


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
        draws: dict[Variable, Table] = {}
        for table in (self._table(block) for block in blocks if block.data == "probability"):
            if draws.setdefault(table.scope[-1], table) is not table:
                raise InputError(f"{table.scope[-1].name} has two tables", table.at)
        for variable, block in declared.items():
            if variable not in draws:
                raise InputError(
                    f"{variable.name} has no probability table", self._at(block.children[0])
                )
        return Network(self._source, tuple(declared), draws)

    def _declare(self, block: Node) -> Variable:
        word = block.children[0]
        count, *labels = next(x for x in block.children if isinstance(x, Node)).children
        values = tuple(map(_name, labels))
        if _name(word) in self._variables:
            raise InputError(f"{word} is declared twice", self._at(word))
        if count != str(len(set(values))) or len(set(values)) < len(values):
            raise InputError(
                f"{word} should have {count} different values, but lists {listing(values)}",
                self._at(count),
            )
        return self._variables.setdefault(_name(word), Variable(_name(word), Finite(values)))

    def _table(self, block: Node) -> Table:
        family, *entries = block.children
        child, *parents = map(self._variable, family.children)
        scope, at = (*parents, child), self._at(family.children[0])
        if len(set(scope)) < len(scope) or size_of(scope) > _MOST_ENTRIES:
            raise InputError(f"the parents of {child.name} repeat a variable, or are too many", at)
        values = np.full([len(variable.domain) for variable in scope], np.nan)
        for entry in sorted(entries, key=lambda entry: getattr(entry, "data", "") == "default"):
            if isinstance(entry, Token):
                if re.match(r'property\s+"?function\b', entry, re.I):
                    raise InputError(
                        "a table that a function completes is not read; list every row",
                        self._at(entry),
                    )
            elif entry.data == "table":  # here the child changes slowest
                rows = self._rows(entry.children[0], child, size_of(parents))
                values[...] = rows.reshape(values.shape)
            elif entry.data == "default":
                values[np.isnan(values[..., 0])] = self._rows(entry.children[0], child, 1)[0]
            else:
                place = self._place(entry.children[:-1], parents)
                if not np.isnan(values[(*place, 0)]):
                    raise InputError("this row is given twice", self._at(entry.children[0]))
                values[place] = self._rows(entry.children[-1], child, 1)[0]
        for place in np.argwhere(np.isnan(values[..., :1]))[:1]:
            labels = ", ".join(
                str(p.domain.values[i]) for p, i in zip(parents, place, strict=False)
            )
            raise InputError(f"the table of {child.name} has no row for ({labels})", at)
        return Table(scope, values, at)

    def _place(self, labels: Sequence[Token], parents: Sequence[Variable]) -> tuple[int, ...]:
        if len(labels) != len(parents):
            raise InputError(
                f"expected one value for each of the {len(parents)} parents", self._at(labels[0])
            )
        for label, parent in zip(labels, parents, strict=True):
            if _name(label) not in parent.domain.indices:
                raise InputError(
                    f"{parent.name} is one of {parent.domain}, not {label}", self._at(label)
                )
        return tuple(p.domain.indices[_name(x)] for x, p in zip(labels, parents, strict=True))

    def _rows(self, numbers: Node, child: Variable, count: int) -> NDArray[np.float64]:
        at, words = (
            self._at(numbers.children[0]),
            " ".join(numbers.children).replace(",", " ").split(),
        )
        if len(words) != count * len(child.domain):
            raise InputError(
                f"expected {count * len(child.domain)} probabilities, not {len(words)}", at
            )
        try:
            rows = np.array(words, float).reshape(-1, count).T
        except ValueError:
            raise InputError("these are not all numbers", at) from None
        sums = rows.sum(axis=1, keepdims=True)
        if rows.min() < 0 or not abs(sums - 1).max() <= _ROW_TOLERANCE:
            cause = (
                "are negative"
                if rows.min() < 0
                else f"sum to {sums[abs(sums - 1).argmax(), 0]:.6g}, not 1"
            )
            raise InputError(f"probabilities of {child.name} {cause}", at)
        scaled: NDArray[np.float64] = rows / sums
        return scaled

    def _variable(self, word: Token) -> Variable:
        if _name(word) not in self._variables:
            raise InputError(
                f"unknown variable {word}{suggestion(_name(word), self._variables)}", self._at(word)
            )
        return self._variables[_name(word)]

    def _at(self, word: Token) -> Position:
        return self._source.at(word.start_pos or 0)


def write_bif(network: Network, draws: Mapping[Variable, Table]) -> str:
    if network.factors or len(draws) < len(network.variables):
        raise InputError(
            "BIF holds only networks in which every variable is drawn; write .txt or .uai"
        )
    lines = ["network converted {", "}"]
    for variable in network.variables:
        labels = ", ".join(_word(show(value)) for value in variable.domain.values)
        lines += [
            f"variable {_word(variable.name)} {{",
            f"  type discrete [ {len(variable.domain)} ] {{ {labels} }};",
            "}",
        ]
    for child, table in draws.items():
        parents = table.scope[:-1]
        given = f" | {', '.join(_word(parent.name) for parent in parents)}" * bool(parents)
        lines.append(f"probability ( {_word(child.name)}{given} ) {{")
        settings = itertools.product(*[parent.domain.values for parent in parents])
        for setting, row in zip(settings, table.values.reshape(-1, len(child.domain)), strict=True):
            head = f"({', '.join(_word(show(x)) for x in setting)})" if parents else "table"
            lines.append(f"  {head} {', '.join(map(repr, row.tolist()))};")
        lines.append("}")
    return "\n".join([*lines, ""])


def _name(word: Token) -> str:
    return word.strip('"')


def _word(name: str) -> str:
    return name if re.fullmatch(r"[\w.-]+", name) else f'"{name}"'
