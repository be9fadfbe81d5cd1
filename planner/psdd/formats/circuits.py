"""Read .sdd files, and read and write .psdd files. The root is the last line."""

import math
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import chain, cycle
from typing import NamedTuple

import numpy as np

from planner.psdd.circuit import Circuit, Layer, starts_of, unfolded
from planner.psdd.distribution import Psdd
from planner.psdd.formats.lines import Line, headed_lines, names_text, read_names
from planner.psdd.formats.vtrees import VtreeFile
from planner.psdd.overlap import overlapping_node
from planner.runtime.errors import InputError, Source

_SUM_TOLERANCE = 1e-4  # some programs write six digits
_TRUE, _FALSE = -1, -2
_OTHER_VTREE = "is this the circuit's vtree?"
_Node = tuple[Line, int, int, list[tuple[int, int]]]  # its line, id, vtree node and elements


class PsddFile(NamedTuple):
    """A PSDD, with the ids that its file gives to the nodes."""

    psdd: Psdd
    ids: Sequence[Sequence[int]]  # by layer, the file's id of each node


def _place(line: Line, vtree: VtreeFile, number: int, literal: int | None = None) -> int:
    """The vtree node with this id. It must be the literal's leaf or, without one, an inner node."""
    v, tree = vtree.nodes.get(number), vtree.vtree
    fits = v in tree.children if literal is None else tree.leaves.get(abs(literal) - 1) == v
    if v is None or not fits:
        wanted = "an inner node" if literal is None else f"the leaf of variable {abs(literal)}"
        raise line.error(f"node {number} of {vtree.source.name} is not {wanted}; {_OTHER_VTREE}")
    return v


def _nodes(source: Source, vtree: VtreeFile, kind: str) -> Iterator[_Node]:
    """The nodes of a .sdd or .psdd file, each after its children."""
    header, *body = headed_lines(source, kind, f".{kind} file")
    if not body:
        raise header.error("the file has no node")
    element = ("PRIME", "SUB") if kind == "sdd" else ("PRIME", "SUB", "LOG")
    known, size = set[int](), len(element)
    for line in body:
        words, v, pairs = line.words, -1, list[tuple[int, int]]()
        if line.kind == "L":
            number, place, literal = line.fields("ID", "VTREE", "LITERAL")
            v, pairs = _place(line, vtree, place, literal), [(int(literal > 0), 0)]
        elif line.kind == "D":
            if len(words) < 4 + size or len(words) != 4 + size * line.integers(words[3:4])[0]:
                raise line.error(f"expected: D ID VTREE COUNT, and COUNT times {' '.join(element)}")
            number, place = line.integers(words[1:3])
            primes, subs = line.integers(words[4::size]), line.integers(words[5::size])
            v, pairs = _place(line, vtree, place), list(zip(primes, subs, strict=True))
            for child in (child for child in primes + subs if child not in known):
                raise line.error(f"node {child} does not stand above")
        elif kind == "sdd" and line.kind in ("T", "F"):
            (number,) = line.fields("ID")
        elif line.kind == "T":
            if len(words) not in (5, 6):
                raise line.error("expected: T ID VTREE VARIABLE LOG")
            number, place, variable = line.integers(words[1:4])
            v, pairs = _place(line, vtree, place, variable), [(0, 0), (1, 0)]
        else:
            letters = "F, T, L or D" if kind == "sdd" else "L, T or D"
            raise line.error(f"a node's line starts with {letters}, not '{words[0]}'")
        if number in known:
            raise line.error(f"there is a node {number} already")
        known.add(number)
        yield line, number, v, pairs


