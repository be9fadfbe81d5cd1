"""What is to be fitted, the functions that may be mixed to fit it, and the proof of a fit."""

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from planner.compiler.tables import Dynamics
from planner.diagrams.factors import ActionValues, Factor, Rows, Table, entries, product, total_at
from planner.mdp.factored.basis import Basis, strongest_scopes, without_overlap
from planner.mdp.factored.efforts import Effort
from planner.mdp.factored.elimination import Elimination
from planner.mdp.factored.local_model import LocalModel
from planner.mdp.factored.maximum import Maximum, WideGain


class Tuning(NamedTuple):
    thresholds: Sequence[float] = (0, 0.6)  # above which gains are summed, as shares of the largest
    few_gains: int = 6  # so many get a weight each
    midrange_rounds: int = 2


TUNING = Tuning()


class Proof(NamedTuple):
    """The ends of the residual that some weights leave."""

    weights: Table
    lower: Elimination
    uppers: list[Elimination]  # of which the largest counts

    @property
    def width(self) -> float:
        return max(0.0, max(upper.bound for upper in self.uppers) - self.lower.bound)


class Target:
    """The best of some action values.

    A fit has a weight for each of the functions in `directions`, and then a share for each wide
    gain in each case. The shares serve the lower end, as a maximum is at least any mean of its
    arguments. No weights at all stand for zeros.
    """

    def __init__(
        self,
        model: LocalModel,
        effort: Effort,
        q: ActionValues,
        negligible: float,
        basis: Basis | None,
    ) -> None:
        """Unless a basis is given, one is chosen that may leave out about `negligible` in all."""
        self._model, self._effort = model, effort
        self.maximum = maximum = Maximum(model, q, effort.gain_size)
        scope = maximum.cases()
        shape = [model.arities[v] for v in scope]
        self.cases = [Factor(scope, row.reshape(shape)) for row in np.eye(math.prod(shape))]
        self.wide_cases = [(wide, case) for wide in maximum.wide for case in self.cases]
        terms = without_overlap(maximum.terms, model.arities)
        self.basis = basis or self._basis_for(terms, negligible)
        model.spend(8 * sum(f.table.size for f in terms), 15 * len(self.basis.scopes))
        self._projection, self.rest = self.basis.split(terms, TUNING.midrange_rounds)
        self.directions: list[list[Factor]] = []

    def _basis_for(self, terms: Sequence[Factor], negligible: float) -> Basis:
        model, effort = self._model, self._effort

        def fits(scope: Sequence[int]) -> bool:
            parents = set().union(*map(model.dynamics.roots, scope))
            is_small = entries(scope, model.arities) <= effort.term_size
            return is_small and entries(parents, model.arities) <= effort.expectation_size

        parts = [part for pair in self.wide_cases for part in _within(*pair)]
        needed = [*terms, *without_overlap(parts, model.arities)]
        scopes = strongest_scopes(needed, fits, effort.breadth, negligible / len(needed))
        model.spend(
            int(effort.breadth * sum(f.table.size * len(f.scope) for f in needed)), 20 * len(scopes)
        )
        return Basis(scopes, model.arities)

    def add_directions(self) -> None:
        """Choose the functions that the linear program may mix into the fit. Each is scaled to the
        size of the gains, so that its weight is moderate."""
        gains = [gain.above for gain in self.maximum.gains]
        top = max((float(gain.table.max()) for gain in gains), default=1.0)
        for terms in self._sums_of(gains, top):
            projected = self.basis.split(terms)[0]
            if (span := sum(float(np.ptp(term.table)) for term in projected)) > 1e-9 * top:
                self.directions.append([term.times(top / span) for term in projected])
        for pair in self.wide_cases:
            self.directions.append(self.basis.split(_within(*pair))[0])
        self.directions += [self.basis.split([case.times(top)])[0] for case in self.cases[1:]]
        self._model.spend(0, 8 * len(self.directions) * len(self.basis.scopes))

    def _sums_of(self, gains: Sequence[Factor], top: float) -> Iterator[Sequence[Factor]]:
        yield self._projection
        for share in TUNING.thresholds:
            yield [Factor(scope, np.maximum(table, share * top)) for scope, table in gains]
        if 1 < len(gains) <= TUNING.few_gains:
            yield from ([gain] for gain in gains)

    def largest_shares(self) -> Table:
        """For each wide gain (a row) and case, 1 if its action is always legal there, and else 0."""
        allowed = [
            not any(product(Factor(s, 1.0 * np.isinf(t)), case).table.any() for s, t in wide.masks)
            for wide, case in self.wide_cases
        ]
        return np.array(allowed, float).reshape(-1, len(self.cases))

    def _mixed(self, weights: Table) -> list[Factor]:
        if not weights[: len(self.directions)].any():
            return []
        return [
            Factor(terms[0].scope, sum(w * t.table for w, t in zip(weights, terms, strict=False)))
            for terms in zip(*self.directions, strict=True)
        ]

    def fitted(self, weights: Table) -> list[Factor]:
        return [*self._projection, *self._mixed(weights)]

    def proof(self, weights: Table, dynamics: Dynamics | None) -> Proof:
        """Bound the residual that these weights leave or, with the dynamics, its expectation."""
        model, maximum, size = self._model, self.maximum, self._effort.elimination_size
        residual = [*self.rest, *[term.times(-1) for term in self._mixed(weights)]]
        below = [gain.below for gain in maximum.gains]
        shares = list(zip(weights[len(self.directions) :], self.wide_cases, strict=False))
        mean = [term.times(share) for share, pair in shares if share for term in _within(*pair)]
        if mean:
            left = 1 - sum(share * case.table for share, (_, case) in shares)
            below = [product(gain, Factor(self.cases[0].scope, np.asarray(left))) for gain in below]

        def tidy(*more: Factor) -> list[Factor]:
            return without_overlap([*residual, *more], model.arities)

        lower = Elimination(model, tidy(*mean), below, False, size, dynamics)
        # The largest of several expectations is not the expectation of the largest.
        dynamics = None if maximum.wide else dynamics
        uppers = [
            Elimination(model, tidy(), [g.above for g in maximum.gains], True, size, dynamics)
        ]
        for terms, masks in maximum.wide:
            uppers.append(Elimination(model, [*tidy(*terms), *masks], [], True, size))
        return Proof(weights, lower, uppers)

    def constraints(self, samples: Sequence[Rows], is_upper: bool) -> Table:
        """For each sample of states, a row with its mean residual at no weights, and then what each
        weight adds to that."""
        states = np.asfortranarray(np.concatenate(samples))
        gains = [gain[is_upper].at(states) for gain in self.maximum.gains]
        if is_upper:
            gains += [total_at([*terms, *masks], states) for terms, masks in self.maximum.wide]
        best = np.max([np.zeros(len(states)), *gains], axis=0)
        columns = [total_at(self.rest, states) + best]
        columns += [-total_at(terms, states) for terms in self.directions]
        for wide in self.maximum.wide:
            gain = (total_at(wide.terms, states) - best) * (not is_upper)
            columns += [gain * case.at(states) for case in self.cases]
        calls = len(columns) * len(self.basis.scopes) + len(gains)
        self._model.spend(calls * len(states), calls)
        sizes = np.array([len(sample) for sample in samples])
        rows: Table = np.add.reduceat(np.array(columns), np.cumsum(sizes) - sizes, axis=1) / sizes
        return rows.T


def _within(wide: WideGain, case: Factor) -> list[Factor]:
    """The terms of a wide gain in one case, and 0 in the others."""
    return [product(term, case) for term in wide.terms]
