"""What the finite and the hybrid compiler agree on about faults: kinds, tolerances and messages.

A message has `{}` in the place of a value that is known only once a faulty state is found.
"""

from collections.abc import Mapping
from enum import Enum, auto

from planner.model.variables import Value, Variable, show
from planner.runtime.errors import listing

SUM_TOLERANCE = 1e-9  # probabilities whose sum is this close to 1 are scaled to sum to 1
RANGE_TOLERANCE = 1e-12  # 1 - 0.9 - 0.1 is a little below 0, and must count as 0


class FaultKind(Enum):
    UNDEFINED = auto()  # any fault that needs no special treatment
    OUT_OF_RANGE = auto()  # a next value leaves its range of integers or reals
    NEAR_TIE = auto()  # rounding may decide a test on irrational numbers


def outside(target: Variable, value: str = "{}") -> str:
    return f"{target.name} would be {value}, outside {target.domain}"


def bad_probability(target: Variable, value: str = "{}") -> str:
    return f"a probability of {target.name} is {value}, outside [0, 1]"


def bad_weight(target: Variable, value: str = "{}") -> str:
    return f"a weight of {target.name} is {value}"


def bad_sum(target: Variable, value: str = "{}") -> str:
    return f"the probabilities of {target.name} sum to {value}, not 1"


def when(example: Mapping[Variable, Value]) -> str:
    """The end of a message, which names the state in which the fault occurs."""
    settings = listing((f"{v.name}={show(value)}" for v, value in example.items()), most=20)
    return f", when {settings}" if settings else ""
