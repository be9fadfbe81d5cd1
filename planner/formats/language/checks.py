"""Check that a grounded expression has the type and the form that its place demands."""

from collections.abc import Callable, Sequence
from functools import partial

from planner.formats.language.scope import Array, Scope, indexed
from planner.formats.language.syntax import name_of
from planner.formats.trees import Node
from planner.model import build
from planner.model.expressions import Const, Expr, Read, Undefined, widest
from planner.model.operators import as_value
from planner.model.variables import Kind, Rounded, Value, Variable, kind_of
from planner.runtime.errors import InputError, listing


def of_kind(result: Expr, kind: Kind, node: Node, scope: Scope) -> Expr:
    if not result.kind.fits(kind):
        wanted = "a number" if kind is Kind.REAL else kind.value
        raise scope.error(f"expected {wanted}, but this is {result.kind.value}", node)
    return result


def value_of(result: Expr, node: Node, scope: Scope) -> Value:
    if isinstance(result, Const):
        return result.value
    if isinstance(result, Undefined):
        raise InputError(result.cause, result.at)
    names = listing(sorted(variable.name for variable in result.reads), most=4)
    raise scope.error(f"this must be a constant, but it depends on {names or 'a fault'}", node)


def common_kind(results: Sequence[Expr], node: Node, scope: Scope) -> Kind:
    kind = widest(results)
    if kind is Kind.NAMED and {result.kind for result in results} != {kind}:
        raise scope.error("named values and numbers are mixed here", node)
    return kind


def are_equal(x: Value, y: Value, node: Node, scope: Scope) -> bool:
    """Compare two values without rounding, so that sqrt(2) * sqrt(2) equals 2."""
    if isinstance(x, Rounded) or isinstance(y, Rounded):
        if isinstance(x, str) or isinstance(y, str):
            return False
        return bool(value_of(build.call("==", [Const(x), Const(y)], scope.at(node)), node, scope))
    return x == y


def as_kind(value: Value, kind: Kind) -> Value:
    """A boolean or an integer as the wider kind of number."""
    is_kept = isinstance(value, float) or kind not in (Kind.INT, Kind.REAL)
    return value if is_kept else as_value(value, kind)


def check_comparable(left: Expr, right: Expr, node: Node, scope: Scope) -> None:
    if (left.kind is Kind.NAMED) != (right.kind is Kind.NAMED):
        raise scope.error(f"cannot compare {left.kind.value} with {right.kind.value}", node)
    if isinstance(right, Read) and isinstance(left, Const):
        left, right = right, left
    if isinstance(left, Read) and left.kind is Kind.NAMED:
        domain = left.variable.domain
        if (names := build.possible_names(right)).isdisjoint(domain.values):
            cause = f"{left.variable.name} is one of {domain}, never {listing(sorted(names))}"
            raise scope.error(cause, node)


def plain_arguments(call: Node, scope: Scope, *wanted: str) -> list[Node]:
    given = [argument for argument in call.children[1:] if argument is not None]
    if len(given) != len(wanted):
        raise scope.error(f"{call.children[0]} takes {' and '.join(wanted)}", call)
    return given


def _is_picked_by(choice: Variable, indices: list[Expr]) -> bool:
    """Whether the action alone picks the element, or a slice of the array such as p[a] in p[a][s]."""
    if set().union(*[index.reads for index in indices]) == {choice}:
        return True
    return any(index.kind is Kind.INT and index.reads == {choice} for index in indices)


def element_of(
    array: Array, indices: list[Expr], finish: Callable[[Expr], Expr], node: Node, scope: Scope
) -> Expr:
    """Index an array. An index that reads variables becomes a case for each element."""
    first = indices[0].value if type(indices[0]) is Const and len(indices) == 1 else None
    if type(first) is int and (first,) in array.elements:  # by far the commonest case
        return finish(array.elements[first,].expression())
    return _other_element(array, indices, finish, node, scope)


def _other_element(
    array: Array, indices: list[Expr], finish: Callable[[Expr], Expr], node: Node, scope: Scope
) -> Expr:
    name, at = name_of(node.children[0]), scope.at(node)
    if (members := scope.members) and _is_picked_by(members.choice, indices):
        found = members.each(
            lambda fixed: element_of(array, list(map(fixed.of, indices)), finish, node, scope)
        )
        common_kind(build.results(found) or [found], node, scope)
        return found
    key = tuple(index.value for index in indices if isinstance(index, Const))
    if len(key) == len(indices) and any(isinstance(part, Rounded) for part in key):
        same = partial(are_equal, node=node, scope=scope)
        matches = (k for k in array.elements if len(k) == len(key) and all(map(same, k, key)))
        key = next(matches, key)
    if len(key) == len(indices) and key in array.elements:
        return finish(array.elements[key].expression())
    known = array.listed(name)
    if len(key) == len(indices):
        raise scope.error(f"there is no {indexed(name, key)}; the elements are {known}", node)
    pairs = []
    given = {
        i: x.value for i, x in enumerate(indices) if isinstance(x, Const) and x.kind is Kind.INT
    }
    for key in array.keys_with(given) or array.elements:
        element = array.elements[key]
        if [kind_of(part) is Kind.NAMED for part in key] == [i.kind is Kind.NAMED for i in indices]:
            tests = [build.call("==", [i, Const(k)], at) for i, k in zip(indices, key, strict=True)]
            pairs.append((build.call("and", tests, at), finish(element.expression())))
    if not pairs:
        raise scope.error(f"these indices fit no element; the elements are {known}", node)
    kind = common_kind([element for _, element in pairs], node, scope)
    return build.cases(pairs, Undefined(f"the index is outside {known}", kind, at))
