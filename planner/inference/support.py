"""Which outcomes a draw allows, for each setting of the variables that it reads."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from planner.model.expressions import Bernoulli, Cases, Categorical, Certain, Const, Expr, Switch
from planner.model.network import Potential, Table
from planner.model.variables import Variable, size_of
from planner.simulation.evaluation import Column, Evaluator


def support(
    draw: Potential, parents: Sequence[Variable], drawn: Variable, trusts_formulas: bool = True
) -> NDArray[np.bool_]:
    """Whether each outcome has a chance above 0, with an axis for each parent and a last one for
    the outcome. A setting in which the draw is undefined rules nothing out. Unless
    `trusts_formulas`, neither does a formula inside `bernoulli`."""
    shape = [len(variable.domain) for variable in (*parents, drawn)]
    if isinstance(draw, Table):
        allowed = draw.values > 0
    else:
        marker = _SupportFinder(parents, drawn, trusts_formulas)
        marker.mark(draw.expression, np.arange(size_of(parents)))
        allowed = marker.allowed.reshape(shape)
    result: NDArray[np.bool_] = allowed | ~allowed.any(axis=-1, keepdims=True)
    return result


class _SupportFinder:
    """Follows each branch of a draw with only the settings that take it."""

    def __init__(self, parents: Sequence[Variable], drawn: Variable, trusts_formulas: bool) -> None:
        count = size_of(parents)
        self.allowed = np.zeros((count, len(drawn.domain)), bool)
        self._rng = np.random.default_rng(0)  # Episodes needs one, but nothing is drawn
        grid = np.indices([len(p.domain) for p in parents], np.int32).reshape(len(parents), count)
        self._positions = dict(zip(parents, grid, strict=True))
        blank = Evaluator(count, self._rng, False, {})
        self._values = {p: blank.column(p, np.arange(len(p.domain))) for p in parents}
        self._indices = drawn.domain.indices
        self._trusts_formulas = trusts_formulas

    def mark(self, e: Expr, settings: Column) -> None:
        if not len(settings):
            return
        match e:
            case Switch(variable):
                positions = self._positions[variable][settings]
                for position in np.unique(positions).tolist():
                    self.mark(e.case(position), settings[positions == position])
            case Cases(cases, otherwise):
                for test, branch in cases:
                    holds = self._of(test, settings).astype(bool)
                    self.mark(branch, settings[holds])
                    settings = settings[~holds]
                self.mark(otherwise, settings)
            case Categorical(outcomes, weights):
                for outcome, weight in zip(outcomes, weights, strict=True):
                    self.mark(outcome, settings[self._of(weight, settings) > 0])
            case Bernoulli(probability):
                is_trusted = self._trusts_formulas or isinstance(probability, Const)
                chances = self._of(probability if is_trusted else Const(0.5), settings)
                self._allow(False, settings[chances < 1])
                self._allow(True, settings[chances > 0])
            case Certain(value):
                values = self._of(value, settings)
                for each in set(values.tolist()):
                    self._allow(each, settings[values == each])

    def _allow(self, value: Column, settings: Column) -> None:
        if value in self._indices:
            self.allowed[settings, self._indices[value]] = True

    def _of(self, e: Expr, settings: Column) -> Column:
        columns = {v: self._values[v][self._positions[v][settings]] for v in e.reads}
        return Evaluator(len(settings), self._rng, False, columns).of(e)
