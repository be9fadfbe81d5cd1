"""Refuse a model whose first belief is likely to lead to a near-tie of irrational numbers."""

from collections.abc import Sequence
from fractions import Fraction

from planner.compiler.hybrid.compiler import TieRule
from planner.compiler.hybrid.cpds import OUTCOME
from planner.compiler.hybrid.faults import Fault
from planner.compiler.hybrid.problem import HybridProblem
from planner.compiler.hybrid.ties import NEGLIGIBLE
from planner.diagrams.xadd.manager import Xadd, negation

_MOST_STEPS, _MOST_NODES = 30, 2000


def refuse_likely_ties(first: HybridProblem, horizon: float) -> None:
    """Adds up the chances of a near-tie under random actions, step by step."""
    if not first.ties.tests:
        return
    problem, manager = first.with_tie_rule(TieRule.ONLY), first.manager
    assert problem.start

    def count(faults: Sequence[Fault]) -> Xadd:
        regions = [fault.region for fault in faults if fault.is_tie]
        return sum((r for r in regions if OUTCOME not in manager.support(r)), manager.zero)

    chance = manager.zero
    for _ in range(int(min(horizon, _MOST_STEPS))):
        total = count(problem.terminal_faults)
        for action in problem.actions:
            later = action.network.expectation(chance, action.transition)
            now = action.network.expectation(count(action.faults))
            own = count(action.legal_faults) + action.legal * (now + later)
            total += negation(problem.terminal) * own * Fraction(1, len(problem.actions))
        chance = total
        if problem.start.mean(chance) > NEGLIGIBLE:
            raise first.ties.error()
        if chance.size() > _MOST_NODES:
            return
