"""The two files in which a solution folder may hold its diagrams."""

import json
import zipfile
from collections.abc import Sequence
from fractions import Fraction
from pathlib import Path
from typing import Any, cast

import numpy as np
from numpy.typing import NDArray

from planner.diagrams.algebra import Stored
from planner.diagrams.listed import Packing, StateList, StoredList
from planner.diagrams.lumped import StoredLumped
from planner.diagrams.orbits import Moves, Orbits, StoredOrbits
from planner.diagrams.stored import StoredDiagram, StoredTable
from planner.diagrams.xadd.atoms import Atom
from planner.diagrams.xadd.piecewise import Piecewise, PiecewiseSum, Readings
from planner.diagrams.xadd.polynomial import Polynomial
from planner.model.variables import Variable

ARRAYS, FORMULAS = "diagrams.npz", "diagrams.json"

_ARRAYS = {
    "tests": np.int32,
    "children": np.int32,
    "leaves": float,
    "offsets": float,
    "scales": float,
    "axes": np.int32,
    "codes": np.uint8,
}
_OF_ORBITS = "moves", "representatives", "orbit_numbers"


def write_diagrams(diagrams: Sequence[Stored], folder: Path) -> None:
    if diagrams and isinstance(diagrams[0], PiecewiseSum):
        with (folder / FORMULAS).open("w", encoding="utf-8") as text:
            for number, diagram in enumerate(
                cast(list[PiecewiseSum], diagrams)
            ):  # one by one, for memory
                entry = json.dumps(_encoded_sum(diagram), separators=(",", ":"))
                text.write(f"{',' if number else '['}{entry}")
            text.write("]")
        return
    diagrams, lumped = _with_classes(diagrams)
    sizes = np.zeros((len(diagrams), len(_ARRAYS)), np.int64)
    with zipfile.ZipFile(folder / ARRAYS, "w") as archive:
        for column, (name, kind) in enumerate(_ARRAYS.items()):
            nothing = np.zeros(0, kind)
            parts = [getattr(diagram, name, nothing) for diagram in diagrams]
            sizes[:, column] = list(map(len, parts))
            _write_joined(archive, name, [nothing, *parts])
        others = _list_arrays(diagrams) | lumped | _orbit_arrays(diagrams)
        for name, array in {"sizes": sizes, **others}.items():
            with archive.open(f"{name}.npy", "w", force_zip64=True) as file:
                np.save(file, array)


def _with_classes(diagrams: Sequence[Stored]) -> tuple[list[Stored], dict[str, NDArray[Any]]]:
    """Append the diagrams that tell the classes of each lumped table, and say where they are.
    Each layer of such a table becomes an array."""
    longer, rows, layers = list(diagrams), [], dict[str, NDArray[Any]]()
    for number, table in enumerate(diagrams):
        if isinstance(table, StoredLumped):
            rows.append((number, len(longer), len(longer) + len(table.classes), len(table.layers)))
            layers |= {f"layer_{number}_{depth}": x for depth, x in enumerate(table.layers)}
            longer += table.classes
    return longer, {"lumped": np.array(rows), **layers} if rows else {}


def _list_arrays(diagrams: Sequence[Stored]) -> dict[str, NDArray[Any]]:
    """What describes the functions on a list of states, which they all share."""
    lists = {f: number for number, f in enumerate(diagrams) if isinstance(f, StoredList)}
    if not lists:
        return {}
    rows = [(n, f.count, lists[f.base] if f.base else -1) for f, n in lists.items()]
    changed = np.concatenate([np.zeros(0, np.int32), *[f.changed for f in lists if f.base]])
    return {"keys": next(iter(lists)).states.keys, "lists": np.array(rows), "changed": changed}


def _orbit_arrays(diagrams: Sequence[Stored]) -> dict[str, NDArray[Any]]:
    """The tables over orbits, and the maps to their representatives. Only a resumed run whose
    variables changed their order has more than one map."""
    maps, rows, arrays = list[Orbits](), [], dict[str, NDArray[Any]]()
    for number, table in enumerate(diagrams):
        if isinstance(table, StoredOrbits):
            if not (maps and table.orbits.equals(maps[-1])):
                parts = (orbits := table.orbits).moves.rows, orbits.representatives, orbits.numbers
                arrays |= {f"{k}_{len(maps)}": x for k, x in zip(_OF_ORBITS, parts, strict=True)}
                maps.append(orbits)
            rows.append((number, len(maps) - 1))
    return {"orbits": np.array(rows), **arrays} if rows else {}


def _with_orbits(archive: Any, diagrams: list[Any]) -> None:
    maps: dict[int, Orbits] = {}
    for number, own in archive["orbits"].tolist() if "orbits" in archive else ():
        table = diagrams[number]
        if own not in maps:
            rows, *others = (archive[f"{name}_{own}"] for name in _OF_ORBITS)
            maps[own] = Orbits(Moves([table.arities[axis] for axis in table.axes], rows), *others)
        diagrams[number] = StoredOrbits(**vars(table), orbits=maps[own])


