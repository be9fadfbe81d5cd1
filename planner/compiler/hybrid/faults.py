"""Faults of a model with real variables, and the search for a point at which one occurs."""

import itertools
import math
from collections import deque
from collections.abc import Iterator, Mapping, Sequence
from fractions import Fraction
from typing import NamedTuple

from planner.compiler.causes import FaultKind, when
from planner.diagrams.xadd.loading import detached
from planner.diagrams.xadd.manager import Box, Xadd, XaddManager
from planner.diagrams.xadd.piecewise import Piecewise
from planner.diagrams.xadd.polynomial import Polynomial, derivative, evaluate
from planner.model.irrational import to_double
from planner.model.variables import Number, Value, Variable
from planner.runtime.errors import InputError, Position

_MOST_BOXES = 300
_BISECTIONS = 150  # towards the zero of a test
_ON_A_BOUNDARY = Fraction(1, 10**35)  # a margin that counts as 0 after those


class Fault(NamedTuple):
    region: Xadd  # 1 where it occurs
    cause: str  # with {} for the value of `subject`
    at: Position
    subject: Xadd | None = None
    kind: FaultKind = FaultKind.UNDEFINED
    advice: str = ""  # what ends the message

    def only_where(self, mask: Xadd) -> "Fault":
        return self._replace(region=self.region * mask)

    @property
    def is_tie(self) -> bool:
        return self.kind is FaultKind.NEAR_TIE


class Finding(NamedTuple):
    point: dict[Variable, Number] | None
    is_decided: bool = True  # or else no point was found, but one may exist


class Suspect(NamedTuple):
    """A fault that was shown to occur at a point or, if there is none, was not ruled out."""

    fault: Fault
    point: dict[Variable, Number] | None
    context: str = ""

    def error(self, manager: XaddManager) -> InputError:
        if self.point is not None:
            return report(manager, self.fault, self.point, self.context)
        cause = self.fault.cause.replace("{}", "...")
        advice = "guard against it with if, min or max, or narrow the ranges"
        text = f"this could not be ruled out{self.context}: {cause}; {advice}"
        return InputError(text, self.fault.at)


def within(mask: Xadd, faults: Sequence[Fault]) -> list[Fault]:
    masked = [fault.only_where(mask) for fault in faults]
    return [fault for fault in masked if not fault.region.same_as(0)]


def find(manager: XaddManager, region: Xadd) -> Finding:
    """A point of the region. With linear tests the first try decides; others need bisection."""
    support = sorted(manager.support(region), key=manager.number)
    reals = [variable for variable in support if variable.is_real]
    boxes: deque[tuple[Box, int]] = deque([({v: manager.box[v] for v in reals}, 0)])
    for tried in range(_MOST_BOXES):
        if not boxes:
            break
        box, depth = boxes.popleft()
        middle = {variable: _middle(*ends) for variable, ends in box.items()}
        with manager.within(box):
            if (example := manager.example(region * 1)) is None:
                continue
        example = dict.fromkeys(support, Fraction(0)) | middle | example
        picks = _shortest_decimal, _simplest_fraction
        short = [{v: pick(*box[v]) for v in box} for pick in picks]
        points = [example, *[example | each for each in (middle, *short)]]
        found = next((point for point in points if manager.at(region, point)), None)
        if found is None and tried.bit_count() <= 1:
            found = next(_on_boundaries(manager, region, points[1], box), None)
        if found is not None:
            return Finding({v: x for v, x in found.items() if v in support})
        wide = [variable for variable in reals if box[variable][0] < box[variable][1]]
        if wide:
            variable = wide[depth % len(wide)]
            (low, high), cut = box[variable], middle[variable]
            boxes += [({**box, variable: ends}, depth + 1) for ends in [(low, cut), (cut, high)]]
    return Finding(None, is_decided=not boxes)


def find_at(
    manager: XaddManager, region: Xadd, state: Mapping[Variable, Number]
) -> dict[Variable, Number] | None:
    """A point of the region at which these variables have these values."""
    point = find(manager, manager.fixed(region, state)).point
    return None if point is None else {**point, **state}


