"""Solve the published .pomdp and .pomdpx files, compare the bounds with SARSOP's recorded ones,
simulate each policy, and print a Markdown table.

python scripts/check_pomdp_files.py [PATTERN] [SECONDS] [FOLDER]

Each run has one thread, so that its time limit, 20 s by default, also limits its CPU time. Run this
on a quiet machine.
"""

import csv
import re
import statistics
import sys
import tempfile
from pathlib import Path

from measure import SHARED, command, timed

_DEFAULTS = ["", "20", str(SHARED / "formats" / "pomdp")]
PATTERN, SECONDS, FOLDER = [*sys.argv[1:], *_DEFAULTS[len(sys.argv) - 1 :]]
TOLERANCE = 1e-3  # at which SARSOP stopped
LEAST_COSTS = {"tiger_cost.pomdp": -19.3714}  # SARSOP maximises costs


def checked(row: dict[str, str], out: Path, ratios: list[float]) -> list[str]:
    """Print the file's line of the table, and give its faults."""
    name, path = row["file"], Path(FOLDER) / row["file"]
    _, reading = timed(command, "check", path)
    options = "--time-limit", SECONDS, "--threads", 1, "--tolerance", TOLERANCE, "--out", out
    found, seconds = timed(command, "solve", path, *options)
    earned = command("simulate", out, "--episodes", 2000)
    lower, upper, theirs, ratio = found["lower"], found["upper"], "", ""
    holds = {
        "it is read in under 5 s": reading < 5,
        "the simulation agrees": abs(earned["mean"] - found["value"])
        <= 4 * earned["stderr"] + (upper - lower) / 2 + 1e-6,
    }
    if name in LEAST_COSTS:
        holds["the least cost is within the bounds"] = (
            lower - 1e-4 <= LEAST_COSTS[name] <= upper + 1e-4
        )
    elif row["sarsop_lower"] != "-":
        low, high = float(row["sarsop_lower"]), float(row["sarsop_upper"])
        digits, theirs = 1e-5 * max(abs(low), abs(high)), f"{high - low:.3g}"
        holds["the bounds overlap SARSOP's"] = lower <= high + digits and low - digits <= upper
        if float(row["sarsop_cpu_s"]) >= 20:
            ratios.append((upper - lower) / (high - low))
            ratio = f"{ratios[-1]:.2f}"
    cells = (
        *(name, f"{reading:.1f}", f"{lower:.6g}", f"{upper:.6g}", f"{upper - lower:.3g}"),
        *(theirs, ratio, f"{earned['mean']:.4g} ± {earned['stderr']:.2g}", f"{seconds:.1f}"),
        f"{found['peak_memory_mb']:.0f}",
    )
    print(f"| {' | '.join(cells)} |", flush=True)
    return [f"{name}: it is false that {claim}" for claim, is_true in holds.items() if not is_true]


def main() -> None:
    print("| File | Check, s | Lower | Upper | Gap | SARSOP's | Ratio | Simulated | CPU s | MB |")
    print("|---" * 10 + "|")
    rows = csv.DictReader((Path(FOLDER) / "suite.tsv").read_text().splitlines(), delimiter="\t")
    faults, ratios = list[str](), list[float]()
    with tempfile.TemporaryDirectory() as scratch:
        for row in rows:
            if re.search(PATTERN, row["file"]):
                faults += checked(row, Path(scratch) / "solution", ratios)
    if ratios:
        print(f"\nThe median of {len(ratios)} ratios is {statistics.median(ratios):.2f}.")
    sys.exit("\n".join(faults) or None)


if __name__ == "__main__":
    main()
