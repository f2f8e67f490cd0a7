"""How many compilers this machine, or this container, can run at once."""

import math
import os
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

# tileiras, its ptxas, and a front end that has imported torch.
_BYTES_A_JOB = 1 << 30


def default_jobs(root: Path = Path("/")) -> int:
    limits = [len(os.sched_getaffinity(0))]
    limits.append(os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") // _BYTES_A_JOB)
    for group in _cgroups(root):
        quota = _numbers(group / "cpu.max") or [
            *_numbers(group / "cpu.cfs_quota_us"),
            *_numbers(group / "cpu.cfs_period_us"),
        ]
        if len(quota) == 2 and min(quota) > 0:
            limits.append(math.ceil(quota[0] / quota[1]))
        memory = _numbers(group / "memory.max") + _numbers(group / "memory.limit_in_bytes")
        limits += [size // _BYTES_A_JOB for size in memory]
    return max(1, min(limits))


def _cgroups(root: Path) -> Iterator[Path]:
    """This process's control groups and those above them, in either version's tree."""
    with suppress(OSError):
        for line in (root / "proc/self/cgroup").read_text().splitlines():
            _, controllers, path = line.split(":", 2)
            inner = Path(path.lstrip("/"))
            for group in (inner, *inner.parents):
                yield root / "sys/fs/cgroup" / controllers / group


def _numbers(file: Path) -> list[int]:
    try:
        return [int(word) for word in file.read_text().split()]
    except (OSError, ValueError):  # absent, or "max"
        return []
