"""A text file as rows of cells, as people and spreadsheets write them."""

import itertools
import re
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from planner.errors import InputError, Source
from planner.solution.states import _SEPARATORS, _rejoined, _rows

_SAMPLE = 200  # rows, by which the separator is chosen
_MISSING = {"", "?", "na", "n/a", "#n/a", "nan", "null", "*", "-"}


class Record(NamedTuple):
    offset: int
    cells: list[str]

    @property
    def filled(self) -> int:
        return sum(map(bool, self.cells))


def is_missing(cell: str) -> bool:
    return cell.casefold() in _MISSING


def is_number(cell: str) -> bool:
    return re.fullmatch(r"[-+]?(\d+[.,]?\d*|[.,]\d+)([eE][-+]?\d+)?", cell) is not None


def records(source: Source, separators: str = _SEPARATORS) -> list[Record]:
    """The rows that are neither empty nor comments. Names may hold spaces, so a space separates
    only where nothing else does."""
    if stray := re.search("[\0\ufffd]", source.text):
        raise InputError("this is not UTF-8 text; save it as UTF-8", source.at(stray.start()))

    def merit(separator: str) -> tuple[bool, bool, float]:
        widths = [len(cells) for _, cells in itertools.islice(_rows(source, separator), _SAMPLE)]
        is_used = 2 * sum(width > 1 for width in widths) >= len(widths)
        return is_used, separator != " ", sum(widths)

    separator = max(separators, key=merit)
    return [
        Record(offset, _rejoined(cells, separator) if number < _SAMPLE else cells)
        for number, (offset, cells) in enumerate(_rows(source, separator))
        if source.text[offset] != "#" or is_missing(cells[0])
    ]


def usual_width(rows: Sequence[Record]) -> int:
    """The most common number of cells, less any columns at the end that are empty throughout."""
    counts = Counter(len(row.cells) for row in rows)
    width = max(counts, key=lambda each: (counts[each], each))
    while not any(any(row.cells[width - 1 :]) for row in rows):
        width -= 1
    return width
