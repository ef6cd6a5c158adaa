"""Detects the kind of each source, calls its reader, and merges the results."""

import itertools
import os
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from stager.profiles.darshan import child as darshan_child
from stager.profiles.darshan import read_darshan
from stager.profiles.extend import extend
from stager.profiles.lists import check_list_is_reachable, expand_folders, listed_profile, read_file_list
from stager.profiles.recordings import read_recordings
from stager.profiles.table import UNKNOWN, Files, Profile, Totals
from stager.profiles.traces.finding import HEAD_BYTES, Kind, read_traces, trace_of_file, traces_among
from stager.profiles.traces.profile import trace_profile
from stager.recording import is_recording
from stager.recording.saved import SAVED_SUFFIX
from stager.settings.remap import Remap
from stager.sources.local import list_files
from stager.store import manifest
from stager.store.index import LIVE_SUFFIX
from stager.util.errors import StagerError, UsageError, describe
from stager.util.mounts import on_kernel_file_systems
from stager.util.paths import absolute, is_url, planned_url, working_folder
from stager.util.units import count


class Reader(NamedTuple):
    suffixes: tuple[bytes, ...]  # how its files are known in a folder
    recognises: Callable[[bytes], bool]  # and by their first bytes, under any name
    read: Callable[[Sequence[str]], Profile]


READERS = [Reader((b".darshan", b".darshan.gz"), darshan_child.has_magic, read_darshan)]
# Data sets have .rec files too, so a recording is known by its contents alone.
_RECORDINGS = Reader((), lambda head: False, read_recordings)

_UNFINISHED = b".darshan_partial"
_UNFINISHED_HINT = (
    "if the job has ended, a worker was killed as it exited: with multiprocessing.Pool, call close() and join()"
)
_RECORDING_SUFFIXES = (LIVE_SUFFIX.encode(), SAVED_SUFFIX.encode())


def read_profile(sources: Sequence[str], remap: Sequence[tuple[str, str]] = ()) -> Profile:
    """One row a file, from any mix of logs, traces, folders of them, data folders, URLs, file lists and manifests."""
    return _merged(Sources(sources, remap), sources, Remap(remap))


def read_start_of_list(source: str, remap: Sequence[tuple[str, str]], lines: int) -> Profile | None:
    """None if the source is a log or a trace."""
    found = Sources([source], remap, lines)
    return None if found.logs or found.traces else _merged(found, [source], Remap(remap))


def _merged(found: "Sources", sources: Sequence[str], remapping: Remap) -> Profile:
    parts = [reader.read(list(paths.values())) for reader, paths in found.logs.items()]
    if found.traces:
        parts.append(trace_profile(list(read_traces(found.traces))))
    if found.listed:
        parts.append(listed_profile(found.listed))
    files, totals = parts[0].files, parts[0].totals
    if len(parts) > 1:
        files = Files.concatenate([part.files for part in parts]).merge_equal_paths()
        totals = Totals.of(files)
    paths = np.array(remapping.apply(files.path), dtype=object)
    if (paths != files.path).any():
        files = replace(files, path=paths).merge_equal_paths()
    if found.sizes:  # after remapping, since a size holds only where it was listed
        sizes = np.array([found.sizes.get(path, UNKNOWN) for path in files.path])
        files = replace(files, size=np.where(sizes < 0, files.size, sizes), measured=files.measured | (sizes >= 0))
    real = np.ones(len(files), bool)
    real[on_kernel_file_systems(files.path.tolist())] = False
    profile = Profile(
        files.take(real),
        totals,
        [*found.warnings, *(warning for part in parts for warning in part.warnings), *remapping.warnings()],
        partial=found.lacks_logs or any(part.partial for part in parts),
        anonymised=all(part.anonymised for part in parts),
        pace=max((part.pace for part in parts), key=lambda pace: pace.seconds),
        sources=[
            *map(os.path.expanduser, sources),
            *(log for logs in found.logs.values() for log in logs.values()),
            *found.traces,
        ],
        traces=[trace for part in parts for trace in part.traces],
    )
    return extend(profile) if profile.partial else profile


