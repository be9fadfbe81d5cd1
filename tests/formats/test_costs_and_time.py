"""`cost`, `final`, `clock` and `column` mean the same in every command."""

import json
from functools import cache
from pathlib import Path

import pytest

import planner
from planner.mdp.bellman import array_states
from tests.support import read, solve

PRICES, DISCOUNT = [3, 1, 4, 2], 0.9
SHOP = """
param price = column("weeks.csv", "price")
clock week
state stock: int[0, 3] = 0
let demand ~ bernoulli(0.6)
action order[q in 0..2] {
  require stock + q <= 3
  next stock = max(stock + q - demand, 0)
  cost price[week] * q + 7 * (demand > stock + q)
}
terminal stock == 3
final cost 5 - 2 * stock
horizon len(price)
discount 0.9
"""


@cache
def cost(stock, week, horizon=4, discount=DISCOUNT):
    if stock == 3 or week > horizon:
        return 0 if stock == 3 else 5 - 2 * stock
    return min(q_cost(stock, week, q, horizon, discount) for q in range(min(2, 3 - stock) + 1))


def q_cost(stock, week, q, horizon=4, discount=DISCOUNT):
    after = [cost(max(stock + q - d, 0), week + 1, horizon, discount) for d in (0, 1)]
    lost = 0.6 * 7 * (stock + q == 0)
    return PRICES[week - 1] * q + lost + discount * (0.4 * after[0] + 0.6 * after[1])


@pytest.fixture
def shop(run):
    Path("data").mkdir()
    rows = "".join(f"{week};{price},0\n" for week, price in enumerate(PRICES, start=1))
    Path("data/weeks.csv").write_text(f"Prices\nWeek;Price\n{rows}")
    Path("data/shop.txt").write_text(SHOP)
    return "data/shop.txt"


@pytest.mark.parametrize(
    "options",
    [
        *[f"--backend {b}" for b in ("auto", "table", "add", "aadd", "xadd")],
        "--approx 1e-9 --approx-method factored",
    ],
)
def test_every_week_has_its_cost(run, shop, options):
    summary = run.json("solve", shop, *options.split())
    assert summary["sense"] == "minimize" and summary["min"] in (None, pytest.approx(0, abs=1e-6))
    assert summary["lower"] <= cost(0, 1) <= summary["upper"] <= summary["lower"] + 1e-6
    assert json.loads(Path("shop.solution/solution.json").read_text())["version"] == 2
    Path("data/weeks.csv").unlink()
    states = [(stock, week) for stock in range(3) for week in range(1, 5)]
    Path("states.csv").write_text("stock,week\n" + "".join(f"{s},{w}\n" for s, w in states))
    answers = run.json("query", "shop.solution", "--states", "states.csv", "--all-actions")
    for (stock, week), answer in zip(states, answers, strict=True):
        assert answer["value"] == pytest.approx(cost(stock, week))
        assert answer["action_values"]["order[1]"] == pytest.approx(q_cost(stock, week, 1))
    last = run.json("query", "shop.solution", "stock=1", "--steps-to-go", 1)
    assert last["value"] == pytest.approx(cost(1, 4))
    run("export", "shop.solution", "--what", "value", "-o", "cases.txt")
    assert ": -" not in Path("cases.txt").read_text().replace(": -0", "") or "factored" in options


