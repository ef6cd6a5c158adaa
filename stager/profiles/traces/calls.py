"""The calls that a trace may hold, and the columns in which every format gives them."""

import enum
from dataclasses import dataclass, fields
from typing import Any

import numpy as np
from numpy.typing import NDArray

from stager.profiles.table import Floats, Integers, Mask

MISSING = -1


class Layer(enum.IntEnum):
    """Only POSIX and STDIO reach storage, and neither repeats the other. The others' bytes pass through them."""

    POSIX = 0
    STDIO = 1
    MPIIO = 2
    HDF5 = 3


class Operation(enum.IntEnum):
    OPEN = 0
    READ = 1
    WRITE = 2
    MMAP = 3
    STAT = 4
    SEEK = 5
    SYNC = 6
    CLOSE = 7
    ALLOCATE = 8  # fallocate, MPI_File_preallocate
    TRUNCATE = 9  # ftruncate, MPI_File_set_size
    SET_VIEW = 10
    RENAME = 11
    REMOVE = 12
    FLUSH = 13  # of a library's buffer, which is no sync
    DUP = 14


def _mpi_transfers(verb: str) -> str:
    blocking = ("", "_at", "_all", "_at_all", "_shared", "_ordered", "_all_begin", "_at_all_begin", "_ordered_begin")
    names = [*(verb + ending for ending in blocking), *(f"i{verb}{ending}" for ending in blocking[:5])]
    return " ".join(f"MPI_File_{name}" for name in names)


_NAMES = {
    Layer.POSIX: {
        Operation.OPEN: "open open64 openat openat64 creat creat64",
        Operation.READ: "read pread pread64 readv preadv preadv64 preadv2",
        Operation.WRITE: "write pwrite pwrite64 writev pwritev pwritev64 pwritev2 sendfile sendfile64",
        Operation.MMAP: "mmap mmap64",
        Operation.STAT: "stat stat64 lstat lstat64 fstat fstat64 __xstat __xstat64 __lxstat __lxstat64 __fxstat "
        "__fxstat64",
        Operation.SEEK: "lseek lseek64",
        Operation.SYNC: "fsync fdatasync",
        Operation.CLOSE: "close",
        Operation.ALLOCATE: "fallocate fallocate64 posix_fallocate posix_fallocate64",
        Operation.TRUNCATE: "truncate truncate64 ftruncate ftruncate64",
        Operation.RENAME: "rename",
        Operation.REMOVE: "unlink remove",
        Operation.DUP: "dup dup2",
    },
    Layer.STDIO: {
        Operation.OPEN: "fopen fopen64",
        Operation.READ: "fread fgets",
        Operation.WRITE: "fwrite fprintf vfprintf",
        Operation.SEEK: "fseek fseeko fseeko64",
        Operation.FLUSH: "fflush",
        Operation.CLOSE: "fclose",
    },
    Layer.MPIIO: {
        Operation.OPEN: "MPI_File_open",
        Operation.READ: _mpi_transfers("read"),
        Operation.WRITE: _mpi_transfers("write"),
        Operation.STAT: "MPI_File_get_size",
        Operation.SEEK: "MPI_File_seek",
        Operation.SYNC: "MPI_File_sync",
        Operation.CLOSE: "MPI_File_close",
        Operation.ALLOCATE: "MPI_File_preallocate",
        Operation.TRUNCATE: "MPI_File_set_size",
        Operation.SET_VIEW: "MPI_File_set_view",
    },
    Layer.HDF5: {
        Operation.OPEN: "H5Fopen H5Fcreate",
        Operation.READ: "H5Dread",
        Operation.WRITE: "H5Dwrite",
        Operation.FLUSH: "H5Fflush",
        Operation.CLOSE: "H5Fclose",
    },
}
_TABLE = [(name, layer, does) for layer in _NAMES for does, names in _NAMES[layer].items() for name in names.split()]
FUNCTIONS = tuple(name for name, _, _ in _TABLE)
NUMBERS = {name: number for number, name in enumerate(FUNCTIONS)}
LAYER_OF = np.array([layer for _, layer, _ in _TABLE])
OPERATION_OF = np.array([operation for _, _, operation in _TABLE])
IS_COLLECTIVE = np.array([name.startswith("MPI") and ("_all" in name or "_ordered" in name) for name in FUNCTIONS])


def is_among(operations: Integers, *wanted: Operation) -> Mask:
    return np.isin(np.arange(len(Operation)), wanted)[operations]


@dataclass
class Calls:
    """One array a column. The calls of one process on one file and layer are in order, within and across chunks."""

    process: Integers  # a place in `Trace.processes`
    rank: Integers  # MISSING if the process has none
    layer: Integers  # of Layer
    function: Integers  # a place in FUNCTIONS
    operation: Integers  # of Operation
    collective: Mask  # a collective read or write of MPI-IO
    file: Integers  # a place in `Trace.paths`
    start: Floats  # seconds after `Trace.start`
    end: Floats
    offset: Integers  # of a read, write or mapping, also where the call names none; MISSING if it cannot be told
    bytes: Integers  # moved or mapped; MISSING for other calls, for HDF5, and for MPI's derived types
    depth: Integers  # how many traced calls enclose this one; MISSING if the format does not say
    changes: Mask  # the call writes, renames or removes the file, or opens it for writing

    def __len__(self) -> int:
        return len(self.file)

    def take(self, rows: NDArray[Any]) -> "Calls":
        return Calls(*(getattr(self, column.name)[rows] for column in fields(self)))

    @property
    def reaches_storage(self) -> Mask:
        """The rows to count in totals, so that a call seen at several layers counts once."""
        return self.layer <= Layer.STDIO
