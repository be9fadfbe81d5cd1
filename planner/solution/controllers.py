"""What picks the actions of many episodes, if it sees only their observations."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from planner.model.variables import Variable
from planner.simulation.evaluation import Column
from planner.solution.graph import PolicyGraph, Seen

ENDED = -1


class Pilot(ABC):
    """Each episode is in a numbered situation, which starts as 0."""

    def __init__(self, observations: Sequence[Variable], count: int) -> None:
        self.count = count
        self.history: list[tuple[int, Seen]] = []  # of the first episode
        self._observations = observations
        self._situations = np.zeros(count, np.int64)

    @abstractmethod
    def action(self, situation: int) -> int: ...

    @abstractmethod
    def after(self, situation: int, seen: Seen) -> int: ...

    def actions(self, has_ended: Column) -> Column:
        self._situations[has_ended] = ENDED
        distinct, kinds = np.unique(self._situations, return_inverse=True)
        return np.array([s if s == ENDED else self.action(s) for s in distinct.tolist()])[kinds]

    def watch(self, rows: Column, columns: Mapping[Variable, Column]) -> None:
        """`columns` has what these episodes drew in their step."""
        finite = [v for v in self._observations if not v.is_real]
        reals = [v for v in self._observations if v.is_real]

        def seen(values: Sequence[Any]) -> Seen:
            positions = tuple(v.domain.indices[x] for v, x in zip(finite, values, strict=False))
            return Seen(positions, *values[len(finite) :])

        drawn = [columns[variable].tolist() for variable in (*finite, *reals)]
        cases = list(zip(self._situations[rows].tolist(), *drawn, strict=True))
        if rows[0] == 0:
            self.history.append((self.action(cases[0][0]), seen(cases[0][1:])))
        following = {case: self.after(case[0], seen(case[1:])) for case in dict.fromkeys(cases)}
        self._situations[rows] = list(map(following.__getitem__, cases))


class GraphPilot(Pilot):
    def __init__(self, graph: PolicyGraph, count: int) -> None:
        super().__init__(graph.observations, count)
        self._graph = graph

    def action(self, situation: int) -> int:
        return self._graph.nodes[situation].action

    def after(self, situation: int, seen: Seen) -> int:
        return self._graph.after(situation, seen)
