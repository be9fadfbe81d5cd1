"""Seeded random SPUDD files, each with its meaning worked out in Python."""

import math
import random

from tests.oracles.brute_force import Explicit, all_states, joint


def random_spudd_model(seed, modern):
    """The text of a model, and the same model for the brute-force solver."""
    return _Generator(random.Random(seed), modern).model()


class _Generator:
    """A tree is a pair of its text and a function of the variables' values."""

    def __init__(self, rng, modern):
        self.rng = rng
        self.modern = modern
        self.unnormalised = modern and rng.random() < 0.3
        self.named = []
        sizes = [rng.randint(2, 3) for _ in range(rng.randint(1, 4))]
        self.domains = {
            f"var-{i}": [f"v{j}" for j in range(size)] if modern else [True, False]
            for i, size in enumerate(sizes)
        }

    def test(self, name, make):
        branches = {value: make() for value in self.domains[name.rstrip("'")]}
        if self.modern:
            shuffled = self.rng.sample(list(branches), len(branches))
            text = " ".join(f"({value} {branches[value][0]})" for value in shuffled)
        else:
            text = " ".join(text for text, _ in branches.values())
        return f"({name} {text})", lambda v: branches[v[name]][1](v)

    def tree(self, testable, leaf, depth=3):
        if not depth or self.rng.random() < 0.3:
            return leaf()
        text, f = self.test(self.rng.choice(testable), lambda: self.tree(testable, leaf, depth - 1))
        if self.modern and self.rng.random() < 0.1:
            self.named.append(f"dd part{len(self.named)} {text} enddd")
            return f"(part{len(self.named) - 1})", f
        return text, f

    def number(self, low=-3, high=5):
        value = round(self.rng.uniform(low, high), 2)
        return f"({value})", lambda v: value

    def combination(self, sign, trees):
        combine = sum if sign == "+" else math.prod
        text = " ".join(text for text, _ in trees)
        return f"[{sign} {text}]", lambda v: combine(f(v) for _, f in trees)

    def function(self):
        trees = [self.tree(list(self.domains), self.number) for _ in range(2)]
        return self.combination(self.rng.choice("+*"), trees) if self.modern else trees[0]

    def chances(self, name):
        weights = [self.rng.choice([0, 1, 2, 5]) for _ in self.domains[name]]
        weights[self.rng.randrange(len(weights))] += 1
        total = 1 if self.unnormalised else sum(weights)
        return {value: w / total for value, w in zip(self.domains[name], weights, strict=True)}

    def draw(self, name):
        """A leaf of a transition tree, as the probability of the next value."""
        after, chances = f"{name}'", self.chances(name)
        if not self.modern:
            return f"({chances[True]})", lambda v: chances[v[after]]
        form, value = self.rng.randrange(5), self.rng.choice(self.domains[name])
        if form == 0:
            return f"(SAME{name})", lambda v: v[after] == v[name]
        if form == 1:
            return f"({name}{value})", lambda v: v[after] == value
        if form == 2:
            return f"({' '.join(map(str, chances.values()))})", lambda v: chances[v[after]]
        if form == 3:
            halves = [
                self.combination("*", [("(0.5)", lambda v: 0.5), self.draw(name)]) for _ in "ab"
            ]
            return self.combination("+", halves)
        text = " ".join(f"({value} ({p}))" for value, p in chances.items())
        return f"({after} {text})", lambda v: chances[v[after]]

    def action(self, name):
        rng, names = self.rng, list(self.domains)
        fixed = rng.choice([0, 0, 0.5]) if self.modern else 0
        lines, step, testable = [f"action {name} {fixed or ''}"], [], list(names)
        for variable in rng.sample(names, len(names)):
            text, f = self.tree(testable, lambda variable=variable: self.draw(variable))
            lines.append(f"{variable} {text}")

            def outcomes(v, f=f, variable=variable):
                weights = {x: f({**v, f"{variable}'": x}) for x in self.domains[variable]}
                return [(x, weight / sum(weights.values())) for x, weight in weights.items()]

            step.append((f"{variable}'", outcomes))
            if self.modern and rng.random() < 0.3:
                testable.append(f"{variable}'")
        text, cost = self.function() if self.modern else ("", lambda v: 0)
        lines += [f"cost {text}" * self.modern, "endaction"]
        return lines, step, lambda v: fixed + cost(v)

    def start(self, mdp):
        factors = []
        for name in self.domains:
            chances = self.chances(name)
            text = " ".join(f"({value} ({p}))" for value, p in chances.items())
            factors.append(
                (f"({name} {text})", lambda v, name=name, chances=chances: chances[v[name]])
            )
        if self.unnormalised and self.rng.random() < 0.5:
            factors.append(self.tree(list(self.domains), lambda: self.number(1, 2)))
        text, f = self.combination("*", factors)
        weights = {state: f(mdp.named(state)) for state in mdp.states}
        mdp.initial = {state: weight / sum(weights.values()) for state, weight in weights.items()}
        return f"init {text}"

    def model(self):
        mdp = Explicit(list(self.domains), all_states(self.domains.values()), {}, 0.9)
        actions = {f"act_{i}": self.action(f"act_{i}") for i in range(self.rng.randint(1, 3))}
        reward_text, reward = self.function()
        for state in mdp.states:
            now = mdp.named(state)
            mdp.moves[state] = {
                name: [
                    (p, reward(now) - cost(now), tuple(v[f"{x}'"] for x in self.domains))
                    for p, v in joint(step, now)
                ]
                for name, (_, step, cost) in actions.items()
            }
        if self.modern:
            declared = " ".join(f"({n} {' '.join(values)})" for n, values in self.domains.items())
            head = [f"(variables {declared})", self.start(mdp), "unnormalized" * self.unnormalised]
        else:
            head = [f"variables ({' '.join(self.domains)})"]
        body = [line for lines, _, _ in actions.values() for line in lines]
        return "\n".join([*head, *self.named, *body, f"reward {reward_text}", "discount 0.9"]), mdp
