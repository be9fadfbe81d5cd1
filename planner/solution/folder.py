"""Write and read solution folders. docs/solution-format.md is the specification."""

import json
import math
import os
import time
import warnings
import zipfile
from collections.abc import Mapping, Sequence
from dataclasses import asdict, replace
from fractions import Fraction
from pathlib import Path
from typing import Any

import numpy as np

from planner.diagrams.algebra import Stored
from planner.diagrams.listed import StoredList
from planner.diagrams.lumped import StoredLumped
from planner.diagrams.orbits import StoredOrbits
from planner.model.variables import Finite, Real, Variable
from planner.runtime import strict_json
from planner.runtime.errors import InputError, ModelWarning, Source
from planner.runtime.files import (
    copy_folder,
    locked,
    previous_names,
    recover,
    remove_folder,
    replacing_folder,
)
from planner.runtime.status import UNFINISHED, Status
from planner.solution.checksums import checksums, of_document
from planner.solution.diagram_files import ARRAYS, FORMULAS, read_diagrams, write_diagrams
from planner.solution.expanded import ExpandedPolicy, ExpandedStages, ExpandedStates, ExpandedValues
from planner.solution.graph import AlphaFunctions, PolicyGraph
from planner.solution.graph_files import GRAPH, read_graph, write_graph
from planner.solution.randomised import RandomisedPolicy
from planner.solution.solution import ModelReader, ModelSource, Optimum, Solution
from planner.solution.stages import DiagramPolicy, DiagramValues, ResumeState, Stage, Stages
from planner.solution.summary import Summary

FORMAT = "planner solution"
VERSION = 2
"""The latest version. A folder is written in the earliest one that can hold its solution."""

_MANIFEST, _SUMMARY, _MODEL = "solution.json", "summary.json", "model.txt"
_INITIAL = ("model.initial.psdd", "model.initial.vtree")
_TERMS, _LEARNED, _MATRICES = "terms.npz", "learned.npz", "model.npz"
_CELLS = "cells.npz"
_CHECKED = {
    _SUMMARY,
    _MODEL,
    _CELLS,
    ARRAYS,
    FORMULAS,
    GRAPH,
    _TERMS,
    _LEARNED,
    _MATRICES,
    *_INITIAL,
}
_OWN_FILES = {_MANIFEST, *_CHECKED, "value.dot", "policy.dot"}
_MAY_BE_INFINITE = ("value", "lower", "upper", "error_bound", "policy_loss_bound", "min", "max")
_STOPPED = UNFINISHED - {Status.CHECKPOINT}
_MOST_STAGES_INDENTED = 1000
_DAMAGE = OSError, EOFError, ValueError, LookupError, TypeError, RecursionError, zipfile.BadZipFile


def check_destination(folder: Path) -> None:
    """Refuse a place that holds anything but an earlier solution."""
    try:
        if not os.path.lexists(os.path.realpath(folder)):
            return
        names = {path.name for path in folder.iterdir()}
        has_diagrams = bool(names & {ARRAYS, FORMULAS, GRAPH, _TERMS, _LEARNED, _CELLS})
        has_our_files = has_diagrams and {_MANIFEST, _SUMMARY, _MODEL} <= names  # even if damaged
        if not names or has_our_files or _manifest(folder)["format"] == FORMAT:
            return
    except _DAMAGE:
        pass
    raise InputError(f"{folder} exists and is not a solution; choose another place with --out")


def save(solution: Solution, folder: Path, drawings: Mapping[str, str]) -> Solution:
    """Write the folder whole or not at all, with these texts by their file names. Gives the
    solution with the time and the memory of writing added."""
    from planner.runtime.memory import peak_memory_mb

    started = time.perf_counter()
    _keep_better_solution(folder, solution.summary)
    with replacing_folder(folder, _OWN_FILES) as draft:
        check_destination(folder)
        manifest: dict[str, Any] = {
            "format": FORMAT,
            "version": 1,
            "variables": list(map(_entry, solution.variables)),
            "actions": solution.actions,
            "parameters": [list(map(_entry, each)) for each in solution.action_parameters],
        }
        manifest |= _write_policy_and_values(solution, draft)
        manifest["version"] = max(manifest["version"], 1 + _is_new(solution))
        if matrices := solution.source.matrices:
            np.savez(draft / _MATRICES, **matrices.arrays())
            manifest["version"] = max(manifest["version"], 2)
        texts = {_MODEL: solution.source.text, **drawings}
        texts |= dict(zip(_INITIAL, [each.text for each in solution.source.initial], strict=False))
        for name, text in texts.items():
            (draft / name).write_text(text, encoding="utf-8")
        seconds = {**solution.summary["seconds"], "write": time.perf_counter() - started}
        peak = max(solution.summary["peak_memory_mb"], peak_memory_mb())
        summary = solution.summary | Summary(seconds=seconds, peak_memory_mb=peak)
        # In version 1, only the result of an optimisation has a sense.
        has_sense = manifest["version"] > 1 or isinstance(solution, Optimum)
        kept = {key: x for key, x in summary.items() if has_sense or key != "sense"}
        (draft / _SUMMARY).write_text(strict_json.dumps(kept) + "\n", encoding="utf-8")
        manifest["checksums"] = checksums(draft, _CHECKED & {p.name for p in draft.iterdir()})
        manifest = strict_json.plain(manifest)
        manifest["checksum"] = of_document(manifest)
        is_long = "stages" not in manifest or len(manifest["stages"]) > _MOST_STAGES_INDENTED
        text = json.dumps(manifest, indent=None if is_long else 2, allow_nan=False)
        (draft / _MANIFEST).write_text(text, encoding="utf-8")
    return replace(solution, summary=summary)


