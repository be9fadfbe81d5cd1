"""Symmetries are found and proven, and the solution of a quotient serves like any other."""

import itertools
import math

import numpy as np
import pytest

import planner
from planner.compiler.symmetry import permutations
from planner.diagrams.table import orbit_values, program, schedule
from planner.mdp import quotient, symmetry
from planner.runtime import limits
from planner.runtime.errors import InputError, ModelWarning
from tests.oracles.random_symmetric import check_symmetric_model
from tests.oracles.stars import STARS, by_count, star_value

LOAD = "let load: int[0, 5] = count(up)\n"
CLUSTERS = """
state up[1..3, 1..3]: bool = true
for g in 1..3:
  for i in 1..3:
    next up[g, i] ~ bernoulli(0.2 + 0.25 * count(up[g, j] for j in 1..3))
action wait
action fix[g in 1..3, i in 1..3] { next up[g, i] = true; reward -0.1 }
reward count(up)
horizon 4
"""


def star(n, **options):
    return planner.solve(planner.parse(by_count(n)), **{"symmetry": "on", "horizon": 6} | options)


def stopped_at(iteration):
    def interrupt(progress):
        if progress.iteration == iteration:
            raise KeyboardInterrupt

    return interrupt


def assert_same_solution(found, plain, steps=None):
    (values, actions), (expected, best) = found.to_arrays(steps), plain.to_arrays(steps)
    assert values == pytest.approx(expected, abs=1e-9)
    assert (actions == best).all()


@pytest.mark.parametrize("seed", [0, 1, 2, 4, 6, 7])
def test_planted_symmetry_agrees_with_brute_force(seed, tmp_path):
    whole = check_symmetric_model(seed, False, tmp_path / "whole")
    assert whole and check_symmetric_model(seed, True, tmp_path / "broken") != whole


@pytest.mark.parametrize(("seed", "members"), [(1, 400), (3, 400), (4, 400), (1, 2), (3, 2)])
def test_the_backup_on_orbits_agrees_with_brute_force(seed, members, tmp_path, tune):
    tune(quotient, most_values=1)
    tune(orbit_values, small=0)
    tune(permutations, most_members=members)
    assert check_symmetric_model(seed, False, tmp_path / "solution")["nodes_of"] == "orbits"


@pytest.mark.parametrize("form", STARS)
def test_a_star_is_counted_unasked(form):
    summary = planner.solve(planner.parse(STARS[form](24)), horizon=6).summary
    assert summary["symmetry"]["states"] == 50
    assert summary["lower"] <= star_value(24, 6, 1 + ("two" in form)) <= summary["upper"]
    assert summary["error_bound"] < 1e-9


@pytest.mark.parametrize(
    ("more", "is_counted"),
    [
        ("", False),
        ("reward count(up) > 3", True),
        ("terminal count(up) == 0", True),
        ("action fix[i in 1..8] { next up[i] = true }", True),
        ("state calm: bool = true\nnext calm = count(up) > 3\nreward calm", True),
    ],
)
def test_objects_that_only_add_up_are_not_counted(more, is_counted, tune):
    tune(symmetry, least_work=0)
    lines = ["state up[1..8]: bool = true", "action wait", "reward count(up)", more]
    lines += ["for i in 1..8: next up[i] ~ bernoulli(if up[i] then 0.9 else 0.2)"]
    summary = planner.solve(planner.parse("\n".join(lines)), horizon=2).summary
    assert ("nodes_of" in summary.get("symmetry", {})) == is_counted


def test_a_discount_near_one_still_meets_the_tolerance():
    """A machine is up after t steps with the chance (1 + 0.8^t) / 2."""
    model = planner.parse("""
state up[1..20]: bool = true
for i in 1..20: next up[i] ~ bernoulli(if up[i] then 0.9 else 0.1)
action wait
reward count(up)
discount 0.999
""")
    summary = planner.solve(model, symmetry="on").summary
    assert summary["symmetry"]["states"] == 21
    assert summary["error_bound"] <= 1e-6
    assert summary["lower"] <= 10 / 0.001 + 10 / (1 - 0.999 * 0.8) <= summary["upper"]


def test_a_small_model_is_solved_as_it_is():
    assert "symmetry" not in star(4, symmetry="auto").summary
    assert "symmetry" not in star(20, symmetry="off", horizon=1).summary
    with pytest.raises(InputError, match="one of auto, on, off"):
        star(4, symmetry="yes")


