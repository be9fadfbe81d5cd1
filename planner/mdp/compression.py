"""Make the final value function smaller, where that costs little beside the run."""

from typing import Any, NamedTuple

import numpy as np

from planner.diagrams.algebra import ValueBounds
from planner.diagrams.table.dense import Table


class Tuning(NamedTuple):
    """Work is counted in entries of a table."""

    large_table: int = 2**12  # entries, from which rounding them beats merging a diagram's leaves
    cost_of_a_node: float = 10_000  # in merging a diagram
    free_work: float = 1e8
    share_of_work: float = 0.05


TUNING = Tuning()


def compressed(value: ValueBounds[Any], error: float, work: float) -> ValueBounds[Any]:
    """Simplify the value within this total error, after backups that took this much work."""
    algebra = value.algebra
    if isinstance(value.lower, Table) and len(value.lower.values) >= TUNING.large_table:
        return _rounded(value, error)
    cost = TUNING.cost_of_a_node * algebra.size(value.lower) if algebra.name == "aadd" else 0
    is_cheap = cost <= TUNING.free_work + TUNING.share_of_work * work
    return algebra.merge_within(value, error) if is_cheap else value


def _rounded(value: ValueBounds[Table], error: float) -> ValueBounds[Table]:
    """Round each entry to a grid, so that the large diagram of the exact table is never made."""
    algebra, middle, spent = value.algebra, value.middle(), value.error()
    if (spacing := 2 * (error - spent) * (1 - 1e-6)) <= 1e-9 * value.magnitude():
        return value
    entries = np.round(middle.values / spacing) * spacing + 0.0  # which turns -0.0 into 0.0
    np.clip(entries, *algebra.finite_range(middle), out=entries, where=np.isfinite(entries))
    table = Table(entries)
    moved = max(map(abs, algebra.difference(table, middle)))
    rounded = ValueBounds(algebra, table, table, spent + moved)
    return rounded if rounded.error() <= error else value
