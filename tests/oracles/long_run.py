"""Random MDPs with free loops, dead ends, mixed signs, periodic chains and several closed classes,
and what each of their policies earns, in exact fractions. It shares no code with the planner."""

import itertools
import math
import random
from fractions import Fraction
from typing import NamedTuple

SPLITS = [[1], [1], [1], ["1/2", "1/2"], ["1/3", "2/3"], ["0.1", "0.2", "0.7"], ["0.999", "0.001"]]
REWARDS = {
    "costs": [0, -1, -1, -2, "-0.3"],
    "free": [0, 0, 0, 0, -1, -2],
    "mixed": [0, 0, -1, -1, -2, -3, 1, "0.1", 2],
    "prizes": [0],
    "shaped": [0, 0, 0, -1],
    "fatal": [0, -1, -1, 1, -math.inf],
}


class Move(NamedTuple):
    reward: Fraction | float
    chances: dict  # by next state


class Mdp(NamedTuple):
    """For each state, its moves by their actions' names. A terminal state has none."""

    moves: list

    def text(self):
        """The model in the planner's language. Its initial state is 0."""
        lines = [f"state s: int[0, {len(self.moves) - 1}] = 0"]
        lines += [f"terminal s == {s}" for s, own in enumerate(self.moves) if not own]
        for name in sorted({name for own in self.moves for name in own}) or ["a"]:
            own = {s: each[name] for s, each in enumerate(self.moves) if name in each}
            draws = {
                s: ", ".join(f"{t}: {p}" for t, p in move.chances.items())
                for s, move in own.items()
            }
            lines += [
                f"action {name} {{ require s in {{{', '.join(map(str, own or [0]))}}}",
                f"next s ~ match s {{ {''.join(f'{s}: categorical({x}), ' for s, x in draws.items())}else: s }}",
                f"reward match s {{ {''.join(f'{s}: {m.reward}, ' for s, m in own.items())}else: 0 }} }}",
            ]
        return "\n".join(lines)

    def policies(self):
        return itertools.product(*[list(own) or [None] for own in self.moves])

    def chain(self, policy):
        """A terminal state stays where it is, for nothing. An action may be a dict of chances."""
        found = []
        for s, (own, action) in enumerate(zip(self.moves, policy, strict=True)):
            shares = action if isinstance(action, dict) else {action: 1}
            chances = {} if own else {s: Fraction(1)}
            for name, share in shares.items() if own else ():
                for t, p in own[name].chances.items():
                    chances[t] = chances.get(t, 0) + share * p
            found.append(Move(sum(x * own[a].reward for a, x in shares.items() if own), chances))
        return Chain(found)


def random_mdp(seed, size=None, styles=tuple(REWARDS)):
    rng = random.Random(seed)
    size, style = size or rng.randint(2, 6), rng.choice(styles)
    reach = rng.choice([1, 2, size])
    ends = set(rng.sample(range(1, size), min(size - 1, rng.choice([0, 1, 1, 2]))))
    heights = [rng.choice([0, 1, 2, Fraction(3, 10)]) * (style == "shaped") for _ in range(size)]
    prizes = {s: rng.choice([1, 1, 0, -1, 5]) for s in sorted(ends)}

    def move(s):
        chances = {}
        for p in rng.choice(SPLITS):
            t = min(size - 1, max(0, s + rng.randint(-reach, reach + 1)))
            chances[t] = chances.get(t, 0) + Fraction(p)
        reward = rng.choice(REWARDS[style])
        extra = sum(p * (heights[t] - heights[s] + prizes.get(t, 0)) for t, p in chances.items())
        return Move(reward if reward == -math.inf else Fraction(reward) + extra, chances)

    def moves(s):
        return {name: move(s) for name in sorted(rng.sample("abc", rng.choice([1, 2, 2, 3])))}

    return Mdp([{} if s in ends else moves(s) for s in range(size)])


def solved(rows):
    """Gauss-Jordan elimination. Each row has its coefficients and then its right side."""
    rows = [list(map(Fraction, row)) for row in rows]
    for i in range(len(rows)):
        rows[i:] = sorted(rows[i:], key=lambda row: row[i] == 0)
        rows[i] = [x / rows[i][i] if x else x for x in rows[i]]
        for j, row in enumerate(rows):
            if j != i and row[i]:
                rows[j] = [x - row[i] * y if y else x for x, y in zip(row, rows[i], strict=True)]
    return [row[-1] for row in rows]


class Chain:
    def __init__(self, moves):
        self.moves, self.states = moves, range(len(moves))
        self.reach = [self._reached(s) for s in self.states]
        recurrent = [s for s in self.states if all(s in self.reach[t] for t in self.reach[s])]
        self.weights = {}  # the stationary distribution of each closed class
        for members in {tuple(sorted(self.reach[s])) for s in recurrent}:
            rows = [
                [*[moves[s].chances.get(t, 0) - (s == t) for s in members], 0] for t in members[1:]
            ]
            shares = solved([*rows, [1] * (len(members) + 1)])
            self.weights[members] = dict(zip(members, shares, strict=True))
        self.class_gains = {
            c: sum(x * moves[s].reward for s, x in each.items()) for c, each in self.weights.items()
        }
        self.is_fatal = [any(moves[t].reward == -math.inf for t in each) for each in self.reach]

    def _reached(self, start):
        found, waiting = {start}, [start]
        while waiting:
            new = self.moves[waiting.pop()].chances.keys() - found
            found |= new
            waiting += new
        return found

    def _values(self, known, paid, discount=1):
        """Solve x = paid + discount * P x, but where x is known."""
        rows = [
            [*[s == t for t in self.states], known[s]]
            if s in known
            else [*[(s == t) - discount * move.chances.get(t, 0) for t in self.states], paid(s)]
            for s, move in enumerate(self.moves)
        ]
        return solved(rows)

    def _with_fatal(self, is_fatal, known, paid):
        values = self._values(known | {s: 0 for s in self.states if is_fatal[s]}, paid)
        return [-math.inf if fatal else x for fatal, x in zip(is_fatal, values, strict=True)]

    def gains(self):
        known = {s: gain for members, gain in self.class_gains.items() for s in members}
        return self._with_fatal(self.is_fatal, known, lambda s: 0)

    def totals(self):
        """The total is minus infinity here unless the rewards surely stop."""
        paying = {s for members in self.weights for s in members if self.moves[s].reward}
        is_lost = [self.is_fatal[s] or bool(paying & self.reach[s]) for s in self.states]
        known = {s: 0 for members in self.weights for s in members}
        return self._with_fatal(is_lost, known, lambda s: self.moves[s].reward)

    def discounted(self, discount):
        return self._values({}, lambda s: self.moves[s].reward, discount)

    def swings(self):
        """For each state of a class whose rewards cancel, the mean of its partial totals."""
        found = {}
        for members, weights in self.weights.items():
            if self.class_gains[members] == 0 and any(self.moves[s].reward for s in members):
                known = {s: 0 for s in self.states if s not in members[1:]}
                bias = self._values(known, lambda s: self.moves[s].reward)
                mean = sum(x * bias[s] for s, x in weights.items())
                found |= {s: bias[s] - mean for s in members}
        return found