def _is_new(solution: Solution) -> bool:
    """Whether a reader of version 1 would take the figures for something else, or lack values."""
    has_range = any(isinstance(v.domain.values, range) for v in solution.variables)
    is_undiscounted = solution.summary.get("criterion") in ("total", "average")
    has_starts = isinstance(solution.policy, PolicyGraph) and bool(solution.policy.starts)
    has_keys = solution.minimizes or "budgets" in solution.summary
    return has_keys or is_undiscounted or has_range or has_starts


def _keep_better_solution(folder: Path, summary: Summary) -> None:
    """Before a stopped run replaces a solution that got further, copy that to `FOLDER.previous`."""
    if summary["status"] not in _STOPPED or (progress := _progress(folder)) is None:
        return
    if progress <= (False, summary.get("resumed_from", 0)):
        return  # the run went on from there

    def may_replace(place: Path) -> bool:
        kept = _progress(place)
        return kept is not None and (progress[0] or kept <= progress)

    previous = next(p for p in previous_names(folder) if not os.path.lexists(p) or may_replace(p))
    copy_folder(folder, previous, _OWN_FILES)
    kind = "finished" if progress[0] else "earlier"
    message = f"this run stopped early, so the {kind} solution in {folder} is kept as {previous}"
    warnings.warn(message, ModelWarning, stacklevel=1)


def _progress(folder: Path) -> tuple[bool, int] | None:
    """Whether the run in this folder finished, and its backups. None if it holds no solution."""
    try:
        summary = json.loads(_text(folder / _SUMMARY))
        backups = summary.get("backups", summary.get("iterations", 0))
        return (summary["status"] not in _STOPPED, backups) if is_solution(folder) else None
    except _DAMAGE:
        return None


def is_part_of_a_solution(path: Path) -> bool:
    """Whether a change to this file would damage the solution that holds it."""
    real = Path(os.path.realpath(path))
    return real.name in {_MANIFEST, *_CHECKED} and is_solution(real.parent)


def remove(folder: Path) -> None:
    remove_folder(folder, _OWN_FILES)


def is_solution(folder: Path) -> bool:
    return os.path.isfile(folder / _MANIFEST)  # noqa: PTH113, as it never raises


def checkpoint_of(folder: Path) -> Path:
    return Path(f"{folder}.checkpoint")


def load(folder: Path, read_model: ModelReader) -> Solution:
    """`read_model` gives the model of a solution from its texts, once that is needed."""
    if not is_solution(folder):
        recover(folder)
    with locked(folder):
        if not is_solution(folder):
            usual = Path(f"{folder.stem}.solution")
            near = list(filter(is_solution, [usual, *map(checkpoint_of, (folder, usual))]))
            hint = f"did you mean {near[0]}?" if near else "'planner solve' writes one"
            raise InputError(f"{folder} is not a solution folder; {hint}")
        try:
            return _solution(folder, _checked_manifest(folder), read_model)
        except _DAMAGE as error:
            raise InputError(f"{folder} is damaged ({error}); solve the model again") from error


def _checked_manifest(folder: Path) -> Any:
    manifest = _manifest(folder)
    if manifest["version"] > VERSION:
        raise InputError(f"{folder} was written by a newer planner; upgrade to read it")
    if manifest.pop("checksum") != of_document(manifest):
        raise ValueError(f"{_MANIFEST} was changed")
    for name, found in checksums(folder, _CHECKED & manifest["checksums"].keys()).items():
        if found != manifest["checksums"][name]:
            raise ValueError(f"{name} was changed")
    return manifest


