"""Bringing the destination to the state of one snapshot of the job's tree.

All that is new is copied under a hidden name, and renamed into place in the order in which it was made, a new folder in
one piece. Only after that is anything deleted. So a crash leaves whole files, and an old checkpoint goes only when all
that was written before its deletion is there.
"""

import contextlib
import itertools
import os
import stat
from collections.abc import Collection, Iterator
from concurrent.futures import Future
from dataclasses import dataclass, field

from stager.transfer.outputs.copying import Carrier, Superseded, set_attributes
from stager.transfer.outputs.snapshot import Item, Snapshot
from stager.transfer.outputs.tree import SMALL, Tree, remove_tree, thread_pool


@dataclass
class _Pass:
    changed: Snapshot
    cut: Collection[str]  # files whose writer was killed
    logs: Collection[str]  # files that are copied as far as they go
    drafts: dict[str, str] = field(default_factory=dict)
    checksums: dict[str, "Future[int]"] = field(default_factory=dict)


class Mirror:
    """With `late`, the job is dead, and what others have done at the destination since then stands."""

    def __init__(self, tree: Tree, carrier: Carrier, late: bool) -> None:
        self._tree, self._journal, self._carrier, self._late = tree, tree.journal, carrier, late
        self.checksums: dict[int, tuple[str, Item, int]] = {}  # by local inode: its name there, as what, and its CRC
        self.remarks: list[str] = []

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

    def publish(self, changed: Snapshot, cut: Collection[str] = (), logs: Collection[str] = ()) -> bool:
        """False if it stopped at a file that the job has changed again, since nothing newer may arrive before that."""
        if not changed:
            return True
        remove_tree(drafts := f"{self._tree.hidden}/drafts")
        os.makedirs(drafts, 0o700, exist_ok=True)
        work, unit_of = _Pass(changed, cut, logs), dict[str, str]()
        units: dict[str, list[str]] = {}  # what one rename brings: a new folder with all in it, or else one item
        for name, item in changed.items():
            parent, _, base = name.rpartition("/")
            unit_of[name] = unit_of.get(parent, name)
            units.setdefault(unit_of[name], []).append(name)
            base += ".interrupted" * (name in cut)
            work.drafts[name] = f"{work.drafts[parent]}/{base}" if parent in changed else f"{drafts}/{len(unit_of)}"
            if item.is_folder:
                os.mkdir(work.drafts[name])
        ordered = sorted(units.values(), key=lambda names: max(changed[name].ctime_ns for name in names))
        contents = [name for names in ordered for name in names if not changed[name].is_folder]
        self._carrier.bytes_due, self._carrier.bytes_done = sum(changed[name].size for name in contents), 0
        # A small file that is rewritten at every step must be caught soon after the snapshot.
        contents.sort(key=lambda name: -changed[name].ctime_ns if changed[name].size <= SMALL else 0)
        threads, firsts = thread_pool(), dict[tuple[int, str], str]()
        try:
            for name in contents:
                first = firsts.setdefault((changed[name].inode, changed[name].target), name)
                work.checksums[name] = threads.submit(self._draft, work, name, first)
            return all(self._put_batch(work, batch) for batch in _batches(ordered, changed))
        finally:
            threads.shutdown(cancel_futures=True)

    def _draft(self, work: _Pass, name: str, first: str) -> int:
        item, draft = work.changed[name], work.drafts[name]
        if first != name:  # a hard link
            checksum = work.checksums[first].result()
            os.link(work.drafts[first], draft, follow_symlinks=False)
            return checksum
        if self._tree.is_stub(item):
            try:
                os.link(item.target, draft)
            except FileNotFoundError:
                if item.target.startswith(self._tree.files):
                    raise Superseded from None
                raise
        elif item.target:
            os.symlink(self._tree.as_seen_there(item.target), draft)
            set_attributes(draft, item)
        else:
            old_name, old, checksum = self.checksums.get(item.inode, ("", Item(0, size=-1), 0))
            is_alike = (old.size, old.mtime_ns) == (item.size, item.mtime_ns) and self.is_intact(old_name, old)
            twin = (self.there(old_name), checksum) if is_alike else None
            return self._carrier.copy(f"{self._tree.files}/{name}", item, draft, name in work.logs, twin)
        return 0

    def is_intact(self, name: str, item: Item) -> bool:
        """Whether the destination still has this file as it was delivered. Some file systems keep whole seconds."""
        there = self._status_there(name)
        return bool(there and there.st_size == item.size and 0 <= item.mtime_ns - there.st_mtime_ns < 2 * 10**9)

    def _put_batch(self, work: _Pass, units: list[list[str]]) -> bool:
        whole = list(itertools.takewhile(lambda names: _is_drafted(work, names), units))
        self._require_links_drafted(work, whole)
        names = [name for names in whole for name in names]
        previous = {name: self._journal.known.get(name, Item(0)) for name in names}
        self._journal.expect((name, work.changed[name].mtime_ns) for name in names if name not in work.cut)
        self._disturb(names[0].rpartition("/")[0] for names in whole)
        for unit in whole:
            self._put(work, unit[0], unit, previous)
        # A folder gets its own time and mode last.
        arrived = {name: Item(item.mode) if (item := work.changed[name]).is_folder else item for name in names}
        self._journal.note({name: item for name, item in arrived.items() if name not in work.cut})
        for name, item in arrived.items():
            self._forget_checksum(name, previous[name])
            if name in work.cut:
                self.remarks.append(f"{self.there(name)}.interrupted has that name because it was not finished")
            elif item.is_file and not item.target:
                self.checksums[item.inode] = name, item, work.checksums[name].result()
            if previous[name].target not in ("", item.target) and name not in work.cut and self._tree.is_watched:
                self._tree.mark_released(previous[name])  # safetensors renames onto it without the C library
        return len(whole) == len(units)

    @staticmethod
    def _require_links_drafted(work: _Pass, units: list[list[str]]) -> None:
        """A later name of the same file is linked to this one's draft, which is about to be renamed."""
        inodes = {work.changed[name].inode for names in units for name in names}
        for name, checksum in work.checksums.items():
            if work.changed[name].inode in inodes:
                checksum.exception()

    def _forget_checksum(self, name: str, item: Item) -> None:
        if self.checksums.get(item.inode, ("",))[0] == name:
            del self.checksums[item.inode]

    def _disturb(self, folders: Iterator[str]) -> None:
        """Call before a change in these folders, whose times must then be set again."""
        known = {name: self._journal.known.get(name, Item(0)) for name in folders}
        self._journal.note({name: Item(item.mode) for name, item in known.items() if item.is_folder})

    def _is_foreign(self, there: os.stat_result, delivered: Item) -> bool:
        """Whether someone else has written the file since this job last had it."""
        with contextlib.suppress(OSError):  # the job writes through a stub itself
            if self._tree.is_stub(delivered):
                inode = delivered.inode if delivered.is_file else os.stat(delivered.target).st_ino
                return there.st_ino != inode
        return there.st_mtime_ns > delivered.mtime_ns

    def _put(self, work: _Pass, name: str, unit: list[str], previous: Snapshot) -> None:
        item, draft, spare = work.changed[name], work.drafts[name], f"{name}.recovered-{self._tree.identity[-6:]}"
        there = self._status_there(goal := name + ".interrupted" * (name in work.cut))
        if not there:
            os.makedirs(os.path.dirname(self.there(goal)), exist_ok=True)  # another may have removed it
        elif item.is_folder and stat.S_ISDIR(there.st_mode):
            children = (each for each in unit if each.rpartition("/")[0] == name)
            for child in sorted(children, key=lambda each: work.changed[each].ctime_ns):
                self._put(work, child, unit, previous)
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
        self.remarks.append(f"{self.there(name)} has that name because {why}")
        return name

    def delete(self, names: list[str]) -> None:
        """The deepest first, and of those the newest, which is what says that a checkpoint is complete."""
        known = self._journal.known
        names.sort(key=lambda name: (name.count("/"), known[name].mtime_ns), reverse=True)
        self._disturb(name.rpartition("/")[0] for name in names)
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

    def follow_deletions(self, items: Snapshot) -> list[str]:
        """Call only once all else in `items` has arrived. Gives what `Tree.release` does."""
        if self._tree.was_purged:
            if not any("purged" in remark for remark in self.remarks):
                self.remarks.append(f"{self._tree.home} was purged, so no deletion in it was followed")
            return []
        self.delete([name for name in self._journal.known if name not in items])
        return self._tree.release(items)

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


def _is_drafted(work: _Pass, names: list[str]) -> bool:
    try:
        for name in (name for name in names if name in work.checksums):
            work.checksums[name].result()
    except Superseded:
        return False
    return True


def _batches(units: list[list[str]], changed: Snapshot) -> Iterator[list[list[str]]]:
    """A new folder arrives as soon as it is copied. Other files wait for one another, since those that a job saves
    over their old versions belong together."""
    start = 0
    for end, names in enumerate(units, 1):
        if changed[names[0]].is_folder or end == len(units):
            yield units[start:end]
            start = end
