"""Time the planner beside hand-written numpy on the textbook models, in CPU seconds on one thread.

python scripts/textbook/measure.py [--larger]

With --larger, some models get ten times the states. As in the shared compare.py, each side of a
ratio gets 50 ms on top.
"""

import json
import os
import resource
import runpy
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

HERE = Path(__file__).resolve().parent
ON_CPU_TIME = "import time; time.perf_counter = time.process_time; import planner.__main__"
LARGER = {
    "car_rental": {"N": 192},
    "reorder": {"hi": 9800},
    "bus_engine": {"n": 90_000},
    "admission": {"N": 50_000},
    "profit_target": {"T": 316, "target": 3570},
    "repair_budget": {"B": 30_000},
    "grid": {"W": 316, "H": 316},
    "counter": {"N": 500_000},
    "fishery": {"K": 30_000},
    "knapsack": {"C": 30_000},
}


def solved(*words: object) -> tuple[dict, float]:
    """The summary, and the CPU seconds of the whole command."""
    with tempfile.TemporaryDirectory() as place:
        command = [sys.executable, "-c", ON_CPU_TIME, "solve", *map(str, words), "--json"]
        before = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
        done = subprocess.run(
            [*command, "--threads=1", f"--out={place}/s"], capture_output=True, check=True
        )
        return json.loads(done.stdout), sum(
            resource.getrusage(resource.RUSAGE_CHILDREN)[:2]
        ) - before


def table(folder: Path, is_larger: bool) -> None:
    ratios = []
    for baseline, parameters, options in runpy.run_path(str(folder / "baselines.py"))["FINITE"]:
        name = baseline.__name__
        if is_larger and name not in LARGER:
            continue
        parameters |= LARGER[name] if is_larger else {}
        started = time.process_time()
        expected = baseline(**parameters)
        theirs = time.process_time() - started
        settings = [f"--set={key}={value}" for key, value in parameters.items()]
        summary, whole = solved(folder / "models" / f"{name}.txt", *options.split(), *settings)
        assert abs(summary["value"] - expected) <= 1e-5 + 1e-8 * abs(expected), name
        ours = summary["seconds"]["read"] + summary["seconds"]["solve"]
        ratios.append((theirs + 0.05) / (ours + 0.05))
        cells = [name, f"{summary['solved_state_count']:,}", f"{theirs:.3f}", f"{ours:.3f}"]
        cells += [f"{ratios[-1]:.2f}", f"{whole:.2f}", f"{summary['peak_memory_mb']:.0f}"]
        print(f"| {' | '.join(cells)} |", flush=True)
    print(f"geometric mean {statistics.geometric_mean(ratios):.2f}")


if __name__ == "__main__":
    os.environ["OPENBLAS_NUM_THREADS"] = "1"
    print("| Model | States | numpy | planner | Ratio | Whole command | MB |\n" + "|---" * 7 + "|")
    for each in (HERE.parents[2] / "shared" / "textbook", HERE):
        table(each, "--larger" in sys.argv)
