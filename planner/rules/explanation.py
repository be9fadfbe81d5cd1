"""The shortest rule within a loss, or a table of what each further test buys."""

import math
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from typing import Any, NamedTuple

from planner.diagrams.manager import Budget, OutOfWork
from planner.rules import search
from planner.rules.closed_loop import with_first_state
from planner.rules.diagram_rules import saved_policy_as_tree
from planner.rules.judges import Judge
from planner.rules.listed_judge import ListedJudge
from planner.rules.measuring import Earned, Measure, Solve
from planner.rules.names import Names
from planner.rules.sampled_judge import SampledJudge
from planner.rules.trees import Tree
from planner.runtime.errors import InputError
from planner.solution.solution import Solution


class Tuning(NamedTuple):
    most_lines: int = 8  # of the table
    most_rows: int = 50_000  # with which the table still ends in a rule that loses nothing
    most_effort: float = 2e7  # nodes times backups of a solve, with which the table is still exact
    least_gain: float = 0.15  # the share of the loss that a further line must save
    most_plain: int = 8  # the size up to which a rule with no weighted sum is also sought
    usual_loss: float = 0.01  # of the rule that is picked from the table


TUNING = Tuning()


def explain(
    solution: Solution, loss: float | None, solve: Solve, seed: int, budget: Budget
) -> dict[str, Any]:
    """The document of `planner explain --json`."""
    check_loss(loss)
    # A rule need not be symmetric, so its values are not kept by orbit.
    size = (
        solution.model.state_count if solution.has_only_orbits else solution.summary["value_nodes"]
    )
    effort = size * solution.summary.get("iterations", 0)
    is_dear = loss is None and effort > TUNING.most_effort and not solution.model.noise
    is_dear = is_dear or solution.has_only_counts
    explainer = _Explainer(solution, None if is_dear else solve, seed, budget)
    if loss is not None:
        return explainer.within(loss) | explainer.facts
    lines = explainer.table()
    usual = next((line for line in lines if line["loss"] <= TUNING.usual_loss), lines[-1])
    return usual | explainer.facts | {"rules": lines}


def check_loss(loss: float | None) -> None:
    if loss is not None and not 0 <= loss < math.inf:
        raise InputError(f"--loss is a share of the optimal value, such as 0.01, not {loss:g}")


def ready_for_rules(solution: Solution) -> tuple[Solution, Names]:
    """The solution with an initial state, from which rules are followed."""
    names = Names(solution := with_first_state(solution))
    if solution.policy.is_empty:
        raise InputError("this solution has no backup, so it has no policy")
    if not solution.model.initial:
        raise InputError("the model needs an initial state, or bounds on all its real variables")
    return solution, names


