"""Draw a policy or a value diagram."""

import colorsys
from collections import defaultdict

import numpy as np

from planner.diagrams.frozen import Edge, Frozen
from planner.errors import listing
from planner.model.variables import Kind
from planner.solution.dot import Dot
from planner.solution.labels import NO_ACTION_LABEL, digits_to_tell_apart, value_labels
from planner.solution.solution import Solution

MOST_NODES_DRAWN_WHOLE = 120
_MOST_NODES_WHEN_CUT = 40

# Paul Tol's light scheme, which colour-blind readers can tell apart and black text shows well on.
_COLOURS = ["#77aadd", "#ee8866", "#eedd88", "#ffaabb", "#99ddff", "#44bb99", "#bbcc33", "#aaaa00"]
_NEUTRAL = "#dddddd"


def diagram_of(solution: Solution, what: str, steps_to_go: int | None = None) -> Frozen:
    if what == "policy":
        return solution.stage(steps_to_go).policy
    return solution.value_diagram(steps_to_go)


def to_dot(
    solution: Solution, what: str, steps_to_go: int | None = None, depth: int | None = None
) -> str:
    """The diagram as DOT. `depth` cuts it after that many tests; a large one is cut anyway."""
    return _Drawing(solution, what, diagram_of(solution, what, steps_to_go), depth).text()


def _layers(diagram: Frozen, depth: int | None) -> list[list[int]]:
    """References by their distance from the root. The nodes of the last layer are not drawn."""
    whole = depth is None and diagram.size <= MOST_NODES_DRAWN_WHOLE
    layers, seen = [[diagram.root]], {diagram.root}
    while depth is None or len(layers) <= depth:
        children = [
            child for node in layers[-1] if node >= 0 for child in diagram.children_of(node)
        ]
        new = [child for child in dict.fromkeys(children) if child not in seen]
        too_many = depth is None and not whole and len(seen) + len(new) > _MOST_NODES_WHEN_CUT
        if not children or (too_many and len(layers) > 1):
            break
        layers.append(new)
        seen.update(new)
    return layers


class _Drawing:
    def __init__(self, solution: Solution, what: str, diagram: Frozen, depth: int | None) -> None:
        self._solution = solution
        self._is_policy = what == "policy"
        self._diagram = diagram
        *inner, last = _layers(diagram, depth)
        self._depth = len(inner)
        self._tests = [node for layer in inner for node in layer if node >= 0]
        self._leaves = [leaf for layer in (*inner, last) for leaf in layer if leaf < 0]
        self._cuts = [node for node in last if node >= 0]
        self._digits = digits_to_tell_apart(diagram.leaves[~leaf] for leaf in self._leaves)
        self._dot = Dot(label=self._caption(), fontsize="10", ranksep="0.35", nodesep="0.25")

    def text(self) -> str:
        rows = defaultdict(list)
        for node in self._tests:
            self._draw_test(node)
            rows[self._diagram.tests[node]].append(_id(node))
        for leaf in self._leaves:
            label, colour = self._leaf_style(self._diagram.leaves[~leaf])
            self._dot.add(
                _id(leaf), label=label, shape="box", style="rounded,filled", fillcolor=colour
            )
        for node in self._cuts:
            self._dot.add(_id(node), label=self._cut_label(node), shape="box", style="dotted")
        if self._diagram.is_affine:
            root = self._diagram.root_edge
            self._dot.add("root", label="value", shape="plaintext")
            self._dot.add(f"root -> {_id(root.target)}", label=f" {_weights(root)} ")
        for row in rows.values():
            self._dot.side_by_side(row)
        return self._dot.text()

    def _caption(self) -> str:
        variables = [self._solution.variables[self._diagram.tests[node]] for node in self._tests]
        lines = []
        if any(variable.domain.kind is Kind.BOOL for variable in variables):
            lines.append("solid: true, dashed: false")
        if self._diagram.is_affine:
            lines.append("an edge (c, b) is worth c + b \N{MULTIPLICATION SIGN} its target")
        if self._cuts:
            shown = len(self._tests) + len(self._leaves)
            lines.append(
                f"cut at depth {self._depth}: {shown} of {self._diagram.size:,} nodes shown"
            )
        return "\n" * bool(lines) + "\n".join(lines)

    def _draw_test(self, node: int) -> None:
        variable = self._solution.variables[self._diagram.tests[node]]
        self._dot.add(_id(node), label=variable.name)
        for edge, positions in self._diagram.branches(node).items():
            child, style, lines = edge.target, {}, []
            if variable.domain.kind is Kind.BOOL:
                style["style"] = "solid" if variable.domain.values[positions[0]] else "dashed"
            else:
                labels = value_labels(variable, positions)
                lines = labels if variable.domain.kind is Kind.NAMED else [", ".join(labels)]
            if self._diagram.is_affine:
                lines = [*lines, _weights(edge)]
            if lines:
                style["label"] = "\n".join(f" {line} " for line in lines)
            if self._is_policy and child < 0:  # a colour lets the eye follow a long edge
                colour = self._leaf_style(self._diagram.leaves[~child])[1]
                style |= {"color": _darker(colour), "penwidth": "1.4"}
            self._dot.add(f"{_id(node)} -> {_id(child)}", **style)

    def _leaf_style(self, leaf: float) -> tuple[str, str]:
        if self._is_policy:
            name = self._solution.action_name(leaf)
            return (
                (NO_ACTION_LABEL, _NEUTRAL) if name is None else (name, _action_colour(int(leaf)))
            )
        if not np.isfinite(leaf):
            return str(leaf), _NEUTRAL
        finite = self._diagram.leaves[np.isfinite(self._diagram.leaves)]
        share = (leaf - finite.min()) / (np.ptp(finite) or 1)
        return f"{leaf:.{self._digits}g}", _colour(0.58, 0.97 - 0.3 * share)

    def _cut_label(self, node: int) -> str:
        """What lies below a node that is not drawn."""
        below = self._diagram.leaves_below(node)
        if self._diagram.is_affine:
            return f"{below[0]:g} to 1"
        if not self._is_policy:
            return f"{below[0]:.4g} to\n{below[-1]:.4g}"
        if len(below) > 3:
            return f"{len(below)} actions"
        return listing(self._leaf_style(leaf)[0] for leaf in below).replace(", ", " or\n")


def _weights(edge: Edge) -> str:
    return f"({edge.offset:.4g}, {edge.scale:.4g})"


def _id(reference: int) -> str:
    return f"n{reference}" if reference >= 0 else f"leaf{~reference}"


def _action_colour(number: int) -> str:
    """An action has one colour in all drawings. Steps of the golden ratio spread further hues."""
    return _COLOURS[number] if number < len(_COLOURS) else _colour(number * 0.618034 % 1, 0.78)


def _colour(hue: float, lightness: float) -> str:
    return "#" + "".join(f"{round(255 * c):02x}" for c in colorsys.hls_to_rgb(hue, lightness, 0.65))


def _darker(colour: str) -> str:
    return "#" + bytes(round(0.78 * part) for part in bytes.fromhex(colour[1:])).hex()
