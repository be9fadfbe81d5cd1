"""PRISM models and properties, against brute force and closed forms."""

import math
import re
from pathlib import Path

import pytest

import planner
from planner.diagrams import listed
from planner.formats.prism import composition
from planner.mdp.explicit import bounded, program_listing, qualitative, topological
from planner.mdp.explicit import solver as graph_solver
from tests.oracles.random_prism import Program

RETRY = """// Two senders share a channel that loses a message with the chance p.
mdp
const double p;
const int N = 2;
global busy : bool;
module first
  sent1 : [0..N];
  [] sent1 < N & !busy -> 1 - p : (sent1' = sent1 + 1) + p : (busy' = true);
  [clear] busy -> true;
endmodule
module second = first [sent1 = sent2] endmodule
module channel
  resets : [0..1];
  [clear] resets = 0 -> (resets' = 1);
  [] busy & resets = 1 & sent1 = 0 -> (busy' = false);
endmodule
label "done" = sent1 = N & sent2 = N;
rewards "tries" [] !busy : 1; endrewards
"""

PROPERTIES = """const int k; // steps
label "half" = sent1 = N;
"best": Pmax=? [ F "done" ];
// PRISM needs no semicolon.
Pmax=? [ F<=k "half" ]
Pmax=? [ G !busy ]
"""


def ring(size):
    """A token moves to a random neighbour, and two that meet become one."""
    lines = [f"global t{n} : bool init true;" for n in range(size)]
    for n in range(size):
        moves = [f"0.5 : (t{n}'=false) & (t{(n + step) % size}'=true)" for step in (1, -1)]
        lines.append(f"module m{n} [] t{n} -> {' + '.join(moves)}; endmodule")
    return "\n".join([*lines, f"formula tokens = {'+'.join(f'(t{n}?1:0)' for n in range(size))};"])


def summary_of(text, question, **options):
    return planner.solve(planner.parse(text, property=question), **options).summary


def check(seed, evaluates=False, **options):
    program = Program(seed)
    for question in program.properties:
        solution = planner.solve(planner.parse(program.text, property=question), **options)
        s, expected = solution.summary, program.value(question)
        assert s["value"] == pytest.approx(expected, 1e-6, 1e-9), (seed, question)
        assert (
            s["lower"] - 1e-9 <= expected * (1 + 1e-10)
            and expected * (1 - 1e-10) <= s["upper"] + 1e-9
        )
        if evaluates:
            earned = planner.evaluate(solution).summary["value"]
            assert earned == pytest.approx(expected, 2e-6, 1e-9), (seed, question)


@pytest.mark.parametrize("seed", range(6))
def test_random_programs_have_their_values(seed):
    check(seed, evaluates=True)


@pytest.mark.parametrize("seed", range(10, 18))
def test_random_programs_on_the_paths_of_large_ones(seed, tune):
    tune(topological, fewest_states=0), tune(listed, short=0), tune(bounded, most_values=0)
    tune(composition, many_choices=1), tune(program_listing, few_states=0)
    check(seed, evaluates=seed % 2)


def test_graph_search_on_diagrams_agrees_with_the_list(tune):
    tune(qualitative, first_states=0, whole_work=0)
    decided = 0
    for seed in range(20, 32):
        program = Program(seed)
        for question in (q for q in program.properties if q[0] == "P" and "<=" not in q):
            solution = planner.solve(planner.parse(program.text, property=question))
            decided += solution.summary["solver"] == "graph-search"
            for found in (solution, planner.evaluate(solution)):
                assert found.summary["value"] == pytest.approx(program.value(question), abs=1e-8)
    assert decided > 12


def test_a_sure_goal_among_very_many_states_is_never_listed():
    solution = planner.solve(planner.parse(ring(26), property="Pmax=? [F tokens=1]"))
    assert (solution.summary["lower"], solution.summary["solver"]) == (1, "graph-search")
    assert planner.simulate(solution, episodes=1, steps=5000).mean == 1


