"""A quick test that rules out symmetry in most models, before any term or graph is made."""

from collections import defaultdict
from collections.abc import Hashable

from planner.model.expressions import Const, Expr, Switch, parts_of
from planner.model.mdp import Model
from planner.model.variables import Variable

_ROUNDS = 3


def alike_variables(model: Model) -> list[list[Variable]]:
    """The groups of two or more state variables that a symmetry might exchange. They have the same
    type and the same numbers in their draws, and so have the variables around them."""
    owners = {state.primed: state for state in model.states}
    draws = {owners.get(v, v): draw.expression for v, draw in model.dynamics.items()}
    parents = {v: {owners.get(x, x) for x in e.reads} & draws.keys() for v, e in draws.items()}
    children = defaultdict(list)
    for variable, each in parents.items():
        for parent in each:
            children[parent].append(variable)
    colours = _numbered({v: (v.domain, v in model.terminal.expression.reads) for v in draws})

    def refined() -> list[list[Variable]]:
        nonlocal colours
        for _ in range(_ROUNDS):
            around = [
                [tuple(sorted([colours[x] for x in edges[v]])) for edges in (parents, children)]
                for v in draws
            ]
            colours = _numbered({v: (colours[v], *x) for v, x in zip(draws, around, strict=True)})
        groups = defaultdict(list)
        for state in model.states:
            groups[colours[state]].append(state)
        return [group for group in groups.values() if len(group) > 1]

    known: dict[Expr, frozenset[float]] = {}
    alike = {variable for group in refined() for variable in group}
    colours = _numbered(
        {v: (colours[v], v in alike and _reals(e, known)) for v, e in draws.items()}
    )
    return refined() if alike else []


def _numbered(signatures: dict[Variable, Hashable]) -> dict[Variable, int]:
    numbers: dict[Hashable, int] = {}
    return {v: numbers.setdefault(signature, len(numbers)) for v, signature in signatures.items()}


def _reals(e: Expr, known: dict[Expr, frozenset[float]]) -> frozenset[float]:
    """The fractions in an expression. Whole numbers may be the numbers of objects."""
    if isinstance(e, Const):
        return frozenset([float(e.value)] if isinstance(e.value, float) and e.value % 1 else [])
    if e not in known:
        parts = [*e.cases.values(), e.otherwise] if isinstance(e, Switch) else parts_of(e)
        known[e] = frozenset().union(*[_reals(part, known) for part in parts])
    return known[e]
