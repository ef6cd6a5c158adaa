"""Recorder's and DFTracer's traces as parts."""

import numpy as np
from numpy.typing import NDArray

from stager.profiles import traces
from stager.profiles.traces import FUNCTIONS, Calls, Operation, Trace
from stager.profiles.traces.counters import Counted, Counters
from stager.report.parts import (
    COUNTS,
    FIRST_MOMENTS,
    HDF5,
    LAST_MOMENTS,
    MISSING,
    MPI_IO,
    NO_RANK,
    OPERATIONS,
    POSIX,
    READ_BINS,
    STDIO,
    WRITE_BINS,
    Columns,
    Part,
)
from stager.report.spool import Spool

_LAYERS = np.array(
    [{"POSIX": POSIX, "STDIO": STDIO, "MPIIO": MPI_IO, "HDF5": HDF5}[each.name] for each in traces.Layer]
)
_NAMES = [each.name.lower() for each in Operation]
_OPERATIONS = np.array([OPERATIONS.index(name if name in OPERATIONS else "other") for name in _NAMES])
_UNTOLD = ("hits", "write_mmaps")


def trace_part(trace: Trace, spool: Spool) -> Part:
    files, first_process = spool.catalog.number_paths(trace.source, trace.paths), spool.processes
    functions = np.full(len(FUNCTIONS), MISSING)
    began, ended = np.full((2, len(trace.processes)), np.nan)
    counters = Counters(trace)
    for calls in trace.calls():
        for function in np.flatnonzero(np.bincount(calls.function)):
            functions[function] = spool.number_function(FUNCTIONS[function])
        counted = counters.count(calls)
        places = {"file": files[counted.rows["path"]], "process": counted.rows["process"].astype(int) + first_process}
        spool.records.add(places | _records(counted))
        spool.calls.add(
            {"file": files[calls.file], "process": calls.process + first_process} | _calls(calls, functions)
        )
        np.fmin.at(began, calls.process, calls.start)
        np.fmax.at(ended, calls.process, calls.end)
    spool.processes += len(trace.processes)
    processes = {
        "rank": np.array([NO_RANK if each.rank < 0 else each.rank for each in trace.processes], np.int64),
        "members": np.ones(len(trace.processes), np.int64),
        "host": np.array([each.host for each in trace.processes], object),
        "pid": np.array([each.pid for each in trace.processes], np.int64),
        "command": np.array([each.command for each in trace.processes], object),
        "seconds": ended - began,
    }
    return Part(
        trace.source,
        trace.start,
        trace.seconds,
        trace.truncated,
        first_process,
        processes,
        kind=f"{trace.tracer} trace",
        members=trace.read_from,
        warnings=list(trace.warnings),
    )


def _records(counted: Counted) -> Columns:
    rows = counted.rows
    columns: Columns = {name: rows[name].astype(np.int64) for name in ("size", *COUNTS) if name not in _UNTOLD}
    read_sizes = rows["read_sizes"].astype(np.int64)
    read_sizes[:, 0] -= rows["empty_reads"]
    columns |= dict(
        zip((*READ_BINS, *WRITE_BINS), (*read_sizes.T, *rows["write_sizes"].astype(np.int64).T), strict=True)
    )
    columns |= {"extent": rows["read_end"].copy(), "write_extent": rows["write_end"].copy()}
    for verb, moved, extent in (("read", "bytes_read", "extent"), ("write", "bytes_written", "write_extent")):
        columns[moved][counted.unsized[verb]] = MISSING
        for name in (f"consecutive_{verb}s", f"sequential_{verb}s", extent):
            columns[name][counted.unplaced[verb] | counted.unsized[verb]] = MISSING
    columns["empty_reads"][counted.unsized["read"]] = MISSING
    for name in (*FIRST_MOMENTS, *LAST_MOMENTS):
        columns[name] = np.where(rows[f"{name}_ns"] > 0, (rows[f"{name}_ns"] - 1) / 1e9, np.nan)
    return {
        **columns,
        **counted.extra,
        "layer": _LAYERS[counted.layer],
        **{f"{verb}_seconds": rows[f"{verb}_ns"] / 1e9 for verb in ("read", "write", "open")},
        "metadata_seconds": (rows["open_ns"] + rows["metadata_ns"]) / 1e9,
    }


def _calls(calls: Calls, functions: NDArray[np.int64]) -> Columns:
    return {
        "layer": _LAYERS[calls.layer],
        "function": functions[calls.function],
        "operation": _OPERATIONS[calls.operation],
        "offset": calls.offset,
        "bytes": calls.bytes,
        "start": calls.start,
        "seconds": calls.end - calls.start,
    }
