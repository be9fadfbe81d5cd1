"""Random models with real variables, and two solvers for them that share no code with the engine.

An expression is a number, a name, or a tuple of an operator and its operands. Numbers are halves,
so that states on a grid of halves often lie exactly on a boundary.
"""

import itertools
import math
import operator
import random
from dataclasses import dataclass, field
from fractions import Fraction
from functools import cache

import pulp

LIMIT = 4
INFIX = {
    "+": operator.add,
    "*": operator.mul,
    "<": operator.lt,
    "<=": operator.le,
    "==": operator.eq,
}
INFIX |= {">": operator.gt, ">=": operator.ge}


def text(e):
    if not isinstance(e, tuple):
        return e if isinstance(e, str) else f"({float(e)})"
    name, *parts = e[0], *map(text, e[1:])
    if name == "if":
        return "(if {} then {} else {})".format(*parts)
    return f"({parts[0]} {name} {parts[1]})" if name in INFIX else f"{name}({', '.join(parts)})"


def value(e, names):
    if not isinstance(e, tuple):
        return names[e] if isinstance(e, str) else e
    if e[0] == "if":
        return value(e[2] if value(e[1], names) else e[3], names)
    operands = [value(part, names) for part in e[1:]]
    if e[0] == "*" and 0 in operands:
        return 0
    return (INFIX | {"min": min, "max": max, "abs": abs})[e[0]](*operands)


class Expressions:
    def __init__(self, seed):
        self.rng = random.Random(seed)

    def number(self, size=LIMIT):
        return Fraction(self.rng.randint(-2 * size, 2 * size), 2)

    def linear(self, reals):
        e = self.number()
        for name in self.rng.sample(reals, self.rng.randint(1, min(2, len(reals)))):
            e = ("+", e, ("*", self.rng.choice([1, 1, -1, 2, Fraction(-1, 2)]), name))
        return e

    def polynomial(self, reals, degree):
        e = self.linear(reals)
        if degree > 1 and self.rng.random() < 0.5:
            return ("+", ("*", e, self.polynomial(reals, degree - 1)), self.number())
        return e

    def condition(self, reals, flags, degree=1):
        if flags and self.rng.random() < 0.3:
            return self.rng.choice(flags)
        sign = self.rng.choice(["<", "<=", ">", ">=", "<=", ">=", "=="])
        return (sign, self.polynomial(reals, degree), self.number(1))

    def piecewise(self, reals, flags, depth, degree=1, test_degree=1, is_continuous=False):
        """A continuous one jumps only with a flag."""
        if depth == 0 or self.rng.random() < 0.15:
            return self.polynomial(reals, degree)
        a, b = (
            self.piecewise(reals, flags, depth - 1, degree, test_degree, is_continuous)
            for _ in "ab"
        )
        kind = self.rng.choice(["if", "if", "+", *["min", "max", "abs"] * (degree <= test_degree)])
        if kind == "if" and is_continuous and not flags:
            kind = "max"
        if kind == "if":
            test = (
                self.rng.choice(flags)
                if is_continuous
                else self.condition(reals, flags, test_degree)
            )
            return ("if", test, a, b)
        return ("abs", a) if kind == "abs" else (kind, a, b)

    def point(self, reals, flags, on_grid):
        def real():
            return self.number() if on_grid else Fraction(self.rng.randint(-3999, 3999), 1000)

        return {name: real() for name in reals} | {name: self.rng.random() < 0.5 for name in flags}


@dataclass
class Action:
    name: str
    chances: dict  # of each flag
    moves: dict  # of each real; these and the reward may read the flags' next values
    reward: object
    legal: object = ("<=", 0, 0)
    parameters: list = field(default_factory=list)  # each in [-2, 2]


