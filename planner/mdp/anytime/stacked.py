"""All regions as one MDP, so that a backup of all of them is a few calls of numpy."""

import itertools
from collections.abc import Sequence

import numpy as np
from scipy import sparse

from planner.diagrams.factors import Factor, Table
from planner.mdp.anytime.regions import Region
from planner.mdp.anytime.simulator import Simulator


class StackedRegions:
    """A table of choices has a row for each step, and a column for each choice of each region."""

    def __init__(self, simulator: Simulator, regions: Sequence[Region]) -> None:
        self._simulator, self._regions = simulator, regions
        self._discount = simulator.criterion.discount
        self._shapes = [[simulator.arities[v] for v in region.inside] for region in regions]
        self._states = slices([region.chances.shape[2] for region in regions])
        self._columns = slices([region.rewards.size for region in regions])
        self.width = self._columns[-1].stop
        self._choices = np.concatenate(
            [[r.rewards.size // r.chances.shape[2]] * r.chances.shape[2] for r in regions]
        )
        self._starts = np.cumsum(self._choices) - self._choices
        blocks = [sparse.csr_array(r.chances.reshape(r.rewards.size, -1)) for r in regions]
        self._chances = sparse.block_diag(blocks, "csr")
        self._arrivals = self._chances.T.tocsr()
        # A sample of first states only steers the prices. The proof takes the true mean.
        first = simulator.first_states(512, np.random.default_rng(0)).astype(np.int64)
        self._first = np.zeros(len(self._starts))
        for numbers in self._factors(np.arange(len(self._first), dtype=float)):
            np.add.at(self._first, numbers.at(first).astype(int), 1 / len(first))

    def _factors(self, value: Table) -> list[Factor]:
        each = zip(self._regions, self._states, self._shapes, strict=True)
        return [Factor(r.inside, value[states].reshape(shape)) for r, states, shape in each]

    def parts(self, table: Table) -> list[Table]:
        """A view of each region's part, by step, joint value of the scope, and class of actions."""
        each = zip(self._regions, self._columns, strict=True)
        return [table[:, own].reshape(len(table), *r.rewards.shape) for r, own in each]

    def optimal_value(self, rewards: Table) -> tuple[float, float]:
        """The sum of the regions' values at the first state, and the rounding of that last sum."""
        value = np.zeros(len(self._starts))
        for row in rewards[::-1]:
            value = np.maximum.reduceat(
                row + self._chances @ (self._discount * value), self._starts
            )
        return self._simulator.first.mean(self._factors(value))

    def soft_value(self, table: Table, temperature: float) -> float:
        """The same with a soft maximum. The table of rewards becomes one of the chance that each
        choice is made, which is the value's slope but for the discount."""
        value, sums = np.zeros(len(self._starts)), []
        for q in table[::-1]:
            q += self._chances @ (self._discount * value)
            best = np.maximum.reduceat(q, self._starts)
            q -= np.repeat(best, self._choices)
            q[:] = np.exp(np.maximum(q / temperature, -60).astype(np.float32))
            sums.append(np.add.reduceat(q, self._starts))
            value = best + temperature * np.log(sums[-1])
        visits = self._first
        for row in table:
            row *= np.repeat(visits / sums.pop(), self._choices)
            visits = self._arrivals @ row
        return float(self._first @ value)


def slices(sizes: Sequence[int], start: int = 0) -> list[slice]:
    """The places of parts with these sizes that lie one after another."""
    ends = itertools.accumulate(sizes, initial=start)
    return list(itertools.starmap(slice, itertools.pairwise(ends)))
