"""How many files to copy at once. No fixed number serves: a parallel file system wants 64, and one disk 2."""

import os
import time

WIDTHS = (2, 8, 32, 64, 128)
_SHORTEST_ROUND = 0.03
_LONGEST_REST = 30.0
_WORTHWHILE_GAIN = 1.15


class Tuner:
    """Climbs the ladder of widths while the source gets more done, rests, and then tries a neighbouring rung.

    Work is counted in requests, the job's own included: taking turns from the job on a busy disk gains nothing.
    """

    def __init__(self) -> None:
        self._rung = 1
        self._direction = 1
        self._baseline: float | None = None  # the rate on the rung that the present trial came from
        self._climbed = False
        self._rest = 0.25
        self._rest_until = 0.0
        self._round: tuple[float, float] | None = None
        self._settling_until = 0.0
        self.source_is_serial = False

    @property
    def width(self) -> int:
        return WIDTHS[self._rung]

    def observe(self, now: float, work: float, saturated: bool) -> None:
        """`saturated` says that the threads had enough to do, without which a rate means nothing."""
        if not saturated or now < self._rest_until or work < self._settling_until:
            self._round = None
        elif self._round is None:
            self._round = now, work
        else:
            seconds, done = now - self._round[0], work - self._round[1]
            if seconds >= _SHORTEST_ROUND and done >= max(2 * self.width, 16):
                self._round = None
                before = self.width
                self._judge(now, done / seconds)
                self._settling_until = work + (before + self.width) / 2

    def _judge(self, now: float, rate: float) -> None:
        if self._baseline is not None:
            wider, narrower = (rate, self._baseline) if self._direction > 0 else (self._baseline, rate)
            wider_pays = wider > narrower * _WORTHWHILE_GAIN
            if not wider_pays and rate > _FAST and self._direction < 0 and self._rung < 2:
                wider_pays = True  # threads cost a fast source nothing, and it may be the processor that held it back
            if wider_pays != (self._direction > 0):
                self._rung -= self._direction
                self._turn(now, at_once=self._direction > 0 and not self._climbed and rate < _FAST)
                return
            self._climbed = True
            self._rest = 0.25
        self.source_is_serial = self._rung == 0
        if 0 <= self._rung + self._direction < len(WIDTHS):
            self._baseline = rate
            self._rung += self._direction
        else:
            self._turn(now, at_once=False)

    def _turn(self, now: float, at_once: bool) -> None:
        self._direction, self._baseline, self._climbed = -self._direction, None, False
        if not at_once:
            self._rest_until = now + self._rest * (20 if self.source_is_serial else 1)
            self._rest = min(self._rest * 2, _LONGEST_REST)


_FAST = 500  # requests a second, more than one disk can serve


class Cores:
    """Tells whether programs keep the job's cores so busy that reading cannot be what holds it back."""

    _PERIOD = 0.1
    _FULL = 0.8

    def __init__(self) -> None:
        self._names = {f"cpu{number}" for number in os.sched_getaffinity(0)}
        self._last = time.monotonic(), *self._ticks()
        self._share = 0.0

    def _ticks(self) -> tuple[int, int]:
        with open("/proc/stat") as file:
            rows = [fields[1:8] for fields in map(str.split, file) if fields[0] in self._names]
        return sum(int(row[0]) for row in rows), sum(int(ticks) for row in rows for ticks in row)

    def full(self, now: float) -> bool:
        then, user_then, all_then = self._last
        if now - then >= self._PERIOD:
            self._last = _, user, total = now, *self._ticks()
            self._share += ((user - user_then) / max(total - all_then, 1) - self._share) * 0.6
        return self._share > self._FULL