def test_every_command_speaks_of_costs(run, shop):
    run("solve", shop)
    assert run.json("query", "shop.solution", "stock=0")["value"] == pytest.approx(cost(0, 1))
    assert "runs from 1 to 4" in run.error("query", "shop.solution", "stock=0", "week=5")
    assert "only once" in run.error(
        "query", "shop.solution", "stock=0", "week=2", "--steps-to-go", 1
    )
    simulated = run.json("simulate", "shop.solution", "--episodes", 4000, "--trace")
    assert abs(simulated["mean"] - cost(0, 1)) < 4 * simulated["stderr"]
    assert "cost" in simulated["trace"][0]
    assert run.json("evaluate", "shop.solution")["value"] == pytest.approx(cost(0, 1))
    never = run.json("evaluate", "shop.solution", "--rule", "order[week > 9]", "--loss")
    idle = sum(4.2 * DISCOUNT**t for t in range(4)) + 5 * DISCOUNT**4
    assert (never["value"], never["loss"]) == pytest.approx((idle, idle - cost(0, 1)))
    run("export", "shop.solution", "--what", "value", "--steps-to-go", 1, "-o", "last.csv")
    stock, week, value = Path("last.csv").read_text().split()[1].split(",")
    assert (stock, week, float(value)) == ("0", "4", pytest.approx(cost(0, 4)))
    run("plot", "shop.solution", "--steps-to-go", 1, "--steps-to-go", 3, "-o", "curves.svg")
    run("plot", "shop.solution", "--over", "week", "--over", "stock", "-o", "map.svg")
    facts = run.json("check", shop)
    assert (facts["states"], facts["clock"], len(facts["variables"])) == (4, "week", 1)
    assert cost(0, 1) <= run.json("plan", shop)["lower"] <= idle


def test_a_clock_that_is_solved_layer_by_layer_shows_every_week(run, shop, tune):
    tune(array_states, least_work=0)
    summary = run.json("solve", shop, "--backend", "array")
    assert (summary["solved_states"], summary["value"]) == ("by_step", pytest.approx(cost(0, 1)))
    late = run.json("query", "shop.solution", "stock=1", "week=3", "--all-actions")
    assert late["action_values"]["order[1]"] == pytest.approx(q_cost(1, 3, 1))
    run("export", "shop.solution", "--what", "value", "-o", "all.csv")
    rows = [line.split(",") for line in Path("all.csv").read_text().split()[1:]]
    expected = {(stock, week): cost(stock, week) for stock in range(4) for week in range(1, 5)}
    assert {(int(s), int(w)): float(x) for s, w, x in rows} == pytest.approx(expected)
    run("plot", "shop.solution", "--over", "week", "--over", "stock", "-o", "map.svg")
    assert run.json("evaluate", "shop.solution")["value"] == pytest.approx(cost(0, 1))


def test_the_horizon_and_the_discount_can_be_overridden(run, shop):
    expected = pytest.approx(cost(0, 1, 2, 0.5))
    assert run.json("solve", shop, "--horizon", 2, "--discount", 0.5)["value"] == expected
    assert run.json("evaluate", "shop.solution")["value"] == expected
    assert "index is outside" in run.error("solve", shop, "--horizon", 5)
    assert "finite horizon" in run.error("solve", shop, "--horizon", "inf")


def test_a_converted_model_keeps_its_value(run, shop):
    run("convert", shop, "-o", "copy.txt")
    copy = run.json("solve", "copy.txt", "--horizon", 3)
    assert (copy["sense"], copy["value"]) == ("minimize", pytest.approx(cost(0, 1, 3)))
    assert "negation" in run("convert", shop, "-o", "copy.spudd").stderr
    assert run.json("solve", "copy.spudd")["value"] == pytest.approx(-cost(0, 1))


def test_real_variables_take_costs_and_a_final_payment():
    text = """state x: real[0, 10] = 4
    action burn(u: real[0, 1]) { require u <= x; next x = x - u; cost u }
    final cost 3 * x"""
    solution = solve(text, horizon=2)
    assert solution.summary["value"] == pytest.approx(8)
    assert solution.value({"x": 0.5}, steps_to_go=1) == pytest.approx(0.5)


