"""Leases on a job's store, and the lock of its one agent. They are the kernel's, so none is ever stale."""

import contextlib
import fcntl
import os
import struct
from collections.abc import Iterator

_FLOCK = struct.Struct("hhqqi4x")
_HOLDERS, _GATE = 0, 1


def _lock(descriptor: int, command: int, kind: int, byte: int = 0) -> tuple[int, int]:
    """Returns the kind and the process of a lock that is in the way, for the commands that ask."""
    found = _FLOCK.unpack(fcntl.fcntl(descriptor, command, _FLOCK.pack(kind, os.SEEK_SET, byte, 1, 0)))
    return found[0], found[4]


def _try(descriptor: int, command: int, kind: int) -> bool:
    try:
        _lock(descriptor, command, kind)
    except (BlockingIOError, PermissionError):
        return False
    return True


class Locks:
    FILES = ("holders.lock", "agent.lock")

    def __init__(self, folder: str, final_name: str | None = None) -> None:
        self._holders, self._agent = (os.open(f"{folder}/{name}", os.O_RDWR | os.O_NOFOLLOW) for name in self.FILES)
        self._folder = final_name or folder

    def close(self) -> None:
        os.close(self._holders)
        os.close(self._agent)

    @contextlib.contextmanager
    def gate(self) -> Iterator[None]:
        """Leases change one at a time, so that of two processes that leave together one knows that it is the last."""
        _lock(self._holders, fcntl.F_OFD_SETLKW, fcntl.F_WRLCK, _GATE)
        try:
            yield
        finally:
            _lock(self._holders, fcntl.F_OFD_SETLK, fcntl.F_UNLCK, _GATE)

    def folder_stands(self) -> bool:
        try:
            return os.path.samestat(os.fstat(self._holders), os.stat(f"{self._folder}/{self.FILES[0]}"))
        except OSError:
            return False

    def hold(self) -> bool:
        """False if the folder is being removed."""
        return _try(self._holders, fcntl.F_OFD_SETLK, fcntl.F_RDLCK) and self.folder_stands()

    def others_hold(self) -> bool:
        return _lock(self._holders, fcntl.F_OFD_GETLK, fcntl.F_WRLCK)[0] != fcntl.F_UNLCK

    def is_being_removed(self) -> bool:
        return _lock(self._holders, fcntl.F_OFD_GETLK, fcntl.F_WRLCK)[0] == fcntl.F_WRLCK

    def leave(self) -> bool:
        """True if that was the last lease. The caller then has the exclusive lock, and may remove the store."""
        with self.gate():
            _lock(self._holders, fcntl.F_OFD_SETLK, fcntl.F_UNLCK)
            return _try(self._holders, fcntl.F_OFD_SETLK, fcntl.F_WRLCK)

    # The agent's lock is of the older kind, which tells who holds it.
    def become_agent(self) -> bool:
        return _try(self._agent, fcntl.F_SETLK, fcntl.F_WRLCK)

    def agent(self) -> int | None:
        """The agent's process id, if another process is the agent; 0 if that lies in another PID namespace."""
        kind, process = _lock(self._agent, fcntl.F_GETLK, fcntl.F_WRLCK)
        return None if kind == fcntl.F_UNLCK else process
