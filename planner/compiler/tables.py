"""Parts of a compiled model as small dense tables, and what its actions have in common."""

import math
from collections import Counter
from collections.abc import Mapping, Sequence
from itertools import compress
from typing import NamedTuple

import numpy as np

from planner.compiler.network import Network
from planner.compiler.problem import Problem
from planner.diagrams.factors import Factor, Scope, entries, scope_of
from planner.diagrams.manager import Add
from planner.model.graphs import ancestors
from planner.model.variables import Variable
from planner.runtime.errors import TooLarge, listing


class Tuning(NamedTuple):
    most_entries: int = 2**22  # of any one table


TUNING = Tuning()


class NotLocal(TooLarge):
    """Some part of the model reads too many variables to be a table."""

    def __init__(self, part: str, variables: Sequence[Variable]) -> None:
        super().__init__(
            f"the factored method needs small tables, but {part} reads "
            f"{listing((v.name for v in variables), 6)}; leave out --approx-method"
        )


class Tables:
    """Turns the ADDs of a problem into factors.

    With n state variables, the factors of a function of the state number them from 0. In a CPT,
    those numbers stand for the next values, n to 2n - 1 for the current ones, and the intermediate
    variables follow.
    """

    def __init__(self, problem: Problem) -> None:
        model, self.manager = problem.model, problem.manager
        self.count = len(model.states)
        self.variables = [*[s.primed for s in model.states], *model.states, *model.intermediates]
        self.arities = [len(variable.domain) for variable in self.variables]
        self.of_step = {variable: number for number, variable in enumerate(self.variables)}
        self.of_state = {state: number for number, state in enumerate(model.states)}
        self._order: Sequence[int] | None = None
        self._levels: dict[Variable, int] = {}

    @property
    def levels(self) -> dict[Variable, int]:
        """The manager's order, which value iteration may change between two steps."""
        if (order := self.manager.store.order) != self._order:
            self._order, self._levels = order, {v: n for n, v in enumerate(self.manager.order)}
        return self._levels

    def factor(self, f: Add, name: str, numbers: Mapping[Variable, int] | None = None) -> Factor:
        numbers = numbers or self.of_state
        axes = sorted(self.manager.support(f), key=self.levels.__getitem__)
        scope = [numbers[axis] for axis in axes]
        self.check_size(scope, name, axes)
        table = self.manager.dense_sum([f], axes).reshape([self.arities[v] for v in scope])
        return _in_order(scope, table)

    def cpt(self, variable: Variable, rows: Add, numbers: Mapping[Variable, int]) -> Factor:
        """The probability of each value of the variable, given its parents."""
        leaves, name = rows.leaves(), f"the distribution of {variable.name}"
        which = self.factor(rows.relabel(np.arange(len(leaves), dtype=float)), name, numbers)
        scope = [*which.scope, numbers[variable]]
        self.check_size(scope, name, [v for v in numbers if numbers[v] in which.scope])
        chances = np.zeros((len(leaves), len(variable.domain)))
        for row, leaf in zip(chances, leaves, strict=True):
            positions, probabilities = zip(*self.manager.outcomes(leaf), strict=True)
            row[list(positions)] = probabilities
        return _in_order(scope, chances[which.table.astype(int)])

    def check_size(self, scope: Sequence[int], name: str, read: Sequence[Variable]) -> None:
        if entries(scope, self.arities) > TUNING.most_entries:
            raise NotLocal(name, read)

    def diagram(self, factor: Factor) -> Add:
        """A factor over the state as an ADD."""
        states = [self.variables[self.count + v] for v in factor.scope]
        axes = sorted(range(len(states)), key=lambda axis: self.levels[states[axis]])
        table = factor.table.transpose(axes).ravel()
        return self.manager.from_dense(table, [states[axis] for axis in axes])


