"""Variable elimination, written once for every way to store a factor."""

import math
from collections.abc import Iterable, Mapping, Sequence, Set
from typing import Any, Generic, NamedTuple, Protocol, TypeAlias, TypeVar

from planner._kernel import Budget, greedy_order
from planner.diagrams.table.dense import Reals
from planner.model.network import Potential
from planner.model.variables import Variable

Evidence: TypeAlias = Mapping[Variable, Any]
"""The observed values: a Fraction for a real variable, and a position for a finite one."""

Columns: TypeAlias = Mapping[Variable, Any]
"""An array of values or positions for each variable. The arrays broadcast against each other."""

_BITS_OF_A_REAL = 4
_COST_OF_AN_ATTEMPT = 4000  # for each variable, in entries of a table
_MOST_ATTEMPTS = 200


class Factor(Protocol):
    @property
    def scope(self) -> Sequence[Variable]: ...


F = TypeVar("F", bound=Factor)


class Combiner(Protocol[F]):
    """The one operation that elimination needs."""

    def combine(
        self, factors: Sequence[F], variable: Variable | None, maximises: bool = False
    ) -> F:
        """The product of the factors, with the variable summed or maximised out."""


class Factors(Combiner[F], Protocol[F]):
    """One way to store functions that are at least 0, such that none underflows."""

    name: str

    def lift(self, potential: Potential, drawn: Variable | None, evidence: Evidence) -> F:
        """Store a draw or a factor of the network, with the observed variables fixed."""

    def log_at(self, f: F, columns: Columns) -> Reals: ...

    def lowest(self, potential: Potential) -> float:
        """A lower bound on the values of a utility."""

    def check_fits(self, order: "Order", keeps_buckets: bool) -> None:
        """Raise `TooWide` if it is known in advance that this order will not fit in memory."""
        return

    def precedences(self, factors: Iterable[F]) -> list[tuple[Variable, Variable]]:
        """Pairs of which the first must be eliminated first."""
        return []


class TooWide(MemoryError):
    """Exact inference would not fit in memory. The text is a message for the user."""


class Order(NamedTuple):
    """An elimination order, with what it will cost."""

    variables: list[Variable]
    widest_bits: float  # log2 of the entries of the largest table that is made
    cost: float  # the entries of all products


class Bucket(NamedTuple, Generic[F]):
    """One step of an elimination: the factors that read a variable, and their result."""

    variable: Variable
    factors: list[F]
    message: F


def find_order(
    scopes: Iterable[Sequence[Variable]],
    budget: Budget,
    keep: Set[Variable] = frozenset(),
    phases: Mapping[Variable, int] | None = None,
    precedences: Iterable[tuple[Variable, Variable]] = (),
    most_attempts: int = _MOST_ATTEMPTS,
) -> Order:
    """Find the cheapest of several greedy orders. A costlier elimination tries more."""
    numbers: dict[Variable, int] = {}
    numbered = [[numbers.setdefault(v, len(numbers)) for v in scope] for scope in scopes]
    bits = [_BITS_OF_A_REAL if v.is_real else math.log2(len(v.domain.values)) for v in numbers]
    groups = [-1 if v in keep else phases.get(v, 0) if phases else 0 for v in numbers]
    pairs = [(numbers[a], numbers[b]) for a, b in precedences]
    best = greedy_order(bits, numbered, groups, pairs, 0, math.inf, budget)
    for attempt in range(1, most_attempts):
        if attempt * _COST_OF_AN_ATTEMPT * len(numbers) >= best[2]:
            break
        other = greedy_order(bits, numbered, groups, pairs, attempt, best[2], budget)
        best = min(best, other, key=lambda found: found[2])
    variables = list(numbers)
    return Order([variables[number] for number in best[0]], best[1], best[2])


def eliminate(
    algebra: Combiner[F],
    factors: Iterable[F],
    order: Sequence[Variable],
    maximised: Set[Variable] = frozenset(),
    buckets: list[Bucket[F]] | None = None,
) -> F:
    """Bucket elimination (Dechter 1999). Each step is added to `buckets`, if that is given."""
    places = {variable: place for place, variable in enumerate(order)}
    waiting: list[list[F]] = [[] for _ in range(len(order) + 1)]

    def file(factor: F) -> None:
        waiting[min([places.get(v, len(order)) for v in factor.scope], default=-1)].append(factor)

    for factor in factors:
        file(factor)
    for place, variable in enumerate(order):
        own, waiting[place] = waiting[place], []
        file(message := algebra.combine(own, variable, variable in maximised))
        if buckets is not None:
            buckets.append(Bucket(variable, own, message))
    return algebra.combine(waiting[-1], None)


def each_marginal(algebra: Factors[F], buckets: Sequence[Bucket[F]]) -> dict[Variable, F]:
    """A second pass, back down the tree of buckets, gives every variable's own weights."""
    senders = {id(bucket.message): bucket for bucket in buckets}
    from_above: dict[Variable, list[F]] = {}
    marginals = {}

    def summed_to(factors: list[F], kept: Sequence[Variable]) -> F:
        others = {v: None for factor in factors for v in factor.scope if v not in kept}
        return eliminate(algebra, factors, list(others))

    for variable, factors, _ in reversed(buckets):
        known = [*factors, *from_above.pop(variable, [])]
        marginals[variable] = summed_to(known, [variable])
        for factor in (factor for factor in factors if id(factor) in senders):
            rest = [other for other in known if other is not factor]
            from_above[senders[id(factor)].variable] = [summed_to(rest, factor.scope)]
    return marginals
