"""Find the distinct rows of a table whose columns hold small whole numbers."""

from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.typing import NDArray

_ROOM_FOR_EACH_ROW = 4


def distinct_rows(
    count: int, columns: Iterable[tuple[NDArray[Any], int]]
) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
    """The first row of each distinct kind, in ascending order of the kinds, and the kind of each
    row. Each column comes with the number of values that it may hold."""
    keys, room = np.zeros(count, np.int64), 1
    for column, size in columns:
        if room * size >= 2**62:
            keys, room = np.unique(keys, return_inverse=True)[1], count
        keys, room = keys * size + column, room * size
    if room <= _ROOM_FOR_EACH_ROW * count:  # a table of all keys is quicker than sorting
        owners = np.full(room, -1)
        owners[keys[::-1]] = np.arange(count)[::-1]
        return owners[is_met := owners >= 0], (np.cumsum(is_met) - 1)[keys]
    _, firsts, kinds = np.unique(keys, return_index=True, return_inverse=True)
    return firsts, kinds
