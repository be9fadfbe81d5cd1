"""Networks with real variables against closed forms, quadrature and sampling."""

import random
from pathlib import Path

import numpy as np
import pytest

import planner
from tests.inference.test_inference import network
from tests.support import SHARED, needs_shared

SVE = SHARED / "continuous" / "sve"
TWO = "var x: real ~ uniform(0, 1)  var y: real ~ uniform(0, 1)  var z: real = x + y\n"


def moments(answer):
    return answer["mean"], answer["variance"]


def test_the_sum_of_two_uniforms_is_a_triangle():
    answer = planner.infer(network(TWO), "z", expect=["x * z ^ 2"])
    assert moments(answer) == pytest.approx((1, 1 / 6))
    assert sorted(line.split(": ")[1] for line in answer["density"]) == ["0", "2 - z", "z"]
    assert answer["expectations"]["x * z ^ 2"] == pytest.approx(1 / 4 + 1 / 3 + 1 / 6)


@pytest.mark.parametrize(
    ("given", "expected", "weight", "is_density"),
    [
        ("z=0.5", (0.25, 1 / 48), 0.5, True),
        ("z=1", (0.5, 1 / 12), 1, True),
        ("z=0..1", (1 / 3, 1 / 18), 0.5, False),
        ("x > y", (2 / 3, 1 / 18), 0.5, False),
        ("y=0.5", (0.5, 1 / 12), 1, True),
    ],
)
def test_evidence_is_a_point_an_interval_or_a_condition(given, expected, weight, is_density):
    answer = planner.infer(network(TWO), "x", given=[given])
    assert moments(answer) == pytest.approx(expected)
    assert (answer["evidence_probability"], answer["evidence_is_density"]) == (
        pytest.approx(weight),
        is_density,
    )


def test_a_sensor_that_saturates_has_a_point_mass():
    net = network(
        "var x: real ~ uniform(0, 4)  var s: real = min(x, 3)  var far: bool ~ bernoulli(x / 4)"
    )
    answer = planner.infer(net, "s")
    assert (answer["point_masses"], answer["mean"]) == (
        [{"at": 3, "probability": 0.25}],
        pytest.approx(15 / 8),
    )
    saturated = planner.infer(net, "far", given={"s": 3})
    assert (saturated["evidence_probability"], saturated["evidence_is_density"]) == (
        pytest.approx(0.25),
        False,
    )
    assert saturated["distribution"]["true"] == pytest.approx(7 / 8)
    assert planner.infer(net, "x", given={"s": 2})["point_masses"] == [{"at": 2, "probability": 1}]
    drawn = [case["s"] for case in planner.infer(net, samples=2000)["samples"]]
    assert drawn.count(3) / 2000 == pytest.approx(0.25, abs=0.04)
    for value in (3.5, -1):
        with pytest.raises(planner.InputError, match="impossible"):
            planner.infer(net, "x", given={"s": value})


SHAPES = {
    "uniform({c} - 1, {c} + 2)": lambda t: (abs(t - 0.5) <= 1.5) / 3,
    "triangular({c} - 1, {c}, {c} + 2)": lambda t: np.maximum(0, np.minimum(t + 1, (2 - t) / 2))
    / 1.5,
    "parabolic({c} - 2, {c} + 2)": lambda t: np.maximum(0, 4 - t**2) * 3 / 32,
}


@pytest.mark.parametrize("seed", range(12))
def test_random_mixed_networks_agree_with_quadrature(seed):
    rng = random.Random(seed)
    (a, f), (b, g), (c, h), (d, k) = rng.choices(list(SHAPES.items()), k=4)
    cut, slope, seen = rng.choice([0, 0.5]), rng.choice([1, -0.5, 2]), rng.choice([0.3, 0.8])
    net = network(f"""
        var x: real ~ {a.format(c=0)}
        var on: bool ~ bernoulli(if x > {cut} then 0.8 else 0.3)
        var y: real ~ if on then {b.format(c=f"{slope} * x")} else {c.format(c=1)}
        var z: real ~ categorical({d.format(c="(x + y)")}: 0.9, uniform(-9, 9): 0.1)
    """)
    x, y = np.meshgrid(
        np.linspace(-2, 2, 1200, endpoint=False) + 1 / 600, np.linspace(-6.01, 6.01, 1801)
    )
    rest, chance = f(x) * (0.9 * k(seen - x - y) + 0.1 / 18), np.where(x > cut, 0.8, 0.3)
    on, off = rest * chance * g(y - slope * x), rest * (1 - chance) * h(y - 1)
    total = (on + off).sum()
    answer = planner.infer(net, "x", given={"z": seen}, expect=["x * y", "on"], samples=1000)
    assert answer["evidence_probability"] == pytest.approx(
        total * (4 / 1200) * (12.02 / 1800), rel=5e-3
    )
    assert answer["mean"] == pytest.approx((x * (on + off)).sum() / total, abs=5e-3)
    assert list(answer["expectations"].values()) == pytest.approx(
        [(x * y * (on + off)).sum() / total, on.sum() / total], abs=5e-3
    )
    assert np.mean([case["x"] for case in answer["samples"]]) == pytest.approx(
        answer["mean"], abs=0.12
    )
    guess = planner.infer(net, "x", given={"z": seen}, estimate=4000)
    assert abs(guess["mean"] - answer["mean"]) <= 5 * guess["stderr"]["mean"]


