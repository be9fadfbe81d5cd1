"""The table's limits and threads, and the choices of `auto`."""

import itertools
import math
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

import planner
from planner.diagrams.algebra import as_diagram
from planner.diagrams.stored import StoredTable
from planner.diagrams.table import plan, post_decision, program, schedule
from planner.mdp.bellman import finite
from planner.mdp.bellman import table as table_bellman
from planner.mdp.bellman.rounding import DenseRounding
from planner.runtime.isolation import isolated
from tests.support import GENERATORS, assert_keeps_its_bounds, solve


@pytest.fixture(params=[1, 4])
def tiny_slices(request, tune):
    size = request.param
    tune(schedule, cached=size, candidates_cached=size, least_slice=1, least_run=1)
    tune(program, worth_classes=0)
    tune(plan, worth_a_search=0)


@pytest.mark.parametrize("kind", GENERATORS)
@pytest.mark.parametrize("seed", range(1000, 1020))
def test_a_table_may_be_sliced_and_deferred_in_any_way(kind, seed, tiny_slices, tune):
    tune(plan, rows_per_value=[[0, 1, 2, 99][seed % 4]])
    text, mdp = GENERATORS[kind](seed)
    assert_keeps_its_bounds(solve(text, horizon=3, backend="table"), mdp, 3)


def test_states_in_which_all_actions_do_the_same_are_backed_up_together(
    tiny_slices, tune, monkeypatch
):
    text = """
        state on[1..7]: bool
        for i in 1..7: next on[i] ~ bernoulli(if on[i % 7 + 1] and not on[(i + 2) % 7 + 1] then 0.9 else i / 40)
        action wait
        action set[i in 1..7] { next on[i] ~ bernoulli(0.9)  reward -i / 10 }
        reward sum(on[i] * i for i in 1..7)
    """
    counts, by_class = [], program.Entries.by_class

    def counted(*arguments):
        counts.append(len(set((entries := by_class(*arguments)).of_state)))
        return entries

    tune(plan, rows_per_value=[1])
    monkeypatch.setattr(program.Entries, "by_class", counted)
    table, diagram = (solve(text, horizon=4, backend=name) for name in ("table", "add"))
    points = list(itertools.product([0, 1], repeat=7))
    assert 1 < counts[0] < 64
    assert table.value_function.at(points) == pytest.approx(
        diagram.value_function.at(points), rel=1e-12
    )
    assert table.decisions(points) == diagram.decisions(points)


CONVEYOR = """
    state load[1..4]: int[0, 2]
    state is_fast: bool
    state is_night: bool
    next load[1] ~ if load[2] == 2 then uniform(0, 1, 2) else if is_night then 0 else uniform(0..1)
    for i in 2..4: next load[i] = if load[i] == 2 then 1 else max(load[i - 1], load[i])
    next is_fast ~ bernoulli(if is_fast then 0.7 else 0.1)
    action wait
    action push { require load[1] > 0  next is_fast ~ bernoulli(0.9)  reward -0.2 }
    action clear { next load[4] = 0  reward if is_fast then load[4] else -1 }
    reward if is_night and load[3] == 2 then -inf else load[2] / 3
    discount 0.9
"""


@pytest.mark.parametrize("share", [0, 1])
def test_a_table_may_list_only_the_post_decision_states_that_occur(
    share, tiny_slices, tune, monkeypatch
):
    answers, narrow = [], post_decision.PostDecisions.narrow

    def recorded(*arguments):
        answers.append(narrow(*arguments))
        return answers[-1]

    tune(plan, rows_per_value=[99])
    tune(post_decision, least_entries=0, most_share=share)
    monkeypatch.setattr(post_decision.PostDecisions, "narrow", recorded)
    table, diagram = (solve(CONVEYOR, horizon=5, backend=name) for name in ("table", "add"))
    points = list(itertools.product(*[range(3)] * 4, [0, 1], [0, 1]))
    assert answers == [bool(share)]
    assert table.value_function.at(points) == pytest.approx(
        diagram.value_function.at(points), rel=1e-12
    )
    assert table.decisions(points) == diagram.decisions(points)


@pytest.mark.parametrize("kind", GENERATORS)
@pytest.mark.parametrize("seed", range(1020, 1030))
def test_quick_backups_may_be_done_in_leaps(kind, seed, tune):
    tune(finite, shortest_leap=1, longest_leap=3)
    tune(plan, rows_per_value=[99])
    tune(post_decision, least_entries=0, most_share=1)
    text, mdp = GENERATORS[kind](seed)
    assert_keeps_its_bounds(solve(text, horizon=8, backend="table"), mdp, 8)


