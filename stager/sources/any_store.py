"""Any other fsspec protocol, through the blocking calls that all of them have."""

import asyncio
import contextlib
import errno
import functools
import queue
import threading
from collections.abc import AsyncGenerator, Callable, Iterator
from concurrent.futures import Future
from typing import Any, TypeVar

from stager.sources.retrying import retried
from stager.sources.store import Body, Page, Store, Version
from stager.urls import scheme

T = TypeVar("T")

_WEB = ("http", "https")
_TAGS = ("etag", "generation", "blob_id", "mtime", "last-modified", "last_modified", "modify", "updated", "created")
_SKIP_BYTES = 2**20


def connect(url: str) -> Any:
    """Not `fsspec.open` or `url_to_fs`, which take `::` in a name for a chain and `[1]` for a pattern."""
    import fsspec

    try:
        kind = fsspec.get_filesystem_class(scheme(url))
    except ValueError:
        raise OSError(errno.EPROTONOSUPPORT, "") from None
    settings = kind._get_kwargs_from_urls(url)
    if scheme(url) in _WEB:
        import aiohttp

        # By default a transfer may take five minutes in all, and may stall for all of them.
        own = fsspec.config.apply_config(kind, {}).get("client_kwargs", {})
        settings["client_kwargs"] = {"timeout": aiohttp.ClientTimeout(sock_connect=5, sock_read=15), **own}
    return kind(**settings, skip_instance_cache=True, use_listings_cache=False)


async def _in_thread(call: Callable[..., T], *arguments: Any) -> T:
    """A daemon, unlike an executor's threads: a store that hangs must not keep the process alive."""
    future: Future[T] = Future()

    def work() -> None:
        if future.set_running_or_notify_cancel():
            try:
                future.set_result(call(*arguments))
            except Exception as error:
                future.set_exception(error)

    threading.Thread(target=work, daemon=True).start()
    return await asyncio.wrap_future(future)


def _version(info: dict[str, Any]) -> Version:
    if info["type"] == "directory":
        raise IsADirectoryError
    if info.get("size") is None:
        raise OSError(errno.ENODATA, "")
    facts = {key.lower(): value for key, value in info.items()}
    return Version.of(int(info["size"]), next((facts[key] for key in _TAGS if facts.get(key)), None))


class AnyStore(Store):
    def __init__(self, name: str) -> None:
        super().__init__(name)
        self._idle: queue.SimpleQueue[Any] = queue.SimpleQueue()
        self._shared: Any = None
        self._connecting = threading.Lock()

    def borrow(self, url: str) -> Any:
        """A connection, such as FTP's, may serve only one request at a time."""
        with self._connecting:
            system = self._shared or (connect(url) if self._idle.empty() else self._idle.get())
            self._shared = system if system.async_impl else None
            return system

    def give_back(self, system: Any) -> None:
        if system is not self._shared:
            self._idle.put(system)

    @contextlib.contextmanager
    def _system(self, url: str) -> Iterator[Any]:
        """A connection that failed is dropped, or each retry would fail on it too."""
        system = self.borrow(url)
        try:
            yield system
        except (FileNotFoundError, IsADirectoryError):
            self.give_back(system)
            raise
        self.give_back(system)

    def _ask(self, url: str) -> Version:
        with self._system(url) as system:
            return _version(system.info(system._strip_protocol(url)))

    async def version(self, url: str) -> Version:
        return await _in_thread(self._ask, url)

    async def open(self, url: str, offset: int) -> tuple[Version, Body]:
        body = await _in_thread(_Body, self, url, offset)
        return body.version, body

    def _list(self, folder: str) -> tuple[Page, list[str]]:
        """Its objects and folders. fsspec's `find` would pass over a folder that fails, without a word."""
        with self._system(folder) as system:
            root = system._strip_protocol(folder).rstrip("/") + "/"
            rows = system.ls(root, detail=True)
        page, folders = [], []
        for info in sorted(rows, key=lambda info: info["name"]):
            name = info["name"].removeprefix(root).rstrip("/")
            sorts_the_index = scheme(folder) in _WEB and ("?" in name or "#" in name)
            if not info["name"].startswith(root) or name in ("", ".", "..") or "/" in name or sorts_the_index:
                continue
            if info["type"] != "directory":
                known = info["type"] == "file" and not info.get("islink") and info.get("size") is not None
                page.append((folder + name, Version(int(info["size"]) if known else -1, 0)))
            elif not info.get("islink"):
                folders.append(f"{folder}{name}/")
        return page, folders

    async def pages(self, prefix: str) -> AsyncGenerator[Page, None]:
        waiting = [prefix]
        while waiting:
            folder = waiting.pop()
            page, folders = await retried(folder, functools.partial(_in_thread, self._list, folder))
            waiting += reversed(folders)
            yield page

    async def close(self) -> None:
        """fsspec closes its own connections."""


class _Body:
    """The version comes from a request of its own, so it is asked for again before the last bytes are given out."""

    def __init__(self, store: AnyStore, url: str, offset: int) -> None:
        self._store, self._system, self._file = store, store.borrow(url), None
        self._sound = True
        try:
            self._path = self._system._strip_protocol(url)
            self.version = _version(self._system.info(self._path))
            self._left = self.version.size - offset
            self._open(url, offset)
        except Exception as error:
            self._sound = isinstance(error, FileNotFoundError | IsADirectoryError)
            self._close()
            raise

    def _open(self, url: str, offset: int) -> None:
        if scheme(url) not in _WEB:
            self._file = file = self._system.open(self._path, "rb")
            file.seek(offset)
            return
        # As one stream, since not every web server can send a range.
        self._file = file = self._system.open(self._path, "rb", block_size=0, size=self.version.size)
        while offset and (skipped := file.read(min(offset, _SKIP_BYTES))):
            offset -= len(skipped)

    def _read(self, most: int) -> bytes:
        assert self._file
        self._sound = False  # unless this returns
        data: bytes = self._file.read(most)
        self._left -= len(data)
        if self._left <= 0 and not self.version.same_as(_version(self._system.info(self._path))):
            raise OSError(errno.ESTALE, "")
        self._sound = bool(data)
        return data

    async def read(self, most: int, /) -> bytes:
        return await _in_thread(self._read, most)

    def _close(self) -> None:
        with contextlib.suppress(Exception):
            if self._file:
                self._file.close()
            if self._sound:
                self._store.give_back(self._system)

    def close(self) -> None:
        threading.Thread(target=self._close, daemon=True).start()
