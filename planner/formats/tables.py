"""Parse a language by Lark's LALR tables, but with the kernel's loop.

That loop is many times as quick as Lark's, and the tables are cached, so a file with no syntax error
never imports Lark. For any other, Lark parses the file again and says what is wrong.
"""

import json
import re
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple, cast

from planner._kernel import ACCEPT, TableParser
from planner.formats.grammars import cache_file, grammar_text
from planner.formats.trees import Node, Token
from planner.runtime.errors import Source

if TYPE_CHECKING:
    from planner.formats.parsing import Parser

_VERSION = 4  # of the cached tables
_DROPPED, _KEPT, _SPLICED, _ABSENT = range(4)
_NO_SYMBOL, _END, _NAME, _COMMENT = 0, 1, 2, -1


class _Tables(NamedTuple):
    version: int
    grammar: str
    # For each state, pairs of a symbol and its action: n + 1 goes to state n, and -n - 1 reduces.
    actions: list[list[int]]
    symbol_count: int
    rules: list[tuple[int, str | None, list[int], bool]]
    starts: dict[str, int]
    words: str  # a pattern that matches any one word
    literals: dict[str, int]  # one that may have any case is in lower case, after a space
    patterns: list[tuple[str, int]]  # of the other terminals, with that of names last
    lexers: dict[str, tuple[str, list[int]]]  # by state, a pattern and the symbol of each group


class Grammar:
    """A grammar whose terminal for names is `NAME`. If it has none, then what a token is depends on
    the parser's state, which is slower. `options` are those of `parsing.Parser`."""

    def __init__(self, name: str, word: str | None = "NAME", **options: Any) -> None:
        self._name, self._word = name, word
        self._options = {"start": ["start", "lone_value"]} | options

    def parse(self, source: Source, start: str) -> Node:
        (tables, parser), text, tree = self._loaded, source.text, None
        if source.is_utf8 and self._word:
            words = re.findall(tables.words, text.rstrip())
            tree = parser.parse(text, words, _Symbols(tables), tables.starts[start], _END)
        elif source.is_utf8:
            tree = parser.scan(text, _Lexers(tables), tables.starts[start], _END)
        return cast(Node, tree or _converted(self.lark_parser.parse(source, start)))

    @cached_property
    def lark_parser(self) -> "Parser":
        from planner.formats.parsing import Parser

        return Parser(self._name, self._word, propagate_positions=True, **self._options)

    @cached_property
    def _loaded(self) -> tuple[_Tables, TableParser]:
        grammar, file, tables = grammar_text(self._name), cache_file(f"{self._name}-tables"), None
        with suppress(OSError, ValueError, TypeError):
            tables = _Tables(*json.loads(file.read_bytes())) if file else None
        if not tables or (tables.version, tables.grammar) != (_VERSION, grammar):
            tables = _from_lark(grammar, self.lark_parser.lark, not self._word)
            if file:
                _save(tables, file)
        rows = [[0] * tables.symbol_count for _ in tables.actions]
        for row, pairs in zip(rows, tables.actions, strict=True):
            for symbol, action in zip(pairs[::2], pairs[1::2], strict=True):
                row[symbol] = action
        return tables, TableParser(rows, list(map(tuple, tables.rules)), Node, Token)  # type: ignore[arg-type]


def _converted(tree: Any) -> Any:
    if not hasattr(tree, "children"):
        return tree and Token.at(tree, tree.start_pos)
    ends = (0, 0) if tree.meta.empty else (tree.meta.start_pos, tree.meta.end_pos)
    return Node(str(tree.data), [_converted(child) for child in tree.children], *ends)


class _Symbols(dict[str, tuple[int, int]]):
    """For each word, its terminal, and the one that it is where the first is not expected."""

    def __init__(self, tables: _Tables) -> None:
        self._literals = tables.literals
        self._symbols = [_NO_SYMBOL, *[symbol for _, symbol in tables.patterns]]
        self._match = re.compile("|".join(f"({text})" for text, _ in tables.patterns)).fullmatch

    def __missing__(self, word: str) -> tuple[int, int]:
        symbol = self._literals.get(word) or self._literals.get(f" {word.casefold()}", _NO_SYMBOL)
        if not symbol and (match := self._match(word)):
            symbol = self._symbols[match.lastindex or 0]
        found = self[word] = symbol, _NAME if word.isalpha() else _NO_SYMBOL
        return found


