"""Turn the columns of values that episodes hold into the positions that policies take."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from planner.model.variables import BOOL, Value, Variable
from planner.simulation.evaluation import Column


def positions_of(columns: Mapping[Variable, Column]) -> list[Any]:
    """The columns as policies take them, with a position in place of each finite value."""
    return [
        c if v.is_real else list(map(v.domain.indices.__getitem__, c.tolist()))
        for v, c in columns.items()
    ]


def position_rows(columns: Mapping[Variable, Column]) -> Column:
    """The positions of finite values, with a row for each episode. A truth value is its own."""
    return np.array([_finite_positions(*pair) for pair in columns.items()], np.int64).T


def _finite_positions(variable: Variable, column: Column) -> Column:
    if variable.domain == BOOL:
        return column
    if column.dtype == object:
        return positions_of({variable: column})[0]
    places = column - variable.domain.values[0] if variable.domain.is_range else None
    if places is not None and 0 <= places.min(initial=0) <= places.max(initial=0) < len(
        variable.domain
    ):
        return places
    distinct, places = np.unique(column, return_inverse=True)
    return np.array(positions_of({variable: distinct})[0], np.int64)[places]


def first_values(columns: Mapping[Variable, Column]) -> dict[str, Value]:
    """The value of each variable in the first episode, by its name."""
    return {
        v.name: float(c[0]) if v.is_real else v.domain.values[v.domain.indices[c[0]]]
        for v, c in columns.items()
    }
