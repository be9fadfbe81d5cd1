"""The graph of a model that is given by its matrices. Each pair is a move with one chance node."""

from functools import cached_property

import numpy as np

from planner.diagrams.algebra import Stored
from planner.diagrams.manager import Budget
from planner.mdp.backups import Coverage
from planner.mdp.bellman.matrix import NAME, table_of, tie_floor
from planner.mdp.explicit.graph import Graph, Indices, Reals
from planner.mdp.explicit.listing import Listing
from planner.model.matrices import Matrices
from planner.model.mdp import Model


class MatrixListing(Listing):
    """The graph of a model that is given by matrices. It lists every state."""

    name = NAME

    def __init__(self, model: Model, matrices: Matrices, budget: Budget) -> None:
        self.model, self._matrices, m = model, matrices, matrices
        self.coverage, self.rewards, self.actions = Coverage("all", m.size), m.rewards, m.actions
        moves, states = len(m.rewards), m.size + 1
        rows = m.rows(np.arange(moves)) if m.is_dense else (m.starts, m.columns, m.chances)
        starts = np.concatenate([m.firsts, moves + rows[0]])
        heads = np.arange(states, states + moves, dtype=np.uint32)
        targets = np.concatenate([heads, rows[1].astype(np.uint32, copy=False)])
        self.graph = Graph(budget, states, starts, targets, rows[2], tie_floor(m))

    @cached_property
    def rows(self) -> Indices:
        return np.arange(self._matrices.size)[:, None]

    @cached_property
    def start(self) -> Reals | None:
        return np.append(self._matrices.initial, 0.0) if len(self._matrices.initial) else None

    def stored(self, by_state: Reals) -> Stored:
        return table_of(by_state[:-1] + 0.0)

    def solved(self) -> None:
        return None
