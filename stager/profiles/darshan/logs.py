"""Darshan logs as raw records, read by a child process so that a bad log cannot take stager down."""

import contextlib
import fcntl
import glob
import importlib.util
import itertools
import json
import os
import subprocess
import sys
from collections.abc import Collection, Iterator, Sequence
from typing import IO, NamedTuple

import numpy as np
from numpy.typing import NDArray

from stager.profiles.darshan import child, traces
from stager.util.errors import StagerError

_HEAD = [("id", "u8"), ("rank", "i8")]
RECORDS = {
    "POSIX": np.dtype([*_HEAD, ("counters", "i8", 69), ("times", "f8", 17)]),
    "STDIO": np.dtype([*_HEAD, ("counters", "i8", 14), ("times", "f8", 15)]),
    "MPI-IO": np.dtype([*_HEAD, ("counters", "i8", 51), ("times", "f8", 17)]),
    "H5F": np.dtype([*_HEAD, ("counters", "i8", 3), ("times", "f8", 5)]),
    "H5D": np.dtype([*_HEAD, ("file_id", "u8"), ("counters", "i8", 94), ("times", "f8", 17)]),
}


class Log(NamedTuple):
    path: str
    job: int
    start: float
    end: float  # 0 for a process that was killed
    processes: int
    command: str
    metadata: dict[str, str]
    partial: bool  # POSIX or STDIO ran out of records
    incomplete: list[str]  # all modules that did
    left_out: list[str]  # why traces or heat maps that were asked for cannot be read
    versions: dict[str, int]  # of the modules
    swapped: bool  # its byte order is not this machine's
    ids: NDArray[np.uint64]
    names: NDArray[np.object_]  # bytes, one for each id
    id_order: NDArray[np.intp]  # sorts the ids

    def names_of(self, ids: NDArray[np.uint64]) -> NDArray[np.object_]:
        # Records mostly come in the order of their names, which saves searching for each.
        start = int(self.places(ids[:1]).sum())
        if np.array_equal(self.ids[start : start + len(ids)], ids):
            return self.names[start : start + len(ids)]
        return self.names[self.places(ids)]

    def without_names(self) -> "Log":
        return self._replace(ids=self.ids[:0].copy(), names=self.names[:0].copy(), id_order=self.id_order[:0].copy())

    def has(self, ids: NDArray[np.uint64]) -> NDArray[np.bool_]:
        ranks = np.minimum(np.searchsorted(self.ids, ids, sorter=self.id_order), len(self.ids) - 1)
        found: NDArray[np.bool_] = self.ids[self.id_order[ranks]] == ids if len(self.ids) else np.zeros(len(ids), bool)
        return found

    def places(self, ids: NDArray[np.uint64]) -> NDArray[np.intp]:
        ranks = np.searchsorted(self.ids, ids, sorter=self.id_order)
        if (ranks == len(self.ids)).any() or (self.ids[self.id_order[ranks]] != ids).any():
            raise StagerError(f"{self.path}: the log is damaged: some records have no name")
        return self.id_order[ranks]


Batches = Iterator[tuple[str, NDArray[np.void]]]


def find_library() -> str | None:
    """PyDarshan's C library, found without importing PyDarshan, which would import pandas."""
    package = importlib.util.find_spec("darshan")
    if package is None or package.origin is None:
        return None
    in_wheel = glob.glob(glob.escape(os.path.dirname(package.origin)) + ".libs/libdarshan-util*")
    return in_wheel[0] if in_wheel else "libdarshan-util.so"


def read_logs(paths: Sequence[str], modules: Collection[str] = ("POSIX", "STDIO")) -> Iterator[tuple[Log, Batches]]:
    """Each log with its records, as a module's name and an array of RECORDS. Consume them before the next log.

    The modules DXT_POSIX, DXT_MPIIO and HEATMAP give arrays of `traces.TRANSFER`.
    """
    tags = b"".join(tag for tag, module in child.MODULES.items() if module.name in modules)
    with _child(paths, tags.decode()) as frames:
        for path in paths:
            log = _receive_log(frames, path)
            yield log, _receive_records(frames, log)


def read_commands(paths: Sequence[str]) -> dict[str, str]:
    """The command line in each log that has a readable one. No record is read."""
    commands = {}
    remaining = list(paths)
    while remaining:
        with _child(remaining, "") as frames, contextlib.suppress(StagerError):
            while remaining:
                path = remaining.pop(0)
                commands[path] = json.loads(_receive(frames, path)[1])["command"]
    return commands


@contextlib.contextmanager
def _child(paths: Sequence[str], tags: str) -> Iterator[IO[bytes]]:
    library = find_library()
    if library is None:
        raise StagerError(
            f"{paths[0]}: reading a Darshan log needs PyDarshan, which has wheels only up to Python 3.12 on x86-64",
            "install stager under such a Python, or plan from the data folder or a file list",
        )
    # A site may preload Darshan into everything, and this child's log would join the job's.
    environment = {name: value for name, value in os.environ.items() if name != "LD_PRELOAD"}
    command = [sys.executable, "-I", "-S", child.__file__, library, tags]
    pipe = subprocess.PIPE
    with subprocess.Popen(command, stdin=pipe, stdout=pipe, stderr=subprocess.DEVNULL, env=environment) as process:
        assert process.stdin and process.stdout
        try:
            with contextlib.suppress(OSError):
                fcntl.fcntl(process.stdout, fcntl.F_SETPIPE_SZ, 1 << 20)
            with process.stdin:
                process.stdin.write(b"".join(os.fsencode(path) + b"\0" for path in paths))
            yield process.stdout
        finally:
            process.kill()


def _receive(stream: IO[bytes], path: str) -> tuple[bytes, bytes]:
    head = stream.read(child.FRAME.size)
    if len(head) == child.FRAME.size:
        tag, length = child.FRAME.unpack(head)
        data = stream.read(length)
        if tag == b"X":
            raise StagerError(f"{path}: {data.decode()}")
        if len(data) == length:
            return tag, data
    raise StagerError(f"{path}: the log is damaged: Darshan's library crashed on it")


def _receive_log(stream: IO[bytes], path: str) -> Log:
    facts = json.loads(_receive(stream, path)[1])
    ids = np.frombuffer(_receive(stream, path)[1], np.uint64)
    names = np.array(_receive(stream, path)[1].split(b"\0"), dtype=object)
    return Log(path, ids=ids, names=names, id_order=np.argsort(ids), **facts)


def _receive_records(stream: IO[bytes], log: Log) -> Batches:
    order: traces.ByteOrder = "<" if (sys.byteorder == "little") != log.swapped else ">"
    frames = iter(lambda: _receive(stream, log.path), (b"E", b""))
    for tag, group in itertools.groupby(frames, key=lambda frame: frame[0]):
        module, pieces = child.MODULES[tag].name, (data for _, data in group)
        if module in RECORDS:
            batches: Iterator[NDArray[np.void]] = (np.frombuffer(data, RECORDS[module]) for data in pieces)
        elif module == "HEATMAP":
            batches = traces.heat(log.path, pieces, order)
        else:  # the first version of DXT_MPIIO left its offsets unset
            batches = traces.calls(log.path, pieces, order, (module, log.versions[module]) != ("DXT_MPIIO", 1))
        yield from ((module, batch) for batch in batches)
