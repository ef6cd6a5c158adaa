"""Every protocol but S3, through the blocking calls that all of fsspec's backends have."""

import asyncio
import contextlib
import email.utils
import errno
import functools
import os
import queue
import threading
from collections.abc import AsyncGenerator, Callable, Generator, Iterator
from concurrent.futures import Future
from datetime import datetime, timezone
from html.parser import HTMLParser
from typing import Any, TypeVar
from urllib.parse import urldefrag, urljoin

from stager.sources.objects.store import CHUNK, Chunks, Page, Store, Version
from stager.util.limits import refuse_over
from stager.util.urls import WEB, scheme

T = TypeVar("T")

# What the backends call these in `info`, in lower case.
_TAGS = ("generation", "etag", "version_id", "blob_id", "xet_hash", "sha", "hex", "content_hash", "content-md5")
_STAMPS = ("mtime", "last-modified", "last_modified", "modified", "modify", "updated")

_MAX_DEPTH = 100  # a web server that follows links can show a folder inside itself


def connect(url: str, loop: asyncio.AbstractEventLoop | None = None) -> Any:
    """Not `fsspec.open` or `url_to_fs`, which take `::` in a name for a chain and `[1]` for a pattern."""
    import fsspec  # the job's Python may lack it

    try:
        kind = fsspec.get_filesystem_class(scheme(url))
    except ValueError:
        raise OSError(errno.EPROTONOSUPPORT, "") from None
    settings = kind._get_kwargs_from_urls(url) | ({"loop": loop} if kind.async_impl else {})
    if scheme(url) in WEB:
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


def _ftp_time(text: str) -> datetime:
    return datetime.strptime(text[:14], "%Y%m%d%H%M%S")


def _seconds(stamp: Any) -> float:
    """0 for a stamp that is missing or does not tell the second, as in an old FTP server's listing."""
    if isinstance(stamp, str):
        for parse in (email.utils.parsedate_to_datetime, _ftp_time, datetime.fromisoformat):
            with contextlib.suppress(ValueError):
                return _seconds(parse(stamp.replace("Z", "+00:00")))
    if isinstance(stamp, datetime):
        return stamp.replace(tzinfo=stamp.tzinfo or timezone.utc).timestamp()
    return stamp if isinstance(stamp, int | float) else 0


def _stat(system: Any, url: str) -> Version:
    path = system._strip_protocol(url)
    if scheme(url) in ("file", "local"):
        # An open makes an NFS client fetch fresh attributes, and `cp -p` can restore mtime but not ctime.
        with open(path, "rb", buffering=0, opener=lambda name, flags: os.open(name, flags | os.O_NONBLOCK)) as file:
            status = os.fstat(file.fileno())
        identity = status.st_ino, status.st_mtime_ns, status.st_ctime_ns
        return Version.of(status.st_size, identity, status.st_ctime, timed=True)
    if scheme(url) == "hf":  # without these options it lists the whole folder, or leaves out the version
        info = system.info(path, refresh=True, expand_info=True)
    else:
        system.invalidate_cache()  # not every backend heeds `use_listings_cache`
        info = system.info(path)
    if info["type"] == "directory":
        raise IsADirectoryError
    facts = {key.lower(): value for key, value in info.items() if value}
    # A weak ETag (W/) may stay the same while the bytes change.
    tag = next((facts[key] for key in _TAGS if key in facts and not str(facts[key]).startswith("W/")), None)
    stamp = _seconds(next((facts[key] for key in _STAMPS if key in facts), None))
    # nginx and others make their ETag from the size and the second of the last change.
    return Version.of(info.get("size"), tag, stamp, timed=scheme(url) in WEB)


class _Links(HTMLParser):
    """The names that an index page links to below its folder. fsspec's `ls` misreads `./a`, `a&amp;b` and `http.a`."""

    def __init__(self, folder: str) -> None:
        super().__init__()
        self._root = urljoin(folder, ".")
        self.names: set[str] = set()

    def handle_starttag(self, tag: str, attrs: list[tuple[str, str | None]]) -> None:
        if tag == "a" and (link := dict(attrs).get("href")) and "?" not in link:  # a query only sorts the page
            # Some servers write a name with a colon as it is, which looks like a scheme.
            url = urldefrag(urljoin(self._root, f"./{link}" if "::" in link and "//" not in link else link)).url
            if url.startswith(self._root) and url != self._root:
                self.names.add(url.removeprefix(self._root))


