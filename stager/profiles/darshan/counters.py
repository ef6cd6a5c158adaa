"""The indices of the counters in Darshan's records, and the figures derived from several counters.

The indices are those of Darshan's `darshan-*-log-format.h`.
"""

from typing import Final

import numpy as np

from stager.profiles.table import Integers

# Anonymised logs hide these names, but keep their ids.
STANDARD_STREAMS = np.array([14734109647742566553, 15920181672442173319, 7238257241479193519], np.uint64)


class Posix:
    """Indices into `counters`."""

    OPENS, FILENOS, DUPS, READS, WRITES, SEEKS, STATS, MMAPS, FSYNCS, FDSYNCS = range(10)
    RENAME_SOURCES, RENAME_TARGETS = 10, 11
    BYTES_READ, BYTES_WRITTEN, MAX_BYTE_READ, MAX_BYTE_WRITTEN = 14, 15, 16, 17
    CONSEC_READS, CONSEC_WRITES, SEQ_READS, SEQ_WRITES = 18, 19, 20, 21
    SIZE_READ_0_100, SIZE_WRITE_0_100 = 29, 39
    READ_SIZES = slice(29, 39)
    COMMON_SIZES, COMMON_COUNTS = slice(57, 61), slice(61, 65)  # of reads and writes together
    SLOWEST_RANK = 67


class Stdio:
    """Indices into `counters`."""

    OPENS, FDOPENS, READS, WRITES, SEEKS = range(5)
    BYTES_WRITTEN, BYTES_READ, MAX_BYTE_READ, MAX_BYTE_WRITTEN = 6, 7, 8, 9
    SLOWEST_RANK = 12


class MpiIo:
    """Indices into `counters`. Reads and writes are counted apart as independent, collective, split and nonblocking."""

    COUNTS: Final = {
        **{"opens": (0, 1), "reads": (2, 4, 6, 8), "writes": (3, 5, 7, 9), "syncs": (10,), "views": (12,)},
        **{"collective_reads": (4, 6), "collective_writes": (5, 7), "bytes_read": (14,), "bytes_written": (15,)},
    }
    SIZE_READ_0_100, SIZE_WRITE_0_100 = 19, 29
    SLOWEST_RANK = 49


class H5F:
    """Indices into `counters`, for an HDF5 file."""

    OPENS, FLUSHES = 0, 1


class H5D:
    """Indices into `counters`, for an HDF5 data set."""

    COUNTS: Final = {"reads": (1,), "writes": (2,), "syncs": (3,), "bytes_read": (4,), "bytes_written": (5,)}
    SIZE_READ_0_100, SIZE_WRITE_0_100 = 12, 22
    USE_MPIIO_COLLECTIVE, SLOWEST_RANK = 88, 92


# Indices into `times`. MPI-IO and H5D have the same as POSIX.
POSIX_TIMES = {"first_open": 0, "first_read": 1, "first_write": 2, "last_read": 5, "last_write": 6}
POSIX_TIMES |= {"read_seconds": 8, "write_seconds": 9, "metadata_seconds": 10, "slowest_seconds": 14}
STDIO_TIMES = {"first_open": 3, "first_write": 5, "first_read": 6, "last_write": 9, "last_read": 10}
STDIO_TIMES |= {"metadata_seconds": 0, "write_seconds": 1, "read_seconds": 2, "slowest_seconds": 12}
H5F_TIMES = {"first_open": 0, "metadata_seconds": 4}


def posix_opens(counters: Integers) -> Integers:
    """True opens. Darshan counts fileno and dup as opens too."""
    return np.maximum(counters[:, Posix.OPENS] - counters[:, Posix.FILENOS] - counters[:, Posix.DUPS], 0)


def stdio_opens(counters: Integers) -> Integers:
    """True opens. Darshan counts fdopen as an open too."""
    opens: Integers = np.maximum(counters[:, Stdio.OPENS] - counters[:, Stdio.FDOPENS], 0)
    return opens


def extent(counters: Integers, module: type[Posix] | type[Stdio]) -> Integers:
    """The highest byte read, plus one. Darshan's own counter is 0 for unread and one-byte files alike."""
    return np.where(counters[:, module.BYTES_READ] > 0, counters[:, module.MAX_BYTE_READ] + 1, 0)


def tiny_calls(counters: Integers) -> Integers:
    """Calls of 1 to 100 bytes among the four commonest sizes. Empty reads share their bin, but are never listed."""
    sizes = counters[:, Posix.COMMON_SIZES]
    calls: Integers = (counters[:, Posix.COMMON_COUNTS] * ((sizes > 0) & (sizes <= 100))).sum(axis=1)
    return calls
