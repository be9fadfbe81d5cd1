"""Ground a node by the rule for its kind, and check what that gives."""

from collections.abc import Callable
from typing import Any

from planner.formats.language.checks import (
    of_kind,
    value_of,
)
from planner.formats.language.scope import Array, Meaning, Scope
from planner.formats.trees import Node
from planner.model.expressions import Expr
from planner.model.variables import (
    FITTING,
    Kind,
)
from planner.runtime.errors import InputError

_TOO_DEEP = "expressions and definitions nest too deeply here"

RULES: dict[str, Callable[[Node, Scope], Meaning]] = {}
"""The rule for each kind of node. The rules call the functions here, so the package fills it."""


def typed(node: Node, scope: Scope, kind: Kind | None = None) -> Expr:
    """The node as an expression, which must fit the kind if one is given."""
    try:  # as in `meaning`, which would cost a call for each node of the file
        result = RULES.get(node.data, _misplaced)(node, scope)
    except RecursionError:
        raise scope.error(_TOO_DEEP, node) from None
    if not isinstance(result, Expr):
        raise no_value(result, node, scope)
    if kind is None or result.kind is kind or result.kind in FITTING[kind]:
        return result
    return of_kind(result, kind, node, scope)


expression = typed


def meaning(node: Node, scope: Scope) -> Meaning:
    try:
        return RULES.get(node.data, _misplaced)(node, scope)
    except RecursionError:
        raise scope.error(_TOO_DEEP, node) from None


def _misplaced(node: Node, scope: Scope) -> Meaning:
    raise scope.error("expected a plain expression here", node)


def no_value(found: Meaning, node: Node, scope: Scope) -> InputError:
    if isinstance(found, Array):
        return scope.error("this is an array; pick an element with an index, as in x[1]", node)
    return scope.error("this is a type, not a value", node)


def constant(node: Node, scope: Scope, kind: Kind | None = None) -> Any:
    return value_of(typed(node, scope, kind), node, scope)
