"""Read CSV files as people and spreadsheets save them, and write them."""

import csv
import io
import itertools
import operator
import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Callable, Container, Iterable, Iterator, Mapping, Sequence, Sized
from dataclasses import dataclass
from functools import cache, cached_property, partial
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from planner.model.variables import show
from planner.runtime.errors import InputError, Source

SEPARATORS = ",;\t| "
MOST_TITLE_ROWS = 100
COMMENT = re.compile(r"#(\s|$)")  # A cell such as #DIV/0! starts no comment.
_NEEDS_QUOTES = re.compile(r'[,"\r\n]').search
_DECIMALS = (".0", "e+0", "e-0", "E+0", "E-0")  # These show whole numbers written as decimals.
_SAMPLE = 200  # The separator is chosen by this many rows.
_FIRST_CHARACTERS = 1024  # Often only the first rows are wanted, so lines are split in parts.
_ROWS_AT_ONCE = 512  # Their cells stay in the processor's cache.


class Record(NamedTuple):
    """A row's cells, and where in the file it starts."""

    offset: int
    cells: list[str]

    @property
    def filled(self) -> int:
        return sum(map(bool, self.cells))


_new_record = partial(tuple.__new__, Record)  # which takes half the time


def _rows(source: Source, separator: str, start: int = 0) -> Iterator[Record]:
    """The rows that are not empty, from the offset `start` on."""
    source.require_utf8(r"(?m:^#[ \t].*)")
    offset, offsets = start, [start]  # where each line ends, after where the first starts

    def parts() -> Iterator[list[str]]:
        size = _FIRST_CHARACTERS
        while (first := offsets[-1]) < len(source.text):
            end = source.text.find("\n", first + size) + 1 or len(source.text)
            lines, size = io.StringIO(source.text[first:end]).readlines(), 2 * size
            offsets[-1:] = itertools.accumulate(map(len, lines), initial=first)
            yield lines

    lines = itertools.chain.from_iterable(parts())
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True)
    try:
        for cells in reader:
            whole = "".join(cells)
            if " " in whole or not whole.isprintable():  # or else there is nothing to strip
                whole = "".join(cells := list(map(str.strip, cells)))
            if whole:
                yield _new_record((offset, cells))
            offset = offsets[reader.line_num]
    except csv.Error as error:
        raise InputError(f"this is not CSV: {error}", source.at(offset)) from None


class Coded(NamedTuple):
    """A table whose cells are numbers of texts, so that each distinct text is read only once."""

    texts: list[str]
    codes: NDArray[np.int32]  # by row and column

    def used(self, place: int) -> list[int]:
        """The numbers of the texts in a column."""
        found: list[int] = np.flatnonzero(np.bincount(self.codes[:, place])).tolist()
        return found

    def column(self, place: int) -> list[str]:
        return list(map(self.texts.__getitem__, self.codes[:, place].tolist()))


@dataclass
class Body:
    """The rows under a header, each with one cell for each column."""

    source: Source
    separator: str
    start: int  # the offset of the header
    width: int

    def __iter__(self) -> Iterator[Record]:
        for row in itertools.islice(_rows(self.source, self.separator, self.start), 1, None):
            yield row if len(row.cells) == self.width else _fitted(self.source, row, self.width)

    def coded(self) -> Coded:
        """All cells. Only a file with a row of another width is read row by row."""
        stream = io.StringIO(self.source.text[self.start :])
        rows = filter(None, csv.reader(stream, delimiter=self.separator, skipinitialspace=True))
        try:
            texts, codes = coded(itertools.islice(rows, 1, None), self.width)
        except (csv.Error, _Ragged):
            return coded((row.cells for row in self), self.width)
        texts = list(map(str.strip, texts))
        is_filled = np.array(list(map(bool, texts)), bool)
        return Coded(texts, codes if is_filled.all() else codes[is_filled[codes].any(axis=1)])


class _Ragged(Exception):
    """A row has too few cells, or too many."""


def coded(rows: Iterator[list[str]], width: int) -> Coded:
    """The table of rows that all have this width."""
    numbers, parts = defaultdict[str, int](itertools.count().__next__), [np.zeros(0, np.int32)]
    while some := list(itertools.islice(rows, _ROWS_AT_ONCE)):
        if set(map(len, some)) != {width}:
            raise _Ragged
        cells = map(numbers.__getitem__, itertools.chain.from_iterable(some))
        parts.append(np.fromiter(cells, np.int32, len(some) * width))
    return Coded(list(numbers), np.concatenate(parts).reshape(-1, max(1, width)))


class Offsets(Sequence[int]):
    """Where each row starts. Only messages need that, so it is found on demand."""

    def __init__(self, rows: Iterable[Record]) -> None:
        self._rows = rows

    @cached_property
    def _all(self) -> list[int]:
        return [row.offset for row in self._rows]

    def __len__(self) -> int:
        return len(self._all)

    def __getitem__(self, row: Any) -> Any:
        return self._all[row]


def records(source: Source, separators: str = SEPARATORS) -> list[Record]:
    """The rows that are neither empty nor comments, split at the separator that gives the most
    cells. Names may hold spaces, so a space separates only where nothing else does."""

    def merit(separator: str) -> tuple[bool, bool, float]:
        widths = [len(cells) for _, cells in itertools.islice(_rows(source, separator), _SAMPLE)]
        is_used = 2 * sum(width > 1 for width in widths) >= len(widths)
        return is_used, separator != " ", sum(widths)

    separator = max(separators, key=merit)
    every = _rows(source, separator)
    rows = [
        Record(x.offset, rejoined(x.cells, separator)) for x in itertools.islice(every, _SAMPLE)
    ]
    rows += every
    if "#" in source.text:
        rows = [row for row in rows if not COMMENT.match(source.text, row.offset)]
    has_comma_zero = separator != "," and ",0" in source.text
    has_decimals = any(x[-2] in source.text and x in source.text for x in _DECIMALS)
    if has_comma_zero or has_decimals or not source.text.isascii():
        plain = cache(_plain)
        return [Record(offset, list(map(plain, cells))) for offset, cells in rows]
    return rows


