"""Influence diagrams: the same elimination, with a maximum in place of a decision's sum.

A hidden selector picks one utility at a time, which turns their sum into a product of factors.
Each is first shifted to be at least 0, so that a maximum may pass the factors that lack its variable.
"""

import itertools
import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from planner._kernel import Budget
from planner.diagrams.xadd.loading import detached
from planner.diagrams.xadd.piecewise import Piecewise
from planner.inference.elimination import Bucket, Evidence
from planner.inference.engines import Engine
from planner.inference.exact import Inference
from planner.inference.symbolic import SymbolicInference
from planner.model import build
from planner.model.expressions import ONE, Const
from planner.model.mdp import LocatedExpr
from planner.model.network import Network
from planner.model.parts import operands
from planner.model.variables import Finite, Variable, size_of
from planner.runtime.errors import InputError

_TIE = 1e-12  # of logarithms
_MOST_SITUATIONS = 2**20


class Rule(NamedTuple):
    """A decision rule: the position of the best choice, for each value of what it reads."""

    decision: Variable
    reads: Sequence[Variable]
    choices: np.ndarray | Piecewise


def best_decisions(
    network: Network, evidence: Evidence, backend: str, budget: Budget
) -> tuple[float, list[Rule]]:
    """The best expected utility and its rules. What was seen or decided is never forgotten."""
    open_decisions = [decision for decision in network.decisions if decision not in evidence]
    _refuse_foresight(network, open_decisions, evidence)
    plain = Engine(network, backend, budget)
    terms = [LocatedExpr(e, u.at) for u in network.utilities for e in operands(u.expression, "+")]
    if not terms:
        raise InputError("the network has decisions, but no utility")
    selector = Variable("the utility", Finite(tuple(range(len(terms)))))
    shifts, factors = [plain.algebra.lowest(term) - 1 for term in terms], []
    for number, (term, lowest) in enumerate(zip(terms, shifts, strict=True)):
        if lowest == -math.inf:
            raise InputError("a utility needs a finite lower bound", term.at)
        shifted = build.call("+", [term.expression, Const(-lowest)], term.at)
        factors.append(LocatedExpr(build.override(selector, {number: shifted}, ONE), term.at))
    variables = (*network.variables, selector)
    whole = replace(network, variables=variables, factors=(*network.factors, *factors))

    phases, targets = _phases(network), list(network.decisions)
    exact, unit = Engine(whole, backend, budget).given(evidence), plain.given(evidence)
    buckets = exact.buckets(targets, phases, set(open_decisions))
    unit.buckets(targets, phases, set(open_decisions))
    utility = math.exp(exact.last_log_total() - unit.last_log_total()) + math.fsum(shifts)
    by_variable = {bucket.variable: bucket for bucket in buckets}
    return utility, [_rule(exact, by_variable[d]) for d in open_decisions if d in by_variable]


def _phases(network: Network) -> dict[Variable, int]:
    """The phases of elimination: first what is never seen, then the rest backwards in time."""
    phases: dict[Variable, int] = {}
    for number, (decision, seen) in enumerate(network.decisions.items()):
        phase = 2 * (len(network.decisions) - number)
        phases = dict.fromkeys(seen, phase) | phases | {decision: phase - 1}
    return phases


def _refuse_foresight(network: Network, decisions: Sequence[Variable], evidence: Evidence) -> None:
    read_by_factors = [v for factor in network.factors for v in network.scope(factor)]
    for place, decision in enumerate(decisions):
        for known in [*evidence, *read_by_factors, *network.decisions[decision]]:
            causes = replace(network, decisions={}).ancestry([known])
            if late := [later for later in decisions[place:] if later in causes]:
                raise InputError(
                    f"{known.name} depends on {late[0].name}, so it cannot be known before {decision.name} is decided"
                )


def _rule(exact: Inference[Any], bucket: Bucket[Any]) -> Rule:
    decision = bucket.variable
    reads = sorted(bucket.message.scope, key=exact.network.places.__getitem__)
    if isinstance(exact, SymbolicInference) and any(variable.is_real for variable in reads):
        manager = exact.algebra.manager
        product = exact.algebra.combine(bucket.factors, None).diagram
        best, choice = manager.given(product, decision, 0), manager.zero
        for position in range(1, len(decision.domain)):
            other = manager.given(product, decision, position)
            best, choice = best.maximum(other), other.exceeds(best).choose(position, choice)
        return Rule(decision, reads, detached(manager, choice, reads))
    if size_of(reads) > _MOST_SITUATIONS:
        raise InputError(f"the rule for {decision.name} has over {_MOST_SITUATIONS:,} cases")
    grid = dict(zip(reads, np.indices([len(v.domain) for v in reads]), strict=True))
    logs = exact.weights(bucket.factors, decision, grid)
    is_best = logs >= logs.max(axis=-1, keepdims=True) - _TIE
    for axis in reversed(range(len(reads))):  # drop what need not be looked at
        if (always := is_best.all(axis=axis)).any(axis=-1).all():
            is_best, reads = always, [*reads[:axis], *reads[axis + 1 :]]
    return Rule(decision, reads, is_best.argmax(axis=-1))


def situations(rule: Rule) -> list[tuple[tuple[Any, ...], Any]]:
    """List each joint value of the finite variables that a rule reads, with the choice there."""
    assert isinstance(rule.choices, np.ndarray | np.generic)
    settings = itertools.product(*[variable.domain.values for variable in rule.reads])
    choices = [rule.decision.domain.values[i] for i in np.ravel(rule.choices)]
    return list(zip(settings, choices, strict=True))
