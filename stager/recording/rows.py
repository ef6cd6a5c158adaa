"""A recording in memory: a row for each file and process, and one for each call."""

import itertools
import os
from collections.abc import Iterable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

import numpy as np
from numpy.typing import NDArray

from stager.util.errors import refuse_newer
from stager.util.limits import MAX_FILES, refuse_over

VERSION = 1
MAX_PROCESSES = 1_000_000
BATCH_ROWS = 16384

# The upper ends of all but the last bin of `read_sizes` and `write_sizes`, as in Darshan. Empty reads are in the first.
SIZE_BIN_TOPS = (100, 1 << 10, 10 << 10, 100 << 10, 1 << 20, 4 << 20, 10 << 20, 100 << 20, 1 << 30)
CALL_KINDS = {1: "open", 2: "read", 3: "write", 4: "mmap", 5: "stat", 6: "seek", 7: "sync", 8: "close"}


def _traffic(verb: str, total: str) -> list[tuple[Any, ...]]:
    numbers = [f"{verb}s", total, f"{verb}_ns", f"consecutive_{verb}s", f"sequential_{verb}s"]
    numbers += [f"{verb}_end", f"first_{verb}_ns", f"last_{verb}_ns"]
    return [*((name, "<i8") for name in numbers), (f"{verb}_sizes", "<u4", len(SIZE_BIN_TOPS) + 1)]


_COLUMNS = [
    *((name, "<i8") for name in ("size", "first_open_ns", "last_open_ns", "open_ns", "metadata_ns", "seeks")),
    ("mapped_bytes", "<i8"),
    *((name, "<u4") for name in ("opens", "write_opens", "hits", "stats", "mmaps", "write_mmaps", "syncs")),
    ("empty_reads", "<u4"),
    *_traffic("read", "bytes_read"),
    *_traffic("write", "bytes_written"),
]
FILE = np.dtype([("path", "<u4"), ("process", "<u4"), *_COLUMNS])
CALL = np.dtype(
    [("file", "<u4"), ("kind", "<u4"), ("offset", "<i8"), ("length", "<i8"), ("start_ns", "<i8"), ("ns", "<i8")]
)
CALLER = np.dtype([("path", "<u4"), ("process", "<u4")])
_COUNTERS = [name for name, *_ in _COLUMNS if name != "size" and not name.startswith(("first_", "last_"))]
_COUNTERS = [name for name in _COUNTERS if not name.endswith("_end")]

Rows = NDArray[np.void]
T = TypeVar("T")


class Process(NamedTuple):
    """One program in one process: a fork or an exec starts another."""

    host: str
    pid: int
    started_ns: int
    parent: int
    rank: int | None
    command: tuple[str, ...]


