"""A model of any size, with its arrays and its solution: a workshop that makes parts and then
assembles them. Its states are pairs of integers."""

import math
from functools import cache
from typing import NamedTuple

import numpy as np
from scipy import sparse

import planner
from cases import chooser, written

DISCOUNT = 0.9
TEXT = """
param most = 9
param price = 9
param weight = 3
state orders: int[0, most] = 0
state parts: int[0, most] = 0
let arrived ~ categorical(0: 0.5, 1: 0.3, 2: 0.2)
next orders = min(orders + arrived, most)
action rest
action make { next parts = min(parts + 2, most)  reward -1 }
action assemble {
  let done = min(orders, parts, 2)
  next orders = min(orders - done + arrived, most)
  next parts = parts - done
  reward price * done
}
reward -(orders * orders + weight * parts * parts + orders * parts) / most
discount 0.9
"""
ACTIONS = np.array(["rest", "make", "assemble"], object)


@cache
def weight():
    """What parts cost to keep, as against orders. It changes all values, and the policy."""
    return chooser(0).randrange(16, 33) / 8


def file():
    return written("workshop.txt", TEXT.replace("weight = 3", f"weight = {weight()}"))


def side_of(states):
    return round(math.sqrt(states))


def step(orders, parts, actions, arrived, most, price=9):
    """The next states and the rewards, for arrays."""
    done = np.minimum(np.minimum(orders, parts), 2) * (actions == 2)
    held = (orders * orders + weight() * parts * parts + orders * parts) / most
    made = np.minimum(parts + 2 * (actions == 1), most)
    return (
        np.minimum(orders - done + arrived, most),
        made - done,
        price * done - (actions == 1) - held,
    )


def arrays(side, price=9):
    """The matrices of all actions, one below the other, and the rewards by action and state."""
    actions, orders, parts, arrived = np.indices((3, side, side, 3)).reshape(4, -1)
    orders, parts, rewards = step(orders, parts, actions, arrived, side - 1, price)
    chances, starts = np.array([0.5, 0.3, 0.2])[arrived], np.arange(0, len(orders) + 1, 3)
    matrix = sparse.csr_array((chances, orders * side + parts, starts), (3 * side**2, side**2))
    return matrix, rewards[::3].reshape(3, -1)


def iterate(backup, values, tolerance=1e-6):
    while True:
        values, before = backup(values), values
        if np.ptp(values - before) * DISCOUNT / (1 - DISCOUNT) < tolerance:
            return values + np.mean(values - before) * DISCOUNT / (1 - DISCOUNT)


def action_values(matrix, rewards, values):
    return rewards + DISCOUNT * (matrix @ values).reshape(rewards.shape)


def value_iteration(matrix, rewards, start=None):
    start = np.zeros(rewards.shape[1]) if start is None else start
    values = iterate(lambda v: action_values(matrix, rewards, v).max(axis=0), start)
    return values, action_values(matrix, rewards, values).argmax(axis=0)


def chain(side, policy):
    matrix, rewards = arrays(side)
    rows = policy.ravel() * side**2 + np.arange(side**2)
    return matrix[rows], rewards.ravel()[rows]


def evaluate(side, policy):
    matrix, rewards = chain(side, policy)
    return iterate(lambda v: rewards + DISCOUNT * (matrix @ v), np.zeros(side**2))


class Solved(NamedTuple):
    side: int
    folder: str
    solution: "planner.Solution"
    values: np.ndarray
    policy: np.ndarray

    def load(self):
        """What a baseline reads in place of the folder."""
        with np.load(f"{self.folder}.npz") as archive:
            return archive["values"], archive["policy"]


@cache
def solved(states):
    side, folder = side_of(states), f"workshop-{states}.solution"
    model = planner.load(file(), most=side - 1)
    planner.save_solution(solution := planner.solve(model, all_states=True), folder)
    values, policy = solution.to_arrays()
    assert np.allclose(value_iteration(*arrays(side))[0], values.ravel(), atol=1e-4)
    np.savez(f"{folder}.npz", values=values, policy=policy)
    return Solved(side, folder, solution, values, policy)
