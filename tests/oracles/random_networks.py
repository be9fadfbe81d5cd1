"""Seeded random static networks, each with its joint distribution listed in Python."""

import math
import random

from tests.oracles.brute_force import all_states, joint
from tests.oracles.random_language import DOMAINS, _Generator


def random_network(seed, has_factors=False, size=6):
    """The text, the variables' values, the parents, and the weight of each joint value."""
    rng, lines, scope, draws = random.Random(seed), [], {}, []
    generator = _Generator(rng, False)
    for number in range(rng.randint(2, size)):
        kind, parents = rng.choice(["bool", *DOMAINS]), rng.sample(list(scope), min(len(scope), 3))
        text, draw = generator.distribution({p: scope[p] for p in parents}, DOMAINS[kind])
        lines.append(f"var v{number}: {kind} ~ {text}")
        draws.append((f"v{number}", draw))
        scope[f"v{number}"] = DOMAINS[kind]
    factors = []
    for _ in range(rng.randint(1, 3) * has_factors):
        (text, holds), weight = generator.condition(scope, 1), rng.choice([0.25, 3, 10])
        lines.append(f"factor if {text} then {weight} else 1")
        factors.append(lambda v, holds=holds, weight=weight: weight if holds(v) else 1)
    weights = dict.fromkeys(all_states(scope.values()), 0.0)
    for p, values in joint(draws, {}):
        weights[tuple(values.values())] += p * math.prod(factor(values) for factor in factors)
    rng.shuffle(lines)
    return "\n".join(lines), scope, weights


def conditioned(scope, weights, evidence):
    """The cases that fit, as (values by name, posterior), and the evidence's probability."""
    cases = [(dict(zip(scope, values, strict=True)), w) for values, w in weights.items() if w]
    fitting = [(case, w) for case, w in cases if evidence.items() <= case.items()]
    total = sum(w for _, w in fitting)
    return [(case, w / total) for case, w in fitting], total / sum(weights.values())
