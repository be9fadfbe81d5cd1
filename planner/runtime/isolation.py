"""Work in a child process that can be killed: to use another core, or to call a library that heeds
neither Ctrl-C nor a limit."""

import ctypes
import mmap
import os
import pickle
import select
import signal
import sys
import tempfile
import warnings
import weakref
from collections.abc import Callable
from contextlib import suppress
from typing import Generic, TypeVar

from planner._kernel import Budget
from planner.runtime.limits import Limits
from planner.runtime.memory import private_bytes

T = TypeVar("T")
Number = TypeVar("Number", ctypes.c_int64, ctypes.c_double)

_SECONDS_BETWEEN_CHECKS = 0.01
_PR_SET_PDEATHSIG = 1  # asks Linux for a signal when the parent dies


def isolated(work: Callable[[], T], budget: Budget | None = None) -> T:
    """The result of `work`, or the exception that it raises. Its other effects are lost."""
    budget = budget or Limits().budget
    most_bytes = private_bytes() + budget.bytes_left
    reading, writing = os.pipe()
    child = _forked(lambda: _serve(work, writing))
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


def _serve(work: Callable[[], object], descriptor: int) -> None:
    try:
        answer = pickle.dumps((work(), None))
    except Exception as error:
        answer = pickle.dumps((None, error))
    with open(descriptor, "wb") as pipe:
        pipe.write(answer)


def _forked(work: Callable[[], None]) -> int:
    """The number of a child that does the work. It ignores Ctrl-C, and dies with its parent."""
    if child := os.fork():
        return child
    try:
        signal.signal(signal.SIGINT, signal.SIG_IGN)
        signal.signal(signal.SIGALRM, signal.SIG_DFL)
        if sys.platform == "linux":
            ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)
        work()
    finally:
        os._exit(0)


def shared_number(kind: type[Number]) -> Number:
    """A number that starts at 0, and that a process shares with the children that it forks."""
    return kind.from_buffer(mmap.mmap(-1, ctypes.sizeof(kind)))


class Board(Generic[T]):
    """A child posts values here without waiting, and its parent reads the latest at any time.
    They go to a file with no name, so nothing is left behind."""

    def __init__(self) -> None:
        self._file = tempfile.TemporaryFile()  # noqa: SIM115, as it lives as long as the board
        self._end = shared_number(ctypes.c_int64)  # of the last whole post, which its size ends
        self._latest: tuple[int, T | None] = 0, None
        weakref.finalize(self, self._file.close)

    def post(self, value: T) -> None:
        size = self._file.write(pickle.dumps(value, pickle.HIGHEST_PROTOCOL))
        self._file.write(size.to_bytes(8))
        self._file.flush()
        self._end.value = self._file.tell()

    def latest(self) -> T | None:
        if (end := self._end.value) != self._latest[0]:
            size = int.from_bytes(os.pread(self._file.fileno(), 8, end - 8))
            self._latest = end, pickle.loads(os.pread(self._file.fileno(), size, end - 8 - size))
        return self._latest[1]


class Background:
    """Work in a child process, beside that of its parent, who must `stop` it in the end."""

    def __init__(self, work: Callable[[], None]) -> None:
        self._errors = Board[Exception]()

        def reported() -> None:
            try:
                warnings.simplefilter("ignore")  # the parent gives the same ones
                work()
            except (MemoryError, OSError):
                pass
            except Exception as error:
                self._errors.post(error)

        self._child: int | None = _forked(reported)

    def is_running(self) -> bool:
        """Raises what the work has raised, unless it only ran out of memory or disk space."""
        if self._child:
            self._collect(self._child, os.WNOHANG)
        if error := self._errors.latest():
            raise error
        return bool(self._child)

    def stop(self) -> None:
        if self._child and not self._collect(self._child, os.WNOHANG):
            os.kill(self._child, signal.SIGKILL)
            self._collect(self._child, 0)

    def _collect(self, child: int, options: int) -> bool:
        """Tells whether the child has ended."""
        with suppress(ChildProcessError):  # the program collects its children itself
            if not os.waitpid(child, options)[0]:
                return False
        self._child = None
        return True
