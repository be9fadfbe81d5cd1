"""Draw a policy or a value diagram."""

from collections import defaultdict

from planner.diagrams.algebra import Diagram
from planner.diagrams.stored import StoredDiagram
from planner.diagrams.xadd.piecewise import Piecewise
from planner.render.dot import Dot
from planner.render.outcomes import lottery_lines
from planner.render.styles import AddStyle, DiagramStyle, XaddStyle
from planner.solution.solution import Solution

MOST_NODES_DRAWN_WHOLE = 120
_MOST_NODES_WHEN_CUT = 40


def diagram_of(solution: Solution, what: str, steps_to_go: int | None = None) -> Diagram:
    return (solution.policy if what == "policy" else solution.values).diagram(steps_to_go)


def to_dot(
    solution: Solution, what: str, steps_to_go: int | None = None, depth: int | None = None
) -> str:
    """The diagram as DOT. `depth` cuts it after that many tests; a large one is cut anyway."""
    diagram = diagram_of(solution, what, steps_to_go)
    styles: list[DiagramStyle]
    if isinstance(diagram, StoredDiagram):
        styles = [AddStyle(solution, what, diagram)]
    else:
        styles = [XaddStyle(solution, what, diagram, i) for i in range(len(diagram.parts))]
    dot = Dot(fontsize="10", ranksep="0.35", nodesep="0.25")
    captions = [
        _draw(dot, style, f"p{i}_" * (i > 0), depth, what == "policy")
        for i, style in enumerate(styles)
    ]
    captions.append(
        ["for the reachable states"] if solution.policy.solved_states(steps_to_go) else []
    )
    captions.append([f"but {line}" for line in lottery_lines(solution) if what == "policy"])
    if lines := list(dict.fromkeys(line for caption in captions for line in caption)):
        dot.add("graph", label="\n".join(["", *lines]))
    return dot.text()


def _layers(diagram: StoredDiagram | Piecewise, depth: int | None) -> list[list[int]]:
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


def _draw(
    dot: Dot, style: DiagramStyle, prefix: str, depth: int | None, colours_edges: bool
) -> list[str]:
    """Add one diagram to the drawing, and give the lines that it adds to the caption."""

    def name(reference: int) -> str:
        return f"{prefix}n{reference}" if reference >= 0 else f"{prefix}leaf{~reference}"

    *inner, last = _layers(style.diagram, depth)
    tests = [node for layer in inner for node in layer if node >= 0]
    leaves = style.leaves([leaf for layer in (*inner, last) for leaf in layer if leaf < 0])
    rows, has_dashes = defaultdict(list), False
    for node in tests:
        label, row = style.test(node)
        dot.add(name(node), label=label)
        rows[row].append(name(node))
        for child, attributes in style.edges(node):
            has_dashes |= "style" in attributes
            if colours_edges and child < 0:  # a colour lets the eye follow a long edge
                attributes = attributes | {"color": _darker(leaves[child][1]), "penwidth": "1.4"}
            dot.add(f"{name(node)} -> {name(child)}", **attributes)
    for leaf, (label, colour) in leaves.items():
        dot.add(name(leaf), label=label, shape="box", style="rounded,filled", fillcolor=colour)
    cuts = [node for node in last if node >= 0]
    for node in cuts:
        dot.add(name(node), label=style.cut(node), shape="box", style="dotted")
    if style.root_label:
        dot.add("root", label="value", shape="plaintext")
        dot.add(f"root -> {name(style.diagram.root)}", label=f" {style.root_label} ")
    for names in rows.values():
        dot.side_by_side(names)
    shown = f"cut at depth {len(inner)}: {len(tests) + len(leaves)} of {style.diagram.size:,} nodes shown"
    return ["solid: true, dashed: false"] * has_dashes + style.legend + [shown] * bool(cuts)


def _darker(colour: str) -> str:
    return "#" + bytes(round(0.78 * part) for part in bytes.fromhex(colour[1:])).hex()
