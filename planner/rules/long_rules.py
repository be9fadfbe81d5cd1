"""Grow a tree until every row that matters has a leaf that will do, and prune it again."""

import math
from typing import NamedTuple

import numpy as np
from scipy.special import xlogy

from planner.diagrams.manager import Budget
from planner.rules.candidates import Candidates
from planner.rules.judges import Judge, Visits, regrets_of
from planner.rules.splits import Bins
from planner.rules.trees import (
    Branch,
    Condition,
    Flags,
    Leaf,
    Reals,
    Rows,
    Tree,
    branch,
    joined,
    leaves_reached,
    shorter_conditions,
    with_leaves,
)


class Tuning(NamedTuple):
    most_labels: int = 12  # that the entropy of a split tells apart
    size_exponent: float = 0.7  # a test's gain is divided by this power of its size


TUNING = Tuning()


def harmless_cost(judge: Judge, visits: Visits, allowed: float) -> float:
    """The largest cost such that a mistake of up to that cost in every row stays within `allowed`."""
    costs = judge.regrets[visits.rows] * visits.weights[:, None]
    level = allowed
    while (
        level > allowed / len(costs)
        and np.where(costs <= level, costs, 0).max(axis=1).sum() > allowed
    ):
        level /= 4
    return level


def mended(
    candidates: Candidates, tree: Tree, visits: Visits, harmless: float, budget: Budget
) -> Tree:
    """The tree with each leaf grown further that costs more than is harmless in one of the rows."""
    judge, (rows, weights) = candidates.judge, visits
    is_wrong = regrets_of(judge, tree, rows) * weights > harmless
    reached = leaves_reached(tree, judge.columns, rows)
    places = [each for _, each in reached if is_wrong[each].any()]
    if not places:
        return tree
    chosen = np.sort(np.concatenate(places))
    rows, regrets = rows[chosen], candidates.regrets(rows[chosen])
    will_do = regrets * weights[chosen, None] <= harmless
    will_do[np.arange(len(rows)), regrets.argmin(axis=1)] = True
    grower = _Grower(candidates, rows, will_do, budget)
    return with_leaves(
        tree, judge.columns, rows, lambda _, own: grower.tree(np.searchsorted(rows, own))
    )


class _Grower:
    """Splits by entropy. A row's label is the leaf that will do for it and for the most others."""

    def __init__(self, candidates: Candidates, rows: Rows, will_do: Flags, budget: Budget) -> None:
        useful = np.flatnonzero(will_do.any(axis=0))
        self._leaves: list[Leaf] = [candidates.leaves[n] for n in useful]
        self._sizes = candidates.sizes[useful]
        self._will_do, self._rows, self._budget = will_do[:, useful], rows, budget
        self._columns = candidates.judge.columns
        self._bins = Bins(candidates.tests, self._columns, rows)

    def tree(self, places: Rows) -> Tree:
        self._budget.poll()
        will_do = self._will_do[places]
        counts = will_do.sum(axis=0)
        covering = np.flatnonzero(counts == len(places))
        leaf = (
            self._leaves[int(covering[self._sizes[covering].argmin()])] if len(covering) else None
        )
        if leaf and leaf.size <= 1:
            return leaf
        splits = self._bins.splits(places, self._labels(will_do, leaf.size if leaf else math.inf))
        if not len(splits.lows):
            return leaf or self._leaves[int(counts.argmax())]
        whole = _entropy(splits.below[:1] + splits.above[:1])
        gains = whole - _entropy(splits.below) - _entropy(splits.above)
        test = splits.test(splits.best((gains + 1e-6) / splits.sizes**TUNING.size_exponent))
        holds = test.holds(self._columns, self._rows[places])
        if holds.all() or not holds.any():  # only rounding tells these rows apart
            return leaf or self._leaves[int(counts.argmax())]
        if leaf and not all(self._has_plain_leaf(places[side]) for side in (holds, ~holds)):
            return leaf
        found = branch(test, self.tree(places[holds]), self.tree(places[~holds]))
        return leaf if leaf and leaf.size <= found.size else found

    def _has_plain_leaf(self, places: Rows) -> bool:
        return bool(self._will_do[places][:, self._sizes == 0].all(axis=0).any())

    def _labels(self, will_do: Flags, size_limit: float) -> Reals:
        """A row for each row, with a 1 at its label. The rarest labels share the last column."""
        labels, left = np.full(len(will_do), -1), np.arange(len(will_do))
        # A computed leaf must cover more rows than a plain one, to make up for its tests.
        for label in range(TUNING.most_labels):
            counts = will_do[left].sum(axis=0)
            merits = np.where(self._sizes < size_limit, counts / (1 + self._sizes / 4), 0)
            is_covered = will_do[left, merits.argmax()]
            labels[left[is_covered]], left = label, left[~is_covered]
            if not len(left):
                break
        return np.asarray(np.eye(label + 1 + bool(len(left)))[labels])


