"""Posteriors of real variables in closed form.

A variable that is a function of others has no density of its own. Observing it is the limit of
observing an ever narrower window, and its posterior is the derivative of its distribution function.
"""

import math
from collections.abc import Iterable, Sequence
from contextlib import suppress
from fractions import Fraction
from functools import cached_property
from typing import NamedTuple

import numpy as np

from planner._kernel import Budget
from planner.compiler.hybrid.faults import Fault, Suspect, find, find_at
from planner.compiler.hybrid.ties import NEGLIGIBLE
from planner.diagrams.table.dense import Reals
from planner.diagrams.xadd.loading import detached, rebuilt
from planner.diagrams.xadd.manager import Xadd, closed
from planner.diagrams.xadd.piecewise import Piecewise
from planner.diagrams.xadd.polynomial import (
    Polynomial,
    constant_of,
    derivative,
    evaluate,
    from_terms,
    terms_of,
    variables_of,
)
from planner.inference.elimination import Bucket, Columns, Evidence
from planner.inference.exact import Inference
from planner.inference.symbolic_factors import Symbolic, SymbolicFactors
from planner.model.irrational import to_double
from planner.model.mdp import LocatedExpr
from planner.model.network import Network
from planner.model.variables import Number, Real, Variable
from planner.runtime.errors import BeyondCalculus, InputError

_TINY = Fraction(1, 10**60)  # nearer to a boundary than any number in a model
_BISECTIONS = 60


class Posterior(NamedTuple):
    """The posterior of real variables. Only a single variable has masses and moments."""

    variables: Sequence[Variable]
    density: Piecewise
    masses: list[tuple[float, float]]  # each a point and its probability
    moments: tuple[float, float] | None  # the mean and the variance
    ranges: list[tuple[float, float]]


