"""Factors as ADDs or as affine ADDs."""

import math
from abc import abstractmethod
from collections.abc import Mapping, Sequence
from typing import Generic, NamedTuple, TypeVar

import numpy as np

from planner.diagrams.aadd import AaddAlgebra, Affine
from planner.diagrams.manager import Add, AddManager
from planner.diagrams.stored import StoredDiagram
from planner.diagrams.table.dense import Reals
from planner.inference.compiling import Compilation
from planner.inference.elimination import Columns, Evidence, Factors
from planner.inference.tables import LEAST_LOG
from planner.model.mdp import LocatedExpr
from planner.model.network import Potential
from planner.model.variables import Variable
from planner.runtime.errors import InputError

D = TypeVar("D", Add, Affine)

_MOST_WEIGHED = 8  # factors in a bucket
_MOST_AFFINE_ERROR = 1e-6  # of a result, relative to its largest value


class Scaled(NamedTuple, Generic[D]):
    """A factor that is exp(log_scale) times a diagram whose largest value is about 1."""

    scope: tuple[Variable, ...]
    diagram: D
    log_scale: float
    log_least: float = 0  # no positive value of the diagram is below this


class _DiagramFactors(Factors[Scaled[D]]):
    def __init__(self, compilation: Compilation) -> None:
        self._compilation = compilation
        self._manager: AddManager = compilation.manager

    @abstractmethod
    def _from_add(self, f: Add) -> D: ...

    @abstractmethod
    def _mean(self, f: D, tables: Mapping[Variable, Add]) -> D: ...

    @abstractmethod
    def _max_out(self, f: D, variable: Variable) -> D: ...

    @abstractmethod
    def _scaled(self, scope: Sequence[Variable], f: D, log_scale: float) -> Scaled[D]: ...

    @abstractmethod
    def _stored(self, f: D) -> StoredDiagram: ...

    def lift(self, potential: Potential, drawn: Variable | None, evidence: Evidence) -> Scaled[D]:
        manager = self._manager
        scope = self._compilation.scope(potential, drawn)
        seen = {v: manager.constant(evidence[v]) for v in scope if v in evidence}
        diagram = manager.expectation(self._compilation.diagram(potential, drawn), [seen])
        return self._scaled([v for v in scope if v not in seen], self._from_add(diagram), 0)

    def combine(
        self, factors: Sequence[Scaled[D]], variable: Variable | None, maximises: bool = False
    ) -> Scaled[D]:
        product = self._scaled((), self._from_add(self._manager.one), 0)
        for factor in sorted(factors, key=lambda factor: len(factor.scope)):
            product = self._times(product, factor)
        if variable is None:
            return product
        scope, scale = [v for v in product.scope if v is not variable], product.log_scale
        if maximises:
            return self._scaled(scope, self._max_out(product.diagram, variable), scale)
        mean = self._mean(product.diagram, {variable: self._manager.uniform(variable)})
        return self._scaled(scope, mean, scale + math.log(len(variable.domain)))

    def log_at(self, f: Scaled[D], columns: Columns) -> Reals:
        arrays = np.broadcast_arrays(0, *[columns[variable] for variable in f.scope])
        numbers = {self._manager.numbers[v]: place for place, v in enumerate(f.scope, start=1)}
        stored = self._stored(f.diagram)
        tests = np.array([numbers[test] for test in stored.tests.tolist()], np.int32)
        arities = [1, *[len(variable.domain) for variable in f.scope]]
        local = StoredDiagram(
            arities, tests, stored.children, stored.leaves, stored.offsets, stored.scales
        )
        values = local.evaluate(np.stack([array.ravel() for array in arrays], axis=1))
        with np.errstate(divide="ignore"):
            return np.log(np.maximum(values, 0)).reshape(arrays[0].shape) + f.log_scale

    def lowest(self, potential: Potential) -> float:
        assert isinstance(potential, LocatedExpr)
        return self._compilation.number(potential).diagram.bounds()[0]

    def _times(self, f: Scaled[D], g: Scaled[D]) -> Scaled[D]:
        if f.log_least + g.log_least < LEAST_LOG:
            raise InputError(
                "these probabilities differ by more than a diagram's leaves can; use --backend table"
            )
        scope = dict.fromkeys([*f.scope, *g.scope])
        return self._scaled(list(scope), f.diagram * g.diagram, f.log_scale + g.log_scale)


