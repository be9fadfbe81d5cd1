"""Stochastic SAT, against a recursion over every assignment."""

import json
import random
from fractions import Fraction
from pathlib import Path

import pytest

from planner.api import searching as answers
from planner.formats.sdimacs import read_sdimacs
from planner.inference.ssat import branching, solver
from planner.runtime.errors import Source
from tests.inference.test_optimize import RandomProgram
from tests.support import SHARED, needs_shared

EXACT = ["auto", "search", "elimination", "ilp"]
SMALL = "p cnf 4 3\ne 1 0\nr 0.5 2 3 0\ne 4 0\n-1 3 0\n-2 4 0\n1 -2 0\n"


def random_problem(seed, letters=None):
    """The text, the prefix as (letter, chance, variable), and the clauses."""
    rng = random.Random(seed)
    count = rng.randint(4, 10)
    variables = rng.sample(range(1, count + 1), count)
    kinds = sorted(rng.choices(range(3), k=count)) if letters else range(count)
    letters = letters or rng.choices("eeearrrr", k=count)
    chances = rng.choices(["0.5", "0.3", "0.99", "1", "0"], [4, 4, 2, 1, 1], k=count)
    prefix = [(letters[k], p, v) for k, p, v in zip(kinds, chances, variables, strict=True)]
    clauses = [
        [rng.choice(variables) * rng.choice([1, -1]) for _ in range(rng.choice([2, 3, 3, 4]))]
        for _ in range(rng.randint(1, 2 * count))
    ]
    lines = [f"{letter} {p * (letter == 'r')} {v} 0" for letter, p, v in prefix]
    lines += [" ".join(map(str, [*clause, 0])) for clause in clauses]
    return "\n".join([f"p cnf {count} {len(clauses)}", *lines]), prefix, clauses


def value(prefix, clauses, true=frozenset()):
    if not prefix:
        return Fraction(all(true.intersection(clause) for clause in clauses))
    (letter, chance, variable), *rest = prefix
    if variable in true or -variable in true:
        return value(rest, clauses, true)
    yes, no = (value(rest, clauses, true | {literal}) for literal in (variable, -variable))
    mean = Fraction(chance) * yes + (1 - Fraction(chance)) * no
    return {"e": max(yes, no), "a": min(yes, no), "r": mean}[letter]


def solved(text, **options):
    return answers.stochastic_sat(read_sdimacs(Source("test", text)), **options).document


@pytest.mark.parametrize("seed", range(60))
def test_every_exact_method_finds_the_value_and_what_earns_it(seed):
    text, prefix, clauses = random_problem(seed)
    best = pytest.approx(float(value(prefix, clauses)), abs=1e-12)
    for method in EXACT:
        found = solved(text, method=method)
        assert found["probability"] == best
        assert float(value(prefix, clauses, frozenset(found["assignment"]))) == best


@pytest.mark.parametrize("seed", range(40))
def test_a_threshold_is_decided(seed):
    text, prefix, clauses = random_problem(seed)
    best = value(prefix, clauses)
    for threshold in (0, 0.1, 0.5, 0.9, 1, float(best)):
        found = solved(text, method="search", threshold=threshold)
        assert found["reaches_threshold"] == (float(best) >= threshold)
        assert found["lower"] - 1e-12 <= best <= found["upper"] + 1e-12


@pytest.mark.parametrize("seed", range(20))
def test_models_are_counted(run, seed):
    text, prefix, clauses = random_problem(seed)
    Path("f.sdimacs").write_text(text)
    share = value([("r", "1/2", v) for _, _, v in prefix], clauses)
    assert run.json("ssat", "f.sdimacs", "--count")["models"] == share * 2 ** len(prefix)


def test_counts_outgrow_doubles_and_chances_do_not_underflow(run):
    Path("f.cnf").write_text(
        "p cnf 3000 1000\n" + "".join(f"{i} {i + 1000} 0\n" for i in range(1, 1001))
    )
    assert run.json("ssat", "f.cnf", "--count")["models"] == 3**1000 * 2**1000
    tiny = "p cnf 3 2\ne 1 0 r 1e-200 2 0 r 1e-100 3 0\n2 0\n1 3 0\n"
    assert solved(tiny)["probability"] == pytest.approx(1e-200, abs=0)


