"""Value iteration on the second reading of a model's tests on irrational numbers, in step with the
first; see `planner.compiler.hybrid.ties`."""

from collections.abc import Callable

from planner.compiler.hybrid.problem import HybridProblem
from planner.diagrams.algebra import ValueBounds
from planner.diagrams.xadd.atoms import total
from planner.diagrams.xadd.loading import load
from planner.diagrams.xadd.piecewise import Readings, agree
from planner.diagrams.xadd_algebra import XaddAlgebra, XaddSum
from planner.model.irrational import to_double
from planner.model.variables import Number


class SecondReading:
    """Keeps the value function of the second reading, and compares it with that of the first."""

    def __init__(self, first: HybridProblem, second: HybridProblem, algebra: XaddAlgebra) -> None:
        self._problems, self._algebra = (first, second), algebra
        self.start()

    def start(self, earlier: Readings | None = None) -> None:
        first = self._problems[0]
        value = XaddSum(first.manager.zero for _ in first.parts)
        self._first, self._slack = value, 0.0
        if earlier:
            value = XaddSum(load(first.manager, part) for part in earlier.second.parts)
        self._known = ValueBounds(
            self._algebra, value, value, earlier.slack / 2 if earlier else 0.0
        )

    def follow(
        self,
        first: XaddSum,
        slack: float,
        discount: Number,
        backup: Callable[[HybridProblem, XaddSum], XaddSum],
    ) -> Readings:
        """`first` is the first reading's backup of a function that was approximated by `slack`."""
        algebra, ties = self._algebra, self._problems[0].ties
        known = algebra.merge_within(self._known, slack)
        second = backup(self._problems[1], known.lower * discount)
        self._known = ValueBounds(algebra, second, second, to_double(discount) * known.slack)
        self._first, self._slack = first, 2 * max(slack, known.slack)
        refusal = f"{ties.tests[0]}: {ties.cause}"
        return Readings(algebra.flat(first), algebra.flat(second), self._slack, refusal)

    def check_first_state(self) -> None:
        pairs = zip(self._problems, (self._first, self._known.lower), strict=True)
        first, second = (
            total([problem.start.mean(part) for part in value.parts]) if problem.start else 0
            for problem, value in pairs
        )
        if not agree(first, second, self._slack):
            raise self._problems[0].ties.error()