def test_so_it_is_in_a_markov_chain():
    s = summary_of(f"dtmc\n{ring(26)}", "P=? [F tokens=1]")
    assert (s["lower"], s["solver"]) == (1, "graph-search")


def test_one_process_that_starves_very_many_others_is_found():
    first = "module m0 x0 : [0..9]; [] x0 < 9 -> 0.5 : (x0'=x0+1) + 0.5 : (x0'=0); [] x0 = 9 -> (x0'=0); endmodule"
    others = [f"module m{n} = m0 [x0 = x{n}] endmodule" for n in range(1, 12)]
    solution = planner.solve(planner.parse("\n".join([first, *others]), property="Pmin=? [F x0=1]"))
    assert (solution.summary["upper"], solution.summary["solver"]) == (0, "graph-search")
    assert planner.simulate(solution, episodes=5, steps=30).mean == 0


def test_a_large_component_has_its_value():
    """A fair walk takes x (n - x) steps to reach an end."""
    walk = "dtmc module m x : [0..60] init 20; y : [0..40]; [] true -> 0.5 : (x'=max(x-1,0)) & (y'=mod(y+1,41)) + 0.5 : (x'=min(x+1,60)); endmodule"
    for question, expected in [("T=? [F x=0|x=60]", 20 * 40), ("P=? [x>0 U x=60]", 1 / 3)]:
        s = summary_of(walk, question)
        assert s["solver"] == "value-iteration" and s["lower"] <= expected <= s["upper"]
        assert s["upper"] - s["lower"] <= 2e-6 * expected


def test_a_walk_that_defeats_value_iteration_has_its_value():
    text = """probabilistic const n = 400; module m x : [-n..n] init 0; y : [0..1];
    [] x = 0 -> 0.7 : (x'=1) + 0.3 : (x'=-1) & (y'=1);
    [] x != 0 & x > -n & x < n -> 0.5 : (x'=x > 0 ? x+1 : x-1) + 0.5 : (x'=0); endmodule"""
    s = summary_of(text, "P=? [F x=n]")
    assert s["lower"] <= 0.7 <= s["upper"] < s["lower"] + 1e-4


@pytest.mark.parametrize(
    ("size", "tolerance", "status"),
    [(20, 1e-6, "solved"), (36, 1e-6, "accuracy_limit"), (36, 1e-3, "solved")],
)
def test_a_slow_walk_is_solved_only_if_its_bounds_meet_the_tolerance(size, tolerance, status):
    text = f"""mdp const n = {size}; module m x : [-n..n] init 0;
    [] x = 0 -> 0.7 : (x'=1) + 0.3 : (x'=-1);
    [] x = 0 -> 0.6 : (x'=1) + 0.4 : (x'=-1);
    [] x != 0 & x > -n & x < n -> 0.5 : (x'=x > 0 ? x+1 : x-1) + 0.5 : (x'=0); endmodule"""
    s = summary_of(text, "Pmax=? [F x=n]", tolerance=tolerance)
    assert s["lower"] <= 0.7 <= s["upper"]
    assert (s["status"], s["upper"] - s["lower"] <= 2 * tolerance) == (status, status == "solved")


def test_the_commands_solve_query_and_simulate_it(run):
    Path("retry.nm").write_text(RETRY), Path("retry.props").write_text(PROPERTIES)
    s = run.json("solve", "retry.nm", "retry.props", "--property", "best", "--set", "p=1/2")
    assert s["value"] == pytest.approx(1 / 2) and s["parameters"]["p"] == "1/2"
    state = ["busy=false", "sent1=0", "resets=0"]
    assert run.json("query", "retry.solution", *state, "sent2=0")["action"] == "second.1"
    assert (
        run.json("query", "retry.solution", "busy=true", *state[1:], "sent2=0")["action"] == "clear"
    )
    assert (
        run.json("query", "retry.solution", "busy=false", "sent1=2", "sent2=2", "resets=0")["value"]
        == 1
    )
    assert run.json("simulate", "retry.solution", "--episodes", 3000, "--steps", 60)[
        "mean"
    ] == pytest.approx(0.5, abs=0.03)
    assert run.json("solve", "retry.nm", "--property", "retry.props:2", "--set", "p=0.1,k=2")[
        "value"
    ] == pytest.approx(0.81)
    assert run.json("query", "retry.solution", *state, "sent2=0")["action"] == "first.1"
    assert "deadlock" in run.json("check", "retry.nm", "--set", "p=0.5")["actions"]
    assert "--property" in run.error("solve", "retry.nm", "--set", "p=0.5")
    assert "best, 2, 3" in run.error("solve", "retry.nm", "retry.props")
    assert "retry.props:6:10: G (always)" in run.error(
        "solve", "retry.nm", "retry.props", "--property", "3"
    )


