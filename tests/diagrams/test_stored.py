"""Every way to read a stored table gives the same entries, whatever its layout."""

import itertools
from functools import cache

import numpy as np
import pytest

import planner
from planner._kernel import AddStore, Budget
from planner.diagrams import listed
from planner.diagrams.listed import Packing, StateList, StoredList
from planner.diagrams.lumped import StoredLumped
from planner.diagrams.stored import StoredDiagram, StoredTable

SHAPE = [3, 2, 4]
POINTS = list(itertools.product(*map(range, SHAPE)))
LISTED = [(2, 1, 3), (0, 0, 1), (1, 1, 0), (2, 0, 3)]


def tables():
    """Tables of each layout, with their values at the states for which they hold."""
    packing = Packing(SHAPE)
    states = StateList(packing, packing.keys(np.array(LISTED)))
    coded = states.function(np.array([7.0, 9.0]), np.array([1, 0, 0, 1], np.uint8))
    changed = states.function(np.array([4.0]), base=coded, changed=np.array([2], np.int32))
    yield "list", states.function(np.array([5.0, 6, 8])), dict(zip(LISTED, [5, 6, 8], strict=False))
    yield "coded list", coded, dict(zip(LISTED, [9, 7, 7, 9], strict=True))
    yield "changed list", changed, dict(zip(LISTED, [9, 7, 4, 9], strict=True))
    yield "set", states.first(3), {point: point in LISTED[:3] for point in POINTS}

    axes, leaves = np.array([0, 2], np.int32), np.arange(12.0)
    yield "plain", StoredTable(SHAPE, axes, leaves), {p: 4 * p[0] + p[2] for p in POINTS}
    first, last = [0, 1, 0], [0, 1, 1, 2]  # the class of each value
    classes = [
        StoredTable(SHAPE, axes[[n]], np.array(own, float)).diagram
        for n, own in enumerate([first, last])
    ]
    layers = [np.array([[11, 3, 5, 0, 2, 8]], np.uint8)]
    values = {p: layers[0][0, 3 * first[p[0]] + last[p[2]]] for p in POINTS}
    yield "lumped", StoredLumped(SHAPE, axes, leaves, classes=classes, layers=layers), values


@pytest.mark.parametrize(("table", "values"), [pytest.param(*x, id=name) for name, *x in tables()])
def test_all_readers_of_a_table_agree(table, values):
    points, expected = np.array(list(values)), list(values.values())
    loaded = table.in_store(AddStore(Budget(), SHAPE, range(len(SHAPE))))
    for f in (
        table,
        table.diagram,
        table.reduced(Budget()),
        StoredDiagram(SHAPE, *loaded.flatten()),
    ):
        assert f.evaluate(points).tolist() == expected
        assert list(map(f.at, values)) == expected
        assert f.to_array(SHAPE)[tuple(points.T)].tolist() == expected


# Only the even places can be reached. A leap that fails goes back to the start.
WALK = """mdp
module walk
  x : [0..999] init 0;
  [step] x < 998 -> 0.9 : (x'=x+2) + 0.1 : true;
  [leap] x < 990 -> 0.6 : (x'=x+10) + 0.4 : (x'=0);
endmodule"""


@cache
def chances(x, steps):
    """Of reaching one of the places 20, 120, 220 and so on in time, after each legal action."""
    moves = {"step": [(0.9, x + 2), (0.1, x)], "leap": [(0.6, x + 10), (0.4, 0)]}
    legal = [name for name, end in (("step", 998), ("leap", 990)) if x < end]
    return {name: sum(p * chance(y, steps - 1) for p, y in moves[name]) for name in legal}


def chance(x, steps):
    if x % 100 == 20 or steps == 0:
        return float(x % 100 == 20)
    return max(chances(x, steps).values(), default=0)


def test_a_solution_on_a_long_list_answers_for_one_state_and_for_all(tune, tmp_path):
    tune(listed, short=0)
    fresh = planner.solve(planner.parse(WALK, property="Pmax=? [F<=400 mod(x, 100)=20]"))
    planner.save_solution(fresh, tmp_path / "saved")
    places = [x for x in range(0, 990, 2) if x % 100 != 20]
    for solution, steps in itertools.product(
        [fresh, planner.load_solution(tmp_path / "saved")], [3, 8]
    ):
        assert all(isinstance(f, StoredList) for f in solution.plain_stages.at(steps)[:2])
        values, actions = solution.to_arrays(steps)
        assert np.isnan(values[1::2]).all()
        for x in places:
            action = solution.action({"x": x}, steps)
            assert action == solution.actions[actions[x]]
            found = values[x], solution.value({"x": x}, steps), chances(x, steps)[action]
            assert found == pytest.approx([chance(x, steps)] * 3)
        with pytest.raises(planner.InputError, match="reach"):
            solution.value({"x": 1}, steps)
