"""Random models with local structure, as text and as dense matrices that share no code with it."""

import itertools
import math
from typing import NamedTuple

import numpy as np


class DenseMdp(NamedTuple):
    text: str
    states: np.ndarray  # a row for each
    chances: np.ndarray  # by action, state and next state
    rewards: np.ndarray  # by action and state; minus infinity where the action is not legal
    is_terminal: np.ndarray
    initial: np.ndarray | None
    discount: float

    def action_values(self, value):
        return self.rewards + self.discount * self.chances @ value

    def values(self, horizon, policy=None):
        """The optimal value for each number of steps to go, or that of `policy(steps)`."""
        found, every = [np.zeros(len(self.states))], np.arange(len(self.states))
        for steps in range(1, 1 + (400 if horizon == math.inf else horizon)):
            q = self.action_values(found[-1])
            value = q[policy(steps), every] if policy else q.max(axis=0)
            found.append(np.where(self.is_terminal, 0, value))
        return found


def random_local_model(seed):
    """It may have a shared draw, arcs within a step, a hub, preconditions and terminal states."""
    rng = np.random.default_rng(seed)
    arities = [int(rng.choice([2, 2, 2, 3, 4])) for _ in range(rng.integers(3, 9))]
    while math.prod(arities) > 300:
        arities.pop()
    count, has_hub, has_draw = len(arities), rng.random() < 0.3, rng.random() < 0.5
    states = np.array(list(itertools.product(*map(range, arities))))
    # Each name's values, along the axes: state, shared draw, next state.
    grid = {f"x{i}": states[:, i, None, None] for i in range(count)}
    grid |= {f"x{i}'": states[None, None, :, i] for i in range(count)}
    grid["w"] = np.arange(2)[None, :, None]
    sizes = {name: int(values.max()) + 1 for name, values in grid.items()}

    lines = []

    def looked_up(table, names):
        lines.append(f"param t{len(lines)} = {table.tolist()}")
        text = f"t{len(lines) - 1}" + (f"[{', '.join(f'{n} + 1' for n in names)}]" if names else "")
        return text, table[tuple(grid[name] for name in names)]

    def draw(name, parents):
        weights = rng.choice([0, 1, 1, 2, 9], [sizes[n] for n in (*parents, name)])
        weights[..., rng.integers(sizes[name])] += weights.sum(axis=-1) == 0
        outcomes = [f"{v}: {looked_up(weights[..., v], parents)[0]}" for v in range(sizes[name])]
        chances = weights / weights.sum(axis=-1, keepdims=True)
        return f"weighted({', '.join(outcomes)})", looked_up(chances, [*parents, name])[1]

    def next_value(i):
        parents = {f"x{i}", f"x{0 if has_hub else rng.integers(count)}"}
        parents |= {"w"} if has_draw and rng.random() < 0.4 else set()
        parents |= {f"x{rng.integers(i)}'"} if i and rng.random() < 0.15 else set()
        text, chances = draw(f"x{i}'", sorted(parents))
        return f"next x{i} ~ {text}", chances

    def reward():
        names = {f"x{rng.integers(count)}" + "'" * (rng.random() < 0.2) for _ in range(2)}
        table = rng.integers(-3, 9, [sizes[name] for name in sorted(names)]) / 2
        text, values = looked_up(table, sorted(names))
        return f"reward {text}", values

    start = rng.choice(["none", "certain", "drawn", "weighted"])
    initial = np.ones(len(states))
    for i, arity in enumerate(arities):
        text, chances = draw(f"x{i}", [f"x{i - 1}"] * (i > 0))
        if start == "certain":
            text, chances = "= 1", states[:, i] == 1
        first = "" if start == "none" else text if start == "certain" else f"~ {text}"
        lines.append(f"state x{i}: int[0, {arity - 1}] {first}")
        initial = initial * chances.ravel()
    if start == "weighted":
        lines.append("initial 1 + x0 + x1")
        initial = initial * (1 + states[:, 0] + states[:, 1])
    text, shared_draw = draw("w", [f"x{rng.integers(count)}"])
    lines.append(f"let w: int[0, 1] ~ {text}")
    usual, shared = [next_value(i) for i in range(count)], [reward() for _ in range(count)]
    lines += [text for text, _ in (*usual, *shared)]

    chances, rewards, split = [], [], rng.random() < 0.3
    for action in range(rng.integers(2, count + 2)):
        changes = rng.choice([1, 1, 1, 1, 1, 2, count]) if action and seed % 2 else min(action, 1)
        own = {int(i): next_value(i) for i in rng.choice(count, changes, replace=False)}
        extra = [reward() for _ in range(rng.integers(2))]
        body, is_legal = [text for text, _ in (*own.values(), *extra)], np.ones(len(states), bool)
        if split and action < 2:  # then no action is always legal
            body.append(f"require (x1 == 0) == {'true' if action else 'false'}")
            is_legal = (states[:, 1] == 0) == action
        elif action and rng.random() < 0.3:
            body.append(f"require x{(i := rng.integers(count))} > 0")
            is_legal = states[:, i] > 0
        lines += [f"action a{action} {{", *body, "}"]
        joint = math.prod((own.get(i, usual[i])[1] for i in range(count)), start=shared_draw)
        earned = (joint * sum(values for _, values in (*shared, *extra))).sum(axis=(1, 2))
        chances.append(joint.sum(axis=1))
        rewards.append(np.where(is_legal, earned, -math.inf))

    is_terminal = (states[:, 0] == 0) & (states[:, -1] == 0) & (rng.random() < 0.3)
    lines += [f"terminal x0 == 0 and x{count - 1} == 0"] * bool(is_terminal.any())
    lines.append(f"discount {(discount := float(rng.choice([0.5, 0.9, 0.9, 1])))}")
    first = None if start == "none" else initial / initial.sum()
    arrays = states, np.array(chances), np.array(rewards), is_terminal, first
    return DenseMdp("\n".join(lines), *arrays, discount)
