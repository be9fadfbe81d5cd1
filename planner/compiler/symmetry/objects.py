"""Find the classes of interchangeable objects in a group of symmetries, and the objects that each
action names."""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence, Set
from typing import NamedTuple, TypeAlias

import numpy as np

from planner.compiler.symmetry.group import Group, Symmetry
from planner.diagrams.manager import OutOfWork
from planner.model.build import terms
from planner.model.graphs import connected
from planner.model.mdp import Model
from planner.model.quotient import Indices, multiset_count, orbit_numbers
from planner.model.variables import Variable, size_of

Object: TypeAlias = tuple[Variable, ...]

_MOST_JOINT_STATES = 2**14  # of the objects that one action names


class ObjectClass(NamedTuple):
    """Objects that may be exchanged in any way. Their variables correspond by place."""

    objects: Sequence[Object]
    swaps: Sequence[Indices]  # what becomes of the actions if each object is swapped with the first

    @property
    def local_states(self) -> int:
        return size_of(self.objects[0])

    @property
    def size(self) -> int:
        """The number of ways to count the objects by their local states."""
        return multiset_count(len(self.objects), self.local_states)


class Named(NamedTuple):
    """An object, by the number of its class and its number in that class."""

    group: int
    member: int


class ActionOrbit(NamedTuple):
    """Actions that differ only in the objects that they name."""

    members: Mapping[int, tuple[Named, ...]]  # the first is the earliest declared
    cases: Indices  # by the local states of the named objects; equal where the effect is the same


def object_classes(
    model: Model, group: Group, is_wanted: Callable[[ObjectClass], bool]
) -> list[ObjectClass]:
    """Disjoint classes, with the smallest objects first, so that of nested objects the inner ones
    are taken. Given the state and the shared draws, the objects must change independently."""
    swaps = [s for s in group.generators if all(s.states[y] is x for x, y in s.states.items())]
    swaps.sort(key=lambda swap: len(swap.states))
    classes, taken = list[ObjectClass](), set[Variable]()
    while swaps:
        first = swaps.pop(0)
        if taken.isdisjoint(first.states):
            found = _grown(model, _half(model, first, swaps), [first, *swaps], taken, group.firsts)
            variables = {variable for each in found.objects for variable in each}
            if is_wanted(found) and are_independent(model, found.objects):
                classes.append(found)
                taken |= variables
            swaps = [swap for swap in swaps if not swap.states.keys() <= variables]
    return sorted(classes, key=lambda each: model.states.index(each.objects[0][0]))


def are_independent(model: Model, objects: Sequence[Object]) -> bool:
    """Whether no next value of an object has an effect on a next value outside it."""
    owners = {variable.primed: each for each in objects for variable in each}
    return all(
        owners[ancestor] is owners.get(state.primed)
        for state in model.states
        for ancestor in model.ancestors_of({state.primed}) & owners.keys()
    )


def only_add_up(model: Model, objects: Sequence[Object]) -> bool:
    """Whether each object just adds a term of its own to the value, as no action bears on it and it
    bears on nothing else. An AADD holds such a sum in fewer nodes than the count has values."""
    owners = {v: each for each in objects for state in each for v in (state, state.primed)}
    paid = [term.reads for _, term in terms(model.reward.expression)]
    for reads in [*paid, *[{state.primed} for state in model.states]]:
        read = model.ancestors_of(reads)
        found = {owners[variable] for variable in read & owners.keys()}
        if len(found) > 1 or (found and not read.isdisjoint(model.action_variables)):
            return False
    others = {state.primed for state in model.states if state not in owners}
    tested = model.legal.expression.reads | model.terminal.expression.reads
    return owners.keys().isdisjoint(model.ancestors_of(others | tested))


