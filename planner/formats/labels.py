"""The words for sets of values and for numbers, in drawings and in cases."""

import itertools
import math
from collections.abc import Iterable, Mapping, Sequence
from decimal import ROUND_CEILING, Context

from planner.model.variables import Kind, Variable, show
from planner.runtime.errors import InputError

MOST_LINES = 2**20 - 1
"""This many lines and a header are the most that a spreadsheet opens."""

NO_ACTION_LABEL = "(none)"


def value_labels(variable: Variable, positions: Sequence[int]) -> list[str]:
    """Some of a variable's values, with each run of three or more integers as first..last."""
    names = [show(variable.domain.values[position]) for position in positions]
    if not variable.domain.is_range:
        return names
    labels = []
    for _, group in itertools.groupby(enumerate(positions), lambda pair: pair[1] - pair[0]):
        run = [names[i] for i, _ in group]
        labels += [f"{run[0]}..{run[-1]}"] if len(run) > 2 else run
    return labels


def condition(variable: Variable, positions: Sequence[int]) -> str:
    """The condition, as text, that a finite variable has one of these values."""
    if variable.domain.kind is Kind.BOOL:
        return variable.name if variable.domain.values[positions[0]] else f"not {variable.name}"
    labels = value_labels(variable, positions)
    if len(positions) == 1:
        return f"{variable.name} == {labels[0]}"
    return f"{variable.name} in " + (labels[0] if len(labels) == 1 else f"{{{', '.join(labels)}}}")


def digits_to_tell_apart(values: Iterable[float]) -> int:
    """The fewest significant digits, from 4, with which no two of the values look the same."""
    # Rounding keeps the order, so only neighbours can look the same.
    pairs = list(itertools.pairwise(sorted({value for value in values if not math.isnan(value)})))
    apart = (n for n in range(4, 17) if all(f"{a:.{n}g}" != f"{b:.{n}g}" for a, b in pairs))
    return next(apart, 17)


def bound(value: float, digits: int = 3, rounding: str = ROUND_CEILING) -> str:
    """A bound in few digits, rounded outwards so that it still holds."""
    rounded = Context(prec=digits, rounding=rounding).create_decimal_from_float(value)
    return f"{float(rounded):.{digits}g}"


def refuse_too_many(count: int, what: str) -> None:
    if count > MOST_LINES:
        advice = "draw the diagram, or ask for some states with 'planner query --states'"
        cause = f"there are {count:,} {what}, and at most {MOST_LINES:,} can be listed"
        raise InputError(f"{cause}; {advice}")


def lottery_label(chances: Mapping[str, float]) -> str:
    return " or ".join(f"{action} with {chance:.10g}" for action, chance in chances.items())
