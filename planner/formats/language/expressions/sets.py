"""Sets and types, and the loops that run through them."""

import math
from collections.abc import Iterator, Sequence

from planner.formats.language.checks import (
    as_kind,
    common_kind,
    value_of,
)
from planner.formats.language.expressions.values import (
    constant,
    typed,
)
from planner.formats.language.scope import Key, Scope
from planner.formats.language.syntax import bare_name
from planner.formats.trees import Node
from planner.model import build
from planner.model.expressions import Const, Expr
from planner.model.irrational import nearest_double
from planner.model.limits import MOST_GROUNDINGS, check_count
from planner.model.variables import (
    BOOL,
    MOST_VALUES,
    Domain,
    Finite,
    Kind,
    Real,
    Rounded,
    Value,
)

REAL_TYPES = ("real", "window")


def members(node: Node, scope: Scope) -> Sequence[Value]:
    """The values of a set or a type, which may be none."""
    if node.data == "range":
        return _integers(node.children[0], node.children[1], scope)
    if node.data == "members":
        values = [_member(child, scope) for child in node.children]
        kind = common_kind([Const(value) for value in values], node, scope)
        doubles = {nearest_double(x.exact) if isinstance(x, Rounded) else x for x in values}
        if len(doubles) < len(values):
            raise scope.error("a value is listed twice", node)
        return [as_kind(value, kind) for value in values]
    word = node.children[0].lower() if node.data == "name" else ""
    if word in ("bool", "int", *REAL_TYPES) and word not in scope.definitions:
        return _built_in_type(word, node, scope)
    found = scope.look_up(node.children[0], ["bool"]) if bare_name(node) else None
    if not isinstance(found, Finite):
        raise scope.error("expected a set, such as 1..n, {a, b}, bool or the name of a type", node)
    return found.values


def real_bounds(node: Node, scope: Scope) -> list[Expr] | None:
    """The two ends of a real type, which may depend on variables; None for any other set."""
    word = node.children[0].lower() if node.data == "name" else ""
    if word not in REAL_TYPES or word in scope.definitions:
        return None
    ends = [index for subscript in node.children[1:-1] for index in subscript.children]
    if len(ends) not in (0, 2):
        raise scope.error(f"a real type has two bounds, as in {word}[0, 10]", node)
    return [typed(end, scope, Kind.REAL) for end in ends] or [Const(-math.inf), Const(math.inf)]


def domain(node: Node, scope: Scope) -> Domain:
    name = bare_name(node)
    if name in scope.definitions and isinstance(found := scope.look_up(node.children[0]), Real):
        return found
    if (ends := real_bounds(node, scope)) is None:
        if not (values := members(node, scope)):
            raise scope.error("this type has no values", node)
        return Finite(values if isinstance(values, range) else tuple(values))
    for end in ends:
        value_of(end, node, scope)
    low, high = (build.exact_value(end) for end in ends if isinstance(end, Const))
    if low > high or math.inf in (low, -high):
        raise scope.error("this type has no values", node)
    return Real(low, high, binds=node.children[0].lower() == "real")


def is_set(node: Node, scope: Scope) -> bool:
    if node.data in ("range", "members"):
        return True
    name = bare_name(node)
    if name and name in scope.definitions:
        return isinstance(scope.definitions[name].meaning(), Finite)
    return name == "bool"


def _member(node: Node, scope: Scope) -> Value:
    """A member of a set. A named value wins here over a variable of the same name."""
    name = bare_name(node)
    if name is not None and scope.is_named_value(name):
        return name
    value: Value = constant(node, scope)
    return value


def _built_in_type(word: str, node: Node, scope: Scope) -> Sequence[Value]:
    bounds = [index for subscript in node.children[1:-1] for index in subscript.children]
    if word == "bool" and not bounds:
        return BOOL.values
    if word == "int" and len(bounds) == 2:
        return _integers(bounds[0], bounds[1], scope)
    if word in REAL_TYPES:
        raise scope.error("the values of a real type cannot be listed", node)
    raise scope.error("write bool, or an integer type with its bounds, as in int[0, 10]", node)


def _integers(first: Node, last: Node, scope: Scope) -> range:
    low, high = constant(first, scope, Kind.INT), constant(last, scope, Kind.INT)
    if high - low >= MOST_VALUES:
        raise scope.error(f"{low}..{high} has more than the limit of {MOST_VALUES:,} values", first)
    return range(low, high + 1)


def instances(node: Node | None, scope: Scope) -> Iterator[tuple[Key, Scope]]:
    """Each combination of a list of indices that passes its filter."""
    for key, inner, condition in guarded_instances(node, scope):
        if condition is None or constant(condition, inner, Kind.BOOL):
            yield key, inner


def keys_of(node: Node | None, scope: Scope) -> Iterator[Key]:
    """The keys of `instances`, without the cost of a scope for each."""
    *items, guard = node.children if node else [None]
    if guard or not items or items[-1].data != "binder":
        yield from (key for key, _ in instances(node, scope))
        return
    for key, inner in instances(Node("indices", [*items[:-1], None]), scope):
        yield from ((*key, value) for value in members(items[-1].children[1], inner))


def guarded_instances(node: Node | None, scope: Scope) -> Iterator[tuple[Key, Scope, Node | None]]:
    *items, guard = node.children if node else [None]

    def extend(key: Key, outer: Scope) -> Iterator[tuple[Key, Scope, Node | None]]:
        if len(key) == len(items):
            # A filter may let few through, so what it encloses is counted by itself.
            yield key, outer.inner(passes=1) if guard else outer, guard and guard.children[0]
            return
        item = items[len(key)]
        if item.data == "binder":
            values = members(item.children[1], outer)
        else:
            values = members(item, outer) if is_set(item, outer) else [constant(item, outer)]
        outer = in_loop(item, outer, len(values))
        for value in values:
            inner = outer.with_index(item.children[0], value) if item.data == "binder" else outer
            yield from extend((*key, value), inner)

    return extend((), scope)


def in_loop(index: Node, scope: Scope, count: int) -> Scope:
    inner = scope.inner(passes=scope.passes * count)
    check_count(inner.passes, MOST_GROUNDINGS, "passes through nested loops", scope.at(index))
    return inner
