"""The engine for a plan with URLs: asyncio tasks download the objects, while native threads copy the files."""

import asyncio
import contextlib
import ctypes
import errno
import os
import threading
from collections import deque
from collections.abc import Sequence

from stager.sources.objects import event_loop as background
from stager.sources.objects.checking import check_by_listing, check_copy, is_due
from stager.sources.objects.endpoints import settings_digest
from stager.sources.objects.store import Chunks, Version
from stager.store.bindings import Copy, Task
from stager.store.index import Index, State
from stager.transfer.engine import Backends, Engine

_LONGEST_BLOCK_SECONDS = 0.01
_STATES = {errno.ENOENT: State.MISSING, errno.EISDIR: State.IRREGULAR, errno.ESTALE: State.CHANGED}


def _yield_to_the_job() -> None:
    """Not SCHED_IDLE, as the native copy threads have: starved, this thread would hold the GIL."""
    with contextlib.suppress(OSError):
        os.setpriority(os.PRIO_PROCESS, threading.get_native_id(), 19)


class ObjectEngine(Engine):
    def __init__(self, index: Index, bytes_per_second: int = 0, backends: Backends | None = None) -> None:
        super().__init__(index, bytes_per_second, backends)
        self._waiting: deque[Task] = deque()
        self._downloaded: deque[tuple[int, int]] = deque()
        self._workers: set[asyncio.Task[None]] = set()
        self._concurrency = self._busy = 0
        self._listings: dict[int, asyncio.Task[None]] = {}
        self._digest = settings_digest()
        self._crash: Exception | None = None
        self._loop = background.loop()
        self._yields = False

    @property
    def tunable(self) -> bool:
        """The interpreter limits downloads, which the tuner would take for a source that serves one at a time."""
        return not (self._waiting or self._busy or self._downloaded)

    def submit(self, tasks: Sequence[Task], concurrency: int) -> None:
        files: list[Task] = []
        for task in tasks:
            (files if self._index.source_path(task.number).startswith(b"/") else self._waiting).append(task)
        super().submit(files, concurrency)
        self.outstanding += len(tasks) - len(files)
        self._concurrency = min(concurrency, self.most_at_once)
        if not (self._yields or self.meter.urgent):  # only now, since a lowered priority cannot be raised
            self._yields = True
            self._loop.call_soon_threadsafe(_yield_to_the_job)
        if self._waiting and self._busy < self._concurrency:
            self._loop.call_soon_threadsafe(self._add_workers)

    def collect(self) -> list[tuple[int, int]]:
        if self._crash:
            raise self._crash
        results = [self._downloaded.popleft() for _ in range(len(self._downloaded))]
        self.outstanding -= len(results)
        return super().collect() + results

    def close(self) -> None:
        self._concurrency = 0
        super().close()

    def _add_workers(self) -> None:
        for _ in range(min(self._concurrency - self._busy, len(self._waiting))):
            self._busy += 1
            self._workers.add(worker := self._loop.create_task(self._work()))
            worker.add_done_callback(self._workers.discard)

    async def _work(self) -> None:
        try:
            while self._waiting and self._busy <= self._concurrency:
                task = self._waiting.popleft()
                self._downloaded.append((task.number, await self._perform(task)))
        except Exception as error:
            self._crash = error
        finally:
            self._busy -= 1

    async def _perform(self, task: Task) -> int:
        index, number = self._index, task.number
        if index.state(number) == State.PLANNED and 0 < task.opens_limit <= index.entries[number].opens:
            return State.PLANNED
        if is_due(index, number):
            if (generation := index.head.generation) not in self._listings:
                self._listings = {generation: self._loop.create_task(check_by_listing(index))}
            await self._listings[generation]
        if is_due(index, number):
            await check_copy(index, number)
        copy = ctypes.pointer(Copy())
        for _ in range(2):  # an object that changes under the first try gets one more
            claimed = self._native.copy_claim(copy, index.handle, number)
            if not claimed or await self._copy(number, copy) != State.CHANGED:
                break
        return index.state(number)

    async def _copy(self, number: int, copy: object) -> int:
        url = os.fsdecode(self._index.source_path(number))
        store, check = background.store_for(url), self._index.check_of(number)
        try:
            with store.circuit_breaker(url):
                async with contextlib.aclosing(store.download(url)) as chunks:
                    version, _ = await anext(chunks)
                    if not version.tag and check == "open":  # no open could ever be served from the copy
                        return int(self._native.copy_abandon(copy, State.FAILED, errno.ENOTSUP))
                    if not (pause := version.unsettled_seconds()):
                        return await self._write(copy, version, chunks)
                # Bytes read once the stamp has aged are safe: from then on, a rewrite changes the tag.
                await asyncio.sleep(pause)
                async with contextlib.aclosing(store.download(url, 0, version)) as chunks:
                    return await self._write(copy, version, chunks)
        except OSError as error:
            cause = error.errno or errno.EIO
            return int(self._native.copy_abandon(copy, _STATES.get(cause, State.FAILED), cause))

    async def _write(self, copy: object, version: Version, chunks: Chunks) -> int:
        native, meter = self._native, ctypes.addressof(self.meter)
        state: int = native.remote_create(copy, meter, self._digest, version.size, version.tag, version.mtime_ns)
        while state == State.READY and (chunk := await anext(chunks, None)):
            _, data = chunk
            if 0 < self.meter.bytes_per_second * _LONGEST_BLOCK_SECONDS < len(data):
                state = await asyncio.to_thread(native.remote_append, copy, meter, data, len(data))
            else:
                state = native.remote_append(copy, meter, data, len(data))
        return int(native.copy_publish(copy)) if state == State.READY else state
