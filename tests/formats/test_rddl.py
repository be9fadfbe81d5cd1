"""RDDL as it is written: small problems whose values were worked out on paper."""

import json
import random
from itertools import product
from pathlib import Path

import pytest

import planner
from tests.support import SHARED, WRITERS, needs_shared, read

CASES = SHARED / "rddl" / "cases"
EXPECTED = json.loads((CASES / "expected.json").read_text()) if CASES.is_dir() else {}
CAUSES = {
    "bad_probability_reachable.rddl": ["hit' is 1.4", "left=true", "right=true"],
    "no_legal_action.rddl": ["no action is legal by the preconditions at", "jammed=true"],
    "diverges.rddl": ["finite horizon", "--discount below 1"],
    "cyclic_cpfs.rddl": ["a cycle", "a'", "b'"],
    "unknown_object.rddl": ["j9", "jar"],
}


@needs_shared
@pytest.mark.parametrize("name", EXPECTED)
def test_each_reported_kind_of_fault_is_absent(run, name):
    case = EXPECTED[name]
    if "error" in case:
        message = run.error("solve", CASES / name)
        assert all(words in message for words in CAUSES[name]), message
        return
    assert run.json("solve", CASES / name, "--out", "s")["value"] == pytest.approx(case["value"])
    outcome = run.json("simulate", "s", "--episodes", 4000, "--trace")
    assert abs(outcome["mean"] - case["value"]) <= 4.5 * outcome["stderr"] + 1e-9
    assert outcome["trace"][0]["action"] in case.get(
        "first_action", [outcome["trace"][0]["action"]]
    )


def problem(reward="0", cpfs="", fluents="", more="", instance="horizon = 1;"):
    return f"""domain d {{
      types {{ room : object; mode : {{@low, @mid, @high}}; }};
      pvariables {{
        SIZE(room) : {{ non-fluent, real, default = 1 }};
        lit(room) : {{ state-fluent, bool, default = false }};
        flip(room) : {{ action-fluent, bool, default = false }};
        {fluents}
      }};
      cpfs {{ lit'(?r) = lit(?r) ~= flip(?r); {cpfs} }};
      reward = {reward};
      {more}
    }}
    non-fluents n {{ domain = d; objects {{ room : {{a, b, c}}; }}; non-fluents {{ SIZE(b) = 2; SIZE(c) = 4; }}; }}
    instance i {{ domain = d; non-fluents = n; init-state {{ lit(a); }}; discount = 1.0; {instance} }}
    """


def value(*parts, **named):
    return planner.solve(read(problem(*parts, **named))).summary["value"]


@pytest.mark.parametrize(
    ("reward", "expected"),
    [
        ("sum_{?r : room} [SIZE(?r)] + 1", 10),
        ("prod_{?r : room} SIZE(?r)", 8),
        ("avg_{?r : room} [3 * SIZE(?r)]", 7),
        ("max_{?r : room} [SIZE(?r) * ~lit(?r)]", 4),
        ("SIZE(argmin_{?r : room} [SIZE(?r) + 9 * lit(?r)])", 2),
        ("sum_{?r : room, ?s : room} ?r ~= ?s", 6),
        ("~exists_{?r : room} [lit(?r)] ^ false", 1),
        ("true => (true => false)", 0),
        ("lit(a) <=> lit($b)", 0),
        ("div[-7, 2] * 100 + mod[-7, 2] * 10 + round[2.5]", -388),
        ("if (lit(a)) then 1 else 2 + 3", 1),
        ("Bernoulli(0.5) + Bernoulli(0.5) == 1", 0.5),
        (
            "switch (Discrete(mode, @low : 0.2, @mid : 0.3, @high : 0.5)) { case @low : 10, default : 1 }",
            2.8,
        ),
        ("sum_{?r : room} [SIZE(?r) * lit'(?r)]", 7),
        ("pow[2, 3] + sgn[-4] + abs[-.5]", 7.5),
    ],
)
def test_expressions(reward, expected):
    assert value(reward) == pytest.approx(expected)


GAIN = "sum_{?r : room} [SIZE(?r) * flip(?r)]"


@pytest.mark.parametrize(
    ("more", "limit", "action"),
    [
        ("", "", "flip(a),flip(b),flip(c)"),
        ("", "max-nondef-actions = 2;", "flip(b),flip(c)"),
        ("action-preconditions { [sum_{?r : room} flip(?r)] <= 1; };", "", "flip(c)"),
        ("state-action-constraints { forall_{?r : room} [flip(?r) => lit(?r)]; };", "", "flip(a)"),
        ("", "max-nondef-actions = 0;", "noop"),
    ],
)
def test_joint_actions_come_from_the_constraints(more, limit, action):
    solution = planner.solve(read(problem(GAIN, more=more, instance=f"horizon = 1; {limit}")))
    assert solution.action({"lit": False, "lit(a)": True}) == action


def test_the_range_of_an_integer_is_inferred_for_any_horizon():
    text = problem(
        "n",
        "n' = n + Bernoulli(0.5);",
        "n : { state-fluent, int, default = 2 };",
        instance="horizon = 3;",
    )
    assert planner.solve(read(text)).summary["value"] == 2 + 2.5 + 3
    longer = planner.solve(read(text), horizon=5)
    assert longer.summary["value"] == planner.evaluate(longer).summary["value"] == 15


def test_an_intermediate_is_drawn_once():
    coin = "coin : { interm-fluent, bool };"
    assert value("coin ^ coin", "coin = Bernoulli(0.3);", coin) == pytest.approx(0.3)