def test_a_long_list_keeps_each_step_of_its_policy(tmp_path, tune):
    text = """module m x : [0..999] init 999; [slow] x > 0 -> (x'=x-1);
    [fast] x > 1 -> 0.5 : (x'=x-2) + 0.5 : true; [jump] x = 999 -> 0.99 : true + 0.01 : (x'=9); endmodule"""
    model = planner.parse(text, property="Pmax=? [F<=1000 x=0]")
    planner.save_solution(planner.solve(model), tmp_path / "s")
    solution = planner.load_solution(tmp_path / "s")
    assert [solution.action({"x": 8}, steps) for steps in (3, 4, 8)] == ["slow", "fast", "slow"]
    assert solution.value({"x": 8}, 4) == pytest.approx(1 / 16) and solution.value({"x": 0}) == 1


@pytest.mark.filterwarnings("ignore::planner.ModelWarning")
@pytest.mark.parametrize("suffix", [".txt", ".prism"])
def test_a_converted_model_keeps_its_value(suffix, tmp_path):
    planner.convert(
        planner.parse(RETRY, p=0.5, property='Pmax=? [F "done"]'), tmp_path / f"m{suffix}"
    )
    asked = {"property": "Rmax=? [C]"} if suffix == ".prism" else {}
    solution = planner.solve(planner.load(tmp_path / f"m{suffix}", **asked))
    assert solution.summary["value"] == pytest.approx(1 / 2)


@pytest.mark.parametrize(
    ("expression", "expected"),
    [
        ("1 + 2 * 3 - 4 / 8", 6.5),
        ("mod(-7, 3) + pow(2, 3) + 2 ^ 2", 14),
        ("ceil(log(8, 2)) + floor(log(x + 1000, 10)) + floor(log(0.125, 2))", 3),
        ("round(2.5) + func(floor, 0.1 * 30) + min(4, 5, x + 6)", 10),
        ("(false => true => false) & !x = 1 & (true <=> x < 1) ? 1 : true ? 2 : 3", 1),
        ("(x + 1) / 10 + 0.2 = 0.3 ? 1e1 : 0", 10),
    ],
)
def test_expressions(expression, expected):
    text = (
        f"module m x : [0..1]; [] true -> true; endmodule rewards true : {expression}; endrewards"
    )
    assert summary_of(text, "Rmax=? [C<=1]")["value"] == expected


def test_several_first_states_give_their_mean_and_their_range():
    text = "dtmc module m x : [0..5]; [] x > 0 -> 0.333333 : (x'=x-1) + 0.666666 : true; endmodule init x < 3 endinit"
    s = summary_of(text, 'T=? [F "deadlock"]')
    assert s["value"] == pytest.approx(3) and s["initial_range"] == pytest.approx([0, 6])
    assert summary_of(text, 'P=? [F<1 "init" & x=0]')["value"] == pytest.approx(1 / 3)
    assert summary_of(text, "T=? [F x=1]")["value"] == math.inf


@pytest.mark.parametrize("direction", ["min", "max"])
def test_an_episode_that_starts_in_the_goal_counts(direction):
    text = "module m x : [0..2]; [] x = 1 -> (x'=2); endmodule init x != 0 endinit"
    solution = planner.solve(planner.parse(text, property=f"P{direction}=? [F x=2]"))
    s = solution.summary
    assert planner.simulate(solution, episodes=20).mean == 1 == s["upper"] == s["value"]


