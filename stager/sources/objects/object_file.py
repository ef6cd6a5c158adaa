"""An object as a file that can be read and sought, also on both sides of a fork."""

import errno
import io
import os
from typing import Any

from stager.sources.objects.event_loop import store_for, wait_for
from stager.sources.objects.store import Chunks, Version


async def _next(chunks: Chunks) -> tuple[Version, bytes]:
    return await anext(chunks)


class ObjectFile(io.RawIOBase):
    """A download is ended by dropping it: asyncio then closes the generator on the loop that ran it."""

    mode = "rb"

    def __init__(self, url: str) -> None:
        self.name = url
        chunks = store_for(url).download(url)
        self._version, data = wait_for(_next(chunks))
        self._position, self._unread = 0, memoryview(data)
        self._download: tuple[int, Chunks] | None = os.getpid(), chunks

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        position = offset + (0, self._position, self._version.size)[whence]
        if position < 0:
            raise OSError(errno.EINVAL, os.strerror(errno.EINVAL))
        if position != self._position:
            self._position, self._unread, self._download = position, memoryview(b""), None
        return position

    def _take(self, most: int) -> memoryview:
        while not self._unread and self._position < self._version.size:
            # Put back only on success, so that the read after an error or an interrupt starts a new download.
            download, self._download = self._download, None
            if not download or download[0] != os.getpid():
                download = os.getpid(), store_for(self.name).download(self.name, self._position, self._version)
            self._unread = memoryview(wait_for(_next(download[1]))[1])
            self._download = download
        data, self._unread = self._unread[:most], self._unread[most:]
        self._position += len(data)
        return data

    def readinto(self, buffer: Any) -> int:
        view = memoryview(buffer).cast("B")
        data = self._take(len(view))
        view[: len(data)] = data
        return len(data)

    def readall(self) -> bytes:
        start = self._position
        try:
            return b"".join(iter(lambda: self._take(self._version.size), b""))
        except BaseException:
            self.seek(start)  # the caller got none of the bytes
            raise

    def close(self) -> None:
        self._download = None
        super().close()
