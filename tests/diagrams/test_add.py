"""The ADD kernel against dense tables."""

import itertools

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from planner._kernel import group_intervals
from planner.diagrams.add import AddAlgebra
from planner.diagrams.manager import AddManager, OutOfWork
from planner.diagrams.stored import StoredTable
from planner.model.variables import Finite, Variable

pytestmark = pytest.mark.parametrize("seed", range(12))


class Tables:
    """A space of a few variables in a random order, and conversions to and from arrays."""

    def __init__(self, seed):
        self.rng = np.random.default_rng(seed)
        self.shape = tuple(self.rng.choice([1, 2, 2, 2, 3, 8], size=4))
        self.variables = [
            Variable(f"x{i}", Finite(tuple(range(k)))) for i, k in enumerate(self.shape)
        ]
        self.manager = AddManager(
            self.variables, [self.variables[i] for i in self.rng.permutation(4)]
        )

    def random(self, values=(-2.0, 0.0, 1.0, 3.5)):
        """An array that ignores some variables."""
        shape = [k if self.rng.random() < 0.75 else 1 for k in self.shape]
        return np.broadcast_to(self.rng.choice(values, size=shape), self.shape)

    def diagram(self, array):
        if array.ndim == 0:
            return self.manager.constant(float(array))
        return self.manager.index(self.variables[-array.ndim]).mix(
            [self.diagram(part) for part in array]
        )

    def array(self, diagram):
        states = np.array(list(np.ndindex(self.shape)))
        return self.manager.export(diagram).evaluate(states).reshape(self.shape)

    def reduced_size(self, array):
        """Count the distinct subfunctions that depend on their first variable, and the values."""
        ordered = array.transpose(self.manager.store.order)
        size = len(np.unique(array))
        for level in range(4):
            parts = ordered.reshape(
                -1, ordered.shape[level], np.prod(ordered.shape[level + 1 :], dtype=int)
            )
            size += len({part.tobytes() for part in parts + 0.0 if (part != part[0]).any()})
        return size


def test_arithmetic_agrees_with_arrays_and_stays_reduced(seed):
    t = Tables(seed)
    a, b = t.random(), t.random()
    f, g = t.diagram(a), t.diagram(b)
    best, wins = AddAlgebra(t.manager).maximiser([[], []], [f, g], [t.manager.one] * 2, 0)(
        t.manager.zero
    )
    for diagram, expected in [
        *[(f + g, a + b), (f - g, a - b), (f * g, a * b), (2 - f * 3, 2 - a * 3)],
        *[(f.maximum(g), np.maximum(a, b)), (best, np.maximum(a, b)), (wins, 1.0 * (b > a))],
    ]:
        assert_array_equal(t.array(diagram), expected)
        assert diagram.size() == t.reduced_size(expected)
        assert diagram.bounds() == (expected.min(), expected.max())
        assert diagram.same_as(t.diagram(expected))


def test_expectation_agrees_with_a_sum_over_next_states(seed):
    t = Tables(seed)
    values, stage, chances = t.random(), {}, []
    for axis, (variable, k) in enumerate(zip(t.variables, t.shape, strict=True)):
        rows = t.rng.integers(0, 3, size=(3, k)) + np.eye(k)[t.rng.integers(k, size=3)]
        rows /= rows.sum(axis=1, keepdims=True)
        picks = t.random((0, 1, 2))
        if t.rng.random() < 0.25:
            chances.append(np.eye(k)[np.indices(t.shape)[axis]])
            continue
        stage[variable] = t.diagram(
            np.array([t.manager.row(dict(enumerate(r))) for r in rows])[picks]
        )
        chances.append(rows[picks])
    expected = np.einsum("abcd,...a,...b,...c,...d", values, *chances)
    assert_allclose(
        t.array(t.manager.expectation(t.diagram(values), [stage])), expected, atol=1e-14
    )


