"""Work out, one entry at a time, the expressions whose rounding would show."""

import math
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from planner.model import operators
from planner.model.expressions import Call, Cases, Const, Expr, MemberDraw, Read, Switch
from planner.model.irrational import to_double
from planner.model.operators import UndefinedError, unrounded
from planner.model.variables import Variable


class Exact(NamedTuple):
    """An expression as a function of its inputs, which doubles hold exactly: its whole parts, and
    the positions of the variables that it reads otherwise."""

    expression: Expr
    inputs: tuple[Expr | Variable, ...]
    is_whole: bool
    ends: tuple[float, float]
    target: Variable | None = None  # if the result is the position of the value in its type

    def at(self, numbers: Sequence[float]) -> float:
        """The result for these inputs, or NaN if it has none."""
        try:
            value = _value(self.expression, dict(zip(self.inputs, numbers, strict=True)))
            if not self.target:
                return to_double(value)
            place = operators.position(self.target.domain, value)
        except UndefinedError:
            return math.nan
        return math.nan if place is None else place


def _value(e: Expr, inputs: Mapping[Expr | Variable, float]) -> Any:
    def given(key: Expr | Variable) -> int:
        if math.isnan(number := inputs[key]):
            raise UndefinedError
        return int(number)

    match e:
        case _ if e in inputs:
            return given(e)
        case Const(value):
            return unrounded(value)
        case Read(variable) | MemberDraw(shared=variable):
            values = variable.domain.values
            return unrounded(values[min(max(given(variable), 0), len(values) - 1)])
        case Switch(variable):
            return _value(e.case(given(variable)), inputs)
        case Cases(pairs, otherwise):
            return _value(next((x for test, x in pairs if _value(test, inputs)), otherwise), inputs)
        case Call(name, operands):
            result, *others = [_value(operand, inputs) for operand in operands]
            for other in others:
                result = operators.apply(name, [result, other])
            return result if others else operators.apply(name, [result])
    raise UndefinedError
