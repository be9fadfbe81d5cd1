"""The case calculus against pointwise evaluation, scanning and quadrature, all in fractions."""

import itertools
import math
from fractions import Fraction

import pytest

from planner.diagrams.xadd.manager import XaddManager, equal, extent, minimum
from planner.model.variables import BOOL, Real, Variable
from tests.oracles.random_hybrid import LIMIT, Expressions, value

pytestmark = pytest.mark.parametrize("seed", range(30))

REALS, FLAGS = ["x", "y", "z"], ["b"]
OPERATIONS = {
    "+": lambda f, g: f + g,
    "*": lambda f, g: f * g,
    "max": lambda f, g: f.maximum(g),
    "min": minimum,
    "abs": lambda f: f.maximum(f * -1),
    "if": lambda test, f, g: test.choose(f, g),
    ">": lambda f, g: f.exceeds(g),
    ">=": lambda f, g: f.at_least(g),
    "<": lambda f, g: g.exceeds(f),
    "<=": lambda f, g: g.at_least(f),
    "==": equal,
}


class Cases(Expressions):
    def __init__(self, seed):
        super().__init__(seed)
        ends = Real() if seed % 5 == 0 else Real(Fraction(-LIMIT), Fraction(LIMIT))
        self.variables = {"x": Variable("x", Real(Fraction(-LIMIT), Fraction(LIMIT)))}
        self.variables |= {name: Variable(name, ends) for name in "yz"} | {"b": Variable("b", BOOL)}
        self.manager = XaddManager(list(self.variables.values()))
        self.points = [self.point(REALS, FLAGS, on_grid=i > 5) for i in range(30)]

    def diagram(self, e):
        if isinstance(e, tuple):
            return OPERATIONS[e[0]](*map(self.diagram, e[1:]))
        if e == "b":
            return self.manager.by_value(self.variables[e], [0, 1])
        return self.manager.real(self.variables[e]) if e in REALS else self.manager.constant(e)

    def evaluator(self, f, epsilon=None):
        stored = self.manager.export(f, epsilon)
        return lambda point: stored.at([point[name] for name in self.variables])

    def assert_is(self, f, expected):
        at = self.evaluator(f)
        assert [at(point)[0] for point in self.points] == list(map(expected, self.points))


def margins(e):
    """Linear functions, among whose zeros are all the boundaries of an expression."""
    if not isinstance(e, tuple):
        return []
    own = [("+", e[1], ("*", -1, e[2]))] if e[0] in ("<", "<=", ">", ">=", "==") else []
    return own + [margin for part in e[1:] for margin in margins(part)]


def pieces(e, point):
    """The cuts of x's range, between which the expression is one polynomial in x."""
    cuts = {Fraction(-LIMIT), Fraction(LIMIT)}
    for margin in margins(e):
        at_0, at_1 = (value(margin, point | {"x": x}) for x in (0, 1))
        if at_0 != at_1:
            cuts.add(max(-LIMIT, min(LIMIT, Fraction(at_0) / (at_0 - at_1))))
    return sorted(map(Fraction, cuts))


def only_tests(c, degree):
    """An expression whose boundaries all come from `if`."""

    def tree(depth):
        if depth == 0:
            return c.polynomial(REALS, degree)
        return ("if", c.condition(REALS, FLAGS), tree(depth - 1), tree(depth - 1))

    return ("+", tree(2), tree(1))


def test_arithmetic_is_pointwise_and_survives_garbage_collection(seed):
    c = Cases(seed)
    degree = 1 + seed % 3
    e = c.piecewise(REALS, FLAGS, 3 - (degree > 1), degree, degree)
    f = c.diagram(e)
    c.manager.store.collect_garbage()
    c.assert_is(f + c.diagram(e), lambda point: 2 * value(e, point))


def test_long_numbers_stay_exact(seed):
    c = Cases(seed)
    e = c.piecewise(REALS, FLAGS, 2)
    large = Fraction(7 ** (5 * seed) + 1, 3 ** (4 * seed))
    mixed = ("max", ("*", large, e), ("+", "x", 1 / large))
    c.assert_is(c.diagram(mixed), lambda point: value(mixed, point))


