"""The public calculus agrees with numpy on tables, and with closed forms on real variables."""

import math
import operator
from fractions import Fraction

import numpy as np
import pytest
from numpy.testing import assert_allclose

import planner
from planner import Diagram, InputError, Real

each_kind = pytest.mark.parametrize("kind", ["add", "aadd", "xadd"])
OPERATORS = "add sub mul lt le gt ge eq ne".split()  # noqa: SIM905


def random_pair(kind, seed):
    axes = Diagram.variables(a=bool, b=range(2, 5), c=["low", "mid", "high", "top"], kind=kind)
    tables = np.random.default_rng(seed).integers(-3, 4, (2, 2, 3, 4)) / 2
    return axes, tables, [Diagram.from_array(table, *axes) for table in tables]


@each_kind
@pytest.mark.parametrize("seed", range(4))
def test_pointwise_operations_agree_with_numpy(kind, seed):
    axes, (s, t), (f, g) = random_pair(kind, seed)
    cases = [(op(f, g), op(s, t)) for op in (getattr(operator, name) for name in OPERATORS)]
    cases += [
        (f.maximum(g), np.maximum(s, t)),
        (f.minimum(0.5), np.minimum(s, 0.5)),
        (1 - abs(f) ** 3, 1 - abs(s) ** 3),
        (np.float64(2) * f / (g + 2), 2 * s / (t + 2)),
        (f.where(g, 7), np.where(s, t, 7)),
        (((f > 0) & (g > 0)) | ~f, ((s > 0) & (t > 0)) | (s == 0)),
    ]
    for diagram, table in cases:
        assert diagram.kind == kind
        assert_allclose(diagram.to_array(*axes), table, atol=1e-12)


@each_kind
@pytest.mark.parametrize("seed", range(4))
def test_variables_are_summed_maximised_and_replaced(kind, seed):
    (a, b, c), (s, _), (f, _) = random_pair(kind, seed)
    cases = [
        (f.sum(b).to_array(a, c), s.sum(1)),
        (f.max(a, "c").to_array(b), s.max((0, 2))),
        (f.min(c).to_array(b, a), s.min(2).T),
        (f.argmax(b).to_array(a, c), 2 + s.argmax(1)),
        (f.restrict(a=True, c="high").to_array(b), s[1, :, 2]),
        (f.substitute(b=6 - b).to_array(a, b, c), s[:, ::-1]),
        (f.substitute({a: b == 3, b: a + 2}).to_array(a, b, c), s[[0, 1, 0]][:, :2].swapaxes(0, 1)),
        (Diagram.from_array(s.T, c, b, a).to_array(a, b, c), s),
        ((c == "mid").to_array(), [0, 1, 0, 0]),
        ([float(f.sum(a, b, c)), *f.bounds()], [s.sum(), s.min(), s.max()]),
    ]
    for found, expected in cases:
        assert_allclose(found, expected, atol=1e-12)


@pytest.mark.parametrize("kind", ["add", "aadd"])
def test_an_approximation_is_smaller_and_keeps_its_bound(kind):
    bits = Diagram.variables({f"x{i}": bool for i in range(6)}, kind=kind)
    table = 10 * np.indices([2] * 6)[0] + np.random.default_rng(0).random([2] * 6) / 10
    f = Diagram.from_array(table, *bits)
    smaller, error = f.approximate(0.2)
    assert smaller.size < f.size / 2
    assert abs(smaller.to_array(*bits) - table).max() - 1e-12 <= error <= 0.2


def test_an_xadd_merges_its_pieces_within_the_bound():
    (x,) = Diagram.variables(x=Real(0, 10))
    f, points = sum((x - k).maximum(0) for k in range(10)), np.linspace(0, 10, 101)
    smaller, error = f.approximate(2)
    assert smaller.size < f.size / 2
    assert abs(smaller(x=points) - f(x=points)).max() - 1e-12 <= error <= 2


def test_an_affine_diagram_of_a_weighted_sum_is_linear_in_size():
    bits = Diagram.variables({f"x{i}": bool for i in range(30)}, kind="aadd")
    f = sum(2**i * bit for i, bit in enumerate(bits))
    assert f.size <= 32
    assert float(f.max()) == pytest.approx(2**30 - 1)


@pytest.mark.parametrize("kind", ["add", "xadd"])
def test_infinity_never_turns_into_nan(kind):
    a, b = Diagram.variables(a=bool, b=bool, kind=kind)
    f, g = a.where(-math.inf, 1), b.where(math.inf, 2)
    assert (f + g).to_array().tolist() == [[3, math.inf], [-math.inf, -math.inf]]
    assert (f * b).to_array().tolist() == [[0, 1], [0, -math.inf]]


