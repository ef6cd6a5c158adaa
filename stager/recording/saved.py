"""A finished recording, or a profiled region of one, as one compact file."""

import json
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from stager.recording.rows import CALL, FILE, VERSION, Process, Recording, check_version
from stager.util.atomic import replacing
from stager.util.errors import StagerError, describe
from stager.util.npz import DAMAGE, join_paths, write_arrays
from stager.util.urls import without_credentials

SAVED_SUFFIX = ".rec.npz"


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


def read_saved(path: Path) -> Recording:
    try:
        with path.open("rb") as file, np.lib.npyio.NpzFile(file) as archive:
            return _unpack(path, archive)
    except DAMAGE as error:
        raise StagerError(f"{path} is a damaged recording: {describe(error)}", "record the job again") from error


def _unpack(path: Path, archive: Any) -> Recording:
    about = json.loads(archive["about"].tobytes())
    check_version(path, about["version"])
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
