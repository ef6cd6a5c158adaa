"""The copier: asyncio decides what is copied when, and native threads do it."""

import asyncio
import time
from typing import NamedTuple

from asyncio_throttle.throttler import Throttler

from stager.mirror import Index, State
from stager.staging.engine import QUEUE_SIZE, Engine, Task
from stager.staging.order import PlanOrder
from stager.staging.tuning import WIDTHS, Cores, Tuner

_BUSY_TICK = 0.01
_IDLE_TICK = 0.05
_REQUEST_BYTES = 2**20


class Caps(NamedTuple):
    opens_per_second: float
    bytes_per_second: int


class Copier:
    def __init__(self, index: Index, caps: Caps) -> None:
        self._index = index
        self._engine = Engine(index, caps.bytes_per_second)
        # The throttler releases a period's whole allowance at once, and cannot count below one.
        allowance = max(int(caps.opens_per_second / 10), 1)
        self._throttler = Throttler(allowance, period=allowance / caps.opens_per_second)
        self._allowance = allowance
        self._tuner = Tuner()
        self._cores = Cores()
        self._order = PlanOrder(index)
        self._finished = 0
        self._last_tick = time.monotonic()

    async def run(self, *, until_settled: bool = False) -> None:
        """Copy, and then check and copy again at each job step."""
        self._index.recover()
        try:
            while True:
                await self._tick()
                if until_settled and self._index.marks.settled_epoch == self._index.head.epoch:
                    return
                await asyncio.sleep(_BUSY_TICK if self._engine.outstanding else _IDLE_TICK)
        finally:
            self._engine.close()

    async def _tick(self) -> None:
        index, engine = self._index, self._engine
        results = engine.collect()
        for number, state in results:
            self._note(number, state)
        if self._order.epoch != index.head.epoch:
            self._order = PlanOrder(index)

        width = self._choose_width()
        # Enough to last until the next tick and no more, so that a change of order takes effect at once.
        depth = min(2 * width + 4 * len(results), QUEUE_SIZE)
        tasks = self._take(min(max(depth - engine.outstanding, 0), self._allowance))
        for _ in tasks:
            await self._throttler.acquire()  # type: ignore[no-untyped-call]
        engine.submit(tasks, width)
        if self._order.exhausted and not engine.outstanding:
            index.marks.settled_epoch = self._order.epoch

    def _take(self, count: int) -> list[Task]:
        return self._order.take(count)

    def _note(self, number: int, state: int) -> None:
        self._finished += state != State.PLANNED
        self._order.finished(number, state)
        if self._tuner.source_is_serial and state == State.READY and self._index.entries[number].opens == 1:
            self._order.leap(32)

    def _choose_width(self) -> int:
        engine, marks, now = self._engine, self._index.marks, time.monotonic()
        elapsed_ms = round((now - self._last_tick) * 1000) if engine.outstanding else 0
        self._last_tick = now
        work = self._finished + sum(self._index.head.misses) + engine.meter.bytes_read / _REQUEST_BYTES
        marks.progress = self._finished + engine.meter.bytes_read
        yielding = bool(engine.outstanding) and time.time() > marks.hurry_until and self._cores.full(now)
        self._tuner.observe(now, work, saturated=not yielding and engine.outstanding >= self._tuner.width)
        if yielding:
            marks.busy_cores_ms += elapsed_ms
            return WIDTHS[0]
        if self._tuner.source_is_serial:
            marks.serial_source_ms += elapsed_ms
        return self._tuner.width
