"""Recordings as profiles: from a row for each file and process to a row for each file."""

import os
import re
from collections.abc import Iterable, Sequence
from dataclasses import replace

import numpy as np

from stager.profiles.pace import by_process, pace_of
from stager.profiles.table import Files, Mask, Merger, Profile, Totals
from stager.recording import read_batches
from stager.recording.rows import Catalog, Process, Rows
from stager.store.index import INCOMPLETE_MARK
from stager.util.paths import is_installed

_SLURM = ("srun", "sbatch", "scontrol", "squeue", "sinfo", "sacct")  # which read only their settings
_INTERPRETER = re.compile(r"(ba|da|z|k|c|tc)?sh|(python|perl)[\d.]*")


def read_recordings(paths: Sequence[str]) -> Profile:
    catalog = Catalog()
    catalog.complete = not any(os.path.exists(os.path.join(os.path.dirname(path), INCOMPLETE_MARK)) for path in paths)
    profile = as_profile((batch.files for path in paths for batch in read_batches(path, catalog)), catalog)
    if profile.partial:
        profile.warnings.append(f"the recording {paths[0]} is incomplete: it ran out of space, or was cut short")
    return profile


def as_profile(batches: Iterable[Rows], catalog: Catalog) -> Profile:
    """Files that were only stat'ed are left out, and a mapping counts as one read of all that it covers."""
    merger, activity, reads, bytes_read = Merger(), [np.zeros((5, 0))], 0, 0
    for rows in batches:
        files = _as_files(rows, catalog)
        calls = np.where(rows["reads"] > 0, files.opens + files.reads, 0)
        waited = files.read_seconds + files.meta_seconds
        readers = by_process(rows["process"], files.first_read, rows["last_read_ns"] / 1e9, calls, waited)
        activity.append(np.vstack([np.unique(rows["process"][calls > 0]), readers]))
        files = files.take((files.opens > 0) | (files.reads > 0) | files.written)
        merger.add(files.path, files)
        reads, bytes_read = reads + int(rows["reads"].sum()), bytes_read + int(rows["bytes_read"].sum())
    files = merger.finish().with_renamed_folders()
    return Profile(
        replace(files, program=files.program | _programs(files, catalog.processes)),
        replace(Totals.of(files), reads=reads, bytes_read=bytes_read),
        partial=not catalog.complete,
        pace=pace_of([by_process(*np.hstack(activity))]),
    )


def _as_files(rows: Rows, catalog: Catalog) -> Files:
    def positive(name: str) -> Mask:
        return rows[name] > 0

    mapped = np.where(
        rows["size"] < 0, rows["mapped_bytes"], np.minimum(rows["mapped_bytes"], rows["size"] * rows["mmaps"])
    )
    read_sizes = rows["read_sizes"].astype(np.int64)
    read_sizes[:, 0] = np.maximum(read_sizes[:, 0] - rows["empty_reads"], 0)
    began = np.where(positive("first_read_ns"), rows["first_read_ns"], rows["first_open_ns"])
    processes, places = np.unique(rows["process"], return_inverse=True)
    return Files.of(
        [catalog.paths[number] for number in rows["path"].tolist()],
        size=rows["size"],
        measured=rows["size"] >= 0,
        extent=rows["read_end"],
        opens=rows["opens"],
        reads=rows["reads"] + rows["mmaps"],
        empty_reads=rows["empty_reads"],
        sequential_reads=rows["sequential_reads"],
        consecutive_reads=rows["consecutive_reads"],
        read_sizes=read_sizes,
        bytes_read=rows["bytes_read"] + mapped,
        bytes_mapped=mapped,
        bytes_written=rows["bytes_written"],
        written=positive("write_opens") | positive("writes") | positive("write_mmaps") | positive("last_write_ns"),
        program=np.array([_program(catalog.processes[number]) in _SLURM for number in processes], bool)[places],
        read_seconds=rows["read_ns"] / 1e9,
        meta_seconds=(rows["open_ns"] + rows["metadata_ns"]) / 1e9,
        first_read=np.where(began > 0, began / 1e9, np.inf),
    )


def _program(process: Process) -> str:
    return os.path.basename(process.command[0]) if process.command else ""


def _programs(files: Files, processes: list[Process]) -> Mask:
    """Which files are scripts or installed Python packages. Command lines tell, so no storage is touched."""
    commands = {process.command[:2] for process in processes if len(process.command) > 1}
    scripts = (
        os.fsencode(f"/{os.path.basename(script)}")
        for program, script in commands
        if _INTERPRETER.fullmatch(os.path.basename(program))
    )
    names = tuple(scripts)
    return np.fromiter((path.endswith(names) or is_installed(path) for path in files.path), bool, len(files))