@pytest.mark.parametrize(
    ("chance", "expected"),
    [
        ("1 - pow(1 - 1e-18, x)", 3e-18),
        ("(1 - pow(1 - 1e-11, x)) * x / 4", 2.2499999999775e-11),
        ("x > 2 ? 1 - (x + 99999999996) / (x + 99999999997) : 0", 1e-11),
        ("0.1 * x - 0.3", 0),
    ],
)
def test_a_small_difference_keeps_its_digits(chance, expected):
    text = f"""dtmc formula p = {chance}; module m x : [3..9]; s : [0..2];
    [] s = 0 -> p : (s'=1) + 1 - p : (s'=2); endmodule"""
    s = summary_of(text, "P=? [F s=1]")
    assert s["lower"] <= expected <= s["upper"] <= expected * (1 + 1e-9)


def test_quotients_of_wide_variables_are_compared_exactly():
    text = """dtmc module m x : [0..9999] init 4; y : [0..9999];
    [] y / (x + 1) * 3 <= 0.6 -> (y'=y+1); endmodule"""
    assert summary_of(text, 'T=? [F "deadlock"]')["value"] == 2
    with pytest.raises(planner.InputError, match="zero"):
        summary_of(text.replace("x + 1", "x - 4").replace("9999", "9"), 'T=? [F "deadlock"]')


@pytest.mark.parametrize(
    ("kind", "size", "solver"),
    [("mdp", 200, "auto"), ("mdp", 200, "value-iteration"), ("dtmc", 1010, "auto")],
)
def test_a_tiny_probability_has_its_digits(kind, size, solver, tune):
    """The ruin of a gambler. The long walk gets too few sweeps, so elimination must solve it."""
    if kind == "dtmc":
        tune(topological, first_sweeps=1, later_sweeps=1)
    worse = "[] x > 0 & x < n -> 0.4 : (x'=x+1) + 0.6 : (x'=x-1);" * (kind == "mdp")
    text = f"""{kind} const n = {size}; module m x : [0..n] init 1; {worse}
    [] x > 0 & x < n -> 0.45 : (x'=x+1) + 0.55 : (x'=x-1); endmodule"""
    s = summary_of(text, "Pmax=? [F x=n]", solver=solver)
    expected = (11 / 9 - 1) / ((11 / 9) ** size - 1)
    assert s["value"] == pytest.approx(expected, 1e-6, 0)
    assert s["status"] == (
        "solved" if kind == "mdp" else "accuracy_limit"
    )  # five digits are proven
    assert 0.99 * expected <= s["lower"] <= expected <= s["upper"] <= 1.01 * expected


def test_a_constant_may_look_like_an_operator():
    text = (
        "dtmc const Tmax = 1; module m x : bool; [] true -> 0.5 : true + 0.5 : (x'=true); endmodule"
    )
    assert summary_of(text, "P=? [F<=Tmax x]")["value"] == 0.5


def test_a_reward_for_a_label_that_no_command_has_is_refused():
    with pytest.raises(planner.InputError, match="no command has the label claer; did you mean"):
        planner.parse(RETRY.replace("[] !busy : 1", "[claer] true : 1"), p=0.5)


@pytest.mark.filterwarnings("ignore::planner.ModelWarning")
@pytest.mark.parametrize("suffix", [".txt", ".prism", ".spudd", ".pddl"])
def test_a_range_from_0_to_1_is_no_boolean(suffix, tmp_path):
    text = """module m x : [0..1]; b : bool; [] true -> 0.5 : (x'=b ? 1 : 0) + 0.5 : (b'=x=0);
    endmodule rewards true : 1 + 2 * x; endrewards"""
    model = planner.parse(text, property="Rmax=? [C<=3]")
    assert model.states[0].domain != model.states[1].domain
    planner.convert(model, tmp_path / f"m{suffix}")
    asked = {".prism": {"property": "Rmax=? [C<=3]"}}.get(suffix, {})
    solution = planner.solve(planner.load(tmp_path / f"m{suffix}", **asked), horizon=3)
    assert solution.summary["value"] == pytest.approx(3.5)


