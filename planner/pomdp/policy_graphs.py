"""Between the plans of a search and the policy graph of a solution."""

import math
from collections.abc import Sequence
from typing import Any, cast

from planner.pomdp.engine import Engine
from planner.pomdp.plans import Plan
from planner.solution.graph import AlphaFunctions, Node, PolicyGraph, Signal
from planner.solution.solution import Solution


def exported_graph(
    engine: Engine[Any, Any], first: Plan, is_whole: bool = True
) -> tuple[PolicyGraph, AlphaFunctions]:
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
        nodes.append(Node(plan.action, known[id(plan.signals)], successors, *plan.place))
    alphas = [engine.export(plan.alpha) if is_whole and plan.signals else None for plan in plans]
    graph = PolicyGraph(engine.model.observations, list(alphabets), nodes)
    return graph, AlphaFunctions(alphas, engine.listing)


def restock(engine: Engine[Any, Any], solution: Solution) -> None:
    """For answering questions: a shelf thaws the graph's plans when it is first needed."""
    for plan in _plans(solution):
        engine.stock.setdefault(plan.place, []).append(plan)


def reshelve(engine: Engine[Any, Any], solution: Solution) -> None:
    """For a search that goes on, and whose plans will be frozen again."""
    for plan in _plans(solution):
        engine.budget.poll()
        plan.alpha = engine.load(plan.alpha)
        shelf = engine.shelf(plan.place[1], plan.place[0])
        shelf.next_pruning = math.inf
        shelf.add(plan)
    for shelf in engine.shelves.values():
        shelf.start_pruning()


def _plans(solution: Solution) -> list[Plan]:
    """Those with an alpha function. The others occur as their successors."""
    graph, values = (
        cast(PolicyGraph, solution.policy),
        cast(AlphaFunctions, solution.value_function),
    )
    plans = [
        Plan(node.action, graph.alphabets[node.alphabet], (), alpha, (node.steps, node.block))
        for node, alpha in zip(graph.nodes, values.alphas, strict=True)
    ]
    for plan, node in zip(plans, graph.nodes, strict=True):
        plan.successors = list(map(plans.__getitem__, node.successors))
    return [plan for plan in plans if plan.alpha is not None]
