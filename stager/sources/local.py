"""Listing and measuring files on a file system where each request may take milliseconds."""

import os
import stat
import time
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple, TypeVar

import numpy as np
from numpy.typing import NDArray

from stager.util.limits import MAX_FILES, refuse_over
from stager.util.processes import affordable_threads

T = TypeVar("T")

_THREADS = 32
_ROUND = 16384
_SLOW_SECONDS = 50e-6  # below this, threads only fight over the interpreter's lock

STATUS = np.dtype([("mode", "u4"), ("size", "i8"), ("device", "u8"), ("inode", "u8")])


class Listing(NamedTuple):
    files: list[bytes]  # sorted
    unreadable: list[OSError]


def list_files(root: bytes) -> Listing:
    """Every regular file under `root`. Each folder is listed once, under a name with the fewest links.

    A link to a folder that holds the link, or holds `root`, would lead in a circle and is not followed.
    """
    listing = Listing([], [])
    real_root = os.path.realpath(root)
    level, seen = [(root, real_root)], {real_root}  # each folder's name, and its real path
    links: deque[tuple[bytes, bytes]] = deque()  # each link's name, and the real path of its folder
    with ThreadPoolExecutor(affordable_threads(_THREADS)) as pool:
        while level:
            scans, level = zip(level, pool.map(_scan, [name for name, _ in level]), strict=True), []
            for (_, real), scan in scans:
                if isinstance(scan, OSError):
                    listing.unreadable.append(scan)
                    continue
                files, folders, linked = scan
                listing.files.extend(files)
                refuse_over(os.fsdecode(root), len(listing.files), MAX_FILES, "files")
                links += ((link, real) for link in sorted(linked))
                for folder in folders:
                    if (place := os.path.join(real, os.path.basename(folder))) not in seen:
                        seen.add(place)
                        level.append((folder, place))
            if not level:
                while links:
                    link, holder = links.popleft()
                    target = os.path.realpath(link)
                    if target not in seen and not (_holds(target, holder) or _holds(target, real_root)):
                        seen.add(target)
                        level.append((link, target))
    listing.files.sort()
    return listing


def _holds(folder: bytes, path: bytes) -> bool:
    return path.startswith(os.path.join(folder, b""))


def _scan(folder: bytes) -> tuple[list[bytes], list[bytes], list[bytes]] | OSError:
    files, folders, links = [], [], []
    try:
        with os.scandir(folder) as scan:
            entries = list(scan)
    except OSError as error:
        return error
    for entry in entries:
        if entry.is_file(follow_symlinks=False):
            files.append(entry.path)
        elif entry.is_dir(follow_symlinks=False):
            folders.append(entry.path)
        elif os.path.isfile(entry.path):
            files.append(entry.path)
        elif os.path.isdir(entry.path):
            links.append(entry.path)
    return files, folders, links


def stat_files(paths: Sequence[bytes]) -> NDArray[np.void]:
    """One STATUS row a path; the mode is 0 where there is no answer."""
    rounds = [np.array(rows, STATUS) for rows in _in_rounds(_status, paths)]
    return np.concatenate(rounds) if rounds else np.empty(0, STATUS)


def _status(path: bytes) -> tuple[int, int, int, int]:
    try:
        found = os.stat(path)
    except OSError:
        return 0, 0, 0, 0
    return found.st_mode, found.st_size, found.st_dev, found.st_ino


def sizes_unchanged_since(paths: Sequence[bytes], moment: float) -> list[int]:
    """The size of each regular file that has not changed since then, and -1 for the others."""

    def size(path: bytes) -> int:
        try:
            found = os.stat(path)
        except OSError:
            return -1
        return found.st_size if stat.S_ISREG(found.st_mode) and found.st_size and found.st_ctime < moment else -1

    return [each for sizes in _in_rounds(size, paths) for each in sizes]


def is_regular(status: NDArray[np.void]) -> NDArray[np.bool_]:
    regular: NDArray[np.bool_] = status["mode"] & 0o170000 == stat.S_IFREG
    return regular


def are_links(paths: Sequence[bytes]) -> list[bool]:
    return [answer for answers in _in_rounds(os.path.islink, paths) for answer in answers]


def are_programs(paths: Sequence[bytes]) -> list[bool]:
    return [answer for answers in _in_rounds(_is_program, paths) for answer in answers]


def _is_program(path: bytes) -> bool:
    try:
        with open(path, "rb", buffering=0) as file:
            return file.read(4).startswith((b"\x7fELF", b"#!"))
    except OSError:
        return False


def _in_rounds(ask: Callable[[bytes], T], paths: Sequence[bytes]) -> Iterator[list[T]]:
    """Ask about each path in order: from one thread while answers come quickly, and from many when they do not."""
    with ThreadPoolExecutor(affordable_threads(_THREADS)) as pool:
        for start in range(0, len(paths), _ROUND):
            batch = paths[start : start + _ROUND]
            answers: list[T] = []
            slow_steps = 0
            while len(answers) < len(batch) and slow_steps < 2:
                began = time.perf_counter()
                answers += map(ask, batch[len(answers) : len(answers) + 16])
                slow_steps = slow_steps + 1 if time.perf_counter() - began > 16 * _SLOW_SECONDS else 0
            shares = [batch[first : first + 32] for first in range(len(answers), len(batch), 32)]
            for share in pool.map(lambda share: list(map(ask, share)), shares):
                answers += share
            yield answers
