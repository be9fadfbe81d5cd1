"""Models as environments of Gymnasium."""

import numpy as np
import pytest

import planner

pytest.importorskip("gymnasium")


@pytest.mark.filterwarnings("ignore:.*WARN")  # advice to scale the spaces
@pytest.mark.parametrize(
    "name", ["machine", "coffee", "tiger", "inventory", "rover", "robust_reservoir"]
)
def test_gymnasium_accepts_the_environment(name):
    from gymnasium.utils.env_checker import check_env

    env = planner.to_gym(planner.load(name), horizon=4)
    check_env(env)
    env.action_space.seed(0)
    env.reset(seed=0)
    for _ in range(4):
        seen, _, has_ended, is_cut, _ = env.step(env.action_space.sample())
        assert seen in env.observation_space
    assert has_ended or is_cut


def test_the_optimal_policy_earns_the_optimal_value():
    model = planner.load("sysadmin", n=2)
    solution, env = planner.solve(model, horizon=3, discount=1), planner.to_gym(model, 3)
    policies, totals = [solution.to_arrays(k)[1] for k in (3, 2, 1)], np.zeros(400)
    for episode in range(len(totals)):
        seen, _ = env.reset(seed=episode)
        for policy in policies:
            seen, reward, *_ = env.step(policy[tuple(seen)])
            totals[episode] += reward
    assert abs(totals.mean() - solution.summary["value"]) < 4 * totals.std() / 20


def test_an_illegal_action_is_replaced_and_a_terminal_state_ends():
    env = planner.to_gym(
        planner.parse("""
            state x: 5..7 = 5
            action jump { require x == 6; next x = 7; cost 1 }
            action walk { next x = min(x + 1, 7); cost 3 }
            terminal x == 7
        """)
    )
    seen, info = env.reset(seed=0)
    assert (seen, info["action_mask"].tolist()) == (0, [0, 1])
    *outcome, info = env.step(0)
    assert (outcome, info["is_replaced"], env.state) == ([1, -3, False, False], True, {"x": 6})
    assert env.step(0)[:4] == (2, -1, True, False)
    assert env.reset(options={"state": {"x": 6}})[0] == 1
    with pytest.raises(planner.InputError, match="below 2"):
        env.step(2)
