"""Lark parsers for the files in `grammars/`, with syntax errors in the user's terms."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from lark import Lark, Token, Tree, UnexpectedCharacters, UnexpectedToken
from lark.lark import PostLex

from planner.formats.grammars import cache_file, grammar_text
from planner.runtime.errors import InputError, Position, Source, suggestion

_DESCRIPTIONS = {
    "WORD": "a name or a number",
    "NUMBER": "a number",
    "SIGNED": "a number",
    "VARIABLE": "a name",
    "ENUM": "a value such as @low",
    "OBJECT": "an object",
    "INFINITE": "a number",
    "OPERATOR": "'+' or '*'",
    "NUMBERS": "probabilities",
    "PROPERTY": "a property",
    "TITLE": "a name",
    "COUNT": "the number of values",
    "VALUES": "values between '{' and '}'",
    "LIST": "names between '(' and ')'",
    "ROWS": "names between '(' and ')'",
    "SUBTREE": "'('",
    "$END": "the end of the file",
}
_OPERATORS = {"COMPARE", "MULTIPLY", "PLUS", "MINUS", "CIRCUMFLEX", "AND", "OR", "IN", "PRIME"}


class Node(Tree[Any]):
    """A parse tree. The grammar says which of its children are nodes, tokens or absent."""

    children: list[Any]


def position(source: Source, item: Node | Token) -> Position:
    return source.at((item.start_pos if isinstance(item, Token) else item.meta.start_pos) or 0)


class _WholeWords(PostLex):
    """Keeps the terminal for words in every lexer state, so `rewards` is never `reward`, `s`."""

    def __init__(self, word: str) -> None:
        self.always_accept = (word,)

    def process(self, stream: Iterator[Token]) -> Iterator[Token]:
        return stream


class Parser:
    """The parser for one grammar. `word` is its terminal for names, if keywords look like them."""

    def __init__(
        self,
        grammar: str,
        word: str | None,
        instead: Mapping[str, str] | None = None,
        remarks: Sequence[str] = (),
        names: str = "a name",
        **options: Any,
    ) -> None:
        """`instead` has what to write for characters that other languages use. `remarks` are
        terminals that hold free text, as comments do. `names` describes the terminal `NAME`."""
        self._instead, self._descriptions = instead or {}, _DESCRIPTIONS | {"NAME": names}
        text, file = grammar_text(grammar), cache_file(grammar)
        postlex = _WholeWords(word) if word else None
        options |= {"tree_class": Node, "cache": str(file) if file else False}
        self.lark = Lark(text, parser="lalr", postlex=postlex, **options)
        skipped = map(self.lark.get_terminal, [*self.lark.lexer_conf.ignore, *remarks])
        self._comment = "|".join(terminal.pattern.to_regexp() for terminal in skipped)

    def parse(self, source: Source, start: str = "start") -> Any:
        source.require_utf8(self._comment)
        try:
            return self.lark.parse(source.text, start=start)
        except UnexpectedCharacters as error:
            offset = error.pos_in_stream or 0
            cause = _stray_character(source.text[offset], self._instead)
            raise InputError(cause, source.at(offset)) from None
        except UnexpectedToken as error:
            ended = error.token.type == "$END"
            offset = (error.token.end_pos if ended else error.token.start_pos) or 0
            raise InputError(self._misplaced(error), source.at(offset)) from None

    def _misplaced(self, error: UnexpectedToken) -> str:
        token, expected = error.token, set(error.accepts or error.expected)
        shown = token.strip()
        shown = shown.split()[0] if "\n" in shown else shown  # BIF has long tokens
        found = "the file ends too early" if token.type == "$END" else f"unexpected '{shown}'"
        if "NUMBER" in expected:
            return f"{found}; expected an expression"
        words = {name: self._descriptions.get(name) or self._quoted(name) for name in expected}
        keywords = [word[1:-1] for word in words.values() if word[1:-1].isalpha()]
        hint = suggestion(token, [word for word in keywords if abs(len(word) - len(token)) < 3])
        if hint and len(token) > 2 and token.lower() not in keywords:
            return found + hint
        if token == "=" and "NAME" not in expected:
            return f"{found}; to compare, write '=='"
        if "STATE" in expected:
            return f"{found}; expected a new statement, such as 'next', 'action' or 'reward'"
        wanted = sorted({words[name] for name in expected - _OPERATORS})
        return f"{found}; expected {' or '.join(wanted or ['an operator'])}"

    def _quoted(self, terminal: str) -> str:
        return f"'{self.lark.get_terminal(terminal).pattern.value}'"


def _stray_character(character: str, words: Mapping[str, str]) -> str:
    if character in "\ufffd\0":
        return "this is not UTF-8 text; save the file as UTF-8"
    advice = f"; write '{words[character]}'" if character in words else ""
    return f"unexpected character {character!r}{advice}"
