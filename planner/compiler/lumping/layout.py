"""Lay the classes out as a table, and write each action as runs of entries for the kernel."""

import math
from collections import Counter
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from planner.compiler.lumping.groups import WORK_OF_A_CALL
from planner.compiler.lumping.refinement import Choice, Lumping
from planner.diagrams.lumped import Axis, descend
from planner.diagrams.manager import nonzero
from planner.diagrams.stored import StoredDiagram
from planner.model.variables import Variable


class Tuning(NamedTuple):
    """Costs are counted in entries of a plain table."""

    block_size: int = 4096  # entries, whose best values stay in the processor's cache
    cost_of_an_entry: float = 10
    cost_of_an_outcome: float = 1
    cost_of_a_run: float = 5


TUNING = Tuning()

_MOST_SHORTFALL = 64  # a block that is this many times too small takes one more axis
_ENTRIES_IN_A_STEP = 8  # of patterns, for one step of counted work


class Program(NamedTuple):
    """The arrays that kernel/lumped/backup.hpp describes. Action 0 is to stop in a terminal state,
    and the model's actions follow."""

    block_size: int
    action_count: int
    term_count: int
    patterns: NDArray[np.int64]
    run_starts: NDArray[np.int64]
    runs: NDArray[np.uint32]
    rewards: NDArray[np.float64]
    outcome_starts: NDArray[np.int64]
    offsets: NDArray[np.int64]
    weights: NDArray[np.float64]


class Layout:
    """The groups that most actions read come first, which makes the runs long."""

    def __init__(self, lumping: Lumping, discount: float) -> None:
        self._moves = moves = lumping.moves
        manager, counts = moves.manager, moves.counts
        readers = Counter(
            joint
            for choice in lumping.choices
            for joint in manager.support(choice.moves) | manager.support(choice.reward)
        )

        def rank(joint: Variable) -> tuple[int, ...]:
            declared = min(map(moves.source.numbers.__getitem__, moves.groups[joint].members))
            return counts[joint] > 1, -readers[joint], -counts[joint], declared

        self._joints = joints = sorted(counts, key=rank)
        others = [variable for variable in manager.order if variable not in counts]
        manager.store.reorder([manager.numbers[variable] for variable in [*joints, *others]])
        self._firsts = {j: np.unique(moves.classes[j], return_index=True)[1] for j in joints}
        self.size, sizes = lumping.size, [counts[joint] for joint in joints]
        self._strides = {joint: math.prod(sizes[n + 1 :]) for n, joint in enumerate(joints)}
        self._outcomes_of = moves.outcomes(self._strides)
        self._outer = sum(  # the axes that number the blocks
            stride > TUNING.block_size / _MOST_SHORTFALL
            and stride * counts[joint] > TUNING.block_size
            for joint, stride in list(self._strides.items())[:-1]
        )
        self._block_size = math.prod(sizes[self._outer :])

        self.cost = TUNING.cost_of_an_entry * self.size  # of one backup
        self._rewards: list[float] = []
        self._outcomes: list[list[tuple[int, float]]] = []
        self._run_counts = [0]
        self._runs: list[NDArray[np.uint32]] = []
        patterns = [self._add(Choice(lumping.terminal, manager.zero), 0.0)]
        patterns += [self._add(choice, discount) for choice in lumping.choices]
        patterns += [self._add(Choice(nonzero(f), f), 0.0) for f in lumping.shared_reward]
        # An outcome's weight has a factor for each group that it draws, and there are few of those.
        self.operations = 4 * max(map(len, self._outcomes))  # that round, in one expectation
        offsets, weights = zip(*[pair for row in self._outcomes for pair in row], strict=True)
        self.program = Program(
            self._block_size,
            1 + len(lumping.choices),
            len(lumping.shared_reward),
            np.array(patterns, np.int64).T.ravel(),
            np.cumsum(self._run_counts),
            np.concatenate(self._runs).ravel(),
            np.array(self._rewards),
            np.cumsum([0, *map(len, self._outcomes)]),
            np.array(offsets, np.int64),
            np.array(weights),
        )

    @property
    def variables(self) -> list[Variable]:
        """The problem's variables, axis by axis."""
        return [variable for j in self._joints for variable in self._moves.groups[j].members]

    def axes(self) -> list[Axis]:
        """The axes for the problem's manager, once that has the order of `variables`."""
        numbers = self._moves.source.numbers
        return [
            Axis(
                {numbers[v]: values[self._firsts[joint]] for v, values in members.items()},
                listed.to_diagram(self._moves.classes[joint].astype(float)),
            )
            for joint, members, listed in map(self._moves.groups.__getitem__, self._joints)
        ]

    def _add(self, choice: Choice, discount: float) -> NDArray[Any]:
        """Add one action's moves and patterns, and give the pattern that it has in each block."""
        manager, first_move, size = self._moves.manager, len(self._rewards), self._block_size
        cells, (moves, rewards) = manager.partition(choice)
        rows = [self._outcomes_of(int(m) - 1) if m else [] for m in moves]
        self._outcomes += [[(offset, discount * p) for offset, p in row] for row in rows]
        self._rewards += rewards.tolist()
        widths = np.array(list(map(len, rows)))

        diagram = StoredDiagram(manager.arities, *cells.flatten())
        axes = [{manager.numbers[joint]: self._firsts[joint]} for joint in self._joints]
        by_block = descend(diagram, np.array([diagram.root]), axes[: self._outer])
        roots, patterns, uses = np.unique(by_block, return_inverse=True, return_counts=True)
        entries = len(by_block) + size * len(roots)
        manager.budget.tick(WORK_OF_A_CALL * int(widths.sum()) + entries // _ENTRIES_IN_A_STEP)
        cell = diagram.leaves.astype(np.int32)[~descend(diagram, roots, axes[self._outer :])]

        is_start = np.diff(cell, prepend=-1) != 0
        is_start[::size] = True
        starts = np.flatnonzero(is_start)
        runs = np.array(
            [starts // size, cell[starts], starts % size, np.diff(starts, append=len(cell))]
        )
        runs = runs[:, widths[runs[1]] > 0]
        pattern, move, start, length = runs[:, np.lexsort(runs[1::-1])]
        each = TUNING.cost_of_a_run + TUNING.cost_of_an_outcome * length * widths[move]
        self.cost += float(uses[pattern] @ each) + TUNING.cost_of_a_run * len(by_block)
        self._runs.append(np.array([first_move + move, start, length], np.uint32).T)
        first_pattern = len(self._run_counts) - 1
        self._run_counts += np.bincount(pattern, minlength=len(roots)).tolist()
        return first_pattern + patterns
