"""Kill, starve and race real runs, and check that a whole solution is always left.

python scripts/inject_faults.py [ROUNDS]
"""

import math
import os
import random
import resource
import subprocess
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path

import planner

MODEL, SIZE, HORIZON = "sysadmin", 10, 30
NOTES = Path("out/notes.txt")


def start(
    horizon: int, *more: object, most_bytes: int = resource.RLIM_INFINITY
) -> subprocess.Popen:
    words = "solve", MODEL, "--set", f"n={SIZE}", "--horizon", horizon, "--out", "out", *more
    return subprocess.Popen(
        [sys.executable, "-m", "planner", *map(str, words)],
        stdout=subprocess.DEVNULL,
        stderr=subprocess.PIPE,
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (most_bytes, most_bytes)),
    )


def ended(process: subprocess.Popen) -> int:
    assert b"Traceback" not in (messages := process.communicate()[1]), messages
    return process.returncode


def kill_and_resume(rng: random.Random) -> str:
    process = start(HORIZON, "--checkpoint-every", 0)
    while not Path("out.checkpoint").exists() and process.poll() is None:
        time.sleep(0.001)
    time.sleep(rng.uniform(0, 0.5))
    process.kill()
    code = ended(process)
    check(2, HORIZON)
    assert ended(start(HORIZON, "--resume")) == 0
    check(HORIZON)
    return "killed and resumed" if code else "ended before the kill"


def full_disk(rng: random.Random) -> str:
    code = ended(start(HORIZON, "--checkpoint-every", 0, most_bytes=int(2 ** rng.uniform(4, 18))))
    assert code in (0, 2)
    check(2 if code else HORIZON)
    assert ended(start(HORIZON, "--resume")) == 0
    check(HORIZON)
    return "ran out of space" if code else "had enough space"


def race(_: random.Random) -> str:
    runs = [start(horizon, "--checkpoint-every", 0) for horizon in (HORIZON, HORIZON - 1)]
    assert sorted(map(ended, runs)) in ([0, 0], [0, 2])  # the later may see a checkpoint
    check(HORIZON, HORIZON - 1)
    return "raced"


def check(*horizons: int) -> None:
    summary = planner.load_solution("out").summary
    assert summary["horizon"] in horizons and NOTES.read_text() == "mine"
    assert math.isclose(
        summary["value"], unbroken(summary["horizon"]).summary["value"], rel_tol=1e-12
    )


def unbroken(horizon: int) -> planner.Solution:
    return planner.solve(planner.load(MODEL, n=SIZE), horizon=horizon)


if __name__ == "__main__":
    outcomes = Counter[str]()
    for seed in range(int([*sys.argv[1:], 100][0])):
        with tempfile.TemporaryDirectory() as place:
            os.chdir(place)
            planner.save_solution(unbroken(2), "out")
            NOTES.write_text("mine")
            fault = [kill_and_resume, kill_and_resume, full_disk, race][seed % 4]
            outcomes[fault(random.Random(seed))] += 1
            os.chdir("..")
    print(*[f"{count} {what}" for what, count in outcomes.items()], sep="\n")
