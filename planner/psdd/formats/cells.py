"""Tests on the cells of data files."""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Sequence

from planner.formats.csv_files import Record


def is_number(cell: str) -> bool:
    return re.fullmatch(r"[-+]?(\d+[.,]?\d*|[.,]\d+)([eE][-+]?\d+)?", cell) is not None


def look_alikes(names: Iterable[str]) -> tuple[str, str] | None:
    """Two names that differ only in a last full stop, or in the form of a letter, such as its width."""
    seen: dict[str, str] = {}
    for name in names:
        key = unicodedata.normalize("NFKC", name).casefold().removesuffix(".")
        if seen.setdefault(key, name).casefold() != name.casefold():
            return seen[key], name
    return None


def usual_width(rows: Sequence[Record]) -> int:
    """The most common number of cells, less any columns at the end that are empty throughout."""
    counts = Counter(len(row.cells) for row in rows)
    width = max(counts, key=lambda each: (counts[each], each))
    while not any(any(row.cells[width - 1 :]) for row in rows):
        width -= 1
    return width
