"""The file in which a solution folder holds a learned policy, with the model that it looks into."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from planner.diagrams.flat_model import StoredModel
from planner.solution.learned import (
    Choice,
    LearnedPolicy,
    LearnedStages,
    LearnedTerms,
    LearnedValues,
)


def write_learned(terms: LearnedTerms, path: Path) -> dict[str, Any]:
    """Gives the keys that it adds to the manifest."""
    np.savez(path, weights=terms.weights, offsets=terms.offsets, **terms.model._asdict())
    figures = {"choice": terms.choice.value, "patterns": terms.pattern_count}
    return {"scopes": terms.scopes, "knots": terms.knots, **figures}


def read_learned(
    path: Path, manifest: Mapping[str, Any], summary: Mapping[str, Any]
) -> tuple[LearnedPolicy, LearnedValues]:
    with np.load(path, allow_pickle=False) as arrays:
        terms = LearnedTerms(
            StoredModel(*[arrays[name] for name in StoredModel._fields]),
            *(len(manifest["variables"]), summary["discount"]),
            *(manifest["scopes"], manifest["knots"], arrays["weights"], arrays["offsets"]),
            *(Choice(manifest["choice"]), manifest["patterns"]),
        )
    stages = LearnedStages(terms, summary["horizon"])
    return LearnedPolicy(stages), LearnedValues(stages)
