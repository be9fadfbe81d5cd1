"""Episodes in the kernel, against exact values and against episodes that evaluate the model's expressions."""

import itertools
import math

import pytest

import planner
from planner.simulation import flat
from tests.oracles.random_local import random_local_model
from tests.support import solve


@pytest.fixture(autouse=True)
def always(tune):
    tune(flat, least_steps=0, steps_for_an_action=0, work_for_a_step=math.inf)


@pytest.mark.parametrize("seed", range(8))
def test_the_mean_agrees_with_enumeration(seed):
    for mdp in map(random_local_model, itertools.count(50 * seed)):
        optimum = -math.inf if mdp.initial is None else mdp.initial @ mdp.values(4)[-1]
        if optimum > -math.inf and flat.flat_model(solution := solve(mdp.text, horizon=4), 1):
            break
    outcome = planner.simulate(solution, episodes=40_000)
    assert abs(outcome.mean - optimum) <= 4.5 * outcome.stderr + 1e-9


WALK = """state place: {home, road, shop} = home
state bags: int[2, 9] = 2
action walk { next place = if place == home then road else shop; next bags = min(9, bags + 2); cost bags }
action stay { cost 9 }
terminal place == shop
"""


@pytest.mark.parametrize("horizon", [1, 5, math.inf])
def test_the_trace_and_the_ends_are_those_of_the_expressions(tune, horizon):
    solution = solve(WALK, horizon=horizon)
    assert flat.flat_model(solution, 1)
    options = {"episodes": 3, "steps": 1 if horizon == math.inf else None}
    in_kernel = planner.simulate(solution, **options)
    tune(flat, least_steps=math.inf)
    assert in_kernel == planner.simulate(solution, **options)
    assert in_kernel.trace[0].state == {"place": "home", "bags": 2}


def test_a_rule_earns_its_exact_value():
    solution = planner.solve(planner.load("sysadmin", n=3), horizon=6)
    rule = "if up[1] then reboot[2] else reboot[1]"
    outcome = planner.simulate(solution, rule=rule, episodes=20_000)
    exact = planner.evaluate(solution, rule=rule).summary["value"]
    assert abs(outcome.mean - exact) <= 4.5 * outcome.stderr


def test_a_reward_that_is_drawn_keeps_its_spread():
    text = (
        "state on: bool = true\nlet win ~ bernoulli(0.5)\naction bet { reward 2 * win }\nhorizon 1"
    )
    assert planner.simulate(solve(text), episodes=10_000).stderr == pytest.approx(0.01, rel=0.01)
