"""`--remap OLD=NEW`: the data has moved since the profile was made."""

import os
from collections.abc import Iterable, Sequence

from stager.util.paths import absolute, is_url, planned_url

_BATCH = 1024


class Remap:
    def __init__(self, pairs: Sequence[tuple[str, str]]) -> None:
        folders = {_folder(old): _folder(new) for old, new in pairs}
        self._longest_first = sorted(folders.items(), key=lambda pair: len(pair[0]), reverse=True)
        self._unused = set(folders)

    def apply(self, paths: Iterable[bytes]) -> list[bytes]:
        """The paths moved and normalised. A name that is no path stays as it is."""
        moved = list(map(self._move, paths) if self._longest_first else paths)
        for start in range(0, len(moved), _BATCH):
            batch = moved[start : start + _BATCH]
            joined = b"\0".join(batch) + b"\0"
            if b"/." in joined or b"//" in joined or b"/\0" in joined:  # one search spares most paths the work
                moved[start : start + _BATCH] = [absolute(path) if path.startswith(b"/") else path for path in batch]
        return moved

    def _move(self, path: bytes) -> bytes:
        for old, new in self._longest_first:
            if path.startswith(old) or path == old[:-1]:
                self._unused.discard(old)
                return new + path[len(old) :] if path.startswith(old) else new[:-1] or new
        return path

    def warnings(self) -> list[str]:
        return [
            f"--remap changed nothing for {os.fsdecode(old)}: no file lies under it" for old in sorted(self._unused)
        ]


def _folder(typed: str) -> bytes:
    folder = os.fsencode(os.path.expanduser(typed))
    return os.path.join(planned_url(folder) if is_url(folder) else os.path.abspath(folder), b"")
