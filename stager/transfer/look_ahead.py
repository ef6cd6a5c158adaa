"""Looking hinted files up just before the job opens them, so that the check at open finds their attributes held."""

import itertools
from collections import deque

from stager.store.bindings import Task
from stager.store.index import FS_COHERENT, Index, State
from stager.transfer.readers import Readers

_SLOW_CHECKS = 16
_PACE_SECONDS = 1.0
_FAR_SECONDS = 0.2  # any earlier, and the file system's client might forget them again
_NEAR_SECONDS = 0.05  # these are looked up at every tick, since a folder on their path may expire at any moment
_FEWEST, _MOST = 64, 1024


class LookAhead:
    def __init__(self, index: Index, readers: Readers, in_flight: set[int]) -> None:
        self._index = index
        self._readers = readers
        self._hits: deque[tuple[float, int]] = deque()
        self._looked_up: set[int] = set()
        self.in_flight = in_flight

    @property
    def is_needed(self) -> bool:
        """Once the checks at open show that the client forgets attributes."""
        head = self._index.head
        return head.slow_checks > _SLOW_CHECKS and self._is_coherent(head.slowly_checked)

    def _is_coherent(self, number: int) -> bool:
        """Elsewhere a check always asks the server."""
        return bool(self._index.entries[number].file_system & FS_COHERENT)

    def _opens_per_second(self, now: float) -> float:
        self._hits.append((now, self._index.head.hits))
        while now - self._hits[0][0] > _PACE_SECONDS:
            self._hits.popleft()
        (then, before), (_, hits) = self._hits[0], self._hits[-1]
        return (hits - before) / max(now - then, _FAR_SECONDS)

    def take(self, count: int, now: float) -> list[Task]:
        if not self.is_needed:
            return []
        pace = self._opens_per_second(now) / max(len(self._readers.all), 1)
        far = min(max(int(pace * _FAR_SECONDS), _FEWEST), _MOST)
        near = int(pace * _NEAR_SECONDS)
        runs = [run for reader in self._readers.all.values() for run in reader.read_next(far)]
        soon = dict.fromkeys(itertools.chain.from_iterable(runs))
        due = dict.fromkeys(itertools.islice((number for run in runs for number in run[:near]), _MOST))
        due |= dict.fromkeys(number for number in soon if number not in self._looked_up)
        self._looked_up = set(soon)
        copied = (number for number in due if self._index.state(number) == State.READY)
        numbers = [number for number in copied if number not in self.in_flight and self._is_coherent(number)][:count]
        self.in_flight.update(numbers)
        return list(map(Task, numbers))

    def others_among(self, results: list[tuple[int, int]]) -> list[tuple[int, int]]:
        """Leaves out the look-ups that found nothing changed, which tell nothing of the pace of copying."""
        others = []
        for number, state in results:
            if number not in self.in_flight or state != State.READY:
                others.append((number, state))
            self.in_flight.discard(number)
        return others
