"""Stop each command and method in mid-run, and measure how well it keeps its limits.

    python scripts/check_limits.py [PATTERN]

Each hard problem runs under a time limit, under a memory limit, and until Ctrl-C. A row fails if
the command ends late, exceeds its memory, prints a traceback, or leaves a process behind.
"""

import os
import random
import re
import shlex
import signal
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path

import psutil

SECONDS, LATEST, MEGABYTES, MOST_MEMORY = 3, 4, 300, 1.25
SECONDS_TO_FILL_MEMORY = 15

RING = "solve sysadmin --horizon 50 --set n="
WITH_LIMITS = [
    "solve slow.txt",
    "solve machine --horizon 9000000",
    "solve inventory --horizon 1000000",
    *[f"{RING}40 --backend {backend}" for backend in ("auto", "add", "aadd", "sparse", "xadd")],
    *[f"{RING}{n} --backend table --horizon 5000" for n in (18, 19, 20)],
    f"{RING}20 --horizon 2 --all-states",
    f"{RING}40 --approx 0.01",
    f"{RING}40 --approx 0.01 --approx-method madcap",
    f"{RING}400 --approx 0.001 --approx-method factored",
    f"{RING}60 --solver anytime",
    "solve inventory --set items=3 --horizon 20",
    "solve inventory --set items=3 --horizon 20 --approx 0.01",
    "solve hidden.txt",
    "solve hidden.txt --backend add",
    "evaluate ring.solution --loss",
    "explain ring.solution --loss 0",
    "optimize coupled.txt",
    *[f"plan sand_castle --horizon 60 --method {m}" for m in ("mmap", "ssat", "ilp", "scenarios")],
    "plan sysadmin --set n=12 --horizon 30",
    *[f"mmap grid.uai --query-file grid.query --algorithm {a}" for a in ("sbfs", "ldfs")],
    *[f"ssat large.sdimacs --method {m}" for m in ("auto", "search", "elimination", "scenarios")],
    "ssat small.sdimacs --method ilp",
    "ssat large.sdimacs --count",
    *[f"infer grid.uai --backend {backend}" for backend in ("table", "add")],
    "infer rusty_robot --samples 10000000 -o samples.csv",
    "infer sysadmin --set n=40 --query up[1]@30 --do wait --estimate 100000000",
]
WITH_TIME_LIMIT = [
    "infer grid.uai --backend aadd",  # which is refused before it fills the memory
    "psdd learn bits.csv -o bits.psdd",
    "psdd learn bits.csv --constraint hard.cnf -o bits.psdd",
]
WITHOUT_LIMITS = [
    "check slow.txt",
    "convert slow.txt -o slow.prism",
    "simulate ring.solution --episodes 3000000",
    "export ring.solution --what value --depth 14 -o value.svg",
    "psdd count hard.cnf --minimize",
    "psdd equivalent hard.cnf hard.cnf",
    "bench suite.toml",
]


def clauses(rng, variables, count, width):
    rows = [
        [v * rng.choice([1, -1]) for v in rng.sample(range(1, variables + 1), width)]
        for _ in range(count)
    ]
    return "".join(" ".join(map(str, row)) + " 0\n" for row in rows)


def formula(rng, variables, count, width):
    half = variables // 2
    prefix = f"e {' '.join(map(str, range(1, half + 1)))} 0\n"
    prefix += "".join(f"r 0.{rng.randint(2, 8)} {v} 0\n" for v in range(half + 1, variables + 1))
    return f"p cnf {variables} {count}\n{prefix}{clauses(rng, variables, count, width)}"


def grid(rng, side):
    cells = range(side * side)
    edges = [(v, v + 1) for v in cells if (v + 1) % side] + [(v, v + side) for v in cells[:-side]]
    scopes = "".join(f"2 {a} {b}\n" for a, b in edges)
    tables = "".join(f"4 {' '.join(str(rng.randint(1, 9)) for _ in range(4))}\n" for _ in edges)
    return f"MARKOV\n{len(cells)}\n{'2 ' * len(cells)}\n{len(edges)}\n{scopes}{tables}"


