"""Bringing the destination to the state of one snapshot of the job's tree.

All that is new is copied under a hidden name, and renamed into place in the order in which it was made, a new folder in
one piece. Only after that is anything deleted. So a crash leaves whole files, and an old checkpoint goes only when all
that was written before its deletion is there.
"""

import contextlib
import itertools
import os
import stat
import time
from collections.abc import Collection, Iterable
from pathlib import Path

from stager.transfer.outputs.copying import MOST_RESTLESS_BYTES, Carrier, Rewritten, Superseded, set_attributes
from stager.transfer.outputs.drafts import Drafts, Unit
from stager.transfer.outputs.snapshot import Item, Snapshot
from stager.transfer.outputs.tree import SMALL, Tree, thread_pool
from stager.util.errors import say

_STALL_SECONDS = 60


def _matches(there: os.stat_result, item: Item) -> bool:
    """Some file systems keep whole seconds."""
    return there.st_size == item.size and 0 <= item.mtime_ns - there.st_mtime_ns < 2 * 10**9


class Mirror:
    """With `late`, the job is dead, and what others have done at the destination since then stands."""

    def __init__(self, tree: Tree, carrier: Carrier, late: bool) -> None:
        self._tree, self._journal, self._carrier, self._late = tree, tree.journal, carrier, late
        self.checksums: dict[int, tuple[str, Item, int]] = {}  # by local inode: its name there, as what, and its CRC
        self._warned: set[str] = set()
        self.rewritten: set[str] = set()  # files that have changed under their copying
        self._stalled_since: float | None = None

    def warn(self, message: str) -> None:
        if message not in self._warned:
            self._warned.add(message)
            say(f"warning: {message}")

    def there(self, name: str) -> str:
        return f"{self._tree.destination}/{name}"

    def _status_there(self, name: str) -> os.stat_result | None:
        try:
            return os.lstat(self.there(name))
        except (FileNotFoundError, NotADirectoryError):
            return None

    def changed(self, items: Snapshot) -> Snapshot:
        """A folder changes only by appearing. Its time and mode follow at the end of a pass."""
        known, nothing = self._journal.known, Item(0)
        return {
            name: item
            for name, item in items.items()
            if (not known.get(name, nothing).is_folder if item.is_folder else item != known.get(name))
        }

    def publish(
        self, changed: Snapshot, cut: Collection[str] = (), logs: Collection[str] = (), last: bool = False
    ) -> bool:
        """False if it stopped at a file that the job has changed again, since nothing newer may arrive before that."""
        if not changed:
            return True
        work = Drafts(f"{self._tree.hidden}/drafts", changed, cut, logs)
        self._carrier.bytes_due, self._carrier.bytes_done = sum(changed[name].size for name in work.contents), 0

        def urgency(name: str) -> int:  # a file that is rewritten at every step must be caught soon after the snapshot
            item = changed[name]
            return item.ctime_ns if item.size <= SMALL or self._is_restless(name, item) else 0

        threads = thread_pool()
        try:
            for name in sorted(work.contents, key=urgency, reverse=True):
                work.hard_links(name).append(name)
                work.checksums[name] = threads.submit(self._draft_unless_restless, work, name, last)
            arrived = all(self._put_batch(work, batch) for batch in work.batches())
        finally:
            threads.shutdown(cancel_futures=True)
        self._stalled_since = None if arrived else self._stalled_since or time.monotonic()
        if self._stalled_since and time.monotonic() - self._stalled_since >= _STALL_SECONDS:
            self.warn(f"the job replaces files faster than they drain, so {self._tree.destination} falls behind")
        return arrived

    def _is_restless(self, name: str, item: Item) -> bool:
        return name in self.rewritten and item.size <= MOST_RESTLESS_BYTES

    def _draft_unless_restless(self, work: Drafts, name: str, last: bool) -> int | None:
        """A small file that keeps changing counts as open, or it would hold back everything for as long as it does."""
        try:
            return self._draft(work, name)
        except Rewritten:
            if self._is_restless(name, work.items[name]) and not last:
                Path(work.paths[name]).unlink(missing_ok=True)
                return None
            self.rewritten.add(name)
            raise

    def _draft(self, work: Drafts, name: str) -> int | None:
        item, draft = work.items[name], work.paths[name]
        if (first := work.hard_links(name)[0]) != name:
            if not work.is_left_out(first):
                os.link(work.paths[first], draft, follow_symlinks=False)
            return work.checksums[first].result()
        if self._tree.is_stub(item):
            try:
                os.link(item.target, draft)
            except FileNotFoundError:
                if item.target.startswith(self._tree.files):
                    raise Superseded from None
                raise
            if item.target.startswith(self._tree.files) and os.lstat(draft).st_ino != item.inode:
                os.unlink(draft)  # the job has given the name to another file, which may be an unfinished one's stub
                raise Superseded
        elif item.target:
            os.symlink(self._tree.as_seen_there(item.target), draft)
            set_attributes(draft, item)
        else:
            old_name, old, checksum = self.checksums.get(item.inode, ("", Item(0, size=-1), 0))
            is_alike = (old.size, old.mtime_ns) == (item.size, item.mtime_ns) and self.is_intact(old_name, old)
            twin = (self.there(old_name), checksum) if is_alike else None
            path, at_once = f"{self._tree.files}/{name}", item.size <= SMALL or self._is_restless(name, item)
            return self._carrier.copy(path, item, draft, is_log=name in work.logs, at_once=at_once, twin=twin)
        return 0

    def is_intact(self, name: str, item: Item) -> bool:
        """Whether the destination still has this file as it was delivered."""
        there = self._status_there(name)
        return bool(there and _matches(there, item))

    def _put_batch(self, work: Drafts, batch: list[Unit]) -> bool:
        whole = work.await_whole(batch)
        items = {name: work.items[name] for unit in whole for name in unit if not work.is_left_out(name)}
        previous = {name: self._journal.known.get(name, Item(0)) for name in items}
        arriving = {name: item for name, item in items.items() if name not in work.cut}
        self._journal.expect((name, item.mtime_ns) for name, item in arriving.items())
        self._disturb(os.path.dirname(unit[0]) for unit in whole)
        for unit in whole:
            self._put(work, unit[0], previous)
        # A folder gets its own time and mode last.
        self._journal.note({name: Item(item.mode) if item.is_folder else item for name, item in arriving.items()})
        for name, item in arriving.items():
            self._forget_checksum(name, previous[name])
            if item.is_file and not item.target:
                self.checksums[item.inode] = name, item, work.checksums[name].result() or 0
            if previous[name].target not in ("", item.target) and self._tree.is_watched:
                self._tree.mark_released(previous[name])  # safetensors renames onto it without the C library
        for name in items.keys() - arriving.keys():
            self.warn(f"{self.there(work.goal(name))} has that name because it was not finished")
        return len(whole) == len(batch)

    def _forget_checksum(self, name: str, item: Item) -> None:
        if self.checksums.get(item.inode, ("",))[0] == name:
            del self.checksums[item.inode]

    def _disturb(self, folders: Iterable[str]) -> None:
        """Call before a change in these folders, whose times and modes must then be set again."""
        known = {name: item for name in folders if (item := self._journal.known.get(name, Item(0))).is_folder}
        self._journal.note({name: Item(item.mode) for name, item in known.items()})
        for name, item in known.items():
            if ~item.mode & 0o700:
                with contextlib.suppress(OSError):  # the change itself will fail, and say why
                    os.chmod(self.there(name), stat.S_IMODE(item.mode) | 0o700)

    def _is_foreign(self, there: os.stat_result, delivered: Item) -> bool:
        """Whether someone else has written the file since this job last had it."""
        with contextlib.suppress(OSError):  # the job writes through a stub itself
            if self._tree.is_stub(delivered):
                inode = delivered.inode if delivered.is_file else os.stat(delivered.target).st_ino
                return there.st_ino != inode
        return not _matches(there, delivered) if delivered.is_file else there.st_mtime_ns > delivered.mtime_ns

    def _put(self, work: Drafts, name: str, previous: Snapshot) -> None:
        if work.is_left_out(name):
            return
        item, draft, spare = work.items[name], work.paths[name], self._tree.spare_name(name)
        there = self._status_there(goal := work.goal(name))
        if not there:
            os.makedirs(os.path.dirname(self.there(goal)), exist_ok=True)  # another may have removed it
        elif item.is_folder and stat.S_ISDIR(there.st_mode):
            for child in sorted(work.children[name], key=lambda each: work.items[each].ctime_ns):
                self._put(work, child, previous)
            return
        elif os.path.samestat(there, os.lstat(draft)):
            return
        elif stat.S_ISDIR(there.st_mode):
            self.delete([each for each in self._journal.known if each.startswith(f"{name}/")])
            try:
                os.rmdir(self.there(goal))
            except OSError:
                goal = self._set_aside(spare, "the destination has a folder of another's files there")
        elif name not in work.cut and self._is_foreign(there, previous[name]):
            if self._late and there.st_mtime_ns > item.mtime_ns:
                goal = self._set_aside(spare, "the destination has newer work")
            else:
                os.replace(self.there(name), self.there(self._set_aside(spare, "another wrote it while this job ran")))
        elif item.is_folder:
            os.unlink(self.there(goal))
        elif item.is_file:
            with contextlib.suppress(PermissionError):  # a file that is written over keeps its group
                os.chown(draft, -1, there.st_gid)
        os.rename(draft, self.there(goal))

    def _set_aside(self, name: str, why: str) -> str:
        while os.path.lexists(self.there(name)):
            name += "+"
        self.warn(f"{self.there(name)} has that name because {why}")
        return name

    def delete(self, names: list[str]) -> None:
        """The deepest first, and of those the newest, which is what says that a checkpoint is complete."""
        known = self._journal.known
        names.sort(key=lambda name: (name.count("/"), known[name].mtime_ns), reverse=True)
        self._disturb(map(os.path.dirname, names))
        with thread_pool() as threads:
            for _, level in itertools.groupby(names, lambda name: name.count("/")):
                list(threads.map(self._delete_one, level))
        self._journal.note(dict.fromkeys(names))

    def _delete_one(self, name: str) -> None:
        there, delivered = self._status_there(name), self._journal.known[name]
        if there and stat.S_ISDIR(there.st_mode):
            with contextlib.suppress(OSError):  # it holds another's files
                os.rmdir(self.there(name))
        elif there and not self._is_foreign(there, delivered):
            os.unlink(self.there(name))
        self._forget_checksum(name, delivered)

    def follow_deletions(self, items: Snapshot) -> bool:
        """Call only once all else in `items` has arrived. False if what is missing from them proves nothing."""
        if self._tree.was_purged:
            self.warn(f"{self._tree.home} was purged or removed, so no deletion in it was followed")
            return False
        self.delete([name for name in self._journal.known if name not in items])
        return True

    def rescue_written_stubs(self, items: Snapshot) -> None:
        """What the job wrote through a stub has only its hidden name, if another has replaced or removed the file."""

        def rescue(name: str) -> None:
            with contextlib.suppress(FileNotFoundError):
                kept = os.stat(items[name].target)
                if kept.st_nlink == 1 and kept.st_mtime_ns > items[name].mtime_ns:
                    goal = self.there(self._set_aside(self._tree.spare_name(name), "another replaced or removed it"))
                    os.makedirs(os.path.dirname(goal), exist_ok=True)
                    os.link(items[name].target, goal)

        with thread_pool() as threads:
            list(threads.map(rescue, (name for name, item in items.items() if self._tree.is_stub(item))))

    def finish_folders(self, items: Snapshot, last: bool) -> None:
        """Until the end they stay writable, for what is still to come."""
        done = {}
        for name, item in reversed(items.items()):
            known = self._journal.known.get(name, Item(0))
            if item.is_folder and known.is_folder and (known != item or (last and ~item.mode & 0o700)):
                with contextlib.suppress(FileNotFoundError, NotADirectoryError, PermissionError):  # it may be another's
                    set_attributes(self.there(name), item if last else item._replace(mode=item.mode | 0o700))
                done[name] = item
        self._journal.note(done)
