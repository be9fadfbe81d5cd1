"""Search on whole sets of states, as diagrams."""

from collections.abc import Iterator
from contextlib import suppress
from typing import NamedTuple

from planner.compiler.problem import ActionFactors, Problem
from planner.compiler.reachability.forward import Forward, Image
from planner.diagrams.manager import Add, OutOfWork, allowance, nonzero
from planner.model.variables import Variable

_MOST_ROUNDS = 2000  # each costs a pass over all actions that no work counter sees
_MOST_GUARD_NODES = 30
_SIFTING_WORK_PER_NODE = 2000


class Tuning(NamedTuple):
    first_sifting: int = 500  # the number of nodes from which a set's variables are reordered


TUNING = Tuning()


class SetSearch:
    """Takes forward images until no state is new. It can go on after a limit stopped it."""

    def __init__(self, problem: Problem) -> None:
        self.sifted_order: list[Variable] = []  # a better order of the states, if one was found
        self._next_sifting = TUNING.first_sifting
        self._problem = problem
        self._forward = Forward(problem)
        self._manager = self._forward.manager
        self._images: list[tuple[Add, Image]] = []
        self._layers: list[Add] = []
        self._closure, self._is_closed = self._manager.zero, False

    @property
    def depth(self) -> int:
        return max(0, len(self._layers) - 1)

    def within(self, depth: int) -> Add:
        states = self._closure if self._is_closed else self._layers[min(depth, self.depth)]
        return self._problem.manager.copy_of(states, self._manager)

    def expand(self, depth: int) -> bool:
        """Search breadth first to this depth, and tell whether all reachable states were found."""
        self._layers = self._layers or [self._forward.copy(self._problem.first_states())]
        while self.depth < depth:
            if self.depth > _MOST_ROUNDS:
                raise OutOfWork
            known = wider = self._layers[-1]
            frontier = known.restrict(1 - self._layers[-2]) if self.depth else known
            for taken, image in self._moves():
                wider = wider.maximum(self._forward.after(frontier * taken, image))
            if wider.same_as(known):
                return True
            self._layers.append(wider)
            self._sift(wider)
            self._manager.store.sweep()
        return False

    def take_all_states(self) -> None:
        """All states are known to be reachable, so `close` has nothing to do."""
        self._closure, self._is_closed = self._manager.one, True

    def close(self) -> None:
        """Let each action go on from what the last one reached. That tells no distances, and sets
        that need not count steps are far smaller."""
        if self._is_closed:
            return
        if self._closure.equals(0):
            self._closure = self._forward.copy(self._problem.first_states())
        for _ in range(_MOST_ROUNDS):
            before = self._closure
            for taken, image in self._moves():
                reached = self._forward.after(self._closure * taken, image)
                self._closure = self._closure.maximum(reached)
                if self._closure.equals(1):
                    break
            self._manager.store.sweep()
            if self._closure.same_as(before) or self._closure.equals(1):
                self._is_closed = True
                return
        raise OutOfWork

    def _sift(self, states: Add) -> None:
        """An order that suits the sets may not suit the relations, so it gets limited work."""
        if (size := states.size()) < self._next_sifting:
            return
        manager, self._next_sifting = self._manager, 3 * size
        with suppress(OutOfWork), allowance(manager.budget, _SIFTING_WORK_PER_NODE * size):
            numbers, smaller = states.sifted()
            if smaller < 0.7 * size:
                order = self._forward.with_next_values([manager.variables[n] for n in numbers])
                manager.store.reorder([manager.numbers[variable] for variable in order])
                self._next_sifting = max(TUNING.first_sifting, 3 * smaller)
                self.sifted_order = [v for v in order if v.primed in self._forward.primed]

    def _moves(self) -> Iterator[tuple[Add, Image]]:
        problem = self._problem
        yield from self._images
        for action in problem.actions[len(self._images) :]:
            taken = action.legal * (1 - problem.terminal) * self._differs(action)
            self._images.append((self._forward.copy(taken), self._forward.image(action.step)))
            yield self._images[-1]

    def _differs(self, action: ActionFactors) -> Add:
        """The states, often few, where the action may lead elsewhere than the first action."""
        manager, first = self._problem.manager, self._problem.actions[0]
        if action is first or len(action.step) + len(first.step) > 2:
            return manager.one
        own, usual, differs = action.step[0], first.step[0], 1 - first.legal
        for state in {**own, **usual}:
            if own.get(state) is not usual.get(state):
                kept = manager.index(state)
                differs = differs.maximum(nonzero(own.get(state, kept) - usual.get(state, kept)))
                if differs.size() > _MOST_GUARD_NODES:
                    return manager.one
        return differs
