"""Every command on a factored solution. With two steps to go, the action values of `sysadmin` are
sums of local terms in closed form, so the solutions here are exact at any size."""

import csv
import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

import planner
from planner.diagrams.factors import ActionValues, Factor
from planner.diagrams.stored import StoredDiagram
from planner.runtime.errors import InputError
from planner.solution import term_diagrams
from tests.solution.test_factored import all_states, with_terms

STAYS_UP = np.array([[0.05, 0.475], [0.05, 0.95]])  # by the feeder, and then the machine itself


def ring(n, **figures):
    rewards = [Factor((i,), np.array([0.0, 1.0])) for i in range(n)]
    chances = [
        Factor((0, n - 1), STAYS_UP.T),
        *[Factor((i, i + 1), STAYS_UP) for i in range(n - 1)],
    ]
    gains = [[Factor(scope, 0.9 * (1 - table))] for scope, table in chances]
    never = Factor.constant(0)
    last = ActionValues(rewards, [[]] * (n + 1), never, 1e-9)
    first = ActionValues(rewards + [f.times(0.9) for f in chances], [[], *gains], never, 1e-9)
    small, model = planner.solve(planner.load("sysadmin"), horizon=2), planner.load("sysadmin", n=n)
    figures |= {"backend": "factored", "parameters": dict(model.parameters)}
    described = replace(
        small,
        summary=small.summary | {"solved_states": "all", "solved_state_count": None} | figures,
        source=replace(small.source, model=model),
        variables=model.states,
        actions=[action.name for action in model.actions],
        action_parameters=[()] * (n + 1),
    )
    return with_terms(described, [last, first])


@pytest.fixture
def small(run):
    """The folder `f` holds the terms, and `d` the diagrams that value iteration finds."""
    planner.save_solution(ring(4), "f")
    run("solve", "sysadmin", "--set", "n=4", "--horizon", 2, "--all-states", "--out", "d")


@pytest.fixture
def large(run, tune):
    tune(term_diagrams, most_work=1000)
    planner.save_solution(ring(100), "f")


def rows(name):
    with Path(name).open(newline="") as file:
        return list(csv.DictReader(file))


def test_query_and_export_agree_with_value_iteration(run, small):
    run("export", "d", "-o", "states.csv")
    for steps in range(3):
        question = "--states", "states.csv", "--all-actions", "--steps-to-go", steps
        answers = [run.json("query", folder, *question) for folder in "fd"]
        for found, expected in zip(*answers, strict=True):
            assert found["action"] == expected["action"]
            assert found["value"] == pytest.approx(expected["value"])
            assert found["action_values"] == pytest.approx(expected["action_values"])
    assert run("export", "f", "-o", "f.csv").stderr == ""
    assert rows("f.csv") == rows("states.csv")
    assert run("export", "f", "-o", "f.dot", "--what", "value").stderr == ""
    assert "solid: true" in Path("f.dot").read_text()


def test_evaluate_finds_that_an_optimal_policy_loses_nothing(run, small):
    found = run.json("evaluate", "f", "--loss")
    assert found["value"] == pytest.approx(4 + 0.9 * (1 + 3 * 0.95))
    assert found["loss"] == pytest.approx(0, abs=1e-12)
    assert run.json("evaluate", "f", "--policy", "noop")["value"] == pytest.approx(4 + 0.9 * 3.8)


def test_a_plot_shows_the_values_and_actions_of_value_iteration(run, small):
    from planner.render.slices import Slice

    factored, exact = map(planner.load_solution, "fd")
    view = Slice.of(factored, ["up[2]", "up[3]"], [("up[1]", "true")], {})
    assert view.values(factored, 2) == pytest.approx(view.values(exact, 2))
    assert np.array_equal(view.decisions(factored, 2), view.decisions(exact, 2))


