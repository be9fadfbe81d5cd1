"""The engine for models with real states or a real observation."""

import math
from collections.abc import Hashable, Sequence
from fractions import Fraction
from functools import partial, reduce

from planner.compiler.hybrid.boxes import solved_boxes
from planner.compiler.hybrid.problem import compile_hybrid
from planner.diagrams.manager import Budget
from planner.diagrams.xadd.loading import load
from planner.diagrams.xadd.manager import Xadd, XaddManager, extent
from planner.diagrams.xadd.piecewise import PiecewiseSum
from planner.diagrams.xadd.polynomial import degree
from planner.diagrams.xadd_algebra import rounded
from planner.formats.beliefs import Mixture
from planner.mdp.criteria import Criterion
from planner.model.irrational import to_double
from planner.model.mdp import Model
from planner.model.variables import Variable, exact, size_of
from planner.pomdp.engine import Engine, Start
from planner.pomdp.plans import BeliefNode, Plan
from planner.pomdp.real.action import RealAction
from planner.pomdp.real.action_node import RealActionNode
from planner.pomdp.real.beliefs import Belief, Beliefs, has_linear_tests
from planner.pomdp.real.ties import refuse_likely_ties
from planner.runtime.errors import InputError, TooLarge, listing
from planner.solution.graph import Seen

_MOST_SIGNALS = 4096
_MOST_NODES_ITERATED, _MOST_DEGREE_ITERATED = 300, 8
_BISECTIONS = 6  # how often the box is halved where two upper bounds cross along a curve
_ASIDE = Fraction(1, 10**30)  # a step away from a reading, at which its density may jump