@dataclass
class Hybrid:
    reals: list
    flags: list
    actions: list
    discount: Fraction
    is_window: bool  # or else next values are clipped to the range

    def text(self):
        kind = "window" if self.is_window else "real"
        lines = [f"state {name}: {kind}[{-LIMIT}, {LIMIT}]" for name in self.reals]
        lines += [f"state {name}: bool" for name in self.flags]
        for a in self.actions:
            parameters = ", ".join(f"{name}: real[-2, 2]" for name in a.parameters)
            lines.append(f"action {a.name}{f'({parameters})' if parameters else ''} {{")
            lines += [f"  next {name} ~ bernoulli({text(e)})" for name, e in a.chances.items()]
            lines += [f"  next {name} = {text(e)}" for name, e in a.moves.items()]
            lines += [f"  require {text(a.legal)}", f"  reward {text(a.reward)}", "}"]
        return "\n".join([*lines, f"discount {float(self.discount)}"])

    def outcomes(self, action, names):
        """Each setting of the next flags that can happen, with its probability."""
        for sides in itertools.product([False, True], repeat=len(self.flags)):
            chances = [value(action.chances[flag], names) for flag in self.flags]
            p = math.prod(c if side else 1 - c for c, side in zip(chances, sides, strict=True))
            if p:
                yield p, dict(zip(self.flags, sides, strict=True))

    def is_legal(self, action, names):
        return value(action.legal, names)

    def q(self, action, names, future):
        total = 0
        for p, flags in self.outcomes(action, names):
            known = names | {f"{flag}'": side for flag, side in flags.items()}
            after = flags | {name: value(e, known) for name, e in action.moves.items()}
            total += p * (value(action.reward, known) + self.discount * future(after))
        return total

    def expectimax(self, state, steps):
        @cache
        def best(items, steps):
            names, future = dict(items), lambda after: best(tuple(sorted(after.items())), steps - 1)
            return steps and max(
                self.q(a, names, future) for a in self.actions if value(a.legal, names)
            )

        return best(tuple(sorted(state.items())), steps)

    def earned(self, policy, state, steps):
        """`policy(state, steps)` gives an action's number and its parameters."""
        if steps == 0:
            return 0
        number, *parameters = policy(state, steps)
        action = self.actions[int(number)]
        names = state | dict(zip(action.parameters, parameters, strict=True))
        assert value(action.legal, names) and all(abs(x) <= 2 for x in parameters)
        return self.q(action, names, lambda after: self.earned(policy, after, steps - 1))

    def scenario_tree(self, state, steps):
        """One MILP with its own parameters at each node. There is one action, and all is continuous."""
        (action,), milp = self.actions, Milp()

        def node(names, steps):
            if steps == 0:
                return 0
            names = names | {name: milp.variable(-2, 2) for name in action.parameters}
            milp.require(action.legal, names)
            total = 0
            for p, flags in self.outcomes(action, names):
                known = names | {f"{flag}'": side for flag, side in flags.items()}
                after = flags | {name: milp.encode(e, known) for name, e in action.moves.items()}
                reward = milp.encode(action.reward, known)
                total += float(p) * (reward + float(self.discount) * node(after, steps - 1))
            return total

        return milp.maximum(
            node({k: float(x) if k in self.reals else x for k, x in state.items()}, steps)
        )


class Milp:
    BIG = 2000

    def __init__(self):
        self.problem, self.count = pulp.LpProblem(sense=pulp.LpMaximize), itertools.count()

    def variable(self, low=None, high=None, category="Continuous"):
        return self.problem.add_variable(f"v{next(self.count)}", low, high, category)

    def encode(self, e, names):
        if not isinstance(e, tuple):
            return names[e] if isinstance(e, str) else float(e)
        if e[0] == "if":
            return self.encode(e[2] if names[e[1]] else e[3], names)
        a, *rest = [self.encode(part, names) for part in e[1:]]
        if e[0] in ("+", "*"):
            return INFIX[e[0]](a, *rest)
        sign, b = -1 if e[0] == "min" else 1, rest[0] if rest else -a
        larger, is_first = self.variable(), self.variable(0, 1, "Integer")
        for side, slack in [(sign * a, 1 - is_first), (sign * b, is_first)]:
            self.problem += larger >= side
            self.problem += larger <= side + self.BIG * slack
        return sign * larger

    def require(self, at_most, names, unless=0):
        _, left, right = at_most
        self.problem += (
            self.variable(0, 0) + self.encode(left, names)
            <= self.encode(right, names) + self.BIG * unless
        )

    def maximum(self, objective):
        top = self.variable()
        self.problem += top <= objective
        self.problem += top
        self.problem.solve(
            pulp.HiGHS(msg=False, gapRel=0, gapAbs=1e-9, mip_feasibility_tolerance=1e-9)
        )
        return top.value() if pulp.LpStatus[self.problem.status] == "Optimal" else -math.inf


def random_hybrid(seed, parameters=0, degree=1, is_continuous=False):
    g = Expressions(seed)
    rng, is_window = g.rng, seed % 3 == 0
    reals, flags = (
        ["x", "y"][: rng.choice([1, 2, 2])],
        ["b", "c"][: rng.choice([0, 1, 1, 2 - bool(parameters)])],
    )
    reals = reals[: 2 if degree == 1 or is_window else 1]
    both = flags + [f"{flag}'" for flag in flags]

    def action(number):
        own = ["u", "v"][:parameters]

        def move(name):
            if own:
                e = (
                    "+",
                    g.piecewise([name], both, 1, is_continuous=is_continuous),
                    rng.choice(own),
                )
            else:
                e = (
                    g.piecewise(reals, both, 1, rng.choice([1, degree]), degree)
                    if rng.random() < 0.7
                    else name
                )
            return e if is_window else ("max", -LIMIT, ("min", LIMIT, e))

        def chance():
            first, second = (Fraction(rng.randint(0, 5), 5) for _ in "ab")
            return ("if", rng.choice(flags) if own else g.condition(reals, flags), first, second)

        reward = g.piecewise(reals + own, both, 2 - (degree > 1), degree, degree, is_continuous)
        made = Action(
            f"a{number}",
            {f: chance() for f in flags},
            {r: move(r) for r in reals},
            reward,
            parameters=own,
        )
        if own:
            made.legal = ("<=", ("+", own[0], own[-1]), ("max", -1, g.linear(reals)))
        elif number:
            made.legal = g.condition(reals, flags, degree)
        return made

    count = 1 if is_continuous else rng.randint(2, 3 - bool(parameters))
    discount = rng.choice([Fraction(1), Fraction(9, 10)])
    return Hybrid(reals, flags, list(map(action, range(count))), discount, is_window), g
