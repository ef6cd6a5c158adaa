"""Two folders under measurement, and the limits that hold for it."""

import contextlib
import os
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from stager.calibration.cases import Case
from stager.calibration.fio import time_cases
from stager.calibration.pool import File, Pool, work_folder, write_files
from stager.calibration.probe import Probe, probe
from stager.planning.model import TIERS
from stager.util.errors import StagerError
from stager.util.mounts import mount_of
from stager.util.units import format_size

LEAST_SPACE = 16 << 20
_WRITING_SHARE = 0.125  # of the time, for each tier
_OWN_CACHES = {"gpfs": "GPFS's page pool", "zfs": "ZFS's ARC"}


class Limits(NamedTuple):
    seconds: float
    space: int  # on each tier
    readers: int
    repeats: int


QUICK = Limits(seconds=55, space=256 << 20, readers=16, repeats=2)
THOROUGH = Limits(seconds=300, space=1 << 30, readers=16, repeats=3)


@dataclass
class Bench:
    folders: dict[str, str]  # by tier
    limits: Limits
    deadline: float
    show: Callable[[str], None]
    pool: Pool = field(default_factory=lambda: Pool(()))
    probes: dict[str, Probe] = field(default_factory=dict)
    warnings: list[str] = field(default_factory=list)

    @property
    def seconds_left(self) -> float:
        return self.deadline - time.monotonic()

    def lay_out(self, files: Iterable[File]) -> None:
        wanted = written = sorted(files)
        for tier, folder in self.folders.items():
            self.show(f"writing test files on the {tier} tier")
            deadline = time.monotonic() + _WRITING_SHARE * self.limits.seconds
            written = write_files(folder, written, self.limits.readers, deadline)
        self.pool = Pool(written)
        if len(self.pool.sizes(1)) < min(len(Pool(wanted).sizes(1)), 4):
            raise self.too_slow()
        if len(written) < len(wanted):
            self.warnings.append(
                f"there was time to write only {len(written):,} of {len(wanted):,} test files; "
                "a longer --time measures more"
            )
        for tier, folder in self.folders.items():
            self.probes[tier] = probe(folder, max(written, key=lambda file: file.size))
            mount = mount_of(folder)
            if (mount.kind in _OWN_CACHES or not self.probes[tier].cold) and not mount.in_memory:
                cause = "a file that was dropped from it read as fast as before"
                if mount.kind in _OWN_CACHES:
                    cause = f"{_OWN_CACHES[mount.kind]} keeps files that Linux is told to drop"
                self.warnings.append(
                    f"the cache could not be kept out of the times for {os.path.dirname(folder)}: {cause}, "
                    "so this tier may look faster than it is"
                )

    def guess(self, case: Case) -> float:
        """Seconds per open on the slower tier."""
        return max(each.guess(case) for each in self.probes.values())

    def run(self, cases: Sequence[Case], seed: int) -> dict[str, list[list[float]]]:
        """For each tier and case, the seconds per open of each repeat. Raises TimeoutError at the deadline."""
        runs: dict[str, list[list[float]]] = {tier: [] for tier in TIERS}
        for repeat in range(self.limits.repeats):
            for tier, folder in self.folders.items():  # alternating, so that a busy moment hits both
                seconds = time_cases(folder, self.pool, cases, 100 * seed + repeat, self.seconds_left)
                runs[tier].append([float(f"{value:.4g}") for value in seconds])
        return {tier: list(map(list, zip(*repeats, strict=True))) for tier, repeats in runs.items()}

    def too_slow(self) -> StagerError:
        return StagerError(f"too little could be measured in {self.limits.seconds:.0f} s", "give a longer --time")


@contextlib.contextmanager
def open_bench(shared: str, local: str, limits: Limits, show: Callable[[str], None]) -> Iterator[Bench]:
    deadline = time.monotonic() + limits.seconds
    parents = {tier: os.path.realpath(folder) for tier, folder in zip(TIERS, (shared, local), strict=True)}
    limits = limits._replace(space=min(limits.space, *map(_usable_space, parents.values())))
    with contextlib.ExitStack() as stack:
        folders = {
            tier: stack.enter_context(work_folder(parent, limits.seconds, limits.readers))
            for tier, parent in parents.items()
        }
        bench = Bench(folders, limits, deadline, show)
        if len({os.stat(folder).st_dev for folder in folders.values()}) == 1:
            bench.warnings.append(f"{shared} and {local} are on one file system, so neither can be faster")
        if (load := os.getloadavg()[0]) > (cores := os.cpu_count() or 1):
            bench.warnings.append(
                f"this node is busy (a load of {load:.0f} on {cores} cores), so the times, above all the copier's, "
                "may be far too long; calibrate on an idle node"
            )
        yield bench
        show("cleaning up")


def _usable_space(folder: str) -> int:
    """Half of what is free."""
    system = os.statvfs(folder)
    if not os.path.isdir(folder):
        raise StagerError(f"{folder} is not a folder")
    if not os.access(folder, os.W_OK | os.X_OK):
        raise StagerError(f"{folder} is not writable", "name a folder of yours on the same storage")
    free = system.f_bavail * system.f_frsize if system.f_blocks else 1 << 62
    if free < 2 * LEAST_SPACE:
        raise StagerError(f"{folder} has {format_size(free)} free; calibration needs {format_size(2 * LEAST_SPACE)}")
    return free // 2
