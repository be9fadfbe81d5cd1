"""Estimates by likelihood weighting, for networks that are too wide for elimination."""

import math
from typing import NamedTuple

import numpy as np

from planner.diagrams.table.dense import Reals
from planner.inference.elimination import Evidence
from planner.model import densities
from planner.model.expressions import Expr
from planner.model.mdp import LocatedExpr
from planner.model.network import Network, Potential, Table
from planner.model.variables import Real, Variable
from planner.runtime.errors import InputError
from planner.simulation.evaluation import Column, Evaluator
from planner.simulation.faults import FaultFinder


class Estimate(NamedTuple):
    value: float
    stderr: float


class WeightedSamples:
    """Samples in which the observed variables are fixed, each weighted by their likelihood."""

    def __init__(self, network: Network, evidence: Evidence, count: int, seed: int) -> None:
        self._count, self._rng = count, np.random.default_rng(seed)
        self.evaluator = Evaluator(count, self._rng, False, {})
        self.positions: dict[Variable, Column] = {}
        self._faults = FaultFinder(self.evaluator)
        logs, prior, at = np.zeros(count), np.zeros(count), network.source.at(0)
        with np.errstate(divide="ignore"):
            for variable in network.parents_first:
                draw = network.draws.get(variable)
                draw = draw or LocatedExpr(densities.any_value(variable, at), at)
                if not isinstance(draw, Table):
                    self._faults.check(draw.expression, logs > -math.inf, variable)
                if variable in evidence:
                    seen = evidence[variable]
                    self._set(variable, np.full(count, float(seen) if variable.is_real else seen))
                    logs += np.log(self._weight(draw, variable))
                else:
                    self._draw(variable, draw)
            for factor in network.factors:
                if not isinstance(factor, Table):
                    self._faults.check(factor.expression, logs + prior > -math.inf)
                prior += np.log(self._weight(factor, None))
        self._refuse_undecided()
        if (top := (logs + prior).max()) == -math.inf:
            raise InputError(
                f"none of {count:,} samples fits the evidence; it is impossible, or needs more samples"
            )
        self._log_scale, self._weights = float(top), np.exp(logs + prior - top)

    @property
    def effective_count(self) -> float:
        return float(self._weights.sum() ** 2 / (self._weights**2).sum())

    def mean_weight(self) -> Estimate:
        scale = math.exp(min(700, self._log_scale))
        stderr = float(self._weights.std()) * scale / math.sqrt(self._count)
        return Estimate(float(self._weights.mean()) * scale, stderr)

    def mean(self, values: Column) -> Estimate:
        """The weighted mean. Its standard error is that of a ratio, to first order."""
        shares, numbers = self._weights / self._weights.sum(), np.asarray(values, float)
        mean = float(shares @ np.where(shares > 0, numbers, 0))
        deviations = np.where(shares > 0, numbers - mean, 0)
        return Estimate(mean, math.sqrt(float(shares**2 @ deviations**2)))

    def of(self, e: Expr) -> Column:
        self._faults.check(e, self._weights > 0)
        column = self.evaluator.of(e)
        self._refuse_undecided()
        return column

    def _refuse_undecided(self) -> None:
        if self.evaluator.undecided:
            raise self.evaluator.undecided[0]

    def _set(self, variable: Variable, column: Column) -> None:
        self.positions[variable] = column
        values = column if variable.is_real else self.evaluator.column(variable, column)
        self.evaluator.columns[variable] = values

    def _draw(self, variable: Variable, draw: Potential) -> None:
        if isinstance(draw, Table):
            ends = draw.values[tuple(self.positions[v] for v in draw.scope[:-1])].cumsum(axis=-1)
            points = self._rng.random((self._count, 1)) * ends[..., -1:]
            self._set(variable, (ends[..., :-1] <= points).sum(axis=-1))
        elif isinstance(variable.domain, Real):
            self._set(variable, self.evaluator.draw(draw.expression).astype(float))
        else:
            values, indices = self.evaluator.draw(draw.expression).tolist(), variable.domain.indices
            if not indices.keys() >= set(values):
                raise InputError(f"{variable.name} would lie outside {variable.domain}", draw.at)
            self._set(variable, np.array([indices[value] for value in values]))

    def _weight(self, potential: Potential, drawn: Variable | None) -> Reals:
        if isinstance(potential, Table):
            weights: Reals = potential.values[tuple(self.positions[v] for v in potential.scope)]
        elif drawn:
            weights = self.evaluator.likelihood(potential.expression, drawn)
        else:
            weights = self.evaluator.weight(potential.expression)
        if weights.min() < 0:
            raise InputError("this weight is negative in some samples", potential.at)
        return weights
