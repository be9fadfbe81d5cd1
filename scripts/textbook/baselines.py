"""Plain numpy and scipy for six more textbook models, with the structure that a person would use.

Each function gives the value of the initial state. To time them beside the planner:

python ../shared/textbook/compare.py --folder scripts/textbook
"""

import numpy as np
import scipy.sparse as sp
from scipy.sparse.linalg import spsolve


def value_iteration(backup, value, discount):
    """With MacQueen's bounds, to 1e-6."""
    ahead = discount / (1 - discount)
    while True:
        new = backup(value)
        change, value = new - value, new
        if np.ptp(change) * ahead < 1e-6:
            return value + change.mean() * ahead


def tandem(N):
    first, second = np.indices((N + 1, N + 1)).reshape(2, -1)
    rows, size = np.arange(len(first)), len(first)

    def to(chance, a, b):
        return sp.csr_matrix((np.full(size, chance), (rows, a * (N + 1) + b)), (size, size))

    arrival, moves = to(0.3, np.minimum(first + 1, N), second), (first > 0) & (second < N)
    one = arrival + to(0.7, first - moves, second + moves)
    two = arrival + to(0.7, first, np.maximum(second - 1, 0))
    reward, policy = -3.0 * first - 2 * second, (second > 0) * 1.0
    while True:
        chosen = sp.diags(1 - policy) @ one + sp.diags(policy) @ two
        value = spsolve((sp.eye(size) - 0.999 * chosen).tocsc(), reward)
        gain = two @ value - one @ value
        better = np.where(abs(gain) < 1e-7, policy, gain > 0)
        if (better == policy).all():
            return value[0]
        policy = better


def pricing(seats, prices):
    price = np.arange(1, prices + 1)[:, None]
    chance, value = 0.9 * np.exp(-3 * price / prices), np.zeros(seats + 1)
    for _ in range(2000):
        value[1:] += (chance * (price - np.diff(value))).max(0)
    return value[seats]


def job_search(W, benefit):
    pay = np.sqrt(np.arange(1, W + 1))

    def backup(value):
        idle = value[0].mean()
        work = pay + 0.999 * (0.99 * value[1] + 0.01 * idle)
        return np.array([np.maximum(work, np.sqrt(benefit) + 0.999 * idle), work])

    return value_iteration(backup, np.zeros((2, W)), 0.999)[0, 0]


def savings(A):
    income, assets, kept = np.ogrid[1:6, : A + 1, : A + 1]
    hundredths = 103 * assets + 800 * income - 100 * kept
    utility = np.where(hundredths > 0, np.log(np.maximum(hundredths, 1) / 100), -np.inf)
    moves = 0.8 * np.eye(5) + 0.1 * (np.eye(5, k=1) + np.eye(5, k=-1) + np.diag([1, 0, 0, 0, 1]))

    def backup(value):
        return (utility + 0.96 * (moves @ value)[:, None, :]).max(2)

    return value_iteration(backup, np.zeros((5, A + 1)), 0.96)[2, 0]


def fishery(K):
    stock, season = np.arange(K + 1), np.arange(70, 131)
    grown = np.minimum(K, 2 * stock[:, None] * K * season // (100 * (K + stock[:, None])))

    def backup(value):
        after = 0.97 * value[grown].mean(1)
        return np.maximum(after, np.maximum.accumulate(after - 3 * stock) + 3 * stock - K / 10)

    return value_iteration(backup, np.zeros(K + 1), 0.97)[K // 2]


def knapsack(n, C):
    room, value = np.arange(C + 1), np.zeros(C + 1)
    for item in reversed(range(n)):
        sizes, worth = 5 + 7 * item % 31 + np.arange(16), 10 + 13 * item % 47
        taken = sum(worth * (size <= room) + value[np.maximum(room - size, 0)] for size in sizes)
        value = np.maximum(value, taken / 16)
    return value[C]


FINITE = [
    (tandem, {"N": 150}, ""),
    (pricing, {"seats": 500, "prices": 200}, "--horizon 2000"),
    (job_search, {"W": 5000, "benefit": 1000}, ""),
    (savings, {"A": 600}, ""),
    (fishery, {"K": 3000}, ""),
    (knapsack, {"n": 300, "C": 3000}, ""),
]
