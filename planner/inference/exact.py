"""Exact answers about a network, given evidence, from any way to store its factors."""

import math
from collections.abc import Iterable, Mapping, Sequence, Set
from contextlib import suppress
from functools import cached_property
from typing import Generic

import numpy as np

from planner._kernel import Budget
from planner.diagrams.table.dense import Reals
from planner.inference.elimination import (
    Bucket,
    Columns,
    Evidence,
    F,
    Factors,
    Order,
    TooWide,
    each_marginal,
    eliminate,
    find_order,
)
from planner.model.network import Network, Table
from planner.model.variables import Variable, size_of
from planner.runtime.errors import InputError

_FEW_TARGETS = 4  # up to here, an elimination for each is cheaper than a pass back down
_MOST_JOINT_VALUES = 2**20


class Inference(Generic[F]):
    """Answers questions about a network under one set of evidence, by variable elimination."""

    def __init__(
        self, network: Network, evidence: Evidence, algebra: Factors[F], budget: Budget
    ) -> None:
        self.network = network
        self.algebra = algebra
        self.budget = budget
        self.widest_bits = 0.0
        single = {v: 0 for v in network.variables if len(v.domain.values) == 1}
        self.evidence = {**single, **evidence}
        self._observed = list(evidence)
        self._lifted: dict[Variable, F] = {}
        self._log_weight: float | None = None

    def log_weight(self) -> float:
        """The log-weight of the evidence, before the factors are scaled to sum to 1."""
        if self._log_weight is None:
            self._log_weight = float(self.algebra.log_at(self.remainder([]), {}))
        return self._log_weight

    def distribution(self, variables: Sequence[Variable]) -> Reals:
        """The joint posterior of finite variables, with one axis for each."""
        if size_of(variables) > _MOST_JOINT_VALUES:
            raise InputError(
                f"these have over {_MOST_JOINT_VALUES:,} joint values; ask for fewer at a time"
            )
        return self._normalised(self.remainder(variables), variables, notes_total=True)

    def marginals(self, variables: Sequence[Variable]) -> dict[Variable, Reals]:
        if len(variables) > _FEW_TARGETS and not self.network.is_hybrid:
            with suppress(TooWide):
                found = each_marginal(self.algebra, self.buckets(variables))
                unit = self.algebra.combine([], None)
                return {v: self._normalised(found.get(v, unit), [v]) for v in variables}
        return {variable: self.distribution([variable]) for variable in variables}

    def explanation(self, variables: Sequence[Variable]) -> tuple[dict[Variable, int], float]:
        """The likeliest joint value, with the other variables summed out, and its probability."""
        chosen, columns = set(variables), dict(self.evidence)
        buckets = self.buckets(variables, dict.fromkeys(chosen, 1), chosen)
        for variable, factors, _ in reversed(buckets):
            if variable in chosen:
                columns[variable] = int(self.weights(factors, variable, columns).argmax())
        best = self.last_log_total()
        return {variable: columns[variable] for variable in variables}, best - self.log_weight()

    def samples(
        self, variables: Sequence[Variable], count: int, rng: np.random.Generator
    ) -> Columns:
        """Independent draws from the posterior, made in the reverse order of elimination."""
        columns = {
            v: np.full(count, float(x) if v.is_real else x) for v, x in self.evidence.items()
        }
        for bucket in reversed(self.buckets(variables)):
            columns[bucket.variable] = self._sample(bucket, columns, count, rng)
        return columns

    def weights(self, factors: Iterable[F], variable: Variable, columns: Columns) -> Reals:
        """The logarithms of the product for each of the variable's values, along a last axis."""
        read = {v for f in factors for v in f.scope} - {variable}
        others = {v: np.asarray(columns[v])[..., None] for v in read}
        tried = others | {variable: np.arange(len(variable.domain))}
        return sum((self.algebra.log_at(f, tried) for f in factors), np.zeros(len(variable.domain)))

    def remainder(self, keep: Sequence[Variable], extra: Sequence[F] = ()) -> F:
        """Sum all but `keep` out of the product of the network's factors and the extra ones."""
        reads = [*keep, *[variable for factor in extra for variable in factor.scope]]
        factors = [*self.factors([v for v in reads if v in self.network.places]), *extra]
        order = self._order(factors, self._kept(keep), None, keeps_buckets=False)
        return eliminate(self.algebra, factors, order.variables)

    def buckets(
        self,
        targets: Sequence[Variable],
        phases: Mapping[Variable, int] | None = None,
        maximised: Set[Variable] = frozenset(),
    ) -> list[Bucket[F]]:
        factors, buckets = self.factors(targets), list[Bucket[F]]()
        order = self._order(factors, self._kept([]), phases, keeps_buckets=True)
        self._last_remainder = eliminate(self.algebra, factors, order.variables, maximised, buckets)
        self._refuse_impossible(self.last_log_total())
        return buckets

    def last_log_total(self) -> float:
        """The logarithm of the number that the last call of `buckets` left."""
        return float(self.algebra.log_at(self._last_remainder, {}))

    def factors(self, targets: Iterable[Variable]) -> list[F]:
        """The factors that bear on the targets and the evidence. All other draws sum to 1."""
        relevant = self.network.ancestry([*targets, *self._observed, *self._read_by_factors])
        for variable in (v for v in relevant if v not in self._lifted):
            self._lifted[variable] = self._lift(variable)
        return [*map(self._lifted.__getitem__, relevant), *self._undirected]

    def _lift(self, variable: Variable) -> F:
        if variable in self.network.draws:
            return self.algebra.lift(self.network.draws[variable], variable, self.evidence)
        ones = Table((variable,), np.ones(len(variable.domain)), self.network.source.at(0))
        return self.algebra.lift(ones, None, self.evidence)

    @cached_property
    def _undirected(self) -> list[F]:
        return [self.algebra.lift(factor, None, self.evidence) for factor in self.network.factors]

    @cached_property
    def _read_by_factors(self) -> list[Variable]:
        """The variables that factors read or that have no draw, which never sum out to 1."""
        network, drawn = self.network, {*self.network.draws, *self.network.decisions}
        free = [variable for variable in network.variables if variable not in drawn]
        return [*free, *{v: None for factor in network.factors for v in network.scope(factor)}]

    def _kept(self, keep: Sequence[Variable]) -> set[Variable]:
        return set(keep)

    def _order(
        self,
        factors: Sequence[F],
        keep: Set[Variable],
        phases: Mapping[Variable, int] | None,
        keeps_buckets: bool,
    ) -> Order:
        scopes = [factor.scope for factor in factors]
        order = find_order(scopes, self.budget, keep, phases, self.algebra.precedences(factors))
        self.algebra.check_fits(order, keeps_buckets)
        self.widest_bits = max(self.widest_bits, order.widest_bits)
        return order

    def _normalised(self, f: F, variables: Sequence[Variable], notes_total: bool = False) -> Reals:
        indices = np.indices([len(v.domain) for v in variables], sparse=True)
        grid = dict(zip(variables, indices, strict=True))
        logs = self.algebra.log_at(f, grid)
        for variable, positions in grid.items():
            logs = np.where(positions == self.evidence.get(variable, positions), logs, -math.inf)
        self._refuse_impossible(top := float(logs.max()))
        weights: Reals = np.exp(logs - top)
        if notes_total and self._log_weight is None:
            self._log_weight = top + math.log(weights.sum())
        return np.asarray(weights / weights.sum())

    def _sample(
        self, bucket: Bucket[F], columns: Columns, count: int, rng: np.random.Generator
    ) -> Reals:
        logs = self.weights(bucket.factors, bucket.variable, columns)
        picks: Reals = (logs + rng.gumbel(size=(count, logs.shape[-1]))).argmax(axis=1)
        return picks

    def _refuse_impossible(self, log_weight: float) -> None:
        if log_weight == -math.inf:
            raise Impossible(
                "the evidence is impossible" if self._observed else "the factors are 0 everywhere"
            )


class Impossible(InputError):
    """Nothing can be conditioned on an event of probability 0."""
