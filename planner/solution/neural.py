"""A small neural network that tells what the next state is worth, from the chances of its values."""

from collections.abc import Sequence
from typing import NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

Singles: TypeAlias = NDArray[np.float32]

MOST_RAMPS = 8  # inputs for one variable
_STEPS = np.array([2, 4, 8, 16, 32, 64, 128, 512])  # at which the inputs for the time reach 1


class NeuralNetwork(NamedTuple):
    """A network that estimates the value of the next state. Its inputs are the expected ramps of
    each next value, and then ramps of the steps to go. Every layer but the last is rectified."""

    layers: Sequence[Singles]  # with a row for each input, and a last one for the bias
    unit: float  # of the output

    def outputs(self, ramps: Singles, times: Singles) -> list[Singles]:
        """Of each layer, with a row for each row of `ramps`. One row of `times` may serve all."""
        first, count = self.layers[0], ramps.shape[1]
        found = [ramps @ first[:count]]
        found[0] += times @ first[count:-1] + first[-1]
        for layer in self.layers[1:]:
            found.append(np.maximum(found[-1], 0, out=found[-1]) @ layer[:-1])
            found[-1] += layer[-1]
        return found

    @property
    def size(self) -> int:
        return sum(layer.size for layer in self.layers)


def time_inputs(steps: float) -> Singles:
    return (np.minimum(steps / _STEPS, 1) - 0.5).astype(np.float32)


def input_count(arities: Sequence[int]) -> int:
    return sum(min(arity - 1, MOST_RAMPS) for arity in arities) + len(_STEPS)