class RealEngine(Engine[Xadd, Belief]):
    """Stores alpha functions as XADDs, and beliefs as functionals that take their means."""

    name = "xadd"
    roundings = 64  # the arithmetic of diagrams is exact
    is_coarse = True

    def __init__(self, model: Model, criterion: Criterion, budget: Budget) -> None:
        super().__init__(model, criterion, budget)
        _refuse_unsupported(model)
        problem = compile_hybrid(model, budget)
        widest = solved_boxes(problem, criterion.horizon)[-1]
        problem.check()  # a belief may lie anywhere, so every fault in the box counts
        problem.manager.set_box(widest)
        refuse_likely_ties(problem, criterion.horizon)
        self.manager, self._beliefs = problem.manager, Beliefs(problem.manager, model)
        discount = exact(criterion.discount)
        self._models = [RealAction(problem, a, self._beliefs, discount) for a in problem.actions]
        extents = [extent(own.reward) for own in self._models]
        self.banned = [each.has_minus_infinity for each in extents]
        self.reward_range = (
            rounded(min(Fraction(0), *[each.low for each in extents]), -math.inf),
            rounded(max(Fraction(0), *[each.high for each in extents]), math.inf),
        )
        if math.inf in map(abs, self.reward_range) or any(e.has_plus_infinity for e in extents):
            cause = "with observations, the reward needs bounds; give the real variables ranges"
            raise InputError(cause, model.reward.at)
        self._nodes: dict[Hashable, BeliefNode] = {}
        assert problem.start
        self.starts = [Start(1.0, self._beliefs.condensed(problem.start.expectation))]

    def constant(self, value: float) -> Xadd:
        return self.manager.constant(value)

    def blind(self, action: int, future: Xadd) -> Xadd:
        return self._models[action].backup(self._models[action].before(future))

    def maximum(self, functions: Sequence[Xadd]) -> Xadd:
        """The maximum, or a little more, as tests that are not linear could not be integrated."""
        return reduce(partial(_above_both, self.manager, _BISECTIONS), functions)

    def change(self, f: Xadd, g: Xadd) -> float:
        low, high, *infinities, _ = extent(f - g)
        return math.inf if any(infinities) else rounded(max(-low, high), math.inf)

    def dominated(self, plans: Sequence[Plan], by: Plan) -> list[Plan]:
        """Dominance is tested only if no state variable is real, where it is quick to tell."""
        if any(state.is_real for state in self.model.states):
            return []
        return [p for p in plans if p.signals and p.alpha.exceeds(by.alpha).same_as(0)]

    def is_too_large(self, f: Xadd) -> bool:
        degrees = [degree(p) for p in f.leaves() if not isinstance(p, float)]
        return f.size() > _MOST_NODES_ITERATED or max(degrees, default=0) > _MOST_DEGREE_ITERATED

    def mean(self, alpha: Xadd, belief: Belief) -> float:
        return to_double(self._beliefs.mean(alpha, belief))

    def belief_node(self, belief: Belief, steps: float) -> BeliefNode:
        if known := self._nodes.get((steps, belief.key)):
            return known
        action_bounds = [self.mean(bound, belief) for bound in self.action_bounds(steps)]
        node = BeliefNode(belief, self.alpha_set(0, steps), action_bounds)
        if belief.key is not None:
            self._nodes[steps, belief.key] = node
        return node

    def action_node(self, node: BeliefNode, action: int) -> RealActionNode:
        return RealActionNode(self, node, action, self._models[action])

    def belief(self, mixture: Mixture, steps: float) -> Belief:
        return self._beliefs.of_mixture(mixture)

    def after(self, belief: Belief, action: int, seen: Seen) -> Belief | None:
        """A reading that has no mass is the limit of an ever narrower interval beside it."""
        own, reading = self._models[action], Fraction(seen.reading or 0)
        if exactly := own.posterior(belief, own.between(seen.positions, reading, reading)):
            return exactly
        cumulative = own.cumulative_for(seen.positions)
        for x in (reading + _ASIDE, reading - _ASIDE):
            joint = partial(own.density, belief, cumulative, x)
            with self._beliefs.integrating():
                if mass := self.manager.at(joint(self.manager.one), {}):
                    return self._beliefs.condensed(lambda f: joint(f) * (1 / mass))  # noqa: B023
        return None

    def marginal(self, belief: Belief, variable: Variable) -> list[float]:
        if not variable.is_real:
            return [self.mean(f, belief) for f in self.manager.indicators(variable)]
        x = self.manager.real(variable)
        mean = self._beliefs.mean(x, belief)
        return [to_double(mean), math.sqrt(max(0.0, self.mean((x - mean) * (x - mean), belief)))]

    def export(self, alpha: Xadd) -> PiecewiseSum:
        return PiecewiseSum([self.manager.export(alpha)])

    def load(self, stored: PiecewiseSum) -> Xadd:
        return load(self.manager, stored.parts[0])


def _refuse_unsupported(model: Model) -> None:
    at = model.dynamics[model.observations[-1]].at
    if len(reals := [o.name for o in model.observations if o.is_real]) > 1:
        raise InputError(
            f"at most one observation may be real, as the regions of {listing(reals)} together "
            "have no closed form; round all but one to integers",
            at,
        )
    if size_of(o for o in model.observations if not o.is_real) > _MOST_SIGNALS:
        cause = f"with XADDs, finite observations may have {_MOST_SIGNALS:,} joint values"
        raise TooLarge(cause, at)


def _above_both(manager: XaddManager, depth: int, f: Xadd, g: Xadd) -> Xadd:
    best = f.maximum(g)
    if has_linear_tests(best) or not (has_linear_tests(f) and has_linear_tests(g)):
        return best
    reals = [v for v in manager.stored if v.is_real and v in manager.support(best)]
    variable = reals[depth % len(reals)]
    low, high = manager.box[variable]
    if depth == 0 or high - low == math.inf:
        lead = max(0.0, rounded(extent(g - f).high, math.inf))
        return f.exceeds(-math.inf).choose(f + lead, g)
    middle, sides = (low + high) / 2, []
    for ends in [(low, middle), (middle, high)]:
        with manager.within({variable: ends}):
            sides.append(_above_both(manager, depth - 1, f * 1, g * 1))
    return manager.real(variable).exceeds(middle).choose(sides[1], sides[0])
