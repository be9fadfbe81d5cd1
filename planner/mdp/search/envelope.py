"""The states that a search has met, with bounds on their values, and the moves of those it expanded."""

import math
from collections.abc import Iterator
from typing import Any, NamedTuple, Protocol, TypeAlias

import numpy as np
from numpy.typing import NDArray

from planner.compiler.reachability.space import Moves, StateSpace
from planner.mdp.explicit.graph import Flags, Graph, Indices, Reals
from planner.mdp.solver import Task
from planner.model.clock import clock_name, clock_values, with_clock
from planner.model.variables import Variable
from planner.solution.interfaces import Policy

Numbers: TypeAlias = NDArray[np.uint32]

_ENTRIES_AT_ONCE = 2**21  # of the rows that a heuristic is given


class Estimates(NamedTuple):
    """The optimal value of each state lies between the first two, with rounding counted."""

    lower: Reals
    upper: Reals
    guess: Reals  # which need be no bound


class Heuristic(Protocol):
    """What leads the search. Guesses count a `step_cost` for each step, so that a shorter way wins
    where values tie."""

    has_guesses: bool  # or they are the upper bounds
    step_cost: float
    unit: float  # about what one wasted step loses

    def estimates(self, rows: Indices, steps_to_go: Reals) -> Estimates:
        """Each row has the position of each variable's value, and at least one step is to go."""


