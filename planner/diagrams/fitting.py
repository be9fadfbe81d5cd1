"""Fit an affine diagram with a sum of functions of a few variables each.

Merging nodes rescales them, and the backup of a diagram with many unrelated scales is exponential.
The backup of a sum of local terms is small, as two actions differ in only a few of the terms.
"""

import math
from collections.abc import Iterable

import numpy as np

from planner.diagrams.aadd import AaddAlgebra, Affine
from planner.diagrams.algebra import ValueBounds
from planner.diagrams.manager import OutOfWork, allowance
from planner.model.variables import Variable

_WORK_PER_NODE = 100  # for measuring the error, which takes far more only if the fit is poor
_MOST_TERMS_PER_SCOPE = 8
_GRID = 2.0**-14  # of the error; the rounding noise in a term would keep nodes from being shared


def local_fit(
    algebra: AaddAlgebra,
    known: ValueBounds[Affine],
    scopes: Iterable[frozenset[Variable]],
    error: float,
) -> ValueBounds[Affine] | None:
    """The least-squares fit over these scopes, if it is smaller and adds at most `error`."""
    manager, f = algebra.manager, known.middle()
    if error <= 0 or not (weights := _inclusion_exclusion(set(scopes))):
        return None
    target, size = algebra.finite_part(f), algebra.size(f)
    uniform = {variable: manager.uniform(variable) for variable in manager.variables}
    grid = 2.0 ** math.floor(math.log2(error * _GRID))
    terms = []
    try:
        with allowance(manager.budget, _WORK_PER_NODE * size * len(weights)):
            for scope in sorted(weights, key=lambda s: sorted(map(manager.numbers.__getitem__, s))):
                others = {v: row for v, row in uniform.items() if v not in scope}
                mean = algebra.expect(target, [manager.transition(others)]).finite.to_add()
                values = mean.leaves() - mean.bounds()[0]
                terms.append(mean.relabel(np.round(values / grid) * grid * weights[scope]))
            fit = Affine(algebra, algebra.lift(terms).finite, 0.0, manager.zero)
        with allowance(manager.budget, _WORK_PER_NODE * size):
            low, high = (target - fit).bounds()
    except OutOfWork:
        return None
    centred = fit + (low + high) / 2
    spent = (high - low) / 2 + centred.error
    result = Affine(algebra, centred.finite, 0.0, f.infinite)
    if spent > error or algebra.size(result) > size:
        return None
    return ValueBounds(algebra, result, result, known.slack + known.width() / 2 + spent)


def _inclusion_exclusion(scopes: set[frozenset[Variable]]) -> dict[frozenset[Variable], int]:
    """The weight in the fit of the mean given each scope or overlap; empty if overlaps abound."""
    regions, new = set(scopes), scopes
    while new := {region & scope for region in new for scope in scopes} - regions:
        regions |= new
        if len(regions) > _MOST_TERMS_PER_SCOPE * len(scopes):
            return {}
    weights: dict[frozenset[Variable], int] = {}
    for region in sorted(regions, key=len, reverse=True):
        weights[region] = 1 - sum(weight for wider, weight in weights.items() if region < wider)
    return {region: weight for region, weight in weights.items() if weight}
