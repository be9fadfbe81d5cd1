"""The bundled textbook models give the values that were published for them."""

from pathlib import Path

import pytest

import planner


def solved(name, **parameters):
    return planner.solve(planner.load(name, **parameters))


def test_the_gambler_plays_boldly():
    """Dubins and Savage: bold play is optimal in an unfair game. In a favourable one, timid play is."""
    solution = solved("gambler")
    values = [solution.value({"capital": capital}) for capital in (25, 50, 75)]
    assert values == pytest.approx([0.16, 0.4, 0.64], abs=1e-12)
    odds = 0.45 / 0.55
    timid = (1 - odds**50) / (1 - odds**100)
    assert solved("gambler", heads=0.55).summary["value"] == pytest.approx(timid, abs=1e-9)


def test_the_grid_world_has_the_utilities_of_the_book():
    solution = solved("grid_world")
    book = {(1, 1): 0.705, (2, 1): 0.655, (3, 1): 0.611, (4, 1): 0.388, (1, 2): 0.762}
    book |= {(3, 2): 0.660, (1, 3): 0.812, (2, 3): 0.868, (3, 3): 0.918}
    assert {(x, y): round(solution.value({"x": x, "y": y}), 3) for x, y in book} == book
    assert solution.action({"x": 3, "y": 1}) == "go[left]"


@pytest.mark.parametrize(
    ("mean", "low", "high", "cost"),
    [(10, 6, 40, 35.022), (15, 10, 49, 42.698), (20, 14, 62, 49.173)],
)
def test_the_stock_follows_the_published_pair_of_levels(mean, low, high, cost):
    solution = solved("reorder", mean=mean)
    assert round(solution.summary["value"], 3) == cost
    actions = [solution.action({"stock": stock}) for stock in (low, low + 1)]
    assert actions == [f"order[{high - low}]", "order[0]"]


def test_many_order_sizes_are_plotted_as_a_curve(run):
    run("solve", "reorder")
    assert not run("plot", "reorder.solution", "-o", "policy.svg").stderr
    picture = Path("policy.svg").read_text()
    assert "relative cost" in picture and "order[34]" not in picture


@pytest.mark.parametrize(("lead", "penalty", "cost"), [(2, 4, 4.40), (3, 4, 4.60), (2, 9, 6.09)])
def test_lost_sales_cost_what_zipkin_found(lead, penalty, cost):
    assert (
        round(solved("lost_sales", lead=lead, penalty=penalty, most=26).summary["value"], 2) == cost
    )


def test_the_cab_waits_at_the_stand():
    solution = solved("taxicab")
    assert solution.summary["value"] == pytest.approx(1588 / 119)  # Howard's 13.34
    assert {solution.action({"town": town}) for town in (1, 2, 3)} == {"work[stand]"}


def test_the_car_rental_has_the_policy_of_the_book():
    """The figure of the book starts at 420, and has these moves in its corners."""
    solution = solved("car_rental")
    assert solution.summary["min"] == pytest.approx(420, abs=2)
    assert solution.action({"cars[1]": 20, "cars[2]": 0}) == "move[5]"
    assert solution.action({"cars[1]": 0, "cars[2]": 20}) == "move[-4]"
