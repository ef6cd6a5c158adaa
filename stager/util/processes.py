"""How many more processes and threads the job's limits allow. stager's own count against them."""

import contextlib
import os
import resource
from collections.abc import Iterator

from stager.util import cgroups

_PLENTY = 1024
_LEFT_TO_THE_JOB = 256  # which it may start all at once, before anyone can look again


def _users_tasks() -> int:
    tasks = 0
    for name in filter(str.isdecimal, os.listdir("/proc")):
        with contextlib.suppress(OSError):
            status = os.stat(f"/proc/{name}/task")
            tasks += status.st_nlink - 2 if status.st_uid == os.getuid() else 0
    return tasks


def _margins() -> Iterator[int]:
    for group in cgroups.groups("pids"):
        if (limit := cgroups.number(group, "pids.max")) is not None:
            yield limit - (cgroups.number(group, "pids.current") or 0)
    limit = resource.getrlimit(resource.RLIMIT_NPROC)[0]
    if limit != resource.RLIM_INFINITY and os.getuid():  # root is exempt
        with open("/proc/loadavg") as file:
            on_the_node = int(file.read().split()[3].partition("/")[2])
        if limit - on_the_node < _PLENTY:
            yield limit - _users_tasks()


def spare_tasks() -> int:
    """Counted up to 1,024."""
    return min([_PLENTY, *_margins()])


def affordable_threads(wanted: int) -> int:
    """For one pool of threads. Several run at once, so each gets a quarter of what the job can spare."""
    return max(min(wanted, (spare_tasks() - _LEFT_TO_THE_JOB) // 4), 1)
