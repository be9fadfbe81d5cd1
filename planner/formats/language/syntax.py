"""Parse the language into Lark trees that know their file, with indented blocks nested."""

from collections import deque
from functools import cache, lru_cache

from lark import Token

from planner.formats.parsing import Node, Parser
from planner.runtime.errors import InputError, Position, Source


@cache
def _parser() -> Parser:
    return Parser(
        "planner",
        "NAME",
        {"&": "and", "|": "or", "!": "not"},
        start=["start", "lone_value"],
        propagate_positions=True,
    )


@lru_cache(maxsize=1)
def parse_statements(source: Source) -> list[Node]:
    return _nested(deque(_parser().parse(source).children), source)


def parse_value(source: Source) -> Node:
    value: Node = _parser().parse(source, start="lone_value").children[0]
    return value


def name_of(token: Token) -> str:
    return token.strip('"')


def position(source: Source, item: Node | Token) -> Position:
    return source.at((item.start_pos if isinstance(item, Token) else item.meta.start_pos) or 0)


def bare_name(node: Node) -> str | None:
    """The name, if the expression is nothing else."""
    is_bare = node.data == "name" and node.children[1:] == [None]
    return name_of(node.children[0]) if is_bare else None


def _nested(waiting: deque[Node], source: Source, header: Node | None = None) -> list[Node]:
    """Take the statements that belong to `header`, or all, and give each header its block."""
    statements = []
    while waiting and (header is None or _is_under(waiting[0], header, source)):
        statement = waiting.popleft()
        body = statement.children[-1] if statement.data in ("action", "loop") else None
        if body is not None and body.data == "block":
            body.children = _nested(deque(body.children), source)
        elif body is not None:
            body.children = _nested(waiting, source, statement)
            if not body.children:
                raise InputError("nothing is indented under this line", position(source, statement))
        statements.append(statement)
    return statements


def _is_under(statement: Node, header: Node, source: Source) -> bool:
    if statement.meta.line == header.meta.end_line:
        return True
    return _indentation(statement, source) > _indentation(header, source)


def _indentation(statement: Node, source: Source) -> int:
    start = statement.meta.start_pos
    before = source.text[start - statement.meta.column + 1 : start].expandtabs(4)
    return len(before) - len(before.lstrip())
