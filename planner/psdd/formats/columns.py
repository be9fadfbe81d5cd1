"""Turn columns of cells into the bits of known variables."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass

import numpy as np

from planner.errors import InputError, Position, Source, listing
from planner.model.variables import Value, Variable
from planner.psdd.encoding import MISSING, Encoding, Rows
from planner.psdd.formats.cells import Record, is_missing
from planner.solution.states import BOOLEANS, MOST_TITLE_ROWS, folded_name, position_of


@dataclass(frozen=True, eq=False)
class Data:
    source: Source
    encoding: Encoding
    rows: Rows
    offsets: Sequence[int]
    unused: Sequence[str] = ()  # the columns that name no variable

    @property
    def incomplete_count(self) -> int:
        return int((self.rows == MISSING).any(axis=1).sum())

    def at(self, row: int) -> Position:
        return self.source.at(self.offsets[row])


def bit_in(cell: str) -> int | None:
    """Some programs write -1 for a missing value."""
    return MISSING if is_missing(cell) or cell == "-1" else BOOLEANS.get(cell.casefold())


def values_in(cells: Sequence[str]) -> list[Value]:
    """Whole numbers, or else names in their first spelling; in order."""
    present = [cell for cell in dict.fromkeys(cells) if not is_missing(cell)]
    with suppress(ValueError):
        return [*sorted({int(cell) for cell in present})]
    spellings = {folded_name(cell): cell.removeprefix("'") for cell in reversed(present)}
    return [spellings[key] for key in sorted(spellings)]


def columns_in(row: Record, encoding: Encoding) -> dict[Variable, list[int]]:
    found: dict[Variable, list[int]] = {}
    for place, cell in enumerate(row.cells):
        if variable := encoding.reader.find(cell):
            found.setdefault(variable, []).append(place)
    return found


def by_names(source: Source, rows: Sequence[Record], encoding: Encoding) -> Data | None:
    """The header is the first row that names every variable."""
    for number, header in enumerate(rows[:MOST_TITLE_ROWS]):
        if len(columns := columns_in(header, encoding)) == len(encoding.variables):
            if twice := [variable.name for variable, places in columns.items() if places[1:]]:
                raise InputError(
                    f"two columns stand for {listing(twice)}", source.at(header.offset)
                )
            places = [columns[variable][0] for variable in encoding.variables]
            unused = [
                cell for place, cell in enumerate(header.cells) if cell and place not in places
            ]
            body = under(source, header, rows[number + 1 :])
            return encoded(source, body, encoding, places, unused)
    return None


def under(source: Source, header: Record, body: Sequence[Record]) -> Sequence[Record]:
    if not body:
        raise InputError(f"{source.name} has no rows under its header")
    width = max(place for place, cell in enumerate(header.cells) if cell) + 1
    check_widths(source, body, width, f"the header has {width}")
    return body


def check_widths(source: Source, rows: Sequence[Record], width: int, reason: str) -> None:
    for offset, cells in rows:
        if len(cells) < width or any(cells[width:]):
            raise InputError(f"this row has {len(cells)} cells, and {reason}", source.at(offset))


def encoded(
    source: Source,
    body: Sequence[Record],
    encoding: Encoding,
    places: Sequence[int],
    unused: Sequence[str] = (),
) -> Data:
    table = np.empty((len(body), encoding.width), np.int8)
    for (variable, bits), place in zip(encoding.bits.items(), places, strict=True):
        cells, positions = [row.cells[place] for row in body], dict[str, int]()
        for cell in dict.fromkeys(cells):
            try:
                positions[cell] = int(position_of(variable, cell))
            except InputError as error:
                if not is_missing(cell):
                    raise InputError(
                        error.cause, source.at(body[cells.index(cell)].offset)
                    ) from None
                positions[cell] = MISSING
        table[:, bits] = encoding.codes(variable)[list(map(positions.__getitem__, cells))]
    return Data(source, encoding, table, [row.offset for row in body], unused)
