"""The folder that a job sees as $STAGER_OUTPUTS, and the hidden folder that serves it at the destination."""

import contextlib
import functools
import os
import shutil
import stat
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from stager.transfer.outputs.journal import Journal
from stager.transfer.outputs.snapshot import Item, Snapshot, scan
from stager.util.errors import StagerError
from stager.util.processes import affordable_threads

HIDDEN = ".stager-outputs-"  # the preload library knows a stub by this
SMALL = 2**18  # a file up to this size is not worth a stub
_MOST_COPIED_BYTES = 64 * 10**6
_MOST_ITEMS = 200_000
_LONGEST_NAME = 250  # which leaves room to tell equal ones apart


def thread_pool() -> ThreadPoolExecutor:
    """Each request to shared storage is a round trip to a server."""
    return ThreadPoolExecutor(affordable_threads(32))


def with_ending(name: str, ending: str) -> str:
    """Shortens a name that would be too long with it."""
    folder, base = os.path.split(name)
    while len(os.fsencode(base + ending)) > _LONGEST_NAME:
        base = base[:-1]
    return os.path.join(folder, base + ending)


def remove_tree(path: str) -> None:
    for parent, folders, _ in os.walk(path):
        for folder in (os.path.join(parent, name) for name in folders):
            if not os.path.islink(folder) and not os.access(folder, os.R_OK | os.W_OK | os.X_OK):
                os.chmod(folder, 0o700)
    shutil.rmtree(path, ignore_errors=True)


