"""Results as arrays agree with brute force, and with queries of single states."""

import itertools
import math
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose

import planner
from planner import InputError
from planner.rules import listed
from tests.support import GENERATORS, ROOT, read

SHOP = """
    state stock: int[2, 5] = 2
    state day: {dry, wet} = dry
    clock week
    next day ~ uniform(dry, wet)
    action sell { require stock > 2; next stock = stock - 1; cost -week * (1 + (day == wet)) }
    action buy { require stock < 4; next stock = stock + 1; cost 0.5 }
    horizon 3
"""


@pytest.mark.parametrize("seed", range(6))
def test_arrays_agree_with_brute_force(seed):
    text, mdp = GENERATORS["language"](seed)
    solution = planner.solve(read(text), horizon=3, all_states=True)
    for steps in (3, 2):
        (values, actions), table = (
            solution.to_arrays(steps),
            planner.action_values(solution, None, steps),
        )
        for state, expected in mdp.optimal(steps)[-1].items():
            named = mdp.named(state)
            place = tuple(solution.reader.state(named.items()))
            assert values[place] == pytest.approx(expected)
            assert solution.action_name(actions[place]) == solution.action(named, steps)
            if actions[place] >= 0:
                assert table[place][actions[place]] == pytest.approx(expected)
                assert table[place].max() == pytest.approx(expected)


@pytest.mark.parametrize(
    ("name", "options"),
    [("machine", {}), ("machine", {"horizon": "average"}), ("coffee", {"horizon": 3}), (None, {})],
)
def test_action_values_on_a_list_agree_with_those_of_single_states(tune, name, options):
    solution = planner.solve(planner.load(name) if name else planner.parse(SHOP), **options)
    at_once = planner.action_values(solution)
    tune(listed, listed_per_asked=0)
    assert_allclose(at_once, planner.action_values(solution), atol=1e-9)


@pytest.mark.parametrize("backend", ["add", "aadd", "table", "sparse"])
@pytest.mark.parametrize("seed", range(4))
def test_all_states_at_once_and_single_ones_agree_with_a_query(seed, backend):
    solution = planner.solve(read(GENERATORS["language"](seed)[0]), horizon=2, backend=backend)
    values, actions = solution.to_arrays()
    for place in np.ndindex(values.shape):
        state = {v.name: v.domain.values[x] for v, x in zip(solution.variables, place, strict=True)}
        if np.isnan(values[place]):
            with pytest.raises(InputError, match="not solved"):
                solution.value(state)
            continue
        value, action, _ = planner.query(solution, state)
        assert values[place] == solution.value(state) == value and actions[place] == action
        assert solution.action(state) == solution.action_name(action)
        assert solution.bounds(state) == solution.bounds({k: str(x) for k, x in state.items()})


def test_bounds_are_plain_floats():
    solution = planner.solve(planner.load("sysadmin", n=3), horizon=1, backend="array")
    lower, upper = solution.bounds({f"up[{i}]": True for i in (1, 2, 3)})
    assert type(lower) is type(upper) is float and lower <= 3 <= upper


def test_a_clock_is_no_axis_and_costs_stay_costs():
    solution = planner.solve(planner.parse(SHOP), all_states=True)
    values, actions = solution.to_arrays(steps_to_go=1)
    assert values.tolist() == [[0.5, 0.5], [-3, -6], [-3, -6], [-3, -6]]
    assert actions[:, 0].tolist() == [1, 0, 0, 0]
    assert planner.action_values(solution, steps_to_go=1)[0, 0].tolist() == [math.inf, 0.5]
    weeks = solution.value({"stock": 3, "day": "wet", "week": [1, 2, 3]})
    assert weeks.tolist() == [solution.to_arrays(k)[0][1, 1] for k in (3, 2, 1)]


def test_states_come_as_columns_rows_or_a_frame():
    solution = planner.solve(planner.parse(SHOP), all_states=True)
    values, actions = solution.to_arrays()
    columns = {"stock": np.arange(2, 6)[:, None], "day": ["dry", "wet"]}
    rows = list(itertools.product(range(2, 6), ["dry", "wet"]))
    assert (solution.value(columns) == values).all()
    assert (solution.value(rows) == values.ravel()).all()
    assert (solution.action(columns) == np.array(solution.actions)[actions]).all()
    pytest.importorskip("pandas")
    frame = solution.to_frame()
    assert list(frame) == ["stock", "day", "cost", "action"]
    assert (planner.query(solution, frame).values == frame["cost"]).all()
    assert list(frame["action"]) == list(solution.action(rows))


def test_a_state_that_was_not_solved_is_nan():
    text = "state x: 0..3 = 2\naction go { next x = min(x + 1, 3) }\nreward 1\nterminal x == 3\ndiscount 0.5"
    solution = planner.solve(planner.parse(text), backend="sparse")
    values, actions = solution.to_arrays()
    assert_allclose(values, [math.nan, math.nan, 1, 0], atol=1e-6)
    assert actions.tolist() == [-1, -1, 0, -1]
    assert solution.action(np.array([2, 3])).tolist() == ["go", None]
    for states, words in [([1, 2], "not solved"), (np.array([2, 7]), "cannot be '7'")]:
        with pytest.raises(InputError, match=words):
            solution.value(states)


