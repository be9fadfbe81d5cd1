"""Run `planner solve` in a process of its own, as a user would."""

import json
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

SHARED = Path(__file__).resolve().parents[2] / "shared"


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
