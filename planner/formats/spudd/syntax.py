"""A SPUDD file of either dialect as plain records, with no names resolved yet."""

from functools import cache
from typing import TYPE_CHECKING, Any, NamedTuple, TypeAlias

from planner.formats.tables import Grammar
from planner.formats.trees import Node, Token
from planner.runtime.errors import Source

if TYPE_CHECKING:
    from planner.formats.parsing import Parser

_MODERN = Grammar("spudd_modern", start=["start"], names="a name or a number")
_new = tuple.__new__  # which makes a named tuple in half the time


class Leaf(NamedTuple):
    """A number, the name of a tree, or one probability for each value."""

    word: Token
    more: list[Token]


class Test(NamedTuple):
    """A test of a variable, with branches that are labelled by its values."""

    word: Token
    labels: list[Token]
    branches: list["SpuddTree"]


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


def _modern(item: Any) -> Any:
    """Convert a part of a parse tree, so that records stand in the place of SPUDD's trees."""
    if type(item) is not Node:
        return item
    kind, children = item.data, item.children
    if kind == "leaf":
        return _new(Leaf, (children[0], children[1:]))
    if kind == "test":
        return _new(Test, (children[0], children[1::2], list(map(_modern, children[2::2]))))
    item.children = children = list(map(_modern, children))
    if kind == "combination":
        return Combination(children[0], children[1:])
    return Normalised(*children) if kind == "normalised" else item


class _Classic:
    """Runs while Lark parses. Trees make up most of a file, and records are cheaper than Lark's."""

    def __init__(self) -> None:
        self.subtrees: dict[str, SpuddTree] = {}

    def subtree(self, items: list[Token]) -> SpuddTree:
        """Parse a subtree that is one token. Equal texts share the record of the first."""
        (token,) = items
        if (text := str(token)) not in self.subtrees:
            tree = _classic_parser().parse(Source("", text), "opened")
            self.subtrees[text] = _moved(tree, token.start_pos)
        return self.subtrees[text]

    def leaf(self, items: list[Token]) -> Leaf:
        return Leaf(items[0], items[1:])

    def boolean_test(self, items: list[Any]) -> BooleanTest:
        return BooleanTest(items[0], items[1:])


def _moved(tree: SpuddTree, offset: int) -> SpuddTree:
    tree.word.start_pos += offset
    for branch in tree.branches if isinstance(tree, BooleanTest) else ():
        _moved(branch, offset)
    return tree


_CLASSIC = _Classic()


@cache
def _classic_parser() -> "Parser":
    from planner.formats.parsing import Parser

    return Parser("spudd_classic", "WORD", transformer=_CLASSIC, start=["start", "opened"])


def parse(source: Source, modern: bool) -> list[Node]:
    """The declaration of the variables, then the other parts of the file."""
    _CLASSIC.subtrees.clear()
    tree = _modern(_MODERN.parse(source, "start")) if modern else _classic_parser().parse(source)
    parts: list[Node] = tree.children
    return parts
