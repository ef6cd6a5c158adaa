"""stager's own recordings as parts."""

import os
import shlex

import numpy as np
from numpy.typing import NDArray

from stager.recording import read_batches
from stager.recording.rows import CALL_KINDS, Catalog, Rows
from stager.report.parts import (
    COUNTS,
    FIRST_MOMENTS,
    LAST_MOMENTS,
    NO_RANK,
    OPERATIONS,
    READ_BINS,
    WRITE_BINS,
    Columns,
    Part,
)
from stager.report.spool import Spool
from stager.store.index import LIVE_SUFFIX

_OPERATIONS = np.array([0, *(OPERATIONS.index(CALL_KINDS[kind]) for kind in range(1, len(CALL_KINDS) + 1))])
_WITH_RANGE = [OPERATIONS.index(name) for name in ("read", "write", "mmap")]
_NEVER = np.iinfo(np.int64).max


def recording_part(source: str, spool: Spool) -> Part:
    """A recording does not know when a process ended, so times run from the first call to the last."""
    catalog, first_process, staged = Catalog(paths_of=spool.catalog), spool.processes, False
    own: list[int] = []
    spans = [np.zeros((3, 0), np.int64)]
    start_ns, origin_ns = _NEVER, 0
    for files, calls, callers in read_batches(source, catalog, calls=True):
        origin_ns = origin_ns or int(files["first_open_ns"].max(initial=0)) or catalog.taken_ns
        own += _live_files(files, catalog)
        if own:
            files, theirs = files[~np.isin(files["path"], own)], ~np.isin(callers["path"], own)
            calls, callers = calls[theirs], callers[theirs]
        if len(files):
            spool.records.add(_records(files, first_process, origin_ns))
            spans.append(_spans(files))
            staged |= bool(files["hits"].any())
        spool.calls.add(_calls(calls, callers, first_process, origin_ns))
        start_ns = int(calls["start_ns"].min(initial=start_ns))

    processes = catalog.processes
    spool.processes += len(processes)
    numbers, began, ended = np.hstack(spans)
    start_ns = int(began.min(initial=min(start_ns, catalog.taken_ns)))
    first, last = np.full((2, len(processes)), np.nan)
    timed = ended > 0
    np.fmin.at(first, numbers[timed], (began[timed] - start_ns) / 1e9)
    np.fmax.at(last, numbers[timed], (ended[timed] - start_ns) / 1e9)
    commands = {command: shlex.join(command) for command in {each.command for each in processes}}
    return Part(
        source,
        start_ns / 1e9,
        float(np.nanmax(last, initial=0)),
        not catalog.complete,
        first_process,
        processes={
            "rank": np.array([NO_RANK if each.rank is None else each.rank for each in processes], np.int64),
            "members": np.ones(len(processes), np.int64),
            "host": np.array([each.host for each in processes], object),
            "pid": np.array([each.pid for each in processes], np.int64),
            "command": np.array([commands[each.command] for each in processes], object),
            "seconds": last - first,
        },
        shift=(origin_ns - start_ns) / 1e9,
        staged=staged,
    )


def _live_files(files: Rows, catalog: Catalog) -> list[int]:
    """A `stager.profile` block maps the live file, which is no I/O of the job's."""
    hosts = {catalog.processes[number].host for number in np.unique(files["process"])}
    names = tuple(os.fsencode(f"/{host}{LIVE_SUFFIX}") for host in hosts)
    return [number for number in files["path"].tolist() if catalog.paths[number].endswith(names)]


def _changed(files: Rows) -> NDArray[np.bool_]:
    changed: NDArray[np.bool_] = (files["writes"] == 0) & (files["last_write_ns"] > 0)
    return changed


def _spans(files: Rows) -> NDArray[np.int64]:
    """Each process with the times of its first and its last call."""
    processes, places = np.unique(files["process"], return_inverse=True)
    began, ended = np.full(len(processes), _NEVER), np.zeros(len(processes), np.int64)
    for name in (*FIRST_MOMENTS, *LAST_MOMENTS, "last_open"):
        stamps = files[f"{name}_ns"]
        # A changed file's time may be its own change time, from before its process began.
        of_calls = (stamps > 0) & ~(_changed(files) & ("write" in name))
        np.minimum.at(began, places[of_calls], stamps[of_calls])
        np.maximum.at(ended, places[of_calls], stamps[of_calls])
    return np.array([processes, began, ended])


def _records(files: Rows, first_process: int, origin_ns: int) -> Columns:
    read_sizes = files["read_sizes"].astype(np.int64)
    read_sizes[:, 0] = np.maximum(read_sizes[:, 0] - files["empty_reads"], 0)
    stamps = {name: files[f"{name}_ns"] for name in (*FIRST_MOMENTS, *LAST_MOMENTS)}
    return {
        "file": files["path"],
        "process": files["process"].astype(np.int64) + first_process,
        **{name: files[name] for name in ("size", *COUNTS)},
        **dict(zip(READ_BINS, read_sizes.T, strict=True)),
        **dict(zip(WRITE_BINS, files["write_sizes"].T, strict=True)),
        **{name: np.where(each > 0, (each - origin_ns) / 1e9, np.nan) for name, each in stamps.items()},
        "changed": _changed(files).astype(np.int64),
        "extent": files["read_end"],
        "write_extent": files["write_end"],
        "read_seconds": files["read_ns"] / 1e9,
        "write_seconds": files["write_ns"] / 1e9,
        "open_seconds": files["open_ns"] / 1e9,
        "metadata_seconds": (files["open_ns"] + files["metadata_ns"]) / 1e9,
    }


def _calls(calls: Rows, callers: Rows, first_process: int, origin_ns: int) -> Columns:
    operations = _OPERATIONS[calls["kind"]]
    has_range = np.isin(operations, _WITH_RANGE)
    return {
        "file": callers["path"],
        "process": callers["process"].astype(np.int64) + first_process,
        "operation": operations,
        "offset": np.where(has_range, calls["offset"], -1),
        "bytes": np.where(has_range, calls["length"], -1),
        "start": (calls["start_ns"] - origin_ns) / 1e9,
        "seconds": calls["ns"] / 1e9,
    }