def _entropy(counts: Reals) -> Reals:
    """For each row of counts, their entropy times their sum."""
    totals = counts.sum(axis=1)
    return np.asarray(xlogy(totals, totals) - xlogy(counts, counts).sum(axis=1))


class Pruner:
    """Takes out each part of a tree that saves less than `price` for each of its tests."""

    def __init__(self, judge: Judge, visits: Visits, price: float, budget: Budget) -> None:
        self._judge, self._visits, self._price, self._budget = judge, visits, price, budget
        self.next_price = math.inf  # the least at which something more would have gone

    def pruned(self, tree: Tree, places: Rows | None = None) -> Tree:
        places = np.arange(len(self._visits.rows)) if places is None else places
        if isinstance(tree, Leaf):
            return tree
        self._budget.poll()
        holds = self._holds(tree.condition, places)
        if holds.all() or not holds.any():
            return self.pruned(tree.yes if holds.all() else tree.no, places)
        yes, no = self.pruned(tree.yes, places[holds]), self.pruned(tree.no, places[~holds])
        tree = branch(tree.condition, yes, no)
        while isinstance(tree, Branch) and (smaller := self._step(tree, places)):
            tree = smaller
        return tree

    def _holds(self, condition: Condition, places: Rows) -> Flags:
        return condition.holds(self._judge.columns, self._visits.rows[places])

    def _costs(self, tree: Tree, places: Rows) -> Reals:
        rows, weights = self._visits
        return np.minimum(regrets_of(self._judge, tree, rows[places]) * weights[places], 1e250)

    def _step(self, tree: Branch, places: Rows) -> Tree | None:
        """The best of the smaller trees that put one subtree in the place of another, or that drop
        a part of the condition. Two equal subtrees are then written once."""
        condition, holds = tree.condition, self._holds(tree.condition, places)
        yes, no = self._parts(tree.yes, places), self._parts(tree.no, places)
        options = [(side.tree, side.costs) for side in (yes, no)]
        for test, is_own, own, other in [
            (condition, holds, yes, no),
            (condition.negated(), ~holds, no, yes),
        ]:
            for n, (child, costs) in enumerate(own.children):
                assert isinstance(own.tree, Branch)
                inner, is_inner = (
                    (own.tree.condition, own.holds)
                    if n == 0
                    else (own.tree.condition.negated(), ~own.holds)
                )
                both, is_both = joined(True, [test, inner]), is_own & is_inner
                for rest, others in [(other.tree, other.costs), own.children[1 - n]]:
                    options.append((branch(both, child, rest), np.where(is_both, costs, others)))
                options.append(
                    (branch(test, child, other.tree), np.where(is_own, costs, other.costs))
                )
        for shorter in shorter_conditions(condition):
            costs = np.where(self._holds(shorter, places), yes.costs, no.costs)
            options.append((branch(shorter, tree.yes, tree.no), costs))
        now = np.where(holds, yes.costs, no.costs)
        changes = [
            (float((costs - now).sum()), tree.size - each.size, each) for each, costs in options
        ]
        changes = [change for change in changes if change[1] > 0]
        added, saved, best = min(
            changes, key=lambda change: (change[0] - self._price * change[1], -change[1])
        )
        if added <= self._price * saved:
            return best
        self.next_price = min(self.next_price, *[added / saved for added, saved, _ in changes])
        return None

    def _parts(self, tree: Tree, places: Rows) -> "_Parts":
        if isinstance(tree, Leaf):
            return _Parts(tree, self._costs(tree, places), np.zeros(0, bool), [])
        holds = self._holds(tree.condition, places)
        children = [(child, self._costs(child, places)) for child in (tree.yes, tree.no)]
        return _Parts(tree, np.where(holds, children[0][1], children[1][1]), holds, children)


class _Parts(NamedTuple):
    """A subtree and its children, each with what it would cost in every row of the parent."""

    tree: Tree
    costs: Reals
    holds: Flags
    children: list[tuple[Tree, Reals]]
