"""Time every command and every public Python call beside a baseline, and print Markdown tables.

python scripts/benchmark.py [PATTERN] [--seed N]

It needs: pip install '.[test]' pyagrum scikit-learn fast-downward.translate sympy z3-solver

The rows are in scripts/cases, and docs/speed.md explains the columns.
"""

import os

os.environ["OPENBLAS_NUM_THREADS"] = os.environ["OMP_NUM_THREADS"] = "1"

import argparse
import gc
import re
import shlex
import shutil
import tempfile
import time
import warnings
from contextlib import chdir, redirect_stderr, redirect_stdout
from functools import partial
from pathlib import Path

import cases
from cases import CASES, FRESH, library, models, networks, psdds, solutions, solving  # noqa: F401
from measure import children_seconds, process_seconds

from planner import cli

GROWTH = 10
ENOUGH_SECONDS = 0.1  # A run is repeated, up to five times, until this much time has gone into it.
START_UPS = {
    "--version": "click",
    "--help": "click",
    "domains": "click",
    "completion bash": "click",
    "solve sysadmin --horizon 3": "click, numpy",
    "query sysadmin.solution up=true": "click, numpy",
    "infer rusty_robot": "click, numpy",
}


def least(measurement):
    times = []
    while len(times) < 5 and sum(times) < ENOUGH_SECONDS:
        times.append(measurement())
    return min(times)


def seconds(work):
    """The processor time of a function, with that of the processes which it starts. A number is a
    peer's recorded time."""

    def once():
        shutil.rmtree(FRESH, ignore_errors=True)
        before = time.process_time() + children_seconds()
        work()
        return time.process_time() + children_seconds() - before

    return work if isinstance(work, float) else least(once)


def in_process(command):
    """Run a command here, where its imports are done, with its output going to a file."""
    thresholds = gc.get_threshold()
    gc.set_threshold(cli.OBJECTS_BETWEEN_COLLECTIONS)
    with Path("printed.txt").open("w") as file, redirect_stdout(file), redirect_stderr(file):
        failure = outcome(command)
    gc.set_threshold(*thresholds)
    if failure:
        raise RuntimeError(f"{command}: {Path('printed.txt').read_text()[-500:]}")


def outcome(command):
    try:
        return cli.main(shlex.split(command), standalone_mode=False)
    except SystemExit as stop:
        return stop.code


def whole(command):
    shutil.rmtree(FRESH, ignore_errors=True)
    return process_seconds("-m", "planner", *shlex.split(command))


def shown(*times):
    return " / ".join(f"{1000 * x:,.{int(x < 0.01)}f}" for x in times)


def print_start_ups(pattern):
    if rows := {k: v for k, v in START_UPS.items() if re.search(pattern, f"start-up {k}")}:
        in_process("solve sysadmin --horizon 3")
        print("| Start-up | ms | Python importing | ms | Ratio |\n|---|---|---|---|---|")
    for command, modules in rows.items():
        pairs = [(whole(command), process_seconds("-c", f"import {modules}")) for _ in range(3)]
        ours, theirs = map(min, zip(*pairs, strict=True))
        cells = f"`{command}`", shown(ours), modules, shown(theirs), f"{ours / theirs:.1f}"
        print(f"| {' | '.join(cells)} |", flush=True)


def timed(case, size, is_first):
    """The seconds of the baseline, and of each row without its start-up and with it."""
    job = case.prepare(size)
    works = {case.command: job.command and partial(in_process, job.command), case.call: job.call}
    works = {name: work for name, work in works.items() if name}
    for work in filter(callable, [job.baseline, *works.values()]) if is_first else ():
        work()  # for its imports
    gc.collect()
    gc.freeze()  # or each collection would visit the libraries of all baselines
    rows = {name: (seconds(work), None) for name, work in works.items()}
    if case.command:
        rows[case.command] = rows[case.command][0], whole(job.command)
    return seconds(job.baseline), rows


def print_case(case):
    """Print its rows, and give the ratio of each on the large input."""
    base_small, small = timed(case, case.size, True)
    base_large, large = timed(case, case.size * GROWTH or 1, False)
    for name in small:
        (first, first_whole), (second, second_whole) = small[name], large[name]
        cells = [
            f"`{name}`",
            f"{case.size * GROWTH:,} {case.unit}" if case.size else case.unit,
            shown(first_whole, second_whole) if first_whole else "",
            shown(first, second),
            f"{second / first:.0f}",
            case.baseline,
            shown(base_small, base_large),
            f"{first / base_small:.1f} / {second / base_large:.1f}",
        ]
        print(f"| {' | '.join(cells)} |", flush=True)
    return [work / base_large for work, _ in large.values()]


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("pattern", nargs="?", default="", help="a regular expression for the rows")
    parser.add_argument("--seed", type=int, default=0, help="each seed gives other inputs")
    options, ratios = parser.parse_args(), []
    cases.seed = options.seed
    warnings.simplefilter("ignore")
    os.environ["PYGAME_HIDE_SUPPORT_PROMPT"] = "1"
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        print_start_ups(options.pattern)
        print("\n| Command or call | Large input | Whole, ms | Work, ms | Growth ", end="")
        print(f"| Baseline | Its ms | Ratio |\n{'|---' * 8}|")
        for case in CASES:
            if re.search(options.pattern, f"{case.group} {case.command} {case.call}"):
                ratios += print_case(case)
    count = f"{sum(round(ratio, 1) <= 2 for ratio in ratios)} of the {len(ratios)} rows"
    print(f"\nOn the large inputs of seed {cases.seed}, {count} have a ratio of at most 2.")


if __name__ == "__main__":
    main()
