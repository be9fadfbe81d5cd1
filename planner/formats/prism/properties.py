"""Take a property apart, or pick one from a file of them."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from planner.formats.prism.syntax import COMMENT, parse, part_of
from planner.formats.trees import Node, Token
from planner.runtime.errors import InputError, Position, Source, listing, suggestion

_WORD = re.compile(rf'{COMMENT}|("[^"\n]*"|[\w.]+|<=>|[<>!]=|=>|\S)')
_DECLARATIONS = ("const", "label", "formula")
_CLOSING = {"(": ")", "[": "]", "{": "}"}
_FUNCTIONS = ("min", "max", "floor", "ceil", "round", "abs", "pow", "mod", "log", "func")
_OPERATOR = re.compile(r"([PRT])(min|max)?")
_SUPPORTED = "there are P with F or U, R with F or C, and T with F"
_NAMES = {
    **{"G": "always", "X": "next", "W": "weak until", "R": "release", "I": "instantaneous reward"},
    **dict.fromkeys(["S", "Smin", "Smax", "LRA", "LRAmin", "LRAmax"], "long-run average"),
    **{
        "A": "all paths",
        "E": "some path",
        "multi": "several objectives",
        "filter": "a set of states",
    },
    "quantile": "a bound to be found",
}

Words = list[Token]


class Part(NamedTuple):
    """An expression of a property."""

    node: Node
    source: Source


class Property(NamedTuple):
    """A property, in its parts. With no `target`, it asks for the reward of all steps, or of as
    many as the bound says."""

    operator: str  # P, R or T
    direction: str | None
    rewards: Token | None  # the name, in quotes, or the number of the reward structure
    safe: Part | None  # what must hold until the target
    target: Part | None
    bound: Part | None
    is_strict: bool  # whether the steps must be fewer than the bound
    at: Position


class PropertyFile:
    """Declarations and properties, each of which ends with a semicolon or with its line."""

    def __init__(self, source: Source) -> None:
        source.require_utf8(COMMENT)
        self._source, statements = source, list(_statements(source))
        self._spans = [_span(words) for words in statements if words[0] in _DECLARATIONS]
        self._properties = [words for words in statements if words[0] not in _DECLARATIONS]
        self.declared = part_of(source, *self._spans)

    def chosen(self, wanted: str | None) -> tuple[Property, str]:
        """The property of this name or number, and a text that states it with all that it needs."""
        named = {
            words[0].strip('"') if words[1:2] == [":"] else str(number): words
            for number, words in enumerate(self._properties, 1)
        }
        numbered = {str(number): words for number, words in enumerate(self._properties, 1)}
        if not named:
            raise InputError(f"{self._source.name} has no property")
        if wanted is None and len(named) > 1:
            raise InputError(
                f"{self._source.name} has several properties; give --property with one of {listing(named)}"
            )
        if not (words := (numbered | named).get((wanted or "1").strip('"'))):
            hint = suggestion(wanted or "", named) or f"; it has {listing(named)}"
            raise InputError(f"{self._source.name} has no property '{wanted}'{hint}")
        words = words[2:] if words[1:2] == [":"] and words[2:] else words
        words = words[:-1] if words[-1] == ";" and words[1:] else words
        text = " ".join(self._source.text[start:end] for start, end in [*self._spans, _span(words)])
        return self._property(words), text

    def _error(self, cause: str, word: Token) -> InputError:
        return InputError(cause, self._source.at(word.start_pos))

    def _unsupported(self, word: Token) -> InputError:
        if word in _NAMES:
            return self._error(f"{word} ({_NAMES[word]}) is not supported; {_SUPPORTED}", word)
        return self._error(f'expected a property such as Pmax=? [F "goal"]; {_SUPPORTED}', word)

    def _property(self, words: Words) -> Property:
        if not (found := _OPERATOR.fullmatch(words[0])):
            raise self._unsupported(words[0])
        (operator, direction), rest, rewards = found.groups(), words[1:], None
        if operator == "R" and rest[:1] == ["{"] and rest[2:3] == ["}"]:
            rewards, rest = rest[1], rest[3:]
        if not direction and rest[:1] in (["min"], ["max"]):
            direction, rest = str(rest[0]), rest[1:]
        if rest[:1] in (["<"], ["<="], [">"], [">="]):
            cause = f"a threshold is not supported; ask for the value, as in {operator}min=? or {operator}max=?"
            raise self._error(cause, rest[0])
        if rest[:3] != ["=", "?", "["]:
            raise self._error(f"expected =? [ ... ] after {words[0]}", (rest or words)[0])
        path, depths = rest[3:], _depths(rest[2:])[1:]
        if -1 not in (levels := [depth - 1 for depth in depths]):
            raise self._error("this bracket is never closed", rest[2])
        if more := path[(end := levels.index(-1)) + 1 :]:
            raise self._error("only one operator, with nothing around it, is supported", more[0])
        if not end:
            raise self._unsupported(rest[2])
        parts = self._path(operator, path[:end], levels[:end])
        return Property(operator, direction, rewards, *parts, self._source.at(words[0].start_pos))

    def _path(
        self, operator: str, words: Words, levels: list[int]
    ) -> tuple[Part | None, Part | None, Part | None, bool]:
        """What must hold on the way, the target, the bound, and whether that is strict."""
        for n, (word, following) in enumerate(zip(words, [*words[1:], "]"], strict=True)):
            if _OPERATOR.fullmatch(word) and (following in ("{", "[") or "[" in words[n:]):
                raise self._error("a nested operator is not supported", word)
            if word == "{":
                raise self._error("a filter or a reward bound in braces is not supported", word)
        for word, following in zip(words, [*words[1:], "]"], strict=True):
            is_applied = _starts_operand(following) or (word is words[0] and operator == "R")
            if is_applied and (word in _NAMES or (word == "F" and word is not words[0])):
                raise (
                    self._unsupported(word)
                    if word != "F"
                    else self._error("a nested F is not supported", word)
                )
            if word in "GXW" and following == "<=" and word is words[0]:
                raise self._unsupported(word)
        untils = [n for n, word in enumerate(words) if word == "U" and n and not levels[n]]
        place = untils[0] if untils else 0
        head, rest = words[place], words[place + 1 :]
        if head not in {"P": ("F", "U"), "R": ("F", "C"), "T": ("F",)}[operator] or untils[1:]:
            raise self._error(f"{operator} over this formula is not supported; {_SUPPORTED}", head)
        bound, sign = None, rest[0] if rest else None
        if sign and sign in (">", ">=", "=", "[", "^"):
            raise self._error(f"{head}{sign} is not supported; a bound is <=k or <k", sign)
        if sign and sign in ("<", "<="):
            if operator != "P" and head != "C":
                raise self._error(f"{operator} over F with a bound is not supported", sign)
            end = 1 + _length_of_bound(rest[1:])
            bound, rest = self._part(rest[1:end], sign), rest[end:]
        if head == "C" and rest:
            raise self._error(f"unexpected '{rest[0]}' after C", rest[0])
        safe = self._part(words[:place], head) if place else None
        return safe, None if head == "C" else self._part(rest, head), bound, sign == "<"

    def _part(self, words: Words, before: Token) -> Part:
        if not words:
            raise self._error(f"expected an expression after {before}", before)
        shown = part_of(self._source, _span(words))
        try:
            return Part(parse(shown, "lone_value").children[0], self._source)
        except InputError as error:
            raise InputError(error.cause, error.at and self._source.at(error.at.offset)) from None


def _statements(source: Source) -> Iterator[Words]:
    words: Words = []
    depth = end = 0
    for found in _WORD.finditer(source.text):
        if not found[1]:
            continue
        is_whole = words and words[0] not in _DECLARATIONS and words[-1] != ":" and depth <= 0
        if is_whole and "\n" in source.text[end : found.start()] and found[1] not in ";[":
            yield words
            words = []
        words.append(Token.at(found[1], found.start()))
        depth, end = depth + (found[1] in _CLOSING) - (found[1] in _CLOSING.values()), found.end()
        if found[1] == ";":
            yield from [words] * (len(words) > 1)
            words, depth = [], 0
    yield from [words] * bool(words)


def _span(words: Words) -> tuple[int, int]:
    return words[0].start_pos, words[-1].start_pos + len(words[-1])


def _depths(words: Words) -> list[int]:
    """How many brackets are open after each word."""
    depth = 0
    return [depth := depth + (word in _CLOSING) - (word in _CLOSING.values()) for word in words]


def _starts_operand(word: str) -> bool:
    return word[0].isalnum() or word[0] in '_."(' or word == "!"


def _length_of_bound(words: Words) -> int:
    """A bound ends where one operand follows another."""
    for number, (word, depth) in enumerate(zip(words[:-1], _depths(words), strict=False)):
        is_operand = word == ")" or (_starts_operand(word) and word not in (*_FUNCTIONS, "(", "!"))
        if is_operand and not depth and _starts_operand(words[number + 1]):
            return number + 1
    return len(words)
