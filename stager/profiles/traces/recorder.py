"""Recorder's trace folders, of versions 2.1 to 2.5, and their text exports."""

import contextlib
import os
import re
import struct
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np

from stager.profiles.traces import recorder_files
from stager.profiles.traces.calls import MISSING
from stager.profiles.traces.collector import Collector, Damage, Parsed
from stager.profiles.traces.recorder_arguments import FUNCTION_NUMBERS, Arguments
from stager.profiles.traces.recorder_files import Metadata
from stager.profiles.traces.trace import Process, Trace, missing_ranks
from stager.recording.rows import MAX_PROCESSES
from stager.util.errors import StagerError
from stager.util.limits import refuse_over

_READABLE = "stager reads Recorder 2.1 to 2.5; export this trace with its own recorder2text, and name the _text folder"
_NO_RESULTS = (
    "Recorder keeps no results, so bytes are those asked for, unless the file is here and has not changed since. "
    "A failed open may count as an open, and files opened with openat are missing"
)


class _Rank(NamedTuple):
    number: int
    calls: Iterator[Parsed]


def read_recorder(folder: str) -> Trace:
    arguments, metadata = Arguments(), _metadata(folder)
    suffix = ".itf" if metadata.version < (2, 3) else ".ts"
    there = sorted(int(name[: -len(suffix)]) for name in os.listdir(folder) if re.fullmatch(rf"\d+\{suffix}", name))
    there = [rank for rank in there if rank < metadata.ranks]
    compressed = recorder_files.Compressed(folder, metadata, arguments)
    ranks = [
        _Rank(
            rank,
            compressed.calls(rank) if suffix == ".ts" else recorder_files.records(folder, rank, metadata, arguments),
        )
        for rank in there
    ]
    return _collect(folder, ranks, arguments, metadata.start or None, missing_ranks(len(there), metadata.ranks))


def read_recorder_text(source: str, paths: list[str]) -> Trace:
    """`paths` are the files of the ranks, each named after its rank."""
    arguments = Arguments()
    stems = {path: re.search(r"\d{1,9}|$", os.path.basename(path)) for path in paths}
    numbered = sorted((int(stem[0]) if stem and stem[0] else MISSING, path) for path, stem in stems.items())
    ranks = [_Rank(rank, recorder_files.exported(path, arguments)) for rank, path in numbered]
    origin, stated = None, numbered[-1][0] + 1
    if (folder := Path(paths[0]).parent).name == "_text":
        with contextlib.suppress(StagerError, OSError):
            metadata = _metadata(str(folder.parent))
            origin, stated = metadata.start or None, metadata.ranks
    return _collect(source, ranks, arguments, origin, missing_ranks(len(ranks), stated))


def _collect(source: str, ranks: list[_Rank], arguments: Arguments, origin: float | None, damage: list[str]) -> Trace:
    refuse_over(source, len(ranks), MAX_PROCESSES, "processes")
    collector = Collector(source, "Recorder")
    for process, rank in enumerate(ranks):
        try:
            for calls in rank.calls:
                collector.add(calls | {"process": np.full(len(calls["start"]), process)})
        except Damage as error:
            damage.append(str(error))
        except FileNotFoundError as error:
            damage.append(f"{os.path.basename(error.filename)} is missing")
    collector.flush()
    if not collector.rows:
        raise StagerError(f"{source}: the Recorder trace holds no calls" + "".join(f": {each}" for each in damage[:1]))
    # Recorder writes ??? where it could not make a path absolute.
    names = [b"" if name == b"???" else name.removeprefix(b"???/") for name in arguments.names]
    trace = Trace(collector, names, [Process(rank.number) for rank in ranks], origin)
    trace.cut_off(damage)
    trace.warn(_NO_RESULTS)
    if origin is None:
        trace.start = os.stat(source).st_mtime
        trace.warn("the trace does not say when the run began, so the time shown is that of its files")
    return trace


def _head(path: Path, size: int) -> bytes:
    if not path.is_file():
        return b""
    with path.open("rb") as file:
        return file.read(size)


def _metadata(folder: str) -> Metadata:
    if _head(Path(folder, "recorder.dat"), 8) == b"RECORDER":
        raise StagerError(f"{folder}: the trace is of Recorder 3 or later (recorder.dat)", _READABLE)
    stated = re.match(rb"\W*(\d{1,4})\.(\d{1,4})[.\d]{0,8}", _head(Path(folder, "VERSION"), 32))
    data = _head(Path(folder, "recorder.mt"), 1 << 16)
    if stated and not (2, 1) <= (version := (int(stated[1]), int(stated[2]))) <= (2, 5):
        name = stated[0][stated.start(1) :].decode()
        raise StagerError(f"{folder}: the trace is of Recorder {name}", _READABLE)
    if not stated or len(data) < 40:
        raise StagerError(
            f"{folder}: the Recorder trace has no usable {'recorder.mt' if stated else 'VERSION'}",
            "Recorder writes it as the job ends, so a job that was killed leaves nothing that can be read",
        )
    if version < (2, 3):
        tick, ranks, mode = struct.unpack_from("<dii", data)
        start, merged, names = recorder_files.start_of_run(folder), False, data[24:]
        if mode not in (1, 2):
            raise StagerError(f"{folder}: RECORDER_COMPRESSION_MODE={mode} cannot be read", "trace without it")
    else:
        ranks, start, tick, merged = struct.unpack_from("<i4xdd8xi", data)
        merged, names = (bool(merged), data[40:]) if version > (2, 3) else (False, data[32:])
    if not (ranks > 0 and 1e-12 <= tick <= 1 and 0 <= start < 2**32):
        raise StagerError(f"{folder}: recorder.mt is damaged, or comes from a big-endian machine")
    refuse_over(folder, ranks, MAX_PROCESSES, "processes")
    listed = [name.removeprefix(b"P") for name in names.split(b"\n")[:-1]]
    if b"H5Fopen" not in listed:
        raise StagerError(f"{folder}: the list of functions in recorder.mt is cut off or missing")
    functions = np.array([FUNCTION_NUMBERS.get(name, MISSING) for name in (listed + [b""] * 256)[:256]])
    return Metadata(version, ranks, start, tick, merged, functions)
