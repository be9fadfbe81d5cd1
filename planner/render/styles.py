"""What the nodes, edges and leaves of each kind of diagram look like in a drawing."""

import colorsys
import math
from collections.abc import Hashable, Iterator, Sequence
from functools import cache
from typing import Protocol, TypeAlias

import numpy as np

from planner.diagrams.stored import Edge, StoredDiagram
from planner.diagrams.xadd.piecewise import Piecewise, PiecewiseSum
from planner.formats.formulas import Formulas
from planner.formats.labels import NO_ACTION_LABEL, digits_to_tell_apart, value_labels
from planner.model.graphs import ancestors
from planner.model.variables import Kind, Variable
from planner.render.outcomes import action_number, outcome_labels
from planner.solution.solution import Optimum, Solution

Attributes: TypeAlias = dict[str, str]

# Paul Tol's light scheme, which colour-blind readers can tell apart and black text shows well on.
_COLOURS = ["#77aadd", "#ee8866", "#eedd88", "#ffaabb", "#99ddff", "#44bb99", "#bbcc33", "#aaaa00"]
NEUTRAL = "#dddddd"


class DiagramStyle(Protocol):
    """Tells how the parts of one kind of diagram are drawn."""

    root_label: str | None  # of an edge into the root
    legend: list[str]

    @property
    def diagram(self) -> StoredDiagram | Piecewise: ...

    def test(self, node: int) -> tuple[str, Hashable]:
        """The label of a node, and a key that the nodes in one row of the drawing share."""

    def edges(self, node: int) -> Iterator[tuple[int, Attributes]]: ...

    def leaves(self, shown: Sequence[int]) -> dict[int, tuple[str, str]]:
        """The label and the colour of each of these leaves."""

    def cut(self, node: int) -> str:
        """The label that stands for all that lies below a node, where that is not drawn."""


class AddStyle:
    """Draws an ADD or an AADD."""

    def __init__(self, solution: Solution, what: str, diagram: StoredDiagram) -> None:
        self.diagram = diagram
        self.root_label = _weights(diagram.root_edge) if diagram.is_affine else None
        legend = "an edge (c, b) is worth c + b \N{MULTIPLICATION SIGN} its target"
        self.legend = [legend] * diagram.is_affine
        self._solution = solution
        self._is_policy = what == "policy"
        self._edge_style = cache(_edge_style)  # as the nodes of one variable have like edges

    def test(self, node: int) -> tuple[str, Hashable]:
        variable = self._solution.variables[self.diagram.tests[node]]
        return variable.name, variable

    def edges(self, node: int) -> Iterator[tuple[int, Attributes]]:
        variable = self._solution.variables[self.diagram.tests[node]]
        for edge, positions in self.diagram.branches(node).items():
            weights = (_weights(edge),) if self.diagram.is_affine else ()
            yield edge.target, self._edge_style(variable, tuple(positions), weights)

    def leaves(self, shown: Sequence[int]) -> dict[int, tuple[str, str]]:
        values = {leaf: float(self.diagram.leaves[~leaf]) for leaf in shown}
        if self._is_policy:
            return {leaf: (self._action(x), action_colour(int(x))) for leaf, x in values.items()}
        digits = digits_to_tell_apart(values.values())
        finite = self.diagram.leaves[np.isfinite(self.diagram.leaves)]
        low, span = (float(finite.min()), float(np.ptp(finite)) or 1) if len(finite) else (0, 1)

        def shade(x: float) -> str:
            return _colour(0.58, 0.97 - 0.3 * (x - low) / span) if math.isfinite(x) else NEUTRAL

        return {leaf: (f"{x:.{digits}g}", shade(x)) for leaf, x in values.items()}

    def cut(self, node: int) -> str:
        below = self.diagram.leaves_below(node)
        if self.diagram.is_affine:
            return f"{below[0]:g} to 1"
        if not self._is_policy:
            return f"{below[0]:.4g} to\n{below[-1]:.4g}"
        return _alternatives(list(map(self._action, below)))

    def _action(self, leaf: float) -> str:
        return self._solution.action_name(leaf) or NO_ACTION_LABEL


class XaddStyle:
    """Draws one of the parts of an XADD."""

    def __init__(self, solution: Solution, what: str, whole: PiecewiseSum, index: int) -> None:
        self.diagram = whole.parts[index]
        self.root_label: str | None = None
        self._formulas = Formulas(self.diagram, solution.variables)
        self.legend = [self._formulas.epsilon] if self._formulas.epsilon else []
        if what == "value" and len(whole.parts) > 1:
            self.legend.append("the value is the sum of these diagrams")
        self._solution = solution
        self._labels = outcome_labels(solution, what, whole, index, "\n")

    def test(self, node: int) -> tuple[str, Hashable]:
        test = self.diagram.nodes[node][0]
        return self._variable(test).name if test < 0 else str(self._formulas.inequality(test)), test

    def edges(self, node: int) -> Iterator[tuple[int, Attributes]]:
        test = self.diagram.nodes[node][0]
        for child, outcomes in self.diagram.branches(node).items():
            if test < 0:
                yield child, _edge_style(self._variable(test), outcomes, [])
            else:
                yield child, _truth(bool(outcomes[0]))

    def leaves(self, shown: Sequence[int]) -> dict[int, tuple[str, str]]:
        def colour(leaf: int) -> str:
            value, annotations = self.diagram.leaves[~leaf]
            if annotations:
                return action_colour(action_number(annotations))
            return NEUTRAL if isinstance(value, float) else _colour(0.58, 0.9)

        return {leaf: (self._labels[~leaf], colour(leaf)) for leaf in shown}

    def cut(self, node: int) -> str:
        below = ancestors([node], lambda n: self.diagram.children_of(n) if n >= 0 else ())
        leaves = [self.diagram.leaves[~reference] for reference in sorted(below) if reference < 0]
        numbers = sorted({action_number(annotations) for _, annotations in leaves if annotations})
        if numbers and not isinstance(self._solution, Optimum):
            return _alternatives(
                [self._solution.action_name(n) or NO_ACTION_LABEL for n in numbers]
            )
        return f"{len(leaves):,} formulas"

    def _variable(self, test: int) -> Variable:
        return self._solution.variables[self.diagram.finites[~test]]


def action_colour(number: int) -> str:
    """An action has one colour in all pictures. Steps of the golden ratio spread further hues."""
    if number < 0:
        return NEUTRAL
    return _COLOURS[number] if number < len(_COLOURS) else _colour(number * 0.618034 % 1, 0.78)


def _alternatives(actions: Sequence[str]) -> str:
    shown = actions if len(actions) <= 3 else [*actions[:2], f"{len(actions) - 2:,} others"]
    return " or\n".join(shown)


def _edge_style(variable: Variable, positions: Sequence[int], more: Sequence[str]) -> Attributes:
    style, lines = {}, []
    if variable.domain.kind is Kind.BOOL:
        style = _truth(bool(variable.domain.values[positions[0]]))
    else:
        labels = value_labels(variable, positions)
        lines = labels if variable.domain.kind is Kind.NAMED else [", ".join(labels)]
    label = "\n".join(f" {line} " for line in [*lines, *more])
    return style | {"label": label} if label else style


def _truth(holds: bool) -> Attributes:
    return {"style": "solid" if holds else "dashed"}


def _weights(edge: Edge) -> str:
    return f"({edge.offset:.4g}, {edge.scale:.4g})"


def _colour(hue: float, lightness: float) -> str:
    return "#" + bytes([round(255 * c) for c in colorsys.hls_to_rgb(hue, lightness, 0.65)]).hex()
