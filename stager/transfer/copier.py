"""The copier: asyncio decides what is copied when, and native threads do it."""

import importlib
import operator
import threading
import time
from typing import NamedTuple

from stager.store.bindings import QUEUE_SIZE, Task
from stager.store.index import Index, State
from stager.transfer.cores import Cores
from stager.transfer.engine import Backends, Engine
from stager.transfer.order import PlanOrder
from stager.transfer.tuning import CONCURRENCIES, Tuner
from stager.transfer.window import Window

_BUSY_TICK = 0.01
_IDLE_TICK = 0.04
_REQUEST_BYTES = 2**20
_LEAP = 32  # files to skip when the job and the copier compete for a serial source
_FIRST_BATCH = 256
_LIMITS_SECONDS = 0.25


class Caps(NamedTuple):
    opens_per_second: float
    bytes_per_second: int


def _engine_for(index: Index) -> type[Engine]:
    if not index.has_objects():
        return Engine
    from stager.transfer.downloads import ObjectEngine  # loads asyncio, which would delay the first copy of a file

    return ObjectEngine


class Copier:
    def __init__(self, index: Index, caps: Caps, backends: Backends | None = None) -> None:
        index.recover()
        self._index = index
        self._engine = _engine_for(index)(index, caps.bytes_per_second, backends)
        # The throttler releases a period's whole allowance at once, and cannot count below one.
        self._allowance = max(int(caps.opens_per_second / 10), 1)
        self._period = self._allowance / caps.opens_per_second
        self._tuner = Tuner()
        self._cores = Cores()
        self._plan = PlanOrder(index)
        self._window = Window(index)
        self._finished = self._unthrottled = 0
        self._last_tick = self._limits_read = time.monotonic()
        self._capacity = self._limits()

    def start(self) -> None:
        """Keeps the threads busy while asyncio loads, within what the throttler would allow at once."""
        now = time.monotonic()
        self._window.update(now)
        tasks = self._take(min(_FIRST_BATCH, self._allowance), now)
        self._engine.submit(tasks, self._tuner.concurrency)
        self._unthrottled = len(tasks)
        loading = threading.Thread(target=importlib.import_module, args=("asyncio_throttle",))
        loading.start()
        while loading.is_alive():
            loading.join(_BUSY_TICK)
            tasks, concurrency = self._schedule(self._allowance - self._unthrottled)
            self._engine.submit(tasks, concurrency)
            self._unthrottled += len(tasks)

    async def run(self, *, until_settled: bool = False) -> None:
        """Copy, and then check and copy again at each job step."""
        import asyncio

        from asyncio_throttle.throttler import Throttler

        throttler = Throttler(self._allowance, self._period)
        try:
            for _ in range(self._unthrottled):
                await throttler.acquire()  # type: ignore[no-untyped-call]
            while True:
                tasks, concurrency = self._schedule(self._allowance)
                for _ in tasks:
                    await throttler.acquire()  # type: ignore[no-untyped-call]
                self._engine.submit(tasks, concurrency)
                if self._plan.exhausted and not self._copying:
                    self._index.agent.settled_generation = self._plan.generation
                elif not self._plan.exhausted:
                    self._index.agent.settled_generation = 0
                if until_settled and self._index.agent.settled_generation == self._index.head.generation:
                    return
                busy = self._window.sliding or (self._engine.outstanding and not self._yields_cores())
                await asyncio.sleep(_BUSY_TICK if busy else _IDLE_TICK)
        finally:
            self._engine.close()

    @property
    def _copying(self) -> int:
        """The tasks other than look-ups, which go on for as long as the job reads."""
        return self._engine.outstanding - len(self._window.look_ahead.in_flight)

    def _schedule(self, allowance: int) -> tuple[list[Task], int]:
        index, engine, now = self._index, self._engine, time.monotonic()
        concurrency, look_ahead = self._choose_concurrency(now), self._window.look_ahead
        results = look_ahead.others_among(engine.collect())
        for number, state in results:
            self._finish(number, state, now)
        self._window.update(now)
        if self._plan.generation != index.head.generation:
            self._plan = PlanOrder(index)
        self._follow_limits(now)

        # These are not throttled: they make the requests that the job's opens would, only sooner.
        engine.submit(look_ahead.take(QUEUE_SIZE - engine.outstanding, now), concurrency)
        # Enough to last until the next tick and no more, so that a change of order takes effect at once.
        depth = min(2 * concurrency + 3 * len(results) + len(look_ahead.in_flight), QUEUE_SIZE)
        return self._take(min(max(depth - engine.outstanding, 0), allowance), now), concurrency

    def _limits(self) -> list[int]:
        """When one of these grows, there is more space. A table that becomes complete gives back its spare part."""
        limits = (limit for tier in self._index.tiers for limit in (tier.byte_limit, tier.inode_limit))
        return [self._index.head.is_complete, *limits]

    def _follow_limits(self, now: float) -> None:
        if now - self._limits_read > (_LIMITS_SECONDS if self._engine.outstanding else 4 * _LIMITS_SECONDS):
            self._limits_read = now
            self._engine.follow_limits()
        before, self._capacity = self._capacity, self._limits()
        if any(map(operator.gt, self._capacity, before)):
            self._plan.resume()

    def _take(self, count: int, now: float) -> list[Task]:
        tasks = self._window.take(count, now)
        self._plan.only_checking |= self._index.agent.evicted_files > 0  # or it would take the window's space
        return tasks + self._plan.take(count - len(tasks))

    def _finish(self, number: int, state: int, now: float) -> None:
        self._finished += state != State.PLANNED
        hinted = self._window.finished(number, state, now)
        self._plan.finished(number, state)
        if self._tuner.source_is_serial and state == State.READY and self._index.entries[number].opens == 1:
            (self._window if hinted else self._plan).leap(_LEAP)

    def _yields_cores(self) -> bool:
        return self._cores.filled_by_job and not self._engine.meter.urgent

    def _choose_concurrency(self, now: float) -> int:
        engine, agent = self._engine, self._index.agent
        elapsed_ms, self._last_tick = round((now - self._last_tick) * 1000), now
        engine.meter.urgent = time.time() < agent.hurry_until
        if not engine.outstanding:
            self._tuner.observe(now, 0, source_bound=False)
            return self._tuner.concurrency
        self._cores.sample(now)
        agent.progress = self._finished + engine.meter.bytes_read
        work = self._finished + sum(self._index.head.misses) + engine.meter.bytes_read / _REQUEST_BYTES
        capped = self._index.head.bandwidth_spent_ns > now * 1e9
        fed = engine.tunable and min(self._copying, engine.meter.most_threads) >= self._tuner.concurrency
        self._tuner.observe(now, work, source_bound=fed and self._cores.are_idle and not capped)
        engine.meter.cpu_ns_per_second = int(self._cores.yielding_cores * 1e9) if self._yields_cores() else 0
        if self._yields_cores():
            agent.busy_cores_ms += elapsed_ms
            return CONCURRENCIES[0]
        if self._tuner.source_is_serial:
            agent.serial_source_ms += elapsed_ms
        return self._tuner.concurrency
