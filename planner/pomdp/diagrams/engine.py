"""The engine for finite models on decision diagrams, as in Symbolic Perseus (Poupart 2005)."""

import math
from collections.abc import Hashable, Sequence
from functools import cache, reduce
from typing import Any, cast

import numpy as np

from planner.compiler.problem import Problem
from planner.compiler.reachability.forward import Forward
from planner.diagrams.algebra import Algebra
from planner.diagrams.manager import Add, nonzero, where
from planner.diagrams.stored import StoredDiagram
from planner.formats.beliefs import Mixture
from planner.mdp.bellman.rounding import operation_count
from planner.mdp.criteria import Criterion
from planner.model.variables import Variable
from planner.pomdp.diagrams.filtering import Filter, indicator
from planner.pomdp.engine import NEARLY_EQUAL, Start
from planner.pomdp.finite import LEAST_CHANCE, NOT_SOLVED, FiniteActionNode, FiniteEngine
from planner.pomdp.plans import AlphaSet, BeliefNode, Plan
from planner.runtime.errors import InputError
from planner.solution.graph import Seen, Signal

_MOST_NODES_ITERATED = 100_000
_ULPS_MERGED = 32
_MOST_POINTS_COMPARED = 16  # the latest ones, as each comparison is a product of diagrams


class DiagramEngine(FiniteEngine[Any, Add]):
    """Stores beliefs as ADDs, and alpha functions in the diagrams of the given algebra."""

    def __init__(
        self, problem: Problem, criterion: Criterion, algebra: Algebra[Any], steps: Add
    ) -> None:
        """`steps` has the most steps to go for which each state is solved."""
        super().__init__(problem.model, criterion, problem.manager.budget)
        self.name, self.algebra, self.manager = algebra.name, algebra, problem.manager
        manager, states = problem.manager, problem.model.states
        self._problem, self._steps = problem, steps
        alive = nonzero(steps) * (1 - problem.terminal)
        self._resting = [1 - alive * action.legal for action in problem.actions]
        self._own_rewards = []
        for action in problem.actions:
            reward = algebra.lift([*problem.shared_reward, *action.reward])
            ban = where(action.legal, manager.zero, manager.constant(-math.inf))
            self._own_rewards.append(algebra.zero_where(reward + algebra.lift([ban]), 1 - alive))
        self.banned = [algebra.bounds(reward)[0] == -math.inf for reward in self._own_rewards]
        ends = [0.0, *[end for f in self._own_rewards for end in algebra.finite_range(f)]]
        self.reward_range = min(ends), max(ends)
        self._uniform = [{state: manager.uniform(state) for state in states}]
        self._averaging = manager.transition(self._uniform[0])
        self._blind = [algebra.expectations([action.step]) for action in problem.actions]
        drawn = [*[state.primed for state in states], *self.model.observations]
        priming = {state: manager.index(state.primed) for state in states}
        sensed = [[priming, *action.network.elimination(drawn)] for action in problem.actions]
        self._sensed = [algebra.expectations([step]) for step in sensed]
        self.roundings = 4 * max(operation_count(manager, [*s, *self._uniform]) for s in sensed)
        self.filter = cache(self._filter)
        self._nodes: dict[Hashable, BeliefNode] = {}
        self._forward = Forward(problem, "densities", in_place=True)
        first = math.prod(self._forward.initial_factors(), start=manager.one)
        self.starts = [Start(1.0, self.normalised(first))]

    def constant(self, value: float) -> Any:
        return self.algebra.lift([self.manager.constant(value)])

    def blind(self, action: int, future: Any) -> Any:
        return self._discounted(action, next(self._blind[action](future)))

    def regress(self, action: int, regions: Sequence[tuple[Add, Any]]) -> Any:
        """The action's value if each region of observations is followed by its alpha function."""
        if len(regions) == 1:
            return self.blind(action, regions[0][1])
        parts = [self.algebra.zero_where(alpha, 1 - region) for region, alpha in regions]
        return self._discounted(action, next(self._sensed[action](sum(parts, self.constant(0)))))

    def maximum(self, functions: Sequence[Any]) -> Any:
        if isinstance(functions[0], Add):
            return reduce(Add.maximum, functions)
        count = len(functions)
        best = self.algebra.maximiser([[]] * count, functions, [self.manager.one] * count, 0.0)
        return self._tidy(best(self.constant(0))[0])

    def change(self, f: Any, g: Any) -> float:
        low, high = self.algebra.difference(f, g)
        return max(-low, high)

    def mean(self, alpha: Any, belief: Add) -> float:
        if isinstance(alpha, Add):
            return self.mass(alpha * belief)
        mean, error = self.algebra.mean(alpha, belief, self._uniform)
        self.drift = max(self.drift, error)
        return mean

    def mass(self, belief: Add) -> float:
        return belief.expect(self._averaging).bounds()[0]

    def normalised(self, joint: Add) -> Add:
        """Scale to a mean of 1. Values that only rounding sets apart are merged, to save nodes."""
        values = joint.leaves() / self.mass(joint)
        np.maximum(values, LEAST_CHANCE, out=values, where=values > 0)
        bits = values.view(np.uint64) // _ULPS_MERGED
        _, firsts, kinds = np.unique(bits, return_index=True, return_inverse=True)
        return joint.relabel(values[firsts][kinds])

    def flattened(self, belief: Add) -> Add:
        return self.normalised(nonzero(belief))

    def dominated(self, plans: Sequence[Plan], by: Plan) -> list[Plan]:
        rivals = [plan for plan in plans if plan.action == by.action and plan.signals]
        return [plan for plan in rivals if self.algebra.difference(by.alpha, plan.alpha)[0] >= 0]

    def is_too_large(self, f: Any) -> bool:
        return self.algebra.size(f) > _MOST_NODES_ITERATED

    def new_alpha_set(self, block: int, steps: float) -> AlphaSet:
        return DiagramAlphaSet(steps)

    def belief_node(self, belief: Add, steps: float) -> BeliefNode:
        tests, children, leaves = belief.flatten()
        key = steps, hash((tests.tobytes(), children.tobytes(), self.rounded_bits(leaves)))
        if known := self._nodes.get(key):
            difference = (known.belief - belief).maximum(belief - known.belief)
            if (difference - belief * NEARLY_EQUAL).bounds()[1] <= 0:
                return known
        action_bounds = [self.mean(bound, belief) for bound in self.action_bounds(steps)]
        node = self._nodes[key] = BeliefNode(belief, self.alpha_set(0, steps), action_bounds)
        return node

    def action_node(self, node: BeliefNode, action: int) -> FiniteActionNode:
        return DiagramActionNode(self, node, action)

    def belief(self, mixture: Mixture, steps: float) -> Add:
        manager, total = self.manager, self.manager.zero
        for weight, marginals in mixture:
            case = manager.constant(float(weight))
            for variable, marginal in zip(self.model.states, marginals, strict=True):
                table = self.probabilities(variable, marginal)
                case *= manager.index(variable).relabel(table * len(table))
            total += case
        unsolved = self._steps.relabel((self._steps.leaves() < steps).astype(float))
        if not (total * unsolved).equals(0):
            raise InputError(NOT_SOLVED)
        return self.normalised(total)

    def after(self, belief: Add, action: int, seen: Seen) -> Add | None:
        joint = self.filter(action).given(self.filter(action).joint(belief), seen.positions)
        return None if joint.equals(0) else self.normalised(joint)

    def marginal(self, belief: Add, variable: Variable) -> list[float]:
        positions = range(len(variable.domain))
        return [self.mass(belief * indicator(self.manager, variable, i)) for i in positions]

    def export(self, alpha: Any) -> Any:
        return self.algebra.export(alpha)

    def load(self, stored: StoredDiagram) -> Any:
        f = self.algebra.load(stored)
        return self._tidy(f) if stored.is_affine else f

    def _filter(self, action: int) -> Filter:
        network = self._problem.actions[action].network
        return Filter(self.model, self._forward, network, 1 - self._resting[action])

    def _discounted(self, action: int, future: Any) -> Any:
        future = self.algebra.zero_where(future, self._resting[action]) * self.discount
        return self._tidy(self._own_rewards[action] + future)

    def _tidy(self, f: Any) -> Any:
        f, error = self.algebra.simplify(f)
        self.manager.store.sweep()
        self.drift = max(self.drift, error)
        return f


