"""Finding a user's node caches, for `stager status` and `stager clean`."""

import contextlib
import os
import time
import zlib
from collections.abc import Sequence
from typing import NamedTuple

from stager.settings.config import Config
from stager.settings.request import history_root
from stager.sources.cache import Cache, cache_folder
from stager.store.folders import is_ours, remove_marked
from stager.store.scratch import expand, known_folders, make_place, own_place
from stager.util.errors import StagerError
from stager.util.units import count, format_seconds, format_size


def _links() -> str:
    return os.path.join(os.path.dirname(history_root()), "caches")


def remember(place: str) -> None:
    """Makes the folder, and notes it so that it need not be named again."""
    with contextlib.suppress(OSError):  # the agent warns of a folder that cannot be made
        place = make_place(place, parents=True)
        os.makedirs(_links(), 0o700, exist_ok=True)
        os.symlink(place, f"{_links()}/{zlib.crc32(os.fsencode(place)):08x}")


def cache_places(config: Config, named: Sequence[str] | None = None) -> list[str]:
    """The folders that hold a cache of this user's: of those named, or else of all that are known."""
    places = known_folders(config.scratch, named)
    if not named:
        with contextlib.suppress(StagerError):
            places += [own_place(expand(config.cache, os.environ))] if config.cache else []
        with contextlib.suppress(OSError):
            places += sorted(map(os.readlink, os.scandir(_links())))
    return [place for place in dict.fromkeys(map(os.path.realpath, places)) if is_ours(cache_folder(place))]


def remove_caches(places: Sequence[str]) -> list[str]:
    """A running job has its own links to what it reads."""
    folders = [cache_folder(place) for place in places]
    for folder in folders:
        remove_marked(folder)
    return folders


class Contents(NamedTuple):
    path: str
    files: int
    bytes: int
    files_in_use: int
    longest_unused_seconds: float

    def __str__(self) -> str:
        text = f"cache {self.path}: {count(self.files, 'file')}, {format_size(self.bytes)}"
        if self.files_in_use:
            text += f", {self.files_in_use:,} in use"
        if self.files:
            text += f"; the oldest was last used {format_seconds(self.longest_unused_seconds)} ago"
        return text


def contents(place: str) -> Contents:
    cache, now = Cache(place), time.time()
    files = size = in_use = 0
    oldest = now
    for _, status in cache.walk():
        files, size, in_use = files + 1, size + status.st_size, in_use + (status.st_nlink > 1)
        oldest = min(oldest, status.st_ctime)
    return Contents(cache.folder, files, size, in_use, round(now - oldest, 3))
