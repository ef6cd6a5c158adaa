"""A first look at a tier: whether its cache can be emptied, what a look-up costs, and roughly how fast it is."""

import contextlib
import os
import statistics
import time
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

from stager.calibration.cases import Case
from stager.calibration.pool import File
from stager.planning.features import PAGE
from stager.util.errors import StagerError

_PLACES = 16
_COLD_OVER_WARM = 3


class Probe(NamedTuple):
    lookup_seconds: float
    stat_seconds: float  # for a file that was read before
    read_seconds: float  # of one page
    bytes_per_second: float
    cold: bool  # a read after the cache was told to drop the file is clearly slower than the same read again

    def metadata_seconds(self, files: int, opens: int) -> float:
        return files * self.lookup_seconds + (opens - files) * self.stat_seconds

    def guess(self, case: Case) -> float:
        """Seconds per open, well enough to choose cases that fit in the time."""
        moved = min(case.reads * case.read_size, case.size) * case.readers
        waits = self.lookup_seconds + min(case.runs, case.size / PAGE + 1) * self.read_seconds
        return waits + moved / self.bytes_per_second + case.reads * case.readers * 2e-6


def probe(folder: str, largest: File) -> Probe:
    # A node remembers the names that it has just written, and only root can make it forget. Names that were never
    # there must go to the server, as a job's first use of a file does.
    lookups = [_timed(partial(os.path.exists, f"{folder}/files/0/{os.urandom(8).hex()}")) for _ in range(2 * _PLACES)]
    descriptor = os.open(os.path.join(folder, largest.name), os.O_RDONLY)
    try:
        offsets = [place * (largest.size // _PLACES) // PAGE * PAGE for place in reversed(range(_PLACES))]
        _drop(descriptor)
        cold, warm = (
            statistics.median(_timed(partial(os.pread, descriptor, PAGE, offset)) for offset in offsets)
            for _ in range(2)
        )
        # fio never asks an open file for its size. Nearly every other reader does, and the answer may need the server.
        stats = []
        for offset in offsets:
            _drop(descriptor)
            os.pread(descriptor, 1, offset)
            stats.append(_timed(partial(os.fstat, descriptor)))
        amount, speed = min(largest.size, 2 << 20), 0.0
        for _ in range(3):
            _drop(descriptor)
            speed = max(speed, amount / _timed(partial(os.pread, descriptor, amount, 0)))
    except OSError as error:
        raise StagerError(f"{os.path.dirname(folder)}: cannot read the test files: {error.strerror}") from None
    finally:
        os.close(descriptor)
    return Probe(statistics.median(lookups), statistics.median(stats), cold, speed, cold > _COLD_OVER_WARM * warm)


def drop_from_cache(path: str) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    _drop(descriptor)
    os.close(descriptor)


def _drop(descriptor: int) -> None:
    with contextlib.suppress(OSError):
        os.posix_fadvise(descriptor, 0, 0, os.POSIX_FADV_DONTNEED)


def _timed(action: Callable[[], object]) -> float:
    started = time.perf_counter()
    action()
    return time.perf_counter() - started
