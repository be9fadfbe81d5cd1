"""Find groups of atoms of which at most one holds in any reachable state (Helmert 2009).

A candidate names some predicates, and for each the arguments that the atoms of one group share. If
an action adds an atom and deletes none of its group, the candidate is tried again with the predicate
of an atom that this action does delete. The groups are then proven together, by induction.
"""

import heapq
import itertools
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple, TypeAlias

from planner.formats.ppddl.grounding import GroundAction, GroundProblem
from planner.formats.ppddl.instances import Change
from planner.formats.ppddl.logic import (
    ALWAYS,
    Atom,
    Condition,
    Literal,
    conjuncts,
    junction,
    negated,
    required,
)

Candidate: TypeAlias = Mapping[str, tuple[int, ...]]
Memberships: TypeAlias = Mapping[Atom, set[int]]  # the numbers of each atom's groups


class Tuning(NamedTuple):
    most_candidates: int = 500  # beyond those of one predicate
    most_arguments: int = 5  # of a predicate that a candidate starts from


TUNING = Tuning()


def exclusive_groups(problem: GroundProblem) -> list[list[Atom]]:
    """Each atom in just one group, with the largest groups chosen first. The groups come in the
    order of their first atoms."""
    heap = [(-len(group), n, group) for n, group in enumerate(_proven_groups(problem))]
    heapq.heapify(heap)
    owners: dict[Atom, list[Atom]] = {}
    while heap:
        _, number, group = heapq.heappop(heap)
        if len(left := [atom for atom in group if atom not in owners]) == len(group):
            owners |= dict.fromkeys(group, sorted(group))
        elif left:
            heapq.heappush(heap, (-len(left), number, left))
    groups = (owners.get(atom, [atom]) for atom in problem.atoms)
    return list({group[0]: group for group in groups}.values())


def follows_from(change: Change, other: Change, given: Literal | None = None) -> bool:
    """Whether the change plainly happens whenever the other does, and the given literal holds."""
    if change.condition == ALWAYS and not change.outcomes:
        return True
    known = [*conjuncts(other.condition), given]
    is_drawn = all(outcome in other.outcomes for outcome in change.outcomes)
    return is_drawn and all(part in known for part in conjuncts(change.condition))


def _proven_groups(problem: GroundProblem) -> list[list[Atom]]:
    """Those of the balanced groups that never get two atoms at once, if none of them has two."""
    groups = dict(enumerate(_balanced_groups(problem)))
    steps = [(ALWAYS, problem.initial), *[(a.precondition, a.effect) for a in problem.actions]]
    while True:
        members = defaultdict[Atom, set[int]](set)
        for number, group in groups.items():
            for atom in group:
                members[atom].add(number)
        if not (broken := {n for test, e in steps for n in _crowded(test, e.changes, members)}):
            return list(groups.values())
        groups = {number: group for number, group in groups.items() if number not in broken}


def _crowded(before: Condition, changes: Sequence[Change], members: Memberships) -> set[int]:
    """The groups to which these changes may add two atoms."""
    numbers = [number for change in changes if change.adds for number in members[change.atom]]
    if len(set(numbers)) == len(numbers):
        return set()
    adds, found = defaultdict[int, list[tuple[Change, dict[int, Atom]]]](list), set[int]()
    for change in (change for change in changes if change.adds):
        true = [atom for atom, holds in required(change.condition).items() if holds]
        held = {number: atom for atom in true for number in members[atom]}
        for number in members[change.atom] - found:
            others = (
                x for x, own in adds[number] if own | held == held | own
            )  # a quick first test
            if any(_may_come_together(before, change, other, members) for other in others):
                found.add(number)
            adds[number].append((change, held))
    return found


def _may_come_together(before: Condition, one: Change, other: Change, members: Memberships) -> bool:
    drawn = dict(one.outcomes)
    if one.atom == other.atom or any(drawn.get(draw, n) != n for draw, n in other.outcomes):
        return False
    parts = set(conjuncts(junction(True, [before, one.condition, other.condition])))
    held = [n for x in parts if isinstance(x, Literal) and x.holds for n in members[x.atom]]
    return len(set(held)) == len(held) and not any(
        parts.issuperset(conjuncts(negated(part))) for part in parts
    )


