"""Run a command in a process of its own, as a user would."""

import json
import resource
import subprocess
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

SHARED = Path(__file__).resolve().parents[2] / "shared"


def children_seconds() -> float:
    """The processor time of all processes that have ended so far."""
    return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])


def timed(run: Callable[..., Any], *arguments: object) -> tuple[Any, float]:
    """The result of `command` or `solve`, and the processor time of its whole process."""
    before = children_seconds()
    return run(*arguments), children_seconds() - before


def process_seconds(*arguments: object) -> float:
    """The processor time of Python with these arguments. Its output goes to a file."""
    before, words = children_seconds(), [sys.executable, *map(str, arguments)]
    with tempfile.TemporaryFile() as output:
        subprocess.run(words, stdout=output, stderr=output, check=True)
    return children_seconds() - before


def command(*arguments: object) -> Any:
    words = [sys.executable, "-m", "planner", *map(str, arguments), "--json"]
    done = subprocess.run(words, capture_output=True, text=True, check=False)
    if done.returncode not in (0, 3):
        raise RuntimeError(done.stderr)
    return json.loads(done.stdout)


def solve(*arguments: object, out: Path | None = None, repeats: int = 1) -> Any:
    """The summary of the quickest run. Only runs below a second are repeated."""
    with tempfile.TemporaryDirectory() as folder:
        runs: list[Any] = []
        while not runs or (len(runs) < repeats and runs[0]["seconds"]["solve"] < 1):
            runs.append(command("solve", *arguments, "--out", out or Path(folder) / "solution"))
    return min(runs, key=lambda summary: summary["seconds"]["solve"])
