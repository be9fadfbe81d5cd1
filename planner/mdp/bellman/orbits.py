"""The backup on a table for a model with symmetries that move actions, such as a ring.

If a symmetry takes action a to b, then b is worth in a state's image what a is worth in the state.
So only the first action of each orbit is backed up in all states. The representative of an orbit of
states then finds what its other actions are worth in its images, and only its result is kept.
"""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple, cast

import numpy as np

from planner._kernel import Selection, gather
from planner.compiler.symmetry.permutations import Orbit, Permutations
from planner.diagrams.algebra import ValueBounds
from planner.diagrams.manager import TIE, Add, AddManager
from planner.diagrams.orbits import Integers, Moves, StoredOrbits, policy_codes, slices
from planner.diagrams.stored import StoredDiagram, StoredTable
from planner.diagrams.table.dense import Reals, Table
from planner.diagrams.table.entries import Places
from planner.diagrams.table.orbit_values import OrbitValues
from planner.diagrams.table.program import ProgramBuilder
from planner.mdp.backups import Backup, Rule
from planner.mdp.bellman.finite import BackedUp, FiniteBellman, FiniteRule, load_bounds
from planner.mdp.bellman.finite_states import FiniteStates
from planner.mdp.bellman.rounding import DenseRounding
from planner.model.quotient import TieSets
from planner.solution.stages import ResumeState
from planner.solution.summary import SymmetryFigures


class Batch(NamedTuple):
    """Orbits of actions, whose first actions share one table program."""

    orbits: Sequence[Orbit]
    design: ProgramBuilder


