"""Telling a process that hangs from one that was only suspended along with the one who watches it."""

import time

_LONGEST_TICK = 1.0


class Watchdog:
    """How long a sign of life has stayed the same. Time in which the watcher did not run is left out."""

    def __init__(self) -> None:
        self._sign: object = None
        self._asked_at = time.monotonic()
        self._seconds = 0.0

    def seconds(self, sign: object) -> float:
        """To be asked more often than once a second."""
        now = time.monotonic()
        self._seconds = self._seconds + min(now - self._asked_at, _LONGEST_TICK) if sign == self._sign else 0.0
        self._sign, self._asked_at = sign, now
        return self._seconds