class _Growing:
    """Arrays of one length, to which entries are added in constant time on average."""

    def __init__(self, *kinds: type) -> None:
        self._arrays: list[NDArray[Any]] = [np.zeros(0, kind) for kind in kinds]
        self.size = 0

    def extended(self, *parts: Any) -> list[NDArray[Any]]:
        """Add the entries, and give the arrays. The first part tells their number."""
        size = self.size + len(parts[0])
        for place, (array, part) in enumerate(zip(self._arrays, parts, strict=True)):
            if size > len(array):
                self._arrays[place] = np.empty(size + size // 2, array.dtype)
                self._arrays[place][: self.size] = array[: self.size]
            self._arrays[place][self.size : size] = part
        self.size = size
        return [array[:size] for array in self._arrays]


class Envelope:
    """A state that is not expanded is a tip. Under a finite horizon, a state includes the time."""

    def __init__(
        self, task: Task, heuristic: Heuristic, threads: int, policy: Policy | None = None
    ) -> None:
        """With a `policy`, each state keeps only the move that this takes."""
        self._policy = policy
        model, self.criterion, self.budget = task.model, task.criterion, task.limits.budget
        self.is_timed = self.criterion.horizon < math.inf
        if self.is_timed:
            clock = Variable(clock_name(model), clock_values(self.criterion.horizon))
            model = with_clock(model, clock, None)
        self.space, self._heuristic = StateSpace(model, self.budget, threads), heuristic
        self._states = _Growing(*[float] * 5, bool, np.int64, np.int64)
        self._moves, self._branches = _Growing(float, np.int32), _Growing(np.uint32, float)
        self._starts = _Growing(np.int64)
        (self._branch_starts,) = self._starts.extended([0])
        self.rewards, self.actions = self._moves.extended([], [])
        self._targets, self._chances = self._branches.extended([], [])
        self._estimate_new_states()

    @property
    def size(self) -> int:
        """The entries that a pass over all of it reads."""
        return 4 * self._states.size + self._moves.size + self._branches.size

    @property
    def is_expanded(self) -> Flags:
        return np.asarray(self._ends > self._firsts)

    def arrays(self) -> Any:
        """The arrays that the kernel takes."""
        states = self._firsts, self._ends, self.upper, self.is_open
        moves = self.rewards, self._branch_starts, self._targets, self._chances
        return (*states, *moves, self.criterion.discount)

    def expand(self, tips: Numbers) -> None:
        moves = self.space.expand(tips)
        moves = self._taken(self._policy, tips, moves) if self._policy else moves
        starts, actions, rewards, branch_starts, targets, chances = moves
        self._estimate_new_states()
        starts, branch_starts = starts + self._moves.size, branch_starts + self._branches.size
        self._firsts[tips], self._ends[tips] = starts[:-1], starts[1:]
        (self._branch_starts,) = self._starts.extended(branch_starts[1:])
        self.rewards, self.actions = self._moves.extended(rewards, actions)
        self._targets, self._chances = self._branches.extended(targets, chances)
        ended = tips[starts[:-1] == starts[1:]]
        for array in (self.floors, self.lower, self.upper, self.hopes, self.guesses, self.is_open):
            array[ended] = 0

    def graph(self) -> tuple[Graph, Indices]:
        """The envelope, in which each tip has one move to the sink. It also gives the envelope's
        number for each move of the graph, which is -1 for those."""
        count, moves = self._states.size, self._moves.size
        widths = np.maximum(1, self._ends - self._firsts)
        starts = np.concatenate([[0], np.cumsum(widths)])
        origins = np.arange(starts[-1]) + np.repeat(self._firsts - starts[:-1], widths)
        origins[starts[:-1][~self.is_expanded]] = -1
        heads = (count + 1 + origins).astype(np.uint32)
        starts = np.concatenate([starts, starts[-1] + self._branch_starts])
        both_ways = min(self.rewards.max(initial=0), -self.rewards.min(initial=0)) if moves else 0
        floor = min(1.0, max(float(both_ways), self.space.lister.cancelled))
        edges = starts, np.concatenate([heads, self._targets]), self._chances
        graph = Graph(self.budget, count + 1, *edges, floor, drawn=self.space.lister.roundings)
        return graph.discounted(self.criterion.discount), origins

    def tighten(self, heuristic: Heuristic) -> None:
        """Go on with a heuristic that has better upper bounds."""
        self._heuristic = heuristic
        for states, (_, upper, _) in self._estimates(0):
            for array in (self.upper, self.hopes):
                array[states] = np.minimum(array[states], upper)

    def _taken(self, policy: Policy, states: Numbers, moves: Moves) -> Moves:
        (rows, steps), chosen = self._located(states), np.zeros(len(states), np.int64)
        for each in np.unique(steps).tolist():
            stage = int(each) if self.is_timed else None
            chosen[steps == each] = policy.decide(rows[steps == each], stage).actions
        is_taken = moves.actions == np.repeat(chosen, np.diff(moves.starts))
        is_kept = np.repeat(is_taken, widths := np.diff(moves.branch_starts))
        return Moves(
            np.append(0, np.cumsum(is_taken))[moves.starts],
            *(moves.actions[is_taken], moves.rewards[is_taken]),
            np.append(0, np.cumsum(widths[is_taken])),
            *(moves.targets[is_kept], moves.chances[is_kept]),
        )

    def _located(self, states: Numbers) -> tuple[Indices, Reals]:
        """The rows of the model's own variables, and the steps to go."""
        rows = self.space.rows(states)
        steps = self.criterion.horizon - rows[:, -1].astype(np.float64) * self.is_timed
        return rows[:, :-1] if self.is_timed else rows, steps

    def _estimate_new_states(self) -> None:
        """`floors` stay the heuristic's lower bounds. `hopes` start as its upper ones, and are
        then backed up without proof, as `guesses` are."""
        for _, (lower, upper, guesses) in self._estimates(self._states.size):
            arrays = self._states.extended(lower, lower, upper, upper, guesses, lower < upper, 0, 0)
            self.floors, self.lower, self.upper, self.hopes, self.guesses = arrays[:5]
            self.is_open, self._firsts, self._ends = arrays[5:]

    def _estimates(self, first: int) -> Iterator[tuple[Numbers, Reals]]:
        """The states from this one on, a batch at a time."""
        batch, count = 1 + _ENTRIES_AT_ONCE // len(self.space.model.states), self.space.count
        for start in range(first, count, batch):
            states = np.arange(start, min(start + batch, count), dtype=np.uint32)
            (rows, steps), found = self._located(states), np.zeros((3, len(states)))
            found[:, steps > 0] = self._heuristic.estimates(rows[steps > 0], steps[steps > 0])
            self.budget.tick(rows.size // 16)
            yield states, found
