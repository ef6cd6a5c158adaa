"""Which copies give way when announced files need room.

Half of the room stays with the files that got there first: under a new shuffle each epoch, a cache that keeps the
latest files has dropped each one before it is read again. The other half is the window.
"""

from array import array
from collections import deque

from stager.mirror import Index, State

_RESIDENT_SHARE = 0.5
_GRACE_SECONDS = 0.02  # some readers open a file twice
_OVERHEAD = 8192  # a last block, and perhaps a new folder

_LOOSE, _RESIDENT, _QUEUED = range(3)


class Room:
    def __init__(self, index: Index) -> None:
        self._index = index
        self._entries = index.entries
        self._holds: dict[int, int] = {}
        self._reserved: dict[int, int] = {}  # for tasks that have not come back yet
        self._reserved_bytes = 0
        self._standing = bytearray(len(self._entries))
        self._resident_bytes = self._resident_files = 0
        self._just_released: deque[tuple[float, int]] = deque()
        self._spare = array("I")
        self._capacity = self._free_bytes() + index.head.ready_bytes
        self._file_capacity = self._free_inodes() + index.head.ready_files
        self.short = False

    def _free_bytes(self) -> int:
        return sum(int(tier.byte_limit - tier.bytes) for tier in self._index.tiers)

    def _free_inodes(self) -> int:
        return sum(int(tier.inode_limit - tier.inodes) for tier in self._index.tiers)

    def _size(self, number: int) -> int:
        size, head = self._entries[number].source.size, self._index.head
        return int(size if size >= 0 else head.copied_bytes // max(head.copied_files, 1))

    def could_hold(self, number: int) -> bool:
        return self._size(number) + _OVERHEAD <= self._capacity - self._resident_bytes

    def is_reserved(self, number: int) -> bool:
        return number in self._reserved

    def hold(self, number: int) -> None:
        self._holds[number] = self._holds.get(number, 0) + 1

    def release(self, number: int, now: float) -> None:
        if (holds := self._holds.pop(number)) > 1:
            self._holds[number] = holds - 1
        else:
            self._set_aside(number, now)

    def copied(self, number: int, state: int, now: float) -> None:
        self._reserved_bytes -= self._reserved.pop(number, 0)
        if state == State.READY and number not in self._holds:
            self._set_aside(number, now)

    def _set_aside(self, number: int, now: float) -> None:
        if self._standing[number] != _LOOSE or self._index.state(number) != State.READY:
            return
        size = self._entries[number].charged
        if (
            self._resident_bytes + size <= self._capacity * _RESIDENT_SHARE
            and self._resident_files < self._file_capacity * _RESIDENT_SHARE
        ):
            self._standing[number] = _RESIDENT
            self._resident_bytes += size
            self._resident_files += 1
        else:
            self._standing[number] = _QUEUED
            self._just_released.append((now, number))
            self._age(now)

    def _age(self, now: float) -> None:
        while self._just_released and now - self._just_released[0][0] >= _GRACE_SECONDS:
            self._spare.append(self._just_released.popleft()[1])

    def make_for(self, number: int, now: float) -> bool:
        """Frees copies that no announced read waits for until the file fits, and reserves the room."""
        needed = self._size(number) + _OVERHEAD
        while self._free_bytes() - self._reserved_bytes < needed or self._free_inodes() - len(self._reserved) < 2:
            self.short = True
            self._age(now)
            if not self._spare:
                return False
            spare = self._spare.pop()
            self._standing[spare] = _LOOSE
            if spare not in self._holds and self._index.evict(spare):
                self._index.marks.evicted_files += 1
        self._reserved_bytes += needed - self._reserved.get(number, 0)
        self._reserved[number] = needed
        return True
