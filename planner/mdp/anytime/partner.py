"""A second process that improves the policy, while the first solves exactly or tightens the bounds."""

import ctypes
import os
import time
from typing import TYPE_CHECKING

from planner.mdp.solver import Task
from planner.runtime.driver import drive
from planner.runtime.isolation import Background, Board, shared_number
from planner.runtime.limits import Limits
from planner.runtime.memory import private_bytes, resident_bytes

if TYPE_CHECKING:
    from planner.mdp.anytime.standing import Standing

_SECONDS_OF_DELAY = 0.25  # in which many a model is solved exactly
_SECONDS_OF_A_NAP = 0.05
_SECONDS_BETWEEN_POSTS = 0.2
_FEW_WEIGHTS = 2**17  # of a policy that is worth posting again with each new bound
_SHARE_OF_MEMORY = 0.4


class Partner(Background):
    """It ends by the time limit, or when the two processes together would pass the memory limit."""

    def __init__(self, task: Task, is_delayed: bool) -> None:
        self._task, self._board, self._first = task, Board["Standing"](), os.getpid()
        self._pause = shared_number(ctypes.c_double)
        self.pause(is_delayed * _SECONDS_OF_DELAY)
        super().__init__(self._work)

    def pause(self, seconds: float) -> None:
        """Leave all cores to the first process for this long, from now."""
        self._pause.value = time.monotonic() + seconds

    def standing(self) -> "Standing | None":
        return self._board.latest()

    def _wait(self) -> None:
        while time.monotonic() < self._pause.value:
            time.sleep(_SECONDS_OF_A_NAP)

    def _work(self) -> None:
        self._wait()
        from planner.mdp.anytime.schedule import Focus
        from planner.mdp.anytime.solver import Anytime

        shared = self._task.limits
        limits = Limits(max(1e-9, shared.seconds_left), _SHARE_OF_MEMORY * shared.most_bytes)
        threads = self._task.options.thread_count // 2
        anytime = Anytime(self._task._replace(limits=limits), lambda: Focus.POLICY, threads)
        due, posted = 0.0, None

        def post() -> None:
            nonlocal posted
            if now := anytime.standing():
                is_small = now.best.terms.weights.size < _FEW_WEIGHTS
                if (news := (now.estimate, now.rounds, is_small and now.upper)) != posted:
                    self._board.post(now)
                    posted = news

        def between_steps(_: bool) -> None:
            nonlocal due
            if time.monotonic() >= due:
                post()
                due = time.monotonic() + _SECONDS_BETWEEN_POSTS
                if resident_bytes(self._first) + private_bytes() > 0.9 * shared.most_bytes:
                    raise MemoryError
            self._wait()

        drive(map(between_steps, anytime.steps()), limits)
        posted = None
        post()
