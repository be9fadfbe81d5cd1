"""Split the classes of each group's values until their members are bisimilar.

This is model minimisation (Givan, Dean and Greig 2003), with one partition for each group, as in
the compositional lumping of Markov chains (Buchholz 1994). An action that is dominated in a state
does not count there, so what matters only to such actions is merged away.
"""

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from planner.compiler.lumping.groups import WORK_OF_A_CALL, NotLumpable, independent_groups
from planner.compiler.lumping.moves import Moves
from planner.compiler.problem import Problem
from planner.diagrams.manager import Add, finite_range, nonzero
from planner.model.variables import Variable


class Tuning(NamedTuple):
    most_values: int = 2**16  # of one group
    most_outcomes: int = 64  # of one action in one state
    most_rivals: int = 8  # that are tried for dominating an action


TUNING = Tuning()

MOST_ACTIONS = 2**16 - 1
_CLEAR_GAIN = 2.0**-30  # of the rewards' size; less than this might be a tie


class Choice(NamedTuple):
    """One action. Both diagrams are 0 where it is illegal or dominated."""

    moves: Add  # the number of its move, plus 1
    reward: Add


class Lumping(NamedTuple):
    """A problem whose diagrams depend only on the classes of the groups' values."""

    moves: Moves
    choices: Sequence[Choice]
    terminal: Add
    shared_reward: Sequence[Add]  # terms, which are 0 in terminal states

    @property
    def size(self) -> int:
        return math.prod(self.moves.counts.values())


def lumped(problem: Problem, solved: Add, most_states: float) -> Lumping:
    """No action may lead out of `solved`. `NotLumpable` is raised if the problem does not suit the
    method, and `MemoryError` as soon as the classes have more than `most_states` combinations."""
    _check(problem)
    groups = independent_groups(problem.manager, solved, problem.states, TUNING.most_values)
    return _Refinement(problem, Moves(problem, groups), most_states).result()


def _check(problem: Problem) -> None:
    manager, actions = problem.manager, problem.actions
    if len(actions) > MOST_ACTIONS:
        raise NotLumpable(f"there are more than {MOST_ACTIONS:,} actions")
    widths: dict[Add, int] = {}
    for action in actions:
        first, *later = action.step
        if any(later):
            shared = next(variable for stage in later for variable in stage)
            raise NotLumpable(f"under action {action.name}, a next value reads {shared.name}")
        for table in first.values() - widths.keys():
            widths[table] = max(len(manager.outcomes(row)) for row in table.leaves())
        if math.prod(widths[table] for table in first.values()) > TUNING.most_outcomes:
            most = TUNING.most_outcomes
            raise NotLumpable(f"action {action.name} may have more than {most} outcomes")
    rewards = {*problem.shared_reward, *[term for action in actions for term in action.reward]}
    if any(term.bounds()[0] == -math.inf for term in rewards):
        raise NotLumpable("a reward is minus infinity")


class _Refinement:
    def __init__(self, problem: Problem, moves: Moves, most_states: float) -> None:
        self._moves, self._manager, self._most_states = moves, moves.manager, most_states
        translated, zero = moves.translated, moves.manager.zero
        self._terminal = translated(problem.terminal)
        self._shared_reward = [translated(f) * (1 - self._terminal) for f in problem.shared_reward]
        self._legal = [translated(a.legal) * (1 - self._terminal) for a in problem.actions]
        self._rewards = [sum(map(translated, a.reward), zero) for a in problem.actions]
        size = max(abs(end) for reward in self._rewards for end in finite_range(reward))
        size += sum(max(map(abs, term.bounds())) for term in self._shared_reward)
        self._clear_gain = _CLEAR_GAIN * max(1.0, size)
        self._by_change: dict[frozenset[Variable], list[int]] = {}
        for action in range(len(problem.actions)):
            self._by_change.setdefault(moves.changed_by(action), []).append(action)

    def result(self) -> Lumping:
        for f in [self._terminal, *self._shared_reward]:
            self._split_by(f)
        actions = range(len(self._legal))
        rivals = [list(self._rivals(action)) for action in actions]
        choices: dict[int, Choice] = {}
        versions: dict[int, tuple[int, ...]] = {}
        while stale := [a for a in actions if versions.get(a) != self._moves.version(a)]:
            for action in stale:
                versions[action] = self._moves.version(action)
                choices[action] = self._choice(action, rivals[action])
                for f in choices[action]:
                    self._split_by(f)
        ordered = [choices[action] for action in actions]
        return Lumping(self._moves, ordered, self._terminal, self._shared_reward)

    def _rivals(self, action: int) -> Iterator[tuple[int, Add]]:
        """Actions that change no other groups than this one does, each with the states where it is
        legal and preferred: it pays more, or as much and is declared earlier."""
        changed, most = self._moves.changed_by(action), TUNING.most_rivals
        self._manager.budget.tick(len(self._by_change) + WORK_OF_A_CALL * most)
        others = sorted(
            (len(own), other)
            for own, actions in self._by_change.items()
            if own <= changed
            for other in actions[:most]
            if other != action
        )
        for _, other in others[:most]:
            gain = self._rewards[other] - self._rewards[action]
            is_enough = gain.leaves() >= (0 if other < action else self._clear_gain)
            preferred = self._legal[other] * gain.relabel(is_enough.astype(float))
            if not preferred.equals(0):
                yield other, preferred

    def _choice(self, action: int, rivals: Sequence[tuple[int, Add]]) -> Choice:
        """An action is dominated where a preferred one makes the same move."""
        moves, taken = self._moves.of(action), self._legal[action]
        self._manager.budget.tick(WORK_OF_A_CALL * (1 + len(rivals)))
        for other, preferred in rivals:
            taken *= 1 - preferred * (1 - nonzero(moves - self._moves.of(other)))
        return Choice(taken * (moves + 1), taken * self._rewards[action])

    def _split_by(self, f: Add) -> None:
        """Two values stay in one class only if `f` is the same function of the other groups."""
        moves, manager = self._moves, self._manager
        for joint in sorted(manager.support(f), key=manager.numbers.__getitem__):
            classes = moves.classes[joint]
            if moves.counts[joint] == len(classes):
                continue
            firsts = moves.of_values(joint, np.unique(classes, return_index=True)[1][classes])
            if manager.expectation(f, [{joint: firsts}]).same_as(f):
                continue
            numbers: dict[tuple[object, ...], int] = {}
            for value, old in enumerate(classes.tolist()):
                arrays = manager.expectation(f, [{joint: manager.constant(value)}]).flatten()
                manager.budget.tick(WORK_OF_A_CALL + len(arrays[1]))
                key = old, *[array.tobytes() for array in arrays]
                classes[value] = numbers.setdefault(key, len(numbers))
            moves.counts[joint] = len(numbers)
            if math.prod(moves.counts.values()) > self._most_states:
                raise MemoryError
