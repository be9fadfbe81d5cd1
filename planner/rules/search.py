"""Search for short rules, and keep the best one of each size."""

import bisect
import math
from collections.abc import Callable, Iterator
from functools import partial
from typing import NamedTuple, TypeAlias

import numpy as np

from planner.diagrams.manager import Budget
from planner.rules.candidates import Candidates
from planner.rules.growing import Sample, sample_for
from planner.rules.judges import Assessment, Judge, Visits, mixture, regrets_of, thinned
from planner.rules.long_rules import Pruner, harmless_cost, mended
from planner.rules.names import Names
from planner.rules.shortening import shortened
from planner.rules.trees import Branch, Leaf, Rows, Tree, with_leaves


class Tuning(NamedTuple):
    short: int = 12  # the size up to which rules grow test by test, before a long one is sought
    medium: int = 30  # and up to which they go on if the long one is not much longer
    most_size: int = 20_000
    new_rows: int = 30_000  # that one round of mending takes in
    rounds: int = 40  # of mending, or a tenth of that where assessments are dear
    prunings: int = 12


TUNING = Tuning()


Found: TypeAlias = tuple[Tree, float]
"""A rule with its assessed loss."""


class Search:
    """Every rule that is assessed on the way is a candidate for the result."""

    def __init__(self, names: Names, judge: Judge, budget: Budget, is_plain: bool = False) -> None:
        self._judge, self._budget = judge, budget
        self._best: dict[int, tuple[float, Tree]] = {}  # the least loss of each size
        self._short: Iterator[Tree] = iter(())
        if len(judge.best_visits.rows):
            self._candidates = Candidates(names, judge, is_plain)
            self._short = self._short_rules()
        else:  # no decision is ever made
            self._best[0] = 0.0, Leaf.constant(names.any_decision, 0)

    def within(self, allowed: float, is_within: Callable[[Tree, float], bool]) -> Found | None:
        """The shortest rule that is found to lose no more than is allowed. `is_within` has the last
        word on a rule and its assessed loss."""
        shortest = partial(self.shortest, is_within)
        aim = max(self._judge.precision, allowed * self._judge.aim)
        self.grow(TUNING.short, aim)
        self.take_back(shortest(), aim)
        if (found := shortest()) and (found[0].size <= 2 or not self._judge.is_exact):
            return found
        self.seek_long_rule(aim)
        if (found := shortest()) and TUNING.short < found[0].size <= 1.5 * TUNING.medium:
            self.grow(min(TUNING.medium, found[0].size - 1), aim)
        self.take_back(shortest(), aim)
        return shortest()

    def survey(self) -> None:
        """Seek the best rule of each small size. Where no single test helps, as with an action that
        is rarely right, longer rules are grown and then taken apart."""
        self.grow(TUNING.short, self._judge.precision)
        for share in (0.1, 0.4, 0.7) if self._judge.is_exact and self.frontier() else ():
            tree, loss = max(
                self.frontier(), key=lambda x: x[0].size * (x[0].size <= 2 * TUNING.short)
            )
            if loss <= self._judge.precision or 2 * tree.size > TUNING.short:
                return
            self.seek_long_rule(share * loss)
            self.take_back(
                next((x for x in self.frontier() if x[1] <= share * loss), None), math.inf
            )

    def shortest(self, is_within: Callable[[Tree, float], bool]) -> Found | None:
        """The shortest of the rules so far that passes this check."""
        frontier = self.frontier()
        place = bisect.bisect_left(frontier, True, key=lambda found: is_within(*found))
        return frontier[place] if place < len(frontier) else None

    def grow(self, size: int, aim: float) -> None:
        """Add tests until the rule has this size, or loses no more than `aim`."""
        while not any(loss <= aim and n <= size for n, (loss, _) in self._best.items()):
            if (tree := next(self._short, None)) is None or tree.size >= size:
                return

    def frontier(self) -> list[Found]:
        """The rules that lose less than every shorter one."""
        kept: list[Found] = []
        for _, (loss, tree) in sorted(self._best.items()):
            if not kept or (
                kept[-1][1] > self._judge.precision and loss < kept[-1][1] * (1 - 1e-9)
            ):
                kept.append((tree, loss))
        return kept

    def seek_long_rule(self, allowed: float) -> None:
        """The second tree is grown on the visits of the first, which has settled the ties."""
        visits, trees = self._judge.best_visits, []
        for _ in range(1 + self._judge.is_exact):
            if not (done := self._completed(self._judge.choices[0], visits, allowed)):
                break
            trees.append(done)
            if np.array_equal(visits.rows, (visits := done[1]).rows):
                break
        if not trees:
            return
        tree, visits = self._pruned(*min(trees, key=lambda pair: pair[0].size), allowed)
        harmless = self._judge.precision / 2 / len(visits.rows)
        shorter = shortened(self._candidates, tree, visits, harmless, self._budget)
        if shorter.size < tree.size and (done := self._made_good(shorter, allowed)):
            self._pruned(*done, allowed)

    def _assessed(self, tree: Tree) -> Assessment:
        self._budget.poll()
        found = self._judge.assess(tree)
        if found.loss < self._best.get(tree.size, (math.inf,))[0]:
            self._best[tree.size] = found.loss, tree
        return found

    def _short_rules(self) -> Iterator[Tree]:
        candidates, is_exact = self._candidates, self._judge.is_exact
        earlier = self._judge.best_visits
        tree: Tree = Sample(candidates, earlier, None, earlier.rows).best_leaf()
        now, seen = self._assessed(tree), {tree}
        for _ in range(1 + 2 * TUNING.medium):
            yield tree
            better = sample_for(candidates, tree, now.visits, earlier, 0.3).extended(tree)
            if not (better := [each for each in better if each not in seen]):
                return
            earlier = mixture((0.5, earlier), (0.5, now.visits))
            rivals = [t for t in better[: 1 + 2 * is_exact] if t.size <= better[0].size]
            tree, now = self._best_of(rivals, earlier)
            seen.update([*rivals, tree])

    def _best_of(self, rivals: list[Tree], earlier: Visits) -> tuple[Tree, Assessment]:
        """A new rule visits other states than the old one, so the best is then fitted to those."""
        now, tree = min(((self._assessed(t), t) for t in rivals), key=lambda pair: pair[0].loss)
        for share in (0.5, 0.9) if self._judge.is_exact else ():
            refitted = sample_for(self._candidates, tree, now.visits, earlier, share).refitted(tree)
            if refitted != tree and (then := self._assessed(refitted)).loss <= now.loss:
                tree, now = refitted, then
        return tree, now

    def take_back(self, found: Found | None, aim: float) -> None:
        """Drop tests from a rule one by one, until it loses more than `aim`. A test that came early
        may be needless once the later ones are there."""
        if not (found and self._judge.is_exact and 1 < found[0].size <= 2 * TUNING.short):
            return
        tree, now = found[0], self._assessed(found[0])
        while now.loss <= aim and isinstance(tree, Branch) and tree.size > 1:
            sample = sample_for(self._candidates, tree, now.visits, now.visits, 0.5)
            tree, now = self._best_of(sample.reduced(tree)[:3], now.visits)

    def _completed(self, tree: Tree, visits: Visits, allowed: float) -> tuple[Tree, Visits] | None:
        """Mend the tree in the rows that it reaches, until it loses no more than is allowed."""
        judge = self._judge
        harmless, weights = harmless_cost(judge, visits, allowed), np.zeros(0)
        known = thinned(visits, visits.weights, TUNING.new_rows).rows
        for _ in range(TUNING.rounds if judge.is_exact else TUNING.rounds // 10):
            weights = np.pad(weights, (0, len(judge.regrets) - len(weights)))
            weights[visits.rows] = np.maximum(weights[visits.rows], visits.weights)
            before, examples = tree, Visits(known, weights[known])
            tree = mended(self._candidates, tree, examples, harmless, self._budget)
            if tree.size > TUNING.most_size:
                break
            loss, visits = self._assessed(tree)
            if loss <= allowed:
                return tree, visits
            costs = visits.weights * regrets_of(judge, tree, visits.rows)
            if tree is before or costs.max() <= harmless:
                harmless = min(harmless, costs.max()) / 4
            costliest = np.argsort(-costs, kind="stable")[: TUNING.new_rows]
            known = np.union1d(known, visits.rows[costliest])
        return None

    def _made_good(self, tree: Tree, allowed: float) -> tuple[Tree, Visits] | None:
        """A changed tree may reach other rows, in which it has to be mended."""
        loss, visits = self._assessed(tree)
        return (tree, visits) if loss <= allowed else self._completed(tree, visits, allowed)

    def _pruned(self, tree: Tree, visits: Visits, allowed: float) -> tuple[Tree, Visits]:
        """Raise the price of a test until the loss is spent, in smaller steps after each excess."""
        safe, factor = allowed / (64 * tree.size + 1), 4.0
        for _ in range(TUNING.prunings if self._judge.is_exact else 1):
            pruner = Pruner(self._judge, visits, safe * factor, self._budget)
            if (smaller := pruner.pruned(tree)).size == tree.size:
                if pruner.next_price > allowed:
                    break
                safe = max(safe * factor, pruner.next_price / factor * 1.01)
            elif (done := self._made_good(smaller, allowed)) and done[0].size < tree.size:
                tree, visits = done
                safe *= factor if tree is smaller else 1
            elif (factor := math.sqrt(factor)) < 1.1 or allowed <= self._judge.precision:
                break
        return tree, visits

    def tidied(self, tree: Tree) -> Tree:
        """Leave out each `min` and `max` that changes nothing in the rows that the rule reaches."""
        columns = self._judge.columns

        def plainest(leaf: Leaf, rows: Rows) -> Leaf:
            own = leaf.of(columns, rows)
            same = (x for x in leaf.plainer() if np.array_equal(x.of(columns, rows), own))
            return plainest(other, rows) if (other := next(same, None)) else leaf

        return with_leaves(tree, columns, self._judge.assess(tree).visits.rows, plainest)
