"""File lists and data folders: sources that name files, and say nothing about how they are read."""

import codecs
import os
from collections.abc import Sequence

from stager.profiles.table import Files, Profile, Totals
from stager.store.manifest import MAX_LINE, numbered_lines
from stager.util.errors import CredentialError, StagerError, printable
from stager.util.paths import absolute, is_url, working_folder
from stager.util.units import count

MAX_PATHS = 50_000_000


def listed_profile(paths: Sequence[bytes]) -> Profile:
    """Each file counts as read whole once, in the order given."""
    files = Files.of(list(dict.fromkeys(paths)), opens=1, reads=1, assumed_passes=1)
    return Profile(files, Totals.of(files))


def read_file_list(path: str) -> list[bytes]:
    names = []
    with open(path, "rb") as file:
        for number, line in numbered_lines(file):
            if b"\0" in line:
                raise StagerError(f"{path}: neither a Darshan log nor a UTF-8 list with one path a line")
            if len(line) == MAX_LINE or number > MAX_PATHS:
                limits = f"{MAX_LINE:,} bytes a line and {MAX_PATHS:,} lines"
                raise StagerError(f"{path}, line {number}: over the limits for a file list, which are {limits}")
            name = line.removeprefix(codecs.BOM_UTF8).strip()
            if name and not name.startswith(b"#"):
                names.append(os.path.expanduser(name) if name.startswith(b"~") else name)
    if not names:
        raise StagerError(f"{path}: the file is empty", "give a Darshan log, a folder or a list of paths")
    folder = _base_folder(path, [name for name in names if not name.startswith(b"/") and not is_url(name)])
    try:
        return [absolute(name, folder) for name in names]
    except CredentialError as error:
        raise StagerError(f"{path}: {error}") from None


def check_list_is_reachable(path: str, listed: Sequence[bytes]) -> None:
    """Refuse a list of which no path exists, since any text file would pass for such a list."""
    if not any(is_url(name) or os.path.exists(name) for name in listed):
        raise StagerError(
            f"{path}: read as a list of {count(len(listed), 'path')}, such as {printable(listed[0][:200])}, "
            "but none exists here",
            "a list holds no sizes, so plan where the data is, or use --remap",
        )


def _base_folder(path: str, relative_names: Sequence[bytes]) -> bytes:
    """Where relative names start: the working folder, as for `tar -T`, unless more exist beside the list itself."""
    sample = relative_names[:: len(relative_names) // 8 + 1]
    folders = (os.fsencode(working_folder()), os.path.dirname(os.fsencode(os.path.abspath(path))))
    return max(folders, key=lambda folder: sum(os.path.exists(os.path.join(folder, name)) for name in sample))
