"""The drain of a job with one node, whose tree is on that node's disk."""

import contextlib
import os
import shutil
import stat
import time

from stager.transfer.outputs.copying import Carrier, Superseded, read_blocks
from stager.transfer.outputs.folder import OutputFolder
from stager.transfer.outputs.mirror import Mirror
from stager.transfer.outputs.snapshot import Item, Snapshot, scan, steady_scan, wait_for_tick
from stager.transfer.outputs.tree import SMALL
from stager.transfer.outputs.writers import Writers

_QUIET_SECONDS, LONGEST_DELAY_SECONDS = 0.3, 10
_LOG_SECONDS = 5
_SHORT_OF_SPACE, _NEARLY_FULL = 0.5, 0.05  # the part of the disk that is free
_BLOCK_BYTES, _COMPARED_BYTES = 2**12, 2**16


class Drain:
    def __init__(self, folder: OutputFolder, carrier: Carrier, late: bool = False) -> None:
        self._folder, self._tree, self._carrier = folder, folder.tree, carrier
        self._journal = folder.tree.journal
        self._journal.catch_up()
        self._mirror, self._writers = Mirror(folder.tree, carrier, late), Writers(folder.path, folder.survived_reboot)
        self._passed_at = 0.0
        self._shut_modes: dict[str, int] = {}
        self._pending_since: float | None = None

    def is_due(self) -> bool:
        """Waits for a pause in the job's writing, so that a checkpoint arrives whole and its saving is not slowed."""
        items, now, known = scan(self._tree.files)[0], time.monotonic(), self._journal.known
        if items == known:
            self._pending_since = None
            return False
        self._pending_since = self._pending_since or now
        if now - self._pending_since > LONGEST_DELAY_SECONDS:
            return True
        self._writers.look()
        changed = {name: item for name, item in items.items() if item != known.get(name)}
        others = [item for name, item in changed.items() if not self._is_open_log(name, item)]
        recent_ns = time.time_ns() - _QUIET_SECONDS * 1e9
        if any(self._writers.is_unfinished(item) or item.ctime_ns > recent_ns for item in others):
            return False
        return bool(others or known.keys() - items.keys() or now - self._passed_at > _LOG_SECONDS)

    def _is_open_log(self, name: str, item: Item) -> bool:
        """One that is opened anew at every step counts as open."""
        is_busy = name in self._mirror.rewritten and time.time() - item.ctime_ns / 1e9 < _LOG_SECONDS
        return item.is_file and (is_busy or self._writers.is_unfinished(item)) and self._writers.is_log(name, item)

    def run_pass(self, *, last: bool = False) -> bool:
        """True if all that was closed when it began has arrived. After the `last`, nothing is left."""
        self._passed_at = time.monotonic()
        if last:
            self._gather()
        items, steady = steady_scan(self._tree.files)
        wait_for_tick(items)
        self._writers.look()
        changed, rebooted = self._mirror.changed(items), self._folder.survived_reboot
        logs = {name for name, item in changed.items() if self._is_open_log(name, item)}
        cut = {name for name, item in changed.items() if self._writers.is_unfinished(item)} - logs
        if not last:
            for name in cut | {name for name in logs if self._append(name, changed[name])}:
                del changed[name]
        arrived = self._mirror.publish(changed, cut, logs, last)
        if arrived and steady and not rebooted and self._mirror.follow_deletions(items):
            self._tree.release(items)
        if last and arrived and steady:
            self._mirror.rescue_written_stubs(items)
        self._mirror.finish_folders(items, last)
        if arrived:
            self._pending_since = None
        return arrived and steady

    def _gather(self) -> None:
        """Brings within the drain's reach all that would go with the node's folder."""
        self._tree.restore_root()
        for name in self._folder.adopt_strays():
            self._mirror.warn(f"{self._mirror.there(name)} has that name because it lay beside $STAGER_OUTPUTS")
        self._shut_modes |= self._tree.open_up()

    def _append(self, name: str, item: Item) -> bool:
        """An open log gets only its new end. It is copied whole once it is closed."""
        known = self._journal.known.get(name)
        if not known or known.inode != item.inode or not 0 < known.size <= item.size:
            return False
        if not self._mirror.is_intact(name, known):
            return False
        here, there = f"{self._tree.files}/{name}", self._mirror.there(name)
        causes = FileNotFoundError, PermissionError, Superseded
        with contextlib.suppress(*causes), open(here, "rb") as file, open(there, "r+b") as copy:
            size = known.size - file.seek(copy.seek(max(known.size - _COMPARED_BYTES, 0)))
            if file.read(size) != copy.read(size):  # it was begun anew
                return False
            self._journal.expect([(name, time.time_ns() + 60 * 10**9)])  # the server's clock will stamp it
            self._carrier.transfer(read_blocks(file.fileno(), item, known.size, is_log=True), copy)
            copy.close()
            os.utime(there, ns=(item.mtime_ns, item.mtime_ns))
            self._journal.note({name: item._replace(ctime_ns=0)})
            self._mirror.checksums.pop(item.inode, None)
            return True
        return False

    def give_up_space(self) -> None:
        """While the disk is short, stubs take the place of drained files: of large ones, and at last of all."""
        usage = shutil.disk_usage(self._folder.path)
        if usage.free >= usage.total * _SHORT_OF_SPACE:
            return
        files, times, smallest = {}, {}, SMALL if usage.free >= usage.total * _NEARLY_FULL else _BLOCK_BYTES
        for name, item in self._journal.known.items():
            with contextlib.suppress(FileNotFoundError, NotADirectoryError, PermissionError):
                if item.is_file and item.size > smallest and self._can_give_way(name, item):
                    folder = os.path.dirname(here := f"{self._tree.files}/{name}")
                    times[folder] = os.stat(folder).st_mtime_ns
                    files[here] = item, self._tree.keep(name)
        stubs: Snapshot = {}
        for here in self._writers.swap_for_stubs(files):
            item, kept = files.pop(here)
            self._mirror.checksums.pop(item.inode, None)
            stubs[here.removeprefix(f"{self._tree.files}/")] = Item(stat.S_IFLNK, mtime_ns=item.mtime_ns, target=kept)
        self._journal.note(stubs)
        for _, kept in files.values():
            os.unlink(kept)
        for folder, mtime_ns in times.items():
            with contextlib.suppress(FileNotFoundError):
                os.utime(folder, ns=(mtime_ns, mtime_ns))

    def _can_give_way(self, name: str, item: Item) -> bool:
        status = os.lstat(here := f"{self._tree.files}/{name}")
        is_free = (
            status.st_nlink == 1 and item.inode not in self._writers.open and os.access(os.path.dirname(here), os.W_OK)
        )
        return is_free and Item.of(status) == item and self._mirror.is_intact(name, item)

    def close(self) -> bool:
        """After the last pass. False if the hidden folder must stay."""
        for name, mode in reversed(self._shut_modes.items()):
            with contextlib.suppress(OSError):
                os.chmod(self._mirror.there(name), mode)
        return self._tree.remove()
