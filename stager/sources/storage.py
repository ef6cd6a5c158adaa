"""Which storage a path lies on."""

import os
import re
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
    with open("/proc/self/mounts", "rb") as table:
        rows = [[_unescape(word) for word in line.split(b" ")[:3]] for line in table]
    inside = os.path.join(os.path.realpath(path), "")
    # Of two mounts on one folder, the later hides the earlier.
    mounts = [Mount(folder, kind, source) for source, folder, kind in reversed(rows)]
    holding = (mount for mount in mounts if inside.startswith(os.path.join(mount.folder, "")))
    return max(holding, key=lambda mount: len(mount.folder), default=Mount("/", "unknown", ""))


def _unescape(word: bytes) -> str:
    return os.fsdecode(re.sub(rb"\\([0-7]{3})", lambda code: bytes([int(code[1], 8)]), word))
