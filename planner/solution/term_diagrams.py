"""Turn action values that are made of local terms into one ADD, where that is not too large.

The terms are added in the same order as for a single state, so both ways round alike.
"""

import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import reduce
from itertools import chain
from typing import NamedTuple

import numpy as np

from planner._kernel import Add, AddStore, Budget, OutOfWork
from planner.diagrams.factors import ActionValues, Factor, entries, scope_of, total
from planner.diagrams.stored import StoredDiagram
from planner.runtime.errors import InputError
from planner.solution.interfaces import NO_ACTION


class Tuning(NamedTuple):
    most_work: float = 1e7  # steps of recursion for one diagram, which take a second or two
    most_bytes: float = 2**28
    most_states: int = 2**22  # of a policy that is found in each state, and not by diagrams
    most_pairs: int = 2**27  # of state and action, likewise


TUNING = Tuning()


def value_diagram(q: ActionValues, arities: Sequence[int]) -> StoredDiagram:
    with _limited_store(arities, "value") as store:
        value = _total(store, q.shared) + _maximum([_total(store, terms) for terms in q.own])
        return _unless_terminal(store, q, value, 0.0, arities)


def policy_diagram(q: ActionValues, arities: Sequence[int]) -> StoredDiagram:
    read = scope_of(chain(*q.own))
    count = entries(read, arities)
    with _limited_store(arities, "policy") as store:
        if count <= TUNING.most_states and count * len(q.own) <= TUNING.most_pairs:
            return _unless_terminal(store, q, _total(store, [_best_actions(q)]), NO_ACTION, arities)
        advantages = [_total(store, terms) for terms in q.own]
        threshold = _maximum(advantages) - q.tie
        # Each action bids minus its number where it ties with the best, so the first one wins.
        bids = []
        for number, advantage in enumerate(advantages):
            margin = advantage - threshold
            bids.append(margin.relabel(np.where(margin.leaves() >= 0, -number, -np.inf)))
        return _unless_terminal(store, q, 0.0 - _maximum(bids), NO_ACTION, arities)


def _best_actions(q: ActionValues) -> Factor:
    """The greedy action as one table. Its diagram may be small where those of the sums are not."""
    scope = scope_of(chain(*q.own))
    threshold = reduce(np.maximum, (total(terms).on(scope) for terms in q.own)) - q.tie
    actions = np.zeros(np.shape(threshold))
    for number in reversed(range(len(q.own))):
        np.copyto(actions, number, where=total(q.own[number]).on(scope) >= threshold)
    return Factor(scope, actions)


@contextmanager
def _limited_store(arities: Sequence[int], what: str) -> Iterator[AddStore]:
    budget = Budget()
    budget.limit(math.inf, TUNING.most_bytes)
    budget.work_limit = TUNING.most_work
    try:
        yield AddStore(budget, arities, range(len(arities)))
    except (OutOfWork, MemoryError):
        raise InputError(
            f"this {what} is made of local terms, and is too large for one diagram; "
            "query, simulate and plot work without one, and export writes the terms"
        ) from None


def _total(store: AddStore, terms: Sequence[Factor]) -> Add:
    tables = (store.from_dense(term.scope, np.ravel(term.table).astype(float)) for term in terms)
    return sum(tables, store.constant(0))


def _maximum(diagrams: Sequence[Add]) -> Add:
    """The maximum is taken by halves, so that most operands stay small."""
    if len(diagrams) == 1:
        return diagrams[0]
    half = len(diagrams) // 2
    return _maximum(diagrams[:half]).maximum(_maximum(diagrams[half:]))


def _unless_terminal(
    store: AddStore, q: ActionValues, f: Add, at_terminal: float, arities: Sequence[int]
) -> StoredDiagram:
    chosen = _total(store, [q.terminal]).mix([f, store.constant(at_terminal)])
    return StoredDiagram(arities, *chosen.flatten())
