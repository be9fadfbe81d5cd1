"""A finished XADD as plain tuples of integers: what solutions store, query and draw."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from fractions import Fraction
from functools import cache, cached_property
from typing import Any, NamedTuple, TypeAlias, TypeVar

import numpy as np
from numpy.typing import NDArray

from planner.diagrams.xadd.atoms import LONGEST, Atom, total
from planner.diagrams.xadd.polynomial import Polynomial, evaluate, from_terms, terms_of
from planner.model.irrational import to_double
from planner.model.variables import Number
from planner.runtime.errors import BeyondCalculus, InputError

T = TypeVar("T")

Leaf: TypeAlias = tuple[Polynomial | float, tuple[Polynomial, ...]]  # a value and its annotations

Point: TypeAlias = Sequence[Any]
"""For each variable, a Fraction if it is real, and else the position of its value."""

_AGREEMENT = Fraction(1, 10**9)
_UNSOLVED = math.nan, (((-1, 1),),)  # as a policy's leaf, it has no action


@dataclass(frozen=True, eq=False)
class Piecewise:
    """A flat XADD. A reference r >= 0 is node r, and r < 0 is leaf ~r. Children come first.

    A node is its test and then its children. Test t >= 0 is an inequality, whose children are
    where it fails and where it holds, and t < 0 is finite variable ~t. Polynomials number the real
    variables from 0, and then the atoms. A leaf whose value is NaN marks states that were not solved.
    """

    is_real: Sequence[bool]  # by variable
    inequalities: Sequence[tuple[Polynomial, bool]]  # p > 0 if strict, and else p >= 0
    nodes: Sequence[tuple[int, ...]]
    leaves: Sequence[Leaf]
    atoms: Mapping[int, Atom]

    @property
    def root(self) -> int:
        return len(self.nodes) - 1

    @property
    def size(self) -> int:
        return len(self.nodes) + len(self.leaves)

    @cached_property
    def reals(self) -> list[int]:
        """The places of the real variables among all."""
        return [place for place, is_real in enumerate(self.is_real) if is_real]

    @cached_property
    def finites(self) -> list[int]:
        return [place for place, is_real in enumerate(self.is_real) if not is_real]

    def children_of(self, node: int) -> Sequence[int]:
        return self.nodes[node][1:]

    def branches(self, node: int) -> dict[int, list[int]]:
        """A node's distinct children, each with the outcomes that lead to it."""
        grouped: dict[int, list[int]] = {}
        for outcome, child in enumerate(self.children_of(node)):
            grouped.setdefault(child, []).append(outcome)
        return grouped

    def unsolved_where(self, mask: "Piecewise") -> "Piecewise":
        """Mark as unsolved where the mask is 1. It numbers variables and atoms as this one does."""
        if not mask.nodes:
            return replace(mask, leaves=[_UNSOLVED]) if mask.leaves[0][0] else self

        def moved(child: int) -> int:
            if child >= 0:
                return child + len(self.nodes)
            return ~len(self.leaves) if mask.leaves[~child][0] else self.root

        above = [
            (test + len(self.inequalities) * (test >= 0), *map(moved, children))
            for test, *children in mask.nodes
        ]
        inequalities = [*self.inequalities, *mask.inequalities]
        nodes, leaves = [*self.nodes, *above], [*self.leaves, _UNSOLVED]
        atoms = dict(sorted({**self.atoms, **mask.atoms}.items()))
        return Piecewise(self.is_real, inequalities, nodes, leaves, atoms)

    def negated(self) -> "Piecewise":
        def opposite(value: Polynomial | float) -> Polynomial | float:
            if isinstance(value, float):
                return -value
            return from_terms((-factor, powers) for factor, powers in terms_of(value))

        return replace(self, leaves=[(opposite(value), notes) for value, notes in self.leaves])

    def reader(self, point: Point, with_epsilon: bool = True) -> Callable[[int], Fraction]:
        """Gives the value of each real variable and each atom, by its number."""
        known: dict[int, Fraction] = {}

        def value_of(number: int) -> Fraction:
            if number not in known and (atom := self.atoms.get(number)):
                counts = with_epsilon or atom.function != "nudge"
                known[number] = atom.at(evaluate(atom.argument, value_of)) * counts
            elif number not in known:
                known[number] = Fraction(point[self.reals[number]])
            return known[number]

        return value_of

    def at(
        self, point: Point, with_epsilon: bool = True, tolerance: Number = 0
    ) -> tuple[Fraction | float, list[Fraction]]:
        """The value and the annotations, exactly. A test within the tolerance of a tie is a tie."""
        value_of = self.reader(point, with_epsilon)
        reference = self.root
        while reference >= 0:
            test, *children = self.nodes[reference]
            if test < 0:
                reference = children[point[self.finites[~test]]]
                continue
            terms, is_strict = self.inequalities[test]
            margin = evaluate(terms, value_of)
            reference = children[margin > tolerance if is_strict else margin >= -tolerance]
        value, annotations = self.leaves[~reference]
        if is_unsolved(value):
            raise InputError(
                "this state was not solved: the initial state cannot reach it with this many "
                "--steps-to-go, or it can lead to a fault; 'planner solve --all-states' solves "
                "every state, or else shows the fault"
            )
        exact = value if isinstance(value, float) else evaluate(value, value_of)
        return exact, [evaluate(annotation, value_of) for annotation in annotations]

    def sample(self, columns: Sequence[NDArray[Any]]) -> NDArray[np.float64]:
        """Many points at once, in doubles, which may err at a boundary. Row 0 has the values, and
        the others have the annotations, or NaN."""
        count = max(len(annotations) for _, annotations in self.leaves)
        results = np.full((1 + count, len(columns[0])), np.nan)

        @cache
        def column(number: int) -> Any:
            if atom := self.atoms.get(number):
                return atom.at_each(_in_doubles(atom.argument, column, np.arange(len(columns[0]))))
            return columns[self.reals[number]]

        waiting = {self.root: [np.arange(len(columns[0]))]}
        for reference in range(self.root, -len(self.leaves) - 1, -1):
            if reference not in waiting or not len(rows := np.concatenate(waiting.pop(reference))):
                continue
            if reference < 0:
                value, annotations = self.leaves[~reference]
                for row, terms in enumerate(() if is_unsolved(value) else (value, *annotations)):
                    results[row, rows] = _in_doubles(terms, column, rows)
                continue
            test, *children = self.nodes[reference]
            if test < 0:
                outcomes = columns[self.finites[~test]][rows]
            else:
                margins = _in_doubles(self.inequalities[test][0], column, rows)
                outcomes = margins > 0 if self.inequalities[test][1] else margins >= 0
            for outcome, child in enumerate(children):
                waiting.setdefault(child, []).append(rows[outcomes == outcome])
        return results


