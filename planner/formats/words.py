"""A reader for the formats that are mostly lists of numbers, such as UAI and DIMACS."""

import itertools
import re
from collections.abc import Iterator

from planner.runtime.errors import InputError, Position, Source

_WHOLE = re.compile(r"[-+]?[0-9]{1,12}").fullmatch
_STRETCH = 2**16  # characters, whose words are counted at once in the search for a position


class Words:
    """A file as a stream of words, without its comments. A format may have its own patterns."""

    comment = r"#.*"
    word = r"\S+"

    def __init__(self, source: Source) -> None:
        source.require_utf8(self.comment)
        self._source = source
        self._text = re.sub(self.comment, lambda found: " " * len(found[0]), source.text)
        self.all = self.split(self._text)
        self.used = 0

    @property
    def next(self) -> str:
        """The word that would be taken next, or an empty string at the end of the file."""
        return self.all[self.used] if self.used < len(self.all) else ""

    def offsets(self, start: int = 0) -> Iterator[int]:
        """Where each word starts, from this offset on."""
        return (found.start() for found in re.compile(self.word).finditer(self._text, start))

    def at(self, number: int | None = None) -> Position:
        """The position of the word with this number, by default of the last that was taken."""
        number, start = max(0, self.used - 1) if number is None else number, 0
        while (end := self._text.find("\n", start + _STRETCH)) > 0:
            if (count := len(self.split(self._text[start:end]))) > number:
                break
            number, start = number - count, end
        offset = next(itertools.islice(self.offsets(start), number, None), None)
        return self._source.at(len(self._text.rstrip()) if offset is None else offset)

    def take(self, what: str, count: int = 1) -> list[str]:
        self.used += count
        if self.used > len(self.all):
            raise InputError(f"the file ends too early; expected {what}", self.at())
        return self.all[self.used - count : self.used]

    def whole(self, what: str, least: int = 0, most: float = 2**31) -> int:
        """Take a whole number. `what` describes it in a message."""
        (word,) = self.take(what)
        if not (_WHOLE(word) and least <= (number := int(word)) <= most):
            span = f" from {least} to {most}" * (most < 2**31)
            raise InputError(f"expected {what}{span}, not '{word}'", self.at())
        return number

    def finish(self, cause: str = "the file should end before this") -> None:
        if self.next:
            raise InputError(cause, self.at(self.used))

    def split(self, text: str) -> list[str]:
        """All that the pattern `word` matches, found as quickly as that pattern allows."""
        return text.split()
