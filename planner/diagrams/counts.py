"""The values of `planner.model.quotient` as diagrams over the variables of the objects."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from planner.diagrams.manager import Add
from planner.model.quotient import multisets


def looked_up(f: Add, table: NDArray[np.int64]) -> Add:
    """The entries of the table, at the places that the diagram gives."""
    return f.relabel(table[f.leaves().astype(np.int64)].astype(float))


def joint_value(values: Sequence[Add], arities: Sequence[int]) -> Add:
    """The number of the joint value, in which the last one changes fastest."""
    joint = values[0]
    for value, arity in zip(values[1:], arities[1:], strict=True):
        joint = joint * arity + value
    return joint


def rank_of(local_states: Sequence[Add], count: int) -> Add:
    """The rank of the multiset of these local states, each of which lies below `count`."""
    rank, *others = reversed(local_states)
    if others:
        for local, grown in zip(others, multisets(len(others) + 1, count).grown[1:], strict=True):
            rank = looked_up(rank * count + local, grown.ravel())
    return rank