class SymbolicInference(Inference[Symbolic]):
    """Exact inference on XADDs, which also observes and describes real variables."""

    algebra: SymbolicFactors

    def __init__(
        self, network: Network, evidence: Evidence, algebra: SymbolicFactors, budget: Budget
    ) -> None:
        self._manager = algebra.manager
        self._near = {v: x for v, x in evidence.items() if algebra.has_masses(v)}
        self._points = {v: x for v, x in evidence.items() if v.is_real}
        self._width = Variable("the width of a window", Real(0, 1))
        plain = {v: x for v, x in evidence.items() if v not in self._near}
        super().__init__(network, plain, algebra, budget)
        self._observed += self._near
        for fault, _ in algebra.faults if self._points else ():
            with suppress(BeyondCalculus):  # a point that has no probability may be observed
                self.refuse_likely([fault])

    @property
    def is_density(self) -> bool:
        """Whether the evidence has a density, and no probability."""
        return len(self._points) > len(self._near) or self._order_of_width > 0

    def remainder(self, keep: Sequence[Variable], extra: Sequence[Symbolic] = ()) -> Symbolic:
        found = super().remainder(keep, extra)
        if not self._near:
            return found
        scope = tuple(variable for variable in found.scope if variable is not self._width)
        return Symbolic(scope, self._limit(found.diagram, self._order_of_width))

    def factors(self, targets: Iterable[Variable]) -> list[Symbolic]:
        manager, windows = self._manager, []
        for variable, point in self._near.items():
            offset = manager.real(variable) - point
            half = manager.real(self._width) * Fraction(1, 2)
            is_inside = half.at_least(offset) * half.at_least(offset * -1)
            windows.append(self.algebra.of(is_inside, variable, self._width))
        return [*super().factors(targets), *windows]

    def last_log_total(self) -> float:
        if self._near:
            name = next(iter(self._near)).name
            raise BeyondCalculus(f"for this question, observe {name} as an interval")
        return super().last_log_total()

    def expectation(self, located: LocatedExpr) -> float:
        value, faults = self.algebra.number(located)
        self.refuse_likely(faults)
        extra = self.algebra.given(self.algebra.of(value), self.evidence)
        return to_double(self._manager.at(self.remainder([], [extra]).diagram, {}) / self._total)

    def posterior(self, variables: Sequence[Variable]) -> Posterior:
        manager, total = self._manager, self._total
        if observed := [v for v in variables if v in self._observed]:
            if len(variables) > 1:
                raise InputError(f"{observed[0].name} is observed, so leave it out of the query")
            x, zero = float(self._points[observed[0]]), detached(manager, manager.zero, variables)
            return Posterior(variables, zero, [(x, 1.0)], (x, 0.0), [(x, x)])
        direct = not self._near and not any(map(self.algebra.has_masses, variables))
        shown = [v if direct or not v.is_real else self._unbounded_copy(v) for v in variables]
        pairs = zip(variables, shown, strict=True)
        below = [self._at_most(v, copy) for v, copy in pairs if v is not copy]
        whole = density = self.remainder(shown, below).diagram * (1 / total)
        for copy in (v for v in shown if v not in variables):
            density = self._derivative(density, copy)
        masses = [] if direct or len(shown) > 1 else self._jumps(whole, shown[0])
        moments = self._moments(density, shown[0], masses) if len(shown) == 1 else None
        if len(shown) > 1 and not direct and abs(float(self._integral(density, shown)) - 1) > 1e-9:
            raise BeyondCalculus("these variables have no joint density; ask for one at a time")
        ends = [manager.box.get(variable, (0, 0)) for variable in variables]
        ranges = [(to_double(low), to_double(high)) for low, high in ends]
        points = [(float(x), float(p)) for x, p in masses]
        return Posterior(variables, self._everywhere(density, shown), points, moments, ranges)

    def refuse_likely(self, faults: Sequence[Fault]) -> None:
        """Raise the error of the first fault that has a positive probability."""
        for fault in faults:
            point, is_decided = find(self._manager, fault.region)
            if point is None and is_decided:
                continue
            region = fault.region
            outcomes = self._manager.support(region) - self.network.places.keys()
            if fault.is_tie:
                if not outcomes and self._is_likely(region):
                    raise InputError(fault.cause, fault.at)
                continue
            for own in outcomes:
                region = self._manager.max_out(region, own)
            extra = self.algebra.given(self.algebra.of(region), self.evidence)
            if not self.remainder([], [extra]).diagram.same_as(0):
                if self._points:
                    point = find_at(self._manager, fault.region, self._points)
                raise Suspect(fault, point).error(self._manager)

    def _is_likely(self, region: Xadd) -> bool:
        """Whether the region's probability is known to be more than negligible."""
        extra = self.algebra.given(self.algebra.of(region), self.evidence)
        with suppress(BeyondCalculus):
            part = self._manager.at(self.remainder([], [extra]).diagram, {})
            return part > self._manager.at(self.remainder([]).diagram, {}) * NEGLIGIBLE
        return False

    def _lift(self, variable: Variable) -> Symbolic:
        if variable in self.network.draws or not variable.is_real:
            return super()._lift(variable)
        return self.algebra.given(self.algebra.of(self._manager.one, variable), self.evidence)

    def _kept(self, keep: Sequence[Variable]) -> set[Variable]:
        return {*keep, self._width}

    @cached_property
    def _total(self) -> Number:
        total = self._manager.at(self.remainder([]).diagram, {})
        self._refuse_impossible(0 if total > 0 else -math.inf)
        return total

    @cached_property
    def _order_of_width(self) -> int:
        """The power of the windows' width at which their probability shrinks."""
        if not self._near:
            return 0
        whole = super().remainder([]).diagram
        orders = range(len(self._near) + 1)
        return next((k for k in orders if not self._limit(whole, k).same_as(0)), 0)

    def _limit(self, f: Xadd, order: int) -> Xadd:
        """The coefficient of the given power of the windows' width, as the width goes to 0."""
        manager, store = self._manager, self._manager.store
        number = manager.number(self._width)
        arguments = (store.polynomial(atom.argument) for atom in manager.atoms_of(f).values())
        if any(self._width in manager.support(argument) for argument in arguments):
            raise BeyondCalculus(
                "this observation of a function of other variables has no closed form"
            )

        def test(terms: Polynomial) -> Xadd:
            others = variables_of(terms) - {number}
            width = manager.constant(0 if others else _TINY)
            return store.polynomial(terms).substitute({}, {number: width})

        def leaf(index: int) -> Xadd:
            terms = flat.leaves[index][0]
            assert not isinstance(terms, float)
            own = from_terms(term for term in terms_of(terms) if term[1].get(number, 0) == order)
            return store.polynomial(own).substitute({}, {number: manager.one})

        flat = manager.export(f)
        return rebuilt(store, flat, test, leaf)

    def _everywhere(self, density: Xadd, variables: Sequence[Variable]) -> Piecewise:
        """Extend a density by 0 outside the intervals of its variables, where its diagram holds."""
        manager = self._manager
        copies = {v: self._unbounded_copy(v) for v in variables if v.is_real}
        density = manager.substitute(density, {v: manager.real(copy) for v, copy in copies.items()})
        for variable, copy in copies.items():
            (low, high), x = manager.box[variable], manager.real(copy)
            density *= x.at_least(low) * x.exceeds(high).choose(0, 1)
        return detached(
            manager, density, [copies.get(variable, variable) for variable in variables]
        )

    def _unbounded_copy(self, variable: Variable) -> Variable:
        """A copy of a real variable that has no bounds."""
        return Variable(variable.name, Real())

    def _at_most(self, variable: Variable, bound: Variable) -> Symbolic:
        is_below = self._manager.real(bound).at_least(self._manager.real(variable))
        return self.algebra.of(is_below, variable, bound)

    def _derivative(self, f: Xadd, variable: Variable) -> Xadd:
        manager, number = self._manager, self._manager.number(variable)
        if manager.atoms_of(f):
            raise BeyondCalculus(f"the density of {variable.name} is no piecewise polynomial")
        return manager.map_leaves(f, lambda p: manager.store.polynomial(derivative(p, number)))

    def _jumps(self, cumulative: Xadd, variable: Variable) -> list[tuple[Fraction, Fraction]]:
        stored, points = detached(self._manager, cumulative, [variable]), set()
        for terms, _ in stored.inequalities:
            if not (slope := constant_of(derivative(terms, 0))) or variables_of(terms) != {0}:
                raise BeyondCalculus(
                    f"the pieces of the posterior of {variable.name} have irrational ends"
                )
            points.add(-evaluate(terms, lambda _: Fraction(0)) / slope)
        jumps = [
            (x, Fraction(stored.at([x + _TINY])[0] - stored.at([x - _TINY])[0])) for x in points
        ]
        return sorted((x, mass) for x, mass in jumps if mass**2 > _TINY)

    def _moments(
        self, density: Xadd, variable: Variable, masses: Sequence[tuple[Fraction, Fraction]]
    ) -> tuple[float, float]:
        x = self._manager.real(variable)
        mean = self._integral(density * x, [variable]) + sum(p * point for point, p in masses)
        square = self._integral(density * x * x, [variable]) + sum(p * at**2 for at, p in masses)
        return to_double(mean), max(0.0, to_double(square - mean**2))

    def _integral(self, f: Xadd, variables: Sequence[Variable]) -> Number:
        for variable in variables:
            f = self.algebra.combine([Symbolic((variable,), f)], variable).diagram
        return self._manager.at(f, {})

    def _sample(
        self, bucket: Bucket[Symbolic], columns: Columns, count: int, rng: np.random.Generator
    ) -> Reals:
        """Draw the bucket's variable. A real one inverts its distribution function by bisection."""
        variable = bucket.variable
        if not variable.is_real:
            return super()._sample(bucket, columns, count, rng)
        ends = list(map(to_double, self._manager.box[variable]))
        copy = self._unbounded_copy(variable)
        if not math.isfinite(ends[1] - ends[0]):
            raise BeyondCalculus(f"to be sampled, {variable.name} needs a bounded range")
        with closed(f"sample {variable.name}", self.network.source.at(0)):
            below = self.algebra.combine([*bucket.factors, self._at_most(variable, copy)], variable)
        stored = detached(self._manager, below.diagram, below.scope)
        scale = max(1, *map(abs, ends))

        def cumulative(points: Reals) -> Reals:
            arguments = [points if v is copy else columns[v] for v in below.scope]
            return np.asarray(stored.sample(arguments)[0])

        low, high = np.full(count, ends[0] - 1e-9 * scale), np.full(count, ends[1])
        wanted = cumulative(high) * (1 - rng.random(count))
        for _ in range(_BISECTIONS):
            is_enough = cumulative(middle := (low + high) / 2) >= wanted
            low, high = np.where(is_enough, low, middle), np.where(is_enough, middle, high)
        return np.round(high, 13 - math.ceil(math.log10(scale)))  # onto the point of a mass
