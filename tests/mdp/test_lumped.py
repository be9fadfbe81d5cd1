"""The lumped backend against brute force and closed forms."""

import json
import math
from functools import cache
from pathlib import Path

import numpy as np
import pytest

import planner
from planner.compiler.lumping import layout, refinement
from planner.compiler.reachability import search
from planner.diagrams import lumped, packed
from planner.diagrams.manager import Budget, OutOfWork
from planner.mdp.bellman import auto, table
from planner.mdp.lookahead import action_values
from planner.runtime.errors import InputError
from tests.oracles.random_errands import random_errands
from tests.support import assert_keeps_its_bounds, read

# Only the first `needed` tasks pay. Each may be tried twice, and is then done or lost for good.
TASKS = """
param n = 4
param needed = 2
state tried[1..n]: bool = false
state spent[1..n]: bool = false
state done[1..n]: bool = false
action wait
action attempt[i in 1..n] {
  next tried[i] = true
  next spent[i] = tried[i]
  next done[i] ~ bernoulli(if done[i] then 1 else if spent[i] then 0 else 0.3 + i / 100)
  reward -0.001
}
reward count(done[i] for i in 1..needed)
horizon 6
"""


@cache
def errands(seed):
    text, mdp = random_errands(seed)
    mdp.optimal = cache(mdp.optimal)
    return read(text), mdp


@pytest.fixture
def as_if_large(tune):
    """Small models get several blocks, and their values are stored as tables."""
    tune(layout, block_size=6)
    tune(lumped, large=2, entries_per_node=math.inf)
    tune(packed, widths=(8, 2, 1), most_share=1)


@pytest.fixture
def lumps_in_third_backup(tune, monkeypatch):
    """`auto` finds that backup too costly on diagrams, once, and can turn to no other backend."""
    backup, overrun = auto.DiagramBellman.backup, set()

    def costly_backup(self, value, steps, rule):
        if steps == 3 and (key := (self.states, self.algebra.name)) not in overrun:
            overrun.add(key)
            raise OutOfWork
        return backup(self, value, steps, rule)

    tune(search, short_list_work=0)
    tune(auto, first_allowance=1e12)
    monkeypatch.setattr(auto.DiagramBellman, "backup", costly_backup)
    monkeypatch.setattr(table.TablePlanner, "fits", lambda *_: False)
    monkeypatch.setattr(auto, "cost_of_a_state", lambda _: math.inf)


def check(seed, **options):
    """Every value is optimal, and every action is the first of the best ones."""
    model, mdp = errands(seed)
    solution = planner.solve(model, horizon=6, **options)
    assert solution.summary["backend"] == "lumped"
    assert solution.summary["error_bound"] < 1e-9
    assert_keeps_its_bounds(solution, mdp, 6)
    for state in mdp.states:
        values = {a: mdp.q(mdp.optimal(6)[5], state, a) for a in mdp.moves[state]}
        best = next((a for a, q in values.items() if q >= max(values.values()) - 1e-12), None)
        assert solution.action(mdp.named(state)) == best
    return solution


@pytest.mark.parametrize("seed", range(8))
def test_random_models_agree_with_brute_force(seed):
    check(seed, backend="lumped")


@pytest.mark.parametrize("seed", range(8, 16))
def test_so_they_do_in_blocks_and_stored_as_tables(seed, as_if_large):
    check(seed, backend="lumped")


@pytest.mark.parametrize("seed", range(16, 20))
def test_the_policies_of_earlier_steps_may_be_stored_as_tables(seed, tune, tmp_path):
    tune(lumped, small=1, entries_per_policy_node=math.inf)
    planner.save_solution(check(seed, backend="lumped"), tmp_path / "saved")
    solution = planner.load_solution(tmp_path / "saved")
    assert isinstance(solution.policy.stages.items[2].policy, lumped.StoredLumped)
    assert json.loads((tmp_path / "saved/solution.json").read_text())["version"] == 2
    assert_keeps_its_bounds(solution, errands(seed)[1], 6)
    values, actions = solution.to_arrays(3)
    for state in errands(seed)[1].states:
        point = tuple(map(int, state))
        assert values[point] == pytest.approx(errands(seed)[1].optimal(6)[3][state])
        assert actions[point] == solution.policy.decide([point], 3).actions[0]
    earned = planner.evaluate(solution).summary["value"]
    assert earned == pytest.approx(solution.summary["value"], abs=1e-9)


