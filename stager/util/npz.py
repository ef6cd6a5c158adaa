"""NumPy's zip of arrays, in which recordings and the history are saved."""

import math
import re
import zipfile
import zlib
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, BinaryIO

import numpy as np
from numpy.typing import NDArray

from stager.util.limits import MAX_FILES, MAX_LINE, MAX_TEXT_BYTES

# What reading a damaged one may raise.
DAMAGE = (zipfile.BadZipFile, zlib.error, EOFError, ArithmeticError, LookupError, RuntimeError, TypeError, ValueError)

_HEADER = re.compile(rb"{'descr': '([<|][biuf][1248])', 'fortran_order': False, 'shape': \((\d*),? ?(\d*)\), } *\n")


def write_arrays(file: BinaryIO, arrays: Mapping[str, NDArray[Any]]) -> None:
    """As `numpy.savez_compressed`, which has no setting for speed."""
    with zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
        for name, array in arrays.items():
            with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                np.save(member, np.asarray(array, order="C"))


class StoredArray:
    """One array, read in pieces. `numpy.load` would first allocate whatever size the header claims."""

    def __init__(self, archive: zipfile.ZipFile, name: str, limit: int) -> None:
        info = archive.getinfo(f"{name}.npy")
        if info.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):  # the others inflate without bound
            raise ValueError(f"{name} has an unknown compression")
        self._member = archive.open(info)
        start = self._member.read(10)
        header = _HEADER.fullmatch(self._member.read(int.from_bytes(start[8:], "little")))
        if not header or not start.startswith(b"\x93NUMPY\1"):
            raise ValueError(f"{name} is no array of numbers")
        self._type, self.rows = np.dtype(header[1].decode()), int(header[2] or 1)
        self._shape = (int(header[3]),) if header[3] else ()
        self._row_size = math.prod(self._shape) * self._type.itemsize
        if self.rows > limit or not 0 < self._row_size <= 80:
            raise ValueError(f"{name} is over the limit of {limit:,} values")
        if self._member.tell() + self.rows * self._row_size != info.file_size:
            raise ValueError(f"{name} has the wrong length")

    def read(self, rows: int | None = None) -> NDArray[Any]:
        """The next rows, or all."""
        data = self._member.read((self.rows if rows is None else rows) * self._row_size)
        return np.frombuffer(data, self._type).reshape(-1, *self._shape)


def join_paths(paths: Iterable[bytes]) -> NDArray[np.uint8]:
    return np.frombuffer(b"\0".join([*paths, b""]), np.uint8)


def read_paths(archive: zipfile.ZipFile, name: str) -> Iterator[bytes]:
    """What `join_paths` made of distinct paths. A small file can inflate to a huge one only by repeating itself."""
    stored, rest, count = StoredArray(archive, name, MAX_TEXT_BYTES), b"", 0
    while block := stored.read(1 << 20).tobytes():
        *paths, rest = (rest + block).split(b"\0")
        if (count := count + len(paths)) > MAX_FILES or max(map(len, [rest, *paths])) > MAX_LINE:
            raise ValueError(f"over the limit of {MAX_FILES:,} paths of {MAX_LINE:,} bytes")
        if len(set(paths)) < len(paths):
            raise ValueError("a path is repeated")
        yield from paths
