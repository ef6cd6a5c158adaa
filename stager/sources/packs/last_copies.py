"""A pack may be all that is left of its files, as after a purge. Packing again must not take those."""

import contextlib
import os
import re
import tarfile
import time
from collections.abc import Iterator, Sequence
from concurrent.futures import Executor
from typing import BinaryIO, NamedTuple

from stager.sources.packs.headers import members, open_tar
from stager.sources.packs.index import shard_name, writing_part
from stager.util.audience import OWNER
from stager.util.errors import StagerError, say
from stager.util.units import count

_READ_SIZE = 4 * 2**20


class _Held(NamedTuple):
    path: bytes
    shard: str
    start: int  # of its header
    end: int


def shard_numbers(folder: str) -> list[int]:
    matches = (re.fullmatch(r"shard-(\d{5}|[1-9]\d{5,})\.tar", name) for name in os.listdir(folder))
    return sorted(int(match[1]) for match in matches if match)


def _held_in(shard: str) -> Iterator[_Held]:
    """By its own headers, since the index may be purged, or older than the shard. Damaged headers are skipped."""
    size = os.path.getsize(shard)
    with contextlib.suppress(tarfile.TarError), open_tar(shard, ignore_zeros=True) as archive:
        for info in members(archive):
            if archive.offset > size:
                return
            yield _Held(os.fsencode(f"/{info.name}"), shard, info.offset, archive.offset)


def _problem(held: _Held) -> str:
    if os.path.isfile(held.path):
        return ""
    return "not a regular file" if os.path.exists(held.path) else "it cannot be found"


def _copy(held: _Held, target: BinaryIO) -> None:
    with open(held.shard, "rb", buffering=0) as shard:
        for start in range(held.start, held.end, _READ_SIZE):
            target.write(os.pread(shard.fileno(), min(held.end - start, _READ_SIZE), start))


class LastCopies:
    def __init__(self, folder: str, listed: Sequence[bytes], threads: Executor) -> None:
        self._folder, self._listed, self._threads = folder, listed, threads
        self._held: set[bytes] | None = None

    def refuse_to_lose(self, path: bytes, problem: str) -> None:
        if path in (self._held or ()):
            raise StagerError(
                f"{os.fsdecode(path)}: {problem}, and writing {self._folder} again would lose it",
                "restore the file with tar, or take it out of the manifest",
            )

    def secure(self) -> None:
        """Call before a shard is replaced or removed. All are looked at together, as a file may change shards."""
        if self._held is not None:
            return
        self._held, listed, gone = set(), set(self._listed), []
        for number in shard_numbers(self._folder):
            inside = list(_held_in(f"{self._folder}/{shard_name(number)}"))
            self._held.update(held.path for held in inside if held.path in listed)
            for held, problem in zip(inside, self._threads.map(_problem, inside), strict=True):
                if problem:
                    self.refuse_to_lose(held.path, problem)
                    gone.append(held)
        if gone:
            self._rescue(gone)

    def _rescue(self, gone: list[_Held]) -> None:
        path = f"{self._folder}/rescued-{time.time_ns()}.tar"
        with writing_part(path, OWNER) as file:
            for held in gone:
                _copy(held, file)
            file.write(bytes(2 * tarfile.BLOCKSIZE))
        say(
            f"warning: the pack held the last copy of {count(len(gone), 'file')} that it no longer lists, such as "
            f"{os.fsdecode(gone[0].path)}; see {path}, and remove that if you do not need it"
        )
