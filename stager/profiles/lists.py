"""File lists and data folders: sources that name files, and say nothing about how they are read."""

import codecs
import itertools
import os
import stat
from collections import defaultdict
from collections.abc import Sequence

from stager.profiles.columns import paths_in_columns
from stager.profiles.table import Files, Profile, Totals
from stager.settings.remap import Remap
from stager.sources.local import list_files, stat_files
from stager.util.errors import CredentialError, StagerError, describe, printable
from stager.util.limits import MAX_LINE
from stager.util.lines import numbered_lines
from stager.util.paths import absolute, at_home, is_url, working_folder
from stager.util.units import count

_FEW_NAMES, _FEW_BARE_NAMES = 64, 1024


def listed_profile(paths: Sequence[bytes]) -> Profile:
    """Each file counts as read whole once, in the order given."""
    files = Files.of(list(dict.fromkeys(paths)), opens=1, reads=1, assumed_passes=1)
    return Profile(files, Totals.of(files))


def read_file_list(path: str, remap: Remap, lines: int | None = None) -> list[bytes]:
    distinct: dict[bytes, None] = {}  # a list may name each file once for every epoch
    with open(path, "rb") as file:
        for number, line in itertools.islice(numbered_lines(file), lines):
            if 0 in line:
                raise StagerError(f"{path}: neither a Darshan log nor a UTF-8 list with one path a line")
            if len(line) == MAX_LINE:
                raise StagerError(f"{path}, line {number}: over the limit of {MAX_LINE:,} bytes a line")
            name = line.removeprefix(codecs.BOM_UTF8).strip()
            if name and not name.startswith(b"#"):
                distinct[at_home(name) if name.startswith(b"~") else name] = None
    if not (names := list(distinct)):
        raise StagerError(f"{path}: the file is empty", "give a Darshan log, a folder or a list of paths")
    # Relative names start at the working folder, as for `tar -T`, or beside the list. fairseq's first line says where.
    folders = [os.fsencode(working_folder()), os.path.dirname(os.fsencode(os.path.abspath(path)))]
    has_root = len(names) > 1 and b"\t" in names[1] and b"\t" not in names[0] and names[0].startswith(b"/")
    if has_root and not any(map(os.path.isfile, remap.apply(names[:1]))):
        folders = [names.pop(0)]

    def is_file(name: bytes) -> bool:
        places = (os.path.join(folder, at_home(name)) for folder in folders)
        return is_url(name) or any(map(os.path.isfile, remap.apply(places)))

    if cells := paths_in_columns(path, names, is_file):
        names = [at_home(cell) if cell.startswith(b"~") else cell for cell in cells]
    folder = _base_folder(folders, [name for name in names if not name.startswith(b"/") and not is_url(name)])
    try:
        return [absolute(name, folder) for name in names]
    except CredentialError as error:
        raise StagerError(f"{path}: {error}") from None


def check_list_is_reachable(path: str, listed: Sequence[bytes]) -> None:
    """Refuse a list of which no path exists, since any text file would pass for such a list."""
    if not any(is_url(name) or os.path.exists(name) for name in listed):
        raise StagerError(
            f"{path}: read as a list of {count(len(listed), 'path')}, such as {printable(listed[0][:200])}, "
            "but none exists here, nor does any column or field of its lines name a file",
            "a list holds no sizes, so plan where the data is, or use --remap",
        )


def _base_folder(folders: Sequence[bytes], relative_names: Sequence[bytes]) -> bytes:
    """The first of the folders in which most of the names exist."""
    sample = relative_names[:: len(relative_names) // 8 + 1]
    return max(folders, key=lambda folder: sum(os.path.exists(os.path.join(folder, name)) for name in sample))


def _folders_among(listed: Sequence[bytes], remap: Remap) -> set[bytes]:
    """A stat for each line would hold up a long list, so a common extension is judged by a sample."""
    by_extension: defaultdict[bytes, list[bytes]] = defaultdict(list)
    for name in listed:
        if name.startswith(b"/"):
            extension = name.rpartition(b".")[2]
            by_extension[b"" if b"/" in extension else extension].append(name)
    doubtful = [
        name
        for extension, names in by_extension.items()
        if len(names) <= (_FEW_NAMES if extension else _FEW_BARE_NAMES)
        or any(map(os.path.isdir, remap.apply(names[:: len(names) // 8])))
        for name in names
    ]
    modes = stat_files(remap.apply(doubtful))["mode"].tolist()
    return {name for name, mode in zip(doubtful, modes, strict=True) if stat.S_ISDIR(mode)}


def expand_folders(path: str, listed: list[bytes], remap: Remap, warnings: list[str]) -> list[bytes]:
    """A folder stands for all under it, unless the list picks from it, as the output of `find` does."""
    folders = _folders_among(listed, remap)
    if not folders:
        return listed
    parents = {os.path.dirname(name) for name in listed}
    while higher := set(map(os.path.dirname, parents)) - parents:
        parents |= higher
    if picked := sorted(folders & parents):
        warnings.append(f"{path} names {printable(picked[0])} and also paths inside it, so only those are taken")
    files = []
    for name in listed:
        if name not in folders:
            files.append(name)
        elif name not in parents:
            (here,) = remap.apply([name])
            found, unreadable = list_files(here)
            files += (name + file[len(here) :] for file in found)
            warnings += (f"a folder could not be listed: {describe(error)}" for error in unreadable[:1])
    if not files:
        raise StagerError(f"{path}: the folders that it names hold no files")
    return files