class _Explainer:
    def __init__(self, solution: Solution, solve: Solve | None, seed: int, budget: Budget) -> None:
        self._solution, self._names = ready_for_rules(solution)
        self._measure: Callable[[str], Earned | None] | None = None
        self._budget, listed = budget, None
        if not self._names.model.is_hybrid and not solution.has_xadds:
            with suppress(OutOfWork, MemoryError):
                listed = ListedJudge(self._solution, self._names, budget)
        if listed and not listed.is_close:
            self._reference, is_optimal = listed.optimum, True
        else:
            measure = Measure(self._solution, self._names, solve, seed)
            self._measure, self._solution = cache(measure), measure.best
            self._reference, is_optimal = measure.reference, measure.is_optimal
        judge: Judge = listed or SampledJudge(self._solution, self._names)
        self._judge, self._search = judge, search.Search(self._names, judge, budget)
        self.facts = {
            "reference": "optimum" if is_optimal else "saved policy",
            "reference_value": solution.shown(self._reference),
        }

    def within(self, share: float) -> dict[str, Any]:
        allowed = share * abs(self._reference) if math.isfinite(self._reference) else 0.0
        allowed = max(allowed, self._judge.precision)

        def is_within(tree: Tree, assessed: float) -> bool:
            earned = self._earned(tree, assessed)
            return bool(earned and earned.loss + 2 * earned.loss_stderr <= allowed)

        if found := self._search.within(allowed, is_within):
            if self._judge.is_exact and (size := found[0].size) <= TUNING.most_plain:
                plain = search.Search(self._names, self._judge, self._budget, is_plain=True)
                plain.grow(size, allowed * self._judge.aim)
                if (other := plain.shortest(is_within)) and other[0].size <= size:
                    found = other
            return self._line(*found)
        if (whole := self._whole_policy()) and is_within(whole, 0.0):
            return self._line(whole, 0.0)
        lines = [self._line(*each) for each in self._search.frontier()[-2:] if self._earned(*each)]
        if not lines:
            raise InputError(_NONE_IS_LEGAL)
        best = min(lines, key=lambda line: line["loss"])
        raise InputError(
            f"no rule was found that can be shown to lose at most {share:g}; one of size {best['size']:,} "
            f"loses {'about ' * bool(best['estimate'])}{best['loss']:.2g}, so give a larger --loss, or none"
        )

    def table(self) -> list[dict[str, Any]]:
        judge, seeking = self._judge, self._search
        seeking.survey()
        frontier = seeking.frontier()
        is_small = judge.is_exact and len(judge.best_visits.rows) <= TUNING.most_rows
        if not frontier or (is_small and frontier[-1][1] > judge.precision):
            seeking.seek_long_rule(judge.precision)
        seeking.take_back(next(reversed(seeking.frontier()), None), math.inf)
        entries = _spread(seeking.frontier())
        lines: list[dict[str, Any]] = []
        for entry in filter(lambda entry: self._earned(*entry), entries):
            if not lines or self._line(*entry)["loss"] < lines[-1]["loss"]:
                lines.append(self._line(*entry))
        return lines or [self.within(0.0)]

    def _whole_policy(self) -> Tree | None:
        if not (self._measure and self._solution.policy.has_diagram):
            return None
        return saved_policy_as_tree(self._solution, self._names, search.TUNING.most_size)

    def _earned(self, tree: Tree, assessed: float) -> Earned | None:
        if self._measure:
            return self._measure(str(tree))
        return Earned(self._reference - assessed, assessed)

    def _line(self, tree: Tree, assessed: float) -> dict[str, Any]:
        earned = self._earned(tree, assessed)
        assert earned

        def share(loss: float) -> float:
            if loss <= self._judge.precision:
                return 0.0
            return loss / abs(self._reference) if self._reference else math.inf

        value = self._solution.shown(earned.value)
        estimate = {"mean": value, "stderr": earned.stderr, "episodes": earned.episodes}
        return {
            "rule": str(self._search.tidied(tree) if self._judge.is_exact else tree),
            "size": tree.size,
            "value": value,
            "loss": share(earned.loss),
            "estimate": estimate | {"loss_stderr": share(earned.loss_stderr)}
            if earned.episodes
            else None,
        }


_NONE_IS_LEGAL = "no rule was found that can be shown to be legal in every state that it reaches"


def _spread(frontier: list[tuple[Tree, float]]) -> list[tuple[Tree, float]]:
    """Leave out the rules that gain least on the one before, but keep the last."""
    kept = frontier[:1]
    for entry in frontier[1:]:
        if entry[1] <= (1 - TUNING.least_gain) * kept[-1][1] or entry is frontier[-1]:
            kept.append(entry)

    def share_left(n: int) -> float:
        """The share of the loss that each further test of this line leaves."""
        (shorter, before), (longer, after) = kept[n - 1 : n + 1]
        return float((after / before) ** (1 / (longer.size - shorter.size)))

    while len(kept) > TUNING.most_lines:
        del kept[max(range(1, len(kept) - 1), key=share_left)]
    return kept
