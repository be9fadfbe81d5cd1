"""The local terms of a factored solution as text, as a table, or as a drawing."""

import itertools
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from planner.diagrams.factors import ActionValues, Factor, Scope, scope_of
from planner.formats.csv_files import csv_text
from planner.formats.labels import condition
from planner.model.variables import Variable
from planner.render.dot import Dot
from planner.render.drawing import MOST_NODES_DRAWN_WHOLE
from planner.render.styles import NEUTRAL, action_colour
from planner.solution.solution import Solution

_RULE = """\
# Each term is worth the number of its one case that holds in the state.
# An action is worth the sum of the shared terms and of its own. An infinite one makes it illegal.
# The value is that of the best action. The policy takes the first action within {tie:g} of that.
"""
_COST_RULE = (
    "# The model states costs, so each term is a cost, and the best action is the cheapest.\n"
)
_TERMINAL_RULE = "# Where the terminal term is 1, the value is 0 and no action is taken.\n"


class _Term(NamedTuple):
    part: str  # "terminal", "shared" or "own"
    action: str
    number: int  # among those of its part and action
    factor: Factor


def terms_to_text(solution: Solution, q: ActionValues) -> str:
    """The rule that combines the terms, and then each term with one line for each case."""
    lines = [_RULE.format(tie=q.tie), _TERMINAL_RULE * bool(q.terminal.table.any())]
    lines += [_COST_RULE] * solution.minimizes
    lines += ["# This holds in the reachable states.\n"] * bool(solution.policy.solved_states())
    for part, action, number, factor in _terms(solution, q):
        # A line that started with "terminal" would make the file pass for a model.
        lines.append(f"\nterm {number} of {action}\n" if action else f"\nterm {number}, {part}\n")
        for case, value in _cases(solution.variables, factor):
            lines.append(f"  if {case}: {value:.12g}\n" if case else f"  always: {value:.12g}\n")
    return "".join(lines)


def terms_to_csv(solution: Solution, q: ActionValues) -> str:
    """One row for each entry of each term."""
    rows = (
        (part, action, number, case or "always", value)
        for part, action, number, factor in _terms(solution, q)
        for case, value in _cases(solution.variables, factor)
    )
    return csv_text(["part", "action", "term", "condition", "value"], rows)


def terms_to_dot(solution: Solution, q: ActionValues, depth: int | None) -> str:
    """A factor graph, with a box for each shared term and one for the terms of each action.

    With `depth`, it has only the boxes that read one of the first so many variables.
    """
    boxes = [(scope_of([f]), _range_of(_shown(solution, f)), NEUTRAL) for f in q.shared]
    boxes += [(q.terminal.scope, "terminal", NEUTRAL)] * bool(q.terminal.table.any())
    for number, (name, own) in enumerate(zip(solution.actions, q.own, strict=False)):
        boxes.append((scope_of(own), name, action_colour(number)))
    boxes.sort(key=lambda box: box[0])
    count = _how_many_drawn([scope for scope, _, _ in boxes], depth)
    dot = Dot(fontsize="10", rankdir="LR", ranksep="0.9", nodesep="0.12")
    for variable in sorted({v for scope, _, _ in boxes[:count] for v in scope}):
        dot.add(f"v{variable}", label=solution.variables[variable].name)
    for number, (scope, label, colour) in enumerate(boxes[:count]):
        dot.node(f"t{number}", label, "box", colour, style="rounded,filled")
        for variable in scope:  # this puts the variables between the two kinds of box
            ends = f"t{number} -> v{variable}" if colour == NEUTRAL else f"v{variable} -> t{number}"
            dot.add(ends, dir="none")
    caption = [
        "an action is worth the sum of the shared terms (grey) and of its own (coloured)",
        "a line joins a term to each variable that it reads",
        *[f"{count} of {len(boxes):,} boxes shown"] * (count < len(boxes)),
    ]
    dot.add("graph", label="\n".join(["", *caption]))
    return dot.text()


def _how_many_drawn(scopes: Sequence[Scope], depth: int | None) -> int:
    """The scopes are sorted, so those that read the first variables come first."""
    if depth is not None:
        return sum(not scope or scope[0] < depth for scope in scopes)
    variables = set[int]()
    for count, scope in enumerate(scopes):
        variables.update(scope)
        if count and count + len(variables) >= MOST_NODES_DRAWN_WHOLE:
            return count
    return len(scopes)


def _range_of(factor: Factor) -> str:
    low, high = factor.table.min(), factor.table.max()
    return f"{low:.4g}" if low == high else f"{low:.4g} to {high:.4g}"


def _terms(solution: Solution, q: ActionValues) -> Iterator[_Term]:
    sums = [("terminal", "", [q.terminal] * bool(q.terminal.table.any())), ("shared", "", q.shared)]
    # An action with no terms of its own is listed too, as the order of actions breaks ties.
    for name, own in zip(solution.actions, q.own, strict=False):
        sums.append(("own", name, own or [Factor.constant(0)]))
    for part, action, factors in sums:
        for number, factor in enumerate(factors, start=1):
            yield _Term(
                part, action, number, factor if part == "terminal" else _shown(solution, factor)
            )


def _shown(solution: Solution, factor: Factor) -> Factor:
    return Factor(factor.scope, 0 - factor.table) if solution.minimizes else factor


def _cases(variables: Sequence[Variable], factor: Factor) -> Iterator[tuple[str, float]]:
    """The condition and the value of each entry. A constant's condition is empty."""
    tests = [
        [condition(variables[v], [position]) for position in range(len(variables[v].domain))]
        for v in factor.scope
    ]
    conditions = map(" and ".join, itertools.product(*tests))
    return zip(conditions, (factor.table.ravel() + 0.0).tolist(), strict=True)
