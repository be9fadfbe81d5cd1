"""Plot time, nodes and true error against size for ADD, AADD, APRICODD and MADCAP.

This is the experiment of Sanner, Uther and Delgado (2010), with 10% for each backup.

python scripts/compare_approximations.py docs/images/approximations.png
"""

import itertools
import math
import sys

import matplotlib.pyplot as plt
import numpy as np

import planner

HORIZON, TIME_LIMIT, MOST_STATES = 40, 5, 2**18
FAMILIES = {
    "SysAdmin ring": ("sysadmin", "n", [4, 6, 8, 10, 12, 14, 16, 18, 22, 26, 30], "machines"),
    "Traffic": ("traffic", "length", range(2, 11), "cells on each road"),
}
METHODS = {
    "ADD": {"backend": "add"},
    "AADD": {"backend": "aadd"},
    "APRICODD": {"approx_method": "apricodd", "approx_step": 0.1},
    "MADCAP": {"approx_method": "madcap", "approx_step": 0.1},
}
MEASURES = ("seconds", "nodes of the value", "true error in %")


def all_values(solution: planner.Solution) -> np.ndarray:
    shape = [len(variable.domain) for variable in solution.variables]
    return solution.value_function.diagram().evaluate(np.indices(shape).reshape(len(shape), -1).T)


def measures(model: planner.Model, options: dict, optimal: np.ndarray | None) -> list[float] | None:
    solution = planner.solve(
        model, horizon=HORIZON, time_limit=TIME_LIMIT, all_states=True, **options
    )
    summary = solution.summary
    if summary["status"] != "solved":
        return None
    error = math.nan
    if optimal is not None:
        error = np.abs(all_values(solution) - optimal).max()
        assert error <= summary["error_bound"] + 1e-9
        error *= 100 / np.abs(optimal).max()
    return [summary["seconds"]["solve"], summary["value_nodes"], error]


def run_family(name: str, parameter: str, sizes: list[int]) -> dict[str, list[list[float]]]:
    """For each method, its measures at each size until it meets the time limit."""
    results: dict[str, list[list[float]]] = {method: [] for method in METHODS}
    for done, size in enumerate(sizes):
        model, optimal = planner.load(name, **{parameter: size}), None
        if model.state_count <= MOST_STATES:
            optimal = all_values(planner.solve(model, horizon=HORIZON, all_states=True))
        for method, rows in results.items():
            if len(rows) == done and (row := measures(model, METHODS[method], optimal)):
                rows.append(row)
    return results


if __name__ == "__main__":
    figure, grid = plt.subplots(len(FAMILIES), len(MEASURES), figsize=(11, 6), layout="constrained")
    for axes, (title, (name, parameter, sizes, unit)) in zip(grid, FAMILIES.items(), strict=True):
        results = run_family(name, parameter, list(sizes))
        for (column, chart), (method, rows) in itertools.product(enumerate(axes), results.items()):
            chart.plot(sizes[: len(rows)], [row[column] for row in rows], "o-", ms=3, label=method)
            scale = "linear" if column == 2 else "log"
            chart.set(title=f"{title}: {MEASURES[column]}", xlabel=unit, yscale=scale)
            chart.title.set_fontsize(10)
    grid[0, 0].legend()
    figure.savefig(sys.argv[1], dpi=90)
