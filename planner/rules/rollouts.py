"""Find a small tree that gives every row a leaf that will do, by rollouts of two greedy methods.

One method splits by entropy. The other peels off the rows of one leaf under a compound condition,
which spares the subtrees that a plain tree would repeat. A set of rows is the bits of an integer.
"""

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple, TypeAlias

from planner.diagrams.manager import Budget
from planner.rules.trees import Condition, Leaf, Tree, branch, joined

_MOST_LABELS = 8
_SIZE_EXPONENT = 0.7  # a test's gain is divided by this power of its size


class Split(NamedTuple):
    rows: int  # where the condition holds
    size: int
    condition: Callable[[], Condition]  # few splits are ever written

    def negated(self, rows: int) -> "Split":
        return Split(rows & ~self.rows, self.size, lambda: self.condition().negated())


class Effort(NamedTuple):
    splits: int  # that are tried at each node
    peels: int
    has_peeling_rollouts: bool


_Method: TypeAlias = Callable[[int, list[Split], list[tuple[int, Leaf]]], Split | None]
_Plan: TypeAlias = tuple[float, Split | Leaf | None]


class Rollouts:
    def __init__(self, leaves: Sequence[tuple[int, Leaf]], effort: Effort, budget: Budget) -> None:
        """Each leaf comes with the rows for which it will do."""
        self._leaves = sorted(leaves, key=lambda pair: pair[1].size)
        self._effort, self._budget = effort, budget
        count = max(rows.bit_length() for rows, _ in leaves)
        self._entropies = [n * math.log(n or 1) for n in range(count + 1)]
        self._greedy: Sequence[_Method] = [self._split, self._peel][
            : 1 + effort.has_peeling_rollouts
        ]
        self._plans: dict[tuple[int, _Method], _Plan] = {}

    def tree(self, rows: int, tests: list[Split]) -> Tree | None:
        """None if these tests cannot tell apart two rows that need different leaves."""
        if self._size(rows, tests, self._best_rollout) == math.inf:
            return None
        step = self._plans[rows, self._best_rollout][1]
        if not isinstance(step, Split):
            return step
        yes, no = self.tree(step.rows, tests), self.tree(rows & ~step.rows, tests)
        return branch(step.condition(), yes, no) if yes and no else None

    def _size(self, rows: int, tests: list[Split], method: _Method) -> float:
        """The size of the tree that this method makes."""
        if (known := self._plans.get((rows, method))) is not None:
            return known[0]
        leaf = next((leaf for covered, leaf in self._leaves if covered & rows == rows), None)
        plan: _Plan = (leaf.size if leaf else math.inf), leaf
        if plan[0] > 1 and (tests := _distinct(rows, tests)):
            self._budget.poll()
            leaves = [
                (own, x)
                for covered, x in self._leaves
                if x.size < plan[0] and (own := covered & rows)
            ]
            if split := method(rows, tests, leaves):
                size = split.size + self._size(split.rows, tests, method)
                size += self._size(rows & ~split.rows, tests, method)
                plan = (size, split) if size < plan[0] else plan
        self._plans[rows, method] = plan
        return plan[0]

    def _best_rollout(self, rows: int, tests: list[Split], leaves: list[tuple[int, Leaf]]) -> Split:
        def size(split: Split) -> float:
            sides = split.rows, rows & ~split.rows
            return split.size + sum(
                min(self._size(x, tests, m) for m in self._greedy) for x in sides
            )

        splits, peels, _ = self._effort
        ranked = self._by_entropy(rows, tests, leaves)[:splits]
        return min([*ranked, *_peels(rows, tests, leaves, peels)[:peels]], key=size)

    def _split(self, rows: int, tests: list[Split], leaves: list[tuple[int, Leaf]]) -> Split:
        return self._by_entropy(rows, tests, leaves)[0]

    def _peel(self, rows: int, tests: list[Split], leaves: list[tuple[int, Leaf]]) -> Split:
        return (_peels(rows, tests, leaves, 3) or self._by_entropy(rows, tests, leaves))[0]

    def _by_entropy(
        self, rows: int, tests: list[Split], leaves: list[tuple[int, Leaf]]
    ) -> list[Split]:
        """A row's label is the leaf that will do for it, and for the most others."""
        labels, left, entropies = list[tuple[int, int]](), rows, self._entropies
        while left:
            own = left
            if leaves and len(labels) < _MOST_LABELS:
                own &= max(leaves, key=lambda x: (x[0] & left).bit_count() / (1 + x[1].size))[0]
            labels.append((own or left, (own or left).bit_count()))
            left &= ~labels[-1][0]
        count = rows.bit_count()
        whole = entropies[count] - sum(entropies[n] for _, n in labels)

        def merit(test: Split) -> float:
            gain, inside, holds = whole + 1e-6, 0, test.rows
            for label, size in labels:
                inside += (n := (label & holds).bit_count())
                gain += entropies[n] + entropies[size - n]
            return float(
                (gain - entropies[inside] - entropies[count - inside]) / test.size**_SIZE_EXPONENT
            )

        return sorted(tests, key=merit, reverse=True)


