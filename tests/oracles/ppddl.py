"""A slow interpreter of PPDDL that shares no code with the reader, and random problems for it."""

import itertools
import math
import random
import re
from collections import defaultdict
from fractions import Fraction


def parsed(text):
    stack = [[]]
    for token in re.findall(r"[()]|[^\s()]+", re.sub(r";.*", "", text.lower())):
        if token == "(":
            stack.append([])
        else:
            item = stack.pop() if token == ")" else token
            stack[-1].append(item)
    return stack[0]


def typed(words):
    """The lists here give each name its own type."""
    return list(zip(words[::3], words[2::3], strict=True))


def name(words):
    return f"{words[0]}({','.join(words[1:])})" if words[1:] else words[0]


class Enumeration:
    """All reachable states. `moves[state][action]` lists (chance, next state, reward)."""

    def __init__(self, text):
        sections = [section for definition in parsed(text) for section in definition[2:]]
        self.parts = parts = defaultdict(list, {each[0]: each[1:] for each in sections})
        self.parents = dict(typed(parts[":types"]))
        self.objects = typed(parts[":constants"] + parts[":objects"])
        self.goal_reward = float(Fraction(parts[":goal-reward"][0])) if parts[":goal-reward"] else 0
        actions = [
            (each[1], dict(zip(each[2::2], each[3::2], strict=True)))
            for each in sections
            if each[0] == ":action"
        ]
        self.first = self.successors(["and", *parts[":init"]], frozenset(), {})
        self.moves, waiting = {}, [state for _, state, _ in self.first]
        while waiting:
            if (state := waiting.pop()) in self.moves:
                continue
            self.moves[state] = {
                name([word, *binding.values()]): self.successors(keys[":effect"], state, binding)
                for word, keys in ([] if self.is_goal(state) else actions)
                for binding in self.bindings(keys.get(":parameters", []), {})
                if self.holds(keys.get(":precondition", ["and"]), state, binding)
            }
            waiting += [after for move in self.moves[state].values() for _, after, _ in move]
        self.goals = set(filter(self.is_goal, self.moves))

    def is_goal(self, state):
        return self.holds(self.parts[":goal"][0], state, {})

    def bindings(self, variables, outer):
        def has(kind, wanted):
            return kind == wanted or (kind in self.parents and has(self.parents[kind], wanted))

        ranges = [[x for x, kind in self.objects if has(kind, t)] for _, t in typed(variables)]
        return [
            outer | dict(zip(variables[::3], objects, strict=True))
            for objects in itertools.product(*ranges)
        ]

    def holds(self, form, state, binding):
        match form:
            case ["and" | "or" as word, *parts]:
                return (all if word == "and" else any)(self.holds(x, state, binding) for x in parts)
            case ["not", part]:
                return not self.holds(part, state, binding)
            case ["imply", first, second]:
                return self.holds(["or", ["not", first], second], state, binding)
            case ["forall" | "exists" as word, variables, part]:
                truths = (self.holds(part, state, b) for b in self.bindings(variables, binding))
                return (all if word == "forall" else any)(truths)
            case ["=", first, second]:
                return binding.get(first, first) == binding.get(second, second)
        return name([binding.get(word, word) for word in form]) in state

    def outcomes(self, form, state, binding):
        """Each is a chance, the added atoms, the deleted ones, and a reward."""
        none = frozenset()
        match form:
            case ["and", *parts]:
                return _independent([self.outcomes(x, state, binding) for x in parts])
            case ["forall", variables, part]:
                each = self.bindings(variables, binding)
                return _independent([self.outcomes(part, state, b) for b in each])
            case ["when", condition, part]:
                holds = self.holds(condition, state, binding)
                return self.outcomes(part if holds else ["and"], state, binding)
            case ["probabilistic", *pairs]:
                chances = list(map(Fraction, pairs[::2]))
                branches = zip([*chances, 1 - sum(chances)], [*pairs[1::2], ["and"]], strict=True)
                return [
                    (float(p) * q, *rest)
                    for p, part in branches
                    for q, *rest in self.outcomes(part, state, binding)
                    if p
                ]
            case ["increase" | "decrease" as word, [subject], amount]:
                is_gain = (word == "increase") == (subject == "reward")
                return [(1, none, none, float(Fraction(amount)) * (1 if is_gain else -1))]
            case ["not", atom]:
                return [(1, none, frozenset([name([binding.get(x, x) for x in atom])]), 0)]
        return [(1, frozenset([name([binding.get(x, x) for x in form])]), none, 0)]

    def successors(self, effect, state, binding):
        each = self.outcomes(effect, state, binding)
        return [(p, (state - deleted) | added, reward) for p, added, deleted, reward in each]

    def worth(self, objective, move, values, discount=1):
        def paid(after, reward):
            if objective == "reward":
                return reward + self.goal_reward * (after in self.goals)
            return -1 if objective == "steps" else after in self.goals

        return sum(p * (paid(after, r) + discount * values[after]) for p, after, r in move)

    def values(self, objective, horizon, discount=1):
        """The best total of each state, with steps as negative rewards. A goal is worth 0."""
        values, doomed = dict.fromkeys(self.moves, 0.0), set()
        if objective == "steps" and horizon == math.inf and discount == 1:
            doomed = set(self.moves) - self.surely_arriving()
            values |= dict.fromkeys(doomed, -math.inf)
        for _ in range(min(horizon, 100_000)):
            old, values = values, dict(values)
            for state in self.moves.keys() - self.goals - doomed:
                idle = discount * old[state] - 1 if objective == "steps" else 0
                each = [self.worth(objective, x, old, discount) for x in self.moves[state].values()]
                values[state] = max(each, default=idle)
            if all(old[s] == x or abs(old[s] - x) < 1e-13 for s, x in values.items()):
                break
        return values

    def surely_arriving(self):
        safe = set(self.moves)
        while True:
            arriving = set(self.goals)
            while more := {
                state
                for state in safe - arriving
                for move in self.moves[state].values()
                if (after := {x for _, x, _ in move}) <= safe and after & arriving
            }:
                arriving |= more
            if arriving == safe:
                return safe
            safe = arriving

    def value(self, objective, values):
        """From the initial state. One that is a goal has reached it, but earns no reward."""
        sure = self.goals if objective == "probability" else ()
        return sum(p * (values[state] + (state in sure)) for p, state, _ in self.first)


