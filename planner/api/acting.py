"""Put the policy of a solution to use, in simulated episodes or as an agent."""

import math
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from planner.api.loading import psdd_sources
from planner.api.optional import optional
from planner.formats.beliefs import Mixture, independent_belief
from planner.formats.states import State
from planner.model.mdp import Model
from planner.model.variables import Value
from planner.runtime.errors import InputError
from planner.solution.interfaces import Policy
from planner.solution.searched import SearchedPolicy
from planner.solution.solution import Solution, checked_solution

if TYPE_CHECKING:
    from numpy.typing import ArrayLike

    from planner.api.environment import Environment
    from planner.pomdp.agent import Agent
    from planner.rules.functions import PolicyFunction
    from planner.simulation.outcomes import Outcome


def simulate(
    solution: Solution,
    policy: "PolicyFunction | ArrayLike | None" = None,
    *,
    episodes: int = 1000,
    seed: int = 0,
    state: State | None = None,
    initial: str | Path | None = None,
    explore: float = 0.0,
    records: bool = False,
    replan: bool = False,
    beliefs: bool = False,
    rule: str | None = None,
    steps: int | None = None,
) -> "Outcome":
    """Roll the policy out from this state, a PSDD or the model's first. With the chance `explore`, a
    step takes a random legal action. `records` keeps every step in the outcome. A `rule` is
    followed in place of the policy, and so is a function from a state, as a dictionary, to an
    action's name or number, or an array of actions. `steps` cuts an infinite horizon.

    With observations, `state` is a belief, as for `agent`. `replan` chooses each action from the
    belief, and not by the policy graph. `beliefs` adds them to the trace.
    """
    from planner.simulation import rollout

    checked_solution(solution)
    if not (isinstance(episodes, int | np.integer) and episodes > 0):
        raise InputError(f"the number of episodes is a whole number above 0, not {episodes!r}")
    given = None if state is None else dict(solution.pairs(state))
    if initial and given:
        raise InputError("give the initial state or --initial, not both")
    if initial:
        source = replace(solution.source, initial=psdd_sources(initial), model=None)
        solution = replace(solution, source=source)
    if (policy is not None or rule is not None) and solution.action_defaults is not None:
        raise InputError(
            "the joint actions were not listed, so only the saved policy can be followed"
        )
    followed = _followed(solution, policy, rule)
    is_own = followed is solution.policy
    if not is_own and (solution.policy.is_empty or solution.policy.solved_states()):
        solution = replace(solution, policy=followed)  # which needs no solved states
    if isinstance(followed, SearchedPolicy):
        from planner.simulation import taped

        if replan or explore:
            raise InputError("a policy that was found by simulation takes no --replan or --explore")
        start, steps_to_go = (None, None) if given is None else solution.located(given.items())
        return taped.simulate(solution, episodes, seed, start, steps_to_go, records, steps)
    if followed.observations:
        from planner.pomdp import episodes as hidden

        if explore:
            raise InputError("exploring needs the state in view; solve with --fully-observable")
        if steps:
            raise InputError("--steps is for models with no observations")
        settings = hidden.Settings(episodes, seed, records, replan, beliefs)
        return hidden.simulate(solution, _mixture(solution, given), settings)
    if replan:
        raise InputError("--replan is for models with observations")
    start, steps_to_go = (None, None) if given is None else solution.located(given.items())
    return rollout.simulate(
        solution,
        None if is_own else followed.controller(episodes),
        episodes,
        seed,
        start=start,
        steps_left=steps_to_go,
        explore=explore,
        records=records,
        steps=steps,
        is_merged=rule is not None,
    )


def _followed(
    solution: Solution, function: "PolicyFunction | ArrayLike | None", rule: str | None
) -> Policy:
    if function is None and rule is None:
        return solution.policy
    from planner.rules.functions import FunctionPolicy
    from planner.rules.names import Names
    from planner.rules.policy import RulePolicy
    from planner.rules.reading import read_rule

    if rule is not None and function is None:
        return RulePolicy(read_rule(Names(solution), rule))
    if rule is not None or function is None:
        raise InputError("give either a function as the policy, or an expression as the rule")
    return FunctionPolicy(solution, function)


def agent(
    solution: Solution,
    belief: Mapping[str, Value] | Mixture | None = None,
    steps_to_go: int | None = None,
) -> "Agent":
    """For a model with observations: something that keeps a belief, and tells what to do.

    `belief` is like `{"tiger": "left:0.8"}`; by default it is the model's first.
    """
    from planner.pomdp.agent import Agent

    if isinstance(solution.policy, SearchedPolicy) and solution.policy.observations:
        raise InputError(
            "this policy was found by simulation, and keeps no belief; simulate follows it, and so "
            "does the agent for pyRDDLGym"
        )
    return Agent(solution, _mixture(solution, belief, steps_to_go), steps_to_go)


def to_gym(model: Model, horizon: float | None = None) -> "Environment":
    """The model as an environment of Gymnasium. An episode is truncated at the horizon, which is
    the model's own by default. A model with no initial state starts uniformly."""
    optional("gymnasium", "an environment")
    from planner.api.environment import Environment
    from planner.compiler.checking import check_model
    from planner.formats.reading import for_horizon, with_settings
    from planner.model.clock import any_start
    from planner.model.settings import checked_horizon

    if not isinstance(model, Model):
        raise InputError(
            f"to_gym takes a model, such as solution.model, and no {type(model).__name__}"
        )
    if isinstance(horizon, str):
        raise InputError(f"an episode's horizon is a number of steps, not '{horizon}'")
    steps = model.horizon if horizon is None else checked_horizon(horizon)
    steps = math.inf if steps is None else steps
    model = with_settings(for_horizon(model, steps), steps, model.discount)
    model = replace(model, horizon=steps, initial=model.initial or any_start(model))
    check_model(model)
    return Environment(model, steps)


def _mixture(
    solution: Solution, belief: Mapping[str, Value] | Mixture | None, steps_to_go: int | None = None
) -> Mixture | None:
    if not belief:
        return None
    if isinstance(belief, Mapping):
        pairs, _ = solution.timed(belief.items(), steps_to_go)
        return independent_belief(solution.variables, pairs, solution.model)
    return belief
