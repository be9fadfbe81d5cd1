"""Time `planner solve` under the total and the average reward, beside hand-written numpy and scipy.

python scripts/long_run_baselines.py [PATTERN]

Our time is `seconds.read` plus `seconds.solve`, and a baseline's leaves out its imports. Each gets
50 ms on top, as nobody notices less. The ratio, of the best of three runs, is the baseline's time over ours.
"""

import json
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import scipy.sparse as sp
from scipy.sparse.linalg import spsolve
from scipy.stats import poisson

UNNOTICED = 0.05
REPEATS = 3

QUEUE = """param room = 50
state jobs: int[0, room] = 0
let arrives ~ bernoulli(0.48)
action admit { require jobs < room; next jobs = if arrives then jobs + 1 else max(jobs - 1, 0); reward 20000 * arrives }
action reject { next jobs = if arrives then jobs else max(jobs - 1, 0) }
reward -jobs
horizon average"""

ENGINE = """param bins = 90
state miles: int[0, bins - 1] = 0
let more ~ categorical(0: 0.3919, 1: 0.5953, 2: 0.0128)
action keep { next miles = min(miles + more, bins - 1); cost 2.293e-7 * miles }
action replace { next miles = more; cost 10.075 }
horizon average"""


def chances_of(mean):
    return poisson.pmf(np.arange(int(poisson.isf(1e-12, mean)) + 1), mean)


def relative_value_iteration(backup, value):
    while True:
        change = backup(value) - value
        if np.nanmax(change) - np.nanmin(change) < 1e-6:
            return float(np.nanmean(change))
        value = value + 0.9 * (change - change.flat[0])


def moves(size, *branches):
    rows = np.arange(size)
    parts = [
        sp.csr_matrix((np.full(size, p), (rows, to + 0 * rows)), (size, size)) for p, to in branches
    ]
    return sum(parts)


def policy_iteration(matrices, rewards, is_average):
    """Under the average, the gain takes the place of the initial state's relative value."""
    size = len(rewards[0])
    policy, rows = np.argmax(rewards, 0), np.arange(size)
    while True:
        chosen = sum(sp.diags((policy == a) * 1.0) @ matrix for a, matrix in enumerate(matrices))
        system = (sp.eye(size) - chosen).tocsc()
        if is_average:
            system = sp.hstack([np.ones((size, 1)), system[:, 1:]]).tocsc()
        value = spsolve(system, np.array(rewards)[policy, rows])
        first, value[0] = value[0], 0 if is_average else value[0]
        q = np.array([r + m @ value for r, m in zip(rewards, matrices, strict=True)])
        if not (is_better := q.max(0) > q[policy, rows] + 1e-9).any():
            return first
        policy = np.where(is_better, q.argmax(0), policy)


