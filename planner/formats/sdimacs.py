"""Stochastic SAT formulas as sdimacs: `e`, `a` and `r CHANCE` lines, and then DIMACS clauses."""

from collections.abc import Sequence

from planner.formats.dimacs import QUANTIFIERS, DimacsReader
from planner.model.formula import Formula, Quantifier
from planner.runtime.errors import Source


def read_sdimacs(source: Source) -> Formula:
    """Read a formula. Variables that the prefix lacks are maximised, before all others."""
    reader = DimacsReader(source)
    prefix, chances = reader.prefix()
    clauses = list(reader.clauses().values())
    free = {v: Quantifier.MAX for v in range(1, reader.variable_count + 1) if v not in prefix}
    read = {abs(literal) for clause in clauses for literal in clause}
    outer = {variable: quantifier for variable, quantifier in free.items() if variable in read}
    return Formula(outer | prefix | free, chances, clauses)


def write_sdimacs(formula: Formula, comments: Sequence[str] = ()) -> str:
    lines = [f"c {' '.join(comment.split())}" for comment in comments]
    lines.append(f"p cnf {max(formula.prefix, default=0)} {len(formula.clauses)}")
    letters = {quantifier: letter for letter, quantifier in QUANTIFIERS.items()}
    for quantifier, variables in formula.blocks:
        if quantifier is Quantifier.MEAN:
            lines += [f"r {float(formula.chances[v])!r} {v} 0" for v in variables]
        else:
            lines.append(" ".join(map(str, [letters[quantifier], *variables, 0])))
    lines += [" ".join(map(str, [*clause, 0])) for clause in formula.clauses]
    return "\n".join([*lines, ""])
