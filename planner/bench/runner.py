"""Hand the runs of a suite to local processes, or to a dask.distributed cluster."""

import importlib.util
import logging
import os
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import (
    FIRST_COMPLETED,
    CancelledError,
    Executor,
    Future,
    ThreadPoolExecutor,
    wait,
)
from contextlib import contextmanager, suppress
from typing import Any, NamedTuple

from planner.bench import process
from planner.bench.peers import PEERS
from planner.bench.results import Results, Row
from planner.bench.suite import Run
from planner.runtime.errors import InputError

_LIMITS = ("time_limit", "memory_limit", "skipped")
_SECONDS_TO_CONNECT, _SECONDS_TO_CLOSE = 15, 2


class Pool(NamedTuple):
    """The local processes or the cluster that do the runs."""

    executor: Executor
    slots: Callable[[], int]  # how many runs to have under way
    threads: int | None  # for each run


@contextmanager
def local_pool(jobs: int, runs: Sequence[Run]) -> Iterator[Pool]:
    for peer in {PEERS[name] for run in runs if (name := run.settings.get("solver")) in PEERS}:
        _require(peer.module, peer.package)
    process.STOP.clear()
    with ThreadPoolExecutor(jobs) as executor:
        try:
            yield Pool(executor, lambda: jobs, max(1, (os.cpu_count() or 1) // jobs))
        finally:
            process.STOP.set()


@contextmanager
def cluster_pool(address: str) -> Iterator[Pool]:
    """The scheduler gives the run of a worker that dies to another."""
    _require("distributed", "dask[distributed]")
    from distributed import Client
    from distributed.client import ClosedClientError

    try:
        client = Client(address, timeout=_SECONDS_TO_CONNECT, set_as_default=False)
    except (OSError, ValueError) as error:
        raise InputError(f"cannot reach a scheduler at {address}: {error}") from None
    lost = InputError(
        f"the scheduler at {address} no longer answers; the finished runs are saved, "
        "and the same command goes on with the others"
    )

    def slots() -> int:
        if client.status != "running":
            raise lost
        return sum(client.nthreads(callback_timeout=_SECONDS_TO_CONNECT).values()) or 1

    # Dask logs a traceback for each call that fails.
    logging.getLogger("distributed.client").setLevel(logging.CRITICAL)
    try:
        yield Pool(client.get_executor(pure=False), slots, None)
    except (OSError, CancelledError, ClosedClientError):
        raise lost from None
    finally:
        with suppress(OSError):
            client.close(timeout=_SECONDS_TO_CLOSE)


def perform(runs: Sequence[Run], pool: Pool, results: Results) -> Iterator[Row]:
    """Do the runs, and save and yield each row as it comes."""
    waiting, under_way = deque(runs), dict[Future[dict[str, Any]], Run]()
    while waiting or under_way:
        slots = pool.slots()
        while waiting and len(under_way) < slots:
            run = waiting.popleft()
            if _is_hopeless(run, results):
                yield results.add(
                    run, {"status": "skipped", "message": "a smaller size hit a limit"}
                )
            else:
                under_way[
                    pool.executor.submit(process.isolated, _raced(run, results), pool.threads)
                ] = run
        done = wait(under_way, timeout=1, return_when=FIRST_COMPLETED).done
        for future in sorted(done, key=Future.cancelled):  # one that was cancelled raises
            error = future.exception()
            lost = {"status": "lost", "message": f"{type(error).__name__}: {error}"}
            yield results.add(under_way.pop(future), lost if error else future.result())


def _is_hopeless(run: Run, results: Results) -> bool:
    if not (run.settings.get("give_up") and run.sweep):
        return False
    same = [row for row in results.rows.values() if row["series"] == run.series]
    return any(row["status"] in _LIMITS and row["size"] <= run.size for row in same)


def _raced(run: Run, results: Results) -> Run:
    """In a race only the best peer's time matters, so none may take longer than the best so far."""
    rivals = [row for row in results.rows.values() if row["problem_key"] == run.problem]
    times = [r["seconds"] for r in rivals if r["status"] == "solved" and _races(r["settings"])]
    if not (_races(run.settings) and times):
        return run
    return run._replace(settings=run.settings | {"time_limit": min(times)})


def _races(settings: dict[str, Any]) -> bool:
    return bool(settings.get("race")) and settings.get("solver") in PEERS


def _require(module: str, package: str) -> None:
    if importlib.util.find_spec(module) is None:
        raise InputError(f"this needs another package; run: pip install '{package}'")
