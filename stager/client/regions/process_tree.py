"""Which recorded processes belong to this one. Each rank on a node profiles itself, and none may count another."""

import os
from collections.abc import Sequence

import numpy as np

from stager.recording.rows import Process, Recording


def of_process_tree(recording: Recording, relatives: Sequence[Process], without: str) -> Recording:
    """The rows of this process and its descendants, except files under `without`. `relatives` give the ancestry."""
    ours = np.array(_descend_from_us(recording.processes, relatives), bool)[recording.files["process"]]
    return recording.select(ours & recording.outside(without))


def _descend_from_us(processes: Sequence[Process], relatives: Sequence[Process]) -> list[bool]:
    parents = {process.pid: process.parent for process in relatives}
    our_rank = next((process.rank for process in relatives if process.pid == os.getpid()), None)

    def descends(process: Process) -> bool:
        pid: int | None = process.pid
        for _ in range(64):  # ids are reused, so the chain could be a cycle
            if pid is None:  # an ancestor exited without touching a file, so only the rank can tell
                return our_rank in (None, process.rank)
            if pid in (os.getpid(), 0):
                return pid != 0
            pid = parents[pid] if pid in parents else _living_parent(pid)
        return False

    return [descends(process) for process in processes]


def _living_parent(pid: int) -> int | None:
    try:
        with open(f"/proc/{pid}/stat", "rb") as file:
            return int(file.read().rpartition(b")")[2].split()[1])
    except OSError:
        return None
