"""Listing and measuring objects, and opening them where they are. Failures are OSErrors that are safe to show."""

import asyncio
import contextlib
import errno
import io
import os
from collections import defaultdict
from collections.abc import AsyncIterator, Iterable, Sequence
from typing import IO, cast

from stager.sources.objects.event_loop import store_for, wait_for
from stager.sources.objects.failures import GONE, translate
from stager.sources.objects.fsspec_store import connect
from stager.sources.objects.object_file import ObjectFile
from stager.sources.objects.store import Version
from stager.util.limits import MAX_FILES, refuse_over
from stager.util.paths import common_folder
from stager.util.urls import store_of

_REQUESTS_AT_ONCE = 32
_OBJECTS_WORTH_A_PAGE = 50
_BUFFER = 2**18


def list_objects(url: bytes) -> dict[bytes, int]:
    """The objects under the URL, or else the one that it names, with their sizes: -1 where the listing has none."""
    return wait_for(_list(os.fsdecode(url)))


async def _list(url: str) -> dict[bytes, int]:
    store, sizes, listed = store_for(url), {}, 0
    itself: Version | None = None
    if not url.endswith("/") and url != store.name:
        try:
            itself = await store.version(url)
        except OSError as error:
            if error.errno not in (*GONE, errno.EACCES, errno.ENODATA):
                raise
    if itself and not store.lists_versions:
        return {os.fsencode(url): itself.size}
    try:
        async for page in store.pages(url if url.endswith("/") else f"{url}/"):
            # An empty page counts too, or a listing that goes round in a circle would never end.
            refuse_over(url, listed := listed + (len(page) or 1), MAX_FILES, "objects")
            sizes.update({os.fsencode(name): version.size for name, version in page})
    except OSError as error:
        if not itself or error.errno != errno.EACCES:  # one may be allowed to read, but not to list
            raise
    # A key can be an object and a prefix at once. An empty one then only marks the folder.
    return {os.fsencode(url): itself.size} | sizes if itself and (itself.size or not sizes) else sizes


async def listed_versions(urls: Iterable[bytes]) -> AsyncIterator[tuple[bytes, Version]]:
    """What listings tell of these objects and their neighbours, while that is cheaper than asking for each."""
    groups = defaultdict(list)
    for url in urls:
        groups[store_of(os.fsdecode(url))].append(url)
    for name, group in groups.items():
        store, pages_left = store_for(name), len(group) // _OBJECTS_WORTH_A_PAGE
        prefix = os.fsdecode(common_folder(group))
        if not store.lists_versions or not pages_left or len(prefix) <= len(name):
            continue
        with contextlib.suppress(OSError):
            async with contextlib.aclosing(store.pages(prefix)) as pages:
                async for page in pages:
                    for listed, version in page:
                        yield os.fsencode(listed), version
                    if not (pages_left := pages_left - 1):
                        break


def object_sizes(urls: Sequence[bytes]) -> list[int]:
    """-1 for an object that is out of reach. If all are, and not for being missing, that is raised."""
    return wait_for(_sizes(urls))


async def _sizes(urls: Sequence[bytes]) -> list[int]:
    sizes = dict.fromkeys(urls, -1)
    async for url, version in listed_versions(urls):
        if url in sizes:
            sizes[url] = version.size
    unknown = iter([url for url, size in sizes.items() if size < 0])
    trouble: OSError | None = None

    async def ask() -> None:
        nonlocal trouble
        for url in unknown:
            name = os.fsdecode(url)
            try:
                sizes[url] = (await store_for(name).version(name)).size
            except OSError as error:
                trouble = trouble or (None if error.errno in (errno.ENOENT, errno.EISDIR) else error)

    await asyncio.gather(*(ask() for _ in range(_REQUESTS_AT_ONCE)))
    if trouble and max(sizes.values()) < 0:
        raise trouble
    return [sizes[url] for url in urls]


def open_object(url: str, mode: str) -> IO[bytes]:
    """`mode` is r, w, a or x."""
    if mode == "r":
        return io.BufferedReader(ObjectFile(url), _BUFFER)
    try:
        system = connect(url)
        return cast(IO[bytes], system.open(system._strip_protocol(url), f"{mode}b"))
    except Exception as raw:
        error = translate(url, raw)
    raise error  # outside the `except`, so that the traceback does not show the client library's message