class Readings(NamedTuple):
    """A value function under both readings of a model's tests on irrational numbers."""

    first: "PiecewiseSum"
    second: "PiecewiseSum"
    slack: float  # by which approximation may have moved them apart
    refusal: str  # for a state at which they differ

    def check(self, point: Point) -> None:
        is_long = any(abs(x.numerator) > LONGEST < x.denominator for x in map(Fraction, point))
        first, second, slack, _ = self
        if is_long or not agree(first.value_at(point), second.value_at(point), slack):
            raise BeyondCalculus(self.refusal)


def agree(x: Number, y: Number, slack: float = 0.0) -> bool:
    """Whether two results differ by no more than rounding and the slack."""
    if isinstance(x, float) or isinstance(y, float):
        return x == y
    return abs(x - y) - max(Fraction(1), x, -x) * _AGREEMENT <= slack


@dataclass(frozen=True, eq=False)
class PiecewiseSum:
    """The diagrams of a model's independent parts; usually there is one.

    A policy's annotations are the action's number and then its real parameters. If there are several
    parts, there is only one action, and `slots` tells which parameters each part gives.
    """

    parts: Sequence[Piecewise]
    slots: Sequence[Sequence[int]] = ()
    readings: Readings | None = None  # of a value, which holds only where they agree

    @property
    def size(self) -> int:
        return sum(part.size for part in self.parts)

    def unsolved_where(self, masks: Sequence[Piecewise]) -> "PiecewiseSum":
        """Mark each part as unsolved where its mask is 1. With no masks, nothing changes."""
        parts = list(map(Piecewise.unsolved_where, self.parts, masks))
        return replace(self, parts=parts) if masks else self

    def negated(self) -> "PiecewiseSum":
        return replace(self, parts=[part.negated() for part in self.parts])

    def value_at(self, point: Point) -> Fraction | float:
        value = total([part.at(point)[0] for part in self.parts])
        if self.readings:
            self.readings.check(point)
        return value

    def annotations_at(self, point: Point, with_epsilon: bool = True) -> list[Fraction]:
        return self._in_order([part.at(point, with_epsilon)[1] for part in self.parts])

    def sample_values(self, columns: Sequence[NDArray[Any]]) -> NDArray[np.float64]:
        values = np.array([part.sample(columns)[0] for part in self.parts])
        return np.asarray(np.where((values == -np.inf).any(axis=0), -np.inf, values).sum(axis=0))

    def sample_annotations(self, columns: Sequence[NDArray[Any]]) -> list[NDArray[np.float64]]:
        return self._in_order([list(part.sample(columns)[1:]) for part in self.parts])

    def _in_order(self, annotations: list[list[T]]) -> list[T]:
        parts = list(zip(self.slots, annotations, strict=True)) if self.slots else []
        if not parts or any(len(each) == 1 for slots, each in parts if slots):
            return annotations[0]
        placed = {s: n for slots, each in parts for s, n in zip(slots, each[1:], strict=True)}
        return [annotations[0][0], *[placed[slot] for slot in sorted(placed)]]


def is_unsolved(leaf: Polynomial | float) -> bool:
    return isinstance(leaf, float) and math.isnan(leaf)


def _in_doubles(p: Polynomial | float, column: Callable[[int], Any], rows: NDArray[Any]) -> Any:
    if isinstance(p, float):
        return p
    result = np.zeros(len(rows))
    for c, powers in terms_of(p):
        result += math.prod((column(v)[rows] ** n for v, n in powers.items()), start=to_double(c))
    return result
