"""Bounds that several searches tighten together, and that hold whenever the run stops."""

import math
import time
from collections.abc import Callable, Generator, Iterator, Mapping, Sequence
from typing import Any, Generic, NamedTuple, TypeAlias, TypeVar, cast

from planner._kernel import Budget
from planner.runtime.driver import drive
from planner.runtime.limits import Limits
from planner.runtime.status import Status

W = TypeVar("W")

Task: TypeAlias = Iterator[None]
"""A search that yields whenever another may take a turn."""

Watcher: TypeAlias = Callable[["Bounds[Any]"], None]

ROUNDING = 1e-12
"""Bounds that are this close, relative to their size, have met."""

CALL = 2000
"""What a round of small numpy calls costs, in the kernel's steps of work."""


class TracePoint(NamedTuple):
    """The bounds at one moment of a search."""

    seconds: float
    lower: float
    upper: float
    sampled_lower: float
    sampled_upper: float


class Bounds(Generic[W]):
    """Proven bounds on an optimum, with the best answer so far. `witness` earns at least `lower`,
    and nothing earns more than `upper`. The sampled bounds say the same, but hold only with a
    stated probability, and so close nothing."""

    def __init__(
        self,
        witness: W,
        lower: float = -math.inf,
        upper: float = math.inf,
        watcher: Watcher | None = None,
    ) -> None:
        self.witness, self.lower, self.upper = witness, lower, upper
        self.sampled_witness, self.sampled_lower, self.sampled_upper = witness, -math.inf, math.inf
        self.unit = 0.0  # the size that rounding is relative to, if the bounds are smaller
        self.threshold: float | None = None
        self.status = Status.SOLVED
        self.trace: list[TracePoint] = []
        self.watcher, self._started = watcher, time.perf_counter()

    @property
    def seconds(self) -> float:
        return time.perf_counter() - self._started

    @property
    def to_beat(self) -> float:
        """Whatever is worth no more than this need not be searched."""
        if self.lower == -math.inf:
            return self.lower
        return self.lower + ROUNDING * max(self.unit, abs(self.lower))

    @property
    def is_closed(self) -> bool:
        return self.upper <= self.to_beat

    @property
    def reaches_threshold(self) -> bool | None:
        """Whether the optimum is at least the threshold, or None while that is open."""
        if self.threshold is None or self.to_beat < self.threshold <= self.upper:
            return None
        return self.threshold <= self.to_beat

    @property
    def is_sampled(self) -> bool:
        """Whether sampling tells more than is proven."""
        tells = self.sampled_lower > self.lower or self.sampled_upper < self.upper
        return tells and not self.is_closed

    @property
    def sampled(self) -> tuple[float, float, W]:
        """The closest bounds, proven or not, and what earns the lower one."""
        witness = self.sampled_witness if self.sampled_lower > self.lower else self.witness
        lower = max(self.lower, self.sampled_lower)
        return lower, max(lower, min(self.upper, self.sampled_upper)), witness

    def offer(self, value: float, witness: W) -> None:
        if value > self.lower:
            self.lower, self.witness = float(value), witness
            self.upper = max(self.upper, self.lower)
            self._record()

    def cap(self, upper: float) -> None:
        """Nothing is worth more than this, apart from what has been offered."""
        if (upper := max(float(upper), self.lower)) < self.upper:
            self.upper = upper
            self._record()

    def offer_sampled(self, value: float, witness: W) -> None:
        if value > self.sampled_lower:
            self.sampled_lower, self.sampled_witness = float(value), witness
            self._record()

    def cap_sampled(self, upper: float) -> None:
        if upper < self.sampled_upper:
            self.sampled_upper = float(upper)
            self._record()

    def _record(self) -> None:
        sampled = self.sampled_lower, self.sampled_upper
        self.trace.append(TracePoint(self.seconds, self.lower, self.upper, *sampled))
        if self.watcher:
            self.watcher(self)


def race(
    bounds: Bounds[Any],
    budget: Budget,
    provers: Sequence[Task],
    helpers: Sequence[Task] = (),
    delays: Mapping[Task, float] | None = None,
    shares: Mapping[Task, float] | None = None,
) -> Task:
    """Gives the tasks equal work, until the question is answered or no prover is left. A task that
    runs out of memory leaves the rest to go on. One with a delay waits until the others have done
    that much work, and then catches up. One with a share gets only that part of another's work."""
    spent, waits, parts = dict.fromkeys([*helpers, *provers], 0.0), delays or {}, shares or {}
    lacked_memory = False
    while not bounds.is_closed and bounds.reaches_threshold is None:
        if spent.keys().isdisjoint(provers):
            if lacked_memory:
                raise MemoryError
            return
        task, before = min(spent, key=lambda t: max(spent[t], waits.get(t, 0))), budget.work
        try:
            next(task)
            budget.tick(CALL // 10)
            spent[task] += (budget.work - before) / parts.get(task, 1)
        except (StopIteration, MemoryError) as end:
            lacked_memory |= isinstance(end, MemoryError)
            del spent[task]
        yield


def at_once(task: Generator[None, None, W]) -> W:
    """The result of a task that lets no other take a turn."""
    try:
        while True:
            next(task)
    except StopIteration as end:
        return cast(W, end.value)


def finish(task: Task, bounds: Bounds[Any], limits: Limits) -> None:
    """Run the task to its end, or to a limit, which the status of the bounds then tells."""
    status = drive(task, limits).status
    bounds.status = Status.SOLVED if bounds.is_closed else status