def read_sdd(source: Source, vtree: VtreeFile, is_trusted: bool = False) -> Circuit:
    """Read an SDD as a circuit, which also has nodes for the variables that the SDD skips."""
    tree, states = vtree.vtree, dict[int, int]()
    places, contents = list[int](), list[list[tuple[int, int]]]()  # by state
    for line, number, v, pairs in _nodes(source, vtree, "sdd"):
        if line.kind == "D":
            for each, child in zip(chain(*pairs), cycle(tree.children[v])):
                if states[each] >= 0 and not tree.holds(child, places[states[each]]):
                    raise line.error(f"node {each} is on the wrong side; {_OTHER_VTREE}")
            pairs = [(states[prime], states[sub]) for prime, sub in pairs]
        state = states[number] = {"T": _TRUE, "F": _FALSE}.get(line.kind, len(places))
        places.append(v)
        contents.append(pairs)

    def elements(v: int, state: int) -> list[tuple[int, int]]:
        if state < 0:
            return [(_TRUE, _TRUE)] * (state == _TRUE)
        if places[state] == v:
            return [pair for pair in contents[state] if _FALSE not in pair]
        return [(state, _TRUE) if places[state] < v else (_TRUE, state)]

    def values(_: int, state: int) -> list[int]:
        return [contents[state][0][0]] if state >= 0 else [0, 1] * (state == _TRUE)

    circuit = unfolded(tree, state, elements, values)
    if not is_trusted and overlapping_node(circuit):
        raise InputError(f"{source.name} is no SDD: two elements of one node can hold together")
    return circuit


def read_psdd(source: Source, vtree: VtreeFile) -> PsddFile:
    tree = vtree.vtree
    places: dict[int, tuple[int, int]] = {}  # by id, the layer and the number in it
    nodes: list[list[list[tuple[int, int]]]] = [[] for _ in range(len(tree))]
    logs: list[list[float]] = [[] for _ in range(len(tree))]
    origins: list[list[Line]] = [[] for _ in range(len(tree))]
    for line, number, v, pairs in _nodes(source, vtree, "psdd"):
        own = _logs(line)
        if line.kind == "D":
            for each, child in zip(chain(*pairs), cycle(tree.children[v])):
                if places[each][0] != child:
                    cause = f"node {each} is not at the child of this vtree node"
                    raise line.error(f"{cause}; {_OTHER_VTREE}")
            pairs = [(places[prime][1], places[sub][1]) for prime, sub in pairs]
        if abs((total := math.fsum(map(math.exp, own))) - 1) > _SUM_TOLERANCE:
            raise line.error(f"the probabilities sum to {total:.6g}, not 1")
        places[number] = v, len(nodes[v])
        nodes[v].append(pairs)
        logs[v] += [each - math.log(total) for each in own]
        origins[v].append(line)
    if v != tree.root or len(nodes[v]) > 1:
        cause = "the last node must be the only one at the vtree's root; is the file cut short?"
        raise line.error(cause)
    circuit = Circuit(tree, list(map(Layer.of, nodes)))
    if found := overlapping_node(circuit):
        raise origins[found[0]][found[1]].error("two elements of this node can hold together")
    psdd = Psdd(read_names(source, len(tree.order)), circuit, list(map(np.array, logs)))
    return PsddFile(psdd, [[int(line.words[1]) for line in own] for own in origins])


def _logs(line: Line) -> list[float]:
    """The logarithms of a node's parameters. A T line may give only that of `true`."""
    words = {"L": ["0"], "T": line.words[4:], "D": line.words[6::3]}[line.kind]
    with suppress(ValueError):
        logs = list(map(float, words))
        if line.kind == "T" and len(logs) == 1:
            logs.insert(0, math.log(-math.expm1(logs[0])) if logs[0] < 0 else -math.inf)
        if all(each <= _SUM_TOLERANCE for each in logs):
            return logs
    raise line.error("a parameter is the logarithm of a probability, so a number up to 0")


def psdd_text(psdd: Psdd) -> str:
    vtree, layers = psdd.circuit.vtree, psdd.circuit.layers
    starts = starts_of([len(layers[v]) for v in vtree.upwards]).tolist()
    firsts = dict(zip(vtree.upwards, starts, strict=False))
    result = [f"{names_text(psdd.encoding)}psdd {psdd.circuit.node_count}"]
    for v in vtree.upwards:
        logs = iter(psdd.weights[v].tolist())
        for number, pairs in enumerate(layers[v].pairs(), firsts[v]):
            own = [(prime, sub, next(logs)) for prime, sub in pairs]
            if v in vtree.children:
                left, right = (firsts[child] for child in vtree.children[v])
                elements = " ".join(f"{left + p} {right + s} {log!r}" for p, s, log in own)
                result.append(f"D {number} {v} {len(own)} {elements}")
            elif len(own) == 1:
                result.append(f"L {number} {v} {'' if own[0][0] else '-'}{vtree.variable(v) + 1}")
            else:
                result.append(f"T {number} {v} {vtree.variable(v) + 1} {max(own)[2]!r}")
    return "\n".join([*result, ""])
