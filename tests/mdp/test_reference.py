"""Published SPUDD files against values that were computed elsewhere."""

import json

import pytest

import planner
from tests.support import SPUDD, WRITERS, needs_shared, read

pytestmark = needs_shared

BENCHMARKS_ONLY = ("factory5", "traffic7", "_14.net")
ROWS = json.loads((SPUDD / "reference.json").read_text()) if SPUDD.is_dir() else []
QUICK_ROWS = [row for row in ROWS if not any(name in row["file"] for name in BENCHMARKS_ONLY)]
SLOW = {"aadd": ("uni_ring_12", "game_of_life", "elevators_inst"), "table": ("crossing_traffic",)}


def assert_matches(solution, row):
    def close(value):
        return None if value is None else pytest.approx(value, rel=1e-8, abs=1e-8)

    assert solution.summary["min"] == close(row["min"])
    assert solution.summary["max"] == close(row["max"])
    assert solution.summary["value"] == close(row.get("initial_value"))
    for case in row["states"]:
        state = dict(zip(row["variables"], case["state"].split(), strict=True))
        assert solution.value(state) == close(case["value"])


@pytest.mark.parametrize("row", QUICK_ROWS, ids=lambda row: row["file"])
def test_values_match_the_reference(row, backend):
    if any(name in row["file"] for name in SLOW.get(backend, ())):
        pytest.skip("this takes seconds, and the other backends solve the file")
    model = planner.load(SPUDD / row["file"])
    if backend == "table" and model.state_count > 2**18:
        pytest.skip("a table of this size is left to the benchmark")
    assert_matches(planner.solve(model, horizon=40, backend=backend, all_states=True), row)


@pytest.mark.parametrize(
    "name", ["coffee", "factory.", "traffic4", "bi_ring_6", "expon06", "skill", "game", "ring_2"]
)
def test_a_file_converted_there_and_back_keeps_its_values(name):
    row = next(row for row in ROWS if name in row["file"])
    model = planner.load(SPUDD / row["file"])
    for extension in ("txt", "spudd"):
        model = read(WRITERS[extension](model))
    assert_matches(planner.solve(model, horizon=40, all_states=True), row)


@pytest.mark.parametrize(("backend", "factor"), [("auto", 5), ("add", 3)])
def test_five_percent_shrinks_the_ring_of_twelve(backend, factor):
    """On ADDs, a part of the error is spent on quicker backups."""
    model = planner.load(SPUDD / "classic" / "uni_ring_12.net")
    exact, rough = (
        planner.solve(model, horizon=10, backend=backend, approx=f).summary for f in (0, 0.05)
    )
    assert factor * rough["value_nodes"] <= exact["value_nodes"]
    assert rough["error_bound"] <= 0.05 * exact["max"]


def test_values_too_large_for_the_tolerance_converge_to_rounding():
    solution = planner.solve(planner.load(SPUDD / "classic" / "expon06.dat"))
    # The variables count in binary up to the goal, which then pays 1e16 for ever.
    for count in range(64):
        state = {name: bool(count >> bit & 1) for bit, name in enumerate("abcdef")}
        assert solution.value(state) == pytest.approx(0.99 ** (63 - count) * 1e18, rel=1e-11)
    assert solution.summary["error_bound"] < 1e-11 * 1e18


def test_third_branches_are_noted_once(run):
    result = run("check", SPUDD / "classic" / "traffic3.spudd")
    assert result.stderr.count("third branch") == 1
    assert "traffic3.spudd:10:" in result.stderr
