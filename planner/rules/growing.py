"""Improve a short rule on a weighted sample of rows: add the test that buys most, and refit.

Refitting takes one test or leaf at a time, with all else fixed, as in tree alternating
optimisation (Carreira-Perpinan and Tavallali 2018).
"""

import math
from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from planner.rules.candidates import Candidates
from planner.rules.judges import Visits, mixture, regrets_of, thinned
from planner.rules.splits import Bins
from planner.rules.trees import (
    Branch,
    Condition,
    Junction,
    Leaf,
    Reals,
    Rows,
    Test,
    Tree,
    branch,
    joined,
    shorter_trees,
)


class Tuning(NamedTuple):
    rows: int = 2000  # of a sample
    leaves: int = 16  # that are tried in one place
    insertions: int = 4  # that are refitted in one step
    passes: int = 3  # of refitting


TUNING = Tuning()

_GAIN = 1e-9  # the share by which a change must lower the cost


class Sample:
    """Rows with the cost of each leaf in them. A forbidden choice has a high cost, even in a rare
    row, if that row is among those that must be legal."""

    def __init__(
        self, candidates: Candidates, visits: Visits, tree: Tree | None, needed: Rows
    ) -> None:
        """The rows in which `tree` loses most are the likeliest to be kept."""
        self._candidates, self._judge = candidates, candidates.judge
        total = visits.weights.sum()
        importance = visits.weights / total
        if tree:
            regrets = regrets_of(self._judge, tree, visits.rows)
            costs = visits.weights * np.minimum(regrets, candidates.large_regret)
            is_fault = (regrets == math.inf) & np.isin(visits.rows, needed)
            importance += costs / (costs.sum() or 1) + 0.2 * is_fault / max(1, is_fault.sum())
        self._rows, self._weights = thinned(visits, importance, TUNING.rows)
        floor = np.isin(self._rows, needed) * total / len(self._rows) / 10
        self._penalties = 4 * candidates.large_regret * (self._weights + floor)
        self._all = np.arange(len(self._rows))
        self._costs = self._weighted(candidates.regrets(self._rows).T, self._all).T
        self._bins = Bins(candidates.tests, self._judge.columns, self._rows)

    def cost(self, tree: Tree) -> float:
        return float(self._costs_of(tree, self._all).sum())

    def best_leaf(self) -> Leaf:
        """The best leaf with no test in it."""
        totals = np.where(self._candidates.sizes == 0, self._costs.sum(axis=0), math.inf)
        return self._candidates.leaves[totals.argmin()]

    def extended(self, tree: Tree) -> list[Tree]:
        """Trees that cost less, with those first that save the most for each further test."""
        found = sorted(self._insertions(tree, None, self._all, lambda t: t), key=lambda x: -x[0])
        trees = list(dict.fromkeys(each for gain, each in found if gain > 0))
        cost = self.cost(tree)
        savings = {t: cost - self.cost(t) for t in map(self.refitted, trees[: TUNING.insertions])}
        better = [each for each, saving in savings.items() if saving > _GAIN * cost]
        return sorted(better, key=lambda t: -savings[t] / max(0.5, t.size - tree.size))

    def reduced(self, tree: Tree) -> list[Tree]:
        """Smaller trees, with the cheapest first."""
        smaller = sorted(dict.fromkeys(shorter_trees(tree)), key=self.cost)[: 2 * TUNING.insertions]
        return sorted(dict.fromkeys(map(self.refitted, smaller)), key=self.cost)

    def refitted(self, tree: Tree) -> Tree:
        """A tree that is no larger, and costs no more."""
        for _ in range(TUNING.passes):
            if tree == (tree := self._refitted(tree, self._all)):
                break
        return tree

    def _weighted(self, regrets: Reals, places: Rows) -> Reals:
        return np.where(
            regrets < math.inf, regrets * self._weights[places], self._penalties[places]
        )

    def _costs_of(self, tree: Tree, places: Rows) -> Reals:
        return self._weighted(regrets_of(self._judge, tree, self._rows[places]), places)

    def _holds(self, condition: Condition, places: Rows) -> np.ndarray:
        return condition.holds(self._judge.columns, self._rows[places])

    def _insertions(
        self, tree: Tree, sibling: Tree | None, places: Rows, whole: Callable[[Tree], Tree]
    ) -> Iterator[tuple[float, Tree]]:
        """For each subtree, the best way to send some of its rows to a leaf or to its sibling, with
        the saving for each test. `whole` gives the whole rule with this subtree replaced."""
        if (own := self._costs_of(tree, places)).sum() == 0:
            return
        savings = own[:, None] - self._costs[places]
        leaves, sizes = self._candidates.leaves, self._candidates.sizes
        numbers = self._promising(savings, places)
        options: list[Tree] = [tree, *[leaves[n] for n in numbers]]
        columns, added = [np.zeros(len(places)), savings[:, numbers]], [0, *sizes[numbers]]
        if isinstance(sibling, Branch) or (sibling and sibling.size):
            options.append(sibling)
            columns.append(own - self._costs_of(sibling, places))
            added.append(0)
        rates = savings.sum(axis=0) / np.maximum(0.5, sizes - tree.size)
        yield rates.max(), whole(leaves[rates.argmax()])
        splits = self._bins.splits(places, np.column_stack(columns))
        if len(splits.lows):
            prices, each = splits.sizes[:, None] + np.array(added), np.arange(len(splits.lows))
            low, high = ((side / prices).argmax(axis=1) for side in (splits.below, splits.above))
            if isinstance(tree, Branch):  # it stays on one side
                is_low = (splits.below / prices)[each, low] > (splits.above / prices)[each, high]
                low, high = low * is_low, high * ~is_low
            price = prices[each, low] + prices[each, high] - splits.sizes
            rates = (splits.below[each, low] + splits.above[each, high]) / price
            # The best test that has a computed leaf may lose to a plain one only at first.
            for allowed in (price == price.min(), price > price.min()):
                if allowed.any():
                    n = splits.best(np.where(allowed, rates, -1))
                    yield rates[n], whole(branch(splits.test(n), options[low[n]], options[high[n]]))
        if isinstance(tree, Branch):
            condition, yes, no = tree.condition, tree.yes, tree.no
            holds = self._holds(condition, places)
            yield from self._insertions(
                yes, no, places[holds], lambda t: whole(branch(condition, t, no))
            )
            yield from self._insertions(
                no, yes, places[~holds], lambda t: whole(branch(condition, yes, t))
            )

    def _promising(self, savings: Reals, places: Rows) -> Rows:
        """The leaves that could save most, and those that lose least where they are allowed."""
        hopes = np.maximum(savings, 0).sum(axis=0)
        best = np.bincount(savings.argmax(axis=1), savings.max(axis=1).clip(0), len(hopes))
        half = TUNING.leaves // 2
        computed = np.arange(len(self._judge.choices), len(hopes))
        orders = [np.argsort(-x, kind="stable")[:half] for x in (hopes, best)]
        orders.append(computed[np.argsort(-hopes[computed], kind="stable")[:half]])
        return np.unique(np.concatenate(orders))

    def _refitted(self, tree: Tree, places: Rows) -> Tree:
        if isinstance(tree, Leaf):
            sizes, totals = self._candidates.sizes, self._costs[places].sum(axis=0)
            best = np.where(sizes <= tree.size, totals, math.inf).argmin()
            is_better = totals[best] < (1 - _GAIN) * self._costs_of(tree, places).sum()
            return self._candidates.leaves[best] if is_better else tree
        holds = self._holds(tree.condition, places)
        if holds.all() or not holds.any():
            return self._refitted(tree.yes if holds.all() else tree.no, places)
        yes, no = self._refitted(tree.yes, places[holds]), self._refitted(tree.no, places[~holds])
        gains = self._costs_of(no, places) - self._costs_of(yes, places)
        return branch(self._condition(tree.condition, places, gains), yes, no)

    def _condition(self, condition: Condition, places: Rows, gains: Reals) -> Condition:
        """A condition that is no larger, and holds where more is gained."""
        if isinstance(condition, Junction):
            parts = list(condition.parts)
            for n, part in enumerate(parts):
                others = joined(condition.is_and, [*parts[:n], *parts[n + 1 :]])
                decides = self._holds(others, places) == condition.is_and
                parts[n] = self._condition(part, places[decides], gains[decides])
            return joined(condition.is_and, parts)
        if not gains.any():
            return condition
        test = self._better(condition, self._bins, places, places, gains)
        if near := self._candidates.quantities.near(test.quantity):
            bins = Bins(near, self._judge.columns, self._rows[places])
            test = self._better(test, bins, np.arange(len(places)), places, gains, 0.02)
        return test

    def _better(
        self,
        test: Test,
        bins: Bins,
        inside: Rows,
        places: Rows,
        gains: Reals,
        margin: float = 0.004,
    ) -> Test:
        """The best test of these bins, if it mends more than this share of the mistakes."""
        splits = bins.splits(inside, gains[:, None])
        if not len(splits.lows):
            return test
        ideal = gains.clip(0).sum()
        missed = ideal - np.maximum(splits.below, splits.above)[:, 0]
        missed[splits.sizes > test.size] = 2 * abs(gains).sum()
        n = splits.best(-missed)
        own = ideal - gains[self._holds(test, places)].sum()
        if missed[n] >= (1 - margin) * own - _GAIN * ideal:
            return test
        found = splits.test(n)
        return found if splits.below[n, 0] >= splits.above[n, 0] else found.negated()


def sample_for(
    candidates: Candidates, tree: Tree, own: Visits, earlier: Visits, share: float
) -> Sample:
    """The rule's own visits have this share. The rest are the best policy's and earlier rules'."""
    best = candidates.judge.best_visits
    visits = mixture((share, own), (0.8 * (1 - share), best), (0.2 * (1 - share), earlier))
    return Sample(candidates, visits, tree, own.rows)
