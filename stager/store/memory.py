"""How much memory the job may use, which bounds what can go on a RAM disk."""

import contextlib
import os
from collections.abc import Iterator, Mapping

_CGROUPS = "/sys/fs/cgroup"


def _cgroup_limits() -> Iterator[int]:
    with open("/proc/self/cgroup") as file:
        memberships = [line.rstrip("\n").split(":", 2) for line in file]
    for _, controllers, group in memberships:
        if controllers and "memory" not in controllers.split(","):
            continue
        root, name = (f"{_CGROUPS}/memory", "memory.limit_in_bytes") if controllers else (_CGROUPS, "memory.max")
        parts = group.split("/")
        for depth in range(1, len(parts) + 1):
            with contextlib.suppress(OSError, ValueError), open(os.path.join(root, *parts[:depth], name)) as file:
                yield int(file.read())


def _slurm_limit(environment: Mapping[str, str]) -> int:
    def number(name: str) -> int:
        text = environment.get(name, "")
        return int(text) if text.isdecimal() else 0

    return (number("SLURM_MEM_PER_NODE") or number("SLURM_MEM_PER_CPU") * number("SLURM_CPUS_ON_NODE")) * 2**20


def memory_limit(environment: Mapping[str, str]) -> int:
    with open("/proc/meminfo") as file:
        available = next(int(line.split()[1]) * 1024 for line in file if line.startswith("MemAvailable:"))
    return min(available, _slurm_limit(environment) or available, *_cgroup_limits())
