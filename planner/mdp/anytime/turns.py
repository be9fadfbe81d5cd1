"""Share the work of a run between several lines of work, by counted work."""

import time
from collections.abc import Iterator, Mapping

from planner.mdp.anytime.simulator import Simulator
from planner.runtime.limits import Limits

_SAFETY = 0.85  # of the time that is left, which plans may count on


class Turns:
    """Each line is a generator that yields after a little work. The clock only tells what fits."""

    def __init__(self, simulator: Simulator, limits: Limits) -> None:
        self._simulator, self._limits, self._started = simulator, limits, time.monotonic()
        self._lines: dict[str, Iterator[None]] = {}
        self._spent: dict[str, float] = {}  # each line's work, over its share
        self._share = 1.0  # of the line whose turn it is

    def add(self, name: str, line: Iterator[None]) -> None:
        self._lines[name], self._spent[name] = line, 0.0

    def take(self, shares: Mapping[str, float], urgent: str | None) -> bool:
        """Give the turn to the urgent line, or else to the one that has had least of its share.
        Tell whether any line is left. One that runs out of memory just ends."""
        name = urgent if urgent in self._lines else min(self._lines, key=self._spent.__getitem__)
        self._share, before = (
            shares[name] / sum(shares[n] for n in self._lines),
            self._simulator.work,
        )
        try:
            next(self._lines[name])
        except (StopIteration, MemoryError):
            del self._lines[name]
            self._share = 1.0
        self._spent[name] += (self._simulator.work - before) / shares[name]
        return bool(self._lines)

    @property
    def time_left(self) -> float:
        """As a share of the time that has passed."""
        return self._limits.seconds_left / (time.monotonic() - self._started)

    def affordable(self) -> float:
        """The work that the line whose turn it is can still expect to be given."""
        return _SAFETY * self.time_left * self._simulator.work * self._share
