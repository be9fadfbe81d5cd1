"""Limits and Ctrl-C stop a run, even inside the kernel, and what was reached is saved."""

import itertools
import json
import signal
import subprocess
import sys
import time
from pathlib import Path

import psutil
import pytest

import planner
from planner.runtime.isolation import isolated
from planner.runtime.limits import Limits, limited
from planner.runtime.memory import free_bytes, resident_bytes
from tests.support import read

HARD = ["solve", "sysadmin", "--set", "n=40", "--horizon", "50", "--backend", "add"]


def assert_bounds_are_sound(summary):
    """All 40 machines are up at first, and no step earns less than 0 or more than 40."""
    assert summary["value"] is None
    assert 1 <= summary["iterations"] < 50
    assert 40 - 1e-6 <= summary["lower"] < summary["upper"] <= 400


def test_the_time_limit_stops_a_run(run):
    summary = run.json(*HARD, "--time-limit", 2, code=3)
    assert summary["status"] == "time_limit"
    assert_bounds_are_sound(summary)
    assert "stopped early" in run("query", "sysadmin.solution", "up=true").stderr


def test_the_memory_limit_stops_a_run(run):
    limit = psutil.Process().memory_info().rss // 2**20 + 40
    summary = run.json(*HARD, "--memory-limit", f"{limit}M", code=3)
    assert summary["status"] == "memory_limit"
    assert_bounds_are_sound(summary)


def test_a_limit_that_allows_no_backup_gives_infinite_bounds(run):
    summary = run.json("solve", "machine", "--memory-limit", "1M", code=3)
    assert [summary[key] for key in ("iterations", "lower", "upper")] == [0, "-inf", "inf"]


def test_ctrl_c_stops_a_run(tmp_path):
    script = f"""
import contextlib, signal, sys, planner.cli, planner.cli.progress
signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job ignores it
tell = lambda report: print("backed up", file=sys.stderr, flush=True)
planner.cli.progress.progress_line = lambda: contextlib.nullcontext(tell)
planner.cli.main({[*HARD, "--json", "--time-limit", "60"]})
"""
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", script], cwd=tmp_path, **pipes) as process:
        process.stderr.readline()
        process.send_signal(signal.SIGINT)
        output, _ = process.communicate()
    assert process.returncode == 130
    assert json.loads(output)["status"] == "interrupted"
    assert_bounds_are_sound(json.loads((tmp_path / "sysadmin.solution/summary.json").read_text()))


SLOW_TO_READ = """state x[1..3000]: bool = false  action a  horizon 2
reward sum(x[i] * x[j] for i in 1..3000, j in 1..3000)"""


