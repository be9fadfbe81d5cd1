"""Plan an expectation as a chain of stages, each of which makes one draw.

Between two draws, the step remembers only what the rest of it depends on. Those terms become the
axes of an array of chance nodes. The first such array holds the post-decision states, which all
actions share. A stage touches few axes, and leaves the others alone.
"""

import math
from collections.abc import Callable, Iterable, Mapping, Sequence, Set
from typing import NamedTuple

from planner.compiler.arrays.grid import work_of
from planner.compiler.arrays.terms import Term, Terms, axes_of, size_of, subterms
from planner.model.graphs import ancestors, connected


class Tuning(NamedTuple):
    most_growth: float = 2  # of an array, for which terms still replace the axes that they read
    shortest_line: int = 32  # along which a draw is done as a convolution
    least_for_convolution: int = 2**14  # entries that the stage's matrix would have otherwise
    much_reuse: int = 128  # nodes for each such entry, from which the matrix serves as well
    least_for_fork: int = 2**18  # likewise
    most_forks: int = 3  # one after the other
    most_branches: int = 8


TUNING = Tuning()


class Remainder(NamedTuple):
    """What is left of a step: its results, and the draws that these still depend on."""

    results: tuple[Term, ...]
    draws: tuple[tuple[Term, Term], ...]  # an axis of outcomes with its probabilities

    @classmethod
    def of(cls, results: Iterable[Term], draws: Mapping[Term, Term]) -> "Remainder":
        results = tuple(results)
        needed = ancestors(axes_of(results), lambda a: draws[a].axes if a in draws else ())
        return cls(results, tuple(pair for pair in draws.items() if pair[0] in needed))

    @property
    def roots(self) -> list[Term]:
        return [*self.results, *[chance for _, chance in self.draws]]

    @property
    def outcomes(self) -> frozenset[Term]:
        return frozenset(axis for axis, _ in self.draws)

    @property
    def axes(self) -> frozenset[Term]:
        """The axes that it reads, other than those of its own draws."""
        return axes_of(self.roots) - self.outcomes

    def mapped(self, function: Callable[[Term], Term]) -> "Remainder":
        draws = tuple((function(axis), function(chance)) for axis, chance in self.draws)
        return Remainder(tuple(map(function, self.results)), draws)


class Stage(NamedTuple):
    """A matrix from the `rows` and an outcome to the axes of `values`, in the next array."""

    rows: Sequence[Term]
    outcome: Term
    chance: Term
    values: Mapping[Term, Term]
    shift: tuple[Term, Term] | None  # an axis that is no row, and the one that it is added to
    size: int  # of the array that it fills

    @property
    def entries(self) -> int:
        return size_of(self.rows) * self.outcome.size

    @property
    def work(self) -> float:
        return self.entries + work_of([self.chance, *self.values.values()])


class Fork(NamedTuple):
    """A test after which each case goes on by a chain of its own, and so forgets more."""

    axes: Sequence[Term]
    nothing: Term  # an axis with one outcome, as a fork draws nothing
    test: Term
    branches: Sequence[tuple[dict[Term, Term], "Plan"]]  # with the values of their first axes


class Plan(NamedTuple):
    """A chain of stages. It ends in a fork, or in the results as terms over its last array."""

    stages: Sequence[Stage]
    end: Remainder | Fork

    def paths(self) -> list[list[Stage]]:
        ends = (
            [[]]
            if isinstance(self.end, Remainder)
            else [p for _, b in self.end.branches for p in b.paths()]
        )
        return [[*self.stages, *end] for end in ends]

    @property
    def all_stages(self) -> list[Stage]:
        if isinstance(end := self.end, Remainder):
            return list(self.stages)
        values = {axis: x for inputs, _ in end.branches for axis, x in inputs.items()}
        fork = Stage(end.axes, end.nothing, end.test, values, None, size_of(end.axes))
        return [
            *self.stages,
            fork,
            *[stage for _, plan in end.branches for stage in plan.all_stages],
        ]

    @property
    def entries(self) -> int:
        return sum(stage.entries + stage.size for stage in self.all_stages)


class Cut(NamedTuple):
    """New axes, each with the term that it stands for, and the remainder in terms of them."""

    values: dict[Term, Term]
    remainder: Remainder


