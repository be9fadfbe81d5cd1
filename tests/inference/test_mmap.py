"""Marginal MAP, against sums over every joint value."""

import json
import math
from pathlib import Path

import numpy as np
import pytest

from planner.diagrams.manager import Budget
from planner.formats.uai import read_uai
from planner.inference.compiling import Compilation
from planner.inference.elimination import find_order
from planner.inference.mmap import graph, solver
from planner.inference.mmap.minibuckets import MiniBuckets
from planner.inference.mmap.sums import Sums
from planner.inference.mmap.tables import LogTable, flat_tables
from planner.inference.tables import TableFactors
from planner.runtime.bounds import Bounds, at_once
from planner.runtime.errors import Source
from tests.oracles.random_networks import random_network
from tests.support import SHARED, needs_shared


class Field:
    """A random Markov network, and the logarithm of its whole product."""

    def __init__(self, seed, size=10, zeros=0.1, spread=1.5):
        rng = np.random.default_rng(seed)
        arities = rng.choice([1, 2, 3], size, p=[0.05, 0.75, 0.2])
        scopes = [rng.choice(size, rng.integers(1, 4), replace=False) for _ in range(2 * size)]
        tables = [np.exp(spread * rng.normal(size=arities[scope])) for scope in scopes]
        tables = [table * (rng.random(table.shape) >= zeros * (seed % 2)) for table in tables]
        words = ["MARKOV", size, *arities, len(scopes), *[x for s in scopes for x in (len(s), *s)]]
        words += [x for table in tables for x in (table.size, *table.ravel())]
        self.network = read_uai(Source("field.uai", " ".join(map(str, words))))
        grid = np.indices(arities)
        with np.errstate(divide="ignore"):
            self.logs = sum(np.log(t)[tuple(grid[s])] for s, t in zip(scopes, tables, strict=True))
            self.tables = [LogTable(t.scope, np.log(t.values)) for t in self.network.factors]
        self.tables += flat_tables(self.network.variables, self.tables)
        asked = sorted(rng.choice(size, rng.integers(0, size), replace=False))
        self.query = [self.network.variables[number] for number in asked]
        self.sums = np.logaddexp.reduce(self.logs, tuple(set(range(size)) - set(asked)))

    def worth(self, assignment):
        return self.sums[tuple(assignment[variable] for variable in self.query)]

    def searched(self, turns=math.inf, **settings):
        bounds = Bounds(dict.fromkeys(self.query, 0))
        compilation = Compilation(self.network, Budget())
        task = solver.marginal_map(compilation, self.query, {}, solver.Settings(**settings), bounds)
        for turn, _ in enumerate(task):
            if turn > turns:
                break
        return bounds


@pytest.fixture
def weak_heuristic(tune):
    """Leaves the work to the search."""
    tune(solver, first_entries=4, share_of_memory=0, does_small_sums=False, tries_chain=False)


def assert_is_solved(field, bounds):
    best = pytest.approx(field.sums.max(), abs=1e-9)
    assert bounds.is_closed and bounds.lower == best and field.worth(bounds.witness) == best
    assert all(point.upper >= bounds.lower - 1e-9 for point in bounds.trace)


@pytest.mark.parametrize("seed", range(40))
@pytest.mark.parametrize("algorithm", solver.ALGORITHMS)
def test_every_algorithm_proves_the_optimum(seed, algorithm, tune):
    tune(solver, exact_entries=0)
    field = Field(seed)
    assert_is_solved(field, field.searched(algorithm=algorithm))


@pytest.mark.parametrize("seed", range(40))
def test_a_cheap_elimination_replaces_the_search(seed, monkeypatch):
    monkeypatch.delattr(solver, "race")
    field = Field(seed)
    assert_is_solved(field, field.searched())


@pytest.mark.parametrize("seed", range(40))
@pytest.mark.parametrize("algorithm", solver.ALGORITHMS)
def test_the_optimum_is_proved_under_a_weak_heuristic(seed, algorithm, weak_heuristic, tune):
    tune(graph, small_sum=[0, 10**6][seed % 3 > 0])
    field = Field(seed, zeros=0.05)
    assert_is_solved(field, field.searched(algorithm=algorithm, seed=seed))


@pytest.mark.parametrize("seed", range(30))
def test_each_pass_of_mini_buckets_is_a_bound(seed):
    field, budget = Field(seed, zeros=0.04), Budget()
    phases = dict.fromkeys(field.query, 1)
    order = find_order([t.scope for t in field.tables], budget, phases=phases).variables
    best = field.sums.max()
    exact = at_once(MiniBuckets(field.tables, budget).eliminate(order, set(field.query)))
    assert exact.upper == pytest.approx(best)
    bound = at_once(MiniBuckets(field.tables, budget).eliminate(order, set(field.query), 4))
    for _ in range(4):
        assert bound.upper >= best - 1e-9
        bound = at_once(bound.tightened())


