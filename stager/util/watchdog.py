"""A watchdog timer that does not fire when the whole job, watcher included, was suspended."""

import time

_LONGEST_TICK = 1.0


class Watchdog:
    """Measures how long a heartbeat has not changed. Time in which the watcher did not run is left out."""

    def __init__(self) -> None:
        self._heartbeat: object = None
        self._asked_at = time.monotonic()
        self._seconds = 0.0

    def seconds(self, heartbeat: object) -> float:
        """Seconds since `heartbeat` last changed. Call it more than once a second."""
        now = time.monotonic()
        tick = min(now - self._asked_at, _LONGEST_TICK)
        self._seconds = self._seconds + tick if heartbeat == self._heartbeat else 0.0
        self._heartbeat, self._asked_at = heartbeat, now
        return self._seconds
