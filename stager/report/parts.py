"""What one Darshan log, recording or trace holds, in the columns that all share.

What a source cannot tell is MISSING or NaN, or a column left out; 0 says that it looked and there was none.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from stager.profiles.darshan.logs import Log

Columns = dict[str, NDArray[Any]]

MISSING = -1  # in a column of integers; floats use NaN
ALL_RANKS = -1  # Darshan's rank for a record that sums all of them
NO_RANK = -2

SIZE_LABELS = (
    *("up to 100 B", "100 B to 1 KiB", "1 to 10 KiB", "10 to 100 KiB", "100 KiB to 1 MiB", "1 to 4 MiB"),
    *("4 to 10 MiB", "10 to 100 MiB", "100 MiB to 1 GiB", "over 1 GiB"),
)
READ_BINS = tuple(f"reads_to_{top}" for top in ("100", "1k", "10k", "100k", "1m", "4m", "10m", "100m", "1g"))
READ_BINS += ("reads_over_1g",)
WRITE_BINS = tuple(name.replace("reads", "writes") for name in READ_BINS)  # empty writes are in the first
COUNTS = (
    *("opens", "hits", "reads", "empty_reads", "writes", "seeks", "stats", "mmaps", "write_mmaps", "syncs"),
    *("bytes_read", "bytes_written", "consecutive_reads", "sequential_reads", "consecutive_writes"),
    "sequential_writes",
)
LIBRARY_COUNTS = ("collective_reads", "collective_writes", "views")  # of MPI-IO and HDF5
SIZES = ("size", "extent", "write_extent")  # an extent is the highest byte read or written, plus one
DURATIONS = ("read_seconds", "write_seconds", "metadata_seconds", "open_seconds")
FIRST_MOMENTS = ("first_open", "first_read", "first_write")
LAST_MOMENTS = ("last_read", "last_write")
_FLOATS = {*DURATIONS, *FIRST_MOMENTS, *LAST_MOMENTS, "slowest_seconds", "start", "seconds"}
OPERATIONS = ("open", "read", "write", "mmap", "stat", "seek", "sync", "close", "other")
READ, WRITE = OPERATIONS.index("read"), OPERATIONS.index("write")
# A row's `layer`, from the top. libc is POSIX or stdio, for a source that does not tell them apart, and the default.
LAYERS = ("HDF5", "MPI-IO", "STDIO", "POSIX", "libc")
HDF5, MPI_IO, STDIO, POSIX, LIBC = range(len(LAYERS))


@dataclass
class Part:
    """Its rows are in the spool. There, moments are seconds after `start + shift`, and a column left out is missing."""

    source: str
    start: float  # seconds since 1970
    seconds: float
    truncated: bool
    first_process: int  # in the spool
    processes: Columns  # rank, members, host, pid, command, seconds
    kind: str = "recording"  # as the report names it, such as "Recorder trace"
    members: Sequence[str] = ()  # the files that a trace was read from
    shift: float = 0
    staged: bool = False
    log: Log | None = None
    warnings: list[str] = field(default_factory=list)


def blank(name: str, rows: int) -> NDArray[Any]:
    return np.full(rows, np.nan if name in _FLOATS else LIBC if name == "layer" else MISSING)


def is_missing(column: NDArray[Any]) -> NDArray[np.bool_]:
    missing: NDArray[np.bool_] = np.isnan(column) if column.dtype.kind == "f" else column == MISSING
    return missing


def rows_in(table: Columns) -> int:
    return len(next(iter(table.values()), ()))


def stack(tables: list[Columns], name: str, missing: Any) -> NDArray[Any]:
    """One column of several tables, end to end. Its type is that of `missing`."""
    dtype = np.array(missing).dtype
    pieces = [table[name] if name in table else np.full(rows_in(table), missing) for table in tables]
    return np.concatenate([np.empty(0, dtype), *pieces], dtype=dtype)


def join(tables: list[Columns]) -> Columns:
    names = dict.fromkeys(name for table in tables for name in table)
    return {name: stack(tables, name, blank(name, 1)[0]) for name in names}
