"""A user's cache on one node: its folder, its count, and the sweep. See docs/formats.md."""

import contextlib
import ctypes
import mmap
import os
import re
import time
from array import array
from collections.abc import Iterator

from stager.store.bindings import Usage
from stager.store.folders import draft_folder, keep_from_purge, remove_marked, require_ours
from stager.util.atomic import locked
from stager.util.errors import StagerError, refuse_newer

VERSION = 1
DAY = 86400
_TITLE = b"stager-cache %d\n" % VERSION


def cache_folder(place: str) -> str:
    """Not named like a job's folder, or it would be removed as a dead job's leftover."""
    return os.path.join(place, f"stager-cache-{os.geteuid()}")


def _make(place: str) -> None:
    with draft_folder(place) as draft:
        os.mkdir(f"{draft}/objects", 0o700)
        with open(f"{draft}/usage", "wb") as file:
            file.write(Usage(_TITLE))
        with contextlib.suppress(OSError):  # another job was first
            os.rename(draft, cache_folder(place))


class DamagedCacheError(StagerError):
    pass


class Cache:
    def __init__(self, place: str) -> None:
        self.folder = cache_folder(place)
        self.objects = f"{self.folder}/objects"
        require_ours(self.folder)
        damaged = DamagedCacheError(f"{self.folder}: the cache is damaged", "the next job starts it anew")
        if not (os.path.isfile(f"{self.folder}/usage") and os.path.isdir(self.objects)):
            raise damaged
        with open(f"{self.folder}/usage", "r+b") as file:
            content = file.read(4096)
            if version := re.match(rb"stager-cache (\d{1,9})\n", content):
                hint = "upgrade stager, or remove it with `stager clean`"
                refuse_newer(self.folder, "cache", int(version[1]), VERSION, hint)
            if not version or len(content) != ctypes.sizeof(Usage):
                raise damaged
            self.usage = Usage.from_buffer(mmap.mmap(file.fileno(), 0))

    @classmethod
    def make(cls, place: str) -> "Cache":
        if os.path.lexists(cache_folder(place)):
            try:
                require_ours(cache_folder(place))
                keep_from_purge(cache_folder(place))
                return cls(place)
            except DamagedCacheError:
                remove_marked(cache_folder(place))
        _make(place)
        return cls(place)

    def walk(self) -> Iterator[tuple[str, os.stat_result]]:
        with contextlib.suppress(FileNotFoundError):
            for bucket in [entry for entry in os.scandir(self.objects) if entry.is_dir(follow_symlinks=False)]:
                for entry in os.scandir(bucket):
                    with contextlib.suppress(FileNotFoundError):
                        yield entry.path, entry.stat(follow_symlinks=False)

    def give_back(self, size: int) -> int:
        """Removes objects that no job links to, in any order: the disk is nearly full, and there is no time to sort."""
        freed = 0
        for path, status in self.walk():
            if freed >= size:
                break
            if status.st_nlink == 1:
                os.unlink(path)
                freed += status.st_blocks * 512
                self.usage.swept_at = 0  # so that the next job counts anew
        return freed

    def sweep_is_due(self, byte_limit: int, days: float) -> bool:
        interval = min(3600, days * DAY / 10)
        return bool(self.usage.bytes > byte_limit or not 0 <= time.time() - self.usage.swept_at < interval)

    def sweep(self, byte_limit: int, days: float) -> None:
        """Recounts under the exclusive lock, as `struct usage` in native/copier/cache.h lays down."""
        with contextlib.suppress(OSError), contextlib.ExitStack() as stack:  # `stager clean` may remove the cache
            stack.callback(os.close, folder := os.open(self.objects, os.O_RDONLY | os.O_DIRECTORY))
            stack.enter_context(locked(folder))
            if self.sweep_is_due(byte_limit, days):  # unless another job has just swept
                self._trim(byte_limit, days)

    def _trim(self, byte_limit: int, days: float) -> None:
        """Removes what is too old, then the longest unused of what is too much, and counts the rest."""
        started = time.time_ns()
        used, sizes = self._remove_unused_since(started - int(days * DAY * 10**9))
        if (excess := sum(sizes) - byte_limit) > 0:
            for used_at, size in sorted(zip(used, sizes, strict=True)):  # noqa: B007
                if (excess := excess - size) <= 0:
                    break
            _, sizes = self._remove_unused_since(used_at + 1)
        self.usage.bytes, self.usage.files, self.usage.swept_at = sum(sizes), len(sizes), started // 10**9

    def _remove_unused_since(self, time_ns: int) -> tuple["array[int]", "array[int]"]:
        """Gives the last use and the size of each object that stays."""
        used, sizes = array("q"), array("q")
        for path, status in self.walk():
            if status.st_ctime_ns < time_ns:
                with contextlib.suppress(OSError):
                    os.unlink(path)
            else:
                used.append(status.st_ctime_ns)
                sizes.append(status.st_blocks * 512)
        return used, sizes
