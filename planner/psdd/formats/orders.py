"""Read rankings: as orders with the best item first, or as the place of each item."""

import itertools
import math
from collections import Counter
from collections.abc import Sequence

from planner.errors import InputError, Source, listing
from planner.model.variables import Finite, Value, Variable, show
from planner.psdd.encoding import Encoding
from planner.psdd.formats.cells import Record, is_missing, records, usual_width
from planner.psdd.formats.columns import (
    Data,
    bit_in,
    by_names,
    check_widths,
    columns_in,
    encoded,
    values_in,
)
from planner.solution.states import SEPARATORS, folded_name

ORDER_SEPARATORS = SEPARATORS + ">"


def items_of(source: Source) -> list[Value]:
    """What a file of orders ranks: the cells of the rows, less any title and header."""
    rows = records(source, ORDER_SEPARATORS)
    uses = Counter(folded_name(cell) for row in rows for cell in row.cells if not is_missing(cell))
    body = list(
        itertools.dropwhile(lambda row: all(uses[folded_name(c)] < 2 for c in row.cells), rows)
    )
    body = body or rows[-1:]
    if not (items := values_in([cell for row in body for cell in row.cells])):
        raise InputError(f"{source.name} has no rows")
    count = math.isqrt(width := usual_width(body))
    if count > 1 and count**2 == width and all(bit_in(show(x)) is not None for x in items):
        return [*range(1, count + 1)]
    for header in rows[: -len(body)][-1:] if items == [*range(1, len(items) + 1)] else ():
        if header.filled == len(items) and len(columns_in(header, Encoding.of_rankings(items))) < 2:
            raise InputError(
                f"if each row lists the items from the best down, write rankings:{len(items)}; if "
                f"it gives the place of each of these, rankings:{','.join(filter(None, header.cells))}",
                source.at(header.offset),
            )
    if len(items) > (longest := max(row.filled for row in body)):
        rarest = min(map(show, items), key=lambda item: uses[folded_name(item)])
        raise InputError(
            f"{source.name} has {len(items)} items, but its orders have at most {longest}; if "
            f"'{rarest}' is no mistake, list the items, as in rankings:a,b,c"
        )
    return items


def read_orders(source: Source, rows: Sequence[Record], encoding: Encoding) -> Data:
    """The best comes first. An order that stops early leaves the other places missing."""
    first, count = encoding.variables[0], len(encoding.variables)
    items = {folded_name(show(item)) for item in first.domain.values}
    body = list(
        itertools.dropwhile(lambda row: items.isdisjoint(map(folded_name, row.cells)), rows)
    )
    if not body:
        raise InputError(f"no row names one of the items {first.domain}", source.at(rows[0].offset))
    if body[1:] and all(items.isdisjoint(map(folded_name, row.cells)) for row in body[1:]):
        return _places(source, body[0], body[1:], encoding)
    body = [Record(offset, cells + [""] * (count - len(cells))) for offset, cells in body]
    check_widths(source, body, count, f"there are {count} items")
    return encoded(source, body, encoding, range(count))


def _places(source: Source, header: Record, body: Sequence[Record], encoding: Encoding) -> Data:
    """The header names the items, and a cell is the place of its item, from 1."""
    items, count = encoding.variables[0].domain.values, len(encoding.variables)
    places = Finite(tuple(range(1, count + 1)))
    by_item = Encoding([Variable(show(item), places) for item in items])
    if not (data := by_names(source, [header, *body], by_item)):
        cause = f"expected an order, or a header with all of {listing(map(show, items))}"
        raise InputError(cause, source.at(header.offset))
    rows = data.rows.reshape(-1, count, count).transpose(0, 2, 1).reshape(-1, encoding.width)
    return Data(source, encoding, rows, data.offsets, data.unused)
