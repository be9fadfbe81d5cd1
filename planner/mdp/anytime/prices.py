"""An upper bound from regions that are tied together by prices (Lagrangian relaxation).

In each step, a region is paid a price for each feature of its scope that others have too, and for
its class of action. A feature's prices sum to 0 over the regions, and one more player pays the
prices of the action that it picks. Where all agree, the payments cancel. So with any prices, the sum
of all their best values is at least the optimum. The prices are found by L-BFGS, on that sum with a
soft maximum that is made sharper in stages.
"""

import itertools
import math
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from planner import _kernel
from planner.diagrams.algebra import ROUNDING
from planner.diagrams.factors import Factor, entries
from planner.mdp.anytime import rewards
from planner.mdp.anytime.descent import Descent, Vector
from planner.mdp.anytime.features import Features
from planner.mdp.anytime.regions import Region, Regions, Size, region_scopes
from planner.mdp.anytime.simulator import Simulator, States
from planner.mdp.anytime.structure import Structure
from planner.mdp.anytime.turns import Turns


class Annealing(NamedTuple):
    """One course through the temperatures."""

    first_temperature: float  # as a share of the range of a region's reward
    passes: int  # at most, at each temperature


class Tuning(NamedTuple):
    sizes: tuple[Size, ...] = (
        Size(16, 2**5, 4),
        Size(64, 2**8, 4),
        Size(64, 2**10, 4),
        Size(64, 2**12, 0),
        Size(256, 2**12, 2),
        Size(256, 2**14, 0),
    )
    trial: Annealing = Annealing(0.08, 9)
    final: Annealing = Annealing(0.05, 400)
    share_of_a_trial: float = 0.22  # at most, of all the work that is left
    cooling: float = 1.7  # by which each temperature is below the one before
    last_temperatures: tuple[float, float] = (2e-3, 1e-4)  # the range of the last one
    most_added: float = 0.05  # by soft maxima at the last temperature, as a share of the value
    negligible: float = 0.005  # the weight of a step, after which a plain bound serves
    most_entries: float = 2e8  # of the regions' tables of chances, before equal rows are merged
    scale_of_a_degree: float = 0.45  # of a price's steps, for each variable of its feature
    scale_of_actions: float = 0.2  # likewise, times the root of their number
    smoothing: float = 3  # what a change of a price gains if it lasts for several steps
    spacing: float = 0.3  # of the knots of such changes, as a share of the steps before


TUNING = Tuning()

_PASSES_OF_A_PROOF = 3  # whose work it takes


def bounds(simulator: Simulator, structure: Structure, turns: Turns) -> Iterator[float]:
    """A bound after each temperature, and infinity in between. Larger and larger regions get a
    short trial, as far as the time allows. The best of them then get the rest of the work."""
    steps, best, tried = simulator.steps_until(TUNING.negligible), None, []
    for size in TUNING.sizes:
        scopes = region_scopes(structure, size)
        tables = sum((1 + len(i)) * entries((*i, *s), simulator.arities) for i, s in scopes)
        if scopes in tried or tables > min(TUNING.most_entries, turns.work_left / 100):
            continue
        tried.append(scopes)
        if not (regions := Regions(simulator, structure, scopes, steps)).all:
            continue
        dual = _Dual(simulator, structure, regions, steps)
        if not best or dual.work_of(TUNING.trial) <= TUNING.share_of_a_trial * turns.work_left:
            yield from dual.lowered(TUNING.trial, lambda: turns.work_left)
            best = dual if not best or dual.upper < best.upper else best
    if best:
        yield from best.lowered(TUNING.final, turns.affordable)


