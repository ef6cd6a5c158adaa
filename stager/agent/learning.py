"""At a job's end: from what was recorded on this node to a part of the job's history."""

import os

import numpy as np

from stager.agent.history import History
from stager.agent.request import Request
from stager.mirror import Index, State
from stager.profiles.recordings import as_profile
from stager.profiles.stored import Table, write_table
from stager.recording import read_recording

_BRIEF_SECONDS = 300


def learn(recording_folder: str, request: Request, index: Index, succeeded: bool) -> int:
    """Returns how many data files the job read here. Only `stager run` can tell that a job succeeded."""
    recording = read_recording(recording_folder)
    profile = as_profile(recording)
    files, own = profile.files, os.fsencode(index.folder) + b"/"
    if not len(files):
        return 0
    files = files.take(np.array([not path.startswith(own) for path in files.path], bool))
    files.program = files.code  # told once here, and not each time that a job waits for its plan
    data_files = int(files.inputs.sum())  # a job that fails at once has still read all of its code
    started_ns = min(process.started_ns for process in recording.processes)
    files.first_read = np.clip(files.first_read, started_ns / 1e9, recording.taken_ns / 1e9) - started_ns / 1e9

    history, gone = History.of(request), _missing(index)
    most = max((part.files for run in history.runs(request.array_task) for part in run.parts), default=0)
    # Files that were deleted are not expected. But if nearly all are gone, a file system was more likely down.
    expected = most - len(gone) if len(gone) < 0.8 * most else most
    brief = not succeeded and files.first_read.max(initial=0) < _BRIEF_SECONDS and data_files < expected / 2
    with history.add(os.path.basename(index.folder), request.array_task, started_ns, data_files, brief) as file:
        write_table(file, Table(files, [] if brief else gone, not profile.partial, profile.pace.readers))
    return data_files


def _missing(index: Index) -> list[bytes]:
    if not index.tally()[State.MISSING]:
        return []
    return [index.source_path(number) for number in range(len(index.entries)) if index.state(number) == State.MISSING]
