"""The engine for states that are few enough to list."""

import math
from collections.abc import Callable, Hashable, Sequence
from functools import cache, cached_property, partial, reduce
from typing import cast

import numpy as np

from planner._kernel import TransitionBlock
from planner.formats.beliefs import Mixture
from planner.mdp.criteria import Criterion
from planner.model.variables import Variable
from planner.pomdp.engine import MOST_ITERATIONS, NEARLY_EQUAL, Start
from planner.pomdp.finite import NOT_SOLVED, FiniteEngine, Vector
from planner.pomdp.listed.action_node import (
    InitialBounds,
    ListedActionNode,
    ListedAlphaSet,
    expected,
)
from planner.pomdp.listed.blocks import Belief, BlockAction, BlockEdge, find_blocks, outcome_groups
from planner.pomdp.listed.chains import Indices
from planner.pomdp.listed.process import ListedAction, Process
from planner.pomdp.plans import AlphaSet, BeliefNode
from planner.runtime.errors import InputError
from planner.solution.graph import Seen, Signal

_INFORMED_WORK = 3e8  # products that the fast informed bound may take in all
_FEWEST_INFORMED_BACKUPS = 20
_MOST_INFORMED_SIGNALS = 4000  # a square matrix of this size is made for their likelihoods
_MOST_STATES_IN_A_KEY = 1024
_MOST_PACKED = 200  # observations that can follow one state


