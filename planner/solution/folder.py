"""Write and read solution folders. docs/solution-format.md is the specification."""

import json
import time
import zipfile
import zlib
from collections.abc import Sequence
from dataclasses import replace
from fractions import Fraction
from pathlib import Path
from typing import Any

from planner.errors import InputError, Source
from planner.model.variables import Finite, Real, Variable
from planner.solution import drawing, strict_json
from planner.solution.diagram_files import ARRAYS, FORMULAS, read_diagrams, write_diagrams
from planner.solution.graph_drawing import graph_to_dot
from planner.solution.graph_files import GRAPH, read_graph, write_graph
from planner.solution.replacing import replacing_folder
from planner.solution.solution import Solution
from planner.solvers.result import Stage

FORMAT = "planner solution"
VERSION = 1

_MANIFEST, _SUMMARY, _MODEL = "solution.json", "summary.json", "model.txt"
_OWN_FILES = {_MANIFEST, _SUMMARY, _MODEL, ARRAYS, FORMULAS, GRAPH, "value.dot", "policy.dot"}
_INITIAL = ("model.initial.psdd", "model.initial.vtree")
_MAY_BE_INFINITE = ("value", "lower", "upper", "error_bound", "policy_loss_bound", "min", "max")


def check_destination(folder: Path) -> None:
    """Refuse a place that holds anything but an earlier solution."""
    try:
        if not folder.exists() or (folder.is_dir() and not any(folder.iterdir())):
            return
        if _manifest(folder)["format"] == FORMAT:
            return
    except (OSError, ValueError, LookupError, TypeError):
        pass
    raise InputError(f"{folder} exists and is not a solution; choose another place with --out")


def save(solution: Solution, folder: Path) -> Solution:
    """Write the folder whole or not at all. Gives the solution with the writing time added."""
    started = time.perf_counter()
    check_destination(folder)
    with replacing_folder(folder, {*_OWN_FILES, *_INITIAL}) as draft:
        manifest = {
            "format": FORMAT,
            "version": VERSION,
            "variables": list(map(_entry, solution.variables)),
            "actions": solution.actions,
            "parameters": [list(map(_entry, each)) for each in solution.controls],
        }
        texts = {_MODEL: solution.model_text}
        if graph := solution.graph:
            manifest["observations"] = list(map(_entry, graph.observations))
            manifest["alphabets"] = write_graph(graph, draft)
            texts["policy.dot"] = graph_to_dot(graph, solution.actions)
        else:
            manifest["stages"] = _write_stages(solution.stages, draft)
            for what in ("value", "policy"):
                if drawing.diagram_of(solution, what).size <= drawing.MOST_NODES_DRAWN_WHOLE:
                    texts[f"{what}.dot"] = drawing.to_dot(solution, what)
        texts[_MANIFEST] = strict_json.dumps(manifest, indent=None if graph else 2)
        texts |= dict(zip(_INITIAL, [each.text for each in solution.initial_sources], strict=False))
        for name, text in texts.items():
            (draft / name).write_text(text, encoding="utf-8")
        seconds = {**solution.summary["seconds"], "write": time.perf_counter() - started}
        summary = {**solution.summary, "seconds": seconds}
        (draft / _SUMMARY).write_text(strict_json.dumps(summary) + "\n", encoding="utf-8")
    return replace(solution, summary=summary)


def load(folder: Path) -> Solution:
    if not (folder / _MANIFEST).is_file():
        raise InputError(f"{folder} is not a solution folder; 'planner solve' writes one")
    try:
        manifest = _manifest(folder)
        if manifest["version"] > VERSION:
            raise InputError(f"{folder} was written by a newer planner; upgrade to read it")
        variables = list(map(_variable, manifest["variables"]))
        controls = [list(map(_variable, each)) for each in manifest["parameters"]]
        graph, stages = None, []
        if "observations" in manifest:
            observations = list(map(_variable, manifest["observations"]))
            graph = read_graph(folder, variables, observations, manifest["alphabets"])
        else:
            stages = _read_stages(folder, variables, manifest["stages"])
        summary = json.loads((folder / _SUMMARY).read_text(encoding="utf-8"))
        for key in summary.keys() & {*_MAY_BE_INFINITE, "horizon", "ranges_for"}:
            summary[key] = float(summary[key]) if isinstance(summary[key], str) else summary[key]
        model_text = (folder / _MODEL).read_text(encoding="utf-8")
        solution = Solution(
            summary, variables, manifest["actions"], controls, stages, model_text, graph
        )
        initial = [Source.read(folder / name) for name in _INITIAL if summary.get("initial")]
        return replace(solution, initial_sources=initial)
    except (
        OSError,
        EOFError,
        ValueError,
        LookupError,
        TypeError,
        zipfile.BadZipFile,
        zlib.error,
    ) as error:
        raise InputError(f"{folder} is damaged ({error}); solve the model again") from error


def _write_stages(stages: Sequence[Stage], folder: Path) -> list[Any]:
    diagrams = list(dict.fromkeys(d for s in stages for d in (s.policy, s.value, s.solved) if d))
    write_diagrams(diagrams, folder)
    places = {diagram: number for number, diagram in enumerate(diagrams)}
    return [[places[p], v and places[v], e, s and places[s]] for p, v, e, s in stages]


def _read_stages(folder: Path, variables: Sequence[Variable], entries: list[Any]) -> list[Stage]:
    diagrams: Sequence[Any] = read_diagrams(folder, variables)
    numbered: dict[int | None, Any] = {None: None, **dict(enumerate(diagrams))}
    return [Stage(diagrams[p], numbered[v], float(e), numbered[s]) for p, v, e, s in entries]


def _manifest(folder: Path) -> Any:
    return json.loads((folder / _MANIFEST).read_text(encoding="utf-8"))


def _entry(variable: Variable) -> dict[str, Any]:
    if isinstance(domain := variable.domain, Real):
        return {
            "name": variable.name,
            "range": [str(domain.low), str(domain.high)],
            "binds": domain.binds,
        }
    return {"name": variable.name, "values": domain.values}


def _variable(entry: dict[str, Any]) -> Variable:
    if "values" in entry:
        return Variable(entry["name"], Finite(tuple(entry["values"])))
    low, high = (float(end) if end.endswith("inf") else Fraction(end) for end in entry["range"])
    return Variable(entry["name"], Real(low, high, entry["binds"]))
