"""Calls of functions, and aggregations such as `sum` and `any`."""

from collections.abc import Iterator

from planner.formats.language.checks import (
    common_kind,
    of_kind,
    plain_arguments,
    value_of,
)
from planner.formats.language.expressions.sets import guarded_instances, in_loop, members
from planner.formats.language.expressions.values import expression, meaning, no_value, typed
from planner.formats.language.scope import Array, Scope
from planner.formats.language.syntax import name_of
from planner.formats.trees import Node
from planner.model import build
from planner.model.counts import UNBOUNDED
from planner.model.expressions import TRUE, Const, Expr, Undefined
from planner.model.operators import OPERATORS, TRIGONOMETRIC
from planner.model.parametric import FAMILIES
from planner.model.variables import (
    FITTING,
    Kind,
    Value,
)
from planner.runtime.errors import suggestion

DENSITIES = ("density", "triangular", "parabolic", *FAMILIES)
DISTRIBUTIONS = (
    "bernoulli",
    "binomial",
    "categorical",
    *DENSITIES,
    *UNBOUNDED,
    "unknown",
    "uniform",
    "weighted",
)
_FUNCTIONS = ("abs", "floor", "ceil", "round", "round_even", "sqrt", "exp", "log", *TRIGONOMETRIC)
_SINGLE = {"number", "sum", "product", "comparison", "call", "conditional"}  # never an array
_PICKS = ("first", "last")
_AGGREGATES = {
    "sum": ("+", Kind.REAL),
    "count": ("+", Kind.BOOL),
    "product": ("*", Kind.REAL),
    "min": ("min", Kind.REAL),
    "max": ("max", Kind.REAL),
    "all": ("and", Kind.BOOL),
    "any": ("or", Kind.BOOL),
}


def _unrolled(
    loops: list[Node], outer: Scope, tests: list[Expr], call: Node
) -> Iterator[tuple[Scope, Expr]]:
    if not loops:
        yield outer, build.call("and", tests, outer.at(call)) if tests else TRUE
        return
    for _, inner, guard in guarded_instances(loops[0], outer):
        more = [typed(guard, inner, Kind.BOOL)] if guard else []
        if not (more and isinstance(more[0], Const) and not more[0].value):
            yield from _unrolled(loops[1:], inner, tests + more, call)


def arguments(call: Node, scope: Scope) -> Iterator[tuple[Node, Scope, Expr]]:
    """Each argument of a call, with a generator unrolled, and the condition that it counts."""
    for argument in filter(None, call.children[1:]):
        if argument.data != "generator":
            yield argument, scope, TRUE
            continue
        body, *loops = argument.children
        for inner, condition in _unrolled(loops, scope, [], call):
            yield body, inner, condition


def function_call(node: Node, scope: Scope) -> Expr:
    name, at = node.children[0].lower(), scope.at(node)
    if name not in _AGGREGATES:
        return _plain_call(name, node, scope)
    operator, kind = _AGGREGATES[name]
    if (operands := _over_a_range(node, scope) if scope.passes > 1 else None) is None:
        operands = []
        for body, inner, condition in arguments(node, scope):
            if condition is TRUE and body.data in _SINGLE:
                operands.append(typed(body, inner, kind))
            else:
                operands += _operands(body, inner, condition, operator, kind)
    if not operands and operator in ("min", "max"):
        raise scope.error(f"{name} of no values", node)
    return build.call(operator, operands, at)


def _plain_call(name: str, node: Node, scope: Scope) -> Expr:
    if name in _FUNCTIONS:
        given = [typed(body, inner, Kind.REAL) for body, inner, _ in arguments(node, scope)]
        if len(given) != OPERATORS[name].arity:
            raise scope.error(f"{name} takes one argument", node)
        return build.call(name, given, scope.at(node))
    if name in DISTRIBUTIONS or name == "adversary":
        cause = f"a draw follows '~', and is no part of arithmetic: name it, as in let d ~ {name}("
        raise scope.error(f"{cause}...)", node)
    if name == "len":
        return _length(node, scope)
    if name == "column":  # a well-formed call has been replaced by its list
        raise scope.error('column takes two names in quotes: column("weeks.csv", "demand")', node)
    if name in _PICKS:
        return _pick(node, scope, name == "last")
    is_array = name_of(node.children[0]) in scope.definitions
    known = [*DISTRIBUTIONS, *_FUNCTIONS, *_AGGREGATES, *_PICKS, "len", "column"]
    hint = "; an index goes in square brackets" if is_array else suggestion(name, known)
    raise scope.error(f"unknown function '{node.children[0]}'{hint}", node)


def _operands(body: Node, scope: Scope, condition: Expr, operator: str, kind: Kind) -> list[Expr]:
    """What one argument of an aggregation adds to it."""
    if condition is not TRUE and operator in ("min", "max"):
        value_of(condition, body, scope)
    found = meaning(body, scope)
    if isinstance(found, Expr):
        each = [found if found.kind in FITTING[kind] else of_kind(found, kind, body, scope)]
    elif isinstance(found, Array):
        elements = [definition.expression() for definition in found.elements.values()]
        each = [of_kind(element, kind, body, scope) for element in elements]
    else:
        raise no_value(found, body, scope)
    if condition is TRUE or operator in ("min", "max"):
        return each
    return [build.cases([(condition, x)], build.call(operator, [], scope.at(body))) for x in each]


def _over_a_range(call: Node, scope: Scope) -> list[Expr] | None:
    """The operands of an aggregation such as `product(mean / j for j in 1..k)`, or None if it has
    another form. In a loop, those that the other indices do not change are grounded only once."""
    generator = call.children[1]
    if not generator or generator.data != "generator":
        return None
    body, loop, *others = generator.children
    if others or loop.children[1:] != [None] or loop.children[0].children[1].data != "range":
        return None
    (binder, _), (operator, kind) = loop.children, _AGGREGATES[call.children[0].lower()]
    index, values = binder.children[0], members(binder.children[1], scope)
    known: dict[Value, list[Expr]]
    names, meanings, known = scope.memo.get(call) or (_names_in(body) - {name_of(index)}, None, {})
    if (now := [scope.find(name) for name in names]) != meanings:
        known = {}
        scope.memo[call] = names, now, known
    inner = in_loop(binder, scope, len(values))
    for value in values:
        if value not in known:
            known[value] = _operands(body, inner.with_index(index, value), TRUE, operator, kind)
    return [operand for value in values for operand in known[value]]


def _names_in(node: Node) -> set[str]:
    return {
        name_of(x.children[0]) for x in node.iter_subtrees() if x.data in ("name", "primed_first")
    }


def _length(node: Node, scope: Scope) -> Expr:
    """The number of values of an array's first index."""
    (argument,) = plain_arguments(node, scope, "a list or an array")
    if not isinstance(found := meaning(argument, scope), Array):
        raise scope.error("len takes a list or an array", argument)
    return Const(len({key[0] for key in found.elements}))


def _pick(node: Node, scope: Scope, is_last: bool) -> Expr:
    """The first or the last value of a generator that passes its filter."""
    pairs = [(test, expression(body, inner)) for body, inner, test in arguments(node, scope)]
    kind = common_kind([value for _, value in pairs], node, scope) if pairs else Kind.INT
    nothing = Undefined(f"{node.children[0].lower()} finds no value", kind, scope.at(node))
    return build.cases(pairs[::-1] if is_last else pairs, nothing)
