"""The lines of .vtree, .sdd and .psdd files: a letter and numbers, or a comment after a c."""

import json
import re
from typing import TypeAlias

from planner.model.variables import Finite, Variable, kind_of
from planner.psdd.encoding import Encoding
from planner.runtime.errors import InputError, Source

_NAMING = "c planner variable "
_NAMING_LINE = rf"{_NAMING}(?<![^\n]{_NAMING})(.*)"  # A pattern that starts with ^ is far slower.

Line: TypeAlias = list[str]
"""The words of a line."""


class Lines:
    """The lines of a file that are no comments: a header, and then the body."""

    def __init__(self, source: Source, word: str, kind: str) -> None:
        """The file must start with this word. `kind` describes such a file."""
        if first_word(source) != word:
            cause = f"{source.name} is no {kind}, which starts with the line: {word} COUNT"
            raise InputError(cause)
        source.require_utf8(rf"(?m:^(?!{_NAMING})[ \t]*[cC#].*)")
        self._source, self._all = source, list(map(str.split, source.text.split("\n")))
        self.header, *self.body = [line for line in self._all if line and line[0][0] not in "cC#"]

    def error(self, line: Line, cause: str) -> InputError:
        number = next(number for number, other in enumerate(self._all) if other is line)
        offset = number + sum(map(len, self._source.text.split("\n")[:number]))
        return InputError(cause, self._source.at(offset))

    def integers(self, line: Line, words: list[str]) -> list[int]:
        try:
            return list(map(int, words))
        except ValueError:
            word = next(word for word in words if not re.fullmatch(r"[-+]?[0-9]{1,99}", word))
            raise self.error(line, f"expected a whole number, not '{word}'") from None

    def fields(self, line: Line, *names: str) -> list[int]:
        """The numbers after the letter, which must be just these."""
        if len(line) != len(names) + 1:
            raise self.error(line, f"expected: {line[0].upper()} {' '.join(names)}")
        return self.integers(line, line[1:])


def first_word(source: Source) -> str:
    found = re.match(r"(?:\s*+[cC#].*)*+\s*(\S*)", source.text)
    return found[1].lower() if found else ""


def names_text(encoding: Encoding) -> str:
    """Comments that keep the user's names, and that other programs pass over."""
    entries = [[v.name, v.domain.values] for v in encoding.variables if encoding.is_named]
    return "".join(f"{_NAMING}{json.dumps(entry)}\n" for entry in entries)


def read_names(source: Source, width: int) -> Encoding:
    variables: dict[str, Variable] = {}
    for found in re.finditer(_NAMING_LINE, source.text):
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
