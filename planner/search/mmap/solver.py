"""The searches for marginal MAP, and how they share the work. All numbers are natural logarithms."""

import itertools
import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from planner._kernel import Method
from planner.errors import InputError
from planner.inference.compiling import Compilation
from planner.inference.elimination import Order, find_order
from planner.inference.tables import TableFactors
from planner.model.variables import Variable
from planner.search.anytime import Bounds, Task, race
from planner.search.beliefs import belief_search
from planner.search.confidence import DELTA
from planner.search.mmap.chain import as_chain
from planner.search.mmap.graph import Graph
from planner.search.mmap.minibuckets import MiniBuckets
from planner.search.mmap.patches import Patches
from planner.search.mmap.sums import Sums
from planner.search.mmap.tables import (
    Assignment,
    LogTable,
    Narrowed,
    conditioned,
    flat_tables,
    with_small_sums_done,
)

ALGORITHMS = {
    "auto": [Method.LEARNING_DIVES, Method.BEST_FIRST, Method.BEST_FIRST],
    "sbfs": [Method.STOCHASTIC_BEST_FIRST],
    "ldfs": [Method.LEARNING_DIVES],
}

_FIRST_ENTRIES, _GROWTH = 2**10, 8  # of a mini-bucket
_TURN = 1_000_000  # steps of work
_SEARCH_PER_HEURISTIC = 4  # the ratio of their work
_SHARE_OF_MEMORY = 0.25  # for one heuristic


@dataclass(frozen=True)
class Settings:
    algorithm: str = "auto"
    seed: int = 0
    delta: float = DELTA
    sum_limit: float = 2e9

    def __post_init__(self) -> None:
        if self.algorithm not in ALGORITHMS:
            raise InputError(
                f"the algorithm is one of {', '.join(ALGORITHMS)}, not '{self.algorithm}'"
            )


def marginal_map(
    compilation: Compilation,
    query: Sequence[Variable],
    evidence: Mapping[Variable, int],
    settings: Settings,
    bounds: Bounds[Assignment],
) -> Task:
    """Closes the bounds, whose witness starts as any values of the query variables."""
    network, bounds.unit = compilation.network, 1
    with np.errstate(divide="ignore"):
        tables = [
            LogTable(table.scope, np.array(np.log(table.values), order="C"))
            for table in compilation.tables()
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
        self._narrowed = narrowed = Narrowed(tables, self._budget)
        asked, places = set(query), compilation.network.places
        self._variables = sorted(narrowed.origins, key=lambda v: places[narrowed.origins[v]])
        self._maximised = {v for v in self._variables if narrowed.origins[v] in asked}
        self._tables = narrowed.tables
        if settings.sum_limit > 0:
            self._tables = with_small_sums_done(self._tables, self._maximised, self._budget)
        algebra = TableFactors(compilation, threads=1)
        self._sums = Sums(algebra, settings.sum_limit, settings.delta, settings.seed, self._budget)
        self._best: Assignment = {}
        self._scored: set[frozenset[tuple[Variable, int]]] = set()
        self._free_order = find_order(
            [t.scope for t in self._tables], self._budget, most_attempts=4
        )

    def run(self) -> Task:
        helpers = [self._start()]
        if self._settings.algorithm == "auto" and self._maximised:
            helpers += [self._as_chain(), self._relaxed(), self._patched()]
        return race(self._bounds, self._budget, [self._searched()], helpers)

    def _start(self) -> Task:
        """The most likely values of all variables are a fair guess, and one term of its sum."""
        every = set(self._free_order.variables)
        for heuristic, _ in itertools.islice(self._heuristics(self._free_order, every), 3):
            graph = Graph(self._tables, every, heuristic, self._sums, 0, self._budget)
            lower, _ = graph.search(Method.LEARNING_DIVES, 4 * _TURN)
            if lower > -math.inf:
                self._offer(lower, best := graph.best())
                self._score(best)
                return
            yield

    def _searched(self) -> Task:
        bounds, methods = self._bounds, itertools.cycle(ALGORITHMS[self._settings.algorithm])
        scopes, phases = [t.scope for t in self._tables], dict.fromkeys(self._maximised, 1)
        order = find_order(scopes, self._budget, phases=phases, most_attempts=4)
        yield
        for heuristic, work in self._heuristics(order, self._maximised):
            bounds.cap(heuristic.upper)
            if heuristic.is_exact:
                self._offer(heuristic.upper, heuristic.greedy())
                return
            seed, known, spent = self._settings.seed, -math.inf, 0
            graph = Graph(self._tables, self._maximised, heuristic, self._sums, seed, self._budget)
            while spent < _SEARCH_PER_HEURISTIC * work:
                yield
                before = self._budget.work
                lower, upper = graph.search(next(methods), _TURN, bounds.to_beat)
                spent += self._budget.work - before
                if lower > known and lower > bounds.to_beat:
                    known = lower
                    self._score(graph.best())
                    if graph.is_sampled:
                        bounds.offer_sampled(lower, self._witness(graph.best()))
                (bounds.cap_sampled if graph.is_sampled else bounds.cap)(upper)
                if upper <= max(lower, bounds.to_beat):
                    break  # sampled bounds have met, which proves nothing

    def _relaxed(self) -> Task:
        """Maximising before some sums can only gain, and an order that may do so is far narrower."""
        for heuristic, _ in self._heuristics(self._free_order, self._maximised):
            self._bounds.cap(heuristic.upper)
            yield
            self._score(heuristic.greedy())
            yield

    def _patched(self) -> Task:
        patches = Patches(self._tables, self._maximised, self._settings.seed, self._budget)
        while not patches.is_hopeless:
            if not self._best:
                self._budget.tick(_TURN)  # lets the others go first
            elif better := patches.improved(self._best):
                self._score(better)
            yield

    def _as_chain(self) -> Task:
        tables, budget = self._narrowed.tables, self._budget
        if chain := (yield from as_chain(tables, self._variables, self._maximised, budget)):
            yield from belief_search(
                chain, self._bounds, lambda plan: self._witness(chain.assignment(plan)), budget
            )

    def _heuristics(
        self, order: Order, maximised: set[Variable]
    ) -> Iterator[tuple[MiniBuckets, float]]:
        """Ever larger ones, each with the work that it took, or infinity if no larger one fits."""
        entries = min(_FIRST_ENTRIES, max(1, self._settings.sum_limit))
        while True:
            before = self._budget.work
            heuristic = MiniBuckets(self._tables, order.variables, maximised, entries, self._budget)
            next_bytes = 8 * _GROWTH * heuristic.entries
            is_last = next_bytes > _SHARE_OF_MEMORY * self._budget.bytes_left
            is_last |= heuristic.is_exact or entries * _GROWTH > self._settings.sum_limit
            yield heuristic, math.inf if is_last else self._budget.work - before
            if is_last:
                return
            entries *= _GROWTH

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
        known = self._narrowed.restored(values)
        return {v: known.get(v, old) for v, old in self._bounds.witness.items()}
