"""The answers of `psdd query`, in the user's names: one set for each row of evidence."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from planner.formats.columns import own_names
from planner.formats.csv_files import csv_text
from planner.model.variables import show
from planner.psdd.circuit import Floats
from planner.psdd.distribution import Psdd
from planner.psdd.encoding import MISSING, Encoding, Rows, is_boolean


def answers(
    psdd: Psdd, rows: Rows, event: Rows | None, marginals: bool, most_likely: bool
) -> list[dict[str, Any]]:
    """The answers given each row. Those for a row of probability 0 are None."""
    logs = np.zeros(len(rows)) if (rows == MISSING).all() else psdd.log_probabilities(rows)
    is_possible = logs > -np.inf
    given, known = rows[is_possible], logs[is_possible]
    columns: dict[str, Sequence[Any]] = {}

    def conditional(more: Rows) -> Floats:
        return np.minimum(np.exp(psdd.log_probabilities(more) - known), 1)

    if event is not None:
        clashes = ((event != MISSING) & (given != MISSING) & (event != given)).any(axis=1)
        chances = conditional(np.maximum(given, event))
        columns["probability"] = np.where(clashes, 0, chances).tolist()
    if most_likely:
        best = psdd.most_likely(given)
        columns["most_likely"] = psdd.encoding.decoded(best)
        columns["most_likely_probability"] = conditional(best).tolist()
    if marginals:
        tables = psdd.marginals(given).tolist()
        columns["marginals"] = [_by_name(psdd.encoding, each) for each in tables]
    places = np.cumsum(is_possible) - 1
    return [
        {"evidence_probability": min(1.0, float(np.exp(log))), "log_evidence_probability": log}
        | {key: column[place] if log > -np.inf else None for key, column in columns.items()}
        for log, place in zip(logs.tolist(), places.tolist(), strict=True)
    ]


def _by_name(encoding: Encoding, chances: list[list[float]]) -> dict[str, dict[str, float]]:
    named = {}
    for variable, bits in encoding.bits.items():
        values = variable.domain.values
        if is_boolean(variable):
            named[variable.name] = {show(x): chances[bits[0]][bool(x)] for x in values}
        else:
            named[variable.name] = {show(x): chances[bits[i]][1] for i, x in enumerate(values)}
    return named


def to_csv(encoding: Encoding, each: Sequence[dict[str, Any]]) -> str:
    """The answers as CSV. The completions come first, so that the file can be read as data."""
    names = [variable.name for variable in encoding.variables] * ("most_likely" in each[0])
    numbers = "log_evidence_probability", "probability", "most_likely_probability"
    keys = [key for key in numbers if key in each[0]]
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
