"""Run a solution's policy in its model."""

import math
from collections.abc import Mapping, Sequence
from functools import partial
from typing import cast

import numpy as np

from planner.diagrams.xadd.piecewise import Point
from planner.formats.beliefs import Mixture
from planner.model.variables import Variable
from planner.runtime.errors import InputError
from planner.simulation.estimates import standard_error
from planner.simulation.evaluation import Column, Evaluator
from planner.simulation.flat import KernelRun, flat_model
from planner.simulation.outcomes import Outcome
from planner.simulation.positions import position_rows
from planner.simulation.runs import Run
from planner.simulation.sampling import first_states, states_from
from planner.solution.interfaces import Controller
from planner.solution.randomised import RandomisedPolicy
from planner.solution.solution import Solution

_NEGLIGIBLE = 1e-9  # the weight of a step, at which an infinite horizon is cut
_STEPS = {"total": 10_000, "average": 1000}  # at which an episode is cut, with no discount


def simulate(
    solution: Solution,
    controller: Controller | None,
    episodes: int,
    seed: int,
    belief: Mixture | None = None,
    *,
    start: Point | None = None,
    steps_left: int | None = None,
    explore: float = 0.0,
    records: bool = False,
    steps: int | None = None,
    is_merged: bool = False,
    keeps_totals: bool = False,
) -> Outcome:
    """Run episodes under the controller, or under the solution's own policy if there is none.

    They begin in `start`, in samples of the belief, or as the model says. `steps` cuts an infinite
    horizon, and `steps_left` are those that the clock or the counter of `start` leaves. Under the
    average reward, an episode's figure is its mean. `is_merged` takes all actions in one evaluation
    if it can, which is quicker, but gives a seed other episodes.
    """
    model, rng = solution.model, np.random.default_rng(seed)
    if explore and (model.is_hybrid or not 0 <= explore <= 1):
        raise InputError("exploring takes a chance from 0 to 1, and a model with no real variables")
    check_request(solution, start, steps)
    if start is not None:
        stage = steps_left if steps_left and steps_left <= solution.stage_count else None
        solution.policy.decide([start], stage)  # refuses a state that was not solved
    evaluator = partial(Evaluator, episodes, rng, model.is_hybrid)
    if belief:
        state = states_from(model, belief, evaluator({}), episodes, rng)
    else:
        state = first_states(model, evaluator, episodes, rng, start)
    _check_solved(solution, state)
    totals, trace, discount = np.zeros(episodes), [], solution.summary["discount"]
    if model.asks_for_probability and not solution.is_average:
        assert model.objective and model.objective.target  # which pays only when it is entered
        totals += solution.shown(1.0) * evaluator(state).of(
            model.objective.target.expression
        ).astype(bool)
    schedule, uses = _schedule(solution, steps), np.zeros(len(model.budgets))
    remaining = schedule[-steps_left:] if steps_left else schedule

    is_plain = (controller is None or is_merged) and not (records or explore)
    kernel = (
        flat_model(solution, episodes * len(remaining), controller is None) if is_plain else None
    )
    if controller is None:
        controller = _own_controller(solution, episodes, seed)
    run: Run | KernelRun
    if kernel:
        run = KernelRun(solution, controller, position_rows(state), rng, kernel)
    else:
        run = Run(
            solution,
            controller,
            state,
            rng,
            episodes,
            explore=explore,
            records=records,
            is_merged=is_merged,
        )
    for step, steps_to_go in enumerate(remaining):
        alive = run.alive
        rewards, spent, shown = run.step(steps_to_go)
        if weight := discount**step:
            totals[alive if len(alive) < episodes else ...] += weight * rewards
        uses += weight * spent / episodes
        trace += [shown] if shown else []
        if not len(run.alive):
            break

    if solution.is_average:
        totals, uses = totals / len(schedule), uses / len(schedule)
    return Outcome(
        solution.shown(-math.inf if -math.inf in totals else float(totals.mean())),
        standard_error(totals),
        episodes,
        trace,
        run.records,
        run.unfinished() if solution.summary.get("criterion") == "total" else 0,
        {budget.name: float(use) for budget, use in zip(model.budgets, uses, strict=True)},
        totals.tolist() if keeps_totals else (),
    )


def check_request(solution: Solution, start: Point | None, steps: int | None) -> None:
    """Refuse episodes that have no initial state, and a cut of a horizon that is finite."""
    if start is None and not solution.model.initial:
        raise InputError("the model has no initial state; give one as NAME=VALUE pairs")
    if steps and not solution.is_stationary:
        raise InputError("--steps cuts an infinite horizon, and this one is finite")


def _check_solved(solution: Solution, state: Mapping[Variable, Column]) -> None:
    """Refuse the initial states that a PSDD gives, unless all of them were solved."""
    model = solution.model
    if (sources := solution.source.initial) and not (model.is_hybrid or model.observations):
        solved = solution.policy.solved_states()
        if solved and not solved.evaluate(position_rows(state)).all():
            raise InputError(
                f"{sources[0].name} gives initial states that were not solved; "
                "solve again with this --initial, or with --all-states"
            )


def _own_controller(solution: Solution, episodes: int, seed: int) -> Controller:
    if isinstance(policy := solution.policy, RandomisedPolicy):
        return policy.drawing(np.random.default_rng([seed, 1]))
    return policy.controller(episodes)


def _schedule(solution: Solution, steps: int | None) -> Sequence[float]:
    """The steps to go at each step of an episode."""
    horizon, discount = solution.summary["horizon"], solution.summary["discount"]
    if solution.policy.is_empty and horizon:
        raise InputError("this run finished no backup, so it has no policy")
    if not solution.is_stationary:
        return range(int(horizon), 0, -1)
    if not (steps := steps or _STEPS.get(solution.summary.get("criterion", ""))):
        steps = math.ceil(math.log(_NEGLIGIBLE, discount)) if discount else 1
    return cast(Sequence[float], np.broadcast_to(math.inf, steps))