def cells_of(rows: Iterable[Record]) -> Iterator[list[str]]:
    return map(operator.itemgetter(1), rows)


def usual_width(rows: Sequence[Record]) -> int:
    """The most common number of cells, less any columns at the end that are empty throughout."""
    counts = Counter(map(len, cells_of(rows)))
    width = max(counts, key=lambda each: (counts[each], each))
    while not any(any(row.cells[width - 1 :]) for row in rows):
        width -= 1
    return width


def table_with_header(
    source: Source, named: Callable[[list[str]], Sized], count: int, is_numbered: bool
) -> tuple[list[str], Body]:
    """Find a header of `count` known names, and give it with the rows under it.

    `named` gives the known names in a row. The separator and the row that give the most are chosen.
    If the names are numbers, data could pass for the header, so only a narrow title may come first.
    """

    def split_at(separator: str) -> tuple[list[str], Body]:
        best, row = list[str](), Record(0, [])
        for row in itertools.islice(_rows(source, separator), MOST_TITLE_ROWS):
            best = max(best, rejoined(row.cells, separator), key=lambda cells: len(named(cells)))
            if len(named(best)) == count or (is_numbered and row.filled >= count > 1):
                break
        return best, Body(source, separator, row.offset, len(best))

    tables = []
    for table in map(split_at, SEPARATORS):
        if len(named(table[0])) >= count > 1:
            return table
        tables.append(table)
    return max(tables, key=lambda table: len(named(table[0])))


def _fitted(source: Source, row: Record, width: int) -> Record:
    """The row with one cell for each column. In a file of one column, a comma is a decimal mark."""
    offset, cells = row
    if width == 1 and re.fullmatch(r"[-+]?\d+,\d+", number := ",".join(cells)):
        return Record(offset, [number])
    if any(cells[width:]):
        is_split = any(a[-1:].isdigit() and b.isdigit() for a, b in itertools.pairwise(cells))
        hint = "; if it has decimal commas, separate the cells with semicolons" * is_split
        cause = f"this row has more cells than the header's {width}{hint}"
        raise InputError(cause, source.at(offset))
    return row if len(cells) >= width else Record(offset, cells + [""] * (width - len(cells)))


def other_columns(header: Sequence[str], body: Coded, used: Container[int]) -> dict[str, list[str]]:
    """The cells of each named column whose number is not among the used ones."""
    others = {name: place for place, name in enumerate(header) if name and place not in used}
    return {name: body.column(place) for name, place in others.items()}


def rejoined(cells: list[str], separator: str) -> list[str]:
    """Join the cells that were split inside brackets, as a typed name like car[main,1] is."""
    if not re.search(r"[\[(]", "".join(cells)):
        return cells
    names: list[str] = []
    for cell in cells:
        if names and sum(map(names[-1].count, "[(")) > sum(map(names[-1].count, "])")):
            names[-1] += separator + cell
        else:
            names.append(cell)
    return names


def _plain(cell: str) -> str:
    """The cell with its accents composed, and with 1 in place of 1.0, 1,0 or 1.000e+00."""
    if whole := re.fullmatch(r"([-+]?\d{1,15}),00?", cell):
        return str(int(whole[1]))
    is_decimal = re.fullmatch(r"[-+]?\d{1,15}(\.\d*)?([eE][-+]0\d)?", cell)
    is_whole = is_decimal and not cell.isdecimal() and float(cell).is_integer()
    return str(int(float(cell))) if is_whole else unicodedata.normalize("NFC", cell)


def csv_text(header: Sequence[str], rows: Iterable[Sequence[Any]]) -> str:
    """The text of a CSV file. A name that a spreadsheet would take for a formula gets a quote."""
    waiting, parts = iter(rows), [_lines([[name] for name in header])]
    while some := list(itertools.islice(waiting, 8 * _ROWS_AT_ONCE)):
        parts.append(_lines(list(zip(*some, strict=True))))
    return "".join(parts)


def csv_columns(columns: Mapping[str, Sequence[Any]]) -> str:
    """The text of a CSV file with these columns under their names."""
    return csv_text(list(columns), []) + _lines(list(columns.values()))


def _lines(columns: Sequence[Sequence[Any]]) -> str:
    lines = map(",".join, zip(*map(_cells, columns), strict=True))
    return "\n".join([*[line or '""' for line in lines], ""])


def _cells(column: Sequence[Any]) -> Iterable[str]:
    """Each distinct value is written once, unless different ones may be equal, as 1 and True are."""
    kinds = set(map(type, column))
    if kinds == {float}:
        bits, places = np.unique(np.array(column).view(np.int64), return_inverse=True)
        return map(list(map(repr, bits.view(float).tolist())).__getitem__, places.tolist())
    if kinds - {str, type(None)} in ({int}, {bool}, set()):
        return map({x: _cell(x) for x in set(column)}.__getitem__, column)
    return map(_cell, column)


def _cell(x: Any) -> str:
    text = "" if x is None else show(x)
    if isinstance(x, str) and text.startswith(("=", "+", "-", "@")):
        text = f"'{text}"
    return '"{}"'.format(text.replace('"', '""')) if _NEEDS_QUOTES(text) else text
