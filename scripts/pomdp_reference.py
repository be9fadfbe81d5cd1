"""Solve each published POMDP for a minute, simulate its policy, and print a Markdown table.

python scripts/pomdp_reference.py [PATTERN] [OPTION ...]
"""

import math
import re
import sys
import tempfile
import time
from pathlib import Path

from measure import SHARED, command, solve

PATTERN, OPTIONS = [*sys.argv[1:2], ""][0], sys.argv[2:]
LIMITS = "--time-limit", 60, "--memory-limit", "4G"


def row(path: Path, folder: Path) -> str:
    started = time.perf_counter()
    found = solve(path, *LIMITS, *OPTIONS, out=folder)
    seconds = time.perf_counter() - started
    earned = command("simulate", folder, "--episodes", 10_000)
    lower, upper, margin = found["lower"], found["upper"], 4 * earned["stderr"] + 1e-6
    assert lower - margin <= earned["mean"] <= upper + margin, (found, earned)
    cells = (
        path.name,
        found["horizon"],
        f"{math.floor(lower * 1e4) / 1e4:.4f}",
        f"{math.ceil(upper * 1e4) / 1e4:.4f}",
        f"{(upper - lower) / max(abs(lower), abs(upper)):.2%}",
        f"{earned['mean']:.3f} ± {earned['stderr']:.3f}",
        f"{seconds:.1f}",
        f"{found['peak_memory_mb']:.0f}",
    )
    return f"| {' | '.join(map(str, cells))} |"


if __name__ == "__main__":
    print(
        "| File | Horizon | Lower | Upper | Gap | Simulated | Seconds | MB |\n" + "|---" * 8 + "|"
    )
    with tempfile.TemporaryDirectory() as scratch:
        for file in sorted((SHARED / "spudd" / "pomdp").iterdir()):
            if re.search(PATTERN, file.name):
                print(row(file, Path(scratch) / "solution"), flush=True)
