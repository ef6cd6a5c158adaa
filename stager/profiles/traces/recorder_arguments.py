"""What the arguments of a call mean. All of Recorder's formats hold them as words with a space between."""

import functools
import os
from collections import defaultdict
from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

from stager.profiles.table import Integers
from stager.profiles.traces.calls import FUNCTIONS, MISSING, NUMBERS, OPERATION_OF, Operation, is_among
from stager.profiles.traces.collector import MAX_BYTES, Numbering, Parsed, open_flags
from stager.profiles.traces.words import Words

# Up to 2.2 an `fd` is a number, and from 2.3 it is the file's path.
_ROLES = {
    "open open64": "path flags",
    "creat creat64 H5Fcreate": "created",
    "fopen fopen64": "path mode",
    "close fclose fsync fdatasync fflush ftruncate dup dup2": "fd",
    "read write": "fd _ bytes",
    "pread pread64 pwrite pwrite64": "fd _ bytes offset",
    "readv writev fprintf vfprintf": "fd bytes",
    "fread fwrite": "_ bytes times fd",
    "mmap mmap64": "_ bytes _ _ fd offset",
    "lseek lseek64 fseek fseeko": "fd offset flags",
    "__xstat __xstat64 __lxstat __lxstat64": "_ path",
    "__fxstat __fxstat64": "_ fd",
    "unlink remove truncate": "path",
    "rename": "path target",
    "MPI_File_open": "_ path amode _ opened",
    "MPI_File_seek": "fh offset whence",
    "H5Fopen": "path flags",  # H5F_ACC_RDWR has the value of O_WRONLY
}
_ROLES_OF = {name: roles for names, roles in _ROLES.items() for name in names.split()}
for _name in FUNCTIONS:
    if _name.startswith("MPI_File"):
        _transfer = " offset" * ("_at" in _name) + " _ bytes type"
        _ROLES_OF.setdefault(_name, "fh" + _transfer * ("read" in _name or "write" in _name))

_TYPES = {
    1: "BYTE CHAR SIGNED_CHAR UNSIGNED_CHAR CHARACTER PACKED INT8_T UINT8_T INTEGER1 C_BOOL",
    2: "SHORT UNSIGNED_SHORT INT16_T UINT16_T INTEGER2",
    4: "INT UNSIGNED FLOAT INT32_T UINT32_T INTEGER INTEGER4 REAL REAL4 LOGICAL WCHAR",
    8: "LONG UNSIGNED_LONG LONG_LONG LONG_LONG_INT UNSIGNED_LONG_LONG DOUBLE INT64_T UINT64_T INTEGER8 REAL8 "
    "DOUBLE_PRECISION COMPLEX COMPLEX8 C_COMPLEX C_FLOAT_COMPLEX AINT OFFSET COUNT",
    16: "LONG_DOUBLE REAL16 DOUBLE_COMPLEX COMPLEX16 C_DOUBLE_COMPLEX",
}
_TYPE_SIZES = {f"MPI_{name}".encode(): size for size, names in _TYPES.items() for name in names.split()}
_WHENCE = {b"MPI_SEEK_SET": os.SEEK_SET, b"MPI_SEEK_CUR": os.SEEK_CUR, b"MPI_SEEK_END": os.SEEK_END}
_MPI_MODE_RDONLY = 2  # in Open MPI and MPICH alike
_FIRST_MPI_HANDLE = 1 << 30  # above every descriptor
FUNCTION_NUMBERS = {name.encode(): number for name, number in NUMBERS.items()}


def look_up(table: dict[bytes, int], words: Words) -> Integers:
    return words.map(defaultdict(lambda: MISSING, table).__getitem__)


class Arguments:
    def __init__(self) -> None:
        self.names = Numbering[bytes]()
        self._mpi_files = Numbering[bytes]()

    def parse(
        self, functions: Integers, words: Words, firsts: Integers, counts: Integers, results: Integers | None = None
    ) -> Parsed:
        """Only Recorder 2.1 and 2.2 have `results`, and only those of calls that return a descriptor."""
        calls = {name: np.full(len(functions), MISSING) for name in ("name", "handle", "result", "offset", "bytes")}
        calls |= {"flags": np.full(len(functions), MISSING), "function": functions.copy()}
        for function in np.flatnonzero(np.bincount(functions + 1)[1:]):
            roles = _ROLES_OF.get(FUNCTIONS[function], "").split()
            rows = np.flatnonzero((functions == function) & (counts >= len(roles)))
            for place, role in enumerate(roles):
                if role != "_":
                    role = "path" if role == "fd" and results is None else role
                    self._fill(calls, rows, role, words[firsts[rows] + place])
        operations = OPERATION_OF[functions]
        if results is None:
            calls["function"][operations == Operation.DUP] = MISSING
        else:
            returns = is_among(operations, Operation.OPEN, Operation.DUP) & (functions < NUMBERS["MPI_File_open"])
            calls["result"][returns] = results[returns]
            calls["function"][returns & (results < 0)] = MISSING
        return calls

    def _fill(self, calls: Parsed, rows: NDArray[np.intp], role: str, words: Words) -> None:
        if role in ("path", "created", "target"):
            calls["result" if role == "target" else "name"][rows] = words.map(self.names.__getitem__)
            if role == "created":
                calls["flags"][rows] = os.O_WRONLY
        elif role in ("fh", "opened"):
            calls["handle" if role == "fh" else "result"][rows] = (
                words.map(self._mpi_files.__getitem__) + _FIRST_MPI_HANDLE
            )
        elif role in ("times", "type"):
            factors, each = words.integers() if role == "times" else look_up(_TYPE_SIZES, words), calls["bytes"][rows]
            fits = (factors >= 0) & (each >= 0) & (factors * each.astype(float) < MAX_BYTES)
            calls["bytes"][rows] = np.where(fits, factors * each, MISSING)
        elif role in _FLAGS:
            calls["flags"][rows] = _FLAGS[role](words)
        else:
            calls["handle" if role == "fd" else role][rows] = words.integers()


_FLAGS: dict[str, Callable[[Words], Integers]] = {
    "mode": lambda words: words.map(lambda word: open_flags(word.decode("latin-1"))),
    "amode": lambda words: np.where(words.integers() & _MPI_MODE_RDONLY, os.O_RDONLY, os.O_RDWR),
    "whence": functools.partial(look_up, _WHENCE),
}
