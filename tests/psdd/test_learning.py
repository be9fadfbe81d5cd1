"""What is learned, against closed forms and known distributions."""

import math
import random
from contextlib import nullcontext
from pathlib import Path

import numpy as np
import pytest

from planner.cli import progress
from planner.psdd.dependence import mutual_information
from planner.psdd.formats.circuits import psdd_text
from planner.psdd.growing import StructureLearner
from planner.psdd.opening import open_psdd
from planner.psdd.overlap import overlapping_primes
from tests.oracles.random_psdds import random_cnf, random_rows, random_vtree, table_of, write_rows

pytest.importorskip("pysdd")

COURSES = {"0010": 0.06, "0011": 0.54, "0111": 0.1, "1000": 0.044, "1010": 0.01}
COURSES |= {"1011": 0.006, "1100": 0.176, "1110": 0.04, "1111": 0.024}


def learn(run, *arguments, code=0):
    return run.json("psdd", "learn", *arguments, "-o", "m.psdd", code=code)


def learned_table():
    return {"".join(map(str, bits)): p for bits, p in table_of("m.psdd").items()}


@pytest.mark.parametrize("options", [[], ["--parameters-only"]])
def test_the_courses_table_is_reproduced(run, options):
    learn(run, "courses", "--constraint", "courses", "--smoothing", 0, *options)
    assert learned_table() == pytest.approx(COURSES)
    found = run.json("psdd", "query", "m.psdd", "kr=true", "--given", "ai=true", "--most-likely")
    assert found["probability"] == pytest.approx(0.124 / 0.67)
    assert list(found["most_likely"].values()) == [False, False, True, True]


def test_smoothing_is_added_to_every_count(run):
    write_rows("rows.data", [[1, 0]] * 5 + [[0, 1]] * 2 + [[1, 1]])
    Path("or.cnf").write_text("p cnf 2 1\n1 2 0")
    learn(run, "rows.data", "--constraint", "or.cnf", "--smoothing", 2, "--parameters-only")
    assert learned_table() == pytest.approx({"01": 4 / 12, "10": 8 / 12 * 0.7, "11": 8 / 12 * 0.3})


def test_em_finds_the_closed_form_where_only_the_second_value_is_ever_missing(run):
    # Dropping the incomplete rows would give the first variable a probability of 1/2.
    counts = {(0, 0): 30, (0, 1): 10, (1, 0): 4, (1, 1): 36, (1, None): 80}
    write_rows("rows.data", [row for row, n in counts.items() for _ in range(n)])
    report = learn(run, "rows.data", "--smoothing", 0)
    assert (report["incomplete_rows"], report["em_rounds"] > 1) == (80, True)
    expected = {"00": 0.25 * 0.75, "01": 0.25 * 0.25, "10": 0.75 * 0.1, "11": 0.75 * 0.9}
    assert learned_table() == pytest.approx(expected, abs=1e-3)


def noisy_copies(rng, count):
    """Bit i + 8 copies bit i, but for a chance of 0.1."""
    first = rng.random((count, 8)) < 0.5
    return np.hstack([first, first ^ (rng.random((count, 8)) < 0.1)]).astype(int).tolist()


def test_the_vtree_brings_dependent_variables_together(run):
    rng = np.random.default_rng(0)
    for name in ("train", "valid", "test"):
        write_rows(f"{name}.data", noisy_copies(rng, 2000))
    report = learn(run, "train.data", "--valid", "valid.data")
    truth = 8 * (math.log(0.5) + 0.1 * math.log(0.1) + 0.9 * math.log(0.9))
    score = run.json("psdd", "query", "m.psdd", "--data", "test.data")["log_likelihood"]
    assert score == pytest.approx(truth, abs=0.1)
    assert report["parameters"] < 60
    held_out = run.json("psdd", "query", "m.psdd", "--data", "valid.data")["log_likelihood"]
    assert report["held_out_log_likelihood"] == pytest.approx(held_out)


