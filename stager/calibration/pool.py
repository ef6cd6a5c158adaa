"""The files that are read: the same names on both tiers, in folders that go away afterwards."""

import contextlib
import os
import re
import time
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

from stager.calibration.interrupts import signals_held
from stager.planning.features import PAGE
from stager.store.folders import make_marked, remove_marked
from stager.util.errors import StagerError

MARKER_SIZE = PAGE
_FOLDER = re.compile(r"stager-calibrate-(\d+)-[0-9a-f]+")
_SMALL_FILE = 128 << 10
_GRACE_SECONDS = 3600


class File(NamedTuple):
    """No two readers share a file, or one would fill the cache for the other."""

    copy: int
    size: int
    reader: int

    @property
    def name(self) -> str:
        return f"files/{self.reader}/{self.size}-{self.copy}"


def files_for(sizes: Iterable[int], readers: int, copies: int) -> set[File]:
    """Small files come in several copies, so that a reader does not open one name over and over."""
    return {
        File(copy, size, reader)
        for size in {*sizes, MARKER_SIZE}
        for copy in range(copies if size <= _SMALL_FILE else 1)
        for reader in range(readers)
    }


def space_of(files: Iterable[File]) -> int:
    return sum(-(-file.size // PAGE) * PAGE for file in files)


class Pool:
    def __init__(self, files: Iterable[File]) -> None:
        self.files = sorted(files)
        self.names: dict[tuple[int, int], list[str]] = defaultdict(list)
        for file in self.files:
            self.names[file.size, file.reader].append(file.name)

    def sizes(self, readers: int) -> list[int]:
        """The sizes of which each of the first `readers` readers has a file."""
        sizes = sorted({file.size for file in self.files})
        return [size for size in sizes if all((size, reader) in self.names for reader in range(readers))]


@contextlib.contextmanager
def work_folder(parent: str, seconds: float, threads: int) -> Iterator[str]:
    """Its name tells a later calibration when it may remove what a killed one left."""
    with contextlib.suppress(PermissionError):
        for name in os.listdir(parent):
            if (match := _FOLDER.fullmatch(name)) and int(match[1]) < time.time():
                remove_marked(os.path.join(parent, name))
    expiry = int(time.time() + seconds + _GRACE_SECONDS)
    folder = os.path.join(parent, f"stager-calibrate-{expiry}-{os.urandom(4).hex()}")
    make_marked(folder)
    try:
        yield folder
    finally:
        with signals_held():
            empty(f"{folder}/files", threads)
            remove_marked(folder)


def empty(folder: str, threads: int) -> None:
    """A thread for each sub-folder: an unlink waits for the server, which serialises those in one folder."""

    def remove_files(branch: tuple[str, list[str], list[str]]) -> None:
        for name in branch[2]:
            with contextlib.suppress(OSError):
                os.unlink(os.path.join(branch[0], name))

    with ThreadPoolExecutor(threads) as executor:
        executor.map(remove_files, os.walk(folder))


def write_files(folder: str, files: Sequence[File], threads: int, deadline: float) -> list[File]:
    """Gives those that were written in time. The most needed come first: one copy of each size, the small first."""
    noise = memoryview(os.urandom(2 << 20))

    def write(file: File) -> bool:
        path = os.path.join(folder, file.name)
        if time.monotonic() > deadline:
            return False
        try:
            with open(path, "wb") as stream:
                for offset in range(0, file.size, 1 << 20):
                    if time.monotonic() > deadline:
                        return False
                    start = hash((file, offset)) % (1 << 20)  # distinct blocks defeat deduplication
                    stream.write(noise[start : start + min(file.size - offset, 1 << 20)])
                stream.flush()
                os.fsync(stream.fileno())  # dirty pages cannot be dropped from the cache
        except OSError as error:
            raise StagerError(f"{os.path.dirname(folder)}: cannot write the test files: {error.strerror}") from None
        return True

    for reader in {file.reader for file in files}:
        os.makedirs(f"{folder}/files/{reader}", exist_ok=True)
    with ThreadPoolExecutor(threads) as executor:
        try:
            return [file for file, written in zip(files, executor.map(write, files), strict=True) if written]
        finally:
            deadline = 0  # after an error or an interrupt the threads stop at once
