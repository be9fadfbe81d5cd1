"""DIMACS CNF, and sdimacs, which has a prefix of `e`, `a` and `r CHANCE` lines before it."""

import re
from collections.abc import Sequence
from fractions import Fraction

from planner.formats.words import Words
from planner.model.formula import Formula, Quantifier
from planner.runtime.errors import InputError, Source

_LETTERS = {"e": Quantifier.MAX, "a": Quantifier.MIN, "r": Quantifier.MEAN}
_CHANCE = re.compile(r"(\d+\.?\d*|\.\d+)([eE][-+]?\d{1,3})?|\d+/0*[1-9]\d*")
_MOST_VARIABLES = 10**7


class DimacsReader(Words):
    """Reads the header at once. Then read the prefix, if the file may have one, and the clauses."""

    comment = r"(?im:^[ \t]*[c#].*|^[ \t]*%0*(?:\s[\s\S]*)?\Z)"  # `%` ends the files of SATLIB.
    word = r"(?i)0(?=[ear]\s)|\S+"  # Some files have no space between two lines of the prefix.

    def __init__(self, source: Source) -> None:
        super().__init__(source)
        if [word.lower() for word in self.take("'p cnf'", 2)] != ["p", "cnf"]:
            raise InputError("expected 'p cnf VARIABLES CLAUSES'", self.at(0))
        self.variable_count = self.whole("the number of variables", 0, _MOST_VARIABLES)
        self._clause_count = self.whole("the number of clauses")

    def split(self, text: str) -> list[str]:
        return re.findall(self.word, text) if re.search(r"0[earEAR]", text) else text.split()

    def prefix(self) -> tuple[dict[int, Quantifier], dict[int, Fraction]]:
        """The quantifiers, outermost first, and the probability of each random variable."""
        prefix, chances = dict[int, Quantifier](), dict[int, Fraction]()
        while self.next.lower() in _LETTERS:
            quantifier = _LETTERS[self.take("a quantifier")[0].lower()]
            chance = self._chance() if quantifier is Quantifier.MEAN else None
            while variable := self.whole("a variable or 0", 0, self.variable_count):
                if variable in prefix:
                    raise InputError(f"variable {variable} already has a quantifier", self.at())
                prefix[variable] = quantifier
                chances |= {} if chance is None else {variable: chance}
        return prefix, chances

    def clauses(self) -> dict[int, tuple[int, ...]]:
        """The literals of each clause, by the number of its first word."""
        clauses, most, count = dict[int, tuple[int, ...]](), self.variable_count, self._clause_count
        while len(clauses) < count:
            if not self.next:
                cause = f"the header says {count} clauses, and there are {len(clauses)}"
                raise InputError(f"the file ends too early; {cause}", self.at(self.used))
            first, literals = self.used, []
            while literal := self.whole("a literal or 0", -most, most):
                literals.append(literal)
                if self.used == len(self.all):
                    raise InputError("the last clause does not end in 0", self.at(first))
            clauses[first] = tuple(literals)
        self.finish(f"the header announces {count} clauses, but there is more")
        return clauses

    def _chance(self) -> Fraction:
        (word,) = self.take("a probability")
        if not (_CHANCE.fullmatch(word) and len(word) < 400 and Fraction(word) <= 1):
            raise InputError(f"expected a probability from 0 to 1, not '{word}'", self.at())
        return Fraction(word)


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
    letters = {quantifier: letter for letter, quantifier in _LETTERS.items()}
    for quantifier, variables in formula.blocks:
        if quantifier is Quantifier.MEAN:
            lines += [f"r {float(formula.chances[v])!r} {v} 0" for v in variables]
        else:
            lines.append(" ".join(map(str, [letters[quantifier], *variables, 0])))
    lines += [" ".join(map(str, [*clause, 0])) for clause in formula.clauses]
    return "\n".join([*lines, ""])
