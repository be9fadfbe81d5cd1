"""The initial state of a compiled model, and the mean of a sum of tables over it."""

import math
from collections.abc import Sequence

import numpy as np

from planner.compiler.problem import Problem
from planner.compiler.tables import Tables
from planner.diagrams.algebra import ROUNDING
from planner.diagrams.factors import Factor, total_at
from planner.diagrams.manager import Add
from planner.mdp.bellman.rounding import operation_count


class FirstStates:
    def __init__(self, problem: Problem, tables: Tables, otherwise: Add) -> None:
        """If the model has no initial state, the example is one of the states in `otherwise`."""
        self._problem, self._tables = problem, tables
        possible = problem.first_states() if problem.start else otherwise
        self.is_certain = problem.count(possible) == 1
        self.example = np.zeros((1, tables.count), np.int64)
        for variable, position in possible.witness():
            self.example[0, variable] = position

    def mean(self, terms: Sequence[Factor]) -> tuple[float, float]:
        """The mean of the sum, and a bound on its rounding."""
        manager, start, operations = self._problem.manager, self._problem.start, len(terms) + 8
        assert start
        if self.is_certain:
            mean = float(total_at(terms, self.example)[0])
        else:
            diagrams = (self._tables.diagram(term) * start.weight for term in terms)
            mean = math.fsum(manager.expectation(f, start.step).bounds()[0] for f in diagrams)
            operations += 2 * operation_count(manager, start.step)
        return mean, float(operations * ROUNDING * sum(np.abs(f.table).max() for f in terms))
