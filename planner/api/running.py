"""Hand a model to its solver, and make a `Solution` of what comes back."""

import math
import time
import warnings
from collections.abc import Callable, Mapping
from dataclasses import asdict, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeAlias

from planner.api.loading import starting
from planner.formats.reading import for_horizon
from planner.mdp.bellman.interface import Rule
from planner.mdp.checkpoints import Checkpoints
from planner.mdp.options import Objective, Options
from planner.mdp.result import Coverage, Earlier, Result, refuse_to_lose_a_checkpoint
from planner.mdp.resume import lasting_options
from planner.mdp.run import run
from planner.model.mdp import Model
from planner.runtime.errors import InputError, ModelWarning
from planner.runtime.memory import peak_memory_mb
from planner.runtime.status import Status, refusal_keys
from planner.solution.solution import Solution

if TYPE_CHECKING:
    from planner.pomdp.solver import Outcome

Observer: TypeAlias = Callable[[Any], None]
"""It gets a report after each backup or, for a model with observations, after each trial."""


class Run:
    def __init__(self, model: Model, options: Options) -> None:
        self._options, self._objective = options, Objective.of(model, options)
        self._sources = model.initial.joint.sources if model.initial and model.initial.joint else ()
        self._model = for_horizon(model, self._objective.horizon)
        self._is_outrun = self._model is not model
        if self._is_outrun:
            self._model = starting(self._model, self._sources)
        self._started = time.perf_counter()

    def checkpoints(self, seconds: float, save: Callable[[Solution], None]) -> Checkpoints[Any]:
        def attempt(reached: Callable[[], Any]) -> None:
            try:
                save(self._solution_of(reached()))
            except (MemoryError, InputError, OSError) as error:
                cause = "it does not fit in memory" if isinstance(error, MemoryError) else error
                warnings.warn(
                    f"the run goes on with no new checkpoint: {cause}", ModelWarning, stacklevel=1
                )

        return Checkpoints(seconds, attempt)

    def solution(
        self,
        observer: Observer | None = None,
        rule: Rule | None = None,
        earlier: Solution | None = None,
        checkpoints: Checkpoints[Any] | None = None,
    ) -> Solution:
        model, options = self._model, self._options
        if earlier and self._is_met_by(earlier.summary):
            done = earlier.summary["backups" if earlier.graph else "iterations"]
            return replace(earlier, summary={**earlier.summary, "resumed_from": done})
        if earlier and not self._can_follow(earlier):
            if earlier.summary["status"] == Status.CHECKPOINT:
                refuse_to_lose_a_checkpoint()
            earlier = None
        if not model.observations:
            before = _as_earlier(earlier) if earlier else None
            return self._solution_of(run(model, options, observer, rule, before, checkpoints))
        from planner.pomdp import solver as pomdp

        graph = earlier and earlier.graph
        outcome = pomdp.Outcome(dict(earlier.summary), graph) if earlier and graph else None
        return self._solution_of(pomdp.run(model, options, observer, outcome, checkpoints))

    def _is_met_by(self, summary: Mapping[str, Any]) -> bool:
        same = summary["options"] | {"horizon": summary["horizon"]}
        asked = lasting_options(self._options) | {"horizon": self._objective.horizon}
        return bool(summary["status"] == "solved" and same == asked)

    def _can_follow(self, earlier: Solution) -> bool:
        before, horizon = earlier.summary["horizon"], self._objective.horizon
        domains = [[v.domain for v in each] for each in (earlier.variables, self._model.states)]
        names = [action.name for action in self._model.actions]
        if not earlier.has_policy or domains[0] != domains[1] or list(earlier.actions) != names:
            return False
        if earlier.graph or math.inf in (before, horizon):
            return bool(before == horizon)
        return bool(earlier.foothold and earlier.foothold.steps < horizon)

    def _solution_of(self, result: "Result | Outcome") -> Solution:
        model, options, objective = self._model, self._options, self._objective
        summary = {
            **(_figures(result) if isinstance(result, Result) else result.figures),
            "horizon": objective.horizon,
            "discount": objective.discount,
            "peak_memory_mb": peak_memory_mb(),
            "seconds": {"read": 0.0, "solve": time.perf_counter() - self._started, "write": 0.0},
            "model": Path(model.source.name).name,
            "parameters": dict(model.parameters),
            "initial": Path(self._sources[0].name).name if self._sources else None,
            "ranges_for": objective.horizon if self._is_outrun else None,
            "reader_version": 2,  # absent in 0.1.0, which read RDDL by other rules
            "approximation": {
                name: setting
                for name in ("approx", "approx_step", "max_nodes")
                if (setting := getattr(options, name))
            },
            "options": lasting_options(options),
        }
        actions = [action.name for action in model.actions]
        parameters = [action.parameters.variables for action in model.actions]
        bare = Solution(
            summary,
            model.states,
            actions,
            parameters,
            [],
            model.source.text,
            initial_sources=self._sources,
        )
        if isinstance(result, Result):
            return replace(bare, stages=result.stages, foothold=result.foothold)
        return replace(bare, graph=result.graph)


def _as_earlier(solution: Solution) -> Earlier | None:
    s = solution.summary
    coverage = Coverage(s["solved_states"], s["solved_state_count"])
    about = (
        s["horizon"],
        coverage,
        s["backend"],
        s["backend_reason"],
        s["status"] == Status.CHECKPOINT,
    )
    return solution.foothold and Earlier(solution.foothold, solution.stages, *about)


def _figures(result: Result) -> dict[str, Any]:
    top = result.stages[-1] if result.stages else None
    return {
        "status": result.status.value,
        **asdict(result.figures),
        "resumed_from": result.resumed_from,
        "backend": result.backend,
        "backend_reason": result.reason,
        "solved_states": result.coverage.kind,
        "solved_state_count": result.coverage.size,
        "value_nodes": top.value.size if top and top.value else 1,
        "policy_nodes": top.policy.size if top else 1,
        **(refusal_keys(result.refusal) if result.refusal else {}),
    }
