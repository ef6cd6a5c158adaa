"""The copier: asyncio decides what is copied when, and native threads do it."""

import time
from typing import NamedTuple

from stager.mirror import Index, State
from stager.staging.cores import Cores
from stager.staging.engine import QUEUE_SIZE, Engine, Supplies, Task
from stager.staging.order import PlanOrder
from stager.staging.remote import with_objects
from stager.staging.tuning import WIDTHS, Tuner
from stager.staging.window import Window

_BUSY_TICK = 0.01
_IDLE_TICK = 0.04
_REQUEST_BYTES = 2**20
_LEAP = 32
_FIRST_BATCH = 256


class Caps(NamedTuple):
    opens_per_second: float
    bytes_per_second: int


class Copier:
    def __init__(self, index: Index, caps: Caps, supplies: Supplies | None = None) -> None:
        index.recover()
        self._index = index
        self._engine = with_objects(Engine(index, caps.bytes_per_second, supplies), index)
        # The throttler releases a period's whole allowance at once, and cannot count below one.
        self._allowance = max(int(caps.opens_per_second / 10), 1)
        self._period = self._allowance / caps.opens_per_second
        self._tuner = Tuner()
        self._cores = Cores()
        self._plan = PlanOrder(index)
        self._window = Window(index)
        self._finished = 0
        self._last_tick = time.monotonic()

    def start(self) -> None:
        """Give the threads their first files. Do this before importing asyncio, which takes as long as they do."""
        now = time.monotonic()
        self._window.update(now)
        self._engine.submit(self._take(min(_FIRST_BATCH, self._allowance), now), self._tuner.width)

    async def run(self, *, until_settled: bool = False) -> None:
        """Copy, and then check and copy again at each job step."""
        import asyncio

        from asyncio_throttle.throttler import Throttler

        throttler = Throttler(self._allowance, self._period)
        try:
            for _ in range(self._engine.outstanding):
                await throttler.acquire()  # type: ignore[no-untyped-call]
            while True:
                tasks, width = self._schedule()
                for _ in tasks:
                    await throttler.acquire()  # type: ignore[no-untyped-call]
                self._engine.submit(tasks, width)
                if self._plan.exhausted and not self._engine.outstanding:
                    self._index.marks.settled_epoch = self._plan.epoch
                if until_settled and self._index.marks.settled_epoch == self._index.head.epoch:
                    return
                busy = self._window.sliding or (self._engine.outstanding and not self._yields_cores())
                await asyncio.sleep(_BUSY_TICK if busy else _IDLE_TICK)
        finally:
            self._engine.close()

    def _schedule(self) -> tuple[list[Task], int]:
        index, engine, now = self._index, self._engine, time.monotonic()
        width = self._choose_width(now)
        results = engine.collect()
        for number, state in results:
            self._note(number, state, now)
        self._window.update(now)
        if self._plan.epoch != index.head.epoch:
            self._plan = PlanOrder(index)

        # Enough to last until the next tick and no more, so that a change of order takes effect at once.
        depth = min(2 * width + 3 * len(results), QUEUE_SIZE)
        checks = self._window.look_ahead()[: QUEUE_SIZE - engine.outstanding]
        return checks + self._take(min(max(depth - engine.outstanding - len(checks), 0), self._allowance), now), width

    def _take(self, count: int, now: float) -> list[Task]:
        tasks = self._window.take(count, now)
        self._plan.only_checking |= self._index.marks.evicted_files > 0  # or it would take the window's room
        return tasks + self._plan.take(count - len(tasks))

    def _note(self, number: int, state: int, now: float) -> None:
        self._finished += state != State.PLANNED
        announced = self._window.finished(number, state, now)
        self._plan.finished(number, state)
        if self._tuner.source_is_serial and state == State.READY and self._index.entries[number].opens == 1:
            (self._window if announced else self._plan).leap(_LEAP)

    def _yields_cores(self) -> bool:
        return self._cores.filled_by_job and time.time() > self._index.marks.hurry_until

    def _choose_width(self, now: float) -> int:
        engine, marks = self._engine, self._index.marks
        elapsed_ms, self._last_tick = round((now - self._last_tick) * 1000), now
        if not engine.outstanding:
            self._tuner.observe(now, 0, source_bound=False)
            return self._tuner.width
        self._cores.sample(now)
        marks.progress = self._finished + engine.meter.bytes_read
        work = self._finished + sum(self._index.head.misses) + engine.meter.bytes_read / _REQUEST_BYTES
        capped = engine.meter.next_read_ns > now * 1e9
        fed = engine.tunable and engine.outstanding >= self._tuner.width
        self._tuner.observe(now, work, source_bound=fed and self._cores.have_room and not capped)
        if self._yields_cores():
            marks.busy_cores_ms += elapsed_ms
            return WIDTHS[0]
        if self._tuner.source_is_serial:
            marks.serial_source_ms += elapsed_ms
        return self._tuner.width
