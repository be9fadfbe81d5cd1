"""A SPUDD file of either dialect as plain records, with no names resolved yet."""

from functools import cache
from typing import Any, NamedTuple, TypeAlias

from lark import Token, Transformer

from planner.formats.parsing import Node, Parser
from planner.runtime.errors import Source


class Leaf(NamedTuple):
    """A number, the name of a tree, or one probability for each value."""

    word: Token
    more: list[Token]


class Test(NamedTuple):
    """A test of a variable, with branches that are labelled by its values."""

    word: Token
    branches: list[tuple[Token, "SpuddTree"]]


class BooleanTest(NamedTuple):
    """A test of the classic dialect: the branch for true, and then that for false."""

    word: Token
    branches: list["SpuddTree"]


class Combination(NamedTuple):
    """A sum or a product of trees."""

    word: Token
    operands: list["SpuddTree"]


class Normalised(NamedTuple):
    """A tree that is scaled to sum to 1 over the values of the variable `word`."""

    word: Token
    tree: "SpuddTree"


SpuddTree: TypeAlias = Leaf | Test | BooleanTest | Combination | Normalised


class _Records(Transformer[Token, Any]):
    """Runs while Lark parses. Trees make up most of a file, and records are cheaper than Lark's."""

    def __init__(self) -> None:
        super().__init__()
        self.subtrees: dict[str, SpuddTree] = {}

    def subtree(self, items: list[Token]) -> SpuddTree:
        """Parse a subtree that is one token. Equal texts share the record of the first."""
        (text,) = items
        if text.value not in self.subtrees:
            tree = _parser(False).parse(Source("", text.value), "opened")
            self.subtrees[text.value] = _moved(tree, text.start_pos or 0)
        return self.subtrees[text.value]

    def leaf(self, items: list[Token]) -> Leaf:
        return Leaf(items[0], items[1:])

    def test(self, items: list[Any]) -> Test:
        return Test(items[0], items[1:])

    def boolean_test(self, items: list[Any]) -> BooleanTest:
        return BooleanTest(items[0], items[1:])

    def combination(self, items: list[Any]) -> Combination:
        return Combination(items[0], items[1:])

    def normalised(self, items: list[Any]) -> Normalised:
        return Normalised(*items)

    def branch(self, items: list[Any]) -> tuple[Any, ...]:
        return tuple(items)


def _moved(tree: SpuddTree, offset: int) -> SpuddTree:
    tree.word.start_pos = offset + (tree.word.start_pos or 0)
    for branch in tree.branches if isinstance(tree, BooleanTest) else ():
        _moved(branch, offset)
    return tree


_RECORDS = _Records()


@cache
def _parser(modern: bool) -> Parser:
    grammar = "spudd_modern" if modern else "spudd_classic"
    starts = ["start"] if modern else ["start", "opened"]
    return Parser(grammar, "WORD", transformer=_RECORDS, start=starts)


def parse(source: Source, modern: bool) -> list[Node]:
    """The declaration of the variables, then the other parts of the file."""
    _RECORDS.subtrees.clear()
    parts: list[Node] = _parser(modern).parse(source).children
    return parts
