"""What PRISM and Storm lack, restated in what they have: an initial state's distribution becomes
steps that draw it, and rewards of any sign become rewards or costs of at least 0."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from planner.compiler.problem import Problem
from planner.diagrams.manager import Add, AddManager, finite_range, nonzero
from planner.model.variables import Variable
from planner.runtime.errors import InputError


class Rewards(NamedTuple):
    """In each step, the file pays `sign` times the model's reward, plus `shift`."""

    sign: int
    shift: float
    in_states: float  # the part of the shift that joins the shared reward; actions pay the rest

    @classmethod
    def of(cls, problem: Problem, allow_costs: bool) -> "Rewards":
        """Choose rewards or costs, whichever needs the smaller shift, to keep more digits. A finite
        horizon is summed with no tolerance, so there costs are chosen only if they need none."""
        terms = [*problem.shared_reward, *[t for action in problem.actions for t in action.reward]]
        if any(term.bounds() != finite_range(term) for term in terms):
            raise InputError("PRISM has no infinite rewards", problem.model.reward.at)
        choices = []
        for sign in (1, -1):
            shared = _least(problem.shared_reward, sign)
            own = min(_least(action.reward, sign) for action in problem.actions)
            shift = float(max(0, math.ceil(-shared - own)))
            choices.append(cls(sign, shift, -shared if min(shared, own) < 0 else 0.0))
        rewards, costs = choices
        is_worth_it = costs.shift == 0 or problem.model.horizon in (None, math.inf)
        return costs if allow_costs and is_worth_it and costs.shift < rewards.shift else rewards


def _least(terms: Sequence[Add], sign: int) -> float:
    """A lower bound on `sign` times the sum of the terms."""
    return math.fsum(min(sign * end for end in term.bounds()) for term in terms)


def first_draws(problem: Problem) -> list[dict[Variable, Add]]:
    """Tables that draw the initial state, in stages that read only what earlier stages drew.

    There are none if the model has one initial state, or gives none.
    """
    if problem.start is None or problem.count(problem.first_states()) == 1:
        return []
    manager, weight, stages = problem.manager, problem.start.weight, []
    for stage in problem.start.step:  # from the last draws to the first
        weighted = manager.support(weight)
        stages.append({v: table for v, table in stage.items() if v not in weighted})
        for variable in (v for v in stage if v in weighted):
            stages.append({variable: _weighted(manager, variable, stage[variable], weight)})
            weight = manager.expectation(weight, [{variable: stage[variable]}])
    return [stage for stage in reversed(stages) if stage]


def _weighted(manager: AddManager, variable: Variable, table: Add, weight: Add) -> Add:
    """The table times the weight, scaled to sum to 1. A row with no weight is never reached."""
    indicators = (1 - nonzero(manager.index(variable) - i) for i in range(len(variable.domain)))
    masses = [manager.expectation(weight * each, [{variable: table}]) for each in indicators]
    cells, columns = manager.partition(masses)
    rows = (dict(enumerate(x / x.sum())) if x.any() else {0: 1.0} for x in np.transpose(columns))
    return cells.relabel(np.array(list(map(manager.row, rows))))
