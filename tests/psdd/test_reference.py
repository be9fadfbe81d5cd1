"""The published circuits and data."""

import json
import math

import pytest

from tests.support import SHARED, needs_shared

FOLDER = SHARED / "inference" / "data" / "psdd"
pytestmark = needs_shared


@pytest.fixture(scope="module")
def reference():
    return json.loads((SHARED / "inference" / "reference.json").read_text())["psdd"]


def score(run, psdd, data):
    return run.json("psdd", "query", psdd, "--data", FOLDER / f"{data}.data")["log_likelihood"]


def test_model_counts(run, reference):
    for name, entry in reference["model_counts"].items():
        assert run.json("psdd", "count", FOLDER / f"{name}.sdd")["models"] == entry["models"]


def test_our_constraints_equal_the_published_ones(run):
    pytest.importorskip("pysdd")
    for ours, theirs in {
        "courses": "courses",
        "paths:4x4": "paths-4x4",
        "rankings:3": "ranking-3",
    }.items():
        assert run.json("psdd", "equivalent", ours, FOLDER / f"{theirs}.sdd")["equivalent"]
    models = run.json("psdd", "count", FOLDER / "alarm.cnf")["models"]
    assert math.log(models) == pytest.approx(136.970961932, abs=1e-8)


@pytest.mark.parametrize("name", ["nltcs.psdd", "nltcs.clt.psdd"])
def test_likelihoods(run, reference, name):
    found = run.json(
        "psdd",
        "query",
        FOLDER / name,
        "--vtree",
        FOLDER / "nltcs.vtree",
        "--data",
        FOLDER / "nltcs.test.data",
    )
    assert found["log_likelihood"] == pytest.approx(reference["nltcs"][name]["test"], abs=1e-9)
    assert found["models"] == 2**16


@pytest.mark.parametrize(("name", "smoothing"), [("courses", 0), ("ranking-10", 1)])
def test_parameters_of_a_published_sdd(run, reference, name, smoothing):
    expected = {
        "courses": reference["courses_learning"]["courses_psdd_train"],
        "ranking-10": reference["ranking-10_learning"]["train"],
    }
    options = [
        "--constraint",
        FOLDER / f"{name}.sdd",
        "--smoothing",
        smoothing,
        "--parameters-only",
    ]
    report = run.json("psdd", "learn", FOLDER / f"{name}.train.data", *options, "-o", "m.psdd")
    assert report["log_likelihood"] == pytest.approx(expected[name], abs=1e-9)


@pytest.mark.parametrize(
    ("name", "options", "least"),
    [("nltcs", [], -6.05), ("ranking-10", ["--constraint", "rankings"], -12.35)],
)
def test_learning_with_the_defaults(run, name, options, least):
    run("psdd", "learn", FOLDER / f"{name}.train.data", *options, "-o", "m.psdd")
    assert score(run, "m.psdd", f"{name}.test") > least