@pytest.mark.parametrize("change", ["1e-30 * up[2]", "up[2] * (0.1 + 0.2 - 0.30000000000000001)"])
def test_a_change_below_rounding_breaks_the_symmetry(change):
    model = planner.parse(by_count(5) + f"reward {change}")
    assert planner.solve(model, symmetry="on").summary["symmetry"]["states"] == 2 * 2 * 5


def test_the_first_of_many_concurrent_actions_wins_a_tie(tmp_path):
    assert check_symmetric_model(3347, False, tmp_path / "solution")["actions"] > 64


def test_a_named_count_is_no_parent_of_the_objects(tune):
    tune(quotient, most_entries=300, when_forced=1)
    text = (
        by_count(5).replace("(1 + hub) / 2", "load / 5").replace("next hub ~", LOAD + "next hub ~")
    )
    found, plain = (planner.solve(planner.parse(text), symmetry=x) for x in ("on", "off"))
    assert found.summary["symmetry"]["nodes_of"] == "model"
    assert_same_solution(found, plain)


@pytest.mark.parametrize("limit", [{"most_values": 5}, {"most_entries": 36}])
def test_a_run_tells_of_objects_that_are_too_many_to_count(limit, tune):
    tune(symmetry, least_work=0)
    tune(quotient, hopeless_states=16, **limit)
    with pytest.warns(ModelWarning, match="5 interchangeable objects.* 6 ways.*--approx") as told:
        summary = star(5, symmetry="auto").summary
    assert ("--symmetry on" in str(told[0].message)) == ("most_entries" in limit)
    assert summary["lower"] <= star_value(5, 6) <= summary["upper"]


def test_nested_objects_are_counted_twice():
    model = planner.parse(CLUSTERS)
    found, plain = (planner.solve(model, symmetry=x) for x in ("on", "off"))
    assert found.summary["symmetry"]["states"] == math.comb(3 + 3, 3)
    for steps in (1, 2, 4):
        assert_same_solution(found, plain, steps)


@pytest.mark.parametrize(("topology", "orbits"), [("ring", 20), ("two_way_ring", 18)])
def test_a_ring_keeps_a_state_for_each_necklace(topology, orbits, tune):
    tune(symmetry, least_work=0)
    model = planner.load("sysadmin", n=7, topology=topology)
    found, plain = (
        planner.solve(model, horizon=3, backend="table", symmetry=x) for x in ("auto", "off")
    )
    assert (found.summary["symmetry"]["states"], found.summary["symmetry"]["actions"]) == (
        orbits,
        2,
    )
    for steps in (1, 2, 3):
        assert_same_solution(found, plain, steps)


def test_a_ring_saves_a_value_for_each_necklace_and_is_resumed(tmp_path, tune):
    tune(orbit_values, small=0)
    model, options = planner.load("sysadmin", n=7), {"horizon": 4, "backend": "table"}
    stopped = planner.solve(model, symmetry="on", observer=stopped_at(2), **options)
    planner.save_solution(stopped, tmp_path / "ring")
    resumed = planner.solve(model, resume=planner.load_solution(tmp_path / "ring"))
    assert resumed.summary["resumed_from"] == 2
    planner.save_solution(resumed, tmp_path / "ring")
    with np.load(tmp_path / "ring" / "diagrams.npz") as arrays:
        assert len(arrays["leaves"]) == 4 * 20 == 4 * len(arrays["representatives_0"])
        assert "representatives_1" not in arrays
    found, plain = planner.load_solution(tmp_path / "ring"), planner.solve(model, **options)
    for steps in range(1, 5):
        assert_same_solution(found, plain, steps)


def test_a_ring_takes_a_table_that_fits_only_by_orbits(monkeypatch, tune):
    """A plain table is forecast at 10 MB. The moves times the actions also overflow a byte."""
    tune(symmetry, least_work=0)
    model = planner.load("sysadmin", n=16)
    plain = planner.solve(model, horizon=4, backend="table", symmetry="off")
    monkeypatch.setattr(limits, "resident_bytes", lambda: 0)
    found = planner.solve(model, horizon=4, memory_limit="9M")
    assert (found.summary["status"], found.summary["backend"]) == ("solved", "table")
    assert_same_solution(found, plain)
    refused = planner.solve(model, horizon=4, backend="table", memory_limit="3M").summary
    assert "a table would need 0.00342 GB or more" in refused["backend_reason"]


