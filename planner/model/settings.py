"""The rules for the discount, the horizon and the tolerance, wherever they are given."""

import math
import re

from planner.runtime.errors import InputError, Position

AVERAGE = "average"
"""In place of a horizon, this asks for the long-run average reward."""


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


def parsed_horizon(text: str) -> float | str:
    try:
        return AVERAGE if text.strip().lower() == AVERAGE else float(text)
    except ValueError:
        raise InputError(f"expected a number of steps, inf or average, not '{text}'") from None


def checked_tolerance(value: float, at: Position | None = None) -> float:
    if not 0 <= value < math.inf:
        raise InputError(f"the tolerance must be a number of at least 0, not {value:g}", at)
    return float(value)


CHECKS = {"discount": checked_discount, "horizon": checked_horizon, "tolerance": checked_tolerance}


def parsed_size(text: str) -> float:
    """The number of bytes in a size such as 500M or 4G."""
    if found := re.fullmatch(r"(\d+(?:\.\d+)?) *([kmgt])(?:i?b)?", text.strip().lower()):
        return float(found[1]) * 1024.0 ** (1 + "kmgt".index(found[2]))
    raise InputError(f"expected a size with its unit, such as 500M or 4G, not '{text}'")
