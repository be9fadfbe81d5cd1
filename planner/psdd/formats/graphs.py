"""Graphs for paths and spanning trees: a grid, or a file with one edge in each row."""

import itertools
import re
from pathlib import Path

from planner.formats.csv_files import records
from planner.psdd.encoding import check_width
from planner.psdd.formats.cells import look_alikes
from planner.runtime.errors import InputError, Source

_HEADERS = [{"from", "to"}, {"source", "target"}, {"start", "end"}, {"node1", "node2"}]


def grid_size(name: str) -> tuple[int, int] | None:
    found = re.fullmatch(r"([0-9]{1,9})x([0-9]{1,9})", name, re.I)
    return (int(found[1]), int(found[2])) if found else None


def grid(height: int, width: int) -> list[tuple[str, str]]:
    """Vertices count from 1, row by row. Each gives its edge to the right, then the one down."""
    if height * width < 2:
        raise InputError("a grid needs at least two vertices")
    check_width(2 * height * width - height - width)
    return [
        (str(vertex), str(other))
        for vertex in range(1, height * width + 1)
        for other in [vertex + 1] * (vertex % width > 0) + [vertex + width]
        if other <= height * width
    ]


def read_graph(path: Path) -> list[tuple[str, str]]:
    source = Source.read(path)
    rows = records(source)
    titles = [{cell.casefold() for cell in row.cells[:2]} in _HEADERS for row in rows]
    rows = rows[titles.index(True) + 1 :] if any(titles) else rows
    edges: dict[frozenset[str], tuple[str, str]] = {}
    spellings: dict[str, str] = {}
    for offset, cells in itertools.dropwhile(lambda row: row.filled < 2 and len(rows) > 1, rows):
        if len(cells) < 2 or not all(cells[:2]) or (any(cells[2:]) and not any(titles)):
            raise InputError("expected the two ends of an edge", source.at(offset))
        u, v = (spellings.setdefault(cell.casefold(), cell) for cell in cells[:2])
        if u == v or frozenset((u, v)) in edges:
            cause = (
                "leads back to its start" if u == v else "is listed twice; edges have no direction"
            )
            raise InputError(f"this edge {cause}", source.at(offset))
        edges[frozenset((u, v))] = u, v
    if not edges:
        raise InputError(f"{path} has no edges")
    if alike := look_alikes(spellings.values()):
        raise InputError("{} has both '{}' and '{}'; spell them the same".format(path, *alike))
    first, *others = edges
    if others and not any(titles) and first.isdisjoint(itertools.chain(*others)):
        raise InputError(
            f"the first edge of {path}, {','.join(edges[first])}, touches no other; if it is a "
            "header, change it to from,to, and if not, put that header above it"
        )
    return list(edges.values())
