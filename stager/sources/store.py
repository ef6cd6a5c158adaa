"""What stager needs of an object store."""

import abc
import contextlib
import errno
import hashlib
import time
from collections.abc import AsyncGenerator, Iterator
from typing import NamedTuple, Protocol

from stager.sources.retrying import PASSING, failure

_FAILURES_BEFORE_REST = 128
_REST_SECONDS = 30


class Version(NamedTuple):
    size: int
    tag: int  # a hash of the ETag or, without one, of the time
    mtime_ns: int = 0

    @classmethod
    def of(cls, size: int, tag: object, mtime_ns: int = 0) -> "Version":
        digest = hashlib.blake2b(str(tag).strip('"').encode(errors="replace"), digest_size=8).digest()
        return cls(size, int.from_bytes(digest, "little", signed=True), mtime_ns)

    def same_as(self, other: "Version") -> bool:
        return self[:2] == other[:2]


NO_TAG = Version.of(0, None).tag


class Body(Protocol):
    async def read(self, most: int, /) -> bytes: ...

    def close(self) -> None: ...


Page = list[tuple[str, Version]]


class Store(abc.ABC):
    """One bucket or host. A URL names exactly one object: nothing in it is a pattern."""

    lists_in_pages = False

    def __init__(self, name: str) -> None:
        self.name = name
        self._failures = 0
        self._resting_until, self._resting_for = 0.0, 0

    @abc.abstractmethod
    async def version(self, url: str) -> Version:
        """One try."""

    @abc.abstractmethod
    async def open(self, url: str, offset: int) -> tuple[Version, Body]:
        """One try."""

    @abc.abstractmethod
    def pages(self, prefix: str) -> AsyncGenerator[Page, None]:
        """The objects under a URL that ends with a slash, at any depth. Each request is retried."""

    @abc.abstractmethod
    async def close(self) -> None: ...

    @contextlib.contextmanager
    def unless_down(self, url: str) -> Iterator[None]:
        """For requests that the job can do without. A million objects must not each wait out their retries."""
        if time.monotonic() < self._resting_until:
            raise failure(url, self._resting_for)
        try:
            yield
        except OSError as error:
            number = error.errno or errno.EIO
            if number != errno.ENOENT:
                self._failures += 16 if number in PASSING or number == errno.ENOKEY else 1
            if self._failures >= _FAILURES_BEFORE_REST:
                self._resting_until, self._resting_for = time.monotonic() + _REST_SECONDS, number
                self._failures = 0
            raise
        self._failures = 0
