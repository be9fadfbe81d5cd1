"""Parse RDDL files, and pick the blocks that make up one problem."""

from collections.abc import Iterator, Sequence
from functools import cache
from typing import NamedTuple

from lark import Token

from planner.formats.parsing import Node, Parser, position
from planner.runtime.errors import InputError, Position, Source, listing


class Block(NamedTuple):
    """A domain, an instance or a block of non-fluents, with the file that holds it."""

    node: Node
    source: Source

    @property
    def name(self) -> str:
        return str(self.node.children[0])

    def at(self, item: Node | Token) -> Position:
        return position(self.source, item)

    def error(self, cause: str, item: Node | Token) -> InputError:
        return InputError(cause, self.at(item))

    def entries(self, section: str) -> Iterator[Node]:
        for child in self.node.children[1:]:
            if child.data == section:
                yield from (entry for entry in child.children if isinstance(entry, Node))

    def key(self, name: str) -> Token | None:
        """The value after `name =`."""
        pairs = [child.children for child in self.node.children[1:] if child.data == "key"]
        values: list[Token] = [value for key, value in pairs if key == name]
        if len(values) > 1:
            raise self.error(f"{name} is given twice", values[1])
        return values[0] if values else None


class Blocks(NamedTuple):
    """The blocks that make up one problem."""

    domain: Block
    facts: list[Block]  # the non-fluents, if they have a block of their own, and then the instance


_KEYS = ("domain", "non-fluents", "max-nondef-actions", "horizon", "discount")


@cache
def _parser() -> Parser:
    return Parser("rddl", "NAME", {"!": "~"}, propagate_positions=True)


def parse(sources: Sequence[Source], instance_name: str | None) -> Blocks:
    blocks = [Block(node, each) for each in sources for node in _parser().parse(each).children]

    def only(kind: str, name: str | None, advice: str) -> Block:
        rule = kind.replace("-", "_")
        found = [b for b in blocks if b.node.data == rule and name in (None, b.name)]
        if len(found) > 1 and name is None:
            cause = f"there are several: {listing(b.name for b in found)}; {advice}"
            raise found[1].error(cause, found[1].node)
        if len(found) != 1:
            where = " and ".join(source.name for source in sources)
            raise InputError(
                f"{where}: {'more than one' if found else 'no'} {kind} {name or 'is given'}; {advice}"
            )
        return found[0]

    advice = "give an instance's file or name after the domain's file"
    instance = only("instance", instance_name, advice)
    facts = [instance]
    if (wanted := instance.key("non-fluents")) is not None:
        if not any(b.node.data == "non_fluents" and b.name == wanted for b in blocks):
            raise instance.error(f"there is no block of non-fluents called {wanted}", wanted)
        facts.insert(0, only("non-fluents", str(wanted), "keep one"))
    for block in facts:
        for key in (child.children[0] for child in block.node.children[1:] if child.data == "key"):
            if key not in _KEYS:
                raise block.error(f"unknown setting '{key}'; expected {listing(_KEYS)}", key)
    several = sum(block.node.data == "domain" for block in blocks) > 1
    domain = instance.key("domain") if several else None
    return Blocks(only("domain", domain, "give the domain's file first"), facts)