class Sources:
    """The sources, sorted into each reader's files and the files that are merely listed."""

    def __init__(self, sources: Sequence[str], remap: Sequence[tuple[str, str]] = (), lines: int | None = None) -> None:
        self.logs: dict[Reader, dict[str, str]] = {}
        self.traces: dict[str, Kind] = {}
        self.listed: list[bytes] = []
        self.sizes: dict[bytes, int] = {}  # of the objects that a store listed
        self.warnings: list[str] = []
        self.lacks_logs = False
        self._remapping = Remap(remap)
        self._lines = lines  # of a list that are read; None for all
        self._real_traces: set[str] = set()
        if not sources:
            raise UsageError("no profile was given")
        for source in map(os.path.expanduser, sources):
            try:
                if is_url(os.fsencode(source)):
                    self._add_url(source)
                elif os.path.isdir(source):
                    self._add_folder(source)
                elif os.path.isfile(source) and is_recording(source):
                    self._add_log(_RECORDINGS, source)
                else:
                    self._add_file(source)
            except OSError as error:
                raise StagerError(f"{source}: {error.strerror}") from None

    def _add_log(self, reader: Reader, path: str) -> None:
        # Named twice, or lying beside its own zipped copy, a log still counts once.
        self.logs.setdefault(reader, {}).setdefault(os.path.realpath(path).removesuffix(".gz"), path)

    def _add_traces(self, files: dict[bytes, Kind]) -> None:
        for path, kind in files.items():
            if (real := os.path.realpath(os.fsdecode(path)).removesuffix(".gz")) not in self._real_traces:
                self._real_traces.add(real)
                self.traces[os.fsdecode(path)] = kind

    def _add_url(self, url: str) -> None:
        from stager.sources.objects.access import list_objects  # asyncio would delay the first copy of local files

        sizes = list_objects(planned_url(os.fsencode(url)))
        if not sizes:
            raise StagerError(f"{url}: no object lies there", "a prefix counts as a folder, so give its whole name")
        self.listed += sizes
        self.sizes |= sizes

    def _add_file(self, path: str) -> None:
        head = b""
        if os.path.isfile(path):  # a pipe can be read only once
            with open(path, "rb") as file:
                head = file.read(HEAD_BYTES)
        for reader in READERS:
            if reader.recognises(head) or (os.path.isfile(path) and os.fsencode(path).endswith(reader.suffixes)):
                return self._add_log(reader, path)
        if os.path.isfile(path) and (traced := trace_of_file(os.path.abspath(os.fsencode(path)), head)):
            return self._add_traces(traced)
        if head and manifest.is_manifest(path):
            self.listed += (entry.path for entry in itertools.islice(manifest.read_manifest(path), self._lines))
            if not self.listed:
                raise StagerError(f"{path}: the manifest names no file")
        else:
            listed = read_file_list(path, self._remapping, self._lines)
            check_list_is_reachable(path, self._remapping.apply(listed))
            self.listed += expand_folders(path, listed, self._remapping, self.warnings)

    def _add_folder(self, folder: str) -> None:
        files, unreadable = list_files(top := absolute(os.fsencode(folder), os.fsencode(working_folder())))
        if not files:
            raise StagerError(describe(unreadable[0]) if unreadable else f"{folder}: the folder holds no files")
        if unreadable:
            self.warnings.append(f"{count(len(unreadable), 'folder')} could not be listed: {describe(unreadable[0])}")
        named = [os.fsdecode(path) for path in files if path.endswith(_RECORDING_SUFFIXES)]
        if any(map(is_recording, named[:3])) and (recorded := list(filter(is_recording, named))):
            for recording in recorded:
                self._add_log(_RECORDINGS, recording)
            if not any(path.endswith(READERS[0].suffixes) for path in files) and not traces_among(files)[0]:
                return
        suffixes = (_UNFINISHED, *(suffix for reader in READERS for suffix in reader.suffixes))
        logs = [path for path in files if path.endswith(suffixes)]
        traced, exports = traces_among(files)
        logs += traced
        # Logs often lie among a job's scripts and output, and now and then a log lies among the data.
        if not logs or len(files) - exports > 20 + 10 * len(logs):
            if any(os.path.dirname(path) == top.rstrip(b"/") for path in traced):
                others = count(len(files) - exports - len(logs), "other file")
                self.warnings.append(f"{folder} was read as a trace, and its {others} were left out")
            else:
                if logs:
                    example = os.fsdecode(logs[0])
                    self.warnings.append(f"{folder} was read as a data folder; to plan from {example}, name it instead")
                self.listed += (path for path in files if path not in traced)
                return
        unfinished = [os.fsdecode(path) for path in logs if path.endswith(_UNFINISHED)]
        if len(unfinished) == len(logs):
            raise StagerError(f"{unfinished[0]}: Darshan has not finished writing this log", _UNFINISHED_HINT)
        if unfinished:
            self.lacks_logs = True
            number = count(len(unfinished), "unfinished log")
            self.warnings.append(f"left out {number}, such as {unfinished[0]}; {_UNFINISHED_HINT}")
        self._add_traces(traced)
        for reader in READERS:
            for path in logs:
                if path.endswith(reader.suffixes):
                    self._add_log(reader, os.fsdecode(path))
