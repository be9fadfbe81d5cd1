"""What sampled episodes say about one policy, and about two that ran on the same random numbers."""

import math

import numpy as np

from planner.simulation.evaluation import Column
from planner.solution.summary import Estimate


def standard_error(totals: Column) -> float:
    """The standard error of the mean. The totals are scaled, so that their squares fit in doubles."""
    if len(totals) < 2 or not np.isfinite(totals).all():
        return math.inf
    unit = math.ldexp(1, math.frexp(np.abs(totals).max())[1] - 1)
    return unit * float((totals / unit).std(ddof=1)) / math.sqrt(len(totals))


def estimate_of(returns: Column) -> Estimate:
    return Estimate(
        mean=float(returns.mean()), stderr=standard_error(returns), episodes=len(returns)
    )


def gain(returns: Column, others: Column, errors: float = 0) -> float:
    """By how much the first are better in the episodes that both have, less some standard errors.
    If some earn minus infinity, only the numbers of those count."""
    count = min(len(returns), len(others))
    returns, others = returns[:count], others[:count]
    if not (np.isfinite(returns).all() and np.isfinite(others).all()):
        return float((others == -math.inf).sum() - (returns == -math.inf).sum())
    error = standard_error(returns - others) if count > 1 else 0.0
    return float((returns - others).mean()) - errors * error