def test_a_search_that_is_cut_into_turns_ends_the_same(tune):
    clauses = [[(7 * i + 3 * k * k) % 40 + 1 for k in range(3)] for i in range(60)]
    lines = [f"{a} {-b} {c if a % 2 else -c} 0" for a, b, c in clauses]
    prefix = [f"r 0.6 {v} 0" if v % 4 else f"e {v} 0" for v in range(1, 41)]
    text = "\n".join(["p cnf 40 60", *prefix, *lines])
    tune(branching, first_turn=1.0)
    assert (
        0
        < solved(text, method="search")["probability"]
        == pytest.approx(solved(text, method="elimination")["probability"])
    )


@pytest.mark.parametrize("seed", range(20))
def test_a_choice_from_scenarios_is_scored_exactly(seed):
    text, prefix, clauses = random_problem(seed, "ere")
    found = solved(text, method="scenarios", samples=4, rounds=1, seed=seed)
    assert found["lower"] == pytest.approx(
        float(value(prefix, clauses, frozenset(found["assignment"])))
    )
    assert found["upper"] >= value(prefix, clauses) - 1e-12


def test_or_else_on_fresh_samples_that_fail_no_more_often_than_delta(tune):
    tune(solver, exact_scoring=0)
    runs = [
        solved(SMALL, method="scenarios", samples=30, rounds=2, seed=s, delta=0.2)
        for s in range(60)
    ]
    assert not any(found["proved"] or found["probability"] for found in runs)
    assert sum(found["sampled"]["lower"] > 0.5 for found in runs) <= 0.2 * len(runs)
    assert min(found["sampled"]["lower"] for found in runs) > 0.25


@needs_shared
@pytest.mark.parametrize(
    "path", sorted(SHARED.glob("inference/data/ssat/*")), ids=lambda path: path.stem
)
def test_the_published_files(run, path):
    known = json.loads((SHARED / "inference/reference.json").read_text())["ssat"]["instances"][
        path.stem
    ]
    if path.stem in ("sandcastle_15", "sandcastle_25"):  # slow, but far above this
        assert run.json("ssat", path, "--threshold", 0.5)["reaches_threshold"]
    else:
        assert run.json("ssat", path)["probability"] == pytest.approx(
            known["probability"], abs=1e-11
        )


@pytest.mark.parametrize(
    "text",
    [
        SMALL.replace("\n", "\r\n"),
        "\ufeffc a comment\n\n" + SMALL.upper() + "%\n0\n",
        SMALL.replace("0\nr", "0r").replace(" ", "\t"),
        SMALL.replace("e 1 0\n", "").replace("0.5", "1/2"),
    ],
)
def test_files_as_they_are_saved(run, text):
    Path("f.sdimacs").write_bytes(text.encode())
    assert run.json("ssat", "f.sdimacs")["probability"] == 0.5


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("p cnf", "p sat", "1:1: expected 'p cnf"),
        ("0.5", "1.5", "3:3: expected a probability"),
        ("e 4", "e 3", "4:3: variable 3 already has"),
        ("-2 4", "-2 5", "6:4: expected a literal or 0 from -4 to 4"),
        ("4 3\n", "4 2\n", "7:1: the header announces 2 clauses"),
        ("4 3\n", "4 4\n", "ends too early"),
    ],
)
def test_bad_files(run, old, new, message):
    Path("f.sdimacs").write_text(SMALL.replace(old, new))
    assert message in run.error("ssat", "f.sdimacs")


def test_scenarios_refuse_a_deeper_prefix(run):
    Path("f.sdimacs").write_text(SMALL.replace("e 4", "a 4"))
    assert "need a prefix" in run.error("ssat", "f.sdimacs", "--method", "scenarios")


def test_the_program_is_solved_after_this_process_has_used_highs(run):
    assert RandomProgram(0).by_milp(0.5) == pytest.approx(8.5)
    options = "sand_castle", "--horizon", 4, "--time-limit", 10
    found = run.json("plan", *options, "--method", "ilp")
    assert found["lower"] == pytest.approx(run.json("plan", *options)["lower"])
