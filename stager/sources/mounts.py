"""Places that never hold a data set: the kernel's file systems, whole mounts and home folders."""

import contextlib
import itertools
import os
import pwd
import re
from collections.abc import Sequence

_KERNEL_TYPES = {
    *(b"proc", b"sysfs", b"cgroup", b"cgroup2", b"devtmpfs", b"devpts", b"debugfs", b"tracefs", b"securityfs"),
    *(b"bpf", b"configfs", b"efivarfs", b"fusectl", b"mqueue", b"pstore", b"selinuxfs", b"binfmt_misc"),
}


def on_kernel_file_systems(paths: Sequence[bytes]) -> list[int]:
    """The positions of such paths. Only the mount table is read, never the paths themselves."""
    types = _mount_types()
    kernel = [folder for folder, kind in types.items() if kind in _KERNEL_TYPES]
    # Data may be mounted inside one of them, as /dev/shm is.
    inside = {top: [other for other in types if other.startswith(top) and other not in kernel] for top in kernel}
    pattern = b"|".join(
        b"".join(b"(?!%s)" % re.escape(other) for other in inside[top]) + re.escape(top) for top in kernel
    )
    return list(itertools.compress(itertools.count(), map(re.compile(pattern or b"(?!)").match, paths)))


def _mount_types() -> dict[bytes, bytes]:
    with open("/proc/self/mounts", "rb") as table:
        rows = [line.split() for line in table]
    unescaped = (re.sub(rb"\\([0-7]{3})", lambda code: bytes([int(code[1], 8)]), row[1]) for row in rows)
    return {os.path.join(folder, b""): row[2] for folder, row in zip(unescaped, rows, strict=True)}


def is_mount_or_home(folder: bytes) -> bool:
    """Also true for a folder that holds a home folder."""
    real = os.path.realpath(folder)
    homes = [os.path.expanduser("~")]
    with contextlib.suppress(OSError, KeyError):
        homes.append(pwd.getpwuid(os.stat(real).st_uid).pw_dir)
    holds_home = any(os.path.commonpath([real, os.path.realpath(os.fsencode(home))]) == real for home in homes)
    return holds_home or os.path.ismount(real)
