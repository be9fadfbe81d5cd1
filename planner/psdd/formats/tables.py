"""Read data: a CSV file with names, a headerless file of 0 and 1, rankings or routes."""

import itertools
import warnings
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from planner.formats.columns import CountOptions, is_named_as_counts, may_be_counts, read_counts
from planner.formats.csv_files import MOST_TITLE_ROWS, Record, records, usual_width
from planner.formats.states import BOOLEANS
from planner.model.variables import BOOL, Variable
from planner.psdd.encoding import MISSING, Encoding
from planner.psdd.formats import columns
from planner.psdd.formats.columns import Data, bit_in, is_number
from planner.psdd.formats.domains import domains
from planner.psdd.formats.graphs import is_graph, read_routes
from planner.psdd.formats.markers import Markers, too_frequent
from planner.psdd.formats.orders import order_records, read_orders
from planner.runtime.errors import InputError, ModelWarning, Source, listing, suggestion

_TOTALS = ("total", "totals", "grand total", "sum")


class DataOptions(NamedTuple):
    """What the user says about the columns of a data file, and about its missing values."""

    columns: CountOptions = CountOptions()
    markers: Markers = Markers()


def read_data(source: Source, known: Encoding | None, options: DataOptions | None = None) -> Data:
    """Read data in a known encoding. The file gives any variables or names that are not known."""
    options = options or DataOptions()
    data = _rows(source, known, options)
    if name := options.columns.column_of_counts(source, list(data.others)):
        counts = read_counts(source, name, data.others[name], data.offsets, are_whole=True)
        if (data.rows[-1] == MISSING).all() and 2 * counts[-1] == sum(counts):
            raise InputError("this looks like a row of totals; delete it", data.at(-1))
        return replace(data, counts_column=name, counts=counts)
    return data


def _rows(source: Source, encoding: Encoding | None, options: DataOptions) -> Data:
    markers = options.markers
    is_ranking = encoding is not None and encoding.is_ranking
    has_edges = encoding is not None and is_graph(encoding)
    rows = order_records(source) if is_ranking or has_edges else records(source)
    if not rows:
        raise InputError(f"{source.name} has no rows")
    if encoding and (found := columns.by_names(source, rows, encoding, markers)):
        return found
    width = usual_width(rows)
    if encoding and is_ranking and width != encoding.width:
        return read_orders(source, rows, encoding, markers)
    may_be_routes = has_edges and any(bit_in(cell) is None for cell in rows[-1].cells)
    if encoding and may_be_routes and (found := read_routes(source, rows, encoding)):
        return found
    rows = [*itertools.dropwhile(lambda row: _is_title(row, width, markers), rows[:-1]), rows[-1]]
    if _is_data(rows[0], markers):
        for name in options.columns.ignored:
            raise InputError(f"--ignore: {source.name} has no header, so no column '{name}'")
        return _headerless(source, rows, encoding, markers, width)
    if encoding and encoding.is_named:
        best = max((encoding.reader.places(row.cells) for row in rows[:MOST_TITLE_ROWS]), key=len)
        missing = [variable.name for variable in encoding.variables if variable not in best]
        cause = f"{source.name} has no column for {listing(missing)}"
        raise InputError(cause, source.at(rows[0].offset))
    return _with_own_names(source, rows, encoding, options)


def _is_data(row: Record, markers: Markers) -> bool:
    return all(bit_in(x) is not None or is_number(x) or markers.declared(x) for x in row.cells)


def _is_title(row: Record, width: int, markers: Markers) -> bool:
    """Whether the row is text above the table, which a spreadsheet may pad with empty cells."""
    is_padded = not row.cells[-1] and 2 * row.filled <= width
    return (is_padded or width not in (len(row.cells), row.filled)) and not _is_data(row, markers)


def _headerless(
    source: Source, rows: Sequence[Record], known: Encoding | None, markers: Markers, width: int
) -> Data:
    """Read a table of bits. Some programs write -1 for a missing value, and others for false."""

    def bit(cell: str) -> int | None:
        if (is_missing := markers.declared(cell)) is None:
            return bit_in(cell)
        return MISSING if is_missing else 0 if cell == "-1" else BOOLEANS.get(cell.casefold())

    encoding = known or Encoding.numbered(width)
    width = encoding.width
    reason = f"{width} are expected, one for each boolean variable"
    columns.check_widths(source, rows, width, reason)
    cells = [cell for row in rows for cell in row.cells[:width]]
    bits = {cell: bit(cell) for cell in dict.fromkeys(cells)}
    for cell in (cell for cell, bit in bits.items() if bit is None):
        cause = f"a file with no header holds 0, 1, and ? for a missing value, not '{cell}'"
        raise InputError(cause, source.at(rows[cells.index(cell) // width].offset))
    assumed = {x: cells.count(x) for x in bits if bits[x] == MISSING and markers.is_assumed(x)}
    for place in range(width) if assumed and not known else ():
        column = cells[place::width]
        for cell in markers.frequent(Counter(filter(assumed.get, column)), len(rows)):
            at = source.at(rows[column.index(cell)].offset)
            raise too_frequent(cell, f"column {place + 1}", at)
    table = np.array(list(map(bits.__getitem__, cells)), np.int8).reshape(len(rows), width)
    return Data(source, encoding, table, [row.offset for row in rows], {}, assumed)


def _with_own_names(
    source: Source, rows: Sequence[Record], known: Encoding | None, options: DataOptions
) -> Data:
    """Read a table whose first row gives the variables their names."""
    header = rows[0]
    body, at = columns.checked_body(source, header, rows[1:]), source.at(header.offset)
    names = [cell.removeprefix("'") for cell in header.cells]
    for name in options.columns.ignored:
        if name not in names:
            raise InputError(f"--ignore: there is no column '{name}'{suggestion(name, names)}", at)
    counts = options.columns.counts and options.columns.column_of_counts(source, names)
    left_out = {"", counts, *options.columns.ignored}
    places = [place for place, name in enumerate(names) if name not in left_out]
    if not places:
        raise InputError("every column is ignored", at)
    if twice := [name for name, n in Counter(names[place] for place in places).items() if n > 1]:
        raise InputError(f"two columns are called {listing(twice)}", at)
    if known and len(places) != known.width:
        cause = f"the header has {len(places)} names, and {known.width} are expected"
        raise InputError(f"{cause}, one for each variable", at)
    if any(bit_in(names[place]) is not None and is_number(names[place]) for place in places):
        raise InputError("this row is neither a header nor all 0, 1 and ?", at)
    label = next(filter(None, rows[-1].cells)).casefold().removesuffix(":")
    if label in _TOTALS and not any(label in map(str.casefold, row.cells) for row in rows[1:-1]):
        raise InputError("this looks like a row of totals; delete it", source.at(rows[-1].offset))
    named = {names[place]: place for place in places}
    types = [BOOL] * len(named) if known else domains(source, named, body, options.markers)
    for name, domain in zip(named, types, strict=True):
        is_numeric = isinstance(domain.values[-1], int) and domain != BOOL
        if is_numeric and may_be_counts(name) and options.columns.counts is None:
            fact = f"the column '{name}' of {source.name} is read as a variable"
            advice = f"if it says how often each row occurred, give --counts '{name}'"
            if is_named_as_counts(name):
                raise InputError(
                    f"the column '{name}' has two meanings: {advice}; if it is a variable, give --counts ''",
                    at,
                )
            warnings.warn(f"{fact}; {advice}", ModelWarning, stacklevel=1)
    encoding = Encoding(list(map(Variable, named, types)))
    return columns.encoded(source, body, encoding, places, options.markers, names)