class Dynamics:
    """Several networks over the same variables, as the first one and each one's changes to it.
    A CPT becomes a table only when it is needed."""

    def __init__(
        self, tables: Tables, networks: Sequence[Network], numbers: Mapping[Variable, int]
    ) -> None:
        self._tables, self._numbers = tables, numbers
        self._made: dict[int, list[Factor]] = {}
        self._roots: dict[int, set[int]] = {}
        self.usual = usual = _most_typical(networks)
        # For each variable that is drawn, its usual CPT and then its others.
        self.variants = {numbers[v]: (v, [usual.table(v)]) for v in usual.cpds}
        self.changes: list[dict[int, int]] = []  # for each network, variable -> place in `cpts`
        for network in networks:
            self.changes.append(changes := {})
            for variable, (expression, _) in network.cpds.items():
                if expression is not usual.cpds[variable].expression:
                    rows, (_, known) = network.table(variable), self.variants[numbers[variable]]
                    place = next((i for i, f in enumerate(known) if f.same_as(rows)), len(known))
                    known[place : place + 1] = [rows]
                    if place:
                        changes[numbers[variable]] = place
        self.most_changes = max(map(len, self.changes))

    def cpts(self, number: int) -> Sequence[Factor]:
        """The usual CPT of a variable, and then its others. A variable that is not drawn has none."""
        if number not in self._made:
            cpts = []
            if number in self.variants:
                variable, variants = self.variants[number]
                cpts = [self._tables.cpt(variable, f, self._numbers) for f in variants]
                scope, name = scope_of(cpts), f"{variable.name}, under one action or another,"
                if len(cpts) > 1:
                    read = [v for v, place in self._numbers.items() if place in scope]
                    self._tables.check_size(scope, name, read)
            self._made[number] = cpts
        return self._made[number]

    def parents(self, number: int) -> list[int]:
        """What any of a variable's CPTs reads."""
        return [v for v in scope_of(self.cpts(number)) if v != number]

    def children_first(self, scope: Scope, changes: Mapping[int, int]) -> list[int]:
        """The variables of the scope and their ancestors that are drawn."""
        placed: dict[int, None] = {}
        waiting = [(v, False) for v in scope]
        while waiting:
            variable, has_parents_placed = waiting.pop()
            if has_parents_placed:
                placed[variable] = None
            elif variable not in placed and (cpts := self.cpts(variable)):
                parents = cpts[changes.get(variable, 0)].scope
                waiting += [(variable, True), *[(v, False) for v in parents if v != variable]]
        return list(placed)[::-1]

    def roots(self, number: int) -> set[int]:
        """The ancestors of a variable that are not drawn."""
        if number not in self._roots:
            self._roots[number] = {v for v in ancestors([number], self.parents) if not self.cpts(v)}
        return self._roots[number]


def split_rewards(problem: Problem) -> tuple[list[Add], list[list[Add]]]:
    """The terms of the reward that the actions share, and each one's own. A term that most actions
    have counts as shared, and the other actions take it back."""
    counts = Counter(term for action in problem.actions for term in set(action.reward))
    is_usual = [
        2 * n > len(problem.actions) and f.bounds()[0] > -math.inf for f, n in counts.items()
    ]
    usual = {term: 0 - term for term in compress(counts, is_usual)}
    own = []
    for action in problem.actions:
        terms = Counter(action.reward)
        terms.subtract(usual.keys())
        own.append([*terms.elements(), *[usual[term] for term, n in terms.items() if n < 0]])
    return [*problem.shared_reward, *usual], own


def _most_typical(networks: Sequence[Network]) -> Network:
    """The network that shares most of its distributions with a sample of the others."""
    sample = networks[:: 1 + len(networks) // 16]
    counts = Counter(located.expression for each in sample for located in each.cpds.values())
    return max(sample, key=lambda each: sum(counts[e] for e, _ in each.cpds.values()))


def _in_order(scope: Sequence[int], table: np.ndarray) -> Factor:
    axes = sorted(range(len(scope)), key=scope.__getitem__)
    return Factor(tuple(sorted(scope)), np.asarray(table.transpose(axes), order="C"))
