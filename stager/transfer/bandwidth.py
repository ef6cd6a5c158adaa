"""The cap on the bytes per second that one node of a job moves to and from shared storage."""

import ctypes

from stager.store.bindings import Head, Meter
from stager.store.index import Index, library


class Bandwidth:
    """All who name the job's index draw on one token bucket, from whichever process. 0 is no cap."""

    def __init__(self, bytes_per_second: int, index: Index | None = None) -> None:
        self._alone = ctypes.c_int64()
        self.meter = Meter(bytes_per_second=bytes_per_second, next_read_ns=ctypes.addressof(self._alone))
        if index:
            self.share(index)

    def share(self, index: Index) -> None:
        self._index = index  # which keeps the bucket mapped
        self.meter.next_read_ns = ctypes.addressof(index.head) + Head.bandwidth_spent_ns.offset

    def take(self, size: int) -> None:
        library().meter_read(ctypes.addressof(self.meter), size)
