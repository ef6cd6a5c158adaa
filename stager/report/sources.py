"""Reads what the user named, whether Darshan logs, recordings or folders of either."""

import os
from collections.abc import Sequence

from stager.profiles.reading import Sources
from stager.recording import is_recording, recording_files
from stager.recording.saved import SAVED_SUFFIX
from stager.report.from_darshan import darshan_parts
from stager.report.from_recording import recording_part
from stager.report.parts import Part
from stager.report.spool import Spool
from stager.store.index import LIVE_SUFFIX
from stager.util.errors import StagerError, UsageError

_RECORDING_SUFFIXES = (LIVE_SUFFIX, SAVED_SUFFIX)


def read_sources(sources: Sequence[str], spool: Spool) -> dict[str, list[Part]]:
    """The parts that each source adds. What is named twice counts once."""
    if not sources:
        raise UsageError("no profile was given")
    owners: dict[str, str] = {}
    warnings: dict[str, list[str]] = {}
    seen: set[str] = set()
    recordings, logs = list[str](), list[str]()
    for source in map(os.path.expanduser, sources):
        try:
            paths, warnings[source] = _profiles_in(source)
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
    spool.flush()
    return {source: parts for source, parts in found.items() if parts}


def _profiles_in(source: str) -> tuple[list[str], list[str]]:
    """The logs and recordings, and warnings about what was left out."""
    os.stat(source)
    if os.path.isfile(source) or is_recording(source):
        return [source], []
    if os.path.isdir(source):
        found = Sources([source])
        if paths := [path for paths in found.logs.values() for path in paths.values()]:
            return paths, found.warnings
    raise StagerError(
        f"{source} is no Darshan log or recording, nor a folder of them",
        "name the logs themselves, or record a run with `stager record -o DIR -- COMMAND`",
    )
