"""Folders that outlived their job, because it was killed or its node went down."""

import contextlib
import os
import time
from collections.abc import Iterable

from stager.job.session import Job
from stager.store.folders import marked_folders, remove_marked
from stager.store.index import folder_name
from stager.store.locks import Locks
from stager.util.errors import StagerError

_DRAFT_SECONDS = 60


def _remove_if_unused(folder: str, staged_too: bool) -> bool:
    name = os.path.basename(folder)
    if name.startswith(folder_name("staged-")) and not staged_too:
        return False
    if os.path.exists(f"{folder}/ticket"):  # a link that resolves while its Slurm job runs, with or without an agent
        return False
    if os.path.islink(f"{folder}/first-tier"):
        if os.path.exists(f"{folder}/first-tier"):
            return False
    elif os.path.exists(f"{folder}/{Locks.FILES[1]}") and not name.startswith(folder_name("removed-")):
        locks = Locks(folder)
        try:
            if locks.others_hold() or not locks.leave():
                return False
            with contextlib.suppress(StagerError, OSError, ValueError, TypeError):
                Job(folder, locks).remove()
            remove_marked(folder)
            return True
        finally:
            locks.close()
    elif time.time() - os.lstat(folder).st_ctime < _DRAFT_SECONDS and not staged_too:
        return False  # another process may be making or removing it right now
    remove_marked(folder)
    return True


def remove_abandoned(scratch_folders: Iterable[str], staged_too: bool = False, spare: str = "") -> list[str]:
    """Remove this user's folders that no process holds, and return their names."""
    removed = []
    for scratch in dict.fromkeys(scratch_folders):
        for folder in marked_folders(scratch):
            with contextlib.suppress(OSError):
                if folder != spare and _remove_if_unused(folder, staged_too):
                    removed.append(folder)
    return removed