def test_a_large_solution_is_queried_simulated_and_plotted(run, large):
    answer = run.json("query", "f", "up=true", "up[50]=false")
    assert answer["action"] == "reboot[50]"
    assert answer["value"] == pytest.approx(99 + 0.9 * (1 + 0.475 + 98 * 0.95))
    found = run.json("simulate", "f", "up=true", "up[50]=false")
    assert found["mean"] == pytest.approx(answer["value"], abs=4 * found["stderr"])
    run("plot", "f", "-o", "f.svg")
    assert "up[2]" in Path("f.svg").read_text()
    run("plot", "f", "--at", "up=true", "--over", "up[50]", "-o", "f.svg")
    assert "reboot[50]" in Path("f.svg").read_text()
    assert "not fixed" in run.error(
        "plot", "f", "--at", "up[5]=true", "--over", "up[5]", "-o", "f.svg"
    )


def test_evaluate_refuses_a_large_solution(run, large):
    assert "'planner simulate'" in run.error("evaluate", "f")
    assert "'planner simulate'" in run.error("evaluate", "f", "--policy", "noop")
    assert "too large for one diagram" in run.error("evaluate", "f", "--time-limit", 60)


def test_the_exported_terms_add_up_to_the_action_values(run, large):
    assert "local terms" in run("export", "f", "-o", "f.csv").stderr
    own = dict.fromkeys(["", *planner.load_solution("f").actions], 0.0)
    for row in rows("f.csv"):
        tests = [] if row["condition"] == "always" else row["condition"].split(" and ")
        if all(test.startswith("not ") == test.endswith("up[50]") for test in tests):
            own[row["action"]] += float(row["value"])
    assert own[""] == pytest.approx(99 + 0.9 * (0.05 + 0.475 + 98 * 0.95))
    assert [own[a] for a in ("wait", "reboot[49]", "reboot[50]", "reboot[51]")] == pytest.approx(
        [0, 0.9 * 0.05, 0.9 * 0.95, 0.9 * 0.525]
    )


def test_what_is_too_large_is_written_as_terms(run, large):
    for what, kind in [("policy", "txt"), ("value", "txt"), ("value", "dot")]:
        assert "local terms" in run("export", "f", "--what", what, "-o", f"f.{kind}").stderr
    assert run("export", "f", "-o", "f.dot").stderr == ""
    assert "reboot[" in Path("f.dot").read_text() and "Simplified" in Path("f.dot").read_text()
    text = Path("f.txt").read_text()
    assert "term 1 of reboot[3]\n  if not up[2] and not up[3]: 0.855\n" in text
    assert run("export", "f", "--what", "terms", "--depth", 1, "-o", "f.dot").stderr == ""
    assert "6 of 301 boxes shown" in Path("f.dot").read_text()  # wait, and five that read up[1]
    assert "covers 0 to 2 steps" in run.error("export", "f", "--steps-to-go", 3, "-o", "f.txt")


def test_a_list_with_a_terminal_term_can_be_written_again(run):
    folder = Path(__file__).parents[1] / "stored" / "2" / "reachable"
    for _ in range(2):
        run("export", folder, "--what", "terms", "-o", "f.txt")
    assert "term 1, terminal\n  if not lit[1] and not lit[2]: 0\n" in Path("f.txt").read_text()


def test_only_a_factored_solution_has_terms_and_version_2(run, small):
    assert "--what policy" in run.error("export", "d", "--what", "terms", "-o", "d.txt")
    versions = [json.loads(Path(name, "solution.json").read_text())["version"] for name in "df"]
    assert versions == [1, 2]
    run("solve", "coffee", "--out", "f")
    assert not Path("f/terms.npz").exists()


@pytest.mark.parametrize("kept", [0, 0.5, None])
def test_damaged_terms_are_refused(run, kept):
    planner.save_solution(ring(4), "f")
    content = (path := Path("f/terms.npz")).read_bytes()
    path.unlink() if kept is None else path.write_bytes(content[: int(kept * len(content))])
    assert "f is damaged" in run.error("query", "f", "up=true")


