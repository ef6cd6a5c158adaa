"""Whether a site's files have the owners and modes that they should."""

import stat
from pathlib import Path


def _chain(path: str) -> list[Path]:
    written, real = Path(path).absolute(), Path(path).resolve()
    return [*reversed(written.parents), *reversed(real.parents), real]


def closed_to_users(path: str) -> str | None:
    """Why not every user can read this file, if that is so."""
    for part in _chain(path):
        if not part.stat().st_mode & (stat.S_IXOTH if part.is_dir() else stat.S_IROTH):
            return f"other users cannot read {part}"
    return None


def open_to_users(path: str) -> str | None:
    """Why someone other than root can replace this file, if that is so."""
    for part in _chain(path):
        info = part.stat()
        writers = stat.S_IWOTH | (stat.S_IWGRP if info.st_gid else 0)
        if info.st_uid or (info.st_mode & writers and not info.st_mode & stat.S_ISVTX):
            return f"users other than root can change {part}"
    return None
