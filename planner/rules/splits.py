"""Try every threshold of many quantities at once, on some rows."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from planner.diagrams.rows import distinct_rows
from planner.rules.trees import Columns, Quantity, Reals, Rows, Test


class Splits(NamedTuple):
    """The ways to split some rows in two. Split n lies just above the value of bin `lows[n]`."""

    bins: "Bins"
    lows: Rows
    highs: Rows
    below: Reals  # for each split, the sums of a table over the rows below it
    above: Reals

    @property
    def sizes(self) -> Rows:
        return self.bins.sizes[self.lows]

    def best(self, merits: Reals) -> int:
        """The split with the highest merit. Of two that come close, the plainer wins."""
        return int((merits - abs(merits) * self.bins.handicaps[self.lows]).argmax())

    def test(self, n: int) -> Test:
        """The test that holds below this split."""
        quantity = self.bins.quantities[self.bins.owners[self.lows[n]]]
        low, high = self.bins.values[[self.lows[n], self.highs[n]]].tolist()
        return Test(quantity, 0.5 if quantity.denial else _between(low, high, quantity.is_whole))


class Bins:
    """Groups rows into bins. A bin is one value of one quantity."""

    def __init__(self, quantities: Sequence[Quantity], columns: Columns, rows: Rows) -> None:
        self.quantities = quantities
        self._codes = np.empty((len(rows), len(quantities)), np.int32)
        distinct, count = [np.zeros(0)], 0
        for place, quantity in enumerate(quantities):
            values = quantity.of(columns, rows)
            # Sums of reals that differ only by rounding must not be told apart.
            is_noisy = not quantity.is_whole and len(quantity.terms) > 1
            values, codes = _ranked(values.round(9) if is_noisy else values, quantity.is_whole)
            self._codes[:, place], count = codes + count, count + len(values)
            distinct.append(values)
        self.values = np.concatenate(distinct)
        self.owners = np.repeat(np.arange(len(quantities)), list(map(len, distinct[1:])))
        self.sizes = np.array([Test(quantity, 0).size for quantity in quantities], int)[self.owners]
        weights = [sum(abs(weight) for _, weight in quantity.terms) for quantity in quantities]
        self.handicaps = (0.004 * np.log2(np.maximum(1, weights)))[self.owners] + 1e-9 * self.owners

    def splits(self, places: Rows, table: Reals) -> Splits:
        """The table has a row for each of these places among the rows."""
        codes: NDArray[Any]
        present: NDArray[Any]
        codes, width = self._codes[places].ravel(), len(self.quantities)
        if 8 * len(codes) < len(self.values):
            present, codes = np.unique(codes, return_inverse=True)
        else:
            is_present = np.zeros(len(self.values), bool)
            is_present[codes] = True
            present, codes = (
                np.flatnonzero(is_present),
                (np.cumsum(is_present, dtype=np.int32) - 1)[codes],
            )
        starts = np.arange(len(places) + 1) * width
        members = sparse.csc_matrix(
            (np.ones(len(codes)), codes, starts), (len(present), len(places))
        )
        owners, total = self.owners[present], table.sum(axis=0)
        inner = np.flatnonzero(owners[:-1] == owners[1:])
        # The bins of each earlier quantity sum to the total.
        below = np.cumsum(members @ table, axis=0)[inner] - owners[inner, None] * total
        return Splits(self, present[inner], present[inner + 1], below, total - below)


def _ranked(values: Reals, are_whole: bool) -> tuple[NDArray[Any], Rows]:
    """The distinct values, and the place of each value among them."""
    low, high = (float(values.min()), float(values.max())) if len(values) else (0, math.inf)
    if not (are_whole and high - low < 4 * len(values) and max(-low, high) < 2**53):
        return np.unique(values, return_inverse=True)
    steps = values.astype(np.int64) - int(low)
    firsts, places = distinct_rows(len(steps), [(steps, int(high - low) + 1)])  # with no sort
    return steps[firsts] + low, places


def _between(low: float, high: float, is_whole: bool) -> float:
    """A round number above `low`, and below `high` or, among whole numbers, at it."""
    middle = (low + high + is_whole) / 2
    for digits in range(-math.ceil(math.log10(high - low)), 330):
        if low < (x := round(middle, digits)) < high + is_whole:
            return x
    return high
