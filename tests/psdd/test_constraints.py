"""Counts, equivalence and the generators, against enumeration and closed forms."""

import itertools
import math
import random
import sys
from pathlib import Path

import numpy as np
import pytest

from planner.psdd import constraints, generators
from planner.psdd.traces import are_allowed
from tests.oracles.random_psdds import random_cnf, random_rules, random_vtree

pytest.importorskip("pysdd")
SEEDS = range(10)


def models_of(circuit):
    rows = np.array(list(itertools.product((0, 1), repeat=len(circuit.vtree.order))), np.int8)
    found = list(map(tuple, rows[are_allowed(circuit, rows)].tolist()))
    assert len(found) == circuit.models
    return found


def reached(edges, start):
    seen = {start}
    for _ in edges:
        seen |= {x for edge in edges if seen & set(edge) for x in edge}
    return seen


@pytest.mark.parametrize("seed", SEEDS)
def test_paths_and_trees_agree_with_enumeration(seed):
    rng = random.Random(seed)
    edges = rng.sample(list(itertools.combinations(range(rng.randint(5, 6)), 2)), rng.randint(1, 9))
    vertices = {x for edge in edges for x in edge}
    source, target = rng.sample(sorted(vertices), 2)
    paths, trees = [], []
    for bits in itertools.product((0, 1), repeat=len(edges)):
        taken = list(itertools.compress(edges, bits))
        ends, near = [x for edge in taken for x in edge], reached(taken, source)
        degrees = {x: 1 if x in (source, target) else 2 for x in near | {target}}
        paths += [bits] * (degrees == {x: ends.count(x) for x in ends})
        trees += [bits] * (near == vertices and len(taken) == len(vertices) - 1)
    assert models_of(generators.simple_paths(edges, source, target)) == paths
    assert models_of(generators.spanning_trees(edges)) == trees


@pytest.mark.parametrize("count", [1, 2, 3, 4])
def test_rankings_are_the_permutation_matrices(count):
    matrices = [np.eye(count, dtype=int)[list(p)] for p in itertools.permutations(range(count))]
    assert models_of(generators.rankings(count)) == sorted(tuple(m.ravel()) for m in matrices)


@pytest.mark.parametrize(
    ("name", "models"),
    [
        ("courses", 9),
        ("exactly-one:1", 1),
        ("exactly-one:300", 300),
        ("Exactly-One:tea,coffee,milk", 3),
        ("rankings:10", math.factorial(10)),
        ("rankings:tuna,squid,egg", 6),
        *[(f"paths:{n}x{n}", count) for n, count in {2: 2, 3: 12, 4: 184, 5: 8512}.items()],
        ("paths:1x5:2:4", 1),
    ],
)
def test_counts(run, name, models):
    assert run.json("psdd", "count", name)["models"] == models


def test_a_complete_graph_has_cayleys_number_of_trees(run):
    Path("k7.csv").write_text("\n".join(map(",".join, itertools.combinations("abcdefg", 2))))
    assert run.json("psdd", "count", "trees:k7.csv")["models"] == 7**5
    assert run.json("psdd", "count", "paths:k7.csv:A:g")["models"] == sum(
        math.perm(5, k) for k in range(6)
    )


def test_a_count_beyond_64_bits_is_exact(run):
    Path("half.txt").write_text(
        "param n = 4\nvar x[1..n]: bool\nrequire sum(x[i] for i in 1..n) == 3"
    )
    Path("wide.cnf").write_text("p cnf 200 1\n1 200 0")
    assert run.json("psdd", "count", "half.txt", "--set", "n=30")["models"] == math.comb(30, 3)
    assert run.json("psdd", "count", "wide.cnf")["models"] == 3 * 2**198


@pytest.mark.parametrize("seed", SEEDS)
def test_clauses_are_counted_under_every_vtree_and_survive_a_file(run, seed, tune):
    rng = random.Random(seed)
    text, width, models = random_cnf(rng)
    Path("c.cnf").write_text(text)
    Path("given.vtree").write_text(random_vtree(rng, width))
    tune(constraints, room_for_a_guess=rng.choice([0, 6, 100]))
    for options in ([], ["--vtree", "given.vtree"], ["--minimize"]):
        found = run.json("psdd", "count", "c.cnf", *options, "-o", "out.sdd")
        assert (found["models"], found["satisfiable"]) == (len(models), bool(models))
        assert tuple(found["example"].values()) in models if models else found["example"] is None
        assert run.json("psdd", "count", "out.sdd")["models"] == len(models)
        assert run.json("psdd", "equivalent", "out.sdd", "c.cnf")["equivalent"]


@pytest.mark.parametrize("seed", SEEDS)
def test_two_constraints_are_joined_and_compared(run, seed):
    rng = random.Random(seed)
    first, domains, these = random_rules(rng)
    second, _, those = next(r for r in iter(lambda: random_rules(rng), None) if r[1] == domains)
    Path("first.txt").write_text(first)
    Path("second.txt").write_text("\n".join(sorted(second.split("\n"), reverse=True)))
    both = run.json("psdd", "count", "first.txt", "second.txt")
    assert both["models"] == sum(case in those for case in these)
    found = run.json("psdd", "equivalent", "first.txt", "second.txt")
    assert found["equivalent"] == (these == those)
    for key, own, other in (("only_first", these, those), ("only_second", those, these)):
        only = [case for case in own if case not in other]
        assert found[key]["models"] == len(only)
        assert found[key]["example"] in (only or [None])


def test_a_generator_joins_rules_on_its_variables(run):
    Path("taste.txt").write_text("var rank[1..3]: {egg, squid, tuna}\nrequire rank[1] != egg")
    Path("closed.txt").write_text("var edge[1..1, 2..2]: bool\nrequire not edge[1, 2]")
    assert run.json("psdd", "count", "rankings:tuna,squid,egg", "taste.txt")["models"] == 4
    assert run.json("psdd", "count", "paths:4x4", "closed.txt")["models"] == 184 // 2


def test_rules_that_are_wide_in_the_declared_order_compile_along_their_separators(run):
    Path("twins.txt").write_text(
        "var x[1..40]: bool\nvar y[1..40]: bool\nfor i in 1..40: require x[i] or y[i]"
    )
    found = run.json("psdd", "count", "twins.txt")
    assert found["models"] == 3**40
    assert found["nodes"] < 1000


def test_without_the_compiler_generators_work_and_rules_name_the_install_line(run, monkeypatch):
    monkeypatch.setitem(sys.modules, "pysdd", None)
    Path("votes.txt").write_text("a > b > c\nb > a > c\n" * 10)
    assert (
        run.json("psdd", "learn", "votes.txt", "--constraint", "rankings", "-o", "m.psdd")["models"]
        == 6
    )
    assert run.json("psdd", "learn", "courses", "-o", "m.psdd")["models"] == 16
    assert "pip install pysdd" in run.error("psdd", "count", "courses")
