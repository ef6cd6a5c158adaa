"""The folder in RAM for the files that a job's processes map: the index and the live recording.

A store to a mapping on a failed disk kills the process with SIGBUS, so the job's folder holds only links to these.
"""

import contextlib
import fcntl
import os
import shutil
from collections.abc import Iterator

from stager.store.folders import is_ours, mark, marked_folders, remove_marked, require_ours
from stager.store.index import folder_name

_SHARED_MEMORY = "/dev/shm"
_LEAST_FREE = 2**30  # a smaller one, as Docker gives, is needed by the job's data loaders


def prefix() -> str:
    return os.path.join(_SHARED_MEMORY, folder_name("index-"))


def free_bytes() -> int:
    status = os.statvfs(_SHARED_MEMORY)
    return status.f_bavail * status.f_frsize


def is_worthwhile(scratch: str) -> bool:
    if not os.access(_SHARED_MEMORY, os.W_OK):
        return False
    return os.stat(scratch).st_dev != os.stat(_SHARED_MEMORY).st_dev and free_bytes() >= _LEAST_FREE


def lease(folder: str) -> int:
    """Keeps clean-ups away while the descriptor is open. To others, a job with a private /tmp looks like a dead one."""
    require_ours(folder)
    descriptor = os.open(folder, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW)
    fcntl.flock(descriptor, fcntl.LOCK_SH)
    return descriptor


def linked_from(job_folder: str) -> str | None:
    index = f"{job_folder}/index"
    return os.path.dirname(os.readlink(index)) if os.path.islink(index) else None


@contextlib.contextmanager
def made_for(job_folder: str) -> Iterator[str]:
    """A new folder, which stays only if the job's folder links to it by the end of the block."""
    key = os.path.basename(job_folder).partition(folder_name(""))[2]
    folder = f"{prefix()}{os.urandom(6).hex()}-{key}"
    os.mkdir(folder, 0o700)
    descriptor = os.open(folder, os.O_RDONLY | os.O_DIRECTORY)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_SH)
        mark(folder)
        os.symlink(job_folder, f"{folder}/first-tier")
        yield folder
    finally:
        if linked_from(job_folder) != folder:
            remove(folder)
        os.close(descriptor)


def remove(folder: str) -> None:
    """For the holder of the store's exclusive lock, whom no lease stops."""
    if is_ours(folder):
        shutil.rmtree(folder, ignore_errors=True)


def remove_orphans() -> None:
    """Those whose job's folder was deleted by hand, or lay on a disk that has failed."""
    for folder in marked_folders(_SHARED_MEMORY):
        if folder.startswith(prefix()) and linked_from(f"{folder}/first-tier") != folder:
            with contextlib.suppress(OSError):
                remove_marked(folder)
