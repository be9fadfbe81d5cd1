"""The tests and the leaves from which rules are built, for one model."""

import math
from typing import NamedTuple

import numpy as np

from planner.rules.arguments import Arguments
from planner.rules.judges import Judge, Visits, regrets_of, thinned
from planner.rules.names import Names
from planner.rules.priorities import priorities
from planner.rules.quantities import Quantities
from planner.rules.trees import Flags, Leaf, Quantity, Reals, Rows


class Tuning(NamedTuple):
    rows: int = 1500  # on which the computed leaves compete
    most_for_cover: int = 10  # of those leaves, kept as they are often best
    most_for_cost: int = 6  # and kept as they lose least


TUNING = Tuning()


class Candidates:
    """The tests and the leaves that a rule may use. The leaves are the judge's choices, and those
    computed ones that fit the best policy."""

    def __init__(self, names: Names, judge: Judge, is_plain: bool) -> None:
        """Plain candidates have no weighted sum and no division."""
        self.judge, best = judge, judge.best_visits
        # Rare rows count too, as a rule that loses nothing must be right in them.
        shares = best.weights / best.weights.sum() + 0.5 / len(best.rows)
        rows, weights = thinned(Visits(best.rows, shares), shares, TUNING.rows)
        self.quantities = Quantities(names, judge.columns, rows, is_plain)
        regrets = judge.regrets[rows, :-1]
        is_best = regrets <= judge.precision / best.weights.sum()
        finite = regrets[regrets < math.inf]
        self.large_regret = float(np.quantile(finite, 0.99) or finite.max() or 1.0)
        whole = [q for q in (*self.quantities.numbers, *self.quantities.sums) if q.is_whole]
        if not judge.is_exact:  # the time would let an index follow the noise of the samples
            whole = [q for q in whole if str(self.quantities.time) not in q.text + q.minus]
        proposed: dict[Leaf, Quantity | None] = {}
        for name, actions in names.action_arrays.items():
            if not any(names.parameters[number] for number in actions.values()):
                arguments = Arguments(names, name, is_plain)
                leaves = arguments.leaves(whole, judge.columns, rows, weights, is_best)
                proposed |= dict.fromkeys(leaves) | dict(priorities(names, name))
        kept = self._selected(list(proposed), rows, weights, is_best)
        self.leaves = [*judge.choices, *sorted(kept, key=lambda leaf: (leaf.size, len(leaf.text)))]
        self.sizes = np.array([leaf.size for leaf in self.leaves])
        # A guard such as `any(not up[i] for i in 1..9)` would only repeat `all(up)`.
        truths = [
            q.of(judge.columns, rows)
            for q in self.quantities.all
            if q.text.startswith(("all(", "any("))
        ]
        guards = [
            guard
            for guard in filter(None, map(proposed.get, kept))
            if guard.size > 1
            or all(len({*(x == guard.of(judge.columns, rows))}) > 1 for x in truths)
        ]
        self.tests = list(dict.fromkeys([*judge.tests, *self.quantities.all, *guards]))

    def regrets(self, rows: Rows) -> Reals:
        """The regret of each leaf (a column) in each of the rows."""
        judge = self.judge
        computed = [regrets_of(judge, leaf, rows) for leaf in self.leaves[len(judge.choices) :]]
        return np.column_stack([judge.regrets[rows, :-1], *computed])

    def _selected(
        self, leaves: list[Leaf], rows: Rows, weights: Reals, is_best: Flags
    ) -> list[Leaf]:
        """A leaf is worth what it covers beyond the most that one plain action covers of that."""
        if not leaves:
            return []
        judge = self.judge
        choices = np.array([leaf.of(judge.columns, rows) for leaf in leaves])
        plain = np.where(is_best, 1.0, 0.0)
        covers = np.column_stack([plain, np.zeros(len(rows))])[np.arange(len(rows)), choices]
        regrets = judge.regrets[rows, choices]
        # Where a leaf is forbidden, a test will send the row elsewhere.
        usual = np.sort(judge.regrets[rows], axis=1)[:, 1]
        costs = (
            np.minimum(np.where(regrets < math.inf, regrets, usual), self.large_regret) @ weights
        )
        sizes = np.array([leaf.size for leaf in leaves])
        kept = [int(np.where(sizes == size, costs, math.inf).argmin()) for size in np.unique(sizes)]
        kept += np.argsort(costs, kind="stable")[: TUNING.most_for_cost].tolist()
        left = weights.copy()
        for _ in range(TUNING.most_for_cover):
            worth = (covers @ left - ((covers * left) @ plain).max(axis=1)) / (1 + sizes)
            if worth.max() <= 1e-9:
                break
            kept.append(int(worth.argmax()))
            left *= 1 - 0.9 * covers[kept[-1]]
        return [leaves[n] for n in dict.fromkeys(kept)]
