"""The one rule for "the same version of a file", which `native/index/version.c` defines."""

from stager.store import bindings
from stager.store.index import library

FileVersion = bindings.Version


def same_version(one: FileVersion, other: FileVersion) -> bool:
    return bool(library().same_version(one, other))


def unsettled_seconds(version: FileVersion, path: bytes = b"", device: int = 0) -> float:
    """For how much longer a write could leave the version as it is. That depends on where the file lies."""
    file_system = library().file_system_traits(path, device) if path else 0
    return int(library().unsettled_ns(version, file_system)) / 1e9