def _independent(lists):
    joint = {(frozenset(), frozenset(), 0): 1}
    for outcomes in lists:
        before, joint = joint, defaultdict(float)
        for (added, deleted, reward), p in before.items():
            for q, more, fewer, paid in outcomes:
                joint[added | more, deleted | fewer, reward + paid] += p * q
    return [(p, *key) for key, p in joint.items()]


def random_problem(seed):
    """Things move between places, so that atoms exclude each other, unless an effect spoils that."""
    rng = random.Random(seed)
    names = {"place": ["home", *[f"p{i}" for i in range(rng.randint(1, 3))]]}
    names["thing"] = ["t0", "box"][: rng.randint(1, 2)]
    fluents = {"lit": ["place"], "a": [], "b": [], "at": ["thing", "place"], "held": ["thing"]}
    numbers, is_tidy = itertools.count(), rng.random() < 0.6

    def term(kind, scope):
        return rng.choice(
            [x for x, t in scope if t == kind] or ["home" if kind == "place" else "t0"]
        )

    def atom(scope, predicates):
        predicate, kinds = rng.choice(list(predicates.items()))
        return f"({' '.join([predicate, *[term(kind, scope) for kind in kinds]])})"

    def bound(scope):
        variable, kind = f"?v{next(numbers)}", rng.choice(["place", "thing"])
        return f"({variable} - {kind})", [*scope, (variable, kind)]

    def condition(scope, depth):
        word = rng.choice(["and", "or", "not", "imply", "forall", "exists", "=", "", "", ""])
        if not (depth and word):
            return atom(scope, fluents | {"road": ["place", "place"]})
        if word == "=":
            return f"(= {term('place', scope)} {term('place', scope)})"
        if word in ("forall", "exists"):
            variables, inner = bound(scope)
            return f"({word} {variables} {condition(inner, depth - 1)})"
        parts = [condition(scope, depth - 1) for _ in range(1 + (word != "not"))]
        return f"({word} {' '.join(parts)})"

    def chance(first, second):
        p, q = rng.choice([("0.5", "1/4"), (".8", "0.2"), ("2/5", "0"), ("1/3", "1/3"), ("1", "0")])
        return f"(probabilistic {p} {first} {q} {second})"

    def effect(scope, depth):
        word = rng.choice(["and", "when", "forall", "chance", "chance", "pay", "", ""])
        if word == "pay":
            verb = rng.choice(["increase (reward)", "decrease (reward)", "increase (total-cost)"])
            return f"({verb} {rng.choice(['1', '2.5', '1/3'])})"
        if not (depth and word):
            changed = atom(scope, dict(list(fluents.items())[: 3 if is_tidy else 5]))
            return rng.choice([changed, changed, f"(not {changed})"])
        if word == "forall":
            variables, inner = bound(scope)
            return f"(forall {variables} {effect(inner, depth - 1)})"
        first, second = effect(scope, depth - 1), effect(scope, depth - 1)
        if word == "when":
            return f"(when {condition(scope, 1)} {first})"
        return chance(first, second) if word == "chance" else f"(and {first} {second})"

    leave = rng.choice(
        ["(not (at ?t ?p))", "(forall (?r - place) (when (at ?t ?r) (not (at ?t ?r))))"]
    )
    move, lose = (
        f"(and {leave} (at ?t ?q))",
        rng.choice([leave, "(and)", f"(and {leave} (held ?t))"]),
    )
    schemas = [
        ("move", "tpq", "(at ?t ?p) (road ?p ?q)", rng.choice([move, chance(move, lose)])),
        ("take", "tp", "(at ?t ?p)", chance("(and (held ?t) (not (at ?t ?p)))", effect([], 1))),
        ("drop", "tp", "(held ?t)", "(and (at ?t ?p) (not (held ?t)))"),
        ("try", "p", "", "(and)"),
    ]
    actions = []
    for word, letters, needs, does in schemas[: rng.choice([1, 3, 4, 4])]:
        scope = [(f"?{x}", "thing" if x == "t" else "place") for x in letters]
        further = condition(scope, 2) if rng.random() < 0.4 else ""
        actions.append(
            f"(:action {word} :parameters ({' '.join(f'{x} - {t}' for x, t in scope)})\n"
            f"  :precondition (and {needs} {further})\n"
            f"  :effect (and {does} {effect(scope, 3)}))"
        )
    places, things = names["place"], names["thing"]
    init = [f"(road {p} {q})" for p in places for q in places if rng.random() < 0.6]
    for thing in things:
        first, second = (f"(at {thing} {rng.choice(places)})" for _ in range(2))
        init.append(rng.choice([f"(at {thing} home)"] * 4 + [chance(f"(and {first} (a))", second)]))
    init += [x for x in ["(a)", "(b)", "(lit home)", "(held t0)"] if rng.random() < 0.25]
    objects = [f"{p} - place" for p in places[1:]] + ["box - crate"] * ("box" in things)
    further = condition([], 2) if rng.random() < 0.5 else ""
    return f"""(define (domain random)
(:types place - object thing - object crate - thing) (:constants home - place t0 - thing)
(:predicates (lit ?p) (a) (b) (at ?t ?p) (held ?t) (road ?p ?q))
{chr(10).join(actions)})
(define (problem p{seed}) (:domain random) (:objects {" ".join(objects)})
(:init {" ".join(init)})
(:goal (and (at {things[-1]} {places[-1]}) {further})) (:goal-reward {rng.choice([0, 10, -1])}))
"""
