"""Read and write .vtree files."""

from typing import NamedTuple

from planner.psdd.encoding import check_width
from planner.psdd.formats.lines import Lines
from planner.psdd.vtree import Shape, Vtree
from planner.runtime.errors import Source


class VtreeFile(NamedTuple):
    """A vtree, with the ids that its file gives to the nodes."""

    vtree: Vtree
    nodes: dict[int, int]  # by the file's own id
    source: Source


def read_vtree(source: Source) -> VtreeFile:
    lines = Lines(source, "vtree", "vtree")
    shapes: dict[int, Shape] = {}  # of the nodes that have no parent yet
    rightmost: dict[int, int] = {}  # each node's last variable
    beside: dict[int, tuple[int, int]] = {}  # a variable, and how far to its right the node is
    kinds = [line[0].upper() for line in lines.body]
    variables, width = set[int](), kinds.count("L")
    check_width(width)
    for kind, line in zip(kinds, lines.body, strict=True):
        shape: Shape
        if kind == "L":
            number, variable = lines.fields(line, "ID", "VARIABLE")
            if not 1 <= variable <= width or variable in variables:
                raise lines.error(line, f"each variable from 1 to {width} must have one leaf")
            variables.add(variable)
            shape, last, place = variable - 1, variable - 1, (variable - 1, 0)
        elif kind == "I":
            number, left, right = lines.fields(line, "ID", "LEFT", "RIGHT")
            if left == right or left not in shapes or right not in shapes:
                raise lines.error(line, "the children must stand above, and have no other parent")
            shape = shapes.pop(left), shapes.pop(right)
            last, place = rightmost[right], (rightmost[left], 1)
        else:
            raise lines.error(line, f"a line of a vtree starts with L or I, not '{line[0]}'")
        if number in beside:
            raise lines.error(line, f"there is a node {number} already")
        shapes[number], rightmost[number], beside[number] = shape, last, place
    if len(shapes) != 1:
        raise lines.error(lines.header, f"the nodes form {len(shapes)} trees, not one")
    vtree = Vtree(*shapes.values())
    return VtreeFile(vtree, {n: vtree.leaves[x] + step for n, (x, step) in beside.items()}, source)


def vtree_text(vtree: Vtree) -> str:
    lines = [f"vtree {len(vtree)}"]
    for v in vtree.upwards:
        pair = vtree.children.get(v)
        lines.append(f"I {v} {pair[0]} {pair[1]}" if pair else f"L {v} {vtree.variable(v) + 1}")
    return "\n".join([*lines, ""])
