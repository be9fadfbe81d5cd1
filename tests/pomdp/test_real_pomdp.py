"""POMDPs with real states or a real reading."""

import math
from fractions import Fraction
from pathlib import Path

import numpy as np
import pytest

import planner
from tests.support import read

BET = """
state s: real[0, 10] ~ uniform(0, 10)
observation o: real[-2, 12]
observe o {sensor}
action pass
action bet {{ {rule} reward if s < 6 then 10 else -20 }}
horizon 2
"""
NOISY = "~ uniform(s' - 2, s' + 2)"


def solve(text, **options):
    solution = planner.solve(read(text), **options)
    assert solution.summary["status"] == "solved"
    return solution


def assert_meets(solution, value):
    summary = solution.summary
    assert summary["lower"] <= value <= summary["upper"] <= summary["lower"] + summary["tolerance"]


def test_the_worked_example_has_its_threshold_and_its_value(run):
    Path("bet.txt").write_text(BET.format(sensor=NOISY, rule=""))
    summary = run.json("solve", "bet.txt")
    assert [summary[key] for key in ("lower", "value", "upper")] == pytest.approx(
        [14 / 3] * 3, abs=1e-9
    )
    run("export", "bet.solution", "-o", "policy.txt")
    rules = "1: pass\n  if o < 16/3: go to 2\n  if o >= 16/3: go to 3\n2: bet\n3: pass\n"
    assert Path("policy.txt").read_text() == rules

    # After the reading 5, s is uniform from 3 to 7.
    for question in (["--history", "pass o=5"], ["s=3..7", "--steps-to-go", 1]):
        answer = run.json("query", "bet.solution", *question)
        assert (answer["action"], answer["value"]) == ("bet", pytest.approx(2.5))
        assert answer["belief"]["s"] == pytest.approx({"mean": 5, "deviation": 4 / math.sqrt(12)})
    assert run.json("query", "bet.solution", "--history", "pass 5.4")["action"] == "pass"
    assert "cannot be seen" in run.error("query", "bet.solution", "--history", "pass 13")
    outcome = run.json("simulate", "bet.solution", "--episodes", 3000)
    assert abs(outcome["mean"] - 14 / 3) <= 4 * outcome["stderr"]


@pytest.mark.parametrize(
    ("sensor", "rule", "value"),
    [
        ("= s'", "", 6),
        ("= min(s', 5)", "", 5),
        ("= max(s', 7)", "", 4),
        ("~ categorical(0: 0.25, uniform(s' - 2, s' + 2): 0.75)", "", 3.5),
        (NOISY, "require s < 6", 4),  # only a reading below 4 makes the bet surely legal
    ],
)
def test_readings_that_are_exact_or_clipped_or_lost(sensor, rule, value):
    assert_meets(solve(BET.format(sensor=sensor, rule=rule)), value)


def test_an_exact_reading_leaves_a_point_as_the_belief():
    agent = planner.agent(solve(BET.format(sensor="= s'", rule=""))).after("pass", {"o": 2.5})
    assert agent.belief["s"] == pytest.approx({"mean": 2.5, "deviation": 0})


def test_an_irrational_threshold():
    # The densities 2t and 3(1 - t)^2 cross where 3t^2 - 8t + 3 = 0.
    solution = solve("""
        state high: bool ~ bernoulli(0.5)  observation o: real[0, 1]
        observe o ~ density(if high then 2 * t else 3 * (1 - t)^2 for t in real[0, 1])
        action say[guess in bool] { reward guess == high }
        horizon 2""")
    t = (4 - math.sqrt(7)) / 3
    assert_meets(solution, 0.5 + (1 - t**2 + 1 - (1 - t) ** 3) / 2)
    graph = solution.policy
    assert graph.alphabets[graph.nodes[0].alphabet][1].start == pytest.approx(t, abs=1e-3)


def test_two_real_states_with_a_finite_and_a_real_observation():
    solution = solve("""
        state x: real[0, 1] ~ uniform(0, 1)  state y: real[0, 1] ~ uniform(0, 1)
        observation total: real[0, 2]  observation left: bool
        observe total = x' + y'  observe left = x' < y'
        action pass  action bet { reward x - 0.5 }
        horizon 2""")
    x, y = np.meshgrid(*[(np.arange(1000) + 0.5) / 1000] * 2)
    middle, reach = (x + y) / 2, np.minimum(x + y, 2 - x - y) / 2
    expected = sum(np.maximum(middle + side * reach / 2 - 0.5, 0).mean() for side in (-1, 1)) / 2
    assert solution.summary["value"] == pytest.approx(expected, abs=1e-5)
    agent = planner.agent(solution).after("pass", {"total": 1, "left": False})
    assert (agent.action, agent.value) == ("bet", pytest.approx(0.25))