@dataclass(frozen=True)
class Recording:
    """Times are nanoseconds on the wall clock, and 0 for what never happened."""

    processes: list[Process]
    paths: list[bytes]  # distinct and absolute, as the job spelt them
    files: Rows  # of FILE: a row for each file and process, whose `path` and `process` index the lists above
    calls: Rows  # of CALL, whose `file` is a row of `files`; empty unless calls were recorded
    taken_ns: int
    complete: bool = True  # False if the recorder ran out of space, or part of a file was damaged

    def since(self, earlier: "Recording") -> "Recording":
        """What happened after an earlier snapshot of the same folder. `read_end` and `write_end` cover both."""
        process_ids = {process: number for number, process in enumerate(self.processes)}
        path_ids = {path: number for number, path in enumerate(self.paths)}
        processes = integers([process_ids.get(each, -1) for each in earlier.processes])[earlier.files["process"]]
        paths = integers([path_ids.get(each, -1) for each in earlier.paths])[earlier.files["path"]]
        keys = self.files["process"].astype(np.int64) << 32 | self.files["path"]
        _, rows, earlier_rows = np.intersect1d(keys, processes << 32 | paths, return_indices=True)

        files = self.files.copy()
        changed = files["last_write_ns"] > earlier.taken_ns  # also by a rename, which no counter shows
        active = changed.copy()
        for name in _COUNTERS:
            files[name][rows] -= earlier.files[name][earlier_rows]
        for name in ("opens", "reads", "writes", "mmaps", "stats", "seeks", "syncs"):
            active |= files[name] > 0
        # Only the very first call has a timestamp. For a file used before, the best lower bound is its only open
        # since `earlier`, or else the time of `earlier`.
        opened = np.where(files["opens"] == 1, files["last_open_ns"], earlier.taken_ns)
        for verb in ("open", "read", "write"):
            first, last, idle = files[f"first_{verb}_ns"], files[f"last_{verb}_ns"], files[f"{verb}s"] == 0
            if verb == "write":
                idle &= ~changed
            first[:] = np.where(first < earlier.taken_ns, np.minimum(opened, last), first)
            first[idle] = last[idle] = 0
            if verb != "open":
                files[f"{verb}_end"][idle] = 0

        calls = self.calls[self.calls["start_ns"] + self.calls["ns"] > earlier.taken_ns]
        return replace(self, files=files, calls=calls).select(active)

    def select(self, wanted: NDArray[np.bool_]) -> "Recording":
        """These rows of `files`, with their own calls, processes and paths."""
        files, calls = self.files[wanted], self.calls[wanted[self.calls["file"]]]
        calls["file"] = (np.cumsum(wanted) - 1)[calls["file"]]
        used_processes, files["process"] = np.unique(files["process"], return_inverse=True)
        used_paths, files["path"] = np.unique(files["path"], return_inverse=True)
        kept = [self.processes[number] for number in used_processes], [self.paths[number] for number in used_paths]
        return Recording(*kept, files, calls, self.taken_ns, self.complete)

    def outside(self, folder: str) -> NDArray[np.bool_]:
        """Which rows of `files` do not lie in the folder."""
        prefix = os.path.join(os.fsencode(folder), b"")
        return np.array([not path.startswith(prefix) for path in self.paths], bool).take(self.files["path"])


class Batch(NamedTuple):
    """Some rows of a recording. Their `path` and `process` are numbers in the catalog."""

    files: Rows
    calls: Rows  # whose `file` counts the rows of all batches
    callers: Rows  # of CALLER: the path and the process of each call


class Catalog:
    """What the batches of one reading share. It grows as they are read."""

    def __init__(self, paths_of: "Catalog | None" = None) -> None:
        self.processes: list[Process] = []
        self.paths: list[bytes] = paths_of.paths if paths_of else []
        self.rows = self.taken_ns = 0
        self.complete = True
        self._processes: dict[Process, int] = {}
        self._paths: dict[bytes, int] = paths_of._paths if paths_of else {}

    def number_processes(self, source: Path, processes: Iterable[Process]) -> NDArray[np.int64]:
        numbers = _number_each(processes, self._processes, self.processes)
        refuse_over(source, len(self.processes), MAX_PROCESSES, "processes")
        return numbers

    def number_paths(self, source: Path | str, paths: Iterable[bytes]) -> NDArray[np.int64]:
        numbers = _number_each(paths, self._paths, self.paths)
        refuse_over(source, len(self.paths), MAX_FILES, "files")
        return numbers


def _number_each(items: Iterable[T], numbers: dict[T, int], distinct: list[T]) -> NDArray[np.int64]:
    """Each item's place in `distinct`, to which the new ones are added."""
    found = integers([numbers.setdefault(item, len(numbers)) for item in items])
    distinct += reversed(list(itertools.islice(reversed(numbers), len(numbers) - len(distinct))))
    return found


def no_calls() -> tuple[Rows, Rows]:
    return np.zeros(0, CALL), np.zeros(0, CALLER)


def integers(values: list[int]) -> NDArray[np.int64]:
    return np.array(values, np.int64)


def check_version(path: Path, version: int) -> None:
    refuse_newer(path, "recording", version, VERSION)
