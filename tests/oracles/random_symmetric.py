"""Random models with planted symmetry in three formats, and their brute-force solution.

Every formula is written in the arithmetic that the language, RDDL and Python share. The oracle
evaluates it with numpy on all states at once, and shares no code with the planner.
"""

import itertools
import math
import random
import re
from typing import NamedTuple

import numpy as np

import planner

SHAPES = ["classes", "nested", "ring", "two-way ring", "ring of classes", "grid"]
FORMATS = ["language", "rddl", "spudd"]
_NAME = re.compile(r"[a-z]\w*'?")


class Site(NamedTuple):
    """An object. Sites of one kind follow the same formulas."""

    name: str
    kind: int
    neighbours: list  # of names
    group: str  # which a further action may name


def _sites(rng, shape):
    if shape == "classes":
        sizes = rng.choice([[2], [3], [4], [5], [2, 2], [3, 2], [1, 3], [1, 4], [1, 2, 2]])
        names = [[f"c{k}n{i}" for i in range(size)] for k, size in enumerate(sizes)]
        seen = [rng.choice(names) for _ in sizes]
        return [
            Site(x, k, [y for y in seen[k] if y != x], f"c{k}")
            for k, own in enumerate(names)
            for x in own
        ]
    if shape in ("ring", "two-way ring"):
        n, steps = rng.randint(3, 6), [1] if shape == "ring" else [1, -1]
        return [Site(f"r{i}", 0, [f"r{(i + d) % n}" for d in steps], "r") for i in range(n)]
    outer, inner = (3, 2) if shape == "ring of classes" else rng.choice([(2, 2), (2, 3), (3, 2)])
    cells = list(itertools.product(range(outer), range(inner)))
    touches = {
        "nested": lambda i, j, k, m: i == k,
        "ring of classes": lambda i, j, k, m: k == (i + 1) % outer,
        "grid": lambda i, j, k, m: i == k or j == m,
    }[shape]
    return [
        Site(
            f"g{i}n{j}",
            0,
            [f"g{k}n{m}" for k, m in cells if (i, j) != (k, m) and touches(i, j, k, m)],
            f"g{i}",
        )
        for i, j in cells
    ]


