"""Read the cells of data files, and turn their columns into the bits of known variables."""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np

from planner.formats.columns import DecimalMarks, folded_name
from planner.formats.csv_files import (
    MOST_TITLE_ROWS,
    Coded,
    Offsets,
    Record,
    cells_of,
    coded,
    other_columns,
)
from planner.formats.states import BOOLEANS, position_in_file
from planner.model.variables import Kind, Value
from planner.psdd.encoding import MISSING, Encoding, Rows
from planner.psdd.formats.markers import Markers, is_marker
from planner.runtime.errors import InputError, Position, Source, TooLarge, listing

_FIRST_ROWS = 1000  # which mostly show all texts of a column
_MOST_CELLS = 10**8  # of the table in which each row is repeated by its count


@dataclass(frozen=True, eq=False)
class Data:
    """The rows of a data file, as bits in an encoding, with where each starts in the file."""

    source: Source
    encoding: Encoding
    rows: Rows
    offsets: Sequence[int]
    others: Mapping[str, Sequence[str]] = field(default_factory=dict)  # columns of no variable
    assumed_missing: Mapping[str, int] = field(default_factory=dict)  # the count of each marker
    counts_column: str | None = None
    counts: Sequence[float] | None = None  # how often each row occurred, if that column says

    @property
    def incomplete_count(self) -> int:
        return int((self.rows == MISSING).any(axis=1).sum())

    def at(self, row: int) -> Position:
        return self.source.at(self.offsets[row])

    def repeated(self) -> "Data":
        """This data with each row repeated as often as it occurs."""
        if self.counts is None:
            return self
        if sum(self.counts) * self.encoding.width > _MOST_CELLS:
            most = _MOST_CELLS // self.encoding.width
            raise TooLarge(f"the counts in {self.source.name} may sum to at most {most:,}")
        picks = np.repeat(np.arange(len(self.rows)), np.array(self.counts, int))
        offsets = np.array(self.offsets)[picks].tolist()
        return replace(self, rows=self.rows[picks], offsets=offsets, counts=None)


def bit_in(cell: str) -> int | None:
    """The cell as 0, 1 or MISSING, or None if it is none. Some programs write -1 for missing."""
    return MISSING if is_marker(cell) or cell == "-1" else BOOLEANS.get(cell.casefold())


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


def values_in(cells: Sequence[str]) -> list[Value]:
    """The distinct values in order: whole numbers, or else names in their first spelling."""
    present = list(dict.fromkeys(cells))
    with suppress(ValueError):
        return [*sorted({int(cell) for cell in present})]
    spellings = {folded_name(cell): cell.removeprefix("'") for cell in reversed(present)}
    return [spellings[key] for key in sorted(spellings)]


def by_names(
    source: Source, rows: Sequence[Record], encoding: Encoding, markers: Markers
) -> Data | None:
    """Read the rows under the first one that names every variable, if there is such a header."""
    for number, header in enumerate(rows[:MOST_TITLE_ROWS]):
        if len(columns := encoding.reader.places(header.cells)) == len(encoding.variables):
            if twice := [variable.name for variable, places in columns.items() if places[1:]]:
                cause = f"two columns stand for {listing(twice)}"
                raise InputError(cause, source.at(header.offset))
            places = [columns[variable][0] for variable in encoding.variables]
            body = checked_body(source, header, rows[number + 1 :])
            return encoded(source, body, encoding, places, markers, header.cells)
    return None


class Body(NamedTuple):
    """The rows under a header, and their cells by column."""

    rows: Sequence[Record]
    table: Coded

    @classmethod
    def of(cls, rows: Sequence[Record], width: int) -> "Body":
        cells = cells_of(rows) if _have_width(rows, width) else (row.cells[:width] for row in rows)
        return cls(rows, coded(cells, width))

    def uses(self, place: int) -> Counter[str]:
        """How often each text occurs in a column, in the order of their first rows."""
        column, texts = self.table.codes[:, place], self.table.texts
        counts = np.bincount(column)
        codes = list(dict.fromkeys(column[:_FIRST_ROWS].tolist()))
        if len(codes) < np.count_nonzero(counts):
            codes = list(dict.fromkeys(column.tolist()))
        return Counter({texts[code]: int(counts[code]) for code in codes})

    def offset_of(self, place: int, cell: str) -> int:
        """Where the first row starts that has this cell."""
        return self.rows[self.table.column(place).index(cell)].offset


def checked_body(source: Source, header: Record, rows: Sequence[Record]) -> Body:
    if not rows:
        raise InputError(f"{source.name} has no rows under its header")
    width = max(place for place, cell in enumerate(header.cells) if cell) + 1
    check_widths(source, rows, width, f"the header has {width}")
    return Body.of(rows, width)


def _have_width(rows: Sequence[Record], width: int) -> bool:
    return set(map(len, cells_of(rows))) == {width}


def check_widths(source: Source, rows: Sequence[Record], width: int, reason: str) -> None:
    for offset, cells in () if _have_width(rows, width) else rows:
        if len(cells) != width and (len(cells) < width or any(cells[width:])):
            raise InputError(f"this row has {len(cells)} cells, and {reason}", source.at(offset))


def encoded(
    source: Source,
    body: Body,
    encoding: Encoding,
    places: Sequence[int],
    markers: Markers,
    header: Sequence[str] = (),
) -> Data:
    """Encode the columns at `places`. A cell that is a value of its variable is never missing,
    unless the user declares a spelling of a boolean to be so."""
    table, assumed = np.empty((len(body.rows), encoding.width), np.int8), Counter[str]()
    columns = dict(zip(encoding.variables, map(body.uses, places), strict=True))
    numbers = {text: code for code, text in enumerate(body.table.texts)}
    numeric = (uses for v, uses in columns.items() if v.domain.kind is not Kind.NAMED)
    marks = DecimalMarks(cell for uses in numeric for cell in uses)
    for (variable, uses), place in zip(columns.items(), places, strict=True):
        positions = np.full(len(numbers), MISSING)
        for cell, count in uses.items():
            if variable.domain.kind is Kind.BOOL and markers.declared(cell, variable.name):
                continue
            try:
                positions[numbers[cell]] = int(position_in_file(marks, variable, cell))
            except InputError as error:
                if not markers.is_missing(cell, variable.name):
                    at = source.at(body.offset_of(place, cell))
                    raise InputError(error.cause, at) from None
                assumed[cell] += count * markers.is_assumed(cell, variable.name)
        codes = encoding.codes(variable)[positions[body.table.codes[:, place]]]
        table[:, encoding.bits[variable]] = codes
    others = other_columns(header, body.table, places)
    return Data(source, encoding, table, Offsets(body.rows), others, +assumed)
