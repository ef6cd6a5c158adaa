"""How busy the job's cores are."""

import os
import time

_PERIOD = 0.1
_SMOOTHING = 0.5


class Cores:
    def __init__(self) -> None:
        self._names = {f"cpu{number}" for number in os.sched_getaffinity(0)}
        self._last = time.monotonic(), *self._ticks()
        self._computing = 0.0  # the share of time in programs' own code; the copier's is counted apart, as nice
        self._idle = 1.0

    def _ticks(self) -> tuple[int, int, int]:
        with open("/proc/stat") as file:
            rows = [list(map(int, fields[1:9])) for fields in map(str.split, file) if fields[0] in self._names]
        return sum(row[0] for row in rows), sum(row[3] + row[4] for row in rows), sum(map(sum, rows))

    def sample(self, now: float) -> None:
        then, computing_then, idle_then, all_then = self._last
        if now - then >= _PERIOD:
            self._last = _, computing, idle, total = now, *self._ticks()
            if ticks := total - all_then:
                self._computing += ((computing - computing_then) / ticks - self._computing) * _SMOOTHING
                self._idle += ((idle - idle_then) / ticks - self._idle) * _SMOOTHING

    @property
    def are_idle(self) -> bool:
        """Idle enough that the source, and not the CPU, limits copying."""
        return self._idle > 0.35

    @property
    def filled_by_job(self) -> bool:
        """The job is computing, so faster reads would not help it."""
        return self._computing > 0.7
