"""Atomic and permission-preserving writes, and file locks."""

import contextlib
import errno
import fcntl
import os
from collections.abc import Iterator
from typing import BinaryIO

from stager.util.audience import EVERYONE, OWNER, copy_permissions, restrict
from stager.util.errors import StagerError


def private(path: str, flags: int) -> int:
    """An opener for `open` that creates with mode 600. Unlike a umask, that also holds under a default ACL."""
    return os.open(path, flags, 0o600)


def holds_other_than(path: str, start: bytes) -> bool:
    """Whether a file is there that does not begin with `start`, and so is not stager's to overwrite."""
    if not os.path.isfile(path):
        return False
    with open(path, "rb") as file:
        return not start.startswith(file.read(len(start)))


def open_draft(draft: str, target: str, audience: int, buffering: int = -1) -> BinaryIO:
    """Create the temporary file that will replace `target`, with the target's permissions narrowed to `audience`."""
    exists = os.path.exists(target)
    if exists and not os.access(target, os.W_OK):  # a rename would ignore that the target is read-only
        raise PermissionError(errno.EACCES, os.strerror(errno.EACCES), target)
    file = open(draft, "xb", buffering, opener=None if audience == EVERYONE and not exists else private)  # noqa: SIM115
    if exists:
        copy_permissions(target, file.fileno(), audience)
    return file


@contextlib.contextmanager
def replacing(path: str | os.PathLike[str], what: str, audience: int = OWNER) -> Iterator[BinaryIO]:
    """Readers see the old file or the whole new one. `what` names it in an error."""
    target = os.path.realpath(path)
    draft = os.path.join(os.path.dirname(target), f".stager-{os.urandom(6).hex()}.tmp")
    try:
        with open_draft(draft, target, audience) as file:
            yield file
        os.replace(draft, target)
    except OSError as error:
        raise StagerError(f"{os.fspath(path)}: cannot write the {what}: {error.strerror}") from None
    finally:
        with contextlib.suppress(OSError):
            os.unlink(draft)


def overwrite(path: str, contents: bytes, audience: int) -> None:
    """Write in place, so the path may be a device or a pipe."""
    with open(path, "wb", opener=None if audience == EVERYONE else private) as file:
        restrict(file.fileno(), audience)
        file.write(contents)


@contextlib.contextmanager
def locked(descriptor: int, kind: int = fcntl.LOCK_EX) -> Iterator[None]:
    """Hold a flock. A forked child shares it, so it is released explicitly, and only by the process that took it."""
    owner = os.getpid()
    fcntl.flock(descriptor, kind)
    try:
        yield
    finally:
        if os.getpid() == owner:
            fcntl.flock(descriptor, fcntl.LOCK_UN)
