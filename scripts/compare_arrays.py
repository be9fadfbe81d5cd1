"""Time `solve(from_arrays(...))` beside QuantEcon and modified policy iteration in scipy.

    python scripts/compare_arrays.py [PATTERN]     times, and the memory that a solve adds
    python scripts/compare_arrays.py --agree N     values on N random models

It needs `pip install quantecon`. Every method starts from its own layout of the arrays, and must
end within 1e-6 of the optimal values. A time is the least of three, after compilation.
"""

import ctypes
import re
import sys
import time
from pathlib import Path

import numpy as np
from quantecon.markov import DiscreteDP, random_discrete_dp
from scipy import sparse

import planner

DISCOUNT, TOLERANCE, STATES = 0.99, 1e-6, 200_000
rng = np.random.default_rng(0)


def matrix(targets, chances):
    size, width = targets.shape
    chances = np.broadcast_to(chances / chances.sum(-1, keepdims=True), targets.shape)
    parts = (
        chances.flatten(),
        targets.ravel().astype(np.int32),
        np.arange(size + 1, dtype=np.int32) * width,
    )
    result = sparse.csr_matrix(parts, (size, size))
    result.sum_duplicates()
    return result


def random(actions=5, width=5):
    shape = STATES, width
    P = [matrix(rng.integers(STATES, size=shape), rng.random(shape)) for _ in range(actions)]
    return P, rng.random((STATES, actions))


def banded(actions=5):
    targets = np.clip(np.arange(STATES)[:, None] + np.arange(-3, 4), 0, STATES - 1)
    P = [matrix(targets, rng.random(targets.shape)) for _ in range(actions)]
    return P, rng.random((STATES, actions))


def queue():
    """Faster service costs more, and so does a longer queue."""
    targets = np.clip(np.arange(STATES)[:, None] + np.arange(-1, 2), 0, STATES - 1)
    rates = np.array([0.2, 0.3, 0.4, 0.5])
    P = [matrix(targets, np.array([rate, 0.65 - rate, 0.35])) for rate in rates]
    return P, -np.sqrt(np.arange(STATES))[:, None] / 10 - 3 * rates**2


def grid(has_goal=False):
    """Moves slip sideways. Rewards are random, or else each step costs 1 until a corner."""
    width, height = 500, STATES // 500
    y, x = np.divmod(np.arange(STATES), width)
    moves = [(0, 1), (1, 0), (0, -1), (-1, 0)]
    targets = np.column_stack(
        [np.clip(y + dy, 0, height - 1) * width + np.clip(x + dx, 0, width - 1) for dy, dx in moves]
    )
    R = rng.random((STATES, 4))
    if has_goal:
        R, targets[0] = -np.ones((STATES, 4)) * (np.arange(STATES) > 0)[:, None], 0
    return [matrix(targets[:, [a, a - 1, a - 3]], np.array([8.0, 1, 1])) for a in range(4)], R


def dense(states, actions):
    P = rng.random((actions, states, states))
    P /= P.sum(-1, keepdims=True)
    return P, rng.random((states, actions))


MODELS = {
    "random": random,
    "banded": banded,
    "queue": queue,
    "grid": grid,
    "grid with a goal": lambda: grid(True),
    "dense 50": lambda: dense(50, 5),
    "dense 2000 by 2": lambda: dense(2000, 2),
    "dense 2000 by 10": lambda: dense(2000, 10),
}


def in_scipy(stacked, R):
    size, values = len(R), np.zeros(len(R))
    while True:
        q = R.T + DISCOUNT * (stacked @ values).reshape(-1, size)
        actions = q.argmax(0)
        change = (better := q[actions, np.arange(size)]) - values
        if np.ptp(change) < 2 * TOLERANCE * (1 - DISCOUNT) / DISCOUNT:
            return better + (change.min() + change.max()) / 2 * DISCOUNT / (1 - DISCOUNT)
        chain = DISCOUNT * stacked[actions * size + np.arange(size)]
        rewards = R[np.arange(size), actions]
        values = better
        for _ in range(20):
            values = rewards + chain @ values


