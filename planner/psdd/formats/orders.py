"""Read rankings: as orders with the best item first, or as the place of each item."""

import math
import re
from collections import Counter
from collections.abc import Sequence, Set
from dataclasses import replace
from itertools import dropwhile, groupby, pairwise, zip_longest

from planner.formats.columns import folded_name, may_be_counts
from planner.formats.csv_files import COMMENT, SEPARATORS, Record, records, usual_width
from planner.model.variables import Finite, Value, Variable, show
from planner.psdd.encoding import Encoding
from planner.psdd.formats.columns import (
    Body,
    Data,
    bit_in,
    by_names,
    check_widths,
    encoded,
    values_in,
)
from planner.psdd.formats.markers import Markers, too_frequent
from planner.runtime.errors import InputError, Source, listing

_Columns = list[tuple[str, ...]]
_ORDER_IN_A_CELL = re.compile(r'^"?(?=[^\n",;]*>)([^\n",;]*)"?[,;]*$', re.M)


def order_records(source: Source) -> list[Record]:
    """The rows of a file in which `>` may separate too. Where each order, such as a > b > c, is one
    cell among others, each of its items gets a cell. Every character keeps its offset."""
    text = _ORDER_IN_A_CELL.sub(lambda line: line[1].ljust(len(line[0])), source.text)
    orders = [line for line in text.split("\n") if ">" in line and not COMMENT.match(line)]
    for separator in ",;\t" if orders else "":
        split = (line.split(separator) for line in orders)
        if all(cells[1:] and sum(">" in cell for cell in cells) == 1 for cells in split):
            text = re.sub(r'"([^"\n]*>[^"\n]*)"', r" \1 ", text).replace(">", separator)
            break
    return records(replace(source, text=text), SEPARATORS + ">")


def items_of(source: Source, markers: Markers) -> list[Value]:
    """What a file of orders ranks: the cells of the rows, less any title, header and other columns."""
    rows = order_records(source)
    every = Counter(cell for row in rows for cell in row.cells)
    gaps = {cell for cell in every if markers.is_missing(cell)}
    uses = Counter(folded_name(cell) for row in rows for cell in row.cells if cell not in gaps)
    body = list(dropwhile(lambda row: all(uses[folded_name(c)] < 2 for c in row.cells), rows))
    body = body or rows[-1:]
    titles, body = rows[: -len(body)], _without_other_columns(body, gaps)
    for cell in markers.frequent(Counter(x for r in body for x in gaps & {*r.cells}), len(body)):
        first = next(row for row in body if cell in row.cells)
        raise too_frequent(cell, "the orders", source.at(first.offset))
    if not (items := values_in([cell for row in body for cell in row.cells if cell not in gaps])):
        raise InputError(f"{source.name} has no rows")
    count = math.isqrt(width := usual_width(body))
    if count > 1 and count**2 == width and all(bit_in(show(x)) is not None for x in items):
        return [*range(1, count + 1)]
    for header in titles[-1:] if items == [*range(1, len(items) + 1)] else ():
        names = list(filter(None, header.cells))
        if len(names) == len(items) and len(Encoding.of_rankings(items).reader.places(names)) < 2:
            orders = f"if each row lists the items from the best down, write rankings:{len(items)}"
            places = f"if it gives the place of each of these, rankings:{','.join(names)}"
            raise InputError(f"{orders}; {places}", source.at(header.offset))
    if len(items) > (longest := max(row.filled for row in body)):
        rarest = min(map(show, items), key=lambda item: uses[folded_name(item)])
        cause = f"{source.name} has {len(items)} items, but its orders have at most {longest}"
        advice = f"if '{rarest}' is no mistake, list the items, as in rankings:a,b,c"
        raise InputError(f"{cause}; {advice}")
    return items


def _columns(body: Sequence[Record]) -> _Columns:
    return list(zip_longest(*[row.cells for row in body], fillvalue=""))


def _is_mostly(cells: Sequence[str], items: Set[str], gaps: Set[str]) -> bool:
    """Whether at least half of the cells that are not missing are among these items."""
    uses = Counter(cell for cell in cells if cell not in gaps)
    return 2 * sum(n for cell, n in uses.items() if folded_name(cell) in items) >= uses.total()


