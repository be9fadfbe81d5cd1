"""Small models with real variables, against closed forms."""

import math
from pathlib import Path
from statistics import NormalDist

import pytest

import planner
from tests.support import read, solve

X = "state x: real[0, 10]\n"


def values(text, xs, **options):
    solution = solve(text, **{"horizon": 1} | options)
    return [solution.value({"x": x}) for x in xs]


def test_boundaries_belong_to_the_side_that_the_model_says():
    assert values(
        X + "action a reward (x >= 5) + 2 * (x > 5) + 4 * (x == 7)", [4.9, 5, 5.1, 7]
    ) == [0, 1, 3, 7]


def test_decimals_and_fractions_are_exact():
    text = X + "action a reward (x == 0.1 + 0.2) + 2 * (3 * x == 1) + 4 * (x == 1 / 3)"
    assert values(text, [0.3, "1/3", 0.3333333333333333]) == [1, 6, 0]


def test_a_single_point_can_be_the_best_action():
    solution = solve(X + "action a(u: real[0, 5]) { reward u + x == 7 }", horizon=1)
    assert (solution.value({"x": 3}), solution.parameters({"x": 3})) == (1, {"u": 4})
    assert (solution.value({"x": 1.9}), solution.parameters({"x": 1.9})) == (0, {"u": 0})


def test_a_supremum_is_approached_from_inside_within_the_stated_loss():
    solution = solve(X + "action a(u: real[0, 20]) { require u < x + 1  reward u }", horizon=1)
    u = solution.parameters({"x": 3})["u"]
    assert solution.value({"x": 3}) == 4
    assert 0 < 4 - u <= solution.summary["policy_loss_bound"] < 1e-6


def test_a_concave_reward_peaks_inside():
    text = "state x: window[0, 10] action a(u: real[-3, 3]) { next x = x + u  reward -(x + u) ^ 2 - u ^ 2 }"
    solution = solve(text, horizon=2)
    # The Riccati recursion gives a cost of 0.6 x^2 and a gain of 0.6, while no bound binds.
    assert (solution.value({"x": 2}), solution.parameters({"x": 2})) == (-2.4, {"u": -1.2})


@pytest.mark.parametrize(
    ("draw", "mean", "square"),
    [
        ("uniform(2, 6)", 4, 52 / 3),
        ("uniform(x, x)", 3, 9),
        ("uniform(0, x + 1)", 2, 16 / 3),
        ("triangular(0, 1, 5)", 2, 31 / 6),
        ("triangular(x, x, x + 3)", 4, 16.5),
        ("density(2 * t for t in real[0, 1])", 2 / 3, 1 / 2),
        ("density(0.5 for t in real[0, 3] if t < 1 or t > 2)", 1.5, 10 / 3),
        ("categorical(x: 0.5, uniform(0, 2): 0.25, 8: 0.25)", 3.75, 4.5 + 1 / 3 + 16),
        ("if x > 5 then 0 else uniform(x, x + 2)", 4, 49 / 3),
    ],
)
def test_draws_have_their_moments(draw, mean, square):
    for reward, expected in [("d", mean), ("d ^ 2", square)]:
        assert values(X + f"let d ~ {draw} action a reward {reward}", [3]) == pytest.approx(
            [expected], rel=1e-14
        )


def test_the_newsvendor_orders_the_critical_quantile():
    text = (
        X
        + "let demand ~ uniform(0, 8) action order(q: real[0, 10]) { reward 4 * min(x + q, demand) - q }"
    )
    solution = solve(text, horizon=1)
    assert (solution.value({"x": 1}), solution.parameters({"x": 1})) == (10, {"q": 5})
    assert solution.parameters({"x": 7}) == {"q": 0}


def test_a_sum_of_uniform_steps_has_the_irwin_hall_distribution():
    text = "state x: window[0, 1] = 0 next x ~ uniform(x, x + 1) action a reward x' <= 1"
    assert solve(text, horizon=4).summary["value"] == pytest.approx(
        1 + 1 / 2 + 1 / 6 + 1 / 24, rel=1e-15
    )


