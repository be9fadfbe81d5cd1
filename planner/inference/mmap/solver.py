"""The searches for marginal MAP and how they share the work, all in natural logarithms."""

import itertools
import math
from collections.abc import Generator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from planner._kernel import Method
from planner.inference.belief_search import belief_search
from planner.inference.compiling import Compilation
from planner.inference.confidence import DELTA
from planner.inference.elimination import Order, find_order
from planner.inference.mmap.chain import as_chain
from planner.inference.mmap.graph import AndOrGraph
from planner.inference.mmap.local_search import LocalSearch
from planner.inference.mmap.minibuckets import MiniBuckets
from planner.inference.mmap.sums import Sums
from planner.inference.mmap.tables import (
    Assignment,
    LogTable,
    PrunedDomains,
    conditioned,
    flat_tables,
    with_small_sums_done,
)
from planner.inference.tables import TableFactors
from planner.model.variables import Variable, size_of
from planner.runtime.bounds import Bounds, Task, race
from planner.runtime.errors import InputError

ALGORITHMS = {
    "auto": [Method.LEARNING_DIVES, Method.BEST_FIRST, Method.BEST_FIRST],
    "sbfs": [Method.STOCHASTIC_BEST_FIRST],
    "ldfs": [Method.LEARNING_DIVES],
}

_GROWTH = 8  # from the entries of one heuristic's mini-buckets to those of the next
_SEARCH_PER_HEURISTIC = 4  # the ratio of the search's work to that of one pass
_LEAST_GAIN = 0.25  # that a pass must make for another to follow
_HEAD_START = 3e8  # steps of work
_NEARBY_MOVES = 10  # local neighbourhoods, for each one that is a cutset's complement


class Tuning(NamedTuple):
    first_entries: int = 2**10  # the size of the first heuristic's mini-buckets
    turn: int = 1_000_000  # steps of work before the next task goes on
    share_of_memory: float = 0.1  # for one pass of one heuristic
    exact_entries: float = 1e7  # an elimination that costs no more than this replaces the search
    does_small_sums: bool = True
    tries_chain: bool = True


TUNING = Tuning()


@dataclass(frozen=True)
class Settings:
    algorithm: str = "auto"
    seed: int = 0
    delta: float = DELTA
    sum_limit: float = 2e9

    def __post_init__(self) -> None:
        if self.algorithm not in ALGORITHMS:
            known = ", ".join(ALGORITHMS)
            raise InputError(f"the algorithm is one of {known}, not '{self.algorithm}'")


def marginal_map(
    compilation: Compilation,
    query: Sequence[Variable],
    evidence: Mapping[Variable, int],
    settings: Settings,
    bounds: Bounds[Assignment],
) -> Task:
    """Narrow the bounds until they meet. Their first witness gives each query variable a value."""
    network, bounds.unit = compilation.network, 1
    with np.errstate(divide="ignore"):
        tables = [
            LogTable(t.scope, np.array(np.log(t.values), order="C")) for t in compilation.tables()
        ]
    tables = conditioned([*tables, *flat_tables(network.variables, tables)], evidence)
    yield from _Solver(compilation, tables, query, settings, bounds).run()


