"""Find the ground actions that can be reached when deletes are ignored (Helmert 2009)."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import repeat
from typing import NamedTuple

from planner.formats.ppddl.declarations import Declarations, Schema
from planner.formats.ppddl.instances import Binding, Change, Effect, Instantiator, Payment
from planner.formats.ppddl.logic import ALWAYS, NEVER, Atom, Condition, required, simplified
from planner.formats.ppddl.syntax import Form
from planner.model.limits import MOST_ACTIONS, check_count
from planner.runtime.errors import Position

_NO_ATOMS = ("or", "not", "imply", "forall", "exists", "<", "<=", "=", ">=", ">", "")


class GroundAction(NamedTuple):
    name: Atom
    precondition: Condition
    effect: Effect
    at: Position


class GroundProblem(NamedTuple):
    """A problem with objects in the place of its variables. Its conditions and effects name only
    the atoms that may change."""

    atoms: Sequence[Atom]
    initial: Effect
    actions: Sequence[GroundAction]
    goal: Condition


def ground(declared: Declarations, instances: Instantiator, goal: Condition) -> GroundProblem:
    reached = _Exploration(declared.schemas, instances)
    actions = [action for own in reached.actions for _, action in sorted(own.items()) if action]
    initial = instances.initial
    deleted = {c.atom for action in actions for c in action.effect.changes if not c.adds}
    certain = {c.atom for c in initial.changes if c.adds and not c.outcomes}
    varying = [a for a in reached.atoms if a[0] in declared.changed]
    is_varying = dict.fromkeys(a for a in varying if a in deleted or a not in certain)

    def truth(atom: Atom) -> bool | None:
        return None if atom in is_varying else atom in certain

    def reduced(effect: Effect, precondition: Condition) -> Effect:
        """The effect without what is constant, and without what the precondition settles."""
        changes = [change for change in effect.changes if change.atom in is_varying]
        parts: list[Change | Payment] = [*changes, *effect.payments]
        if all(part.condition is ALWAYS for part in parts):
            return Effect(effect.draws, changes, effect.payments)
        known = required(precondition)

        def left(condition: Condition) -> Condition:
            return simplified(condition, lambda atom: known.get(atom, truth(atom)))

        changes = [Change(x, *c[1:]) for c in changes if (x := left(c.condition)) != NEVER]
        payments = [
            Payment(x, *p[1:]) for p in effect.payments if (x := left(p.condition)) != NEVER
        ]
        return Effect(effect.draws, changes, payments)

    kept = [
        GroundAction(name, precondition, reduced(effect, precondition), at)
        for name, stated, effect, at in actions
        if (precondition := simplified(stated, truth)) != NEVER
    ]
    initial.changes = [c for c in initial.changes if c.adds and c.atom in is_varying]
    return GroundProblem(list(is_varying), initial, kept, simplified(goal, truth))


def _needed(form: Form) -> Iterator[Form]:
    """The atoms that a precondition plainly needs."""
    if form.head == "and":
        for part in form.items[1:]:
            yield from _needed(part)
    elif form.head not in _NO_ATOMS:
        yield form


class _Exploration:
    """Each new atom is joined with the earlier ones, in every precondition that needs it."""

    def __init__(self, schemas: Sequence[Schema], instances: Instantiator) -> None:
        self._schemas, self._instances, self._count = schemas, instances, 0
        self.actions: list[dict[Atom, GroundAction | None]] = [{} for _ in schemas]
        self.atoms = [*instances.static]
        self._known = set(self.atoms)
        self._index = defaultdict[tuple[str, int, str], list[Atom]](list)  # by one argument
        self._reach(instances.initial)
        needs = [[x.words for x in _needed(each.precondition)] for each in schemas]
        triggers = defaultdict[str, list[tuple[int, Atom, list[Atom]]]](list)
        for number, patterns in enumerate(needs):
            for place, pattern in enumerate(patterns):
                others = [*patterns[:place], *patterns[place + 1 :]]
                triggers[pattern[0]].append((number, pattern, others))
            if not patterns:
                self._join(number, [], {})
        for atom in self.atoms:  # which grow meanwhile
            for place, name in enumerate(atom):
                self._index[atom[0], place, name].append(atom)
            for number, pattern, others in triggers[atom[0]]:
                if (binding := self._matched(number, pattern, atom, {})) is not None:
                    self._join(number, others, binding)

    def _reach(self, effect: Effect) -> None:
        for change in effect.changes:
            if change.adds and change.atom not in self._known:
                self._known.add(change.atom)
                self.atoms.append(change.atom)

    def _matched(self, number: int, pattern: Atom, atom: Atom, given: Binding) -> Binding | None:
        binding, ranges = dict(given), self._schemas[number].parameters
        for term, name in zip(pattern, atom, strict=True):
            if term in ranges and name in ranges[term]:
                term = binding.setdefault(term, name)
            if term != name:
                return None
        return binding

    def _candidates(self, pattern: Atom, binding: Binding) -> list[Atom]:
        """The shortest list of earlier atoms that holds all that match."""
        names = enumerate(map(binding.get, pattern, pattern))
        return min([self._index[pattern[0], i, x] for i, x in names if x[0] != "?"], key=len)

    def _join(self, number: int, patterns: Sequence[Atom], binding: Binding) -> None:
        if not patterns:
            schema = self._schemas[number]
            free = {name: x for name, x in schema.parameters.items() if name not in binding}
            for whole in self._instances.extended(binding, free, schema.effect.at):
                self._add(number, whole)
            return
        lists = list(map(self._candidates, patterns, repeat(binding)))
        first = (sizes := list(map(len, lists))).index(min(sizes))
        others = [*patterns[:first], *patterns[first + 1 :]]
        for atom in lists[first]:
            if (wider := self._matched(number, patterns[first], atom, binding)) is not None:
                self._join(number, others, wider)

    def _add(self, number: int, binding: Binding) -> None:
        schema, found = self._schemas[number], self.actions[number]
        name = (schema.name, *map(binding.__getitem__, schema.parameters))
        if name in found:
            return
        found[name] = None
        if (precondition := self._instances.condition(schema.precondition, binding)) != NEVER:
            self._count += 1
            check_count(self._count, MOST_ACTIONS, "ground actions", schema.effect.at)
            self._instances.add_effect(effect := Effect([], [], []), schema.effect, binding)
            found[name] = GroundAction(name, precondition, effect, schema.effect.at)
            self._reach(effect)