def test_a_chance_and_a_finite_variable_may_read_a_real_one():
    text = (
        X
        + "state k: int[0, 10] state b: bool next k = floor(x) next b ~ bernoulli(x / 10) action a reward k + b"
    )
    assert solve(text, horizon=2).value({"x": 3.5, "k": 1, "b": False}) == 4.35


def test_a_random_first_state_is_integrated():
    assert (
        solve("state x: real[0, 10] ~ uniform(0, 4) action a reward max(x, 2)", horizon=1).summary[
            "value"
        ]
        == 2.5
    )
    assert solve(X + "initial x > 6 action a reward x", horizon=1).summary["value"] == 8


def test_logs_roots_and_quotients_go_through_substitution():
    text = """
        state x: real[1, 10]
        action grow { next x = min(10, x + sqrt(x)) }
        action eat { next x = 1 + x / (1 + x)  reward log(x) + exp(-x) }
    """

    def best(x, steps):
        eaten = steps and math.log(x) + math.exp(-x) + best(1 + x / (1 + x), steps - 1)
        return steps and max(best(min(10, x + math.sqrt(x)), steps - 1), eaten)

    xs = [1, 1.5, 4, 7.25, 10]
    assert values(text, xs, horizon=3) == pytest.approx([best(x, 3) for x in xs], rel=1e-13)


def test_a_discounted_model_converges():
    text = X + "action a(u: real[0, 1]) { next x = min(10, x + u) } reward x discount 0.5"
    solution = solve(text, tolerance=1e-9)
    expected = sum(0.5**t * min(10, 2.5 + t) for t in range(80))
    assert abs(solution.value({"x": 2.5}) - expected) <= solution.summary["error_bound"] <= 1e-9


def test_independent_parts_are_solved_apart_and_add_up(run):
    Path("m.txt").write_text("""
        state x[1..12]: real[0, 10] = 1
        action go(u[1..12]: real[0, 2]) { next x[i in 1..12] = min(10, x[i] + u[i])  reward -sum(u[i] * i / 4 for i in 1..12) }
        reward sum(min(x[i], 2.5) for i in 1..12)
    """)
    summary = run.json("solve", "m.txt", "--horizon", 3)
    assert summary["value"] == 36 + sum(1.5 * (2 - i / 4) for i in range(1, 8))
    assert summary["value_nodes"] < 100
    answer = run.json("query", "m.solution", "x=1", "x[2]=2")
    assert list(answer["parameters"].values()) == [1.5, 0.5, *[1.5] * 5, *[0] * 5]


@pytest.mark.parametrize(
    ("noise", "worst"),
    [
        ("adversary(-x / 2, 1)", -2),
        ("adversary(t for t in real[-5, 5] if abs(t) <= 1 or t == -3)", -3),
        ("adversary(uniform(0, 10), confidence: 0.9)", 0.5),
        ("adversary(triangular(0, 2, 10), confidence: 0.9)", 1),
        ("adversary(triangular(0, 0, 10), confidence: 0.62)", 1),
        ("adversary(normal(x, 2), confidence: 0.95)", NormalDist(4, 2).inv_cdf(0.025)),
    ],
)
def test_the_adversary_picks_the_worst_noise(noise, worst):
    assert values(X + f"let n ~ {noise} action a reward n", [4]) == pytest.approx([worst], abs=1e-8)


def test_the_adversary_sees_the_action_but_not_the_draws():
    rules = (
        X
        + "let n ~ adversary(-1, 1) let heads ~ bernoulli(0.5) action a(u: real[-1, 1]) {{ reward {} }}"
    )
    assert values(rules.format("abs(u - n)"), [0]) == [0]
    assert values(rules.format("if heads then n else -n"), [0]) == [0]


