"""Check what `explain` claims about a random model against brute force."""

import math
import random

import pytest

import planner
from planner.formats.language.syntax import name_of, parse_value
from planner.model.variables import Kind
from planner.rules.names import Names
from planner.rules.policy import RulePolicy
from planner.rules.reading import action_nodes, read_rule
from planner.runtime.errors import Source
from tests.oracles.rules import first_states, follow
from tests.support import GENERATORS, read


def size_of_rule(names, text):
    """The comparisons, Boolean variables and list entries that are written in a rule."""
    is_boolean = [variable.domain.kind is Kind.BOOL for variable in names.variables]
    booleans = {v.name for v, flag in zip(names.variables, is_boolean, strict=True) if flag}
    booleans |= {name for name, a in names.arrays.items() if any(is_boolean[n] for n in a.values())}
    root = parse_value(Source("--rule", text))
    actions = set(map(id, action_nodes(root)))

    def size(node):
        match node.data:
            case "comparison":
                return len(node.children) // 2
            case "members" | "list":
                return len(node.children)
            case "membership":
                return 0 if node.children[1].data == "members" else 2
            case "name":
                return id(node) not in actions and name_of(node.children[0]) in booleans
        return node.data == "arm"

    return sum(map(size, root.iter_subtrees()))


def check_random_model(seed, tolerance=1e-9):
    """The kind of model, its horizon, how it is solved and the loss all vary with the seed."""
    rng = random.Random(seed)
    text, mdp = rng.choice([*GENERATORS.values(), GENERATORS["language"]])(seed)
    horizon = math.inf if mdp.discount < 1 and rng.random() < 0.5 else rng.randint(1, 6)
    options = rng.choice([{}, {}, {"all_states": True}, {"approx": 0.2}, {"backend": "aadd"}])
    solution = planner.solve(read(text), horizon=horizon, **options)
    asked = rng.choice([0, 0, 0.001, 0.01, 0.1, 0.5])
    found = planner.explain(solution, asked)

    names = Names(solution)
    policy = RulePolicy(read_rule(names, found["rule"]))

    def decide(state, steps):
        point = solution.reader.state(mdp.named(state).items())
        return solution.actions[policy.act(None, [point], steps).actions[0]]

    optimal = mdp.optimal(mdp.steps_to_converge() if horizon == math.inf else horizon)[-1]
    best = sum(p * optimal[state] for state, p in first_states(mdp).items() if p > 0)
    earned, noise = follow(mdp, decide, horizon), tolerance * max(1, abs(best))
    assert earned is not None, "the rule takes an illegal action"
    assert found["size"] == size_of_rule(names, found["rule"])
    assert found["loss"] <= asked and not found["estimate"]
    if best == -math.inf:
        assert found["value"] == earned == best
        return found
    assert best - earned <= asked * abs(best) + noise
    assert found["value"] == pytest.approx(earned, abs=noise)
    assert found["loss"] * abs(best) == pytest.approx(best - earned, abs=2 * noise)
    return found
