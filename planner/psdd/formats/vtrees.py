"""Read and write .vtree files."""

from typing import NamedTuple

from planner.psdd.encoding import check_width
from planner.psdd.formats.lines import first_word, lines
from planner.psdd.vtree import Shape, Vtree
from planner.runtime.errors import InputError, Source


class VtreeFile(NamedTuple):
    vtree: Vtree
    nodes: dict[int, int]  # by the file's own id
    source: Source


def read_vtree(source: Source) -> VtreeFile:
    if first_word(source) != "vtree":
        raise InputError(f"{source.name} is no vtree, which starts with the line: vtree COUNT")
    header, *body = lines(source)
    shapes: dict[int, Shape] = {}  # of the nodes that have no parent yet
    rightmost: dict[int, int] = {}  # each node's last variable
    beside: dict[int, tuple[int, int]] = {}  # a variable, and how far to its right the node is
    variables, width = set[int](), sum(line.kind == "L" for line in body)
    check_width(width)
    for line in body:
        shape: Shape
        if line.kind == "L":
            number, variable = line.fields("ID", "VARIABLE")
            if not 1 <= variable <= width or variable in variables:
                raise InputError(f"each variable from 1 to {width} must have one leaf", line.at)
            variables.add(variable)
            shape, last, place = variable - 1, variable - 1, (variable - 1, 0)
        elif line.kind == "I":
            number, left, right = line.fields("ID", "LEFT", "RIGHT")
            if left == right or not {left, right} <= shapes.keys():
                raise InputError("the children must stand above, and have no other parent", line.at)
            shape = shapes.pop(left), shapes.pop(right)
            last, place = rightmost[right], (rightmost[left], 1)
        else:
            raise InputError(
                f"a line of a vtree starts with L or I, not '{line.words[0]}'", line.at
            )
        if number in beside:
            raise InputError(f"there is a node {number} already", line.at)
        shapes[number], rightmost[number], beside[number] = shape, last, place
    if len(shapes) != 1:
        raise InputError(f"the nodes form {len(shapes)} trees, not one", header.at)
    vtree = Vtree(*shapes.values())
    return VtreeFile(vtree, {n: vtree.leaves[x] + step for n, (x, step) in beside.items()}, source)


def vtree_text(vtree: Vtree) -> str:
    nodes = [
        "I {} {} {}".format(v, *vtree.children[v])
        if v in vtree.children
        else f"L {v} {vtree.variable(v) + 1}"
        for v in vtree.upwards
    ]
    return "\n".join([f"vtree {len(vtree)}", *nodes, ""])
