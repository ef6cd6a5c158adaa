"""Comparing the copies of objects with their store, which C cannot do with a `stat`."""

import errno
import os

from stager.mirror import Index, State
from stager.sources.objects import listed_versions, version_of


async def check_copy(index: Index, number: int) -> bool:
    """Whether the store vouches for the copy. One that differs is retired; if there is no answer, it is kept."""
    entry, epoch = index.entries[number], index.head.epoch
    status, copied = entry.status, (entry.source.size, entry.source.ctime_ns)
    try:
        size, tag, _ = await version_of(os.fsdecode(index.source_path(number)))
    except OSError as error:
        if error.errno not in (errno.ENOENT, errno.EISDIR):
            return False
        size, tag = -1, 0
    index.object_seen(number, status, epoch, size, tag)
    return (size, tag) == copied


async def check_by_listing(index: Index) -> None:
    """Passes many copies for one request. Any that a listing does not vouch for is left to `check_copy`."""
    entries, epoch = index.entries, index.head.epoch
    due = (n for n, entry in enumerate(entries) if entry.checked != epoch and index.state(n) == State.READY)
    urls = (path for path in map(index.source_path, due) if not path.startswith(b"/"))
    async for url, (size, tag, _) in listed_versions(urls):
        if (number := index.find_url(url)) is not None:
            status, copied = entries[number].status, entries[number].source
            if (copied.size, copied.ctime_ns) == (size, tag):
                index.object_seen(number, status, epoch, size, tag)
