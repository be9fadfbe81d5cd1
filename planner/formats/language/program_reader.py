"""Read an optimisation problem in the planner's language. docs/optimize.md is its reference."""

from collections.abc import Mapping

from planner.formats.language import expressions
from planner.formats.language.declarations import Declarations
from planner.model.mdp import LocatedExpr
from planner.model.program import Program
from planner.model.variables import Kind
from planner.runtime.errors import InputError, Source

_STATEMENTS = ("param", "type", "var", "objective", "require")


def read_program(source: Source, overrides: Mapping[str, str]) -> Program:
    declarations = Declarations(overrides)
    statements, top = declarations.top_level(source)
    constraints: list[LocatedExpr] = []
    objectives: list[tuple[LocatedExpr, bool]] = []
    place = "an optimisation problem; is this for 'planner solve'?"
    for statement, scope in declarations.unrolled(statements, top, _STATEMENTS, place):
        first, last = statement.children[0], statement.children[-1]
        if statement.data == "require":
            constraints.append(scope.located(expressions.requirement(first, scope), statement))
        elif statement.data == "objective":
            located = scope.located(expressions.typed(last, scope, Kind.REAL), statement)
            objectives.append((located, first.lower().startswith("max")))
    end = source.at(len(source.text.rstrip()))
    for located in (*declarations.draws.values(), *declarations.noise.values()):
        cause = "nothing is drawn in an optimisation problem; write let x = ..."
        raise InputError(cause, located.at)
    if not declarations.choices:
        raise InputError("the problem has no variable, such as: var x: real[0, 10]", end)
    if len(objectives) != 1:
        at = objectives[1][0].at if objectives else end
        raise InputError("the problem needs one objective, such as: maximize x + y", at)
    variables = tuple(declarations.choices), tuple(declarations.free)
    return Program(source, *variables, *objectives[0], tuple(constraints), dict(overrides))