class AddFactors(_DiagramFactors[Add]):
    """Factors as ADDs."""

    name = "add"

    def _from_add(self, f: Add) -> Add:
        return f

    def _mean(self, f: Add, tables: Mapping[Variable, Add]) -> Add:
        return self._manager.expectation(f, [tables])

    def _max_out(self, f: Add, variable: Variable) -> Add:
        return f.max_out([self._manager.numbers[variable]])

    def _scaled(self, scope: Sequence[Variable], f: Add, log_scale: float) -> Scaled[Add]:
        """Scale by a power of two, which rounds nothing and so keeps equal leaves equal."""
        leaves = f.leaves()
        if leaves[-1] == 0:
            return Scaled(tuple(scope), f, -math.inf)
        unit = 2.0 ** math.frexp(leaves[-1])[1]
        least = math.log(leaves[leaves > 0][0] / unit)
        scaled = f if 1 / 16 <= unit <= 2 else f * (1 / unit)
        return Scaled(tuple(scope), scaled, log_scale + (scaled is not f) * math.log(unit), least)

    def _stored(self, f: Add) -> StoredDiagram:
        return self._manager.export(f)


class AffineFactors(_DiagramFactors[Affine]):
    """Factors as affine ADDs, whose rounding is relative to their largest value."""

    name = "aadd"

    def __init__(self, compilation: Compilation) -> None:
        super().__init__(compilation)
        self._algebra = AaddAlgebra(self._manager)

    def combine(
        self, factors: Sequence[Scaled[Affine]], variable: Variable | None, maximises: bool = False
    ) -> Scaled[Affine]:
        """A factor's error counts by what the others make of it. Taking each at its largest instead
        would multiply the bound at every step."""
        if len(factors) > _MOST_WEIGHED:
            return super().combine(factors, variable, maximises)
        plain = [f._replace(diagram=self._with_error(f.diagram, 0)) for f in factors]
        result = super().combine(plain, variable, maximises)
        error = result.diagram.error
        for place, factor in enumerate(factors):
            if factor.diagram.error and result.log_scale > -math.inf:
                rest = super().combine([*plain[:place], *plain[place + 1 :]], variable, maximises)
                reach = rest.log_scale + factor.log_scale - result.log_scale
                error += factor.diagram.error * rest.diagram.magnitude * math.exp(min(700, reach))
        return self._scaled(result.scope, self._with_error(result.diagram, error), result.log_scale)

    def _with_error(self, f: Affine, error: float) -> Affine:
        return Affine(self._algebra, f.finite, error, f.infinite)

    def _from_add(self, f: Add) -> Affine:
        return self._algebra.lift([f])

    def _mean(self, f: Affine, tables: Mapping[Variable, Add]) -> Affine:
        return self._algebra.expect(f, [self._manager.transition(tables)])

    def _max_out(self, f: Affine, variable: Variable) -> Affine:
        positions = map(self._manager.constant, range(len(variable.domain)))
        cases = [self._mean(f, {variable: position}) for position in positions]
        return self._algebra.chooser([self._manager.one] * len(cases), 0)(cases)[0]

    def _scaled(self, scope: Sequence[Variable], f: Affine, log_scale: float) -> Scaled[Affine]:
        if f.magnitude == 0 and f.error == 0:
            return Scaled(tuple(scope), f, -math.inf)
        if f.error > _MOST_AFFINE_ERROR * f.magnitude:
            raise InputError(
                "affine diagrams round too coarsely for probabilities this small; use --backend add"
            )
        unit = 2.0 ** math.frexp(f.magnitude)[1]
        return Scaled(tuple(scope), f * (1 / unit), log_scale + math.log(unit))

    def _stored(self, f: Affine) -> StoredDiagram:
        return self._algebra.export(f)
