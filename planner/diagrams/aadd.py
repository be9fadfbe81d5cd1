"""The algebra of affine ADDs (Sanner and McAllester 2005), with MADCAP's merging of nodes."""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from planner._kernel import Aadd, AaddStore, Transition
from planner.diagrams.add import first_legal
from planner.diagrams.algebra import ROUNDING, Algebra, ValueBounds
from planner.diagrams.manager import TIE, Add, AddManager, Step, nonzero, where
from planner.diagrams.stored import StoredDiagram, StoredTable
from planner.model.variables import Variable

_TIE = 8 * TIE  # normalising makes more noise than the plain arithmetic of leaves
_SHORT_SUM = 32
_NEARLY_EQUAL = 1e-9  # relative to a node's values, so that small ones survive beside large ones


class Affine:
    """A finite affine diagram plus an ADD that is 0 or infinite, as infinity has no normal form.

    The function that exact arithmetic would have given lies within `error`.
    """

    def __init__(self, algebra: "AaddAlgebra", finite: Aadd, error: float, infinite: Add) -> None:
        self.finite = finite
        self.infinite = infinite
        self._algebra = algebra
        self._error = error
        self._reordering_error_at_birth = algebra.reordering_error

    @property
    def error(self) -> float:
        low, high = self.finite.bounds()
        since = self._algebra.reordering_error - self._reordering_error_at_birth
        return self._error + since * (high - low)

    @property
    def magnitude(self) -> float:
        return max(map(abs, self.finite.bounds()))

    def __add__(self, other: "Affine | float") -> "Affine":
        other = other if isinstance(other, Affine) else self._algebra.constant(other)
        finite, error = self.finite.plus(other.finite)
        error = error + self.error + other.error
        return Affine(self._algebra, finite, error, self.infinite + other.infinite)

    def __sub__(self, other: "Affine") -> "Affine":
        total = self + self._algebra.finite_part(other) * -1
        either = nonzero(self.infinite).maximum(nonzero(other.infinite))
        finite = self._algebra.zero_where(self._algebra.finite_part(total), either)
        return Affine(self._algebra, finite.finite, finite.error, self.infinite - other.infinite)

    def __mul__(self, other: "Affine | float") -> "Affine":
        """The other factor must be finite, and at least 0 wherever this one is infinite."""
        if isinstance(other, Affine):
            is_finite = self.infinite.equals(0)
            infinite = self.infinite if is_finite else self.infinite * other.finite.to_add()
        else:
            infinite, other = self.infinite * other, self._algebra.constant(other)
        finite, error = self.finite.times(other.finite)
        error += self.error * other.magnitude + other.error * (self.magnitude + self.error)
        return Affine(self._algebra, finite, error, infinite)

    def bounds(self) -> tuple[float, float]:
        (low, high), (lowest, highest) = self._algebra.finite_range(self), self.infinite.bounds()
        return low + lowest - self.error, high + highest + self.error


class _Contender(NamedTuple):
    """The best value among some actions, and the action that has it."""

    value: Affine
    choice: Add
    counts: Add  # 1 where one of them is legal and worth more than minus infinity


