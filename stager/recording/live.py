"""The file in which the preload library records, read while it may still be growing. See `recording.h`."""

import mmap
import os
import struct
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from stager.recording.rows import CALL, CALL_KINDS, FILE, Process, Recording, Rows, check_version, integers
from stager.util.errors import StagerError

MAGIC = b"\0STGREC\0"
_CHUNK = struct.Struct("<8s6Iq3iI64s")
_FILE_PREFIX = np.dtype([("name", "<u4"), ("name_length", "<u4"), ("serial", "<u4"), ("private", "V12")])
_STORED_COUNTS = FILE.itemsize - 8
_STORED_SIZES = (_FILE_PREFIX.itemsize + _STORED_COUNTS, CALL.itemsize)


def read_live(path: Path, only: Callable[[Process], bool] | None) -> Recording:
    with path.open("rb") as file:
        if not os.fstat(file.fileno()).st_size:  # which cannot be mapped
            return _parse(path, b"", only)
        with mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data:
            return _parse(path, data, only)


class _Chunk(NamedTuple):
    kind: int
    process: Process
    first_record: int
    records: int
    end: int


def _chunks(path: Path, data: bytes | mmap.mmap) -> Iterator[_Chunk | None]:
    """Each chunk, or None for a damaged one. Zeros between chunks are space that a process has not used yet."""
    at = 0
    while (start := data.find(MAGIC, at)) >= 0:
        if data[at:start].strip(b"\0") and start - at > 8:
            yield None
        at = start + len(MAGIC)
        header = data[start : start + _CHUNK.size].ljust(_CHUNK.size, b"\0")
        _, version, kind, size, first, used, _, started, pid, parent, rank, command_length, host = _CHUNK.unpack(header)
        check_version(path, version)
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
    if not at and data[:].strip(b"\0") and data.find(MAGIC, 0) < 0 and len(data) == path.stat().st_size:
        raise StagerError(f"{path} is not a recording", "make one with `stager record`")


def _stored(data: bytes | mmap.mmap, chunk: _Chunk) -> NDArray[np.uint8]:
    size = _STORED_SIZES[chunk.kind]
    records = data[chunk.first_record : chunk.first_record + chunk.records * size]
    return np.frombuffer(records, np.uint8).reshape(-1, size)


def _parse(path: Path, data: bytes | mmap.mmap, only: Callable[[Process], bool] | None) -> Recording:
    taken_ns = time.time_ns()
    found = list(_chunks(path, data))
    chunks = [chunk for chunk in found if chunk]
    processes: dict[tuple[object, ...], tuple[int, Process]] = {}
    for chunk in chunks:  # only a process's first chunk holds its command
        processes.setdefault(chunk.process[:3], (len(processes), chunk.process))
    chunks = [chunk for chunk in chunks if not only or only(chunk.process)]
    file_chunks, call_chunks = ([chunk for chunk in chunks if chunk.kind == kind] for kind in (0, 1))

    def per_record(among: list[_Chunk], values: list[int]) -> NDArray[np.int64]:
        return np.repeat(integers(values), integers([chunk.records for chunk in among]))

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
