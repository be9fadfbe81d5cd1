"""Budgets, against mixtures of all policies and against models that are solved by hand."""

from pathlib import Path

import pytest

import planner
from tests.oracles.budget_checks import check_budgets
from tests.support import read

TRIP = """param tank = 1.5
state place: int[0, 2] = 0
terminal place == 2
action walk { next place ~ categorical(place + 1: 0.25, place: 0.75) }
action drive { next place = place + 1; spend fuel: 1 + place }
cost 1
budget fuel <= tank
"""
COINS = """state lucky: bool ~ bernoulli(0.25)
next lucky ~ bernoulli(0.25)
action pass
action bet[size in 1..1] { reward if lucky then 8 else 1; spend coins: size }
action lend { spend loans: 1 }
budget coins <= 1.5
budget loans >= 1
"""


def test_random_models_of_every_criterion():
    assert {"fixed", "drawn", "unmet"} <= set(map(check_budgets, range(24)))


def test_arrays_and_lists_agree_on_a_stock_with_a_service_level(run):
    Path("stock.txt").write_text("""state stock: int[0, 30] = 0
    let demand ~ poisson(4)
    action order[q in 0..30] {
      require stock + q <= 30
      next stock = max(stock + q - demand, 0)
      cost 10 * (q > 0) + stock'
      spend served: demand <= stock + q
    }
    budget served >= 0.95
    horizon average""")
    arrays, lists = (run.json("solve", "stock.txt", "--backend", b) for b in ("array", "sparse"))
    assert arrays["backend"] == "array" and arrays["value"] == pytest.approx(lists["value"])
    assert arrays["budgets"]["served"]["use"] == pytest.approx(0.95)
    simulated = run.json("simulate", "stock.solution", "--episodes", 500, "--steps", 100)
    assert simulated["uses"]["served"] == pytest.approx(0.95, abs=0.005)


def test_every_command_knows_the_lottery(run):
    """Driving saves 3 steps on either leg. The first takes 1 of fuel, and the second takes 2."""
    Path("trip.txt").write_text(TRIP)
    summary = run.json("solve", "trip.txt")
    assert summary["lower"] <= 8 - 3 - 0.75 <= summary["upper"] <= summary["lower"] + 1e-9
    fuel = summary["budgets"]["fuel"]
    assert (fuel["use"], fuel["shadow_price"]) == pytest.approx((1.5, 1.5))
    chances = run.json("query", "trip.solution", "place=1")["chances"]
    assert chances == pytest.approx({"walk": 12 / 13, "drive": 1 / 13})
    again = run.json("evaluate", "trip.solution", "--loss")
    assert (again["value"], again["loss"]) == pytest.approx((4.25, 0))
    rule = run.json("evaluate", "trip.solution", "--rule", "drive")
    assert (rule["value"], rule["budgets"]["fuel"]["use"]) == pytest.approx((2, 3))
    simulated = run.json("simulate", "trip.solution", "--episodes", 20000)
    assert (simulated["mean"], simulated["uses"]["fuel"]) == pytest.approx((4.25, 1.5), rel=0.02)
    assert simulated == run.json("simulate", "trip.solution", "--episodes", 20000)
    for kind in ("txt", "csv", "dot"):
        run("export", "trip.solution", "-o", f"policy.{kind}")
        assert "drive with 0.0769" in Path(f"policy.{kind}").read_text()
    run("convert", "trip.txt", "-o", "copy.txt")
    assert run.json("solve", "copy.txt")["value"] == pytest.approx(4.25)
    assert "holds no budgets" in run.error("convert", "trip.txt", "-o", "copy.prism")
    assert "cannot keep budgets" in run.error("plan", "trip.txt", "--horizon", 3)
    assert "does not keep budgets" in run.error("explain", "trip.solution")
    assert "fuel is at least 0, against -1" in run.error("solve", "trip.txt", "--set", "tank=-1")
    slack = run.json("solve", "trip.txt", "--set", "tank=9")["budgets"]["fuel"]
    assert (slack["use"], slack["shadow_price"]) == (3, 0)


def test_a_finite_horizon_spends_where_it_pays(run):
    """Of four steps, one is lucky in the mean. `lend` does just what `pass` does, but for its budget."""
    Path("coins.txt").write_text(COINS)
    summary = run.json("solve", "coins.txt", "--horizon", 4)
    assert summary["value"] == pytest.approx(8 + 0.5)
    assert summary["budgets"]["coins"]["shadow_price"] == pytest.approx(1)
    assert summary["budgets"]["loans"]["use"] >= 1 - 1e-9
    assert (
        run.json("query", "coins.solution", "lucky=true", "--steps-to-go", 1)["action"] == "bet[1]"
    )
    assert run.json("evaluate", "coins.solution")["value"] == pytest.approx(8.5)
    assert run.json("simulate", "coins.solution", "--episodes", 20000)["mean"] == pytest.approx(
        8.5, rel=0.03
    )
    assert "not all together" in run.error("solve", _both(), "--horizon", 2)


def _both():
    Path("both.txt").write_text(COINS.replace("coins <=", "coins >="))
    return "both.txt"


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("action a { spend fule: 1 } budget fuel <= 1", "did you mean 'fuel'"),
        ("action a budget fuel <= 1", "nothing spends"),
        ("action a { spend b: 1 } budget b < 1", "'<=' or '>='"),
        ("action a { spend b: 1 } budget b <= x", "must be a constant"),
        ("action a { spend b: 1 } budget b <= 1 budget b >= 0", "already declared"),
        ("action a { spend b: 1 / x } budget b <= 1", "division by zero"),
        ("action a { spend b: -inf } budget b <= 1", "must be finite"),
        ("action a(u: real[0, 1]) { spend b: u } budget b <= 1", "no variable may be real"),
        ("action a { spend b: 1; observe o = x } observation o: bool budget b <= 1", "in view"),
        (
            "action go { next x = true; reward not x; spend b: not x } action stay budget b <= 0.5",
            "stay for good",
        ),
    ],
)
def test_what_cannot_be_solved_is_refused(text, message):
    with pytest.raises(planner.InputError, match=message):
        planner.solve(read(f"state x: bool = false\n{text}"), horizon="inf")
