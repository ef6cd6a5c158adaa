"""The queue of prefetch hints, in which the job tells the agent what it will read next.

It is a ring in one file of the job's folder: its size is fixed, so it fits the budget, and what was read stays
until it is overwritten, so an agent that replaces a dead one knows the order too.
"""

import contextlib
import fcntl
import os
import struct
import threading
import time
from collections.abc import Iterable

from stager.store.index import AgentState, Index
from stager.util.atomic import locked

LOOK_AHEAD = 8192  # how many samples a writer hints before they are due
CHUNK = 512
CANCEL = 2**32 - 1  # in place of the opens: the writer cancels its last paths, and the key is their number

_RECORD = struct.Struct("=QII")  # a path's key, how often the job had opened the file, and the writer's id
_COUNT = struct.Struct("=Q")
_WRITTEN_AT, _TAKEN_AT, _RING_AT = 0, 8, 16
_BLOCK = 4096
_RETRY_SECONDS = 0.02


def queue_size(byte_limit: int) -> int:
    return min(max(byte_limit // 100 // _BLOCK, 1), 1024) * _BLOCK


class _Ring:
    """Positions count all bytes ever written."""

    def __init__(self, index: Index) -> None:
        self.capacity = queue_size(index.head.first_byte_limit) - _RING_AT
        self.descriptor = os.open(f"{index.folder}/queue/ring", os.O_RDWR | os.O_CREAT | os.O_NOFOLLOW, 0o600)

    def position(self, which: int) -> int:
        return int(_COUNT.unpack(os.pread(self.descriptor, _COUNT.size, which).ljust(_COUNT.size, b"\0"))[0])

    def move(self, which: int, position: int) -> None:
        os.pwrite(self.descriptor, _COUNT.pack(position), which)

    def append(self, records: bytearray) -> int:
        """Returns how many bytes fitted."""
        with locked(self.descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB):
            start = end = self.position(_WRITTEN_AT)
            last = min(start + len(records), self.position(_TAKEN_AT) + self.capacity)
            while end < last:
                part = records[end - start : min(last, end + self.capacity - end % self.capacity) - start]
                end += os.pwrite(self.descriptor, part, _RING_AT + end % self.capacity)
            self.move(_WRITTEN_AT, end)
            return end - start

    def close(self) -> None:
        os.close(self.descriptor)


class HintWriter:
    """One sequence of reads. It never waits for the agent and never fails."""

    def __init__(self, index: Index) -> None:
        self._index = index
        self._name = int.from_bytes(os.urandom(4), "little")
        self._process = os.getpid()
        self._unsent = bytearray()
        self._retry_at = 0.0

    def announce(self, paths: Iterable[object]) -> None:
        """What is not a path is passed over."""
        key, pack, name = self._index.key, _RECORD.pack, self._name
        for path in paths:
            try:
                self._unsent += pack(*key(os.fsencode(path)), name)  # type: ignore[arg-type]
            except (TypeError, ValueError):
                continue
        del self._unsent[2**25 :]  # no one is listening
        self._send()

    def retry(self) -> None:
        if self._unsent and time.monotonic() >= self._retry_at:
            self._send()

    def cancel(self, withdrawn: int) -> None:
        """The last `withdrawn` paths will not be read after all."""
        unsent = min(withdrawn, len(self._unsent) // _RECORD.size)
        del self._unsent[len(self._unsent) - unsent * _RECORD.size :]
        if withdrawn > unsent:
            self._unsent += _RECORD.pack(withdrawn - unsent, CANCEL, self._name)
            self._send()

    def close(self, withdrawn: int) -> None:
        if os.getpid() != self._process:  # a forked worker has dropped its copy of the iterator
            return
        self.cancel(withdrawn)
        if self._unsent:
            with contextlib.suppress(RuntimeError):  # the interpreter is shutting down
                threading.Thread(target=self._send_the_rest, name="stager-hints", daemon=True).start()

    def _send_the_rest(self) -> None:
        while self._unsent and self._index.agent.state != AgentState.DEGRADED:
            time.sleep(_RETRY_SECONDS)
            self._send()

    def _send(self) -> None:
        self._retry_at = time.monotonic() + _RETRY_SECONDS
        try:
            with contextlib.closing(_Ring(self._index)) as ring:
                del self._unsent[: ring.append(self._unsent)]
        except BlockingIOError:
            pass
        except OSError:
            self._unsent.clear()


class HintReader:
    """The agent's end. It begins with the oldest hint that is still there."""

    def __init__(self, index: Index) -> None:
        self._ring = _Ring(index)
        self._next = max(self._ring.position(_WRITTEN_AT) - self._ring.capacity, 0)

    def take(self, most: int) -> list[tuple[int, int, int]]:
        """The key, the opens so far and the writer's id of each new path."""
        ring = self._ring
        written = ring.position(_WRITTEN_AT)
        self._next = max(self._next, written - ring.capacity)
        offset = self._next % ring.capacity
        size = min(written - self._next, ring.capacity - offset, most * _RECORD.size)
        if size <= 0:
            return []
        records = os.pread(ring.descriptor, size, _RING_AT + offset)
        self._next += len(records)
        ring.move(_TAKEN_AT, max(self._next, ring.position(_TAKEN_AT)))
        return list(_RECORD.iter_unpack(records))
