"""Which local files are still being written, and swapping finished ones for stubs behind the writers' backs."""

import contextlib
import ctypes
import glob
import mmap
import os
import re
import stat
import time
from collections.abc import Iterator, Mapping
from pathlib import Path

from stager.store.bindings import PID_BITS, WriterTable
from stager.store.index import library
from stager.transfer.outputs.snapshot import Item

_LONGEST_OPEN_SECONDS = 0.5
_INHERITED = "files-inherited-"
_RESERVE_BYTES = 2**17  # a stub takes a block, which a full disk would not have


def _exchange(one: str, other: str) -> bool:
    """Unlike a rename, it makes no name that the job has just removed, and it can be undone."""
    return bool(library().exchange_names(os.fsencode(one), os.fsencode(other)))


def _exchange_in_steps(one: str, other: str) -> bool:
    """For file systems that cannot do it in one, such as ZFS before 2.2."""
    os.link(other, held := f"{one}0{time.time_ns()}")
    os.rename(one, other)
    os.rename(held, one)
    return True


class Writers:
    """The kernel tells of living processes, and the preload library's table also of killed ones."""

    def __init__(self, folder: str, rebooted: bool = False) -> None:
        self._folder, self._rebooted = folder, rebooted
        with open(f"{folder}/writers", "r+b") as file:
            self._table = WriterTable.from_buffer(mmap.mmap(file.fileno(), ctypes.sizeof(WriterTable)))
        self._stuck_opens = 0  # of processes that were killed in one
        self.open: set[int] = set()
        self._unseen: set[int] = set()  # open in a way that the preload library does not follow
        self._appending: set[int] = set()

    @staticmethod
    def create(folder: str) -> None:
        with open(f"{folder}/writers", "xb") as file:
            file.write(bytes(ctypes.sizeof(WriterTable)))
        Path(folder, "reserve").write_bytes(bytes(_RESERVE_BYTES))

    def look(self) -> None:
        self.open, self._unseen, self._appending = set(), set(), set()
        with self._holding_opens():  # one that truncates comes before its entry in the table
            pass
        for process in glob.glob("/proc/[0-9]*"):
            with contextlib.suppress(OSError):  # it has ended, or is another user's
                self._add_process(process)

    def _add_process(self, process: str) -> None:
        prefix, held = f"{self._folder}/files", set()  # which also begins the name of a file that is being swapped
        for name in os.listdir(f"{process}/fd"):
            with contextlib.suppress(OSError):
                link = f"{process}/fd/{name}"
                if os.readlink(link).startswith(prefix) and os.lstat(link).st_mode & stat.S_IWUSR:
                    held.add(inode := os.stat(link).st_ino)
                    with open(f"{process}/fdinfo/{name}") as about:
                        if int(about.read().partition("flags:")[2].split()[0], 8) & os.O_APPEND:
                            self._appending.add(inode)
        maps = Path(process, "maps").read_bytes()
        if os.fsencode(f"{self._folder}/writers") not in maps:
            self._unseen |= held
        if os.fsencode(prefix) in maps:
            self._unseen.update(map(int, re.findall(rb" rw.s \S+ \S+ (\d+) +" + re.escape(os.fsencode(prefix)), maps)))
        self.open |= held | self._unseen

    def is_unfinished(self, item: Item) -> bool:
        slot: int = self._table.slots[item.inode % len(self._table.slots)]
        in_table = slot >> PID_BITS == item.inode % (1 << 64 - PID_BITS)
        # A data loader's workers hold, for as long as they live, whatever was being saved when they were forked.
        is_only_inherited = slot == item.mtime_ns and item.size > 0 and item.inode not in self._unseen
        # A reboot loses what the kernel had not written out, and a kill in an open may have emptied a file.
        may_be_cut = self._rebooted or (self._stuck_opens > 0 and not item.size)
        return item.is_file and (in_table or may_be_cut or (item.inode in self.open and not is_only_inherited))

    def is_log(self, name: str, item: Item) -> bool:
        """After a reboot, the destination may have more of it than the node."""
        return not self._rebooted and (item.inode in self._appending or bool(library().is_log_name(os.fsencode(name))))

    @contextlib.contextmanager
    def _holding_opens(self) -> Iterator[None]:
        self._table.swapping = 1
        try:
            deadline = time.monotonic() + _LONGEST_OPEN_SECONDS
            os.sched_yield()  # a system call orders the store above before the loads below
            while self._table.opening > self._stuck_opens and time.monotonic() < deadline:
                time.sleep(0.001)
            self._stuck_opens = self._table.opening
            yield
        finally:
            self._table.swapping = 0

    def swap_for_stubs(self, files: Mapping[str, tuple[Item, str]], may_vanish: bool = True) -> list[str]:
        """Takes paths, each with the state that was drained and its stub's target. Gives those that it swapped."""
        if not files:
            return []
        (reserve := Path(self._folder, "reserve")).unlink(missing_ok=True)
        try:
            return self._swap(files, may_vanish)
        finally:
            with contextlib.suppress(OSError):
                reserve.write_bytes(bytes(_RESERVE_BYTES))

    def _swap(self, files: Mapping[str, tuple[Item, str]], may_vanish: bool) -> list[str]:
        swapped = {}
        for number, (path, (item, target)) in enumerate(files.items()):
            with contextlib.suppress(OSError), self._holding_opens():  # it is gone, or the disk is full for now
                if Item.of(os.lstat(path)) == item and not self.is_unfinished(item):
                    with contextlib.suppress(FileNotFoundError):
                        os.unlink(spare := f"{self._folder}/files-swapped-{number}")
                    os.symlink(target, spare)
                    if _exchange(spare, path) or (not may_vanish and _exchange_in_steps(spare, path)):
                        swapped[path] = spare
                    else:
                        os.unlink(spare)
        if swapped:
            self.look()  # for a program that the library has not entered
        for path, spare in list(swapped.items()):
            now, (item, _) = Item.of(os.lstat(spare)), files[path]
            if now._replace(ctime_ns=item.ctime_ns) != item or self.is_unfinished(now):
                del swapped[path]
                if not _exchange(spare, path):
                    os.rename(spare, path)
                    continue
            elif now.inode in self.open:
                os.rename(spare, f"{self._folder}/{_INHERITED}{now.mtime_ns}_{os.path.basename(path)}")
                continue
            os.unlink(spare)
        return list(swapped)

    def inherited(self) -> Iterator[tuple[Path, str, int]]:
        """Swapped files that a forked child had open, and may yet write. Each has its name and time as of the swap."""
        for path in sorted(Path(self._folder).glob(f"{_INHERITED}*")):
            mtime_ns, name = path.name.removeprefix(_INHERITED).split("_", 1)
            yield path, name, int(mtime_ns)
