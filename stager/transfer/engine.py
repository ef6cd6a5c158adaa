"""The native threads, which copy without the GIL. See `native/copier/pool.c`."""

import ctypes
import itertools
import math
import resource
import time
from array import array
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

from stager.store.bindings import QUEUE_SIZE, Task, Worker
from stager.store.index import Index, library
from stager.store.memory import free_memory
from stager.transfer.bandwidth import Bandwidth
from stager.transfer.tuning import CONCURRENCIES
from stager.util.errors import StagerError
from stager.util.processes import affordable_threads
from stager.util.watchdog import Watchdog

_DESCRIPTORS_PER_COPY, _OTHER_DESCRIPTORS = 4, 48
_MEMORY_PER_COPY = 8 * 2**20  # of which its buffer takes an eighth
_SECONDS_WITHOUT_THREAD = 5


def never_free(*shared: object) -> None:
    """A native thread that hangs in the source may touch these at any later time."""
    for each in shared:
        ctypes.pythonapi.Py_IncRef(ctypes.py_object(each))


@dataclass
class Backends:
    """Where a copy may come from instead of the source: the native handles of a pack and of the node cache."""

    pack: int | None = None
    cache: int | None = None
    on_demand: bool = False  # a reader does better to ask for a copy than to go to the source
    requests_per_second: float = 0  # a cap on the source, for when most files cost it no request
    each_tick: list[Callable[["Engine"], None]] = field(default_factory=list)


class Engine:
    def __init__(self, index: Index, bytes_per_second: int = 0, backends: Backends | None = None) -> None:
        self._native = native = library()
        self.meter = Bandwidth(bytes_per_second, index).meter
        self.meter.size_limit = index.agent.size_limit or 2**63 - 1
        self._backends = backends = backends or Backends()
        self.most_at_once = CONCURRENCIES[-1]
        self.follow_limits()
        self.meter.urgent = time.time() < index.agent.hurry_until
        self.meter.requests_per_hour = math.ceil(backends.requests_per_second * 3600)
        worker = Worker(index.handle, ctypes.addressof(self.meter), pack=backends.pack, cache=backends.cache)
        self._pool = native.pool_create(ctypes.byref(worker))
        if not self._pool:
            raise MemoryError
        never_free(index, self.meter, worker)
        if backends.on_demand:
            native.demands_start(ctypes.byref(worker))
        else:
            index.head.patience = -1
        self._index = index
        self._results = (ctypes.c_uint32 * (2 * QUEUE_SIZE))()
        self.outstanding = 0
        self._served, self._watchdog = 0, Watchdog()

    @property
    def tunable(self) -> bool:
        """Whether the rate of copying tells how many requests the source serves at once."""
        return True

    def follow_limits(self) -> None:
        descriptors = resource.getrlimit(resource.RLIMIT_NOFILE)[0] - _OTHER_DESCRIPTORS
        affordable = min(descriptors // _DESCRIPTORS_PER_COPY, free_memory() // _MEMORY_PER_COPY)
        self.most_at_once = max(min(affordable, CONCURRENCIES[-1]), CONCURRENCIES[0])
        self.meter.most_threads = max(affordable_threads(self.most_at_once), CONCURRENCIES[0])

    def submit(self, tasks: Sequence[Task], concurrency: int) -> None:
        """Queue the tasks, and let `concurrency` of them run at once."""
        packed = array("I", itertools.chain.from_iterable(tasks))
        self.outstanding += len(tasks)
        self._served += self._native.pool_submit(self._pool, packed.buffer_info()[0], len(tasks), concurrency)
        if self._watchdog.seconds(self._served) > _SECONDS_WITHOUT_THREAD:
            raise StagerError("the copier could not start a thread", "raise the limit on processes (ulimit -u)")

    def collect(self) -> list[tuple[int, int]]:
        """The number and new state of each entry that was finished since the last call."""
        count = self._native.pool_collect(self._pool, self._results)
        self.outstanding -= count
        if self._index.agent.evicted_files:  # the window decides which files get the space
            self._index.head.patience = -1
        for tick in self._backends.each_tick:
            tick(self)
        flat = self._results[: 2 * count]
        return list(zip(flat[::2], flat[1::2], strict=True))

    def close(self) -> None:
        self._native.pool_close(self._pool)
