"""Confidence intervals for sampled means, which all hold together with probability 1 - delta."""

import math

import numpy as np

from planner.diagrams.table.dense import Reals
from planner.runtime.errors import InputError

DELTA = 0.05


def checked_delta(delta: float) -> float:
    if not 0 < delta < 1:
        raise InputError(f"--delta is a probability between 0 and 1, such as 0.05, not {delta:g}")
    return delta


class Confidence:
    """The k-th pair of bounds may fail with delta / (k (k + 1)), and these sum to delta."""

    def __init__(self, delta: float) -> None:
        self._delta, self._count = checked_delta(delta), 0

    def of_log_mean(self, logs: Reals) -> tuple[float, float]:
        """Bound the mean of fresh, independent samples in [0, 1]. All numbers are logarithms.

        The empirical Bernstein inequality (Maurer and Pontil 2009) gives both bounds. Where the
        samples are all far below 1 it gives no lower one, but Markov's inequality does.
        """
        self._count += 1
        risk = self._delta / (self._count * (self._count + 1)) / 3
        count, samples, surprise = len(logs), np.exp(logs), math.log(2 / risk)
        mean = float(samples.mean())
        margin = math.sqrt(2 * samples.var(ddof=1) * surprise / count)
        margin += 7 * surprise / (3 * (count - 1))
        markov = float(np.logaddexp.reduce(logs)) + math.log(risk / count)
        bernstein = math.log(mean - margin) if mean > margin else -math.inf
        return max(markov, bernstein), math.log(min(1, mean + margin))
