"""Reads what the user named, whether Darshan logs, recordings, traces or folders of them."""

import os
from collections.abc import Sequence

from stager.profiles.reading import Sources
from stager.profiles.traces.finding import HEAD_BYTES, Kind, read_traces, trace_of_file
from stager.recording import is_recording, recording_files
from stager.recording.saved import SAVED_SUFFIX
from stager.report.from_darshan import darshan_parts
from stager.report.from_recording import recording_part
from stager.report.from_trace import trace_part
from stager.report.parts import Part
from stager.report.spool import Spool
from stager.store.index import LIVE_SUFFIX
from stager.util.errors import StagerError, UsageError

_RECORDING_SUFFIXES = (LIVE_SUFFIX, SAVED_SUFFIX)


def read_sources(sources: Sequence[str], spool: Spool, apart: bool = False) -> dict[str, list[Part]]:
    """The parts that each source adds. What is named twice counts once.

    Files of a trace that lie in one folder are read together, as one source, unless they are to be kept `apart`.
    """
    if not sources:
        raise UsageError("no profile was given")
    owners: dict[str, str] = {}
    warnings: dict[str, list[str]] = {}
    seen: set[str] = set()
    recordings, logs = list[str](), list[str]()
    traced: dict[str, tuple[list[str], dict[str, Kind]]] = {}
    for source in map(os.path.expanduser, sources):
        try:
            paths, traces, warnings[source] = _profiles_in(source)
            reals = {os.path.realpath(path).removesuffix(".gz"): path for path in traces}
            if new := {path: traces[path] for real, path in reals.items() if real not in seen}:
                key = source if apart or os.path.isdir(source) else os.path.dirname(os.path.abspath(source)) + "/*"
                names, files = traced.setdefault(key, ([], {}))
                names.append(source)
                files |= new
                seen.update(reals)
            for path in paths:
                recorded = path.endswith(_RECORDING_SUFFIXES) or os.path.isdir(path)
                members = recording_files(path) if recorded else [path.removesuffix(".gz")]
                real = {os.path.realpath(member): str(member) for member in members}
                fresh = [member for name, member in real.items() if name not in seen]
                for each in [path] if len(fresh) == len(real) else fresh:
                    owners[each] = source
                    (recordings if recorded else logs).append(each)
                seen.update(real)
        except OSError as error:
            raise StagerError(f"{source}: {error.strerror}") from None

    found: dict[str, list[Part]] = {source: [] for source in warnings}
    for part in (*(recording_part(each, spool) for each in recordings), *(darshan_parts(logs, spool) if logs else ())):
        part.warnings += warnings[owners[part.source]]
        found[owners[part.source]].append(part)
    labels = {}
    for (first, *others), files in traced.values():
        found[first] += (trace_part(trace, spool) for trace in read_traces(files))
        found[first][-1].warnings += warnings[first]
        labels[first] = first + f" and {len(others):,} more" * bool(others)
    spool.flush()
    return {labels.get(source, source): parts for source, parts in found.items() if parts}


def _profiles_in(source: str) -> tuple[list[str], dict[str, Kind], list[str]]:
    """The logs and recordings, the files of traces, and warnings about what was left out."""
    os.stat(source)
    if is_recording(source):
        return [source], {}, []
    if os.path.isfile(source):
        with open(source, "rb") as file:
            traces = trace_of_file(os.path.abspath(os.fsencode(source)), file.read(HEAD_BYTES))
        return [source] * (not traces), {os.fsdecode(path): kind for path, kind in traces.items()}, []
    if os.path.isdir(source):
        found = Sources([source])
        if (paths := [path for paths in found.logs.values() for path in paths.values()]) or found.traces:
            return paths, found.traces, found.warnings
    raise StagerError(
        f"{source} is no Darshan log, recording or trace, nor a folder of them",
        "name the logs themselves, or record a run with `stager record -o DIR -- COMMAND`",
    )
