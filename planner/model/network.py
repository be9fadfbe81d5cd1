"""A static network: a Bayesian network, a Markov network, an influence diagram, or a mix."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

from planner.model.graphs import ancestors
from planner.model.mdp import LocatedExpr, topological_order
from planner.model.variables import Variable
from planner.runtime.errors import Position, Source


@dataclass(frozen=True, eq=False)
class Table:
    """Numbers, with one axis for each variable. In a distribution, the last is the one drawn."""

    scope: tuple[Variable, ...]
    values: NDArray[np.float64]
    at: Position


Potential: TypeAlias = LocatedExpr | Table


@dataclass(frozen=True, eq=False)
class Network:
    """The joint distribution is the product of the draws and the factors, scaled to sum to 1. A
    variable that has no draw and is no decision gets its weights from the factors alone."""

    source: Source
    variables: tuple[Variable, ...]
    draws: Mapping[Variable, Potential]
    factors: tuple[Potential, ...] = ()
    # Each decision has the variables that it sees.
    decisions: Mapping[Variable, tuple[Variable, ...]] = field(default_factory=dict)
    utilities: tuple[LocatedExpr, ...] = ()
    windows: Mapping[Variable, tuple[float, float]] = field(default_factory=dict)  # for plots

    @cached_property
    def parents(self) -> dict[Variable, tuple[Variable, ...]]:
        drawn = {v: tuple(p for p in self.scope(d) if p is not v) for v, d in self.draws.items()}
        return {v: drawn.get(v) or self.decisions.get(v, ()) for v in self.variables}

    @cached_property
    def parents_first(self) -> list[Variable]:
        return topological_order(self.parents, {v: draw.at for v, draw in self.draws.items()}, "")

    @cached_property
    def places(self) -> dict[Variable, int]:
        return {variable: place for place, variable in enumerate(self.variables)}

    @cached_property
    def is_hybrid(self) -> bool:
        return any(variable.is_real for variable in self.variables)

    def check_acyclic(self) -> None:
        _ = self.parents_first

    def scope(self, potential: Potential) -> tuple[Variable, ...]:
        if isinstance(potential, Table):
            return potential.scope
        return tuple(sorted(potential.expression.reads, key=self.places.__getitem__))

    def ancestry(self, variables: Iterable[Variable]) -> list[Variable]:
        """The given variables and their ancestors, in declared order."""
        return sorted(ancestors(variables, self.parents.__getitem__), key=self.places.__getitem__)
