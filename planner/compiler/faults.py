"""Faults of a model, such as a bad probability, each with the states in which it occurs."""

from collections.abc import Sequence
from typing import NamedTuple

from planner.compiler.causes import FaultKind, when
from planner.diagrams.manager import Add, AddManager
from planner.runtime.errors import InputError, Position


class Fault(NamedTuple):
    region: Add  # 0 where all is well, and elsewhere 1 + the index of the cause
    causes: Sequence[tuple[str, FaultKind]]
    at: Position


def within(mask: Add, faults: Sequence[Fault]) -> list[Fault]:
    """The faults that occur where the mask is 1."""
    masked = [fault._replace(region=fault.region * mask) for fault in faults]
    return [fault for fault in masked if not fault.region.equals(0)]


def report(
    fault: Fault,
    manager: AddManager,
    context: str = "",
    among: Add | None = None,
    range_advice: str = "",
) -> InputError:
    """The error for one state in which the fault occurs, told by the variables that matter."""
    region = fault.region * among if among else fault.region
    number = region.bounds()[1]
    example = manager.example(region.relabel((region.leaves() == number).astype(float)))
    shown = {v: x for v, x in example.items() if v in manager.support(fault.region)}
    cause, kind = fault.causes[int(number) - 1]
    advice = range_advice if kind is FaultKind.OUT_OF_RANGE else ""
    return InputError(f"{cause}{context}{when(shown)}{advice}", fault.at)