class AaddAlgebra(Algebra[Affine]):
    """Operations on affine diagrams, each of which counts the rounding that it adds."""

    name = "aadd"
    is_dense = False

    def __init__(self, manager: AddManager) -> None:
        self.reordering_error = 0.0  # the total so far, relative to a diagram's range
        self.manager = manager
        self._store = AaddStore(manager.store)

    def constant(self, value: float) -> Affine:
        return Affine(self, self._store.constant(value), 0.0, self.manager.zero)

    def finite_part(self, f: Affine) -> Affine:
        return Affine(self, f.finite, f.error, self.manager.zero)

    def lift(self, terms: Sequence[Add]) -> Affine:
        """An addition walks all that lies above its term, so a long sum is done by halves."""
        if (half := len(terms) // 2) > _SHORT_SUM:
            return self.lift(terms[:half]) + self.lift(terms[half:])
        return sum(map(self._from_add, terms), self.constant(0))

    def load(self, kept: StoredDiagram | StoredTable) -> Affine:
        """Rebuild a stored diagram node by node, as its ADD may be exponentially larger."""
        manager = self.manager
        if isinstance(kept, StoredTable) or not kept.is_affine:
            return self.lift([manager.own(kept)])
        built = {~leaf: self.constant(0) for leaf in range(len(kept.leaves))}
        for node, test in enumerate(kept.tests.tolist()):
            index = manager.index(manager.variables[test])
            edges = slice(*kept.starts[node : node + 2])
            ends = np.where(kept.children[edges] < 0, kept.offsets[edges], 0)
            built[node] = self._from_add(index.relabel(ends))
            for (target, offset, scale), values in kept.branches(node).items():
                if target >= 0:
                    taken = index.relabel(np.isin(np.arange(len(ends)), values).astype(float))
                    built[node] = self._where(taken, built[target] * scale + offset, built[node])
        root, offset, scale = kept.root_edge
        finite = built[root] * scale + offset
        infinite = manager.own(replace(kept, offsets=np.zeros(0), scales=np.zeros(0)))
        return Affine(self, finite.finite, finite.error, infinite)

    def to_add(self, f: Affine) -> tuple[Add, float]:
        merged, moved = f.finite.to_add().merge_ties()
        return merged + f.infinite, moved + self.uncertainty(f)

    def expectations(self, steps: Sequence[Step]) -> Callable[[Affine], Iterator[Affine]]:
        prepared = [[self.manager.transition(stage) for stage in step] for step in steps]
        return lambda f: (self.expect(f, transitions) for transitions in prepared)

    def maximiser(
        self, steps: Sequence[Step], rewards: Sequence[Affine], legal: Sequence[Add], floor: float
    ) -> Callable[[Affine], tuple[Affine, Add]]:
        expectations, choose = self.expectations(steps), self.chooser(legal, floor)
        return lambda f: choose(r + each for r, each in zip(rewards, expectations(f), strict=True))

    def chooser(
        self, legal: Sequence[Add], floor: float
    ) -> Callable[[Iterable[Affine]], tuple[Affine, Add]]:
        manager, fallback = self.manager, first_legal(self.manager, legal)

        def best_of(numbers: range, candidates: Iterator[Affine]) -> _Contender:
            """Each contest adds to the error, so a long list of actions is decided by halves."""
            if (half := len(numbers) // 2) > _SHORT_SUM:
                first = best_of(numbers[:half], candidates)
                return self._better(first, best_of(numbers[half:], candidates), floor)
            best = _Contender(self.constant(0), fallback, manager.zero)
            for number, candidate in zip(numbers, candidates, strict=False):
                counts = legal[number] * (1 - nonzero(candidate.infinite))
                contender = _Contender(candidate, manager.constant(number), counts)
                best = self._better(best, contender, floor)
            return best

        def choose(candidates: Iterable[Affine]) -> tuple[Affine, Add]:
            best, choice, counts = best_of(range(len(legal)), iter(candidates))
            return Affine(self, best.finite, best.error, (1 - counts) * -math.inf), choice

        return choose

    def zero_where(self, f: Affine, mask: Add) -> Affine:
        kept = self._where(mask, self.constant(0), f)
        return Affine(self, kept.finite, kept.error, where(mask, self.manager.zero, f.infinite))

    def simplify(self, f: Affine) -> tuple[Affine, float]:
        # What lies under minus infinity, or outside the solved states, would only add nodes.
        infinite = f.infinite.restrict(self.manager.care)
        if not (unused := nonzero(infinite).maximum(1 - self.manager.care)).equals(0):
            lowest, _ = self.finite_range(Affine(self, f.finite, 0.0, unused))
            filled = self._where(unused, self.constant(lowest), f)
            f = Affine(self, filled.finite, filled.error, infinite)
        # Rounding sets apart nodes that are equal, and the next backup would multiply them.
        noise = _TIE * f.magnitude
        shared, moved = f.finite.madcap(4 * noise, noise, _NEARLY_EQUAL)
        self._store.sweep()
        return Affine(self, shared, 0.0, f.infinite), f.error + moved

    def uncertainty(self, f: Affine) -> float:
        """The error of `f`, plus that of following a path, which rounds twice at each level."""
        return f.error + 4 * (len(self.manager.variables) + 1) * ROUNDING * f.magnitude

    def bounds(self, f: Affine) -> tuple[float, float]:
        return f.bounds()

    def difference(self, f: Affine, g: Affine) -> tuple[float, float]:
        return self.bounds(f - g)

    def finite_range(self, f: Affine) -> tuple[float, float]:
        if f.infinite.equals(0):
            return f.finite.bounds()
        mask = nonzero(f.infinite)
        if mask.equals(1):
            return 0.0, 0.0
        bottom, top = (self._where(mask, self.constant(end), f) for end in f.finite.bounds())
        return top.finite.bounds()[0], bottom.finite.bounds()[1]

    def mean(self, f: Affine, weight: Add, step: Step) -> tuple[float, float]:
        weighted = self.finite_part(f) * self._from_add(weight)
        weighted.infinite = f.infinite * weight
        result = self.expect(weighted, [self.manager.transition(stage) for stage in step])
        return result.finite.bounds()[0] + result.infinite.bounds()[0], result.error

    def merge_within(self, known: ValueBounds[Affine], error: float) -> ValueBounds[Affine]:
        return self.merge_by(known, error - known.error())

    def merge_by(self, known: ValueBounds[Affine], error: float) -> ValueBounds[Affine]:
        """Merges low in the diagram enable those above, but may also use up their budget. So
        several limits on a single merge are tried, and the smallest result wins."""
        if error <= 0:
            return known
        f = known.middle()
        limits = [error / 2**i for i in range(len(self.manager.variables).bit_length() + 1)]
        merged, spent = min(
            (f.finite.madcap(error, limit, math.inf) for limit in limits),
            key=lambda result: (result[0].size(), result[1]),
        )
        result = Affine(self, merged, 0.0, f.infinite)
        return ValueBounds(self, result, result, known.slack + known.width() / 2 + f.error + spent)

    def sifted(self, f: Affine) -> tuple[list[Variable], float]:
        """Sift the ADD of `f`, whose best order serves the affine diagram well too."""
        plain = self.to_add(f)[0]
        numbers, size = plain.sifted()
        return [self.manager.variables[number] for number in numbers], size / plain.size()

    def reorder(self, order: Sequence[Variable]) -> None:
        self.reordering_error += self._store.reorder([self.manager.numbers[v] for v in order])
        self._store.sweep()

    def size(self, f: Affine) -> int:
        return f.finite.size() if f.infinite.equals(0) else self.export(f).size

    def export(self, f: Affine) -> StoredDiagram:
        return StoredDiagram(self.manager.arities, *f.finite.flatten(f.infinite))

    def _from_add(self, f: Add) -> Affine:
        values = f.leaves()
        is_finite = np.isfinite(values)
        filler = values[is_finite][0] if is_finite.any() else 0.0
        finite, error = self._store.from_add(f.relabel(np.where(is_finite, values, filler)))
        return Affine(self, finite, error, f.relabel(np.where(is_finite, 0.0, values)))

    def expect(self, f: Affine, transitions: Sequence[Transition]) -> Affine:
        for transition in transitions:
            finite, error = f.finite.expect(transition)
            f = Affine(self, finite, error + f.error, f.infinite.expect(transition))
        return f

    def _better(self, first: _Contender, second: _Contender, floor: float) -> _Contender:
        """The first wins a tie. Where only one of the two counts, it stands in for the other."""
        if second.counts.equals(0):
            return first
        holder = self._where(first.counts, first.value, second.value)
        challenger = self._where(second.counts, second.value, holder)
        tie = _TIE * max(holder.magnitude, challenger.magnitude, floor)
        finite, error, wins = holder.finite.challenged(challenger.finite, tie)
        return _Contender(
            Affine(self, finite, error + max(holder.error, challenger.error), self.manager.zero),
            where(where(first.counts, wins, second.counts), second.choice, first.choice),
            first.counts.maximum(second.counts),
        )

    def _where(self, mask: Add, then: Affine, otherwise: Affine) -> Affine:
        """Choose between the finite parts of two functions by a mask."""
        if mask.equals(0) or mask.equals(1):
            return self.finite_part(then if mask.equals(1) else otherwise)
        finite, error = then.finite.where(mask, otherwise.finite)
        return Affine(self, finite, error + max(then.error, otherwise.error), self.manager.zero)
