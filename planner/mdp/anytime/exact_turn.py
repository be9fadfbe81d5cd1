"""Exact solving goes first, for as long as it may succeed."""

import math
from collections.abc import Callable, Iterator
from typing import NamedTuple

from planner.mdp import time_sharing
from planner.mdp.bellman.backends import solved_states
from planner.mdp.bellman.finite_states import FiniteStates
from planner.mdp.solver import Task
from planner.mdp.time_sharing import Turn
from planner.mdp.value_iteration import ValueIteration
from planner.runtime.driver import Progress


class Tuning(NamedTuple):
    """These apply where there is no time limit."""

    seconds_until_a_warning: float = 20  # finding billions of states or their classes takes 10
    seconds_in_reach: float = 600  # for the remaining backups


TUNING = Tuning()


def exact_steps(
    task: Task, iteration: ValueIteration, claim_cores: Callable[[float], None]
) -> Iterator[Progress]:
    """The backups, until they end or raise `GaveWay`. While they are on course, they claim all
    cores for some seconds. With no time limit they go on in any case, and only warn."""
    limits, criterion, error = task.limits, task.criterion, math.inf
    done = 0
    turn = Turn(limits, time_sharing.TUNING.finite_backups, criterion.horizon)

    def steps_left(progress: Progress) -> float:
        nonlocal error, done
        in_a_step, done = progress.iteration - done if done else 1, progress.iteration
        if criterion.horizon < math.inf:
            return (criterion.horizon - done) / max(1, in_a_step)
        return _backups_left(error, error := iteration.least_error(), criterion.tolerance)

    def warn_in(seconds: float) -> None:
        if limits.seconds_left == math.inf:
            limits.warn_in(max(TUNING.seconds_until_a_warning, seconds), _advice(task))

    warn_in(0)
    states = turn.run(lambda: solved_states(task, is_evaluation=False))
    if not isinstance(states, FiniteStates):  # arrays are chosen only where they will finish
        warn_in(math.inf)
        claim_cores(math.inf)
        yield from iteration.steps_on(states)
        return
    for progress in turn.steps(iteration.steps_on(states), steps_left):
        if iteration.backend == "lumped" and not turn.is_steady:
            turn.become_steady()  # most of that step went into diagrams and finding the classes
            warn_in(4 * turn.duration)
        if turn.is_on_course:
            claim_cores(2 * turn.duration)
        if turn.duration * turn.steps_left <= TUNING.seconds_in_reach:
            warn_in(4 * turn.duration)
        yield progress
    warn_in(math.inf)


def _advice(task: Task) -> str:
    digits = math.floor(math.log10(task.model.state_count))
    return (
        f"exact solving is slow, and may be out of reach for over 10^{digits} states; "
        "with --time-limit 60, you get a good policy and a proven bound in a minute"
    )


def _backups_left(before: float, error: float, tolerance: float) -> float:
    """How many more backups meet the tolerance, if each shrinks the error as the last one did."""
    if error <= tolerance:
        return 1
    is_shrinking = tolerance > 0 and error < before < math.inf
    return math.log(tolerance / error, error / before) if is_shrinking else math.inf
