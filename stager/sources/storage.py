"""Which storage a path lies on."""

import os
import re
from collections.abc import Iterable
from typing import NamedTuple


class Mount(NamedTuple):
    folder: str
    kind: str  # the file system's type
    source: str  # the device, or the server and its export

    @property
    def in_memory(self) -> bool:
        return self.kind in ("tmpfs", "ramfs")

    def same_storage(self, other: "Mount") -> bool:
        """A container may show the same storage under another folder."""
        return (self.kind, self.source) == (other.kind, other.source)


def mount_of(path: str) -> Mount:
    return mounts_by_name([os.path.realpath(path)])[0]


def mounts_by_name(paths: Iterable[str]) -> list[Mount]:
    """Asks no storage, and so follows no link."""
    with open("/proc/self/mounts", "rb") as table:
        rows = [[_unescape(word) for word in line.split(b" ")[:3]] for line in table]
    # Of two mounts on one folder, the later hides the earlier.
    mounts = {os.path.join(folder, ""): Mount(folder, kind, source) for source, folder, kind in rows}
    deepest_first = sorted(mounts, key=len, reverse=True)
    unknown = Mount("/", "unknown", "")
    return [next((mounts[top] for top in deepest_first if f"{path}/".startswith(top)), unknown) for path in paths]


def _unescape(word: bytes) -> str:
    return os.fsdecode(re.sub(rb"\\([0-7]{3})", lambda code: bytes([int(code[1], 8)]), word))
