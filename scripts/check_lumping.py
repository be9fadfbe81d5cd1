"""Time the lumped backend on the competition instances that it solves, and simulate its policies.

python scripts/check_lumping.py [PATTERN]
"""

import math
import re
import sys
import tempfile
from pathlib import Path

from measure import command, solve

INSTANCES = [
    *[("CooperativeRecon_MDP_ippc2011", number) for number in range(1, 11)],
    *[("AcademicAdvising_MDP_ippc2014", number) for number in range(1, 8)],
]


def instances(pattern: str) -> int:
    """An instance fails unless it is solved, and simulating its policy confirms the value."""
    failures = 0
    print("| Instance | Optimal value | Simulated | Backend | Seconds | MB |\n" + "|---" * 6 + "|")
    for name, number in INSTANCES:
        if re.search(pattern, f"{name} {number}"):
            with tempfile.TemporaryDirectory() as folder:
                run = solve(name, number, "--memory-limit", "8G", out=(out := Path(folder) / "out"))
                episodes = command("simulate", out, "--episodes", 10_000)
            value, mean, stderr = run["value"] or math.nan, episodes["mean"], episodes["stderr"]
            failures += not abs(value - mean) <= 4 * stderr
            print(
                f"| {name} {number} | {value:.10g} | {mean:.3f} ± {stderr:.3f} | {run['backend']} "
                f"| {sum(run['seconds'].values()):.1f} | {run['peak_memory_mb']:.0f} |",
                flush=True,
            )
    return failures


sys.exit(bool(instances("".join(sys.argv[1:]))))
