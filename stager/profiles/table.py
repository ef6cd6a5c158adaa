"""The per-file table that every reader gives: one array a column."""

# ruff: noqa: RUF009 (`_column` is `dataclasses.field`)

from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass, field, fields, replace
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from stager.profiles.pace import Pace
from stager.recording.rows import SIZE_BIN_TOPS
from stager.util.paths import is_code

if TYPE_CHECKING:
    from stager.profiles.traces import Trace

UNKNOWN = -1

Integers = NDArray[np.int64]
Floats = NDArray[np.float64]
Mask = NDArray[np.bool_]
Rows = NDArray[np.intp]


def _column(dtype: type, merge: np.ufunc, fill: float = 0, shape: tuple[int, ...] = ()) -> Any:
    """`merge` joins two rows of one file; `fill` is the default for a reader that lacks the column."""
    return field(metadata={"dtype": dtype, "merge": merge, "fill": fill, "shape": shape})


@dataclass
class Files:
    path: NDArray[np.object_]  # bytes
    size: Integers = _column(np.int64, np.maximum, UNKNOWN)
    measured: Mask = _column(bool, np.logical_or)  # the size is the file's own, and no estimate
    extent: Integers = _column(np.int64, np.maximum)  # the highest byte read, plus one
    opens: Integers = _column(np.int64, np.add)
    reads: Integers = _column(np.int64, np.add)  # with the empty ones
    empty_reads: Integers = _column(np.int64, np.add)
    sequential_reads: Integers = _column(np.int64, np.add)  # at a higher offset than the read before
    consecutive_reads: Integers = _column(np.int64, np.add)  # just where the read before ended
    # Reads that returned data, by size. Those through stdio are in no bin.
    read_sizes: Integers = _column(np.int64, np.add, shape=(len(SIZE_BIN_TOPS) + 1,))
    bytes_read: Integers = _column(np.int64, np.add)
    bytes_mapped: Integers = _column(np.int64, np.add)  # which count as read too
    bytes_written: Integers = _column(np.int64, np.add)
    written: Mask = _column(bool, np.logical_or)
    program: Mask = _column(bool, np.logical_or)
    read_seconds: Floats = _column(np.float64, np.add)
    meta_seconds: Floats = _column(np.float64, np.add)
    first_read: Floats = _column(np.float64, np.minimum, np.inf)  # seconds since 1970; rows that tie keep their order
    # A file that was only listed counts as read this many times, in reads of this size (0: one read a pass).
    # `sizes.measure` turns both into counts once it knows the file's size.
    assumed_passes: Floats = _column(np.float64, np.maximum)
    assumed_read_size: Integers = _column(np.int64, np.maximum)
    inferred: Mask = _column(bool, np.logical_and)  # in no source, but part of the same data set

    @classmethod
    def of(cls, paths: Sequence[bytes] | NDArray[np.object_], **given: Any) -> "Files":
        """A table with the columns given, as arrays or one value for all rows."""
        columns = {}
        for column in fields(cls)[1:]:
            about = column.metadata
            columns[column.name] = np.zeros((len(paths), *about["shape"]), about["dtype"])
            value = given.pop(column.name, about["fill"] or None)
            if value is not None:
                columns[column.name][:] = value
        return cls(np.asarray(paths, dtype=object), **columns, **given)

    @classmethod
    def concatenate(cls, parts: Sequence["Files"]) -> "Files":
        if len(parts) < 2:
            return parts[0] if parts else cls.of([])
        return cls(*(np.concatenate([getattr(part, column.name) for part in parts]) for column in fields(cls)))

    def __len__(self) -> int:
        return len(self.path)

    def take(self, rows: Mask | Rows) -> "Files":
        if rows.dtype == bool and rows.all():
            return self
        return Files(*(getattr(self, column.name)[rows] for column in fields(self)))

    def merge(self, keys: NDArray[Any]) -> "Files":
        """One row for each key, in the place and under the path of its first row."""
        ordered = np.sort(keys)
        repeated = np.zeros(len(self), bool)
        repeated[1:] = ordered[1:] == ordered[:-1]
        if not repeated.any():
            return self
        order = np.argsort(keys, kind="stable")
        first = np.zeros(len(self), bool)
        first[order[~repeated]] = True
        merged = self.take(first)
        targets = (np.cumsum(first) - 1)[order[~repeated]][np.cumsum(~repeated) - 1][repeated]
        for column in fields(self)[1:]:
            column.metadata["merge"].at(
                getattr(merged, column.name), targets, getattr(self, column.name)[order[repeated]]
            )
        return merged

    def merge_equal_paths(self) -> "Files":
        numbers: dict[bytes, int] = {}
        return self.merge(np.fromiter(map(numbers.setdefault, self.path, range(len(self))), np.int64, len(self)))

    def with_renamed_folders(self) -> "Files":
        """Mark as written the files inside folders that the job renamed."""
        folders = self.path[self.written & (self.reads == 0) & (self.bytes_written == 0)]
        return replace(self, written=self.written | lie_under(self.path, folders))

    @property
    def data_reads(self) -> Integers:
        return self.reads - self.empty_reads

    @property
    def mean_read_size(self) -> Floats:
        return self.bytes_read / np.maximum(self.data_reads, 1)

    @property
    def passes(self) -> Floats:
        """How many times over the file was read."""
        # Darshan charges some reads of other files to a closed one. Its extent then grows with its bytes.
        return self.bytes_read / np.maximum(np.maximum(self.size, self.extent), 1) + self.assumed_passes

    @property
    def scattered_reads(self) -> Floats:
        """For each MB of the file, the reads that did not go on from the one before. A mapping faults every 128 kB."""
        jumps = np.maximum(self.read_sizes.sum(axis=1) - self.consecutive_reads - self.opens, 0)
        counted = np.where(self.assumed_passes > 0, 0, jumps + self.bytes_mapped / 128e3)
        return counted / (np.maximum(np.maximum(self.size, self.extent), 1) / 1e6)

    @property
    def code(self) -> Mask:
        named: Mask = np.fromiter(map(is_code, self.path), bool, len(self))
        return named | self.program

    @property
    def inputs(self) -> Mask:
        """Data that the job read and left as it was."""
        return (self.reads > 0) & ~self.written & ~self.code