def test_the_summary_tells_that_a_value_is_a_table(as_if_large, run):
    Path("tasks.mdp").write_text(TASKS)
    assert "value a table of" in run("solve", "tasks.mdp", "--backend", "lumped").stdout


@pytest.mark.parametrize("seed", range(4))
def test_auto_takes_over_the_values_of_its_diagrams(seed, lumps_in_third_backup):
    assert "from backup 3 on" in check(seed).summary["backend_reason"]


@pytest.mark.parametrize("solver", ["value-iteration", "policy-iteration"])
@pytest.mark.parametrize("seed", range(3))
def test_an_infinite_horizon_stops_within_the_tolerance(seed, solver):
    model, mdp = errands(seed)
    solution = planner.solve(model, backend="lumped", solver=solver)
    assert_keeps_its_bounds(solution, mdp, math.inf)
    assert solution.summary["error_bound"] <= 1e-6


@pytest.mark.parametrize("seed", range(3))
def test_approx_keeps_its_promise(seed, as_if_large):
    model, mdp = errands(seed)
    solution = planner.solve(model, backend="lumped", horizon=8, approx=0.05)
    assert (
        solution.summary["error_bound"] <= 0.05 * assert_keeps_its_bounds(solution, mdp, 8) + 1e-11
    )


@pytest.mark.parametrize("seed", range(4))
def test_merged_values_of_diagrams_keep_their_bounds(seed, lumps_in_third_backup):
    model, mdp = errands(seed)
    solution = planner.solve(model, horizon=5, approx_step=0.2)
    assert solution.summary["backend"] == "lumped"
    assert_keeps_its_bounds(solution, mdp, 5)


def test_only_what_can_pay_is_told_apart():
    """A task is untried, tried once, done or lost. Those that do not pay are left out."""
    summary = planner.solve(read(TASKS, n="12", needed="3"), backend="lumped").summary
    assert f"fall into {4**3} classes" in summary["backend_reason"]
    summary = planner.solve(read(TASKS, n="12", needed="1"), backend="lumped").summary
    assert summary["value"] == pytest.approx(0.31 * 5 - 0.001 + 0.69 * (0.31 * 4 - 0.001), 1e-12)


@pytest.mark.parametrize("seed", [2, 3, 4])
def test_a_stopped_run_is_stored_and_goes_on(seed, as_if_large, tmp_path):
    def stop(report):
        if report[0] == 3:
            raise KeyboardInterrupt

    def stored(solution):
        planner.save_solution(solution, tmp_path / "solution")
        return planner.load_solution(tmp_path / "solution")

    model, mdp = errands(seed)
    stopped = stored(planner.solve(model, horizon=6, backend="lumped", observer=stop))
    assert isinstance(stopped.resume_state.lower, lumped.StoredLumped)
    resumed = stored(planner.solve(model, resume=stopped))
    assert (resumed.summary["resumed_from"], resumed.summary["backend"]) == (3, "lumped")
    assert_keeps_its_bounds(resumed, mdp, 6)
    drawn = resumed.value_function.diagram().evaluate(np.array(mdp.states, np.int64))
    assert drawn == pytest.approx([mdp.optimal(6)[6][state] for state in mdp.states])


