"""Values and the agent, against real pyRDDLGym environments."""

import math

import pytest

import planner
from planner.runtime.errors import InputError
from tests.formats.test_rddl_numbers import ENDINGS, RANGES, problem, solved
from tests.support import read

pytest.importorskip("pyRDDLGym")

from planner.gym import Agent
from tests.oracles.random_rddl import environment, random_problem, searched_value

PICK = "pick : {action-fluent, grade, default = @low};"
SEEN = "s|pick : {action-fluent, grade, default = @mid};|o : {observ-fluent, "
NEXT = "if (s == @low) then @high else @low"
ANY_LEVEL = "Discrete(grade, @low : 0.5, @mid : 0.0, @high : 0.5)"
KINDS = {
    "enums": (problem(f"s|{PICK}", f"s' = {NEXT};", "pick == s"), 3),
    "enums that are numbers": (problem(f"s|{PICK}", f"s' = {NEXT};", "pick == s").replace("@low", "@2").replace("@high", "@0"), 3),
    "an array of enums": (
        problem(
            "t(shop) : {state-fluent, grade, default = @low};|set(shop) : {action-fluent, grade, default = @low};",
            "t'(?p) = if (t(?p) == @low) then @high else @mid;", "sum_{?p : shop} [set(?p) == t(?p)]", first="t(north) = @high;",
        ), 6),
    "a matrix": (
        problem(
            "m(shop, grade) : {state-fluent, bool, default = false};|hit(shop, grade) : {action-fluent, bool, default = false};",
            "m'(?p, ?l) = m(?p, ?l) ^ ~hit(?p, ?l);", "sum_{?p : shop, ?l : grade} [hit(?p, ?l) * (2 * m(?p, ?l) - 1)]",
            first="m(south, @high); m(north, @low); m(north, @mid);",
        ), 3),
    "objects": (
        problem(
            "at : {state-fluent, shop};|OTHER(shop) : {non-fluent, shop};|P(shop) : {non-fluent, int, default = 0};|go",
            "at' = if (go) then OTHER(at) else at;", "P(at)", first="at = south;",
            facts="OTHER(south) = north; OTHER(north) = south; P(north) = 2;",
        ), 4),
    "negative integers": (problem("x|n", "x' = x + n;", "-x", needs="n >= -2; n <= 1;"), 6),
    "reals": (problem("y|u", "y' = y + u;", "-abs[y - 2]", needs="u >= -1; u <= 1.5;"), -2.5),
    "an array of reals": (
        problem(
            "w(shop) : {state-fluent, real, default = 0.0};|v(shop) : {action-fluent, real, default = 0.0};",
            "w'(?p) = w(?p) + v(?p);", "-(sum_{?p : shop} abs[w(?p)])", needs="forall_{?p : shop} [v(?p) >= -1 ^ v(?p) <= 1];",
            first="w(south) = 1.5; w(north) = -0.5;", horizon=2,
        ).replace("abs[w(?p)]", "abs[w'(?p)]"), -0.5),
    "an observed enum": (problem(f"{SEEN}grade}};", f"s' = {ANY_LEVEL}; o = s';", "pick == s"), 3),
    "an observed integer": (problem(f"{SEEN}int}};", f"s' = {ANY_LEVEL}; o = -3 * (s' == @low);", "pick == s"), 3),
    "an observed real": (problem(f"{SEEN}real}};", f"s' = {ANY_LEVEL}; o = 2 * (s' == @low) + Uniform(0, 1);", "pick == s"), 3),
    "an observed array": (
        problem(f"s|{PICK}|o(grade) : {{observ-fluent, bool}};", f"s' = {ANY_LEVEL}; o(?l) = s' == ?l;", "pick == s"), 3),
}  # fmt: skip
CERTAIN = {
    name: case[:2]
    for name, case in (KINDS | ENDINGS | RANGES).items()
    if "Binomial" not in case[0] and name not in ("by chance", "a long count", "prices")
}


@pytest.mark.parametrize("is_vectorized", [False, True])
@pytest.mark.parametrize("name", CERTAIN)
def test_the_agent_earns_the_value_in_every_episode(name, is_vectorized):
    text, value = CERTAIN[name]
    env = environment(text, vectorized=is_vectorized, enforce_action_constraints=True)
    returns = Agent(solved(text)).evaluate(env, episodes=4, seed=0)
    assert (returns["min"], returns["max"]) == pytest.approx((value, value))


@pytest.mark.parametrize("is_vectorized", [False, True])
@pytest.mark.parametrize("name", ["an array of enums", "a matrix", "objects", "two integers"])
def test_the_agent_follows_a_sum_of_local_terms(name, is_vectorized, tmp_path):
    text, value = CERTAIN[name]
    planner.save_solution(solved(text, approx=0.001, approx_method="factored"), tmp_path / "s")
    env = environment(text, vectorized=is_vectorized, enforce_action_constraints=True)
    returns = Agent(planner.load_solution(tmp_path / "s")).evaluate(env, episodes=2, seed=0)
    assert (returns["min"], returns["max"]) == pytest.approx((value, value))


def test_objects_may_come_as_their_positions():
    text, value = KINDS["an array of enums"]
    env = environment(text, vectorized=True, backend_kwargs={"objects_as_strings": False})
    assert Agent(solved(text)).evaluate(env)["mean"] == value


def test_a_policy_of_states_cannot_act_on_observations():
    text, _ = KINDS["an observed enum"]
    with pytest.raises(InputError, match="without --fully-observable"):
        Agent(solved(text, fully_observable=True)).evaluate(environment(text))


@pytest.mark.parametrize("seed", [*range(20), *range(21, 30)])  # 20 takes the search seconds
def test_random_integer_problems_agree_with_a_search_of_the_simulator(seed):
    text = random_problem(seed)
    assert planner.solve(read(text)).summary["value"] == pytest.approx(searched_value(text))


def test_the_agent_earns_the_lower_bound_of_a_grid(tmp_path):
    text = problem("y|u", "y' = y + u;", "sin[y']", needs="u >= -1; u <= 1;")
    planner.save_solution(solved(text, approx=0.01), tmp_path / "s")
    solution = planner.load_solution(tmp_path / "s")
    env = environment(text, enforce_action_constraints=True)
    earned = Agent(solution).evaluate(env, episodes=1, seed=0)["mean"]
    assert solution.summary["backend"] == "grid"
    assert solution.summary["lower"] <= earned <= 2 + math.sin(1) <= solution.summary["upper"]
