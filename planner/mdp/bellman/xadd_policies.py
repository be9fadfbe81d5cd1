"""The values of single actions and of fixed policies, on XADDs."""

import math
from collections.abc import Sequence
from fractions import Fraction

from planner.compiler.hybrid.problem import HybridAction, HybridProblem, compile_hybrid
from planner.diagrams.xadd.loading import load
from planner.diagrams.xadd.manager import Xadd, equal
from planner.diagrams.xadd.piecewise import Piecewise, PiecewiseSum, Point, agree
from planner.mdp.bellman.xadd_backup import best_of, q_function
from planner.model.mdp import Model
from planner.model.variables import Number


def action_values(
    model: Model, future: PiecewiseSum | None, discount: Number, states: Sequence[Point]
) -> list[dict[str, Number]]:
    problem = compile_hybrid(model)
    found = _action_values(problem, future, discount, states)
    readings = future.readings if future else None
    if problem.second and (readings or not future):
        futures = (readings.first, readings.second) if readings else (None, None)
        firsts = _action_values(problem, futures[0], discount, states)
        seconds = _action_values(problem.second, futures[1], discount, states)
        for first, second in zip(firsts, seconds, strict=True):
            if first.keys() != second.keys() or not all(
                agree(q, second[name], readings.slack if readings else 0)
                for name, q in first.items()
            ):
                raise problem.ties.error()
    return found


def action_value_functions(
    model: Model, future: PiecewiseSum | None, discount: Number
) -> list[PiecewiseSum]:
    """The value of each action with its best parameters. It is -inf where the action is illegal."""
    problem = compile_hybrid(model)
    manager, parts = problem.manager, _discounted(problem, future, discount)

    def of(action: HybridAction, place: int) -> Piecewise:
        q = q_function(manager, action, parts[place] if parts else manager.zero)
        return manager.export(best_of(manager, [action], [q])[0].without_annotations())

    same = zip(*problem.parts, strict=True)
    return [PiecewiseSum([of(action, n) for n, action in enumerate(each)]) for each in same]


def _discounted(
    problem: HybridProblem, future: PiecewiseSum | None, discount: Number
) -> list[Xadd] | None:
    unbounded = dict.fromkeys(problem.box, (-math.inf, math.inf))
    with problem.manager.within({} if problem.is_closed else unbounded):
        return [load(problem.manager, part) * discount for part in future.parts] if future else None


def _action_values(
    problem: HybridProblem, future: PiecewiseSum | None, discount: Number, states: Sequence[Point]
) -> list[dict[str, Number]]:
    manager = problem.manager
    parts, found = _discounted(problem, future, discount), []
    for state in states:
        point = dict(zip(problem.model.states, state, strict=True))
        found.append(values := dict[str, Number]())
        with manager.within({v: (x, x) for v, x in point.items() if v.is_real}):
            for place, actions in enumerate(
                () if manager.at(problem.terminal, point) else problem.parts
            ):
                for action in actions:
                    if manager.at(best_of(manager, [action], [manager.zero])[0], point) != 0:
                        continue  # it is illegal
                    q = q_function(manager, action, parts[place] if parts else manager.zero)
                    best = manager.at(best_of(manager, [action], [q])[0], point)
                    values[action.name] = values.get(action.name, Fraction(0)) + best
    return found


def followed(
    problem: HybridProblem,
    actions: Sequence[HybridAction],
    qs: Sequence[Xadd],
    policy: PiecewiseSum | int | None,
    part: int,
) -> Xadd:
    """The value under a stored policy, under one action, or under a random legal one."""
    manager = problem.manager
    if policy is None:
        count = sum((action.legal for action in actions), manager.zero)
        total = sum((action.legal * q for action, q in zip(actions, qs, strict=True)), manager.zero)
        return total * manager.apply("power", count, Fraction(-1))
    if isinstance(policy, int):
        idle = dict.fromkeys(actions[policy].parameters.variables, manager.zero)
        return manager.substitute(actions[policy].legal.choose(qs[policy], -math.inf), idle)
    total, chosen = manager.zero, load(manager, policy.parts[part], annotation=0)
    for number, (action, q) in enumerate(zip(actions, qs, strict=True)):
        parameters = enumerate(action.parameters.variables, start=1)
        settings = {
            parameter: load(manager, policy.parts[part], annotation)
            for annotation, parameter in parameters
        }
        total = equal(chosen, number).choose(manager.substitute(q, settings), total)
    return total
