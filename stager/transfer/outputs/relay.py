"""One node's drain in a job with several.

The nodes share one tree, in the hidden folder at the destination, so each sees every name at once. A new file there is
a stub that leads to its writer's disk. That node copies the file to the hidden folder once it is closed, and lists it
in `done`; every node then links the stub's target to that copy. The destination gets hard links, in one order for all.
"""

import contextlib
import os
import re
import shutil
import time
from pathlib import Path

from stager.transfer.outputs import members
from stager.transfer.outputs.copying import MOST_RESTLESS_BYTES, Carrier, Superseded
from stager.transfer.outputs.drain import LONGEST_DELAY_SECONDS
from stager.transfer.outputs.folder import OutputFolder
from stager.transfer.outputs.mirror import Mirror
from stager.transfer.outputs.snapshot import Item, Snapshot, scan, steady_scan, wait_for_tick
from stager.transfer.outputs.tree import Tree, thread_pool
from stager.transfer.outputs.writers import Writers

_PATIENCE_SECONDS, _LATE_PATIENCE_SECONDS = 60, 5
_CUT = ".interrupted"
_NODES_NAME = "kept-([0-9a-f]+)-[0-9-]+"
_NODES_FILE = re.compile(rf"\.undrained/files/({_NODES_NAME})$")


def furnish_shared(tree: Tree, scratch: str) -> None:
    items = tree.furnish()
    os.mkdir(f"{tree.hidden}/done")
    os.symlink(scratch, f"{tree.hidden}/scratch")
    tree.journal.begin(_as_files(tree, items, set())[0])
    os.mkdir(f"{tree.hidden}/members")


def join(folder: OutputFolder) -> None:
    os.mkdir(f"{folder.path}/files", 0o700)
    shutil.copystat(folder.tree.files, f"{folder.path}/files")
    os.symlink(tag := os.urandom(4).hex(), f"{folder.path}/node")
    members.Member.join(folder.tree, tag)
    os.symlink(folder.tree.hidden, f"{folder.path}/tree")


def _owners(items: Snapshot, done: set[str]) -> set[str]:
    """The nodes that have not drained a file that is in the tree."""
    matches = (_NODES_FILE.search(item.target) for item in items.values())
    return {match[2] for match in matches if match and match[1] not in done and match[1] + _CUT not in done}


def _as_files(tree: Tree, items: Snapshot, done: set[str]) -> tuple[Snapshot, set[str]]:
    """Puts each file in the place of its stub, and leaves out those that are open. Also gives those that were cut."""
    files, cut = {}, set()
    for name, item in items.items():
        if item.is_file:  # written straight into the tree. A hard link changes its ctime.
            item = item._replace(ctime_ns=item.mtime_ns, target=f"{tree.files}/{name}")
        elif (match := _NODES_FILE.search(item.target)) or tree.is_stub(item):
            if match and match[1] + _CUT in done:
                cut.add(name)
            elif match and match[1] not in done:
                continue
            status = os.stat(kept := f"{tree.hidden}/{os.path.basename(item.target)}")
            item = Item.of(status, kept)._replace(ctime_ns=max(item.ctime_ns, status.st_mtime_ns))
        files[name] = item
    return files, cut