def test_tests_that_make_no_difference_go(seed):
    c = Cases(seed)
    f, g = (c.diagram(c.piecewise(REALS, FLAGS, 2)) for _ in "fg")
    assert (f.maximum(g) + minimum(f, g) - g - f).same_as(0)
    line = c.diagram(c.linear(REALS))
    assert (line + g - g).same_as(line)


def test_results_are_ordered(seed):
    c = Cases(seed)
    stored = c.manager.export(c.diagram(c.piecewise(REALS, FLAGS, 3)))
    later = {
        (node[0], stored.nodes[child][0])
        for node in stored.nodes
        for child in node[1:]
        if child >= 0
    }
    while more := {(a, d) for a, b in later for c, d in later if b == c} - later:
        later |= more
    assert all(first != second for first, second in later)


def test_conditional_substitution_is_simultaneous(seed):
    c = Cases(seed)
    e = c.piecewise(REALS, FLAGS, 2, 1 + seed % 2)
    moves = {name: ("max", -LIMIT, ("min", LIMIT, c.piecewise(REALS, FLAGS, 1))) for name in "xy"}
    f = c.manager.substitute(c.diagram(e), {c.variables[n]: c.diagram(m) for n, m in moves.items()})
    c.assert_is(f, lambda point: value(e, point | {n: value(m, point) for n, m in moves.items()}))


def test_integration_agrees_with_quadrature(seed):
    c = Cases(seed)
    e = only_tests(c, 3)

    def milne(point):
        """An open rule that is exact for cubics, so values on the cuts play no part."""
        return sum(
            (b - a) / 3 * weight * value(e, point | {"x": a + (b - a) * i / 4})
            for a, b in itertools.pairwise(pieces(e, point))
            for i, weight in [(1, 2), (2, -1), (3, 2)]
        )

    c.assert_is(c.manager.integrate(c.diagram(e), c.variables["x"]), milne)


@pytest.mark.parametrize("curve", [0, -1, 1])
def test_the_supremum_agrees_with_a_scan_and_its_argument_comes_close(seed, curve):
    c = Cases(seed)
    e = ("+", only_tests(c, 1), ("*", curve, ("*", "x", "x")))

    def scan(point):
        cuts = pieces(e, point)
        found = [value(e, point | {"x": x}) for x in cuts]
        for a, b in itertools.pairwise(cuts):
            step = (b - a) / 4
            left, middle, right = (value(e, point | {"x": a + step * i}) for i in (1, 2, 3))
            slope, bend = (right - left) / 2, (left + right) / 2 - middle
            offsets = [-2, 2, *([max(-2, min(2, -slope / (2 * bend)))] if bend else [])]
            found += [middle + slope * t + bend * t * t for t in offsets]
        return max(found)

    best, steepness = c.manager.arg_max(c.diagram(e), c.variables["x"])
    epsilon = Fraction(1, 10**9)
    at = c.evaluator(best, epsilon)
    for point in c.points:
        supremum, (x,) = at(point)
        assert supremum == scan(point)
        assert abs(x) <= LIMIT
        assert 0 <= supremum - value(e, point | {"x": x}) <= min(epsilon * steepness, 1e-5)


def test_the_extent_holds_every_value_and_is_tight_for_quadratics(seed):
    c = Cases(seed + (seed % 5 == 0))
    degree = 1 + seed % 3
    e = only_tests(c, degree)
    f = c.diagram(e)
    low, high, *_, is_exact = extent(f)
    assert all(low <= value(e, point) <= high for point in c.points)
    assert is_exact or degree == 3
    if degree == 1:
        for name in REALS:
            f = c.manager.max_out(f, c.variables[name])
        assert extent(f).high == high


def test_merged_leaves_stay_within_their_proven_error(seed):
    c = Cases(seed + (seed % 5 == 0))
    e = only_tests(c, 1 + seed % 3)
    f = c.diagram(("if", (">", "x", 3), -math.inf, e))
    low, high, *_ = extent(f)
    merged, error, _ = f.merge_leaves(allowed := float(high - low) / 3)
    assert 0 < error <= allowed
    at = c.evaluator(merged)
    corners = [
        dict(zip("xyzb", p, strict=True))
        for p in itertools.product([-4, 3, 4], [-4, 4], [-4, 4], [0, 1])
    ]
    for point in c.points + corners:
        assert (
            at(point)[0] == -math.inf
            if point["x"] > 3
            else abs(at(point)[0] - value(e, point)) <= error
        )
