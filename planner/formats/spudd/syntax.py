"""A SPUDD file of either dialect as plain records, with no names resolved yet."""

from functools import cache
from typing import Any, NamedTuple, TypeAlias

from lark import Token, Transformer

from planner.errors import Source
from planner.formats.parsing import Node, Parser


class Leaf(NamedTuple):
    word: Token
    more: list[Token]


class Test(NamedTuple):
    word: Token
    branches: list[tuple[Token, "SpuddTree"]]


class BooleanTest(NamedTuple):
    word: Token
    branches: list["SpuddTree"]


class Combination(NamedTuple):
    word: Token
    operands: list["SpuddTree"]


SpuddTree: TypeAlias = Leaf | Test | BooleanTest | Combination


class _Records(Transformer[Token, Any]):
    """Runs while Lark parses. Trees make up most of a file, and records are cheaper than Lark's."""

    def leaf(self, items: list[Token]) -> Leaf:
        return Leaf(items[0], items[1:])

    def test(self, items: list[Any]) -> Test:
        return Test(items[0], items[1:])

    def boolean_test(self, items: list[Any]) -> BooleanTest:
        return BooleanTest(items[0], items[1:])

    def combination(self, items: list[Any]) -> Combination:
        return Combination(items[0], items[1:])

    def branch(self, items: list[Any]) -> tuple[Any, ...]:
        return tuple(items)


@cache
def _parser(modern: bool) -> Parser:
    return Parser("spudd_modern" if modern else "spudd_classic", "WORD", transformer=_Records())


def parse(source: Source, modern: bool) -> list[Node]:
    """The declaration of the variables, then the other parts of the file."""
    parts: list[Node] = _parser(modern).parse(source).children
    return parts
