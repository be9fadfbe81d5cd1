"""Random RDDL problems over integers, and their values by a search through pyRDDLGym's simulator."""

import itertools
import math
import random
import warnings
from functools import cache

from pyRDDLGym.core.compiler.model import RDDLLiftedModel
from pyRDDLGym.core.env import RDDLEnv
from pyRDDLGym.core.parser.parser import RDDLParser
from pyRDDLGym.core.simulator import RDDLSimulator

COIN = "coin : {interm-fluent, bool};", "coin = Bernoulli(0.25);"
TRIED = range(-1, 4)  # the values of the integer action that the preconditions may allow


@cache
def _parser():
    parser = RDDLParser(lexer=None, verbose=False)
    parser.build()
    return parser


def environment(text, **options):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        return RDDLEnv(RDDLLiftedModel(_parser().parse(text)), None, **options)


def random_problem(seed):
    rng = random.Random(seed)

    def number(names, flags, depth):
        if depth <= 0:
            return rng.choice([*names, *names, str(rng.randint(0, 4))])
        a, b = (number(names, flags, depth - rng.randint(1, 2)) for _ in range(2))
        c = test(names, flags, depth - 1)
        return rng.choice(
            [
                *[f"({a} + {b})", f"({a} - {b})"] * 3,
                *[f"(if ({c}) then {a} else {b})"] * 3,
                *[f"min[{a}, {b}]", f"max[{a}, {b}]", f"abs[{a}]", f"({a} * {b})", f"(-2 * {a})"],
                *[f"({a} + {c})", f"({a} - {c} * {b})", f"mod[{a}, 3]", f"div[{a}, -2]"],
                *[f"{name}[{a} / 2]" for name in ("floor", "ceil", "round")],
            ]
        )

    def test(names, flags, depth):
        a, b = number(names, flags, depth), number(names, flags, depth - 1)
        simple = f"({a} {rng.choice(['<', '<=', '>', '>=', '==', '~='])} {b})"
        if depth <= 0:
            return rng.choice([simple, simple, rng.choice(flags)])
        c, d = test(names, flags, depth - 1), test(names, flags, depth - 1)
        return rng.choice([simple, f"(~{c})", f"({c} ^ {d})", f"({c} | {d})", f"({c} => {d})"])

    state, step = (["x", "y"], ["on"]), (["x", "y", "n"], ["on", "go", "coin"])
    chosen = ["x", "y", "n"], ["on", "go"]
    bounds = [f"x <= {rng.randint(2, 9)}", f"y > -{rng.randint(1, 4)}", "x + y < 9", "x >= 0"]
    invariants = [*bounds, test(*state, 1), f"{test(*state, 1)} | x < 5"]
    idle = "(n == 0 ^ ~go)"
    rules = [f"{idle} | {test(*chosen, 1)}", "n <= max[x, 0]", "go => (x + n < 5)", "n >= 0"]

    def block(name, lines, share):
        kept = [f"{line};" for line in lines if rng.random() < share]
        return f"{name} {{ {' '.join(kept)} }};" if kept else ""

    return f"""domain d {{
      pvariables {{
        x : {{state-fluent, int, default = {rng.randint(0, 3)}}};
        y : {{state-fluent, int, default = {rng.randint(-1, 3)}}};
        on : {{state-fluent, bool, default = false}};
        n : {{action-fluent, int, default = 0}};
        go : {{action-fluent, bool, default = false}};
        {COIN[0]}
      }};
      cpfs {{ {COIN[1]}
        x' = {rng.choice(["", "x + ", "x - "])}{number(*step, 2)};
        y' = {rng.choice(["", "y + "])}{number([*step[0], "x'"], step[1], 2)};
        on' = {test(*step, 0)};
      }};
      reward = 3 + {number([*step[0], "y'"], step[1], 2)};
      action-preconditions {{ n >= -1; {rng.choice(["2 * n <= 7", "n * n <= 9"])}; {" ".join(f"{r};" for r in rules if rng.random() < 0.4)} }};
      {block("state-invariants", invariants, 0.25)}
      {block("termination", [f"x > 3 ^ {test(*state, 1)}"], 0.3)}
    }}
    non-fluents f {{ domain = d; }}
    instance i {{ domain = d; non-fluents = f; max-nondef-actions = 2; horizon = 3; discount = 1.0; }}
    """


def searched_value(text):
    """The coin becomes an action, so that the search can weigh both of its sides."""
    chosen = "coin : {action-fluent, bool, default = false};"
    text = text.replace(COIN[0], chosen).replace(COIN[1], "")
    sampler = RDDLSimulator(RDDLLiftedModel(_parser().parse(text)))
    first, _ = sampler.reset()

    @cache
    def value(state, steps):
        best = -math.inf
        for n, go in itertools.product(TRIED, (False, True)):
            total = 0
            for coin, chance in [(True, 0.25), (False, 0.75)]:
                sampler.subs.update(state)
                action = sampler.prepare_actions_for_sim({"n": n, "go": go, "coin": coin})
                if not sampler.check_action_preconditions(action, silent=True):
                    break
                after, reward, has_ended = sampler.step(action)
                if not has_ended and sampler.check_state_invariants(silent=True) and steps > 1:
                    reward += value(tuple(after.items()), steps - 1)
                total += chance * reward
            else:
                best = max(best, total)
        return best

    return value(tuple(first.items()), 3)
