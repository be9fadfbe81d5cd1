"""Gather the stages of a run, and what is proven about them."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from planner.diagrams.algebra import ROUNDING, ValueBounds
from planner.diagrams.stored import StoredTable
from planner.mdp.approximation import Exact
from planner.mdp.bellman.interface import Backend
from planner.mdp.iterate import Iterate
from planner.mdp.result import (
    Earlier,
    Figures,
    Foothold,
    Result,
    Stage,
    refuse_to_lose_a_checkpoint,
)
from planner.mdp.value_iteration import Start
from planner.runtime.limits import Limits
from planner.runtime.status import Status

KEPT_VALUE_NODES = 1_000_000
"""Values for fewer steps to go are kept up to this total, so memory stays flat in the horizon."""

_SHARE_OF_MEMORY_FOR_VALUES = 1 / 8
_BYTES_OF_A_NODE, _BYTES_OF_A_DIAGRAM = 16, 1500
_BYTES_TO_WRITE_A_STAGE, _SECONDS_TO_WRITE_A_STAGE = 250, 1e-5
_SECONDS_TO_WRITE_A_NODE = 2e-8


class Record:
    """A stop may come at any moment, so `last` says how many of the stages count."""

    def __init__(
        self, backend: Backend, approximation: Exact, attempt: int, limits: Limits
    ) -> None:
        self.last: Iterate | None = None
        self.resumed_from = 0
        self._backend, self._approximation, self._attempt = backend, approximation, attempt
        self._stages: list[Stage] = []
        self._limits = limits
        self._nodes_left = KEPT_VALUE_NODES
        self._bytes_left = _SHARE_OF_MEMORY_FOR_VALUES * limits.most_bytes
        self._policy_nodes = 0

    def start(self, earlier: Earlier | None) -> Start:
        """Where the earlier run stopped, if its values serve."""
        if not (earlier and (known := self._backend.resume(earlier))):
            if earlier and earlier.is_checkpoint:
                refuse_to_lose_a_checkpoint()
            return Start(self._backend.start())
        foothold = earlier.foothold
        self.resumed_from, self._approximation.has_merged = foothold.steps, foothold.has_merged
        if earlier.horizon < math.inf:
            *below, top = earlier.stages[: foothold.steps]
            value = foothold.lower if known.is_thin else known.algebra.keep(known.middle())
            self._stages = [*below, top._replace(value=value, error_bound=known.error())]
            self._nodes_left -= sum(stage.value.size for stage in self._stages if stage.value)
        (low, high), (least, since) = foothold.first_step, foothold.stall
        return Start(known, foothold.steps, (low, high), (least, since))

    def add(self, iterate: Iterate) -> None:
        if 0 < iterate.steps_left < math.inf:
            last = self.last and self.last.policy
            is_same = type(last) is type(iterate.policy) and iterate.policy.same_as(last)
            policy = (
                self._stages[-1].policy if is_same else self._backend.keep_policy(iterate.policy)
            )
            known = iterate.after
            is_kept = min(self._nodes_left, self._bytes_left) > 0 or iterate.steps_left == 1
            value = known.algebra.keep(known.middle()) if is_kept else None
            if value:
                self._nodes_left -= value.size
                self._bytes_left -= _BYTES_OF_A_DIAGRAM + _BYTES_OF_A_NODE * value.size
            self._stages.append(Stage(policy, value, known.error(), self._backend.solved_states()))
            self._policy_nodes += 0 if is_same else policy.size
            self._limits.reserve(
                _SECONDS_TO_WRITE_A_STAGE * iterate.steps
                + _SECONDS_TO_WRITE_A_NODE * self._policy_nodes,
                _BYTES_TO_WRITE_A_STAGE * iterate.steps,
            )
        self.last = iterate

    def solved(self, final: ValueBounds[Any], as_diagrams: bool) -> Result:
        with self._backend.on_solved_states(final) as final:
            figures = self._figures(final, -final.slack, final.slack)
            figures, stages = self._with_stages(figures, final, figures.error_bound, as_diagrams)
        return self._result(Status.SOLVED, final, figures, stages)

    def stopped(self, status: Status, as_diagrams: bool = False) -> Result:
        """After at least one backup. The run may go on afterwards."""
        assert self.last
        outlook, shifts = self.last.outlook(0), self.last.shifts
        with self._backend.on_solved_states(self.last.after) as reached:
            figures = self._figures(replace(reached, slack=outlook.slack), *shifts)
            figures, stages = self._with_stages(
                replace(figures, value=None), reached, reached.error(), as_diagrams
            )
        return self._result(status, reached, figures, stages)

    def _result(
        self, status: Status, final: ValueBounds[Any], figures: Figures, stages: list[Stage]
    ) -> Result:
        backend = self._backend
        foothold = self._foothold(status, final, stages)
        about = status, final.algebra.name, backend.reason
        return Result(*about, figures, stages, foothold, backend.coverage, self.resumed_from)

    def _foothold(
        self, status: Status, final: ValueBounds[Any], stages: Sequence[Stage]
    ) -> Foothold | None:
        """Where a stage has the enclosure already, it costs nothing."""
        if not (last := self.last):
            return None
        known, steps, stage = last.after, last.steps, None
        if last.steps_left == 0 and status != Status.SOLVED:  # a backup must be left to do
            if steps == 1:
                return None
            steps, stage = steps - 1, stages[-2]
        elif known.is_thin and (
            final is known or (last.steps_left == 0 and type(self._approximation) is Exact)
        ):
            stage = stages[-1]
        if stage:
            assert stage.value
            ends, slack = [stage.value], stage.error_bound
        else:
            functions = [known.lower] if known.is_thin else [known.lower, known.upper]
            ends = list(map(known.algebra.keep, functions))
            slack = known.slack + max(map(known.algebra.uncertainty, functions))
        backend = self._backend
        course = (
            backend.order(),
            backend.loss_per_step,
            self._attempt,
            self._approximation.has_merged,
        )
        return Foothold(
            ends[0], ends[-1], slack, steps, last.one_step_bounds(), last.stall, *course
        )

    def _with_stages(
        self, figures: Figures, final: ValueBounds[Any], error: float, as_diagrams: bool
    ) -> tuple[Figures, list[Stage]]:
        if self.last is None:
            return figures, []
        backend, algebra, middle = self._backend, final.algebra, final.middle()
        value = (algebra.export if as_diagrams else algebra.keep)(middle)
        policy = (backend.freeze_policy if as_diagrams else backend.keep_policy)(self.last.policy)
        top = Stage(policy, value, error, backend.solved_states())
        is_table = isinstance(value, StoredTable)
        least, most = algebra.bounds(middle) if is_table else backend.extremes(final, value)
        return replace(figures, min=least, max=most), [*self._stages[: self.last.steps - 1], top]

    def _figures(self, final: ValueBounds[Any], below: float, above: float) -> Figures:
        """V* lies between `final.lower + below` and `final.upper + above`."""
        rounding, last = 4 * ROUNDING * final.magnitude(), self.last
        # Where every value is minus infinity, the two ends can cross.
        figures = Figures(error_bound=max(0.0, final.error()) + rounding, policy_loss_bound=0.0)
        if last:
            epsilons = self._backend.loss_per_step * last.objective.weight_of(
                last.objective.horizon
            )
            loss = max(0.0, last.policy_loss()) + epsilons + rounding
            figures = replace(figures, policy_loss_bound=loss, iterations=last.steps)
        if not (means := self._backend.first_state(final)):
            return figures
        lower, value, upper = means
        return replace(
            figures, value=value, lower=lower + below - rounding, upper=upper + above + rounding
        )
