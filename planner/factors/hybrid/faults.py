"""Faults of a model with real variables, and the search for a point at which one occurs."""

import math
from collections import deque
from collections.abc import Mapping, Sequence
from fractions import Fraction
from typing import NamedTuple

from planner.diagrams.xadd.atoms import to_float
from planner.diagrams.xadd.calculus import Box, Calculus, Xadd
from planner.errors import InputError, Position
from planner.factors.faults import when
from planner.model.variables import Number, Value, Variable

_MOST_BOXES = 300


class Fault(NamedTuple):
    region: Xadd  # 1 where it occurs
    cause: str  # with {} for the value of `subject`
    at: Position
    subject: Xadd | None = None
    leaves_box: bool = False


class Finding(NamedTuple):
    point: dict[Variable, Number] | None
    is_decided: bool = True  # or else no point was found, but one may exist


def within(mask: Xadd, faults: Sequence[Fault]) -> list[Fault]:
    masked = [fault._replace(region=fault.region * mask) for fault in faults]
    return [fault for fault in masked if not fault.region.same_as(0)]


def find(calculus: Calculus, region: Xadd) -> Finding:
    """A point of the region. With linear tests the first try decides; others need bisection."""
    support = sorted(calculus.support(region), key=calculus.number)
    boxes: deque[Box] = deque([{v: calculus.box[v] for v in support if v.is_real}])
    for _ in range(_MOST_BOXES):
        if not boxes:
            return Finding(None)
        box = boxes.popleft()
        middle = {variable: _middle(*ends) for variable, ends in box.items()}
        with calculus.within(box):
            if (example := calculus.example(region * 1)) is None:
                continue
            for point in (example, example | middle):
                if calculus.at(region, dict.fromkeys(support, Fraction(0)) | middle | point):
                    return Finding({v: x for v, x in (middle | point).items() if v in support})
        widest = max(box, key=lambda variable: box[variable][1] - box[variable][0])
        (low, high), cut = box[widest], middle[widest]
        boxes += [{**box, widest: (low, cut)}, {**box, widest: (cut, high)}]
    return Finding(None, is_decided=not boxes)


def check(calculus: Calculus, faults: Sequence[Fault], context: str = "") -> list[Fault]:
    """Raise the first fault that is shown to occur. Gives those that could not be ruled out."""
    undecided = []
    for fault in faults:
        point, is_decided = find(calculus, fault.region)
        if point is not None:
            raise report(calculus, fault, point, context)
        undecided += [] if is_decided else [fault]
    return undecided


def report(
    calculus: Calculus, fault: Fault, point: Mapping[Variable, Number], context: str
) -> InputError:
    cause, point = fault.cause, dict(point)
    if fault.subject:
        for variable in calculus.support(fault.subject) - point.keys():
            point[variable] = _middle(*calculus.box[variable]) if variable.is_real else Fraction(0)
        cause = cause.replace("{}", f"{to_float(calculus.at(fault.subject, point)):.12g}", 1)
    return InputError(f"{cause}{context}{when(described(calculus, point))}", fault.at)


def described(calculus: Calculus, point: Mapping[Variable, Number]) -> dict[Variable, Value]:
    return {
        v: f"{to_float(point[v]):.12g}" if v.is_real else v.domain.values[int(point[v])]
        for v in sorted(point, key=lambda v: (v.is_real, calculus.number(v)))
    }


def _middle(low: Number, high: Number) -> Number:
    if low == -math.inf:
        return Fraction(0) if high == math.inf else high - max(Fraction(1), high, -high)
    return low + max(Fraction(1), low, -low) if high == math.inf else (low + high) / 2