@pytest.mark.parametrize("has_care", [False, True])
def test_expectation_holds_with_more_contexts_than_are_followed(seed, has_care):
    rng, count = np.random.default_rng(seed), 8
    variables = [Variable(f"x{i}", Finite((0, 1))) for i in range(count)]
    manager = AddManager(variables)
    states = np.array(list(np.ndindex((2,) * count)))
    values, moves, stage = rng.random(len(states)), np.ones((len(states),) * 2), {}
    for axis in np.flatnonzero(rng.random(count) < 0.7):
        chances = rng.choice([0, 0.25, 0.5, 1], len(states))
        rows = [manager.row({0: 1 - p, 1: p}) for p in chances]
        stage[variables[axis]] = manager.from_dense(np.array(rows), variables)
        moves *= np.where(states[:, axis], chances[:, None], 1 - chances[:, None])
    kept = [axis for axis, variable in enumerate(variables) if variable not in stage]
    moves *= (states[:, None, kept] == states[:, kept]).all(axis=2)
    care = rng.random(len(states)) < (0.5 if has_care else 1)
    manager.care = manager.from_dense(1.0 * care, variables)
    transition = manager.transition(stage, variables[::2] if has_care else ())
    f = manager.from_dense(values, variables)
    for order in (range(count), rng.permutation(count).tolist()):
        manager.store.reorder(order)
        found = manager.export(f.expect(transition)).evaluate(states)
        assert_allclose(found[care], (moves @ values)[care], atol=1e-14)


def test_a_table_reduces_to_its_diagram_with_ties_merged(seed):
    t = Tables(seed)
    a = t.random((-np.inf, -0.0, 0.0, *t.rng.random(seed * 8)))
    noisy = a * t.rng.choice([1, 1 + 2.0**-50], t.shape)
    order = t.manager.store.order
    table = StoredTable(
        t.manager.arities, np.array(order, np.int32), noisy.transpose(order).ravel()
    )
    states = np.array(list(np.ndindex(t.shape)))
    assert_allclose(table.diagram.evaluate(states), a.ravel(), rtol=2.0**-46)
    assert table.diagram.size == t.reduced_size(a)


def test_leaves_are_sorted_however_they_are_spread(seed):
    rng, variable = np.random.default_rng(seed), Variable("x", Finite(tuple(range(500))))
    values = rng.normal(size=500) * 10.0 ** (rng.integers(-25 * seed, 25 * seed + 1, 500))
    f = AddManager([variable]).from_dense(values, [variable])
    assert_array_equal(f.relabel(np.sort(values)).leaves(), np.sort(values))
    assert f.relabel(np.sort(values)).same_as(f)


def test_garbage_is_collected_and_handles_survive(seed):
    t = Tables(seed)
    a = t.random(t.rng.random(50))
    kept = t.diagram(a) + t.manager.index(t.variables[int(np.argmax(t.shape))])
    expected = t.array(kept)
    for shift in range(20_000 // kept.size()):
        kept + shift
    t.manager.store.sweep()
    assert t.manager.store.node_count < kept.size()
    assert_array_equal(t.array(kept), expected)
    assert kept.same_as(t.diagram(expected))


def test_sifting_predicts_the_size_and_reordering_keeps_the_function(seed):
    t = Tables(seed)
    a = t.random((0.0, 1.0)) + t.random((0.0, 1.0))
    f = t.diagram(a)
    before, (order, size) = f.size(), f.sifted()
    t.manager.store.reorder(order)
    assert f.size() == size == t.reduced_size(a) <= before
    assert_array_equal(t.array(f), a)


def test_an_abandoned_reordering_changes_nothing(seed):
    bits = [Variable(f"b{i}", Finite((0, 1))) for i in range(28)]
    manager = AddManager(bits)
    pairs = sum(
        (manager.index(bits[i]) * manager.index(bits[i + 1]) * 2.0**i for i in range(0, 20, 2)),
        manager.zero,
    )
    size = pairs.size()
    manager.budget.work_limit = manager.budget.work + 100 * seed
    with pytest.raises(OutOfWork):
        manager.store.reorder([*range(0, 28, 2), *range(1, 28, 2)])
    assert (manager.order, pairs.size()) == (bits, size)


def test_values_that_differ_by_rounding_merge_and_small_ones_stay(seed):
    bits = [Variable(f"b{i}", Finite((0, 1))) for i in range(20)]
    manager, scale = AddManager(bits), 10.0 ** (5 * seed - 30)
    total = sum(
        (manager.index(bit) * (0.1 * (i + 1) * scale) for i, bit in enumerate(bits)), manager.zero
    )
    merged, moved = total.merge_ties()
    assert len(merged.leaves()) == 211 < len(total.leaves())
    assert max(map(abs, (merged - total).bounds())) == moved < 1e-13 * scale


def test_groups_fit_their_width_and_are_as_few_as_can_be(seed):
    rng = np.random.default_rng(seed)
    lower = rng.random(6) * 3
    upper = lower + rng.random(6) * 0.5

    def fits(groups):
        groups = np.array(groups)
        return all(upper[groups == g].max() - lower[groups == g].min() <= 1 for g in set(groups))

    groups = group_intervals(lower, upper, 1)
    assert fits(groups)
    assert not any(map(fits, itertools.product(range(groups.max()), repeat=6)))
