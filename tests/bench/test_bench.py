"""Suites, their runs and their reports."""

import csv
import json
import subprocess
import sys
import threading
import time
from html.parser import HTMLParser
from pathlib import Path

import psutil
import pytest

from planner.bench import process, results, tables
from planner.bench.suite import bundled_suites, read_suite
from planner.bench.tables import Table
from planner.cli.bench import print_table

# With h steps, the best is to count up to n and stay there.
COUNT = "param n = 3  state x: 0..n = 0  action up { next x = min(n, x + 1) }  reward x"
SUITE = (
    'title = "<b>Counting</b>"\nmodel = "count.txt"\nhorizon = 4\n[[runs]]\nset = { n = "1..2" }\n'
)


@pytest.fixture
def suite(run):
    def write(text=SUITE):
        Path("count.txt").write_text(COUNT)
        Path("s.toml").write_bytes(text.encode())
        return "s.toml"

    return write


@pytest.fixture
def pretend(monkeypatch):
    """Replaces the process of a run, and lists the settings that it got."""

    def install(answer):
        calls = []
        monkeypatch.setattr(
            process, "isolated", lambda run, _: calls.append(run.settings) or answer(run.settings)
        )
        return calls

    return install


def test_a_suite_runs_reports_and_resumes(run, suite):
    rows = run.json("bench", suite(SUITE + 'backend = "table"'), "--jobs", 2)["rows"]
    assert [(row["size"], row["value"], row["backend"]) for row in rows] == [
        (1, 3, "table"),
        (2, 5, "table"),
    ]
    assert all("cores" in row["machine"] and row["version"] for row in rows)
    table = list(csv.DictReader(Path("s.results/results.csv").read_text().splitlines()))
    assert [(line["set_n"], line["value"]) for line in table] == [("1", "3.0"), ("2", "5.0")]

    tags, parser = [], HTMLParser()
    parser.handle_starttag = lambda tag, _: tags.append(tag)
    parser.feed(Path("s.results/report.html").read_text())
    assert "svg" in tags and "b" not in tags

    with Path("s.results/rows.jsonl").open("a") as journal:
        journal.write('\n{"half a row')
    again = run("bench", suite(SUITE.replace("1..2", "1..3") + 'backend = "table"'))
    assert "2 of 3 runs are already" in again.stderr
    assert [row["date"] for row in results.read_rows(Path("s.results"))][:2] == [
        row["date"] for row in rows
    ]
    assert "3 of 3 solved" in again.stdout


def test_a_limit_or_a_bad_model_is_one_row(run, suite):
    text = '[[runs]]\nmodel = "sysadmin"\nbackend = "add"\ntime_limit = 0.3\nset = { n = 40 }\n[[runs]]\nmodel = "count.txt"\nset = { m = 1 }'
    slow, bad = run.json("bench", suite(text), "--jobs", 2)["rows"]
    assert (slow["status"], bad["status"]) == ("time_limit", "bad_input")
    assert "'m'" in bad["message"]


def test_a_process_that_dies_is_one_row(run, suite):
    def kill_the_run():
        while not (
            found := [
                p for p in psutil.Process().children() if "planner.bench.worker" in p.cmdline()
            ]
        ):
            time.sleep(0.02)
        found[0].kill()

    threading.Thread(target=kill_the_run, daemon=True).start()
    rows = run.json("bench", suite())["rows"]
    assert [(row["status"], row["value"]) for row in rows] == [("crashed", None), ("solved", 5)]


def test_larger_sizes_are_given_up_after_a_limit(run, suite, pretend):
    calls = pretend(
        lambda s: {
            "status": "time_limit" if (s["backend"], s["set"]["n"]) == ("add", 2) else "crashed"
        }
    )
    rows = run.json(
        "bench", suite(SUITE.replace("1..2", "1..3") + 'give_up = true\nbackend = ["add", "table"]')
    )["rows"]
    assert [row["status"] for row in rows[:3]] == ["crashed", "time_limit", "skipped"]
    assert len(calls) == 5


def test_values_that_cannot_both_be_right_fail_the_suite(run, suite, pretend):
    pretend(
        lambda s: {
            "status": "solved",
            "seconds": 1.0,
            "error_bound": 0.1,
            "value": s["set"]["n"] * 0.15 * (s["backend"] == "add"),
        }
    )
    rows = run.json("bench", suite(SUITE + 'backend = ["add", "table"]'), code=1)["rows"]
    assert [row["agrees"] for row in rows] == [True, False, True, False]


def test_two_results_are_compared_by_their_median_times(run, suite, pretend):
    for name, times in [("old", iter([9.0, 4.0, 1.0, 16.0, 16.0, 16.0])), ("new", iter([2.0] * 6))]:
        pretend(lambda _, times=times: {"status": "solved", "seconds": next(times), "value": 1.0})
        run("bench", suite(SUITE + "repeats = 3"), "--out", name)
    assert [pair["speedup"] for pair in run.json("compare", "old", "new/results.json")] == [2, 8]
    assert "Geometric mean 4.00" in run("compare", "old", "new").stdout
    assert "is not the results.json" in run.error("compare", "old", "s.toml")


def test_a_long_table_keeps_its_columns_aligned(capsys):
    print_table(Table("Runs", ["Problem", "Time"], [[f"p{n}", "2 s"] for n in range(400)], "End"))
    lines = capsys.readouterr().out.splitlines()
    assert lines[:3] == ["Runs", "Problem  Time", "p0       2 s"]
    assert lines[-2:] == ["p399     2 s", "End"]


