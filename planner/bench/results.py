"""The rows of a suite, saved one by one so that a later call can go on."""

import json
import math
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, TypeAlias

from planner.bench.peers import PEERS
from planner.bench.suite import PLANNER, Run
from planner.formats.csv_files import csv_text
from planner.model.variables import show
from planner.runtime import strict_json
from planner.runtime.errors import InputError, Source

Row: TypeAlias = dict[str, Any]

FORMAT, VERSION = "planner benchmark", 1
JOURNAL, DOCUMENT = "rows.jsonl", "results.json"

_NUMBERS = ("seconds", "value", "lower", "upper", "min", "max", "error_bound", "policy_loss_bound")
_COLUMNS = (
    *("problem", "method", "repeat", "status", "backend", *_NUMBERS, "agrees", "iterations"),
    *("states", "value_nodes", "policy_nodes", "peak_memory_mb", "threads", "message"),
    *("version", "machine", "date"),
)
_PROBLEM_KEYS = ("horizon", "discount")
_UNNAMED_KEYS = (
    "model",
    "instance",
    "set",
    "solver",
    "time_limit",
    "memory_limit",
    "give_up",
    "race",
)
_TRIED_AGAIN = ("lost", "unavailable", "interrupted")
_AGREEMENT = 1e-6  # relative; Storm's own precision


class Results:
    """A results folder, with the rows that its journal holds."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.rows: dict[str, Row] = {}
        journal = folder / JOURNAL
        if (
            folder.exists()
            and not journal.is_file()
            and (folder.is_file() or any(folder.iterdir()))
        ):
            raise InputError(
                f"{folder} exists and holds no results; choose another place with --out"
            )
        self._append("")
        for line in Source.read(journal).text.splitlines():
            try:
                row = json.loads(line)
                self.rows[row["key"]] = _with_numbers(row)
            except (ValueError, LookupError, TypeError):
                continue  # a power cut left half a line, and that run is done again

    def is_done(self, run: Run) -> bool:
        return run.key in self.rows and self.rows[run.key]["status"] not in _TRIED_AGAIN

    def add(self, run: Run, found: Mapping[str, Any]) -> Row:
        row = dict.fromkeys(_COLUMNS) | description(run) | dict(found)
        self._append(f"\n{strict_json.dumps(row, indent=None)}")
        self.rows[run.key] = row
        return row

    def of(self, runs: Iterable[Run]) -> list[Row]:
        """The rows of these runs in their order, each checked against the others for its
        problem."""
        rows = [self.rows[run.key] | description(run) for run in runs if run.key in self.rows]
        rivals: dict[str, list[Row]] = defaultdict(list)
        for row in rows:
            rivals[row["problem_key"]].append(row)
        for row in rows:
            others = [r for r in rivals[row["problem_key"]] if r["method"] != row["method"]]
            verdicts = [v for other in others if (v := agree(row, other)) is not None]
            row["agrees"] = all(verdicts) if verdicts else None
        return rows

    def _append(self, text: str) -> None:
        try:
            self.folder.mkdir(parents=True, exist_ok=True)
            with (self.folder / JOURNAL).open("a", encoding="utf-8") as journal:
                journal.write(text)
        except OSError as error:
            raise InputError(f"cannot write {self.folder}: {error.strerror}") from error


def agree(first: Row, second: Row) -> bool | None:
    """Whether the two can both be right; None if they have no figure in common."""
    verdicts = []
    for name in ("value", "min", "max"):
        ranges = [_range(row, name) for row in (first, second)]
        if (
            ranges[0]
            and ranges[1]
            and (name == "value" or first["value"] is second["value"] is None)
        ):
            low, high = max(r[0] for r in ranges if r), min(r[1] for r in ranges if r)
            verdicts.append(
                low <= high or low - high <= _AGREEMENT * max(1, min(abs(low), abs(high)))
            )
    return all(verdicts) if verdicts else None


def document(title: str, rows: Sequence[Row]) -> dict[str, Any]:
    return {"format": FORMAT, "version": VERSION, "title": title, "rows": list(rows)}


def read_rows(path: Path) -> list[Row]:
    """Read the rows of a results folder, or of its JSON file."""
    source = Source.read(path / DOCUMENT if path.is_dir() else path)
    try:
        found = json.loads(source.text)
        if found["format"] == FORMAT and found["version"] <= VERSION:
            wanted = (
                *_COLUMNS,
                "key",
                "problem_key",
                "series",
                "settings",
                "family",
                "sweep",
                "size",
            )
            return [_with_numbers({key: row[key] for key in wanted}) for row in found["rows"]]
    except (ValueError, LookupError, TypeError):
        pass
    raise InputError(
        f"{source.name} is not the {DOCUMENT} of a benchmark that this planner can read"
    )


def to_csv(rows: Sequence[Row]) -> str:
    settings = list(dict.fromkeys(key for row in rows for key in _flat_settings(row)))
    lines = ([*map(_flat_settings(row).get, settings), *map(row.get, _COLUMNS)] for row in rows)
    return csv_text([*settings, *_COLUMNS], lines)


def _flat_settings(row: Row) -> dict[str, Any]:
    own = {
        f"asked_{k}" if k in _COLUMNS else k: x for k, x in row["settings"].items() if k != "set"
    }
    return own | {f"set_{name}": value for name, value in row["settings"]["set"].items()}


def description(run: Run) -> Row:
    settings = run.settings
    name = [Path(str(settings[key])).name for key in ("model", "instance") if key in settings]
    asked = {**settings["set"], **{key: settings[key] for key in _PROBLEM_KEYS if key in settings}}
    how = {k: x for k, x in settings.items() if k not in (*_UNNAMED_KEYS, *_PROBLEM_KEYS) and x}
    solver = settings.get("solver", PLANNER)
    method = [solver if solver in PEERS else how.pop("backend", "auto"), *_words(how)]
    method += [solver] * (solver not in (PLANNER, "auto", *PEERS))
    unsized = {key: value for key, value in asked.items() if key != run.sweep}
    return {
        "key": run.key,
        "problem_key": run.problem,
        "series": run.series,
        "settings": settings,
        "problem": " ".join([*name, *_words(asked)]),
        "family": " ".join([*name[: 1 if run.sweep == "instance" else 2], *_words(unsized)]),
        "method": " ".join(method),
        "sweep": run.sweep,
        "size": run.size,
        "repeat": run.repeat + 1,
    }


def _words(settings: Mapping[str, Any]) -> list[str]:
    return [f"{key}={show(value)}" for key, value in settings.items()]


def _range(row: Row, name: str) -> tuple[float, float] | None:
    if name == "value" and row["lower"] is not None:
        return row["lower"], row["upper"]
    if row[name] is None or row["status"] != "solved":
        return None
    error = row["error_bound"] or 0.0
    return (row[name] - error, row[name] + error) if error < math.inf else None


def _with_numbers(row: Row) -> Row:
    row = row | {key: float(row[key]) for key in _NUMBERS if row[key] is not None}
    if row["status"] == "solved" and not 0 < row["seconds"] < math.inf:
        raise ValueError("a run takes time")
    return row