def _write_joined(archive: zipfile.ZipFile, name: str, parts: Sequence[NDArray[Any]]) -> None:
    """Write the parts as one array. `np.savez` would need a copy of them all in memory."""
    kind = np.result_type(*{part.dtype for part in parts})
    header = {"descr": kind.str, "fortran_order": False, "shape": (sum(map(len, parts)),)}
    with archive.open(f"{name}.npy", "w", force_zip64=True) as file:
        np.lib.format.write_array_header_1_0(file, header)
        for part in filter(len, parts):
            file.write(np.ascontiguousarray(part, kind).data)


def read_diagrams(folder: Path, variables: Sequence[Variable]) -> Sequence[Stored]:
    if (folder / FORMULAS).exists():
        entries = json.loads((folder / FORMULAS).read_text(encoding="utf-8-sig"))
        is_real = [variable.is_real for variable in variables]
        return [_decoded_sum(entry, is_real) for entry in entries]
    with np.load(folder / ARRAYS, allow_pickle=False) as archive:
        ends = np.cumsum(archive["sizes"], axis=0)
        pieces = [np.split(archive[name], ends[:, i])[:-1] for i, name in enumerate(_ARRAYS)]
        lists = [archive[name] for name in ("keys", "lists", "changed") if name in archive]
        lumped = archive["lumped"].tolist() if "lumped" in archive else []
        layers = {n: [archive[f"layer_{n}_{d}"] for d in range(depth)] for n, *_, depth in lumped}
        arities = [len(variable.domain.values) for variable in variables]
        diagrams: list[Any] = [
            StoredTable(arities, axes, x[2], codes) if len(axes) else StoredDiagram(arities, *x)
            for *x, axes, codes in zip(*pieces, strict=True)
        ]
        _with_orbits(archive, diagrams)
    for number, first, end, _ in lumped:
        diagrams[number] = StoredLumped(
            **vars(diagrams[number]), classes=diagrams[first:end], layers=layers[number]
        )
    if lists:
        states, changed = StateList(Packing(arities), lists[0]), lists[2]
        for number, count, base in lists[1].tolist():
            leaves, codes = pieces[2][number], pieces[-1][number]
            if base >= 0:
                diagrams[number] = states.function(
                    leaves, codes, diagrams[base], changed[: len(leaves)]
                )
                changed = changed[len(leaves) :]
            else:
                diagrams[number] = (
                    states.function(leaves, codes) if len(leaves) else states.first(count)
                )
    return diagrams


def _encoded_sum(diagram: PiecewiseSum) -> dict[str, Any]:
    entry: dict[str, Any] = {"parts": list(map(_encoded, diagram.parts)), "slots": diagram.slots}
    if diagram.readings:
        first, second, slack, refusal = diagram.readings
        entry["readings"] = [_encoded_sum(first), _encoded_sum(second), slack, refusal]
    return entry


def _decoded_sum(entry: dict[str, Any], is_real: list[bool]) -> PiecewiseSum:
    readings = None
    if "readings" in entry:
        first, second, slack, refusal = entry["readings"]
        readings = Readings(
            _decoded_sum(first, is_real), _decoded_sum(second, is_real), slack, refusal
        )
    return PiecewiseSum(
        [_decoded(part, is_real) for part in entry["parts"]], entry["slots"], readings
    )


def _encoded(part: Piecewise) -> dict[str, Any]:
    def terms(p: Polynomial | float) -> Any:
        """Readers of JSON round long integers, or refuse them."""
        if isinstance(p, float):
            return str(p)
        return [[n if abs(n) < 2**53 else hex(n) for n in term] for term in p]

    return {
        "inequalities": [[terms(p), is_strict] for p, is_strict in part.inequalities],
        "nodes": part.nodes,
        "leaves": [[terms(value), *map(terms, annotations)] for value, annotations in part.leaves],
        "atoms": [
            [n, a.function, terms(a.argument), str(a.exponent)] for n, a in part.atoms.items()
        ],
    }


def _decoded(entry: dict[str, Any], is_real: list[bool]) -> Piecewise:
    def terms(p: Any) -> Polynomial:
        return tuple(tuple(int(n, 16) if isinstance(n, str) else n for n in term) for term in p)

    return Piecewise(
        is_real,
        [(terms(p), is_strict) for p, is_strict in entry["inequalities"]],
        list(map(tuple, entry["nodes"])),
        [
            (float(v) if isinstance(v, str) else terms(v), tuple(map(terms, annotations)))
            for v, *annotations in entry["leaves"]
        ],
        {n: Atom(function, terms(p), Fraction(power)) for n, function, p, power in entry["atoms"]},
    )
