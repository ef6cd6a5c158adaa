"""Telling the copier what comes next."""

import itertools
import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sized
from typing import TypeVar

from stager.announcements import Announcer
from stager.mirror import Index
from stager.resolver import job_index

T = TypeVar("T")

LOOK_AHEAD = 8192
_CHUNK = 256
_READY_CHUNK = 1024


def announced(index: Index, items: Iterable[T], path_of: Callable[[T], object]) -> Iterator[T]:
    """Yields the items, having announced their paths up to LOOK_AHEAD items before."""
    announcer, process = Announcer(index), os.getpid()
    source = iter(items)
    ahead: deque[T] = deque()
    failure: Exception | None = None
    # A lazy source may be slow, so its lead is built up a chunk at a time while the first items already go out.
    size = _READY_CHUNK if isinstance(items, Sized) else _CHUNK
    ended = False
    try:
        while ahead or not ended:
            if not ended and len(ahead) <= LOOK_AHEAD - size:
                chunk: list[T] = []
                try:
                    chunk.extend(itertools.islice(source, size))
                except Exception as error:  # it belongs after the items that came before it
                    failure = error
                ended = len(chunk) < size
                announcer.announce(map(path_of, chunk))
                ahead.extend(chunk)
            if ahead:
                yield ahead.popleft()
    finally:
        if (ahead or not ended) and os.getpid() == process:
            announcer.cancel()
    if failure:
        raise failure


def prefetch(paths: Iterable[T]) -> Iterator[T]:
    """Yields the same paths in the same order, while the copier works ahead of them.

    In a staged job it takes up to 8,192 paths from `paths` before they are due; outside one it does nothing.
    """
    index = job_index()
    return iter(paths) if index is None else announced(index, paths, lambda path: path)
