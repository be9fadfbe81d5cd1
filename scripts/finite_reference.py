"""Check and time every backend on the reference SPUDD files, and print a Markdown table.

python scripts/finite_reference.py [PATTERN]
"""

import json
import re
import sys
import tempfile
from pathlib import Path

from measure import SHARED, solve

import planner

BACKENDS = ("add", "aadd", "table", "auto")
OPTIONS = ("--horizon", 40, "--all-states", "--time-limit", 30, "--memory-limit", "4G")


def check(row: dict, folder: Path) -> None:
    solution = planner.load_solution(folder)
    pairs = [(solution.summary[key], row[key]) for key in ("min", "max")]
    for case in row["states"]:
        state = dict(zip(row["variables"], case["state"].split(), strict=True))
        pairs.append((solution.value(state), case["value"]))
    for found, expected in pairs:
        assert abs(found - expected) <= 1e-8 * max(1, abs(expected)), (row["file"], found, expected)


def cell(row: dict, backend: str) -> str:
    with tempfile.TemporaryDirectory() as place:
        folder = Path(place) / "solution"
        model = SHARED / "spudd" / row["file"]
        summary = solve(model, *OPTIONS, "--backend", backend, out=folder, repeats=2)
        if summary["status"] != "solved":
            return summary["status"].replace("_", " ")
        check(row, folder)
    chosen = f" ({summary['backend']}, {summary['peak_memory_mb']:.0f} MB)" * (backend == "auto")
    return f"{summary['seconds']['solve']:.3f}{chosen}"


if __name__ == "__main__":
    print(f"| File | {' | '.join(BACKENDS)} |\n|{'---|' * (1 + len(BACKENDS))}")
    for entry in json.loads((SHARED / "spudd" / "reference.json").read_text()):
        if re.search("".join(sys.argv[1:]), entry["file"]):
            cells = " | ".join(cell(entry, backend) for backend in BACKENDS)
            print(f"| {Path(entry['file']).stem} | {cells} |", flush=True)
