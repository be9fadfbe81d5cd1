"""RDDL's state invariants, inferred ranges and loose spellings, with values worked out on paper."""

import itertools
from pathlib import Path

import pytest

import planner
from planner.formats.rddl.reader import read_rddl
from planner.formats.rddl.saved import Saved
from planner.model.variables import Finite, Variable
from planner.runtime.errors import InputError, ModelWarning, Source
from tests.support import read

DECLARED = {
    "b": "b : {state-fluent, bool, default = false};",
    "x": "x : {state-fluent, int, default = 0};",
    "z": "z : {state-fluent, int, default = 0};",
    "y": "y : {state-fluent, real, default = 0.0};",
    "s": "s : {state-fluent, grade, default = @low};",
    "go": "go : {action-fluent, bool, default = false};",
    "n": "n : {action-fluent, int, default = 0};",
    "u": "u : {action-fluent, real, default = 0.0};",
    "send": "send(shop) : {action-fluent, int, default = 0};",
    "W": "W(grade) : {non-fluent, real, default = 1.0};",
    "K": "K : {non-fluent, int, default = false};",
}


def problem(names, cpfs, reward, holds="", needs="", first="", horizon=3, more="", facts=""):
    def block(name, entries):
        return f"{name} {{ {entries} }};" if entries else ""

    return f"""domain d {{
      types {{ shop : object; grade : {{@low, @mid, @high}}; }};
      pvariables {{ {" ".join(DECLARED.get(name, name) for name in names.split("|"))} }};
      cpfs {{ {cpfs} }};
      reward = {reward};
      {block("state-invariants", holds)} {block("action-preconditions", needs)} {more}
    }}
    non-fluents f {{ domain = d; objects {{ shop : {{south, north}}; }}; {block("non-fluents", facts)} }}
    instance i {{ domain = d; non-fluents = f; {block("init-state", first)}
                  max-nondef-actions = pos-inf; horizon = {horizon}; discount = 1.0; }}
    """


def solved(text, **options):
    return planner.solve(read(text), **options)


ENDINGS = {
    "a boolean": (problem("b|go", "b' = b | go;", "1 + 5 * b", "~b;"), 3),
    "the last step is paid": (problem("x|go", "x' = x + 1 + go;", "x'", "x <= 2;", horizon=9), 7),
    "below the range": (problem("x|go", "x' = x - 1;", "1", "x > -2;", horizon=9), 2),
    "by chance": (problem("x|go", "x' = x + Bernoulli(0.5);", "1", "x < 1;"), 1.75),
    "far beyond": (problem("x|go", "x' = x + 1 + 10000000 * go;", "1 + go", "x <= 9;"), 4),
    "far below": (problem("x|go", "x' = -1000 * x * x;", "1", "x >= -1000; x <= 1;", first="x = 1;"), 2),
    "two integers": (problem("x|z|go", "x' = x + 1; z' = z + 2;", "1", "x + z < 7;", horizon=9), 3),
    "a real": (problem("y|go", "y' = y + 0.75;", "1", "y >= 0; y <= 2;", horizon=9), 3),
    "a real action": (problem("y|u", "y' = y + u;", "u", "y >= 0; y <= 0.5;", "u >= 0; u <= 1;"), 1.5),
    "an initial state that recovers": (problem("x|go", "x' = 1;", "1", "x >= 1;"), 3),
    "an initial state that stays": (problem("b|go", "b' = b;", "1", "b;"), 1),
    "a return to the initial state": (problem("b|go", "b' = ~b;", "1", "b;", horizon=9), 2),
    "a real initial state": (problem("y|go", "y' = y / 2;", "y", "y >= 0; y <= 2;", first="y = 4.0;"), 7),
    "non-fluents that fail": (problem("K|b|go", "b' = go;", "1", "K > 0;"), 1),
    "non-fluents that hold": (problem("K|b|go", "b' = go;", "1", "K == 0;"), 3),
    "the old block": (problem("b|go", "b' = go;", "b", more="state-action-constraints { ~b; };"), 2),
}  # fmt: skip

