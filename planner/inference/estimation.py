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
from planner.simulation.evaluation import Column, Episodes


class Estimate(NamedTuple):
    value: float
    stderr: float


class Weighted:
    """Observed variables are fixed, and weigh each sample by their likelihood."""

    def __init__(self, network: Network, evidence: Evidence, count: int, seed: int) -> None:
        self._count, self._rng = count, np.random.default_rng(seed)
        self.episodes = Episodes(count, self._rng, False, {})
        self.positions: dict[Variable, Column] = {}
        logs, prior = np.zeros(count), np.zeros(count)
        with np.errstate(divide="ignore"):
            for variable in network.parents_first:
                at = network.source.at(0)
                draw = network.draws.get(variable) or LocatedExpr(
                    densities.any_value(variable, at), at
                )
                if variable in evidence:
                    self._set(
                        variable,
                        np.full(
                            count,
                            float(evidence[variable]) if variable.is_real else evidence[variable],
                        ),
                    )
                    logs += np.log(self._weight(draw, variable))
                else:
                    self._draw(variable, draw)
            for factor in network.factors:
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
        return Estimate(
            float(self._weights.mean()) * scale,
            float(self._weights.std()) * scale / math.sqrt(self._count),
        )

    def mean(self, values: Column) -> Estimate:
        """The standard error is that of a ratio, to first order."""
        shares, numbers = self._weights / self._weights.sum(), np.asarray(values, float)
        mean = float(shares @ np.where(shares > 0, numbers, 0))
        return Estimate(
            mean, math.sqrt(float(shares**2 @ np.where(shares > 0, numbers - mean, 0) ** 2))
        )

    def of(self, e: Expr) -> Column:
        column = self.episodes.of(e)
        self._refuse_undecided()
        return column

    def _refuse_undecided(self) -> None:
        if self.episodes.undecided:
            raise self.episodes.undecided[0]

    def _set(self, variable: Variable, column: Column) -> None:
        self.positions[variable] = column
        self.episodes.columns[variable] = (
            column if variable.is_real else self.episodes.column(variable, column)
        )

    def _draw(self, variable: Variable, draw: Potential) -> None:
        if isinstance(draw, Table):
            ends = draw.values[tuple(self.positions[v] for v in draw.scope[:-1])].cumsum(axis=-1)
            self._set(
                variable,
                (ends[..., :-1] <= self._rng.random((self._count, 1)) * ends[..., -1:]).sum(
                    axis=-1
                ),
            )
        elif isinstance(variable.domain, Real):
            self._set(variable, self.episodes.draw(draw.expression).astype(float))
        else:
            values, indices = self.episodes.draw(draw.expression).tolist(), variable.domain.indices
            if not indices.keys() >= set(values):
                raise InputError(f"{variable.name} would lie outside {variable.domain}", draw.at)
            self._set(variable, np.array([indices[value] for value in values]))

    def _weight(self, potential: Potential, drawn: Variable | None) -> Reals:
        if isinstance(potential, Table):
            weights: Reals = potential.values[tuple(self.positions[v] for v in potential.scope)]
        elif drawn:
            weights = self.episodes.likelihood(potential.expression, drawn)
        else:
            weights = self.episodes.weight(potential.expression)
        if weights.min() < 0:
            raise InputError("this weight is negative in some samples", potential.at)
        return weights
