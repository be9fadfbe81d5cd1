"""Do one run in a process of its own, so that a crash or a limit costs one row."""

import json
import math
import os
import platform
import re
import signal
import subprocess
import sys
import tempfile
import threading
import time
from contextlib import suppress
from datetime import UTC, datetime
from functools import cache
from pathlib import Path
from typing import Any

import psutil

from planner.bench.suite import Run, options_of
from planner.runtime.memory import free_bytes, resident_bytes

STOP = threading.Event()
"""Ends the runs of this process."""

_ENVIRONMENT = {"OPENBLAS_NUM_THREADS": "1"}  # as in the command
_LOOK_EVERY = 0.05  # seconds
_SECONDS_TO_READ = 120
_SECONDS_TO_FINISH = 60  # beyond the limit, to bound and convert what was reached


def isolated(run: Run, threads: int | None = None) -> dict[str, Any]:
    """Do the run, and give the figures of its row. It uses `threads` unless it names a number
    itself."""
    run = run._replace(settings={"threads": threads, **run.settings}) if threads else run
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        (folder / "run.json").write_text(json.dumps(run), encoding="utf-8")
        with (folder / "log").open("wb") as log:
            command = [sys.executable, "-m", "planner.bench.worker"]
            quiet: dict[str, Any] = {"stdin": subprocess.DEVNULL, "stdout": log, "stderr": log}
            process = subprocess.Popen(
                command, cwd=folder, env=_ENVIRONMENT | os.environ, start_new_session=True, **quiet
            )
        try:
            status = _watch(process, run, folder)
        finally:
            process.kill()
            process.wait()
        found = {"status": status} if status else _ending(process.returncode, folder)
    when = datetime.now(UTC).isoformat(timespec="seconds")
    return found | {"threads": run.settings.get("threads"), "date": when, "machine": machine()}


def _watch(process: subprocess.Popen[bytes], run: Run, folder: Path) -> str | None:
    """Tells why the process must be ended, unless it ends by itself."""
    options, started = options_of(run.settings), time.monotonic()
    seconds = options.time_limit or math.inf
    most_bytes = options.memory_limit or free_bytes()
    deadline, is_reading = started + seconds + _SECONDS_TO_READ, True
    while not STOP.is_set():
        with suppress(subprocess.TimeoutExpired):
            process.wait(_LOOK_EVERY)
            return None
        if is_reading and (folder / "started").exists():
            deadline, is_reading = time.monotonic() + 1.5 * seconds + _SECONDS_TO_FINISH, False
        if time.monotonic() > deadline:
            return "time_limit"
        with suppress(psutil.Error):
            if resident_bytes(process.pid) > 1.25 * most_bytes:
                return "memory_limit"
    return "interrupted"


def _ending(code: int, folder: Path) -> dict[str, Any]:
    with suppress(OSError, ValueError):
        found: dict[str, Any] = json.loads((folder / "found.json").read_text(encoding="utf-8"))
        return found
    if code == -signal.SIGALRM:
        return {"status": "time_limit"}
    last_words = (folder / "log").read_text(errors="replace").strip().rpartition("\n")[2]
    return {"status": "crashed", "message": signal.strsignal(-code) if code < 0 else last_words}


@cache
def machine() -> str:
    processor = platform.processor() or platform.machine()
    with suppress(OSError):
        named = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
        processor = named[1] if named else processor
    memory = psutil.virtual_memory().total / 2**30
    system = f"{platform.system()} {platform.machine()}, Python {platform.python_version()}"
    return f"{processor}, {os.cpu_count()} cores, {memory:.0f} GB, {system}"
