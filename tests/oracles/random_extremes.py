"""Seeded random models at extreme scales, in every format, with a solver in exact fractions."""

import itertools
import math
import random
from decimal import Decimal
from fractions import Fraction

import planner
from tests.support import are_solved, read

FORMATS = ("language", "classic", "modern", "rddl", "cmdp")
_APPROXIMATIONS = [
    {},
    {},
    {"approx": 0.05},
    {"approx": 1e-6},
    {"approx_step": 0.02},
    {"max_nodes": 6},
]


def _text(number):
    return f"{number:f}" if "." in f"{number:f}" else f"{number:f}.0"


class ExtremeModel:
    """A tree is a number, or a variable's position with the trees for true and for false."""

    def __init__(self, seed):
        self.rng = rng = random.Random(seed)
        self.size = rng.randint(1, 4)
        self.exponents = rng.choice([[-9], [0], [12], [-9, 0], [0, 12], range(-9, 13)])
        self.actions = [
            [self._tree(self._chance) for _ in range(self.size)] for _ in range(rng.randint(1, 3))
        ]
        self.reward = self._tree(self._reward)
        self.start = tuple(rng.random() < 0.5 for _ in range(self.size))
        self.states = list(itertools.product([False, True], repeat=self.size))

    def _tree(self, leaf, depth=3):
        if not depth or self.rng.random() < 0.2:
            return leaf()
        return (
            self.rng.randrange(self.size),
            self._tree(leaf, depth - 1),
            self._tree(leaf, depth - 1),
        )

    def _chance(self):
        tiny = Decimal(10) ** -self.rng.choice([3, 6, 9, 12, 15])
        return self.rng.choice(
            [Decimal(0), Decimal(1), tiny, 1 - tiny, Decimal(self.rng.randrange(100)) / 100]
        )

    def _reward(self):
        return (
            Decimal(self.rng.randint(-99, 99)) / 10 * Decimal(10) ** self.rng.choice(self.exponents)
        )

    def text(self, kind):
        def spelt(tree, test, leaf):
            if not isinstance(tree, tuple):
                return leaf(tree)
            return test.format(f"x{tree[0]}", *[spelt(each, test, leaf) for each in tree[1:]])

        def dynamics(action, line, test, leaf):
            return " ".join(
                line.format(f"x{i}", spelt(tree, test, leaf)) for i, tree in enumerate(action)
            )

        def actions(frame, *forms):
            return " ".join(
                frame.format(f"a{n}", dynamics(a, *forms)) for n, a in enumerate(self.actions)
            )

        names = [f"x{i}" for i in range(self.size)]
        start = dict(zip(names, [str(x).lower() for x in self.start], strict=True))
        if kind == "language":
            test = "(if {} then {} else {})"
            states = " ".join(f"state {name}: bool = {x}" for name, x in start.items())
            body = actions("action {} {{ {} }}", "next {} ~ bernoulli({})", test, _text)
            return f"{states} {body} reward {spelt(self.reward, test, _text)}"
        if kind == "rddl":
            test, number = "(if ({}) then {} else {})", lambda x: f"({_text(x)})"
            fluents = [
                f"{name}: {{state-fluent, bool, default = {x}}};" for name, x in start.items()
            ]
            fluents += [
                f"a{n}: {{action-fluent, bool, default = false}};"
                for n in range(1, len(self.actions))
            ]
            draws = []
            for name, trees in zip(names, zip(*self.actions, strict=True), strict=True):
                usual, *others = [spelt(tree, test, number) for tree in trees]
                cases = "".join(f"if (a{n}) then {p} else " for n, p in enumerate(others, start=1))
                draws.append(f"{name}' = Bernoulli({cases}{usual});")
            return (
                f"domain d {{ pvariables {{ {' '.join(fluents)} }}; cpfs {{ {' '.join(draws)} }}; "
                f"reward = {spelt(self.reward, test, number)}; }} "
                "instance i { domain = d; max-nondef-actions = 1; horizon = 1; discount = 1.0; }"
            )
        if kind == "modern":
            test = "({} (true {}) (false {}))"
            body = actions(
                "action {} {} endaction", "{} {}", test, lambda p: f"({_text(p)} {_text(1 - p)})"
            )
            head = "(variables " + " ".join(f"({name} true false)" for name in names) + ")"
            return f"{head} {body} reward {spelt(self.reward, test, lambda x: f'({_text(x)})')} discount 0.9"
        test, leaf = "({} {} {})", lambda x: f"({_text(x)})"
        reward = spelt(self.reward, test, leaf)
        if kind == "classic":
            body = actions("action {} {} endaction", "{} {}", test, leaf)
            return f"variables ({' '.join(names)}) {body} reward {reward} discount 0.9"
        body = actions(f"action {{}} {{}} reward {reward} endaction", "{}' {}", test, leaf)
        head = f"cvariables () min-values () max-values () bvariables ({' '.join(names)}) ivariables ()"
        return f"{head} {body} discount 1.0 iterations 1"


