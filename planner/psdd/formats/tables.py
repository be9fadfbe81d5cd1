"""Read data: a CSV file with names, a headerless file of 0 and 1, rankings or routes."""

import itertools
from collections import Counter
from collections.abc import Iterator, Sequence

import numpy as np

from planner.errors import InputError, Source, listing, suggestion
from planner.model.variables import BOOL, Finite, Value, Variable, show
from planner.psdd.encoding import Encoding
from planner.psdd.formats.cells import (
    Record,
    is_missing,
    is_number,
    look_alikes,
    records,
    usual_width,
)
from planner.psdd.formats.columns import (
    Data,
    bit_in,
    by_names,
    check_widths,
    columns_in,
    encoded,
    under,
    values_in,
)
from planner.psdd.formats.orders import ORDER_SEPARATORS, read_orders
from planner.psdd.formats.routes import is_graph, read_routes
from planner.solution.states import MOST_TITLE_ROWS, SEPARATORS

_MOST_VALUES = 200  # of a column whose type no constraint declares
_TOTALS = ("total", "totals", "grand total", "sum")


def read_data(source: Source, encoding: Encoding | None, ignored: Sequence[str] = ()) -> Data:
    """Without an encoding, the file gives the variables. If it has no names, a header gives them."""
    is_ranking = encoding is not None and encoding.is_ranking
    has_edges = encoding is not None and is_graph(encoding)
    rows = records(source, ORDER_SEPARATORS if is_ranking or has_edges else SEPARATORS)
    if not rows:
        raise InputError(f"{source.name} has no rows")
    if encoding and (found := by_names(source, rows, encoding)):
        return found
    width = usual_width(rows)
    if encoding and is_ranking and width != encoding.width:
        return read_orders(source, rows, encoding)
    may_be_routes = has_edges and any(bit_in(cell) is None for cell in rows[-1].cells)
    if encoding and may_be_routes and (found := read_routes(source, rows, encoding)):
        return found
    rows = [*itertools.dropwhile(lambda row: _is_title(row, width), rows[:-1]), rows[-1]]
    if _is_data(rows[0]):
        for name in ignored:
            raise InputError(f"--ignore: {source.name} has no header, so no column '{name}'")
        return _headerless(source, rows, encoding or Encoding.numbered(width))
    if encoding and encoding.is_named:
        best = max((columns_in(row, encoding) for row in rows[:MOST_TITLE_ROWS]), key=len)
        missing = [variable.name for variable in encoding.variables if variable not in best]
        raise InputError(
            f"{source.name} has no column for {listing(missing)}", source.at(rows[0].offset)
        )
    return _with_own_names(source, rows[0], rows[1:], encoding, ignored)


def _is_data(row: Record) -> bool:
    return all(bit_in(cell) is not None or is_number(cell) for cell in row.cells)


def _is_title(row: Record, width: int) -> bool:
    """A line of text above the table, which a spreadsheet may have padded with empty cells."""
    is_padded = not row.cells[-1] and 2 * row.filled <= width
    return (is_padded or width not in (len(row.cells), row.filled)) and not _is_data(row)


def _headerless(source: Source, rows: Sequence[Record], encoding: Encoding) -> Data:
    width = encoding.width
    check_widths(source, rows, width, f"{width} are expected, one for each boolean variable")
    cells = [cell for row in rows for cell in row.cells[:width]]
    bits = {cell: bit_in(cell) for cell in dict.fromkeys(cells)}
    for cell in (cell for cell, bit in bits.items() if bit is None):
        raise InputError(
            f"a file with no header holds 0, 1, and ? for a missing value, not '{cell}'",
            source.at(rows[cells.index(cell) // width].offset),
        )
    table = np.array(list(map(bits.__getitem__, cells)), np.int8).reshape(len(rows), width)
    return Data(source, encoding, table, [row.offset for row in rows])


def _with_own_names(
    source: Source,
    header: Record,
    body: Sequence[Record],
    known: Encoding | None,
    ignored: Sequence[str],
) -> Data:
    body, at = under(source, header, body), source.at(header.offset)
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
    if any(bit_in(names[place]) is not None and is_number(names[place]) for place in places):
        raise InputError("this row is neither a header nor all 0, 1 and ?", at)
    label = next(filter(None, body[-1].cells)).casefold().removesuffix(":")
    if label in _TOTALS and not any(label in map(str.casefold, row.cells) for row in body[:-1]):
        raise InputError("this looks like a row of totals; delete it", source.at(body[-1].offset))
    variables = [
        Variable(names[place], BOOL if known else _domain(source, names[place], place, body))
        for place in places
    ]
    return encoded(source, body, Encoding(variables), places)


def _domain(source: Source, name: str, place: int, body: Sequence[Record]) -> Finite:
    cells = [row.cells[place] for row in body]
    values = values_in(cells)
    if all(bit_in(show(value)) in (0, 1) for value in values):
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
    if alike := look_alikes(present):
        yield "{} has both '{}' and '{}'; spell them the same".format(name, *alike), alike[1]
    if numbers and words:
        odd = min(numbers, words, key=lambda cells: sum(uses[cell] for cell in cells))[0]
        yield f"{name} mixes numbers and words, such as '{odd}'; correct that, {advice}", odd
    if numbers and isinstance(values[0], str):
        odd = next(cell for cell in numbers if isinstance(values_in([cell])[0], str))
        yield f"{name} has the value '{odd}', and a circuit has finite variables; {advice}", odd
    if len(values) > _MOST_VALUES:
        yield f"{name} has {len(values):,} different values; {advice}", present[-1]