class Merger:
    """Merges rows as they come, so that memory follows the number of files, however often each is named."""

    def __init__(self) -> None:
        self._numbers: dict[Hashable, int] = {}
        self._files = Files.of([])

    def add(self, keys: Iterable[Hashable], rows: Files) -> None:
        """A file keeps the place and the path of its first row."""
        before, known = len(self._numbers), self._numbers
        numbers = np.array([known.setdefault(key, len(known)) for key in keys], np.int64)
        if len(known) > len(self._files):
            self._resize(len(known) * 9 // 8)
        first = numbers > np.maximum.accumulate(np.append(before - 1, numbers))[:-1]
        new, repeated, targets = rows.take(first), rows.take(~first), numbers[~first]
        for column in fields(Files):
            merged, values = getattr(self._files, column.name), getattr(repeated, column.name)
            merged[before : len(known)] = getattr(new, column.name)
            if column.metadata and len(targets):
                # Each bin on its own, since `at` is fast in one dimension only.
                for into, added in zip(np.atleast_2d(merged.T), np.atleast_2d(values.T), strict=True):
                    column.metadata["merge"].at(into, targets, added)

    def finish(self) -> Files:
        self._resize(len(self._numbers))
        self._numbers.clear()
        return self._files

    def _resize(self, rows: int) -> None:
        for column in fields(Files):
            array = getattr(self._files, column.name)
            array.resize((rows, *array.shape[1:]), refcheck=False)  # in place, and no view outlives `add`


def lie_under(paths: Sequence[bytes] | NDArray[np.object_], folders: Iterable[bytes]) -> Mask:
    """Which paths lie under any of `folders`. Those may include files, since a profile does not tell them apart."""
    known = dict.fromkeys(folders, True)
    if not known:
        return np.zeros(len(paths), bool)

    def is_inside(path: bytes) -> bool:
        walked = []
        while (path := path.rpartition(b"/")[0]) and path not in known:
            walked.append(path)
        answer = known.get(path, False)
        known.update(dict.fromkeys(walked, answer))
        return answer

    return np.fromiter(map(is_inside, paths), bool, len(paths))


@dataclass(frozen=True)
class Totals:
    """What the sources hold, before aliases are merged or anything is left out or inferred."""

    files: int
    files_read: int
    bytes_read: int
    reads: int
    bytes_written: int

    @classmethod
    def of(cls, files: Files) -> "Totals":
        read = (files.bytes_read > 0) | (files.assumed_passes > 0)
        sums = (read, files.bytes_read, files.reads, files.bytes_written)
        return cls(len(files), *(int(column.sum()) for column in sums))


@dataclass(frozen=True)
class Profile:
    files: Files
    totals: Totals
    warnings: list[str] = field(default_factory=list)
    partial: bool = False  # the job used more files than the sources name
    anonymised: bool = False  # the names lead to no file
    pace: Pace = field(default_factory=Pace)
    sources: Sequence[str] = ()  # the logs, lists and folders that it was read from
    traces: Sequence["Trace"] = ()  # those among the sources, with their single calls and their own, unmapped paths