class Planner:
    """Plans stages. With `targets`, the results are a next state, and must lie on these axes."""

    def __init__(self, terms: Terms, targets: Sequence[Term] | None) -> None:
        self._terms, self._targets = terms, targets

    def plan(self, axes: Sequence[Term], rest: Remainder, forks: int = 0) -> Plan:
        """The chain from an array with these axes. With targets, each result ends as an axis of its
        own. `forks` counts those that came before."""
        if not rest.draws and self._has_arrived(rest):
            return Plan([], rest)
        ready = [d for d in rest.draws if d[1].axes & rest.outcomes <= {d[0]}]
        nothing = self._terms.axis("no draw", 0, 0)
        options = [self._stage(axes, rest, *draw) for draw in ready or [(nothing, self._terms.one)]]
        stage, later = min(options, key=lambda option: size_of(option[1].axes))
        needed = later.axes
        tail = self.plan(
            [a for a in dict.fromkeys([*axes, *stage.values]) if a in needed], later, forks
        )
        plans = [Plan([stage, *tail.stages], tail.end)]
        is_large = self._targets and stage.entries >= TUNING.least_for_fork
        choices = subterms(rest.roots) if is_large and forks < TUNING.most_forks else []
        if test := next((t.operands[0] for t in reversed(choices) if _is_fork(t, rest)), None):
            cases = [test.low + i for i in range(test.size)]
            branches = [self._branch(axes, rest, test, case, forks + 1) for case in cases]
            plans.append(Plan([], Fork(axes, nothing, test, branches)))
        return min(plans, key=lambda plan: plan.entries)

    def _branch(
        self, axes: Sequence[Term], rest: Remainder, test: Term, case: float, forks: int
    ) -> tuple[dict[Term, Term], Plan]:
        rest = rest.mapped(self._terms.substitution({test: self._terms.constant(case)}))
        draws = dict(rest.draws)
        doubtful = [axis for axis, chance in rest.draws if chance.may_fail]
        rest = Remainder(rest.results, Remainder.of([*rest.results, *doubtful], draws).draws)
        values, rest = self.cut(rest)
        inputs = in_order(rest.axes, values, axes)
        return inputs, self.plan(list(inputs), rest, forks)

    def cut(self, rest: Remainder, near: Term | None = None) -> Cut:
        """Replace axes by the terms through which they are read, where that makes the array no
        larger. With `near`, only the terms that are connected to that axis are replaced."""
        terms, found = self._terms, _Frontier(self._terms, rest)
        replaced: dict[Term, Term] = {}
        values: dict[Term, Term] = {}
        allowed = dict(zip(rest.results, self._targets or (), strict=False))
        for group in connected([core.axes for core in found.items]):
            if near and near not in group:
                continue
            items = {core: item for core, item in found.items.items() if core.axes <= group}
            ranges = {core: found.range_of(core, allowed) for core in items}
            size = math.prod(high - low + 1 for low, high in ranges.values())
            if size <= TUNING.most_growth * size_of(group):
                for core, item in items.items():
                    axis = item if item.is_axis and not near else terms.axis(item, *ranges[core])
                    replaced[core], values[axis] = axis, item
        return Cut(values, rest.mapped(found.rewriter(replaced)))

    def _has_arrived(self, rest: Remainder) -> bool:
        return not self._targets or not self._moved(rest.results, set())

    def _moved(self, results: Sequence[Term], touched: Set[Term]) -> list[int]:
        """The results that are not simply an axis of their own, within their target."""
        pairs = zip(results, self._targets or (), strict=False)
        fits = [x.is_axis and to.low <= x.low and x.high <= to.high for x, to in pairs]
        read = axes_of(x for x, fit in zip(results, fits, strict=True) if not fit) | touched
        return [
            i for i, x in enumerate(results) if not fits[i] or x in read or results.count(x) > 1
        ]

    def _stage(
        self, axes: Sequence[Term], rest: Remainder, outcome: Term, chance: Term
    ) -> tuple[Stage, Remainder]:
        terms = self._terms
        later = Remainder(rest.results, tuple(d for d in rest.draws if d[0] is not outcome))
        if later.draws or not self._targets:
            cut = self.cut(later, outcome)
        else:
            moved = self._moved(later.results, chance.axes | {outcome})
            ends = {
                i: terms.axis(("next", i), self._targets[i].low, self._targets[i].high)
                for i in moved
            }
            results = tuple(ends.get(i, x) for i, x in enumerate(later.results))
            cut = Cut({ends[i]: later.results[i] for i in moved}, Remainder(results, ()))
        stage = _stage_of(axes, outcome, chance, cut, None)
        if stage.entries >= max(TUNING.least_for_convolution, stage.size / TUNING.much_reuse):
            return self._convolution(axes, later, outcome, chance) or (stage, cut.remainder)
        return stage, cut.remainder

    def _convolution(
        self, axes: Sequence[Term], later: Remainder, outcome: Term, chance: Term
    ) -> tuple[Stage, Remainder] | None:
        """The stage, if the draw only adds to one axis, by an amount that does not depend on it."""
        terms = self._terms
        sums = (t for t in subterms(later.roots) if t.operator == "linear" and outcome in t.axes)
        for total in sums:
            random = [(t, f) for t, f in total.parts.items() if outcome in t.axes]
            read = chance.axes | axes_of(t for t, _ in random)
            for axis, sign in total.parts.items():
                is_line = axis in axes and axis.size >= TUNING.shortest_line and abs(sign) == 1
                if not is_line or axis in read or not read.isdisjoint(later.outcomes):
                    continue
                if not (amount := terms.linear((t, sign * f) for t, f in random)).is_bounded:
                    continue
                moved = terms.axis((axis, amount), axis.low + amount.low, axis.high + amount.high)
                rest = later.mapped(
                    terms.substitution({axis: terms.linear([(moved, 1), (amount, -1)])})
                )
                if outcome not in rest.axes and moved in rest.axes and moved.size <= 8 * axis.size:
                    cut = Cut({moved: amount}, rest)
                    return _stage_of(axes, outcome, chance, cut, (axis, moved)), rest
            break  # any other sum would leave the outcome in this one
        return None


