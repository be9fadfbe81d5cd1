"""A built model is the one that the language gives."""

import math

import numpy as np
import pytest
from numpy.testing import assert_allclose

import planner
from planner import Builder, InputError, Real


def values(model, **options):
    return planner.solve(model, all_states=True, **options).to_arrays()[0]


def test_a_ring_has_the_values_of_its_text(tmp_path):
    text = """
        state up[1..3]: bool = true
        for i in 1..3 { next up[i] ~ bernoulli(if up[i] then (if up[i % 3 + 1] then 0.95 else 0.475) else 0.05) }
        action wait
        action reboot[i in 1..3] { next up[i] = true }
        reward up[1] + 2 * up[2] + 3 * up[3]
        discount 0.9
    """
    b = Builder()
    up = b.state("up", bool, shape=3, initial=True)
    for i in range(3):
        b.next(up[i], b.bernoulli(b.where(up[i], up[(i + 1) % 3].where(0.95, 0.475), 0.05)))
    b.action("wait")
    for i in range(3):
        with b.action("reboot", i):
            b.next(up[i], True)
    b.reward(np.arange(1, 4) @ up)
    model, expected = b.build(discount=0.9), values(planner.parse(text))
    assert [action.name for action in model.actions][:2] == ["wait", "reboot[0]"]
    assert_allclose(values(model), expected)
    planner.convert(model, tmp_path / "ring.txt")
    assert_allclose(values(planner.load(tmp_path / "ring.txt")), expected)
    planner.save_solution(planner.solve(model), tmp_path / "ring")
    assert planner.load_solution(tmp_path / "ring").model.states[2].name == "up[2]"


def test_arrays_are_parameters_that_the_state_indexes_from_zero():
    rng = np.random.default_rng(0)
    P, R = rng.dirichlet(np.ones(4), (2, 4)), rng.normal(size=(4, 2))
    b = Builder()
    chances, pay, s = b.param("P", P), b.param("R", R), b.state("s", range(4))
    with b.action("go", a=range(2)) as a:
        b.next(s, b.categorical(chances[a, s]))
        b.reward(pay[s][a])
    expected = np.zeros(4)
    for _ in range(3):
        expected = (R + (P @ expected).T).max(1)
    assert_allclose(values(b.build(horizon=3)), expected)


FORMULAS = [
    lambda x: 3 - (x - 2) * -x,
    lambda x: -(x**2) + (-x) ** 2 + 2 ** (x % 3) ** 2 + (-2) ** abs(x),
    lambda x: 7 // (abs(x) + 1) - x % 3 - 12 / (x + 4) / 2 - x * 7 // 2,
    lambda x: ((x > 0) & (x != 2)) | (x < -2),
    lambda x: ((x < 1) == (x > -2)) * 1e-3,
    lambda x: round(x / 2) + math.floor(x / 3) * math.ceil(x / 4),
    lambda x: np.exp(x / 4) + np.sqrt(x + 3) + np.float64(2) * x,
    lambda x: (np.array([1, 2]) * x + 1).sum() + sum(np.array([0, 1]) < x),
]


@pytest.mark.parametrize("formula", FORMULAS)
def test_operators_mean_what_they_do_in_python(formula):
    b = Builder()
    b.reward(formula(b.state("x", range(-3, 4))))
    b.action("wait")
    assert_allclose(values(b.build(horizon=1)), [formula(x) for x in range(-3, 4)])


def test_real_parameters_give_the_bundled_inventory():
    b = Builder()
    stock, busy = b.state("stock", Real(0, 500), initial=0), b.state("busy", bool, initial=False)
    b.next(busy, b.bernoulli(b.where(busy, 0.7, 0.3)))
    sold = b.let("sold", b.minimum(stock, b.where(busy, 150, 50)))
    with b.action("order", amount=Real(0, 300)) as amount:
        b.require(stock - sold + amount <= 500)
        b.next(stock, stock - sold + amount)
        b.reward(sold - 0.05 * stock - 0.1 * amount)
    built, bundled = (
        planner.solve(m, horizon=3) for m in (b.build(discount=0.9), planner.load("inventory"))
    )
    assert built.summary["value"] == pytest.approx(bundled.summary["value"])


def test_names_clocks_costs_and_first_values():
    b = Builder()
    mood = b.state(
        "the mood", ["if", "so so"], shape=2, initial=["so so", b.choice(["if", "so so"])]
    )
    week, price = b.clock("week"), b.param("price", [1, 10])
    b.next(mood, mood[::-1])
    b.cost(price[week - 1] * (mood[0] == "if"))
    b.cost(100 * ~(mood[-1] == "if"), final=True)
    b.action("wait")
    summary = planner.solve(b.build(horizon=2)).summary
    assert (summary["sense"], summary["value"]) == ("minimize", pytest.approx(5 + 50))


def test_observations_make_a_pomdp():
    b = Builder()
    coin = b.state("coin", bool, initial=b.bernoulli(0.5))
    b.observe(b.observation("seen", bool), coin.next)
    with b.action("guess", side=bool) as side:
        b.reward(side == coin)
    assert planner.solve(b.build(horizon=2)).summary["value"] == pytest.approx(1.5)


def test_a_fault_names_the_line_of_the_program():
    b = Builder()
    b.next(b.state("x", range(3)), 0.5)
    b.action("wait")
    with pytest.raises(InputError, match="x is of type int") as caught:
        b.build()
    assert "test_builder.py:" in caught.value.__notes__[0]


def test_mistakes_are_refused_at_once():
    b = Builder()
    x = b.state("x", range(3), shape=2)
    for mistake, words in [
        (lambda: max(x[0], 1), "Python cannot test it"),
        (lambda: x[2], "from 0 to 1"),
        (lambda: b.next(x, [1, 2, 3]), "shape"),
        (lambda: b.param("p", [1, math.nan]), "NaN"),
        (lambda: b.state('a" b', bool), "double quotes"),
        (lambda: b.reward(x), "expected a number"),
    ]:
        with pytest.raises(InputError, match=words):
            mistake()


def test_parse_takes_any_format_and_arrays_as_parameters():
    text = "param pay = [0, 0]\nstate x: 1..2\naction wait\nreward pay[x]\nhorizon 1"
    assert values(planner.parse(text, pay=np.array([3, 4.5]))).tolist() == [3, 4.5]
    spudd = "(variables (x t f))\naction a\nx (x (t (x' (t (1)) (f (0)))) (f (x' (t (0)) (f (1)))))\nendaction\nreward (x (t (1)) (f (2)))\nhorizon 1"
    assert values(planner.parse(spudd + "\ndiscount 1")).tolist() == [1, 2]


@pytest.mark.parametrize(
    "formula",
    [
        lambda x: x == 1,
        lambda x: x != np.array([1, 0, 3]),
        lambda x: (x > 0) & ~(x >= 3),
        lambda x: (x < 0) | (x <= x[0]),
        abs,
    ],
)
def test_operators_on_an_array_work_by_element(formula):
    b, first, weights = Builder(), np.array([1, -2, 3]), np.array([1, 10, 100])
    x = b.state("x", range(-2, 4), shape=3, initial=first)
    b.action("wait")
    b.reward(weights @ formula(x) + x.next.sum())
    assert planner.solve(b.build(horizon=1)).summary["value"] == weights @ formula(first) + 2


def test_a_python_list_cannot_be_indexed_by_a_term():
    x = Builder().state("x", range(2))
    with pytest.raises(InputError, match="declare that with param"):
        [5, 6][x]
