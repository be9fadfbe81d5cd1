"""Bayes' rule on ADDs. A belief is a density against the uniform one, so its mean is 1."""

import math
from collections.abc import Iterator, Sequence

import numpy as np

from planner.compiler.network import Network
from planner.compiler.problem import Problem
from planner.diagrams.manager import Add, AddManager
from planner.model.variables import Variable
from planner.runtime.errors import TooLarge

_MOST_SIGNALS = 2**16


def indicator(manager: AddManager, variable: Variable, position: int) -> Add:
    return manager.index(variable).relabel((np.arange(len(variable.domain)) == position) * 1.0)


def beyond(manager: AddManager, variable: Variable, position: int) -> Add:
    """1 at the later values."""
    return manager.index(variable).relabel(
        (np.arange(len(variable.domain)) > position).astype(float)
    )


def density(manager: AddManager, variable: Variable, table: Add) -> Add:
    """Of the variable's value, given its parents."""
    count = len(variable.domain)
    return table.mix([indicator(manager, variable, i) * count for i in range(count)])


def averaged(manager: AddManager, f: Add, variables: Sequence[Variable]) -> Add:
    return manager.expectation(f, [{v: manager.uniform(v) for v in variables}]) if variables else f


def first_belief(problem: Problem) -> Add:
    manager, start = problem.manager, problem.start
    assert start
    draws = [density(manager, v, table) for stage in start.step for v, table in stage.items()]
    return math.prod(draws, start=start.weight)


class Filter:
    """Of one action. Each variable is averaged out as soon as no draw that is left reads it."""

    def __init__(self, problem: Problem, network: Network, moving: Add) -> None:
        """`moving` is 1 in the states that have a successor."""
        self._manager = manager = problem.manager
        self._moving, self._model = moving, problem.model
        states, observations = problem.model.states, problem.model.observations
        kept = {*[state.primed for state in states], *observations}
        level = {variable: place for place, variable in enumerate(manager.order)}
        drawn = sorted(network.ancestry(kept), key=level.__getitem__, reverse=True)
        factors = [density(manager, variable, network.table(variable)) for variable in drawn]
        last = dict.fromkeys([*states, *drawn], 0)
        for place, factor in enumerate(factors):
            last |= dict.fromkeys(manager.support(factor), place)
        self._schedule = [
            (factor, [v for v, at in last.items() if at == place and v not in kept])
            for place, factor in enumerate(factors)
        ]
        self._unpriming = manager.transition({s.primed: manager.index(s) for s in states})

    def joint(self, belief: Add) -> Add:
        """The density of the next state and the observations."""
        f = belief * self._moving
        for factor, done in self._schedule:
            f = averaged(self._manager, f * factor, done)
        return f.expect(self._unpriming)

    def given(self, joint: Add, positions: Sequence[int]) -> Add:
        """The next belief, times the chance of these observations."""
        for variable, position in zip(self._model.observations, positions, strict=True):
            joint = self._fixed(joint, variable, position)
        return joint

    def branches(self, joint: Add) -> dict[tuple[int, ...], Add]:
        """`given`, for all the observations that are possible."""

        def below(f: Add, positions: tuple[int, ...]) -> Iterator[tuple[tuple[int, ...], Add]]:
            if f.equals(0):
                return
            if len(positions) == len(self._model.observations):
                yield positions, f
                return
            variable = self._model.observations[len(positions)]
            for position in range(len(variable.domain)):
                yield from below(self._fixed(f, variable, position), (*positions, position))

        found = {}
        for positions, f in below(joint, ()):
            found[positions] = f
            if len(found) > _MOST_SIGNALS:
                raise TooLarge(
                    f"one step has over {_MOST_SIGNALS:,} possible observations, too many for a "
                    "policy graph; --fully-observable solves the MDP beneath the model"
                )
        return found

    def _fixed(self, f: Add, variable: Variable, position: int) -> Add:
        stage = {variable: self._manager.constant(position)}
        return self._manager.expectation(f, [stage]) * (1 / len(variable.domain))
