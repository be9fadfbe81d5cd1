"""Read data: a CSV file with names, a headerless file of 0 and 1, or orders."""

import itertools
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass

import numpy as np

from planner.errors import InputError, Position, Source, listing, suggestion
from planner.model.variables import BOOL, Finite, Value, Variable, show
from planner.psdd.encoding import MISSING, Encoding, Rows
from planner.psdd.formats.cells import Record, is_missing, is_number, records, usual_width
from planner.solution.states import _BOOLEANS, _SEPARATORS, _folded, _position

_MOST_TITLE_ROWS = 100
_MOST_VALUES = 200  # of a column whose type no constraint declares
_ORDER_SEPARATORS = _SEPARATORS + ">"


@dataclass(frozen=True, eq=False)
class Data:
    source: Source
    encoding: Encoding
    rows: Rows
    offsets: Sequence[int]
    unused: Sequence[str] = ()  # the columns that name no variable

    def at(self, row: int) -> Position:
        return self.source.at(self.offsets[row])


def read_data(source: Source, encoding: Encoding | None, ignored: Sequence[str] = ()) -> Data:
    """Without an encoding, the file gives the variables. If it has no names, a header gives them."""
    is_ranking = encoding is not None and encoding.is_ranking
    rows = records(source, _ORDER_SEPARATORS if is_ranking else _SEPARATORS)
    if not rows:
        raise InputError(f"{source.name} has no rows")
    if encoding and (found := _by_names(source, rows, encoding)):
        return found
    width = usual_width(rows)
    if encoding and is_ranking and width != encoding.width:
        return _orders(source, rows, encoding)
    rows = [*itertools.dropwhile(lambda row: _is_title(row, width), rows[:-1]), rows[-1]]
    if _is_data(rows[0]):
        for name in ignored:
            raise InputError(f"--ignore: {source.name} has no header, so no column '{name}'")
        return _headerless(source, rows, encoding or Encoding.numbered(width))
    if encoding and encoding.is_named:
        best = max((_columns(row, encoding) for row in rows[:_MOST_TITLE_ROWS]), key=len)
        missing = [variable.name for variable in encoding.variables if variable not in best]
        raise InputError(
            f"{source.name} has no column for {listing(missing)}", source.at(rows[0].offset)
        )
    return _with_own_names(source, rows[0], rows[1:], encoding, ignored)


def items_of(source: Source) -> list[Value]:
    """What a file of orders ranks: the cells of the rows, less any title and header."""
    rows = records(source, _ORDER_SEPARATORS)
    uses = Counter(_folded(cell) for row in rows for cell in row.cells if not is_missing(cell))
    body = list(itertools.dropwhile(lambda row: all(uses[_folded(c)] < 2 for c in row.cells), rows))
    cells = [cell for row in body or rows[-1:] for cell in row.cells]
    if not (items := values_in(cells)):
        raise InputError(f"{source.name} has no rows")
    if len(items) > (longest := max(row.filled for row in body or rows[-1:])):
        rarest = min(map(show, items), key=lambda item: uses[_folded(item)])
        raise InputError(
            f"{source.name} has {len(items)} items, but its orders have at most {longest}; if "
            f"'{rarest}' is no mistake, list the items, as in rankings:a,b,c"
        )
    return items


def _bit(cell: str) -> int | None:
    """Some programs write -1 for a missing value."""
    return (
        MISSING
        if is_missing(cell) or cell == "-1"
        else _BOOLEANS.get(cell.casefold().removesuffix(".0"))
    )


def _is_data(row: Record) -> bool:
    return all(_bit(cell) is not None or is_number(cell) for cell in row.cells)


def _is_title(row: Record, width: int) -> bool:
    """A line of text above the table, which a spreadsheet may have padded with empty cells."""
    is_padded = not row.cells[-1] and 2 * row.filled <= width
    return (is_padded or width not in (len(row.cells), row.filled)) and not _is_data(row)


def _columns(row: Record, encoding: Encoding) -> dict[Variable, list[int]]:
    found: dict[Variable, list[int]] = {}
    for place, cell in enumerate(row.cells):
        if variable := encoding.reader._find(cell):
            found.setdefault(variable, []).append(place)
    return found


def _by_names(source: Source, rows: Sequence[Record], encoding: Encoding) -> Data | None:
    """The header is the first row that names every variable."""
    for number, header in enumerate(rows[:_MOST_TITLE_ROWS]):
        if len(columns := _columns(header, encoding)) == len(encoding.variables):
            if twice := [variable.name for variable, places in columns.items() if places[1:]]:
                raise InputError(
                    f"two columns stand for {listing(twice)}", source.at(header.offset)
                )
            places = [columns[variable][0] for variable in encoding.variables]
            unused = [
                cell for place, cell in enumerate(header.cells) if cell and place not in places
            ]
            body = _under(source, header, rows[number + 1 :])
            return _encoded(source, body, encoding, places, unused)
    return None


def _under(source: Source, header: Record, body: Sequence[Record]) -> Sequence[Record]:
    if not body:
        raise InputError(f"{source.name} has no rows under its header")
    width = max(place for place, cell in enumerate(header.cells) if cell) + 1
    _check_widths(source, body, width, f"the header has {width}")
    return body


