"""Call a library that heeds neither Ctrl-C nor a limit, in a child process that can be killed."""

import ctypes
import os
import pickle
import select
import signal
import sys
from collections.abc import Callable
from typing import NoReturn, TypeVar

from planner._kernel import Budget
from planner.runtime.limits import Limits
from planner.runtime.memory import private_bytes

T = TypeVar("T")

_SECONDS_BETWEEN_CHECKS = 0.01
_PR_SET_PDEATHSIG = 1  # asks Linux for a signal when the parent dies


def isolated(work: Callable[[], T], budget: Budget | None = None) -> T:
    """The result of `work`, or the exception that it raises. Its other effects are lost."""
    budget = budget or Limits().budget
    most_bytes = private_bytes() + budget.bytes_left
    reading, writing = os.pipe()
    if not (child := os.fork()):
        _serve(work, writing)
    try:
        os.close(writing)
        with open(reading, "rb") as pipe:  # noqa: PTH123, as this is a descriptor
            while not select.select([pipe], [], [], _SECONDS_BETWEEN_CHECKS)[0]:
                budget.poll()
                if private_bytes(child) > most_bytes:
                    raise MemoryError
            answer = pipe.read()
    finally:
        os.kill(child, signal.SIGKILL)
        os.waitpid(child, 0)
    if not answer:  # these libraries end their process when an allocation fails
        raise MemoryError
    result: T
    result, error = pickle.loads(answer)
    if error:
        raise error
    return result


def _serve(work: Callable[[], object], descriptor: int) -> NoReturn:
    try:
        signal.signal(signal.SIGINT, signal.SIG_IGN)
        if sys.platform == "linux":
            ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)
        try:
            answer = pickle.dumps((work(), None))
        except Exception as error:
            answer = pickle.dumps((None, error))
        with open(descriptor, "wb") as pipe:
            pipe.write(answer)
    finally:
        os._exit(0)
