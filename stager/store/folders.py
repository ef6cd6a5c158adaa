"""The folders that stager makes on scratch. It deletes only those, and knows them by their mark."""

import contextlib
import fcntl
import os
import re
import shutil
import stat
from collections.abc import Iterator

from stager.store.index import folder_name
from stager.store.unlinking import unlink_most
from stager.util.errors import StagerError

MARK = ".stager-folder"
HIDDEN = "."


def make_marked(folder: str) -> None:
    os.mkdir(folder, 0o700)
    mark(folder)


def mark(folder: str) -> None:
    try:
        os.close(os.open(os.path.join(folder, MARK), os.O_CREAT | os.O_WRONLY, 0o400))
    except OSError:
        os.rmdir(folder)
        raise


@contextlib.contextmanager
def _exclusively(folder: str) -> Iterator[bool]:
    """Whoever makes or removes a folder holds this lock. Gives False if another process has it."""
    descriptor = os.open(folder, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW)
    try:
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
            is_free = True
        except OSError as error:  # shared storage, on which calibration works, may have no locks
            is_free = not isinstance(error, BlockingIOError)
        yield is_free
    finally:
        os.close(descriptor)


@contextlib.contextmanager
def draft_folder(parent: str) -> Iterator[str]:
    """A folder to fill and then rename into place. It is locked before it is marked, so no clean-up can take it."""
    draft = os.path.join(parent, HIDDEN + folder_name(f"new-{os.urandom(6).hex()}"))
    os.mkdir(draft, 0o700)
    try:
        with _exclusively(draft):
            mark(draft)
            yield draft
    finally:
        remove_marked(draft)


def is_ours(folder: str) -> bool:
    try:
        status = os.lstat(folder)
    except OSError:
        return False
    owned = stat.S_ISDIR(status.st_mode) and status.st_uid == os.geteuid()
    return owned and (os.path.lexists(os.path.join(folder, MARK)) or _lost_its_mark(folder, status))


def _lost_its_mark(folder: str, status: os.stat_result) -> bool:
    """A site's purge deletes old files, marks too. What is kept between jobs is then known by name and contents."""
    name = os.path.basename(folder)
    with contextlib.suppress(OSError):
        names = set(os.listdir(folder)) if stat.S_IMODE(status.st_mode) & 0o777 == 0o700 else {None}
        if name == f"stager-cache-{os.geteuid()}":
            buckets = os.listdir(f"{folder}/objects") if "objects" in names else []
            return names <= {"usage", "objects"} and all(re.fullmatch("[0-9a-f]{2}", bucket) for bucket in buckets)
        return bool(re.fullmatch(folder_name("staged-[0-9a-f]{16}"), name) and names & {"index", "files", "incoming"})
    return False


def keep_from_purge(folder: str) -> None:
    """Sites delete scratch files by age. This renews the mark and the files beside it, which are never read."""
    with contextlib.suppress(OSError):
        if is_ours(folder):
            os.close(os.open(os.path.join(folder, MARK), os.O_CREAT | os.O_RDONLY | os.O_NOFOLLOW, 0o400))
            for entry in os.scandir(folder):
                os.utime(entry, follow_symlinks=False)


def store_path(scratch: str, key: str, hidden: bool = False) -> str:
    """In the job's own temporary folder it is hidden, and the preload library leaves it out of listings."""
    names = [os.path.join(scratch, start + folder_name(key)) for start in ("", HIDDEN)]
    return next(filter(os.path.lexists, names), names[hidden and not is_named(names[0], "staged-")])


def is_named(folder: str, *starts: str) -> bool:
    """Whether it is this user's, with a key that starts in one of these ways."""
    return os.path.basename(folder).removeprefix(HIDDEN).startswith(tuple(map(folder_name, starts)))


def regain(folder: str) -> bool:
    """As `is_ours`, after undoing a chmod of the job's, which would hide the mark and keep the copies for ever."""
    with contextlib.suppress(OSError):
        status = os.lstat(folder)
        if stat.S_ISDIR(status.st_mode) and status.st_uid == os.geteuid() and status.st_mode & 0o700 != 0o700:
            os.chmod(folder, 0o700)
            if not is_ours(folder):
                os.chmod(folder, stat.S_IMODE(status.st_mode))
                return False
            for entry in os.scandir(folder):
                if not entry.is_symlink():
                    os.chmod(entry, 0o700 if entry.is_dir() else 0o600)
    return is_ours(folder)


def require_ours(folder: str) -> None:
    if not is_ours(folder) or os.lstat(folder).st_mode & 0o077:
        raise StagerError(f"{folder} is in the way: it is not a private folder that stager made for you")


def marked_folders(scratch: str) -> Iterator[str]:
    with contextlib.suppress(OSError):
        names = [name for name in os.listdir(scratch) if is_named(name, "")]
        yield from filter(regain, (os.path.join(scratch, name) for name in sorted(names)))


def _unlock(folder: str) -> None:
    """Through descriptors, since a copy's path may be longer than a system call takes."""
    for _, names, _, parent in os.fwalk(folder):
        for name in names:
            if stat.S_ISDIR(os.lstat(name, dir_fd=parent).st_mode):
                os.chmod(name, 0o700, dir_fd=parent)


def remove_marked(folder: str, is_large: bool = False) -> bool:
    """Follows no link. The mark goes last, so a removal that is cut short can be finished later."""
    # Under a new name nothing more arrives in it, and the old one is free for a successor.
    doomed = os.path.join(os.path.dirname(folder), HIDDEN + folder_name(f"removed-{os.urandom(6).hex()}"))
    if not regain(folder):
        return False
    with contextlib.suppress(FileNotFoundError), _exclusively(folder) as is_free:
        if not is_free:
            return False
        os.rename(folder, doomed)
        os.chmod(doomed, 0o700)
        with contextlib.suppress(OSError):
            if is_large and not os.path.islink(f"{doomed}/files"):
                unlink_most(f"{doomed}/files")
        _unlock(doomed)
        for entry in sorted(os.scandir(doomed), key=lambda entry: entry.name == MARK):
            shutil.rmtree(entry) if entry.is_dir(follow_symlinks=False) else os.unlink(entry)
        os.rmdir(doomed)
    return True
