"""Darshan's POSIX, STDIO, MPI-IO and HDF5 records, DXT traces and heat maps as parts."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial

import numpy as np
from numpy.typing import NDArray

from stager.profiles.darshan.counters import (
    H5D,
    H5F_TIMES,
    POSIX_TIMES,
    STANDARD_STREAMS,
    STDIO_TIMES,
    MpiIo,
    Posix,
    Stdio,
    extent,
    posix_opens,
    stdio_opens,
    tiny_calls,
)
from stager.profiles.darshan.libraries import LIBRARY_MODULES, library_counts, library_paths
from stager.profiles.darshan.logs import Log, read_logs
from stager.profiles.table import Floats, Integers
from stager.report.parts import (
    ALL_RANKS,
    FIRST_MOMENTS,
    HDF5,
    LAST_MOMENTS,
    MISSING,
    MPI_IO,
    POSIX,
    READ,
    READ_BINS,
    STDIO,
    WRITE,
    WRITE_BINS,
    Columns,
    Part,
)
from stager.report.spool import Spool

Records = NDArray[np.void]

MOST_CALLS = 100_000_000  # about 3 GB of temporary file

_POSIX_COUNTERS = {"reads": Posix.READS, "writes": Posix.WRITES, "seeks": Posix.SEEKS, "stats": Posix.STATS}
_POSIX_COUNTERS |= {"mmaps": Posix.MMAPS, "bytes_read": Posix.BYTES_READ, "bytes_written": Posix.BYTES_WRITTEN}
_STDIO_COUNTERS = {"reads": Stdio.READS, "writes": Stdio.WRITES, "seeks": Stdio.SEEKS}
_STDIO_COUNTERS |= {"bytes_read": Stdio.BYTES_READ, "bytes_written": Stdio.BYTES_WRITTEN}
_PARTIAL_TRACE = "the DXT trace is incomplete, so some single calls are missing; the counters do not depend on it"
_CLOCK_SLACK = 2  # older logs round their start and end to whole seconds


def darshan_parts(paths: Sequence[str], spool: Spool) -> Iterator[Part]:
    calls_left = MOST_CALLS
    for log, batches in read_logs(paths, _READERS):
        files, seconds = spool.catalog.number_paths(log.path, log.names), max(log.end - log.start, 0)
        latest = seconds + _CLOCK_SLACK if log.end else np.inf
        hosts, warnings = np.full(log.processes + 1, None), _warnings(log)
        for module, batch in batches:
            batch = batch[~np.isin(batch["id"], STANDARD_STREAMS) & (batch["rank"] < log.processes)]
            table, layer, read = _READERS[module]
            layers = np.full(len(batch), layer)
            if module == "HEATMAP":
                layers = np.array([_HEAT_MAPS.get(name, MISSING) for name in log.names_of(batch["id"])], np.int64)
                batch, layers = batch[layers != MISSING], layers[layers != MISSING]
            elif table == "calls":
                if len(batch) > calls_left:
                    warnings.append(f"only {MOST_CALLS:,} of the calls in the DXT trace were read")
                batch, layers = batch[:calls_left], layers[:calls_left]
                calls_left -= len(batch)
                ranks, rows = np.unique(np.maximum(batch["rank"], ALL_RANKS), return_index=True)
                hosts[ranks] = [host.partition(b"\0")[0].decode(errors="replace") for host in batch["host"][rows]]
            # The last process stands for all ranks together.
            process = np.where(batch["rank"] < 0, log.processes if log.processes > 1 else 0, batch["rank"])
            columns = read(batch)
            for name in columns.keys() & {*FIRST_MOMENTS, *LAST_MOMENTS}:
                moments = columns[name]
                moments[(moments <= 0) | (moments > latest)] = np.nan
                seconds = np.nanmax(moments, initial=seconds)
            if module == "H5D":
                file = spool.catalog.number_paths(log.path, library_paths(log, module, batch))
            else:
                file = files[log.places(batch["id"])]
            getattr(spool, table).add(columns | {"file": file, "process": process + spool.processes, "layer": layers})
        part = _part(log, hosts, seconds, spool.processes)
        spool.processes += len(part.processes["rank"])
        part.warnings += warnings
        yield part


def _warnings(log: Log) -> list[str]:
    warnings = [f"part of a log is left out, which changes no total: {reason}" for reason in log.left_out]
    for module in log.incomplete:
        if module in LIBRARY_MODULES:
            warnings.append(f"Darshan ran out of {module} records, so that layer's figures are too low")
        elif module.startswith("DXT"):
            warnings.append(_PARTIAL_TRACE)
    return warnings


def _part(log: Log, hosts: NDArray[np.object_], seconds: float, first_process: int) -> Part:
    ranks = np.append(np.arange(log.processes), ALL_RANKS)[: log.processes + (log.processes > 1)]
    processes = {
        "rank": ranks,
        "members": np.where(ranks == ALL_RANKS, log.processes, 1),
        "host": hosts[: len(ranks)],
        "command": np.full(len(ranks), log.command.strip(), object),
        "seconds": np.full(len(ranks), float(seconds)),
    }
    return Part(
        log.path, log.start, seconds, log.partial, first_process, processes, "Darshan log", log=log.without_names()
    )


def _posix(records: Records) -> Columns:
    counters = np.maximum(records["counters"], MISSING)
    known = np.maximum(counters, 0)
    opens = posix_opens(known)
    empty_reads = _empty_reads(known)
    known[:, Posix.SIZE_READ_0_100] -= np.maximum(empty_reads, 0)
    columns = {name: counters[:, place].copy() for name, place in _POSIX_COUNTERS.items()}
    columns |= _bins(known, Posix)
    for verb, calls, consecutive, sequential in (
        ("reads", Posix.READS, Posix.CONSEC_READS, Posix.SEQ_READS),
        ("writes", Posix.WRITES, Posix.CONSEC_WRITES, Posix.SEQ_WRITES),
    ):
        # Darshan counts a call at offset 0 as a jump back. If there are no other jumps, excuse one for each open.
        starts = np.clip(known[:, calls] - known[:, sequential], 0, opens)
        starts *= known[:, consecutive] == known[:, sequential]
        columns[f"consecutive_{verb}"] = known[:, consecutive] + starts
        columns[f"sequential_{verb}"] = known[:, sequential] + starts
    return {
        **columns,
        **_times(records, POSIX_TIMES),
        "opens": opens,
        "changed": known[:, Posix.RENAME_SOURCES] + known[:, Posix.RENAME_TARGETS],
        "syncs": known[:, Posix.FSYNCS] + known[:, Posix.FDSYNCS],
        "empty_reads": empty_reads,
        "extent": extent(known, Posix),
        "write_extent": _write_extent(known, Posix),
        "slowest_rank": np.where(records["rank"] < 0, counters[:, Posix.SLOWEST_RANK], MISSING),
    }


def _empty_reads(counters: Integers) -> Integers:
    """The calls in the lowest bin that the four commonest sizes do not explain, unless a fifth size may hide there."""
    reads, writes = counters[:, Posix.SIZE_READ_0_100], counters[:, Posix.SIZE_WRITE_0_100]
    unexplained = np.clip(reads + writes - tiny_calls(counters), 0, reads)
    return np.where((unexplained > 0) & counters[:, Posix.COMMON_COUNTS].all(axis=1), MISSING, unexplained)


def _stdio(records: Records) -> Columns:
    counters = np.maximum(records["counters"], 0)
    columns = {name: counters[:, place].copy() for name, place in _STDIO_COUNTERS.items()}
    for verb, others in (("reads", ("empty_reads", *READ_BINS)), ("writes", WRITE_BINS)):
        unknown = np.where(columns[verb] > 0, MISSING, 0)
        columns |= dict.fromkeys((f"consecutive_{verb}", f"sequential_{verb}", *others), unknown)
    return {
        **columns,
        **_times(records, STDIO_TIMES),
        "opens": stdio_opens(counters),
        "stats": np.zeros(len(records), np.int64),
        "syncs": np.zeros(len(records), np.int64),
        "extent": extent(counters, Stdio),
        "write_extent": _write_extent(counters, Stdio),
        "slowest_rank": np.where(records["rank"] < 0, counters[:, Stdio.SLOWEST_RANK], MISSING),
    }


def _library(name: str, module: type[MpiIo] | type[H5D], records: Records) -> Columns:
    return {
        **library_counts(name, records),
        **_bins(np.maximum(records["counters"], 0), module),
        **_times(records, POSIX_TIMES),
        "slowest_rank": np.where(records["rank"] < 0, records["counters"][:, module.SLOWEST_RANK], MISSING),
    }


def _hdf5_files(records: Records) -> Columns:
    """Reads and writes are in the records of data sets."""
    return {
        **library_counts("H5F", records),
        **{name: _seconds(records["times"][:, place]) for name, place in H5F_TIMES.items()},
        **{name: np.zeros(len(records)) for name in ("read_seconds", "write_seconds")},
    }


def _bins(counters: Integers, module: type[Posix] | type[MpiIo] | type[H5D]) -> Columns:
    kinds = (READ_BINS, module.SIZE_READ_0_100), (WRITE_BINS, module.SIZE_WRITE_0_100)
    return {name: counters[:, place].copy() for names, first in kinds for place, name in enumerate(names, first)}


def _write_extent(counters: Integers, module: type[Posix] | type[Stdio]) -> Integers:
    return np.where(counters[:, module.BYTES_WRITTEN] > 0, counters[:, module.MAX_BYTE_WRITTEN] + 1, 0)


def _times(records: Records, places: dict[str, int]) -> Columns:
    times = records["times"]
    columns = {name: _seconds(times[:, place]) for name, place in places.items()}
    columns["slowest_seconds"][records["rank"] >= 0] = np.nan
    return columns


def _seconds(values: Floats) -> Floats:
    return np.where((values >= 0) & (values < 2**32), values, np.nan)


def _transfers(batch: Records) -> Columns:
    return {
        "operation": np.where(batch["write"], WRITE, READ),
        "offset": batch["offset"].copy(),
        "bytes": batch["bytes"].copy(),
        "start": _seconds(batch["start"]),
        "seconds": np.maximum(_seconds(batch["end"]) - _seconds(batch["start"]), 0),
    }


_HEAT_MAPS = {b"heatmap:POSIX": POSIX, b"heatmap:STDIO": STDIO, b"heatmap:MPIIO": MPI_IO}
_READERS: dict[str, tuple[str, int, Callable[[Records], Columns]]] = {
    "POSIX": ("records", POSIX, _posix),
    "STDIO": ("records", STDIO, _stdio),
    "MPI-IO": ("records", MPI_IO, partial(_library, "MPI-IO", MpiIo)),
    "H5F": ("records", HDF5, _hdf5_files),
    "H5D": ("records", HDF5, partial(_library, "H5D", H5D)),
    "DXT_POSIX": ("calls", POSIX, _transfers),
    "DXT_MPIIO": ("calls", MPI_IO, _transfers),
    "HEATMAP": ("heat", MISSING, _transfers),
}
