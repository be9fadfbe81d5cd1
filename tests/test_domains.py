"""The bundled models mean what their comments say: each is written again here, in Python."""

import math

import pytest

import planner
from tests.oracles.brute_force import Explicit, all_states, joint
from tests.support import assert_keeps_its_bounds


def coin(p):
    return lambda _: [(True, p), (False, 1 - p)]


def assert_same(name, parameters, domains, moves, discount, initial):
    mdp = Explicit(list(domains), all_states(domains.values()), {}, discount, initial)
    mdp.moves = {state: moves(*state) for state in mdp.states}
    solution = planner.solve(planner.load(name, **parameters), horizon=6)
    assert_keeps_its_bounds(solution, mdp, 6)
    assert solution.summary["error_bound"] < 1e-9


def independent(reward, chances, *fixed):
    outcomes = joint(list(enumerate(map(coin, chances))), {})
    return [(p, reward, (*fixed, *values.values())) for p, values in outcomes]


@pytest.mark.parametrize(
    ("topology", "feeders"),
    [
        ("ring", [[3], [0], [1], [2]]),
        ("two_way_ring", [[3, 1], [0, 2], [1, 3], [2, 0]]),
        ("star", [[], [0], [0], [0]]),
    ],
)
def test_sysadmin(topology, feeders):
    def moves(*up):
        usual = [
            0.95 * 0.5 ** sum(not up[j] for j in feeders[i]) if up[i] else 0.05 for i in range(4)
        ]
        reboots = {f"reboot[{i + 1}]": [*usual[:i], 1, *usual[i + 1 :]] for i in range(4)}
        return {name: independent(sum(up), p) for name, p in ({"wait": usual} | reboots).items()}

    domains = {f"up[{i}]": [False, True] for i in range(1, 5)}
    assert_same("sysadmin", {"n": 4, "topology": topology}, domains, moves, 0.9, {(True,) * 4: 1})


def test_traffic():
    lights = ["main_green", "main_amber", "side_green", "side_amber"]

    def road(front, back, is_green, arrival):
        return [(0.2 if is_green else 1) if front else back, front if back else arrival]

    def moves(light, *cars):
        chances = road(*cars[:2], light == lights[0], 0.5) + road(
            *cars[2:], light == lights[2], 0.2
        )
        following = lights[(lights.index(light) + 1) % 4]
        choices = {"keep": following} if "amber" in light else {"keep": light, "switch": following}
        return {name: independent(4 - sum(cars), chances, then) for name, then in choices.items()}

    cells = {f"car[{name},{i}]": [False, True] for name in ("main", "side") for i in (1, 2)}
    initial = {("main_green", *[False] * 4): 1}
    assert_same("traffic", {"length": 2}, {"light": lights} | cells, moves, 0.9, initial)


def test_inventory():
    def order(stock, season, amount):
        p = 0.7 if season == "busy" else 0.25
        for demand, then in all_states([range(5), ["quiet", "busy"]]):
            chance = math.comb(4, demand) * p**demand * (1 - p) ** (4 - demand)
            left = max(0, stock + amount - demand)
            reward = 4 * (stock + amount - left) - amount - 2 * (amount > 0) - 0.4 * left
            yield chance * (0.8 if then == season else 0.2), reward, (left, then)

    def moves(stock, season):
        return {f"order[{n}]": list(order(stock, season, n)) for n in range(6 - stock)}

    domains = {"stock": range(6), "season": ["quiet", "busy"]}
    assert_same("discrete_inventory", {"capacity": 5}, domains, moves, 0.95, {(0, "quiet"): 1})


def test_the_coffee_robot_takes_the_umbrella_only_when_it_helps():
    solution = planner.solve(planner.load("coffee"))
    start = dict.fromkeys(["user_has_coffee", "robot_has_coffee", "umbrella"], False) | {
        "place": "office"
    }
    weather = [(True, False), (True, True), (False, False)]
    actions = [
        solution.action(start | {"raining": raining, "wet": wet}) for raining, wet in weather
    ]
    assert actions == ["take_umbrella", "walk", "walk"]