def timed(run, repeats=3):
    """The least wall time, the least CPU time, and the result."""
    times = []
    for _ in range(repeats):
        wall, cpu = time.perf_counter(), time.process_time()
        result = run()
        times.append((time.perf_counter() - wall, time.process_time() - cpu))
        if times[-1][0] > 3:
            break
    return *np.min(times, axis=0), result


def added_memory(run):
    """The most bytes that the process holds during the run, beyond those at its start."""

    def kilobytes(key):
        return int(Path("/proc/self/status").read_text().partition(key)[2].split()[0])

    ctypes.CDLL(None).malloc_trim(0)
    Path("/proc/self/clear_refs").write_text("5")
    before = kilobytes("VmRSS:")
    run()
    return 1024 * (kilobytes("VmHWM:") - before)


def compare(name, P, R):
    size, count = R.shape
    if is_sparse := isinstance(P, list):
        stacked, (states, actions) = sparse.vstack(P, "csr"), np.divmod(np.arange(R.size), count)
        theirs = R.ravel(), stacked[actions * size + states], DISCOUNT, states, actions
        held = sum(m.data.nbytes + m.indices.nbytes + m.indptr.nbytes for m in P)
    else:
        theirs, held = (R, P.swapaxes(0, 1).copy(), DISCOUNT), P.nbytes

    def ours():
        return planner.solve(planner.from_arrays(P, R, DISCOUNT)).to_arrays()[0]

    def quantecon(method):  # its values are within half of epsilon
        return lambda: DiscreteDP(*theirs).solve(method, epsilon=2 * TOLERANCE, max_iter=10**4).v

    methods = {"planner": ours, "QuantEcon mpi": quantecon("mpi")}
    if name != "random" and "grid" not in name:  # whose sparse factors fill in
        methods["QuantEcon pi"] = quantecon("pi")
    if is_sparse:
        methods["scipy mpi"] = lambda: in_scipy(stacked, R)
    rows = {label: timed(run) for label, run in methods.items()}
    print(f"{name}: a solve adds {added_memory(ours) / (held + R.nbytes):.1f} times the input")
    for label, (wall, cpu, values) in rows.items():
        assert abs(values - rows["planner"][2]).max() <= 2 * TOLERANCE, label
        ratios = f"{wall / rows['planner'][0]:5.1f} x wall, {cpu / rows['planner'][1]:5.1f} x CPU"
        print(
            f"  {label:14} {1000 * wall:8.1f} ms wall {1000 * cpu:8.1f} ms CPU  {ratios}",
            flush=True,
        )


def agree(count):
    worst = 0.0
    for seed in range(count):
        size, actions = (int(x) for x in rng.integers(1, [80, 8]))
        options = {"k": int(rng.integers(1, size + 1)), "scale": 10.0 ** rng.integers(-2, 4)}
        options |= {"sparse": seed % 3 == 0, "sa_pair": seed % 3 < 2, "random_state": seed}
        ddp = random_discrete_dp(size, actions, rng.choice([0, 0.5, 0.9, 0.99, 0.999]), **options)
        layout = {"s_indices": ddp.s_indices, "a_indices": ddp.a_indices, "layout": "state-first"}
        solution = planner.solve(planner.from_arrays(ddp.Q, ddp.R, ddp.beta, **layout))
        expected, found = ddp.solve("pi").v, solution.to_arrays()[0]
        scale = max(1, abs(expected).max())
        assert abs(found - expected).max() <= solution.summary["error_bound"] + 1e-12 * scale, seed
        worst = max(worst, abs(found - expected).max() / scale)
    print(
        f"{count} models agree within their bounds; the largest relative difference is {worst:.1e}"
    )


if __name__ == "__main__":
    if sys.argv[1:2] == ["--agree"]:
        agree(int(sys.argv[2]))
    else:
        for kind in ({}, {"sparse": True, "sa_pair": True}):
            for method in ("pi", "mpi"):
                random_discrete_dp(5, 2, 0.9, **kind).solve(method)
        for title, make in MODELS.items():
            if re.search(sys.argv[1] if sys.argv[1:] else "", title):
                compare(title, *make())
