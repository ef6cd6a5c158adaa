"""A profile's rows, kept in a temporary file. There is one for each file in each epoch, and one for each call."""

import os
import tempfile
import weakref
from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from stager.recording.rows import BATCH_ROWS, Catalog
from stager.report.parts import Columns, blank, join, rows_in

_Place = tuple[int, np.dtype[Any]] | int  # a column's offset and type, or its only value


class SpooledTable:
    def __init__(self) -> None:
        self.rows = 0
        self._pending: list[Columns] = []
        self._pending_rows = 0
        self._batches: list[tuple[int, dict[str, _Place]]] = []
        self._file = tempfile.TemporaryFile(prefix="stager-report-")  # noqa: SIM115
        weakref.finalize(self, self._file.close)

    def add(self, columns: Columns) -> None:
        if rows := rows_in(columns):
            self._pending.append(columns)
            self.rows += rows
            self._pending_rows += rows
        if self._pending_rows >= BATCH_ROWS:
            self.flush()

    def flush(self) -> None:
        if self._pending:
            columns = self._pending[0] if len(self._pending) == 1 else join(self._pending)
            self._batches.append((self._pending_rows, {name: self._write(each) for name, each in columns.items()}))
            self._pending, self._pending_rows = [], 0
            self._file.flush()

    def _write(self, column: NDArray[Any]) -> _Place:
        if column.dtype.kind != "f":
            low, high = int(column.min()), int(column.max())
            if low == high:
                return low
            column = column.astype(np.min_scalar_type(min(low, -high - 1)))
        offset = self._file.tell()
        self._file.write(column.tobytes())
        return offset, column.dtype

    def batches(self, *names: str) -> Iterator[Columns]:
        for rows, places in self._batches:
            yield {name: self._read(name, rows, places.get(name)) for name in names}

    def _read(self, name: str, rows: int, place: _Place | None) -> NDArray[Any]:
        if place is None:
            return blank(name, rows)
        dtype = blank(name, 0).dtype
        if isinstance(place, int):
            return np.full(rows, place, dtype)
        return np.frombuffer(os.pread(self._file.fileno(), rows * place[1].itemsize, place[0]), place[1]).astype(dtype)


class Spool:
    """The rows of all parts. Their `file` is a number in the catalog, and `process` counts on from part to part.

    A reader adds the rows of every layer, each with its `layer`. `layers.py` decides which of them count in totals.
    A file and process may have several rows in a layer, which add up.
    """

    def __init__(self) -> None:
        self.catalog = Catalog()
        self.processes = 0
        self.records = SpooledTable()  # file, process, layer, changed (other than by writes), the columns in `parts`
        self.calls = SpooledTable()  # file, process, layer, function, operation, offset, bytes, start, seconds
        self.heat = SpooledTable()  # Darshan's heat map, with the same columns
        self.functions: dict[str, int] = {}

    def number_function(self, name: str) -> int:
        """A call's `function`, for a name such as pwrite64 or H5Dwrite."""
        return self.functions.setdefault(name, len(self.functions))

    def flush(self) -> None:
        for table in (self.records, self.calls, self.heat):
            table.flush()
