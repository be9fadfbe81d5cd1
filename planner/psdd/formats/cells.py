"""A text file as rows of cells, as people and spreadsheets write them."""

import itertools
import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Sequence
from functools import cache
from typing import NamedTuple

from planner.formats.states import CSV_COMMENT, SEPARATORS, csv_rows, rejoined
from planner.runtime.errors import Source

_SAMPLE = 200  # rows, by which the separator is chosen
_COMMENT = re.compile(r"#(\s|$)")  # a cell such as #DIV/0! is none
_ORDER_IN_A_CELL = re.compile(r'^"?(?=[^\n",;]*>)([^\n",;]*)"?[,;]*$', re.M)


class Record(NamedTuple):
    offset: int
    cells: list[str]

    @property
    def filled(self) -> int:
        return sum(map(bool, self.cells))


def is_number(cell: str) -> bool:
    return re.fullmatch(r"[-+]?(\d+[.,]?\d*|[.,]\d+)([eE][-+]?\d+)?", cell) is not None


def records(source: Source, separators: str = SEPARATORS) -> list[Record]:
    """The rows that are neither empty nor comments. Names may hold spaces, so a space separates
    only where nothing else does."""
    source.require_utf8(CSV_COMMENT)
    if ">" in separators:
        text = _ORDER_IN_A_CELL.sub(lambda line: line[1].ljust(len(line[0])), source.text)
        source = Source(source.name, _with_orders_as_cells(text))

    def merit(separator: str) -> tuple[bool, bool, float]:
        widths = [len(cells) for _, cells in itertools.islice(csv_rows(source, separator), _SAMPLE)]
        is_used = 2 * sum(width > 1 for width in widths) >= len(widths)
        return is_used, separator != " ", sum(widths)

    separator = max(separators, key=merit)
    rows = [
        Record(offset, rejoined(cells, separator) if number < _SAMPLE else cells)
        for number, (offset, cells) in enumerate(csv_rows(source, separator))
        if not _COMMENT.match(source.text, offset)
    ]
    has_comma_zero = separator != "," and ",0" in source.text
    if has_comma_zero or not source.text.isascii() or re.search(r"\.0|\d[eE][-+]\d", source.text):
        plain = cache(_plain)
        return [Record(offset, list(map(plain, cells))) for offset, cells in rows]
    return rows


def _with_orders_as_cells(text: str) -> str:
    """Where each order, such as a > b > c, is one cell among others, give each item a cell. Every
    character keeps its place."""
    orders = [line for line in text.split("\n") if ">" in line and not _COMMENT.match(line)]
    for separator in ",;\t" if orders else "":
        if all(sum(">" in cell for cell in line.split(separator)) == 1 for line in orders) and all(
            separator in line for line in orders
        ):
            unquoted = re.sub(r'"([^"\n]*>[^"\n]*)"', r" \1 ", text)
            return unquoted.replace(">", separator)
    return text


def _plain(cell: str) -> str:
    """Spreadsheets and numpy write a whole number as 1.0, 1,0 or 1.000e+00. An accent may be a
    character of its own."""
    if whole := re.fullmatch(r"([-+]?\d{1,15}),00?", cell):
        return str(int(whole[1]))
    is_decimal = re.fullmatch(r"[-+]?\d{1,15}(\.\d*)?([eE][-+]0\d)?", cell)
    is_whole = is_decimal and not cell.isdecimal() and float(cell).is_integer()
    return str(int(float(cell))) if is_whole else unicodedata.normalize("NFC", cell)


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
