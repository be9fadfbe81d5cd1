"""`optimize` against a MILP solver and against closed forms."""

import itertools
import math
from fractions import Fraction
from pathlib import Path

import pytest

import planner
from planner.formats.reading import read_problem
from planner.runtime.errors import Source
from tests.oracles.random_hybrid import Expressions, Milp, text, value

REALS, WHOLE = ["x", "y", "z"], ["k", "m"]


def optimize(problem, **parameters):
    return planner.optimize(read_problem(Source("test.txt", problem), parameters))


class RandomProgram:
    """Its parameter p is free unless it is set."""

    def __init__(self, seed):
        g, names = Expressions(seed), [*REALS, *WHOLE, "p"]
        self.objective = (
            "+",
            g.piecewise(names, [], 1, is_continuous=True),
            ("+", g.linear(names), g.linear(names)),
        )
        rows = [("<=", ("+", g.linear(names), g.linear(names)), g.number() + 2) for _ in range(5)]
        self.always, self.if_flag = rows[:3], rows[3:]
        self.text = "\n".join([
            "param p: real[-3, 3] var flag: bool",
            *[f"var {name}: real[-4, 4]" for name in REALS],
            *[f"var {name}: int[-2, 2]" for name in WHOLE],
            *[f"require {text(row)}" for row in self.always],
            *[f"require if flag then {text(row)}" for row in self.if_flag],
            f"maximize {text(self.objective)} + 2 * flag",
        ])  # fmt: skip

    def by_milp(self, p):
        milp = Milp()
        names = {name: milp.variable(-4, 4) for name in REALS} | {"p": p}
        names |= {name: milp.variable(-2, 2, "Integer") for name in WHOLE}
        flag = milp.variable(0, 1, "Integer")
        for row in self.always + self.if_flag:
            milp.require(row, names, unless=(1 - flag) * (row in self.if_flag))
        return milp.maximum(milp.encode(self.objective, names) + 2 * flag)

    def assert_attains(self, choices, p, optimum):
        names = {name: Fraction(x) for name, x in choices.items()} | {"p": Fraction(p)}
        for _, left, right in self.always + self.if_flag * choices["flag"]:
            assert value(left, names) <= right + 1e-12
        assert value(self.objective, names) + 2 * choices["flag"] == pytest.approx(
            optimum, abs=1e-9
        )


@pytest.mark.parametrize("seed", range(20))
def test_random_problems_agree_with_a_milp_solver_point_by_point(seed):
    program = RandomProgram(seed)
    parametric = optimize(program.text)
    for p in (-3, 0.5, 2.125):
        summary = optimize(program.text, p=str(p)).summary
        assert summary["value"] == pytest.approx(program.by_milp(p), abs=1e-6)
        assert summary["value"] == parametric.value({"p": p})
        assert summary["status"] == ("infeasible" if summary["value"] == -math.inf else "solved")
        if summary["status"] == "solved":
            program.assert_attains(summary["assignment"], p, summary["value"])
            program.assert_attains(parametric.parameters({"p": p}), p, summary["value"])


def test_a_quadratic_objective_with_a_parameter():
    solution = optimize(
        "param s: real[0, 9] var x: real var y: real[0, 2] require x + y == s minimize x ^ 2 + 2 * y ^ 2"
    )
    assert (solution.value({"s": 3}), solution.parameters({"s": 3})) == (6, {"x": 2, "y": 1})
    assert (solution.value({"s": 9}), solution.parameters({"s": 9})) == (57, {"x": 7, "y": 2})


def test_a_long_strict_chain_is_approached_from_inside():
    chain = "var x[1..200]: real[0, 1] for i in 1..199 { require x[i] > x[i + 1] } maximize sum(x)"
    summary = optimize(chain).summary
    assert (summary["value"], summary["attained"]) == (200, False)
    xs = list(summary["assignment"].values())
    assert all(a > b for a, b in itertools.pairwise(xs))
    assert 0 < 200 - math.fsum(xs) <= summary["policy_loss_bound"] < 1e-6


def test_an_optimum_that_is_attained_is_preferred_to_an_equal_limit():
    problem = "var x: real[0, 2] var y: real[0, 1] require if x < 1 then y < 1 maximize y"
    summary = optimize(problem).summary
    assert (summary["attained"], summary["assignment"]) == (True, {"x": 1, "y": 1})


@pytest.mark.parametrize(
    ("problem", "status", "optimum"),
    [
        ("var x: real[0, 1] require x > 1 maximize x", "infeasible", "-inf"),
        ("var x: real[0, 1] require x > 1 minimize x", "infeasible", "inf"),
        ("var x: real var y: real require x <= y minimize x + y", "unbounded", "-inf"),
    ],
)
def test_problems_with_no_optimum_are_named(run, problem, status, optimum):
    Path("p.txt").write_text(problem)
    summary = run.json("optimize", "p.txt")
    assert (summary["status"], summary["value"], summary["assignment"]) == (status, optimum, None)
    assert status in run("optimize", "p.txt").stdout


def test_the_folder_serves_query_export_and_plot(run):
    run("optimize", "production")
    answer = run.json("query", "production.solution", "wood=250")
    assert (answer["value"], answer["parameters"]) == (
        2360,
        {"tables": 14, "chairs": 46, "overtime": False},
    )
    run("export", "production.solution", "-o", "rule.txt")
    assert "if wood >= 283.75: overtime = true" in Path("rule.txt").read_text()
    run("export", "production.solution", "-o", "rule.dot")
    run("plot", "production.solution", "-o", "p.svg")
    assert "chairs" in Path("p.svg").read_text()


def test_each_kind_of_file_names_its_command(run):
    assert "planner optimize" in run.error("solve", "production")
    assert "planner solve" in run.error("optimize", "machine")