class SymmetricModel:
    """If it `is_broken`, one number of one object differs from that of the seed's own model."""

    def __init__(self, seed, is_broken=False):
        self.rng = rng = random.Random(seed)
        self.shape, self.format = SHAPES[seed % len(SHAPES)], rng.choice(["language", *FORMATS])
        sites, is_rich = _sites(rng, self.shape), self.format != "spudd"
        fields = "xy"[: 1 + (len(sites) <= 4 and rng.random() < 0.6)]
        is_wide = self.format == "language" and len(sites) * len(fields) <= 5
        top = 1 + (is_wide and rng.random() < 0.4)
        self.tops = {f + site.name: top for site in sites for f in fields}
        self.tops = dict(rng.sample(list(self.tops.items()), len(self.tops)))
        self.wind = self._number() if is_rich and rng.random() < 0.3 else None
        self.discount, self.horizon = rng.choice([(1, 1), (1, 3), (0.9, 4), (0.6, math.inf)])
        self._choose_actions(sites)
        self._choose_formulas(sites, fields, top, is_rich, is_broken)
        self.starts = {v: rng.choice([0, 1, 1, 0.3]) for v in self.tops}
        if self.format == "rddl" or rng.random() < 0.4:
            self.starts = {v: rng.randint(0, 1) for v in self.tops}
        is_weighted = self.format == "language" and rng.random() < 0.2
        self.weight = " + ".join(rng.sample(list(self.tops), 2)) if is_weighted else None

    def _number(self):
        return self.rng.choice([0, 0.25, 1, *[round(self.rng.random(), 2)] * 3])

    def _choose_actions(self, sites):
        rng, flags = self.rng, []
        if rng.random() < 0.8:
            flags += [f"fix{site.name}" for site in sites]
        if rng.random() < 0.5 or not flags:
            flags += dict.fromkeys(f"tend{site.group}" for site in sites)
        self.flags = rng.sample(flags, len(flags)) if rng.random() < 0.5 else flags
        self.most = rng.choice([1, 2, 2, 3]) if self.format == "rddl" else 1
        counts = range(self.format != "rddl" and rng.random() < 0.4, self.most + 1)
        self.actions = [c for n in counts for c in itertools.combinations(self.flags, n)]

    def _choose_formulas(self, sites, fields, top, is_rich, is_broken):
        rng, self.chances, self.rewards, self.needs = self.rng, {}, [], {}
        weights = {(s.kind, f): [self._number() for _ in range(13)] for s in sites for f in fields}
        is_linked, pays_for_change, has_needs, ends = (
            is_rich and rng.random() < 0.3 for _ in range(4)
        )
        is_free = rng.random() < 0.5  # then actions often tie
        odd, place = (rng.choice(sites[-2:]), rng.choice(fields)), rng.choice([0, 1, 8, 9])
        for site, f in itertools.product(sites, fields):
            w, own = list(weights[site.kind, f]), f + site.name
            w[place] += 0.125 * (is_broken and (site, f) == odd)
            fix, tend = (
                x if x in self.flags else "0" for x in (f"fix{site.name}", f"tend{site.group}")
            )
            around = [f + name for name in rng.sample(site.neighbours, len(site.neighbours))]
            terms = [
                "1",
                own,
                f"{fields[0] + site.name} * {fields[-1] + site.name}",
                f"({' + '.join(around) or 0}) * {own}",
                fix,
                f"{tend} * ({top} - {own})",
                "wind" if self.wind is not None else "0",
                f"x{site.name}'" if is_linked and f == "y" else "0",
            ]
            sizes = [1, top, top * top, len(around) * top * top, 1, top, 1, top]
            base = weights[site.kind, f]
            scale = math.ceil(sum(x * y for x, y in zip(base, sizes, strict=False)) + 0.25)
            total = " + ".join(f"{x} * {term}" for x, term in zip(w, terms, strict=False))
            self.chances[own] = f"({total}) / {scale}"
            self.rewards += [
                f"{w[8]} * {own}",
                f"(0 - {w[9]}) * {own} * ({' + '.join(around) or 1})",
            ]
            self.rewards += [f"(0 - {w[10]}) * {fix} * {own}", f"(0 - {w[11]}) * {tend}"] * (
                not is_free
            )
            self.rewards += [f"{w[12]} * {own} * ({top} - {own}')"] * pays_for_change
            if has_needs and () in self.actions and fix != "0":
                self.needs[fix] = f"x{site.name}"
        self.ends_at = sum(self.tops.values()) if ends else None

    def action_names(self):
        return [",".join(action) or "noop" for action in self.actions]

    def text(self):
        return getattr(self, f"_as_{self.format}")()

    def _under(self, action, formula):
        return _NAME.sub(
            lambda m: str(int(m[0] in action)) if m[0] in self.flags else m[0], formula
        )

    def _as_language(self):
        def draw(v, chance):
            return f"bernoulli({chance})" if self.tops[v] == 1 else f"binomial(2, {chance})"

        lines = [
            f"state {v}: {'bool' if top == 1 else 'int[0, 2]'}"
            + f" ~ {draw(v, self.starts[v])}" * (not self.weight)
            for v, top in self.tops.items()
        ]
        lines += [f"initial {self.weight}"] * bool(self.weight)
        lines += [f"let wind ~ bernoulli({self.wind})"] * (self.wind is not None)
        lines += [f"terminal {' + '.join(self.tops)} == {self.ends_at}"] * bool(self.ends_at)
        for name, action in zip(self.action_names(), self.actions, strict=True):
            lines += [f"action {name} {{"]
            lines += [
                f"next {v} ~ {draw(v, self._under(action, p))}" for v, p in self.chances.items()
            ]
            lines += [f"reward {self._under(action, term)}" for term in self.rewards]
            lines += [f"require {self.needs[x]} + 0 == 0" for x in action if x in self.needs]
            lines += ["}"]
        return "\n".join(lines)

    def _as_rddl(self):
        fluents = [f"{v} : {{ state-fluent, bool, default = false }};" for v in self.tops]
        fluents += [f"{x} : {{ action-fluent, bool, default = false }};" for x in self.flags]
        cpfs = [f"{v}' = Bernoulli({p});" for v, p in self.chances.items()]
        if self.wind is not None:
            fluents.append("wind : { interm-fluent, bool };")
            cpfs.append(f"wind = Bernoulli({self.wind});")
        needs = " ".join(f"{x} => ~{v};" for x, v in self.needs.items())
        needs = needs and f"action-preconditions {{ {needs} }};"
        end = f"termination {{ {' + '.join(self.tops)} == {self.ends_at}; }};" * bool(self.ends_at)
        first = " ".join(f"{v} = {'true' if p else 'false'};" for v, p in self.starts.items())
        return f"""domain d {{ pvariables {{ {" ".join(fluents)} }}; cpfs {{ {" ".join(cpfs)} }};
            reward = {" + ".join(self.rewards)}; {needs} {end} }}
            non-fluents n {{ domain = d; }}
            instance i {{ domain = d; non-fluents = n; init-state {{ {first} }};
            max-nondef-actions = {self.most}; horizon = 5; discount = 1.0; }}"""

    def _as_spudd(self):
        def tree(formula, leaf):
            """Each tree tests its variables in an order of its own."""
            names = sorted(set(_NAME.findall(formula)))
            self.rng.shuffle(names)
            code = compile(formula, "formula", "eval")

            def below(known):
                if len(known) == len(names):
                    return leaf(round(eval(code, {}, known), 10))
                name = names[len(known)]
                return (
                    f"({name} (true {below(known | {name: 1})}) (false {below(known | {name: 0})}))"
                )

            return below({})

        def coin(name, p):
            return f"({name} (true ({p:.10f})) (false ({1 - p:.10f})))"

        lines = ["(variables " + " ".join(f"({v} true false)" for v in self.tops) + ")"]
        lines += ["init [* " + " ".join(coin(v, p) for v, p in self.starts.items()) + "]"]
        for name, action in zip(self.action_names(), self.actions, strict=True):
            lines += [f"action {name}"]
            for v, p in self.chances.items():
                lines += [f"{v} " + tree(self._under(action, p), lambda p, v=v: coin(v + "'", p))]
            costs = [
                tree(self._under(action, x), lambda r: f"({0 - r:.10f})") for x in self.rewards
            ]
            lines += [f"cost [+ {' '.join(costs)}]", "endaction"]
        return "\n".join([*lines, "reward (0.0)", "discount 0.9", "horizon 5"])

    def states(self):
        return np.array(list(itertools.product(*[range(top + 1) for top in self.tops.values()])))

    def arrays(self):
        """Chances by action, state and next state; rewards, with -inf if illegal; the terminal
        states; and the chances of the initial states."""
        columns = dict(zip(self.tops, self.states().T.astype(float), strict=True))
        known = {v: x[:, None] for v, x in columns.items()} | {
            v + "_": x for v, x in columns.items()
        }
        count = len(self.states())

        def mass(v, p, x):
            ways = np.where(x == 1, self.tops[v], 1)
            return ways * p**x * (1 - p) ** (self.tops[v] - x)

        def of(formula, names):
            chance = eval(formula.replace("'", "_"), {}, names)
            return np.round(chance, 10) if self.format == "spudd" else chance

        chances, rewards = np.zeros((len(self.actions), count, count)), []
        for own, action in zip(chances, self.actions, strict=True):
            names = known | {flag: float(flag in action) for flag in self.flags}
            for wind, p in [(0, 1)] if self.wind is None else [(0, 1 - self.wind), (1, self.wind)]:
                each = [
                    mass(v, of(x, names | {"wind": wind}), columns[v])
                    for v, x in self.chances.items()
                ]
                own += p * math.prod(each)
            reward = (own * sum(of(term, names) for term in self.rewards)).sum(axis=1)
            needs = sum(columns[self.needs[x]] for x in action if x in self.needs)
            rewards.append(np.where(needs == 0, reward, -math.inf))
        first = math.prod(mass(v, p, columns[v]) for v, p in self.starts.items())
        first = eval(self.weight, {}, columns) if self.weight else first
        return (
            chances,
            np.array(rewards),
            sum(columns.values()) == self.ends_at,
            first / first.sum(),
        )