def _without_other_columns(body: list[Record], gaps: Set[str]) -> list[Record]:
    """Leave out columns such as `voter`, whose cells occur in no other column, as items do. The rest
    must have one column for each item, or else nothing is left out."""
    columns = _columns(body)
    distinct = [set(map(folded_name, set(column) - gaps)) for column in columns]
    homes = Counter(cell for cells in distinct for cell in cells)
    moving = {cell for cell, count in homes.items() if count > 1}
    fits = [
        bool(cells) and (len(cells) == 1 or _is_mostly(column, moving, gaps))
        for cells, column in zip(distinct, columns, strict=True)
    ]
    runs = groupby(range(len(columns)), fits.__getitem__)
    kept = max((list(run) for does_fit, run in runs if does_fit), key=len, default=[])
    items = set[str]().union(*[distinct[place] for place in kept])
    if len(kept) < 2 or len(items) != len(kept):
        return body
    return [Record(row.offset, [columns[p][n] for p in kept]) for n, row in enumerate(body)]


def read_orders(
    source: Source, rows: Sequence[Record], encoding: Encoding, markers: Markers
) -> Data:
    """Read orders with the best item first. One that stops early leaves the other places missing."""
    first, count = encoding.variables[0], len(encoding.variables)
    items = {folded_name(show(item)) for item in first.domain.values}
    body = list(dropwhile(lambda row: items.isdisjoint(map(folded_name, row.cells)), rows))
    if not body:
        raise InputError(f"no row names one of the items {first.domain}", source.at(rows[0].offset))
    if body[1:] and all(items.isdisjoint(map(folded_name, row.cells)) for row in body[1:]):
        return _places(source, body[0], body[1:], encoding, markers)
    titles, columns = rows[: -len(body)], _columns(body)
    header = max(titles, key=lambda row: row.filled).cells if titles else []
    others: dict[int, str] = {}
    if len(columns) > count or len(header) == len(columns):
        gaps = {x for column in columns for x in set(column) if markers.is_missing(x)}
        others = _other_columns(source, header, columns, items, gaps)
    width = count + len(others)
    body = [Record(offset, cells + [""] * (width - len(cells))) for offset, cells in body]
    check_widths(source, body, width, f"there are {count} items")
    places = [place for place in range(width) if place not in others]
    names = [others.get(place, "") for place in range(width)]
    return encoded(source, Body.of(body, width), encoding, places, markers, names)


def _other_columns(
    source: Source, header: list[str], columns: _Columns, items: Set[str], gaps: Set[str]
) -> dict[int, str]:
    """The names of the columns before and after the orders, by their places."""
    if len(header) < len(columns):  # an order in one cell has one header for all its items
        shift = len(columns) - len(header)
        first = next((n for n, x in enumerate(columns) if _is_mostly(x, items, gaps)), 0)
        header = [*header[:first], *[""] * shift, *header[first:]] if header[1:] else []
    names = [*header, *[""] * len(columns)]
    is_full = len(columns) > len(items)
    ranks = [place for place, column in enumerate(columns) if _is_mostly(column, items, gaps)]
    ranks = [place for place in ranks if not (is_full and may_be_counts(names[place]))]
    while ranks and set(columns[ranks[-1]]) <= gaps:
        ranks.pop()
    others = {}
    for place, column in enumerate(columns):
        is_outside = bool(ranks) and not ranks[0] <= place <= ranks[-1]
        if not is_outside or (not names[place] and 2 * sum(map(bool, column)) <= len(column)):
            continue
        if not names[place] and all(map(str.isdecimal, column)):
            numbers = list(map(int, column))
            if not all(a < b for a, b in pairwise(numbers)):
                raise InputError(
                    f"column {place + 1} of {source.name} holds numbers and no items; add a header "
                    "that calls it count, if it says how often each order occurred, or else id"
                )
        others[place] = names[place] or f"column {place + 1}"
    return others


def _places(
    source: Source, header: Record, body: Sequence[Record], encoding: Encoding, markers: Markers
) -> Data:
    """Read a table whose header names the items, and whose cells are their places, from 1."""
    items, count = encoding.variables[0].domain.values, len(encoding.variables)
    places = Finite(tuple(range(1, count + 1)))
    by_item = Encoding([Variable(show(item), places) for item in items])
    if not (data := by_names(source, [header, *body], by_item, markers)):
        cause = f"expected an order, or a header with all of {listing(map(show, items))}"
        raise InputError(cause, source.at(header.offset))
    rows = data.rows.reshape(-1, count, count).transpose(0, 2, 1).reshape(-1, encoding.width)
    return replace(data, encoding=encoding, rows=rows)
