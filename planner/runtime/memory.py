"""How much memory this process uses, and how much more it may take."""

import math
import os
import resource
import sys
from collections.abc import Iterator
from contextlib import suppress
from functools import lru_cache
from pathlib import Path

import psutil

_CGROUP_FILES = {  # for the limit, the use, and the part of the use that is only a file cache
    "": ("memory.max", "memory.current", "inactive_file"),
    "memory": ("memory.limit_in_bytes", "memory.usage_in_bytes", "total_inactive_file"),
}
_process = lru_cache(maxsize=4)(psutil.Process)  # making one costs more than reading its memory


def resident_bytes(process: int | None = None) -> int:
    """The physical memory that a process uses now. By default it is this one."""
    return _process(process or os.getpid()).memory_info().rss


def private_bytes(process: int | None = None) -> int:
    """The physical memory of a process without its mapped files, which a forked child lacks at
    first."""
    memory = _process(process or os.getpid()).memory_info()
    return int(memory.rss - getattr(memory, "shared", 0))


def peak_memory_mb() -> float:
    """The most physical memory that this process has used."""
    with suppress(OSError):  # Linux's other count starts at that of the parent process
        kilobytes = Path("/proc/self/status").read_text().partition("VmHWM:")[2].split()[0]
        return round(int(kilobytes) / 1024, 1)
    unit = 1 if sys.platform == "darwin" else 1024
    return round(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * unit / 2**20, 1)


def free_bytes(root: Path = Path("/")) -> float:
    """The memory that is free on this machine, and within the limit of its container or batch job.

    `root` is where the file system with `proc` and `sys` starts.
    """
    return min([psutil.virtual_memory().available, *_free_in_cgroups(root)])


def _free_in_cgroups(root: Path) -> Iterator[float]:
    """Linux limits a process by its control group, and by each group above that."""
    with suppress(OSError):
        for line in (root / "proc/self/cgroup").read_text().splitlines():
            _, controller, path = line.split(":", 2)
            if controller in _CGROUP_FILES:
                group = Path(path.lstrip("/"))
                for each in (group, *group.parents):
                    folder = root / "sys/fs/cgroup" / controller / each
                    yield _free_in(folder, *_CGROUP_FILES[controller])


def _free_in(folder: Path, limit_file: str, use_file: str, cache_key: str) -> float:
    try:
        limit, use = (int((folder / name).read_text()) for name in (limit_file, use_file))
        counts = dict(map(str.split, (folder / "memory.stat").read_text().splitlines()))
        return limit - use + int(counts.get(cache_key, 0))
    except (OSError, ValueError):  # the group is hidden from us, or its limit is "max"
        return math.inf
