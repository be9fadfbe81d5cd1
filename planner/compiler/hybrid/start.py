"""The first state of a model with real variables."""

import math
from collections.abc import Mapping
from typing import cast

from planner.compiler.hybrid.compiler import Compiler
from planner.compiler.hybrid.faults import Fault, refuse, suspects
from planner.compiler.hybrid.network import Network
from planner.diagrams.xadd.manager import Box, Xadd, extent, negation
from planner.model import densities
from planner.model.expressions import ONE
from planner.model.mdp import Initial, LocatedExpr, Model, parents_first
from planner.model.variables import Number, Real, Variable
from planner.runtime.errors import InputError

_CONTEXT = " in the first state"


class Start:
    def __init__(self, model: Model, initial: Initial, compiler: Compiler) -> None:
        self._manager = compiler.manager
        self._at = at = initial.weight.at if initial.weight else model.source.at(0)
        draws = {
            s: initial.draws.get(s) or LocatedExpr(densities.any_value(s, at), at)
            for s in model.states
        }
        self._network = Network(compiler, parents_first(draws, _CONTEXT))
        self._transition = self._network.transition({state: state for state in model.states})
        self._weight, faults = compiler.compile(
            initial.weight.expression if initial.weight else ONE
        )
        self._faults = [
            *faults,
            Fault(negation(self._weight.at_least(0)), "a weight is {}", at, self._weight),
        ]
        for state, value in self._transition.values.items():  # even a window must hold the start
            domain = cast(Real, state.domain)
            outside = value.exceeds(domain.high).maximum(negation(value.at_least(domain.low)))
            cause = f"{state.name} would be {{}}, outside {domain}"
            self._network.faults.append(Fault(outside, cause, draws[state].at, value))

    def check(self) -> None:
        manager, network = self._manager, self._network
        drawn = [
            f._replace(region=f.region * network.possible(manager.support(f.region)))
            for f in network.faults
        ]
        refuse(manager, suspects(manager, [*drawn, *self._faults], _CONTEXT))
        if not 0 < self._total(manager.one) < math.inf:
            raise InputError(
                "the weight is 0 almost everywhere; to fix a real value, write state x: ... = 2",
                self._at,
            )

    def reaches(self, states: Xadd) -> Xadd:
        """1 at the draws that make one of these states the first."""
        region = self._network.reaches(states * self._weight.exceeds(0), self._transition)
        return region * self._network.possible(self._manager.support(region))

    def example(self, states: Xadd, draws: Mapping[Variable, Number]) -> dict[Variable, Number]:
        return self._network.example(states * self._weight.exceeds(0), self._transition, draws)

    def box(self) -> Box:
        """It holds every first state."""
        possible, values = self.reaches(self._manager.one), self._transition.values
        extents = {s: extent(possible.choose(value, -math.inf)) for s, value in values.items()}
        return {state: (each.low, each.high) for state, each in extents.items()}

    def mean(self, f: Xadd) -> Number:
        return self._total(f) / self._total(self._manager.one)

    def expectation(self, f: Xadd) -> Xadd:
        """As a function of whatever else `f` reads."""
        return self._weighted(f) * (1 / self._total(self._manager.one))

    def _total(self, f: Xadd) -> Number:
        return self._manager.at(self._weighted(f), {})

    def _weighted(self, f: Xadd) -> Xadd:
        return self._network.expectation(f * self._weight, self._transition)
