"""Faults of models with real variables: they are found, and count only where they can be reached."""

import itertools
import random
from fractions import Fraction
from pathlib import Path

import pytest

import planner
from planner.formats.reading import read_problem
from planner.runtime.errors import Source
from tests.support import read

XY = "state x: real[0, 3] state y: real[0, 3]\n"
COUNTER = "state x: real[0, 10] = 1\naction up { next x = x + 1 } action stay reward x\n"
STORE = """
    state x[1..2]: real[0, 16] = 0
    let d[i in 1..2] ~ categorical(3 + i: 0.5, 8 + i: 0.5)
    action order(q[1..2]: real[0, 16]) {
      require sum(x) + sum(q) <= 16
      next x[i in 1..2] = max(0, x[i] + q[i] - d[i])
      reward sum((3 + i) * min(x[i] + q[i], d[i]) - q[i] - 0.2 * x[i]' for i in 1..2)
    }
    horizon 6
"""


def solve(text, **options):
    return planner.solve(read(text), **options)


@pytest.mark.parametrize(
    ("reward", "message"),
    [
        ("1 / ((x - 0.7)^2 + (y - 1.3)^2)", "division by zero .* x=0.7, y=1.3"),
        ("1 / ((3 * x - 1)^2 + (7 * y - 2)^2)", "division by zero .* x=0.333333333333, y=0.28571"),
        ("1 / (x^2 - 2)", "division by zero .* x=1.41421356237"),
        ("1 / (x^2 - 2)^2", "division by zero .* x=1.41421356237"),
        ("1 / (x^2 + y^2 - 3)", "division by zero"),
        ("1 / (exp(x) - 2)", "division by zero .* x=0.69314718056"),
        ("log((x - 0.7)^2 + (y - 1.3)^2)", r"log\(0\) is undefined"),
        ("sqrt((x - 0.7123)^2 - 1e-10)", "this power of -.* is undefined"),
    ],
)
def test_poles_at_points_and_along_curves_are_found(reward, message):
    with pytest.raises(planner.InputError, match=f"test.txt:2:.*{message}"):
        solve(f"{XY}action a reward {reward}", horizon=1)


def test_a_pole_that_the_search_misses_is_never_given_a_value():
    text = "state x: real[0, 3]{} state y: real[0, 3]{}\naction a {{ next x = x / 2 }}"
    text += "reward 1 / ((x - 0.712345678912345)^4 + (y - 1.398765432198765)^4)"
    with pytest.raises(planner.InputError, match=r"test.txt:2:.*division by zero"):
        solve(text.format(" = 1.42469135782469", " = 1.398765432198765"), horizon=2)
    solution = solve(text.format("", ""), horizon=2)
    with pytest.raises(planner.InputError, match="not solved"):
        solution.value({"x": 1.42469135782469, "y": 1.398765432198765})
    expected = sum(1 / ((x - 0.712345678912345) ** 4 + 1.398765432198765**4) for x in (2, 1))
    assert solution.value({"x": 2, "y": 0}) == pytest.approx(expected)


@pytest.mark.parametrize(
    ("domain", "reward", "expected"),
    [
        ("real", "sqrt((x - 4)^2 + (4 * x)^2) + 2 / (1 + x * x)", 6),
        ("real", "log(exp(x) + exp(x)) - log(2)", 1),
        ("real[1, 3]", "sqrt(log(x)) + sqrt(1 - exp(1 - x)) + sqrt(sqrt(x) - 1)", 0),
        ("real[0, 3]", "sqrt(x^4 - 2 * x^2 + 1)", 0),
    ],
)
def test_what_only_touches_the_edge_of_its_domain_is_solved(domain, reward, expected):
    summary = solve(f"state x: {domain} = 1 action a reward {reward}", horizon=1).summary
    assert (summary["value"], summary["solved_states"]) == (pytest.approx(expected), "all")


def test_a_pole_among_free_parameters_is_refused():
    text = "param p: real[0, 3] var x: real[0, 1]\nmaximize x + 1 / (p^2 - 2)"
    with pytest.raises(planner.InputError, match="division by zero"):
        planner.optimize(read_problem(Source("p.txt", text), {}))


