"""The engine for XADDs."""

import itertools
import math
from collections.abc import Hashable, Sequence
from contextlib import AbstractContextManager
from fractions import Fraction
from functools import cached_property, lru_cache, partial, reduce

from planner.compiler.hybrid.boxes import solved_boxes
from planner.compiler.hybrid.problem import HybridProblem, compile_hybrid
from planner.diagrams.manager import Budget
from planner.diagrams.xadd.algebra import rounded
from planner.diagrams.xadd.atoms import to_float
from planner.diagrams.xadd.loading import detached, load
from planner.diagrams.xadd.manager import Xadd, XaddManager, closed, equal, extent, negation
from planner.diagrams.xadd.piecewise import Sum
from planner.formats.beliefs import Mixture
from planner.mdp.criteria import Criterion
from planner.model.mdp import Model
from planner.model.variables import Number, Real, Variable, exact, size_of
from planner.pomdp.engine import Engine
from planner.pomdp.plans import Plan, Point
from planner.pomdp.real.beliefs import Belief, Beliefs, shortened
from planner.pomdp.real.fan import RealFan
from planner.pomdp.real.measures import Measure, measure_of
from planner.pomdp.real.sensor import Sensor, has_linear_tests, slope
from planner.pomdp.real.ties import refuse_likely_ties
from planner.runtime.errors import InputError, TooLarge, listing
from planner.solution.graph import Seen, Signal

_MOST_SIGNALS = 4096
_MOST_NODES_ITERATED, _MOST_DEGREE_ITERATED = 300, 8
_BISECTIONS = 6  # of the box, where two ceilings cross along a curve
_KERNELS_KEPT = 4096
_ASIDE = Fraction(1, 10**30)  # from a reading, where its density may jump


