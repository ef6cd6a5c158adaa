"""The per-file table in a file, from which a plan is made with no parsing. See docs/formats.md."""

import io
import zipfile
from collections.abc import Container, Sequence
from typing import Any, BinaryIO, NamedTuple

import numpy as np
from numpy.typing import NDArray

from stager.profiles.table import Files
from stager.util.npz import DAMAGE, StoredArray, join_paths, read_paths, write_arrays

MAX_BYTES = 250 * 10**6  # the history keeps no larger one

_COLUMNS = (
    *("size", "extent", "opens", "reads", "empty_reads", "sequential_reads", "consecutive_reads", "read_sizes"),
    *(
        "bytes_read",
        "bytes_mapped",
        "bytes_written",
        "written",
        "program",
        "read_seconds",
        "meta_seconds",
        "first_read",
    ),
)


class DamagedTable(Exception):
    pass


class Table(NamedTuple):
    files: Files
    gone: Sequence[bytes]  # looked for, and not there
    complete: bool
    readers: float  # that ran concurrently


def write_table(file: BinaryIO, table: Table) -> None:
    arrays = {name: _narrow(getattr(table.files, name)) for name in _COLUMNS}
    arrays |= {"path": join_paths(table.files.path), "gone": join_paths(dict.fromkeys(table.gone))}
    arrays |= {"complete": np.array(table.complete), "readers": np.array(table.readers)}
    write_arrays(file, arrays)


def read_table(file: BinaryIO, without: Container[bytes] = ()) -> Table:
    """Read the rows whose paths are not in `without`. If there are none, the columns are not decompressed."""
    if file.seek(0, io.SEEK_END) > MAX_BYTES:
        raise DamagedTable
    file.seek(0)
    contents = io.BytesIO(file.read())  # so that an OSError is the storage's fault, and never the table's
    try:
        with zipfile.ZipFile(contents) as archive:
            paths = np.array(list(read_paths(archive, "path")), dtype=object)
            rows = np.flatnonzero(~np.fromiter(map(without.__contains__, paths), bool, len(paths)))
            files = Files.of(paths[rows])
            for name in _COLUMNS if len(rows) else ():
                if name != "bytes_mapped" or f"{name}.npy" in archive.namelist():  # which is optional
                    getattr(files, name)[:] = StoredArray(archive, name, len(paths)).read()[rows]
            files.measured = files.size >= 0
            complete, readers = (StoredArray(archive, name, 1).read().item() for name in ("complete", "readers"))
            return Table(files, list(read_paths(archive, "gone")), bool(complete), float(readers))
    except DAMAGE as error:
        raise DamagedTable from error


def _narrow(column: NDArray[Any]) -> NDArray[Any]:
    """The column in the smallest type that holds it. Most counts fit a byte, and compress eight times as fast."""
    if column.dtype.kind == "f":
        return column.astype(np.float32)
    if column.dtype.kind == "i" and len(column):
        return column.astype(np.min_scalar_type(-int(column.max()) - 2))
    return column