def _distinct(rows: int, tests: list[Split]) -> list[Split]:
    """One test for each way to split these rows."""
    found: dict[int, Split] = {}
    for holds, size, condition in tests:
        if 0 != (own := holds & rows) != rows and own not in found and own ^ rows not in found:
            found[own] = Split(own, size, condition)
    return list(found.values())


def _peels(
    rows: int, tests: list[Split], leaves: list[tuple[int, Leaf]], count: int
) -> list[Split]:
    """Conditions under which one of the widest leaves will do, by the rows that each test covers."""
    literals, found = [*tests, *[test.negated(rows) for test in tests]], []
    widest = sorted(leaves, key=lambda x: x[0].bit_count() / (1 + x[1].size), reverse=True)
    for covered, leaf in widest[:count]:
        parts = _conjunction(rows, covered, literals)
        while parts:
            split = _joined(True, parts)
            found.append((rate := split.rows.bit_count() / (split.size + leaf.size), split))
            parts = _widened(rows, covered, parts, literals, rate / 2)
    return [split for _, split in sorted(found, key=lambda pair: pair[0], reverse=True)]


def _conjunction(rows: int, covered: int, literals: list[Split]) -> list[Split]:
    """Add the test of the highest gain until only covered rows pass, as in FOIL (Quinlan 1990)."""
    parts, passing = list[Split](), rows
    while passing & ~covered:
        good, best, most = passing & covered, None, -math.inf
        purity = good.bit_count() / passing.bit_count()
        for literal in literals:
            if (count := (good & literal.rows).bit_count()) and (
                own := passing & literal.rows
            ) != passing:
                gain = count * math.log(count / own.bit_count() / purity) / literal.size
                best, most = (literal, gain) if gain > most else (best, most)
        if not best:
            return []
        parts.append(best)
        passing &= best.rows
    for part in parts[:-1]:
        if not _without(rows, parts, part) & ~covered:
            parts.remove(part)
    return parts


def _widened(
    rows: int, covered: int, parts: list[Split], literals: list[Split], least: float
) -> list[Split]:
    """The parts with an `or` in one of them, if that adds so many rows for each test. Else none."""
    best: list[Split] = []
    for part in parts if len(parts) > 1 else ():
        excluded = _without(rows, parts, part) & ~part.rows
        wrong = excluded & ~covered
        for literal in literals:
            if (
                not literal.rows & wrong
                and (rate := (literal.rows & excluded).bit_count() / literal.size) > least
            ):
                least, best = (
                    rate,
                    [_joined(False, [x, literal]) if x is part else x for x in parts],
                )
    return best


def _without(rows: int, parts: list[Split], skipped: Split) -> int:
    for part in parts:
        rows &= rows if part is skipped else part.rows
    return rows


def _joined(is_and: bool, parts: list[Split]) -> Split:
    rows = parts[0].rows
    for part in parts:
        rows = rows & part.rows if is_and else rows | part.rows
    return Split(
        rows, sum(x.size for x in parts), lambda: joined(is_and, [x.condition() for x in parts])
    )
