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

RULES: dict[str, Callable[[Node, Scope], Meaning]] = {}
"""The rule for each kind of node. The rules call the functions here, so the package fills it."""


def expression(node: Node, scope: Scope) -> Expr:
    result = meaning(node, scope)
    if isinstance(result, Expr):
        return result
    raise no_value(result, node, scope)


def meaning(node: Node, scope: Scope) -> Meaning:
    try:
        return RULES.get(node.data, _misplaced)(node, scope)
    except RecursionError:
        raise scope.error("expressions and definitions nest too deeply here", node) from None


def typed(node: Node, scope: Scope, kind: Kind) -> Expr:
    result = meaning(node, scope)
    if not isinstance(result, Expr):
        raise no_value(result, node, scope)
    return result if result.kind in FITTING[kind] else of_kind(result, kind, node, scope)


def _misplaced(node: Node, scope: Scope) -> Meaning:
    raise scope.error("expected a plain expression here", node)


def no_value(found: Meaning, node: Node, scope: Scope) -> InputError:
    if isinstance(found, Array):
        return scope.error("this is an array; pick an element with an index, as in x[1]", node)
    return scope.error("this is a type, not a value", node)


def constant(node: Node, scope: Scope, kind: Kind | None = None) -> Any:
    result = expression(node, scope)
    return value_of(of_kind(result, kind, node, scope) if kind else result, node, scope)