SALE, SENT = "n >= 0; n <= x;", "(sum_{?p : shop} send(?p))"
EACH = "forall_{?p : shop} [send(?p) >= 0];"
RANGES = {
    "a long count": (problem("x|go", "x' = x + 1;", "1", horizon=1200), 1200, (0, 1200)),
    "doubling": (problem("x|go", "x' = if (x < 8) then 2 * x else x;", "x", first="x = 1;", horizon=20), 143, (1, 14)),
    "a flag that stops it": (problem("x|b|go", "x' = if (b) then x else 2 * x; b' = x >= 4;", "x", first="x = 1;", horizon=20), 143, (1, 8)),
    "up and down": (problem("x|go", "x' = if (mod[x, 2] == 0) then div[x, 2] else 3 * x + 1;", "x", first="x = 3;", horizon=17), 70, (1, 16)),
    "a wrap": (problem("x|go", "x' = if (x == 2) then 0 else x + 1;", "x", horizon=9), 9, (0, 2)),
    "a guard as a factor": (problem("x|go", "x' = x + (x < 4) * (x + 1);", "x", horizon=30), 193, (0, 7)),
    "a guard as a term": (problem("x|go", "x' = x + (go ^ x < 2);", "x", horizon=9), 15, (0, 2)),
    "a guard on the action": (problem("x|go", "x' = x + go;", "x", needs="go => x < 2;", horizon=9), 15, (0, 2)),
    "termination": (problem("x|go", "x' = 3 * x + 1;", "x", horizon=30, more="termination { x > 4; };"), 5, (0, 13)),
    "a sale": (problem("x|n", "x' = x - n;", "n", needs=SALE, first="x = 3;"), 3, (0, 3)),
    "a sale that is cut": (problem("x|n", "x' = x - min[x, n];", "x - x'", needs="abs[n - 1] <= 1;", first="x = 5;"), 5, (0, 5)),
    "a capacity": (problem("x|n", "x' = x + n;", "x", needs="n >= 0; x + n <= 4;"), 8, (0, 4)),
    "a budget": (problem("x|send", "x' = x;", SENT, needs=f"{EACH} {SENT} <= 3;"), 9, (0, 0)),
    "a shared stock": (problem("x|send", f"x' = x - {SENT};", SENT, needs=f"{EACH} {SENT} <= x;", first="x = 4;"), 4, (0, 4)),
    "prices": (problem("x|send", "x' = x;", SENT, needs=f"{EACH} 0.1 * send(south) + 0.2 * send(north) < 0.35;"), 9, (0, 0)),
    "an irrational bound": (problem("x|n", "x' = x;", "n", needs="n >= 0; n <= sqrt[2] * sqrt[2];"), 6, (0, 0)),
    "a square": (problem("x|n", "x' = x + n;", "x", needs="n * n <= 4;"), 6, (-6, 6)),
    "a price that rises": (problem("x|n", "x' = x + n;", "x", needs="n >= 0; n * (x + 1) <= 4;"), 8, (0, 12)),
    "a bound for each case": (problem("x|n", "x' = x + n;", "x", needs="n >= 0; if (x < 2) then n <= 2 else n <= 1;"), 5, (0, 6)),
    "a bound for each value": (problem("x|s|n", "x' = x + n; s' = s;", "x", needs="n >= 0; forall_{?l : grade} [s == ?l => n <= 2];"), 6, (0, 6)),
    "listed values": (problem("x|n", "x' = n;", "x", needs="n == 0 | n == 2 | n == 5;"), 10, (0, 5)),
    "survivors": (problem("x|go", "x' = Binomial(x, 0.5);", "x", first="x = 4;"), 7, (0, 4)),
    "deaths": (problem("x|go", "x' = x - Binomial(x, 0.25);", "x", first="x = 16;"), 37, (0, 16)),
    "an epidemic": (problem("x|go", "x' = x - Binomial(x, 0.5) + Binomial(4 - x, 0.25);", "x"), 2.25, (0, 4)),
    "chosen trials": (problem("x|n", "x' = x - n;", "Binomial(n, 0.5)", needs=SALE, first="x = 3;"), 1.5, (0, 3)),
    "guarded trials": (problem("x|go", "x' = if (x > 0) then Binomial(x, 0.5) else 2;", "x", first="x = -1;"), 2, (-1, 2)),
}  # fmt: skip

HIGH, THIRD = "s == @high", 0.333333
SPELLINGS = {
    "bare values": (problem("W|s|go", "s' = s;", "W(s) + (s == mid)", first="s = mid;", facts="W(mid) = 2.0;"), 9),
    "a body": (problem("W|s|go", "s' = Discrete_{?l : grade} W(?l) / 3.0;", HIGH), 2 / 3),
    "a body in brackets": (problem("W|s|go", "s' = Discrete_{?l : grade} [W(?l)] / [sum_{?k : grade} W(?k)];", HIGH), 2 / 3),
    "a body with a test": (problem("s|go", "s' = UnnormDiscrete_{?l : grade} ?l ~= s;", HIGH), 0.75),
    "a body with branches": (problem("s|go", "s' = UnnormDiscrete_{?l : grade} if (?l == @high) then 2 else 1;", HIGH), 1),
    "a draw that is compared": (problem("W|b|go", "b' = UnnormDiscrete_{?l : grade} (W(?l)) == @mid;", "b"), 2 / 3),
    "truth values": (problem("K|W|b|go", "b' = b;", "1 + K + W(@low) + W(@mid)", facts="~W(@low); W(@mid);"), 6),
    "thirds": (problem("s|go", f"s' = Discrete(grade, @low : {THIRD}, @mid : {THIRD}, @high : {THIRD});", HIGH), 2 / 3),
    "thirds of the state": (problem("s|go", f"s' = Discrete_{{?l : grade}} if (s == @low) then {THIRD} else ?l == s;", HIGH), 7 / 9),
    "thirds within a sum": (problem("b|go", "b' = b;", "3 * (Discrete(grade, @low : 0.666667, @high : 0.333334) == @high)"), 9 * 0.333334 / 1.000001),
}  # fmt: skip


