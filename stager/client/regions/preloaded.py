"""A stretch under `stager run`, `stager record` or the plugin: the difference of two readings of the recorder."""

import contextlib
import os
import time
from collections.abc import Callable, Iterator
from dataclasses import replace

from stager.client.regions.family import own_share
from stager.installation import PRELOAD_LIBRARY
from stager.recording import INCOMPLETE_MARK, Process, Recording, read_recording
from stager.store.index import JOB_VARIABLE, RECORD_VARIABLE, RECORDING, Index, live_recording
from stager.util.atomic import locked

_REGION_BYTES = 256 * 2**20  # beyond the job's limit, as in recording.c
_LARGEST_CHUNK = 2**21


def _folder() -> str | None:
    job = os.environ.get(JOB_VARIABLE)
    folder = os.environ.get(RECORD_VARIABLE) or (job and f"{job}/{RECORDING}")
    return os.path.abspath(folder) if folder and os.path.isdir(folder) else None


def is_loaded() -> bool:
    with open("/proc/self/maps", "rb") as maps:
        return bool(_folder()) and f"/{PRELOAD_LIBRARY}".encode() in maps.read()


def _count_region(index: Index, change: int) -> None:
    """The library records every process of the job while the count is above 0, and single calls too."""
    with open(f"{index.folder}/index", "rb") as file, locked(file.fileno()):
        index.head.regions_begun += not index.head.regions
        index.head.regions += change


@contextlib.contextmanager
def stretch() -> Iterator[Callable[[], Recording]]:
    folder, owner = str(_folder()), os.getpid()
    job = os.environ.get(JOB_VARIABLE, "")
    index = Index(job) if os.path.isdir(job) else None
    file = live_recording(folder)  # other nodes may record into the same folder
    os.close(os.open(file, os.O_CREAT | os.O_RDONLY, 0o600))
    began_ns, living = time.time_ns(), set(os.listdir("/proc"))

    def may_act(process: Process) -> bool:
        """Late in a long job, most of the recording is of workers that have ended."""
        return process.started_ns >= began_ns or process.pid == owner or str(process.pid) in living

    before = read_recording(file, may_act)

    def cut() -> Recording:
        now = read_recording(file, may_act)
        if index and os.path.dirname(folder) == job:
            room = os.path.getsize(file) < index.head.recording_limit + _REGION_BYTES - _LARGEST_CHUNK
        else:
            room = not os.path.exists(os.path.join(folder, INCOMPLETE_MARK))
        # All of the job's processes help to tell who descends from whom, not only those of the stretch.
        share = own_share(now.since(before), now.processes, without=job or folder)
        return replace(share, complete=share.complete and room)

    if index:
        _count_region(index, 1)
    try:
        yield cut
    finally:
        if index and os.getpid() == owner:
            _count_region(index, -1)
