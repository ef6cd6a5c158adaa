"""What the arguments of a call mean. All of Recorder's formats hold them as words with a space between."""

import functools
import os
from collections.abc import Callable, Sequence
from itertools import repeat
from typing import Any

import numpy as np
from numpy.typing import NDArray

from stager.profiles.table import Integers
from stager.profiles.traces.calls import FUNCTIONS, MISSING, NUMBERS, OPERATION_OF, Operation, is_among
from stager.profiles.traces.collector import MAX_BYTES, MAX_NUMBER, Numbering, Parsed, open_flags

Words = NDArray[np.object_]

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
_FIRST_MPI_HANDLE = 1 << 31  # above every descriptor
FUNCTION_NUMBERS = {name.encode(): number for name, number in NUMBERS.items()}


def look_up(table: dict[bytes, int], words: Any) -> Integers:
    return np.fromiter(map(table.get, words, repeat(MISSING)), np.int64, len(words))


def numbers(words: Any) -> Integers:
    try:
        found = np.fromiter(map(int, words), np.int64, len(words))
    except (ValueError, OverflowError):
        found = np.array([int(word) if len(word) < 18 and word.isdigit() else MISSING for word in words], np.int64)
    return np.where((found > -MAX_NUMBER) & (found < MAX_NUMBER), found, MISSING)


def split(texts: Sequence[bytes]) -> tuple[Words, Integers, Integers]:
    """All words, and for each text the place of its first word and their number."""
    joined = b" ".join(texts)
    words = joined.split(b" ")
    blanks = np.flatnonzero(np.frombuffer(joined, np.uint8) == ord(" "))
    ends = np.cumsum(np.fromiter(map(len, texts), np.int64, len(texts)) + 1)
    bounds = np.append(0, np.searchsorted(blanks, ends - 1) + 1)
    return np.fromiter(words, object, len(words)), bounds[:-1], np.diff(bounds)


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
            calls["result" if role == "target" else "name"][rows] = self.names.of(words)
            if role == "created":
                calls["flags"][rows] = os.O_WRONLY
        elif role in ("fh", "opened"):
            calls["handle" if role == "fh" else "result"][rows] = self._mpi_files.of(words) + _FIRST_MPI_HANDLE
        elif role in ("times", "type"):
            factors, each = numbers(words) if role == "times" else look_up(_TYPE_SIZES, words), calls["bytes"][rows]
            fits = (factors >= 0) & (each >= 0) & (factors * each.astype(float) < MAX_BYTES)
            calls["bytes"][rows] = np.where(fits, factors * each, MISSING)
        elif role in _FLAGS:
            calls["flags"][rows] = _FLAGS[role](words)
        else:
            calls["handle" if role == "fd" else role][rows] = numbers(words)


_FLAGS: dict[str, Callable[[Words], Any]] = {
    "mode": lambda words: [open_flags(word.decode("latin-1")) for word in words],
    "amode": lambda words: np.where(numbers(words) & _MPI_MODE_RDONLY, os.O_RDONLY, os.O_RDWR),
    "whence": functools.partial(look_up, _WHENCE),
}
