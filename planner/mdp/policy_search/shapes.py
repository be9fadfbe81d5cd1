"""The families of policies that are searched. Each works out a score for every part of the action."""

import math
from collections import Counter
from collections.abc import Hashable, Mapping, Sequence
from functools import reduce
from typing import NamedTuple

import numpy as np

from planner.compiler.tape.actions import INTEGER
from planner.compiler.tape.step import Move, Step
from planner.diagrams.table.dense import Reals
from planner.diagrams.tape import NOISE, NOISE_KEY, STEP, Registers, Tape
from planner.mdp.policy_search.features import Feature, Features, Score

CONSTANT, RANDOM, SHARED, LINEAR, NETWORK = "constant", "random", "shared", "linear", "network"

_WIDE = 1e6  # a range that is wider than this gives no scale
LARGEST_FEATURE = 10  # in standard deviations
_LEAST_SPREAD = 0.02  # likewise
_HASHED = 64  # features, from which a policy that acts at random takes its random numbers
_SPANS = (4, 16)  # of neighbouring knots of a plan, which the search also moves together


class Shape(NamedTuple):
    """The kind and the size of a policy. With all its weights at 0, a policy of any kind but
    `RANDOM` does nothing."""

    kind: str
    hidden: int = 0  # units of a network
    stride: int = 0  # the steps from one knot of a plan to the next, if one is added to the scores
    has_noise: bool = False  # which rollouts need

    def __str__(self) -> str:
        """The end of a sentence about the policy."""
        words = {
            CONSTANT: "follows a plan" if self.stride else "does nothing where that is legal",
            RANDOM: "acts at random",
            SHARED: "is linear, with weights that objects share",
            LINEAR: "is linear",
            NETWORK: "is a small neural network",
        }
        plan = ", plus a plan" * bool(self.stride and self.kind != CONSTANT)
        return words[self.kind] + plan + ", and rollouts improve it" * self.has_noise


class Family(NamedTuple):
    """The policies of one shape. Each weight is a sum of a few of the parameters that are searched,
    so that one parameter can move many weights that play the same part."""

    shape: Shape
    tape: Tape
    numbers: Registers  # in the tape, of the step's registers
    terms: Registers  # for each weight, its parameters; the last parameter is always 0
    scales: Reals  # the usual size of each parameter
    is_planned: Reals  # 1 for each parameter that belongs to the plan
    links: Registers  # rows of a bias, a weight in the same sum, and the feature that it multiplies
    factors: Reals | float = 1  # of the weights
    centres: Reals | None = None  # for each link, the value of its feature that changes no sum

    def weights(self, parameters: Reals) -> Reals:
        scaled = parameters * self.scales
        weights: Reals = reduce(np.add, [scaled[..., x] for x in self.terms.T]) * self.factors
        if self.centres is not None:
            biases, starts = np.unique(self.links[:, 0], return_index=True)
            shifts = weights[..., self.links[:, 1]] * self.centres
            weights[..., biases] -= np.add.reduceat(shifts, starts, axis=-1)
        return weights

    def adapted(self, means: Reals, deviations: Reals) -> "Family":
        """This family of policies, with its parameters acting on features that are standardised by
        these means and deviations."""
        _, weights, features = self.links.T
        sums, counts = (
            np.bincount(weights, each, len(self.terms))
            for each in (deviations[features] ** 2, None)
        )
        spreads = np.sqrt(np.where(counts, sums, 1) / np.maximum(counts, 1))
        return self._replace(
            factors=1 / np.maximum(spreads, _LEAST_SPREAD), centres=means[features]
        )


