"""The distribution of the initial state, over the entries of an array."""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from planner.compiler.arrays.terms import Reals
from planner.compiler.compiler import Compiler
from planner.compiler.problem import compile_start
from planner.diagrams.manager import AddManager
from planner.model.mdp import Model


class FirstStates(NamedTuple):
    places: NDArray[np.uint32]
    chances: Reals
    roundings: int  # by which a mean under these chances may err


def first_states(model: Model, manager: AddManager) -> FirstStates:
    """The manager has just the state variables, in the order of the array."""
    start, variables = compile_start(model, manager, Compiler(manager)), manager.order
    tables = {variable: table for stage in start.step for variable, table in stage.items()}
    rows = {v: list(map(manager.outcomes, table.leaves())) for v, table in tables.items()}
    roundings = 8 + sum(4 * max(map(len, each)) + 4 for each in rows.values())
    if start.weight.equals(1) and all(len(each) == 1 for each in rows.values()):
        places, chances = np.zeros(1, np.uint32), np.ones(1)
        for variable in variables:
            own, shares = np.array(rows[variable][0]).T
            places = np.add.outer(places * len(variable.domain), own.astype(np.uint32)).ravel()
            chances = np.outer(chances, shares).ravel()
        return FirstStates(places, chances, roundings)
    factors = [manager.relation(v, table, rows[v]) for v, table in tables.items()]
    chances = manager.dense_sum([math.prod(factors, start=start.weight)], variables)
    places = np.flatnonzero(chances).astype(np.uint32)
    return FirstStates(places, chances[places], roundings)