def _solution(folder: Path, manifest: Any, read_model: ModelReader) -> Solution:
    variables = list(map(_variable, manifest["variables"]))
    action_parameters = [list(map(_variable, each)) for each in manifest["parameters"]]
    summary = json.loads(_text(folder / _SUMMARY))
    summary.setdefault("sense", "maximize")
    for figures in (summary, summary.get("options", {}), summary.get("estimate", {})):
        for key in figures.keys() & {*_MAY_BE_INFINITE, "mean", "stderr", "horizon", "ranges_for"}:
            figures[key] = float(x) if (x := figures[key]) in ("inf", "-inf") else x
    if "initial_range" in summary:
        summary["initial_range"] = list(map(float, summary["initial_range"]))
    initial = [Source.read(folder / name) for name in _INITIAL if summary.get("initial")]
    source = ModelSource(_text(folder / _MODEL), initial, read_model)
    if _MATRICES in manifest["checksums"]:
        from planner.model.matrices import Matrices

        with np.load(folder / _MATRICES, allow_pickle=False) as archive:
            source.matrices = Matrices(**{k: x if x.ndim else x.item() for k, x in archive.items()})
    described = summary, source, variables, manifest["actions"], action_parameters
    if "quotients" not in manifest:
        return _with_policy(folder, manifest, described)
    from planner.model.quotient import Quotient, TieSets
    from planner.solution.lifted import LiftedPolicy, LiftedValues, Lifting

    quotients = [Quotient(**entry) for entry in manifest["quotients"]]
    lifting = Lifting(
        quotients,
        float(manifest["quotient_error"]),
        TieSets(quotients[-1].action_count, manifest["tie_sets"]),
    )
    entries, actions = list(map(_entry, lifting.variables)), range(quotients[-1].action_count)
    manifest = manifest | {"variables": entries, "actions": actions}
    inner = _with_policy(folder, manifest, (summary, source, lifting.variables, [], []))
    lifted = LiftedPolicy(lifting, inner.policy), LiftedValues(lifting, inner.value_function)
    return Solution(*described, *lifted, inner.resume_state)


def _with_policy(
    folder: Path, manifest: Any, described: tuple[Any, ModelSource, list[Variable], Any, Any]
) -> Solution:
    summary, _, variables, *_ = described
    observations = list(map(_variable, manifest.get("observations", ())))
    if "shape" in manifest:
        from planner.solution.searched_files import read_searched

        return Solution(*described, *read_searched(folder / _LEARNED, manifest, observations))
    if "observations" in manifest:
        return Solution(
            *described, *read_graph(folder, variables, observations, manifest["alphabets"])
        )
    is_stationary = summary["horizon"] == math.inf
    if "expanded" in manifest:
        with np.load(folder / _LEARNED, allow_pickle=False) as arrays:
            found = ExpandedStages(ExpandedStates.of(arrays, summary["horizon"]))
        return Solution(
            *described, ExpandedPolicy(found, summary["discount"]), ExpandedValues(found)
        )
    if "knots" in manifest:
        from planner.solution.learned_files import read_learned

        return Solution(*described, *read_learned(folder / _LEARNED, manifest, summary))
    if "grid" in manifest:
        from planner.solution.grid import read_grid

        return Solution(*described, *read_grid(folder / _CELLS, manifest, variables, summary))
    if "ties" in manifest:
        from planner.solution.term_files import read_terms

        return Solution(
            *described, *read_terms(folder / _TERMS, manifest, variables, is_stationary)
        )
    diagrams: Sequence[Any] = read_diagrams(folder, variables)
    numbered: dict[int | None, Any] = {None: None, **dict(enumerate(diagrams))}
    items = [
        Stage(diagrams[p], numbered[v], float(e), numbered[s]) for p, v, e, s in manifest["stages"]
    ]
    stages = Stages.of(items, is_stationary, summary)
    state = manifest["foothold"] and _resume_state(manifest["foothold"], diagrams)
    policy = DiagramPolicy(stages)
    if "lotteries" in manifest:
        policy = RandomisedPolicy(stages, {tuple(row): dict(x) for row, x in manifest["lotteries"]})
    kind = Optimum if "free" in summary else Solution
    return kind(
        *described,
        policy,
        DiagramValues(stages, numbered[manifest.get("gains")]),
        state,
    )


