"""The file in which the preload library records, read while it may still be growing. See `recording.h`."""

import functools
import itertools
import os
import struct
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import BinaryIO, NamedTuple

import numpy as np
from numpy.typing import NDArray

from stager.recording.rows import (
    BATCH_ROWS,
    CALL,
    CALL_KINDS,
    CALLER,
    FILE,
    Batch,
    Catalog,
    Process,
    Rows,
    check_version,
    no_calls,
)
from stager.util.errors import StagerError
from stager.util.limits import MAX_LINE, refuse_over

MAGIC = b"\0STGREC\0"
MAX_BYTES = 256 << 30
_LARGEST_CHUNK = 2 << 20  # twice what the recorder makes
_LONGEST_COMMAND = 512
_CHUNK = struct.Struct("<8s6Iq3iI64s")
_FILE_PREFIX = np.dtype([("name", "<u4"), ("name_length", "<u4"), ("serial", "<u4"), ("private", "V12")])
_STORED_COUNTS = FILE.itemsize - 8
_STORED_SIZES = (_FILE_PREFIX.itemsize + _STORED_COUNTS, CALL.itemsize)


class _Chunk(NamedTuple):
    process: int
    kind: int
    first_record: int
    records: int
    end: int


def read_live(path: Path, catalog: Catalog, only: Callable[[Process], bool] | None, calls: bool) -> Iterator[Batch]:
    """One process after another, since a call names its file by a number of the process's own."""
    catalog.taken_ns = max(catalog.taken_ns, time.time_ns())
    with path.open("rb", buffering=0) as file:
        chunks = sorted(
            chunk
            for chunk in _chunks(path, file, catalog)
            if chunk.records and (calls or not chunk.kind) and (not only or only(catalog.processes[chunk.process]))
        )
        callers = {chunk.process for chunk in chunks if chunk.kind}
        for caller, group in itertools.groupby(chunks, lambda chunk: chunk.process if chunk.process in callers else -1):
            own, first_row, known = list(group), catalog.rows, [np.zeros((2, 0), np.uint32)]
            for some in _batches([chunk for chunk in own if not chunk.kind]):
                files, serials = _files(path, file, some, catalog)
                if caller >= 0:
                    known.append(np.array([serials, files["path"]]))
                catalog.rows += len(files)
                yield Batch(files, *no_calls())
            serials, paths = np.hstack(known)
            order = np.argsort(serials)
            for some in _batches([chunk for chunk in own if chunk.kind and len(serials)]):
                stored = b"".join(_read(file, chunk.first_record, chunk.records * CALL.itemsize) for chunk in some)
                found = np.frombuffer(stored, CALL)
                rows = order[np.minimum(np.searchsorted(serials, found["file"], sorter=order), len(serials) - 1)]
                whole = (serials[rows] == found["file"]) & np.isin(found["kind"], list(CALL_KINDS))
                found, owners = found[whole], np.zeros(int(whole.sum()), CALLER)
                found["file"], owners["path"], owners["process"] = first_row + rows[whole], paths[rows[whole]], caller
                yield Batch(np.zeros(0, FILE), found, owners)


def _read(file: BinaryIO, start: int, length: int) -> bytes:
    """Not through a mapping, whose pages would count as the reader's memory."""
    return os.pread(file.fileno(), length, start).ljust(length, b"\0")


def _find_magic(file: BinaryIO, at: int, size: int) -> tuple[int, bool]:
    """Where the next chunk starts, or -1, and whether anything but zeros comes first."""
    step, stray = 64, False
    while at < size:
        block = _read(file, at, min(step + len(MAGIC), size - at))
        found = block.find(MAGIC)
        before = block[: step if found < 0 else found]
        stray |= before.count(0) < len(before)
        if found >= 0:
            return at + found, stray
        at, step = at + step, min(step * 8, 1 << 20)
    return -1, stray


