"""The .cmdp format, and published files against values that were computed elsewhere."""

import csv
import json
import math
import random
from fractions import Fraction

import pytest

import planner
from planner.compiler.checking import check_model
from tests.support import SHARED, WRITERS, needs_shared, read, solve

pytestmark = pytest.mark.filterwarnings("ignore::planner.runtime.errors.ModelWarning")

FOLDER = SHARED / "continuous"
REFERENCE = json.loads((FOLDER / "reference.json").read_text()) if FOLDER.is_dir() else {}
SUITE = (
    list(csv.DictReader((FOLDER / "suite.tsv").read_text().splitlines(), delimiter="\t"))
    if REFERENCE
    else []
)

TANK = """
cvariables (x) min-values (0) max-values (10) bvariables (rain) nvariables (n)
icvariables (flow) min-values (0) max-values (9) ibvariables () avariables (a)
action let-out (0 < = a < = 1.5)
  rain' (0.25)  flow (rain' ([4]) ([0]))  x' ([x+flow-a-n])
  noise n ([n >= 0] ([n <= 0.5] ([legal]) ([illegal])) ([illegal]))
  reward ([x' >= 0] ([a]) ([-Infinity])) + ([x > 12] ([100]) ([0]))
endaction
discount 1 InitialState (10) (false) iterations 2
"""


def test_values_are_right_although_successors_leave_the_box():
    # With no water let out, rain takes x from 10 to at least 13.5. The last step earns 1.5.
    solution = solve(TANK)
    assert solution.summary["value"] == 1.5 + 1.5 + 25
    assert solution.action({"x": 10, "rain": False}) == "let-out"
    assert solution.value({"x": 0.4, "rain": True}) == -math.inf
    assert solve(WRITERS["txt"](read(TANK))).summary["value"] == 28


def test_an_empty_noise_set_is_worth_infinity_with_a_warning():
    with pytest.warns(UserWarning, match="no value for n"):
        solution = solve(TANK.replace("n <= 0.5", "n <= x - 1"), horizon=1)
    assert solution.value({"x": 0.5, "rain": True}) == math.inf


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ("x' ([x+flow-a-n])", "", "action let-out does not define x'"),
        ("(0.25)", "(1.25)", "a probability of rain' is 1.25"),
        ("x+flow", "x+flw", "did you mean 'flow'"),
        ("(0 < = a < = 1.5)", "", "gives no range for a"),
        ("([4])", "([x'])", "a cycle"),
        ("max-values (10)", "max-values (-1)", "no number lies between"),
    ],
)
def test_faults_are_named(old, new, cause):
    with pytest.raises(planner.InputError, match=cause):
        solve(TANK.replace(old, new))


def assert_matches(solution, points, tolerance):
    for point in points:
        assert solution.value(point["state"]) == pytest.approx(
            float(point["oracle"]), tolerance, tolerance
        )


@pytest.mark.parametrize(
    "case", REFERENCE.get("cases", []), ids=lambda case: f"{case['file']}-{case['horizon']}"
)
def test_values_match_the_reference(case):
    model = planner.load(FOLDER / "cmdp" / case["file"])
    assert_matches(
        planner.solve(model, horizon=case["horizon"]), case["points"], case["abs_tolerance"]
    )
    if case["horizon"] == 2 and "telescope" not in case["file"]:
        assert_matches(
            solve(WRITERS["txt"](model), horizon=2), case["points"], case["abs_tolerance"]
        )


@pytest.mark.parametrize("case", REFERENCE.get("disagreements", []))
def test_values_match_the_oracle_where_the_java_solver_errs(case):
    model = read(case["model"]) if "model" in case else planner.load(FOLDER / "cmdp" / case["file"])
    assert_matches(planner.solve(model, horizon=case["horizon"]), [case], 1e-6)


@needs_shared
def test_every_file_is_valid_or_gets_a_message_with_its_line():
    lines = (FOLDER / "cmdp-broken.txt").read_text().split("\n\n")[0].splitlines()[1:]
    # These three start outside a box of no width.
    expected = {line.split("\t")[0] for line in lines} | {"initialstate/grid2.cmdp"}
    expected |= {f"initialstateNonlinear/grid{n}.cmdp" for n in (2, 3)}
    refused = set()
    for path in (FOLDER / "cmdp").rglob("*.cmdp"):
        try:
            check_model(planner.load(path))
        except planner.InputError as error:
            assert error.at
            refused.add(path.relative_to(FOLDER / "cmdp").as_posix())
    assert refused == expected


@pytest.mark.parametrize(
    "row", [row for row in SUITE if row["approx"] != "0"], ids=lambda row: row["file"]
)
@pytest.mark.parametrize("option", ["approx", "approx_step"])
def test_merged_leaves_keep_their_bound_at_corners_and_between(row, option):
    model = planner.load(FOLDER / "cmdp" / row["file"])
    exact, rough = (
        planner.solve(model, horizon=int(row["horizon"]), **o) for o in ({}, {option: 0.05})
    )
    largest = max(abs(exact.summary[key]) for key in ("min", "max"))
    assert (
        rough.summary["error_bound"] <= 0.05 * largest
        if option == "approx"
        else rough.summary["value_nodes"] <= int(row["nodes"])
    )
    rng, reals = random.Random(0), [v for v in model.states if v.is_real]
    cuts = {v: {v.domain.low, v.domain.high} for v in reals}
    for terms, _ in exact.value_function.diagram().parts[0].inequalities:
        if len(terms) == 2 and len(terms[0]) == 2:  # a threshold on one variable
            cuts[reals[terms[1][2]]].add(-Fraction(*terms[0][:2]) / Fraction(*terms[1][:2]))

    def coordinate(v):
        if not v.is_real:
            return rng.randrange(2)
        low, high = sorted(rng.choices(sorted(cuts[v]), k=2))
        return rng.choice([low, high, low + (high - low) * Fraction(rng.random())])

    states = [list(map(coordinate, model.states)) for _ in range(2000)]
    errors = [
        abs(a - b)
        for a, b in zip(
            exact.value_function.at(states), rough.value_function.at(states), strict=True
        )
    ]
    assert 0 < max(errors) <= rough.summary["error_bound"]
