"""Regions: small MDPs that overlap.

The state of a region is the values of its inside variables. In each step it picks an action, and
any values for the other variables of its scope, which are the parents of those inside.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from planner.compiler.tables import NotLocal
from planner.diagrams.factors import Factor, Scope, Table, entries, mean_under, product, total
from planner.diagrams.manager import Add
from planner.mdp.anytime import rewards
from planner.mdp.anytime.simulator import Simulator
from planner.mdp.anytime.structure import Structure
from planner.model.graphs import ancestors


class Tuning(NamedTuple):
    price_of_a_variable: float = 0.3  # in bits of the scope, when a region grows


TUNING = Tuning()


class Size(NamedTuple):
    """The most joint values of a region. A single variable, with its parents, may have more."""

    inside: int
    scope: int
    pairs: int  # of variables that must share a region, for each variable; more make more regions


class Region(NamedTuple):
    """One region. A row is a joint value of its scope."""

    inside: Scope
    scope: Scope  # the inside, and then the others
    digits: NDArray[np.intp]  # for each variable of the scope, its value in each row
    classes: NDArray[np.intp]  # for each action, the class of those that are alike here
    rewards: Table  # by class and row, with a last class for stopping if the model can end
    moves: NDArray[np.int32]  # likewise, the number of the next state's distribution
    chances: Table  # by distribution and next state


def region_scopes(structure: Structure, size: Size) -> list[tuple[Scope, Scope]]:
    """Insides with their scopes, which cover the strongest arcs and the terms of the reward."""
    arities, arcs = structure.arities, structure.influence + structure.influence.T

    def around(inside: Sequence[int]) -> set[int]:
        return set(inside).union(*[structure.parents[v] for v in inside])

    def fits(inside: Sequence[int]) -> bool:
        if len(inside) == 1:
            return entries(around(inside), arities) <= 8 * size.scope
        return (
            entries(inside, arities) <= size.inside
            and entries(around(inside), arities) <= size.scope
        )

    def grow(inside: list[int]) -> Scope:
        while fits(inside):
            scope, weights = around(inside), arcs[inside].sum(axis=0)
            scores = {
                v: weights[v]
                / (TUNING.price_of_a_variable + math.log2(entries(around([v]) - scope, arities)))
                for v in np.flatnonzero(weights).tolist()
                if v not in inside and fits([*inside, v])
            }
            if not scores:
                return tuple(sorted(inside))
            inside.append(max(scores, key=scores.__getitem__))
        return ()

    insides = structure.covering(arcs, size.pairs * len(arities), grow)
    found = [(inside, tuple(sorted(around(inside)))) for inside in insides]
    for scope, _ in (*structure.shared, *structure.own):
        if entries(scope, arities) <= 8 * size.scope and not any(
            set(scope) <= set(s) for _, s in found
        ):
            found.append(((), scope))
    return found


class Regions:
    """The regions, and the reward of each action that none of them holds."""

    def __init__(
        self,
        simulator: Simulator,
        structure: Structure,
        scopes: Sequence[tuple[Scope, Scope]],
        steps: int,
    ) -> None:
        self._simulator, self._structure, self._steps = simulator, structure, steps
        # An impossible choice costs this, which keeps all sums finite and the bound valid.
        self.penalty = penalty = 1e3 * (rewards.magnitude(simulator) or 1) * steps
        self.can_end = not simulator.problem.terminal.equals(0)
        self._scopes = [each for each in scopes if self._has_tables(each[0])]
        self._shared: list[list[Factor]] = [[] for _ in self._scopes]
        self._own = [[list[Factor]() for _ in simulator.own_rewards] for _ in self._scopes]
        shared = self._share_out(simulator.shared_reward, self._shared)
        own = [
            self._share_out(terms, [lists[action] for lists in self._own])
            for action, terms in enumerate(simulator.own_rewards)
        ]
        self.left_over = np.maximum(shared + np.array(own), -penalty)
        self.all = list(map(self._region, range(len(self._scopes))))

    def _has_tables(self, inside: Scope) -> bool:
        try:
            ancestors(inside, self._simulator.dynamics.parents)
        except NotLocal:
            return False
        return True

    def _share_out(self, terms: Sequence[Add], lists: Sequence[list[Factor]]) -> float:
        """Split each term evenly over the regions that see it best. Gives the rest's maximum."""
        rest = 0.0
        for f in rewards.by_scope(self._simulator, terms):
            read = set(self._structure.scope_of(f))
            fits = [(len(read & set(s)), read <= set(inside)) for inside, s in self._scopes]
            if not (best := max(fits, default=(0, False)))[0]:
                rest += f.bounds()[1]
                continue
            holders = [place for place, fit in enumerate(fits) if fit == best]
            for place in holders:
                scope, table = rewards.highest(self._simulator, f, self._scopes[place][1])
                lists[place].append(Factor(scope, np.maximum(table, -self.penalty) / len(holders)))
        return rest

    def _region(self, place: int) -> Region:
        simulator, (inside, scope) = self._simulator, self._scopes[place]
        ordered = (*inside, *[v for v in scope if v not in inside])
        axes, shape = [scope.index(v) for v in ordered], [simulator.arities[v] for v in scope]

        def column(factor: Factor) -> Table:
            return np.broadcast_to(factor.on(scope), shape).transpose(axes).ravel()

        drawn = ancestors(inside, simulator.dynamics.parents)
        terminal, shared = simulator.problem.terminal, column(total(self._shared[place]))
        shared = shared - self.penalty * column(rewards.lowest(simulator, terminal, scope))
        kinds: dict[object, int] = {}
        classes, columns, chances = [], list[Table](), []
        for number, action in enumerate(simulator.problem.actions):
            changes = {
                v: cpt for v, cpt in simulator.dynamics.changes[number].items() if v in drawn
            }
            own = self._own[place][number]
            if changes:
                own = [*own, rewards.mask(simulator, action.legal, scope, self.penalty)]
            reward = total(own)
            kind = (frozenset(changes.items()), reward.scope, reward.table.tobytes())
            classes.append(kinds.setdefault(kind, len(kinds)))
            if len(kinds) > len(columns):
                columns.append(shared + column(reward))
                chances.append(self._chances(inside, scope, axes, changes))
            simulator.spend(1e4)
        if self.can_end:
            columns.append(self.penalty * (column(rewards.highest(simulator, terminal, scope)) - 1))
            chances.append(np.zeros_like(chances[0]))
        digits = np.indices([shape[axis] for axis in axes]).reshape(len(scope), math.prod(shape))
        distinct, moves = _distinct_rows(np.concatenate(chances))
        moves = moves.reshape(len(columns), -1)
        return Region(
            inside, ordered, digits, np.array(classes), np.stack(columns), moves, distinct
        )

    def _chances(
        self, inside: Scope, scope: Scope, axes: list[int], changes: dict[int, int]
    ) -> Table:
        """A row for each joint value of the scope, and a column for each next one of the inside."""
        dynamics, arities = self._simulator.dynamics, self._simulator.arities
        joint = Factor.constant(1)
        for variable in dynamics.children_first(inside, changes):
            cpt = dynamics.cpts(variable)[changes.get(variable, 0)]
            joint = product(joint, cpt) if variable in inside else mean_under(joint, cpt, variable)
        table = joint.on((*inside, *[len(arities) + v for v in scope]))
        table = np.broadcast_to(table, [arities[v] for v in (*inside, *scope)])
        table = table.transpose([*[len(inside) + axis for axis in axes], *range(len(inside))])
        self._simulator.spend(10 * table.size + 3e4)
        return table.reshape(entries(scope, arities), -1)

    def typical_span(self) -> float:
        """The mean range of the regions' rewards, without the penalties."""
        kept = [region.rewards[region.rewards > -self.penalty / 2] for region in self.all]
        spans = [span for table in kept if table.size and (span := np.ptp(table))]
        return float(np.mean(spans)) if spans else 1.0

    def impossible_values(self) -> list[Table]:
        """For each region, by step and row, the penalty for values that cannot occur by then. The
        last step that is given stands for all further ones."""
        arities, first = self._simulator.arities, self._simulator.first
        possible = [np.ones(arity, bool) for arity in arities]
        if first.is_certain:
            possible = [np.arange(n) == x for n, x in zip(arities, first.example[0], strict=True)]
        found: list[list[Table]] = []
        while len(found) < self._steps:
            found.append([])
            following = [np.ones(arity, bool) for arity in arities]
            for region in self.all:
                digits = zip(region.scope, region.digits, strict=True)
                rows = np.ones(region.digits.shape[1], bool)
                for variable, values in digits:
                    rows &= possible[variable][values]
                found[-1].append(self.penalty * ~rows)
                counts = np.bincount(region.moves[:, rows].ravel(), None, len(region.chances))
                reached = counts @ region.chances
                each = Factor(region.inside, reached.reshape([arities[v] for v in region.inside]))
                for variable in region.inside:
                    following[variable] &= each.table.sum(each.axes_outside([variable])) > 0
            if all(map(np.array_equal, possible, following)):
                break
            possible = following
        return list(map(np.array, zip(*found, strict=True)))


def _distinct_rows(table: Table) -> tuple[Table, NDArray[np.int32]]:
    """The different rows, and which of them each row is. Sorting their hashes is many times
    quicker than sorting the rows. A row whose hash is misleading stays apart."""
    hashes = table @ np.random.default_rng(0).random(table.shape[1])
    _, firsts, which = np.unique(hashes, return_index=True, return_inverse=True)
    apart = np.flatnonzero((table[firsts[which]] != table).any(axis=1))
    which[apart] = len(firsts) + np.arange(len(apart))
    return table[np.append(firsts, apart)], which.astype(np.int32)