def test_a_peer_counts_by_its_best_engine_and_a_crash_flatters_nobody(run, suite, pretend):
    pytest.importorskip("stormpy")
    seconds = {
        ("planner", 1): 1.0,
        ("planner", 2): 1.0,
        ("storm-dd", 1): 7.0,
        ("storm-sparse", 1): 3.0,
    }
    calls = pretend(
        lambda s: {"status": "solved", "seconds": t}
        if (t := seconds.get((s["solver"], s["set"]["n"])))
        else {"status": "crashed"}
    )
    text = SUITE + 'solver = ["planner", "storm-dd", "storm-sparse"]\nrace = true\ntime_limit = 50'
    assert [
        line[1:] for line in tables.against_peers(run.json("bench", suite(text))["rows"]).lines
    ] == [["storm-sparse", "3.000", "1.000", "3.0"]]
    assert [call["time_limit"] for call in calls] == [50, 50, 50, 50, 7, 50]


def test_a_suite_as_windows_saves_it_is_the_same(suite):
    plain = read_suite(suite(SUITE + "time_limit = 5")).runs
    assert (
        read_suite(suite("\ufeff" + (SUITE + "Time-Limit = 5").replace("\n", "\r\n"))).runs == plain
    )


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("horizn = 3", "did you mean 'horizon'"),
        ("n = 3", "go in set"),
        ("instance = 4..9", "needs quotes"),
        ('backend = "fast"', "the backend is one of"),
        ("approx = 5", "a fraction from 0 to 1"),
        ("horizon = -1", "horizon"),
        ('memory_limit = "8"', "with its unit"),
        ('threads = "two"', "a whole number"),
        ('threads = "3..1"', "nothing would run"),
        ('solver = "spudd"', "storm-sparse"),
        ('model = "sysadmn"', "did you mean 'sysadmin'"),
    ],
)
def test_a_bad_suite_gets_a_message_with_its_line(run, suite, line, cause):
    first = run.error("bench", suite(f"{SUITE}{line}\n")).splitlines()[0]
    assert first.startswith("error: s.toml:6:") and cause in first
    assert not Path("s.results").exists()


def test_a_folder_of_other_things_is_left_alone(run, suite):
    assert "holds no results" in run.error("bench", suite(), "--out", ".")


@pytest.mark.parametrize("name", bundled_suites())
def test_the_bundled_suites_can_be_read(run, name):
    pytest.importorskip("rddlrepository")
    assert run.json("bench")[name] == read_suite(name).title
    assert len(read_suite(name).runs) == 120 or name != "ippc"


def test_a_cluster_survives_the_death_of_a_worker(run, suite):
    distributed = pytest.importorskip("distributed")
    options = {
        "host": "127.0.0.1",
        "dashboard_address": None,
        "scheduler_port": 0,
        "silence_logs": 50,
    }
    with distributed.LocalCluster(n_workers=2, threads_per_worker=1, **options) as cluster:
        victim, killed = psutil.Process(cluster.workers[0].pid), []

        def kill_in_mid_run():
            while not (children := victim.children()):
                time.sleep(0.02)
            Path("count.txt").unlink()  # the workers get the model with the run
            for each in (victim, *children):
                each.kill()
            killed.append(victim)

        name = suite(SUITE.replace("1..2", "1..3"))
        threading.Thread(target=kill_in_mid_run, daemon=True).start()
        rows = json.loads(
            run("bench", name, "--scheduler", cluster.scheduler_address, "--json").stdout
        )["rows"]
    assert killed and [row["value"] for row in rows] == [3, 5, 6]


CLUSTER = """
import distributed, time
options = {"host": "127.0.0.1", "dashboard_address": None, "scheduler_port": 0, "protocol": "tcp"}
cluster = distributed.LocalCluster(n_workers=1, threads_per_worker=1, processes=False, **options)
print(cluster.scheduler_address, flush=True)
time.sleep(300)
"""


def test_a_scheduler_that_dies_costs_no_finished_row(run, suite):
    pytest.importorskip("distributed")
    cluster = subprocess.Popen([sys.executable, "-c", CLUSTER], stdout=subprocess.PIPE, text=True)
    journal = Path("r/rows.jsonl").absolute()

    def kill_after_one_row():
        while not (journal.exists() and journal.read_text()):
            time.sleep(0.02)
        cluster.kill()

    with cluster:
        threading.Thread(target=kill_after_one_row, daemon=True).start()
        name, address = suite(SUITE.replace("1..2", "1..9")), cluster.stdout.readline().strip()
        try:
            message = run.error("bench", name, "--scheduler", address, "--out", "r")
        finally:
            cluster.kill()
    assert "no longer answers" in message and "Traceback" not in message
    assert json.loads(Path("r/results.json").read_text())["rows"][0]["value"] == 3


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ('"problem_key"', '"other"'),
        ('"lower":', '"lower": {}, "x":'),
        ('"seconds":', '"seconds": 0, "x":'),
    ],
)
def test_damaged_results_are_refused(run, suite, pretend, old, new):
    pretend(lambda _: {"status": "solved", "seconds": 1.0, "value": 1, "lower": 1, "upper": 1})
    run("bench", suite(SUITE), "--out", "r")
    run("compare", "r", "r")
    Path("r/results.json").write_text(Path("r/results.json").read_text().replace(old, new))
    assert "is not the results.json" in run.error("compare", "r", "r")