def gambler(target):
    capital, stake = np.arange(target + 1)[:, None], np.arange(1, target // 2 + 1)
    legal = stake <= np.minimum(capital, target - capital)
    up, down = np.where(legal, capital + stake, 0), np.where(legal, capital - stake, 0)
    value = np.zeros(target + 1)
    while True:
        value[target] = 1
        value, old = (0.4 * value[up] + 0.6 * value[down]).max(1), value
        if np.abs(value - old)[:-1].max() < 1e-9:
            return value[target // 2]


def grid_world(width, height, each_step):
    x, y = np.indices((width, height))
    steps = []
    for dx, dy in [(0, 1), (1, 0), (0, -1), (-1, 0)]:
        to_x, to_y = np.clip(x + dx, 0, width - 1), np.clip(y + dy, 0, height - 1)
        is_free = (to_x != 1) | (to_y != 1)
        steps.append((np.where(is_free, to_x, x), np.where(is_free, to_y, y)))
    value = 0.0 * x
    while True:
        ahead = [value[step] for step in steps]
        each = [0.8 * ahead[i] + 0.1 * ahead[i - 1] + 0.1 * ahead[(i + 1) % 4] for i in range(4)]
        value, old = each_step + np.max(each, 0), value
        value[-1, -1], value[-1, -2] = 1, -1
        if np.abs(value - old).max() < 1e-9:
            return value[0, 0]


def reorder(mean, fixed, least, most):
    chances = chances_of(mean)
    left = np.arange(least, most + 1)[:, None] - np.arange(len(chances))
    cost = (np.maximum(left, 0) + 9 * np.maximum(-left, 0)) @ chances
    to = np.maximum(left, least) - least

    def backup(value):
        after = cost + value[to] @ chances
        return np.minimum(after, fixed + np.minimum.accumulate(after[::-1])[::-1])

    return relative_value_iteration(backup, 0 * cost)


def lost_sales(lead, most, largest):
    chances, stock = chances_of(5), np.arange(most + 1)
    left = stock[:, None] - np.arange(len(chances))
    cost = (np.maximum(left, 0) + 4 * np.maximum(-left, 0)) @ chances
    sell = np.zeros((most + 1, most + 1))
    for x in stock:
        np.add.at(sell[x], np.maximum(left[x], 0), chances)
    excess = np.where(
        sum(np.ogrid[(slice(most + 1),) + (slice(largest + 1),) * lead]) > most, np.inf, 0
    )
    arrive = np.minimum(stock[:, None] + np.arange(largest + 1), most)
    cost = np.where(excess[..., 0] == 0, cost.reshape((-1,) + (1,) * (lead - 1)), np.nan)

    def backup(value):
        return cost + (np.tensordot(sell, np.nan_to_num(value)[arrive], 1) + excess).min(-1)

    return relative_value_iteration(backup, 0 * cost)


def car_rental(room, most_moved, requests, returns):
    def site(asked, returned):
        out, back, matrix = chances_of(asked), chances_of(returned), np.zeros((room + 1, room + 1))
        for n in range(room + 1):
            after = np.maximum(n - np.arange(len(out)), 0)[:, None] + np.arange(len(back))
            np.add.at(matrix[n], np.minimum(room, after), np.outer(out, back))
        return matrix, 10 * np.minimum(np.arange(room + 1)[:, None], np.arange(len(out))) @ out

    (pa, ra), (pb, rb) = map(site, requests, returns)
    a, b = np.indices((room + 1, room + 1))
    shifts = [
        (
            np.clip(a - m, 0, room),
            np.clip(b + m, 0, room),
            np.where((m <= a) & (-m <= b), -2 * abs(m), -np.inf),
        )
        for m in range(-most_moved, most_moved + 1)
    ]

    def backup(value):
        after = ra[:, None] + rb + pa @ value @ pb.T
        return np.max([after[i, j] + cost for i, j, cost in shifts], 0)

    return relative_value_iteration(backup, 0.0 * a)


def queue(room):
    jobs = np.arange(room + 1)
    served = 0.52, np.maximum(jobs - 1, 0)
    matrices = [moves(room + 1, (0.48, to), served) for to in (np.minimum(jobs + 1, room), jobs)]
    return policy_iteration(matrices, [np.where(jobs < room, 9600, -1e9) - jobs, -1.0 * jobs], True)


def engine(bins):
    miles, chances = np.arange(bins), list(enumerate([0.3919, 0.5953, 0.0128]))
    keep = moves(bins, *[(p, np.minimum(miles + j, bins - 1)) for j, p in chances])
    replace = moves(bins, *[(p, j) for j, p in chances])
    return -policy_iteration([keep, replace], [-2.293e-7 * miles, -10.075 + 0 * miles], True)


CASES = [
    (gambler, None, "inf", {"target": 1000}),
    (grid_world, None, "inf", {"width": 100, "height": 100, "each_step": -0.004}),
    (reorder, None, "average", {"mean": 100, "fixed": 640, "least": -200, "most": 800}),
    (lost_sales, None, "average", {"lead": 5, "most": 36, "largest": 10}),
    (
        car_rental,
        None,
        "average",
        {"room": 60, "most_moved": 15, "requests": [9, 12], "returns": [9, 6]},
    ),
    (queue, QUEUE, "average", {"room": 5000}),
    (engine, ENGINE, "average", {"bins": 9000}),
]


def timed(baseline, text, horizon, parameters):
    """The seconds of the baseline and of the planner, after a check that they agree."""
    started = time.perf_counter()
    expected = baseline(**parameters)
    theirs = time.perf_counter() - started
    with tempfile.TemporaryDirectory() as folder:
        if text:
            Path(folder, baseline.__name__).write_text(text)
        command = ["planner", "solve", baseline.__name__, "--horizon", horizon, "--json"]
        command += [f"--set={name}={value}" for name, value in parameters.items()]
        summary = json.loads(subprocess.check_output(command, cwd=folder))
    assert abs(summary["value"] - expected) <= 1e-5, (summary["value"], expected)
    return theirs, summary["seconds"]["read"] + summary["seconds"]["solve"]


ratios = []
for case in CASES:
    if "".join(sys.argv[1:2]) in (name := case[0].__name__):
        theirs, ours = np.min([timed(*case) for _ in range(REPEATS)], axis=0)
        ratios.append((theirs + UNNOTICED) / (ours + UNNOTICED))
        print(
            f"{name:12} baseline {theirs:.3f} s   planner {ours:.3f} s   ratio {ratios[-1]:.2f}",
            flush=True,
        )
print(f"geometric mean {statistics.geometric_mean(ratios):.2f}")