@pytest.mark.parametrize(
    ("old", "new", "line", "cause"),
    [
        ("mdp", "ctmc", 2, "'ctmc' (continuous time) is not supported"),
        ("label", "system first endsystem label", 17, "'system'"),
        ("resets : [0..1]", "resets : int", 13, "give its range"),
        ("const int N = 2", "const int N", 4, "give --set N=VALUE"),
        ("const int N = 2", "const int N = N + 1", 4, "a cycle: N reads N"),
        ("sent1 < N", "sent < N", 8, "did you mean 'sent"),
        ("sent1 < N &", "sent1 &", 8, "expected true or false"),
        ("sent1 < N", "sent1 <= N", 8, "sent1' would be 3, outside"),
        ("1 - p", "0.2", 8, "sum to 0.7"),
        ("(resets' = 1)", "(sent1' = 1)", 14, "belongs to the module first"),
        ("[sent1 = sent2]", "[clear = other]", 11, "sent1 is declared twice"),
        ("= first [", "= frist [", 11, "no module frist"),
        ("busy -> true;", "busy -> (busy' = false);", 9, "two modules change busy"),
        ("busy -> true;", "busy -> true", 10, "unexpected 'endmodule'"),
    ],
)
def test_a_broken_model_gets_its_line_and_cause(old, new, line, cause):
    with pytest.raises(planner.InputError, match=re.escape(cause)) as error:
        planner.solve(
            planner.parse(RETRY.replace(old, new, 1), p=0.5, property='Pmax=? [F "done"]')
        )
    assert error.value.at.line == line


@pytest.mark.parametrize(
    ("question", "cause"),
    [
        ("P=? [F busy]", "an mdp needs Pmin=? or Pmax=?"),
        ("P>=0.5 [F busy]", "a threshold"),
        ("Pmax=? [X busy]", "X (next)"),
        ("Pmax=? [busy W busy]", "W (weak until)"),
        ("Pmax=? [F G busy]", "G (always)"),
        ("Pmax=? [F>=3 busy]", "F>= is not supported"),
        ("Pmax=? [F P>0.5 [F busy]]", "a nested operator"),
        ("Rmax=? [I=3]", "I (instantaneous reward)"),
        ("Rmax=? [S]", "S (long-run average)"),
        ("multi(Pmax=? [F busy], Pmin=? [F busy])", "multi (several objectives)"),
        ('R{"time"}min=? [F busy]', 'no reward structure "time"'),
        ('Pmax=? [F "don"]', "did you mean '\"done\"'"),
        ("Pmax=? [F busy", "never closed"),
    ],
)
def test_any_other_property_is_refused_by_name(question, cause):
    with pytest.raises(planner.InputError, match=re.escape(cause)):
        planner.parse(RETRY, p=0.5, property=question)


def test_a_question_about_a_goal_has_no_long_run_average():
    with pytest.raises(planner.InputError, match="no long-run average"):
        planner.solve(planner.parse(RETRY, p=0.5, property="Pmax=? [F busy]"), horizon="average")


@pytest.mark.parametrize(("question", "values"), [("Pmax", [1, 1, 1, 0]), ("Pmin", [0, 0, 1, 0])])
def test_graph_search_alone_may_decide_all_states(run, tune, question, values):
    tune(graph_solver, list_work=1)
    Path("line.nm").write_text("""mdp
module line
  x : [0..3] init 0;
  [go] x < 2 -> 0.5 : (x' = x + 1) + 0.5 : true;
  [fall] x = 1 -> (x' = 3);
endmodule""")
    found = run.json("solve", "line.nm", "--property", f"{question}=? [F x=2]", "--all-states")
    assert found["solver"] == "graph-search"
    assert [run.json("query", "line.solution", f"x={x}")["value"] for x in range(4)] == values
