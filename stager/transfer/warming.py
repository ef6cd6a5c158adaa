"""Warming: asking shared storage for what cannot be redirected, many at once, so that its client holds the answers."""

import contextlib
import functools
import os
import stat
import threading
import time
from collections import deque
from collections.abc import Callable

from stager.transfer.bandwidth import Bandwidth
from stager.util.processes import affordable_threads

_BURST_SECONDS = 0.1
_LIMITS_SECONDS = 0.25
_BLOCK = 2**20
_PIECE = 32 * _BLOCK  # of a large file, which several threads then read

Tasks = deque[Callable[[], object]]


class Warmer:
    """`memory` bounds the bytes that are read, since they must stay in the page cache until the job comes."""

    def __init__(self, memory: int, opens_per_second: float, bandwidth: Bandwidth) -> None:
        self._memory, self._opens_per_second, self._bandwidth = memory, opens_per_second, bandwidth
        self._spent_until = 0.0  # the cap on opens, as a token bucket
        self._names: Tasks = deque()
        self._contents: Tasks = deque()
        self._threads, self._limits_read = 0, 0.0

    def look_up(self, path: bytes) -> None:
        self._names.append(functools.partial(self._ask, os.stat, path))

    def list_folder(self, path: bytes) -> None:
        self._names.append(functools.partial(self._ask, os.listdir, path))

    def read(self, path: bytes) -> None:
        self._contents.append(functools.partial(self._begin_reading, path))

    def start(self, threads: int, delay: float) -> None:
        """A quarter of the threads begin with contents, and the others with names."""
        self._spent_until = time.monotonic() + delay if delay else 0
        self._threads = threads
        with contextlib.suppress(RuntimeError):  # the job has taken the last thread
            for number in range(self._follow_limits()):
                queues = (self._contents, self._names) if number % 4 == 3 else (self._names, self._contents)
                threading.Thread(target=self._work_off, args=(number, *queues), daemon=True).start()

    def _follow_limits(self) -> int:
        """How many threads may go on. They count against the job's limit on processes."""
        if self._threads > 1 and (now := time.monotonic()) - self._limits_read > _LIMITS_SECONDS:
            self._limits_read = now
            self._threads = affordable_threads(self._threads)
        return self._threads

    def _work_off(self, number: int, first: Tasks, second: Tasks) -> None:
        while (first or second) and number < self._follow_limits():
            with contextlib.suppress(OSError, IndexError):  # the file is gone, or another thread took the task
                (first or second).popleft()()

    def _pace(self) -> None:
        now = time.monotonic()
        self._spent_until = max(self._spent_until, now - _BURST_SECONDS) + 1 / self._opens_per_second
        time.sleep(max(self._spent_until - now, 0))

    def _ask(self, request: Callable[[bytes], object], path: bytes) -> None:
        self._pace()
        request(path)

    def _begin_reading(self, path: bytes) -> None:
        self._pace()
        status = os.stat(path)
        if stat.S_ISREG(status.st_mode) and status.st_size <= self._memory:
            self._memory -= status.st_size
            starts = range(0, status.st_size, _PIECE)
            self._contents.extendleft(functools.partial(self._read, path, start) for start in reversed(starts))

    def _read(self, path: bytes, start: int) -> None:
        # sendfile fills the page cache and copies nothing.
        with open(os.open(path, os.O_RDONLY | os.O_NONBLOCK), "rb", 0) as file, open(os.devnull, "wb", 0) as nowhere:
            for offset in range(start, start + _PIECE, _BLOCK):
                if not (size := os.sendfile(nowhere.fileno(), file.fileno(), offset, _BLOCK)):
                    return
                self._bandwidth.take(size)
