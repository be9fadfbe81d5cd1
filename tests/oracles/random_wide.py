"""Seeded random models with many values or many actions, each with its meaning in numpy.

An expression is a pair of its text and a function of `v`, which maps names to arrays that
broadcast. A draw's function gives values and probabilities, with the outcomes on the last axis.
"""

import math
import random
from typing import NamedTuple

import numpy as np

from tests.oracles.brute_force import Arrays, Moves

FULL_WIDTH_EVERY = 100


class Shape(NamedTuple):
    name: str
    x: int  # values
    y: int
    actions: int


class WideModel(NamedTuple):
    shape: Shape
    text: str
    actions: list
    mdp: Arrays


def shape_of(seed):
    """The sizes lie on both sides of those at which the planner changes its ways: 16 outcomes, 32
    and 64 values, 256 actions or states, and then those at which tables are cut into slices, lists
    give way to sets, threads start, and a million pairs of state and action go by classes."""
    rng = random.Random(seed)

    def between(low, high, skew=1):
        return round(low * (high / low) ** (rng.random() ** skew))

    if seed % FULL_WIDTH_EVERY == 0:
        x = between(4200, 17_000)
        shapes = [
            Shape("classes", x, 1, 2**20 // x + rng.randint(1, 9)),
            Shape("values", between(1000, 3000), rng.randint(1, 2), rng.randint(2, 4)),
            Shape("actions", rng.randint(2, 6), rng.randint(1, 2), between(1000, 2100)),
            Shape("values", between(3000, 70_000, 2), 1, rng.randint(2, 3)),
            Shape("pair", rng.randint(3, 20), between(1000, 2500), rng.randint(2, 4)),
        ]
        return shapes[seed // FULL_WIDTH_EVERY % len(shapes)]
    shapes = {
        Shape("values", between(12, 600, 2), rng.randint(1, 3), rng.randint(2, 3)): 60,
        Shape("actions", rng.randint(2, 8), rng.randint(1, 2), between(10, 300, 6)): 17,
        Shape("both", between(10, 40, 2), 1, between(10, 30, 3)): 8,
        Shape("pair", between(10, 40, 2), between(10, 40, 2), 2): 13,
        Shape("pair", rng.randint(3, 30), rng.randint(256, 400), 4): 2,
    }
    return rng.choices(list(shapes), list(shapes.values()))[0]


def random_wide_model(seed, shape=None):
    return _Generator(random.Random(f"wide {seed}"), shape or shape_of(seed)).model()


def _constant(number):
    return f"({number})", lambda v: np.array(number)


def _certain(e):
    return e[0], lambda v: (e[1](v), np.ones(1))


def _joined(parts):
    """The outcomes of several draws, each with a weight, as those of one."""
    arrays = [np.broadcast_arrays(values, p * weight) for (values, p), weight in parts]
    lead = np.broadcast_shapes(*[values.shape[:-1] for values, _ in arrays])
    return [
        np.concatenate([np.broadcast_to(a, (*lead, a.shape[-1])) for a in side], axis=-1)
        for side in zip(*arrays, strict=True)
    ]


def _either(condition, then, otherwise):
    test, holds = condition
    return (
        f"if {test} then {then[0]} else {otherwise[0]}",
        lambda v: _joined([(then[1](v), holds(v)), (otherwise[1](v), ~holds(v))]),
    )


class _Generator:
    def __init__(self, rng, shape):
        self.rng, self.shape = rng, shape
        sizes = [("x", shape.x), ("y", shape.y)]
        lows = {name: rng.choice([0, 0, 1, -size // 2]) for name, size in sizes}
        self.states = {n: range(lows[n], lows[n] + size) for n, size in sizes if size > 1}
        self.count = shape.x * shape.y
        # Classes come from draws that do not read the state, or that pick among few rows by it.
        self.picks_rows = shape.name == "classes" and rng.random() < 0.4

    def is_cheap(self, domain):
        """Whether each action can afford to compute a function of all these values."""
        return len(domain) * self.shape.actions <= 250_000

    def condition(self, scope):
        name = self.rng.choice(list(scope))
        n = self.rng.choice(scope[name])
        return self.rng.choice(
            [
                (f"{name} <= {n}", lambda v: v[name] <= n),
                (f"{name} > {n}", lambda v: v[name] > n),
                (f"{name} != {n}", lambda v: v[name] != n),
                (f"{name} % 3 == {n % 3}", lambda v: v[name] % 3 == n % 3),
            ][: 3 + self.is_cheap(scope[name])]
        )

    def few(self, scope, most):
        """One or two of the variables, whose joint values are few enough to be compiled quickly."""
        names = self.rng.sample(list(scope), min(len(scope), self.rng.randint(1, 2)))
        return names if math.prod(len(scope[name]) for name in names) <= most else names[:1]

    def integer(self, scope, domain):
        rng, low, high = self.rng, domain[0], domain[-1]
        if not scope:
            return _constant(rng.choice(domain))
        factors = {n: rng.choice([1, 1, 1, -1, 2, 7]) for n in self.few(scope, 2000)}
        shift = rng.choice([-1, 0, 1, 2, rng.choice(domain)])
        text = " + ".join(f"({factor}) * {n}" for n, factor in factors.items()) + f" + ({shift})"

        def total(v):
            return sum(factor * v[name] for name, factor in factors.items()) + shift

        if rng.random() < 0.5:
            return f"({text}) % {len(domain)} + ({low})", lambda v: total(v) % len(domain) + low
        return f"max({low}, min({high}, {text}))", lambda v: np.clip(total(v), low, high)

    def spread(self, domain, most):
        """A draw that reads nothing."""
        width = min(len(domain), most, self.rng.choice([3, 7, 20, most, most]))
        first = self.rng.randint(domain[0], domain[-1] - width + 1)
        values = np.arange(first, first + width)
        if first == 0 and width <= 40 and self.rng.random() < 0.5:
            n = width - 1
            chances = np.array([math.comb(n, i) * 0.3**i * 0.7 ** (n - i) for i in range(width)])
            return f"binomial({n}, 0.3)", lambda v: (values, chances)
        return f"uniform({first}..{values[-1]})", lambda v: (values, np.full(width, 1 / width))

    def draw(self, scope, domain, most):
        """`most` limits the outcomes, roughly."""
        kind = self.rng.choice(["certain", "two", "two", "spread", "if"] if scope else ["spread"])
        if kind == "certain" or most < 2:
            return _certain(self.integer(scope, domain))
        if kind == "spread":
            return self.spread(domain, most)
        second = _certain(self.integer(scope, domain))
        if kind == "if":
            return _either(self.condition(scope), self.spread(domain, most), second)
        (text, f), p = _certain(self.integer(scope, domain)), self.rng.choice([1, 25, 50, 90])
        return (
            f"weighted({text}: {p}, {second[0]}: {100 - p})",
            lambda v: _joined([(f(v), p / 100), (second[1](v), 1 - p / 100)]),
        )

    def reward(self, scope):
        rng = self.rng
        factor, names = rng.choice([-3, -0.5, 0.25, 1, 2.5]), self.few(scope, 2000)
        text, name = f"{factor} * {' * '.join(names)}", names[0]
        if rng.random() < 0.3 and self.is_cheap(scope[name]):
            return f"{factor} * ({name} % 11)", lambda v: factor * (v[name] % 11)
        if rng.random() < 0.3:
            test, holds = self.condition(scope)
            return f"if {test} then {factor} else 0", lambda v: factor * holds(v)
        return text, lambda v: factor * math.prod(v[name] for name in names)

    def family(self, name, count, shared, is_fallback):
        """The text of `count` actions that differ in `k`, and their `Moves`."""
        rng, by_classes = self.rng, self.shape.name == "classes"
        own = {"k": range(count)} if count > 1 else {}
        room = (4_000_000 if self.count * self.shape.actions > 1000 else 20_000) // self.count
        most = max(2, min(room // count, 4000 // count))
        grid = np.meshgrid(*self.states.values(), indexing="ij")
        v = {n: axis.reshape(-1, 1, 1) for n, axis in zip(self.states, grid, strict=True)}
        v["k"], probability = np.arange(count).reshape(1, -1, 1), np.ones((1, 1, 1))
        plain, lines, drawn = dict(v), [], {}

        def sample(variable, domain, draw):
            nonlocal v, probability, most
            values, chances = draw(v)
            values = np.array(values, ndmin=probability.ndim)
            probability = (probability * chances)[..., None]
            v = {n: array[..., None] for n, array in (v | {variable: values}).items()}
            drawn[variable], most = domain, most // probability.shape[-2]

        readable = own if by_classes else self.states | own
        if not self.picks_rows and (by_classes or rng.random() < 0.4):
            domain = range(min(most, rng.choice([2, 7, 20, self.shape.x])))
            text, draw = self.draw({} if rng.random() < 0.7 else readable, domain, most)
            lines.append(f"let d: 0..{domain[-1]} ~ {text}")
            sample("d", domain, draw)
        for state, domain in self.states.items():
            if not by_classes and rng.random() < 0.15:
                v[f"{state}'"] = v[state]
                continue
            scope = {n: d for n, d in (readable | drawn).items() if rng.random() < 0.7}
            text, draw = self.draw(scope or readable | drawn, domain, most)
            if self.picks_rows:
                text, draw = _either(
                    self.condition(self.states), self.spread(domain, 3), (text, draw)
                )
            elif by_classes and rng.random() < 0.8:
                text, draw = _certain(self.integer(drawn | own, domain))
            lines.append(f"next {state} ~ {text}")
            sample(f"{state}'", domain, draw)

        rewards = [self.reward(scope) for scope in (own, readable | drawn) if scope]
        legal = np.ones((self.count, count), bool)
        if not is_fallback and rng.random() < 0.6:
            text, holds = self.condition(self.states)
            if own and rng.random() < 0.6:
                text, holds = "x >= k - 2", lambda v: v["x"] >= v["k"] - 2
            if rng.random() < 0.15:
                rewards.append(
                    (f"if {text} then 0 else -inf", lambda v: np.where(holds(v), 0, -np.inf))
                )
            else:
                lines.append(f"require {text}")
                legal &= holds(plain)[..., 0]
        lines += [f"reward {text}" for text, _ in rewards]
        successor = 0
        for state, domain in self.states.items():
            successor = successor * len(domain) + v[f"{state}'"] - domain[0]
        head = f"{name}[k in 0..{count - 1}]" if own else name
        return (
            f"action {head} {{\n  " + "\n  ".join(lines) + "\n}",
            Moves(legal, probability, sum(f(v) for _, f in [shared, *rewards]), successor),
        )

    def model(self):
        rng, lines, initial = self.rng, [], np.ones(1)
        for name, domain in self.states.items():
            text, draw = self.spread(domain, rng.choice([1, 1, 5, len(domain)]))
            values, chances = draw({})
            lines.append(f"state {name}: int[{domain[0]}, {domain[-1]}] ~ {text}")
            initial = np.kron(initial, np.bincount(values - domain[0], chances, len(domain)))
        terminal = np.zeros(self.count, bool)
        if rng.random() < 0.3:
            n = rng.randrange(5)
            lines.append(f"terminal x % 5 == {n}")
            terminal = np.repeat(np.array(self.states["x"]) % 5 == n, self.shape.y)
        shared, count = self.reward(self.states), self.shape.actions - 1
        families = [("wait", 1, shared, True), ("act", count, shared, False)]
        rng.shuffle(families)
        texts, moves = zip(*[self.family(*family) for family in families], strict=True)
        names = [f"{f}[{k}]" if n > 1 else f for f, n, _, _ in families for k in range(n)]
        discount = rng.choice([0.25, 0.5, 0.5, 0.95, 1])
        text = "\n".join([*lines, *texts, f"reward {shared[0]}", f"discount {discount}", ""])
        return WideModel(self.shape, text, names, Arrays(moves, terminal, initial, discount))
