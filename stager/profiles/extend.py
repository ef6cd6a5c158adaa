"""Extending a truncated profile from the files that it saw to the whole data set."""

import contextlib
import os
import random
from collections import defaultdict
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np

from stager.profiles.table import Files, Profile
from stager.sources.local import list_files
from stager.util.mounts import is_mount_or_home
from stager.util.paths import common_folder, is_url
from stager.util.processes import affordable_threads
from stager.util.units import count

_MIN_SHARE = 0.1
_MIN_FILES = 2
_PROBES = 12
_SAMPLED_FILES = 20_000


def extend(profile: Profile) -> Profile:
    """Add the files like those seen: for each common extension, all under the deepest folder that holds the seen ones.

    They come after the seen files, count as read in the same way, and leave the totals as they are.
    """
    if profile.anonymised:
        return profile
    files, warnings = profile.files, list(profile.warnings)
    known = set(files.path)
    listings: dict[bytes, list[bytes]] = {}
    added = []
    for extension, rows in _common_extensions(files).items():
        kind = f"*{os.fsdecode(extension)}" if extension else "no extension"
        folders = list(_data_folders(files.path[rows].tolist()))
        reachable = [folder for folder in folders if is_url(folder) or os.path.isdir(folder)]
        new = []
        for folder in reachable:
            if folder not in listings:
                listings[folder] = _list(folder)
            new += [path for path in listings[folder] if _extension(path) == extension and path not in known]
        if new:
            added.append(_read_like(files.take(np.array(rows)), new))
            where = os.fsdecode(os.path.dirname(common_folder([folder + b"/" for folder in reachable])))
            warnings.append(f"extended the profile by {count(len(new), 'file')} ({kind}) under {where}")
        elif not folders:
            warnings.append(f"the profile ({kind}) was not extended: that would take in a whole mount or home folder")
        elif not reachable:
            warnings.append(
                f"the profile ({kind}) was not extended: {os.fsdecode(folders[0])} cannot be reached from here"
            )
    return replace(profile, files=Files.concatenate([files, *added]), warnings=warnings)


def may_extend(files: Files) -> bool:
    """Whether a sample of the data set's folders holds unseen files. Listing all of them would delay the copier."""
    known = set(files.path)
    parents = {path[: path.rfind(b"/")] for path in files.path}
    files = files.take(np.arange(0, len(files), len(files) // _SAMPLED_FILES + 1))
    asked: dict[bytes, set[bytes]] = defaultdict(set)
    for extension, rows in _common_extensions(files).items():
        paths = files.path[rows].tolist()
        tops = tuple(os.path.join(folder, b"") for folder in _data_folders(paths))
        folders = list({path[: path.rfind(b"/")] for path in paths})
        for folder in random.sample(folders, min(len(folders), _PROBES)):
            while folder != b"/" and (folder + b"/").startswith(tops):
                asked[folder].add(extension)
                folder = os.path.dirname(folder)
    for parent in list(parents):
        while (parent := parent[: max(parent.rfind(b"/"), 0)]) and parent not in parents:
            parents.add(parent)

    def holds_more(folder: bytes) -> bool:
        if is_url(folder):
            return True
        with contextlib.suppress(OSError), os.scandir(folder) as entries:
            unseen = (entry for entry in entries if entry.path not in known and entry.path not in parents)
            return any(_extension(entry.path) in asked[folder] or entry.is_dir() for entry in unseen)
        return False

    with ThreadPoolExecutor(affordable_threads(_PROBES)) as pool:
        return any(pool.map(holds_more, asked))


def _list(folder: bytes) -> list[bytes]:
    if not is_url(folder):
        return list_files(folder).files
    from stager.sources.objects.access import list_objects  # asyncio would delay the first copy of local files

    return list(list_objects(folder + b"/"))


def _extension(path: bytes) -> bytes:
    dot = path.rfind(b".")
    return path[dot:] if dot > path.rfind(b"/") else b""


def _common_extensions(files: Files) -> dict[bytes, list[int]]:
    data = np.flatnonzero(files.inputs)
    groups = defaultdict(list)
    for row, path in zip(data.tolist(), files.path[data], strict=True):
        if path.startswith(b"/") or is_url(path):
            groups[_extension(path)].append(row)
    enough = max(_MIN_SHARE * len(data), _MIN_FILES)
    return {extension: rows for extension, rows in groups.items() if len(rows) >= enough}


def _data_folders(paths: list[bytes]) -> Iterator[bytes]:
    """The deepest folder that holds the paths or, where that is too wide, the same for each of its branches."""
    folder = os.path.dirname(common_folder(paths))
    too_wide = is_mount_or_home(folder) if folder.startswith(b"/") else folder.count(b"/") < 3  # or a whole bucket
    if not too_wide:
        yield folder
        return
    branches = defaultdict(list)
    for path in paths:
        branch, slash, _ = path[len(folder) :].lstrip(b"/").partition(b"/")
        if slash:
            branches[branch].append(path)
    for _, inside in sorted(branches.items()):
        if len(inside) >= _MIN_FILES:
            yield from _data_folders(inside)


def _read_like(seen: Files, paths: list[bytes]) -> Files:
    in_pieces = np.median(seen.data_reads / np.maximum(seen.opens, 1)) > 2
    return Files.of(
        paths,
        opens=max(np.median(seen.opens), 1),
        reads=1,
        assumed_passes=np.median(seen.passes) or 1,
        assumed_read_size=np.median(seen.mean_read_size) if in_pieces else 0,
        inferred=True,
    )