@pytest.mark.parametrize(
    ("shape", "kinds", "most_share"),
    [([3] * 10, 0, 0.1), ([5, 700, 7], 0, 0.3), ([4] * 6, 3, 1), ([4] * 6, 2**40, 1), ([9], 2, 1)],
)
def test_a_packed_table_keeps_every_entry(shape, kinds, most_share):
    """The entries are sums of the places on the axes, or are drawn from so many kinds."""
    size = math.prod(shape)
    sums = np.indices(shape).sum(axis=0).ravel()
    entries = (np.random.default_rng(0).integers(kinds, size=size) if kinds else sums) / 7
    layers, leaves = packed.packed(entries, shape, Budget())
    assert sum(array.nbytes for array in [*layers, leaves]) <= most_share * entries.nbytes
    assert np.array_equal(packed.unpacked(layers, leaves, size), entries)
    assert np.array_equal(leaves[packed.places_in_leaves(layers, size, np.arange(size))], entries)


@pytest.mark.parametrize("seed", range(8, 12))
def test_all_actions_are_valued_with_no_diagram(seed, as_if_large, monkeypatch):
    """Dominated actions are among them."""
    model, mdp = errands(seed)
    solution = planner.solve(model, horizon=6, backend="lumped")
    monkeypatch.setattr(lumped.StoredLumped, "reduced", None)
    for state, found in zip(mdp.states, action_values(solution, mdp.states, None), strict=True):
        expected = {a: mdp.q(mdp.optimal(6)[5], state, a) for a in mdp.moves[state]}
        assert found == pytest.approx(expected)


def test_a_gain_that_a_shared_reward_turns_into_a_tie_drops_no_action():
    text = "state x: bool = false\naction a\naction b { reward 1e-8 }\nnext x = not x\n"
    model = read(text + "reward (if x then 1e9 else 2e9)\nhorizon 3")
    assert planner.solve(model, backend="lumped").action({"x": False}) == "a"


@pytest.mark.parametrize("seed", range(4))
def test_the_saved_policy_is_evaluated_on_the_classes(seed, lumps_in_third_backup):
    model, mdp = errands(seed)
    evaluation = planner.evaluate(planner.solve(model, horizon=6, backend="lumped"))
    assert evaluation.summary["backend"] == "lumped"
    assert evaluation.summary["value"] == pytest.approx(mdp.mean(mdp.optimal(6)[6]), 1e-12)


@pytest.mark.parametrize(
    ("policy", "value"),
    [
        ("attempt[4]", -0.006),  # which is dominated
        (lambda state: "wait" if state["tried[4]"] else "attempt[4]", -0.001),
    ],
)
def test_other_policies_go_back_to_diagrams(policy, value, lumps_in_third_backup):
    summary = planner.evaluate(planner.solve(read(TASKS), backend="lumped"), policy).summary
    assert summary["backend"] == "add"
    assert summary["backend_reason"].startswith("in backup 3, the policy")
    assert summary["value"] == pytest.approx(value, 1e-12)


@pytest.mark.parametrize(
    ("text", "options", "cause"),
    [
        (TASKS + "state x: bool = false\nnext x = done[1]'\nreward count(x)", {}, "reads done"),
        (TASKS + "reward (if spent[1] then -inf else 0)", {}, "minus infinity"),
        (TASKS, {"keep_order": True}, "--keep-order"),
        (
            "state x[1..7]: bool\nfor i in 1..7:\n  next x[i] ~ bernoulli(0.5)\n"
            "action wait\nreward count(x)\nhorizon 2",
            {},
            "more than 64 outcomes",
        ),
    ],
)
def test_a_refusal_names_its_cause(text, options, cause):
    with pytest.raises(InputError, match=f"cannot be lumped.*{cause}.*leave out --backend"):
        planner.solve(read(text), backend="lumped", **options)


def test_a_large_group_is_refused(tune):
    tune(refinement, most_values=4)
    with pytest.raises(InputError, match="more than 4 joint values"):
        planner.solve(read(TASKS), backend="lumped")


def test_observations_are_refused():
    with pytest.raises(InputError, match="state in view"):
        planner.solve(planner.load("tiger"), backend="lumped")


def test_classes_that_do_not_fit_end_the_run_at_once():
    summary = planner.solve(read(TASKS, n="20", needed="20"), backend="lumped").summary
    assert (summary["status"], summary["iterations"]) == ("memory_limit", 0)
