"""An upper bound from regions that are tied together by prices (Lagrangian relaxation).

In each step, a region is paid a price for each feature of its scope that others have too, and for
its class of action. A feature's prices sum to 0 over the regions, and one more player pays the
prices of the action that it picks. Where all agree, the payments cancel. So with any prices, the sum
of all their best values is at least the optimum. The prices are found by L-BFGS, on that sum with a
soft maximum that is made sharper in stages.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from scipy import optimize, sparse

from planner.diagrams.algebra import ROUNDING
from planner.diagrams.factors import Table
from planner.mdp.anytime import rewards
from planner.mdp.anytime.features import Features
from planner.mdp.anytime.regions import Regions
from planner.mdp.anytime.simulator import Simulator
from planner.mdp.anytime.stacked import StackedRegions, slices
from planner.mdp.anytime.structure import Structure


class Tuning(NamedTuple):
    negligible: float = 0.005  # the weight of a step, after which a plain bound serves
    most_entries: float = 3e7  # choices of all regions in all steps
    scale_of_a_degree: float = 0.55  # of a price's steps, for each variable of its feature
    scale_of_actions: float = 0.25  # likewise, times the root of their number
    temperatures: tuple[float, float] = (0.3, 0.005)  # as shares of the range of a region's reward
    stages: int = 8
    passes: tuple[int, int] = (25, 80)  # in each stage: usually, and at most


TUNING = Tuning()


def bounds(
    simulator: Simulator, structure: Structure, size: int, most_work: float
) -> Iterator[float]:
    """A bound after each stage, from regions of this size. If the work does not allow for larger
    ones afterwards, these take all of it."""
    steps, (fewest, most) = simulator.steps_until(TUNING.negligible), TUNING.passes
    regions = Regions(simulator, structure, size, steps)
    choices = sum(region.rewards.size for region in regions.all)
    outcomes = sum(np.count_nonzero(region.chances) for region in regions.all)
    work = steps * (8 * choices + outcomes + 1e4 + 300 * len(regions.all))  # of one pass
    affordable = most_work / max(1, work) / TUNING.stages
    if not 0 < choices * steps <= TUNING.most_entries or affordable < fewest / 2:
        return
    passes = fewest if affordable > 2 * most else int(min(affordable, most))
    dual, options = (
        _Dual(simulator, structure, regions, steps, work),
        {"maxfun": passes, "maxcor": 10},
    )
    point = np.zeros(dual.size)
    for temperature in np.geomspace(*TUNING.temperatures, TUNING.stages):
        point = optimize.minimize(
            dual.soft_value, point, temperature, "L-BFGS-B", True, options=options
        ).x
        yield dual.proven(point)


class _Dual:
    """The sum of the players' values, as a function of a point that stands for the prices.

    A table of prices has a column for each step. It has a row for each slot of a feature, and then
    one for each class of actions of each region.
    """

    def __init__(
        self, simulator: Simulator, structure: Structure, regions: Regions, steps: int, work: float
    ) -> None:
        self._simulator, self._regions, self._work = simulator, regions, work
        self._stacked, self._stops = StackedRegions(simulator, regions.all), int(regions.can_end)
        self._features = features = Features(regions.all, structure.visited, simulator.arities)
        self._impossible = regions.impossible_values()
        self._slots = slices(list(map(len, features.matrices)))
        counts = [region.rewards.shape[1] - self._stops for region in regions.all]
        self._classes = slices(counts, len(features.degrees))
        # The player who picks the action pays each region's price for its class.
        paid = np.array(
            [r.classes + s.start for r, s in zip(regions.all, self._classes, strict=True)]
        ).T
        entries = np.ones(paid.size), paid.ravel(), np.arange(0, paid.size + 1, len(counts))
        self._pays = sparse.csr_array(entries, (len(paid), self._classes[-1].stop))
        self._weights, self._unit = (
            simulator.criterion.discount ** np.arange(steps),
            regions.typical_span(),
        )
        of_actions = np.full(sum(counts), TUNING.scale_of_actions * len(paid) ** 0.5)
        scales = np.append(TUNING.scale_of_a_degree**features.degrees, of_actions)
        self._scales = self._unit * scales[:, None] / np.sqrt(np.maximum(self._weights, 1e-6))
        self.size = self._scales.size

    def _prices(self, point: Table) -> Table:
        return self._features.centred(point.reshape(self._scales.shape) * self._scales)

    def _rewards(self, prices: Table) -> Table:
        """A table of choices, with the payments. Stopping has none."""
        table = np.empty((len(self._weights), self._stacked.width))
        for place, own in enumerate(self._stacked.parts(table)):
            plain = self._regions.all[place].rewards
            paid = (
                prices[self._slots[place]].T @ self._features.matrices[place]
                - self._impossible[place]
            )
            for column, row in enumerate(prices[self._classes[place]]):
                own[:, :, column] = paid + row[:, None] + plain[:, column]
            if self._stops:
                own[:, :, -1] = plain[:, -1]
        return table

    def _action_values(self, prices: Table) -> Table:
        """For the player who picks the action. Once the model has ended, that earns nothing."""
        q: Table = self._regions.left_over[:, None] - self._pays @ prices
        return np.vstack([q, np.zeros((self._stops, len(self._weights)))])

    def soft_value(self, point: Table, temperature: float) -> tuple[float, Table]:
        """The value with soft maxima, and its gradient, in units of a region's typical reward."""
        prices, temperature = self._prices(point), temperature * self._unit
        table, q = self._rewards(prices), self._action_values(prices)
        value, best = self._stacked.soft_value(table, temperature), q.max(axis=0)
        chances = np.exp((q - best) / temperature)
        value += float((best + temperature * np.log(chances.sum(axis=0))) @ self._weights)
        slopes = -(self._pays.T @ (chances / chances.sum(axis=0))[: self._pays.shape[0]])
        for place, own in enumerate(self._stacked.parts(table)):
            columns = [own[:, :, column] for column in range(own.shape[2] - self._stops)]
            slopes[self._slots[place]] += (
                self._features.matrices[place] @ sum(columns[1:], columns[0]).T
            )
            slopes[self._classes[place]] += [column.sum(axis=1) for column in columns]
        self._simulator.spend(self._work)
        gradient = self._features.centred(slopes * self._weights) * self._scales
        return value / self._unit, gradient.ravel() / self._unit

    def proven(self, point: Table) -> float:
        simulator, prices, steps = self._simulator, self._prices(point), len(self._weights)
        value, rounding = self._stacked.optimal_value(self._rewards(prices))
        value += float(self._action_values(prices).max(axis=0) @ self._weights)
        # No sum has more terms than this, and none that counts exceeds all payments together.
        operations = len(prices) + 4 * sum(simulator.tables.arities) + steps + 64
        largest = max(np.abs(matrix).max(initial=1) for matrix in self._features.matrices)
        size = largest * np.abs(prices).sum() + self._regions.penalty
        rounding += ROUNDING * operations * steps * size
        return float(value + rounding + rewards.tail_bounds(simulator, steps)[1])