class _Dual:
    """The sum of the players' values, as a function of a point that stands for the prices.

    A table of prices has a column for each step. It has a row for each slot of a feature, and then
    one for each class of actions of each region. Its unit is a region's typical reward.
    """

    def __init__(
        self, simulator: Simulator, structure: Structure, regions: Regions, steps: int
    ) -> None:
        self._simulator, self._regions, self._unit = simulator, regions, regions.typical_span()
        self._features = features = Features(regions.all, structure.visited, simulator.arities)
        self._impossible = [
            (each / self._unit).astype(np.float32) for each in regions.impossible_values()
        ]
        self._slots = _slices(list(map(len, features.matrices)))
        counts = [len(region.rewards) - regions.can_end for region in regions.all]
        self._classes = _slices(counts, len(features.degrees))
        # A sample of initial states only steers the prices. The proof takes the true mean.
        first = simulator.first_states(512, np.random.default_rng(0))
        self._kernels = [self._kernel(region, first) for region in regions.all]
        # The player who picks the action pays each region's price for its class.
        each = zip(regions.all, self._classes, strict=True)
        paid = np.array([region.classes + own.start for region, own in each]).T
        starts = np.arange(0, paid.size + 1, len(counts))
        ones = np.ones(paid.size, np.float32), paid.ravel(), starts
        self._pays = sparse.csr_array(ones, (len(paid), self._classes[-1].stop))
        self._weights = simulator.criterion.discount ** np.arange(steps)
        of_actions = np.full(sum(counts), TUNING.scale_of_actions * len(paid) ** 0.5)
        scales = np.append(TUNING.scale_of_a_degree**features.degrees, of_actions)
        self._scales = (scales[:, None] / np.sqrt(np.maximum(self._weights, 1e-6))).astype(
            np.float32
        )
        self._hats = _hats(steps)
        self._descent, self.upper = Descent(self._scales.size), math.inf
        self.work: float = 15 * self._scales.size + steps * paid.size + 1e5  # of one pass
        for region, matrix in zip(regions.all, features.matrices, strict=True):
            self.work += (
                steps * (region.rewards.size + (region.chances.size + matrix.size / 3) / 8) + 1e4
            )

    def _temperatures(self, annealing: Annealing) -> list[float]:
        """They end lower where the bound so far is near 0, as it would be swamped by what soft
        maxima add in all regions and steps."""
        entropy = sum(math.log(r.rewards.size / r.chances.shape[1] + 1) for r in self._regions.all)
        added, (usual, least) = self._unit * entropy * self._weights.sum(), TUNING.last_temperatures
        last = min(usual, max(least, TUNING.most_added * abs(self.upper) / added))
        count = 1 + round(math.log(annealing.first_temperature / last, TUNING.cooling))
        return [annealing.first_temperature / TUNING.cooling**stage for stage in range(count)]

    def work_of(self, annealing: Annealing) -> float:
        return (
            (annealing.passes + _PASSES_OF_A_PROOF) * len(self._temperatures(annealing)) * self.work
        )

    def lowered(self, annealing: Annealing, affordable: Callable[[], float]) -> Iterator[float]:
        """Go through the temperatures, within the affordable work."""
        temperatures = self._temperatures(annealing)
        for stage, temperature in enumerate(temperatures):
            work = affordable() / (len(temperatures) - stage)
            if (count := int(min(annealing.passes, work / self.work - _PASSES_OF_A_PROOF))) > 1:
                passes = self._descent.steps(partial(self._soft_value, temperature))
                yield from (math.inf for _ in itertools.islice(passes, count))
                self.upper = min(self.upper, self._proven(self._descent.point))
                yield self.upper

    def _kernel(self, region: Region, first: States) -> _kernel.Region:
        numbers = self._as_factor(region, np.arange(region.chances.shape[1]))
        counts = np.bincount(numbers.at(first.astype(np.int64)), None, numbers.table.size)
        arrays = region.rewards / self._unit, region.chances.T, counts / len(first)
        paid, chances, start = (array.astype(np.float32, "C").ravel() for array in arrays)
        classes, rows = region.rewards.shape
        return _kernel.Region(
            rows, classes - self._regions.can_end, paid, region.moves.ravel(), chances, start
        )

    def _as_factor(self, region: Region, value: NDArray[Any]) -> Factor:
        return Factor(
            region.inside, value.reshape([self._simulator.arities[v] for v in region.inside])
        )

    def _prices(self, point: NDArray[Any]) -> NDArray[Any]:
        moved = self._smoothed(point.reshape(self._scales.shape)) * self._scales
        return self._features.centred(moved)

    def _smoothed(self, table: NDArray[Any]) -> NDArray[Any]:
        """Good prices change slowly from step to step, so such changes are made larger."""
        smooth: NDArray[Any] = table + TUNING.smoothing * (table @ self._hats.T) @ self._hats
        return smooth

    def _payments(self, place: int, prices: NDArray[Any]) -> tuple[NDArray[Any], NDArray[Any]]:
        """What a region is paid in each step: for each row, and for each class."""
        of_rows = prices[self._slots[place]].T @ self._features.matrices[place]
        impossible = self._impossible[place]
        of_rows[: len(impossible)] -= impossible
        of_rows[len(impossible) :] -= impossible[-1]
        return of_rows, prices[self._classes[place]].T.copy()

    def _action_values(self, prices: NDArray[Any]) -> NDArray[Any]:
        """Of the player who picks the action, with a last row for stopping if the model can end."""
        q = self._regions.left_over[:, None] / self._unit - self._pays @ prices
        return np.vstack([q, np.zeros((int(self._regions.can_end), len(self._weights)))])

    def _soft_value(self, temperature: float, point: Vector) -> tuple[float, Vector]:
        """The value with soft maxima, and its gradient."""
        prices = self._prices(point)
        best = (q := self._action_values(prices)).max(axis=0)
        chances = np.exp(np.maximum((q - best) / temperature, -30))
        value = float((best + temperature * np.log(chances.sum(axis=0))) @ self._weights)
        chances = (chances / chances.sum(axis=0))[: self._pays.shape[0]].astype(np.float32)
        slopes, discount = -(self._pays.T @ chances), self._simulator.criterion.discount
        for place, kernel in enumerate(self._kernels):
            of_rows, of_classes = self._payments(place, prices)
            value += kernel.soft_value(of_rows, of_classes, discount, temperature)
            slopes[self._slots[place]] += self._features.matrices[place] @ of_rows.T
            slopes[self._classes[place]] += of_classes.T
        self._simulator.spend(self.work)
        slopes *= self._weights.astype(np.float32)
        return value, self._smoothed(self._features.centred(slopes) * self._scales).ravel()

    def _optimal_value(self, place: int, prices: NDArray[Any]) -> Factor:
        """Of one region, with true maxima and in double precision."""
        region, discount = self._regions.all[place], self._simulator.criterion.discount
        value, plain = np.zeros(region.chances.shape[1]), region.rewards / self._unit
        of_rows, of_classes = self._payments(place, prices)
        for paid, own in zip(of_rows[::-1], of_classes[::-1], strict=True):
            q = (region.chances @ (discount * value)).take(region.moves) + plain
            q[: len(own)] += paid + own[:, None]
            value = q.max(axis=0).reshape(len(value), -1).max(axis=1)
        return self._as_factor(region, value * self._unit)

    def _proven(self, point: Vector) -> float:
        simulator, prices, steps = (
            self._simulator,
            self._prices(point.astype(float)),
            len(self._weights),
        )
        values = [self._optimal_value(place, prices) for place in range(len(self._kernels))]
        value, rounding = simulator.first.mean(values)
        value += self._unit * float(self._action_values(prices).max(axis=0) @ self._weights)
        simulator.spend(_PASSES_OF_A_PROOF * self.work)
        # No sum has more terms than this, and none that counts exceeds all payments together.
        operations = len(prices) + 4 * sum(simulator.tables.arities) + steps + 64
        largest = max(float(np.abs(matrix).max(initial=1)) for matrix in self._features.matrices)
        size = self._unit * largest * np.abs(prices).sum() + self._regions.penalty
        rounding += ROUNDING * operations * steps * size
        return float(value + rounding + rewards.tail_bounds(simulator, steps)[1])


def _hats(steps: int) -> NDArray[np.float32]:
    """A row of unit length for each knot. The knots are closest in the first steps, in which the
    regions move away from the initial state."""
    knots = [0]
    while knots[-1] < steps - 1:
        knots.append(min(steps - 1, knots[-1] + 1 + int(TUNING.spacing * knots[-1])))
    hats = np.array([np.interp(np.arange(steps), knots, row) for row in np.eye(len(knots))])
    return np.asarray(hats / np.linalg.norm(hats, axis=1, keepdims=True), np.float32)


def _slices(sizes: Sequence[int], start: int = 0) -> list[slice]:
    """The places of parts with these sizes that lie one after another."""
    ends = itertools.accumulate(sizes, initial=start)
    return list(itertools.starmap(slice, itertools.pairwise(ends)))