def _half(model: Model, swap: Symmetry, others: Sequence[Symmetry]) -> Object:
    """One of the two objects that a swap exchanges. If there is a third, another swap shows it.
    Otherwise variables stay together if their next values have draws in common."""
    moved = swap.states
    for other in others:
        common = moved.keys() & other.states.keys()
        is_half = 2 * len(common) == len(moved) == len(other.states)
        if is_half and all(common.isdisjoint(map(s.states.get, common)) for s in (swap, other)):
            return tuple(state for state in model.states if state in common)
    drawn = {x: model.ancestors_of({x.primed}) & model.dynamics.keys() for x in moved}
    half: set[Variable] = set()
    for part in connected([{x, *(drawn[x] - drawn[moved[x]])} for x in drawn]):
        for variable in drawn:
            if variable in part and moved[variable] not in half:
                half.add(variable)
    return tuple(state for state in model.states if state in half)


def _grown(
    model: Model, first: Object, swaps: Sequence[Symmetry], taken: Set[Variable], firsts: Indices
) -> ObjectClass:
    """The class of all objects that swaps connect with the first."""
    objects, with_first, seen = [first], [firsts], {*first, *taken}
    swaps = [swap for swap in swaps if len(swap.states) == 2 * len(first)]
    for place, known in enumerate(objects):
        for swap in swaps:
            if seen.isdisjoint(new := tuple(swap.states.get(v, v) for v in known)):
                moves = swap.actions
                objects.append(new)
                with_first.append(moves[with_first[place][moves]] if place else moves)
                seen.update(new)
    places = {state: place for place, state in enumerate(model.states)}
    order = sorted(range(len(objects)), key=lambda number: places[objects[number][0]])
    turn = with_first[order[0]]
    exchanged = [firsts, *[turn[with_first[n][turn]] if n else turn for n in order[1:]]]
    return ObjectClass([objects[number] for number in order], exchanged)


def action_orbits(classes: Sequence[ObjectClass], firsts: Indices) -> Iterator[ActionOrbit]:
    """The orbits in declared order. `OutOfWork` is raised if an action names too many objects."""
    seen: set[int] = set()
    for action in dict.fromkeys(firsts.tolist()):
        if action in seen:
            continue
        named = tuple(Named(g, n) for g, each in enumerate(classes) for n in _named(each, action))
        shape = [classes[group].local_states for group, _ in named]
        if math.prod(shape) > _MOST_JOINT_STATES:
            raise OutOfWork
        members, waiting, shuffles = {action: named}, [action], set()
        for member in waiting:
            for image, objects in _neighbours(classes, member, members[member]):
                if image not in members:
                    members[image] = objects
                    waiting.append(image)
                elif set(objects) != set(members[image]):
                    raise OutOfWork
                else:
                    shuffles.add(tuple(map(members[image].index, objects)))
        seen |= members.keys()
        yield ActionOrbit(members, orbit_numbers(shape, list(shuffles)).astype(np.int64))


def _named(each: ObjectClass, action: int) -> list[int]:
    """All objects but the largest set that can be exchanged without changing the action."""
    cells, swaps = [[0]], each.swaps

    def is_fixed(i: int, j: int) -> bool:
        return bool(swaps[i][swaps[j][swaps[i][action]]] == action)

    for number in range(1, len(swaps)):
        if not (cell := next((cell for cell in cells if is_fixed(cell[0], number)), [])):
            cells.append(cell)
        cell.append(number)
    rest = max(reversed(cells), key=len)
    return [number for cell in cells if cell is not rest for number in cell]


def _neighbours(
    classes: Sequence[ObjectClass], action: int, named: Sequence[Named]
) -> Iterator[tuple[int, tuple[Named, ...]]]:
    """What each swap that moves a named object makes of the action, and of its named objects."""
    for group in dict.fromkeys(each.group for each in named):
        swaps, first = classes[group].swaps, Named(group, 0)
        own = [member for other, member in named if other == group]
        for member in range(1, len(swaps)) if first in named else own:
            exchange = {first: Named(group, member), Named(group, member): first}
            yield int(swaps[member][action]), tuple(exchange.get(x, x) for x in named)
