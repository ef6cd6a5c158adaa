"""What the preload library's recorder writes, as arrays. The format is in docs/formats/recording.md.

A job is recorded when it has the library in LD_PRELOAD and an existing folder in STAGER_RECORD.
"""

import json
import mmap
import os
import struct
import time
import uuid
import zipfile
import zlib
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from stager.errors import StagerError, describe

VERSION = 1
LIVE_SUFFIX = ".rec"
SAVED_SUFFIX = ".rec.npz"
INCOMPLETE_MARK = "incomplete"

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
_COUNTERS = [name for name, *_ in _COLUMNS if name != "size" and not name.startswith(("first_", "last_"))]
_COUNTERS = [name for name in _COUNTERS if not name.endswith("_end")]

_MAGIC = b"\0STGREC\0"
_CHUNK = struct.Struct("<8s6Iq3iI64s")
_FILE_PREFIX = np.dtype([("name", "<u4"), ("name_length", "<u4"), ("serial", "<u4"), ("private", "V12")])
_STORED_COUNTS = FILE.itemsize - 8
_STORED_SIZES = (_FILE_PREFIX.itemsize + _STORED_COUNTS, CALL.itemsize)

Rows = NDArray[np.void]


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
    complete: bool = True  # False if the recorder ran out of room, or part of a file was damaged

    def since(self, earlier: "Recording") -> "Recording":
        """What happened after an earlier reading of the same folder. `read_end` and `write_end` cover both."""
        process_ids = {process: number for number, process in enumerate(self.processes)}
        path_ids = {path: number for number, path in enumerate(self.paths)}
        processes = _integers([process_ids.get(each, -1) for each in earlier.processes])[earlier.files["process"]]
        paths = _integers([path_ids.get(each, -1) for each in earlier.paths])[earlier.files["path"]]
        keys = self.files["process"].astype(np.int64) << 32 | self.files["path"]
        _, rows, earlier_rows = np.intersect1d(keys, processes << 32 | paths, return_indices=True)

        files = self.files.copy()
        active = np.zeros(len(files), bool)
        for name in _COUNTERS:
            files[name][rows] -= earlier.files[name][earlier_rows]
        for name in ("opens", "reads", "writes", "mmaps", "stats", "seeks", "syncs"):
            active |= files[name] > 0
        # Only the first call ever is stamped. In a later stretch, its one open or else its start is the best bound.
        opened = np.where(files["opens"] == 1, files["last_open_ns"], earlier.taken_ns)
        for verb in ("open", "read", "write"):
            first, last, idle = files[f"first_{verb}_ns"], files[f"last_{verb}_ns"], files[f"{verb}s"] == 0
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

    def save(self, folder: str | os.PathLike[str], name: str = "") -> Path:
        """Add this to the folder as one compact file, which appears whole. A file of the same `name` is replaced."""
        target = Path(folder, (name or f"{self.taken_ns}-{uuid.uuid4().hex[:8]}") + SAVED_SUFFIX)
        about = {"version": VERSION, "taken_ns": self.taken_ns, "complete": self.complete, "processes": self.processes}
        arrays: dict[str, NDArray[Any]] = {
            "about": np.frombuffer(json.dumps(about).encode(), np.uint8),
            "paths": np.frombuffer(b"\0".join([*self.paths, b""]), np.uint8),
            **{f"files.{column}": self.files[column] for column in FILE.names or ()},
            **{f"calls.{column}": self.calls[column] for column in CALL.names or ()},
        }
        target.parent.mkdir(parents=True, exist_ok=True)
        partial = target.with_name(f".{uuid.uuid4().hex}.partial")
        try:
            # numpy.savez_compressed has no setting for speed.
            with zipfile.ZipFile(partial, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
                for key, array in arrays.items():
                    with archive.open(f"{key}.npy", "w", force_zip64=True) as member:
                        np.save(member, np.ascontiguousarray(array))
            partial.replace(target)
        finally:
            partial.unlink(missing_ok=True)
        return target


def recording_files(source: str | os.PathLike[str]) -> list[Path]:
    """The parts of a recording that lie in this folder, or the file itself if it is named like one."""
    source = Path(source)
    candidates = sorted(source.iterdir()) if source.is_dir() else [source]
    return [path for path in candidates if path.name.endswith((LIVE_SUFFIX, SAVED_SUFFIX))]


def is_recording(source: str | os.PathLike[str]) -> bool:
    """By content, since data sets have .rec files too."""
    for path in recording_files(source):
        if path.is_file():
            with path.open("rb") as file:
                if path.name.endswith(SAVED_SUFFIX) or _MAGIC in file.read(4096):
                    return True
    return False


def read_recording(source: str | os.PathLike[str], only: Callable[[Process], bool] | None = None) -> Recording:
    """Everything recorded so far in a folder, or in one of its files. The job may still be running.

    Of a live file, the rows of the processes that `only` refuses are not even read.
    """
    try:
        os.stat(source)
        parts = [_read_part(path, only) for path in recording_files(source)]
        if Path(source, INCOMPLETE_MARK).exists() or not parts:
            nothing = np.zeros(0, FILE), np.zeros(0, CALL)
            parts.append(Recording([], [], *nothing, time.time_ns(), not Path(source, INCOMPLETE_MARK).exists()))
    except OSError as error:
        raise StagerError(f"cannot read the recording: {describe(error)}") from error
    return combine(parts)


def combine(parts: list[Recording]) -> Recording:
    """Several recordings as one, row after row."""
    if len(parts) == 1:
        return parts[0]
    processes: dict[Process, int] = {}
    paths: dict[bytes, int] = {}
    files, calls = np.concatenate([part.files for part in parts]), np.concatenate([part.calls for part in parts])
    first_file = first_call = 0
    for part in parts:
        rows = files[first_file : first_file + len(part.files)]
        process_ids = [processes.setdefault(each, len(processes)) for each in part.processes]
        rows["process"] = _integers(process_ids)[rows["process"]]
        rows["path"] = _integers([paths.setdefault(each, len(paths)) for each in part.paths])[rows["path"]]
        calls["file"][first_call : first_call + len(part.calls)] += first_file
        first_file += len(part.files)
        first_call += len(part.calls)
    taken_ns = max(part.taken_ns for part in parts)
    return Recording(list(processes), list(paths), files, calls, taken_ns, all(part.complete for part in parts))


def _integers(values: list[int]) -> NDArray[np.int64]:
    return np.array(values, np.int64)


def _check_version(path: Path, version: int) -> None:
    if version > VERSION:
        raise StagerError(f"{path} is a recording of version {version}; this stager reads {VERSION}", "upgrade stager")


def _read_part(path: Path, only: Callable[[Process], bool] | None) -> Recording:
    if not path.is_file():
        raise StagerError(f"{path} is not a recording: it is not a regular file")
    with path.open("rb") as file:
        if path.name.endswith(SAVED_SUFFIX):
            try:
                with np.lib.npyio.NpzFile(file) as archive:
                    return _read_saved(path, archive)
            except (
                zipfile.BadZipFile,
                zlib.error,
                EOFError,
                LookupError,
                RuntimeError,
                TypeError,
                ValueError,
            ) as error:
                raise StagerError(
                    f"{path} is a damaged recording: {describe(error)}", "record the job again"
                ) from error
        if not os.fstat(file.fileno()).st_size:
            return _read_live(path, b"", only)
        with mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data:
            return _read_live(path, data, only)


def _read_saved(path: Path, archive: Any) -> Recording:
    about = json.loads(archive["about"].tobytes())
    _check_version(path, about["version"])
    processes = [Process(*fields)._replace(command=tuple(fields[-1])) for fields in about["processes"]]
    paths = archive["paths"].tobytes().split(b"\0")[:-1]
    files, calls = np.zeros(len(archive["files.path"]), FILE), np.zeros(len(archive["calls.file"]), CALL)
    for prefix, rows in (("files", files), ("calls", calls)):
        for column in rows.dtype.names or ():
            rows[column] = archive[f"{prefix}.{column}"]
    for numbers, among in ((files["path"], paths), (files["process"], processes), (calls["file"], files)):
        if (numbers >= len(among)).any():
            raise ValueError("a row refers to nothing")
    return Recording(processes, paths, files, calls, int(about["taken_ns"]), bool(about["complete"]))


class _Chunk(NamedTuple):
    kind: int
    process: Process
    first_record: int
    records: int
    end: int


def _chunks(path: Path, data: bytes | mmap.mmap) -> Iterator[_Chunk | None]:
    """None stands for damage. Zeros between chunks are room that a process has not begun to use."""
    at = 0
    while (start := data.find(_MAGIC, at)) >= 0:
        if data[at:start].strip(b"\0") and start - at > 8:
            yield None
        at = start + len(_MAGIC)
        header = data[start : start + _CHUNK.size].ljust(_CHUNK.size, b"\0")
        _, version, kind, size, first, used, _, started, pid, parent, rank, command_length, host = _CHUNK.unpack(header)
        _check_version(path, version)
        if start + size > len(data) and start + size <= path.stat().st_size:
            return  # appended while we read
        if kind > 1 or not _CHUNK.size + command_length <= first <= first + used <= size <= len(data) - start:
            yield None
            continue
        words = data[start + _CHUNK.size : start + _CHUNK.size + command_length].removesuffix(b"\0")
        command = tuple(os.fsdecode(words).split("\0")) if words else ()
        process = Process(os.fsdecode(host.rstrip(b"\0")), pid, started, parent, rank if rank >= 0 else None, command)
        at = start + size
        yield _Chunk(kind, process, start + first, used // _STORED_SIZES[kind], at)
    if not at and data[:].strip(b"\0") and data.find(_MAGIC, 0) < 0 and len(data) == path.stat().st_size:
        raise StagerError(f"{path} is not a recording", "make one with `stager record`")


def _stored(data: bytes | mmap.mmap, chunk: _Chunk) -> NDArray[np.uint8]:
    size = _STORED_SIZES[chunk.kind]
    return np.frombuffer(data[chunk.first_record : chunk.first_record + chunk.records * size], np.uint8).reshape(
        -1, size
    )


def _read_live(path: Path, data: bytes | mmap.mmap, only: Callable[[Process], bool] | None) -> Recording:
    taken_ns = time.time_ns()
    found = list(_chunks(path, data))
    chunks = [chunk for chunk in found if chunk]
    processes: dict[tuple[object, ...], tuple[int, Process]] = {}
    for chunk in chunks:  # only a process's first chunk holds its command
        processes.setdefault(chunk.process[:3], (len(processes), chunk.process))
    chunks = [chunk for chunk in chunks if not only or only(chunk.process)]
    file_chunks, call_chunks = ([chunk for chunk in chunks if chunk.kind == kind] for kind in (0, 1))

    def per_record(among: list[_Chunk], values: list[int]) -> NDArray[np.int64]:
        return np.repeat(_integers(values), _integers([chunk.records for chunk in among]))

    calls = np.frombuffer(bytearray().join(_stored(data, chunk).tobytes() for chunk in call_chunks), CALL)
    count = sum(chunk.records for chunk in file_chunks)
    files, prefixes, starts, row = np.zeros(count, FILE), np.zeros(count, _FILE_PREFIX), [], 0
    for chunk in file_chunks:
        stored, rows = _stored(data, chunk), slice(row, row + chunk.records)
        prefixes.view(np.uint8).reshape(count, _FILE_PREFIX.itemsize)[rows] = stored[:, :-_STORED_COUNTS]
        files.view(np.uint8).reshape(count, FILE.itemsize)[rows, -_STORED_COUNTS:] = stored[:, -_STORED_COUNTS:]
        starts.append(chunk.first_record - row * _STORED_SIZES[0])
        row += chunk.records

    name_starts = per_record(file_chunks, starts) + np.arange(count) * _STORED_SIZES[0] + prefixes["name"]
    name_ends = name_starts + prefixes["name_length"]
    inside = name_ends <= per_record(file_chunks, [chunk.end for chunk in file_chunks])
    rows_whole = np.flatnonzero(inside & (prefixes["name_length"] > 0))
    spans = zip(name_starts[rows_whole].tolist(), name_ends[rows_whole].tolist(), strict=True)
    paths: dict[bytes, int] = {}
    files["path"][rows_whole] = [paths.setdefault(data[start:end], len(paths)) for start, end in spans]
    files["process"] = per_record(file_chunks, [processes[chunk.process[:3]][0] for chunk in file_chunks])
    if len(rows_whole) < count:
        files = files[rows_whole]
    sound = all(found) and bool(inside.all())

    owners = per_record(call_chunks, [processes[chunk.process[:3]][0] for chunk in call_chunks])
    keys = files["process"].astype(np.int64) << 32 | prefixes["serial"][rows_whole]
    calls = _link_calls(calls, owners << 32 | calls["file"], keys)
    if any(b"\0" in name for name in paths):
        raise StagerError(f"{path} is a damaged recording: a name is broken", "record the job again")
    return Recording([process for _, process in processes.values()], list(paths), files, calls, taken_ns, sound)


def _link_calls(calls: Rows, wanted: NDArray[np.int64], keys: NDArray[np.int64]) -> Rows:
    """Turn each call's file from its process's own number into a row, and drop calls that are not whole yet."""
    if not len(calls) or not len(keys):
        return calls[:0]
    order = np.argsort(keys)
    rows = order[np.minimum(np.searchsorted(keys, wanted, sorter=order), len(keys) - 1)]
    calls["file"] = rows
    linked: Rows = calls[(keys[rows] == wanted) & np.isin(calls["kind"], list(CALL_KINDS))]
    return linked
