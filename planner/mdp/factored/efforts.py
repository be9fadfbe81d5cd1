"""How large the tables of each attempt may be, and when no further attempt is worth making."""

import math
from collections.abc import Sequence
from typing import NamedTuple


class Tuning(NamedTuple):
    """Sizes are entries of one table, and factors multiply the size of a term."""

    first_size: int = 16  # of a term, unless the two widest variables need more
    # For each attempt, the factor of the first size, and the breadth of the basis.
    attempts: Sequence[tuple[int, float]] = ((1, 1.25), (2, 3), (8, 2), (32, 3))
    largest_size: int = 2**16  # a model with no more states ends with one term, which is exact
    expectation_factor: int = 256
    gain_factor: int = 4
    elimination_factor: int = 64
    elimination_total: int = 2**20  # for all variables together, as the tables are kept
    first_gain: float = 2.5  # by which the second attempt may be hoped to divide the error


TUNING = Tuning()


class Effort(NamedTuple):
    """How hard one attempt tries."""

    term_size: int
    breadth: float  # how many scopes the basis may have for each term of the backup
    expectation_size: float  # of a term
    gain_size: int
    elimination_size: int
    thrift: float  # how much of its share of the error a step may spend without trying; 0 is exact


def efforts(arities: Sequence[int]) -> list[Effort]:
    """The attempts for variables with these numbers of values, from the cheapest on."""
    first = max(TUNING.first_size, math.prod(sorted(arities)[-2:]))
    states, found = math.prod(arities), list[Effort]()
    for factor, breadth in TUNING.attempts:
        if (size := min(first * factor, TUNING.largest_size)) >= states:
            break
        most = min(TUNING.elimination_factor * size, TUNING.elimination_total // len(arities))
        sizes = TUNING.expectation_factor * size, TUNING.gain_factor * size, most
        found.append(Effort(size, breadth, *sizes, thrift=0.5 ** len(found)))
        if size == TUNING.largest_size:
            break
    if states <= TUNING.largest_size:
        found.append(Effort(states, 1, math.inf, states, states, thrift=0))
    return found


def is_hopeless(errors: Sequence[float], allowed: float, attempts_left: int) -> bool:
    """Whether the error would stay too large if each further attempt divided it by as much as the
    last one did, and by a little more."""
    gain = TUNING.first_gain if len(errors) < 2 else max(1.0, errors[-2] / errors[-1]) * 1.15
    return errors[-1] > allowed * gain**attempts_left