def test_commands_work_on_a_solution_by_orbits(run, tmp_path, tune):
    tune(orbit_values, small=0)
    state = [f"up[{i}]={'false' if i in (2, 5) else 'true'}" for i in range(1, 7)]
    answers = []
    for name in ("on", "off"):
        printed = run("solve", "sysadmin", "--horizon", 4, "--symmetry", name, "--out", name).output
        assert ("for each orbit" in printed) == (name == "on")
        run("export", name, "--what", "policy", "-o", f"{name}.csv")
        answers.append(
            [run.json("query", name, *state, "--all-actions"), run.json("evaluate", name)]
        )
    (query, earned), (expected, best) = answers
    assert query["action"] == expected["action"] == "reboot[2]"  # which ties with reboot[5]
    assert query["action_values"] == pytest.approx(expected["action_values"], abs=1e-9)
    assert earned["value"] == pytest.approx(best["value"], abs=1e-9)
    assert (tmp_path / "on.csv").read_text() == (tmp_path / "off.csv").read_text()
    one = dict.fromkeys([f"up[{i}]" for i in range(1, 7)], True) | {"up[4]": False}
    found, plain = (planner.load_solution(tmp_path / name) for name in ("on", "off"))
    assert found.action(one) == "reboot[4]"
    assert found.value(one) == pytest.approx(plain.value(one), abs=1e-9)


def test_objects_that_are_not_counted_are_sorted(tune):
    """The 720 ways to exchange six machines are not listed. Their swaps lead to one representative."""
    tune(quotient, most_values=1)
    tune(orbit_values, small=0)
    found, plain = (star(6, symmetry=x, horizon=3) for x in ("on", "off"))
    assert found.summary["symmetry"]["states"] == found.summary["value_nodes"] == 2 * 7
    for steps in (1, 2, 3):
        assert_same_solution(found, plain, steps)
    for values in itertools.product([False, True], repeat=7):
        state = {v.name: x for v, x in zip(found.variables, values, strict=True)}
        assert found.action(state) == plain.action(state)
        assert found.value(state) == pytest.approx(plain.value(state), abs=1e-9)


def test_a_fault_is_told_in_the_users_names():
    text = "state n[1..3]: int[0, 2] = 0\nfor i in 1..3: next n[i] = n[i] + 1\naction go\nreward sum(n)"
    with pytest.raises(InputError, match=r"n\[\d\]"):
        planner.solve(planner.parse(text), horizon=5, symmetry="on")


def test_a_stopped_run_is_resumed(tmp_path):
    stopped = star(5, observer=stopped_at(3))
    assert stopped.summary["status"] == "interrupted"
    assert stopped.summary["lower"] <= star_value(5, 6) <= stopped.summary["upper"]
    planner.save_solution(stopped, tmp_path / "stopped")
    earlier = planner.load_solution(tmp_path / "stopped")
    resumed = planner.solve(planner.parse(by_count(5)), resume=earlier)
    assert resumed.summary["resumed_from"] == 3
    plain = star(5, symmetry="off")
    for steps in range(1, 7):
        assert_same_solution(resumed, plain, steps)


@pytest.mark.parametrize("policy", [None, "noop", "random", "reboot[2]"])
def test_policies_are_evaluated_as_without_symmetry(policy):
    found, plain = (planner.evaluate(star(4, symmetry=x), policy) for x in ("on", "off"))
    assert found.to_arrays()[0] == pytest.approx(plain.to_arrays()[0], abs=1e-9)
    assert ("symmetry" in found.summary) == (policy in (None, "noop"))


def test_commands_speak_of_the_users_variables(run, tmp_path, tune):
    tune(quotient, lifting_work=0)
    (tmp_path / "star.txt").write_text(by_count(4))
    assert "4 interchangeable objects" in run("solve", "star.txt", "--symmetry", "on").output
    state = ["hub=true", "up[1]=true", "up[2]=true", "up[3]=false", "up[4]=false"]
    assert run.json("query", "star.solution", *state)["action"] == "reboot[3]"
    simulated = run.json("simulate", "star.solution", "--episodes", 200)
    assert abs(simulated["mean"] - star_value(4, 40)) < 4 * simulated["stderr"]
    run("export", "star.solution", "--what", "policy", "-o", "policy.dot")
    assert "up[4]" in (tmp_path / "policy.dot").read_text()