class FamilyWriter:
    """Writes the instructions of one shape."""

    def __init__(
        self,
        step: Step,
        features: Features,
        standards: Mapping[Feature, tuple[float, float]],
        length: int,
        shape: Shape,
    ) -> None:
        """`standards` has the mean and the standard deviation of each feature."""
        self._step, self._features, self._standards = step, features, standards
        self._length, self._shape, self._put = length, shape, step.builder.copy()
        self._weights: dict[Hashable, int] = {}  # their registers
        self._terms: list[Sequence[Hashable]] = []
        self._scales: dict[Hashable, float] = {}
        self._inputs: dict[Feature, int] = {}
        self._key: int | None = None
        self._products: list[
            tuple[int, int, int]
        ] = []  # the registers of a bias and of two factors

    def family(self) -> Family:
        shape, scores = self._shape, self._features.scores
        if shape.kind == RANDOM:
            moves = [self._move(s, self._random(number)) for number, s in enumerate(scores)]
        else:
            totals = self._scores()
            unplanned = len(self._scales)
            totals = self._with_plan(totals) if shape.stride else totals
            totals = self._with_noise(totals) if shape.has_noise else totals
            moves = list(map(self._move, scores, totals))
        tape, numbers = self._step.tape(self._put, moves, list(self._weights.values()))
        places = {key: place for place, key in enumerate(self._scales)}
        width = max(map(len, self._terms), default=1)
        terms = [[*map(places.get, x), *[len(places)] * (width - len(x))] for x in self._terms]
        scales = np.array([*self._scales.values(), 0])
        is_planned = np.arange(len(scales)) >= (0 if shape.kind == RANDOM else unplanned)
        terms_array = np.array(terms, np.uint32).reshape(-1, width)
        return Family(
            shape, tape, numbers, terms_array, scales, is_planned.astype(float), self._links()
        )

    def _links(self) -> Registers:
        weights = {register: place for place, register in enumerate(self._weights.values())}
        features = {self._inputs.get(f): place for place, f in enumerate(self._features.all)}
        rows = [
            (weights[b], weights[w], features[x]) for b, w, x in self._products if x in features
        ]
        return np.array(sorted(rows), np.uint32).reshape(-1, 3)

    def _weight(self, scale: float, own: Hashable, *shared: Hashable) -> int:
        if own not in self._weights:
            self._weights[own] = self._put.register()
            self._terms.append((own, *shared))
            for key in (own, *shared):
                self._scales.setdefault(key, scale)
        return self._weights[own]

    def _input(self, feature: Feature) -> int:
        if feature not in self._inputs:
            put, (mean, deviation) = self._put, self._standards[feature]
            factor, offset = put.constant(1 / deviation), put.constant(-mean / deviation)
            ends = put.constant(-LARGEST_FEATURE), put.constant(LARGEST_FEATURE)
            standard = put("multiply_add", feature.register, factor, offset)
            self._inputs[feature] = put.clipped(standard, *ends)
        return self._inputs[feature]

    def _sum(self, total: int, products: Sequence[tuple[int, int]]) -> int:
        self._products += [(total, *pair) for pair in products]
        for weight, value in products:
            total = self._put("multiply_add", weight, value, total)
        return total

    def _scores(self) -> list[int]:
        kind, scores, totals = self._shape.kind, self._features.scores, []
        sizes = Counter(score.name.family for score in scores)
        uses = Counter(key for score in scores for key, _ in score.links)
        units = self._hidden_units()
        for number, score in enumerate(scores):
            family, links = score.name.family, score.links if kind != CONSTANT else []
            links = [link for link in links if kind != SHARED or uses[link[0]] > 1]
            scale, products = 1 / math.sqrt(1 + len(links)), []
            for key, feature in links:
                keys = [(number, feature)] * (kind != SHARED) + [key] * (uses[key] > 1)
                products.append((self._weight(scale, *keys), self._input(feature)))
            for place, unit in enumerate(units):
                products.append((self._weight(len(units) ** -0.5, (number, "unit", place)), unit))
            if links and score.position is not None and self._step.lowering.is_random:
                shift = self._put("subtract", self._random(number), self._put.constant(0.5))
                products.append((self._weight(1, ("randomness", family)), shift))
            shared = [("bias", family)] * (sizes[family] > 1)
            bias = self._weight(0.3 if shared else 1, (number, "bias"), *shared)
            self._scales |= dict.fromkeys(shared, 1)
            totals.append(self._sum(bias, products))
        return totals

    def _hidden_units(self) -> list[int]:
        put, seen, units = self._put, self._features.seen, []
        for unit in range(self._shape.hidden):
            scale = 2 / math.sqrt(len(seen))
            products = [(self._weight(scale, ("unit", unit, f)), self._input(f)) for f in seen]
            total = self._sum(self._weight(1, ("unit", unit)), products)
            units.append(put.clipped(total, put.constant(-1), put.one))
        return units

    def _with_plan(self, totals: Sequence[int]) -> list[int]:
        put, stride, planned = self._put, self._shape.stride, []
        knot = put("floor", put("divide", self._step.header[STEP], put.constant(stride)))
        count = math.ceil(self._length / stride)
        for number, total in enumerate(totals):
            spans = [1, *[span for span in _SPANS if span < count]]
            keys = [[("plan", number, span, i // span) for span in spans] for i in range(count)]
            knots = [self._weight(len(spans) ** -0.5, *each) for each in keys]
            planned.append(put("add", total, put("lookup", knot, knots[0], knots[-1])))
        return planned

    def _with_noise(self, totals: Sequence[int]) -> list[int]:
        """The noise has heavy tails, so that a little of it shifts few scores by much."""
        put, header, shifted = self._put, self._step.header, []
        for number, total in enumerate(totals):
            u = put("uniform", header[NOISE_KEY], put.constant(number))
            spread = put("multiply", u, put("subtract", put.one, u))
            shift = put("divide", put("subtract", u, put.constant(0.5)), spread)
            shifted.append(put("multiply_add", header[NOISE], shift, total))
        return shifted

    def _random(self, number: int) -> int:
        """A number between 0 and 1 that looks random, but depends only on what the policy sees."""
        put, seen = self._put, self._features.seen
        if self._key is None:
            some = seen[:: -(1 + len(seen) // _HASHED)]
            products = [
                (put.constant(math.sqrt(i + math.e)), f.register) for i, f in enumerate(some)
            ]
            self._key = self._sum(put.zero, products)
        return put("uniform", self._key, put.constant(number))

    def _move(self, score: Score, total: int) -> Move:
        put, control = self._put, self._step.controls[score.control]
        is_random = self._shape.kind == RANDOM
        centred = put("subtract", total, put.constant(0.5)) if is_random else total
        if score.position is not None:
            if (may_rest := control.allowed[int(control.default)]) != put.one:
                centred = put("add", centred, put.select(may_rest, put.zero, put.constant(_WIDE)))
            if (is_allowed := control.allowed[score.position]) != put.one:
                centred = put.select(is_allowed, centred, put.constant(-math.inf))
            return Move(score.control, put.constant(score.position), centred)
        domain, is_whole = control.variable.domain, control.kind == INTEGER
        width = put("add", put("subtract", control.high, control.low), put.constant(is_whole))
        stated = len(domain) if is_whole else put.initial[width]
        if put.is_constant(width) and stated > _WIDE:
            size = put("multiply", centred, put.constant(4)) if is_random else total
            target = put("add", control.idle, put("sinh", size))
        elif is_random:
            start = put("subtract", control.low, put.constant(is_whole / 2))
            target = put("multiply_add", total, self._reach(width), start)
        else:
            half = put("multiply", self._reach(width), put.constant(0.5))
            target = put("multiply_add", total, half, control.idle)
        target = put("round_even", target) if is_whole else target
        target = put.clipped(target, control.low, control.high)
        wish = put("abs", centred) if self._step.is_concurrent else put.constant(1e-300)
        return Move(
            score.control, target, put.select(put("equal", target, control.idle), put.zero, wish)
        )

    def _reach(self, width: int) -> int:
        """The width of a range, or 2 where one of its ends is missing."""
        put = self._put
        if put.is_constant(width):
            return width
        return put.select(put("at_most", width, put.constant(_WIDE)), width, put.constant(2))
