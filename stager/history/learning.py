"""At a job's end: from what was recorded on this node to a part of the job's history."""

import os
from typing import NamedTuple

import numpy as np

from stager.history import History, startup
from stager.profiles.recordings import as_profile
from stager.profiles.stored import Table, write_table
from stager.profiles.table import Files
from stager.recording import read_recording, recording_files
from stager.recording.rows import Recording
from stager.settings.request import Request
from stager.store.index import Index, State
from stager.store.layout import REQUEST

_BRIEF_SECONDS = 300


class Learnt(NamedTuple):
    files: int  # of data, which the job read on this node
    complete: bool


def learn(recording_folder: str, request: Request, index: Index, succeeded: bool) -> Learnt:
    """Add this node's recording to the history. Under the plugin the exit status is unknown: `succeeded` is False."""
    recording = _read_own(recording_folder, index.folder)
    profile = as_profile(recording)
    files = profile.files
    if not len(files):
        return Learnt(0, recording.complete)
    files.program = files.code  # classified once here, and not each time that a job waits for its plan
    data_files = int(files.inputs.sum())  # a job that fails at once has still read all of its code
    started_ns = min(process.started_ns for process in recording.processes)
    complete = recording.complete or _had_begun_to_repeat(recording, files)
    files.first_read = np.clip(files.first_read, started_ns / 1e9, recording.taken_ns / 1e9) - started_ns / 1e9

    history, gone = History.of(request), _missing(index)
    most = max((part.files for run in history.runs(request.array_task) for part in run.parts), default=0)
    # Files that were deleted are not expected. But if nearly all are gone, a file system was more likely down.
    expected = most - len(gone) if len(gone) < 0.8 * most else most
    fell_short = data_files < expected / 2
    brief = fell_short and not succeeded and files.first_read.max(initial=0) < _BRIEF_SECONDS
    with history.add(os.path.basename(index.folder), request.array_task, started_ns, data_files, brief) as file:
        write_table(file, Table(files, [] if fell_short else gone, complete, profile.pace.readers))
    if not brief:
        startup.save(history, f"{index.folder}/index.startup")
    return Learnt(data_files, complete)


def _read_own(recording_folder: str, job_folder: str) -> Recording:
    """This run's rows. Under `stager record` a part is a link, whose target may hold earlier runs too, or be gone."""
    for part in recording_files(recording_folder):
        if not part.exists():
            part.unlink()
    recording = read_recording(recording_folder)
    rows = recording.files
    wanted = recording.outside(job_folder)
    # Leave out shared memory: PyTorch's workers map a new file for each batch.
    wanted &= (rows["write_mmaps"] == 0) | (rows["reads"] > 0)
    if any(part.is_symlink() for part in recording_files(recording_folder)):
        made_ns = os.stat(f"{job_folder}/{REQUEST}").st_mtime_ns
        wanted &= np.array([each.started_ns >= made_ns for each in recording.processes], bool)[rows["process"]]
    return recording.select(wanted)


def _had_begun_to_repeat(recording: Recording, files: Files) -> bool:
    """Whether a truncated recording saw the whole data set. Workers that restart each epoch fill any recording."""
    inputs, rows = files.take(files.inputs), recording.files
    names = set(inputs.path)
    began = rows["first_read_ns"][np.fromiter(map(names.__contains__, recording.paths), bool)[rows["path"]]] / 1e9
    # Whether the last fifth of the reading brought next to nothing new.
    return len(began) > len(inputs) and bool((inputs.first_read >= np.quantile(began, 0.8)).mean() < 0.001)


def _missing(index: Index) -> list[bytes]:
    if not index.tally()[State.MISSING]:
        return []
    return [index.source_path(number) for number in range(len(index.entries)) if index.state(number) == State.MISSING]
