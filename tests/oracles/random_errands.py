"""Random models whose states can be lumped, as text and listed state by state.

An agent goes round a few places, and works on objects that have two flags each. Some flags matter
to no reward, some actions only cost, and some do in most states just what waiting does.
"""

import itertools
import math
import random

from tests.oracles.brute_force import Explicit


def random_errands(seed):
    """The text, and the model with its reachable states. All conditions are Python too."""
    rng = random.Random(seed)
    places, objects = rng.randint(2, 4), range(rng.randint(2, 3))
    names = [f"at{i}" for i in range(places)] + [f"{x}{o}" for x in "ab" for o in objects] + ["ill"]
    first = {name: name == "at0" for name in names}

    def chance():
        return rng.choice([1, 0.5, 0.3, 0.85])

    def some_flag():
        return rng.choice(["", "not "]) + rng.choice(names)

    # A next value is a list of conditions, each with the chance of true. If none holds, it stays.
    usual = {"ill": [(f"at{places - 1}", rng.choice([0, 0.2, 0.6]))]}
    step = {f"at{i}": [(f"at{(i - 1) % places}", 1), ("true", 0)] for i in range(places)}
    actions = {"wait": ("true", {}, []), "go": ("true", step, [("true", rng.choice([0, -0.1]))])}
    for o in objects:
        here = rng.choice([f"at{rng.randrange(places)}", "true"])
        tried = f"{here} and not b{o}" + rng.choice(["", f" and not a{o}"])
        work = {
            f"a{o}": [(here, 1)],
            f"b{o}": [(f"{tried} and {some_flag()}", chance()), (tried, chance())],
        }
        price = [(rng.choice(["true", f"a{o}"]), rng.choice([0, 0, -0.3, 0.05]))]
        actions[f"work{o}"] = (rng.choice(["true", "true", some_flag()]), work, price)
        if rng.random() < 0.4:
            actions[f"sell{o}"] = ("true", {}, [(f"{here} and b{o}", 1.5), (f"not b{o}", -1)])
    if rng.random() < 0.5:
        actions = dict(rng.sample(list(actions.items()), len(actions)))
    shared = [
        (f"b{o} and {some_flag()}", rng.uniform(-1, 2)) for o in objects if rng.random() < 0.5
    ]
    terminal = rng.choice(["false", "false", "false", "ill and b0", "b0 and b1"])
    discount = rng.choice([0.5, 0.9])

    def next_text(name, cases):
        tests = "".join(f"if {test} then {p} else " for test, p in cases)
        return f"next {name} ~ bernoulli({tests}if {name} then 1 else 0)"

    def reward_text(terms):
        return [f"reward (if {test} then {amount} else 0)" for test, amount in terms]

    lines = [f"state {name}: bool = {str(first[name]).lower()}" for name in names]
    lines += [next_text(*pair) for pair in usual.items()]
    for name, (legal, effects, terms) in actions.items():
        body = [f"require {legal}", *itertools.starmap(next_text, effects.items())]
        lines += [f"action {name} {{", *body, *reward_text(terms), "}"]
    lines += [*reward_text(shared), f"terminal {terminal}", f"discount {discount}"]

    def moves_from(state):
        values = dict(zip(names, state, strict=True))

        def holds(test):
            return eval(test, {"true": True, "false": False}, values)

        for name, (legal, effects, terms) in actions.items():
            if holds(legal) and not holds(terminal):
                reward = sum(amount for test, amount in terms + shared if holds(test))
                cases = [[*(usual | effects).get(v, []), ("true", values[v])] for v in names]
                chances = [next(p for test, p in each if holds(test)) for each in cases]
                draws = [[(x, q) for x, q in [(True, p), (False, 1 - p)] if q] for p in chances]
                outcomes = [tuple(zip(*each, strict=True)) for each in itertools.product(*draws)]
                yield name, [(math.prod(ps), reward, after) for after, ps in outcomes]

    start = tuple(first.values())
    moves, waiting = {}, [start]
    while waiting:
        if (state := waiting.pop()) not in moves:
            moves[state] = dict(moves_from(state))
            waiting += [after for each in moves[state].values() for _, _, after in each]
    return "\n".join(lines), Explicit(names, list(moves), moves, discount, {start: 1.0})
