"""sdimacs: DIMACS clauses after a prefix of `e`, `a` and `r CHANCE` lines, outermost first."""

import re
from collections.abc import Sequence
from fractions import Fraction

from planner.formats.uai import Words
from planner.model.formula import Formula, Quantifier
from planner.runtime.errors import InputError, Source

_LETTERS = {"e": Quantifier.MAX, "a": Quantifier.MIN, "r": Quantifier.MEAN}
_COMMENT = r"(?im:^[ \t]*c.*|^%[\s0]*\Z)"  # some collections end their files in `%` and `0`
_WORD = r"(?i)0(?=[ear]\s)|\S+"  # and some have no space between two lines of the prefix
_CHANCE = re.compile(r"(\d+\.?\d*|\.\d+)([eE][-+]?\d{1,3})?|\d+/0*[1-9]\d*")
_MOST_VARIABLES = 10**7


def read_sdimacs(source: Source) -> Formula:
    """Variables that the prefix lacks are maximised, before all others."""
    words = Words(source, _COMMENT, _WORD)
    if [word.lower() for word in words.take("'p cnf'", 2)] != ["p", "cnf"]:
        raise InputError("expected 'p cnf VARIABLES CLAUSES'", words.at(0))
    count = words.whole("the number of variables", 0, _MOST_VARIABLES)
    clause_count = words.whole("the number of clauses")
    prefix, chances = dict[int, Quantifier](), dict[int, Fraction]()
    while words.used < len(words.all) and words.all[words.used].lower() in _LETTERS:
        quantifier = _LETTERS[words.take("a quantifier")[0].lower()]
        chance = _chance(words) if quantifier is Quantifier.MEAN else None
        while variable := words.whole("a variable or 0", 0, count):
            if variable in prefix:
                raise InputError(f"variable {variable} already has a quantifier", words.at())
            prefix[variable] = quantifier
            chances |= {} if chance is None else {variable: chance}
    clauses = [
        tuple(iter(lambda: words.whole("a literal or 0", -count, count), 0))
        for _ in range(clause_count)
    ]
    if words.used < len(words.all):
        cause = f"the header announces {clause_count} clauses, but there is more"
        raise InputError(cause, words.at(words.used))
    free = {v: Quantifier.MAX for v in range(1, count + 1) if v not in prefix}
    read = {abs(literal) for clause in clauses for literal in clause}
    outer = {variable: quantifier for variable, quantifier in free.items() if variable in read}
    return Formula(outer | prefix | free, chances, clauses)


def _chance(words: Words) -> Fraction:
    (word,) = words.take("a probability")
    if not (_CHANCE.fullmatch(word) and len(word) < 400 and Fraction(word) <= 1):
        raise InputError(f"expected a probability from 0 to 1, not '{word}'", words.at())
    return Fraction(word)


def write_sdimacs(formula: Formula, comments: Sequence[str] = ()) -> str:
    lines = [f"c {' '.join(comment.split())}" for comment in comments]
    lines.append(f"p cnf {max(formula.prefix, default=0)} {len(formula.clauses)}")
    letters = {quantifier: letter for letter, quantifier in _LETTERS.items()}
    for quantifier, variables in formula.blocks:
        if quantifier is Quantifier.MEAN:
            lines += [f"r {float(formula.chances[v])!r} {v} 0" for v in variables]
        else:
            lines.append(" ".join(map(str, [letters[quantifier], *variables, 0])))
    lines += [" ".join(map(str, [*clause, 0])) for clause in formula.clauses]
    return "\n".join([*lines, ""])
