"""How `--approx` spends its error in value iteration."""

import math

import pytest

import planner
from planner.mdp import compression, history
from tests.oracles.approximation_checks import WAYS, check_promise, check_pruning, force
from tests.support import solve

WEAK_ARCS = """
param n = 24
state up[1..n]: bool = true
for i in 1..n:
  let down = count(not up[7 * i % n + 1], not up[(11 * i + 5) % n + 1])
  next up[i] ~ bernoulli((if up[i] then 0.9 - i / (10 * n) else 0.3) * 0.998 ^ down)
action wait
action mend[i in 1..n] {
  next up[i] = true
  reward -9
}
reward count(up)
discount 0.9
"""


@pytest.mark.parametrize("large_table", [0, math.inf])
def test_exact_backups_report_the_exact_value(backend, large_table, tune):
    tune(compression, large_table=large_table)
    model = planner.load("sysadmin", n=5)
    exact = planner.solve(model, horizon=6, backend=backend)
    small = planner.solve(model, horizon=6, backend=backend, approx=0.05)
    for key in ("value", "lower", "upper"):
        assert small.summary[key] == pytest.approx(exact.summary[key], rel=1e-12)
    assert small.summary["policy_loss_bound"] < 1e-9
    assert small.summary["value_nodes"] < exact.summary["value_nodes"]
    first = {variable.name: True for variable in small.variables}
    assert abs(small.value(first) - exact.value(first)) <= small.summary["error_bound"]


def test_a_rounded_table_and_its_early_stop_keep_the_promise(tune):
    tune(compression, large_table=0)
    force("stopping", tune)
    assert sum(check_promise(seed, backend="table") for seed in range(16)) >= 2


@pytest.mark.parametrize("way", WAYS)
@pytest.mark.parametrize("method", ["apricodd", "madcap"])
def test_each_way_to_spend_the_error_keeps_the_promise_in_one_pass(method, way, tune):
    force(way, tune)
    assert sum(check_promise(seed, approx_method=method) for seed in range(10)) >= 1


@pytest.mark.parametrize("kind", ["add", "aadd"])
def test_a_pruned_backup_is_within_the_error_that_it_reports(kind, tune, monkeypatch):
    force("pruning", tune)
    assert sum(check_pruning(seed, monkeypatch, kind) for seed in range(32)) >= 10


def test_weak_arcs_and_poor_actions_go_so_that_the_value_stays_a_sum():
    summary = solve(WEAK_ARCS, horizon=10, approx=0.05, approx_method="madcap").summary
    assert summary["status"] == "solved"
    assert summary["error_bound"] <= 0.05 * summary["upper"]
    # With no arcs between them, each machine is a chain of two states. The arcs only do harm.
    unlinked = 0.0
    for i in range(1, 25):
        up = 1.0
        for step in range(10):
            unlinked += 0.9**step * up
            up = up * (0.9 - i / 240) + (1 - up) * 0.3
    assert summary["lower"] <= unlinked
    assert summary["upper"] >= unlinked * 0.998**20


def test_an_early_stop_serves_every_step_and_can_be_resumed(tune):
    force("stopping", tune)
    tune(history, kept_value_nodes=1)
    model = planner.load("sysadmin", n=4)
    exact = planner.solve(model, horizon=60).summary
    early = planner.solve(model, horizon=50, approx=0.05, backend="table")
    assert early.summary["iterations"] < 15
    assert early.policy.stages.items[48].value is not None
    best = planner.action_values(early).max(axis=-1)
    assert best == pytest.approx(early.to_arrays()[0], abs=2 * early.summary["error_bound"])
    longer = planner.solve(model, horizon=60, resume=early).summary
    assert longer["resumed_from"] == early.summary["iterations"]
    assert longer["lower"] <= exact["value"] <= longer["upper"]
    assert longer["error_bound"] <= 0.05 * exact["max"]