class OrbitBellman(FiniteBellman[Table]):
    """A *candidate* is a batch with a symmetry. It offers each representative the best result that
    the batch has in the representative's image under that symmetry."""

    algebra: OrbitValues

    def __init__(
        self, states: FiniteStates, group: Permutations, batches: Sequence[Batch], cost: float
    ) -> None:
        manager, axes = states.manager, batches[0].design.states
        members, is_whole = group.members()
        moves = Moves([len(axis.domain) for axis in axes], group.rows(members))
        generators = [] if is_whole else [x[: len(axes)].tolist() for x in group.generators]
        values = OrbitValues(manager, axes, moves, generators, states.solved_set, states.threads)
        super().__init__(states, values)
        self._rounding, self._cost = DenseRounding(states.whole), cost
        self._orbit_count = sum(len(batch.orbits) for batch in batches)
        with manager.everywhere():
            self._starts = np.cumsum([0, *[len(batch.design.entries.states) for batch in batches]])
            self._find_candidates(group, batches)
            self._programs = [
                (design.program(states.threads), self._sources(design)) for _, design in batches
            ]
        self._input = np.empty(len(values.orbit_of))
        # The results of all batches. The entry at the end stands for no legal action.
        self._best = np.full(self._starts[-1] + 1, math.nan)
        self._choices = np.zeros(len(self._best), np.int32)

    def load(self, state: ResumeState) -> ValueBounds[Table]:
        """A function of all states waits for the backup, which counts its move as an error."""
        is_own = self.algebra.holds(state.lower) and self.algebra.holds(state.upper)
        return load_bounds(self.algebra if is_own else self.algebra.plain, state)

    def backup(self, value: ValueBounds[Any], steps: int, rule: Rule) -> Backup:
        backup = super().backup(value, steps, rule)
        if (ties := self.states.whole.model.ties) is None:
            return backup
        actions = cast(StoredOrbits, cast(FiniteRule, backup.rule).actions)
        return backup._replace(rule=_RuleWithTies(self._manager, actions, ties))

    def greedy(self, value: Table) -> BackedUp[Table]:
        algebra, orbits = self.algebra, self.algebra.orbits
        self._run_batches(value * self._discount)
        best = np.empty(len(orbits.representatives))
        codes = [self._decide(part, best[part]) for part in slices(len(best), len(self._entries))]
        best[self._ended] = 0
        if len(orbits.numbers):  # the representatives of an orbit may differ by rounding
            each, best = best, np.full(algebra.count, math.inf)
            np.minimum.at(best, orbits.numbers, each)
        result = Table(best[algebra.stand_ins])
        policy = StoredOrbits(
            self._manager.arities, algebra.axes, np.zeros(0), np.concatenate(codes), orbits
        )
        if len(orbits.moves.rows) > 1:
            self.states.symmetry = self._figures()
        size = max(self._rounding.floor, result.magnitude())
        return BackedUp(result, policy, self._rounding.of(value, result) + TIE * size)

    def follow(self, value: Table, actions: Add | None) -> BackedUp[Table]:
        raise AssertionError("a given policy need not be symmetric")

    def cost(self) -> float:
        return self._cost

    def _figures(self) -> SymmetryFigures:
        figures = SymmetryFigures(
            description="states that a symmetry maps to each other share their backup",
            states=self.algebra.count,
            actions=self._orbit_count,
        )
        if self.algebra.prefers_tables:
            figures["nodes_of"] = "orbits"
        return figures

    def _run_batches(self, future: Table) -> None:
        values = np.resize(future.values, self.algebra.count)
        for number, (program, sources) in enumerate(self._programs):
            gather(values, sources, 1.0, self._input, self.states.threads)
            own = slice(*self._starts[number : number + 2])
            results = self._best[own], self._choices[own]
            program.run(self._input, Selection.BEST, self._rounding.floor, *results)

    def _decide(self, part: slice, best: Reals) -> Integers:
        """Write the values of some representatives to `best`, and give their best actions."""
        self._manager.budget.poll()
        entries = self._entries[:, part].astype(np.intp)
        offers = self._best.take(entries)
        offers += self._rewards[:, part]
        np.fmax.reduce(offers, out=best, initial=-math.inf)
        tied = np.flatnonzero(offers >= best - TIE * np.maximum(abs(best), self._rounding.floor))
        candidates, states = np.divmod(tied, len(best))
        are_best = np.zeros((len(best), 1 + len(self.states.whole.actions)), bool)
        are_best[:, 0], are_best[states, 0] = True, False
        actions = self._actions[candidates, self._choices.take(entries.take(tied))]
        are_best[states, 1 + actions] = True
        return policy_codes(are_best)

    def _find_candidates(self, group: Permutations, batches: Sequence[Batch]) -> None:
        """For each candidate and representative, find the entry of the batch's result, and the
        reward that all actions share. For each candidate, find what the batch's choices stand for."""
        whole, axes, orbits = self.states.whole, batches[0].design.states, self.algebra.orbits
        places, shape = orbits.representatives, orbits.moves.shape
        symmetries = [group.rows(group.covering(batch.orbits)) for batch in batches]
        count = sum(map(len, symmetries))
        self._ended = self._manager.dense_sum([whole.terminal], axes)[places] != 0
        self._entries = np.empty((count, len(places)), np.min_scalar_type(self._starts[-1]))
        self._actions = np.zeros((count, max(len(batch.orbits) for batch in batches)), np.intp)
        shared, candidate = self._manager.dense_sum(whole.shared_reward, axes), 0
        self._rewards = shared[places][None]  # one row serves as long as all are equal
        for (own, design), rows, start in zip(batches, symmetries, self._starts, strict=False):
            firsts = list(map(min, own))
            legal = [whole.actions[first].legal for first in firsts]
            has_choice = self._manager.dense_sum(legal, axes) > 0
            for row in rows:
                self._manager.budget.poll()
                images = (move := Moves(shape, row[None])).images(places).ravel()
                is_open = has_choice[images] & ~self._ended
                entries = start + design.entries.of_state[images].astype(np.int64)
                self._entries[candidate] = np.where(is_open, entries, self._starts[-1])
                self._actions[candidate, : len(own)] = move.actions[0, firsts]
                if len(self._rewards) < count and (shared[images] != self._rewards[0]).any():
                    self._rewards = self._rewards.repeat(count, axis=0)
                self._rewards[candidate % len(self._rewards)] = shared[images]
                candidate += 1

    def _sources(self, design: ProgramBuilder) -> Places:
        """The orbit of each entry of the program's input."""
        places = design.input_places()
        return self.algebra.orbit_of if places is None else self.algebra.orbit_of[places]


class _RuleWithTies(NamedTuple):
    """The rule of a quotient whose policy must list all the best actions. It is a table of all
    states, as such a quotient is small."""

    manager: AddManager
    actions: StoredOrbits
    ties: TieSets

    def same_as(self, other: Any) -> bool:
        return isinstance(other, _RuleWithTies) and self.actions.same_as(other.actions)

    def export(self) -> StoredDiagram:
        return FiniteRule(self.manager, self.export_cheaply()).export()

    def export_cheaply(self) -> StoredTable:
        located, firsts = self.actions.orbits.all, self.actions.orbits.moves.actions[0]
        are_best = np.zeros((len(located.positions), len(firsts) + 1), bool)
        for states, actions in self.actions.best_actions(located):
            are_best[states, actions] = True
        are_best = are_best.take(firsts, axis=1)  # an action ties with those that repeat it
        keys = np.packbits(are_best, axis=1)
        _, rows, codes = np.unique(keys.view(f"V{keys.shape[1]}").ravel(), True, True)
        leaves = [self.ties.leaf(np.flatnonzero(row).tolist()) for row in are_best[rows]]
        codes = codes.astype(np.min_scalar_type(len(leaves)))
        return StoredTable(self.actions.arities, self.actions.axes, np.array(leaves, float), codes)
