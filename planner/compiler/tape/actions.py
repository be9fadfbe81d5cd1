"""The variables of an action, their ranges, and how far a choice of them is from being legal."""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import partial
from typing import NamedTuple

from planner.compiler.tape.builder import Builder
from planner.compiler.tape.lowering import Lowering
from planner.model import build
from planner.model.expressions import TRUE, Call, Cases, Expr, Read, Switch
from planner.model.mdp import Model
from planner.model.operators import COMPARISONS
from planner.model.parts import operands
from planner.model.variables import Kind, Real, Variable

CHOICE, INTEGER, REAL = range(3)

_FAR = 1e6  # the violation of a condition that no action can change
_MARGIN = 1e-12  # by which a failed comparison is always off
_EQUAL = 1e-9  # real numbers this close meet a constraint of equality
_OPPOSITES = {"<": ">=", "<=": ">", ">": "<=", ">=": "<", "==": "!=", "!=": "=="}


class Control(NamedTuple):
    """One variable of the action. A finite one counts in positions."""

    variable: Variable
    kind: int
    default: float
    value: int  # the registers of its value, of that for doing nothing, and of its bounds
    idle: int
    low: int
    high: int
    allowed: Sequence[int] = ()  # for each value of a choice: 0 where the state rules it out


def action_defaults(model: Model) -> dict[Variable, float]:
    """The variables of the action, with what each holds when nothing is done."""
    if joint := model.concurrency:
        reals = zip(joint.parameters.variables, joint.real_defaults, strict=True)
        return {**joint.defaults, **dict(reals)}
    return dict.fromkeys([*model.action_variables, *model.all_action_parameters], 0)


class Actions:
    """Lowers what a model says about its legal actions."""

    def __init__(self, model: Model, builder: Builder, lowering: Lowering) -> None:
        self._model, self._put, self._lowering = model, builder, lowering
        self._defaults = action_defaults(model)
        self._chosen = frozenset(self._defaults)
        lowering.held |= {v: builder.register(reads_action=True) for v in self._defaults}
        self._conditions = list(operands(model.legal.expression, "and"))
        self._alone: dict[Variable, list[Expr]] = defaultdict(list)  # what limits only this one
        self._violations: dict[tuple[Expr, bool], int] = {}
        for variable, condition in self._single_conditions():
            self._alone[variable].append(condition)

    def controls(self) -> list[Control]:
        return [self._control(variable, default) for variable, default in self._defaults.items()]

    def violation(self) -> int:
        """How far the action is from being legal, which is 0 for a legal one. It falls as the
        action gets nearer to one, to lead a search."""
        put, joint = self._put, self._model.concurrency
        parts = [self._violation(condition, True) for condition in self._conditions]
        if joint and joint.most_changed < len(joint.defaults):
            idle = [self._lowering.is_at(*pair) for pair in joint.defaults.items()]
            least = put.constant(len(idle) - joint.most_changed)
            parts.append(put("max", put("subtract", least, put.fold("add", idle)), put.zero))
        return put.fold("add", parts)

    def _single_conditions(self) -> Iterator[tuple[Variable, Expr]]:
        """The conditions that read one variable of the action, or one parameter of one action."""
        model = self._model
        for condition in self._conditions:
            if len(read := condition.reads & self._chosen) == 1:
                yield next(iter(read)), condition
        for number, name in enumerate(model.action_names if model.action_parameters else ()):
            (choice,), own = model.action_variables, model.parameters_of(name).variables
            others = (x.variables for key, x in model.action_parameters.items() if key != name)
            own_only = set(own).difference(*others) if own else set()
            for condition in operands(build.given(model.legal.expression, {choice: number}), "and"):
                if not (read := condition.reads & self._chosen):
                    yield choice, build.override(choice, {number: condition}, TRUE)
                elif len(read) == 1 and read <= own_only:
                    yield next(iter(read)), condition

    def _control(self, variable: Variable, default: float) -> Control:
        put, domain, held = self._put, variable.domain, self._lowering.held[variable]
        if isinstance(domain, Real):
            kind, ends = REAL, (float(domain.low), float(domain.high))
        else:
            kind, ends = INTEGER if domain.is_range else CHOICE, (0, len(domain) - 1)
        low, high = least, most = tuple(map(put.constant, ends))
        if kind == CHOICE:
            allowed = [self._allows(variable, position) for position in range(len(domain))]
            return Control(variable, kind, default, held, put.constant(default), low, high, allowed)
        for is_upper, end in self._bounds(variable):
            end = put.clipped(end, least, most)
            low, high = (low, put("min", high, end)) if is_upper else (put("max", low, end), high)
        idle = put.clipped(put.constant(default), low, high)
        return Control(variable, kind, default, held, idle, low, high)

    def _allows(self, variable: Variable, position: int) -> int:
        fixed = build.Substitution({variable: position})
        tests = [self._lowering.of(fixed.of(condition)) for condition in self._alone[variable]]
        return self._put.fold("min", [x for x in tests if x != self._put.one] or [self._put.one])

    def _bounds(self, variable: Variable) -> Iterator[tuple[bool, int]]:
        """The bounds that the state puts on a number, each with whether it is an upper one."""
        put = self._put
        for condition in self._alone[variable]:
            if not (isinstance(condition, Call) and condition.operator in ("<=", ">=")):
                continue
            for side, (own, end) in enumerate([condition.operands, condition.operands[::-1]]):
                if isinstance(own, Read) and variable not in end.reads:
                    is_upper, bound = (condition.operator == "<=") != side, self._lowering.of(end)
                    if not variable.is_real:
                        bound = put("subtract", bound, put.constant(int(variable.domain.values[0])))
                        rounded = put("floor", bound if is_upper else put.negated(bound))
                        bound = rounded if is_upper else put.negated(rounded)
                    yield is_upper, bound

    def _violation(self, e: Expr, wanted: bool) -> int:
        if (known := self._violations.get((e, wanted))) is None:
            known = self._violations[e, wanted] = self._distance(e, wanted)
        return known

    def _distance(self, e: Expr, wanted: bool) -> int:
        """How far the condition is from having the wanted truth value."""
        put, size = self._put, self._put.one
        match e:
            case _ if self._chosen.isdisjoint(e.reads):
                size = put.constant(_FAR)
            case Call("not", (inner,)):
                return self._violation(inner, not wanted)
            case Call("and" | "or" as name, parts):
                each = [self._violation(part, wanted) for part in parts]
                return put.fold("add" if (name == "and") == wanted else "min", each)
            case Cases() | Switch():
                return self._lowering.branch(e, partial(self._violation, wanted=wanted))
            case Call(name, (x, y)) if name in COMPARISONS and x.kind is not Kind.NAMED:
                gap = put("abs", put("subtract", self._lowering.of(x), self._lowering.of(y)))
                is_equality = (name if wanted else _OPPOSITES[name]) == "=="
                if is_equality and any(v.is_real for v in e.reads & self._chosen):
                    return put.select(put("at_most", gap, put.constant(_EQUAL)), put.zero, gap)
                is_whole = Kind.REAL not in (x.kind, y.kind)
                is_strict = (name if wanted else _OPPOSITES[name]) in ("<", ">", "!=")
                margin = put.constant(is_strict if is_whole else _MARGIN)
                size = put("min", put("add", gap, margin), put.constant(math.ldexp(1, 1000)))
        results = (put.zero, size) if wanted else (size, put.zero)
        return put.select(self._lowering.of(e), *results)