def peak_of(tmp_path, *arguments):
    """Runs the command in a process of its own. Gives its exit code, output and peak in MB."""
    script = """
import atexit, sys, planner.cli, planner.runtime.memory
atexit.register(lambda: print(planner.runtime.memory.peak_memory_mb(), file=sys.stderr))
planner.cli.start()
"""
    command = [sys.executable, "-c", script, *map(str, arguments), "--json"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    return done.returncode, json.loads(done.stdout), float(done.stderr.split()[-1])


@pytest.mark.parametrize("command", ["solve", "plan", "infer"])
def test_the_time_limit_stops_reading(run, command):
    Path("slow.txt").write_text(SLOW_TO_READ)
    found = run.json(command, "slow.txt", "--time-limit", 0.01, code=3)
    assert found["status"] == "time_limit" and "--time-limit" in found["error"]
    assert signal.getsignal(signal.SIGALRM) == signal.SIG_DFL


def test_the_memory_limit_stops_reading(tmp_path):
    (tmp_path / "slow.txt").write_text(SLOW_TO_READ)
    code, found, peak = peak_of(tmp_path, "solve", "slow.txt", "--memory-limit", "70M")
    assert (code, found["status"]) == (3, "memory_limit") and peak < 1.25 * 70


def test_a_long_horizon_keeps_the_memory_limit(tmp_path):
    options = "--horizon", 100_000, "--memory-limit", "100M"
    code, found, peak = peak_of(tmp_path, "solve", "machine", *options)
    assert code == 0 and peak < 125
    assert found["value"] == pytest.approx(planner.solve(planner.load("machine")).summary["value"])


def test_writing_many_formulas_keeps_the_memory_limit(tmp_path):
    options = "--horizon", 100_000, "--memory-limit", "70M"
    code, found, peak = peak_of(tmp_path, "solve", "inventory", *options)
    assert (code, found["status"]) == (3, "memory_limit") and peak < 1.25 * 70
    assert found["peak_memory_mb"] == pytest.approx(peak, rel=0.1)


@pytest.mark.parametrize("start", ["", "initial x[0] == x[16]"])
def test_a_large_table_is_saved_without_making_a_diagram_of_it(tmp_path, start):
    """Nothing changes, so one step is worth the number that the bits spell."""
    model = read(
        f"state x[0..16]: bool ~ bernoulli(0.25) {start} action a reward sum(2^i * x[i] for i in 0..16)"
    )
    saved = []
    options = {"backend": "table", "checkpoint": saved.append, "checkpoint_every": 0}
    solved = planner.solve(model, horizon=2, discount=0, **options).summary
    mean = 0.25 * (2**16 - 2) + (0.1 if start else 0.25) * (1 + 2**16)
    assert [saved[0].summary["lower"], saved[0].summary["upper"]] == pytest.approx([mean] * 2)
    assert solved["value"] == pytest.approx(mean, rel=1e-12)
    planner.save_solution(saved[0], tmp_path / "s")
    assert planner.load_solution(tmp_path / "s").value({"x": False, "x[3]": True}) == 8


@pytest.mark.parametrize(
    ("membership", "folder", "names", "cache"),
    [
        ("0::/job/step", "job", ("memory.max", "memory.current"), "inactive_file"),
        ("0::/", "", ("memory.max", "memory.current"), "inactive_file"),
        (
            "4:memory:/docker/1f",
            "memory",
            ("memory.limit_in_bytes", "memory.usage_in_bytes"),
            "total_inactive_file",
        ),
    ],
)
def test_the_free_memory_is_that_of_the_container(tmp_path, membership, folder, names, cache):
    (tmp_path / "proc/self").mkdir(parents=True)
    (tmp_path / "proc/self/cgroup").write_text(f"5:cpu:/\n{membership}\n")
    (group := tmp_path / "sys/fs/cgroup" / folder).mkdir(parents=True)
    (group / "memory.stat").write_text(f"anon 5\n{cache} 100\n")
    (group / names[1]).write_text("400\n")
    (group / names[0]).write_text("1000\n")
    assert free_bytes(tmp_path) == 700
    (group / names[0]).write_text("max\n")
    assert free_bytes(tmp_path) > 10**6


def test_isolated_work_gives_its_result_or_its_error():
    assert isolated(lambda: {"a": [1] * 10**5}, Limits().budget) == {"a": [1] * 10**5}
    with pytest.raises(ZeroDivisionError):
        isolated(lambda: 1 // 0, Limits().budget)


def test_isolated_work_is_killed_at_a_limit():
    before = psutil.Process().children()
    with pytest.raises(TimeoutError), limited(0.05, None) as budget:
        isolated(lambda: sum(itertools.count()), budget)
    with pytest.raises(MemoryError), limited(None, resident_bytes() + 2**25) as budget:
        isolated(lambda: (b"x" * 2**27, time.sleep(60)), budget)
    assert psutil.Process().children() == before


def test_a_programs_own_alarm_is_left_alone():
    def own(*_):
        pass

    before = signal.signal(signal.SIGALRM, own)
    try:
        planner.solve(planner.load("machine"), time_limit=60)
        assert signal.getsignal(signal.SIGALRM) is own
    finally:
        signal.signal(signal.SIGALRM, before)


@pytest.mark.parametrize("option", ["--samples", "--estimate"])
def test_samples_that_would_not_fit_are_not_drawn(run, option):
    limit = f"{resident_bytes() // 2**20 + 100}M"
    found = run.json("infer", "rusty_robot", option, 10**7, "--memory-limit", limit, code=3)
    assert f"give a smaller {option}" in found["error"]
