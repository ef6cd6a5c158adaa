"""What a profile cannot tell, so that its absence from a report is not taken for a zero."""

from typing import NamedTuple

import pandas as pd

from stager.report.facts import Facts
from stager.report.layers import layer_names

_SINGLE_CALLS = "That needs single calls: a trace, Darshan's DXT, or stager record --calls."


class Unknown(NamedTuple):
    topic: str
    reason: str


def unknowns(facts: Facts) -> list[Unknown]:
    run, tables, found = facts.run, facts.run._tables, []
    held = layer_names(tables.layers)
    if absent := [layer for layer in ("MPI-IO", "HDF5") if layer not in held]:
        reason = "Either the job made none, or the profiler did not watch them."
        if tables.sources == {"recording"}:
            reason = "A recording sees only the POSIX and stdio calls that they lead to, and does not tell those apart."
        found.append(Unknown(f"{' and '.join(absent)} calls", reason))
    if (run.processes["members"] > 1).any():
        reason = "Darshan sums them, as rank -1, unless DARSHAN_DISABLE_SHARED_REDUCTION is set."
        found.append(Unknown("each rank's part in files that all ranks used", reason))
    if not facts.sized:
        found.append(Unknown("file sizes", "Only how far each file was read or written is known."))
    if unsized := run.layers.index[run.layers[["bytes_read", "bytes_written"]].isna().any(axis=1)].tolist():
        found.append(Unknown(f"bytes in {' and '.join(unsized)}", "Some calls there do not say how much they moved."))
    if run.bandwidth["bytes"].fillna(1).any() and run.timeline.empty:
        found.append(Unknown("when bytes moved", _SINGLE_CALLS))
    if pd.isna((patterns := run.read_write_patterns)["first read"]):
        reason = "Too many calls fall on the same bytes to follow them." if patterns.attrs["sampled"] else _SINGLE_CALLS
        found.append(Unknown("which bytes were used again", reason))
    if len(run.files) and run.functions.empty:
        found.append(Unknown("time by function", _SINGLE_CALLS))
    return found
