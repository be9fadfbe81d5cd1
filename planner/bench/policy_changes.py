"""Where the policies of two solutions differ, with the most steps to go that each has."""

import math
from contextlib import suppress
from typing import Any

import numpy as np

from planner.diagrams.manager import AddManager, nonzero
from planner.diagrams.stored import StoredDiagram
from planner.rules.explanation import ready_for_rules
from planner.rules.sampled_judge import visited_states
from planner.runtime.errors import InputError
from planner.solution.solution import Decision, Solution
from planner.solution.stages import DiagramPolicy

_SAMPLED_STATES = 200


def policy_change(before: Solution, after: Solution) -> dict[str, Any] | None:
    """The share of the states that both solve in which the policy changes, their number unless
    they were sampled, and an example. None if the two cannot be compared."""
    shapes = [[(v.name, v.domain) for v in each.variables] for each in (before, after)]
    if (
        shapes[0] != shapes[1]
        or before.policy.observations
        or before.policy.is_empty
        or after.policy.is_empty
        or any(getattr(each.policy, "lotteries", None) for each in (before, after))
    ):
        return None
    if all(isinstance(x.policy, DiagramPolicy) and not x.has_xadds for x in (before, after)):
        return _on_diagrams(before, after)
    with suppress(InputError):
        return _on_samples(before, after)
    return None


def _on_diagrams(before: Solution, after: Solution) -> dict[str, Any] | None:
    manager, variables = AddManager(after.variables), after.variables
    numbers = {
        name: n for n, name in enumerate(dict.fromkeys([None, *before.actions, *after.actions]))
    }
    solved, policies = manager.one, []
    for each in (before, after):
        diagram = each.policy.diagram()
        assert isinstance(diagram, StoredDiagram)
        policy = manager.load(diagram, variables)
        policies.append(
            policy.relabel(np.array([numbers[each.action_name(x)] for x in policy.leaves()], float))
        )
        solved *= manager.load(each.policy.solved_states() or StoredDiagram.constant(1), variables)
    if solved.equals(0):
        return None
    if (differs := nonzero(policies[0] - policies[1]) * solved).equals(0):
        return {"states": 0, "share": 0.0, "example": None}
    path = dict(differs.witness())
    state = [path.get(n, 0) for n in range(len(variables))]
    bits = differs.log_share() + sum(math.log2(len(variable.domain)) for variable in variables)
    return {
        "states": round(2**bits) if bits < 40 else None,
        "share": 2 ** (differs.log_share() - solved.log_share()),
        "example": _example(before, after, state, sorted(path)),
    }


def _on_samples(before: Solution, after: Solution) -> dict[str, Any]:
    states = visited_states(*ready_for_rules(after), _SAMPLED_STATES)
    compared, changed = 0, []
    for state in states:
        with suppress(InputError):  # it was not solved with this many steps to go
            words = [_words(each.decisions([state])[0]) for each in (before, after)]
            compared += 1
            changed += [state] * (words[0] != words[1])
    if not compared:
        raise InputError("no state is solved by both")
    example = _example(before, after, changed[0], range(len(after.variables))) if changed else None
    return {"states": None, "share": len(changed) / compared, "example": example}


def _example(before: Solution, after: Solution, state: Any, places: Any) -> dict[str, Any]:
    pairs = [(after.variables[n], state[n]) for n in places]
    return {
        "state": {v.name: float(x) if v.is_real else v.domain.values[x] for v, x in pairs},
        "before": _words(before.decisions([state])[0]),
        "after": _words(after.decisions([state])[0]),
    }


def _words(decision: Decision) -> str:
    settings = ", ".join(f"{x:.6g}" for x in decision.parameters.values())
    return f"{decision.action or 'no action'}" + f"({settings})" * bool(settings)
