"""A policy or a value function as text: one line for each case, or one row for each state."""

import math
from collections.abc import Iterator, Sequence
from functools import cache
from itertools import repeat
from typing import Any

import numpy as np
from numpy.typing import NDArray

from planner.diagrams.stored import StoredDiagram
from planner.formats.closed_forms import closed_form
from planner.formats.columns import own_names
from planner.formats.csv_files import csv_text
from planner.formats.labels import NO_ACTION_LABEL, condition, lottery_label, refuse_too_many
from planner.render.drawing import diagram_of
from planner.render.outcomes import lottery_lines, outcome_labels
from planner.runtime.errors import InputError
from planner.solution.solution import Solution


def to_cases(solution: Solution, what: str, steps_to_go: int | None) -> str:
    """The policy or the value as lines of the form `if CONDITION: RESULT`."""
    diagram = diagram_of(solution, what, steps_to_go)
    if isinstance(diagram, StoredDiagram):
        is_partial = bool(solution.policy.solved_states(steps_to_go))
        lines = ["# These cases hold in the reachable states."] * is_partial
        if drawn := lottery_lines(solution) * (what == "policy"):
            lines += [
                "# The action is drawn in these states, which come before the cases below.",
                *drawn,
                "",
            ]
        return "".join(f"{line}\n" for line in lines) + _paths(solution, what, diagram)
    blocks = [
        closed_form(solution.variables, part, outcome_labels(solution, what, diagram, index))
        for index, part in enumerate(diagram.parts)
    ]
    return ("\n\nplus\n\n" if what == "value" else "\n\n").join(map("\n".join, blocks)) + "\n"


def _paths(solution: Solution, what: str, diagram: StoredDiagram) -> str:
    """One line for each path of the diagram. No two cases overlap."""
    paths: dict[int, int] = {}
    branches = list[list[tuple[int, float, float, str]]]()
    words = cache(lambda test, *positions: condition(solution.variables[test], positions))
    singles = cache(lambda test: [words(test, x) for x in range(diagram.arities[test])])
    for node, test in enumerate(diagram.tests.tolist()):
        children = diagram.children_of(node)
        if diagram.is_affine or len(set(children)) < len(children):
            own = [(*edge, words(test, *x)) for edge, x in diagram.branches(node).items()]
            children = [target for target, _, _, _ in own]
        else:
            own = list(zip(children, repeat(0.0), repeat(1.0), singles(test)))
        branches.append(own)
        paths[node] = sum(map(paths.get, children, repeat(1)))
        refuse_too_many(paths[node], "cases" if node == diagram.root else "cases or more")
    leaves, lines = diagram.leaves.tolist(), list[str]()

    def follow(
        start: str, edges: list[tuple[int, float, float, str]], offset: float, scale: float
    ) -> None:
        for child, own_offset, own_scale, test in edges:
            below = offset + scale * own_offset
            if child >= 0:
                follow(f"{start}{test} and ", branches[child], below, scale * own_scale)
            elif what == "value":
                lines.append(f"{start}{test}: {below + leaves[~child]:.12g}\n")
            else:
                action = solution.action_name(below + leaves[~child])
                lines.append(f"{start}{test}: {action or NO_ACTION_LABEL}\n")

    root, offset, scale = diagram.root_edge
    if root < 0:
        follow("", [(root, offset, scale, "always")], 0.0, 1.0)
    else:
        follow("if ", branches[root], offset, scale)
    return "".join(lines)


def to_csv(solution: Solution, what: str, steps_to_go: int | None) -> str:
    """One row for each solved state, under a header that `query --states` reads."""
    variables = solution.variables
    if any(variable.is_real for variable in variables) or any(solution.action_parameters):
        raise InputError(
            "real values and parameters cannot all be listed; use 'planner query --states', or write a .txt file"
        )
    names, each = [variable.name for variable in variables], [steps_to_go]
    if solution.clock and steps_to_go is None and solution.stage_for(1):
        each = [*range(solution.stage_count, 0, -1)]  # each has the states of its own time
    rows: list[Sequence[Any]] = []
    for steps in each:
        rows += _rows(solution, what, steps)
        refuse_too_many(len(rows), "states or more")
    return csv_text([*names, *own_names(["action" if what == "policy" else what], names)], rows)


def _rows(solution: Solution, what: str, steps_to_go: int | None) -> Iterator[Sequence[Any]]:
    variables = solution.variables
    arities = [len(variable.domain) for variable in variables]
    asked, steps_to_go = steps_to_go, solution.stage_for(steps_to_go)
    solved = solution.policy.solved_states(steps_to_go) or StoredDiagram.constant(1)
    states = _members(solved, arities)
    if solution.clock:
        left = solution.summary["horizon"] - states[:, variables.index(solution.clock)]
        states = states[left > 0 if asked is None else left == asked]
    columns = [np.array(v.domain.values, object)[states[:, i]] for i, v in enumerate(variables)]
    results: Sequence[Any]
    if what == "policy":
        results = [action or "" for action, _ in solution.decisions(states, steps_to_go)]
        if lottery_lines(solution):
            drawn = map(lottery_label, map(solution.lottery, states.tolist()))
            results = [label or action for label, action in zip(drawn, results, strict=True)]
    else:
        results = solution.values.at(states, steps_to_go)
    return zip(*columns, results, strict=True)


def _members(states: StoredDiagram, arities: list[int]) -> NDArray[np.int64]:
    """All states of a set, in order. Each path is filled up with the variables that it leaves out."""
    rows, references = np.full((1, len(arities)), -1), np.array([states.root])
    while len(inner := np.flatnonzero(references >= 0)):
        nodes = references[inner]
        widths = np.diff(states.starts)[nodes]
        values = np.arange(widths.sum()) - np.repeat(np.cumsum(widths) - widths, widths)
        longer = np.repeat(rows[inner], widths, axis=0)
        longer[np.arange(len(longer)), np.repeat(states.tests[nodes], widths)] = values
        children = states.children[np.repeat(states.starts[nodes], widths) + values]
        is_member = (children >= 0) | (states.leaves[~np.minimum(children, -1)] != 0)
        rows = np.concatenate([rows[references < 0], longer[is_member]])
        references = np.concatenate([references[references < 0], children[is_member]])
        refuse_too_many(len(rows), "states or more")
    refuse_too_many(
        sum(math.prod(map(int, row)) for row in np.where(rows < 0, arities, 1)), "states"
    )
    for column, arity in enumerate(arities):
        is_free = rows[:, column] < 0
        filled = np.repeat(rows[is_free], arity, axis=0)
        filled[:, column] = np.arange(len(filled)) % arity
        rows = np.concatenate([rows[~is_free], filled])
    ordered: NDArray[np.int64] = rows[np.lexsort(rows.T[::-1])]
    return ordered