@pytest.mark.parametrize(
    ("text", "words"),
    [
        (
            "action a(u: real[0, 2]) { next x = x + u }",
            ["x' would be", "outside real[0, 10]", "x=", "u="],
        ),
        ("action a { next x ~ uniform(x / 2, x / 2 + 6) }", ["outside real[0, 10]"]),
        ("action a { next x = x ^ 3 / 90 }", ["outside real[0, 10]"]),
        ("action a { next x = exp(x) / 2000 }", ["outside real[0, 10]"]),
        ("action a reward 1 / (x - 3)", ["division by zero", "x=3"]),
        ("action a reward log(x)", ["log(0) is undefined"]),
        ("let b ~ bernoulli(x / 5) action a reward b", ["a probability of b", "outside [0, 1]"]),
        ("let d ~ density(t for t in real[0, 1]) action a reward d", ["integrates to 0.5"]),
        ("let d ~ uniform(x, 5) action a reward d", ["must ascend"]),
        ("let n ~ adversary(x, 9) action a reward n", ["the adversary has no value for n", "x=10"]),
        ("action a(u: real[0, 2]) { require u >= x }", ["no action is legal", "x=10"]),
        ("action a(u: real[0, 2]) { reward log(1 + u) }", ["cannot maximise over u", "inside log"]),
        ("action a(u: int[0, 2])", ["a parameter is real"]),
        ("state k: int[0, 9] next k ~ uniform(0, 9) action a", ["uniform(a..b)"]),
        ("action a reward if x > 1 then 1", ["needs an 'else'"]),
    ],
)
def test_faults_are_shown_with_a_state(text, words):
    with pytest.raises(planner.InputError) as caught:
        solve(X + text, horizon=1)
    assert "test.txt:2:" in str(caught.value)
    assert all(word in str(caught.value) for word in words), caught.value


def test_curved_dynamics_that_only_touch_the_bound_are_solved():
    text = "state x: real[0, 1] action a { next x = 27 / 4 * x ^ 2 * (1 - x) } reward x"
    assert values(text, [0.5], horizon=2) == [0.5 + 27 / 32]


def test_leaving_the_class_saves_the_horizon_that_was_reached(run):
    Path("m.txt").write_text(
        X + "action a(u: real[0, 1]) { next x = min(10, x + u) } reward max(x ^ 2, 2)"
    )
    message = run("solve", "m.txt", "--horizon", 3, code=2).stderr
    assert "m.txt:2:1: solved up to horizon 1, but then cannot maximise over u" in message
    assert run.json("query", "m.solution", "x=3")["value"] == 9


def test_curved_leaves_become_planes_within_the_bound():
    text = (
        X
        + "action a { next x = 0.5 * x + 1 } action b { next x = 0.9 * x } reward if x > 4 then x ^ 3 else 64 + x"
    )
    exact, rough = (solve(text, horizon=4, **option) for option in ({}, {"approx_step": 0.2}))
    assert rough.summary["value_nodes"] < exact.summary["value_nodes"]
    errors = [abs(exact.value({"x": k / 20}) - rough.value({"x": k / 20})) for k in range(201)]
    assert 0 < max(errors) <= rough.summary["error_bound"]


def test_leaves_over_curved_regions_stay_exact_with_a_warning():
    with pytest.warns(UserWarning, match="kept exact"):
        solution = solve(X + "action a reward if x ^ 2 > 2 then x else 0", horizon=1, approx=0.3)
    assert solution.value({"x": 7}) == 7


def test_a_finite_model_solves_on_xadds_too():
    model = planner.load("coffee")
    first, second = (planner.solve(model, horizon=8, backend=b).summary for b in ("xadd", "add"))
    assert (first["backend"], first["value"]) == ("xadd", pytest.approx(second["value"], rel=1e-13))


def test_a_finite_backend_refuses_real_variables():
    with pytest.raises(planner.InputError, match="use --backend xadd"):
        planner.solve(read(X + "action a"), horizon=1, backend="add")


