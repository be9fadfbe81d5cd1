"""Leave actions and weak arcs out of one backup, where a bound shows that this costs little.

The influence of a variable on a function is the most that a change of that variable alone can move
it. If two ways to draw the variable are a total variation t apart, the function's expectations under
them differ by at most t times that influence. For independent draws, these bounds add up.
"""

import math
from collections import Counter
from collections.abc import Callable, Sequence
from functools import cache, cached_property
from typing import Generic, NamedTuple

from planner.compiler.problem import Problem
from planner.diagrams.algebra import Algebra, F
from planner.diagrams.manager import Add, Step
from planner.model.variables import Variable


class Tuning(NamedTuple):
    weak: float = 0.15  # the total variation by which dropping arcs may change a CPT
    worthwhile: float = 0.25  # the share of the actions that must go, if that costs an error


TUNING = Tuning()

_MARGIN = 1 + 1e-9  # covers the rounding in the bounds themselves
_STEPS_FOR_A_PAIR_OF_ROWS = 30

Influence = Callable[[Variable], float]


class Pruned(NamedTuple):
    """A simpler model for one backup. Its result plus `shift` is within `error` of the true backup,
    and of the true backup under the actions that it picks."""

    actions: Sequence[int]
    steps: Sequence[Step]
    shift: float
    error: float


class _Difference(NamedTuple):
    """How an action differs from the default one."""

    reward: float  # the most that it earns beyond that one
    variations: Sequence[tuple[Variable, float]]


class Pruning(Generic[F]):
    """Compares each action with a default one, which has the CPTs that most actions share."""

    def __init__(self, problem: Problem, algebra: Algebra[F], rewards: Sequence[F]) -> None:
        self._problem, self._manager = problem, problem.manager
        self._algebra, self._rewards = algebra, rewards
        self._variation, self._coarser = cache(self._total_variation), cache(self._without_arcs)
        self._influences: dict[Variable, float] = {}  # as they were last measured

    def within(self, future: F, error: float) -> Pruned | None:
        """A model whose backup of this discounted value errs by at most `error`, if there is one."""
        known = self._influences

        @cache
        def measured(variable: Variable) -> float:
            known[variable] = self._influence(future, variable)
            return known[variable]

        def remembered(variable: Variable) -> float:
            return known[variable] if variable in known else measured(variable)

        with self._manager.everywhere():  # a changed draw may lead out of the solved states
            if self._algebra.bounds(future)[0] == -math.inf:
                return None
            # Influences tend to grow, so they are measured again only if the old ones give hope.
            return self._pruned(remembered, error) and self._pruned(measured, error)

    def _pruned(self, influence: Influence, error: float) -> Pruned | None:
        kept, loss = self._kept_actions(influence, 2 * error)
        if loss > 0 and len(kept) > (1 - TUNING.worthwhile) * len(self._problem.actions):
            kept, loss = self._kept_actions(influence, 0.0)
        coarser, drift = self._coarser_cpts(kept, influence, error - loss / 2)
        if len(kept) == len(self._problem.actions) and not coarser:
            return None
        steps: list[Step] = [
            [{v: coarser.get((v, cpt), cpt) for v, cpt in first.items()}, *later]
            for first, *later in (self._problem.actions[number].step for number in kept)
        ]
        # Pruning can only lower the result, so half of its loss is added back.
        return Pruned(kept, steps, loss / 2, loss / 2 + drift)

    def _kept_actions(self, influence: Influence, most_loss: float) -> tuple[list[int], float]:
        """The actions that may beat the default one by more than `most_loss`, and the most by which
        one of the others may."""
        kept, loss = [], 0.0
        for number in range(len(self._problem.actions)):
            gain, variations = self._differences.get(number, (math.inf, ()))
            for variable, variation in variations:
                if gain > most_loss:
                    break
                gain += _MARGIN * variation * influence(variable)
            if gain > most_loss:
                kept.append(number)
            else:
                loss = max(loss, gain)
        return kept, loss

    def _coarser_cpts(
        self, actions: Sequence[int], influence: Influence, most_drift: float
    ) -> tuple[dict[tuple[Variable, Add], Add], float]:
        """Replacements for CPTs, the cheapest first, and how far they may move an expectation."""
        draws = dict.fromkeys(x for n in actions for x in self._problem.actions[n].step[0].items())
        offers = [
            (_MARGIN * variation * influence(variable), variable, cpt, coarser)
            for variable, cpt in draws
            for variation, coarser in self._coarser(cpt)
        ]
        chosen, drift, costs = {}, 0.0, dict[Variable, float]()
        for cost, variable, cpt, coarser in sorted(offers, key=lambda offer: offer[0]):
            # An action draws the variable by only one of its CPTs, so the largest cost counts.
            if (total := drift + cost - costs.get(variable, 0.0)) <= most_drift:
                chosen[variable, cpt], costs[variable], drift = coarser, cost, total
        return chosen, drift

    def _influence(self, f: F, variable: Variable) -> float:
        (fixed,) = self._algebra.expectations([[{variable: self._manager.zero}]])(f)
        low, high = self._algebra.difference(f, fixed)
        return high - low

    @cached_property
    def _differences(self) -> dict[int, _Difference]:
        """For each action that the default one can stand in for."""
        actions, manager = self._problem.actions, self._manager
        uses = Counter(draw for action in actions for draw in action.step[0].items())

        def rarity(number: int) -> tuple[bool, int]:
            draws = actions[number].step[0].items()
            return not actions[number].legal.equals(1), sum(
                len(actions) - 2 * uses[d] for d in draws
            )

        default = actions[place := min(range(len(actions)), key=rarity)]
        differences = {}
        for number, action in enumerate(actions):
            is_covered = (action.legal * (1 - default.legal)).equals(0)
            if number == place or not is_covered or action.step[1:] != default.step[1:]:
                continue
            own, usual, variations = action.step[0], default.step[0], []
            for v in {**own, **usual}:
                if own.get(v) != usual.get(v):
                    cpts = own.get(v, manager.index(v)), usual.get(v, manager.index(v))
                    variations.append((v, self._variation(*cpts)))
            reward = self._algebra.difference(self._rewards[number], self._rewards[place])[1]
            differences[number] = _Difference(max(reward * _MARGIN, reward / _MARGIN), variations)
        return differences

    def _without_arcs(self, cpt: Add) -> list[tuple[float, Add]]:
        """CPTs with fewer and fewer parents, each with its total variation from this one. A parent
        that is dropped is fixed at its first or its last value."""
        manager, chain, current = self._manager, list[tuple[float, Add]](), cpt
        while True:
            candidates = [
                manager.expectation(current, [{parent: manager.constant(position)}])
                for parent in sorted(manager.support(current), key=manager.numbers.__getitem__)
                for position in (0, len(parent.domain) - 1)
            ]
            best = min(candidates, key=lambda each: self._variation(cpt, each), default=None)
            if best is None or self._variation(cpt, best) > TUNING.weak:
                return chain
            chain.append((self._variation(cpt, best), current := best))

    def _total_variation(self, first: Add, second: Add) -> float:
        """The largest total variation between the rows that two CPTs have in the same state."""
        manager, largest = self._manager, 0.0
        for one, other in zip(*manager.partition([first, second]).columns, strict=True):
            if one != other:
                manager.budget.tick(_STEPS_FOR_A_PAIR_OF_ROWS)
                chances = dict(manager.outcomes(other))
                excess = (max(0.0, p - chances.get(x, 0.0)) for x, p in manager.outcomes(one))
                if (largest := max(largest, math.fsum(excess))) >= 1:
                    break
        return largest
