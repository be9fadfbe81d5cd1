"""The bundled models mean what their comments say: each is written again here, in Python."""

import math
from itertools import product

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


def test_two_items_share_the_season_and_the_order():
    def sales(held, season):
        p = 0.7 if season == "busy" else 0.25
        return [(math.comb(4, d) * p**d * (1 - p) ** (4 - d), min(held, d)) for d in range(5)]

    def order(stock, season, other, first, second):
        cost = first + second + 2 * bool(first + second)
        held, seasons = (stock + first, other + second), ["quiet", "busy"]
        for (p, a), (q, b), then in product(
            sales(held[0], season), sales(held[1], season), seasons
        ):
            reward = 4 * (a + b) - cost - 0.4 * (sum(held) - a - b)
            yield p * q * (0.8 if then == season else 0.2), reward, (held[0] - a, then, held[1] - b)

    def moves(*state):
        firsts = {f"order[{n}]": list(order(*state, n, 0)) for n in range(3 - state[0])}
        return firsts | {
            f"order_other[2,{n}]": list(order(*state, 0, n)) for n in range(1, 3 - state[2])
        }

    domains = {"stock": range(3), "season": ["quiet", "busy"], "other[2]": range(3)}
    parameters = {"capacity": 2, "items": 2}
    assert_same("discrete_inventory", parameters, domains, moves, 0.95, {(0, "quiet", 0): 1})


def test_assembly_line():
    def station(now, wear, mending):
        outcomes = [(max(now - 1, 0), wear), (min(now + 1, 2), mending), (now, 1 - wear - mending)]
        return lambda _: outcomes

    def moves(first, second):
        usual = [station(first, 0.12, 0.02 + 5 / 75), station(second, 0.32 - 0.12 * first, 0.06)]
        reward = 0.375 * first + 0.5 * second
        choices = {
            "wait": (reward, usual),
            "service[1]": (reward - 0.2, [station(2, 0, 0), usual[1]]),
            "service[2]": (reward - 0.2, [usual[0], station(2, 0, 0)]),
        }
        return {
            name: [(p, r, tuple(v.values())) for p, v in joint(list(enumerate(draws)), {})]
            for name, (r, draws) in choices.items()
        }

    domains = {f"condition[{i}]": range(3) for i in (1, 2)}
    assert_same("assembly_line", {"n": 2}, domains, moves, 0.9, {(2, 2): 1})


def one_cure_in_each_step(reward, usual, names, cured, cost):
    cures = {
        name: independent(reward - cost, [*usual[:i], cured, *usual[i + 1 :]])
        for i, name in enumerate(names)
    }
    return {"wait": independent(reward, usual)} | cures


def test_river():
    def moves(*invaded):
        spared = [0.945 * 0.725 ** sum(invaded[1:]), 0.965, 0.93]
        usual = [[0.925, 0.875, 0.95][i] if invaded[i] else 1 - spared[i] for i in range(3)]
        reward = sum(0.5 + (i + 1) / 3 for i in range(3) if not invaded[i])
        return one_cure_in_each_step(reward, usual, ["clear[1]", "clear[2]", "clear[3]"], 0.1, 0.3)

    domains = {f"invaded[{i}]": [False, True] for i in (1, 2, 3)}
    assert_same("river", {"n": 3}, domains, moves, 0.9, {(False,) * 3: 1})


def test_orchard():
    trees, neighbours = ["1,1", "1,2", "2,1", "2,2"], [(1, 2), (0, 3), (0, 3), (1, 2)]
    alone, by_contact = [0.95, 0.982, 0.966, 0.954], [0.78, 0.9, 0.82, 0.8]

    def moves(*blighted):
        spared = [
            alone[i] * by_contact[i] ** sum(blighted[j] for j in neighbours[i]) for i in range(4)
        ]
        usual = [0.9 if blighted[i] else 1 - spared[i] for i in range(4)]
        reward = sum(0.5 + [9, 1, 0, 5][i] / 12 for i in range(4) if not blighted[i])
        return one_cure_in_each_step(reward, usual, [f"spray[{tree}]" for tree in trees], 0, 0.2)

    domains = {f"blighted[{tree}]": [False, True] for tree in trees}
    assert_same("orchard", {"rows": 2}, domains, moves, 0.9, {(False,) * 4: 1})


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