class _Solver:
    def __init__(
        self,
        compilation: Compilation,
        tables: Sequence[LogTable],
        query: Sequence[Variable],
        settings: Settings,
        bounds: Bounds[Assignment],
    ) -> None:
        self._settings, self._bounds, self._budget = settings, bounds, compilation.budget
        self._pruned = pruned = PrunedDomains(tables, self._budget)
        asked, places = set(query), compilation.network.places
        self._variables = sorted(pruned.origins, key=lambda v: places[pruned.origins[v]])
        self._maximised = {v for v in self._variables if pruned.origins[v] in asked}
        self._tables = pruned.tables
        if settings.sum_limit > 0 and TUNING.does_small_sums:
            self._tables = with_small_sums_done(self._tables, self._maximised, self._budget)
        algebra = TableFactors(compilation, threads=1)
        self._sums = Sums(algebra, settings.sum_limit, settings.delta, settings.seed, self._budget)
        self._best: Assignment = {}
        self._scored: set[frozenset[tuple[Variable, int]]] = set()

    def run(self) -> Task:
        bounds, budget = self._bounds, self._budget
        if self._settings.algorithm == "auto" and self._is_cheap_to_eliminate():
            exact = yield from self._heuristic(self._order, math.inf)
            self._offer(exact.upper, exact.greedy())
            return
        helpers = [start := self._start()]
        if self._settings.algorithm == "auto" and self._maximised:
            helpers += [chained := self._as_chain(), self._relaxed(), self._local_search()]
            # Where a network is a chain, nothing else comes close; and where not, that shows soon.
            yield from self._head_start(chained)
        yield from self._head_start(start)
        yield from race(bounds, budget, [self._searched()], helpers)

    def _is_cheap_to_eliminate(self) -> bool:
        """A query with many joint values seldom is, so no order is sought for it yet."""
        fitting = TUNING.share_of_memory * self._budget.bytes_left / 8
        most = min(TUNING.exact_entries, self._settings.sum_limit, fitting)
        return size_of(self._maximised) <= most and self._order.cost <= most

    def _head_start(self, task: Task) -> Task:
        """Run this task alone for a while, or until there is a first assignment."""
        end = self._budget.work + _HEAD_START
        for _ in race(self._bounds, self._budget, [task]):
            if self._budget.work > end or self._best:
                return
            yield

    @cached_property
    def _order(self) -> Order:
        """An elimination order with the maximised variables last."""
        scopes, phases = [t.scope for t in self._tables], dict.fromkeys(self._maximised, 1)
        return find_order(scopes, self._budget, phases=phases, most_attempts=4)

    @cached_property
    def _free_order(self) -> Order:
        return find_order([table.scope for table in self._tables], self._budget, most_attempts=4)

    def _start(self) -> Task:
        """Find a first assignment from the most probable explanation, a term of its sum."""
        every, entries, known = set(self._free_order.variables), self._first_entries(), -math.inf
        while entries:
            heuristic = MiniBuckets(self._tables, self._budget)
            yield from heuristic.eliminate(self._free_order.variables, every, entries)
            graph = AndOrGraph(self._tables, every, heuristic, self._sums, 0, self._budget)
            for method in Method.LEARNING_DIVES, Method.BEST_FIRST:
                lower, upper = graph.search(method, 4 * TUNING.turn, known)
            if lower > known:
                self._offer(known := lower, best := graph.best())
                yield
                self._score(best)
            if upper <= known:
                return
            entries = self._grown(entries, heuristic)
            self._budget.tick(_GROWTH * heuristic.work)  # lets the others go on

    def _searched(self) -> Task:
        entries, seed = self._first_entries(), self._settings.seed
        while entries:
            heuristic = yield from self._heuristic(self._order, entries)
            if heuristic.is_exact:
                self._offer(heuristic.upper, heuristic.greedy())
                return
            entries = self._grown(entries, heuristic)
            graph = AndOrGraph(
                self._tables, self._maximised, heuristic, self._sums, seed, self._budget
            )
            work = _SEARCH_PER_HEURISTIC * heuristic.work if entries else math.inf
            yield from self._explored(graph, work)

    def _explored(self, graph: AndOrGraph, work: float) -> Task:
        bounds, known = self._bounds, -math.inf
        for method in itertools.cycle(ALGORITHMS[self._settings.algorithm]):
            yield
            before = self._budget.work
            lower, upper = graph.search(method, TUNING.turn, bounds.to_beat)
            work -= self._budget.work - before
            if lower > max(known, bounds.to_beat):
                known = lower
                self._score(graph.best())
                if graph.is_sampled:
                    bounds.offer_sampled(lower, self._witness(graph.best()))
            (bounds.cap_sampled if graph.is_sampled else bounds.cap)(upper)
            if work <= 0 or upper <= max(lower, bounds.to_beat):
                return

    def _relaxed(self) -> Task:
        """Bound the optimum in an order that may maximise before it sums, which is far narrower."""
        entries = self._first_entries()
        while entries:
            heuristic = yield from self._heuristic(self._free_order, entries)
            is_news = heuristic.upper <= self._bounds.upper
            self._score(heuristic.greedy())
            entries = self._grown(entries, heuristic)
            self._budget.tick(0 if is_news else _GROWTH * heuristic.work)  # lets the others go on

    def _local_search(self) -> Task:
        order, seed = self._order.variables, self._settings.seed
        search = LocalSearch(self._tables, order, self._maximised, seed, self._budget)
        ways = [search.improved_anywhere, *[search.improved_nearby] * _NEARBY_MOVES]
        failures = 0  # in a row; the more, the less of the work goes here
        for improved in itertools.cycle(ways):
            while not self._best:
                self._budget.tick(TUNING.turn)  # lets the others go first
                yield
            before, known = self._budget.work, self._bounds.lower
            if better := (yield from improved(self._best)):
                self._score(better)
            failures = 0 if self._bounds.lower > known else failures + 1
            self._budget.tick((self._budget.work - before) * (failures // len(ways)))
            if search.is_hopeless:
                return
            yield

    def _as_chain(self) -> Task:
        if not TUNING.tries_chain:
            return
        tables, budget = self._pruned.tables, self._budget
        if chain := (yield from as_chain(tables, self._variables, self._maximised, budget)):
            yield from belief_search(
                chain, self._bounds, lambda plan: self._witness(chain.assignment(plan)), budget
            )

    def _heuristic(self, order: Order, entries: float) -> Generator[None, None, MiniBuckets]:
        """Make passes of mini-buckets while they lower the upper bound, and give the best."""
        first, gain = MiniBuckets(self._tables, self._budget), math.inf
        best = yield from first.eliminate(order.variables, self._maximised, entries)
        self._bounds.cap(best.upper)
        while not best.is_exact and best.upper > -math.inf and gain >= _LEAST_GAIN:
            again = yield from best.tightened()
            gain, best = best.upper - again.upper, min(best, again, key=lambda found: found.upper)
            self._bounds.cap(best.upper)
        return best

    def _first_entries(self) -> float:
        return min(TUNING.first_entries, max(1, self._settings.sum_limit))

    def _grown(self, entries: float, heuristic: MiniBuckets) -> float:
        """The size of the next heuristic's mini-buckets, or 0 if that would not fit or not help."""
        fits = 8 * _GROWTH * heuristic.entries <= TUNING.share_of_memory * self._budget.bytes_left
        helps = not heuristic.is_exact and entries * _GROWTH <= self._settings.sum_limit
        return entries * _GROWTH if fits and helps else 0

    def _score(self, values: Assignment) -> None:
        chosen = {variable: values.get(variable, 0) for variable in self._maximised}
        if (key := frozenset(chosen.items())) not in self._scored:
            self._scored.add(key)
            found = self._sums.of(conditioned(self._tables, chosen), proves=True)
            self._offer(found.proven_lower, chosen)
            if not found.is_exact:
                self._bounds.offer_sampled(found.lower, self._witness(chosen))

    def _offer(self, value: float, values: Assignment) -> None:
        if value > self._bounds.lower:
            self._best = {variable: values.get(variable, 0) for variable in self._maximised}
            self._bounds.offer(value, self._witness(self._best))

    def _witness(self, values: Assignment) -> Assignment:
        known = self._pruned.restored(values)
        return {v: known.get(v, old) for v, old in self._bounds.witness.items()}