def check_symmetric_model(seed, is_broken, folder, **options):
    """Solve with symmetry forced, save and open the solution, and compare every claim with brute
    force. Gives the summary's `symmetry`."""
    spec = SymmetricModel(seed, is_broken)
    settings = {"horizon": spec.horizon, "discount": spec.discount, "all_states": seed % 5 == 0}
    found = planner.solve(planner.parse(spec.text()), symmetry="on", **settings, **options)
    planner.save_solution(found, folder)
    solution, summary = planner.load_solution(folder), found.summary
    # The RDDL reader leaves out an action that is never legal.
    numbers = np.array([*map(spec.action_names().index, solution.actions), -1])

    chances, rewards, is_terminal, first = spec.arrays()
    moves = ((chances > 0) & (rewards > -math.inf)[:, :, None]).any(axis=0) & ~is_terminal[:, None]
    reached = (first > 0) | settings["all_states"]
    while (more := reached | moves[reached].any(axis=0)).sum() > reached.sum():
        reached = more
    # SPUDD lists true before false.
    rows = (
        1 - spec.states()
        if solution.variables[0].domain.values[0] in (True, "true")
        else spec.states()
    )
    rows, places = rows[reached], np.arange(len(reached))

    def q(value):
        return np.where(is_terminal, 0, rewards + spec.discount * chances @ value)

    is_finite = spec.horizon < math.inf
    optimal, earned, policy = np.zeros((3, len(reached)), float)
    for steps in range(1, spec.horizon + 1 if is_finite else 75):
        optimal = (each := q(optimal)).max(axis=0)
        stage = steps if is_finite else None
        if is_finite or steps == 1:
            policy = np.zeros(len(reached), int)
            # A few states are mapped to their orbits one by one, and many by a table.
            few = planner.load_solution(folder).policy.decide(rows[seed % 3 :: 3], stage).actions
            policy[reached] = numbers[actions := solution.policy.decide(rows, stage).actions]
            assert (few == actions[seed % 3 :: 3]).all()
            assert ((actions == -1) == is_terminal[reached]).all()
            assert (solution.policy.diagram(stage).evaluate(rows) == actions).all()
        earned = np.where(reached, q(earned)[policy, places], 0)
        if is_finite:
            errors = abs(solution.value_function.at(rows, steps) - optimal[reached])
            assert errors.max() <= solution.error_at(steps) + 1e-14 < 1e-9
            # No earlier action is as good, unless it may have been rounded to just less.
            earliest = (each >= optimal - 1e-15 * abs(optimal)).argmax(axis=0)
            assert options or (policy <= earliest)[reached].all()

    values, noise = np.array(solution.value_function.at(rows)), 1e-13
    assert abs(values - optimal[reached]).max() <= summary["error_bound"] + noise < 1.1e-6
    assert abs(earned - optimal)[reached].max() <= summary["policy_loss_bound"] + noise
    assert summary["lower"] - noise <= first @ optimal <= summary["upper"] + noise
    assert abs(solution.value_function.diagram().evaluate(rows) - values).max() <= noise
    if seed % 2:
        evaluated = planner.evaluate(solution)
        errors = abs(evaluated.value_function.at(rows) - earned[reached])
        assert errors.max() <= evaluated.summary["error_bound"] + noise < 1e-5
    if summary.get("symmetry", {}).get("nodes_of", "model") == "model":
        assert summary["value_nodes"] == solution.value_function.diagram().size
        assert summary["policy_nodes"] == solution.policy.diagram().size
    return summary.get("symmetry")
