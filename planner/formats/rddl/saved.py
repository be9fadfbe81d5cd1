"""Give a problem the ranges and the actions with which planner 0.1.0 solved it.

A solution refers to values and actions by position, and that release inferred them by other rules.
"""

from collections.abc import Sequence
from typing import NamedTuple

from planner.formats.rddl.actions import settings_of
from planner.formats.rddl.problem import GroundProblem
from planner.formats.rddl.ranges import set_range
from planner.model.intervals import code
from planner.model.mdp import JointAction
from planner.model.variables import Kind, Variable, show


class Saved(NamedTuple):
    """What a solution of planner 0.1.0 records about its model."""

    variables: Sequence[Variable]  # the states, the observations and the real actions
    actions: Sequence[str]


def restore(problem: GroundProblem, saved: Saved) -> list[JointAction]:
    """Set the ranges. Returns the joint actions."""
    domains = {variable.name: variable.domain for variable in saved.variables}
    settings = list(map(settings_of, saved.actions))
    for variable in (*problem.first, *problem.observations, *problem.defaults):
        if variable.name in domains:
            variable.set_domain(domains[variable.name])
        elif variable.domain.kind is Kind.INT and variable in problem.defaults:
            values = [int(each[variable.name]) for each in settings if variable.name in each]
            values.append(int(code(problem.defaults[variable])))
            set_range(variable, (min(values), max(values)), problem.declared_at[variable])
    options = {
        (variable.name, show(value)): (variable, index)
        for variable in problem.defaults
        for index, value in enumerate(variable.domain.values)
    }
    return [
        JointAction(name, dict(map(options.__getitem__, each.items())))
        for name, each in zip(saved.actions, settings, strict=True)
    ]
