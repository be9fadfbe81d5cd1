"""Compare the backups of the table backend with the memory bandwidth of this machine.

python scripts/table_bandwidth.py [--threads N] [PATTERN]

The baseline is STREAM's "add", c = a + b on arrays far larger than the cache, which counts 24 bytes
for each entry. A pass of a backup over a boolean also reads two entries and writes one, and is
counted in the same way. The time is that of the whole backup, with the choice of the best action.
"""

import argparse
import itertools
import os
import re
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np

import planner
from planner.compiler.problem import compile_problem
from planner.diagrams.table.cpts import cpts_of
from planner.diagrams.table.plan import Contraction, PlanSearch

MODELS = {
    "sysadmin --set n=20": lambda: planner.load("sysadmin", n=20),
    "SysAdmin 3": lambda: planner.load("SysAdmin_MDP_ippc2011", 3),
    "SysAdmin 4": lambda: planner.load("SysAdmin_MDP_ippc2011", 4),
    "Tamarisk 3": lambda: planner.load("Tamarisk_MDP_ippc2014", 3),
    "GameOfLife 7": lambda: planner.load("GameOfLife_MDP_ippc2011", 7),
}
BYTES_OF_AN_ENTRY, STREAM_ENTRIES, BACKUPS = 24, 2**25, 5


def stream_bandwidth(threads: int) -> float:
    """In bytes a second; the best of five."""
    a, b, c = (np.array_split(np.ones(STREAM_ENTRIES), threads) for _ in range(3))
    seconds = []
    with ThreadPoolExecutor(threads) as pool:
        for _ in range(5):
            started = time.perf_counter()
            list(pool.map(np.add, a, b, c))
            seconds.append(time.perf_counter() - started)
    return BYTES_OF_AN_ENTRY * STREAM_ENTRIES / min(seconds)


def entries_written(model: planner.Model) -> int:
    def after(table: Contraction) -> int:
        return sum(later.size + after(later) for later in table.later.values())

    problem = compile_problem(model)
    states = [variable for variable in problem.manager.order if variable in problem.states]
    cpts = cpts_of(problem.manager, states, [action.step for action in problem.actions])
    return after(PlanSearch(states, cpts, {}).best().first)


def backup_seconds(model: planner.Model, threads: int) -> float:
    """The quickest of a few backups."""
    ends: list[float] = []
    settings = {"backend": "table", "symmetry": "off", "all_states": True, "threads": threads}
    planner.solve(
        model, horizon=BACKUPS, observer=lambda _: ends.append(time.perf_counter()), **settings
    )
    return min(end - start for start, end in itertools.pairwise(ends))


def main() -> None:
    parser = argparse.ArgumentParser()
    parser.add_argument("pattern", nargs="?", default="")
    parser.add_argument("--threads", type=int, default=os.cpu_count())
    arguments = parser.parse_args()
    stream = stream_bandwidth(arguments.threads)
    print(f"STREAM add: {stream / 1e9:.1f} GB/s\n")
    print("| Model | Entries written | Seconds for a backup | GB/s | Over STREAM |")
    print("|---|---|---|---|---|")
    for name in filter(re.compile(arguments.pattern).search, MODELS):
        model = MODELS[name]()
        entries, seconds = entries_written(model), backup_seconds(model, arguments.threads)
        rate = BYTES_OF_AN_ENTRY * entries / seconds
        print(
            f"| {name} | {entries:.2g} | {seconds:.2f} | {rate / 1e9:.0f} | {rate / stream:.1f} |"
        )


if __name__ == "__main__":
    main()