class ListedEngine(FiniteEngine[Vector, Belief]):
    """Stores beliefs and alpha functions as vectors over one block of the listed states."""

    def __init__(
        self, name: str, process: Process, criterion: Criterion, splits: bool = False
    ) -> None:
        """With `splits`, the smallest possible blocks replace those of the listing."""
        super().__init__(process.problem.model, criterion, process.problem.manager.budget)
        self.name, self.process = name, process
        first = process.first_belief()
        views = process.views(np.flatnonzero(first))
        self.blocks = process.listing.blocks
        if splits:
            self.blocks = find_blocks(process, views.values())
        self.listing = process.listing._replace(blocks=self.blocks)
        order = np.argsort(self.blocks, kind="stable")
        ends = np.searchsorted(self.blocks[order], np.arange(self.blocks.max() + 1))
        self.members = np.split(order, ends)[1:]
        self._places = np.zeros(process.size, np.uint32)  # each state's index within its block
        for members in self.members:
            self._places[members] = np.arange(len(members))
        self.starts = [self._start(first, seen, states) for seen, states in views.items()]
        rewards = np.array([step.reward for step in process.steps])
        self.banned = (rewards == -math.inf).any(axis=1).tolist()
        finite = np.where(np.isfinite(rewards), rewards, 0.0)
        self.reward_range = min(0.0, float(finite.min())), max(0.0, float(finite.max()))
        longest = max(step.moves.terms + step.sensor.terms for step in process.steps)
        self.roundings = longest + max(map(len, self.members)) + 4 * len(self.model.dynamics)
        self.effect, self.next_sets = cache(self._block_action), cache(self._find_next_sets)

    def constant(self, value: float) -> Vector:
        return np.full(self.process.size, float(value))

    def blind(self, action: int, future: Vector) -> Vector:
        step = self.process.steps[action]
        return self._discounted(step, step.moves.backward(future.take(step.targets)[:, None]))

    def maximum(self, functions: Sequence[Vector]) -> Vector:
        return reduce(np.maximum, functions)

    def change(self, f: Vector, g: Vector) -> float:
        return float(np.abs(np.subtract(f, g, out=np.zeros(len(f)), where=f != g)).max())

    def mean(self, alpha: Vector, belief: Belief) -> float:
        return expected(alpha, belief.chances, any(self.banned))

    def informed(self, action_bounds: list[Vector]) -> list[Vector]:
        """The fast informed bound (Hauskrecht 2000), if it is affordable: as if the last state were
        seen, and the observation, but not the next state."""
        if len(action_bounds) == 1 or not self._informed_backups:
            return super().informed(action_bounds)
        table, results = np.column_stack(action_bounds), []
        for step, likelihoods in zip(self.process.steps, self._likelihoods, strict=True):
            after, width = table[step.targets, :, None], likelihoods.shape[2]
            if any(self.banned):
                joint = np.zeros((len(after), len(action_bounds), width))
                np.multiply(likelihoods, after, out=joint, where=likelihoods > 0)
            else:
                joint = likelihoods * after
            sums = step.moves.backward(joint.reshape(len(after), len(action_bounds) * width))
            by_action = sums.reshape(self.process.size, len(action_bounds), width).swapaxes(0, 1)
            results.append(self._discounted(step, self.maximum(list(by_action)).sum(axis=1)))
        return results

    def stationary_bounds(self) -> list[Vector]:
        if any(self.banned):
            return self._informed_from_above(super().stationary_bounds())
        _, best = self._enclosed(self._mdp_backup, self.constant(0), MOST_ITERATIONS)
        seen = np.array(super().informed([best]))
        if not self._informed_backups:
            return list(seen)
        _, informed = self._enclosed(
            lambda f: np.array(self.informed(list(f))), seen, self._informed_backups
        )
        return list(informed)

    def stationary_blind(self, action: int) -> Vector:
        if self.banned[action]:
            return super().stationary_blind(action)
        staying = self.process.steps[action].reward / (1 - self.discount)
        return self._enclosed(partial(self.blind, action), staying, MOST_ITERATIONS)[0]

    def _enclosed(
        self, backup: Callable[[Vector], Vector], f: Vector, most: int
    ) -> tuple[Vector, Vector]:
        """Bounds on the fixed point of a backup, from its least and largest change (MacQueen 1966).
        These meet soon where the states mix or the episodes end, even at a discount near 1."""
        ahead, f = self.discount / (1 - self.discount), backup(f)
        for _ in range(most):
            self.budget.poll()
            before, f = f, backup(f)
            low, high = float((change := f - before).min()), float(change.max())
            if self.is_settled(high - low):
                break
        least, largest = (reward / (1 - self.discount) for reward in self.reward_range)
        return np.maximum(f + ahead * low, least), np.minimum(f + ahead * high, largest)

    def _informed_from_above(self, action_bounds: list[Vector]) -> list[Vector]:
        for _ in range(self._informed_backups):
            self.budget.poll()
            before, action_bounds = action_bounds, self.informed(action_bounds)
            if self.is_settled(max(map(self.change, before, action_bounds))):
                break
        return action_bounds

    def reward(self, belief: Belief, action: int) -> float:
        rewards = self.within(self.process.steps[action].reward, belief.block)
        return expected(rewards, belief.chances, self.banned[action])

    def key_of(self, belief: Belief) -> Hashable:
        block, chances = belief
        return (block, chances.tobytes()) if len(chances) <= _MOST_STATES_IN_A_KEY else None

    def within(self, f: Vector, block: int) -> Vector:
        return f[self.members[block]]

    def new_alpha_set(self, block: int, steps: float) -> ListedAlphaSet:
        shape = len(self.members[block]), len(self.actions)
        return ListedAlphaSet(block, steps, shape, partial(self._initial_bounds, block, steps))

    def _initial_bounds(self, block: int, steps: float) -> InitialBounds:
        action_bounds = np.column_stack([self.within(f, block) for f in self.action_bounds(steps)])
        worst = self.reward_range[0] * self.criterion.weight_of(steps)
        span = math.inf if any(self.banned) else float(action_bounds.max()) - worst
        return InitialBounds(action_bounds, span)

    def alpha_set(self, block: int, steps: float) -> ListedAlphaSet:
        return cast(ListedAlphaSet, super().alpha_set(block, steps))

    def _find_next_sets(self, alpha_set: AlphaSet, action: int) -> list[ListedAlphaSet]:
        edges, steps = self.effect(alpha_set.block, action).edges, alpha_set.steps - 1
        return [self.alpha_set(edge.block, steps) for edge in edges]

    def belief_node(self, belief: Belief, steps: float) -> BeliefNode:
        alpha_set = self.alpha_set(belief.block, steps)
        chances = belief.chances
        self.work += 20_000 + 60 * len(chances)
        known = alpha_set.points.get(key := hash(self.rounded_bits(chances)))
        if known and (np.abs(known.belief.chances - chances) <= NEARLY_EQUAL * chances).all():
            return known
        action_bounds = alpha_set.sawtooth.action_bounds_at(chances)
        node = BeliefNode(belief, alpha_set, action_bounds, number=alpha_set.sawtooth.add(chances))
        alpha_set.points[key] = node
        return node

    def action_node(self, node: BeliefNode, action: int) -> ListedActionNode:
        effect = self.effect(node.belief.block, action)
        return ListedActionNode(self, node, action, effect, self.next_sets(node.alpha_set, action))

    def lookahead(self, belief: Belief, steps: float) -> list[float]:
        """It makes no nodes, and so needs no upper bound."""
        (block, chances), values = belief, []
        for action in self.actions:
            effect, future = self.effect(block, action), 0.0
            for edge in effect.edges:
                plans = self.alpha_set(edge.block, steps - 1)
                count = edge.branches.stop - edge.branches.start
                best, winners = np.empty(count), np.empty(count, np.int32)
                best.fill(-math.inf)
                edge.transition.raise_to(chances, plans.matrix, 0, len(plans.plans), best, winners)
                if (total := sum(best.tolist())) == -math.inf:  # or some branch cannot happen
                    total = sum(best[edge.transition.masses(chances) > 0].tolist())
                future += total
            values.append(
                expected(effect.reward, chances, self.banned[action]) + self.discount * future
            )
        return values

    def _block_action(self, block: int, action: int) -> BlockAction:
        step, edges, signals = self.process.steps[action], [], list[Signal]()
        moves, found = outcome_groups(step, self.members[block])
        leads_to = self.blocks[[step.targets[each.outcomes[0]] for each in found]]
        for target in np.unique(leads_to).tolist():
            own = [each for each, to in zip(found, leads_to, strict=True) if to == target]
            members = np.concatenate([group.members for group in own]).astype(np.uint32)
            outcomes = np.concatenate([group.outcomes for group in own]).astype(np.uint32)
            sensor, seen = step.sensor.restricted(outcomes)
            places, count = self._places[step.targets[outcomes]], len(self.members[target])
            transition = TransitionBlock(moves, members, sensor, places, count)
            branches = slice(len(signals), len(signals) + len(seen))
            edges.append(BlockEdge(transition, target, branches))
            signals += [step.signals[number] for number in seen]
        return BlockAction(self.within(step.reward, block), edges, tuple(signals))

    def flattened(self, belief: Belief) -> Belief:
        return Belief(belief.block, (belief.chances > 0) / np.count_nonzero(belief.chances))

    def belief(self, mixture: Mixture, steps: float) -> Belief:
        process, chances = self.process, self.constant(0)
        is_solved = (process.listing.steps >= steps) & (self.blocks >= 0)
        for weight, marginals in mixture:
            case = self.constant(float(weight))
            for variable, marginal in zip(self.model.states, marginals, strict=True):
                case *= self.probabilities(variable, marginal)[process.rows.columns[variable]]
            if np.count_nonzero(case[is_solved]) < math.prod(map(len, marginals)):
                raise InputError(NOT_SOLVED)
            chances += case
        return self._in_its_block(chances)

    def after(self, belief: Belief, action: int, seen: Seen) -> Belief | None:
        effect = self.effect(belief.block, action)
        if (signal := Signal(seen.positions)) not in effect.signals:
            return None
        return effect.posterior(belief.chances, effect.signals.index(signal))

    def marginal(self, belief: Belief, variable: Variable) -> list[float]:
        values = self.process.rows.columns[variable][self.members[belief.block]]
        return list(map(float, np.bincount(values, belief.chances, len(variable.domain))))

    def export(self, alpha: Vector) -> Vector:
        return alpha

    def load(self, stored: Vector) -> Vector:
        return stored

    def _start(self, first: Vector, seen: tuple[int, ...], states: Indices) -> Start:
        chances = np.zeros(len(first))
        chances[states] = first[states]
        return Start(float(chances.sum() / first.sum()), self._in_its_block(chances), seen)

    def _in_its_block(self, chances: Vector) -> Belief:
        block, *others = np.unique(self.blocks[chances > 0]).tolist()
        if others:
            raise InputError(
                "this belief mixes states that the agent can always tell apart, so it was not "
                "solved; solve again with --all-states"
            )
        return Belief(block, self.within(chances, block) / chances.sum())

    def _discounted(self, step: ListedAction, future: Vector) -> Vector:
        return step.reward + self.discount * future if self.discount else step.reward

    @cached_property
    def _informed_backups(self) -> int:
        steps, horizon = self.process.steps, self.criterion.horizon
        if self.process.is_certain or any(len(s.signals) > _MOST_INFORMED_SIGNALS for s in steps):
            return 0
        products = sum((s.moves.entries + self.process.size) * len(s.signals) for s in steps)
        affordable = int(_INFORMED_WORK / (len(steps) * products + 1))
        needed = _FEWEST_INFORMED_BACKUPS if horizon == math.inf else max(horizon, 10)
        return affordable if affordable >= needed else 0

    @cached_property
    def _likelihoods(self) -> list[Vector]:
        """For each action, the probability of each observation at each outcome."""
        return [_packed_likelihoods(step)[:, None, :] for step in self.process.steps]


def _packed_likelihoods(step: ListedAction) -> Vector:
    """Observations that never follow the same state share a column, as most do where a variable is
    fully observed."""
    count = len(step.signals)
    likelihoods = step.sensor.backward(np.eye(count)).reshape(len(step.targets), count)
    marks = np.where(likelihoods > 0, math.inf, 0.0)  # which no small probability rounds to 0
    sources = step.moves.backward(marks).reshape(len(step.reward), count) > 0
    if sources.sum(axis=1).max(initial=0) > _MOST_PACKED:
        return likelihoods
    packed, taken = np.zeros_like(likelihoods.T), list[int]()  # the states of each column, as bits
    for own, bits in zip(likelihoods.T, np.packbits(sources.T, axis=1), strict=True):
        states = int.from_bytes(bits.tobytes())
        column = next((n for n, others in enumerate(taken) if not others & states), len(taken))
        taken += [0] * (column == len(taken))
        taken[column] |= states
        packed[column] += own
    return np.ascontiguousarray(packed[: len(taken)].T)
