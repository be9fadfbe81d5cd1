"""On random constraints, every answer agrees with enumeration."""

import itertools
import math
import random
from collections import Counter
from pathlib import Path

import numpy as np
import pytest

from planner.psdd import learning, parameters, traces
from planner.psdd.meaning import NodeExplainer
from planner.psdd.opening import open_psdd
from tests.oracles.random_psdds import (
    learned_from_cnf,
    node_tables,
    random_rows,
    random_rules,
    table_of,
    write_rows,
)

pytest.importorskip("pysdd")
SEEDS = range(10)


@pytest.fixture(autouse=True)
def short_search(tune):
    tune(learning, thresholds=(1.0,))
    tune(learning, folds=2)
    tune(learning, filling_rounds=1)
    tune(parameters, most_rounds=5)


def given(table, row):
    return {
        case: p
        for case, p in table.items()
        if p and all(x in (-1, y) for x, y in zip(row, case, strict=True))
    }


@pytest.mark.parametrize("seed", SEEDS)
def test_a_learned_psdd_answers_as_its_table_does(run, seed, tune):
    width, models = learned_from_cnf(run, seed)
    table, psdd = table_of("m.psdd"), open_psdd(Path("m.psdd")).psdd
    assert sorted(table) == models
    assert psdd.circuit.models == len(models)
    assert sum(table.values()) == pytest.approx(1, abs=1e-12)

    tune(traces, most_steps=2000)  # so that the rows come in several parts
    rng = np.random.default_rng(seed)
    complete = list(itertools.product((0, 1), repeat=width))
    rows = np.array([*complete, *rng.choice([-1, -1, 0, 1], (40, width))], np.int8)
    answers = psdd.log_probabilities(rows), psdd.marginals(rows), psdd.most_likely(rows)
    for row, log, marginals, best, drawn in zip(
        rows, *answers, psdd.sample(rows, rng), strict=True
    ):
        cases = given(table, row)
        if not cases:
            assert log == -math.inf
            assert (best == -1).all() and (drawn == -1).all()
            continue
        total = sum(cases.values())
        assert math.exp(log) == pytest.approx(total, rel=1e-9, abs=1e-15)
        ones = np.array(list(cases.values())) @ np.array(list(cases)) / total
        assert marginals[:, 1] == pytest.approx(ones, abs=1e-6)
        assert cases[tuple(best)] == pytest.approx(max(cases.values()), rel=1e-9, abs=1e-15)
        assert tuple(drawn) in cases


@pytest.mark.parametrize("seed", SEEDS[:6])
def test_samples_follow_the_conditional_distribution(run, seed):
    learned_from_cnf(run, seed)
    table, count = table_of("m.psdd"), 20_000
    likeliest = max(table, key=table.get)
    cases = given(table, [-1] * (len(likeliest) - 1) + [likeliest[-1]])
    evidence = f"x{len(likeliest)}={likeliest[-1]}"
    run("psdd", "sample", "m.psdd", "-n", count, "--given", evidence, "-o", "drawn.data")
    drawn = Counter(Path("drawn.data").read_text().split())
    for case, p in cases.items():
        expected = count * p / sum(cases.values())
        assert abs(drawn.pop(",".join(map(str, case)), 0) - expected) < 5 * math.sqrt(expected) + 3
    assert not drawn


@pytest.mark.parametrize("seed", SEEDS)
def test_a_node_is_the_distribution_given_its_context_whatever_else_is_known(run, seed):
    learned_from_cnf(run, seed)
    meanings = NodeExplainer(open_psdd(Path("m.psdd")))
    *_, joint = (tables := node_tables("m.psdd")).values()

    def holds(formula, model):
        return eval(formula, {"true": True}, {f"x{abs(x)}": x > 0 for x in model})

    for node, table in tables.items():
        m = meanings.of(node)
        if "node" in "".join([m["allows"], *m["contexts"]]) or m["context_count"] > 8:
            continue  # too long to be spelled out
        own = [int(name[1:]) for name in m["variables"]]
        cases = map(frozenset, itertools.product(*[(x, -x) for x in own]))
        assert {case for case in cases if holds(m["allows"], case)} == set(table)
        inside = {x: p for x, p in joint.items() if any(holds(c, x) for c in m["contexts"])}
        assert sum(inside.values()) == pytest.approx(m["context_probability"], abs=1e-12)
        parts = {x: frozenset(literal for literal in x if abs(literal) in own) for x in inside}
        others = Counter()
        for x, p in inside.items():
            others[x - parts[x]] += p
        for x, p in inside.items():
            assert p == pytest.approx(others[x - parts[x]] * table[parts[x]], abs=1e-12)


@pytest.mark.parametrize("seed", SEEDS)
def test_named_values_are_learned_queried_and_sampled(run, seed):
    rng, models = random.Random(seed), []
    while not models:
        text, domains, models = random_rules(rng)
    Path("rules.txt").write_text(text)
    rows = [
        [x if rng.random() > 0.2 * (seed % 2) else None for x in m.values()]
        for m in random_rows(rng, models)
    ]
    write_rows("rows.csv", rows, list(domains))
    report = run.json("psdd", "learn", "rows.csv", "--constraint", "rules.txt", "-o", "m.psdd")
    assert report["models"] == len(models)

    cases = list(itertools.product(*domains.values()))
    write_rows("all.csv", cases, list(domains))
    first = f"a={models[0]['a']}"
    answers = run.json("psdd", "query", "m.psdd", first, "--data", "all.csv")["answers"]
    table = {case: each["evidence_probability"] for case, each in zip(cases, answers, strict=True)}
    assert [case for case, p in table.items() if p] == [tuple(m.values()) for m in models]
    assert sum(table.values()) == pytest.approx(1, abs=1e-12)

    last = list(domains)[-1]
    fitting = {case: p for case, p in table.items() if case[-1] == models[0][last]}
    evidence = ["--given", f"{last}={models[0][last]}"]
    found = run.json("psdd", "query", "m.psdd", first, *evidence, "--marginals", "--most-likely")
    total = sum(fitting.values())
    chances = {x: sum(p for c, p in fitting.items() if c[0] == x) / total for x in domains["a"]}
    assert found["evidence_probability"] == pytest.approx(total)
    assert found["probability"] == pytest.approx(chances[models[0]["a"]])
    assert found["marginals"]["a"] == pytest.approx({str(x).lower(): p for x, p in chances.items()})
    assert fitting[tuple(found["most_likely"].values())] == pytest.approx(max(fitting.values()))
    assert all(x in models for x in run.json("psdd", "sample", "m.psdd", "-n", 200)["samples"])


def test_a_probability_below_the_smallest_double_keeps_its_logarithm(run):
    write_rows("zeros.data", [[0] * 400] * 8)
    write_rows("ones.data", [[1] * 400])
    run("psdd", "learn", "zeros.data", "--parameters-only", "--smoothing", 1, "-o", "m.psdd")
    found = run.json("psdd", "query", "m.psdd", "--data", "ones.data")
    assert found["log_likelihood"] == pytest.approx(400 * math.log(1 / 10))
    assert found["models"] == 2**400
