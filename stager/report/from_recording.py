"""stager's own recordings as parts."""

import os
import shlex

import numpy as np
from numpy.typing import NDArray

from stager.profiles.table import Floats
from stager.recording import read_recording
from stager.recording.rows import CALL_KINDS, Recording
from stager.report.parts import COUNTS, FIRST_MOMENTS, LAST_MOMENTS, NO_RANK, OPERATIONS, READ_BINS, Columns, Part
from stager.store.index import LIVE_SUFFIX


def _without_itself(recording: Recording) -> Recording:
    """A `stager.profile` block maps the live file, which is no I/O of the job's."""
    names = tuple({os.fsencode(f"/{process.host}{LIVE_SUFFIX}") for process in recording.processes})
    own = np.array([path.endswith(names) for path in recording.paths], bool)
    return recording.select(~own[recording.files["path"]]) if own.any() else recording


def recording_part(source: str) -> Part:
    """A recording does not know when a process ended, so times run from the first call to the last."""
    recording = _without_itself(read_recording(source))
    files, calls, processes = recording.files, recording.calls, recording.processes
    stamps = {name: files[f"{name}_ns"] for name in (*FIRST_MOMENTS, *LAST_MOMENTS, "last_open")}
    changed = (files["writes"] == 0) & (files["last_write_ns"] > 0)
    # Such a time may be the file's own change time, from before its process began.
    of_calls = {name: np.where(changed, 0, each) if "write" in name else each for name, each in stamps.items()}
    start_ns = min(int(each[each > 0].min(initial=recording.taken_ns)) for each in of_calls.values())
    start_ns = int(calls["start_ns"].min(initial=start_ns))

    def since_start(each: NDArray[np.int64]) -> Floats:
        return np.where(each > 0, np.maximum(each - start_ns, 0) / 1e9, np.nan)

    first, last = np.full((2, len(processes)), np.nan)
    for each in map(since_start, of_calls.values()):
        np.fmin.at(first, files["process"], each)
        np.fmax.at(last, files["process"], each)

    read_sizes = files["read_sizes"].astype(np.int64)
    read_sizes[:, 0] = np.maximum(read_sizes[:, 0] - files["empty_reads"], 0)
    records: Columns = {
        "file": files["path"].astype(np.int64),
        **{name: files[name].astype(np.int64) for name in ("process", "size", *COUNTS)},
        **dict(zip(READ_BINS, read_sizes.T, strict=True)),
        **{name: since_start(each) for name, each in stamps.items()},
        "changed": changed.astype(np.int64),
        "extent": files["read_end"].copy(),
        "read_seconds": files["read_ns"] / 1e9,
        "write_seconds": files["write_ns"] / 1e9,
        "open_seconds": files["open_ns"] / 1e9,
        "metadata_seconds": (files["open_ns"] + files["metadata_ns"]) / 1e9,
    }
    operations = np.zeros(max(CALL_KINDS) + 1, np.int64)
    operations[list(CALL_KINDS)] = [OPERATIONS.index(name) for name in CALL_KINDS.values()]
    has_range = np.isin(operations[calls["kind"]], [OPERATIONS.index(name) for name in ("read", "write", "mmap")])
    return Part(
        source,
        start_ns / 1e9,
        float(np.nanmax(last, initial=0)),
        not recording.complete,
        recording.paths,
        processes={
            "rank": np.array([NO_RANK if each.rank is None else each.rank for each in processes], np.int64),
            "members": np.ones(len(processes), np.int64),
            "host": np.array([each.host for each in processes], object),
            "pid": np.array([each.pid for each in processes], np.int64),
            "command": np.array([shlex.join(each.command) for each in processes], object),
            "seconds": last - first,
        },
        records=records,
        calls={
            "file": records["file"][calls["file"]],
            "process": records["process"][calls["file"]],
            "operation": operations[calls["kind"]],
            "offset": np.where(has_range, calls["offset"], -1),
            "bytes": np.where(has_range, calls["length"], -1),
            "start": (calls["start_ns"] - start_ns) / 1e9,
            "seconds": calls["ns"] / 1e9,
        },
    )
