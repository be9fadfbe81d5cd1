"""Limits and Ctrl-C stop a run, even inside the kernel, and what was reached is saved."""

import json
import signal
import subprocess
import sys

import psutil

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
