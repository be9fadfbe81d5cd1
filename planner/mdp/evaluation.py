"""The policies that can be evaluated exactly, as rules for the solver."""

from planner.mdp.bellman.interface import Rule
from planner.model.mdp import Model
from planner.runtime.errors import InputError, suggestion
from planner.solution.solution import Solution

RANDOM, NOOP = "random", "noop"


def saved_rule(solution: Solution) -> Rule:
    """A run that stopped early uses its last policy for the steps that it lacks."""
    if not solution.stages:
        raise InputError("this solution has no backup, so it has no policy")
    return lambda steps_to_go: solution.policy_diagram(
        None if solution.is_stationary else min(steps_to_go, len(solution.stages))
    )


def named_rule(model: Model, name: str) -> Rule:
    """`random`, or one action for ever. `noop` stands for the first if none has that name."""
    names = [action.name for action in model.actions]
    if name == RANDOM and name not in names:
        if model.all_action_parameters:
            raise InputError("a random policy is for actions with no real parameters")
        return lambda _: None
    if name == NOOP and name not in names:
        if model.concurrency:
            raise InputError("the constraints never allow doing nothing", model.legal.at)
        name = names[0]
    if name not in names:
        raise InputError(f"there is no action '{name}'{suggestion(name, [*names, RANDOM, NOOP])}")
    return lambda _: names.index(name)
