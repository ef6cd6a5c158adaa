"""Checks a profile against the files themselves: true sizes, aliases, and what is gone or no file at all."""

import os
import stat
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from stager.profiles.table import UNKNOWN, Files, Mask, Profile, Rows
from stager.recording.rows import SIZE_BIN_TOPS
from stager.sources.local import STATUS, are_links, are_programs, is_regular, stat_files
from stager.util.paths import common_folder, is_code, is_url
from stager.util.units import count


def measure(profile: Profile, wanted: Mask | None = None) -> Profile:
    """Stat all files, or the wanted ones. Those that cannot be reached keep the profile's estimate."""
    files, warnings = profile.files, list(profile.warnings)
    asked = np.ones(len(files), bool) if wanted is None else wanted
    asked = asked | (files.measured & (files.assumed_passes > 0))  # listed by a store: only their reads are to count
    if profile.anonymised or not asked.any():
        return profile
    status = np.zeros(len(files), STATUS)
    objects = _objects(files, asked)
    status[asked & ~objects] = stat_files(files.path[asked & ~objects].tolist())
    status[objects] = _stat_objects(files.take(objects))
    regular, missing = is_regular(status), asked & (status["mode"] == 0)
    files = replace(
        files,
        size=np.where(regular, status["size"], files.size),
        measured=files.measured | regular,
        program=files.program | _programs(files, regular & (status["mode"] & 0o111 > 0)),
    )
    before = files.bytes_read
    files = _count_assumed_reads(files)
    listed_bytes = int((files.bytes_read - before)[~files.inferred].sum())

    inputs = missing & ~files.written & (files.reads > 0)
    inputs[inputs] = [path.startswith(b"/") and not is_code(path) for path in files.path[inputs]]
    gone = _gone(files, np.flatnonzero(inputs), anything_found=bool(regular.any()))
    gone |= objects & missing
    if gone.any():
        example = os.fsdecode(files.path[gone][0])
        warnings.append(f"left out {count(int(gone.sum()), 'file')} that cannot be found, such as {example}")
    if (estimated := inputs & ~gone & (files.size != UNKNOWN)).any():
        folder = os.fsdecode(common_folder(files.path[estimated].tolist()))
        warnings.append(
            f"sizes are estimates for {count(int(estimated.sum()), 'file')} under {folder} that cannot be "
            "reached from here, so a large file read in part looks small; plan where the data is, or use --remap"
        )
    keep = ~gone & (regular | missing | ~asked)
    files, identities = files.take(keep), _identities(status[keep])
    files = _under_best_names(files, identities).merge(identities)
    totals = replace(profile.totals, bytes_read=profile.totals.bytes_read + listed_bytes)
    return replace(profile, files=files, totals=totals, warnings=warnings)


def _objects(files: Files, asked: Mask) -> Mask:
    objects = asked.copy()
    objects[asked] = [path[:1] != b"/" and is_url(path) for path in files.path[asked]]
    return objects


def _stat_objects(files: Files) -> NDArray[np.void]:
    status = np.zeros(len(files), STATUS)
    status["size"] = files.size
    if not files.measured.all():
        from stager.sources.objects.access import object_sizes  # asyncio would delay local files' first copy

        status["size"][~files.measured] = object_sizes(files.path[~files.measured].tolist())
    status["mode"][status["size"] >= 0] = stat.S_IFREG
    return status


def _programs(files: Files, executable: Mask) -> Mask:
    """Which executable files really are programs. The mode is no proof: whole data sets are unpacked with mode 777."""
    rows = [row for row in np.flatnonzero(executable) if b"." not in os.path.basename(files.path[row])]
    programs = np.zeros(len(files), bool)
    programs[rows] = are_programs(files.path[rows].tolist())
    return programs


def _count_assumed_reads(files: Files) -> Files:
    rows = np.flatnonzero(files.measured & (files.assumed_passes > 0))
    if not len(rows):
        return files
    bytes_read, reads, read_sizes = files.bytes_read.copy(), files.reads.copy(), files.read_sizes.copy()
    amount = (files.size[rows] * files.assumed_passes[rows]).round().astype(np.int64)
    step = np.maximum(np.where(files.assumed_read_size[rows] > 0, files.assumed_read_size[rows], files.size[rows]), 1)
    calls = np.maximum(-(-amount // step), 1)
    bytes_read[rows] += amount
    reads[rows] += calls - 1  # one was counted from the start
    read_sizes[rows, np.searchsorted(SIZE_BIN_TOPS, amount / calls)] += calls
    passes = np.where(files.measured, 0, files.assumed_passes)
    return replace(files, bytes_read=bytes_read, reads=reads, read_sizes=read_sizes, assumed_passes=passes)


def _gone(files: Files, missing: Rows, anything_found: bool) -> Mask:
    """A missing file is gone if its folder is here. Otherwise this may be a machine that cannot reach the data."""
    gone = np.zeros(len(files), bool)
    if anything_found:
        folders = [path.rpartition(b"/")[0] for path in files.path[missing]]
        distinct = list(set(folders))
        is_here = dict(zip(distinct, stat_files(distinct)["mode"] > 0, strict=True))
        gone[missing] = [is_here[folder] for folder in folders]
    gone[missing] |= files.assumed_passes[missing] > 0
    return gone


def _under_best_names(files: Files, identities: Rows) -> Files:
    """Gives all rows of a file its most opened name, which is the cheapest to serve.

    A link wins a tie with its target: where a folder holds both, as a model cache does, jobs use the link.
    """
    rows = np.flatnonzero(np.bincount(identities)[identities] > 1)
    if not len(rows):
        return files
    links = np.array(are_links(files.path[rows].tolist()))
    rows = rows[np.lexsort((~links, -files.opens[rows], identities[rows]))]
    best = np.diff(identities[rows], prepend=-1) != 0
    paths = files.path.copy()
    paths[rows] = files.path[rows[best]][np.cumsum(best) - 1]
    return replace(files, path=paths)


def _identities(status: NDArray[np.void]) -> Rows:
    """A number for each row, equal for rows with the same device and inode."""
    order = np.lexsort((status["inode"], status["device"]))
    ordered = status[order]
    new = np.ones(len(status), bool)
    new[1:] = (ordered[1:] != ordered[:-1]) | (ordered["inode"][1:] == 0)
    numbers = np.empty(len(status), np.intp)
    numbers[order] = np.cumsum(new)
    return numbers
