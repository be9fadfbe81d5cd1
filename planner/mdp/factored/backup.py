"""The action values that follow from a sum of local terms (Koller and Parr 1999).

The expectation of a term reads only the parents of its variables. An action changes it only if it
changes one of the CPTs behind it, so most of the work is shared by all actions.
"""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from planner.diagrams.factors import ActionValues, Factor, Scope, entries, mean_under, total
from planner.mdp.factored.local_model import LocalModel


class _Route(NamedTuple):
    """How the terms with one scope are carried back through the network of some actions."""

    actions: Sequence[int]  # none for the usual network
    draws: Sequence[tuple[int, Factor]]  # children first, each with its CPT
    work: int


class Backup:
    """Backs up a sum of terms. For each scope, it remembers which actions share an expectation."""

    def __init__(self, model: LocalModel, discount: float) -> None:
        self._model, self._discount = model, discount
        self._routes: dict[Scope, list[_Route]] = {}
        self._changers = defaultdict(list)
        for action, changes in enumerate(model.dynamics.changes):
            for variable in changes:
                self._changers[variable].append(action)

    def of(self, value: Sequence[Factor]) -> ActionValues:
        model = self._model
        shared = list(model.shared_reward)
        own = [list(terms) for terms in model.own_rewards]
        for term in value:
            discounted = term.times(self._discount)
            usual, *others = self._routes_of(term.scope)
            shared.append(expected := self._expectation(discounted, usual))
            for route in others:
                change = total([self._expectation(discounted, route), expected.times(-1)])
                for action in route.actions:
                    own[action].append(change)
        for terms, mask in zip(own, model.masks, strict=True):
            if mask.table.any():
                terms.append(mask)
        return ActionValues(shared, own, model.terminal, 0.0)

    def _expectation(self, term: Factor, route: _Route) -> Factor:
        self._model.spend(route.work, len(route.draws))
        for variable, cpt in route.draws:
            term = mean_under(term, cpt, variable)
        return Factor(tuple(v - self._model.tables.count for v in term.scope), term.table)

    def _routes_of(self, scope: Scope) -> list[_Route]:
        if scope not in self._routes:
            usual = self._route(scope, {}, ())
            groups = defaultdict(list)
            for action in sorted({a for v, _ in usual.draws for a in self._changers[v]}):
                changes = self._model.dynamics.changes[action]
                drawn = self._model.dynamics.children_first(scope, changes)
                groups[tuple((v, changes[v]) for v in drawn if v in changes)].append(action)
            others = [self._route(scope, dict(key), actions) for key, actions in groups.items()]
            self._routes[scope] = [usual, *others]
        return self._routes[scope]

    def _route(self, scope: Scope, changes: Mapping[int, int], actions: Sequence[int]) -> _Route:
        tables, read, draws, work = self._model.tables, set(scope), [], 0
        for variable in self._model.dynamics.children_first(scope, changes):
            cpt = self._model.dynamics.cpts(variable)[changes.get(variable, 0)]
            draws.append((variable, cpt))
            read |= set(cpt.scope)
            work += entries(read, tables.arities)
            read.remove(variable)
            variables = [tables.variables[v] for v in sorted(read)]
            tables.check_size(list(read), "the expectation of a term", variables)
        return _Route(actions, draws, work)
