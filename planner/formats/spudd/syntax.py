"""Parse a SPUDD file of either dialect. Each of its trees is a node whose first child is a word:

- a `leaf` has a number, the name of a tree, or one probability for each value;
- a `test` has a variable, and then a value and a tree for each branch;
- a `boolean_test`, of the classic dialect, has a variable and the trees for true and for false;
- a `combination` has `+` or `*`, and its operands;
- a `normalised` tree has the variable over whose values it is scaled to sum to 1, and a tree.
"""

from functools import cache
from typing import TYPE_CHECKING, Any

from planner.formats.tables import Grammar
from planner.formats.trees import Node, Token
from planner.runtime.errors import Source

if TYPE_CHECKING:
    from planner.formats.parsing import Parser

_MODERN = Grammar("spudd_modern", start=["start"], names="a name or a number")


class _Classic:
    """Runs while Lark parses. Trees make up most of a file, so they get our lighter nodes."""

    def __init__(self) -> None:
        self.subtrees: dict[str, Node] = {}

    def subtree(self, items: list[Token]) -> Node:
        """Parse a subtree that is one token. Equal texts share the node of the first."""
        (token,) = items
        if (text := str(token)) not in self.subtrees:
            tree = _classic_parser().parse(Source("", text), "opened")
            self.subtrees[text] = _moved(tree, token.start_pos)
        return self.subtrees[text]

    def leaf(self, items: list[Token]) -> Node:
        return Node("leaf", items)

    def boolean_test(self, items: list[Any]) -> Node:
        return Node("boolean_test", items)


def _moved(tree: Node, offset: int) -> Node:
    tree.children[0].start_pos += offset
    for branch in tree.children[1:]:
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
    tree = _MODERN.parse(source, "start") if modern else _classic_parser().parse(source)
    parts: list[Node] = tree.children
    return parts