def _is_fork(term: Term, rest: Remainder) -> bool:
    """Whether the term chooses, by a test that is already known, among cases that are not."""
    if term.operator not in ("if", "select") or term.axes.isdisjoint(rest.outcomes):
        return False
    test = term.operands[0]
    return (
        test.is_bounded
        and test.size <= TUNING.most_branches
        and test.axes.isdisjoint(rest.outcomes)
    )


def _stage_of(
    axes: Sequence[Term], outcome: Term, chance: Term, cut: Cut, shift: tuple[Term, Term] | None
) -> Stage:
    needed = cut.remainder.axes
    values = {axis: value for axis, value in cut.values.items() if axis in needed}
    read = axes_of([chance, *values.values()]) | {outcome}
    rows = [a for a in axes if (a in read or a not in needed) and not (shift and a is shift[0])]
    values |= {axis: axis for axis in (*rows, outcome) if axis in needed and axis not in values}
    return Stage(rows, outcome, chance, values, shift, size_of(axes))


class _Frontier:
    """The largest terms that are known before the remaining draws. Terms that differ only by a
    factor and an offset count as one, and share their core."""

    def __init__(self, terms: Terms, rest: Remainder) -> None:
        self._terms, self._unknown = terms, rest.outcomes
        self.items: dict[Term, Term] = {}  # for each core, the form in which it was first met
        seen: set[Term] = set()
        waiting = rest.roots[::-1]
        while waiting:
            if (term := waiting.pop()) in seen:
                continue
            seen.add(term)
            known, others = self._split(term)
            if known.axes:
                core, factor = self._core(known)
                self.items.setdefault(core, known if abs(factor) == 1 else core)
            waiting += others[::-1]
        covered: dict[Term, bool] = {}

        def follows(term: Term) -> bool:
            """Whether the term is a function of the items."""
            if term not in covered:
                known, others = self._split(term)
                has_item = not known.axes or self._core(known)[0] in self.items
                covered[term] = all(map(follows, others)) if has_item else is_made_of_items(term)
            return covered[term]

        def is_made_of_items(term: Term) -> bool:
            return not term.is_axis and all(map(follows, term.operands))

        for core in [core for core in self.items if is_made_of_items(core)]:
            del self.items[core]

    def range_of(self, core: Term, allowed: Mapping[Term, Term]) -> tuple[float, float]:
        """The item's range, without the values for which a result would leave its target."""
        item = self.items[core]
        low, high = item.low, item.high
        for result, target in allowed.items():
            if result.is_bounded and result.parts == item.parts:
                shift = item.offset - result.offset
                low, high = max(low, target.low + shift), min(high, target.high + shift)
        return (low, high) if low <= high else (item.low, item.high)

    def rewriter(self, axes: Mapping[Term, Term]) -> Callable[[Term], Term]:
        """A function that puts these axes in the place of their cores' items."""
        terms, done = self._terms, dict[Term, Term]()

        def rewritten(term: Term) -> Term:
            if term in done:
                return done[term]
            known, others = self._split(term)
            core, factor = self._core(known) if known.axes else (known, 0)
            if core not in axes:
                done[term] = terms.rebuilt(term, [rewritten(x) for x in term.operands])
                return done[term]
            item, parts = self.items[core], term.parts
            factor *= self._core(item)[1]
            summands = [(axes[core], factor), *[(rewritten(x), parts[x]) for x in others]]
            done[term] = terms.linear(summands, term.offset - factor * item.offset)
            return done[term]

        return rewritten

    def _split(self, term: Term) -> tuple[Term, Sequence[Term]]:
        """The part of a term that could be an axis, and the operands that are no part of it."""

        def is_known(x: Term) -> bool:
            return x.is_bounded and x.axes.isdisjoint(self._unknown)

        if is_known(term):
            return term, ()
        if term.operator != "linear":
            return self._terms.zero, term.operands
        known = [(x, factor) for x, factor in term.parts.items() if is_known(x)]
        return self._terms.linear(known, term.offset), [x for x in term.operands if not is_known(x)]

    def _core(self, term: Term) -> tuple[Term, int]:
        """The term is its offset, plus its core times this factor."""
        if term.operator != "linear":
            return term, 1
        factors = term.data[0]
        factor = math.gcd(*factors) * (1 if factors[0] > 0 else -1)
        return self._terms.linear((x, f // factor) for x, f in term.parts.items()), factor


def in_order(
    new: Iterable[Term], values: Mapping[Term, Term], old: Sequence[Term]
) -> dict[Term, Term]:
    """The new axes with their values, each in the place of the last old axis that it reads."""
    pairs = [(axis, values.get(axis, axis)) for axis in new]
    return dict(sorted(pairs, key=lambda p: (max(map(old.index, p[1].axes)), p[0].number)))