def test_a_state_with_no_legal_action_is_left_unsolved(run):
    Path("m.txt").write_text(STORE)
    summary = run.json("solve", "m.txt")  # the value is from dynamic programming on a grid
    assert (summary["value"], summary["solved_states"]) == (pytest.approx(262.3), "reachable")
    assert "not solved" in run("query", "m.solution", "x=16", code=2).stderr
    assert run.json("query", "m.solution", "x=0", "--all-actions")["action_values"] == {
        "order": pytest.approx(262.3)
    }
    assert run.json("evaluate", "m.solution")["value"] == pytest.approx(262.3)
    run("export", "m.solution", "-o", "policy.txt")
    assert "if x[1] + x[2] > 16: not solved" in Path("policy.txt").read_text()
    run("plot", "m.solution", "-o", "m.png")
    run("simulate", "m.solution", "--episodes", 5)
    run("check", "m.txt")
    assert "no action is legal" in run("check", "m.txt", "--all-states", code=2).stderr


def test_a_fault_counts_once_the_horizon_reaches_it():
    solution = solve(COUNTER, horizon=9)
    assert solution.summary["value"] == 45
    assert solution.value({"x": 5}, steps_to_go=5) == 35
    for question in (solution.value, solution.action):
        with pytest.raises(planner.InputError, match="not solved"):
            question({"x": 5}, steps_to_go=6)
    for options in ({"horizon": 10}, {"discount": 0.9}, {"horizon": 10, "resume": solution}):
        with pytest.raises(planner.InputError, match=r"test.txt:2:.*would be 11.* when x=10\n"):
            solve(COUNTER, **options)


def test_an_infinite_horizon_is_solved_within_the_states_that_can_be_reached():
    text = "state y: real = 1 action a { next y = y + 1 } reward 1 / y discount 0.5"
    solution = solve(text)
    expected = sum(0.5**t / (1 + t) for t in range(60))
    assert abs(solution.summary["value"] - expected) <= solution.summary["error_bound"] <= 1e-6
    with pytest.raises(planner.InputError, match="not solved"):
        solution.value({"y": -3})


@pytest.mark.parametrize("seed", range(25))
def test_the_solved_states_are_those_from_which_no_fault_can_be_reached(seed):
    rng = random.Random(seed)
    pole, first = rng.randrange(9), rng.randrange(9)
    moves = [Fraction(rng.randint(-4, 4), 2) for _ in range(3)]
    text = f"""
        state x: real[0, 8] = {first}  state b: bool = false  next b ~ bernoulli(if x > 4 then 0.5 else 0)
        action p {{ require x >= 1  next x = if b then x + {moves[0]} else x + {moves[1]} }}
        action q {{ require x <= 6 or not b  next x = max(0, x + {moves[2]}) }}
        reward if b then 1 / (x - {pole}) else x
    """

    def best(x, b, steps):
        """Raises an ArithmeticError if any legal path meets a fault."""
        if not steps:
            return 0
        nexts = [x + moves[not b]] * (x >= 1) + [max(0, x + moves[2])] * (x <= 6 or not b)
        if not all(0 <= y <= 8 for y in nexts):
            raise ArithmeticError
        outcomes = [False, True] if x > 4 else [False]
        future = max(sum(best(y, c, steps - 1) for c in outcomes) for y in nexts)
        return (1 / Fraction(x - pole) if b else x) + Fraction(future) / len(outcomes)

    def or_none(function, *arguments):
        try:
            return float(function(*arguments))
        except (ArithmeticError, planner.InputError):
            return None

    if or_none(best, first, False, 3) is None:
        with pytest.raises(planner.InputError, match=r"test.txt:\d.*when"):
            solve(text, horizon=3)
        return
    solution = solve(text, horizon=3)
    for k, b, steps in itertools.product(range(17), (False, True), (1, 2, 3)):
        found = or_none(solution.value, {"x": k / 2, "b": b}, steps)
        assert found == or_none(best, Fraction(k, 2), b, steps)


@pytest.mark.parametrize(("options", "expected"), [((), 100), (("--horizon", 3), 75)])
def test_lookahead_holds_where_a_successor_leaves_the_window(run, options, expected):
    Path("m.txt").write_text("""
        state x: window[0, 1] = 1  reward if x > 1 then 100 else 0  discount 0.5
        action go { next x = min(x + 1, 2) }  action back { next x = 0 }
    """)
    run("solve", "m.txt", *options)
    found = run.json("query", "m.solution", "x=1", "--all-actions")["action_values"]
    assert found == pytest.approx({"go": expected, "back": 0 if options else 25}, abs=1e-5)


def test_all_states_and_convert_refuse_the_faults_that_count(run):
    with pytest.raises(planner.InputError, match="would be"):
        solve(COUNTER, horizon=2, all_states=True)
    Path("m.txt").write_text(COUNTER + "horizon 9")
    run("convert", "m.txt", "-o", "short.txt")
    Path("m.txt").write_text(COUNTER + "horizon 10")
    assert "would be 11" in run("convert", "m.txt", "-o", "long.txt", code=2).stderr
