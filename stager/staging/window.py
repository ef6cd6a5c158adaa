"""Copying in the order that the job has announced, through a sliding window if not everything fits."""

from array import array
from collections import deque
from dataclasses import dataclass, field
from typing import NamedTuple

from stager.announcements import take_announcements
from stager.mirror import Index, State
from stager.staging.engine import Task
from stager.staging.room import Room

_PATIENCE = 2.0  # seconds for which a copy waits to be opened after the job has read past it
_UNOPENED_RUN = 64
_DEEP_LOOK_SECONDS = 0.2
_DEEP_RUN = 4096


class _Use(NamedTuple):
    number: int
    opens: int  # it has happened once the file was opened this often
    admitted_at: float


@dataclass
class _Reader:
    """One announced sequence: the uses that have a place in the window, and those that wait for one."""

    admitted: deque[_Use] = field(default_factory=deque)
    waiting: deque["array[int]"] = field(default_factory=deque)  # chunks of numbers and opens, last first


class Window:
    def __init__(self, index: Index) -> None:
        self._index = index
        self._entries = index.entries
        self._room = Room(index)
        self._readers: dict[str, _Reader] = {}
        self._promised: dict[int, int] = {}  # per admitted file, its opens once all its admitted uses are over
        self._in_flight: set[int] = set()
        self._again: deque[Task] = deque()
        self._deep_look_at = 0.0
        self._overtaken = False

    @property
    def sliding(self) -> bool:
        return self._room.short and bool(self._readers)

    @property
    def owns_the_room(self) -> bool:
        """From the first shortage on, copying in the plan's order would only take room from announced files."""
        return self._room.short

    def update(self, now: float) -> None:
        for announcer, files in take_announcements(self._index):
            reader = self._readers.setdefault(announcer, _Reader())
            if not files:
                reader.waiting.clear()
                while reader.admitted:
                    self._release(reader.admitted.popleft(), now)
            found = ((self._index.find_key(key), opens + 1) for key, opens in reversed(files))
            if chunk := array("I", (value for use in found if use[0] is not None for value in use)):  # type: ignore[misc]
                reader.waiting.append(chunk)
        run = _UNOPENED_RUN
        if self._room.short and now >= self._deep_look_at:
            run, self._deep_look_at = _DEEP_RUN, now + _DEEP_LOOK_SECONDS
        for name, reader in list(self._readers.items()):
            self._release_opened(reader, now, run)
            if not reader.admitted and not reader.waiting:
                del self._readers[name]
        self._overtaken = False if run == _DEEP_RUN else self._overtaken

    def _release_opened(self, reader: _Reader, now: float, run: int) -> None:
        """Workers open files out of order, so the search goes on until `run` in a row are unopened."""
        unopened, since_opened = [], 0
        while reader.admitted and since_opened < run:
            use = reader.admitted.popleft()
            skipped = self._overtaken and now - use.admitted_at > _PATIENCE
            if skipped or self._entries[use.number].opens >= use.opens:
                self._release(use, now)
                since_opened = 0
            else:
                unopened.append(use)
                since_opened += 1
        reader.admitted.extendleft(reversed(unopened))

    def _release(self, use: _Use, now: float) -> None:
        if self._promised.get(use.number) == use.opens:
            del self._promised[use.number]
        self._room.release(use.number, now)

    def take(self, count: int, now: float) -> list[Task]:
        tasks: list[Task] = []
        while self._again and len(tasks) < count and self._room.make_for(self._again[0].number, now):
            tasks.append(self._again.popleft())
        readers = [reader for reader in self._readers.values() if reader.waiting]
        for _ in range(_DEEP_RUN):  # bounded, as most may be local already
            if not readers or len(tasks) >= count:
                break
            reader = min(readers, key=lambda reader: len(reader.admitted))  # the one nearest to running dry
            if not self._admit(reader, tasks, now) or not reader.waiting:
                readers.remove(reader)
        self._in_flight.update(task.number for task in tasks)
        return tasks

    def _admit(self, reader: _Reader, tasks: list[Task], now: float) -> bool:
        """Gives the reader's next use a place, or passes over it. False if it must wait for room."""
        chunk = reader.waiting[0]
        number, opens = chunk[-2:]
        opens = max(opens, self._promised.get(number, 0) + 1)
        state = self._index.state(number)
        if self._entries[number].opens >= opens:
            self._overtaken |= self._room.short
        elif state in (State.READY, State.COPYING) or self._room.is_reserved(number):
            self._place(reader, _Use(number, opens, now))
        elif state in (State.PLANNED, State.NO_ROOM) and self._room.could_hold(number):
            if not self._room.make_for(number, now):
                return False
            self._place(reader, _Use(number, opens, now))
            tasks.append(Task(number, opens))
        del chunk[-2:]
        if not chunk:
            reader.waiting.popleft()
        return True

    def _place(self, reader: _Reader, use: _Use) -> None:
        reader.admitted.append(use)
        self._promised[use.number] = use.opens
        self._room.hold(use.number)

    def leap(self, distance: int) -> None:
        """Get clear of a job that reads the very files that are being copied."""
        for reader in self._readers.values():
            if reader.waiting:
                del reader.waiting[0][-2 * distance :]
                reader.waiting = deque(filter(None, reader.waiting))

    def finished(self, number: int, state: int, now: float) -> bool:
        """True if the task was this window's."""
        ours = number in self._in_flight
        self._in_flight.discard(number)
        self._room.copied(number, state, now)
        if state == State.NO_ROOM and number in self._promised and self._room.could_hold(number):
            self._again.append(Task(number, self._promised[number]))  # its size is known now
        while self._again and self._again[0].number not in self._promised:
            self._again.popleft()
        return ours
