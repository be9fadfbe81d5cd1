"""The best of the action values, as a sum of terms plus the largest of the actions' gains."""

import math
from collections import Counter
from collections.abc import Sequence
from functools import reduce
from typing import NamedTuple

import numpy as np

from planner.diagrams.factors import (
    ActionValues,
    Factor,
    Scope,
    entries,
    influences,
    scope_of,
    total,
)
from planner.mdp.factored.local_model import LocalModel


class Tuning(NamedTuple):
    summed_entries: int = 2**14  # an action's own terms are added up first if that is no larger
    wide_share: float = 0.6  # of its range, by which a local table may miss an action's gain
    most_wide: int = 8
    most_cases: int = 16  # of the variables on which it may depend which wide action is best


TUNING = Tuning()


class Gain(NamedTuple):
    """Bounds, on one scope, on how much more than the floor some actions are worth."""

    below: Factor
    above: Factor


class WideGain(NamedTuple):
    """The gain of an action that no local table comes close to."""

    terms: list[Factor]
    masks: list[Factor]  # minus infinity where the action is not legal, and else 0


class Maximum:
    """`sum of terms + max(0, gains, wide gains)`, which is the value of every state that has a
    legal action, and 0 in terminal states."""

    def __init__(self, model: LocalModel, q: ActionValues, most_entries: int) -> None:
        self._model, self._most_entries = model, most_entries
        self.terms = _where_alive(q.shared, q.terminal)
        self.gains: list[Gain] = []
        self.wide: list[WideGain] = []
        own = [_where_alive(terms, q.terminal) for terms in q.own]
        whole = scope_of(term for terms in own for term in terms)
        if entries(whole, model.arities) <= most_entries:
            model.spend(entries(whole, model.arities) * sum(map(len, own)), sum(map(len, own)))
            best = reduce(np.maximum, (total(terms).on(whole) for terms in own))
            self.terms.append(Factor(whole, np.maximum(best, _least_finite(best))))
        else:
            self._take_apart(own)

    def _take_apart(self, own: Sequence[list[Factor]]) -> None:
        """Write the maximum as a constant floor plus gains. The floor is a value that the best legal
        action has at least, in every state."""
        bounds = list(map(self._local_bounds, own))
        floor = max(float(gain.below.table.min()) for gain in bounds)
        if floor == -math.inf:  # no action is always legal
            floor = min(sum(_least_finite(term.table) for term in terms) for terms in own)
        self.terms.append(Factor.constant(floor))
        useful = [a for a, gain in enumerate(bounds) if gain.above.table.max() > floor]
        wide = sorted(
            filter(lambda a: _is_wide(bounds[a]), useful),
            key=lambda a: -bounds[a].above.table.max(),
        )
        wide = wide[: TUNING.most_wide]
        for terms in (own[action] for action in wide):
            masks = [term for term in terms if term.table.min() == -math.inf]
            finite = [term for term in terms if term.table.min() > -math.inf]
            self.wide.append(WideGain([*finite, Factor.constant(-floor)], masks))
        merged: dict[Scope, list[np.ndarray]] = {}
        for gain in (bounds[action] for action in useful if action not in wide):
            tables = merged.setdefault(gain.below.scope, [np.zeros(()), np.zeros(())])
            tables[:] = [
                np.maximum(t, end.table - floor) for t, end in zip(tables, gain, strict=True)
            ]
        self.gains = [Gain(Factor(s, low), Factor(s, high)) for s, (low, high) in merged.items()]

    def _local_bounds(self, terms: list[Factor]) -> Gain:
        """Bounds on a sum that read only the variables on which it depends most."""
        arities, scope = self._model.arities, scope_of(terms)
        if (size := entries(scope, arities)) <= max(TUNING.summed_entries, self._most_entries):
            self._model.spend(size * len(terms), len(terms))
            terms = [total(terms)]
            if size <= self._most_entries:
                return Gain(terms[0], terms[0])
        strengths = Counter[int]()
        for term in terms:
            self._model.spend(term.table.size * len(term.scope), len(term.scope) + 2)
            strengths.update(dict(zip(term.scope, influences(term), strict=True)))
        kept = [v for v, _ in strengths.most_common()]
        while len(kept) > 1 and entries(kept, arities) > self._most_entries:
            kept.pop()
        below, above = (
            [_extreme(pick, f, kept) for f in terms] for pick in (np.minimum, np.maximum)
        )
        return Gain(total(below), total(above))

    def cases(self) -> Scope:
        """The variables that most terms of a wide gain read, or its precondition: they tell best
        which action wins."""
        found: list[int] = []
        for terms, masks in self.wide:
            uses = Counter(v for term in terms for v in term.scope)
            common = [v for v, count in uses.most_common() if 2 * count > len(terms)]
            for variable in [*scope_of(masks), *common]:
                if entries({*found, variable}, self._model.arities) <= TUNING.most_cases:
                    found.append(variable)
        return tuple(sorted(set(found)))


def _where_alive(terms: Sequence[Factor], terminal: Factor) -> list[Factor]:
    if not terminal.table.any():
        return list(terms)
    scopes = [scope_of([term, terminal]) for term in terms]
    return [
        Factor(scope, np.where(terminal.on(scope), 0.0, term.on(scope)))
        for scope, term in zip(scopes, terms, strict=True)
    ]


def _extreme(pick: np.ufunc, term: Factor, kept: Sequence[int]) -> Factor:
    others = term.axes_outside(kept)
    return Factor(
        tuple(v for v in term.scope if v in kept), np.asarray(pick.reduce(term.table, others))
    )


def _least_finite(table: np.ndarray) -> float:
    finite = table[table > -math.inf]
    return float(finite.min()) if finite.size else 0.0


def _is_wide(gain: Gain) -> bool:
    below, above = gain.below.table, gain.above.table
    if below is above:
        return False
    is_legal = above > -math.inf
    spread = (above[is_legal] - below[is_legal]).max()
    return bool(spread >= TUNING.wide_share * (above.max() - _least_finite(below)) and spread > 0)
