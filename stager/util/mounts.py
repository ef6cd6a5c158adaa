"""Which storage a path lies on, and the places that never hold a data set."""

import contextlib
import itertools
import os
import pwd
import re
from collections.abc import Iterable, Sequence
from typing import NamedTuple

_KERNEL_TYPES = {
    *("proc", "sysfs", "cgroup", "cgroup2", "devtmpfs", "devpts", "debugfs", "tracefs", "securityfs"),
    *("bpf", "configfs", "efivarfs", "fusectl", "mqueue", "pstore", "selinuxfs", "binfmt_misc"),
}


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
    """Each path's mount, from the mount table alone. No storage is touched, so links are not followed."""
    mounts = _mount_table()
    deepest_first = sorted(mounts, key=len, reverse=True)
    unknown = Mount("/", "unknown", "")
    return [next((mounts[top] for top in deepest_first if f"{path}/".startswith(top)), unknown) for path in paths]


def _mount_table() -> dict[str, Mount]:
    """Keyed by mount point, with a trailing slash. Of two mounts on one folder, the later hides the earlier."""
    with open("/proc/self/mounts", "rb") as table:
        rows = [[_unescape(word) for word in line.split(b" ")[:3]] for line in table]
    return {os.path.join(row[1], ""): Mount(row[1], row[2], row[0]) for row in rows if len(row) == 3}


def storage_mounts() -> list[Mount]:
    """Those that may hold data. An automounter's triggers are left out, as a look would mount them."""
    no_data = _KERNEL_TYPES | {"autofs", "nsfs", "hugetlbfs", "rpc_pipefs", "nfsd", "tmpfs", "ramfs"}
    return [mount for mount in _mount_table().values() if mount.kind not in no_data]


def _unescape(word: bytes) -> str:
    return os.fsdecode(re.sub(rb"\\([0-3][0-7]{2})", lambda code: bytes([int(code[1], 8)]), word))


def on_kernel_file_systems(paths: Sequence[bytes]) -> list[int]:
    """The indices of the paths on /proc, /sys and the like. Only the mount table is read."""
    types = {os.fsencode(top): mount.kind for top, mount in _mount_table().items()}
    kernel = [folder for folder, kind in types.items() if kind in _KERNEL_TYPES]
    # Data may be mounted inside one of them, as /dev/shm is.
    inside = {top: [other for other in types if other.startswith(top) and other not in kernel] for top in kernel}
    pattern = b"|".join(
        b"".join(b"(?!%s)" % re.escape(other) for other in inside[top]) + re.escape(top) for top in kernel
    )
    return list(itertools.compress(itertools.count(), map(re.compile(pattern or b"(?!)").match, paths)))


def exists_now(path: str) -> bool:
    """For a name that another node makes. NFS repeats "no such file" for a minute, unless the folder is opened."""
    with contextlib.suppress(OSError):
        os.close(os.open(os.path.dirname(path), os.O_RDONLY | os.O_DIRECTORY))
    return os.path.lexists(path)


def is_mount_or_home(folder: bytes) -> bool:
    """Whether it is a mount point, a home folder, or a parent of one's home."""
    real = os.path.realpath(folder)
    homes = [os.path.expanduser("~")]
    with contextlib.suppress(OSError, KeyError):
        homes.append(pwd.getpwuid(os.stat(real).st_uid).pw_dir)
    holds_home = any(os.path.commonpath([real, os.path.realpath(os.fsencode(home))]) == real for home in homes)
    return holds_home or os.path.ismount(real)
