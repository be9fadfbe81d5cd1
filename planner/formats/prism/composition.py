"""The choices of modules that run in parallel, and the dynamics that they make.

A choice takes one enabled command from each module that has its label. Commands that are never
enabled together form a group, which acts as one command. So a label often stays a single action,
where the combinations of its commands would be millions.
"""

import math
from collections import defaultdict
from collections.abc import Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from planner.model import build
from planner.model.boxes import Boxes, hull, overlaps
from planner.model.expressions import ZERO, Categorical, Certain, Const, Expr, Read, Switch
from planner.model.limits import check_count
from planner.model.mdp import LocatedExpr
from planner.model.variables import Finite, Variable
from planner.runtime.errors import InputError, Position


class Tuning(NamedTuple):
    many_choices: int = 256  # of a label; with more, commands that have rivals are grouped too


TUNING = Tuning()

_MOST_CHOICES = 100_000


class Command(NamedTuple):
    """A guarded command. Its name is that of its module, with its number there."""

    name: str
    label: str | None
    guard: Expr
    weights: tuple[Expr, ...]
    updates: Sequence[Mapping[Variable, Certain]]  # one for each weight
    normalise: bool  # whether the weights are decimals that were cut short
    at: Position


class Module(NamedTuple):
    """A module of the program. `branch` numbers the updates of the group that moves. Its domain is
    set once that is known."""

    branch: Variable
    commands: Sequence[Command]


@dataclass(eq=False)
class Group:
    """Commands of one module, of which at most one is enabled."""

    branch: Variable
    commands: Sequence[Command]
    name: str  # empty if none of them has a rival

    @cached_property
    def guard(self) -> Expr:
        return build.call("or", [command.guard for command in self.commands], self.commands[0].at)

    @cached_property
    def dynamics(self) -> Mapping[Variable, Expr]:
        """The distributions of the next values that it may change, and of its branch."""
        updates = [update for command in self.commands for update in command.updates]
        if len(updates) == 1 and _is_sure(self.commands[0]):
            return {variable.primed: value for variable, value in updates[0].items()}
        if len(updates) > len(self.branch.domain):
            self.branch.set_domain(Finite(range(len(updates))))
        changes: dict[Variable, dict[int, Expr]] = defaultdict(dict)
        for number, update in enumerate(updates):
            for variable, value in update.items():
                changes[variable][number] = value
        at, draws, first = self.commands[0].at, list[tuple[Expr, Expr]](), 0
        for command in self.commands:
            numbers = range(first, first := first + len(command.updates))
            outcomes = tuple(Certain(Const(number), command.at) for number in numbers)
            drawn = Categorical(outcomes, command.weights, command.normalise, command.at)
            draws.append((command.guard, outcomes[0] if _is_sure(command) else drawn))
        found = {
            v.primed: Switch(self.branch, own, Certain(Read(v), at)) for v, own in changes.items()
        }
        return {self.branch: build.cases(draws[:-1], draws[-1][1]), **found}


def _is_sure(command: Command) -> bool:
    weight, *others = command.weights
    return not others and isinstance(weight, Const) and weight.value == 1


class Choice(NamedTuple):
    """The commands that move together."""

    name: str
    label: str | None
    groups: Sequence[Group]

    def guard(self, at: Position) -> Expr:
        return build.call("and", [group.guard for group in self.groups], at)


def choices_of(modules: Sequence[Module]) -> list[Choice]:
    """In the order in which their labels, or their commands, first occur."""
    boxes, choices = Boxes(), list[Choice]()
    labelled: dict[str, dict[Variable, list[Command]]] = defaultdict(lambda: defaultdict(list))
    for branch, commands in modules:
        for command in commands:
            if command.label:
                labelled[command.label][branch].append(command)
    for branch, commands in modules:
        for command in commands:
            if not command.label:
                choices.append(Choice(command.name, None, [Group(branch, [command], "")]))
            elif parts := labelled.pop(command.label, None):
                choices += _joint_choices(command.label, parts, boxes)
                check_count(len(choices), _MOST_CHOICES, "choices", command.at)
    return choices


def _joint_choices(
    label: str, parts: Mapping[Variable, Sequence[Command]], boxes: Boxes
) -> Iterator[Choice]:
    rivals = {b: overlaps([boxes.of(c.guard) for c in own]) for b, own in parts.items()}
    count = math.prod(sum(map(bool, own)) + (0 in own) for own in rivals.values())
    partial: list[tuple[list[Group], dict[Hashable, int]]] = [([], {})]
    for branch, commands in parts.items():
        groups = _grouped(branch, commands, rivals[branch], count > TUNING.many_choices)
        hulls = [hull(boxes.of(command.guard) for command in group.commands) for group in groups]
        check_count(len(partial) * len(groups), 10 * _MOST_CHOICES, "choices", commands[0].at)
        partial = [
            ([*chosen, group], masks | both)
            for chosen, masks in partial
            for group, own in zip(groups, hulls, strict=True)
            if all((both := {key: masks.get(key, -1) & x for key, x in own.items()}).values())
        ]
    for groups, _ in partial:
        named = "+".join(group.name for group in groups if group.name)
        yield Choice(f"{label}:{named}" if named else label, label, groups)


def _grouped(
    branch: Variable, commands: Sequence[Command], rivals: Sequence[int], is_tight: bool
) -> list[Group]:
    """Those with no rival form one group. Each other is on its own, unless groups must be few."""
    members: list[int] = []
    for number, own in enumerate(rivals):
        for place, group in enumerate(members):
            if not own & group if is_tight else not (own or rivals[group.bit_length() - 1]):
                members[place] |= 1 << number
                break
        else:
            members.append(1 << number)
    groups = []
    for group in members:
        numbers = [n for n in range(group.bit_length()) if group >> n & 1]
        name = "|".join(commands[n].name for n in numbers if rivals[n])
        groups.append(Group(branch, [commands[n] for n in numbers], name))
    return groups


def dynamics_of(
    states: Sequence[Variable], choices: Sequence[Choice], chosen: Variable, at: Position
) -> dict[Variable, LocatedExpr]:
    """`chosen` has the number of the choice that is taken."""
    cases: dict[Variable, dict[int, Expr]] = defaultdict(dict)
    for number, choice in enumerate(choices):
        for group in choice.groups:
            for variable, distribution in group.dynamics.items():
                if cases[variable].setdefault(number, distribution) is not distribution:
                    cause = (
                        f"two modules change {variable.name[:-1]} when they move on {choice.label}"
                    )
                    raise InputError(cause, group.commands[0].at)
    usual: dict[Variable, Expr] = {state.primed: Certain(Read(state), at) for state in states}
    usual = {branch: Certain(ZERO, at) for branch in cases if branch not in usual} | usual
    return {v: LocatedExpr(build.override(chosen, cases[v], e), at) for v, e in usual.items()}