@pytest.mark.parametrize("name", [*ENDINGS, *SPELLINGS])
def test_the_value_is_right_and_the_policy_earns_it(name):
    text, value = (ENDINGS | SPELLINGS)[name]
    solution = solved(text)
    assert solution.summary["value"] == pytest.approx(value, rel=1e-9)
    outcome = planner.simulate(solution, episodes=300)
    assert abs(outcome.mean - value) <= 4 * outcome.stderr + 1e-6


@pytest.mark.parametrize("name", RANGES)
def test_a_range_follows_from_guards_and_preconditions(name):
    text, value, ends = RANGES[name]
    solution = solved(text)
    assert solution.summary["value"] == pytest.approx(value)
    values = solution.variables[0].domain.values
    assert (values[0], values[-1]) == ends


@pytest.mark.parametrize(
    ("step", "horizon", "most"),
    [
        ("x + 2 * go", 20_000, 40_000),
        ("if (x == 5000) then 0 else x + 1", "pos-inf", 5000),
        ("min[x + 1, 1000000]", 1500, 1500),
    ],
)
def test_ranges_for_long_horizons(step, horizon, most):
    model = read(problem("x|z|go", f"x' = {step}; z' = x;", "x", horizon=horizon))
    assert [v.domain.values[-1] for v in model.states] == [most, most]


@pytest.mark.parametrize(
    ("names", "step", "holds"),
    [
        ("x|go", "x' = min[x + go, 2];", "x >= 0; x <= 2;"),
        ("x|go", "x' = if (x < 2) then x + 1 else 0;", "x < 3;"),
        ("y|go", "y' = if (y <= 0.2) then y + 0.1 else 0;", "y >= 0; y <= 0.3;"),
    ],
)
def test_an_invariant_that_cannot_fail_costs_nothing(names, step, holds):
    assert not read(problem(names, step, "1", holds)).terminal.expression.reads


def test_an_invariant_ends_an_episode_that_the_agent_cannot_see():
    seen = "x|go|o : {observ-fluent, bool};"
    text = problem(seen, "x' = x + Bernoulli(0.5); o = false;", "1", "x < 1;")
    assert solved(text).summary["value"] == pytest.approx(1.75)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (problem("b|go", "b' = go;", "1", "~go;"), "move it to the action-preconditions"),
        (problem("x|n", "x' = x + n;", "1", needs="n >= 0;"), "n has too many values"),
        (problem("x|go", "x' = 2 * x + 1;", "1", horizon=40), "x may take more than"),
        (problem("x|go", "x' = Binomial(x - 1, 0.5);", "x"), "trials must lie between 0"),
        (problem("x|go", "x' = Binomial(x / 2, 0.5);", "x"), "must be a whole number"),
        (problem("s|go", "s' = Discrete(grade, @low : 0.66666, @mid : 0.33332);", HIGH), "0.99998"),
        (problem("x|send", "x' = x;", "1", needs="sum_{?p : shop} [send(?p)] <= 1;"), "brackets"),
    ],
)
def test_refusals_name_the_cause(text, cause):
    with pytest.raises(InputError, match=cause):
        solved(text)


def test_byte_order_marks_between_joined_files(run):
    text = problem("b|go", "b' = go;", "b").replace("non-fluents f", "\ufeffnon-fluents f")
    Path("p.rddl").write_text(f"\ufeff\ufeff{text}", encoding="utf-8")
    assert run.json("solve", "p.rddl")["value"] == 2


def test_a_model_takes_the_ranges_and_actions_of_an_older_solution():
    text = problem("x|b|n|go", "x' = x + n; b' = go;", "x", "~b;", "n >= 0; n < 2;")
    wider = Finite(tuple(range(7)))
    names = ["noop", *map(",".join, itertools.product(["n=1", "n=2"], ["go"]))]
    with pytest.warns(ModelWarning, match="solve the model again"):
        model = read_rddl([Source("p", text)], {}, 3, Saved([Variable("x", wider)], names))
    assert model.states[0].domain == wider
    assert not model.terminal.expression.reads
    chosen = [[v.domain.values[i] for v, i in a.choice.items()] for a in model.actions]
    assert chosen == [[0, False], [1, True], [2, True]]


@pytest.mark.parametrize("name", ["rddl_guard", "rddl_longer"])
def test_folders_whose_ranges_were_inferred_by_older_rules_are_usable(run, name):
    folder = Path(__file__).parents[1] / "stored" / "1" / name
    value = {"rddl_guard": 4 + 0 + 1 + 2 + 4, "rddl_longer": 1.5 * sum(range(7))}[name]
    assert run.json("query", folder, "x=0")["value"] == pytest.approx(value)
    assert run.json("evaluate", folder)["value"] == pytest.approx(value)
    outcome = run.json("simulate", folder)
    assert abs(outcome["mean"] - value) <= 4 * outcome["stderr"] + 1e-9
