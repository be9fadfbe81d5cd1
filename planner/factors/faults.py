"""Faults of a model, such as a bad probability, each with the states in which it occurs."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from planner.diagrams.space import Add, Space
from planner.errors import InputError, Position, listing
from planner.model.variables import Value, Variable, show


class Fault(NamedTuple):
    region: Add  # 0 where all is well, and elsewhere 1 + the index of the cause
    causes: Sequence[str]
    at: Position


def within(mask: Add, faults: Sequence[Fault]) -> list[Fault]:
    """The faults that occur where the mask is 1."""
    masked = [fault._replace(region=fault.region * mask) for fault in faults]
    return [fault for fault in masked if not fault.region.equals(0)]


def report(fault: Fault, space: Space, context: str = "") -> InputError:
    """The error for one state in which the fault occurs."""
    number = fault.region.bounds()[1]
    only_that = fault.region.relabel((fault.region.leaves() == number).astype(float))
    cause = fault.causes[int(number) - 1]
    return InputError(f"{cause}{context}{when(space.example(only_that))}", fault.at)


def when(example: Mapping[Variable, Value]) -> str:
    settings = listing((f"{v.name}={show(value)}" for v, value in example.items()), most=20)
    return f", when {settings}" if settings else ""