def test_real_states_give_their_parameters():
    solution = planner.solve(planner.load("inventory"), horizon=2)
    levels = np.array([0, 120.5, 400])
    answers = planner.query(solution, {"stock": levels, "busy": True})
    for i, level in enumerate(levels):
        state = {"stock": level, "busy": True}
        assert answers.values[i] == solution.value(state)
        assert answers.parameters["amount[1]"][i] == solution.parameters(state)["amount[1]"]
    with pytest.raises(InputError, match="is real"):
        solution.to_arrays()


@pytest.mark.parametrize("options", [{}, {"backend": "add"}, {"horizon": 4}])
def test_alpha_vectors_give_the_value_of_the_first_belief(options):
    solution = planner.solve(planner.load("tiger"), **options)
    vectors, actions = planner.alpha_vectors(solution)
    means = vectors @ [0.5, 0.5]
    assert means.max() == pytest.approx(
        solution.summary["value"], abs=solution.summary["error_bound"] + 1e-9
    )
    assert solution.actions[actions[means.argmax()]] == "listen"


def test_plots_give_their_axes():
    pyplot = pytest.importorskip("matplotlib.pyplot")
    solution = planner.solve(planner.parse(SHOP), all_states=True)
    value, _ = planner.plot(solution, "stock", at={"day": "wet"})
    assert_allclose(value.lines[0].get_ydata(), solution.to_arrays()[0][:, 1])
    x, y = planner.Diagram.variables(x=planner.Real(0, 2), y=bool)
    own = pyplot.subplots()[1]
    assert (x * x * y).plot(ax=own, y=True) is own
    assert own.lines[0].get_ydata()[-1] == 4
    pyplot.close("all")


def test_displays_keep_names_as_text():
    model = planner.parse('state "<b>": bool\naction "<i>"\nreward "<b>"\nhorizon 1')
    pages = [model._repr_html_(), planner.solve(model)._repr_html_()]
    assert "&lt;b&gt;" in pages[0]
    if shutil.which("dot"):
        pages.append(planner.Diagram.variables({"<b>": bool})[0]._repr_svg_())
        assert all("<svg" in page for page in pages)
    assert not any("<b>" in page or "<i>" in page for page in pages)


def test_nothing_prints_but_a_bar_that_is_asked_for(capfd):
    planner.solve(model := planner.load("machine"), horizon=7)
    assert capfd.readouterr() == ("", "")
    planner.solve(model, horizon=7, progress=True)
    assert "7/7" in capfd.readouterr().err


def test_functions_answer_as_their_commands_do(run):
    network = planner.load_network("rusty_robot")
    assert planner.check(planner.load("coffee"))["states"] == run.json("check", "coffee")["states"]
    asked = planner.graph(network, separated=("rains", "metal"), given=["rusty"])
    assert asked == run.json(
        "graph", "rusty_robot", "--separated", "rains", "metal", "--given", "rusty"
    )
    assert list(planner.domains()) == [each["name"] for each in run.json("domains")]
    solution = planner.solve(model := planner.load("machine"), horizon=20)
    planner.export(solution, "value.csv", "value")
    assert (
        np.loadtxt("value.csv", delimiter=",", skiprows=1, usecols=-1).max()
        == solution.summary["max"]
    )
    records = planner.simulate(solution, episodes=500, explore=0.5, records=True).records
    learned = planner.solve(planner.learn(model, records), horizon=20)
    assert learned.summary["value"] == pytest.approx(solution.summary["value"], rel=0.1)


def test_a_report_a_sweep_and_a_suite_from_python(run):
    planner.report(planner.solve(planner.load("machine")), "machine.html", loss=0.1)
    assert "Solved machine" in Path("machine.html").read_text()
    rows = planner.sweep("sysadmin", {"n": np.arange(2, 4)}, horizon=1)
    assert [row["value"] for row in rows] == [2, 3]
    Path("suite.toml").write_text(
        'title = "One"\nmodel = "sysadmin"\nhorizon = 1\n[[runs]]\nset = { n = 2 }'
    )
    assert [row["value"] for row in planner.run_suite("suite.toml", "one")] == [2]
    assert [pair["agrees"] for pair in planner.compare("one", "one")] == [True]


def test_a_psdd_is_learned_and_queried_from_python(run):
    data = {"a": [1, 1, 1, 0], "b": [0, 0, 0, 1], "c": [0, 0, 0, 0]}
    rule = "exactly-one:a,b,c"
    learned = planner.Psdd.learn(data, rule, smoothing=0, parameters_only=True)
    learned.save("one.psdd")
    psdd = planner.Psdd.load("one.psdd")
    assert psdd.query({"a": True})["probability"] == pytest.approx(0.75)
    assert psdd.sample(2, {"a": False}) == [{"a": False, "b": True, "c": False}] * 2
    assert psdd.explain() == run.json("psdd", "explain", "one.psdd")
    assert psdd.to_dot().startswith("digraph")
    assert (planner.Psdd.count(rule), planner.Psdd.equivalent(rule, "one.psdd")) == (3, True)


def test_every_public_name_has_a_docstring_and_none_is_imported_early():
    assert all(getattr(planner, name).__doc__ for name in dir(planner))
    script = (
        "import sys, planner; assert 'numpy' not in sys.modules; [getattr(planner, n) for n in dir(planner)];"
        "assert not {'pandas', 'gymnasium', 'matplotlib', 'tqdm'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", script], check=True, cwd=ROOT)
