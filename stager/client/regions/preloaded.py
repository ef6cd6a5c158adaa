"""A profiled region under the preload library: the difference of two snapshots of the recording."""

import contextlib
import os
import time
from collections.abc import Callable, Iterator
from dataclasses import replace

from stager.client.regions.process_tree import of_process_tree
from stager.installation import PRELOAD_LIBRARY
from stager.recording import read_recording
from stager.recording.rows import Process, Recording
from stager.store.index import INCOMPLETE_MARK, JOB_VARIABLE, RECORD_VARIABLE, RECORDING, Index, live_recording
from stager.util.atomic import locked


def _folder() -> str | None:
    job = os.environ.get(JOB_VARIABLE)
    folder = os.environ.get(RECORD_VARIABLE) or (job and f"{job}/{RECORDING}")
    return os.path.abspath(folder) if folder and os.path.isdir(folder) else None


def is_loaded() -> bool:
    with open("/proc/self/maps", "rb") as maps:
        return bool(_folder()) and f"/{PRELOAD_LIBRARY}".encode() in maps.read()


def _count_region(index: Index, change: int) -> None:
    """Change the count of open regions. While it is above 0, the library records every call of every process."""
    with open(f"{index.folder}/index", "rb") as file, locked(file.fileno()):
        index.head.regions_begun += not index.head.regions
        index.head.regions += change


@contextlib.contextmanager
def region() -> Iterator[Callable[[], Recording]]:
    folder, owner = str(_folder()), os.getpid()
    job = os.environ.get(JOB_VARIABLE, "")
    index = Index(job) if os.path.isdir(job) else None
    file = live_recording(folder)  # other nodes may record into the same folder
    os.close(os.open(file, os.O_CREAT | os.O_RDONLY, 0o600))
    began_ns, living = time.time_ns(), set(os.listdir("/proc"))

    def may_be_running(process: Process) -> bool:
        """Late in a long job, most of the recording is of workers that have ended."""
        return process.started_ns >= began_ns or process.pid == owner or str(process.pid) in living

    before = read_recording(file, may_be_running)
    losses = index.head.region_losses if index else 0

    def collect() -> Recording:
        now = read_recording(file, may_be_running)
        if index and os.path.dirname(folder) == job:
            has_space = index.head.region_losses == losses
        else:
            has_space = not os.path.exists(os.path.join(folder, INCOMPLETE_MARK))
        # All of the job's processes help to tell who descends from whom, not only those of the region.
        own = of_process_tree(now.since(before), now.processes, without=job or folder)
        return replace(own, complete=own.complete and has_space)

    if index:
        _count_region(index, 1)
    try:
        yield collect
    finally:
        if index and os.getpid() == owner:
            _count_region(index, -1)
