"""A finite model as flat arrays, which the kernel samples and a solution folder stores."""

from collections.abc import Mapping, Sequence
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from planner._kernel import FlatModel
from planner.diagrams.manager import Add, AddManager
from planner.model.variables import Variable


class FlatAction(NamedTuple):
    """The numbers are references to diagrams."""

    legal: int
    rewards: Sequence[int]
    draws: Sequence[tuple[int, int]]  # variables with their CPTs, parents first


class StoredModel(NamedTuple):
    """docs/solution-format.md describes the arrays. The first action holds what all share."""

    arities: NDArray[np.int32]
    nodes: NDArray[np.int32]
    leaves: NDArray[np.float64]
    row_starts: NDArray[np.int64]
    outcomes: NDArray[np.int32]
    chances: NDArray[np.float64]
    legal: NDArray[np.int32]
    reward_starts: NDArray[np.int64]
    rewards: NDArray[np.int32]
    draw_starts: NDArray[np.int64]
    draws: NDArray[np.int32]

    def in_kernel(self, state_count: int) -> FlatModel:
        rewards, draws = (
            _parts(self.rewards, self.reward_starts),
            _parts(self.draws, self.draw_starts),
        )
        usual, *actions = zip(self.legal.tolist(), rewards, draws, strict=True)
        outcomes = list(zip(self.outcomes.tolist(), self.chances.tolist(), strict=True))
        diagrams = self.arities.tolist(), self.nodes, self.leaves
        return FlatModel(state_count, *diagrams, self.row_starts.tolist(), outcomes, usual, actions)


class Flattener:
    """Collects ADDs into the arrays of a `StoredModel`."""

    def __init__(self, manager: AddManager, numbers: Mapping[Variable, int]) -> None:
        self._manager = manager
        self._arities = np.array([len(variable.domain) for variable in numbers], np.int32)
        self._numbers = np.array([numbers.get(v, -1) for v in manager.variables], np.int32)
        self._nodes: list[NDArray[np.int32]] = [np.zeros(0, np.int32)]
        self._node_count = 0
        self._leaves: list[float] = []
        self._rows: dict[float, int] = {}
        self._known: dict[tuple[Add, bool], int] = {}

    def reference(self, f: Add, is_cpt: bool = False) -> int:
        if (f, is_cpt) not in self._known:
            tests, children, leaves = f.flatten()
            variables = self._numbers[tests]
            widths = self._arities[variables] + 1
            starts = np.cumsum(widths) - widths
            # A reference r < 0 counts from the end, so the leaves stand there in reverse.
            leaf_places = len(self._leaves) + np.arange(len(leaves))
            targets = np.concatenate([self._node_count + starts, ~leaf_places[::-1]])
            nodes = np.insert(targets[children], starts - np.arange(len(starts)), variables)
            self._nodes.append(nodes.astype(np.int32))
            self._node_count += len(nodes)
            for leaf in leaves.tolist():
                self._leaves.append(
                    self._rows.setdefault(leaf, len(self._rows)) if is_cpt else leaf
                )
            self._known[f, is_cpt] = int(targets[len(tests) - 1])
        return self._known[f, is_cpt]

    def model(self, actions: Sequence[FlatAction]) -> StoredModel:
        rows = [self._manager.outcomes(row) for row in self._rows]
        row_starts, outcomes = _joined(rows, np.float64)
        draw_starts, draws = _joined([action.draws for action in actions], np.int32)
        values, chances = outcomes.reshape(-1, 2).T
        return StoredModel(
            *(self._arities, np.concatenate(self._nodes), np.array(self._leaves, float)),
            *(row_starts, values.astype(np.int32), chances.copy()),
            np.array([action.legal for action in actions], np.int32),
            *_joined([action.rewards for action in actions], np.int32),
            *(draw_starts, draws.reshape(-1, 2)),
        )


def _joined(lists: Sequence[Sequence[Any]], kind: Any) -> tuple[NDArray[np.int64], NDArray[Any]]:
    starts = np.cumsum([0, *map(len, lists)])
    return starts, np.array([item for each in lists for item in each], kind)


def _parts(joined: NDArray[Any], starts: NDArray[np.int64]) -> list[Any]:
    return [joined[start:end].tolist() for start, end in pairwise(starts.tolist())]