@pytest.mark.parametrize("backend", ["table", "sparse"])
def test_a_leap_changes_no_stage_and_a_stop_in_one_can_be_resumed(backend, tune, monkeypatch):
    def stages(solution):
        points = np.array(list(itertools.product([0, 1], repeat=5)))
        return [
            (each.policy.evaluate(points).tolist(), each.value.evaluate(points).tolist())
            for each in solution.policy.stages.items
        ]

    def interrupted(self, *arguments):
        if next(calls) == 25:
            raise KeyboardInterrupt
        return rounding_of(self, *arguments)

    model, options = planner.load("sysadmin", n=5), {"horizon": 40, "backend": backend}
    reported, calls, rounding_of = [], itertools.count(1), DenseRounding.of
    tune(finite, longest_leap=15)
    leaping = planner.solve(model, observer=lambda step: reported.append(step.iteration), **options)
    monkeypatch.setattr(DenseRounding, "of", interrupted)
    stopped = planner.solve(model, **options)
    resumed = planner.solve(model, resume=stopped)
    tune(finite, shortest_leap=math.inf)
    stepping = planner.solve(model, **options)
    assert reported[:3] == [1, 17, 33]
    assert (stopped.summary["status"], stopped.summary["iterations"]) == ("interrupted", 17)
    assert stages(leaping) == stages(stepping)
    assert leaping.summary["error_bound"] == stepping.summary["error_bound"]
    assert [policy for policy, _ in stages(resumed)] == [policy for policy, _ in stages(stepping)]
    assert resumed.summary["value"] == pytest.approx(stepping.summary["value"], rel=1e-12)


def test_the_thread_count_changes_no_bit():
    model = planner.load("sysadmin", n=16)
    one, many = (planner.solve(model, horizon=3, backend="table", threads=n) for n in (1, 3))
    for first, second in zip(one.policy.stages.items, many.policy.stages.items, strict=True):
        assert np.array_equal(first.value.leaves, second.value.leaves)
        assert np.array_equal(*[as_diagram(stage.policy).children for stage in (first, second)])


def test_threads_and_forked_children_of_a_program_may_solve_at_the_same_time():
    """The kernel's helper threads outlive a loop, and a child has none of them."""

    def value(observer=None, threads=2):
        solution = planner.solve(model, observer=observer, threads=threads, **options)
        return solution.summary["value"]

    def fork(_):
        found.append(isolated(value))

    model, found = planner.load("sysadmin", n=16), []
    options = {"horizon": 2, "backend": "table", "symmetry": "off"}
    found.append(value(fork))
    with ThreadPoolExecutor(2) as pool:
        found += pool.map(value, [None, None])
    assert found == [value(threads=1)] * 5


def test_the_thread_count_changes_no_bit_of_a_diagram():
    model = planner.load("sysadmin", n=10)
    one, two, table = (
        planner.solve(model, horizon=5, backend=name, threads=count)
        for name, count in [("add", 1), ("add", 2), ("table", 1)]
    )
    points = list(itertools.product([0, 1], repeat=10))
    assert (
        one.value_function.at(points)
        == two.value_function.at(points)
        == pytest.approx(table.value_function.at(points), rel=1e-12)
    )
    assert one.decisions(points) == two.decisions(points) == table.decisions(points)


def test_steps_that_were_kept_as_tables_are_stored_queried_drawn_and_evaluated(run, tune):
    tune(table_bellman, states_per_node=math.inf)
    # Work is checked every few thousand steps, so only a table this large can be cut short.
    Path("wide.mdp").write_text("""
        state wear: int[0, 4999] = 0
        state busy: bool = false
        next busy ~ bernoulli(0.5)
        action run { next wear = min(wear + 1, 4999)  reward if busy then 3 else 1 }
        action rest { reward 2 }
        reward wear == 4999
    """)
    for name in ("table", "add"):
        run("solve", "wide.mdp", "--all-states", "--horizon", 6, "--backend", name, "--out", name)
        for what in ("policy", "value"):
            run("export", name, "--what", what, "--steps-to-go", 4, "-o", f"{name}-{what}.txt")
    assert isinstance(planner.load_solution("table").policy.stages.items[3].policy, StoredTable)
    for what in ("policy", "value"):
        assert Path(f"table-{what}.txt").read_text() == Path(f"add-{what}.txt").read_text()
    for command, *rest in [["simulate"], ["query", "wear=2", "busy=false", "--steps-to-go", 4]]:
        assert run.json(command, "table", *rest) == pytest.approx(run.json(command, "add", *rest))
    assert run.json("evaluate", "table", "--loss")["loss"] == pytest.approx(0, abs=1e-12)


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