def _chunks(path: Path, file: BinaryIO, catalog: Catalog) -> Iterator[_Chunk]:
    """Zeros between chunks are space that a process has not used yet."""
    at, file_size = 0, os.fstat(file.fileno()).st_size
    refuse_over(path, file_size, MAX_BYTES, "bytes")
    numbers: dict[tuple[bytes, int, int], int] = {}
    while True:
        start, stray = _find_magic(file, at, file_size)
        if start < 0:
            break
        catalog.complete &= not stray or start - at <= 8
        at = start + len(MAGIC)
        header = _CHUNK.unpack(_read(file, start, _CHUNK.size))
        _, version, kind, size, first, used, _, started, pid, parent, rank, command_length, host = header
        check_version(path, version)
        if file_size < start + max(size, _CHUNK.size) <= os.fstat(file.fileno()).st_size:
            return  # appended while we read
        largest = min(file_size - start, _LARGEST_CHUNK)
        if kind > 1 or not _CHUNK.size + command_length <= first <= first + used <= size <= largest:
            catalog.complete = False
            continue
        if (host, pid, started) not in numbers:  # only a process's first chunk holds its command
            words = _read(file, start + _CHUNK.size, min(command_length, _LONGEST_COMMAND)).removesuffix(b"\0")
            name, known_rank = os.fsdecode(host.rstrip(b"\0")), rank if rank >= 0 else None
            process = Process(name, pid, started, parent, known_rank, _command(words))
            numbers[host, pid, started] = int(catalog.number_processes(path, [process])[0])
        at = start + size
        yield _Chunk(numbers[host, pid, started], kind, start + first, used // _STORED_SIZES[kind], at)
    if not at and stray and _find_magic(file, 0, os.fstat(file.fileno()).st_size)[0] < 0:
        raise StagerError(f"{path} is not a recording", "make one with `stager record`")


@functools.lru_cache(256)  # so that a job's workers share one
def _command(words: bytes) -> tuple[str, ...]:
    return tuple(os.fsdecode(words).split("\0")) if words else ()


def _batches(chunks: list[_Chunk]) -> Iterator[list[_Chunk]]:
    some, rows = [], 0
    for chunk in chunks:
        some.append(chunk)
        if (rows := rows + chunk.records) >= BATCH_ROWS or chunk is chunks[-1]:
            yield some
            some, rows = [], 0


def _files(path: Path, file: BinaryIO, chunks: list[_Chunk], catalog: Catalog) -> tuple[Rows, NDArray[np.uint32]]:
    """The records that are whole, and each one's number in its process."""
    size, kept, processes, paths = _STORED_SIZES[0], [], [], []
    for chunk in chunks:
        stored = np.frombuffer(_read(file, chunk.first_record, chunk.records * size), np.uint8).reshape(-1, size)
        # After the records, so that each whole one's name has been written.
        data = _read(file, chunk.first_record, chunk.end - chunk.first_record)
        prefixes = stored[:, :-_STORED_COUNTS].copy().view(_FILE_PREFIX)[:, 0]
        starts, lengths = np.arange(chunk.records) * size + prefixes["name"], prefixes["name_length"]
        inside = (starts + lengths <= len(data)) & (lengths <= MAX_LINE)
        catalog.complete &= bool(inside.all())
        whole = inside & (lengths > 0)
        spans = zip(starts[whole].tolist(), (starts + lengths)[whole].tolist(), strict=True)
        if lengths[whole].sum() > len(data) or b"\0" in b"".join(names := [data[start:end] for start, end in spans]):
            raise StagerError(f"{path} is a damaged recording: a name is broken", "record the job again")
        kept.append(stored[whole])
        processes.append(np.full(len(names), chunk.process))
        paths.append(catalog.number_paths(path, names))
    stored = np.concatenate(kept)
    files = np.zeros(len(stored), FILE)
    files.view(np.uint8).reshape(-1, FILE.itemsize)[:, -_STORED_COUNTS:] = stored[:, -_STORED_COUNTS:]
    files["path"], files["process"] = np.concatenate(paths), np.concatenate(processes)
    return files, stored[:, :-_STORED_COUNTS].copy().view(_FILE_PREFIX)[:, 0]["serial"]