class Relay:
    def __init__(self, folder: OutputFolder, carrier: Carrier, late: bool = False) -> None:
        self._folder, self._tree, self._carrier = folder, folder.tree, carrier
        self._files, self._writers = f"{folder.path}/files", Writers(folder.path, folder.survived_reboot)
        self._mirror = Mirror(folder.tree, carrier, late)
        patience = _LATE_PATIENCE_SECONDS if late else _PATIENCE_SECONDS
        self._member = members.Member(folder.tree, os.readlink(f"{folder.path}/node"), patience)
        self._linked: set[str] = set()
        self._rewritten: set[str] = set()  # under the last attempt to move them
        self._seen = self._published = (Snapshot(), set[str]())
        self._next_look, self._published_at = 0.0, time.monotonic()
        self._has_late_writes = False  # which change no name, so the node that watches the tree misses them
        # A drain that was killed may have swapped files for links, and not listed them.
        own = Path(self._files).glob(f"kept-{self._member.tag}-*")
        self._unlisted = {path.name for path in own if path.is_symlink() and path.exists()}

    def _done(self) -> set[str]:
        """Also lets this node reach what the others have drained."""
        done = set(os.listdir(f"{self._tree.hidden}/done"))
        for name in (name.removesuffix(_CUT) for name in done - self._linked):
            with contextlib.suppress(FileExistsError):
                os.symlink(f"{self._tree.hidden}/{name}", f"{self._files}/{name}")
        for name in (name.removesuffix(_CUT) for name in self._linked - done):
            if os.path.islink(f"{self._files}/{name}"):
                os.unlink(f"{self._files}/{name}")
        self._linked = done
        return done

    def _carry(self, last: bool = False) -> bool:
        """Moves this node's closed files to the hidden folder. True if that left none."""
        self._carry_late_writes()
        files = {name: item for name, item in scan(self._files)[0].items() if item.is_file}
        cut = set()
        if files:
            wait_for_tick(files)
            self._writers.look()
            cut = {name for name, item in files.items() if self._writers.is_unfinished(item)}
        files = {name: item for name, item in files.items() if last or name not in cut}
        self._carrier.bytes_due, self._carrier.bytes_done = sum(item.size for item in files.values()), 0

        def copy(name: str) -> bool:
            if name + _CUT in self._linked:
                return True
            Path(kept := f"{self._tree.hidden}/{name}").unlink(missing_ok=True)
            with contextlib.suppress(Superseded):
                self._carrier.copy(f"{self._files}/{name}", files[name], kept, is_log=name in cut)
                return True
            return False

        with thread_pool() as threads:
            copied = [name for name, is_whole in zip(files, threads.map(copy, files), strict=True) if is_whole]
            closed = {f"{self._files}/{name}": (files[name], f"{self._tree.hidden}/{name}") for name in copied}
            moved = list(map(os.path.basename, self._writers.swap_for_stubs(closed, may_vanish=False)))
            self._unlisted.update(moved, (name + _CUT for name in copied if name in cut))
            list(threads.map(lambda name: Path(self._tree.hidden, "done", name).touch(), self._unlisted))
            self._unlisted.clear()
        left = files.keys() - moved - (cut & set(copied))
        before = set() if last else self._rewritten
        self._rewritten = {
            name for name in left if os.lstat(f"{self._files}/{name}").st_mtime_ns != files[name].mtime_ns
        }
        # A small file that keeps changing counts as open, or it would hold back everything for as long as it does.
        if all_moved := all(
            name in before & self._rewritten and files[name].size <= MOST_RESTLESS_BYTES for name in left
        ):
            self._member.report(passes=1)
        return all_moved

    def _carry_late_writes(self) -> None:
        """A forked child may write to a file only after its parent has closed it, and it has been drained."""
        if inherited := list(self._writers.inherited()):
            self._writers.look()
        for path, name, mtime_ns in inherited:
            item, kept = Item.of(path.lstat()), f"{self._tree.hidden}/{name}"
            if item.inode in self._writers.open:
                continue
            if item.mtime_ns != mtime_ns and os.path.exists(kept):
                Path(draft := f"{kept}.draft").unlink(missing_ok=True)
                self._carrier.copy(str(path), item, draft)
                os.rename(draft, kept)
                self._has_late_writes = True
            path.unlink()

    def is_due(self) -> bool:
        """One node watches the tree, and publishes it when it has been still since the look before."""
        self._carry()
        if (started := time.monotonic()) < self._next_look:
            return False
        done, earlier = self._done(), self._seen
        if is_first := self._member.is_first():
            self._seen = scan(self._tree.files)[0], done
        self._next_look = time.monotonic() + max(20 * (time.monotonic() - started), 1)
        is_still = earlier[0].keys() == self._seen[0].keys() and not _owners(*self._seen)
        is_late = started - self._published_at > LONGEST_DELAY_SECONDS
        if self._seen == self._published:
            self._published_at = started
        return self._has_late_writes or (is_first and self._seen != self._published and (is_still or is_late))

    def run_pass(self, *, last: bool = False) -> bool:
        """True if all that was closed on any node when it began has arrived."""
        self._published_at, seen = time.monotonic(), self._seen
        if last and not self._tree.is_furnished and not self._holds_files():
            return True
        if not self._carry(last):
            return False
        self._tree.journal.catch_up()
        if last:
            self._tree.restore_root()
        items, steady = steady_scan(self._tree.files)

        def behind() -> set[str]:
            self._carry()  # the others may be waiting for this node
            return _owners(items, self._done())

        # What is still not drained after this was open after the snapshot, so nothing in that was made after its close.
        self._member.await_passes(behind)
        with self._member.publishing(self._carry):
            if self._tree.journal.catch_up():  # another node has published a state that may be newer
                return False
            files, cut = _as_files(self._tree, items, self._done())
            arrived = self._mirror.publish(self._mirror.changed(files), cut)
            if arrived and steady and self._mirror.follow_deletions(items | files):
                self._release(items | files)
            self._mirror.finish_folders(files, last)
        if arrived and steady:
            self._published, self._has_late_writes = seen, False
        return arrived and steady

    def _release(self, items: Snapshot) -> None:
        """A file that its node is still copying stays, or that node would bring it back with no one to remove it."""
        done = {name.removesuffix(_CUT) for name in self._done()}
        for name in self._tree.release(items, lambda name: name in done or not re.fullmatch(_NODES_NAME, name)):
            for mark in (name, name + _CUT):
                Path(self._tree.hidden, "done", mark).unlink(missing_ok=True)

    def _holds_files(self) -> bool:
        return any(item.is_file for item in scan(self._files)[0].values())

    def give_up_space(self) -> None:
        """A drained file never stays on the node."""

    def close(self) -> bool:
        """After the last pass. False if the hidden folder must stay."""
        if not self._member.leave():
            return True
        link = members.pointer(self._tree.destination, self._folder.job or "")
        is_gone = self._tree.remove()
        with contextlib.suppress(FileNotFoundError):
            if os.readlink(link) == self._tree.identity:
                os.unlink(link)
        return is_gone
