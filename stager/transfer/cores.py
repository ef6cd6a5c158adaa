"""Whether the job needs the cores that the copier runs on."""

import os
import time

_PERIOD = 0.1
_SMOOTHING = 0.5
_FULL, _SLACK = 0.1, 0.2  # idle shares
_OWN_WHEN_CONTENDED = 0.65  # two control groups that both want a core get half each
_REST = 2.0
_LEAST_SHARE = 0.02


class Cores:
    """The idle class ranks threads only within a control group, and Slurm puts each step in its own. So when the cores
    are full the copier holds back, and goes on doing so unless that leaves them idle.
    """

    def __init__(self) -> None:
        self._names = {f"cpu{number}" for number in os.sched_getaffinity(0)}
        self._last = time.monotonic(), time.process_time(), *self._ticks()
        self._idle = 1.0
        self._resting_until = 0.0
        self.yielding_cores = 0.0  # how many cores' time the copier may use while it holds back; else 0

    def _ticks(self) -> tuple[int, int]:
        with open("/proc/stat") as file:
            rows = [list(map(int, fields[1:9])) for fields in map(str.split, file) if fields[0] in self._names]
        return sum(row[3] + row[4] for row in rows), sum(map(sum, rows))

    def sample(self, now: float) -> None:
        then, own_then, idle_then, all_then = self._last
        if now - then >= _PERIOD:
            self._last = _, own, idle, total = now, time.process_time(), *self._ticks()
            if ticks := total - all_then:
                self.observe(now, (idle - idle_then) / ticks, (own - own_then) / (now - then) / len(self._names))

    def observe(self, now: float, idle: float, own: float) -> None:
        """Takes the shares of the last period in which the cores were idle, and ran the agent."""
        self._idle += (idle - self._idle) * _SMOOTHING
        if self.filled_by_job and idle > _SLACK:
            self.yielding_cores, self._resting_until = 0.0, now + _REST
        elif not self.filled_by_job and idle < _FULL and own < _OWN_WHEN_CONTENDED and now >= self._resting_until:
            self.yielding_cores = max(own / 8, _LEAST_SHARE) * len(self._names)

    @property
    def are_idle(self) -> bool:
        """Idle enough that the source, and not the CPU, limits copying."""
        return self._idle > 0.35

    @property
    def filled_by_job(self) -> bool:
        """The job is computing, so faster reads would not help it."""
        return self.yielding_cores > 0
