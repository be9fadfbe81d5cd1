"""The file in which a solution folder holds action values that are made of local terms."""

from collections.abc import Mapping, Sequence
from itertools import islice
from pathlib import Path
from typing import Any, cast

import numpy as np
from numpy.typing import NDArray

from planner.diagrams.factors import ActionValues, Factor
from planner.diagrams.stored import StoredDiagram
from planner.model.variables import Variable
from planner.solution.diagram_files import read_diagrams, write_diagrams
from planner.solution.factored import FactoredStage, FactoredStages, FactoredValues, GreedyPolicy


def write_terms(stages: FactoredStages, path: Path) -> dict[str, Any]:
    """Write the terms, and the diagram of the solved states beside them. Gives the keys that they
    add to the manifest."""
    values = [stage.terms for stage in stages.items]
    while len(values) > 1 and values[-1] is values[-2]:
        values.pop()
    sums = [terms for q in values for terms in ([q.terminal], q.shared, *q.own)]
    factors = [factor for terms in sums for factor in terms]
    np.savez(
        path,
        sums=np.fromiter(map(len, sums), np.int32),
        widths=np.fromiter((len(factor.scope) for factor in factors), np.int32),
        scopes=np.fromiter((v for factor in factors for v in factor.scope), np.int32),
        entries=np.concatenate([np.zeros(0), *[factor.table.ravel() for factor in factors]]),
    )
    if stages.solved:
        write_diagrams([stages.solved], path.parent)
    return {
        "error_bounds": [float(stage.error_bound) for stage in stages.items],
        "offsets": [float(stage.offset) for stage in stages.items],
        "ties": [float(q.tie) for q in values],
        "solved": 0 if stages.solved else None,
    }


def read_terms(
    path: Path, manifest: Mapping[str, Any], variables: Sequence[Variable], is_stationary: bool
) -> tuple[GreedyPolicy, FactoredValues]:
    arities = [len(variable.domain.values) for variable in variables]
    with np.load(path, allow_pickle=False) as archive:
        items = _PackedStages(dict(archive), manifest, arities)
    solved = None
    if (number := manifest["solved"]) is not None:
        solved = cast(StoredDiagram, read_diagrams(path.parent, variables)[number])
    stages = FactoredStages(items, arities, is_stationary, solved)
    return GreedyPolicy(stages), FactoredValues(stages)


class _PackedStages(Sequence[FactoredStage]):
    """Stages that are unpacked when they are needed, as a query needs only one of them."""

    def __init__(
        self, arrays: Mapping[str, NDArray[Any]], manifest: Mapping[str, Any], arities: list[int]
    ) -> None:
        self._figures = [
            (float(error), float(offset))
            for error, offset in zip(manifest["error_bounds"], manifest["offsets"], strict=True)
        ]
        self._ties = [float(tie) for tie in manifest["ties"]]
        self._sums = arrays["sums"].reshape(len(self._ties), 2 + len(manifest["actions"]))
        self._scopes, self._entries, widths = arrays["scopes"], arrays["entries"], arrays["widths"]
        self._arities, self._unpacked = arities, dict[int, ActionValues]()
        sizes = np.ones(len(widths), np.int64)
        owners = np.repeat(np.arange(len(widths)), widths)
        np.multiply.at(sizes, owners, np.array(arities, np.int64)[self._scopes])
        self._first_factors = _starts(self._sums.sum(axis=1))
        self._scope_starts, self._entry_starts = _starts(widths), _starts(sizes)
        if (self._first_factors[-1], self._entry_starts[-1]) != (len(widths), len(self._entries)):
            raise ValueError("the arrays of its terms do not fit")

    def __len__(self) -> int:
        return len(self._figures)

    def __getitem__(self, index: Any) -> Any:
        number = range(len(self))[index]
        if isinstance(number, range):
            return [self[each] for each in number]
        return FactoredStage(self._terms(min(number, len(self._ties) - 1)), *self._figures[number])

    def _terms(self, number: int) -> ActionValues:
        if number not in self._unpacked:
            factors = map(self._factor, range(*self._first_factors[number : number + 2]))
            (terminal,), shared, *own = [list(islice(factors, n)) for n in self._sums[number]]
            self._unpacked[number] = ActionValues(shared, own, terminal, self._ties[number])
        return self._unpacked[number]

    def _factor(self, number: int) -> Factor:
        scope = self._scopes[self._scope_starts[number] : self._scope_starts[number + 1]].tolist()
        table = self._entries[self._entry_starts[number] : self._entry_starts[number + 1]]
        return Factor(tuple(scope), table.reshape([self._arities[v] for v in scope]))


def _starts(sizes: NDArray[Any]) -> NDArray[np.int64]:
    """Where each part starts if they lie one after another, and then where the last one ends."""
    return np.concatenate([np.zeros(1, np.int64), np.cumsum(sizes, dtype=np.int64)])
