"""A policy or a value function as text: one line for each case, or one row for each state."""

import csv
import io
import math
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from planner.diagrams.frozen import Edge, Frozen
from planner.errors import InputError
from planner.model.variables import show
from planner.solution.labels import NO_ACTION_LABEL, condition
from planner.solution.solution import Solution
from planner.solution.states import as_text

MOST_LINES = 2**20 - 1
"""With a header, the most that a spreadsheet opens."""


def to_cases(solution: Solution, what: str, diagram: Frozen) -> str:
    """One line for each path of the diagram. No two cases overlap."""
    paths: dict[int, int] = {}
    for node in range(len(diagram.tests)):
        paths[node] = sum(paths.get(edge.target, 1) for edge in diagram.branches(node))
    refuse_too_many(paths.get(diagram.root, 1), "cases")

    def lines(path: Edge, conditions: list[str]) -> Iterator[str]:
        if path.target < 0:
            leaf = path.offset + diagram.leaves[~path.target]
            outcome = f"{leaf:.12g}" if what == "value" else solution.action_name(leaf)
            case = f"if {' and '.join(conditions)}" if conditions else "always"
            yield f"{case}: {outcome or NO_ACTION_LABEL}\n"
            return
        variable = solution.variables[diagram.tests[path.target]]
        for edge, positions in diagram.branches(path.target).items():
            longer = Edge(
                edge.target, path.offset + path.scale * edge.offset, path.scale * edge.scale
            )
            yield from lines(longer, [*conditions, condition(variable, positions)])

    return "".join(lines(diagram.root_edge, []))


def to_csv(solution: Solution, what: str, steps_to_go: int | None) -> str:
    """One row for each state, under a header that `query --states` reads."""
    variables = solution.variables
    if any(variable.is_real for variable in variables) or any(solution.controls):
        raise InputError(
            "real values cannot all be listed; use 'planner query --states', or write a .txt file"
        )
    arities = [len(variable.domain) for variable in variables]
    count = math.prod(arities)
    refuse_too_many(count, "states")
    strides = count // np.cumprod(arities)
    states = np.arange(count)[:, None] // strides % arities
    columns = [
        np.array(
            [as_text(v) if isinstance(v, str) else show(v) for v in variable.domain.values], object
        )[states[:, i]]
        for i, variable in enumerate(variables)
    ]
    results: Sequence[Any]
    if what == "policy":
        results = [as_text(action or "") for action, _ in solution.decisions(states, steps_to_go)]
    else:
        results = solution.values(states, steps_to_go)
    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    writer.writerow([*[as_text(v.name) for v in variables], "action" if what == "policy" else what])
    writer.writerows(zip(*columns, results, strict=True))
    return text.getvalue()


def refuse_too_many(count: int, what: str) -> None:
    if count > MOST_LINES:
        raise InputError(
            f"there are {count:,} {what}, and at most {MOST_LINES:,} can be listed; "
            "draw the diagram, or ask for some states with 'planner query --states'"
        )
