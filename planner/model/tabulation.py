"""Turn a network's tables of numbers into expressions."""

import numpy as np
from numpy.typing import NDArray

from planner.model import build
from planner.model.expressions import Bernoulli, Categorical, Certain, Const, Expr
from planner.model.mdp import LocatedExpr
from planner.model.network import Potential, Table
from planner.model.variables import BOOL, Variable


def as_expression(potential: Potential, drawn: Variable | None = None) -> LocatedExpr:
    """The potential as the distribution of `drawn`, or as a number if nothing is drawn."""
    if not isinstance(potential, Table):
        return potential
    at, tested = potential.at, potential.scope[:-1] if drawn else potential.scope

    def leaf(values: NDArray[np.float64]) -> Expr:
        if drawn is None:
            return Const(float(values))
        if drawn.domain == BOOL:
            return Bernoulli(Const(float(values[1])), at)
        pairs = [(x, p) for x, p in zip(drawn.domain.values, values.tolist(), strict=True) if p]
        outcomes = tuple(Certain(Const(x), at) for x, _ in pairs)
        return Categorical(outcomes, tuple(Const(p) for _, p in pairs), False, at)

    def tree(values: NDArray[np.float64], depth: int) -> Expr:
        if depth == len(tested):
            return leaf(values)
        return build.switch(tested[depth], [tree(part, depth + 1) for part in values])

    return LocatedExpr(tree(potential.values, 0), at)