def test_a_hidden_state_takes_costs_and_a_clock(run):
    Path("guess.txt").write_text("""clock t
    state left: bool ~ bernoulli(0.5)
    state guess: bool = false
    observation seen: bool
    action look { observe seen = left; cost t }
    action say[b in bool] { next guess = b }
    final cost 10 * (guess != left)
    horizon 2""")
    summary = run.json("solve", "guess.txt")
    assert summary["lower"] <= summary["value"] == pytest.approx(1)
    late = run.json("query", "guess.solution", "left=true:0.8", "guess=false", "t=2")
    assert (late["value"], late["action"]) == (pytest.approx(2), "say[true]")
    assert run.json("simulate", "guess.solution")["mean"] == pytest.approx(1)


def test_a_cost_beside_a_reward_is_subtracted():
    summary = solve("state x: bool = true\naction a { reward 5; cost 2 }", horizon=1).summary
    assert (summary["sense"], summary["value"]) == ("maximize", 3)


def test_the_new_words_are_still_good_names():
    text = """param final = 2
    state clock: int[0, 5] = 1
    let cost = clock + final
    let column = cost
    action len { next clock = final
      reward column
      reward cost }"""
    assert solve(text, horizon=1).summary["value"] == 6


@pytest.mark.parametrize(
    ("statement", "message"),
    [
        ("clock a\nclock b", "only one clock"),
        ("clock x", "already defined"),
        ("clock t\nhorizon t", "a cycle"),
        ("clock t\nnext t = 1", "no state variable"),
        ("final reward x'", "only the current state"),
        ("action b { final reward 1 }", "inside an action"),
        ("reward len(x)", "takes a list"),
        ("param p = column(1)", "two names in quotes"),
        ('param p = column("none.csv", "a")', "there is no file"),
        ('param p = column("t.csv", "pric")', "did you mean 'price'"),
        ('param p = column("t.csv", "price")', r"t.csv:3:1: .* not 'n/a'"),
        ('param p = column("t.csv", "gap")', "an empty cell"),
    ],
)
def test_a_mistake_is_named(run, statement, message):
    Path("t.csv").write_text("price,gap\n1,\nn/a,2\n")
    with pytest.raises(planner.InputError, match=message):
        read(f"state x: bool\naction go\n{statement}")


SECOND = 'param p = column("t.csv", "demand")\nstate x: bool = true\naction go\nreward p[2]'


@pytest.mark.parametrize(
    ("table", "second"),
    [
        ("demand;price\n12;10,5\n1,250;9,25\n", 1.25),
        ("demand;price\n12;10.5\n1.250;9.25\n", 1.25),
        ("demand,day\n12,08.01.2024\n1.250,15.01.2024\n", 1.25),
        ("demand\n12\n\N{MINUS SIGN}3.5\n", -3.5),
    ],
)
def test_a_column_is_read_in_the_manner_of_its_file(run, table, second):
    Path("t.csv").write_text(table, encoding="utf-8")
    assert solve(SECOND, horizon=1).summary["value"] == second


@pytest.mark.parametrize("other", ["10,5", "10", "08.01.2024"])
def test_a_point_that_may_separate_thousands_is_not_guessed(run, other):
    Path("t.csv").write_text(f"demand;other\n12;{other}\n1.250;{other}\n")
    with pytest.raises(planner.InputError, match=r"t.csv:3:1: '1.250' is ambiguous"):
        read(SECOND)


@pytest.mark.parametrize(
    ("paid", "meaning"),
    [
        ("reward x", "is Rmax=? [ S ]."),
        ("cost x", "is minus Rmin=? [ S ]."),
        ("reward 3 * x - 1", "is Rmax=? [ S ] - 1."),
    ],
)
def test_a_prism_file_asks_for_the_long_run_average(run, paid, meaning):
    Path("m.txt").write_text(
        f"state x: bool = true\naction go {{ next x = not x }}\n{paid}\nhorizon average"
    )
    assert "does not say" not in run("convert", "m.txt", "-o", "m.prism").output
    assert Path("m.prism").read_text().splitlines()[1] == f"// The optimal value {meaning}"