class RealEngine(Engine[Xadd, Belief]):
    name = "xadd"
    roundings = 64  # the arithmetic of diagrams is exact
    is_coarse = True

    def __init__(self, model: Model, criterion: Criterion, budget: Budget) -> None:
        super().__init__(model, criterion, budget)
        _refuse_unsupported(model)
        problem = compile_hybrid(model, budget)
        _widen_windows(problem, criterion.horizon)
        refuse_likely_ties(problem, criterion.horizon)
        self.manager = manager = problem.manager
        self._discount = exact(criterion.discount)
        self._t = Variable("the reading", Real())
        self._copies = [Variable(o.name, o.domain) for o in model.observations if not o.is_real]
        self._readings: list[
            Variable
        ] = []  # one for each exact reading that a belief is still using
        self._readings_in_use = 0
        self.sensors = [Sensor(problem, a, self._copies, self._t) for a in problem.actions]
        extents = [extent(sensor.reward) for sensor in self.sensors]
        self.banned = [each.has_minus_infinity for each in extents]
        self.reward_range = (
            rounded(min(Fraction(0), *[each.low for each in extents]), -math.inf),
            rounded(max(Fraction(0), *[each.high for each in extents]), math.inf),
        )
        if math.inf in map(abs, self.reward_range) or any(e.has_plus_infinity for e in extents):
            cause = "with observations, the reward needs bounds; give the real variables ranges"
            raise InputError(cause, model.reward.at)
        self._beliefs = Beliefs(manager, model.states, Variable("the state", Real()))
        self._points: dict[Hashable, Point] = {}
        self._kernel = lru_cache(_KERNELS_KEPT)(self._kernel_of)
        assert problem.start
        self.start = self._beliefs.condensed(problem.start.expectation)

    @cached_property
    def precision(self) -> float:
        """Of the integral of an upper envelope."""
        return self.negligible / 64

    def constant(self, value: float) -> Xadd:
        return self.manager.constant(value)

    def blind(self, action: int, future: Xadd) -> Xadd:
        return self._discounted(action, self.sensors[action].before(future))

    def regress(self, action: int, signals: Sequence[Signal], alphas: Sequence[Xadd]) -> Xadd:
        """Each signal is followed by its alpha function, and weighs it by its chance in each state."""
        sensor, manager = self.sensors[action], self.manager
        regions: dict[Xadd, Xadd] = {}
        rest = manager.one
        for place in reversed(range(len(signals))):
            onwards = sensor.onwards(signals[place]) if place else manager.one
            regions[alphas[place]] = regions.get(alphas[place], manager.zero) + rest * onwards
            rest = negation(onwards)
        parts = [sensor.before(alpha, sensor.chance(region)) for alpha, region in regions.items()]
        return self._discounted(action, sum(parts, manager.zero))

    def maximum(self, functions: Sequence[Xadd]) -> Xadd:
        """Or a little more, as tests that are not linear could not be integrated."""
        return reduce(partial(_above_both, self.manager, _BISECTIONS), functions)

    def change(self, f: Xadd, g: Xadd) -> float:
        low, high, *infinities, _ = extent(f - g)
        return math.inf if any(infinities) else rounded(max(-low, high), math.inf)

    def dominated(self, plans: Sequence[Plan], by: Plan) -> list[Plan]:
        """Only among constant pieces, where it is quick to tell."""
        if any(state.is_real for state in self.model.states):
            return []
        return [p for p in plans if p.signals and p.alpha.exceeds(by.alpha).same_as(0)]

    def is_unwieldy(self, f: Xadd) -> bool:
        degrees = [sum(term[3::2]) for p in f.leaves() if not isinstance(p, float) for term in p]
        return f.size() > _MOST_NODES_ITERATED or max(degrees, default=0) > _MOST_DEGREE_ITERATED

    def mean(self, alpha: Xadd, belief: Belief) -> float:
        return to_float(self._mean(alpha, belief))

    def mass(self, belief: Belief, action: int, weight: Xadd) -> Number:
        return self._mean(self.sensors[action].before(self.manager.one, weight), belief)

    def measures(self, belief: Belief, action: int, alpha: Xadd) -> dict[tuple[int, ...], Measure]:
        """For each value of the finite observations, the mean of the next alpha along the reading."""
        with self._integrating():
            finite, *banned = (
                detached(self.manager, belief.expect(f), [*self._copies, self._t])
                for f in self._kernel(action, alpha)
            )
            found = {}
            for positions in itertools.product(*[range(len(copy.domain)) for copy in self._copies]):
                found[positions] = measure_of(finite, positions)
                for each in banned:
                    found[positions] = found[positions].banned_on(measure_of(each, positions))
            return found

    def weighted(self, belief: Belief, action: int, weight: Xadd) -> Belief | None:
        """The next belief, given something that has this likelihood."""
        if not (mass := self.mass(belief, action, weight)):
            return None
        sensor, factor = self.sensors[action], 1 / mass
        return self._beliefs.condensed(lambda f: belief.expect(sensor.before(f, weight)) * factor)

    def point(self, belief: Belief, steps: float) -> Point:
        if known := self._points.get((steps, belief.key)):
            return known
        ceilings = [self.mean(ceiling, belief) for ceiling in self.ceilings(steps)]
        point = Point(belief, self.shelf(0, steps), ceilings, ceilings[:])
        if belief.key is not None:
            self._points[steps, belief.key] = point
        return point

    def fan(self, point: Point, action: int) -> RealFan:
        return RealFan(self, point, action)

    def belief(self, mixture: Mixture, steps: float) -> Belief:
        return self._beliefs.of_mixture(mixture)

    def after(self, belief: Belief, action: int, seen: Seen) -> Belief | None:
        """A reading that has no mass is the limit of an ever narrower interval beside it."""
        sensor, reading = self.sensors[action], Fraction(seen.reading or 0)
        if exactly := self.weighted(
            belief, action, sensor.between(seen.positions, reading, reading)
        ):
            return exactly
        cumulative = sensor.cumulative_for(seen.positions)
        for x in (reading + _ASIDE, reading - _ASIDE):
            joint = partial(self._density, belief, sensor, cumulative, x)
            with self._integrating():
                if mass := self.manager.at(joint(self.manager.one), {}):
                    return self._beliefs.condensed(partial(joint, factor=1 / mass))
        return None

    def marginal(self, belief: Belief, variable: Variable) -> list[float]:
        if not variable.is_real:
            return [self.mean(f, belief) for f in self.manager.indicators(variable)]
        x = self.manager.real(variable)
        mean = self._mean(x, belief)
        return [to_float(mean), math.sqrt(max(0.0, self.mean((x - mean) * (x - mean), belief)))]

    def export(self, alpha: Xadd) -> Sum:
        return Sum([self.manager.export(alpha)])

    def load(self, stored: Sum) -> Xadd:
        return load(self.manager, stored.parts[0])

    def _density(
        self,
        belief: Belief,
        sensor: Sensor,
        cumulative: Xadd,
        x: Fraction,
        f: Xadd,
        factor: Number = 1,
    ) -> Xadd:
        manager = self.manager
        if self._readings_in_use == len(self._readings):
            self._readings.append(Variable("an earlier reading", Real()))
        u = self._readings[self._readings_in_use]
        self._readings_in_use += 1
        try:
            weight = manager.substitute(cumulative, {self._t: manager.real(u)})
            densities = [
                slope(manager, belief.expect(sensor.before(part, weight)), u) for part in _parts(f)
            ]
        finally:
            self._readings_in_use -= 1
        finite, *banned = (manager.substitute(g, {u: manager.constant(x)}) for g in densities)
        return sum((g.exceeds(0).choose(-math.inf, 0) for g in banned), finite * factor)

    def _kernel_of(self, action: int, alpha: Xadd) -> list[Xadd]:
        """What `measures` needs that no belief changes."""
        sensor = self.sensors[action]
        return [sensor.before(part, sensor.cumulative) for part in _parts(alpha)]

    def _mean(self, f: Xadd, belief: Belief) -> Number:
        with self._integrating():
            return self.manager.at(belief.expect(f), {})

    def _discounted(self, action: int, future: Xadd) -> Xadd:
        return shortened(self.manager, self.sensors[action].reward + future * self._discount)

    def _integrating(self) -> AbstractContextManager[None]:
        at = self.model.dynamics[self.model.observations[0]].at
        return closed("integrate over a real variable under a belief", at)


def _parts(f: Xadd) -> list[Xadd]:
    """Its finite values and then, if there is any such place, 1 where it is minus infinity. A
    distribution function would never recover from that."""
    is_banned = equal(f, -math.inf)
    return [f] if is_banned.same_as(0) else [is_banned.choose(0, f), is_banned]


def _refuse_unsupported(model: Model) -> None:
    at = model.dynamics[model.observations[-1]].at
    if len(reals := [o.name for o in model.observations if o.is_real]) > 1:
        raise InputError(
            f"at most one observation may be real, as the regions of {listing(reals)} together "
            "have no closed form; round all but one to integers",
            at,
        )
    if size_of(o for o in model.observations if not o.is_real) > _MOST_SIGNALS:
        raise TooLarge(
            f"with XADDs, finite observations may have {_MOST_SIGNALS:,} joint values", at
        )


def _widen_windows(problem: HybridProblem, horizon: float) -> None:
    """To all that the horizon can reach. A belief may lie anywhere, so every fault there counts."""
    widest = solved_boxes(problem, horizon)[-1]
    problem.check()
    problem.manager.set_box(widest)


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