def test_real_fluents_are_solved_in_closed_form():
    fluents = (
        "x : { state-fluent, real, default = 0 }; push : { action-fluent, real, default = 0 };"
    )
    more = "action-preconditions { push >= -1; push <= 1.5; };"
    text = problem("-abs[x - 2]", "x' = x + push;", fluents, more, "horizon = 3;")
    summary = planner.solve(read(text)).summary
    assert (summary["backend"], summary["value"]) == ("xadd", -2.5)


@pytest.mark.parametrize(
    ("parts", "cause"),
    [
        (["Normal(0, 1)"], "--time-limit"),
        (["Dirichlet(2, 1)"], "a Dirichlet draw"),
        (["!lit(a)"], "write '~'"),
        (["if (SIZE(a)) then 1 else 0"], "expected a condition"),
        (["lit(d9)"], "d9"),
        (["lit(?r)"], "?r"),
        (["lit"], "lit"),
        (["sum_{?r : room} sum_{?r : room} 1"], "?r"),
        (["Bernoulli(SIZE(b))"], "outside [0, 1]"),
    ],
)
def test_what_cannot_be_solved_is_refused_with_its_line(run, parts, cause):
    Path("p.rddl").write_text(problem(*parts))
    first = run.error("solve", "p.rddl").splitlines()[0]
    assert first.startswith("error: p.rddl:10:")
    assert cause in first


def test_two_files_as_windows_saves_them_make_a_solution_that_stands_alone(run):
    domain, _, rest = problem(GAIN, instance="horizon = 2;").partition("non-fluents n")
    Path("d.rddl").write_bytes(f"// café\n{domain}".replace("\n", "\r\n").encode("cp1252"))
    Path("i.rddl").write_text(f"\ufeffnon-fluents n{rest}")
    assert run.json("solve", "d.rddl", "i.rddl", "--set", "SIZE(a)=3", "--out", "s")["value"] == 18
    Path("d.rddl").unlink()
    assert run.json("simulate", "s")["mean"] == 18
    assert run.json("query", "s", "lit=false", "lit(b)=true")["value"] == 18


@pytest.mark.parametrize("extension", ["txt", "spudd"])
def test_converting_keeps_the_value(extension):
    more = "action-preconditions { [sum_{?r : room} flip(?r)] <= 1 + lit(c); };"
    model = read(
        problem(
            "sum_{?r : room} [SIZE(?r) * lit(?r) * Bernoulli(0.5)]",
            more=more,
            instance="horizon = 3;",
        )
    )
    assert planner.solve(read(WRITERS[extension](model))).summary["value"] == pytest.approx(
        0.5 + 2.5 + 3.5
    )


def test_a_question_past_the_horizon_widens_an_inferred_range(run):
    Path("c.rddl").write_text("""
        domain c { pvariables { n: {state-fluent, int, default = 0}; go: {action-fluent, bool, default = false}; };
                   cpfs { n' = n + go; }; reward = n; }
        instance i { domain = c; max-nondef-actions = 1; horizon = 3; discount = 1.0; }""")
    assert run.json("infer", "c.rddl", "--query", "n@6", "--do", "go")["distribution"]["6"] == 1
    assert "leave out --all-states" in run.error("solve", "c.rddl", "--all-states")


@pytest.mark.parametrize("seed", range(10))
@pytest.mark.parametrize(
    ("binders", "arguments"),
    [
        ("?s", "?r, ?s"),
        ("?s", "?s, ?r"),
        ("?s", "?s, ?s"),
        ("?s ?t", "?t, ?s"),
        ("?s ?t", "?r, ?t"),
    ],
)
def test_a_loop_over_a_sparse_relation_misses_no_object(seed, binders, arguments):
    rng, sizes, names = random.Random(seed), {"a": 1, "b": 2, "c": 4}, binders.split()
    doors = {pair: rng.random() < 0.7 for pair in rng.sample([*product(sizes, sizes)], 5)}
    default, expected = seed == 0, 0
    for room, size in sizes.items():
        each = [
            dict(zip(["?r", *names], [room, *own], strict=True))
            for own in product(sizes, repeat=len(names))
        ]
        linked = [x for x in each if doors.get(tuple(map(x.get, arguments.split(", "))), default)]
        expected += size * (len(linked) + 100 * any(x["?s"] == "a" for x in linked))
    loop, door = ", ".join(f"{name} : room" for name in names), f"DOOR({arguments})"
    terms = f"[sum_{{{loop}}} {door}] + 100 * [exists_{{{loop}}} lit(?s) ^ {door}]"
    text = problem(
        f"sum_{{?r : room}} SIZE(?r) * ({terms})",
        fluents=f"DOOR(room, room) : {{ non-fluent, bool, default = {str(default).lower()} }};",
    )
    facts = " ".join(f"DOOR({a}, {b}) = {str(x).lower()};" for (a, b), x in doors.items())
    model = read(text.replace("SIZE(b) =", f"{facts} SIZE(b) ="))
    assert planner.solve(model).summary["value"] == expected


def test_a_range_of_values_a_fixed_binomial_and_a_limit_that_counts_real_actions(run):
    """Only one of the two actions may be taken, so each step earns 0.75 + 2, and the second 1 more."""
    Path("mix.rddl").write_text("""domain mix {
  types { level: {@1 .. @3}; };
  pvariables {
    hits: {state-fluent, int, default = 0};
    stage: {state-fluent, level, default = @1};
    go: {action-fluent, bool, default = false};
    push: {action-fluent, real, default = 0};
  };
  cpfs { hits' = Binomial(3, 0.25); stage' = @3; };
  reward = hits' + (stage == @3) + go + 2 * push;
  action-preconditions { push >= 0; push <= 1; };
}
instance one { domain = mix; max-nondef-actions = 1; horizon = 2; discount = 1.0; }""")
    assert run.json("solve", "mix.rddl")["value"] == pytest.approx(6.5)
