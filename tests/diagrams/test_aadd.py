"""Affine diagrams against dense tables, and on the functions that they exist for."""

import math

import numpy as np
import pytest
from numpy.testing import assert_allclose

import planner
from planner.diagrams.aadd import AaddAlgebra
from planner.diagrams.algebra import ValueBounds
from planner.diagrams.fitting import local_fit
from planner.diagrams.manager import AddManager
from planner.model.variables import BOOL, Variable
from tests.diagrams.test_add import Tables
from tests.support import solve

seeds = pytest.mark.parametrize("seed", range(12))


def as_array(t, algebra, f):
    return algebra.export(f).evaluate(np.array(list(np.ndindex(t.shape)))).reshape(t.shape)


@seeds
def test_arithmetic_agrees_with_arrays_within_the_counted_error(seed):
    t = Tables(seed)
    algebra, scale = AaddAlgebra(t.manager), 10.0 ** (3 * seed - 15)
    a, b = t.random(scale * t.rng.normal(size=9)), t.random(scale * t.rng.normal(size=9))
    f, g = algebra.lift([t.diagram(a)]), algebra.lift([t.diagram(b)])
    best, _ = algebra.chooser([t.manager.one] * 2, 0)([f, g])
    for result, expected in [
        (f + g, a + b),
        (f - g, a - b),
        (f * g, a * b),
        (best, np.maximum(a, b)),
    ]:
        error = algebra.uncertainty(result)
        assert_allclose(as_array(t, algebra, result), expected, atol=error, rtol=0)
        assert error <= 1e-12 * max(scale, scale**2)
        assert algebra.size(result) <= t.reduced_size(expected)


@seeds
def test_merging_and_fitting_stay_within_their_error(seed):
    t = Tables(seed)
    algebra = AaddAlgebra(t.manager)
    a = sum(np.indices(t.shape)) + t.rng.uniform(-0.02, 0.02, t.shape)
    f = algebra.lift([t.diagram(a)])
    known = ValueBounds(algebra, f, f)
    singles = [frozenset([variable]) for variable in t.variables]
    for simpler in algebra.merge_by(known, 0.5), local_fit(algebra, known, singles, 0.5):
        assert (
            np.abs(as_array(t, algebra, simpler.lower) - a).max() <= simpler.error() <= 0.5 + 1e-9
        )
        assert simpler.size() <= max(5, known.size() // 2)


@pytest.mark.parametrize("n", [10, 100, 1000])
def test_a_weighted_sum_has_linear_size_and_doubles_in_linear_work(n):
    manager = AddManager([Variable(f"x{i}", BOOL) for i in range(n)])
    algebra = AaddAlgebra(manager)
    terms = [manager.index(x) * 2.0 ** (n - 1 - i) for i, x in enumerate(manager.variables)]
    total = algebra.lift(terms[::-1])
    before = manager.budget.work
    doubled = total + total
    assert manager.budget.work - before <= n
    assert algebra.size(total) == algebra.size(doubled) == n + 1
    assert doubled.finite.bounds() == pytest.approx((0, 2.0 ** (n + 1) - 2))


@pytest.mark.parametrize("n", [4, 8, 11])
def test_a_product_of_powers_has_linear_size_and_squares_in_linear_work(n):
    manager = AddManager([Variable(f"x{i}", BOOL) for i in range(n)])
    algebra = AaddAlgebra(manager)
    factors = [
        manager.index(x).relabel(np.array([1, 0.9**2**i])) for i, x in enumerate(manager.variables)
    ]
    product = math.prod((algebra.lift([f]) for f in factors[::-1]), start=algebra.constant(1))
    before = manager.budget.work
    squared = product * product
    assert manager.budget.work - before <= 2 * n
    assert algebra.size(product) == algebra.size(squared) == n + 1
    states = np.array(list(np.ndindex((2,) * n)))
    expected = 0.81 ** (states @ 2 ** np.arange(n))
    assert_allclose(algebra.export(squared).evaluate(states), expected, rtol=1e-9)


@pytest.mark.parametrize("backend", ["aadd", "auto"])
def test_independent_machines_add_up(backend):
    text = """
        state up[1..36]: bool = true
        next up[i in 1..36] ~ bernoulli(if up[i] then 0.5 + i / 80 else 0.1)
        action wait
        reward sum(sqrt(i) * up[i] for i in 1..36)
    """
    summary = solve(text, horizon=20, backend=backend).summary
    expected = 0
    for i in range(1, 37):
        chance = 1
        for _ in range(20):
            expected += math.sqrt(i) * chance
            chance = chance * (0.5 + i / 80) + (1 - chance) * 0.1
    assert summary["value"] == pytest.approx(expected, rel=1e-10)
    assert (summary["backend"], summary["value_nodes"]) == ("aadd", 37)


def test_madcap_keeps_a_large_ring_small_and_reboots_what_is_down():
    model = planner.load("sysadmin", n=20)
    solution = planner.solve(model, horizon=15, approx_step=0.1, approx_method="madcap")
    assert solution.summary["value_nodes"] <= 4 * 20
    assert solution.action({"up": True, "up[7]": False}) == "reboot[7]"


def test_a_small_value_survives_beside_a_large_one(backend):
    text = "state s: int[0, 2] state t: bool action a reward if s == 2 then 1e12 else s * t * 0.001"
    solution = solve(text, horizon=1, backend=backend)
    assert solution.value({"s": 1, "t": True}) == pytest.approx(0.001, rel=1e-9)
