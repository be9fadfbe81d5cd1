"""Fit a sum of local terms to the best of the action values, and prove both ends of the residual.

The part of the target that is a sum is projected onto the basis. The maximum over the actions is
no sum, so a linear program picks the mix of a few functions that leaves the narrowest residual.
Its constraints are generated: each proof yields the states at which the residual is largest and
least (Guestrin, Koller, Parr and Venkataraman 2003).
"""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple, cast

import numpy as np

from planner.compiler.tables import Dynamics
from planner.diagrams.factors import ActionValues, Factor, Rows, Table
from planner.mdp.factored.basis import Basis, without_overlap
from planner.mdp.factored.efforts import Effort
from planner.mdp.factored.local_model import LocalModel
from planner.mdp.factored.target import Proof, Target


class Tuning(NamedTuple):
    rounds: int = 12  # of generating constraints
    pause: int = 3  # in fits, after those rounds gained nothing
    negligible_share: float = 0.15  # of the error, which the basis need not express
    kept_witnesses: int = 12  # of each end, from which the next fit starts
    tolerance: float = 0.03  # of the residual's width, at which no more constraints are generated
    most_weight: float = 3.0
    price_of_weight: float = 1e-3  # which keeps the weights that do not help at 0


TUNING = Tuning()


class Fit(NamedTuple):
    """The target less these terms lies within `error` of 0, or its expectation does."""

    terms: list[Factor]
    error: float


class Fitter:
    """Fits one step after another. The states that gave constraints are kept, as they tend to
    serve the next fit too."""

    def __init__(self, model: LocalModel, effort: Effort) -> None:
        self._model, self._effort = model, effort
        self._witnesses: tuple[list[Rows], list[Rows]] = ([], [])  # of the lower and the upper end
        self._basis: Basis | None = None
        self._pause = 0  # fits for which no program is solved, as the last one gained nothing

    def fit(
        self, q: ActionValues, enough: float, dynamics: Dynamics | None, keeps_basis: bool = False
    ) -> Fit:
        """Fit terms to the best of `q`, and stop improving them once their error is `enough`.
        With the dynamics, the error is that of the residual's expectation after one step."""
        negligible = TUNING.negligible_share * enough
        target = Target(
            self._model, self._effort, q, negligible, self._basis if keeps_basis else None
        )
        self._basis, self._pause = target.basis, self._pause - 1
        best = target.proof(np.zeros(0), dynamics)
        if best.width > 2 * enough and dynamics:
            # The parents make the tables larger, which may cost more than the expectation gains.
            plain = target.proof(np.zeros(0), None)
            best, dynamics = (plain, None) if plain.width < best.width else (best, dynamics)
        has_choice = target.maximum.wide or (target.maximum.gains and self._pause < 0)
        if best.width > 2 * enough and has_choice:
            best = self._improved(target, best, enough, dynamics)
            self._pause = 0 if len(best.weights) else TUNING.pause
        middle = Factor.constant(best.lower.bound + best.width / 2)
        terms = without_overlap([*target.fitted(best.weights), middle], self._model.arities)
        return Fit(terms, best.width / 2)

    def _improved(
        self, target: Target, best: Proof, enough: float, dynamics: Dynamics | None
    ) -> Proof:
        """Generate constraints until the program foresees no gain, or foresaw the last proof."""
        program, margin = _Program(target, *self._witnesses), 1 + TUNING.tolerance
        proof, expected = best, -math.inf
        for _ in range(TUNING.rounds):
            found = [proof.lower.witnesses()], [upper.witnesses() for upper in proof.uppers]
            program.add(*found)
            for kept, new in zip(self._witnesses, found, strict=True):
                kept[:] = [*kept, *new][-TUNING.kept_witnesses :]
            if program.width_at(proof.weights) <= expected * margin:
                break
            expected = program.width_at(weights := program.solve())
            if best.width <= expected * margin:
                break
            proof = target.proof(weights, dynamics)
            best = proof if proof.width * margin < best.width else best
            if best.width <= 2 * enough:
                break
        return best


class _Program:
    """Minimises the width of the residual on the states that were found so far."""

    def __init__(self, target: Target, lower: Sequence[Rows], upper: Sequence[Rows]) -> None:
        target.add_directions()
        self._target, self._largest_shares = target, target.largest_shares()
        self._count = len(target.directions) + self._largest_shares.size
        self._lower, self._upper = np.zeros((2, 0, 1 + self._count))
        if lower:
            self.add(lower, upper)

    def add(self, lower: Sequence[Rows], upper: Sequence[Rows]) -> None:
        self._lower = np.vstack([self._lower, self._target.constraints(lower, False)])
        self._upper = np.vstack([self._upper, self._target.constraints(upper, True)])

    def width_at(self, weights: Table) -> float:
        point = np.append(1.0, weights if len(weights) else np.zeros(self._count))
        return float((self._upper @ point).max() - (self._lower @ point).min())

    def solve(self) -> Table:
        """Any weights are proven afresh, so the tolerances of the solver do no harm."""
        free, shares = len(self._target.directions), self._largest_shares
        # The columns: each weight's positive part, then each direction's negative part.
        most = np.full(self._count + free, TUNING.most_weight)
        most[free : self._count] = shares.ravel()
        unit = abs(self.width_at(np.zeros(0))) or 1.0
        lower, upper = (
            np.hstack([rows, -rows[:, 1 : 1 + free]]) / unit for rows in (self._lower, self._upper)
        )
        sums = np.zeros((shares.shape[1], len(most)))  # of the shares in each case
        sums[:, free : self._count] = np.tile(np.eye(shares.shape[1]), len(shares))
        parts = np.clip(_narrowest(lower, upper, sums, most), 0, most)
        mixed = parts[free : self._count].reshape(shares.shape)
        mixed /= np.maximum(1, mixed.sum(axis=0))
        return np.append(parts[:free] - parts[self._count :], mixed)


def _narrowest(lower: Table, upper: Table, sums: Table, most: Table) -> Table:
    """The x from 0 to `most`, with `sums @ x` at most 1, for which the largest row of `upper`
    exceeds the least of `lower` by least. A row is a constant and then a slope for each x."""
    import highspy

    solver: Any = cast(Any, highspy).Highs()
    solver.silent()
    columns = np.arange(len(most) + 2, dtype=np.int32)  # the last two are those two ends
    solver.addVars(len(most), np.zeros(len(most)), most)
    solver.addVars(2, np.full(2, -math.inf), np.full(2, math.inf))
    costs = np.append(np.full(len(most), TUNING.price_of_weight), [-1.0, 1.0])
    solver.changeColsCost(len(columns), columns, costs)
    for row in lower:
        solver.addRow(-row[0], math.inf, len(columns), columns, np.append(row[1:], [-1, 0]))
    for row in upper:
        solver.addRow(-math.inf, -row[0], len(columns), columns, np.append(row[1:], [0, -1]))
    for row in sums:
        solver.addRow(0, 1, len(columns), columns, np.append(row, [0, 0]))
    solver.run()
    found: Table = np.nan_to_num(np.array(solver.getSolution().col_value[:-2]))
    return found