def test_localisation_is_plotted_and_has_its_exact_mean(run):
    given = "--set", "readings=2", "--given", "reading[1]=5", "--given", "reading[2]=8"
    answer = run.json("infer", "localisation", "--query", "distance", *given, "-o", "p.svg")
    assert answer["mean"] == pytest.approx(188823011 / 29132944, rel=1e-14)
    assert "distance given reading[1]=5" in Path("p.svg").read_text()


def test_a_decision_on_a_real_reading_has_a_threshold():
    answer = planner.infer(
        network(
            "var x: real ~ uniform(0, 10)  decision sell: bool sees x  utility if sell then x else 4"
        )
    )
    assert answer["expected_utility"] == pytest.approx(5.8)
    assert {"when": "x > 4", "choose": True} in answer["decisions"]["sell"]


def test_prediction_with_real_stock(run):
    answer = run.json("infer", "inventory", "--query", "stock[1]@2", "--do", "order amount[1]=100")
    assert answer["point_masses"] == [
        {"at": 100, "probability": pytest.approx(0.3)},
        {"at": 150, "probability": pytest.approx(0.7)},
    ]
    run("solve", "inventory", "--horizon", 3)
    ordered = run.json("query", "inventory.solution", "stock=0", "busy=false")["parameters"][
        "amount[1]"
    ]
    assert run.json("infer", "inventory.solution", "--query", "stock[1]@1")[
        "mean"
    ] == pytest.approx(ordered)


def gm(run, name, query, **options):
    return run.json(
        "infer",
        SVE / f"{name}.gm",
        "--query-file",
        SVE / f"{name}.query.{query}",
        *options.get("more", ()),
    )


@needs_shared
@pytest.mark.parametrize(
    ("query", "mean"),
    [
        *enumerate(
            [5, 5.499190154938, 6.481425667107, 4.764159285707, 5.361949890710, 4.120352204581, 5]
        )
    ],
)
def test_the_published_means(run, query, mean):
    assert gm(run, "tracking", query)["mean"] == pytest.approx(mean, abs=1e-9)


@needs_shared
@pytest.mark.parametrize("query", range(1, 6))
def test_the_radar_agrees_with_sampling(run, query):
    rng, count = np.random.default_rng(0), 400_000
    x = [rng.uniform(0, 10, count)]
    for _ in range(2):
        x.append(x[-1] + 6 * rng.beta(2, 2, count) - 3)
    seen = x[0] + rng.triangular(-5, 0, 5 if query == 3 else 1, count)
    weights = abs(seen - 5) < 0.1 if query == 1 else None
    answer = gm(run, "radar", query)
    for name, found in answer.get("marginals", {"x_2" if query == 1 else "o_1": answer}).items():
        column = {"x_2": x[1], "x_3": x[2], "o_1": seen}[name]
        mean = np.average(column, weights=weights)
        assert found["mean"] == pytest.approx(mean, abs=0.07)
        assert found["variance"] == pytest.approx(
            np.average((column - mean) ** 2, weights=weights), rel=0.05
        )


@needs_shared
def test_the_competition_agrees_with_sampling(run):
    rng, count = np.random.default_rng(0), 400_000
    o1 = rng.triangular(-7, 0, 7, count) + 3 * rng.integers(2, size=count)
    r3 = (5 + np.where(o1 < 2.5, 1, -1) * rng.triangular(1, 5, 9, count)) / 2 + rng.triangular(
        -4, 0, 4, count
    )
    answer = gm(run, "competition", 1)
    assert answer["evidence_probability"] == pytest.approx(0.1)
    for name, column in [("o1", o1), ("r3", r3)]:
        assert moments(answer["marginals"][name]) == pytest.approx(
            (column.mean(), column.var()), rel=0.02
        )


@needs_shared
@pytest.mark.parametrize(
    ("name", "query", "cause"),
    [("test", "test.query", "unknown name 'a'"), ("traffic", "traffic.query.2", "the shapes are")],
)
def test_broken_files_get_their_reason(run, name, query, cause):
    assert cause in run.error("infer", SVE / f"{name}.gm", "--query-file", SVE / query)


@pytest.mark.parametrize(
    ("names", "label"), [(["coin"], "probability"), (["x", "y"], "density"), (["z"], "P = 0.5")]
)
def test_each_kind_of_posterior_is_plotted(run, names, label):
    Path("mixed.txt").write_text("""
var x: real ~ uniform(0, 1)
var y: real ~ uniform(0, 2)
var z: real = max(x, 0.5)
var coin: bool ~ bernoulli(x)""")
    run("infer", "mixed.txt", *[f"--query={name}" for name in names], "-o", "plot.svg")
    assert label in Path("plot.svg").read_text()
