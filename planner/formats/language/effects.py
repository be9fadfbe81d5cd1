"""STRIPS-like effects: `effect LITERALS with CHANCE, ... when CONDITION`."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from planner.formats.language import distributions, expressions
from planner.formats.language.scope import Scope
from planner.formats.trees import Node
from planner.model import build
from planner.model.expressions import ONE, TRUE, ZERO, Categorical, Certain, Const, Expr, Read
from planner.model.mdp import LocatedExpr
from planner.model.variables import Finite, Kind, Variable
from planner.runtime.errors import Position


@dataclass(frozen=True)
class Effect:
    """One `effect` statement. Where `guard` holds, at most one of the outcomes happens. Each sets
    some state variables."""

    guard: Expr
    outcomes: Sequence[dict[Variable, Expr]]
    chances: Sequence[Expr]
    selector: Variable | None  # which outcome happens, if several variables must agree on that
    at: Position

    @property
    def targets(self) -> set[Variable]:
        return {variable for outcome in self.outcomes for variable in outcome}

    def selector_distribution(self) -> LocatedExpr:
        """The distribution of the selector, whose last value means that nothing happens."""
        values = [Certain(Const(i), self.at) for i in range(len(self.outcomes) + 1)]
        return LocatedExpr(self._drawn(values), self.at)

    def over(self, state: Variable, untouched: Expr) -> Expr:
        """The distribution of the next value, which is `untouched` without this effect."""
        if state not in self.targets:
            return untouched
        results = [*[outcome.get(state, untouched) for outcome in self.outcomes], untouched]
        return build.switch(self.selector, results) if self.selector else self._drawn(results)

    def _drawn(self, results: Sequence[Expr]) -> Expr:
        at, draw = self.at, results[0]
        if not _is_certain(self.chances):
            spent = build.call("neg", [build.call("+", self.chances, at)], at)
            left = build.call("max", [ZERO, build.call("+", [ONE, spent], at)], at)
            draw = Categorical(tuple(results), (*self.chances, left), False, at)
        return build.cases([(self.guard, draw)], results[-1])


def read_effect(statement: Node, scope: Scope, number: int) -> Effect:
    *listed, guard = statement.children
    outcomes, chances = [], []
    for outcome in listed:
        literals, chance = outcome.children
        if chance is None and len(listed) > 1:
            cause = "each of several outcomes needs its chance; join certain ones with 'and'"
            raise scope.error(cause, outcome)
        pairs = list(_settings(literals, scope))
        if len(dict(pairs)) < len(pairs):
            raise scope.error("this outcome sets a variable twice", literals)
        outcomes.append(dict(pairs))
        chances.append(expressions.typed(chance, scope, Kind.REAL) if chance else ONE)
    is_shared = len(set().union(*outcomes)) > 1 and not _is_certain(chances)
    selector = Variable(f"effect {number}", Finite(tuple(range(len(outcomes) + 1))))
    condition = expressions.typed(guard.children[0], scope, Kind.BOOL) if guard else TRUE
    return Effect(
        condition, outcomes, chances, selector if is_shared else None, scope.at(statement)
    )


def _is_certain(chances: Sequence[Expr]) -> bool:
    return list(chances) == [ONE]


def _settings(node: Node, scope: Scope) -> Iterator[tuple[Variable, Expr]]:
    if node.data == "conjunction":
        for part in node.children:
            yield from _settings(part, scope)
    elif node.data == "comparison" and node.children[1:-1] == ["=="]:
        state = _state(node.children[0], scope)
        yield state, distributions.certain_value(node.children[2], scope, state)
    else:
        is_denied = node.data == "inversion"
        state = _state(node.children[0] if is_denied else node, scope)
        if state.domain.kind is not Kind.BOOL:
            raise scope.error(f"{state.name} is no bool; write {state.name} == VALUE", node)
        yield state, Certain(Const(not is_denied), scope.at(node))


def _state(node: Node, scope: Scope) -> Variable:
    found = expressions.expression(node, scope)
    if not (isinstance(found, Read) and found.variable in scope.states):
        cause = "an effect sets state variables, as in: effect a and not b and c == 2"
        raise scope.error(cause, node)
    return found.variable