def test_real_variables_agree_with_closed_forms():
    x, y = Diagram.variables(x=Real(0, 2), y=Real(-1, 1))
    assert float((x * x).integrate(x)) == pytest.approx(8 / 3)
    assert float((x * x + y * y <= 9).integrate(y, 0, x / 2).integrate(x)) == 1
    hill = x * y - y * y
    assert hill.max(y).equals(x * x / 4)
    assert hill.argmax(y).equals(x / 2)
    assert x.substitute(x=y + 1)(y=np.array([-1, 0.25])).tolist() == [0, 1.25]
    assert (1 / (x + 1))(x=1) == 0.5
    assert (x * 0.1 * 3 <= 0.3)(x=1) == (x == Fraction(1, 3))(x="1/3") == 1
    assert str(abs(y)).count("\n") == 1


def test_a_solution_gives_its_value_as_a_diagram(backend):
    solution = planner.solve(planner.load("sysadmin", n=3), horizon=4, backend=backend)
    value = Diagram.of(solution)
    assert_allclose(value.to_array(), solution.to_arrays()[0])
    assert float(value.max(value.variable("up[1]")).max()) == pytest.approx(solution.summary["max"])


def test_nodes_are_freed_with_their_diagrams():
    from planner.runtime.memory import resident_bytes

    x, y = Diagram.variables(x=range(200), y=range(200))
    rng, sizes = np.random.default_rng(0), []
    for _ in range(120):
        assert (Diagram.from_array(rng.random((200, 200)), x, y) + x).size > 40_000
        sizes.append(resident_bytes())
    assert sizes[-1] - sizes[59] < 60e6  # the dropped diagrams of that span would take 200 MB


@each_kind
def test_mistakes_get_a_clear_error(kind):
    x, name = Diagram.variables(x=range(3), name=["a", "b"], kind=kind)
    (other,) = Diagram.variables(x=range(3))
    for mistake, words in [
        (lambda: x + other, "different calls"),
        (lambda: x.substitute(x=x + 1), "can be 3, outside int"),
        (lambda: 1 / x, "divisor is 0"),
        (lambda: x.sum("z"), "unknown variable"),
        (lambda: x.sum(x + 1), "expected a variable"),
        (lambda: bool(x > 0), "depends on x"),
        (lambda: name == "c", "cannot be 'c'"),
        (lambda: x.integrate(x), "not real"),
        (lambda: x(name="a"), "needs a value for x"),
        (lambda: x + math.nan, "NaN"),
        (lambda: Diagram.from_array([1, 2], x), "shape"),
        (lambda: Diagram.variables(y=(0, 1)), "interval or two values"),
        (lambda: Diagram.variables(y=Real(0, 1), kind="add"), "xadd"),
    ]:
        with pytest.raises(InputError, match=words):
            mistake()


def test_a_real_replacement_must_stay_in_its_interval():
    (x,) = Diagram.variables(x=Real(0, 1))
    with pytest.raises(InputError, match="outside real"):
        x.substitute(x=x + 0.5)


def test_curved_tests_are_never_taken_to_fail_everywhere():
    x, y, on = Diagram.variables(x=Real(0, 2), y=Real(0, 1), on=bool)
    for condition in (x * x > 2, x * y > 1.9, on & (x**3 > 7.9), (x * x > 1) & (x * x < 2)):
        assert not condition.equals(0)
    with pytest.raises(InputError, match="curved tests leave this open"):
        ((x * x > 2) & (x * x < 2.000001)).equals(0)
    with pytest.raises(InputError, match="replacement of x can be"):
        x.substitute(x=x**3)
    with pytest.raises(InputError, match="divisor is 0"):
        1 / (x * x - 1)
    assert (1 / (x * x + 1))(x=2) == 0.2
    assert x.substitute(x=x * x / 2)(x=1) == 0.5


@pytest.mark.parametrize("backend", ["auto", "aadd", "xadd"])
def test_the_steps_to_go_set_the_clock_of_a_diagram(backend):
    text = "clock t\nstate on: bool\naction wait\ncost t + 10 * on\nhorizon 3"
    solution = planner.solve(planner.parse(text), backend=backend)
    for steps, expected in [(None, [6, 36]), (2, [5, 25]), (1, [3, 13])]:
        assert_allclose(Diagram.of(solution, steps).to_array(), expected)


@pytest.mark.parametrize(
    ("error", "expected", "bound"),
    [(0, [3, 0, 1, 9, 3.5], 0), (0.5, [3.25, 0.5, 0.5, 9, 3.25], 0.5)],
)
def test_near_leaves_meet_in_the_middle_and_infinite_ones_stay(error, expected, bound):
    (x,) = Diagram.variables(x=range(7))
    f = Diagram.from_array([math.inf, -math.inf, 3, 0, 1, 9, 3.5], x)
    merged, distance = f.approximate(error)
    assert merged.to_array().tolist() == [math.inf, -math.inf, *expected] and distance == bound
