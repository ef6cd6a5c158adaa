"""From Darshan's POSIX and STDIO records to the per-file table. Other modules only repeat those bytes."""

import os
import re
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from stager.profiles.darshan.counters import (
    POSIX_TIMES,
    STANDARD_STREAMS,
    STDIO_TIMES,
    Posix,
    Stdio,
    extent,
    posix_opens,
    stdio_opens,
    tiny_calls,
)
from stager.profiles.darshan.gaps import log_warnings
from stager.profiles.darshan.logs import Log, read_logs
from stager.profiles.pace import Readers, by_process, pace_of
from stager.profiles.table import UNKNOWN, Files, Floats, Integers, Merger, Profile, Totals
from stager.store.index import folder_name

_MAX_RANKS = 1_000_000


def read_darshan(paths: Sequence[str]) -> Profile:
    logs: list[Log] = []
    merger = Merger()
    readers: list[Readers] = []
    for log, batches in read_logs(paths):
        in_log: list[Floats] = []
        for module, records in batches:
            if (streams := np.isin(records["id"], STANDARD_STREAMS)).any():
                records = records[~streams]
            files = (_posix_files if module == "POSIX" else _stdio_files)(log, records)
            merger.add(records["id"].tolist(), files)
            in_log.append(_activity(log, module, records, files))
        readers.append(_readers(log, in_log))
        logs.append(log.without_names())
    files = merger.finish()
    totals = Totals.of(files)
    files = _as_if_unstaged(files).with_renamed_folders()
    files.size = np.where((files.reads > 0) & ~files.written, files.extent, UNKNOWN)
    for program in {os.fsencode(log.command.partition(" ")[0]) for log in logs}:
        files.program |= files.path == np.array(program, dtype=object)
    anonymised = all(log.command.strip().isdigit() for log in logs)
    partial = any(log.partial for log in logs)
    return Profile(files, totals, log_warnings(logs, files), partial, anonymised, pace_of(readers))


def _as_if_unstaged(files: Files) -> Files:
    """In the log of a staged job, map the paths of local copies back to their sources, and drop stager's own files."""
    start = os.fsencode(folder_name(""))
    rows = [row for row, path in enumerate(files.path.tolist()) if start in path]
    if not rows:
        return files
    inside = re.compile(rb".*?/\.?%s[^/]+/(?:files(/.*)|.*)" % start, re.DOTALL)
    files.path[rows] = [match[1] or b"" if (match := inside.match(path)) else path for path in files.path[rows]]
    return files.take(files.path != b"").merge_equal_paths()


def _activity(log: Log, module: str, records: NDArray[np.void], files: Files) -> Floats:
    """Each record's rank, first and last read, calls and seconds."""
    last_read = log.start + records["times"][:, (POSIX_TIMES if module == "POSIX" else STDIO_TIMES)["last_read"]]
    calls = np.where(files.reads > 0, files.opens + files.reads, 0)
    return np.array([records["rank"], files.first_read, last_read, calls, files.read_seconds + files.meta_seconds])


def _readers(log: Log, activity: list[Floats]) -> Readers:
    rows = np.hstack([np.empty((5, 0)), *activity])
    # The files that all ranks opened are logged once, under rank -1, and count as shared out evenly.
    by_all = by_process(*rows[:, rows[0] < 0]) / [[1], [1], [max(log.processes, 1)], [max(log.processes, 1)]]
    ranks = np.arange(min(log.processes, _MAX_RANKS) * by_all.shape[1])
    shares = np.vstack([ranks, by_all.repeat(len(ranks), axis=1)])
    return by_process(*np.hstack([rows[:, rows[0] >= 0], shares]))


def _posix_files(log: Log, records: NDArray[np.void]) -> Files:
    counters = np.maximum(records["counters"], 0)  # -1 means "not measured"
    opens = posix_opens(counters)
    read_sizes = counters[:, Posix.READ_SIZES].copy()
    empty_reads = _empty_reads(counters, opens)
    read_sizes[:, 0] -= empty_reads
    changes = [Posix.WRITES, Posix.RENAME_SOURCES, Posix.RENAME_TARGETS, Posix.BYTES_WRITTEN]
    return Files.of(
        log.names_of(records["id"]),
        opens=opens,
        reads=counters[:, Posix.READS],
        empty_reads=empty_reads,
        read_sizes=read_sizes,
        bytes_read=counters[:, Posix.BYTES_READ],
        bytes_written=counters[:, Posix.BYTES_WRITTEN],
        written=counters[:, changes].any(axis=1),
        extent=extent(counters, Posix),
        consecutive_reads=counters[:, Posix.CONSEC_READS],
        sequential_reads=counters[:, Posix.SEQ_READS],
        **_times(log, records["times"], POSIX_TIMES),
    )


def _stdio_files(log: Log, records: NDArray[np.void]) -> Files:
    counters = np.maximum(records["counters"], 0)
    return Files.of(
        log.names_of(records["id"]),
        opens=stdio_opens(counters),
        reads=counters[:, Stdio.READS],
        bytes_read=counters[:, Stdio.BYTES_READ],
        bytes_written=counters[:, Stdio.BYTES_WRITTEN],
        written=counters[:, [Stdio.WRITES, Stdio.BYTES_WRITTEN]].any(axis=1),
        extent=extent(counters, Stdio),
        **_times(log, records["times"], STDIO_TIMES),
    )


def _empty_reads(counters: Integers, opens: Integers) -> Integers:
    unexplained: Integers = np.maximum(counters[:, Posix.SIZE_READ_0_100] - tiny_calls(counters), 0)
    # With all four commonest sizes taken there may be more tiny ones. A reader then meets the end about once an open.
    at_most: Integers = np.where(counters[:, Posix.COMMON_COUNTS].all(axis=1), np.maximum(opens, 1), unexplained)
    return np.minimum(unexplained, at_most)


def _times(log: Log, times: Floats, places: dict[str, int]) -> dict[str, Floats]:
    """The time columns. Darshan writes 0 for never, and a mapped file has only the time of its open."""
    first_read, first_open = times[:, places["first_read"]], times[:, places["first_open"]]
    first_use = np.where(first_read > 0, first_read, first_open)
    return {
        "first_read": np.where(first_use > 0, log.start + first_use, np.inf),
        "read_seconds": times[:, places["read_seconds"]],
        "meta_seconds": times[:, places["metadata_seconds"]],
    }
