"""The state of a folder at one moment."""

import errno
import os
import stat
import time
from typing import NamedTuple

TICK_SECONDS = 0.02  # in which a write may leave a file's times as they were
_VANISHED = (errno.ENOENT, errno.ENOTDIR, errno.EINVAL, errno.ESTALE)


class Item(NamedTuple):
    mode: int
    inode: int = 0
    size: int = 0
    mtime_ns: int = 0
    ctime_ns: int = 0
    target: str = ""  # of a symbolic link; or of a file, a name that it already has on shared storage

    @classmethod
    def of(cls, status: os.stat_result, target: str = "") -> "Item":
        return cls(status.st_mode, status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns, target)

    @property
    def is_folder(self) -> bool:
        return stat.S_ISDIR(self.mode)

    @property
    def is_file(self) -> bool:
        return stat.S_ISREG(self.mode)


Snapshot = dict[str, Item]  # by relative path, a folder before what it holds


def scan(root: str) -> tuple[Snapshot, bool]:
    """Also tells whether nothing vanished meanwhile. Sockets and FIFOs hold no data, and are left out."""
    items: Snapshot = {}
    folders, whole = [""], True
    while folders:
        try:
            with os.scandir(f"{root}/{(folder := folders.pop())}") as listing:
                entries = list(listing)
        except (FileNotFoundError, NotADirectoryError):
            if not folder:  # an empty snapshot would have the destination emptied
                raise
            whole = False
            continue
        for entry in entries:
            try:
                status = entry.stat(follow_symlinks=False)
                item = Item.of(status, os.readlink(entry) if stat.S_ISLNK(status.st_mode) else "")
            except OSError as error:
                if error.errno not in _VANISHED:
                    raise
                whole = False
                continue
            if item.is_folder or item.is_file or item.target:
                items[folder + entry.name] = item
            if item.is_folder:
                folders.append(f"{folder}{entry.name}/")
    return items, whole


def steady_scan(root: str) -> tuple[Snapshot, bool]:
    """A scan is not one moment: it may find an old checkpoint gone and miss the new one. It can be trusted for
    deletions only if it has every name of the scan before it, and nothing vanished under either."""
    items, whole = scan(root)
    for _ in range(5):
        time.sleep(TICK_SECONDS)
        earlier, was_whole, (items, whole) = items, whole, scan(root)
        if whole and was_whole and earlier.keys() <= items.keys():
            return items, True
    return items, False


def wait_for_tick(items: Snapshot) -> None:
    """After this, any further write changes an item."""
    newest = max((item.ctime_ns for item in items.values()), default=0) / 1e9
    time.sleep(min(max(newest + TICK_SECONDS - time.time(), 0), TICK_SECONDS))
