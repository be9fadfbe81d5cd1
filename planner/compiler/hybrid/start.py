"""The initial state of a model with real variables."""

import math
from collections.abc import Mapping
from typing import cast

from planner.compiler.causes import outside
from planner.compiler.hybrid.compiler import Compiler
from planner.compiler.hybrid.faults import Fault, refuse, suspects
from planner.compiler.hybrid.network import Network
from planner.diagrams.xadd.manager import Box, Xadd, beyond, extent, negation
from planner.model.densities import any_value
from planner.model.expressions import ONE
from planner.model.mdp import Initial, LocatedExpr, Model, parents_first
from planner.model.variables import Number, Real, Variable
from planner.runtime.errors import InputError

_CONTEXT = " in the initial state"


class Start:
    """The distribution of the initial state: a network of CPDs, times a weight."""

    def __init__(self, model: Model, initial: Initial, compiler: Compiler) -> None:
        self._manager = compiler.manager
        self._at = at = initial.weight.at if initial.weight else model.source.at(0)
        draws = {s: initial.draws.get(s) or LocatedExpr(any_value(s, at), at) for s in model.states}
        self._network = Network(compiler, parents_first(draws, _CONTEXT))
        self._transition = self._network.transition({state: state for state in model.states})
        weight, faults = compiler.compile(initial.weight.expression if initial.weight else ONE)
        self._weight = weight
        self._faults = [*faults, Fault(negation(weight.at_least(0)), "a weight is {}", at, weight)]
        for state, value in self._transition.values.items():  # even a window must hold the start
            domain = cast(Real, state.domain)
            region = beyond(value, domain.low, domain.high)
            self._network.faults.append(Fault(region, outside(state), draws[state].at, value))

    def check(self) -> None:
        manager, network = self._manager, self._network
        drawn = [f.only_where(network.possible(manager.support(f.region))) for f in network.faults]
        refuse(manager, suspects(manager, [*drawn, *self._faults], _CONTEXT))
        if not 0 < self._total(manager.one) < math.inf:
            cause = "the weight is 0 almost everywhere; to fix a real value, write state x: ... = 2"
            raise InputError(cause, self._at)

    def reaches(self, states: Xadd) -> Xadd:
        """1 at the draws that make one of these states the first."""
        region = self._network.reaches(states * self._weight.exceeds(0), self._transition)
        return region * self._network.possible(self._manager.support(region))

    def example(self, states: Xadd, draws: Mapping[Variable, Number]) -> dict[Variable, Number]:
        return self._network.example(states * self._weight.exceeds(0), self._transition, draws)

    def box(self) -> Box:
        """A box that holds every initial state."""
        possible, values = self.reaches(self._manager.one), self._transition.values
        extents = {s: extent(possible.choose(value, -math.inf)) for s, value in values.items()}
        return {state: (each.low, each.high) for state, each in extents.items()}

    def mean(self, f: Xadd) -> Number:
        return self._total(f) / self._total(self._manager.one)

    def expectation(self, f: Xadd) -> Xadd:
        """The mean of `f` over the initial state, as a function of whatever else `f` reads."""
        return self._weighted(f) * (1 / self._total(self._manager.one))

    def _total(self, f: Xadd) -> Number:
        return self._manager.at(self._weighted(f), {})

    def _weighted(self, f: Xadd) -> Xadd:
        return self._network.expectation(f * self._weight, self._transition)
