"""Draw a small PSDD: a circle for each node, and under it a box for each element."""

import math

import numpy as np

from planner.psdd.distribution import Psdd
from planner.psdd.formats.circuits import PsddFile
from planner.render.dot import Dot
from planner.runtime.errors import InputError

MOST_ELEMENTS_DRAWN = 300

_NODE, _ELEMENT = "#dbe9f6", "#f6f1e4"


def _single_values(psdd: Psdd) -> dict[tuple[int, int], str]:
    """The nodes that only say which of a variable's bits is set, with that bit's name."""
    circuit, found = psdd.circuit, dict[tuple[int, int], str]()
    for bits in (bits for bits in psdd.encoding.bits.values() if len(bits) > 1):
        v = circuit.vtree.lowest_over(bits)
        if circuit.vtree.width(v) == len(bits):
            for node in np.flatnonzero(circuit.counts[v] == 1).tolist():
                for bit, value in circuit.first_model(v, node).items():
                    found |= {(v, node): psdd.encoding.bit_names[bit]} if value else {}
    return found


def to_dot(file: PsddFile, depth: int | None = None) -> str:
    """Nodes bear the ids of the file. Those more than `depth` levels down are left closed."""
    psdd, ids = file
    vtree, layers, names = psdd.circuit.vtree, psdd.circuit.layers, psdd.encoding.bit_names

    values = _single_values(psdd)

    def label(v: int, node: int) -> str:
        """A node at a leaf, or with one value of one variable, is written out. Others are named."""
        if v in vtree.children:
            return values.get((v, node), f"({ids[v][node]})")
        name, own = names[vtree.variable(v)], layers[v].span(node)
        if len(own) == 1:
            return name if layers[v].primes[own[0]] else f"¬{name}"
        return f"{name}: {math.exp(psdd.weights[v][own[1]]):.3g}"

    dot, drawn = Dot(nodesep="0.2", ranksep="0.35"), 0
    if vtree.root not in vtree.children:
        dot.add("root", label=label(vtree.root, 0), shape="box")
        return dot.text()
    waiting, seen = [(vtree.root, 0, 0)], set[tuple[int, int]]()
    for v, node, level in waiting:
        is_closed = depth is not None and level >= depth
        style = "dashed" if is_closed else "filled"
        dot.node(f"n{v}_{node}", str(ids[v][node]), "circle", _NODE, style=style, margin="0.02")
        for e in layers[v].span(node) if not is_closed else ():
            if (drawn := drawn + 1) > MOST_ELEMENTS_DRAWN:
                advice = f"; draw its top with --depth {level}" * (level > 0)
                raise InputError(
                    f"the picture would have over {MOST_ELEMENTS_DRAWN} elements{advice}"
                )
            halves = int(layers[v].primes[e]), int(layers[v].subs[e])
            below = list(zip(vtree.children[v], halves, strict=True))
            text = "  ∧  ".join(label(*each) for each in below)
            dot.node(f"e{v}_{e}", text, "box", _ELEMENT, style="filled,rounded")
            chance = f" {math.exp(psdd.weights[v][e]):.3g}" * (len(layers[v].span(node)) > 1)
            dot.add(f"n{v}_{node} -> e{v}_{e}", label=chance, arrowhead="none")
            for (child, target), style in zip(below, ("solid", "dashed"), strict=True):
                if child in vtree.children and (child, target) not in values:
                    dot.add(f"e{v}_{e} -> n{child}_{target}", style=style)
                    if (child, target) not in seen:
                        seen.add((child, target))
                        waiting.append((child, target, level + 1))
    return dot.text()