def _on_boundaries(
    manager: XaddManager, region: Xadd, centre: Mapping[Variable, Number], box: Box
) -> Iterator[dict[Variable, Number]]:
    """Points of the region at which a test or its slope is 0, on the axes through the centre. They
    may be irrational, as the pole of 1 / (x^2 - 2) is, and are then given to many digits."""
    for variable, (low, high) in box.items():
        line = manager.fixed(region, {v: x for v, x in centre.items() if v is not variable})
        flat, middle = detached(manager, line, [variable]), Fraction(centre[variable])
        ends = [end for end in (low, middle, high) if isinstance(end, Fraction)]
        tests = [terms for terms, _ in flat.inequalities]
        slopes = [] if flat.atoms else [derivative(test, 0) for test in tests]
        for terms, pair in itertools.product(tests + slopes, itertools.pairwise(ends)):
            zero = _zero(flat, terms, *pair)
            if zero is not None and flat.at([zero], tolerance=_ON_A_BOUNDARY)[0]:
                yield {**centre, variable: zero}


def _zero(flat: Piecewise, terms: Polynomial, low: Fraction, high: Fraction) -> Fraction | None:
    def margin(x: Fraction) -> Fraction:
        return evaluate(terms, flat.reader([x]))

    if (first := margin(low)) * margin(high) >= 0:
        return None
    for _ in range(_BISECTIONS):
        middle = (low + high) / 2
        low, high = (middle, high) if margin(middle) * first > 0 else (low, middle)
    return high


def suspects(manager: XaddManager, faults: Sequence[Fault], context: str = "") -> list[Suspect]:
    findings = [(fault, find(manager, fault.region)) for fault in faults]
    return [Suspect(f, found.point, context) for f, found in findings if found != Finding(None)]


def refuse(manager: XaddManager, found: Sequence[Suspect]) -> None:
    """Raise the first fault that is shown to occur, or else the first that is not ruled out."""
    if found:
        raise min(found, key=lambda suspect: suspect.point is None).error(manager)


def report(
    manager: XaddManager, fault: Fault, point: Mapping[Variable, Number], context: str
) -> InputError:
    cause, point = fault.cause, dict(point)
    if fault.subject:
        point = completed(manager, point, [fault.subject])
        cause = cause.replace("{}", f"{to_double(manager.at(fault.subject, point)):.12g}", 1)
    state = when(described(manager, point)).removeprefix("," if fault.advice else "")
    return InputError(f"{cause}{context}{state}{fault.advice}", fault.at)


def completed(
    manager: XaddManager, point: Mapping[Variable, Number], functions: Sequence[Xadd]
) -> dict[Variable, Number]:
    """The point, with some value for each other variable that the functions read."""
    read = set[Variable]().union(*map(manager.support, functions))
    others = {v: _middle(*manager.box[v]) if v.is_real else Fraction(0) for v in read}
    return others | dict(point)


def described(manager: XaddManager, point: Mapping[Variable, Number]) -> dict[Variable, Value]:
    return {
        v: f"{to_double(point[v]):.12g}" if v.is_real else v.domain.values[int(point[v])]
        for v in sorted(point, key=lambda v: (v.is_real, manager.number(v)))
    }


def _shortest_decimal(low: Number, high: Number) -> Number:
    """The decimal of the interval with the fewest digits. People put poles at such numbers."""
    if isinstance(low, float) or isinstance(high, float) or low == high:
        return max(low, min(Fraction(0), high))
    units = (Fraction(1, 10**digits) for digits in itertools.count())
    return next(x for unit in units if (x := math.ceil(low / unit) * unit) <= high)


def _simplest_fraction(low: Number, high: Number) -> Number:
    """The fraction of the interval with the smallest denominator, by continued fractions."""
    if isinstance(low, float) or isinstance(high, float):
        return _middle(low, high)
    if math.ceil(low) <= high:
        return Fraction(math.ceil(low))
    whole = math.floor(low)
    return whole + 1 / _simplest_fraction(1 / (high - whole), 1 / (low - whole))


def _middle(low: Number, high: Number) -> Number:
    if low == -math.inf:
        return Fraction(0) if high == math.inf else high - max(Fraction(1), high, -high)
    return low + max(Fraction(1), low, -low) if high == math.inf else (low + high) / 2
