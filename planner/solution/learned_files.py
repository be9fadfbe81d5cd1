"""The file in which a solution folder holds a learned policy, with the model that it looks into."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from planner.diagrams.flat_model import StoredModel
from planner.solution.expanded import ExpandedStates
from planner.solution.learned import (
    Choice,
    LearnedPolicy,
    LearnedStages,
    LearnedTerms,
    LearnedValues,
    Rollouts,
)
from planner.solution.neural import NeuralNetwork


def write_learned(terms: LearnedTerms, path: Path) -> dict[str, Any]:
    """Gives the keys that it adds to the manifest."""
    layers, unit = terms.network or ([], None)
    arrays = terms.model._asdict() | {f"layer_{k}": layer for k, layer in enumerate(layers)}
    arrays |= terms.expanded.arrays() if terms.expanded else {}
    np.savez(path, weights=terms.weights, offsets=terms.offsets, **arrays)
    figures: dict[str, Any] = {"choice": terms.choice.value}
    figures |= {"layers": len(layers), "unit": unit, "rollouts": terms.rollouts}
    return {"scopes": terms.scopes, "knots": terms.knots, **figures}


def read_learned(
    path: Path, manifest: Mapping[str, Any], summary: Mapping[str, Any]
) -> tuple[LearnedPolicy, LearnedValues]:
    with np.load(path, allow_pickle=False) as arrays:
        layers = [arrays[f"layer_{k}"] for k in range(manifest["layers"])]
        terms = LearnedTerms(
            StoredModel(*[arrays[name] for name in StoredModel._fields]),
            *(len(manifest["variables"]), summary["discount"]),
            *(manifest["scopes"], manifest["knots"], arrays["weights"], arrays["offsets"]),
            Choice(manifest["choice"]),
            NeuralNetwork(layers, manifest["unit"]) if layers else None,
            manifest["rollouts"] and Rollouts(*manifest["rollouts"]),
            ExpandedStates.of(arrays, summary["horizon"]) if "expanded_keys" in arrays else None,
        )
    stages = LearnedStages(terms, summary["horizon"])
    return LearnedPolicy(stages), LearnedValues(stages)
