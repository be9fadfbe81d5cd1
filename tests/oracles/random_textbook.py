"""Seeded random stocks and queues, with their meaning in numpy and some of them with faults.

An expression is a text that both the planner's language and Python can evaluate, once `IF c THEN a
ELSE b END` is spelled for either.
"""

import random
from typing import NamedTuple

import numpy as np

from tests.oracles.brute_force import Arrays, Moves


class Textbook(NamedTuple):
    text: str
    mdp: Arrays
    is_faulty: np.ndarray  # by state
    horizon: int  # that suits its counter, if it has one


def random_textbook_model(seed, width):
    """The stock has about `width` values, and a family has about as many actions."""
    return _Generator(random.Random(f"textbook {seed}"), width).model()


def _spelled(text, words):
    for marker, word in zip(["IF ", " THEN ", " ELSE ", " END"], words, strict=True):
        text = text.replace(marker, word)
    return text


def _value(text, v):
    code = _spelled(text, ["where(", ", ", ", ", ")"]).replace("'", "_").replace("^", "**")
    functions = {"min": np.minimum, "max": np.maximum, "where": np.where, "inf": np.inf}
    functions |= {"log": np.log, "sqrt": np.sqrt, "floor": lambda x: np.floor(x + 1e-9).astype(int)}
    with np.errstate(all="ignore"):
        return np.asarray(eval(code, functions, v))


