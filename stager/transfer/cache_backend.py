"""Sets the node cache up for the native threads. See `native/copier/cache.h`."""

import ctypes
import os
import threading
import zlib
from collections.abc import Callable

from stager.sources.cache import DAY, Cache
from stager.store.bindings import CacheSettings
from stager.store.index import Index, library
from stager.store.memory import memory_limit
from stager.store.scratch import UNLIMITED, inspect, make_place
from stager.transfer.engine import Engine, never_free

_QUICK_SWEEP_FILES = 2000


def _salt(origin: bytes) -> int:
    """Nothing is synced, so a crash may corrupt objects. With the boot id in their names, they match no more."""
    with open("/proc/sys/kernel/random/boot_id", "rb") as file:
        return zlib.crc32(file.read()) << 32 | zlib.crc32(origin)


class CacheBackend:
    """Jobs share objects only if `origin` is the same. It names a user's tar, whose bytes may not be the source's."""

    def __init__(
        self, place: str, budget: int | None, days: float, index: Index, origin: bytes, post: Callable[[str], None]
    ) -> None:
        place = make_place(place, parents=True)
        free = inspect(place, UNLIMITED, UNLIMITED)
        self._cache = cache = Cache.make(free.path)
        self._index, self._days, self._post = index, days, post
        self.is_warm: bool = cache.usage.files > 0
        capacity = free.byte_limit + cache.usage.bytes
        self._shares_blocks = os.stat(place).st_dev in (tier.device for tier in index.tiers)
        self._settings = CacheSettings(
            usage=ctypes.addressof(cache.usage),
            folder_fd=os.open(cache.objects, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW),
            byte_limit=capacity // 2 if budget is None else min(budget, capacity * 9 // 10),
            file_limit=(free.inode_limit + cache.usage.files) // 2,
            age_limit_ns=int(days * DAY * 10**9),
            salt=_salt(origin),
            # Pages on a RAM disk count as the memory of the job that wrote them.
            allowance=memory_limit(os.environ) // 4 if free.in_memory else UNLIMITED,
        )
        self._native = library()
        self.handle: int = self._native.cache_create(ctypes.byref(self._settings))
        if not self.handle:
            raise MemoryError
        never_free(self)
        self._warned = False

    def sweep_if_due(self) -> None:
        limits = self._settings.byte_limit, self._days
        if self._cache.sweep_is_due(*limits):
            sweeper = threading.Thread(target=self._cache.sweep, args=limits, daemon=True)
            sweeper.start()
            if self._cache.usage.files < _QUICK_SWEEP_FILES:
                sweeper.join(0.5)

    def forget_changed(self) -> None:
        self._native.cache_forget_changed(self.handle, self._index.handle)

    def tick(self, engine: Engine) -> None:
        if self._shares_blocks and self._index.agent.evicted_files:
            self._settings.allowance = 0  # the job frees copies for space, which a cached link would not give back
        if self._settings.error and not self._warned:
            self._warned = True
            self._post(f"warning: {self._cache.folder}: {os.strerror(self._settings.error)}; nothing more is cached")
