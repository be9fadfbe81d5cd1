"""The rules for the discount, the horizon and the tolerance, wherever they are given."""

import math

from planner.errors import InputError, Position


def checked_discount(value: float, at: Position | None = None) -> float:
    if not 0 <= value <= 1:
        raise InputError(f"the discount must lie between 0 and 1, not {value:.12g}", at)
    return float(value)


def checked_horizon(value: float, at: Position | None = None) -> float:
    if value == math.inf:
        return value
    if not (value >= 0 and value == int(value)):
        raise InputError(f"the horizon must be a whole number of steps or inf, not {value:g}", at)
    return int(value)


def checked_tolerance(value: float, at: Position | None = None) -> float:
    if not 0 <= value < math.inf:
        raise InputError(f"the tolerance must be a number of at least 0, not {value:g}", at)
    return float(value)


CHECKS = {"discount": checked_discount, "horizon": checked_horizon, "tolerance": checked_tolerance}
