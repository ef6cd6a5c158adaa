"""Comparing the copies of objects with their store, which the C code cannot do with a `stat`."""

import os

from stager.sources.objects.access import listed_versions
from stager.sources.objects.event_loop import store_for
from stager.sources.objects.failures import GONE
from stager.sources.objects.store import Version
from stager.store.index import Index, State


def is_due(index: Index, number: int) -> bool:
    """Whether there is a copy that must be checked in this job step, and has not been."""
    unchecked = index.entries[number].checked != index.head.generation
    return unchecked and index.state(number) == State.READY and index.check_of(number) != "never"


async def check_copy(index: Index, number: int) -> bool:
    """Whether the store confirms the copy. One that it does not is invalidated; without an answer it is kept."""
    entry, generation, url = index.entries[number], index.head.generation, os.fsdecode(index.source_path(number))
    status, copied = entry.status, Version(entry.source.size, entry.source.ctime_ns)
    try:
        found = await store_for(url).version(url)
    except OSError as error:
        if error.errno not in GONE:
            return False
        found = Version(-1)
    confirmed = bool(found.tag) and found.same_as(copied)
    index.object_seen(number, status, generation, found.size if confirmed else -1, found.tag)
    return confirmed


async def check_by_listing(index: Index) -> None:
    """Confirms many copies with one request. The others are left to `check_copy`."""
    entries, generation = index.entries, index.head.generation
    due = (number for number in range(index.head.entry_count) if is_due(index, number))
    urls = (path for path in map(index.source_path, due) if not path.startswith(b"/"))
    async for url, (size, tag, *_) in listed_versions(urls):
        if tag and (number := index.find_url(url)) is not None:
            status, copied = entries[number].status, entries[number].source
            if (copied.size, copied.ctime_ns) == (size, tag):
                index.object_seen(number, status, generation, size, tag)
