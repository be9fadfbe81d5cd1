"""Reproduce the figures of docs/psdd.md, check them against the reference, and print Markdown.

python scripts/psdd_reference.py        (needs: pip install pysdd)
"""

import json
import math
import tempfile
import time
import timeit
from pathlib import Path

import numpy as np
from measure import SHARED, command, timed

from planner.psdd.formats.tables import read_data
from planner.psdd.opening import open_psdd
from planner.runtime.errors import Source

FOLDER = SHARED / "inference" / "data" / "psdd"
EVERYTHING = json.loads((SHARED / "inference" / "reference.json").read_text())
REFERENCE = EVERYTHING["psdd"]


def score(psdd, data):
    return command("psdd", "query", psdd, "--data", FOLDER / data)["log_likelihood"]


def counts():
    known = {name: entry["models"] for name, entry in REFERENCE["model_counts"].items()}
    cases = {
        "courses": known["courses"],
        "paths:4x4": known["paths-4x4"],
        "rankings:10": known["ranking-10"],
        "rankings:20": math.factorial(20),
        FOLDER / "alarm.sdd": known["alarm"],
        FOLDER / "ranking-10.cnf": known["ranking-10"],
        FOLDER / "alarm.cnf": None,
        FOLDER / "c432.cnf": known["c432"],
    }
    print("| `psdd count` | Models | Seconds |\n|---|---|---|")
    for name, expected in cases.items():
        report, seconds = timed(command, "psdd", "count", name)
        models = report["models"]
        assert models == expected if expected else abs(math.log(models) - 136.970961932) < 1e-8
        shown = f"{models:,}" if expected else f"{models:.4e}"
        print(f"| `{Path(name).name}` | {shown} | {seconds:.1f} |", flush=True)


def with_gaps(path):
    cells = np.loadtxt(FOLDER / "nltcs.train.data", str, delimiter=",")
    cells[np.random.default_rng(0).random(cells.shape) < 0.3] = "?"
    np.savetxt(path, cells, "%s", ",")
    return path


def learning(folder):
    nltcs, rankings = FOLDER / "nltcs.train.data", FOLDER / "ranking-10.train.data"
    sdd = [rankings, "--constraint", FOLDER / "ranking-10.sdd"]
    cases = [
        ("nltcs", "", [nltcs]),
        ("nltcs", ", 30% of the values missing", [with_gaps(folder / "gaps.data")]),
        ("ranking-10", ", `rankings`", [rankings, "--constraint", "rankings"]),
        ("ranking-10", ", its `.sdd`", sdd),
        (
            "ranking-10",
            ", its `.sdd`, `--parameters-only --smoothing 1`",
            [*sdd, "--parameters-only", "--smoothing", 1],
        ),
    ]
    print("\n| `psdd learn` | Test log-likelihood | Parameters | Seconds |\n|---|---|---|---|")
    for name, detail, arguments in cases:
        report, seconds = timed(command, "psdd", "learn", *arguments, "-o", folder / "m.psdd")
        test = score(folder / "m.psdd", f"{name}.test.data")
        print(
            f"| {name}{detail} | {test:.4f} | {report['parameters']:,} | {seconds:.1f} |",
            flush=True,
        )
    assert abs(test - REFERENCE["ranking-10_learning"]["test"]) < 1e-9


def courses(folder):
    table, path = EVERYTHING["seed_examples"]["courses"]["distribution"], folder / "m.psdd"
    command("psdd", "learn", "courses", "--constraint", "courses", "--smoothing", 0, "-o", path)
    rows = np.array([list(map(int, bits)) for bits in table], np.int8)
    chances = np.exp(open_psdd(path).psdd.log_probabilities(rows))
    print(
        f"\nThe courses table is learned to within {abs(chances - list(table.values())).max():.0e}."
    )


def scoring():
    path, data = FOLDER / "nltcs.psdd", FOLDER / "nltcs.test.data"
    report, whole = timed(command, "psdd", "query", path, "--data", data)
    assert abs(report["log_likelihood"] - REFERENCE["nltcs"]["nltcs.psdd"]["test"]) < 1e-9
    psdd = open_psdd(path).psdd
    rows = read_data(Source.read(data), psdd.encoding).rows
    first, *later = timeit.repeat(
        lambda: psdd.log_probabilities(rows), timer=time.process_time, number=1, repeat=5
    )
    print(
        f"nltcs.psdd gives its test rows {report['log_likelihood']:.6f}. Scoring takes "
        f"{1000 * first:.0f} ms ({1000 * min(later):.0f} ms again), and the command {whole:.2f} s."
    )


if __name__ == "__main__":
    counts()
    with tempfile.TemporaryDirectory() as scratch:
        learning(Path(scratch))
        courses(Path(scratch))
    scoring()
