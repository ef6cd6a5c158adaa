"""The drain of a job with one node, whose tree is on that node's disk."""

import contextlib
import os
import shutil
import stat
import time

from stager.transfer.outputs.copying import Carrier
from stager.transfer.outputs.folder import OutputFolder
from stager.transfer.outputs.mirror import Mirror
from stager.transfer.outputs.snapshot import Item, Snapshot, scan, steady_scan, wait_for_tick
from stager.transfer.outputs.tree import SMALL
from stager.transfer.outputs.writers import Writers

_QUIET_SECONDS, LONGEST_DELAY_SECONDS = 0.3, 10
_LOG_SECONDS = 5
_SHORT_OF_SPACE = 0.5


class Drain:
    def __init__(self, folder: OutputFolder, carrier: Carrier, late: bool = False) -> None:
        self._folder, self._tree, self._carrier = folder, folder.tree, carrier
        self._journal = folder.tree.journal
        self._journal.catch_up()
        self._mirror, self._writers = Mirror(folder.tree, carrier, late), Writers(folder.path, folder.survived_reboot)
        self.remarks = self._mirror.remarks
        self._passed_at = 0.0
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
        return self._writers.is_unfinished(item) and self._writers.is_log(name, item)

    def run_pass(self, *, last: bool = False) -> bool:
        """True if all that was closed when it began has arrived. After the `last`, nothing is left."""
        self._pending_since, self._passed_at = None, time.monotonic()
        items, steady = steady_scan(self._tree.files)
        wait_for_tick(items)
        self._writers.look()
        changed, rebooted = self._mirror.changed(items), self._folder.survived_reboot
        logs = {name for name, item in changed.items() if self._is_open_log(name, item)}
        cut = {name for name, item in changed.items() if self._writers.is_unfinished(item)} - logs
        if not last:
            for name in cut | {name for name in logs if self._append(name, changed[name])}:
                del changed[name]
        arrived = self._mirror.publish(changed, cut, logs)
        if arrived and steady and not rebooted:
            self._mirror.follow_deletions(items)
        self._mirror.finish_folders(items, last)
        return arrived and steady

    def _append(self, name: str, item: Item) -> bool:
        """An open log gets only its new end. It is copied whole once it is closed."""
        known = self._journal.known.get(name)
        if not known or known.inode != item.inode or not 0 < known.size <= item.size:
            return False
        if not self._mirror.is_intact(name, known):
            return False
        with contextlib.suppress(FileNotFoundError), open(f"{self._tree.files}/{name}", "rb") as file:
            self._journal.expect([(name, time.time_ns() + 60 * 10**9)])  # the server's clock will stamp it
            with open(self._mirror.there(name), "r+b") as copy:
                file.seek(copy.seek(known.size))
                self._carrier.transfer(file, copy, item.size - known.size)
            os.utime(self._mirror.there(name), ns=(item.mtime_ns, item.mtime_ns))
            self._journal.note({name: item._replace(ctime_ns=0)})
            self._mirror.checksums.pop(item.inode, None)
            return True
        return False

    def give_up_space(self) -> None:
        """While the disk is short, stubs take the place of large files that have been drained."""
        usage = shutil.disk_usage(self._folder.path)
        if usage.free >= usage.total * _SHORT_OF_SPACE:
            return
        files, times = {}, {}
        for name, item in self._journal.known.items():
            with contextlib.suppress(FileNotFoundError, NotADirectoryError):
                if item.is_file and item.size > SMALL:
                    status = os.lstat(here := f"{self._tree.files}/{name}")
                    if Item.of(status) == item and status.st_nlink == 1 and self._mirror.is_intact(name, item):
                        times[os.path.dirname(here)] = os.stat(os.path.dirname(here)).st_mtime_ns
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

    def close(self) -> bool:
        """After the last pass. False if the hidden folder must stay."""
        return self._tree.remove()
