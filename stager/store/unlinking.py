"""Removing many copies at once, since the job's end waits for it."""

import contextlib
import os
import resource
from collections.abc import Sequence
from typing import NoReturn

from stager.util.processes import affordable_threads

_MANY_NAMES = 64
_MOST_HELD = 2**16
_FOLDER = os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW


def _branches(folder: str) -> list[str]:
    """Sub-folders at the first level that has enough of them to share out."""
    level = [folder]
    while len(level) < _MANY_NAMES:
        below = [entry.path for path in level for entry in os.scandir(path) if entry.is_dir(follow_symlinks=False)]
        if not below:
            break
        level = below
    return level


def _unlink_under(folder: int, allowance: int) -> int:
    """Keeps up to `allowance` of the files open, and gives what is left of that."""
    for entry in list(os.scandir(folder)):
        if entry.is_dir(follow_symlinks=False):
            allowance = _unlink_under(below := os.open(entry.name, _FOLDER, dir_fd=folder), allowance)
            os.close(below)
            os.rmdir(entry.name, dir_fd=folder)
            continue
        if allowance > 0:
            os.open(entry.name, os.O_PATH | os.O_NOFOLLOW, dir_fd=folder)
            allowance -= 1
        os.unlink(entry.name, dir_fd=folder)
    return allowance


def _be_worker(branches: Sequence[str], done: int) -> NoReturn:
    try:
        os.dup2(done, 0)
        os.closerange(1, os.sysconf("SC_OPEN_MAX"))  # no reader of the job's output may have to wait for this process
        limit = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
        resource.setrlimit(resource.RLIMIT_NOFILE, (limit, limit))
        allowance = min(limit // 2, _MOST_HELD)
        for branch in branches:
            allowance = _unlink_under(descriptor := os.open(branch, _FOLDER), allowance)
            os.close(descriptor)
    finally:
        os.close(0)
        os._exit(0)


def unlink_most(folder: str) -> None:
    """Leaves children, which are reaped once the caller exits.

    Most of a removal's time goes into freeing the bytes, which the kernel puts off while a file is open. The children
    hold the files until all names are gone, so it is done as they exit: behind the caller, and even if they are killed.
    """
    branches, (ended, done) = _branches(folder), os.pipe()
    workers = min(affordable_threads(min(len(os.sched_getaffinity(0)), 8)), len(branches))
    with contextlib.suppress(OSError):  # the caller removes what is left
        for number in range(workers):
            if not os.fork():
                _be_worker(branches[number::workers], done)
    os.close(done)
    os.read(ended, 1)
    os.close(ended)
