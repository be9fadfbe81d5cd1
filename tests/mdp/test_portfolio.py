"""`--approx` with no named method chooses between value iteration and a sum of local terms."""

import itertools
import math

import pytest

import planner
from planner.compiler.reachability import search
from planner.mdp import portfolio
from planner.mdp.bellman import auto, reordering
from planner.mdp.factored.solver import FactoredIteration
from planner.runtime.status import LimitReached, Status
from tests.oracles.approximation_checks import check_promise
from tests.support import read

RING = "sysadmin", "--set", "n=30", "--horizon", 10

# A sum of local terms cannot hold this precondition, which reads every variable.
NOT_LOCAL = """
state on[1..40]: bool = false
for i in 1..40:
  next on[i] ~ bernoulli(0.2)
action wait
action collect {
  require count(on) >= 5
  reward 1
}
"""


@pytest.fixture
def impatient(tune):
    """Even the least work of value iteration calls for a factored attempt."""
    tune(portfolio, costly=0, share=math.inf, many_draws=0)


def test_a_cheap_model_is_solved_exactly_and_says_so():
    model = planner.load("sysadmin", n=8)
    summary = planner.solve(model, horizon=10, approx=0.05).summary
    assert summary["value"] == planner.solve(model, horizon=10).summary["value"]
    assert summary["backend_reason"].endswith("value iteration was cheap enough")


def test_a_large_ring_is_solved_by_local_terms(run):
    summary = run.json("solve", *RING, "--approx", 0.05)
    assert summary["backend"] == "factored"
    assert summary["backend_reason"].startswith("exact backups would take long")
    assert summary["error_bound"] <= 0.05 * summary["upper"]


@pytest.mark.parametrize("share", [0, 0.3, math.inf])
def test_the_promise_holds_however_the_two_take_turns(share, tune):
    tune(portfolio, costly=0, share=share)
    tune(auto, first_allowance=1000)
    tune(reordering, first_try=0, growth=0, fewest_steps_left=0)
    for seed in range(8):
        check_promise(seed, is_one_pass=False)


def test_value_iteration_goes_on_where_no_local_terms_exist(impatient):
    summary = planner.solve(read(NOT_LOCAL), horizon=2, approx=0.05).summary
    five_or_more = 1 - sum(math.comb(40, k) * 0.2**k * 0.8 ** (40 - k) for k in range(5))
    assert summary["value"] == pytest.approx(five_or_more)
    assert summary["backend_reason"].endswith("does not suit this model")


def test_value_iteration_goes_on_where_local_terms_are_too_coarse(impatient, monkeypatch):
    fit = FactoredIteration.steps

    def falls_short(solver):
        yield from fit(solver)
        raise LimitReached(Status.ACCURACY_LIMIT)

    monkeypatch.setattr(FactoredIteration, "steps", falls_short)
    model = planner.load("sysadmin", n=6)
    summary = planner.solve(model, horizon=4, approx=0.05).summary
    assert summary["value"] == pytest.approx(planner.solve(model, horizon=4).summary["value"])
    assert summary["backend_reason"].endswith("could not prove so small an error")


def test_a_hard_search_for_reachable_states_is_overtaken(tune):
    tune(search, short_list_work=1, set_work=1, list_work=1)
    tune(portfolio, search_step=math.inf)
    described = []
    model = planner.load("sysadmin", n=30)
    solution = planner.solve(model, horizon=2, approx=0.05, observer=described.append)
    assert solution.summary["backend"] == "factored"
    assert described[0].describe() == "seeking the reachable states"


def test_a_fault_is_reported_though_the_factored_attempt_meets_it_first(impatient):
    model = read("state x: int[0, 3] = 0\nnext x = x + 1\naction go\nreward x")
    with pytest.raises(planner.InputError, match=r"test\.txt:2"):
        planner.solve(model, horizon=9, approx=0.05)


@pytest.mark.parametrize("backups", [0, 99])
def test_a_limit_saves_the_result_with_the_smaller_error(backups, run, monkeypatch):
    fit = FactoredIteration.steps

    def stopped(solver):
        yield from itertools.islice(fit(solver), backups)
        raise LimitReached(Status.TIME_LIMIT)

    monkeypatch.setattr(FactoredIteration, "steps", stopped)
    summary = run.json("solve", *RING, "--approx", 0.05, code=3)
    assert summary["status"] == "time_limit"
    assert (summary["backend"] == "factored") == (summary["error_bound"] < 20) == bool(backups)
    assert planner.load_solution("sysadmin.solution").summary["backend"] == summary["backend"]


def test_local_terms_take_over_when_exact_backups_run_out_of_memory(monkeypatch):
    def refused(*_):
        raise MemoryError

    monkeypatch.setattr(auto.Auto, "backup", refused)
    summary = planner.solve(planner.load("sysadmin", n=4), horizon=3, approx=0.05).summary
    assert (summary["status"], summary["backend"]) == ("solved", "factored")
    assert summary["backend_reason"].startswith("exact backups ran out of memory")


def test_small_tables_of_many_actions_that_read_too_much_together_are_refused():
    model = read("""
state on[1..40]: bool = false
state lit: bool = false
for i in 1..40:
  next on[i] ~ bernoulli(0.2)
action wire[i in 1..40] { next lit = on[i] }
reward if lit then 1 else 0
""")
    with pytest.raises(planner.InputError, match="under one action or another, reads"):
        planner.solve(model, horizon=3, approx=0.05, approx_method="factored")


def test_a_short_horizon_does_not_hide_the_cost_of_a_large_table():
    summary = planner.solve(planner.load("river", n=24), horizon=5, approx=0.1).summary
    assert (summary["status"], summary["backend"]) == ("solved", "factored")