class ExactSolver:
    """Policy iteration with Gaussian elimination, or plain backups, with no rounding."""

    def __init__(self, model, discount, is_decimal):
        """XADDs take a number as it is written, and the other backends take its double."""

        def at(tree, state):
            while isinstance(tree, tuple):
                tree = tree[1] if state[tree[0]] else tree[2]
            return Fraction(tree if is_decimal else float(tree))

        def row(action, state):
            chances = [at(tree, state) for tree in action]
            return [
                math.prod(p if x else 1 - p for p, x in zip(chances, t, strict=True))
                for t in model.states
            ]

        self.discount = at(Decimal(str(discount)), None)
        self.rewards = [at(model.reward, state) for state in model.states]
        self.rows = [[row(action, state) for action in model.actions] for state in model.states]

    def q(self, value):
        return [
            [
                r + self.discount * sum(p * x for p, x in zip(row, value, strict=True) if p)
                for row in rows
            ]
            for r, rows in zip(self.rewards, self.rows, strict=True)
        ]

    def optimal(self, horizon):
        value = [0] * len(self.rewards)
        for _ in range(horizon) if horizon < math.inf else ():
            value = list(map(max, self.q(value)))
        last = None
        while horizon == math.inf and value != last:
            last, value = value, self.for_ever([q.index(max(q)) for q in self.q(value)])
        return value

    def earned(self, policies):
        value = [0] * len(self.rewards)
        for policy in policies:
            value = [q[action] for q, action in zip(self.q(value), policy, strict=True)]
        return value

    def for_ever(self, policy):
        system = [
            [
                *[(s == t) - self.discount * p for t, p in enumerate(self.rows[s][a])],
                self.rewards[s],
            ]
            for s, a in enumerate(policy)
        ]
        for i in range(len(system)):  # the diagonal dominates, so no pivot is 0
            pivot = system[i] = [x / system[i][i] for x in system[i]]
            for j, other in enumerate(system):
                if j != i and other[i]:
                    system[j] = [x - other[i] * y for x, y in zip(other, pivot, strict=True)]
        return [equation[-1] for equation in system]


def check_an_extreme_model(seed, backend=None):
    """Every claim of one random run, with no allowance for noise."""
    model = ExtremeModel(seed)
    rng, kind = model.rng, FORMATS[seed % len(FORMATS)]
    has_start = kind in ("language", "rddl")
    drawn = rng.choice(["auto", "table", "add", "aadd", "xadd", *["sparse"] * has_start])
    backend = backend or drawn
    horizon = rng.choice([1, 3, 8] if backend == "xadd" else [1, 3, 8, 8, math.inf, math.inf])
    discount = rng.choice(
        [0.5, 0.9, 0.99, 0.9999] if horizon == math.inf else [0, 0.9, 0.999999999, 1]
    )
    options = rng.choice(_APPROXIMATIONS) | {
        "horizon": horizon,
        "discount": discount,
        "backend": backend,
    }
    if backend == "xadd" and "max_nodes" in options:
        options["max_nodes"] = 32  # it merges no leaves of different finite states
    options["all_states"] = backend != "sparse" and rng.random() < 0.5
    last = rng.choice([2, 300, 300, 300])

    def stop(report):
        if report.iteration == last:
            raise KeyboardInterrupt

    solution = planner.solve(read(model.text(kind)), observer=stop, **options)
    summary, exact = solution.summary, ExactSolver(model, discount, backend == "xadd")
    optimal = exact.optimal(horizon)
    points = [
        [
            v.domain.indices.get(x, v.domain.indices.get(str(x).lower()))
            for v, x in zip(solution.variables, state, strict=True)
        ]
        for state in model.states
    ]
    solved = [s for s, is_solved in enumerate(are_solved(solution, points)) if is_solved]

    def policy(steps):
        names = [d.action for d in solution.decisions([points[s] for s in solved], steps)]
        chosen = {
            s: 0 if name == "noop" else int(name[1:]) for s, name in zip(solved, names, strict=True)
        }
        return [chosen.get(s, 0) for s in range(len(points))]

    if horizon == math.inf:
        earned = exact.for_ever(policy(None))
    else:
        earned = exact.earned([policy(min(k + 1, summary["iterations"])) for k in range(horizon)])
    for s, value in zip(
        solved, solution.value_function.at([points[s] for s in solved]), strict=True
    ):
        assert abs(Fraction(value) - optimal[s]) <= summary["error_bound"], "value"
        assert optimal[s] - earned[s] <= summary["policy_loss_bound"], "policy"
    if has_start:
        assert summary["lower"] <= optimal[model.states.index(model.start)] <= summary["upper"], (
            "initial state"
        )
    largest = max(abs(optimal[s]) for s in solved)
    if (
        summary["status"] == "solved"
        and horizon < math.inf
        and options.keys().isdisjoint(["approx_step", "max_nodes"])
    ):
        assert summary["error_bound"] <= options.get("approx", 0) * largest + 1e-9 * max(
            1, largest
        ), "promise"
