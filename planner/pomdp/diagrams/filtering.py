"""Bayes' rule on ADDs. A belief is a density against the uniform one, so its mean is 1."""

from collections.abc import Iterator, Sequence

import numpy as np

from planner.compiler.network import Network
from planner.compiler.reachability.forward import Forward
from planner.diagrams.manager import Add, AddManager
from planner.model.mdp import Model
from planner.model.variables import Variable
from planner.runtime.errors import TooLarge

_MOST_SIGNALS = 2**16


def indicator(manager: AddManager, variable: Variable, position: int) -> Add:
    return manager.index(variable).relabel((np.arange(len(variable.domain)) == position) * 1.0)


class Filter:
    """Updates beliefs under one action, by a forward image that keeps the observations."""

    def __init__(self, model: Model, forward: Forward, network: Network, moving: Add) -> None:
        """`moving` is 1 in the states that have a successor."""
        self._model, self._forward, self._moving = model, forward, moving
        kept = {*forward.primed, *model.observations}
        drawn = set(network.ancestry(kept))
        tables = {v: network.table(v) for v in reversed(forward.manager.order) if v in drawn}
        self._image = forward.image_of(tables, {*model.states, *drawn} - kept, model.states)

    def joint(self, belief: Add) -> Add:
        """The density of the next state and the observations."""
        return self._forward.after(belief * self._moving, self._image)

    def given(self, joint: Add, positions: Sequence[int]) -> Add:
        """The next belief, times the chance of these observations."""
        for variable, position in zip(self._model.observations, positions, strict=True):
            joint = self._fixed(joint, variable, position)
        return joint

    def branches(self, joint: Add) -> dict[tuple[int, ...], Add]:
        """The result of `given` for each joint observation that is possible."""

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
        stage = {variable: self._forward.manager.constant(position)}
        return self._forward.manager.expectation(f, [stage]) * (1 / len(variable.domain))
