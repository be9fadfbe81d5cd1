"""A stochastic satisfiability problem: clauses under a prefix of quantifiers."""

import itertools
import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from enum import Enum
from fractions import Fraction
from functools import cached_property
from typing import NamedTuple, TypeAlias

Clause: TypeAlias = tuple[int, ...]
"""Variables count from 1, and a negative number is a negated variable."""

_TINY = 1e-280


class Quantifier(Enum):
    """How a variable is eliminated: existentially, universally, or at random."""

    MAX = 0
    MIN = 1
    MEAN = 2


class Block(NamedTuple):
    """A run of variables with the same quantifier."""

    quantifier: Quantifier
    variables: Sequence[int]


@dataclass(frozen=True, eq=False)
class Formula:
    """An SSAT formula. Its value is the prefix applied to 1 where all clauses hold, else to 0."""

    prefix: Mapping[int, Quantifier]  # every variable, outermost first
    chances: Mapping[int, Fraction]  # of being true, for each variable of a mean
    clauses: Sequence[Clause]

    @cached_property
    def blocks(self) -> list[Block]:
        runs = itertools.groupby(self.prefix, self.prefix.__getitem__)
        return [Block(quantifier, list(run)) for quantifier, run in runs]

    @cached_property
    def choices(self) -> Sequence[int]:
        """The variables that are maximised before anything else happens."""
        is_chosen = self.blocks and self.blocks[0].quantifier is Quantifier.MAX
        return self.blocks[0].variables if is_chosen else []

    @cached_property
    def underflow(self) -> float:
        """A value that doubles find to be smaller than this may have lost terms."""
        least = math.prod([float(min(chance, 1 - chance)) for chance in self.chances.values()])
        return 0.0 if least > _TINY else _TINY

    def given(self, literals: Iterable[int]) -> "Formula":
        true = set(literals)
        clauses = [
            tuple([literal for literal in clause if -literal not in true])
            for clause in self.clauses
            if true.isdisjoint(clause)
        ]
        prefix = {v: q for v, q in self.prefix.items() if v not in true and -v not in true}
        return Formula(prefix, {v: p for v, p in self.chances.items() if v in prefix}, clauses)

    def simplified(self) -> "Formula":
        """An equivalent formula with no sure variable, repeated literal or tautology."""
        sure = [v if chance else -v for v, chance in self.chances.items() if chance in (0, 1)]
        rest = self.given(sure)
        clauses = dict.fromkeys(tuple(sorted(set(clause), key=abs)) for clause in rest.clauses)
        needed = [clause for clause in clauses if len(set(map(abs, clause))) == len(clause)]
        return Formula(rest.prefix, rest.chances, needed)
