"""What a user can get wrong, and where in which file."""

import difflib
import re
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

_MOST_CHARACTERS = 100_000_000
_STRAY = "[\0\ufffd]"


@dataclass(frozen=True, eq=False)
class Source:
    """The text of a file, under the name by which the user knows it."""

    name: str
    text: str
    is_utf8: bool = True  # if not, U+FFFD stands in `text` for the bytes that are not

    @classmethod
    def read(cls, path: Path) -> "Source":
        """Comments may hold any bytes. A reader knows its comments, and calls `require_utf8`."""
        try:
            with path.open(encoding="utf-8-sig", errors="surrogateescape") as file:
                text = file.read(_MOST_CHARACTERS + 1)
        except OSError as error:
            raise InputError(f"cannot read {path}: {error.strerror}") from error
        if len(text) > _MOST_CHARACTERS:
            raise TooLarge(f"{path} is longer than the limit of {_MOST_CHARACTERS // 10**6} MB")
        shown = text.encode(errors="surrogateescape").decode(errors="replace")
        return cls(str(path), shown, shown == text and "\0" not in text)  # UTF-16 has zeros

    def require_utf8(self, comment: str) -> None:
        """Refuse bytes that are not UTF-8, except where the pattern `comment` matches. No comment
        starts between double quotes."""
        if self.is_utf8:
            return
        for found in re.finditer(f'(?P<comment>{comment})|"[^"\n]*"|{_STRAY}', self.text):
            if found["comment"] is None and (stray := re.search(_STRAY, found[0])):
                at = self.at(found.start() + stray.start())
                raise InputError("this is not UTF-8 text; save the file as UTF-8", at)

    def at(self, offset: int) -> "Position":
        return tuple.__new__(Position, (self, offset))  # which takes half the time of a call


class Position(NamedTuple):
    """A place in a file, which an error points at."""

    source: Source
    offset: int

    @property
    def line(self) -> int:
        return self.source.text.count("\n", 0, self.offset) + 1

    @property
    def column(self) -> int:
        return self.offset - self.source.text.rfind("\n", 0, self.offset)

    def __str__(self) -> str:
        return f"{self.source.name}:{self.line}:{self.column}"

    def excerpt(self, reach: int = 70) -> str:
        """The source line, cut to `reach` characters on each side, above a caret."""
        text, start = self.source.text, self.offset - self.column + 1
        before = text[max(start, self.offset - reach) : self.offset].expandtabs(4)
        after = text[self.offset : self.offset + reach].partition("\n")[0]
        shown = "".join(c if c.isprintable() else " " for c in before + after).rstrip()
        return f"  {shown}\n  {' ' * len(before)}^"


class InputError(Exception):
    """Bad input or bad usage. The text is the whole message for the user."""

    def __init__(self, cause: str, at: Position | None = None) -> None:
        super().__init__(f"{at}: {cause}\n{at.excerpt()}" if at else cause)
        self.cause = cause
        self.at = at


class BeyondCalculus(InputError):
    """The model is valid, but an exact result would not be a piecewise polynomial."""


class TooLarge(InputError):
    """The model may be valid, but it is beyond a stated limit."""


class ModelWarning(UserWarning):
    """The model has a meaning, but probably not the one that was meant."""


def suggestion(name: str, known: Iterable[str]) -> str:
    """The end of a message about an unknown name: the nearest known one, if any is near."""
    by_folded = {candidate.casefold(): candidate for candidate in known}
    nearest = difflib.get_close_matches(name.casefold(), by_folded, n=1, cutoff=0.5)
    return f"; did you mean '{by_folded[nearest[0]]}'?" if nearest else ""


def listing(items: Iterable[str], most: int = 12) -> str:
    """The items with commas between them, cut short if they are many."""
    names = list(items)
    if len(names) > most:
        names = [*names[: most - 2], "...", names[-1]]
    return ", ".join(names)