def _check_widths(source: Source, rows: Sequence[Record], width: int, reason: str) -> None:
    for offset, cells in rows:
        if len(cells) < width or any(cells[width:]):
            raise InputError(f"this row has {len(cells)} cells, and {reason}", source.at(offset))


def _headerless(source: Source, rows: Sequence[Record], encoding: Encoding) -> Data:
    width = encoding.width
    _check_widths(source, rows, width, f"{width} are expected, one for each boolean variable")
    cells = [cell for row in rows for cell in row.cells[:width]]
    bits = {cell: _bit(cell) for cell in dict.fromkeys(cells)}
    for cell in (cell for cell, bit in bits.items() if bit is None):
        raise InputError(
            f"a file with no header holds 0, 1, and ? for a missing value, not '{cell}'",
            source.at(rows[cells.index(cell) // width].offset),
        )
    table = np.array(list(map(bits.__getitem__, cells)), np.int8).reshape(len(rows), width)
    return Data(source, encoding, table, [row.offset for row in rows])


def _orders(source: Source, rows: Sequence[Record], encoding: Encoding) -> Data:
    """The best comes first. An order that stops early leaves the other places missing."""
    first, count = encoding.variables[0], len(encoding.variables)
    items = {_folded(show(item)) for item in first.domain.values}
    body = list(itertools.dropwhile(lambda row: items.isdisjoint(map(_folded, row.cells)), rows))
    if not body:
        raise InputError(f"no row names one of the items {first.domain}", source.at(rows[0].offset))
    body = [Record(offset, cells + [""] * (count - len(cells))) for offset, cells in body]
    _check_widths(source, body, count, f"there are {count} items")
    return _encoded(source, body, encoding, range(count))


def _with_own_names(
    source: Source,
    header: Record,
    body: Sequence[Record],
    known: Encoding | None,
    ignored: Sequence[str],
) -> Data:
    body, at = _under(source, header, body), source.at(header.offset)
    names = [cell.removeprefix("'") for cell in header.cells]
    for name in ignored:
        if name not in names:
            raise InputError(f"--ignore: there is no column '{name}'{suggestion(name, names)}", at)
    places = [place for place, name in enumerate(names) if name and name not in ignored]
    if not places:
        raise InputError("every column is ignored", at)
    if twice := [name for name, n in Counter(names[place] for place in places).items() if n > 1]:
        raise InputError(f"two columns are called {listing(twice)}", at)
    if known and len(places) != known.width:
        raise InputError(
            f"the header has {len(places)} names, and {known.width} are expected, one for each variable",
            at,
        )
    if any(_bit(names[place]) is not None and is_number(names[place]) for place in places):
        raise InputError("this row is neither a header nor all 0, 1 and ?", at)
    variables = [
        Variable(names[place], BOOL if known else _domain(source, names[place], place, body))
        for place in places
    ]
    return _encoded(source, body, Encoding(variables), places)


def values_in(cells: Sequence[str]) -> list[Value]:
    """Whole numbers, or else names in their first spelling; in order."""
    present = [cell for cell in dict.fromkeys(cells) if not is_missing(cell)]
    with suppress(ValueError):
        return [*sorted({int(cell.removesuffix(".0")) for cell in present})]
    spellings = {_folded(cell): cell.removeprefix("'") for cell in reversed(present)}
    return [spellings[key] for key in sorted(spellings)]


def _domain(source: Source, name: str, place: int, body: Sequence[Record]) -> Finite:
    cells = [row.cells[place] for row in body]
    values = values_in(cells)
    if all(_bit(show(value)) in (0, 1) for value in values):
        return BOOL
    for cause, cell in _oddities(name, values, Counter(cells)):
        raise InputError(cause, source.at(body[cells.index(cell)].offset))
    return Finite(tuple(values))


def _oddities(name: str, values: Sequence[Value], uses: Counter[str]) -> Iterator[tuple[str, str]]:
    """What is more likely a mistake than a variable's values, with a cell that shows it."""
    present = [cell for cell in uses if not is_missing(cell)]
    numbers, words = ([c for c in present if is_number(c) == kind] for kind in (True, False))
    advice = f"declare it in a constraint, or leave it out with --ignore '{name}'"
    if name in uses:
        yield (
            f"'{name}' is both the name of a column and a value in it; is the header missing, or repeated?",
            name,
        )
    if numbers and words:
        odd = min(numbers, words, key=lambda cells: sum(uses[cell] for cell in cells))[0]
        yield f"{name} mixes numbers and words, such as '{odd}'; correct that, {advice}", odd
    if numbers and isinstance(values[0], str):
        odd = next(cell for cell in numbers if isinstance(values_in([cell])[0], str))
        yield f"{name} has the value '{odd}', and a circuit has finite variables; {advice}", odd
    if len(values) > _MOST_VALUES:
        yield f"{name} has {len(values):,} different values; {advice}", present[-1]


def _encoded(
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
                positions[cell] = int(_position(variable, cell))
            except InputError as error:
                if not is_missing(cell):
                    raise InputError(
                        error.cause, source.at(body[cells.index(cell)].offset)
                    ) from None
                positions[cell] = MISSING
        table[:, bits] = encoding.codes(variable)[list(map(positions.__getitem__, cells))]
    return Data(source, encoding, table, [row.offset for row in body], unused)