def test_noisy_moves_and_a_terminal_state_earn_their_value():
    text = """
        state x: real[0, 8] ~ uniform(1, 4)  state done: bool = false
        observation o: real[-1, 9]  observe o ~ uniform(x' - 1, x' + 1)
        let push ~ uniform(0, 2)
        action go { next x = min(8, x + push) }
        action stop { next done = true  reward if x > 5 then -5 else x }
        terminal done
        horizon 3 tolerance 0.1"""
    solution = solve(text)
    outcome = planner.simulate(solution, episodes=3000)
    assert abs(outcome.mean - solution.summary["value"]) <= 4 * outcome.stderr
    assert 2.5 < solution.summary["lower"] <= solution.summary["upper"] < 5


def discretised_plant(levels):
    """The optimum over three steps, on a grid of temperatures that every bound in it lies on."""
    temperatures = 4 + (np.arange(12 * 64) + 0.5) / 64
    edges = np.linspace(-2, 22, levels + 1)[:, None]

    def moves(t):
        yield np.where(t > 14, -40, t), np.minimum(20, t + 3)
        yield 0 * t, np.maximum(0, t - 4)

    def levels_of(t):
        return np.diff(np.clip((edges - t + 2) / 4, 0, 1), axis=0)

    def last_two(beliefs, t):
        return np.max(
            [
                beliefs @ reward
                + np.max([beliefs @ (levels_of(u) * r).T for r, _ in moves(u)], axis=0).sum(axis=1)
                for reward, u in moves(t)
            ],
            axis=0,
        )

    return max(r.mean() + last_two(levels_of(t) / len(t), t).sum() for r, t in moves(temperatures))


def test_the_power_plant_beats_each_discretised_sensor_and_finer_ones_approach_it():
    solution = planner.solve(planner.load("power_plant"))
    value, upper = solution.summary["value"], solution.summary["upper"]
    coarse = [discretised_plant(levels) for levels in (3, 6, 12, 24, 48, 96)]
    assert coarse == sorted(coarse)
    assert value - 0.02 < coarse[-1] <= value
    assert discretised_plant(768) <= upper <= value + 0.01
    for levels, expected in zip((6, 12), coarse[1:], strict=False):
        rounded = planner.solve(planner.load("power_plant", levels=levels), tolerance=1e-6)
        assert rounded.summary["value"] == pytest.approx(expected, abs=1e-3)


def test_a_saved_solution_keeps_exact_thresholds(tmp_path):
    planner.save_solution(solve(BET.format(sensor=NOISY, rule="")), tmp_path)
    graph = planner.load_solution(tmp_path).policy
    assert graph.alphabets[graph.nodes[0].alphabet][1].start == Fraction(16, 3)


@pytest.mark.parametrize(
    ("more", "message"),
    [
        ("observation p: real[0, 10] observe p = s", "at most one observation may be real"),
        ("action move(d: real[0, 1])", "cannot have a real parameter such as d"),
        ("action square { next s = s * s / 10 }", "not linear"),
    ],
)
def test_what_has_no_closed_form_is_refused(run, more, message):
    Path("m.txt").write_text(BET.format(sensor=NOISY, rule="") + more)
    assert message in run("solve", "m.txt", code=2).stderr


def test_a_real_reading_at_an_infinite_horizon_has_its_closed_form(run):
    """Half of the readings tell the side, and the others tell nothing. So the value v is
    -1 + (v / 2 + (10 + v / 2) / 2) / 2, which makes it 2.4."""
    Path("doors.txt").write_text("""
state left: bool ~ bernoulli(0.5)
observation z: real[0, 3]
action listen { observe z ~ if left' then uniform(0, 2) else uniform(1, 3); reward -1 }
action open[side in {l, r}] {
  next left ~ bernoulli(0.5)
  observe z ~ uniform(0, 3)
  reward if left == (side == l) then 10 else -20
}
discount 0.5""")
    found = run.json("solve", "doors.txt", "--tolerance", 0.01)
    assert found["lower"] <= 2.4 <= found["upper"] <= found["lower"] + 0.01
