"""Traces as profiles, for planning."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from stager.profiles.recordings import as_profile
from stager.profiles.table import Profile
from stager.profiles.traces.calls import Layer
from stager.profiles.traces.counters import Counters
from stager.profiles.traces.trace import Trace
from stager.recording.rows import FILE, Catalog, Process, Rows

_MOMENTS = [name for name in FILE.names or () if name.startswith(("first_", "last_"))]


def trace_profile(traces: Sequence[Trace]) -> Profile:
    catalog = Catalog()
    catalog.complete = not any(trace.truncated for trace in traces)
    profile = as_profile((rows for trace in traces for rows in _numbered(trace, catalog)), catalog)
    files = profile.files
    files = replace(files, size=np.where(files.measured | (files.extent == 0), files.size, files.extent))
    warnings = [warning for trace in traces for warning in trace.warnings]
    return replace(profile, files=files, warnings=warnings, traces=traces)


def _numbered(trace: Trace, catalog: Catalog) -> Iterator[Rows]:
    paths, first = catalog.number_paths(trace.source, trace.paths), len(catalog.processes)
    catalog.processes += [Process("", each.pid, 0, 0, None, tuple(each.command.split())) for each in trace.processes]
    for rows in _lowest_layer(trace):
        rows["path"], rows["process"] = paths[rows["path"]], rows["process"] + first
        for name in _MOMENTS:
            rows[name][rows[name] > 0] += int(trace.start * 1e9)
        yield rows


def _lowest_layer(trace: Trace) -> Iterator[Rows]:
    """The calls of POSIX and stdio. MPI-IO or HDF5 stands in for a file whose transfers no lower layer saw."""
    lowest = np.full(len(trace.paths), len(Layer))
    for layer in (Layer.STDIO, Layer.MPIIO, Layer.HDF5):
        if layer > Layer.STDIO and not (lowest == layer).any():
            continue
        counters = Counters(trace)
        for calls in trace.calls():
            counted = counters.count(calls)
            rows, layers = counted.rows, np.maximum(counted.layer, Layer.STDIO)
            rows["read_sizes"][counted.unplaced["read"]] = 0  # in a bin, they would count as jumps
            moves = (rows["reads"] > 0) | (rows["writes"] > 0) | (rows["mmaps"] > 0)
            np.minimum.at(lowest, rows["path"][moves], layers[moves])
            if layer > Layer.STDIO:
                yield rows[(layers == layer) & (lowest[rows["path"]] == layer)]
            else:
                outputs = rows["path"][(layers > layer) & (rows["write_opens"] + rows["writes"] > 0)]
                changed = np.zeros(len(outputs), FILE)
                changed["path"], changed["size"], changed["write_opens"] = outputs, -1, 1
                yield np.concatenate([rows[layers == layer], changed])
