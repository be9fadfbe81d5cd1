"""The engine for listed states."""

import math
from collections.abc import Sequence
from functools import cached_property, reduce
from typing import cast

import numpy as np

from planner._kernel import TransitionBlock
from planner.formats.beliefs import Mixture
from planner.mdp.criteria import Criterion
from planner.model.variables import Variable
from planner.pomdp.engine import NEARLY_EQUAL
from planner.pomdp.finite import NOT_SOLVED, FiniteEngine, Vector, rounded_bits
from planner.pomdp.listed.blocks import exits, find_blocks
from planner.pomdp.listed.fan import Belief, ListedFan, ListedShelf, Move, Way, expected
from planner.pomdp.listed.process import Process, Step
from planner.pomdp.plans import Point, Shelf
from planner.runtime.errors import InputError
from planner.solution.graph import Seen, Signal

_INFORMED_WORK = 3e8  # products that the fast informed bound may take in all
_FEWEST_INFORMED_BACKUPS = 20


class ListedEngine(FiniteEngine[Vector, Belief]):
    def __init__(
        self, name: str, process: Process, criterion: Criterion, splits: bool = False
    ) -> None:
        """If it `splits`, the listing's blocks give way to the smallest that there are."""
        super().__init__(process.problem.model, criterion, process.problem.manager.budget)
        self.name, self.process = name, process
        first = process.first_belief()
        self.blocks = (
            find_blocks(process, np.flatnonzero(first)) if splits else process.listing.blocks
        )
        self.listing = process.listing._replace(blocks=self.blocks)
        order = np.argsort(self.blocks, kind="stable")
        ends = np.searchsorted(self.blocks[order], np.arange(self.blocks.max() + 1))
        self.members = np.split(order, ends)[1:]
        self._places = np.zeros(process.size, np.uint32)  # of each state within its block
        for members in self.members:
            self._places[members] = np.arange(len(members))
        self.start = self._in_its_block(first)
        rewards = np.array([step.reward for step in process.steps])
        self.banned = (rewards == -math.inf).any(axis=1).tolist()
        finite = np.where(np.isfinite(rewards), rewards, 0.0)
        self.reward_range = min(0.0, float(finite.min())), max(0.0, float(finite.max()))
        longest = max(step.moves.terms + step.sensor.terms for step in process.steps)
        self.roundings = longest + max(map(len, self.members)) + 4 * len(self.model.dynamics)
        self._moves: dict[tuple[int, int], Move] = {}
        self._shelves_after: dict[tuple[Shelf, int], list[ListedShelf]] = {}

    def constant(self, value: float) -> Vector:
        return np.full(self.process.size, float(value))

    def blind(self, action: int, future: Vector) -> Vector:
        step = self.process.steps[action]
        return self._discounted(step, step.moves.backward(future[step.targets, None]))

    def maximum(self, functions: Sequence[Vector]) -> Vector:
        return reduce(np.maximum, functions)

    def change(self, f: Vector, g: Vector) -> float:
        return float(np.abs(np.subtract(f, g, out=np.zeros(len(f)), where=f != g)).max())

    def shifted(self, f: Vector, amount: float) -> Vector:
        return f + amount

    def mean(self, alpha: Vector, belief: Belief) -> float:
        return expected(alpha, belief.chances, any(self.banned))

    def informed(self, ceilings: list[Vector]) -> list[Vector]:
        """The fast informed bound (Hauskrecht 2000), if it is affordable: as if the last state were
        seen, and the observation, but not the next state."""
        if len(ceilings) == 1 or not self._informed_backups:
            return super().informed(ceilings)
        table, results = np.column_stack(ceilings), []
        for step, likelihoods in zip(self.process.steps, self._likelihoods, strict=True):
            after = table[step.targets, None, :]
            shape = len(after), len(step.signals), len(ceilings)
            joint = np.multiply(likelihoods, after, out=np.zeros(shape), where=likelihoods > 0)
            sums = step.moves.backward(joint.reshape(shape[0], shape[1] * shape[2]))
            best = sums.reshape(self.process.size, *shape[1:]).max(axis=2)
            results.append(self._discounted(step, best.sum(axis=1)))
        return results

    def stationary_ceilings(self) -> list[Vector]:
        ceilings = super().stationary_ceilings()
        for _ in range(self._informed_backups):
            self.budget.poll()
            before, ceilings = ceilings, self.informed(ceilings)
            if self.is_settled(max(map(self.change, before, ceilings))):
                break
        return ceilings

    def reward(self, belief: Belief, action: int) -> float:
        return self.mean(self.within(self.process.steps[action].reward, belief.block), belief)

    def within(self, f: Vector, block: int) -> Vector:
        return f[self.members[block]]

    def new_shelf(self, block: int, steps: float) -> ListedShelf:
        ceilings = np.column_stack([self.within(f, block) for f in self.ceilings(steps)])
        worst = self.reward_range[0] * self.criterion.weight_of(steps)
        span = math.inf if any(self.banned) else float(ceilings.max()) - worst
        return ListedShelf(block, steps, ceilings, span)

    def shelves_after(self, shelf: Shelf, action: int) -> list[ListedShelf]:
        if (shelf, action) not in self._shelves_after:
            self._shelves_after[shelf, action] = [
                cast(ListedShelf, self.shelf(way.block, shelf.steps - 1))
                for way in self.move(shelf.block, action).ways
            ]
        return self._shelves_after[shelf, action]

    def point(self, belief: Belief, steps: float) -> Point:
        shelf, chances = cast(ListedShelf, self.shelf(belief.block, steps)), belief.chances
        known = shelf.points.get(key := hash(rounded_bits(chances)))
        if known and (np.abs(known.belief.chances - chances) <= NEARLY_EQUAL * chances).all():
            return known
        ceilings = shelf.sawtooth.action_bounds_at(chances)
        point = Point(belief, shelf, ceilings, ceilings[:], number=shelf.sawtooth.add(chances))
        shelf.points[key] = point
        return point

    def fan(self, point: Point, action: int) -> ListedFan:
        return ListedFan(self, point, action)

    def move(self, block: int, action: int) -> Move:
        if (block, action) not in self._moves:
            step, ways, signals = self.process.steps[action], [], list[Signal]()
            moves, found = exits(step, self.members[block])
            leads_to = self.blocks[[step.targets[each.outcomes[0]] for each in found]]
            for target in np.unique(leads_to).tolist():
                own = [each for each, to in zip(found, leads_to, strict=True) if to == target]
                members, outcomes = (
                    np.concatenate(p).astype(np.uint32) for p in zip(*own, strict=True)
                )
                sensor, seen = step.sensor.restricted(outcomes)
                places, count = self._places[step.targets[outcomes]], len(self.members[target])
                passage = TransitionBlock(moves, members, sensor, places, count)
                ways.append(Way(passage, target, slice(len(signals), len(signals) + len(seen))))
                signals += [step.signals[number] for number in seen]
            self._moves[block, action] = Move(self.within(step.reward, block), ways, tuple(signals))
        return self._moves[block, action]

    def flattened(self, belief: Belief) -> Belief:
        return Belief(belief.block, (belief.chances > 0) / np.count_nonzero(belief.chances))

    def belief(self, mixture: Mixture, steps: float) -> Belief:
        process, chances = self.process, self.constant(0)
        is_solved = (process.listing.steps >= steps) & (self.blocks >= 0)
        for weight, marginals in mixture:
            case = self.constant(float(weight))
            for variable, marginal in zip(self.model.states, marginals, strict=True):
                table = np.zeros(len(variable.domain))
                table[[int(value) for value, _ in marginal]] = list(map(float, marginal.values()))
                case *= table[process.rows.columns[variable]]
            if np.count_nonzero(case[is_solved]) < math.prod(map(len, marginals)):
                raise InputError(NOT_SOLVED)
            chances += case
        return self._in_its_block(chances)

    def after(self, belief: Belief, action: int, seen: Seen) -> Belief | None:
        move = self.move(belief.block, action)
        if (signal := Signal(seen.positions)) not in move.signals:
            return None
        return move.posterior(belief.chances, move.signals.index(signal))

    def marginal(self, belief: Belief, variable: Variable) -> list[float]:
        values = self.process.rows.columns[variable][self.members[belief.block]]
        return list(map(float, np.bincount(values, belief.chances, len(variable.domain))))

    def export(self, alpha: Vector) -> Vector:
        return alpha

    def load(self, stored: Vector) -> Vector:
        return stored

    def _in_its_block(self, chances: Vector) -> Belief:
        block, *others = np.unique(self.blocks[chances > 0]).tolist()
        if others:
            raise InputError(
                "this belief mixes states that the agent can always tell apart, so it was not "
                "solved; solve again with --all-states"
            )
        return Belief(block, self.within(chances, block) / chances.sum())

    def _discounted(self, step: Step, future: Vector) -> Vector:
        return step.reward + self.discount * future if self.discount else step.reward

    @cached_property
    def _informed_backups(self) -> int:
        steps, horizon = self.process.steps, self.criterion.horizon
        each = len(steps) * sum(
            (s.moves.entries + self.process.size) * len(s.signals) for s in steps
        )
        affordable = int(_INFORMED_WORK / (each + 1))
        needed = _FEWEST_INFORMED_BACKUPS if horizon == math.inf else max(horizon, 10)
        return affordable if affordable >= needed else 0

    @cached_property
    def _likelihoods(self) -> list[Vector]:
        """For each action, of each signal at each outcome."""
        return [
            step.sensor.backward(np.eye(count)).reshape(len(step.targets), count, 1)
            for step in self.process.steps
            for count in [len(step.signals)]
        ]
