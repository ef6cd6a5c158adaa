"""What the preload library's recorder writes, as arrays. The format is in docs/formats.md.

A job is recorded when it has the library in LD_PRELOAD and an existing folder in STAGER_RECORD.
"""

import os
import time
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np

from stager.recording.live import MAGIC, read_live
from stager.recording.rows import FILE, Batch, Catalog, Process, Recording, no_calls
from stager.recording.saved import SAVED_SUFFIX, read_saved
from stager.store.index import INCOMPLETE_MARK, LIVE_SUFFIX
from stager.util.errors import StagerError, describe


def recording_files(source: str | os.PathLike[str]) -> list[Path]:
    """The parts of a recording that lie in this folder, or the file itself if it is named like one."""
    source = Path(source)
    candidates = sorted(source.iterdir()) if source.is_dir() else [source]
    return [path for path in candidates if path.name.endswith((LIVE_SUFFIX, SAVED_SUFFIX))]


def is_recording(source: str | os.PathLike[str]) -> bool:
    """Whether it is a recording or a folder with one. Judged by content, since data sets have .rec files too."""
    for path in recording_files(source):
        if path.is_file():
            with path.open("rb") as file:
                if path.name.endswith(SAVED_SUFFIX) or MAGIC in file.read(4096):
                    return True
    return False


def read_recording(source: str | os.PathLike[str], only: Callable[[Process], bool] | None = None) -> Recording:
    """Everything recorded so far in a folder, or in one of its files. The job may still be running.

    `only` selects processes: in a live file, the rows of all others are skipped.
    """
    catalog = Catalog()
    batches = [Batch(np.zeros(0, FILE), *no_calls()), *read_batches(source, catalog, calls=True, only=only)]
    files, calls = np.concatenate([each.files for each in batches]), np.concatenate([each.calls for each in batches])
    return Recording(catalog.processes, catalog.paths, files, calls, catalog.taken_ns, catalog.complete)


def read_batches(
    source: str | os.PathLike[str], catalog: Catalog, calls: bool = False, only: Callable[[Process], bool] | None = None
) -> Iterator[Batch]:
    """As `read_recording`, a few rows at a time: there is one for each file in each epoch's workers."""
    try:
        os.stat(source)
        for path in (parts := recording_files(source)):
            if not path.is_file():
                raise StagerError(f"{path} is not a recording: it is not a regular file")
            saved = path.name.endswith(SAVED_SUFFIX)
            yield from read_saved(path, catalog, calls) if saved else read_live(path, catalog, only, calls)
        if (marked := Path(source, INCOMPLETE_MARK).exists()) or not parts:
            catalog.taken_ns = time.time_ns()
            catalog.complete &= not marked
    except OSError as error:
        raise StagerError(f"cannot read the recording: {describe(error)}") from error
