"""Names, literals, operators and branches, with the table of all rules."""

import math
from collections.abc import Callable
from functools import partial
from typing import TypeAlias

from planner.formats.language.checks import (
    are_equal,
    check_comparable,
    common_kind,
    element_of,
    of_kind,
)
from planner.formats.language.expressions.calls import function_call
from planner.formats.language.expressions.sets import members, real_bounds
from planner.formats.language.expressions.values import (
    constant,
    expression,
    meaning,
    typed,
)
from planner.formats.language.families import NotAlike
from planner.formats.language.scope import Array, Definition, Key, Meaning, Scope
from planner.formats.language.syntax import bare_name, name_of
from planner.formats.trees import Node
from planner.model import build
from planner.model.expressions import TRUE, Const, Expr, Read, Undefined
from planner.model.variables import (
    Kind,
    Rounded,
    Value,
    show,
)

Translator: TypeAlias = Callable[[Node, Scope], Expr]

_BOOL, _REAL, _NAMED = Kind.BOOL, Kind.REAL, Kind.NAMED  # These names are quicker to reach.


def branching(node: Node, scope: Scope, ground: Translator) -> Expr:
    """Ground an `if` or a `match`, but not the branches that a constant rules out."""
    if node.data == "match":
        return _match(node, scope, ground)
    pairs, results, rest = [], [], node
    while rest.data == "conditional":
        test, result, otherwise = rest.children
        if otherwise is None:
            raise scope.error("this 'if' needs an 'else'", rest)
        condition, rest = typed(test, scope, _BOOL), otherwise
        if not isinstance(condition, Const):
            results.append(ground(result, scope))
            pairs.append((condition, results[-1]))
        elif condition.value:
            rest = result
    results.append(last := ground(rest, scope))
    common_kind(results, node, scope)
    return build.cases(pairs, last)


def requirement(node: Node | None, scope: Scope) -> Expr:
    """Ground what follows `require`, where `if a then b` needs no `else`."""
    if node is None:
        return TRUE
    if node.data != "conditional":
        return typed(node, scope, Kind.BOOL)
    test, then, otherwise = node.children
    condition = typed(test, scope, Kind.BOOL)
    if isinstance(condition, Const):
        return requirement(then if condition.value else otherwise, scope)
    return build.cases([(condition, requirement(then, scope))], requirement(otherwise, scope))


def _match(node: Node, scope: Scope, ground: Translator) -> Expr:
    subject = expression(node.children[0], scope)
    if scope.members and scope.members.choice in subject.reads:
        raise NotAlike  # a missing case is an error at once for a constant
    names = build.possible_names(subject)
    arms: dict[Value, Node] = {}
    default = None
    for arm in node.children[1:]:
        if arm.data == "default":
            default = arm.children[0]
            continue
        label, result = arm.children
        word = bare_name(label)
        value = word if word and word in names else constant(label, scope)
        check_comparable(subject, Const(value), label, scope)
        if value in arms:
            raise scope.error(f"there is already a case for {show(value)}", label)
        arms[value] = result

    def missing(value: Value) -> str:
        return f"this match has no case for {show(value)}, and no 'else'"

    at = scope.at(node)

    def arm_of(value: Value) -> Node | None:
        if not (has_rounded_label or isinstance(value, Rounded)):
            return arms.get(value, default)
        return next((arms[x] for x in arms if are_equal(x, value, node, scope)), default)

    has_rounded_label = any(isinstance(label, Rounded) for label in arms)
    if isinstance(subject, Const):
        if (found := arm_of(subject.value)) is None:
            raise scope.error(missing(subject.value), node)
        return ground(found, scope)
    if isinstance(subject, Read) and not subject.variable.is_real:
        cases = {value: arm_of(value) for value in subject.variable.domain.values}
        distinct = {id(c): c for c in cases.values() if c}
        grounded = {key: ground(c, scope) for key, c in distinct.items()}
        if not grounded:
            raise scope.error(missing(next(iter(cases))), node)
        kind = common_kind(list(grounded.values()), node, scope)
        each = [grounded[id(c)] if c else Undefined(missing(x), kind, at) for x, c in cases.items()]
        return build.switch(subject.variable, each)
    pairs = [(build.call("==", [subject, Const(v)], at), ground(arms[v], scope)) for v in arms]
    results = [result for _, result in pairs] + ([ground(default, scope)] if default else [])
    unmatched = Undefined("no case of this match applies", common_kind(results, node, scope), at)
    return build.cases(pairs, results[-1] if default else unmatched)


def _name(node: Node, scope: Scope) -> Meaning:
    name, first = node.children[:2]
    found = scope.look_up(name)
    if first is None:
        return found
    if node.children[-1] is None and len(node.children) == 3 and type(found) is Array:
        return element_of(found, [expression(x, scope) for x in first.children], _same, node, scope)
    return _marked(found, node, scope)


def _same(element: Expr) -> Expr:
    return element


