"""Small random POMDPs, each as text and as plain tables, with a belief tree that shares no code
with the planner."""

import itertools
import math
import random
from collections import defaultdict

import numpy as np

STATES = list(itertools.product(range(3), range(2)))


class RandomPomdp:
    """x moves by a draw that the first observation reads too. The second observation is absent, or
    shows y', or reads the state before the step. Action a0 is always legal."""

    def __init__(self, seed):
        self._rng = rng = random.Random(seed)
        self.discount = rng.choice([1, 0.9])
        self.second = rng.choice([None, "y'", "x == 0"])
        self.terminal = rng.choice([None, rng.choice(STATES)])
        self.first = self._table(6)
        self.actions = [
            {
                "coin": self._table(2),
                "x": self._table(3, 2, 3),
                "y": self._table(3, 2, 2),
                "o": self._table(3, 2, 2),
                "reward": [[rng.randint(-9, 9) for _ in range(2)] for _ in range(3)],
                "illegal": rng.choice([None, rng.choice(STATES)]) if number else None,
            }
            for number in range(rng.randint(2, 3))
        ]
        self.start = {s: w / sum(self.first) for s, w in zip(STATES, self.first, strict=True) if w}

    def _table(self, *shape):
        if len(shape) > 1:
            return [self._table(*shape[1:]) for _ in range(shape[0])]
        weights = [self._rng.choice([0, 0, 1, 2, 7]) for _ in range(shape[0])]
        weights[self._rng.randrange(shape[0])] += 1
        return weights

    def text(self):
        lines = ["state x: 0..2", "state y: 0..1", "observation o: 0..1"]
        lines += [f"param first = {self.first}", "initial first[2 * x + y + 1]"]
        if self.second:
            lines += ["observation q: bool", f"observe q = ({self.second}) == 1"]
        if self.terminal:
            lines.append("terminal x == {} and y == {}".format(*self.terminal))
        for n, action in enumerate(self.actions):
            lines += [
                f"param {key}{n} = {action[key]}" for key in ("coin", "x", "y", "o", "reward")
            ]
            lines += [
                f"action a{n} {{",
                f"let c: 0..1 ~ weighted(i: coin{n}[i + 1] for i in 0..1)",
                f"next x ~ weighted(i: x{n}[x + 1][c + 1][i + 1] for i in 0..2)",
                f"next y ~ weighted(i: y{n}[x + 1][y + 1][i + 1] for i in 0..1)",
                f"observe o ~ weighted(i: o{n}[x' + 1][c + 1][i + 1] for i in 0..1)",
                f"reward reward{n}[x + 1][y + 1]",
                "require x != {} or y != {}".format(*action["illegal"])
                if action["illegal"]
                else "",
                "}",
            ]
        return "\n".join([*lines, f"discount {self.discount}"])

    def reward(self, state, number):
        action = self.actions[number]
        if state == self.terminal:
            return 0
        return -math.inf if state == action["illegal"] else action["reward"][state[0]][state[1]]

    def outcomes(self, state, number):
        """Each is a chance, the next state, and the positions of what is seen."""
        action, (x, y) = self.actions[number], state
        if state in (self.terminal, action["illegal"]):
            return
        for c, p in _shares(action["coin"]):
            for (x2, q), (y2, r) in itertools.product(
                _shares(action["x"][x][c]), _shares(action["y"][x][y])
            ):
                second = {None: (), "y'": (y2,), "x == 0": (int(x == 0),)}[self.second]
                for o, s in _shares(action["o"][x2][c]):
                    yield p * q * r * s, (x2, y2), (o, *second)

    def successors(self, belief, number):
        """Not scaled to sum to 1."""
        found = defaultdict(lambda: defaultdict(float))
        for state, p in belief.items():
            for q, after, seen in self.outcomes(state, number):
                found[seen][after] += p * q
        return found

    def action_value(self, belief, number, steps, discount):
        value = sum(p * self.reward(state, number) for state, p in belief.items())
        if steps == 1 or value == -math.inf:
            return value
        futures = [
            self.optimal(b, steps - 1, discount) for b in self.successors(belief, number).values()
        ]
        return value + discount * sum(futures)

    def optimal(self, belief, steps, discount):
        return max(self.action_value(belief, n, steps, discount) for n in range(len(self.actions)))

    def earned(self, graph, discount):
        """By the graph, from a linear system over the pairs of a node and a state that it meets."""
        pairs = [(0, state) for state in self.start]
        places, moves = {pair: i for i, pair in enumerate(pairs)}, []
        for node, state in pairs:
            for p, after, seen in self.outcomes(state, graph.nodes[node].action):
                if (pair := (_follow(graph, node, seen), after))[0] is not None:
                    if places.setdefault(pair, len(pairs)) == len(pairs):
                        pairs.append(pair)
                    moves.append((places[node, state], places[pair], p))
        system = np.eye(len(pairs))
        for source, target, p in moves:
            system[source, target] -= discount * p
        rewards = [self.reward(state, graph.nodes[node].action) for node, state in pairs]
        assert -math.inf not in rewards
        return np.linalg.solve(system, rewards)[: len(self.start)] @ list(self.start.values())


def _shares(weights):
    return [(value, weight / sum(weights)) for value, weight in enumerate(weights) if weight]


def _follow(graph, number, seen):
    """As docs/solution-format.md says."""
    node = graph.nodes[number]
    signals = graph.alphabets[node.alphabet]
    if not signals:
        return node.successors[0] if node.successors else None
    edges = sorted((s.positions, n) for s, n in zip(signals, node.successors, strict=True))
    return ([edges[0][1]] + [n for positions, n in edges if positions <= seen])[-1]
