"""Storm reads our PRISM files, and finds the values of brute force."""

import json
import math
import re
from pathlib import Path

import pytest

from planner.bench.peers import PEERS
from planner.mdp.options import Options
from tests.formats.test_rddl import problem
from tests.support import GENERATORS, read

stormpy = pytest.importorskip("stormpy")


@pytest.mark.parametrize("kind", ["language", "classic", "modern"])
@pytest.mark.parametrize("seed", range(1100, 1120))
def test_a_prism_file_keeps_the_values(kind, seed, tmp_path):
    text, mdp = GENERATORS[kind](seed)
    mdp.discount = [mdp.discount, 1][seed % 2]
    options = Options(horizon=3, discount=mdp.discount, all_states=True)
    found = PEERS["storm-sparse"].solve(read(text), [tmp_path / "m"], options)
    optimal = mdp.optimal(3)[-1].values()
    assert (found["min"], found["max"]) == pytest.approx((min(optimal), max(optimal)), abs=1e-9)


def promised(path):
    """What the file's header says that the value is, worked out by Storm."""
    header = Path(path).read_text().splitlines()[1]
    before, question, after = re.fullmatch(r".* is (.*)(Rm.*\])(.*)\.", header).groups()
    program = stormpy.parse_prism_program(path)
    (asked,) = stormpy.parse_properties(question, program)
    built = stormpy.build_model(program, [asked])
    result = stormpy.model_checking(built, asked)
    stormpy.filter_initial_states(result, built)
    (answer,) = {result.get_min(), result.get_max()}
    if before:
        return float(before.replace("minus", "0").rstrip("- ")) - answer
    return answer - float(after.lstrip("- ") or 0)


WEAR = """state worn: bool = false
action run {{ next worn ~ bernoulli(if worn then 1 else 0.5); reward if worn then {} else {} }}
action fix {{ next worn = false; reward {} }}
discount 0.9
"""


# Running until worn and then fixing is best, so V = r + 0.45 V + 0.45 (fix + 0.9 V).
@pytest.mark.parametrize(
    ("text", "value", "said"),
    [
        (WEAR.format(-4, -1, -3), -2.35 / 0.145, "holds costs; the optimal value is minus Rmin"),
        (WEAR.format(-4, 2, -3), 0.65 / 0.145, "holds costs and adds 2 in each step"),
        (WEAR.format(-4, 9, -3), 7.65 / 0.145, "file adds 4 in each step"),
        (WEAR.format(-4, 9, -3) + "terminal worn", 9 / 0.55, "negative"),
        (WEAR.format(-4, 9, -3) + "horizon 2", 9 + 0.9 * 3, "negative"),
        ("state a: bool ~ bernoulli(0.9)  action x  reward a  horizon 1", 0.9, "distribution"),
        (
            "state a: 0..2  state b: 0..2  initial a + b >= 3  action x  reward a  horizon 2",
            2 * 5 / 3,
            "2 added steps",
        ),
        ("state a: 0..1 = 0  action x  reward 1 - a  horizon 2", 2, ""),
    ],
)
def test_the_property_in_the_header_gives_the_value(run, text, value, said):
    Path("m.txt").write_text(text)
    message = run("convert", "m.txt", "-o", "m.prism").stderr
    assert said in message and bool(said) == bool(message)
    assert promised("m.prism") == pytest.approx(value, rel=1e-4)


@pytest.mark.parametrize("engine", ["sparse", "hybrid", "dd"])
@pytest.mark.parametrize(
    ("rewards", "horizon", "value"),
    [
        ((-4, -1, -3), 2, -1 - 0.9 * 2),
        ((-4, 2, -3), 2, 2 - 0.9 * 0.5),
        ((-4, -1, -3), math.inf, -2.35 / 0.145),
        ((-4000, 1351, -3000), math.inf, 1 / 0.145),
    ],
)
def test_every_engine_of_storm_is_right_about_negative_rewards(
    engine, rewards, horizon, value, tmp_path
):
    model = read(WEAR.format(*rewards))
    found = PEERS[f"storm-{engine}"].solve(model, [tmp_path / "m"], Options(horizon=horizon))
    assert found["value"] == pytest.approx(value, rel=1e-6)


@pytest.mark.parametrize("kind", ["language", "modern"])
@pytest.mark.parametrize("seed", range(1120, 1135))
def test_a_prism_file_keeps_the_first_distribution(kind, seed, tmp_path):
    text, mdp = GENERATORS[kind](seed)
    found = PEERS["storm-sparse"].solve(read(text), [tmp_path / "m"], Options(horizon=3))
    optimal = mdp.optimal(3)[-1]
    expected = mdp.mean(optimal) if mdp.initial else max(optimal.values())
    assert found["value" if mdp.initial else "max"] == pytest.approx(expected, abs=1e-9)


@pytest.mark.parametrize("engine", ["hybrid", "dd"])
@pytest.mark.parametrize("seed", [2005, 2024])
def test_the_symbolic_engines_take_added_steps_and_formulas(engine, seed, tmp_path):
    text, mdp = GENERATORS["modern"](seed)
    found = PEERS[f"storm-{engine}"].solve(read(text), [tmp_path / "m"], Options(horizon=3))
    assert found["value"] == pytest.approx(mdp.mean(mdp.optimal(3)[-1]))


def test_every_peer_agrees_in_one_run(run):
    pytest.importorskip("pyRDDLGym_symbolic")
    text = problem(
        "sum_{?r : room} [SIZE(?r) * lit(?r)]", instance="horizon = 3; max-nondef-actions = 1;"
    )
    text = text.replace("mode : {@low, @mid, @high};", "").replace(
        "lit(?r) ~= flip(?r)", "if (flip(?r)) then Bernoulli(0.5) else lit(?r)"
    )
    Path("p.rddl").write_text(text)
    Path("s.toml").write_text(f'model = "p.rddl"\nsolver = {json.dumps(["planner", *PEERS])}')
    rows = run.json("bench", "s.toml", "--jobs", 2)["rows"]
    assert [(row["value"], row["agrees"]) for row in rows] == [
        (pytest.approx(1 + 3 + 4.5), True)
    ] * 5


def test_convert_refuses_what_prism_cannot_hold(run):
    assert "real variables" in run.error("convert", "inventory", "-o", "m.prism")
    Path("m.txt").write_text("state x: bool = true  action a  next x ~ bernoulli(1 + x)")
    assert "outside [0, 1]" in run.error("convert", "m.txt", "-o", "m.prism")
