"""Between the plans of a search and the policy graph of a solution."""

import math
from collections.abc import Sequence
from typing import Any

from planner.pomdp.engine import Engine
from planner.pomdp.plans import Plan
from planner.solution.graph import Node, PolicyGraph, Signal


def exported_graph(engine: Engine[Any, Any], first: Plan, is_whole: bool = True) -> PolicyGraph:
    """The whole graph has the shelved plans too, and what each node earns."""
    shelved = [plan for shelf in engine.shelves.values() for plan in shelf.plans if plan.signals]
    plans, numbers = list[Plan](), dict[Plan, int]()
    for start in [first, *shelved] if is_whole else [first]:
        waiting = [start]
        while waiting:
            if (plan := waiting.pop()) not in numbers:
                numbers[plan] = len(plans)
                plans.append(plan)
                waiting += dict.fromkeys(plan.successors)
    alphabets: dict[Sequence[Signal], int] = {(): 0}
    known: dict[int, int] = {}  # many plans share one long list of signals
    nodes = []
    for plan in plans:
        if id(plan.signals) not in known:
            known[id(plan.signals)] = alphabets.setdefault(tuple(plan.signals), len(alphabets))
        successors = list(map(numbers.__getitem__, plan.successors))
        alpha = engine.export(plan.alpha) if is_whole and plan.signals else None
        nodes.append(Node(plan.action, known[id(plan.signals)], successors, *plan.place, alpha))
    return PolicyGraph(engine.model.observations, list(alphabets), nodes, engine.listing)


def restock(engine: Engine[Any, Any], graph: PolicyGraph) -> None:
    """For answering questions: a shelf thaws the graph's plans when it is first needed."""
    for plan in _plans(graph):
        engine.stock.setdefault(plan.place, []).append(plan)


def reshelve(engine: Engine[Any, Any], graph: PolicyGraph) -> None:
    """For a search that goes on, and whose plans will be frozen again."""
    for plan in _plans(graph):
        engine.budget.poll()
        plan.alpha = engine.load(plan.alpha)
        shelf = engine.shelf(plan.place[1], plan.place[0])
        shelf.next_pruning = math.inf
        shelf.add(plan)
    for shelf in engine.shelves.values():
        shelf.start_pruning()


def _plans(graph: PolicyGraph) -> list[Plan]:
    """Those with an alpha function. The others occur as their successors."""
    plans = [
        Plan(node.action, graph.alphabets[node.alphabet], (), node.alpha, (node.steps, node.block))
        for node in graph.nodes
    ]
    for plan, node in zip(plans, graph.nodes, strict=True):
        plan.successors = list(map(plans.__getitem__, node.successors))
    return [plan for plan in plans if plan.alpha is not None]
