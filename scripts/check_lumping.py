"""Check the lumped backend on random models, or time it on the competition instances that it solves.

python scripts/check_lumping.py random [COUNT]
python scripts/check_lumping.py instances [PATTERN]
"""

import math
import re
import sys
import tempfile
import traceback
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parent.parent))

from planner.compiler.lumping import layout
from planner.diagrams import lumped, packed
from scripts.measure import command, solve
from tests.mdp.test_lumped import check

INSTANCES = [
    *[("CooperativeRecon_MDP_ippc2011", number) for number in range(1, 11)],
    *[("AcademicAdvising_MDP_ippc2014", number) for number in range(1, 8)],
]


def random_models(count: int) -> int:
    """Every other model is cut into blocks and stored as a table, as a large one is."""
    failures = 0
    for seed in range(1000, 1000 + count):
        layout.TUNING = layout.Tuning(block_size=6) if seed % 2 else layout.Tuning()
        lumped.TUNING = lumped.Tuning(2, math.inf) if seed % 2 else lumped.Tuning()
        packed.TUNING = packed.Tuning((8, 2, 1), 1)
        try:
            check(seed, backend="lumped")
        except Exception:
            failures += 1
            print(f"seed {seed}:\n{traceback.format_exc(limit=-2)}")
    print(f"{failures} of {count} models failed")
    return failures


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


match sys.argv[1:]:
    case ["random", *count]:
        sys.exit(bool(random_models(int(count[0]) if count else 1000)))
    case ["instances", *pattern]:
        sys.exit(bool(instances(pattern[0] if pattern else "")))
    case _:
        sys.exit(__doc__)
