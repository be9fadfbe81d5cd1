"""Check the use of symmetry against brute force, or time it.

python scripts/check_symmetry.py random [COUNT [FIRST]]
    Solves random models with planted symmetry, and a copy of each in which one number breaks it.
python scripts/check_symmetry.py time [PATTERN]
    Times the models of docs/symmetry.md as whole commands, within 120 s and 8 GB.
"""

import json
import re
import resource
import subprocess
import sys
import tempfile
import time
import traceback
from collections import Counter
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parent.parent))

from planner.compiler.symmetry import permutations
from planner.diagrams.table import orbit_values, program
from planner.mdp import quotient
from tests.oracles.random_symmetric import SymmetricModel, check_symmetric_model
from tests.oracles.stars import STARS

BACKENDS = ["table", "add", "aadd"]
RUNS = {
    "star": "sysadmin --set n=100 --set topology=star",
    "ring 20": "sysadmin --set n=20",
    "ring 20 off": "sysadmin --set n=20 --symmetry off",
    "two-way ring 18": "sysadmin --set n=18 --set topology=two_way_ring",
    "two-way ring 18 off": "sysadmin --set n=18 --set topology=two_way_ring --symmetry off",
    "ring 22": "sysadmin --set n=22",
    "ring 22, horizon 40": "sysadmin --set n=22 --horizon 40",
    "ring 26, horizon 10": "sysadmin --set n=26 --horizon 10",
    **{f"Tamarisk {n}": f"Tamarisk_MDP_ippc2014 {n}" for n in (1, 2, 3, 4, 5, 7)},
}


def check_random(folder: Path, count: int = 1000, first: int = 1000) -> int:
    program.TUNING = program.TUNING._replace(worth_coarse_axes=0)
    failures, used, usual = 0, Counter(), quotient.TUNING
    for seed in range(first, first + count):
        options = {"backend": BACKENDS[seed % 3]} if seed % 7 == 0 else {}
        # With no count allowed, every symmetry is left to the backup on orbits.
        quotient.TUNING = usual._replace(most_values=1) if seed % 11 < 3 else usual
        # Small models stand in for large ones, whose last stage is kept by orbit too, and for large
        # groups, of which only some members are listed.
        orbit_values.TUNING = orbit_values.TUNING._replace(small=0 if seed % 4 else 2**12)
        permutations.TUNING = permutations.Tuning(most_members=400 if seed % 13 > 4 else seed % 13)
        try:
            whole, broken = (
                check_symmetric_model(seed, x, folder, **options) for x in (False, True)
            )
            kind = (
                "counts" if "solved_state_count" in (whole or {}) else "orbits" if whole else "none"
            )
            used[SymmetricModel(seed).shape, kind] += 1
            used["broken copies", "solved with less symmetry" if broken != whole else "alike"] += 1
        except Exception:
            failures += 1
            print(f"seed {seed}:\n{traceback.format_exc(limit=-2)}")
    for (shape, kind), times in sorted(used.items()):
        print(f"{shape}, {kind}: {times}")
    print(f"{failures} of {count} models failed")
    return failures


def time_runs(folder: Path, pattern: str = "") -> int:
    runs, failures = dict(RUNS), 0
    for name, write in STARS.items():
        (path := folder / f"{name}.txt").write_text(write(100))
        runs[f"star {name}"] = str(path)
    for name, arguments in runs.items():
        if not re.search(pattern, name):
            continue
        command = [sys.executable, "-m", "planner", "solve", *arguments.split(), "--json"]
        command += ["--solver", "value-iteration", "--time-limit", "120", "--memory-limit", "8G"]
        started, before = time.perf_counter(), resource.getrusage(resource.RUSAGE_CHILDREN)
        done = subprocess.run([*command, "--out", folder / name], capture_output=True, check=False)
        wall, after = time.perf_counter() - started, resource.getrusage(resource.RUSAGE_CHILDREN)
        s, cpu = json.loads(done.stdout), sum(after[:2]) - sum(before[:2])
        failures += bool(done.returncode)
        figures = f"{wall:.1f} s, {cpu:.1f} s of CPU, {s.get('peak_memory_mb', 0):.0f} MB"
        size = sum(path.stat().st_size for path in (folder / name).glob("*"))
        figures += f", a folder of {size / 1e6:.2g} MB"
        states = s.get("symmetry", {}).get("states")
        print(f"{name}: {s.get('status')}, value {s.get('value')}, {states} states, {figures}")
    return failures


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as place:
        if sys.argv[1:2] == ["time"]:
            sys.exit(bool(time_runs(Path(place), *sys.argv[2:])))
        sys.exit(bool(check_random(Path(place) / "solution", *map(int, sys.argv[2:]))))
