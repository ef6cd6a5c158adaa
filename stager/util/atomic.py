"""Writing a file that is open to no more people than it may be, or that other processes are using."""

import contextlib
import errno
import fcntl
import os
from collections.abc import Iterator
from typing import BinaryIO

from stager.util.audience import EVERYONE, OWNER, copy_permissions, restrict
from stager.util.errors import StagerError


def private(path: str, flags: int) -> int:
    """An opener for `open`. Unlike a umask, the mode also holds in a folder that has a default ACL."""
    return os.open(path, flags, 0o600)


def holds_other_than(path: str, start: bytes) -> bool:
    """Whether writing there would destroy a file of another kind."""
    if not os.path.isfile(path):
        return False
    with open(path, "rb") as file:
        return not start.startswith(file.read(len(start)))


def open_draft(draft: str, target: str, audience: int, buffering: int = -1) -> BinaryIO:
    """A new file that is to take the target's place, with its permissions as far as the audience allows."""
    exists = os.path.exists(target)
    if exists and not os.access(target, os.W_OK):  # a rename would not ask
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
    """In place, so the path may be a device or a pipe."""
    with open(path, "wb", opener=None if audience == EVERYONE else private) as file:
        restrict(file.fileno(), audience)
        file.write(contents)


@contextlib.contextmanager
def locked(descriptor: int, kind: int = fcntl.LOCK_EX) -> Iterator[None]:
    """Closing the file would not free the lock if a child was forked meanwhile. Nor may that child free it."""
    owner = os.getpid()
    fcntl.flock(descriptor, kind)
    try:
        yield
    finally:
        if os.getpid() == owner:
            fcntl.flock(descriptor, fcntl.LOCK_UN)
