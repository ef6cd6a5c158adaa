"""The one rule for "the same version of a file", which `native/index/version.c` defines."""

import ctypes
import functools
from ctypes import c_bool, c_char_p, c_int64, c_uint, c_uint64

from stager.store.index import Signatures, declare, library


class FileVersion(ctypes.Structure):
    """An object's ETag stands in `ctime_ns`."""

    _fields_ = (("inode", c_uint64), *((name, c_int64) for name in ("size", "mtime_ns", "ctime_ns")))


_SIGNATURES: Signatures = {
    "same_version": (c_bool, FileVersion, FileVersion),
    "unsettled_ns": (c_int64, FileVersion, c_uint),
    "file_system_traits": (c_uint, c_char_p, c_uint64),
}


@functools.cache
def _native() -> ctypes.CDLL:
    return declare(library(), _SIGNATURES)


def same_version(one: FileVersion, other: FileVersion) -> bool:
    return bool(_native().same_version(one, other))


def unsettled_seconds(version: FileVersion, path: bytes = b"", device: int = 0) -> float:
    """For how much longer a write could leave the version as it is. That depends on where the file lies."""
    file_system = _native().file_system_traits(path, device) if path else 0
    return int(_native().unsettled_ns(version, file_system)) / 1e9