def _write_policy_and_values(solution: Solution, folder: Path) -> dict[str, Any]:
    """Gives the keys that they add to the manifest. A new way to store a policy is a case here."""
    from planner.solution.factored import FactoredValues, GreedyPolicy
    from planner.solution.learned import LearnedPolicy, LearnedValues
    from planner.solution.learned_files import write_learned
    from planner.solution.lifted import LiftedPolicy, LiftedValues
    from planner.solution.searched import SearchedPolicy
    from planner.solution.searched_files import write_searched
    from planner.solution.term_files import write_terms

    match solution.policy, solution.value_function:
        case LiftedPolicy(lifting, policy), LiftedValues(_, inner):
            quotients = list(map(asdict, lifting.quotients))
            keys = {
                "version": 2,
                "quotients": quotients,
                "quotient_error": lifting.error,
                "tie_sets": list(lifting.ties.numbers),
            }
            lowered = replace(solution, policy=policy, value_function=inner)
            return _write_policy_and_values(lowered, folder) | keys
        case PolicyGraph() as graph, AlphaFunctions() as values:
            observations = list(map(_entry, graph.observations))
            return {"observations": observations, "alphabets": write_graph(graph, values, folder)}
        case RandomisedPolicy(stages, lotteries), DiagramValues(_, gains):
            drawn = [[row, list(chances.items())] for row, chances in lotteries.items()]
            return {"lotteries": drawn, **_write_stages(stages.items, None, gains, folder)}
        case DiagramPolicy(stages), DiagramValues(_, gains):
            return _write_stages(stages.items, solution.resume_state, gains, folder)
        case GreedyPolicy(factored), FactoredValues():
            return {"version": 2, **write_terms(factored, folder / _TERMS)}
        case LearnedPolicy(learned), LearnedValues():
            return {"version": 2, **write_learned(learned.terms, folder / _LEARNED)}
        case SearchedPolicy() as searched, _:
            keys = {"version": 2, "observations": list(map(_entry, searched.observations))}
            return keys | write_searched(searched, folder / _LEARNED)
        case ExpandedPolicy(found), ExpandedValues():
            np.savez(folder / _LEARNED, **found.expanded.arrays())
            return {"version": 2, "expanded": len(found.expanded.actions)}
    if solution.summary["backend"] == "grid":
        from planner.solution.grid import GridPolicy, write_grid

        assert isinstance(solution.policy, GridPolicy)
        return {"version": 2, **write_grid(solution.policy.stages, folder / _CELLS)}
    raise TypeError(f"format {VERSION} cannot hold a {type(solution.policy).__name__}")


def _write_stages(
    stages: Sequence[Stage], state: ResumeState | None, gains: Stored | None, folder: Path
) -> dict[str, Any]:
    wanted = [d for stage in stages for d in (stage.policy, stage.value, stage.solved, gains) if d]
    diagrams = list(dict.fromkeys(wanted + ([state.lower, state.upper] if state else [])))
    write_diagrams(diagrams, folder)
    places = {diagram: number for number, diagram in enumerate(diagrams)}
    is_new = any(
        isinstance(diagram, StoredList | StoredLumped | StoredOrbits) for diagram in diagrams
    )
    ends = state and {"lower": places[state.lower], "upper": places[state.upper]}
    return (
        {
            "stages": [[places[p], v and places[v], e, s and places[s]] for p, v, e, s in stages],
            "foothold": state and ends and state._asdict() | ends,
        }
        | ({"gains": places[gains]} if gains else {})
        | ({"version": 2} if is_new else {})
    )


def _resume_state(entry: dict[str, Any], diagrams: Sequence[Stored]) -> ResumeState:
    ends = {key: diagrams[entry[key]] for key in ("lower", "upper")}
    numbers = {key: float(entry[key]) for key in ("slack", "loss_per_step")}
    pairs = {key: list(map(float, entry[key])) for key in ("first_step", "stall")}
    return ResumeState(**entry | ends | numbers | pairs)


def _manifest(folder: Path) -> Any:
    return json.loads(_text(folder / _MANIFEST))


def _text(path: Path) -> str:
    return path.read_text(encoding="utf-8-sig")


def _entry(variable: Variable) -> dict[str, Any]:
    if isinstance(domain := variable.domain, Real):
        return {
            "name": variable.name,
            "range": [str(domain.low), str(domain.high)],
            "binds": domain.binds,
        }
    if isinstance(values := domain.values, range):
        return {"name": variable.name, "first": values[0], "last": values[-1]}
    atoms = {"atoms": variable.atoms} if variable.atoms else {}
    return {"name": variable.name, "values": values, **atoms}


def _variable(entry: dict[str, Any]) -> Variable:
    if "first" in entry:
        return Variable(entry["name"], Finite(range(entry["first"], entry["last"] + 1)))
    if "values" in entry:
        return Variable(
            entry["name"], Finite(tuple(entry["values"])), tuple(entry.get("atoms", ()))
        )
    low, high = (float(end) if end.endswith("inf") else Fraction(end) for end in entry["range"])
    return Variable(entry["name"], Real(low, high, entry["binds"]))
