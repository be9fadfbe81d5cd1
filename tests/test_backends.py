"""The table's limits and threads, and the choices of `auto`."""

import numpy as np
import pytest

import planner
from tests.support import solve


def test_the_thread_count_changes_no_bit():
    model = planner.load("sysadmin", n=16)
    one, many = (planner.solve(model, horizon=3, backend="table", threads=n) for n in (1, 3))
    for first, second in zip(one.stages, many.stages, strict=True):
        assert np.array_equal(first.value.leaves, second.value.leaves)
        assert np.array_equal(first.policy.children, second.policy.children)


def test_a_table_that_cannot_fit_is_refused_and_an_earlier_solution_stays(run):
    run("solve", "sysadmin")
    summary = run.json("solve", "sysadmin", "--set", "n=40", "--backend", "table", code=3)
    assert (summary["status"], summary["iterations"]) == ("memory_limit", 0)
    assert "a table would need 163,840 GB" in summary["backend_reason"]
    assert run.json("query", "sysadmin.solution", "up=true")["value"] > 0


def test_auto_moves_to_a_table_when_the_diagram_fills_up():
    model = planner.load("sysadmin", n=11)
    auto, plain = (planner.solve(model, horizon=6, backend=b).summary for b in ("auto", "add"))
    assert auto["backend"] == "table"
    assert "from backup" in auto["backend_reason"]
    assert auto["value"] == pytest.approx(plain["value"], rel=1e-12)


def test_auto_keeps_diagrams_that_stay_small():
    text = """
        state done[1..50]: bool = false
        action work[i in 1..50] { next done[i] = i == 1 or done[max(1, i - 1)] }
        reward done[50]
    """
    summary = solve(text, horizon=53).summary
    assert (summary["backend"], summary["value"]) == ("add", 3)
