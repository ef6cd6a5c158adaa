"""Sharing scratch with the job's own files and with other jobs. See "Sharing the disk" in docs/staging.md.

The disk's free space is all the state that jobs share, so the protocol holds between users and containers, and a dead
job leaves nothing stale. It is the dynamic threshold of a switch's shared buffer: each store may hold a multiple of
what is free.
"""

import contextlib
import os
import time
from collections.abc import Callable

from stager.settings.request import Request
from stager.store.index import AgentState, Index, TierUsage, library
from stager.store.memory import free_memory, memory_limit
from stager.store.scratch import UNLIMITED, free_space, is_in_memory

_LARGEST_RESERVE, _LARGEST_INODE_RESERVE = 2**30, 2**16
_FASTEST_WRITER = 10**10  # bytes a second
_SHORTEST_PAUSE = 0.01
_FIRST_REST, _LONGEST_REST = 1.0, 60.0
_STEP = 64  # the disk is measured again after this part of a store, since other jobs give back too


def _share(held: int, free: int, reserve: int) -> int:
    return max(min((held + free) * 9 // 10, held + free - reserve), 0)


class _Disk:
    def __init__(self, usage: TierUsage, request: Request) -> None:
        self.usage = usage
        self._path = os.path.dirname(os.fsdecode(usage.folder))
        self.in_memory = is_in_memory(self._path)
        budgeted = request.budget is not None or any(tier.budget is not None for tier in request.scratch)
        self._most_bytes: int = usage.byte_limit if budgeted else UNLIMITED
        self._most_inodes: int = usage.inode_limit if any(tier.inodes for tier in request.scratch) else UNLIMITED
        self.free = UNLIMITED
        self.share()  # sets the reserve before the first copy

    def share(self) -> tuple[int, int]:
        """The bytes and inodes that the store may hold now."""
        usage = self.usage
        held, held_inodes = usage.bytes, usage.inodes
        self.free, free_inodes = free_space(system := os.statvfs(self._path))
        usage.reserve = min(system.f_blocks * system.f_frsize // 10, _LARGEST_RESERVE)
        return (
            min(_share(held, self.free, usage.reserve), self._most_bytes),
            min(_share(held_inodes, free_inodes, min(system.f_files // 10, _LARGEST_INODE_RESERVE)), self._most_inodes),
        )


class Space:
    """Keeps the limits in the index at the store's share, and evicts what is beyond them."""

    def __init__(self, index: Index, request: Request, shrink_cache: Callable[[int, int], int]) -> None:
        """`shrink_cache` takes a device and the bytes wanted there, and gives the bytes that it has freed."""
        self._index, self._shrink_cache = index, shrink_cache
        self._disks = [_Disk(usage, request) for usage in index.tiers]
        self._most_memory = min(request.memory or UNLIMITED, memory_limit(os.environ)) // 2
        self._rest, self._grow_at = _FIRST_REST, 0.0
        self._evict_at = 0.0

    def tick(self) -> float:
        """Gives the seconds for which the disks can be left unwatched."""
        pause = _LONGEST_REST
        for number, disk in enumerate(self._disks):
            with contextlib.suppress(OSError):  # a disk that has failed or gone is reported by the copier
                self._follow(disk)
                pause = min(
                    pause, 0 if self._give_back(number, disk) else max(disk.free / _FASTEST_WRITER, _SHORTEST_PAUSE)
                )
        return pause

    def _follow(self, disk: _Disk) -> None:
        usage, now = disk.usage, time.monotonic()
        size, inodes = disk.share()
        if disk.in_memory:  # its pages are the job's memory, of which the job keeps half
            in_memory = sum(each.usage.bytes for each in self._disks if each.in_memory)
            free = free_memory()
            disk.free = min(disk.free, free)
            size = max(min(size, min(self._most_memory, (in_memory + free) // 2) - in_memory + usage.bytes), 0)
        # Copies in flight are counted as held before the disk shows them, so only an idle store grows.
        worthwhile = size > usage.byte_limit * 9 // 8 or inodes > usage.inode_limit * 9 // 8
        if worthwhile and now >= self._grow_at and self._index.agent_state() == AgentState.IDLE:
            usage.byte_limit, usage.inode_limit = size, inodes
            self._grow_at, self._rest = now + self._rest, min(self._rest * 2, _LONGEST_REST)
        else:
            usage.byte_limit, usage.inode_limit = min(usage.byte_limit, size), min(usage.inode_limit, inodes)

    def _give_back(self, number: int, disk: _Disk) -> bool:
        usage, began = disk.usage, time.monotonic()
        excess, excess_inodes = usage.bytes - usage.byte_limit, usage.inodes - usage.inode_limit
        if max(excess, excess_inodes) <= 0 or began < self._evict_at:
            return False
        step = min(excess, usage.bytes // _STEP + 1, _LARGEST_RESERVE)
        freed = library().index_give_back(self._index.handle, number, step, min(excess_inodes, 4096))
        # The cache pays only for a full disk, not for a budget or for a limit that has yet to grow again.
        lacking = max(usage.bytes - _share(usage.bytes, disk.free, usage.reserve), usage.reserve - disk.free)
        if lacking > 0 and (disk.free < usage.reserve or not freed):  # a copy that the cache links to frees nothing
            freed += self._shrink_cache(usage.device, lacking)
        now = time.monotonic()
        if freed:
            self._grow_at = now + self._rest
        else:  # all that is left is open or pinned
            self._evict_at = now + 10 * (now - began)
        return bool(freed)
