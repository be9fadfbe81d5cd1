"""A reader for the formats that are mostly lists of numbers, such as UAI and DIMACS."""

import itertools
import re
from collections.abc import Iterator

from planner.runtime.errors import InputError, Position, Source


class Words:
    """A file as a stream of words. The patterns `comment` and `word` say how it is split."""

    def __init__(self, source: Source, comment: str = r"#.*", word: str | None = None) -> None:
        source.require_utf8(comment)
        self._source, self._word = source, word or r"\S+"
        self._text = re.sub(comment, lambda found: " " * len(found[0]), source.text)
        self.all: list[str] = re.findall(word, self._text) if word else self._text.split()
        self.used = 0

    @property
    def next(self) -> str:
        """The word that would be taken next, or an empty string at the end of the file."""
        return self.all[self.used] if self.used < len(self.all) else ""

    def offsets(self) -> Iterator[int]:
        return (found.start() for found in re.finditer(self._word, self._text))

    def at(self, number: int | None = None) -> Position:
        """The position of the word with this number, by default of the last that was taken."""
        number = max(0, self.used - 1) if number is None else number
        later = itertools.islice(self.offsets(), number, None)
        return self._source.at(next(later, len(self._text.rstrip())))

    def take(self, what: str, count: int = 1) -> list[str]:
        self.used += count
        if self.used > len(self.all):
            raise InputError(f"the file ends too early; expected {what}", self.at())
        return self.all[self.used - count : self.used]

    def whole(self, what: str, least: int = 0, most: float = 2**31) -> int:
        """Take a whole number. `what` describes it in a message."""
        (word,) = self.take(what)
        if not (re.fullmatch(r"[-+]?[0-9]{1,12}", word) and least <= int(word) <= most):
            span = f" from {least} to {most}" * (most < 2**31)
            raise InputError(f"expected {what}{span}, not '{word}'", self.at())
        return int(word)

    def finish(self, cause: str = "the file should end before this") -> None:
        if self.next:
            raise InputError(cause, self.at(self.used))
