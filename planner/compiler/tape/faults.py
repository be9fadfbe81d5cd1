"""Instructions that tell whether an expression is defined. A minimum or a test would drop the NaN
that marks a fault, and a division by zero gives none."""

from planner.compiler.tape.builder import Builder
from planner.compiler.tape.lowering import Lowering
from planner.model.expressions import (
    Bernoulli,
    Call,
    Cases,
    Categorical,
    Certain,
    Expr,
    Parametric,
    Switch,
    Undefined,
)

_DIVISIONS = ("/", "//", "%")
_PARTIAL = ("sqrt", "log", "asin", "acos", "^")


class Definedness:
    """Makes a register that is 1 where an expression is defined, and else 0. As in `FaultFinder`,
    only the branches that are taken count."""

    def __init__(self, builder: Builder, lowering: Lowering) -> None:
        self._put, self._lowering = builder, lowering
        self._known: dict[Expr, int] = {}

    def of(self, e: Expr) -> int:
        if (known := self._known.get(e)) is None:
            known = self._known[e] = self._of(e)
        return known

    def _all(self, tests: list[int]) -> int:
        return self._put.fold("min", [x for x in tests if x != self._put.one] or [self._put.one])

    def _of(self, e: Expr) -> int:
        put, value_of = self._put, self._lowering.of
        match e:
            case Undefined():
                return put.zero
            case Cases():
                result = self.of(e.otherwise)
                for test, branch in reversed(e.cases):
                    taken = put.select(value_of(test), self.of(branch), result)
                    result = self._all([self.of(test), taken])
                return result
            case Switch():
                return self._lowering.branch(e, self.of)
            case Call() if e.may_fail:
                return self._of_call(e)
            case Certain(part) | Bernoulli(part):
                return self.of(part)
            case Parametric():
                return self._all(list(map(self.of, e.arguments)))
            case Categorical():
                tests = list(map(self.of, e.weights))
                for outcome, weight in zip(e.outcomes, e.weights, strict=True):
                    if (is_defined := self.of(outcome)) != put.one:
                        is_possible = put("less", put.zero, value_of(weight))
                        tests.append(put.select(is_possible, is_defined, put.one))
                return self._all(tests)
        return put.one

    def _of_call(self, e: Call) -> int:
        put, value_of = self._put, self._lowering.of
        if e.operator in ("and", "or"):
            rest = put.one
            for operand in reversed(e.operands):
                branches = (rest, put.one) if e.operator == "and" else (put.one, rest)
                rest = self._all([self.of(operand), put.select(value_of(operand), *branches)])
            return rest
        tests = list(map(self.of, e.operands))
        if e.operator in _DIVISIONS:
            tests.append(put("less", put.zero, put("abs", value_of(e.operands[1]))))
        elif e.operator in _PARTIAL:
            tests.append(put("equal", put("subtract", value_of(e), value_of(e)), put.zero))
        return self._all(tests)
