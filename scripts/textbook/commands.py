"""Time whole commands on the textbook models, beside the reading and solving that they report.

python scripts/textbook/commands.py
"""

import json
import runpy
import subprocess
import sys
import tempfile
import time
from pathlib import Path

HERE = Path(__file__).resolve().parent

for folder in (HERE.parents[2] / "shared" / "textbook", HERE):
    for baseline, parameters, options in runpy.run_path(str(folder / "baselines.py"))["FINITE"]:
        words = [folder / "models" / f"{baseline.__name__}.txt", *options.split(), "--json"]
        words += [f"--set={name}={value}" for name, value in parameters.items()]
        with tempfile.TemporaryDirectory() as place:
            command = [sys.executable, "-m", "planner", "solve", *words, f"--out={place}/s"]
            started = time.perf_counter()
            summary = json.loads(subprocess.run(command, capture_output=True, check=True).stdout)
            whole = time.perf_counter() - started
        read, solve, write = summary["seconds"].values()
        print(
            f"{baseline.__name__:14} read {read:.3f}  solve {solve:.3f}  write {write:.3f}  "
            f"whole {whole:.2f} s, {whole / (0.5 + 2 * (read + solve)):.0%} of 0.5 s plus twice the first two  "
            f"{summary['peak_memory_mb']:.0f} MB",
            flush=True,
        )
