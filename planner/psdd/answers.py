"""The answers of `psdd query`, in the user's names: one set for each row of evidence."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from planner.formats.columns import own_names
from planner.formats.states import csv_text
from planner.model.variables import show
from planner.psdd.circuit import Floats
from planner.psdd.distribution import Psdd
from planner.psdd.encoding import MISSING, Encoding, Rows, is_boolean


def answers(
    psdd: Psdd, rows: Rows, event: Rows | None, marginals: bool, most_likely: bool
) -> list[dict[str, Any]]:
    """Nothing is conditional on a row of probability 0, so its answers are None."""
    logs = psdd.log_probabilities(rows)
    is_possible = logs > -np.inf
    given, known = rows[is_possible], logs[is_possible]
    columns: dict[str, Sequence[Any]] = {}

    def conditional(more: Rows) -> Floats:
        return np.minimum(np.exp(psdd.log_probabilities(more) - known), 1)

    if event is not None:
        clashes = ((event != MISSING) & (given != MISSING) & (event != given)).any(axis=1)
        columns["probability"] = np.where(
            clashes, 0, conditional(np.maximum(given, event))
        ).tolist()
    if most_likely:
        best = psdd.most_likely(given)
        columns["most_likely"] = psdd.encoding.decoded(best)
        columns["most_likely_probability"] = conditional(best).tolist()
    if marginals:
        columns["marginals"] = [
            _by_name(psdd.encoding, each) for each in psdd.marginals(given).tolist()
        ]
    places = np.cumsum(is_possible) - 1
    return [
        {"evidence_probability": min(1.0, float(np.exp(log))), "log_evidence_probability": log}
        | {key: column[place] if log > -np.inf else None for key, column in columns.items()}
        for log, place in zip(logs.tolist(), places.tolist(), strict=True)
    ]


def _by_name(encoding: Encoding, chances: list[list[float]]) -> dict[str, dict[str, float]]:
    return {
        variable.name: {
            show(value): chances[bits[0]][bool(value)]
            if is_boolean(variable)
            else chances[bits[i]][1]
            for i, value in enumerate(variable.domain.values)
        }
        for variable, bits in encoding.bits.items()
    }


def to_csv(encoding: Encoding, each: Sequence[dict[str, Any]]) -> str:
    """The completions come first, so that the file can be read as data."""
    names = [variable.name for variable in encoding.variables] * ("most_likely" in each[0])
    keys = [
        k
        for k in ("log_evidence_probability", "probability", "most_likely_probability")
        if k in each[0]
    ]
    values = [
        (variable.name, show(value))
        for variable in encoding.variables * ("marginals" in each[0])
        for value in ([True] if is_boolean(variable) else variable.domain.values)
    ]
    rows = [
        [
            *[row["most_likely"] and row["most_likely"][name] for name in names],
            *[row[key] for key in keys],
            *[row["marginals"] and row["marginals"][name][value] for name, value in values],
        ]
        for row in each
    ]
    added = [*keys, *[f"P({name}={value})" for name, value in values]]
    return csv_text([*names, *own_names(added, names)], rows)
