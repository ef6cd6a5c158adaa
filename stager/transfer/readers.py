"""Each reader's prefetch hints, and how far through them it has read."""

import itertools
from array import array
from collections import deque
from dataclasses import dataclass, field

from stager.store.hint_queue import CANCEL, HintReader
from stager.store.index import Index
from stager.transfer.capacity import Capacity

_NEW_PER_TICK = 2048
_NEAR, _FAR = 256, 8192
_FAR_LOOK_SECONDS = 0.2
_LEAST_PATIENCE = 16
_MOST_BEHIND = 4 * _FAR  # each tick goes through them all
_STRAY_OPENS = 4
_SAME_WORKER = 64  # opens with fewer files between them
_FRONT_SECONDS = 1.0


@dataclass(eq=False)
class Reader:
    """One hinted sequence of files. In the window are those `behind` (skipped so far) and `ahead` (read next)."""

    moved_at: int  # this and all times here count the hinted opens that have happened
    behind: deque[tuple[int, int]] = field(default_factory=deque)  # when a later file was opened, and the file
    ahead: deque[int] = field(default_factory=deque)
    waiting: deque[int] = field(default_factory=deque)
    window_was_used: bool = True
    fronts: list[tuple[int, float]] = field(default_factory=list)  # where in `behind` slower workers were, and when

    def read_next(self, count: int) -> list[list[int]]:
        """So many files from each place at which a worker has lately been."""
        order = [number for _, number in self.behind] if self.fronts else []
        places = [len(order), *(place for place, _ in self.fronts)]
        order += itertools.islice(self.ahead, count)
        return [order[place : place + count] for place in places]


