"""RDDL's numbers declare no range, so one is inferred."""

import math
from collections.abc import Mapping, Sequence

from planner.errors import InputError, Position
from planner.model.expressions import Call, Read
from planner.model.intervals import ANY, Interval, Intervals, code, declared, hull
from planner.model.mdp import Stated
from planner.model.parts import operands
from planner.model.variables import MOST_VALUES, Finite, Kind, Real, Value, Variable, exact

_MOST_STEPS = 1000


def stated_bounds(conditions: Sequence[Stated], others: Intervals) -> dict[Variable, Interval]:
    """What conditions of the form x <= e and x >= e say about each x."""
    found: dict[Variable, Interval] = {}
    for e in (part for stated in conditions for part in operands(stated.expression, "and")):
        if not (isinstance(e, Call) and e.operator in ("<", "<=", ">", ">=")):
            continue
        smaller, larger = e.operands if "<" in e.operator else e.operands[::-1]
        for side, other, is_upper in [(smaller, larger, True), (larger, smaller, False)]:
            if isinstance(side, Read):
                low, high = found.get(side.variable, ANY)
                least, most = others.of(other)
                found[side.variable] = (
                    (low, min(high, most)) if is_upper else (max(low, least), high)
                )
    return found


def bound(variable: Variable, ends: Interval, at: Position, binds: bool = True) -> None:
    low, high = ends
    if low > high:
        raise InputError(f"the constraints leave no value for {variable.name}", at)
    if variable.is_real:
        variable.set_domain(Real(exact(float(low)), exact(float(high)), binds))
    elif high - low >= MOST_VALUES:
        cause = f"{variable.name} may take more than {MOST_VALUES:,} values"
        raise InputError(
            f"{cause}; bound it in the state-invariants or the action-preconditions", at
        )
    else:
        variable.set_domain(Finite(tuple(range(math.ceil(low), math.floor(high) + 1))))


def infer_ranges(
    first: Mapping[Variable, Value],
    dynamics: Mapping[Variable, Stated],
    limits: Mapping[Variable, Interval],
    horizon: float,
) -> bool:
    """Bound the integer states by what this many steps can reach. Tells whether that is all that
    any number of steps can."""
    reached = {v: (code(x), code(x)) for v, x in first.items() if v.domain.kind is Kind.INT}
    is_stable = not reached
    for _ in range(0 if is_stable else int(min(horizon, _MOST_STEPS))):
        wider = _after_a_step(reached, dynamics, limits)
        if is_stable := wider == reached:
            break
        reached = wider
    for variable, ends in reached.items():
        bound(variable, ends, dynamics[variable.primed].at)
    return is_stable


def bound_draws(drawn: Sequence[Variable], dynamics: Mapping[Variable, Stated]) -> None:
    """Bound the integers among these by what their definitions can give."""
    step: Intervals = Intervals(
        lambda v: step.of(dynamics[v].expression) if v in dynamics else declared(v)
    )
    for variable in (v for v in drawn if v.domain.kind is Kind.INT):
        bound(variable, step.of(dynamics[variable].expression), dynamics[variable].at)


def _after_a_step(
    reached: Mapping[Variable, Interval],
    dynamics: Mapping[Variable, Stated],
    limits: Mapping[Variable, Interval],
) -> dict[Variable, Interval]:
    def of_variable(v: Variable) -> Interval:
        return step.of(dynamics[v].expression) if v in dynamics else reached.get(v) or declared(v)

    step, wider = Intervals(of_variable), {}
    for variable, ends in reached.items():
        (low, high), (least, most) = of_variable(variable.primed), limits.get(variable, ANY)
        wider[variable] = hull([ends, (max(low, least), min(high, most))])
    return wider