@pytest.mark.parametrize("method", ["apricodd", "madcap", "factored"])
def test_an_approximation_takes_a_quotient(method, tmp_path):
    planner.save_solution(star(5, approx=0.1, approx_method=method), tmp_path / "rough")
    rough, exact = planner.load_solution(tmp_path / "rough"), star(5, symmetry="off")
    assert rough.summary["symmetry"]["states"] == 12
    values = exact.to_arrays()[0]
    assert abs(rough.to_arrays()[0] - values).max() <= rough.summary["error_bound"] + 1e-12
    earned = planner.evaluate(rough).to_arrays()[0]
    assert (values - earned).max() <= rough.summary["policy_loss_bound"] + 1e-9


@pytest.mark.parametrize(("before", "after"), [("on", "on"), ("on", "off"), ("off", "on")])
def test_a_first_guess_may_come_from_a_quotient(before, after):
    settings = {"horizon": math.inf, "discount": 0.5}
    guess, plain = star(4, symmetry=before, **settings), star(4, symmetry="off", **settings)
    found = star(4, symmetry=after, start_from=guess, **settings)
    assert found.to_arrays()[0] == pytest.approx(plain.to_arrays()[0], abs=2e-6)


def test_the_anytime_solver_takes_a_quotient(tmp_path):
    planner.save_solution(star(5, solver="anytime", gap=0.5), tmp_path / "learned")
    learned = planner.load_solution(tmp_path / "learned")
    assert learned.summary["symmetry"]["states"] == 12
    earned = planner.evaluate(learned).summary["value"]
    estimate = learned.summary["estimate"]
    assert abs(earned - estimate["mean"]) < 4 * estimate["stderr"]
    assert earned <= star_value(5, 6) + 1e-9 <= learned.summary["upper"] + 2e-9
    assert np.isin(learned.to_arrays()[1], range(7)).all()


@pytest.mark.parametrize("cached", [16, 2**13])
def test_a_table_keeps_only_the_classes_of_a_neighbours_values(cached, tune):
    tune(program, worth_coarse_axes=0)
    tune(schedule, cached=cached, candidates_cached=cached, least_slice=2, least_run=2)
    lines = ["state n[1..4]: int[0, 5] = 0", "action wait", "reward sum(n)", "for i in 1..4:"]
    lines += ["  let near = count(n[i % 4 + 1] > 2, n[(i + 2) % 4 + 1] > 2)"]
    lines += ["  next n[i] ~ binomial(5, 0.1 * i + 0.05 * n[i] + 0.15 * near)"]
    lines += ["action lift[i in 1..3] { next n[i] = min(5, n[i] + 2); reward -1 }"]
    model = planner.parse("\n".join(lines))
    table, add = (planner.solve(model, horizon=3, backend=x) for x in ("table", "add"))
    assert_same_solution(table, add)


def test_the_gym_agent_reboots_the_machine_that_is_down():
    pytest.importorskip("pyRDDLGym")
    from planner.gym import Agent

    agent = Agent(planner.solve(planner.parse(STARS["rddl"](4)), symmetry="on"))
    assert agent.sample_action({f"up___m{i}": i != 3 for i in range(5)}) == {"reboot___m3": True}


@pytest.mark.parametrize("feeder", ["true", "up[i % 4 + 1]"])
@pytest.mark.parametrize("horizon", [3, math.inf])
def test_dead_ends_and_faults_that_are_not_reached(feeder, horizon):
    """Machine 1 starts worn, so the reachable states are not symmetric. None reaches the fault."""
    model = planner.parse(f"""
state up[1..4]: bool = true
state worn[1..4]: bool
initial worn[1] and count(worn) == 1
for i in 1..4:
  next up[i] ~ bernoulli(if not up[i] then 0 else if worn[i] or not {feeder} then 0.5 else 1)
  next worn[i] = worn[i]
action fix[i in 1..4] {{ require not up[i]; next up[i] ~ bernoulli(0.5) }}
action wait
reward if count(up) < 2 then -inf else count(up) / count(worn)
discount 0.5
""")
    found, plain = (planner.solve(model, horizon=horizon, symmetry=x) for x in ("on", "off"))
    (values, actions), (expected, best) = found.to_arrays(), plain.to_arrays()
    is_reached = ~np.isnan(expected)
    assert "symmetry" in found.summary
    assert values[is_reached] == pytest.approx(expected[is_reached], abs=2e-6)
    assert (actions == best)[is_reached].all()
