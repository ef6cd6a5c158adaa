"""How much memory the job may use and has left, which bounds what can go on a RAM disk."""

import contextlib
from collections.abc import Iterator, Mapping

from stager.util import cgroups

_LIMITS = ("memory.max", "memory.high", "memory.limit_in_bytes")
_UNRECLAIMABLE = (("total_rss", "total_shmem"), ("anon", "shmem"))  # in version 1, and in version 2
_NO_LIMIT = 2**62  # version 1 shows a number near 2**63


def _limited_groups() -> Iterator[tuple[str, int]]:
    for group in cgroups.groups("memory"):
        if (limit := min(cgroups.number(group, name) or _NO_LIMIT for name in _LIMITS)) < _NO_LIMIT:
            yield group, limit


def _used(group: str) -> int:
    """Without the page cache, which the kernel takes back by itself."""
    with contextlib.suppress(OSError), open(f"{group}/memory.stat") as file:
        counts = dict(map(str.split, file))
        return max(sum(int(counts.get(name, 0)) for name in names) for names in _UNRECLAIMABLE)
    return 0


def _slurm_limit(environment: Mapping[str, str]) -> int:
    def number(name: str) -> int:
        text = environment.get(name, "")
        return int(text) if text.isdecimal() else 0

    return (number("SLURM_MEM_PER_NODE") or number("SLURM_MEM_PER_CPU") * number("SLURM_CPUS_ON_NODE")) * 2**20


def _available() -> int:
    with open("/proc/meminfo") as file:
        return next(int(line.split()[1]) * 1024 for line in file if line.startswith("MemAvailable:"))


def memory_limit(environment: Mapping[str, str]) -> int:
    return min(_available(), _slurm_limit(environment) or _NO_LIMIT, *(limit for _, limit in _limited_groups()))


def free_memory() -> int:
    """What the job can still take before the node or one of its control groups runs out."""
    return max(min([_available(), *(limit - _used(group) for group, limit in _limited_groups())]), 0)
