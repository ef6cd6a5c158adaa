"""Copying in the order of the job's prefetch hints, through a sliding window if not everything fits."""

import itertools
from collections import deque

from stager.store.bindings import Task
from stager.store.index import Index, State
from stager.transfer.capacity import Capacity
from stager.transfer.look_ahead import LookAhead
from stager.transfer.readers import Reader, Readers

_STEPS_PER_TICK = 4096  # most hinted files may be local already
_MOST_TRIES = 4
_BEGUN_AT_ONCE = 256


class Window:
    def __init__(self, index: Index) -> None:
        self._index = index
        self._capacity = Capacity(index)
        self._readers = Readers(index, self._capacity)
        self._in_flight: set[int] = set()
        self._refused: deque[int] = deque()
        self._tries: dict[int, int] = {}
        self.look_ahead = LookAhead(index, self._readers, self._capacity.being_looked_up)

    @property
    def sliding(self) -> bool:
        return self._follows_closely and bool(self._readers.all)

    @property
    def _follows_closely(self) -> bool:
        return self._capacity.short or self.look_ahead.is_needed

    def update(self, now: float) -> None:
        self._readers.update(now, self._follows_closely)
        self._capacity.tick(now)

    def take(self, count: int, now: float) -> list[Task]:
        tasks: list[Task] = []
        self._try_again(tasks, count)
        if self._refused and not tasks:
            for reader in self._readers.all.values():
                self._give_way_to_nearer(reader, now)
        hungry = [reader for reader in self._readers.all.values() if self._is_hungry(reader)]
        if hungry:
            self._share_out(hungry, now)
        for _ in range(_STEPS_PER_TICK):
            if not hungry or len(tasks) >= count or self._capacity.window_is_full:
                break
            reader = min(hungry, key=lambda reader: len(reader.ahead))  # the one nearest to running dry
            if not self._advance(reader, tasks):
                hungry.remove(reader)
        return tasks

    def _is_hungry(self, reader: Reader) -> bool:
        return self._readers.next_of(reader) is not None and not self._readers.is_idle(reader)

    def _share_out(self, hungry: list[Reader], now: float) -> None:
        """Whoever hinted first may have taken the whole window, and gives back its farthest files."""
        if not self._capacity.window_is_full:
            return
        readers = self._readers.all.values()
        busy = [reader for reader in readers if not self._readers.is_idle(reader)]
        share = -(-sum(len(reader.ahead) for reader in readers) // len(busy))
        unfair = any(len(reader.ahead) < share // 2 for reader in hungry)
        for reader in readers:
            while reader.ahead and (reader not in busy or (unfair and len(reader.ahead) > share)):
                self._readers.displace_farthest(reader, now)

    def _advance(self, reader: Reader, tasks: list[Task]) -> bool:
        """Gives the reader's next file a place, or passes over it. False if there is none, or no space for it."""
        number = self._readers.next_of(reader)
        if number is None:
            return False
        state = self._index.state(number)
        if state not in (State.READY, State.COPYING) and number not in self._in_flight:
            if state not in (State.PLANNED, State.NO_SPACE, State.UNSETTLED) or not self._capacity.could_hold(number):
                self._readers.pass_over(reader, 1)
                return True
            if not self._capacity.make_for(number):
                return False
            self._start(number, tasks)
        self._readers.place_next(reader)
        return True

    def _start(self, number: int, tasks: list[Task]) -> None:
        self._in_flight.add(number)
        tasks.append(Task(number, self._readers.last_open(number)))

    def _try_again(self, tasks: list[Task], count: int) -> None:
        """Each try frees more, since the free space may be split between tiers."""
        while self._refused and len(tasks) < count:
            number = self._refused[0]
            if self._capacity.holds(number) and self._index.state(number) == State.NO_SPACE:
                if not self._capacity.make_for(number, times=self._tries.get(number, 1)):
                    return
                self._start(number, tasks)
            else:
                self._tries.pop(number, None)
            self._refused.popleft()

    def _give_way_to_nearer(self, reader: Reader, now: float) -> None:
        """Of copies that were begun at once, later files may have taken the space of those that are read first."""
        states = [self._index.state(number) for number in itertools.islice(reader.ahead, _BEGUN_AT_ONCE)]
        copied = [place for place, state in enumerate(states) if state == State.READY]
        if len(copied) > 1 and State.NO_SPACE in states[: len(copied) // 2]:
            while len(reader.ahead) > copied[-1]:
                self._readers.displace_farthest(reader, now)

    def leap(self, distance: int) -> None:
        """Skips ahead of a job that is reading the same files as the copier."""
        for reader in self._readers.all.values():
            self._readers.pass_over(reader, distance)

    def finished(self, number: int, state: int, now: float) -> bool:
        """True if the task was this window's."""
        ours = number in self._in_flight
        self._in_flight.discard(number)
        self._capacity.copied(number, state, now)
        tries = self._tries.pop(number, 0) + 1
        if (
            state == State.NO_SPACE
            and tries < _MOST_TRIES
            and self._capacity.holds(number)
            and self._capacity.could_hold(number)
        ):
            self._tries[number] = tries
            self._refused.append(number)
        return ours
