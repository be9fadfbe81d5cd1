"""Seeded random models in the planner's language, each with its meaning worked out in Python."""

import math
import operator
import random

from tests.oracles.brute_force import Explicit, all_states, joint

DOMAINS = {
    "bool": [False, True],
    "int[0, 2]": [0, 1, 2],
    "-1..2": [-1, 0, 1, 2],
    "{red, green, blue}": ["red", "green", "blue"],
    "{green, grey}": ["green", "grey"],
}


def random_language_model(seed, infinite_rewards=False):
    """The text of a model, and the same model for the brute-force solver."""
    return _Generator(random.Random(seed), infinite_rewards).model()


def _literal(value):
    return str(value).lower()


class _Generator:
    """An expression is a pair of its text and a function of the variables' values."""

    def __init__(self, rng, infinite_rewards):
        self.rng = rng
        self.infinite_rewards = infinite_rewards

    def condition(self, scope, depth=2):
        kind = self.rng.choice(
            ["test", "test", "not", "and", "or", "compare"] if depth else ["test"]
        )
        if kind == "test":
            name = self.rng.choice(list(scope))
            value = self.rng.choice(scope[name])
            return f"{name} == {_literal(value)}", lambda v: v[name] == value
        if kind == "compare":
            (a, f), (b, g) = self.integer(scope, depth - 1), self.integer(scope, depth - 1)
            sign, test = self.rng.choice(
                [("<", operator.lt), (">=", operator.ge), ("!=", operator.ne)]
            )
            return f"{a} {sign} {b}", lambda v: test(f(v), g(v))
        (a, f), (b, g) = self.condition(scope, depth - 1), self.condition(scope, depth - 1)
        if kind == "not":
            return f"not {a}", lambda v: not f(v)
        return f"({a} {kind} {b})", lambda v: (any if kind == "or" else all)([f(v), g(v)])

    def integer(self, scope, depth=2):
        numeric = [name for name, values in scope.items() if not isinstance(values[0], str)]
        kind = self.rng.choice(["leaf", "+", "-", "*", "max", "%", "if"] if depth else ["leaf"])
        if kind == "leaf":
            if numeric and self.rng.random() < 0.8:
                name = self.rng.choice(numeric)
                return name, lambda v: int(v[name])
            number = self.rng.randint(0, 3)
            return str(number), lambda v: number
        if kind == "if":
            return self.branch(scope, lambda: self.integer(scope, depth - 1))
        (a, f), (b, g) = self.integer(scope, depth - 1), self.integer(scope, depth - 1)
        if kind == "max":
            return f"max({a}, {b})", lambda v: max(f(v), g(v))
        if kind == "%":
            return f"({a} % 3)", lambda v: f(v) % 3
        combine = {"+": operator.add, "-": operator.sub, "*": operator.mul}[kind]
        return f"({a} {kind} {b})", lambda v: combine(f(v), g(v))

    def branch(self, scope, make):
        if self.rng.random() < 0.6:
            (test, holds), (a, f), (b, g) = self.condition(scope, 1), make(), make()
            return f"(if {test} then {a} else {b})", lambda v: f(v) if holds(v) else g(v)
        name = self.rng.choice(list(scope))
        arms = {value: make() for value in scope[name]}
        text = ", ".join(f"{_literal(value)}: {arm[0]}" for value, arm in arms.items())
        return f"match {name} {{{text}}}", lambda v: arms[v[name]][1](v)

    def reward(self, scope):
        if self.infinite_rewards and self.rng.random() < 0.4:
            (a, f), (b, g) = self.condition(scope, 0), self.condition(scope, 1)
            return f"if {a} and {b} then -inf else 0", lambda v: -math.inf if f(v) and g(v) else 0
        text, f = self.integer(scope)
        factor = round(self.rng.uniform(-2, 3), 2)
        return f"{factor} * {text}", lambda v: factor * f(v)

    def distribution(self, scope, values, depth=2):
        if depth and scope and self.rng.random() < 0.6:
            return self.branch(scope, lambda: self.distribution(scope, values, depth - 1))
        if values == [False, True]:
            if scope and self.rng.random() < 0.3:
                text, holds = self.condition(scope, 1)
                return text, lambda v: [(holds(v), 1)]
            p = self.rng.choice([0, 1, 0.5, round(self.rng.random(), 3)])
            return f"bernoulli({p})", lambda v: [(True, p), (False, 1 - p)]
        if scope and isinstance(values[0], int) and self.rng.random() < 0.4:
            (text, f), low, high = self.integer(scope), values[0], values[-1]
            clipped = f"min({high}, max({low}, {text}))"
            return (
                f"categorical({clipped}: 0.75, {low}: 0.25)",
                lambda v: [(min(high, max(low, f(v))), 0.75), (low, 0.25)],
            )
        chosen = self.rng.sample(values, self.rng.randint(1, len(values)))
        weights = {value: self.rng.randint(1, 5) for value in chosen}
        text = ", ".join(f"{value}: {weight}" for value, weight in weights.items())
        outcomes = [(value, weight / sum(weights.values())) for value, weight in weights.items()]
        return f"weighted({text})", lambda v: outcomes

    def model(self):
        rng, lines = self.rng, []
        types = {f"x{i}": rng.choice(["bool", *DOMAINS]) for i in range(rng.randint(1, 4))}
        states = {name: DOMAINS[kind] for name, kind in types.items()}
        starts = []
        has_start = rng.random() < 0.7
        for name, kind in types.items():
            earlier = {other: states[other] for other, _ in starts}
            text, draw = self.distribution(earlier, states[name], 1)
            starts.append((name, draw))
            lines.append(f"state {name}: {kind}" + f" ~ {text}" * has_start)

        scope, draws = dict(states), []
        for name in ["d0", "d1"][: rng.choice([0, 0, 1, 2])]:
            kind = rng.choice(list(DOMAINS))
            text, draw = self.distribution(scope, DOMAINS[kind], 1)
            lines.append(f"let {name}: {kind} ~ {text}")
            draws.append((name, draw))
            scope[name] = DOMAINS[kind]

        has_arcs, readable = rng.random() < 0.5, {}
        for name in rng.sample(list(states), len(states)):
            readable[name] = dict(scope)
            if has_arcs:
                scope[f"{name}'"] = states[name]
        scope |= {f"{name}'": values for name, values in states.items() if rng.random() < 0.3}

        def rules(chance):
            changes, rewards = {}, []
            for name in filter(lambda _: rng.random() < chance, readable):
                text, changes[name] = self.distribution(readable[name], states[name])
                lines.append(f"next {name} ~ {text}")
            for _ in range(rng.randint(0, 2)):
                text, reward = self.reward(scope)
                lines.append(f"reward {text}")
                rewards.append(reward)
            return changes, rewards

        usual, common_rewards = rules(0.7)
        actions = {}
        count = rng.randint(1, 4)
        always_legal = rng.randrange(count)
        for number in range(count):
            lines.append(f"action a{number} {{")
            changes, rewards = rules(0.4)
            text, legal = "true", lambda v: True
            if number != always_legal and rng.random() < 0.5:
                text, legal = self.condition(states)
            lines += [f"require {text}", "}"]
            kept = {name: lambda v, name=name: [(v[name], 1)] for name in readable}
            step = draws + [(f"{n}'", draw) for n, draw in (kept | usual | changes).items()]
            actions[f"a{number}"] = legal, step, common_rewards + rewards

        text, is_terminal = (
            self.condition(states, 1) if rng.random() < 0.3 else ("false", lambda v: False)
        )
        discount = rng.choice([0.5, 0.8, 0.9])
        lines += [f"terminal {text}", f"discount {discount}"]

        mdp = Explicit(list(states), all_states(states.values()), {}, discount)
        for state in mdp.states:
            now = mdp.named(state)
            mdp.moves[state] = {
                name: [
                    (p, sum(r(v) for r in rewards), tuple(v[f"{x}'"] for x in states))
                    for p, v in joint(step, now)
                ]
                for name, (legal, step, rewards) in actions.items()
                if legal(now) and not is_terminal(now)
            }
        if has_start:
            mdp.initial = dict.fromkeys(mdp.states, 0)
            for p, values in joint(starts, {}):
                mdp.initial[tuple(values[name] for name in states)] += p
        return "\n".join(lines), mdp
