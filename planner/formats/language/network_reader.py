"""Read a static network in the planner's language. docs/inference.md is its reference."""

import re
from collections import defaultdict
from collections.abc import Mapping, Sequence

from lark import Token

from planner.formats.language import expressions
from planner.formats.language.declarations import Declarations, named_values
from planner.formats.language.scope import Array, Definition, Key, Scope
from planner.formats.language.syntax import parse_statements, parse_value
from planner.formats.parsing import Node
from planner.model.expressions import Read
from planner.model.mdp import LocatedExpr
from planner.model.network import Network
from planner.model.variables import Kind, Variable
from planner.runtime.errors import InputError, Source

_ANYWHERE = ("let", "loop", "factor", "utility")
_AT_THE_TOP = ("param", "type", "var", "decision")


def read_language_network(source: Source, overrides: Mapping[str, str]) -> Network:
    statements = parse_statements(source)
    declarations = Declarations(overrides, has_draws=True)
    declarations.refuse_unknown_overrides(statements, source)
    top = Scope(source, named_values(statements))
    located: dict[str, list[LocatedExpr]] = {"factor": [], "utility": []}

    def block(own: list[Node], scope: Scope) -> None:
        for statement in own:
            if statement.data not in (*_ANYWHERE, *_AT_THE_TOP * (scope is top)):
                raise scope.error(
                    f"this has no place in {'a network' if scope is top else 'a loop'}", statement
                )
        declarations.enter(own, scope)
        for statement in own:
            if statement.data == "loop":
                for _, inner in expressions.instances(statement.children[0], scope):
                    block(statement.children[1].children, inner.inner())
            elif statement.data in located:
                number = expressions.typed(statement.children[0], scope, Kind.REAL)
                located[statement.data].append(LocatedExpr(number, scope.at(statement)))

    block(statements, top)
    draws, end = declarations.draws, source.at(len(source.text.rstrip()))
    for variable in declarations.free:
        at = top.at(declarations.declared_at[variable])
        raise InputError(f"{variable.name} needs a value, here or with --set", at)
    for noise in declarations.noise.values():
        raise InputError("a network has no adversary", noise.at)
    variables = tuple(dict.fromkeys([*declarations.choices, *draws]))
    if not variables:
        raise InputError(
            "the network has no variable, such as: var rain: bool ~ bernoulli(0.2)", end
        )
    if len({variable.name for variable in variables}) < len(variables):
        raise InputError("two variables have one name", end)
    factors, utilities = map(tuple, located.values())
    return Network(source, variables, draws, factors, declarations.decisions, utilities)


def read_expression(source: Source, variables: Sequence[Variable], kind: Kind) -> LocatedExpr:
    """An expression over the variables of any network, as the command line gives it."""
    names = {str(x) for v in variables if v.domain.kind is Kind.NAMED for x in v.domain.values}
    arrays: dict[str, dict[Key, Definition]] = defaultdict(dict)
    scope, at = Scope(source, names), source.at(0)
    for variable in variables:
        scope.definitions[variable.name] = definition = Definition.of(
            variable.name, at, Read(variable)
        )
        if element := re.fullmatch(r"(\w+)\[([^\]]+)\]", variable.name):
            key = tuple(int(i) if re.fullmatch(r"-?\d+", i) else i for i in element[2].split(","))
            arrays[element[1]][key] = definition
            names.update(index for index in key if isinstance(index, str))
    for name in arrays.keys() - scope.definitions.keys():
        scope = scope.with_name(Token("NAME", name), Array(arrays[name]))
    return LocatedExpr(expressions.typed(parse_value(source), scope, kind), at)
