"""Read .sdd files, and read and write .psdd files. The root is the last line."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from planner.psdd.circuit import Circuit, Layer, starts_of, unfolded
from planner.psdd.distribution import Psdd
from planner.psdd.formats.lines import Line, first_word, lines, names_text, read_names
from planner.psdd.formats.vtrees import VtreeFile
from planner.psdd.overlap import overlapping_node
from planner.runtime.errors import InputError, Source

_SUM_TOLERANCE = 1e-4  # some programs write six digits
_TRUE, _FALSE = -1, -2
_OTHER_VTREE = "is this the circuit's vtree?"


class PsddFile(NamedTuple):
    psdd: Psdd
    ids: Sequence[Sequence[int]]  # by layer, the file's id of each node


def _body(source: Source, kind: str) -> list[Line]:
    if first_word(source) != kind:
        raise InputError(
            f"{source.name} is no .{kind} file, which starts with the line: {kind} COUNT"
        )
    header, *body = lines(source)
    if not body:
        raise InputError("the file has no node", header.at)
    return body


def _place(line: Line, vtree: VtreeFile, number: int, literal: int | None = None) -> int:
    """The vtree node of a decision, or of a literal."""
    v, tree = vtree.nodes.get(number), vtree.vtree
    if v is None or (
        v not in tree.children if literal is None else tree.leaves.get(abs(literal) - 1) != v
    ):
        wanted = "an inner node" if literal is None else f"the leaf of variable {abs(literal)}"
        cause = f"node {number} of {vtree.source.name} is not {wanted}; {_OTHER_VTREE}"
        raise InputError(cause, line.at)
    return v


def _decision(line: Line, *element: str) -> tuple[int, int, list[int], list[int]]:
    """Its id, its vtree node, its primes and its subs."""
    words, size = line.words, len(element)
    if len(words) < 4 + size or len(words) != 4 + size * line.integers(words[3:4])[0]:
        raise InputError(
            f"expected: D ID VTREE COUNT, and COUNT times {' '.join(element)}", line.at
        )
    number, place = line.integers(words[1:3])
    return number, place, line.integers(words[4::size]), line.integers(words[5::size])


def _unknown(line: Line, letters: str) -> InputError:
    return InputError(f"a node's line starts with {letters}, not '{line.words[0]}'", line.at)


def read_sdd(source: Source, vtree: VtreeFile, is_trusted: bool = False) -> Circuit:
    """An SDD skips the variables that do not matter. The circuit has nodes for those too."""
    tree, states = vtree.vtree, dict[int, int]()
    places, contents = list[int](), list[list[tuple[int, int]]]()  # by state
    for line in _body(source, "sdd"):
        state = len(places)
        if line.kind in ("T", "F"):
            (number,), state = line.fields("ID"), _TRUE if line.kind == "T" else _FALSE
        elif line.kind == "L":
            number, place, literal = line.fields("ID", "VTREE", "LITERAL")
            places.append(_place(line, vtree, place, literal))
            contents.append([(literal > 0, 0)])
        elif line.kind == "D":
            number, place, primes, subs = _decision(line, "PRIME", "SUB")
            places.append(v := _place(line, vtree, place))
            for child, side in zip(tree.children[v], (primes, subs), strict=True):
                for each in side:
                    if each not in states:
                        raise InputError(f"node {each} does not stand above", line.at)
                    if states[each] >= 0 and not tree.holds(child, places[states[each]]):
                        raise InputError(
                            f"node {each} is on the wrong side; {_OTHER_VTREE}", line.at
                        )
            contents.append([(states[p], states[s]) for p, s in zip(primes, subs, strict=True)])
        else:
            raise _unknown(line, "F, T, L or D")
        if number in states:
            raise InputError(f"there is a node {number} already", line.at)
        states[number] = state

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
    tree, body = vtree.vtree, _body(source, "psdd")
    places: dict[int, tuple[int, int]] = {}  # by id, the layer and the number in it
    nodes: list[list[list[tuple[int, int]]]] = [[] for _ in range(len(tree))]
    logs: list[list[float]] = [[] for _ in range(len(tree))]
    origins: list[list[Line]] = [[] for _ in range(len(tree))]
    for line in body:
        if line.kind == "L":
            number, place, literal = line.fields("ID", "VTREE", "LITERAL")
            v, pairs, own = _place(line, vtree, place, literal), [(int(literal > 0), 0)], [0.0]
        elif line.kind == "T" and len(line.words) in (5, 6):
            number, place, variable = line.integers(line.words[1:4])
            v, pairs, own = (
                _place(line, vtree, place, variable),
                [(0, 0), (1, 0)],
                _logs(line, 4, 1),
            )
            if len(own) == 1:
                own.insert(0, math.log(-math.expm1(own[0])) if own[0] < 0 else -math.inf)
        elif line.kind == "T":
            raise InputError("expected: T ID VTREE VARIABLE LOG", line.at)
        elif line.kind == "D":
            number, place, primes, subs = _decision(line, "PRIME", "SUB", "LOG")
            v, own = _place(line, vtree, place), _logs(line, 6, 3)
            for child, side in zip(tree.children[v], (primes, subs), strict=True):
                for each in side:
                    if each not in places:
                        raise InputError(f"node {each} does not stand above", line.at)
                    if places[each][0] != child:
                        cause = (
                            f"node {each} is not at the child of this vtree node; {_OTHER_VTREE}"
                        )
                        raise InputError(cause, line.at)
            pairs = [(places[p][1], places[s][1]) for p, s in zip(primes, subs, strict=True)]
        else:
            raise _unknown(line, "L, T or D")
        if number in places:
            raise InputError(f"there is a node {number} already", line.at)
        if abs((total := math.fsum(map(math.exp, own))) - 1) > _SUM_TOLERANCE:
            raise InputError(f"the probabilities sum to {total:.6g}, not 1", line.at)
        places[number] = v, len(nodes[v])
        nodes[v].append(pairs)
        logs[v] += [each - math.log(total) for each in own]
        origins[v].append(line)
    if v != tree.root or len(nodes[v]) > 1:
        cause = "the last node must be the only one at the vtree's root; is the file cut short?"
        raise InputError(cause, body[-1].at)
    circuit = Circuit(tree, list(map(Layer.of, nodes)))
    if found := overlapping_node(circuit):
        raise InputError(
            "two elements of this node can hold together", origins[found[0]][found[1]].at
        )
    psdd = Psdd(read_names(source, len(tree.order)), circuit, list(map(np.array, logs)))
    return PsddFile(psdd, [[int(line.words[1]) for line in own] for own in origins])


def _logs(line: Line, first: int, step: int) -> list[float]:
    try:
        logs = list(map(float, line.words[first::step]))
        if all(each <= _SUM_TOLERANCE for each in logs):
            return logs
    except ValueError:
        pass
    raise InputError("a parameter is the logarithm of a probability, so a number up to 0", line.at)


def psdd_text(psdd: Psdd) -> str:
    vtree, layers = psdd.circuit.vtree, psdd.circuit.layers
    firsts = dict(
        zip(
            vtree.upwards, starts_of([len(layers[v]) for v in vtree.upwards]).tolist(), strict=False
        )
    )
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