class Readers:
    """A use is one hinted read of a file. It is over when the file has been opened, which the index counts."""

    def __init__(self, index: Index, capacity: Capacity) -> None:
        self._index = index
        self._entries = index.entries
        self._capacity = capacity
        self._hints = HintReader(index)
        self._uses = array("I", [0]) * len(self._entries)  # hinted and not over
        self._matched = array("I", self._uses)  # opens that no remaining use can account for
        self._clock = 0
        self._far_look_at = 0.0
        self.all: dict[int, Reader] = {}

    def update(self, now: float, closely: bool) -> None:
        if self._index.head.is_complete:  # until then, a hint might name a file that has no entry yet
            self._listen(now)
        far = now >= self._far_look_at
        if far:
            self._far_look_at = now + _FAR_LOOK_SECONDS
        elif not closely:
            return
        for name, reader in list(self.all.items()):
            self._follow(reader, _FAR if far else _NEAR, now)
            if far:
                if self._capacity.short and not reader.window_was_used:
                    self._look_beyond_the_window(reader, now)
                reader.window_was_used = False
            self._give_up_on_skipped(reader, now)
            if not (reader.behind or reader.ahead or reader.waiting):
                del self.all[name]

    def _listen(self, now: float) -> None:
        for key, opens, name in self._hints.take(_NEW_PER_TICK):
            if opens == CANCEL:
                self._cancel(self.all.get(name, Reader(0)), key, now)
            elif (number := self._index.find_key(key)) is not None:
                if name not in self.all:
                    self.all[name] = Reader(self._clock)
                self.all[name].waiting.append(number)
                self._matched[number] = max(self._matched[number], opens - self._uses[number])
                self._uses[number] += 1

    def _cancel(self, reader: Reader, count: int, now: float) -> None:
        for _ in range(min(count, len(reader.waiting) + len(reader.ahead))):
            if reader.waiting:
                self._uses[reader.waiting.pop()] -= 1
            else:
                self._end_placed_use(reader.ahead.pop(), now)

    def _end_placed_use(self, number: int, now: float) -> None:
        self._uses[number] -= 1
        self._capacity.release(number, now)

    def _match(self, reader: Reader, number: int) -> None:
        self._matched[number] += 1
        self._clock += 1
        reader.moved_at = self._clock

    def _end_if_opened(self, reader: Reader, number: int, now: float) -> bool:
        if self._entries[number].opens <= self._matched[number]:
            return False
        self._match(reader, number)
        self._end_placed_use(number, now)
        reader.window_was_used = True
        return True

    def _open_was_its_own(self, number: int) -> bool:
        return self._uses[number] == 1 or len(self.all) == 1

    def _follow_slower_workers(self, reader: Reader, now: float) -> None:
        """Workers open files out of order, so one that was passed may yet be opened."""
        passed, reader.behind = reader.behind, deque()
        earlier, reader.fronts = {place: seen for place, seen in reader.fronts if now - seen < _FRONT_SECONDS}, []
        for place, use in enumerate(passed):
            if place in earlier:
                reader.fronts.append((len(reader.behind), earlier[place]))
            if not self._end_if_opened(reader, use[1], now):
                reader.behind.append(use)
                continue
            while reader.fronts and len(reader.behind) - reader.fronts[-1][0] < _SAME_WORKER:
                reader.fronts.pop()
            reader.fronts.append((len(reader.behind), now))

    def _follow(self, reader: Reader, distance: int, now: float) -> None:
        self._follow_slower_workers(reader, now)
        unopened: list[int] = []
        earlier = {number for _, number in reader.behind}  # an open during this pass belongs to the file's first use
        passed = 0
        while reader.ahead and len(unopened) - passed < distance:
            number = reader.ahead.popleft()
            if number in earlier or self._entries[number].opens <= self._matched[number]:
                unopened.append(number)
                earlier.add(number)
                continue
            if self._open_was_its_own(number):
                passed = len(unopened)
            self._end_if_opened(reader, number, now)
        reader.behind.extend((self._clock, number) for number in unopened[:passed])
        reader.ahead.extendleft(reversed(unopened[passed:]))

    def _look_beyond_the_window(self, reader: Reader, now: float) -> None:
        """The job may have jumped over all of it, as when it resumes in the middle of an epoch."""
        waiting = enumerate(itertools.islice(reader.waiting, _FAR), 1)
        missed = [place for place, number in waiting if self._was_missed(number) and self._open_was_its_own(number)]
        if len(missed) > _STRAY_OPENS:
            while reader.ahead:
                self._end_placed_use(reader.ahead.pop(), now)
            self.pass_over(reader, missed[-_STRAY_OPENS])

    @property
    def _patience(self) -> int:
        return max(self._capacity.held_files, _LEAST_PATIENCE)

    def _give_up_on_skipped(self, reader: Reader, now: float) -> None:
        before = len(reader.behind)
        while len(reader.behind) > _MOST_BEHIND or (
            len(reader.behind) > len(reader.ahead) and self._clock - reader.behind[0][0] > self._patience
        ):
            self._end_placed_use(reader.behind.popleft()[1], now)
        given_up = before - len(reader.behind)
        reader.fronts = [(place - given_up, seen) for place, seen in reader.fronts if place >= given_up]

    def is_idle(self, reader: Reader) -> bool:
        """Others have read a whole window meanwhile: it has died, or it is training that waits for validation."""
        return self._capacity.short and self._clock - reader.moved_at > 4 * self._patience and len(self.all) > 1

    def _was_missed(self, number: int) -> bool:
        return bool(self._entries[number].opens > self._matched[number] + self._capacity.holds(number))

    def next_of(self, reader: Reader) -> int | None:
        """The first waiting file that the job has not read yet."""
        while reader.waiting and self._was_missed(reader.waiting[0]):
            self.pass_over(reader, 1)
        return reader.waiting[0] if reader.waiting else None

    def pass_over(self, reader: Reader, count: int) -> None:
        for _ in range(min(count, len(reader.waiting))):
            number = reader.waiting.popleft()
            if self._was_missed(number):
                self._match(reader, number)
            self._uses[number] -= 1

    def place_next(self, reader: Reader) -> None:
        reader.ahead.append(number := reader.waiting.popleft())
        self._capacity.hold(number)

    def displace_farthest(self, reader: Reader, now: float) -> None:
        reader.waiting.appendleft(number := reader.ahead.pop())
        self._capacity.release(number, now)

    def last_open(self, number: int) -> int:
        """How often the file will have been opened when its hinted uses are over."""
        return self._matched[number] + self._uses[number]