class _Step:
    """What the search for balanced groups asks of one action, again for each candidate."""

    def __init__(self, action: GroundAction) -> None:
        before = required(action.precondition)
        self.adds: list[tuple[Change, dict[Atom, bool]]] = []  # each with what is known before it
        self._deletes: dict[Atom, list[Change]] = {}
        for change in action.effect.changes:
            if not change.adds:
                self._deletes.setdefault(change.atom, []).append(change)
            elif change.condition == ALWAYS:
                self.adds.append((change, before))
            else:
                self.adds.append((change, before | required(change.condition)))

    def deletes(self, atom: Atom, add: Change) -> bool:
        """Whether the atom is deleted whenever it holds and this add happens."""
        deletes = self._deletes.get(atom, ())
        return any(follows_from(delete, add, Literal(atom, True)) for delete in deletes)


def _balanced_groups(problem: GroundProblem) -> Iterator[list[Atom]]:
    """The groups in which each action that adds an atom also deletes the one that held."""
    atoms, adders = defaultdict[str, list[Atom]](list), defaultdict[str, list[_Step]](list)
    for atom in problem.atoms:
        atoms[atom[0]].append(atom)
    for step in map(_Step, problem.actions):
        for predicate in {add.atom[0] for add, _ in step.adds}:
            adders[predicate].append(step)
    candidates: list[Candidate] = [
        {predicate: places}
        for predicate, (atom, *_) in atoms.items()
        for count in range(len(atom) if len(atom) <= 1 + TUNING.most_arguments else 1)
        for places in itertools.combinations(range(1, len(atom)), count)
    ]
    most = len(candidates) + TUNING.most_candidates
    for candidate in itertools.islice(candidates, most):  # which grow meanwhile
        groups = defaultdict[Atom, list[Atom]](list)
        keys: dict[Atom, Atom] = {}  # what tells an atom's group from the candidate's other groups
        for predicate, places in sorted(candidate.items()):
            for atom in atoms[predicate]:
                key = keys[atom] = tuple(map(atom.__getitem__, places))
                groups[key].append(atom)
        steps = itertools.chain(*[adders[predicate] for predicate in candidate])
        flaws = (_imbalance(candidate, keys, groups, step) for step in steps)
        if (wider := next((flaw for flaw in flaws if flaw is not None), None)) is None:
            yield from (group for group in groups.values() if group[1:])
        candidates += [each for each in wider or () if each not in candidates]


def _imbalance(
    candidate: Candidate, keys: Mapping[Atom, Atom], groups: Mapping[Atom, list[Atom]], step: _Step
) -> list[Candidate] | None:
    """None if the action is balanced, and else the candidates to try instead."""
    for add, known in step.adds:
        if (key := keys.get(add.atom)) is None:
            continue
        held = [atom for atom, holds in known.items() if holds and keys.get(atom) == key]
        if len(held) > 1:
            continue  # as this never happens
        if held:
            is_balanced = held[0] == add.atom or step.deletes(held[0], add)
        else:
            others = (x for x in groups[key] if x != add.atom and known.get(x, True))
            is_balanced = len(groups[key]) > 1 and all(step.deletes(atom, add) for atom in others)
        if not is_balanced:
            lost = [atom for atom, holds in known.items() if holds and step.deletes(atom, add)]
            return [wider for atom in lost for wider in _widened(candidate, key, atom)]
    return None


def _widened(candidate: Candidate, key: Atom, atom: Atom) -> Iterator[Candidate]:
    """The candidates that put this atom in the group of that key."""
    if atom[0] not in candidate:
        choices = [[i for i in range(1, len(atom)) if atom[i] == name] for name in key]
        for places in itertools.product(*choices):
            yield {**candidate, atom[0]: places}