def test_independent_variables_gain_no_structure_and_a_seed_repeats(run):
    write_rows("rows.data", np.random.default_rng(0).integers(2, size=(10_000, 5)).tolist())
    assert learn(run, "rows.data")["parameters"] == 5
    first = Path("m.psdd").read_text()
    learn(run, "rows.data")
    assert Path("m.psdd").read_text() == first


@pytest.mark.parametrize("seed", range(20))
def test_splits_and_clones_keep_the_models_and_the_primes_apart(run, seed):
    rng, models = random.Random(seed), []
    while len(models) < 12:
        text, width, models = random_cnf(rng)
    Path("c.cnf").write_text(text)
    Path("given.vtree").write_text(random_vtree(rng, width))
    write_rows("one.data", models[:1])
    learn(run, "one.data", "--constraint", "c.cnf", "--vtree", "given.vtree")
    base, rows = open_psdd(Path("m.psdd")).psdd, np.array(random_rows(rng, models, 500), np.int8)
    grown = StructureLearner(base.circuit, rows, mutual_information(rows)).grown(0.1)
    Path("m.psdd").write_text(psdd_text(base.uniform(base.encoding, grown)))
    assert sorted(table_of("m.psdd")) == models
    assert grown.parameter_count > min(base.circuit.parameter_count, len(models) - 2)
    assert not overlapping_primes(grown)


def test_orders_that_stop_early_leave_the_rest_missing(run):
    Path("votes.txt").write_text("a > b > c\n" * 3 + "a > c > b\n" + "a\n" * 4 + "b > a\n" * 2)
    learn(run, "votes.txt", "--constraint", "rankings", "--smoothing", 0, "--parameters-only")
    found = run.json("psdd", "query", "m.psdd", "rank[1]=a", "rank[2]=b")
    assert found["probability"] == pytest.approx(0.8 * 0.75, abs=1e-3)


def test_a_time_limit_or_an_interrupt_saves_a_distribution(run, monkeypatch):
    assert learn(run, "courses", "--time-limit", 0, code=3)["status"] == "time_limit"
    assert sum(learned_table().values()) == pytest.approx(1)

    def interrupt(step):
        if step.iteration == 4:
            raise KeyboardInterrupt

    monkeypatch.setattr(progress, "progress_line", lambda: nullcontext(interrupt))
    report = learn(run, "courses", code=130)
    assert (report["status"], len(report["trials"])) == ("interrupted", 4)
    assert report["threshold"] != "inf"
    assert sum(learned_table().values()) == pytest.approx(1)


@pytest.mark.parametrize(
    ("rows", "constraint", "message"),
    [
        (
            "1,0,0,0\n1,0,0,1\n0,0,0,0",
            "courses",
            "rows:2:1: row 2 breaks 'require if ai then probability' (courses:8); so does one more",
        ),
        (
            "?,1,?,1\n0,1,?,0",
            "courses",
            "row 2 breaks 'require if kr then ai or logic' (courses:9)",
        ),
        ("0,?", "c.cnf", "row 1 breaks '1 2 0' (c.cnf:2), '1 -2 0' (c.cnf:3) together"),
        ("a,b,c\nb,b,c", "rankings", "row 2 breaks the rule that a ranking has each item once"),
        ("1,1,0", "exactly-one:3", "exactly one of x1, x2, x3"),
        (
            "1 2 4\n1 2",
            "paths:2x2",
            "row 2 breaks the rule that the edges form one simple path from 1 to 4",
        ),
        ("1", "never.cnf", "nothing satisfies never.cnf"),
    ],
)
def test_a_row_that_breaks_a_rule_is_named_with_it(run, rows, constraint, message):
    Path("c.cnf").write_text("p cnf 2 2\n1 2 0\n1 -2 0")
    Path("never.cnf").write_text("p cnf 1 2\n1 0\n-1 0")
    Path("rows").write_text(rows)
    assert message in run.error("psdd", "learn", "rows", "--constraint", constraint, "-o", "m.psdd")
    assert not Path("m.psdd").exists()
