"""The engine for finite models on decision diagrams, as in Symbolic Perseus (Poupart 2005)."""

import math
from collections.abc import Hashable, Sequence
from functools import cache, reduce
from typing import Any

import numpy as np

from planner.compiler.problem import Problem
from planner.diagrams.algebra import Algebra
from planner.diagrams.manager import Add, nonzero, where
from planner.diagrams.stored import StoredDiagram
from planner.formats.beliefs import Mixture
from planner.mdp.bellman.rounding import operation_count
from planner.mdp.criteria import Criterion
from planner.model.variables import Variable
from planner.pomdp.diagrams.fan import DiagramFan, DiagramShelf
from planner.pomdp.diagrams.filtering import Filter, first_belief, indicator
from planner.pomdp.engine import NEARLY_EQUAL
from planner.pomdp.finite import LEAST_CHANCE, NOT_SOLVED, FiniteEngine, rounded_bits
from planner.pomdp.plans import Plan, Point
from planner.runtime.errors import InputError
from planner.solution.graph import Seen

_MOST_NODES_ITERATED = 100_000
_ULPS_MERGED = 32


class DiagramEngine(FiniteEngine[Any, Add]):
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
            self._own_rewards.append(algebra.zeroed(reward + algebra.lift([ban]), 1 - alive))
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
        self._points: dict[Hashable, Point] = {}
        self.start = self.normalised(first_belief(problem))

    def constant(self, value: float) -> Any:
        return self.algebra.lift([self.manager.constant(value)])

    def blind(self, action: int, future: Any) -> Any:
        return self._discounted(action, next(self._blind[action](future)))

    def regress(self, action: int, regions: Sequence[tuple[Add, Any]]) -> Any:
        """Each region of the observations is followed by its alpha function."""
        if len(regions) == 1:
            return self.blind(action, regions[0][1])
        parts = [self.algebra.zeroed(alpha, 1 - region) for region, alpha in regions]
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

    def shifted(self, f: Any, amount: float) -> Any:
        return f + amount

    def mean(self, alpha: Any, belief: Add) -> float:
        if isinstance(alpha, Add):
            return self.mass(alpha * belief)
        mean, error = self.algebra.mean(alpha, belief, self._uniform)
        self.drift = max(self.drift, error)
        return mean

    def mass(self, belief: Add) -> float:
        return belief.expect(self._averaging).bounds()[0]

    def normalised(self, joint: Add) -> Add:
        """Values that only rounding sets apart become one, or the diagram would grow for nothing."""
        values = joint.leaves() / self.mass(joint)
        np.maximum(values, LEAST_CHANCE, out=values, where=values > 0)
        bits = values.view(np.uint64) // _ULPS_MERGED
        _, firsts, kinds = np.unique(bits, return_index=True, return_inverse=True)
        return joint.relabel(values[firsts][kinds])

    def flattened(self, belief: Add) -> Add:
        return self.normalised(nonzero(belief))

    def dominated(self, plans: Sequence[Plan], by: Plan) -> list[Plan]:
        difference = self.algebra.difference
        return [
            p
            for p in plans
            if p.action == by.action and p.signals and difference(by.alpha, p.alpha)[0] >= 0
        ]

    def is_unwieldy(self, f: Any) -> bool:
        return self.algebra.size(f) > _MOST_NODES_ITERATED

    def new_shelf(self, block: int, steps: float) -> DiagramShelf:
        return DiagramShelf(steps)

    def point(self, belief: Add, steps: float) -> Point:
        tests, children, leaves = belief.flatten()
        key = steps, hash((tests.tobytes(), children.tobytes(), rounded_bits(leaves)))
        if known := self._points.get(key):
            difference = (known.belief - belief).maximum(belief - known.belief)
            if (difference - belief * NEARLY_EQUAL).bounds()[1] <= 0:
                return known
        ceilings = [self.mean(ceiling, belief) for ceiling in self.ceilings(steps)]
        point = self._points[key] = Point(belief, self.shelf(0, steps), ceilings, ceilings[:])
        return point

    def fan(self, point: Point, action: int) -> DiagramFan:
        return DiagramFan(self, point, action)

    def belief(self, mixture: Mixture, steps: float) -> Add:
        manager, total = self.manager, self.manager.zero
        for weight, marginals in mixture:
            case = manager.constant(float(weight))
            for variable, marginal in zip(self.model.states, marginals, strict=True):
                table = np.zeros(len(variable.domain))
                table[[int(value) for value, _ in marginal]] = list(map(float, marginal.values()))
                case *= manager.index(variable).relabel(table * len(table))
            total += case
        if not (total * self._steps.relabel((self._steps.leaves() < steps).astype(float))).equals(
            0
        ):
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
        manager, lift, states = self.manager, self.algebra.lift, self.model.states
        plain = lift([manager.load(stored, states)])
        if not stored.is_affine:
            return plain
        built = dict.fromkeys(range(-len(stored.leaves), 0), self.constant(0))
        for node, test in enumerate(stored.tests.tolist()):
            built[node] = self.constant(0)
            for (target, offset, scale), positions in stored.branches(node).items():
                taken = sum((indicator(manager, states[test], i) for i in positions), manager.zero)
                built[node] += self.algebra.zeroed(built[target] * scale + offset, 1 - taken)
        root, offset, scale = stored.root_edge
        return self._tidy(built[root] * scale + offset + plain)

    def _filter(self, action: int) -> Filter:
        network = self._problem.actions[action].network
        return Filter(self._problem, network, 1 - self._resting[action])

    def _discounted(self, action: int, future: Any) -> Any:
        future = self.algebra.zeroed(future, self._resting[action]) * self.discount
        return self._tidy(self._own_rewards[action] + future)

    def _tidy(self, f: Any) -> Any:
        f, error = self.algebra.tidy(f)
        self.drift = max(self.drift, error)
        return f
