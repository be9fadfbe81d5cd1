"""Which variables matter to which, measured on sampled states, and the scopes that follow."""

import math
from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

import numpy as np

from planner.diagrams.factors import Scope, Table, entries
from planner.diagrams.manager import Add, finite_range
from planner.mdp.anytime.simulator import Simulator, States
from planner.model.graphs import ancestors


class Tuning(NamedTuple):
    sampling_work: float = 4e7  # in draws
    weight_of_any_state: float = 0.05  # beside the states that policies visit
    weight_of_two_arcs: float = 0.5
    pairs_for_a_variable: int = 3
    weight_of_covered: float = 0.15  # of a reward that an earlier pattern has


TUNING = Tuning()


class RewardTerm(NamedTuple):
    scope: Scope
    span: float


class Structure:
    """`influence[j, i]` is the chance that another value of j leads to another next value of i."""

    def __init__(self, simulator: Simulator, visited: States) -> None:
        self._simulator, self.arities = simulator, simulator.arities
        rng, count = np.random.default_rng(0), len(self.arities)
        samples = int(np.clip(TUNING.sampling_work / count**2, 16, 600))
        self.visited = visited[rng.integers(len(visited), size=samples)]
        anywhere = rng.integers(self.arities, size=self.visited.shape, dtype=np.int32)
        self.influence = self._influence(self.visited, rng)
        self.influence += TUNING.weight_of_any_state * self._influence(anywhere, rng)
        self.parents = [self._parents(variable) for variable in range(count)]
        for variable, parents in enumerate(
            self.parents
        ):  # an arc counts, even if no sample shows it
            self.influence[list(parents), variable] += 1e-4
        np.fill_diagonal(self.influence, 0)
        self.shared = self._reward_terms(simulator.shared_reward)
        self.own = self._reward_terms(f for terms in simulator.own_rewards for f in terms)

    def _influence(self, states: States, rng: np.random.Generator) -> Table:
        kernel, rows = self._simulator.kernel, []
        actions = rng.integers(len(self._simulator.own_rewards), size=len(states))
        kernel.step(usual := states.copy(), actions, 0)
        for variable, arity in enumerate(self.arities):
            other = states.copy()
            other[:, variable] += rng.integers(1, max(2, arity), len(states), np.int32)
            other[:, variable] %= arity
            kernel.step(other, actions, 0)
            rows.append((other != usual).mean(axis=0))
            self._simulator.spend(8 * other.size)
        return np.array(rows)

    def _parents(self, variable: int) -> frozenset[int]:
        count = len(self.arities)
        return frozenset(
            v - count for v in ancestors([variable], self.reads) if count <= v < 2 * count
        )

    def reads(self, number: int) -> set[int]:
        """What any of the CPTs of a variable of the step reads."""
        tables, (_, cpts) = (
            self._simulator.tables,
            self._simulator.dynamics.variants.get(number, (0, [])),
        )
        return {tables.of_step[v] for cpt in cpts for v in tables.manager.support(cpt)}

    def scope_of(self, f: Add) -> Scope:
        tables = self._simulator.tables
        return tuple(sorted(map(tables.of_state.__getitem__, tables.manager.support(f))))

    def _reward_terms(self, terms: Iterable[Add]) -> list[RewardTerm]:
        """One for each scope, the largest first."""
        spans: dict[Scope, float] = {}
        for f in dict.fromkeys(terms):
            (low, high), scope = finite_range(f), self.scope_of(f)
            spans[scope] = max(spans.get(scope, 0), high - low)
        found = [RewardTerm(scope, span) for scope, span in spans.items() if scope]
        return sorted(found, key=lambda term: -term.span)

    def strengths(self) -> Table:
        """How much each two variables interact: by an arc, by two arcs, or in a reward."""
        arcs = self.influence + self.influence.T
        found: Table = arcs + TUNING.weight_of_two_arcs * (arcs @ arcs)
        for scope, _ in (
            *self.shared,
            *self.own,
            (self.scope_of(self._simulator.problem.terminal), 0),
        ):
            found[np.ix_(scope, scope)] += 1 / max(1, len(scope) - 1)
        np.fill_diagonal(found, 0)
        return found

    def covering(
        self, strengths: Table, most_pairs: int, grow: Callable[[list[int]], Scope]
    ) -> list[Scope]:
        """Scopes that hold the strongest pairs, and every variable, where `grow` finds room."""
        count, found = len(self.arities), list[Scope]()
        is_covered = np.zeros((count, count), bool)
        places = np.argsort(-np.triu(strengths), axis=None, kind="stable")[:most_pairs]
        pairs = [
            [int(i), int(j)]
            for i, j in zip(*np.divmod(places, count), strict=True)
            if i < j and strengths[i, j]
        ]
        for seed in [*pairs, *[[variable] for variable in range(count)]]:
            if not is_covered[seed[0], seed[-1]] and (scope := grow(seed)):
                is_covered[np.ix_(scope, scope)] = True
                found.append(scope)
        return found

    def grown(self, seed: Sequence[int], strengths: Table, size: int) -> Scope:
        """The seed, with the variables that interact most with it, up to this many entries."""
        scope, arities = list(seed), np.array(self.arities)
        while True:
            scores = strengths[scope].sum(axis=0) * (arities * entries(scope, self.arities) <= size)
            scores[scope] = 0
            if not scores.any():
                return tuple(sorted(scope))
            scope.append(int(scores.argmax()))

    def tuples(self, size: int) -> list[Scope]:
        """The scopes with which learning starts."""
        strengths = self.strengths()

        def grow(seed: list[int]) -> Scope:
            is_small = len(seed) == 1 or entries(seed, self.arities) <= 32 * size
            return self.grown(seed, strengths, size) if is_small else ()

        return self.covering(strengths, TUNING.pairs_for_a_variable * len(self.arities), grow)

    def patterns(self, size: int, is_usable: Sequence[bool]) -> list[Scope]:
        """Large scopes that hold the terms of the reward, and what those depend on most."""
        if math.prod(self.arities) <= size and all(is_usable):
            return [tuple(v for v, arity in enumerate(self.arities) if arity > 1)]
        terms = self.shared or self.own
        worth = np.zeros(len(self.arities))
        for scope, span in (*self.shared, *self.own):
            worth[list(scope)] += span / len(scope)
        # A variable matters by the rewards that it reaches, and by how often it varies at all.
        varies = (self.visited != self.visited[0]).any(axis=0) + 0.05
        importance = worth
        for _ in range(3):
            importance = worth + 0.5 * self.influence @ importance
        pulls = varies[:, None] * self.influence * importance
        found, uncovered = list[Scope](), dict.fromkeys(terms)
        for seed in sorted(terms, key=lambda term: -term.span * varies[list(term.scope)].max()):
            if seed in uncovered:
                found.append(self._pattern(seed, pulls, uncovered, size, np.array(is_usable)))
                held = [term for term in uncovered if set(term.scope) <= set(found[-1])]
                uncovered = {term: None for term in uncovered if term not in (seed, *held)}
        return list(dict.fromkeys(found)) or [()]

    def _pattern(
        self,
        seed: RewardTerm,
        pulls: Table,
        uncovered: Iterable[RewardTerm],
        size: int,
        is_free: np.ndarray,
    ) -> Scope:
        weights = np.full(len(self.arities), TUNING.weight_of_covered)
        for term in uncovered:
            weights[list(term.scope)] = 1
        scope: list[int] = []
        while True:
            scores = (pulls[:, scope].sum(axis=1) + pulls[scope].sum(axis=0)) * weights
            for term in self.shared:
                missing = [v for v in term.scope if v not in scope]
                if len(missing) < len(term.scope):
                    scores[missing] += weights[missing] * term.span / max(1, len(missing))
            scores[list(seed.scope)] = math.inf
            fits = is_free & (np.array(self.arities) <= size // entries(scope, self.arities))
            if not (scores := np.where(fits, scores, 0)).any():
                return tuple(sorted(scope))
            scope.append(best := int(scores.argmax()))
            is_free[best] = False
