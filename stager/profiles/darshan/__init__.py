"""From Darshan's POSIX and STDIO records to the per-file table. Other modules only repeat those bytes."""

import os
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from stager.profiles.darshan.gaps import log_warnings
from stager.profiles.darshan.logs import Log, read_logs
from stager.profiles.pace import Readers, by_process, pace_of
from stager.profiles.table import UNKNOWN, Files, Floats, Integers, Profile, Totals

# Anonymised logs hide these names, but keep their ids.
STANDARD_STREAMS = np.array([14734109647742566553, 15920181672442173319, 7238257241479193519], np.uint64)

_ROWS_BEFORE_MERGING = 500_000
_MOST_RANKS = 1_000_000


def read_darshan(paths: Sequence[str]) -> Profile:
    logs: list[Log] = []
    parts: list[Files] = []
    ids: list[NDArray[np.uint64]] = []
    readers: list[Readers] = []
    unmerged = 0
    for log, batches in read_logs(paths):
        in_log: list[Floats] = []
        for module, records in batches:
            if (streams := np.isin(records["id"], STANDARD_STREAMS)).any():
                records = records[~streams]
            parts.append((_posix_files if module == "POSIX" else _stdio_files)(log, records))
            ids.append(records["id"].copy())
            in_log.append(_activity(log, module, records, parts[-1]))
            unmerged += len(records)
        readers.append(_readers(log, in_log))
        logs.append(log.without_names())
        if unmerged > _ROWS_BEFORE_MERGING and len(logs) < len(
            paths
        ):  # every worker of every epoch may name every file
            _merge(parts, ids)
            unmerged = 0
    files = _merge(parts, ids)
    files.size = np.where((files.reads > 0) & ~files.written, files.extent, UNKNOWN)
    for program in {os.fsencode(log.command.partition(" ")[0]) for log in logs}:
        files.program |= files.path == np.array(program, dtype=object)
    anonymised = all(log.command.strip().isdigit() for log in logs)
    partial = any(log.partial for log in logs)
    return Profile(files, Totals.of(files), log_warnings(logs, files), partial, anonymised, pace_of(readers))


def _merge(parts: list[Files], ids: list[NDArray[np.uint64]]) -> Files:
    """Leaves each list with one item."""
    keys = np.concatenate([np.empty(0, np.uint64), *ids])
    parts[:] = [Files.concatenate(parts)]
    parts[0] = parts[0].merge(keys)
    ids[:] = [keys if len(parts[0]) == len(keys) else keys[np.sort(np.unique(keys, return_index=True)[1])]]
    return parts[0]


def _activity(log: Log, module: str, records: NDArray[np.void], files: Files) -> Floats:
    """Each record's rank, first and last read, calls and seconds."""
    last_read = log.start + records["times"][:, 5 if module == "POSIX" else 10]
    calls = np.where(files.reads > 0, files.opens + files.reads, 0)
    return np.array([records["rank"], files.first_read, last_read, calls, files.read_seconds + files.meta_seconds])


def _readers(log: Log, activity: list[Floats]) -> Readers:
    rows = np.hstack([np.empty((5, 0)), *activity])
    # The files that all ranks opened are logged once, under rank -1, and count as shared out evenly.
    by_all = by_process(*rows[:, rows[0] < 0]) / [[1], [1], [max(log.processes, 1)], [max(log.processes, 1)]]
    ranks = np.arange(min(log.processes, _MOST_RANKS) * by_all.shape[1])
    shares = np.vstack([ranks, by_all.repeat(len(ranks), axis=1)])
    return by_process(*np.hstack([rows[:, rows[0] >= 0], shares]))


def _posix_files(log: Log, records: NDArray[np.void]) -> Files:
    counters, times = np.maximum(records["counters"], 0), records["times"]  # -1 means "not measured"
    opens = np.maximum(counters[:, 0] - counters[:, 1] - counters[:, 2], 0)  # Darshan adds fileno and dup to them
    read_sizes = counters[:, 29:39].copy()
    empty_reads = _empty_reads(read_sizes[:, 0], opens, counters[:, 57:61], counters[:, 61:65])
    read_sizes[:, 0] -= empty_reads
    return Files.of(
        log.names_of(records["id"]),
        opens=opens,
        reads=counters[:, 3],
        empty_reads=empty_reads,
        read_sizes=read_sizes,
        bytes_read=counters[:, 14],
        bytes_written=counters[:, 15],
        written=counters[:, [4, 10, 11, 15]].any(axis=1),  # writes, renames from and to it, bytes
        extent=_extent(counters[:, 16], counters[:, 14]),
        consecutive_reads=counters[:, 18],
        sequential_reads=counters[:, 20],
        first_read=_first_use(log, times[:, 1], times[:, 0]),
        read_seconds=times[:, 8],
        meta_seconds=times[:, 10],
    )


def _stdio_files(log: Log, records: NDArray[np.void]) -> Files:
    counters, times = np.maximum(records["counters"], 0), records["times"]
    return Files.of(
        log.names_of(records["id"]),
        opens=np.maximum(counters[:, 0] - counters[:, 1], 0),  # without fdopen
        reads=counters[:, 2],
        bytes_read=counters[:, 7],
        bytes_written=counters[:, 6],
        written=counters[:, [3, 6]].any(axis=1),
        extent=_extent(counters[:, 8], counters[:, 7]),
        first_read=_first_use(log, times[:, 6], times[:, 3]),
        read_seconds=times[:, 2],
        meta_seconds=times[:, 0],
    )


def _empty_reads(lowest_bin: Integers, opens: Integers, common_sizes: Integers, common_counts: Integers) -> Integers:
    """Darshan bins empty reads with those of up to 100 bytes, but leaves them out of its four commonest sizes."""
    tiny = (common_counts * ((common_sizes > 0) & (common_sizes <= 100))).sum(axis=1)
    unexplained: Integers = np.maximum(lowest_bin - tiny, 0)
    # With all four places taken there may be more tiny sizes. A reader then meets the end about once an open.
    at_most: Integers = np.where(common_counts.all(axis=1), np.maximum(opens, 1), unexplained)
    return np.minimum(unexplained, at_most)


def _extent(highest_byte: Integers, bytes_read: Integers) -> Integers:
    return np.where(bytes_read > 0, highest_byte + 1, 0)  # the highest byte is 0 for unread and one-byte files alike


def _first_use(log: Log, first_read: Floats, first_open: Floats) -> Floats:
    """A mapped file has only the time of its open. 0 means never."""
    seconds = np.where(first_read > 0, first_read, first_open)
    return np.where(seconds > 0, log.start + seconds, np.inf)
