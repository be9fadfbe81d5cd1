"""Keep the stages of value iteration as they come, and sum them up with what is proven."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple, cast

from planner.diagrams.algebra import ROUNDING, Stored, ValueBounds
from planner.diagrams.manager import TIE
from planner.diagrams.stored import StoredTable
from planner.diagrams.xadd.piecewise import PiecewiseSum
from planner.mdp.approximation import Exact
from planner.mdp.backups import Bellman, DecisionRule
from planner.mdp.iterate import Iterate, Start
from planner.mdp.solver import Result, Task
from planner.solution.solution import Solution
from planner.solution.stages import DiagramPolicy, DiagramValues, ResumeState, Stage, Stages
from planner.solution.summary import Summary


class Tuning(NamedTuple):
    """Values for fewer steps to go are kept only up to these totals."""

    kept_value_nodes: int = 1_000_000
    share_of_memory: float = 1 / 8


TUNING = Tuning()

_BYTES_OF_A_NODE, _BYTES_OF_A_DIAGRAM = 16, 1500
_BYTES_TO_WRITE_A_STAGE, _SECONDS_TO_WRITE_A_STAGE = 250, 1e-5
_SECONDS_TO_WRITE_A_NODE, _SECONDS_TO_WRITE_A_FORMULA = 2e-8, 1e-5


class Final(NamedTuple):
    """Two bounds on the optimal value of a finished run."""

    tightest: ValueBounds[Any]
    stored: ValueBounds[Any]  # which may be compressed


class History:
    """The stages of one attempt of value iteration. A stop may come at any moment, so `last` says
    how many of the stages count."""

    def __init__(self, bellman: Bellman, task: Task, approximation: Exact, attempt: int) -> None:
        self.last: Iterate | None = None
        self._bellman, self._approximation, self._attempt = bellman, approximation, attempt
        self._criterion, self._limits, self._states = task.criterion, task.limits, bellman.states
        self._stages: list[Stage] = []
        self._rule: DecisionRule | None = None  # of the last stage
        self._nodes_left: float = TUNING.kept_value_nodes
        self._bytes_left = TUNING.share_of_memory * task.limits.most_bytes
        self._new_nodes = self._resumed_from = 0

    def start(self, earlier: Solution | None) -> Start:
        """Take over the stages of the earlier run, if there is one, and tell where to begin."""
        has_terminals = self._states.has_terminals
        if not (earlier and (state := earlier.resume_state)):
            return Start(self._criterion.initial_value(self._bellman), has_terminals)
        value = self._bellman.load(state)
        self._resumed_from, self._approximation.has_merged = state.steps, state.has_merged
        if not earlier.is_stationary:
            *below, top = cast(DiagramPolicy, earlier.policy).stages.items[: state.steps]
            stored = state.lower if value.is_thin else value.algebra.export_cheaply(value.middle())
            self._stages = [*below, top._replace(value=stored, error_bound=value.error())]
            self._nodes_left -= sum(_nodes_in(stage.value) for stage in self._stages if stage.value)
        (low, high), (least, since) = state.first_step, state.stall
        return Start(value, has_terminals, state.steps, (low, high), (least, since))

    def add(self, iterate: Iterate) -> None:
        if 0 < (steps_left := self._criterion.horizon - iterate.steps) < math.inf:
            policy, bounds, value = self._policy_of(iterate.backup.rule), iterate.value, None
            if self._has_room() or steps_left == 1:
                value = self._kept(bounds.algebra.export_cheaply(bounds.middle()))
            self._stages.append(Stage(policy, value, bounds.error(), self._states.diagram()))
            each = (
                _SECONDS_TO_WRITE_A_FORMULA
                if isinstance(policy, PiecewiseSum)
                else _SECONDS_TO_WRITE_A_NODE
            )
            seconds = _SECONDS_TO_WRITE_A_STAGE * iterate.steps + each * self._new_nodes
            self._limits.reserve(seconds, _BYTES_TO_WRITE_A_STAGE * iterate.steps)
        self.last = iterate

    def leap_from(self, last: Start) -> Start:
        """Let the backend leap, and tell where to go on. The new stages count once the iterate that
        follows them is added. The last two stages need more than a leap tells."""
        algebra, solved, steps = last.value.algebra, self._states.diagram(), last.steps
        leap = self._bellman.leap(last.value, int(self._criterion.horizon) - steps - 2)
        for rule, f, slack in leap:
            value = self._kept(algebra.export_cheaply(f)) if self._has_room() else None
            error = slack + algebra.uncertainty(f)
            self._stages.append(Stage(self._policy_of(rule), value, error, solved))
            steps += 1
        if steps == last.steps:
            return last
        return Start(ValueBounds(algebra, f, f, slack), last.has_terminals, steps, last.first_step)

    def _policy_of(self, rule: DecisionRule) -> Stored:
        """The policy of the next stage, which may be that of the last."""
        before, self._rule = self._rule, rule
        if rule is before or (before and rule.same_as(before)):
            return self._stages[-1].policy
        policy = rule.export_cheaply()
        self._new_nodes += policy.size
        return policy

    def fill_to_horizon(self, error: float) -> None:
        """After an early stop, add the stages that had no backup. Each has the last policy, and the
        last value plus a constant. Neighbours share their value while it stays within `error`."""
        last, horizon = self.last, self._criterion.horizon
        if not last or not last.steps < horizon < math.inf:
            return
        bounds, stage, shift = last.value, self._stages[-1], 0.0
        middle, own_error = bounds.middle(), replace(bounds, slack=0.0).error()
        magnitude = bounds.magnitude()
        for steps in range(last.steps + 1, int(horizon)):
            _, low, high = replace(self._criterion, horizon=steps).tail(last)
            value, is_needed = stage.value, steps == horizon - 1
            if own_error + max(high - shift, shift - low) > error or (is_needed and not value):
                shift, value = (low + high) / 2, None
                if self._has_room() or is_needed:
                    value = self._kept(bounds.algebra.export_cheaply(middle + shift))
            rounding = 4 * TIE * (magnitude + abs(shift))
            bound = own_error + max(high - shift, shift - low) + rounding
            self._stages.append(stage := stage._replace(value=value, error_bound=bound))

    def _has_room(self) -> bool:
        return self._nodes_left > 0 and self._bytes_left > 0

    def _kept(self, value: Stored) -> Stored:
        self._nodes_left -= _nodes_in(value)
        self._new_nodes += (size := value.size)
        self._bytes_left -= _BYTES_OF_A_DIAGRAM + _BYTES_OF_A_NODE * size
        return value

    def result(self, final: Final | None, as_diagrams: bool) -> Result:
        """Without the bounds of a finished run, the result is that of the last backup."""
        last, states = self.last, self._states
        if last:
            states.select(last.steps)
        if final:
            below, above = -final.tightest.slack, final.tightest.slack
        else:
            assert last
            _, below, above = self._criterion.tail(last)
        known, stored = final or (cast(Iterate, last).value,) * 2
        with states.restricted(known) as value:
            figures = self._figures(replace(value, slack=max(above, -below)), below, above)
            if stored is known:
                error = figures["error_bound"] if final else value.error()
                items = self._with_top_stage(value, error, figures, as_diagrams)
        if stored is not known:
            with states.restricted(stored) as value:
                error = max(0.0, value.error()) + 4 * ROUNDING * value.magnitude()
                figures["error_bound"] = error = max(error, figures["error_bound"])
                items = self._with_top_stage(value, error, figures, as_diagrams)
        if final and last and last.steps < self._criterion.horizon < math.inf:
            items[-1:-1] = self._stages[last.steps - 1 :]
        if last and not final and (ranges := states.ranges_ahead(last.value)):
            ends = self._criterion.bounds_by_ranges(ranges, last.steps, last.has_terminals)
            figures["lower"], figures["upper"] = ends
        figures |= Summary(
            value=figures.get("value") if final else None,
            resumed_from=self._resumed_from,
            backend=value.algebra.name,
            backend_reason=self._bellman.reason,
            solved_states=states.coverage.kind,
            solved_state_count=states.coverage.size,
        )
        if states.symmetry:
            figures["symmetry"] = states.symmetry
        if states.end_in_time:
            figures["ends_in_time"] = True
        stages = Stages.of(items, self._criterion.horizon == math.inf, figures)
        state = self._resume_state(last, bool(final), value, items) if last else None
        return Result(figures, DiagramPolicy(stages), DiagramValues(stages), state)

    def _figures(self, value: ValueBounds[Any], below: float, above: float) -> Summary:
        """The optimal value lies between `value.lower + below` and `value.upper + above`."""
        criterion, rounding = self._criterion, 4 * ROUNDING * value.magnitude()
        # Where every value is minus infinity, the two bounds can cross.
        error = max(0.0, value.error()) + rounding
        figures = Summary(error_bound=error, policy_loss_bound=0.0, min=0.0, max=0.0)
        if last := self.last:
            earned, _, high = criterion.tail(last)
            epsilons = self._bellman.loss_per_step * criterion.weight_of(criterion.horizon)
            loss = max(0.0, last.value.width() + high - earned) + epsilons + rounding
            figures |= Summary(policy_loss_bound=loss, iterations=last.steps)
        if means := self._states.initial_value(value):
            lower, middle, upper = means
            lower, upper = lower + below - rounding, upper + above + rounding
            figures |= Summary(value=middle, lower=lower, upper=upper)
        return figures

    def _with_top_stage(
        self, bounds: ValueBounds[Any], error: float, figures: Summary, as_diagrams: bool
    ) -> list[Stage]:
        """All the stages, with one for these bounds on top. Its sizes are added to `figures`."""
        if self.last is None:
            return []
        algebra, middle, rule = bounds.algebra, bounds.middle(), self.last.backup.rule
        is_cheap = algebra.prefers_tables or not as_diagrams
        value = algebra.export_cheaply(middle) if is_cheap else algebra.export(middle)
        policy = rule.export_cheaply() if is_cheap else rule.export()
        is_table = isinstance(value, StoredTable)
        least, most = algebra.bounds(middle) if is_table else self._states.extremes(bounds, value)
        figures |= Summary(min=least, max=most, value_nodes=value.size, policy_nodes=policy.size)
        top = Stage(policy, value, error, self._states.diagram())
        return [*self._stages[: self.last.steps - 1], top]

    def _resume_state(
        self, last: Iterate, is_finished: bool, saved: ValueBounds[Any], stages: Sequence[Stage]
    ) -> ResumeState | None:
        """Where a stage holds the last bounds already, they take no further space."""
        bounds, steps, stage = last.value, last.steps, None
        is_at_horizon = steps == self._criterion.horizon
        is_exact = type(self._approximation) is Exact
        if is_at_horizon and not is_finished:  # a backup must be left to do
            if steps == 1:
                return None
            steps, stage = steps - 1, stages[-2]
        elif bounds.is_thin and (saved is bounds or (is_at_horizon and is_exact)):
            stage = stages[-1]
        if stage and stage.value:
            ends, slack = [stage.value], stage.error_bound
        else:
            functions = [bounds.lower] if bounds.is_thin else [bounds.lower, bounds.upper]
            ends = list(map(bounds.algebra.export_cheaply, functions))
            slack = bounds.slack + max(map(bounds.algebra.uncertainty, functions))
        return ResumeState(
            *(ends[0], ends[-1], slack, steps, last.first_step_bounds(), last.stall),
            order=self._states.variable_order(),
            loss_per_step=self._bellman.loss_per_step,
            attempt=self._attempt,
            has_merged=self._approximation.has_merged,
        )


def _nodes_in(value: Stored) -> float:
    """An entry of a table takes half the space of a node."""
    return value.size / 2 if isinstance(value, StoredTable) else value.size