class DiagramAlphaSet(AlphaSet):
    """An alpha set with the sawtooth upper bound of kernel/pomdp/sawtooth.hpp, on diagrams."""

    def __init__(self, steps: float) -> None:
        super().__init__(0, steps)
        self.updates = 0
        self._recent: dict[BeliefNode, tuple[int, Add, Add]] = {}

    def add_point(self, node: BeliefNode) -> None:
        if known := self._recent.pop(node, None):
            _, inverse, outside = known
        else:
            leaves = node.belief.leaves()
            inverse = node.belief.relabel(1 / np.where(leaves > 0, leaves, math.inf))
            outside = node.belief.relabel(np.where(leaves > 0, 0, math.inf))
        self.updates += 1
        self._recent[node] = self.updates, inverse, outside
        if len(self._recent) > _MOST_POINTS_COMPARED:
            del self._recent[next(iter(self._recent))]

    def tighten(self, joint: Add, initial: list[float], uppers: list[float], since: int) -> None:
        """Lower the bounds at `joint`, which were first `initial`, by the points added since."""
        for node, (time, inverse, outside) in self._recent.items():
            is_news = time > since and max(gains := node.gains()) > 0
            if is_news and (share := (joint * inverse + outside).bounds()[0]):
                bounds = [top - share * gain for top, gain in zip(initial, gains, strict=True)]
                uppers[:] = map(min, uppers, bounds)