class _Generator:
    def __init__(self, rng, width):
        self.rng, self.width = rng, width
        self.is_risky = rng.random() < 0.3
        low = rng.choice([0, 0, 1, -width // 3])
        self.states = {"x": range(low, low + rng.randint(width // 2 + 2, width + 2))}
        if rng.random() < 0.4:
            self.states["y"] = range(rng.choice([2, 3, 5]))
        self.horizon = rng.randint(2, 6)
        if rng.random() < 0.3:
            self.states["t"] = range(rng.randint(4, 6))
        names = rng.sample(list(self.states), len(self.states))
        self.states = {name: self.states[name] for name in names}
        self.low, self.high = low, self.states["x"][-1]
        self.tick = rng.choice(["t + 1", "min(t + 1, 3)", "(t + 1) % 4"])

    def pick(self, *options, risky=()):
        is_risky = self.is_risky and risky and self.rng.random() < 0.4
        return self.rng.choice(risky if is_risky else options)

    def level(self):
        return f"({self.rng.randint(self.low, self.high)})"

    def clipped(self, e):
        both = f"max({self.low}, min({self.high}, {e}))"
        wrapped = f"({e}) % {len(self.states['x'])} + ({self.low})"
        return self.pick(both, both, both, wrapped, risky=[e, f"min({self.high}, {e})"])

    def draws(self):
        """For each draw, its outcomes with their weights, and whether those are to be scaled."""
        count = self.rng.choice([2, 3, 5, min(24, self.width // 2 + 2)])
        weight = self.pick(
            "1", "1 + {j} % 3", "{j} % 2 + ({j} == 0)", "1 + (k + {j}) % 4", "1 + abs(x) * {j}"
        )
        chance = self.pick(
            "0.25",
            "1 / (k + 2)",
            "(x % 11) / 10",
            "1 - 0.1 * min(k, 10)",
            risky=[f"k / {self.width // 2 + 1}", f"(x - {self.level()}) / {self.width}"],
        )
        demand = [(j, weight.format(j=j)) for j in range(count)]
        return {"d": (demand, True), "e": ([(0, f"1 - ({chance})"), (1, chance)], False)}

    def rules(self):
        """The preconditions, the next values and the rewards of a family."""
        rng, low, high, others = self.rng, self.low, self.high, [n for n in self.states if n != "x"]
        after, limits = self.pick(
            ("x + k", [f"x + k <= {high}"]),
            ("x + k", [f"2 * k <= {high} - x", "k != 1"][: rng.randint(0, 2)]),
            ("x - k", [f"k <= x - ({low})"]),
            (f"k + ({low})", [self.pick(f"k + ({low}) > x", f"k + ({low}) >= x", "k >= 0")]),
            (f"min(x + k, {high})", []),
            ("x + 2 * k", [f"k <= min(x - ({low}), {high} - x)"]),
            ("x", []),
        )
        other = rng.choice(others or ["1"])
        moves = {
            "x'": self.clipped(
                self.pick(
                    f"{after} - d",
                    f"{after} - d",
                    f"{after} + e - d + {other}",
                    f"max({after} - d, {low}) + e",
                    f"IF e == 1 THEN {low} + d ELSE {after} END",
                    f"IF x > {self.level()} THEN {after} ELSE {after} - d END",
                    "IF e == 1 THEN x + k ELSE x - k END",
                    "x + 3 * min(k, d) - k",
                    f"(({after}) * (3 + d)) // 4",
                    f"floor(({after}) * (2 + d) / (1 + abs({after}) / 7))",
                    after,
                )
            )
        }
        if "y" in self.states:
            last = self.states["y"][-1]
            moves["y'"] = self.pick(
                "y",
                "e",
                f"min(y + e, {last})",
                f"k % {last + 1}",
                f"(y + d) % {last + 1}",
                risky=["y + e"],
            )
        if "t" in self.states:
            moves["t'"] = self.tick
        rewards = [
            "-2 * k",
            "0.1 * k",
            "-7 * (k > 0)",
            "3 * (k == 2)",
            "-abs(k - 3)",
            f"IF k + ({low}) > x THEN -5 - (k - x) ELSE 0 END",
            f"-max({after} - d, 0) - 4 * max(d - ({after}), 0)",
            f"5 * min({after}, d)",
            "-0.5 * abs(x')",
            f"{other} * e",
            "(x * k) % 5",
            f"log(1.5 + 0.25 * abs({after}))",
            f"(0.3 * (x - ({low})) + 2.5 - 0.1 * min(k, 20)) ^ 0.7",
            f"IF x' == {self.level()} THEN -inf ELSE 0 END",
        ]
        rewards = rng.sample(rewards, rng.randint(1, 3))
        faults = [f"1 / (x - {self.level()})", f"sqrt({after} - {self.level()})", "1 / (k - d)"]
        return limits, moves, [*rewards, self.pick("0", risky=faults)]

    def family(self, name, count, draws, is_drawn_inside):
        """Its text, its `Moves`, and the states in which it has a fault."""
        limits, moves, rewards = self.rules()
        limits = limits if count > 1 else []
        grid = np.meshgrid(*self.states.values(), indexing="ij")
        v = {n: axis.reshape(-1, 1, 1, 1) for n, axis in zip(self.states, grid, strict=True)}
        v["k"], size = np.arange(count).reshape(1, -1, 1, 1), grid[0].size
        legal = np.ones((size, count, 1, 1), bool)
        for limit in limits:
            legal &= _value(limit, v)
        words = " ".join([*moves.values(), *rewards])
        for mark in "(),":
            words = words.replace(mark, " ")
        probability, is_bad = np.ones((1, 1, 1, 1)), np.zeros((1, 1, 1, 1), bool)
        for axis, (variable, (outcomes, _)) in enumerate(draws.items(), 2):
            weights = [_value(weight, v) * np.ones((1, 1, 1, 1)) for _, weight in outcomes]
            weights = np.round(np.concatenate(np.broadcast_arrays(*weights), axis), 14)
            if variable in words.split():
                is_bad = is_bad | (weights < 0).any(axis, keepdims=True)
                weights = np.maximum(weights, 0)
                probability = probability * weights / weights.sum(axis, keepdims=True)
                v[variable] = np.arange(len(outcomes)).reshape(-1, *[1] * (3 - axis))
        successor, is_wrong = np.zeros((1, 1, 1, 1), int), False
        for state, domain in self.states.items():
            v[f"{state}_"] = after = _value(moves[f"{state}'"], v)
            is_wrong = is_wrong | (after < domain[0]) | (after > domain[-1])
            successor = successor * len(domain) + np.clip(after - domain[0], 0, len(domain) - 1)
        terms = [_value(reward, v) for reward in rewards]
        is_wrong = is_wrong | ~np.isfinite(terms[-1])
        reward = sum(terms[:-1]) + np.where(np.isfinite(terms[-1]), terms[-1], 0)
        is_faulty = (legal & (is_bad | (is_wrong & (probability > 0)))).any(axis=(1, 2, 3))
        lines = [*_lets(draws) * is_drawn_inside, *[f"require {limit}" for limit in limits]]
        lines += [f"next {state} = {e}" for state, e in moves.items()]
        lines += [f"reward {reward}" for reward in rewards]
        text = f"action {name}[k in 0..{count - 1}] {{\n  " + "\n  ".join(lines) + "\n}"
        return text, Moves(legal[..., 0, 0], probability, reward, successor), is_faulty

    def model(self):
        rng, lines, initial = self.rng, [], np.ones(1)
        for name, domain in self.states.items():
            first = domain[0] if name == "t" else rng.choice(domain)
            values = range(
                first, min(first + (1 if name == "t" else rng.choice([1, 1, 3])), domain.stop)
            )
            start = f"= {first}" if len(values) == 1 else f"~ uniform({first}..{values[-1]})"
            lines.append(f"state {name}: int[{domain[0]}, {domain[-1]}] {start}")
            initial = np.kron(initial, np.isin(domain, values) / len(values))
        ends = [f"x == {self.level()}"] * (rng.random() < 0.3)
        if "t" in self.states and self.tick == "t + 1":
            ends.append(f"t == {self.states['t'][-1]}")
        lines += [f"terminal {end}" for end in ends]
        grid = np.meshgrid(*self.states.values(), indexing="ij")
        v = {name: axis.ravel() for name, axis in zip(self.states, grid, strict=True)}
        terminal = sum((_value(end, v) for end in ends), np.zeros(len(initial))) > 0
        draws = self.draws()
        is_inside = "k" in str(draws) or rng.random() < 0.2
        counts = [rng.randint(self.width // 2 + 1, self.width + 1), rng.choice([1, 1, 5])]
        counts = counts[: self.pick(2, risky=[1])] + [1] * self.pick(1, risky=[0])
        rng.shuffle(counts)
        made = [
            self.family(name, n, draws, is_inside) for name, n in zip("abc", counts, strict=False)
        ]
        texts, moves, faults = zip(*made, strict=True)
        discount = rng.choice([0.5, 0.9, 0.99, 0.9999, 1])
        mdp = Arrays(moves, terminal, initial, discount)
        is_faulty = (np.any(faults, axis=0) | ~mdp.legal.any(axis=1)) & ~terminal
        text = "\n".join(
            [*lines, *_lets(draws) * (not is_inside), *texts, f"discount {discount}\n"]
        )
        return Textbook(
            _spelled(text, ["(if ", " then ", " else ", ")"]), mdp, is_faulty, self.horizon
        )


def _lets(draws):
    return [
        f"let {name} ~ {'weighted' if scales else 'categorical'}("
        + ", ".join(f"{value}: {weight}" for value, weight in outcomes)
        + ")"
        for name, (outcomes, scales) in draws.items()
    ]
