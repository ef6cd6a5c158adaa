"""Changing a file that other processes are using."""

import contextlib
import fcntl
import os
from collections.abc import Iterator
from typing import BinaryIO

from stager.errors import StagerError


@contextlib.contextmanager
def replacing(path: str | os.PathLike[str], what: str) -> Iterator[BinaryIO]:
    """Readers see the old file or the whole new one. `what` names it in an error."""
    target = os.path.realpath(path)
    draft = os.path.join(os.path.dirname(target), f".stager-{os.urandom(6).hex()}.tmp")
    try:
        with open(draft, "xb") as file:
            yield file
        os.replace(draft, target)
    except OSError as error:
        raise StagerError(f"{os.fspath(path)}: cannot write the {what}: {error.strerror}") from None
    finally:
        with contextlib.suppress(OSError):
            os.unlink(draft)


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
