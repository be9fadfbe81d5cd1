"""What the search asks of the code that tells how good a rule is.

A row is a state together with its steps to go. The regret of a choice in a row is what it loses,
if the best is done afterwards. The loss of a rule is the sum of its regrets, each weighted by the
discounted number of the rule's own visits to that row (Kakade and Langford 2002).
"""

from collections.abc import Sequence
from typing import NamedTuple, Protocol

import numpy as np

from planner.rules.trees import Columns, Leaf, Quantity, Reals, Rows, Tree


class Visits(NamedTuple):
    """The rows that a policy reaches, ascending, each with its discounted number of visits."""

    rows: Rows
    weights: Reals


class Assessment(NamedTuple):
    loss: float  # infinite if the rule makes a forbidden choice in a row that it reaches
    visits: Visits  # after a forbidden choice, these go on as if it had been the best one


class Judge(Protocol):
    is_exact: bool  # whether an assessment knows all rows, and is so cheap that many can be made
    aim: float = 1.0  # the share of an allowed loss to aim at, as an assessment may be too hopeful
    optimum: float  # the value with which rules are compared
    precision: float  # a loss up to this counts as 0
    best_visits: Visits  # those of the policy that earns the optimum
    choices: Sequence[Leaf]  # the actions, and then actions with formulas for their parameters
    tests: Sequence[Quantity] = ()  # those that the solution suggests
    columns: Columns
    regrets: Reals  # by row and choice, with one more column for `UNDEFINED`; inf forbids a choice

    def assess(self, tree: Tree) -> Assessment:
        """A measure that steers the search. It may add rows to `columns` and `regrets`."""


def regrets_of(judge: Judge, tree: Tree, rows: Rows) -> Reals:
    return np.asarray(judge.regrets[rows, tree.of(judge.columns, rows)])


def mixture(*parts: tuple[float, Visits]) -> Visits:
    """A weighted sum of visits."""
    rows, places = np.unique(np.concatenate([v.rows for _, v in parts]), return_inverse=True)
    return Visits(rows, summed(places, np.concatenate([share * v.weights for share, v in parts])))


def summed(groups: Rows, weights: Reals) -> Reals:
    """The total weight of each group."""
    return np.bincount(groups, weights).astype(float)


def thinned(visits: Visits, importance: Reals, count: int) -> Visits:
    """About `count` of the rows, drawn by their importance, with weights that make up for the rest.

    This is priority sampling (Duffield, Lund and Thorup 2007), with a fixed seed.
    """
    if len(visits.rows) <= count:
        return visits
    priorities = importance / (1 - np.random.default_rng(0).random(len(importance)))
    threshold = np.partition(priorities, -count)[-count]
    kept = np.flatnonzero((priorities >= threshold) & (importance > 0))
    return Visits(
        visits.rows[kept], visits.weights[kept] * np.maximum(1, threshold / importance[kept])
    )