class DiagramActionNode(FiniteActionNode):
    """One action at one belief that is a diagram."""

    def __init__(self, engine: DiagramEngine, node: BeliefNode, action: int) -> None:
        self._engine, self._reward = engine, engine.reward(node.belief, action)
        alpha_set = engine.alpha_set(0, node.alpha_set.steps - 1)
        self._next_set = cast(DiagramAlphaSet, alpha_set)
        branches = engine.filter(action).branches(engine.filter(action).joint(node.belief))
        self._joints, self.signals = list(branches.values()), tuple(map(Signal, branches))
        super().__init__(engine, node, action, np.array(list(map(engine.mass, self._joints))))
        self.choices = alpha_set.plans[:1] * len(branches)
        action_bounds = engine.action_bounds(alpha_set.steps)
        self._initial = [[engine.mean(f, joint) for f in action_bounds] for joint in self._joints]
        self._bounds = [initial[:] for initial in self._initial]
        self._plans_since = self._updates_since = 0

    def upper(self) -> float:
        alpha_set = self._next_set
        for branch, (joint, bounds) in enumerate(zip(self._joints, self._bounds, strict=True)):
            alpha_set.tighten(joint, self._initial[branch], bounds, self._updates_since)
            self.uppers[branch] = min(self.uppers[branch], max(bounds))
            if child := self.children.get(branch):
                known = self.masses[branch] * max(child.uppers)
                self.uppers[branch] = min(self.uppers[branch], known)
        self._updates_since = alpha_set.updates
        return self._reward + self._engine.discount * float(self.uppers.sum())

    def lower(self) -> float:
        for plan in self._next_set.plans[self._next_set.first_since(self._plans_since) :]:
            for branch, joint in enumerate(self._joints):
                if (value := self._engine.mean(plan.alpha, joint)) > self.lowers[branch]:
                    self.lowers[branch], self.choices[branch], plan.is_used = value, plan, True
        self._plans_since = self._next_set.clock
        return self._reward + self._engine.discount * float(self.lowers.sum())

    def posterior(self, branch: int) -> Add:
        return self._engine.normalised(self._joints[branch])

    def regress(self, alphas: Sequence[Any]) -> Any:
        """An observation that the belief rules out goes with the signal before it, or the first."""
        manager, observations = self._engine.manager, self._engine.model.observations
        regions: dict[int, tuple[Add, Any]] = {}
        rest = manager.one
        for branch in reversed(range(len(alphas))):
            onwards = manager.one
            pairs = zip(observations, self.signals[branch].positions, strict=True)
            for variable, position in reversed(list(pairs)) if branch else ():
                onwards *= indicator(manager, variable, position)
                is_later = np.arange(len(variable.domain)) > position
                onwards += manager.index(variable).relabel(is_later.astype(float))
            region, _ = regions.get(id(alphas[branch]), (manager.zero, None))
            regions[id(alphas[branch])] = region + rest * onwards, alphas[branch]
            rest = 1 - onwards
        return self._engine.regress(self.action, list(regions.values()))
