"""The kernel's search with component caching, in doubles or in fractions."""

from collections.abc import Sequence
from contextlib import suppress
from fractions import Fraction
from typing import NamedTuple

from planner._kernel import ExactSsat, Ssat
from planner.diagrams.manager import Budget, OutOfWork, allowance
from planner.model.formula import Formula, Quantifier
from planner.runtime.bounds import Bounds, Task

Literals = Sequence[int]


class Tuning(NamedTuple):
    first_turn: float = 100_000.0  # steps of work


TUNING = Tuning()


def searched(formula: Formula, bounds: Bounds[Literals], budget: Budget) -> Task:
    """Search a tidied formula with no empty clause. Fractions take over where doubles underflow."""
    for kind in (Ssat, ExactSsat):
        solver, turn = _solver(kind, formula, budget), TUNING.first_turn
        low, high = 0.0, 1.0
        if (threshold := bounds.threshold) is not None:  # the narrowest window that decides it
            low, high = threshold * (1 - 1e-13), threshold
        while True:
            with allowance(budget, turn):
                lower, upper, chosen = solver.solve(low, high)
            bounds.offer(float(lower), _literals(formula, chosen))
            bounds.cap(float(upper) if kind is ExactSsat else max(float(upper), formula.underflow))
            with suppress(OutOfWork):
                solver.raise_stop()
                break
            turn *= 1.25
            yield
        if upper >= formula.underflow:
            return


def model_count(formula: Formula, budget: Budget) -> int:
    """Count the assignments to all variables that satisfy the clauses, whatever the quantifiers."""
    halves = dict.fromkeys(formula.prefix, Fraction(1, 2))
    fair = Formula(dict.fromkeys(halves, Quantifier.MEAN), halves, formula.clauses).simplified()
    if () in fair.clauses:
        return 0
    solver = _solver(ExactSsat, fair, budget)
    share, _, _ = solver.solve(0, 1)
    solver.raise_stop()
    return int(share * 2 ** len(halves))


def _solver(kind: type[Ssat], formula: Formula, budget: Budget) -> Ssat:
    numbers = {variable: number for number, variable in enumerate(formula.prefix)}
    number = Fraction if kind is ExactSsat else float
    variables = [
        (depth, quantifier.value, number(formula.chances.get(variable, 0)))
        for depth, (quantifier, block) in enumerate(formula.blocks)
        for variable in block
    ]
    clauses = [[2 * numbers[abs(x)] + (x > 0) for x in clause] for clause in formula.clauses]
    return kind(variables, clauses, budget)


def _literals(formula: Formula, chosen: Sequence[int]) -> Literals:
    true = {literal // 2 for literal in chosen if literal % 2}
    return [v if number in true else -v for number, v in enumerate(formula.choices)]
