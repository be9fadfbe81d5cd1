"""Policies with loops, for an infinite horizon.

A backup only puts a new step before older plans. So a search yields deep graphs that repeat
themselves, and it never finds a policy if each single action is somewhere illegal.
"""

import math
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple, cast

from planner.pomdp.finite import FiniteEngine, FiniteFan
from planner.pomdp.plans import Plan, Point
from planner.pomdp.search import Search

_MOST_NODES = 100
_MOST_BRANCHES = 2000
_MOST_SUPPORTS = 5000


class _Node(NamedTuple):
    point: Point
    fan: FiniteFan
    successors: Sequence[Any]  # by branch: the key of a node, or a plan that stays as it is


def close_the_loop(search: Search) -> None:
    """Let each belief go on with the plan that is best for it now (Hansen 1998). The small graph
    that results is taken if it meets the tolerance too."""
    engine, root = search.engine, search.root
    if not _has_loops(search) or not search.plan.signals or root.lower == -math.inf:
        return
    nodes: dict[Plan, _Node] = {}
    start, branches = root.best, 0
    witnesses = {start: root}
    while waiting := [plan for plan in witnesses if plan not in nodes and plan.signals]:
        for plan in waiting:
            fan = cast(FiniteFan, search.fan(witnesses[plan], plan.action))
            branches += len(fan.signals)
            if len(witnesses) > _MOST_NODES or branches > _MOST_BRANCHES:
                return
            fan.lower()
            children = list(map(fan.child, fan.followed()))
            successors = [child.best for child in children]
            for successor, child in zip(successors, children, strict=True):
                witnesses.setdefault(successor, child)
            nodes[plan] = _Node(witnesses[plan], fan, successors)
    first = _evaluated(search, nodes, {plan: plan.alpha for plan in nodes})[start]
    lower = engine.mean(first.alpha, root.belief)
    if lower >= min(root.lower, max(root.uppers) - search.target):
        root.plan, root.lower = first, lower


def find_safe_loop(search: Search) -> None:
    """Whether a policy never risks an illegal action depends only on which states are possible.
    So this solves a safety game on those sets."""
    if not _has_loops(search) or search.root.lower > -math.inf:
        return
    engine = cast(FiniteEngine[Any, Any], search.engine)

    def support(belief: Any) -> Point:
        return engine.point(engine.flattened(belief), math.inf)

    first = support(search.root.belief)
    moves: dict[Point, list[_Node]] = {first: []}
    for point in (waiting := [first]):
        engine.budget.poll()
        for action in sorted(engine.actions, key=point.ceilings.__getitem__, reverse=True):
            if point.ceilings[action] > -math.inf:
                fan = engine.fan(point, action)
                successors = [support(fan.posterior(branch)) for branch in fan.followed()]
                moves[point].append(_Node(point, fan, successors))
                new = [each for each in dict.fromkeys(successors) if each not in moves]
                moves |= {each: [] for each in new}
                waiting += new[: max(0, _MOST_SUPPORTS - len(waiting))]
    is_complete = len(waiting) == len(moves)
    while lost := [point for point, own in moves.items() if not own]:
        engine.budget.poll()
        for point in lost:
            del moves[point]
        for own in moves.values():
            own[:] = [move for move in own if all(each in moves for each in move.successors)]
    if first in moves:
        zero = engine.constant(0)
        alphas = {point: engine.within(zero, point.shelf.block) for point in moves}
        plan = _evaluated(search, {point: own[0] for point, own in moves.items()}, alphas)[first]
        search.root.offer(plan, engine.mean(plan.alpha, search.root.belief))
    elif is_complete:
        search.root.cap(-math.inf)


def _has_loops(search: Search) -> bool:
    engine = search.engine
    is_endless = engine.criterion.horizon == math.inf and engine.discount > 0
    return is_endless and isinstance(engine, FiniteEngine)


def _evaluated(
    search: Search, nodes: Mapping[Any, _Node], alphas: dict[Any, Any]
) -> dict[Any, Plan]:
    """Iterate from these alpha functions, step down by what may be left, and shelve the plans."""
    engine = cast(FiniteEngine[Any, Any], search.engine)
    change = math.inf
    while not engine.is_settled(change):
        change = 0.0
        for key, node in reversed(list(nodes.items())):
            engine.budget.poll()
            alpha = node.fan.regress(
                [alphas[k] if k in nodes else k.alpha for k in node.successors]
            )
            change, alphas[key] = max(change, engine.change(alphas[key], alpha)), alpha
    left = change * engine.discount / (1 - engine.discount)
    plans = {
        key: Plan(fan.action, fan.signals, (), engine.shifted(alphas[key], -left), fan.place)
        for key, (_, fan, _) in nodes.items()
    }
    for key, node in nodes.items():
        plans[key].successors = [plans.get(k, k) for k in node.successors]
    for key, node in nodes.items():
        node.point.shelf.add(plans[key])
        node.point.offer(plans[key], engine.mean(plans[key].alpha, node.point.belief))
        plans[key].is_used = True
    return plans
