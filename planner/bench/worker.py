"""The process of one run. It finds `run.json` in its working folder, and leaves `found.json`."""

import gc
import json
from importlib.metadata import version
from pathlib import Path
from typing import Any

from planner.api.solving import solve
from planner.bench.peers import PEERS
from planner.bench.suite import PLANNER, Run, options_of
from planner.formats.reading import read_files
from planner.model.limits import OBJECTS_BETWEEN_COLLECTIONS, allow_deep_nesting
from planner.model.variables import show
from planner.runtime.errors import InputError, Source
from planner.runtime.memory import peak_memory_mb
from planner.solution.summary import Summary

_FIGURES = (
    "status",
    "backend",
    "value",
    "lower",
    "upper",
    "min",
    "max",
    "error_bound",
    "policy_loss_bound",
    "iterations",
    "value_nodes",
    "policy_nodes",
)


def figures_of(summary: Summary) -> dict[str, Any]:
    return {key: summary.get(key) for key in _FIGURES} | {
        "seconds": summary["seconds"]["solve"],
        "states": summary["solved_state_count"],
        "message": summary.get("refusal"),
    }


def perform(run: Run) -> dict[str, Any]:
    settings, options = run.settings, options_of(run.settings)
    sources = [Source(name, text, is_utf8="\ufffd" not in text) for name, text in run.files]
    parameters = {name: show(value) for name, value in settings["set"].items()}
    model = read_files(sources, parameters)
    Path("started").touch()
    if (solver := settings.get("solver", PLANNER)) not in PEERS:
        return figures_of(solve(model, **vars(options)).summary) | {"version": version("planner")}
    paths = [Path(f"file{number}.rddl") for number in range(len(sources))]
    for path, source in zip(paths, sources, strict=True):
        path.write_text(source.text, encoding="utf-8")
    found = PEERS[solver].solve(model, paths, options)
    return found | {"status": "solved", "version": version(PEERS[solver].package)}


def main() -> None:
    allow_deep_nesting()
    gc.set_threshold(OBJECTS_BETWEEN_COLLECTIONS)  # as `planner solve` does
    try:
        found = perform(Run(*json.loads(Path("run.json").read_text(encoding="utf-8"))))
    except InputError as error:
        found = {"status": "bad_input", "message": str(error).partition("\n")[0]}
    except MemoryError:
        found = {"status": "memory_limit"}
    except ModuleNotFoundError as error:
        found = {"status": "unavailable", "message": str(error)}
    found["peak_memory_mb"] = peak_memory_mb()
    Path("found.json").write_text(json.dumps(found), encoding="utf-8")


if __name__ == "__main__":
    main()
