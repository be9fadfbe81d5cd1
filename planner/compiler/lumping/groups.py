"""Write a set of states as a Cartesian product, with one factor for each group of variables."""

import math
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from planner._kernel import States
from planner.diagrams.manager import Add, AddManager
from planner.model.variables import Finite, Variable, size_of

WORK_OF_A_CALL = 20
"""The steps of a diagram's recursion that take as long as one pass through a loop in Python."""


class NotLumpable(Exception):
    """The model does not suit this method. The message tells why."""


class Group(NamedTuple):
    """Variables that belong together, with the joint values that they take."""

    joint: Variable  # its values number the joint values
    members: dict[Variable, NDArray[np.int64]]  # each one's position, in each joint value
    listed: States


def independent_groups(
    manager: AddManager, states: Add, variables: Iterable[Variable], most_values: int
) -> list[Group]:
    """The smallest groups such that the set holds every combination of their joint values.

    The variables are added one by one. Each joins the groups that are no longer independent of the
    rest once it is there.
    """
    numbers = sorted(map(manager.numbers.__getitem__, variables), key=manager.store.order.index)
    factors: list[tuple[list[int], Add]] = []
    for count, number in enumerate(numbers, 1):
        manager.budget.tick(WORK_OF_A_CALL * len(factors))
        rest, joined, apart = states.max_out(numbers[count:]), [number], []
        for members, values in factors:
            if (values * (others := rest.max_out(members))).same_as(rest):
                rest = others
                apart.append((members, values))
            else:
                joined += members
        size = size_of(manager.variables[n] for n in joined)
        if math.log2(size) + rest.log_share() > math.log2(most_values):
            raise NotLumpable(
                f"{manager.variables[number].name} and the variables that it is tied to have more "
                f"than {most_values:,} joint values"
            )
        factors = [*apart, (sorted(joined, key=numbers.index), rest)]
    return [_listed(manager, members, values) for members, values in factors]


def _listed(manager: AddManager, numbers: Sequence[int], values: Add) -> Group:
    listed, variables = States(values, numbers), [manager.variables[n] for n in numbers]
    members = {v: listed.evaluate(manager.index(v), 2**31).astype(np.int64) for v in variables}
    count = len(members[variables[0]])
    return Group(Variable(variables[0].name, Finite(range(count))), members, listed)
