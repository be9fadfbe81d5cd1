"""The sum of a product of tables: exact where that fits, or bounded by importance sampling."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from planner.diagrams.manager import Budget
from planner.inference.confidence import Confidence
from planner.inference.elimination import Order, eliminate, find_order
from planner.inference.mmap.minibuckets import MiniBuckets
from planner.inference.mmap.pseudo_tree import PseudoTree
from planner.inference.mmap.tables import LogTable, PrunedDomains, conditioned, with_small_sums_done
from planner.inference.tables import TableFactors, of_logs
from planner.runtime.bounds import CALL, at_once

_BATCH = 1000  # samples
_CHEAP = 1e6  # entries; less is not worth simplifying
_COST_OF_A_PART = 1e8
_ENTRIES_OF_A_PROPOSAL = 2**14
_TABLES_AT_ONCE = 6


class Sum(NamedTuple):
    """Bounds on the logarithm of a sum. Unless it is exact, `lower` and `upper` are sampled."""

    lower: float
    upper: float
    is_exact: bool
    proven_lower: float = -math.inf


class Sums:
    """Sums products of tables: exactly if that visits at most `most_cost` entries."""

    def __init__(
        self, algebra: TableFactors, most_cost: float, delta: float, seed: int, budget: Budget
    ) -> None:
        self._algebra, self._budget = algebra, budget
        self._confidence, self._rng = Confidence(delta), np.random.default_rng(seed)
        self.most_cost = most_cost

    def of(self, tables: Sequence[LogTable], batches: int = 1, proves: bool = False) -> Sum:
        """Bound the sum. If it is sampled, `proves` asks for a proven lower bound as well."""
        order = self._order(tables, 1)
        if order.cost > min(_CHEAP, self.most_cost) and self.most_cost > 0:
            pruned = PrunedDomains(tables, self._budget).tables
            tables = with_small_sums_done(pruned, set(), self._budget)
            order = self._order(tables, 20)
        widest_bytes = 8 * _TABLES_AT_ONCE * 2 ** min(order.widest_bits, 1000)
        if order.cost <= self.most_cost and widest_bytes <= self._budget.bytes_left:
            total = self._exact(tables, order)
            return Sum(total, total, True, total)
        entries = min(_ENTRIES_OF_A_PROPOSAL, self.most_cost)
        buckets = MiniBuckets(tables, self._budget)
        proposal = at_once(buckets.eliminate(order.variables, set(), entries))
        if proposal.upper == -math.inf:
            return Sum(-math.inf, -math.inf, True)
        proven = self._part(tables, order, proposal) if proves else -math.inf
        return Sum(*self._sampled(proposal, batches), False, proven)

    def _sampled(self, proposal: MiniBuckets, batches: int) -> tuple[float, float]:
        logs = np.concatenate([proposal.sample(_BATCH, self._rng)[1] for _ in range(batches)])
        lower, upper = self._confidence.of_log_mean(logs - proposal.upper)
        return proposal.upper + lower, proposal.upper + upper

    def _part(self, tables: Sequence[LogTable], order: Order, proposal: MiniBuckets) -> float:
        """A lower bound: the exact sum of the terms that agree with a good sample on a cutset."""
        columns, _ = proposal.sample(_BATCH, self._rng)
        best = int(np.argmax(sum(table.at(columns) for table in tables)))
        tree = PseudoTree([table.scope for table in tables], order.variables)
        most_cost = min(self.most_cost, _COST_OF_A_PART)
        cutset = tree.cutset(order.variables, most_cost, self._rng) or order.variables
        fixed = {variable: int(columns[variable][best]) for variable in cutset}
        free = [variable for variable in order.variables if variable not in fixed]
        return self._exact(conditioned(tables, fixed), Order(free, 0, most_cost))

    def _order(self, tables: Sequence[LogTable], attempts: int) -> Order:
        return find_order([table.scope for table in tables], self._budget, most_attempts=attempts)

    def _exact(self, tables: Sequence[LogTable], order: Order) -> float:
        factors = [of_logs(*table) for table in tables]
        total = eliminate(self._algebra, factors, order.variables)
        self._budget.tick(CALL * len(tables) + int(order.cost) // 4)
        return float(self._algebra.log_at(total, {}))
