"""The file in which a solution folder holds a policy that was found by simulation."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from planner.diagrams.tape import Tape
from planner.model.variables import Variable
from planner.solution.rollouts import NoiseTrials
from planner.solution.searched import Interface, SampledValues, SearchedPolicy


def write_searched(policy: SearchedPolicy, path: Path) -> dict[str, Any]:
    """Gives the keys that it adds to the manifest."""
    np.savez(path, weights=policy.weights, **policy.tape._asdict())
    rollouts = policy.rollouts and policy.rollouts._asdict()
    return {"shape": policy.shape, "interface": policy.interface._asdict(), "rollouts": rollouts}


def read_searched(
    path: Path, manifest: Mapping[str, Any], observations: Sequence[Variable]
) -> tuple[SearchedPolicy, SampledValues]:
    with np.load(path, allow_pickle=False) as arrays:
        tape, weights = Tape(*[arrays[name] for name in Tape._fields]), arrays["weights"]
    interface = Interface(**manifest["interface"])
    interface = interface._replace(horizon=float(interface.horizon))
    rollouts = manifest["rollouts"] and NoiseTrials(**manifest["rollouts"])
    policy = SearchedPolicy(tape, weights, manifest["shape"], interface, observations, rollouts)
    return policy, SampledValues(policy)
