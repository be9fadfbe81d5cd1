"""A large table in which equal rows are stored once."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from planner._kernel import Budget, distinct_rows


class Tuning(NamedTuple):
    widths: tuple[int, ...] = 512, 24, 3, 1  # the least that the rows of each layer have
    most_share: float = 1 / 2  # of the table's entries, that a layer or the leaves may hold


TUNING = Tuning()

Layers = Sequence[NDArray[Any]]
"""The table is one row, which the first layer cuts into equal parts. A layer has a line for each
distinct row, with the number of each of its parts. Those parts are the rows of the next layer, and
the last layer's lie one after another in the leaves. With no layer, the leaves are the table."""


def packed(
    table: NDArray[np.float64], shape: Sequence[int], budget: Budget
) -> tuple[Layers, NDArray[np.float64]]:
    """The layers and the leaves. Rows are cut between the axes, where they repeat most."""
    cuts = np.cumprod([1, *shape[::-1]]).tolist()
    widths = {next((cut for cut in cuts if cut >= least), 1) for least in TUNING.widths}
    layers, starts, whole, most = [], np.zeros(1, np.int64), len(table), TUNING.most_share
    for width in sorted(widths - {whole}, reverse=True):
        if len(starts) * (count := whole // width) > most * len(table):
            break
        numbers, starts = distinct_rows(table, starts, count, width, budget)
        layers.append(numbers.astype(np.min_scalar_type(len(starts))).reshape(-1, count))
        whole = width
    if len(starts) * whole > most * len(table):
        return (), table
    return layers, table.reshape(-1, whole)[starts // whole].ravel()


def places_in_leaves(layers: Layers, size: int, entries: NDArray[np.int64]) -> NDArray[np.int64]:
    """Where the leaves hold these entries of a table of this size."""
    rows, width = np.zeros(len(entries), np.int64), size
    for layer in layers:
        width //= layer.shape[1]
        parts, entries = np.divmod(entries, width)
        rows = layer[rows, parts].astype(np.int64)
    return rows * width + entries


def unpacked(layers: Layers, leaves: NDArray[np.float64], size: int) -> NDArray[np.float64]:
    rows = leaves.reshape(-1, size // math.prod(layer.shape[1] for layer in layers))
    for layer in reversed(layers):
        rows = rows.take(layer, axis=0).reshape(len(layer), -1)
    return rows.ravel()
