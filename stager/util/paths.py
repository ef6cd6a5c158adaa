"""Paths and URLs in the canonical form that a manifest holds."""

import os
import re
from collections.abc import Sequence

from stager.util.errors import StagerError, refuse_credentials

_URL = re.compile(rb"[A-Za-z][A-Za-z0-9+.-]*://")
_MAYBE_NOT_NORMAL = re.compile(rb"/(?![^./])")


def is_url(path: bytes) -> bool:
    return _URL.match(path) is not None


def normal_url(url: bytes) -> bytes:
    """Lower-case the scheme. The rest of a URL is case-sensitive."""
    scheme, rest = url.split(b":", 1)
    return scheme.lower() + b":" + rest


def planned_url(url: bytes) -> bytes:
    """The URL as a manifest holds it. Raises CredentialError if it has a password or a token."""
    if b"@" in url or b"?" in url:
        refuse_credentials(os.fsdecode(url))
    return normal_url(url)


def absolute(path: bytes, folder: bytes = b"/") -> bytes:
    """`path` in canonical form: joined to `folder`, and without `.`, `..` or `//`. A URL's key is kept as it is."""
    if not path.startswith(b"/"):
        if is_url(path):
            return planned_url(path)
        if is_url(folder):
            return planned_url(folder.removesuffix(b"/") + b"/" + path)
        path = folder.rstrip(b"/") + b"/" + path
    if not _MAYBE_NOT_NORMAL.search(path):
        return path
    # `link/..` is the parent of the link's target, which only the file system knows.
    before, dots, after = (path + b"/").rpartition(b"/../")
    if dots:
        path = os.path.realpath(before + dots) + b"/" + after
    return os.path.normpath(b"/" + path.lstrip(b"/"))


def at_home(path: bytes) -> bytes:
    """As `os.path.expanduser`, which fails on bytes if the user's name is not ASCII."""
    return os.fsencode(os.path.expanduser(os.fsdecode(path)))


def working_folder() -> str:
    """As `os.getcwd`, but a removed folder gives its old path with " (deleted)" appended."""
    try:
        return os.getcwd()
    except FileNotFoundError:
        return os.readlink("/proc/self/cwd")


def refuse_stream(name: str) -> None:
    """Refuse a pipe for an input that another process reads, or that is read more than once."""
    if name.startswith(("/dev/fd/", "/dev/stdin", "/proc/self/fd/")):
        raise StagerError(f"{name}: this command cannot read from a pipe", "save it to a file first")


def common_folder(paths: Sequence[bytes]) -> bytes:
    """The deepest folder or URL that holds them all, with its trailing slash; empty if there is none."""
    start = bytes(os.path.commonprefix(paths) or b"")  # noqa: RUF071 (commonpath is far slower, and mangles URLs)
    folder = start[: start.rfind(b"/") + 1]
    return b"" if folder.endswith(b"://") and folder.count(b"/") == 2 and is_url(folder) else folder


def is_code(path: bytes) -> bool:
    """By name: Python, shell scripts, and libraries with or without a version."""
    if path.endswith((b".py", b".pyc", b".so", b".sh")):
        return True
    return path[-1:].isdigit() and b".so." in path and path.rpartition(b".so.")[2].replace(b".", b"").isdigit()


def is_installed(path: bytes) -> bool:
    """Part of a Python environment."""
    return b"/site-packages/" in path or b"/dist-packages/" in path or path.endswith(b"/pyvenv.cfg")
