"""Sets a pack up for the native threads. See `native/copier/pack.h`."""

import ctypes
import errno
import os
import time
from collections.abc import Callable
from ctypes import c_char

from stager.sources.packs import Pack
from stager.sources.packs.index import EXTENT
from stager.store.bindings import Place, Shard
from stager.store.index import library
from stager.transfer.engine import Engine, never_free

_REST_SECONDS = 1


class PackBackend:
    def __init__(self, pack: Pack, post: Callable[[str], None]) -> None:
        self.pack = pack
        self._post = post
        self._shards = (Shard * len(pack.shards))()
        self._places: list[Place] = []  # never dropped, as a thread may still read one
        self._broadcast: set[int] = set()
        for number, size in enumerate(pack.contents.shard_sizes):
            self._shards[number].size, self._shards[number].mtime_ns = size, pack.tar_mtime_ns
            self.read_from_source(number)
        self._native = library()
        members, extents = (
            (c_char * len(part)).from_buffer(part) for part in (pack.contents.members, pack.contents.extents)
        )
        self.handle: int = self._native.pack_create(
            members, len(pack.contents), extents, len(extents) // EXTENT.size, self._shards, len(self._shards)
        )
        if not self.handle:
            raise MemoryError
        never_free(self)
        self._warned = False
        self._bytes_read = 0
        self._rested = True
        self._idle_since: float | None = None

    def _move(self, shard: int, place: Place) -> None:
        self._places.append(place)
        self._shards[shard].place = ctypes.addressof(place)

    def read_from_source(self, shard: int) -> None:
        self._move(shard, Place(os.fsencode(self.pack.shards[shard]), 0, False))

    def read_locally(self, shard: int, path: str, start: int) -> None:
        self._broadcast.add(shard)
        self._move(shard, Place(os.fsencode(path), start, True))

    def hold_back(self, shard: int) -> None:
        """The threads wait for this shard until they are told where to read it."""
        self._shards[shard].place = None

    def rest(self) -> None:
        self._native.pack_rest(self.handle)

    def tick(self, engine: Engine) -> None:
        if engine.outstanding or engine.meter.bytes_read != self._bytes_read:
            self._bytes_read, self._rested, self._idle_since = engine.meter.bytes_read, False, None
        elif self._idle_since is None:  # not since the last tick, which on a busy node is long ago
            self._idle_since = time.monotonic()
        elif not self._rested and time.monotonic() - self._idle_since > _REST_SECONDS:
            self._rested = True
            self.rest()
        if not self._warned and (failed := self._native.pack_failed_shard(self.handle)):
            self._warned = True
            self._post(f"warning: {self._describe(failed - 1)}")

    def _describe(self, shard: int) -> str:
        error, path = self._shards[shard].error, self.pack.shards[shard]
        if self.pack.tar_mtime_ns:
            cause = "it changed while it was read" if error == errno.EBADMSG else os.strerror(error)
            return f"{path}: {cause}, so its files come from the source"
        cause = "the shard is damaged" if error == errno.EBADMSG else os.strerror(error)
        cause += ", or its broadcast was" if shard in self._broadcast else ""
        return f"{path}: {cause}, so files of it come from the source; `stager pack` repairs a pack"