def write_inputs():
    rng = random.Random(0)
    ring = subprocess.check_output(["planner", "domains", "sysadmin"], text=True)
    files = {
        "slow.txt": "state x[1..3000]: bool = false action a horizon 2\n"
        "reward sum(x[i] * x[j] for i in 1..3000, j in 1..3000)",
        "hidden.txt": re.sub(r"param n = \d+", "param n = 11", ring)
        + "\nobservation ping[1..2]: bool\n"
        "observe ping[i in 1..2] ~ bernoulli(if up[i]' then 0.8 else 0.3)",
        "coupled.txt": "var x[1..14]: int[0, 9]\n"
        "maximize sum(abs(x[i] - x[j] + i - 2 * j) for i in 1..14, j in 1..14 if i < j)",
        "grid.uai": grid(rng, 24),
        "grid.query": f"200 {' '.join(map(str, rng.sample(range(24 * 24), 200)))}",
        "small.sdimacs": formula(rng, 28, 48, 4),
        "large.sdimacs": formula(rng, 160, 320, 4),
        "hard.cnf": f"p cnf 120 240\n{clauses(rng, 120, 240, 3)}",
        "bits.csv": "".join(",".join(rng.choices("01", k=120)) + "\n" for _ in range(100_000)),
        "suite.toml": 'title = "Hard"\n[[runs]]\nmodel = "sysadmin"\nset = { n = 40 }',
    }
    for name, text in files.items():
        Path(name).write_text(text)
    solve = "planner solve sysadmin --set n=16 --horizon 3000 -o ring.solution"
    subprocess.run(solve.split(), check=True, capture_output=True)


def measured(line, seconds, interrupts=False):
    """Gives the exit code, the delay, the peak memory in MB, and what else went wrong."""
    due, family = time.monotonic() + seconds, set()
    with tempfile.TemporaryFile("w+") as log:
        process = psutil.Popen(
            ["planner", *shlex.split(line)], stdout=subprocess.DEVNULL, stderr=log, process_group=0
        )
        while not (ended := os.wait4(process.pid, os.WNOHANG))[0]:
            with suppress(psutil.Error):
                family |= set(process.children(recursive=True))
            if interrupts and time.monotonic() > due:
                interrupts = os.killpg(process.pid, signal.SIGINT)
            if time.monotonic() > due + 5 * LATEST:
                os.killpg(process.pid, signal.SIGKILL)
            time.sleep(0.02)
        peak = ended[2].ru_maxrss / 1024
        log.seek(0)
        faults = ["a traceback"] * ("Traceback" in log.read())
    faults += ["a process is left"] * any(each.is_running() for each in family)
    return os.waitstatus_to_exitcode(ended[1]), time.monotonic() - due, peak, faults


def check(line):
    ways = {"Ctrl-C": (line, SECONDS, True)}
    if line not in WITHOUT_LIMITS:
        ways["time"] = f"{line} --time-limit {SECONDS}", SECONDS
    if line in WITH_LIMITS:
        limits = f"--memory-limit {MEGABYTES}M --time-limit {SECONDS_TO_FILL_MEMORY}"
        ways["memory"] = f"{line} {limits}", SECONDS_TO_FILL_MEMORY
    cells, failures = [], []
    for way, arguments in ways.items():
        code, delay, peak, faults = measured(*arguments)
        faults += [f"exit code {code}"] * (code not in (0, 3, 130))
        faults += ["late"] * (delay > LATEST)
        faults += ["too much memory"] * (way == "memory" and peak > MOST_MEMORY * MEGABYTES)
        cells.append(f"{way} [{code}] {delay:+.1f} s" + f" {peak:.0f} MB" * (way == "memory"))
        failures += [f"{way}: {fault}" for fault in faults]
    print(f"{line}: {', '.join(cells)}", *[f"FAILS {each}" for each in failures], flush=True)
    return not failures


def main(pattern=""):
    signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job would ignore it
    lines = [x for x in WITH_LIMITS + WITH_TIME_LIMIT + WITHOUT_LIMITS if re.search(pattern, x)]
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        write_inputs()
        passed = sum(map(check, lines))
    print(f"{passed} of {len(lines)} keep their limits")
    sys.exit(passed < len(lines))


if __name__ == "__main__":
    main(*sys.argv[1:])
