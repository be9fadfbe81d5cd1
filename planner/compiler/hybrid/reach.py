"""What holds at every state that the first one can reach: the values of the counters after each
number of steps, and the inequalities that no step can break."""

from collections.abc import Sequence
from functools import reduce
from itertools import islice
from math import prod

from planner.compiler.hybrid.cpds import are_certain
from planner.compiler.hybrid.problem import HybridAction, HybridProblem
from planner.compiler.hybrid.start import Start
from planner.diagrams.xadd.manager import Xadd, XaddManager, negation
from planner.diagrams.xadd.polynomial import degree
from planner.model.variables import Variable

_MOST_CANDIDATES = 32  # among which invariants are sought


class Counters:
    """The finite variables of one part whose values follow from the number of steps taken, such as
    the hour of the day."""

    def __init__(self, manager: XaddManager, start: Start, actions: Sequence[HybridAction]) -> None:
        self._manager, self._successors, first = manager, dict[Variable, Xadd](), {}
        for state in actions[0].transition.chances:
            successor, *others = (_position(manager, a.transition.chances[state]) for a in actions)
            is_certain = successor and all(each and each.same_as(successor) for each in others)
            if successor and is_certain and (position := _first(manager, start, state)) is not None:
                self._successors[state], first[state] = successor, position
        while strays := [v for v in first if not manager.support(self._successors[v]) <= {*first}]:
            del first[strays[0]]
        self._positions = [first]
        self._steps_to = {tuple(first.values()): 0}
        self._cycle_start: int | None = None  # the steps to the first positions that come again

    def after(self, steps: int) -> dict[Variable, int]:
        """The position of each counter's value in its domain, after this many steps."""
        positions, at = self._positions, self._manager.at
        while len(positions) <= steps and self._cycle_start is None:
            now = {v: int(at(self._successors[v], positions[-1])) for v in positions[-1]}
            first = self._steps_to.setdefault(tuple(now.values()), len(positions))
            if first < len(positions):
                self._cycle_start = first
            else:
                positions.append(now)
        start = self._cycle_start or 0
        return positions[min(steps, start + (steps - start) % (len(positions) - start))]


def _position(manager: XaddManager, chances: Sequence[Xadd]) -> Xadd | None:
    """The position of the next value, unless that is random."""
    if not are_certain(chances):
        return None
    return sum((chance * i for i, chance in enumerate(chances)), manager.zero)


def _first(manager: XaddManager, start: Start, state: Variable) -> int | None:
    """The position of the first value, if it has no variance."""
    position = manager.by_value(state, range(len(state.domain)))
    mean = start.mean(position)
    return int(mean) if start.mean(position * position) == mean * mean else None


def invariant(problem: HybridProblem, start: Start, actions: Sequence[HybridAction]) -> Xadd:
    """1 where those of the actions' requirements on the state hold that the initial state meets and
    that every step keeps. Candidates are dropped until the rest keep each other."""
    manager = problem.manager
    kept = [c for c in _candidates(manager, actions) if start.reaches(negation(c)).same_as(0)]
    while True:
        region = prod(kept, start=manager.one)
        alive = region * negation(problem.terminal)
        lasting = [c for c in kept if not any(_can_break(a, alive, c) for a in actions)]
        if len(lasting) == len(kept):
            return region
        kept = lasting


def _candidates(manager: XaddManager, actions: Sequence[HybridAction]) -> list[Xadd]:
    """For each side of a linear test in a requirement, the states at which some parameters lie on
    that side. So `x + q <= 10` with `q` at least 0 gives `x <= 10`. The requirement of an action
    with no parameters is seldom a capacity, and leaving out states by it would save little."""
    found = list[Xadd]()
    for action in (action for action in actions if action.parameters.variables):
        margins = (p for p, _ in action.legal.flatten()[0] if degree(p) == 1)
        for margin in map(manager.store.polynomial, islice(margins, _MOST_CANDIDATES)):
            for side in () if manager.atoms_of(margin) else (margin, margin * -1):
                half = reduce(manager.exists, action.parameters.variables, side.at_least(0))
                if half.size() > 1 and not any(map(half.same_as, found)):
                    found.append(half)
    return found[:_MOST_CANDIDATES]


def _can_break(action: HybridAction, states: Xadd, condition: Xadd) -> bool:
    broken = states * action.legal * action.network.reaches(negation(condition), action.transition)
    return not (broken * action.can_happen(broken)).same_as(0)
