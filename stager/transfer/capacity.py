"""Which copies are evicted when the files of a prefetch hint need space.

The window is the hinted files that are held for their next read, and takes at most half of the capacity. The copy that
left it last is evicted first. So the other half stays with the files that were copied first: under a new shuffle each
epoch, keeping the most recently used would give no hits.
"""

import time
from array import array
from collections import deque

from stager.store.index import Index, State

_WINDOW_SHARE = 0.5
_GRACE_SECONDS = 0.02  # some readers open a file twice
_BLOCK = 4096
_OVERHEAD = 2 * _BLOCK  # a last block, and perhaps a new folder
_MOST_FOLDERS = 4


class Capacity:
    def __init__(self, index: Index) -> None:
        self._index = index
        self._entries = index.entries
        self._held: dict[int, tuple[int, int]] = {}  # for each file in the window: its pending reads, and its size
        self._held_bytes = 0
        self._reserved: dict[int, int] = {}  # for tasks that have not come back yet
        self._reserved_bytes = 0
        self._set_aside = bytearray(len(self._entries))
        self._just_opened: deque[tuple[float, int, int]] = deque()  # when, the number and the size
        self._just_opened_bytes = 0
        self._spare = array("I")
        self._capacity: int = self._free_bytes() + index.head.ready_bytes
        self._file_capacity: int = self._free_inodes() + index.head.ready_files
        self._limits = self._read_limits()
        self._own_folders = 0  # that a copy brings with it, as when each sample has one
        self.being_looked_up: set[int] = set()  # if one were evicted, its task would copy it again
        self.short = bool(index.agent.evicted_files)  # not everything fits
        if self.short:  # a killed agent's copies fill the disk; those that were opened go first
            for number in sorted(range(index.head.entry_count), key=lambda number: self._entries[number].opens):
                self._put_aside(number, 0)

    def _read_limits(self) -> tuple[int, int]:
        tiers = self._index.tiers
        return sum(tier.byte_limit for tier in tiers), sum(tier.inode_limit for tier in tiers)

    def _free_bytes(self) -> int:
        return sum(int(tier.byte_limit - tier.bytes) for tier in self._index.tiers)

    def _free_inodes(self) -> int:
        return sum(int(tier.inode_limit - tier.inodes) for tier in self._index.tiers)

    def _size(self, number: int) -> int:
        size, head = self._entries[number].source.size, self._index.head
        return int(size if size >= 0 else head.copied_bytes // max(head.copied_files, 1))

    def could_hold(self, number: int) -> bool:
        return self._file_capacity > 0 and self._size(number) + _OVERHEAD <= self._capacity

    def holds(self, number: int) -> int:
        return self._held[number][0] if number in self._held else 0

    @property
    def held_files(self) -> int:
        return len(self._held)

    @property
    def window_is_full(self) -> bool:
        """Copies that were just opened count, or the long-term copies would be evicted in their place."""
        if not self.short:
            return False
        files, size = len(self._held) + len(self._just_opened), self._held_bytes + self._just_opened_bytes
        return size > self._capacity * _WINDOW_SHARE or files > self._file_capacity * _WINDOW_SHARE

    def hold(self, number: int) -> None:
        holds, size = self._held.get(number) or (0, self._size(number))
        self._held[number] = holds + 1, size
        self._held_bytes += 0 if holds else size

    def release(self, number: int, now: float) -> None:
        holds, size = self._held.pop(number)
        if holds > 1:
            self._held[number] = holds - 1, size
        else:
            self._held_bytes -= size
            self._put_aside(number, now)

    def copied(self, number: int, state: int, now: float) -> None:
        self._reserved_bytes -= self._reserved.pop(number, 0)
        self.short |= state == State.NO_SPACE and self.could_hold(number)
        if number in self._held:  # its size may have been a guess
            holds, guess = self._held[number]
            self._held[number] = holds, (size := self._size(number))
            self._held_bytes += size - guess
        elif state == State.READY:
            self._put_aside(number, now)

    def _put_aside(self, number: int, now: float) -> None:
        if not self._set_aside[number] and self._index.state(number) == State.READY:
            self._set_aside[number] = True
            self._just_opened.append((now, number, size := self._size(number)))
            self._just_opened_bytes += size

    def tick(self, now: float) -> None:
        (size, inodes), self._limits = self._limits, self._read_limits()
        self._capacity += self._limits[0] - size
        self._file_capacity += self._limits[1] - inodes
        if self.short:
            files = self._index.head.ready_files + len(self._reserved) or 1
            folders = self._file_capacity - self._free_inodes() - files
            self._own_folders = min(max(round(folders / files), 0), _MOST_FOLDERS)
        while self._just_opened and now - self._just_opened[0][0] >= _GRACE_SECONDS:
            _, number, size = self._just_opened.popleft()
            self._just_opened_bytes -= size
            self._spare.append(number)

    def make_for(self, number: int, times: int = 1) -> bool:
        """Frees copies outside the window until the file fits so many times, and reserves the space."""
        if not self.short:  # the copy itself will tell
            return True
        needed = (self._size(number) + _OVERHEAD + self._own_folders * _BLOCK) * times
        inodes = (len(self._reserved) + times) * (1 + self._own_folders)
        while self._free_bytes() - self._reserved_bytes < needed or self._free_inodes() < inodes:
            if not self._free_one():
                return False
        self._reserved_bytes += needed - self._reserved.get(number, 0)
        self._reserved[number] = needed
        return True

    def _free_one(self) -> bool:
        if not self._spare:
            return False
        number = self._spare.pop()
        if self._index.is_pinned(number):  # for good, so it is never set aside again
            self._capacity -= self._entries[number].charged
            self._file_capacity -= 1
            return True
        self._set_aside[number] = False
        if number in self._held:
            return True
        if number not in self.being_looked_up and self._index.evict(number):
            self._index.agent.evicted_files += 1
        else:  # the job may still have it open
            self._put_aside(number, time.monotonic())
        return True