def test_importance_weights_are_unbiased_and_below_the_bound():
    field, budget = Field(2, size=14, spread=0.7), Budget()
    order = find_order([t.scope for t in field.tables], budget).variables
    proposal = at_once(MiniBuckets(field.tables, budget).eliminate(order, set(), 8))
    _, logs = proposal.sample(100_000, np.random.default_rng(0))
    ratios = np.exp(logs - np.logaddexp.reduce(field.logs, None))
    assert logs.max() <= proposal.upper + 1e-9 and ratios.std() > 0.1
    assert ratios.mean() == pytest.approx(1, abs=4 * ratios.std() / math.sqrt(len(ratios)))


def test_sampled_sums_fail_no_more_often_than_delta_and_are_not_idle():
    field, budget = Field(2, size=14, spread=0.7), Budget()
    total = np.logaddexp.reduce(field.logs, None)
    algebra = TableFactors(Compilation(field.network, budget), 1)
    found = [
        Sums(algebra, 0, 0.5, seed, budget).of(field.tables, proves=True) for seed in range(60)
    ]
    assert not any(each.is_exact for each in found)
    assert all(-math.inf < each.proven_lower <= total for each in found)
    assert sum(not each.lower <= total <= each.upper for each in found) <= 0.5 * len(found)
    assert max(each.upper - each.lower for each in found) < 1


@pytest.mark.parametrize("algorithm", ["sbfs", "ldfs"])
def test_sampled_searches_fail_no_more_often_than_delta_and_prove_nothing(algorithm, tune):
    tune(solver, turn=100_000)
    failures = sampled = 0
    for seed in range(0, 80, 2):
        field = Field(seed, spread=0.5)
        bounds = field.searched(40, algorithm=algorithm, seed=seed, sum_limit=0, delta=0.1)
        (lower, upper, witness), best = bounds.sampled, field.sums.max()
        assert bounds.lower - 1e-9 <= field.worth(bounds.witness) and best <= bounds.upper + 1e-9
        failures += lower > field.worth(witness) + 1e-9 or upper < best - 1e-9
        sampled += bounds.is_sampled
    assert failures <= 4 and sampled >= 30


@pytest.mark.parametrize("seed", range(15))
def test_a_network_in_the_language_with_evidence(run, seed):
    text, scope, weights = random_network(seed, has_factors=seed % 2)
    Path("net.txt").write_text(text)
    *_, last = names = list(scope)
    seen, sums = max(weights, key=weights.get)[-1], {}
    for values, weight in weights.items():
        sums[values[:-1:2]] = sums.get(values[:-1:2], 0) + weight * (values[-1] == seen)
    query = [word for name in names[:-1:2] for word in ("--query", name)]
    found = run.json("mmap", "net.txt", *query, "--given", f"{last}={str(seen).lower()}")
    assert 10 ** found["log10_lower"] == pytest.approx(max(sums.values()))
    assert sums[tuple(found["assignment"].values())] == pytest.approx(max(sums.values()))
    assert found["proved"] and found["sampled"] is None


@needs_shared
@pytest.mark.parametrize(
    "name",
    [
        "grid_50-12-5_I0",
        "grid_50-12-5_I1",
        "pedigree1_I0",
        "plan_bw_p24_12",
        "plan_bw_p34_8",
        "plan_comm_p01_8",
        "plan_sg_p01_6",
        "promedas_or10_I1",
    ],
)
def test_the_published_optima(run, name):
    known = json.loads((SHARED / "inference/reference.json").read_text())["marginal_map"][
        "instances"
    ]
    stem = SHARED / "inference/data/uai" / name
    found = run.json(
        "mmap", f"{stem}.uai", "--query-file", f"{stem}.query", "--evidence-file", f"{stem}.evid"
    )
    assert found["proved"] and len(found["assignment"]) == known[name]["max_vars"]
    assert 10 ** float(found["log10_lower"]) == pytest.approx(known[name]["value"], rel=1e-8, abs=0)


def test_sampled_bounds_are_marked(run):
    grid = [f"factor if x[{i}] == x[{j}] then 1.5 else 1" for i in range(12) for j in range(i)]
    Path("dense.txt").write_text("\n".join(["var x[0..11]: bool", *grid]))
    options = "--query", "x[0]", "--algorithm", "ldfs", "--sum-limit", 0, "--time-limit", 1
    result = run("mmap", "dense.txt", *options, code=3)
    assert "wrong with probability at most 0.05" in result.stdout
    assert "not proved optimal" in result.stdout


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["rusty_robot"], "name the variables"),
        (["cake", "--query", "have"], "no static network"),
        (["rusty_robot", "--query", "rains", "--delta", 1], "--delta is a probability"),
    ],
)
def test_bad_questions(run, arguments, message):
    assert message in run.error("mmap", *arguments)