def test_a_thousand_pieces_on_a_line_fit_on_the_stack():
    text = "state x: real[0, 1] action a { next x = if x < 0.5 then 2 * x else 2 * x - 1 } reward x < 0.5 discount 0.5"
    solution = solve(text, horizon=13)
    assert solution.summary["value_nodes"] == 2**14 - 1
    assert solution.value({"x": "1/3"}) == pytest.approx(sum(0.25**k for k in range(7)))


class TestCommands:
    def test_cases_are_few_and_read_as_rules(self, run):
        run("solve", "knapsack")
        run("export", "knapsack.solution", "--what", "value", "-o", "value.txt")
        lines = Path("value.txt").read_text().splitlines()
        assert len(lines) <= 6
        assert "if load + size[1] + size[2] <= 100: size[1] + size[2]" in lines
        run("solve", "inventory", "--horizon", 5)
        run("export", "inventory.solution", "-o", "policy.txt")
        assert (
            "if busy and 150 < stock[1] <= 300: order 300 - stock[1]"
            in Path("policy.txt").read_text()
        )

    def test_a_state_outside_the_box_is_an_error(self, run):
        run("solve", "knapsack")
        assert "widen that range" in run.error("query", "knapsack.solution", "load=101", "size=1")
        assert "real number" in run.error("query", "knapsack.solution", "load=nan", "size=1")
        assert "query --states" in run.error("export", "knapsack.solution", "-o", "all.csv")

    def test_a_table_of_real_states(self, run):
        run("solve", "knapsack")
        Path("s.csv").write_text("load,size[1],size[2]\n50,50,60\n0,1e1,0.5\n")
        assert [
            row["value"] for row in run.json("query", "knapsack.solution", "--states", "s.csv")
        ] == [50, 10.5]

    def test_long_numbers_and_atoms_survive_in_a_folder(self, run):
        Path("m.txt").write_text(X + "action a { next x = 0.123456789 * x } reward sqrt(x + 1) + x")
        run("solve", "m.txt", "--horizon", 6)
        expected = sum(math.sqrt(5 * 0.123456789**t + 1) + 5 * 0.123456789**t for t in range(6))
        assert run.json("query", "m.solution", "x=5")["value"] == pytest.approx(expected, rel=1e-14)

    def test_plots_name_their_axes_and_series(self, run):
        run("solve", "inventory", "--horizon", 3)
        run(
            "plot",
            "inventory.solution",
            "--at",
            "busy=true",
            *["--steps-to-go", "1", "--steps-to-go", "3", "-o", "p.svg"],
        )
        assert all(
            word in Path("p.svg").read_text() for word in ["stock[1]", "3 to go", "busy = true"]
        )
        run("solve", "navigation")
        run("plot", "navigation.solution", "--range", "x=2..9", "-o", "p.svg")
        assert "north" in Path("p.svg").read_text()
        run("solve", "machine")
        run("plot", "machine.solution", "-o", "p.svg")
        assert "repair" in Path("p.svg").read_text()
        assert "one or two" in run.error(
            "plot", "machine.solution", "--over", "wear", "--at", "wear=1", "-o", "p.svg"
        )


def test_functions_and_powers_stay_in_the_closed_form(run):
    Path("curves.txt").write_text("""
state x: real[1, 4] = 2
action wait { reward exp(x) + log(x) + 1 / (x + 1) + x ^ 1.5 + 2 ^ x }
horizon 1""")
    expected = math.exp(2) + math.log(2) + 1 / 3 + 2**1.5 + 4
    assert run.json("solve", "curves.txt")["value"] == pytest.approx(expected)
    run("export", "curves.solution", "--what", "value", "-o", "value.txt")
    text = Path("value.txt").read_text()
    assert all(term in text for term in ("exp(x)", "log(x)", "(x + 1)^-1", "x^1.5"))