class _Lexers(dict[int, tuple[Any, list[int]]]):
    """For each state, the function that matches its next token, and the symbol of each group."""

    def __init__(self, tables: _Tables) -> None:
        self._lexers = tables.lexers

    def __missing__(self, state: int) -> tuple[Any, list[int]]:
        pattern, symbols = self._lexers[str(state)]
        return self.setdefault(state, (re.compile(pattern).match, symbols))


def _save(tables: _Tables, file: Path) -> None:
    """A file that is half written is no JSON, so its reader builds the tables anew."""
    with suppress(OSError):
        file.write_text(json.dumps(tables), encoding="utf-8")


def _from_lark(grammar: str, lark: Any, has_lexers: bool) -> _Tables:
    table = lark.parser.parser.parser.parse_table
    symbols = {"": _NO_SYMBOL, "$END": _END, "NAME": _NAME}
    rules: dict[Any, int] = {}

    def symbol(name: str) -> int:
        return symbols.setdefault(str(name), len(symbols))

    actions: list[list[int]] = [[] for _ in table.states]
    for state, row in table.states.items():
        for name, (_, to) in row.items():
            actions[state] += (
                symbol(name),
                (to + 1 if isinstance(to, int) else -rules.setdefault(to, len(rules)) - 1),
            )
    for state in table.end_states.values():
        actions[state] += _END, ACCEPT
    skipped, literals, patterns = lark.lexer_conf.ignore, {}, []
    terminals = sorted(lark.terminals, key=lambda t: (t.name == "NAME", -t.pattern.max_width))
    for terminal in terminals:
        own = _COMMENT if terminal.name in skipped else symbol(terminal.name)
        if terminal.pattern.type == "str":
            literals[" " * ("i" in terminal.pattern.flags) + terminal.pattern.value] = own
        elif not re.fullmatch(terminal.pattern.to_regexp(), " "):
            patterns.append((_without_groups(terminal), own))
    # A keyword or a constant is matched as a name, and any other literal of one character as `\S`.
    name, *others = [text for text, _ in patterns[-1:] + patterns[:-1] if "(?i" not in text]
    signs = [re.escape(text) for text in literals if len(text) > 1 and not text.strip().isalpha()]
    words = rf"\s*+({'|'.join([name, *others, *signs])}|\S)"
    lexers = {}
    for state, lexer in lark.parser.lexer.lexers.items() if has_lexers else ():
        tokens = [each for each in lexer.terminals if each.name not in skipped]
        blank = "|".join(_without_groups(each) for each in lexer.terminals if each.name in skipped)
        groups = "|".join([*[f"({_without_groups(each)})" for each in tokens], r"(\Z)"])
        numbers = [_NO_SYMBOL, *[symbol(each.name) for each in tokens], _END]
        lexers[str(state)] = f"(?:{blank})*+(?:{groups})", numbers
    described = [(symbol(rule.origin.name), *_shape(rule)) for rule in rules]
    return _Tables(
        _VERSION,
        grammar,
        actions,
        len(symbols),
        described,
        table.start_states,
        words,
        literals,
        patterns,
        lexers,
    )


def _without_groups(terminal: Any) -> str:
    """The terminal's pattern, whose parentheses capture nothing."""
    parts = r"\\.|\[(?:\\.|[^]])*\]|(\((?!\?))"
    return re.sub(parts, lambda x: "(?:" if x[1] else x[0], terminal.pattern.to_regexp())


def _shape(rule: Any) -> tuple[str | None, list[int], bool]:
    """The node that a rule builds, by Lark's conventions for `_name`, `?name` and `[optional]`."""
    own = [
        (_DROPPED if x.filter_out else _KEPT)
        if x.is_term
        else _SPLICED
        if x.name.startswith("_")
        else _KEPT
        for x in rule.expansion
    ]
    present = iter(own)
    parts = [
        _ABSENT if is_absent else next(present) for is_absent in rule.options.empty_indices
    ] or own
    name = str(rule.alias or rule.origin.name)
    return None if name.startswith("_") else name, parts, rule.options.expand1 and not rule.alias
