"""The trees and numbers that .cmdp and .gm files share."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from functools import cache

from lark import Token

from planner.formats.parsing import Node, Parser, position
from planner.model import build
from planner.model.expressions import Const, Expr, Read
from planner.model.variables import Real, exact
from planner.runtime.errors import InputError, Position, Source

_INFINITE = {"neg-inf": -1, "legal": -1, "-infinity": -1, "pos-inf": 1, "illegal": 1, "infinity": 1}


@cache
def parser() -> Parser:
    return Parser("cmdp", None, propagate_positions=True, start=["start", "network", "query"])


class TreeReader(ABC):
    """Turns decision trees into expressions. A subclass says what their names mean."""

    def __init__(self, source: Source) -> None:
        self._source = source
        self._notes: list[str] = []

    @abstractmethod
    def _read(self, name: Token) -> Read: ...

    def _function(self, name: Token, arguments: list[Expr]) -> Expr:
        raise InputError("a .cmdp file has no functions", self._at(name))

    def _interval(self, low: Token, high: Token, binds: bool) -> Real:
        first = -math.inf if low.upper() == "NA" else self._number(low)
        last = math.inf if high.upper() == "NA" else self._number(high)
        if first > last or math.inf in (first, -last):
            raise InputError(f"no number lies between {low} and {high}", self._at(low))
        return Real(exact(first), exact(last), binds)

    def _ranges(self, names: Node, bounds: Node) -> Iterator[tuple[Token, Real]]:
        lows, highs = (self._one_each(values, len(names.children)) for values in bounds.children)
        for name, low, high in zip(names.children, lows, highs, strict=True):
            yield name, self._interval(low, high, binds=False)

    def _one_each(self, values: Node, count: int) -> list[Token]:
        if len(values.children) < count:
            raise InputError(f"expected {count} values, one for each variable", self._at(values))
        if len(values.children) > count:
            self._notes.append(f"{self._at(values)}: values beyond the first {count} are ignored")
        return values.children[:count]

    def _tree(self, node: Node, leaf: Callable[[Expr, Position], Expr]) -> Expr:
        at, first = self._at(node), node.children[0]
        if node.data == "leaf":
            return leaf(self._expression(first), at)
        if node.data == "bare_leaf":
            is_number = first.type == "SIGNED" or first.lower() in _INFINITE
            return leaf(Const(self._number(first)) if is_number else self._read(first), at)
        *test, then, otherwise = node.children
        if node.data == "inequality":
            condition = build.call(str(test[1]), list(map(self._expression, test[::2])), at)
        elif (condition := self._read(first)).variable.is_real:
            raise InputError(f"{first} is real; compare it, as in [{first} > 0]", self._at(first))
        return build.cases([(condition, self._tree(then, leaf))], self._tree(otherwise, leaf))

    def _expression(self, node: Node) -> Expr:
        first, *rest = node.children
        if node.data in ("number", "infinite"):
            return Const(self._number(first))
        if node.data == "variable":
            return self._read(first)
        if node.data == "function":
            return self._function(first, list(map(self._expression, rest)))
        if node.data == "negative":
            return build.call("neg", [self._expression(rest[0])], self._at(node))
        result = self._expression(first)
        for operator, child in zip(rest[::2], rest[1::2], strict=True):
            operand, at = self._expression(child), self._at(operator)
            if operator == "-":
                operand = build.call("neg", [operand], at)
            result = build.call("+" if operator == "-" else str(operator), [result, operand], at)
        return result

    def _number(self, token: Token) -> float:
        if token.lower() in _INFINITE:
            return _INFINITE[token.lower()] * math.inf
        if token.type == "NAME" or math.isinf(float(token)):
            raise InputError(f"expected a number below 1e308, not {token}", self._at(token))
        return float(token)

    def _at(self, item: Node | Token) -> Position:
        return position(self._source, item)