class Tree:
    """`home` holds `files` and the journal. It is the node's folder, or with several nodes the hidden one."""

    def __init__(self, destination: str, identity: str, home: str | None = None) -> None:
        self.destination, self.identity = destination, identity
        self.hidden = f"{destination}/{HIDDEN}{identity}"
        self.home = home or self.hidden
        self.journal = Journal(f"{self.home}/journal")
        self._bytes_to_copy = _MOST_COPIED_BYTES if home else -1

    @functools.cached_property
    def files(self) -> str:
        return os.path.realpath(f"{self.home}/files")

    @property
    def is_furnished(self) -> bool:
        return os.path.exists(f"{self.home}/journal")

    @property
    def was_purged(self) -> bool:
        """Then what is missing from it need not have been removed by the job."""
        return not os.path.exists(f"{self.home}/canary")

    @property
    def is_watched(self) -> bool:
        """Whether the job runs under the preload library, which lets no stub be moved away."""
        return os.path.exists(f"{self.home}/watched") and not os.path.exists(f"{self.home}/unwatched")

    def furnish(self) -> Snapshot:
        """Makes the tree show what the destination holds."""
        for folder in (self.hidden, f"{self.hidden}/drafts", f"{self.home}/released", f"{self.home}/new"):
            os.mkdir(folder, 0o700)
        if self.home == self.hidden:
            with contextlib.suppress(FileExistsError):  # Lightning resumes fully only under the path of the job before
                os.mkdir(usual := f"{self.destination}/{HIDDEN}shared", 0o700)
                os.symlink(usual, f"{self.home}/files")
        os.makedirs(self.files, 0o700, exist_ok=True)
        Path(self.home, "canary").touch()
        os.utime(f"{self.home}/canary", (0, 0))  # a purge by age takes it no later than any output
        Path(self.hidden, "drafts/trial").touch()  # stubs need hard links between folders
        os.unlink(self.keep(f"{HIDDEN}{self.identity}/drafts/trial"))
        items: Snapshot = {}
        level = [""]
        with thread_pool() as threads:
            while level:
                listings = threads.map(lambda folder: os.listdir(f"{self.destination}/{folder}"), level)
                names = [folder + name for folder, listing in zip(level, listings, strict=True) for name in listing]
                names = [name for name in names if not os.path.basename(name).startswith(HIDDEN)]
                if len(items) + len(names) > _MOST_ITEMS:
                    raise StagerError(f"{self.destination} holds over {_MOST_ITEMS:,} files")
                items.update(zip(names, threads.map(self._show, names), strict=True))
                level = [f"{name}/" for name in names if items[name].is_folder]
        first_names: dict[int, str] = {}
        for name in (name for name, item in items.items() if item.is_file and os.path.islink(f"{self.files}/{name}")):
            if (first := first_names.setdefault(items[name].inode, name)) != name:  # hard links stay hard links
                os.unlink(os.readlink(here := f"{self.files}/{name}"))
                os.unlink(here)
                os.link(f"{self.files}/{first}", here, follow_symlinks=False)
        # New files take their group and access list from their folder, and Hugging Face rotates folders by their times.
        for name in [*(name for name, item in reversed(items.items()) if item.is_folder), ""]:
            with contextlib.suppress(PermissionError):
                os.chown(f"{self.files}/{name}", -1, os.stat(f"{self.destination}/{name}").st_gid)
            shutil.copystat(f"{self.destination}/{name}", f"{self.files}/{name}")
        os.chmod(self.files, os.stat(self.files).st_mode | 0o700)
        return scan(self.files)[0]

    def _show(self, name: str) -> Item:
        there, here = f"{self.destination}/{name}", f"{self.files}/{name}"
        try:
            status = os.lstat(there)
            if stat.S_ISDIR(status.st_mode):
                os.mkdir(here, 0o700)
                return Item.of(status)
            if stat.S_ISLNK(status.st_mode):
                os.symlink(self._as_seen_here(name, os.readlink(there)), here)
            elif not stat.S_ISREG(status.st_mode):
                return Item(0)
            elif status.st_size <= min(SMALL, self._bytes_to_copy) and status.st_nlink == 1:
                self._bytes_to_copy -= status.st_size
                shutil.copy2(there, here)
            else:
                os.symlink(self.keep(name), here)
        except FileNotFoundError:  # another job has just removed it
            return Item(0)
        os.utime(here, ns=(status.st_atime_ns, status.st_mtime_ns), follow_symlinks=False)
        return Item.of(status)

    def _as_seen_here(self, name: str, target: str) -> str:
        whole = os.path.normpath(os.path.join(self.destination, os.path.dirname(name), target))
        if not f"{whole}/".startswith(f"{self.destination}/"):
            return whole
        return self.files + whole.removeprefix(self.destination) if target.startswith("/") else target

    def as_seen_there(self, target: str) -> str:
        inside = f"{target}/".startswith(f"{self.files}/")
        return self.destination + target.removeprefix(self.files) if inside else target

    def keep(self, name: str) -> str:
        """The target of a stub: a hidden hard link, which leads to the file whatever becomes of its name."""
        os.link(f"{self.destination}/{name}", kept := f"{self.hidden}/kept-{os.urandom(6).hex()}")
        return kept

    def spare_name(self, name: str) -> str:
        return with_ending(name, f".recovered-{self.identity[-6:]}")

    def restore_root(self) -> None:
        """A job that has removed the folder itself may have meant only to tidy scratch, so that counts as a purge."""
        if not os.path.lexists(self.files):
            Path(self.home, "canary").unlink(missing_ok=True)
            os.makedirs(self.files, 0o700, exist_ok=True)

    def open_up(self) -> dict[str, int]:
        """Lets the owner read all. Gives the modes that this changed, a folder's before those in it."""
        modes = {}
        for parent, folders, files in os.walk(self.files):
            for names, needed in ((folders, 0o500), (files, 0o400)):
                for path in (f"{parent}/{name}" for name in names):
                    with contextlib.suppress(FileNotFoundError):
                        if ~(mode := stat.S_IMODE(os.lstat(path).st_mode)) & needed:
                            os.chmod(path, mode | needed)
                            modes[os.path.relpath(path, self.files)] = mode
        return modes

    def is_stub(self, item: Item) -> bool:
        return bool(item.target) and (item.is_file or item.target.startswith(f"{self.hidden}/kept-"))

    def mark_released(self, item: Item) -> None:
        if item.target.startswith(f"{self.hidden}/kept-"):
            Path(self.home, "released", os.path.basename(item.target)).touch()

    def release(self, items: Snapshot, is_drained: Callable[[str], bool] = bool) -> list[str]:
        """Frees the space of files whose stubs the job was seen to remove, and gives their names. One that vanished out
        of sight may have been moved elsewhere, where it must go on leading to the file."""
        in_use = {os.path.basename(item.target) for item in items.values()}

        def free(name: str) -> bool:
            with contextlib.suppress(FileNotFoundError):
                os.unlink(f"{self.hidden}/{name}")
                os.unlink(f"{self.home}/released/{name}")
                return True
            return False

        names = [name for name in os.listdir(f"{self.home}/released") if name not in in_use and is_drained(name)]
        with thread_pool() as threads:
            return [name for name, freed in zip(names, threads.map(free, names), strict=True) if freed]

    def remove(self) -> bool:
        """Only once all is drained. False if the hidden folder must stay, for stubs that were moved away."""
        Path(self.home, "journal").unlink(missing_ok=True)  # first: without it, nothing follows what vanishes here
        with contextlib.suppress(FileNotFoundError):
            for item in scan(self.files)[0].values():
                self.mark_released(item._replace(target=f"{self.hidden}/{os.path.basename(item.target)}"))
            self.release({})
        self._remove_usual_folder()
        for name in ("files", "released", "new", "drafts", "done"):
            remove_tree(f"{self.hidden}/{name}")
        for name in ("canary", "watched", "unwatched", "scratch", "publishing"):
            Path(self.hidden, name).unlink(missing_ok=True)
        with contextlib.suppress(OSError):
            os.rmdir(self.hidden)
        return not os.path.exists(self.hidden)

    def _remove_usual_folder(self) -> None:
        """The link goes first: once the folder is gone, another job may take its name."""
        with contextlib.suppress(OSError):
            usual = os.readlink(link := f"{self.hidden}/files")
            os.unlink(link)
            remove_tree(usual)

    def discard(self) -> None:
        """For one that no job has used."""
        self._remove_usual_folder()
        remove_tree(self.hidden)