def _marked(found: Meaning, node: Node, scope: Scope) -> Meaning:
    """A name with any subscripts and primes."""
    name, *rest = node.children
    is_primed, subscripts = False, []
    for part in rest:
        if type(part) is Node:
            subscripts += part.children
        elif part:
            is_primed = True

    def finish(element: Expr) -> Expr:
        if not is_primed:
            return element
        if not (isinstance(element, Read) and element.variable in scope.states):
            raise scope.error(f"'{name_of(name)}' is no state variable, so has no next value", node)
        return Read(element.variable.primed)

    if not subscripts:
        if isinstance(found, Array) and is_primed:
            at, items = scope.at(node), found.elements.items()
            return Array({k: Definition.of(d.name, at, finish(d.expression())) for k, d in items})
        return finish(found) if isinstance(found, Expr) else found
    if not isinstance(found, Array):
        raise scope.error(f"'{name_of(name)}' is not an array", node)
    indices = [expression(index, scope) for index in subscripts]
    return element_of(found, indices, finish, node, scope)


def _list(node: Node, scope: Scope) -> Array:
    elements: dict[Key, Definition] = {}
    for index, child in enumerate(node.children, start=1):
        found = meaning(child, scope)
        if isinstance(found, Array):
            elements |= {(index, *key): element for key, element in found.elements.items()}
        else:
            elements[index,] = Definition.of("an element", scope.at(child), found)
    return Array(elements)


def _number(node: Node, scope: Scope) -> Expr:
    text = node.children[0]
    if len(text) < 16 and "e" not in text and "E" not in text:  # so a double holds it
        return Const(float(text) if "." in text else int(text))
    if math.isinf(float(text)):
        raise scope.error("this number is too large", node)
    return build.literal(text, scope.at(node))


def _constant(node: Node, scope: Scope) -> Expr:
    values: dict[str, Value] = {"true": True, "false": False, "inf": math.inf}
    return Const(values[node.children[0].lower()])


def _logical(node: Node, scope: Scope) -> Expr:
    operator = "and" if node.data == "conjunction" else "or"
    operands = []
    for child in node.children:
        operands.append(operand := typed(child, scope, _BOOL))
        if isinstance(operand, Const) and operand.value == (operator == "or"):
            break
    return build.call(operator, operands, scope.at(node))


def _unary(node: Node, scope: Scope) -> Expr:
    operator, kind = ("not", Kind.BOOL) if node.data == "inversion" else ("neg", Kind.REAL)
    return build.call(operator, [typed(node.children[-1], scope, kind)], scope.at(node))


def _sum(node: Node, scope: Scope) -> Expr:
    parts = node.children
    terms = [typed(parts[0], scope, _REAL)]
    for i in range(1, len(parts), 2):
        term = typed(parts[i + 1], scope, _REAL)
        terms.append(build.call("neg", [term], scope.at(parts[i])) if parts[i] == "-" else term)
    return build.call("+", terms, scope.at(node))


def _product(node: Node, scope: Scope) -> Expr:
    parts = node.children
    if len(parts) > 2 * build.LONG_CHAIN + 1 and set(parts[1::2]) == {"*"}:
        return build.call("*", [typed(child, scope, _REAL) for child in parts[::2]], scope.at(node))
    result = typed(parts[0], scope, _REAL)
    for i in range(1, len(parts), 2):
        operands = [result, typed(parts[i + 1], scope, _REAL)]
        result = build.call(str(parts[i]), operands, scope.at(parts[i]))
    return result


def _power(node: Node, scope: Scope) -> Expr:
    operands = [typed(child, scope, Kind.REAL) for child in node.children]
    return build.call("^", operands, scope.at(node))


def _comparison(node: Node, scope: Scope) -> Expr:
    sides, operands, tests = node.children[::2], [], []
    for side in sides:
        operands.append(expression(side, scope))
    for i, operator in enumerate(node.children[1::2]):
        left, right = pair = operands[i : i + 2]
        if left.kind is _NAMED or right.kind is _NAMED:
            if operator in ("==", "!="):
                check_comparable(left, right, sides[i + 1], scope)
            else:
                of_kind(left, _REAL, sides[i], scope)
                of_kind(right, _REAL, sides[i + 1], scope)
        tests.append(build.call(str(operator), pair, scope.at(operator)))
    return build.call("and", tests, scope.at(node)) if len(tests) > 1 else tests[0]


def _membership(node: Node, scope: Scope) -> Expr:
    subject, at = expression(node.children[0], scope), scope.at(node)
    if ends := real_bounds(node.children[1], scope):
        return build.between(ends[0], of_kind(subject, Kind.REAL, node, scope), ends[1], at)
    values = members(node.children[1], scope)
    if isinstance(values, range) and len(values) > build.LONG_CHAIN and subject.kind is Kind.INT:
        return build.between(Const(values[0]), subject, Const(values[-1]), at)
    options = list(map(Const, values))
    for option in options:
        check_comparable(subject, option, node.children[1], scope)
    return build.call("or", [build.call("==", [subject, option], at) for option in options], at)


RULES: dict[str, Callable[[Node, Scope], Meaning]] = {
    "number": _number,
    "constant": _constant,
    "name": _name,
    "primed_first": _name,
    "call": function_call,
    "list": _list,
    **dict.fromkeys(["conditional", "match"], partial(branching, ground=expression)),
    "disjunction": _logical,
    "conjunction": _logical,
    "inversion": _unary,
    "negative": _unary,
    "comparison": _comparison,
    "membership": _membership,
    "sum": _sum,
    "product": _product,
    "power": _power,
}
