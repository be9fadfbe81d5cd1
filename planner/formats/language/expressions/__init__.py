"""Ground expressions: resolve names, unroll loops, check types and fold constants."""

from planner.formats.language.expressions import operators, values
from planner.formats.language.expressions.calls import DENSITIES, DISTRIBUTIONS, arguments
from planner.formats.language.expressions.operators import Translator, branching, requirement
from planner.formats.language.expressions.sets import (
    domain,
    instances,
    is_set,
    keys_of,
    members,
    real_bounds,
)
from planner.formats.language.expressions.values import constant, expression, meaning, typed

__all__ = [
    "DENSITIES", "DISTRIBUTIONS", "Translator", "arguments", "branching", "constant", "domain",
    "expression", "instances", "is_set", "keys_of", "meaning", "members", "real_bounds",
    "requirement", "typed",
]  # fmt: skip

values.RULES.update(operators.RULES)
