"""What stager needs of an object store, and what proves that an object is still the same."""

import abc
import contextlib
import errno
import hashlib
import time
from collections.abc import AsyncGenerator, Awaitable, Callable, Iterator
from typing import NamedTuple, TypeVar

from stager.sources.objects.failures import TRANSIENT, back_off, failure, translate
from stager.store.version import FileVersion, same_version, unsettled_seconds

T = TypeVar("T")

CHUNK = 2**20
_FAILURES_BEFORE_COOL_DOWN = 128
_COOL_DOWN_SECONDS = 30


class Version(NamedTuple):
    size: int
    tag: int = 0  # a hash of the ETag, version or time stamp; 0 if the store gives none, and then nothing is proved
    mtime_ns: int = 0
    timed: bool = False  # the tag may be made from the time, and not from the contents or a counter

    @classmethod
    def of(cls, size: int | None, tag: object, mtime: float = 0, *, timed: bool = False) -> "Version":
        if size is None:
            raise OSError(errno.ENODATA, "")
        digest = hashlib.blake2b(str(tag or mtime).strip('"').encode(errors="replace"), digest_size=8).digest()
        number = int.from_bytes(digest, "little", signed=True) if tag or mtime else 0
        return cls(int(size), number, int(mtime * 1e9), timed or not tag)

    def same_as(self, other: "Version") -> bool:
        return same_version(*(FileVersion(size=each.size, ctime_ns=each.tag) for each in (self, other)))

    def unsettled_seconds(self) -> float:
        """How much longer a rewrite could leave the tag unchanged. Stamps may be as coarse as two seconds."""
        return unsettled_seconds(FileVersion(ctime_ns=self.mtime_ns)) if self.timed else 0


Page = list[tuple[str, Version]]
Chunks = AsyncGenerator[tuple[Version, bytes], None]


class Store(abc.ABC):
    """One bucket or host. A URL names exactly one object: nothing in it is a pattern."""

    lists_versions = False  # one request gives the versions of many objects
    max_attempts: int | None = None  # the user's own limit for a request

    def __init__(self, name: str) -> None:
        self.name = name
        self._failures = 0
        self._down_until, self._down_errno = 0.0, 0

    @abc.abstractmethod
    async def _stat(self, url: str) -> Version: ...

    @abc.abstractmethod
    def _read(self, url: str, offset: int) -> Chunks:
        """One try. The first chunk is empty, and comes as soon as the version is known."""

    @abc.abstractmethod
    def pages(self, prefix: str) -> AsyncGenerator[Page, None]:
        """The objects under a URL that ends with a slash, at any depth."""

    @abc.abstractmethod
    async def close(self) -> None: ...

    async def version(self, url: str) -> Version:
        with self.circuit_breaker(url):
            return await self._retried(url, lambda: self._stat(url))

    async def download(self, url: str, offset: int = 0, version: Version | None = None) -> Chunks:
        """Resumes where a connection broke, and never joins the bytes of two versions."""
        attempts = 0
        while True:
            attempts, start = attempts + 1, offset
            try:
                async with contextlib.aclosing(self._read(url, offset)) as chunks:
                    async for found, data in chunks:
                        version, offset = version or found, offset + len(data)
                        if not found.same_as(version) or offset > version.size:
                            raise OSError(errno.ESTALE, "")
                        yield version, data
                if version and offset == version.size:
                    return
                error = failure(url, errno.EIO)
            except Exception as raw:
                error = translate(url, raw)
            if offset > start and version:
                if not version.tag:
                    raise error
                attempts = 0
            await back_off(error, attempts, self.max_attempts)

    async def _retried(self, url: str, request: Callable[[], Awaitable[T]]) -> T:
        attempts = 0
        while True:
            attempts += 1
            try:
                return await request()
            except Exception as raw:
                error = translate(url, raw)
            # Outside the `except`, so that the traceback does not show the client library's message.
            await back_off(error, attempts, self.max_attempts)

    @contextlib.contextmanager
    def circuit_breaker(self, url: str) -> Iterator[None]:
        """For requests that the job can do without. A million objects must not each wait out their retries."""
        if time.monotonic() < self._down_until:
            raise failure(url, self._down_errno)
        try:
            yield
        except OSError as error:
            number = error.errno or errno.EIO
            if number not in (errno.ENOENT, errno.ENOMEDIUM):  # these say nothing of other objects
                self._failures += 16 if number in TRANSIENT or number == errno.ENOKEY else 1
            if self._failures >= _FAILURES_BEFORE_COOL_DOWN:
                self._down_until, self._down_errno = time.monotonic() + _COOL_DOWN_SECONDS, number
                self._failures = 0
            raise
        self._failures = 0
