"""Reading one object from start to end, across broken connections."""

import asyncio
import errno
import io
import os
from typing import Any

from stager.sources import background
from stager.sources.retrying import retried
from stager.sources.store import Body, Version

CHUNK = 2**20


class Download:
    """Goes on where a connection broke, and never joins the bytes of two versions. Only on the background loop."""

    def __init__(self, url: str, offset: int = 0, version: Version | None = None) -> None:
        self._url, self._version = url, version
        self._body: Body | None = None
        self.offset = offset

    async def start(self) -> Version:
        await retried(self._url, self._connected)
        assert self._version
        return self._version

    async def read(self, most: int = CHUNK) -> bytes:
        """Empty at the end."""
        assert self._version
        if self.offset >= self._version.size:
            return b""
        wanted = min(most, self._version.size - self.offset)
        return await retried(self._url, lambda: self._read(wanted))

    async def _connected(self) -> Body:
        if self._body is None:
            version, body = await background.store_for(self._url).open(self._url, self.offset)
            if self._version and not self._version.same_as(version):
                body.close()
                raise OSError(errno.ESTALE, "")
            self._version, self._body = version, body
        return self._body

    async def _read(self, most: int) -> bytes:
        body = await self._connected()
        try:
            if not (data := await body.read(most)):
                raise EOFError
        except BaseException:
            self.close()
            raise
        self.offset += len(data)
        return data

    async def read_rest(self) -> bytes:
        chunks = []
        while chunk := await self.read():
            chunks.append(chunk)
        return b"".join(chunks)

    def close(self) -> None:
        body, self._body = self._body, None
        if body is not None:
            body.close()


class ObjectFile(io.RawIOBase):
    """An object as a file that can be read and sought, also after a fork."""

    mode = "rb"
    _download: Download | None = None

    def __init__(self, url: str) -> None:
        self.name = url
        self._position, self._process = 0, os.getpid()
        self._loop: asyncio.AbstractEventLoop = background.loop()
        self._download = Download(url)
        self._version = background.wait_for(self._download.start())

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        position = offset + (0, self._position, self._version.size)[whence]
        if position < 0:
            raise OSError(errno.EINVAL, os.strerror(errno.EINVAL))
        self._position = position
        return position

    def _at_position(self) -> Download:
        if self._download is None or self._download.offset != self._position or self._process != os.getpid():
            self._hang_up()
            self._download = Download(self.name, self._position, self._version)
            self._process, self._loop = os.getpid(), background.loop()
        return self._download

    def readinto(self, buffer: Any) -> int:
        if self._position >= self._version.size or not len(view := memoryview(buffer).cast("B")):
            return 0
        data = background.wait_for(self._at_position().read(min(len(view), CHUNK)))
        view[: len(data)] = data
        self._position += len(data)
        return len(data)

    def readall(self) -> bytes:
        data = background.wait_for(self._at_position().read_rest())
        self._position += len(data)
        return data

    def _hang_up(self) -> None:
        download, self._download = self._download, None
        if download and self._process == os.getpid():
            self._loop.call_soon_threadsafe(download.close)
        elif download:
            background.abandon(download)

    def close(self) -> None:
        self._hang_up()
        super().close()
