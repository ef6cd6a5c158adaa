"""The control groups that bound this process, of version 1 or 2."""

import os
from collections.abc import Iterator

ROOT = "/sys/fs/cgroup"
MEMBERSHIPS = "/proc/self/cgroup"


def groups(controller: str) -> Iterator[str]:
    """The folder of each group and of its ancestors: Slurm limits the job, some levels above its processes."""
    with open(MEMBERSHIPS) as file:
        memberships = [line.rstrip("\n").split(":", 2) for line in file]
    for _, controllers, group in memberships:
        if not controllers or controller in controllers.split(","):
            parts = group.rstrip("/").split("/")
            yield from (os.path.join(ROOT, controllers, *parts[: depth + 1]) for depth in range(len(parts)))


def number(group: str, name: str) -> int | None:
    """None where the file is missing or says "max"."""
    try:
        with open(os.path.join(group, name)) as file:
            return int(file.read())
    except (OSError, ValueError):
        return None
