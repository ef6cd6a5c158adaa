"""A finished recording, or a profiled region of one, as one compact file."""

import json
import os
import zipfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from stager.recording.rows import (
    BATCH_ROWS,
    CALL,
    CALL_KINDS,
    CALLER,
    FILE,
    VERSION,
    Batch,
    Catalog,
    Process,
    Recording,
    Rows,
    check_version,
    no_calls,
)
from stager.util.atomic import replacing
from stager.util.errors import StagerError, describe
from stager.util.npz import DAMAGE, StoredArray, join_paths, read_paths, write_arrays
from stager.util.urls import without_credentials

SAVED_SUFFIX = ".rec.npz"
MAX_ROWS = 2**32
_MAX_ABOUT_BYTES = 32 << 20


def save_recording(recording: Recording, path: Path) -> None:
    """Write it atomically. The path must end in SAVED_SUFFIX for readers to find it."""
    about = {
        "version": VERSION,
        "taken_ns": recording.taken_ns,
        "complete": recording.complete,
        "processes": [
            process._replace(command=tuple(map(without_credentials, process.command)))
            for process in recording.processes
        ],
    }
    arrays: dict[str, NDArray[Any]] = {
        "about": np.frombuffer(json.dumps(about).encode(), np.uint8),
        "paths": join_paths(recording.paths),
        **{f"files.{column}": recording.files[column] for column in FILE.names or ()},
        **{f"calls.{column}": recording.calls[column] for column in CALL.names or ()},
    }
    path.parent.mkdir(parents=True, exist_ok=True)
    with replacing(path, "recording") as file:
        write_arrays(file, arrays)


def read_saved(path: Path, catalog: Catalog, calls: bool) -> Iterator[Batch]:
    with path.open("rb") as file:
        try:
            with zipfile.ZipFile(file) as archive:
                yield from _unpack(path, archive, catalog, calls)
        except DAMAGE as error:
            raise StagerError(f"{path} is a damaged recording: {describe(error)}", "record the job again") from error


def _process(fields: list[Any]) -> Process:
    host, pid, started_ns, parent, rank, command = fields
    if not all(isinstance(number, int) and abs(number) < 2**63 for number in (pid, started_ns, parent, rank or 0)):
        raise ValueError("a process has no number")
    os.fsencode("".join([host, *command]))  # fails unless all are text
    return Process(host, pid, started_ns, parent, rank and int(rank), tuple(command))


def _rows(archive: zipfile.ZipFile, prefix: str, kind: np.dtype[np.void]) -> Iterator[Rows]:
    columns = {name: StoredArray(archive, f"{prefix}.{name}", MAX_ROWS) for name in kind.names or ()}
    (count,) = {column.rows for column in columns.values()}
    for start in range(0, count, BATCH_ROWS):
        rows = np.zeros(min(BATCH_ROWS, count - start), kind)
        for name, column in columns.items():
            rows[name] = column.read(len(rows))
        yield rows


def _unpack(path: Path, archive: zipfile.ZipFile, catalog: Catalog, with_calls: bool) -> Iterator[Batch]:
    """A number that refers to nothing raises IndexError."""
    about = json.loads(StoredArray(archive, "about", _MAX_ABOUT_BYTES).read().tobytes())
    check_version(path, about["version"])
    catalog.taken_ns = max(catalog.taken_ns, int(np.int64(about["taken_ns"])))
    catalog.complete &= bool(about["complete"])
    processes = catalog.number_processes(path, map(_process, about["processes"]))
    paths = catalog.number_paths(path, read_paths(archive, "paths"))
    with_calls &= StoredArray(archive, "calls.file", MAX_ROWS).rows > 0
    first_row, known = catalog.rows, [np.zeros(0, CALLER)]
    for files in _rows(archive, "files", FILE):
        files["path"], files["process"] = paths[files["path"]], processes[files["process"]]
        catalog.rows += len(files)
        if catalog.rows - first_row > len(paths) * len(processes) + BATCH_ROWS:
            raise ValueError("it has more rows than files and processes")
        if with_calls:
            known.append(files[["path", "process"]].astype(CALLER))
        yield Batch(files, *no_calls())
    callers = np.concatenate(known)
    for calls in _rows(archive, "calls", CALL) if with_calls else ():
        if not np.isin(calls["kind"], list(CALL_KINDS)).all():
            raise ValueError("a call is of no known kind")
        owners = callers[calls["file"]]
        calls["file"] += first_row
        yield Batch(np.zeros(0, FILE), calls, owners)
