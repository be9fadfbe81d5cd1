"""The lines of .vtree, .sdd and .psdd files: a letter and numbers, or a comment after a c."""

import json
import re
from collections.abc import Iterator
from typing import NamedTuple

from planner.model.variables import Finite, Variable, kind_of
from planner.psdd.encoding import Encoding
from planner.runtime.errors import InputError, Position, Source

_NAMING = "c planner variable "


class Line(NamedTuple):
    """The words of a line that is no comment."""

    words: list[str]
    at: Position

    @property
    def kind(self) -> str:
        return self.words[0].upper()

    def error(self, cause: str) -> InputError:
        return InputError(cause, self.at)

    def integers(self, words: list[str]) -> list[int]:
        try:
            return list(map(int, words))
        except ValueError:
            word = next(word for word in words if not re.fullmatch(r"[-+]?[0-9]{1,99}", word))
            raise InputError(f"expected a whole number, not '{word}'", self.at) from None

    def fields(self, *names: str) -> list[int]:
        """The numbers after the letter, which must be just these."""
        if len(self.words) != len(names) + 1:
            raise InputError(f"expected: {self.kind} {' '.join(names)}", self.at)
        return self.integers(self.words[1:])


def headed_lines(source: Source, word: str, kind: str) -> list[Line]:
    """The lines of a file that must start with this word. `kind` describes such a file."""
    if first_word(source) != word:
        raise InputError(f"{source.name} is no {kind}, which starts with the line: {word} COUNT")
    source.require_utf8(rf"(?m:^(?!{_NAMING})[ \t]*[cC#].*)")
    return list(_lines(source))


def _lines(source: Source) -> Iterator[Line]:
    offset = 0
    for text in source.text.split("\n"):
        if (words := text.split()) and words[0][0] not in "cC#":
            yield Line(words, Position(source, offset))
        offset += len(text) + 1


def first_word(source: Source) -> str:
    return next((line.words[0].lower() for line in _lines(source)), "")


def names_text(encoding: Encoding) -> str:
    """Comments that keep the user's names, and that other programs pass over."""
    entries = [[v.name, v.domain.values] for v in encoding.variables if encoding.is_named]
    return "".join(f"{_NAMING}{json.dumps(entry)}\n" for entry in entries)


def read_names(source: Source, width: int) -> Encoding:
    variables: dict[str, Variable] = {}
    for found in re.finditer(f"^{_NAMING}(.*)", source.text, re.M):
        try:
            name, values = json.loads(found[1])
            (_,) = set(map(kind_of, values))
            if not isinstance(name, str) or name in variables or len(set(values)) < len(values):
                raise ValueError
        except (ValueError, TypeError, KeyError):
            cause = 'expected a new name and its values, such as ["rain", [false, true]]'
            raise InputError(cause, source.at(found.start(1))) from None
        variables[name] = Variable(name, Finite(tuple(values)))
    encoding = Encoding(list(variables.values())) if variables else Encoding.numbered(width)
    if encoding.width != width:
        cause = f"{source.name} names {encoding.width} boolean variables, and its vtree has {width}"
        raise InputError(cause)
    return encoding
