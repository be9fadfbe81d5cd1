"""Read paths in a graph as the vertices that they pass."""

import re
from collections.abc import Sequence
from functools import cache
from itertools import dropwhile, pairwise

import numpy as np

from planner.formats.csv_files import Record
from planner.psdd.encoding import Encoding, is_boolean
from planner.psdd.formats.columns import Data
from planner.runtime.errors import InputError, Source


def edge_name(u: str, v: str) -> str:
    return f"edge[{u},{v}]"


def is_graph(encoding: Encoding) -> bool:
    return all(v.name.startswith("edge[") and is_boolean(v) for v in encoding.variables)


def read_routes(source: Source, rows: Sequence[Record], encoding: Encoding) -> Data | None:
    """None if no row has two neighbouring vertices. Rows at the top with no vertex are a title."""

    @cache
    def bit(u: str, v: str) -> int | None:
        edge = encoding.reader.find(edge_name(u, v)) or encoding.reader.find(edge_name(v, u))
        return encoding.bits[edge][0] if edge else None

    routes = [Record(offset, list(filter(None, cells))) for offset, cells in rows]
    if all(bit(*pair) is None for route in routes for pair in pairwise(route.cells)):
        return None
    known = {x for name in encoding.bit_names for x in re.split(r"[\[,\]]", name.casefold())[1:]}
    routes = list(dropwhile(lambda row: known.isdisjoint(map(str.casefold, row.cells)), routes))
    table = np.zeros((len(routes), encoding.width), np.int8)
    for row, (offset, vertices) in zip(table, routes, strict=True):
        for u, v in pairwise(vertices):
            if (edge := bit(u, v)) is None:
                raise InputError(f"no edge joins '{u}' and '{v}'", source.at(offset))
            if row[edge]:
                raise InputError(
                    f"this route takes the edge of '{u}' and '{v}' twice", source.at(offset)
                )
            row[edge] = 1
    return Data(source, encoding, table, [route.offset for route in routes])