def test_a_changed_number_is_refused(run):
    planner.save_solution(ring(4), "f")
    with np.load("f/terms.npz") as archive:
        arrays = dict(archive)
    arrays["entries"][-1] += 1
    np.savez("f/terms.npz", **arrays)
    assert "terms.npz was changed" in run.error("query", "f", "up=true")


def test_a_suite_compares_the_factored_method_with_exact_solving(run):
    Path("s.toml").write_text(
        'model = "sysadmin"\nhorizon = 2\nset = { n = 4 }\n'
        '[[runs]]\n[[runs]]\napprox = 0.05\napprox_method = "factored"\n'
    )
    exact, factored = run.json("bench", "s.toml")["rows"]
    assert (factored["status"], factored["backend"]) == ("solved", "factored")
    assert abs(factored["value"] - exact["value"]) <= factored["error_bound"]


def test_states_that_were_not_solved_are_refused(run):
    solution, tests = ring(4), np.zeros(1, np.int32)
    first_is_up = StoredDiagram([2] * 4, tests, np.array([-1, -2], np.int32), np.array([0.0, 1.0]))
    values = [stage.action_values for stage in solution.policy.stages.items]
    planner.save_solution(with_terms(solution, values, solved=first_is_up), "f")
    assert "cannot reach this state" in run.error("query", "f", "up=false")
    run("export", "f", "-o", "f.csv")
    assert [row["up[1]"] for row in rows("f.csv")] == ["true"] * 8
    with pytest.raises(InputError, match="cannot reach"):
        planner.load_solution("f").policy.controller(1, True).act([0], [(0, 0, 0, 0)], 2)


def test_a_stopped_run_follows_its_last_rule_for_the_steps_that_it_lacks():
    policy, states = ring(4).policy, all_states([2] * 4)
    found = policy.controller(16).act(np.arange(16), states, 7).actions
    assert found.tolist() == policy.decide(states, 2).actions.tolist() != [0] * 16


def test_many_states_are_answered_in_order():
    states = np.random.default_rng(0).integers(2, size=(25_000, 100))
    chances = STAYS_UP[np.roll(states, 1, axis=1), states]
    solution = ring(100)
    expected = states.sum(axis=1) + 0.9 * (chances.sum(axis=1) + 1 - chances.min(axis=1))
    assert np.allclose(solution.value_function.at(states), expected)
    assert np.array_equal(solution.policy.decide(states).actions, 1 + chances.argmin(axis=1))


def test_a_stopped_run_is_resumed_by_starting_anew(run):
    planner.save_solution(ring(4, status="time_limit"), "f")
    summary = run.json("solve", "sysadmin", "--set", "n=4", "--out", "f", "--resume")
    assert (summary["status"], summary["resumed_from"]) == ("solved", 0)
    assert summary["value"] == pytest.approx(4 + 0.9 * (1 + 3 * 0.95))


@pytest.mark.parametrize(
    ("status", "horizon", "words"),
    [
        ("accuracy_limit", 2, "not prove"),
        ("time_limit", 2, "not prove"),
        ("time_limit", 5, "only 2"),
    ],
)
def test_a_note_tells_what_an_unfinished_run_lacks(run, status, horizon, words):
    planner.save_solution(ring(4, status=status, horizon=horizon), "f")
    assert words in run("query", "f", "up=true").stderr


def test_a_checkpoint_is_not_lost_to_a_run_that_starts_anew(run):
    planner.save_solution(ring(4, status="checkpoint"), "f.checkpoint")
    for resume in ([], ["--resume"]):
        assert "rename or delete" in run.error("solve", "sysadmin", "--out", "f", *resume)
    with pytest.raises(InputError, match="cannot go on"):
        planner.solve(planner.load("sysadmin", n=4), resume=planner.load_solution("f.checkpoint"))
    assert run.json("query", "f.checkpoint", "up=false")["action"] == "reboot[1]"
