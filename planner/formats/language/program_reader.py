"""Read an optimisation problem in the planner's language. docs/optimize.md is its reference."""

from collections.abc import Mapping

from planner.formats.language import expressions
from planner.formats.language.declarations import Declarations, named_values
from planner.formats.language.scope import Scope
from planner.formats.language.syntax import parse_statements
from planner.formats.parsing import Node
from planner.model.mdp import LocatedExpr
from planner.model.program import Program
from planner.model.variables import Kind
from planner.runtime.errors import InputError, Source


def read_program(source: Source, overrides: Mapping[str, str]) -> Program:
    statements = parse_statements(source)
    declarations = Declarations(overrides)
    declarations.refuse_unknown_overrides(statements, source)
    top = Scope(source, named_values(statements))
    constraints: list[LocatedExpr] = []
    objectives: list[tuple[LocatedExpr, bool]] = []

    def block(own: list[Node], scope: Scope) -> None:
        allowed = (
            "let",
            "loop",
            "require",
            *("param", "type", "var", "objective") * (scope is top),
        )
        for statement in own:
            if statement.data not in allowed:
                where = (
                    "an optimisation problem; is this for 'planner solve'?"
                    if scope is top
                    else "a loop"
                )
                raise scope.error(f"this has no place in {where}", statement)
        declarations.enter(own, scope)
        for statement in own:
            first, last = statement.children[0], statement.children[-1]
            if statement.data == "loop":
                for _, inner in expressions.instances(first, scope):
                    block(last.children, inner.inner())
            elif statement.data == "require":
                constraints.append(
                    LocatedExpr(expressions.requirement(first, scope), scope.at(statement))
                )
            elif statement.data == "objective":
                located = LocatedExpr(
                    expressions.typed(last, scope, Kind.REAL), scope.at(statement)
                )
                objectives.append((located, first.lower().startswith("max")))

    block(statements, top)
    end = source.at(len(source.text.rstrip()))
    for located in (*declarations.draws.values(), *declarations.noise.values()):
        raise InputError(
            "nothing is drawn in an optimisation problem; write let x = ...", located.at
        )
    if not declarations.choices:
        raise InputError("the problem has no variable, such as: var x: real[0, 10]", end)
    if len(objectives) != 1:
        at = objectives[1][0].at if objectives else end
        raise InputError("the problem needs one objective, such as: maximize x + y", at)
    variables = tuple(declarations.choices), tuple(declarations.free)
    return Program(source, *variables, *objectives[0], tuple(constraints), dict(overrides))
