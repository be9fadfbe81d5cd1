"""Graphs, as a grid or a file with one edge in each row, and routes, as lists of their vertices."""

import re
from collections.abc import Sequence
from functools import cache
from itertools import chain, dropwhile, pairwise
from pathlib import Path

import numpy as np

from planner.formats.csv_files import Record, records
from planner.psdd.encoding import Encoding, check_width, is_boolean
from planner.psdd.formats.columns import Data, look_alikes
from planner.runtime.errors import InputError, Source

_HEADERS = [{"from", "to"}, {"source", "target"}, {"start", "end"}, {"node1", "node2"}]


def grid_size(name: str) -> tuple[int, int] | None:
    found = re.fullmatch(r"([0-9]{1,9})x([0-9]{1,9})", name, re.I)
    return (int(found[1]), int(found[2])) if found else None


def grid(height: int, width: int) -> list[tuple[str, str]]:
    """The edges of a grid whose vertices count from 1 by rows: to the right of each, then down."""
    if height * width < 2:
        raise InputError("a grid needs at least two vertices")
    check_width(2 * height * width - height - width)
    right = [(v, v + 1) for v in range(1, height * width) if v % width]
    down = [(v, v + width) for v in range(1, (height - 1) * width + 1)]
    return [(str(u), str(v)) for u, v in sorted(right + down)]


def read_graph(path: Path) -> list[tuple[str, str]]:
    source = Source.read(path)
    rows = records(source)
    titles = [{cell.casefold() for cell in row.cells[:2]} in _HEADERS for row in rows]
    rows = rows[titles.index(True) + 1 :] if any(titles) else rows
    edges: dict[frozenset[str], tuple[str, str]] = {}
    spellings: dict[str, str] = {}
    for offset, cells in dropwhile(lambda row: row.filled < 2 and len(rows) > 1, rows):
        if len(cells) < 2 or not all(cells[:2]) or (any(cells[2:]) and not any(titles)):
            raise InputError("expected the two ends of an edge", source.at(offset))
        u, v = (spellings.setdefault(cell.casefold(), cell) for cell in cells[:2])
        if u == v or frozenset((u, v)) in edges:
            twice = "is listed twice; edges have no direction"
            cause = "leads back to its start" if u == v else twice
            raise InputError(f"this edge {cause}", source.at(offset))
        edges[frozenset((u, v))] = u, v
    if not edges:
        raise InputError(f"{path} has no edges")
    if alike := look_alikes(spellings.values()):
        raise InputError("{} has both '{}' and '{}'; spell them the same".format(path, *alike))
    first, *others = edges
    if others and not any(titles) and first.isdisjoint(chain(*others)):
        cause = f"the first edge of {path}, {','.join(edges[first])}, touches no other"
        advice = "if it is a header, change it to from,to, and if not, put that header above it"
        raise InputError(f"{cause}; {advice}")
    return list(edges.values())


def edge_name(u: str, v: str) -> str:
    return f"edge[{u},{v}]"


def is_graph(encoding: Encoding) -> bool:
    return all(v.name.startswith("edge[") and is_boolean(v) for v in encoding.variables)


def read_routes(source: Source, rows: Sequence[Record], encoding: Encoding) -> Data | None:
    """Read one route from each row under any title, or give None if no row has an edge."""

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
                cause = f"this route takes the edge of '{u}' and '{v}' twice"
                raise InputError(cause, source.at(offset))
            row[edge] = 1
    return Data(source, encoding, table, [route.offset for route in routes])