class FsspecStore(Store):
    def __init__(self, name: str, loop: asyncio.AbstractEventLoop) -> None:
        super().__init__(name)
        self._loop = loop
        self._idle: queue.SimpleQueue[Any] = queue.SimpleQueue()
        self._shared: Any = None
        self._connecting = threading.Lock()

    @contextlib.contextmanager
    def _connection(self, url: str) -> Iterator[Any]:
        """A blocking backend, such as FTP, serves one request at a time. One that failed is not used again."""
        with self._connecting:
            system = self._shared or (connect(url, self._loop) if self._idle.empty() else self._idle.get())
            self._shared = system if system.async_impl else None
        reusable = False
        try:
            yield system
            reusable = True
        except (FileNotFoundError, IsADirectoryError):
            reusable = True
            raise
        finally:
            if reusable and not system.async_impl:
                self._idle.put(system)

    async def _stat(self, url: str) -> Version:
        def stat() -> Version:
            with self._connection(url) as system:
                return _stat(system, url)

        return await _in_thread(stat)

    def _chunks(self, url: str, offset: int) -> Generator[tuple[Version, bytes], None, None]:
        with self._connection(url) as system:
            version = _stat(system, url)
            # A block size of 0 asks for one stream, since not every web server can send a range.
            options = {"block_size": 0} if scheme(url) in WEB else {}
            if scheme(url) in (*WEB, "hf"):
                options["size"] = version.size  # or they look it up again, hf in its cached listing
            with system.open(system._strip_protocol(url), "rb", **options) as file:
                position = 0 if scheme(url) in WEB else offset
                if position:
                    file.seek(position)
                yield version, b""
                while data := file.read(CHUNK):
                    start, position = position, position + len(data)
                    # The bytes come without a version, so it is confirmed before the first and the last are given out.
                    is_edge = start <= offset < position or position >= version.size
                    if is_edge and not version.same_as(_stat(system, url)):
                        raise OSError(errno.ESTALE, "")
                    if position > offset:
                        yield version, data[max(offset - start, 0) :]

    async def _read(self, url: str, offset: int) -> Chunks:
        chunks = self._chunks(url, offset)
        try:
            while chunk := await _in_thread(next, chunks, None):
                yield chunk
        except GeneratorExit:
            with contextlib.suppress(Exception):
                await _in_thread(chunks.close)
            raise

    def _list(self, folder: str) -> dict[str, int]:
        """Sizes by name, -1 if unknown. A folder's name ends with a slash."""
        with self._connection(folder) as system:
            if scheme(folder) in WEB:
                links = _Links(folder)
                links.feed(system.cat_file(folder).decode(errors="replace"))
                return dict.fromkeys(links.names, -1)
            root = system._strip_protocol(folder).rstrip("/") + "/"
            system.invalidate_cache()
            rows = system.ls(root, detail=True)
        sizes = {}
        for info in rows:
            name = info["name"].removeprefix(root).rstrip("/")
            if not info["name"].startswith(root) or name in ("", ".", "..") or "/" in name:
                continue
            if info["type"] != "directory":
                known = info["type"] == "file" and not info.get("islink") and info.get("size") is not None
                sizes[name] = int(info["size"]) if known else -1
            elif not info.get("islink"):
                sizes[f"{name}/"] = -1
        return sizes

    async def pages(self, prefix: str) -> AsyncGenerator[Page, None]:
        """Not fsspec's `find`, which silently skips a folder that fails."""
        waiting = {prefix: None}  # a stack without repeats
        while waiting:
            folder, _ = waiting.popitem()
            refuse_over(prefix, folder.count("/") - prefix.count("/"), _MAX_DEPTH, "levels of folders")
            sizes = await self._retried(folder, functools.partial(_in_thread, self._list, folder))
            waiting |= {folder + name: None for name in sorted(sizes, reverse=True) if name.endswith("/")}
            yield [(folder + name, Version(sizes[name])) for name in sorted(sizes) if not name.endswith("/")]

    async def close(self) -> None:
        """fsspec closes its own connections."""
