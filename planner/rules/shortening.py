"""Replace the subtrees of a long rule by smaller ones that are no worse in any row that it reaches."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from planner.diagrams.manager import Budget
from planner.rules.candidates import Candidates
from planner.rules.judges import Visits, regrets_of
from planner.rules.rollouts import Effort, Rollouts, Split
from planner.rules.splits import Bins
from planner.rules.trees import Branch, Condition, Flags, Junction, Rows, Test, Tree, branch


class Tuning(NamedTuple):
    most_rows: int = 8192  # of a subtree, once those that its tests cannot tell apart are merged
    most_entries: int = 2**23  # rows times leaves, before that
    most_tests: int = 48  # that differ, in a subtree
    # The effort for a rule of up to each size. A larger one is left as it is.
    efforts: tuple[tuple[int, Effort], ...] = (
        (150, Effort(8, 6, True)),
        (700, Effort(4, 4, True)),
        (2500, Effort(4, 3, False)),
        (10_000, Effort(2, 1, False)),
    )


TUNING = Tuning()


def shortened(
    candidates: Candidates, tree: Tree, visits: Visits, harmless: float, budget: Budget
) -> Tree:
    """A row may also get another leaf if that costs no more than is `harmless`."""
    judge = candidates.judge
    effort = next((effort for size, effort in TUNING.efforts if tree.size <= size), None)

    def of(tree: Tree, places: Rows) -> Tree:
        if not (effort and isinstance(tree, Branch) and tree.size > 2 and len(places)):
            return tree
        rows, tests = visits.rows[places], list(dict.fromkeys(_tests_in(tree)))
        if (
            len(tests) <= TUNING.most_tests
            and len(rows) * len(candidates.leaves) <= TUNING.most_entries
        ):
            tolerated = np.maximum(regrets_of(judge, tree, rows), harmless / visits.weights[places])
            will_do = candidates.regrets(rows) <= tolerated[:, None]
            if found := _rebuilt(candidates, tests, rows, will_do, effort, budget):
                return found if found.size < tree.size else tree
        holds = tree.condition.holds(judge.columns, rows)
        return branch(tree.condition, of(tree.yes, places[holds]), of(tree.no, places[~holds]))

    return of(tree, np.arange(len(visits.rows)))


def _tests_in(part: Tree | Condition) -> Iterator[Test]:
    waiting = [part]
    while waiting:
        match part := waiting.pop():
            case Test():
                yield part if part.is_below else part.negated()
            case Junction():
                waiting += part.parts
            case Branch():
                waiting += [part.condition, part.yes, part.no]


def _rebuilt(
    candidates: Candidates,
    tests: list[Test],
    rows: Rows,
    will_do: Flags,
    effort: Effort,
    budget: Budget,
) -> Tree | None:
    """Beside the subtree's own tests, a few rows also get the plainest other ones."""
    columns = candidates.judge.columns
    if len(rows) <= TUNING.most_rows:
        splits = Bins(candidates.tests, columns, rows).splits(
            np.arange(len(rows)), np.zeros((len(rows), 1))
        )
        owners = splits.bins.owners[splits.lows]
        plainest = np.argsort(np.bincount(owners)[owners] * splits.sizes, kind="stable")
        tests = list(
            dict.fromkeys([*tests, *map(splits.test, plainest[: TUNING.most_tests - len(tests)])])
        )
    tests.sort(key=lambda test: (test.size, len(test.quantity.terms)))
    holds = np.array([test.holds(columns, rows) for test in tests])
    keys = sum(
        (row.astype(np.int64) << n for n, row in enumerate(holds)), np.zeros(len(rows), np.int64)
    )
    order = np.argsort(keys, kind="stable")
    starts = np.unique(keys[order], return_index=True)[1]
    if len(starts) > TUNING.most_rows:
        return None
    merged = np.logical_and.reduceat(will_do[order], starts)
    leaves = [
        (_bits(own), leaf)
        for own, leaf in zip(merged.T, candidates.leaves, strict=True)
        if own.any()
    ]
    if not merged.any(axis=1).all():
        return None
    splits_of_rows = [
        _split(test, own[order[starts]]) for test, own in zip(tests, holds, strict=True)
    ]
    return Rollouts(leaves, effort, budget).tree(2 ** len(starts) - 1, splits_of_rows)


def _split(test: Test, holds: Flags) -> Split:
    return Split(_bits(holds), test.size, lambda: test)


def _bits(flags: Flags) -> int:
    return int.from_bytes(np.packbits(flags, bitorder="little").tobytes(), "little")
