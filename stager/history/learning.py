"""At a job's end: from what was recorded on this node to a part of the job's history."""

import os
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from stager.history import History, startup
from stager.profiles.recordings import as_profile
from stager.profiles.stored import Table, write_table
from stager.profiles.table import Files
from stager.recording import read_batches, recording_files
from stager.recording.rows import Catalog, Rows
from stager.settings.request import Request
from stager.store.index import Index, State
from stager.store.layout import REQUEST

_BRIEF_SECONDS = 300


class Learnt(NamedTuple):
    files: int  # of data, which the job read on this node
    complete: bool


def learn(recording_folder: str, request: Request, index: Index, succeeded: bool) -> Learnt:
    """Add this node's recording to the history. Under the plugin the exit status is unknown: `succeeded` is False."""
    catalog, processes = Catalog(), set[int]()

    def noting_processes(rows: Rows) -> Rows:
        processes.update(np.unique(rows["process"]).tolist())
        return rows

    profile = as_profile(map(noting_processes, _own_rows(recording_folder, index.folder, catalog)), catalog)
    files = profile.files
    if not len(files):
        return Learnt(0, catalog.complete)
    files.program = files.code  # classified once here, and not each time that a job waits for its plan
    data_files = int(files.inputs.sum())  # a job that fails at once has still read all of its code
    started_ns = min(catalog.processes[number].started_ns for number in processes)
    complete = catalog.complete or _had_begun_to_repeat(
        _own_rows(recording_folder, index.folder, catalog), catalog, files
    )
    files.first_read = np.clip(files.first_read, started_ns / 1e9, catalog.taken_ns / 1e9) - started_ns / 1e9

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


def _own_rows(recording_folder: str, job_folder: str, catalog: Catalog) -> Iterator[Rows]:
    """This run's rows. Under `stager record` a part is a link, whose target may hold earlier runs too, or be gone."""
    for part in recording_files(recording_folder):
        if not part.exists():
            part.unlink()
    linked = any(part.is_symlink() for part in recording_files(recording_folder))
    made_ns, own = os.stat(f"{job_folder}/{REQUEST}").st_mtime_ns if linked else 0, os.fsencode(f"{job_folder}/")
    for rows, *_ in read_batches(recording_folder, catalog):
        wanted = np.array([not catalog.paths[number].startswith(own) for number in rows["path"].tolist()], bool)
        # Leave out shared memory: PyTorch's workers map a new file for each batch.
        wanted &= (rows["write_mmaps"] == 0) | (rows["reads"] > 0)
        processes, places = np.unique(rows["process"], return_inverse=True)
        wanted &= np.array([catalog.processes[number].started_ns >= made_ns for number in processes], bool)[places]
        yield rows[wanted]


def _had_begun_to_repeat(batches: Iterator[Rows], catalog: Catalog, files: Files) -> bool:
    """Whether a truncated recording saw the whole data set. Workers that restart each epoch fill any recording."""
    if not (inputs := files.inputs).any():
        return False
    names, all_seen = set(files.path[inputs]), np.quantile(files.first_read[inputs], 0.999, method="higher")
    rows = later = 0
    for batch in batches:
        of_inputs = np.array([catalog.paths[number] in names for number in batch["path"].tolist()], bool)
        rows += int(of_inputs.sum())
        later += int((batch["first_read_ns"][of_inputs] / 1e9 > all_seen).sum())
    # Whether the last fifth of the reading brought next to nothing new.
    return rows > len(names) and later > rows / 5


def _missing(index: Index) -> list[bytes]:
    if not index.tally()[State.MISSING]:
        return []
    numbers = range(index.head.entry_count)
    return [index.source_path(number) for number in numbers if index.state(number) == State.MISSING]
