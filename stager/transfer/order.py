"""Copying in the plan's order. Files that the job has already read go to the end."""

import heapq
import itertools
import time
from collections import Counter, deque
from collections.abc import Iterator

from stager.store.bindings import Task
from stager.store.index import SCRATCH_ERROR, Index, State

_REFUSALS_BEFORE_STOPPING = 64
_TRIES_WHILE_UNSETTLED = 3  # a file that is being written must not hold up a job that waits for its copies


class PlanOrder:
    """One pass over the plan, which copies what is missing and checks what is there."""

    def __init__(self, index: Index) -> None:
        self._index = index
        self.generation: int = index.head.generation
        self._next = 0
        self._leapt: deque[range] = deque()
        self._already_read: deque[int] = deque()
        self._refused: Iterator[int] = iter(())
        self._unsettled: list[tuple[int, int]] = []  # a heap: when each may be tried again, and the file
        self._tries: Counter[int] = Counter()
        self._refusals = 0
        self.only_checking = False
        self.exhausted = False
        self._tasks = self._in_order()

    def take(self, count: int) -> list[Task]:
        tasks: list[Task] = []
        is_complete = bool(self._index.head.is_complete)
        while len(tasks) < count and self._unsettled and self._unsettled[0][0] <= time.monotonic_ns():
            tasks.append(Task(heapq.heappop(self._unsettled)[1]))
        while len(tasks) < count:
            task = next(self._tasks, None)
            if task is None:
                self._tasks = self._in_order()  # files may still come back as already read
                break
            if self._is_due(task.number):
                tasks.append(task)
        ran_out = count > len(tasks) or (self.exhausted and not self._already_read)
        self.exhausted = is_complete and not self._unsettled and ran_out
        return tasks

    def _is_due(self, number: int) -> bool:
        if self._index.state(number) != State.READY:
            return not self.only_checking
        return bool(self._index.entries[number].checked != self.generation)  # a hint may have had it copied already

    def _in_order(self) -> Iterator[Task]:
        while self._next < self._index.head.entry_count:
            self._next += 1
            yield Task(self._next - 1, opens_limit=1)
        while self._leapt:
            yield from (Task(number, opens_limit=1) for number in reversed(self._leapt.pop()))
        yield from map(Task, self._refused)
        while self._already_read:
            yield Task(self._already_read.popleft())

    def resume(self) -> None:
        """There is more space now, so the files that were left out or evicted get another try."""
        index = self._index
        if self.only_checking or index.tally()[State.NO_SPACE]:
            self._refused = (each for each in range(self._next) if index.state(each) in (State.PLANNED, State.NO_SPACE))
            self._refusals, self.only_checking, self.exhausted = 0, False, False
            self._tasks = itertools.chain(self._tasks, self._in_order())

    def leap(self, distance: int) -> None:
        """Skips ahead of a job that is reading the same files as the copier."""
        end = min(self._next + distance, self._index.head.entry_count)
        self._leapt.append(range(self._next, end))
        self._next = end

    def finished(self, number: int, state: int) -> None:
        if state == State.PLANNED:  # it will not be needed again before the next epoch
            self._already_read.append(number)
            self.exhausted = False
        elif state == State.UNSETTLED and not self.only_checking:
            self._tries[number] += 1
            if self._tries[number] < _TRIES_WHILE_UNSETTLED:
                heapq.heappush(self._unsettled, (self._index.entries[number].due_ns, number))
                self.exhausted = False
        elif state == State.READY:
            self._refusals = 0
        elif state == State.NO_SPACE or (state == State.FAILED and self._index.entries[number].error & SCRATCH_ERROR):
            # Scratch is full or broken. Going on would cost the source a request for every file, to no end.
            self._refusals += 1
            self.only_checking |= self._refusals >= _REFUSALS_BEFORE_STOPPING
