"""Some solved states, whose values show how large the values get."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from planner.diagrams.factors import Factor, Rows, all_rows
from planner.diagrams.stored import StoredDiagram
from planner.mdp.factored.basis import without_overlap
from planner.mdp.factored.elimination import Elimination
from planner.mdp.factored.local_model import LocalModel
from planner.solution.factored import FactoredStage


class Tuning(NamedTuple):
    most_listed: int = 2**14  # a model with no more states has them all as probes


TUNING = Tuning()


class Probes:
    """All states of a small model, or else those at which some sum of terms was extreme."""

    def __init__(
        self, model: LocalModel, state_count: int, solved: StoredDiagram | None, first: Rows
    ) -> None:
        """`first` has a row with some solved state."""
        self._model, self._solved, self._states = model, solved, first
        self.listed: Rows | None = None
        if state_count <= TUNING.most_listed:
            self.listed = all_rows(model.arities[: model.tables.count]).astype(np.int64)
            self._add(self.listed)

    def add_extremes_of(self, terms: Sequence[Factor], most_entries: int) -> None:
        if self.listed is None:
            terms = without_overlap(terms, self._model.arities)
            for is_upper in (False, True):
                self._add(
                    Elimination(self._model, terms, [], is_upper, 16 * most_entries).witnesses()
                )

    def _add(self, states: Rows) -> None:
        kept = states[self._solved.evaluate(states) != 0] if self._solved else states
        self._states = np.asfortranarray(np.concatenate([self._states, kept]))

    def extremes(self, stage: FactoredStage) -> tuple[float, float]:
        """The least and the largest value among the probes."""
        q = stage.action_values
        count = len(q.shared) + sum(map(len, q.own))
        self._model.spend(count * len(self._states), count)
        values = q.values(self._states)
        return float(values.min()), float(values.max())
