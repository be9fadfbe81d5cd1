"""With no horizon, the outcomes beyond the cut of an unbounded draw come too."""

import math

import pytest

import planner
from tests.support import read

TRAP = """state caught: bool = false
let d ~ {draw}
action a {{ next caught = caught or {event} }}
"""
RARE = [("poisson(2)", "d > 100"), ("geometric(0.5)", "d == 500"), ("poisson(400)", "d == 0")]
BACKENDS = ["auto", "sparse", "add", "array"]


def solve(text, **options):
    return planner.solve(read(text), **options)


def assert_proven(summary, expected):
    assert summary["status"] == "solved"
    assert summary["lower"] - 1e-12 <= expected <= summary["upper"] + 1e-12
    assert summary["error_bound"] <= 1e-6


@pytest.mark.parametrize("backend", BACKENDS)
@pytest.mark.parametrize(("draw", "event"), RARE)
@pytest.mark.parametrize(
    ("aim", "gain"), [("reward caught", 1), ("reward 1 - caught\nterminal caught", 0)]
)
@pytest.mark.parametrize("all_states", [False, True])
def test_the_long_run_is_spent_beyond_the_cut(draw, event, aim, gain, backend, all_states):
    text = TRAP.format(draw=draw, event=event) + aim + "\nhorizon average"
    assert_proven(solve(text, backend=backend, all_states=all_states).summary, gain)


@pytest.mark.parametrize("backend", BACKENDS)
@pytest.mark.parametrize(("draw", "event"), [*RARE, ("poisson(2)", "d % 200 == 150")])
@pytest.mark.parametrize("aim", ["reward caught'", "cost 1", "reward 1"])
def test_a_total_that_ends_only_beyond_the_cut_is_refused(draw, event, aim, backend):
    aim += "\nterminal caught"
    with pytest.raises(planner.InputError, match=r"cannot be proven.*min\(d, \d+\)"):
        solve(TRAP.format(draw=draw, event=event) + aim, backend=backend)


@pytest.mark.parametrize("backend", BACKENDS)
def test_a_loop_that_pays_only_beyond_the_cut_is_not_free(backend):
    text = TRAP.format(draw="poisson(2)", event="false") + "reward d > 100\nhorizon inf"
    with pytest.raises(planner.InputError, match="cannot be proven"):
        solve(text, backend=backend)


def test_the_cap_of_the_message_is_accepted():
    text = TRAP.format(draw="poisson(2)", event="DRAW % 200 == 150")
    text += "reward caught\nhorizon average"
    with pytest.raises(planner.InputError) as refusal:
        solve(text.replace("DRAW", "d"))
    cap = str(refusal.value).split("as in ")[1].split(", or give")[0]
    assert_proven(solve(text.replace("DRAW", cap)).summary, 0)


@pytest.mark.parametrize("backend", BACKENDS)
def test_a_draw_that_saturates_allows_several_gains(backend):
    text = """state x: int[0, 2] = 0
    let d ~ poisson(2)
    action a { next x = if x > 0 then x else min(d, 2) }
    reward (x == 2) * d
    horizon average"""
    expected = 2 * (1 - 3 * math.exp(-2)) / (1 - math.exp(-2))
    assert_proven(solve(text, backend=backend).summary, expected)


@pytest.mark.parametrize("backend", BACKENDS)
def test_states_which_only_the_tail_reaches_are_solved_too(backend):
    text = """state x: int[0, 60] = 0
    let d ~ poisson(2)
    action a { next x = min(d, 60) }
    reward x
    horizon average"""
    summary = solve(text, backend=backend).summary
    assert_proven(summary, 2)
    assert summary["solved_state_count"] == 61


@pytest.mark.parametrize("backend", BACKENDS)
@pytest.mark.parametrize("end", ["terminal stock == 0", "horizon inf"])
def test_a_large_stock_is_sold_out_though_the_draw_does_not_saturate(backend, end):
    """The states above the first are at fault, so the tail is proven not to reach them."""
    text = f"""state stock: int[0, 90] = 80
    let d ~ poisson(2)
    action sell {{ require stock <= 80; next stock = max(stock - d, 0) }}
    reward min(d, stock)
    {end}"""
    assert_proven(solve(text, backend=backend).summary, 80)


def test_a_budget_does_not_ignore_a_state_beyond_the_cut():
    text = TRAP.format(draw="poisson(2)", event="d > 100")
    with pytest.raises(planner.InputError, match=r"risk is at least 1, against 0\.5"):
        solve(text + "reward caught\nspend risk: caught\nbudget risk <= 0.5\nhorizon average")


def test_a_stock_that_costs_in_every_step_has_no_finite_total():
    summary = planner.solve(planner.load("reorder"), horizon=math.inf).summary
    assert summary["value"] == summary["lower"] == math.inf


@pytest.mark.parametrize("backend", BACKENDS)
def test_only_the_moves_of_a_free_loop_must_saturate(backend):
    text = """state stock: int[0, 80] = 80
    let d ~ poisson(2)
    action wait
    action sell { next stock = max(stock - d, 0); reward min(d, stock) }
    terminal stock == 0"""
    solution = solve(text, backend=backend)
    assert_proven(solution.summary, 80)
    assert planner.evaluate(solution, "wait").summary["value"] == 0


@pytest.mark.parametrize("backend", BACKENDS)
def test_an_action_that_differs_only_beyond_the_cut_counts(backend):
    text = """state won: bool = false
    let d ~ poisson(2)
    action wait
    action try { next won = d > 100; reward won' }
    terminal won"""
    with pytest.raises(planner.InputError, match="cannot be proven"):
        solve(text, backend=backend)


def test_a_rule_need_not_be_legal_where_no_tail_leads():
    """To order up to 40 in each week costs the fixed 64, and 30 for the stock that is left."""
    solution = planner.solve(planner.load("reorder", least=-100, most=45))
    found = planner.evaluate(solution, rule="order[40 - stock]")
    assert found.summary["value"] == pytest.approx(64 * (1 - math.exp(-10)) + 30)


def test_spending_reads_a_draw_whose_cut_has_moved():
    text = """state x: int[0, 60] = 0
    let d ~ poisson(2)
    next x = min(d, 60)
    action rest
    action work { reward x; spend load: d }
    budget load <= 2
    horizon average"""
    summary = solve(text).summary
    assert summary["value"] == pytest.approx(2)
    assert summary["budgets"]["load"]["use"] >= 2 * (1 - math.exp(-2)) - 1e-9
