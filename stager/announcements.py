"""The queue in which the job tells the agent what it will read next: small files in the job's folder."""

import contextlib
import os
import struct
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from stager.mirror import Index

_RECORD = struct.Struct("=QI")  # a path's key, and how often the job had opened the file
_MOST_UNREAD = 256


class Announcement(NamedTuple):
    announcer: str
    files: list[tuple[int, int]]  # none: the announcer has stopped early, and takes back what it has not read


class Announcer:
    """One sequence of reads. It never waits for the agent and never fails."""

    def __init__(self, index: Index) -> None:
        self._index = index
        self._stem = f"{index.folder}/queue/{os.urandom(6).hex()}"
        self._sent = 0

    def announce(self, paths: Iterable[object]) -> None:
        names = (os.fsencode(path) for path in paths if isinstance(path, str | bytes | os.PathLike))
        if records := b"".join(_RECORD.pack(*self._index.key(name)) for name in names):
            self._send(records)

    def cancel(self) -> None:
        self._send(b"")

    def _send(self, records: bytes) -> None:
        if os.path.exists(f"{self._stem}.{self._sent - _MOST_UNREAD:012d}"):  # no agent is reading
            return
        with contextlib.suppress(OSError):
            with open(self._stem, "wb") as file:
                file.write(records)
            os.rename(self._stem, f"{self._stem}.{self._sent:012d}")
            self._sent += 1


def take_announcements(index: Index) -> Iterator[Announcement]:
    with contextlib.suppress(OSError):
        for name in sorted(os.listdir(f"{index.folder}/queue")):
            announcer, complete, _ = name.partition(".")
            if complete:
                with open(f"{index.folder}/queue/{name}", "rb") as file:
                    records = file.read()
                os.unlink(file.name)
                if not len(records) % _RECORD.size:
                    yield Announcement(announcer, list(_RECORD.iter_unpack(records)))
