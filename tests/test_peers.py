"""Storm reads our PRISM files, and finds the values of brute force."""

import json
from pathlib import Path

import pytest

from planner.bench.peers import PEERS
from planner.solvers.options import Options
from tests.support import GENERATORS, read
from tests.test_rddl import problem

pytest.importorskip("stormpy")


@pytest.mark.parametrize("kind", ["language", "classic", "modern"])
@pytest.mark.parametrize("seed", range(1100, 1120))
def test_a_prism_file_keeps_the_values(kind, seed, tmp_path):
    text, mdp = GENERATORS[kind](seed)
    mdp.discount = [mdp.discount, 1][seed % 2]
    options = Options(horizon=3, discount=mdp.discount, all_states=True)
    found = PEERS["storm-sparse"].solve(read(text), [tmp_path / "m"], options)
    optimal = mdp.optimal(3)[-1].values()
    assert (found["min"], found["max"]) == pytest.approx((min(optimal), max(optimal)), abs=1e-9)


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
