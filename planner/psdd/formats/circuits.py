"""Read .sdd files, and read and write .psdd files. The root is the last line."""

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from planner.psdd.circuit import Circuit, Layer, arrays_of, starts_of, unfolded
from planner.psdd.distribution import Psdd
from planner.psdd.formats.lines import Line, Lines, names_text, read_names
from planner.psdd.formats.vtrees import VtreeFile
from planner.psdd.overlap import overlapping_node
from planner.runtime.errors import InputError, Source

_SUM_TOLERANCE = 1e-4  # some programs write six digits
_TRUE, _FALSE = -1, -2
_OTHER_VTREE = "is this the circuit's vtree?"
# A node's line, letter, id and vtree node, and the primes and the subs of its elements.
_Node = tuple[Line, str, int, int, list[int], list[int]]


class PsddFile(NamedTuple):
    """A PSDD, with the ids that its file gives to the nodes."""

    psdd: Psdd
    ids: Sequence[Sequence[int]]  # by layer, the file's id of each node


def _misplaced(vtree: VtreeFile, number: int, literal: int | None) -> str:
    wanted = "an inner node" if literal is None else f"the leaf of variable {abs(literal)}"
    return f"node {number} of {vtree.source.name} is not {wanted}; {_OTHER_VTREE}"


def _nodes(lines: Lines, vtree: VtreeFile, is_sdd: bool) -> Iterator[_Node]:
    """The nodes of a .sdd or .psdd file, each after its children."""
    if not lines.body:
        raise lines.error(lines.header, "the file has no node")
    element = ("PRIME", "SUB") if is_sdd else ("PRIME", "SUB", "LOG")
    known, size, integers = set[int](), len(element), lines.integers
    places, inner, leaves = vtree.nodes, vtree.vtree.children, vtree.vtree.leaves
    for line in lines.body:
        if (kind := line[0].upper()) == "D":
            count, rest = divmod(len(line) - 4, size)
            if count < 1 or integers(line, line[3:4]) != [count] or rest:
                form = f"D ID VTREE COUNT, and COUNT times {' '.join(element)}"
                raise lines.error(line, f"expected: {form}")
            number, place, *children = integers(line, line[1:3] + line[4::size] + line[5::size])
            if (v := places.get(place, -1)) not in inner:
                raise lines.error(line, _misplaced(vtree, place, None))
            if not known.issuperset(children):
                child = next(child for child in children if child not in known)
                raise lines.error(line, f"node {child} does not stand above")
            primes, subs = children[:count], children[count:]
        elif kind == "L" or (kind == "T" and not is_sdd):
            if kind == "L":
                number, place, literal = lines.fields(line, "ID", "VTREE", "LITERAL")
                primes, subs = [1 if literal > 0 else 0], [0]
            elif len(line) in (5, 6):
                (number, place, literal), primes, subs = integers(line, line[1:4]), [0, 1], [0, 0]
            else:
                raise lines.error(line, "expected: T ID VTREE VARIABLE LOG")
            if (v := places.get(place, -1)) != leaves.get(abs(literal) - 1):
                raise lines.error(line, _misplaced(vtree, place, literal))
        elif is_sdd and kind in ("T", "F"):
            (number,), v, primes, subs = lines.fields(line, "ID"), -1, [], []
        else:
            letters = "F, T, L or D" if is_sdd else "L, T or D"
            raise lines.error(line, f"a node's line starts with {letters}, not '{line[0]}'")
        if number in known:
            raise lines.error(line, f"there is a node {number} already")
        known.add(number)
        yield line, kind, number, v, primes, subs


def read_sdd(source: Source, vtree: VtreeFile, is_trusted: bool = False) -> Circuit:
    """Read an SDD as a circuit, which also has nodes for the variables that the SDD skips."""
    tree, states, lines = vtree.vtree, dict[int, int](), Lines(source, "sdd", ".sdd file")
    places, contents = list[int](), list[list[tuple[int, int]]]()  # by state
    for line, kind, number, v, primes, subs in _nodes(lines, vtree, True):
        pairs = list(zip(primes, subs, strict=True))
        if kind == "D":
            for pair in () if is_trusted else pairs:
                for each, child in zip(pair, tree.children[v], strict=True):
                    if states[each] >= 0 and not tree.holds(child, places[states[each]]):
                        raise lines.error(line, f"node {each} is on the wrong side; {_OTHER_VTREE}")
            pairs = [(states[prime], states[sub]) for prime, sub in pairs]
        state = states[number] = _TRUE if kind == "T" else _FALSE if kind == "F" else len(places)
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
    tree, lines = vtree.vtree, Lines(source, "psdd", ".psdd file")
    layers = range(len(tree))
    numbers: list[dict[int, int]] = [{} for _ in layers]  # by id, the number in the layer
    starts, logs = [[0] for _ in layers], list[list[float]]([] for _ in layers)
    all_primes, all_subs = (list[list[int]]([] for _ in layers) for _ in range(2))
    for line, kind, number, v, primes, subs in _nodes(lines, vtree, False):
        own = [0.0] if kind == "L" else _logs(lines, line, kind)
        if kind == "D":
            left, right = tree.children[v]
            for prime, sub in zip(primes, subs, strict=True):
                try:
                    all_primes[v].append(numbers[left][prime])
                    all_subs[v].append(numbers[right][sub])
                except KeyError as error:
                    cause = f"node {error} is not at the child of this vtree node"
                    raise lines.error(line, f"{cause}; {_OTHER_VTREE}") from None
        else:
            all_primes[v] += primes
            all_subs[v] += subs
        if own != [0.0] and (total := math.fsum(map(math.exp, own))) != 1:
            if abs(total - 1) > _SUM_TOLERANCE:
                raise lines.error(line, f"the probabilities sum to {total:.6g}, not 1")
            own = [each - math.log(total) for each in own]
        logs[v] += own
        numbers[v][number] = len(numbers[v])
        starts[v].append(len(logs[v]))
    if v != tree.root or len(numbers[v]) > 1:
        cause = "the last node must be the only one at the vtree's root; is the file cut short?"
        raise lines.error(line, cause)
    circuit = Circuit(tree, list(map(Layer, *map(arrays_of, (starts, all_primes, all_subs)))))
    ids = list(map(list, numbers))
    if found := overlapping_node(circuit):
        line = next(line for line in lines.body if int(line[1]) == ids[found[0]][found[1]])
        raise lines.error(line, "two elements of this node can hold together")
    return PsddFile(Psdd(read_names(source, len(tree.order)), circuit, arrays_of(logs, float)), ids)


def _logs(lines: Lines, line: Line, kind: str) -> list[float]:
    """The logarithms of a node's parameters. A T line may give only that of `true`."""
    try:
        logs = list(map(float, line[4:] if kind == "T" else line[6::3]))
    except ValueError:
        logs = [math.nan]
    if kind == "T" and len(logs) == 1:
        logs.insert(0, math.log(-math.expm1(logs[0])) if logs[0] < 0 else -math.inf)
    for each in logs:
        if not each <= _SUM_TOLERANCE:
            cause = "a parameter is the logarithm of a probability, so a number up to 0"
            raise lines.error(line, cause)
    return logs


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
