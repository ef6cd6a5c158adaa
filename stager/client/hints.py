"""Prefetch hints, which tell the copier what the job will read next."""

import itertools
import os
import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from typing import TypeVar

from stager.client.resolver import job_index
from stager.store.hint_queue import CHUNK, LOOK_AHEAD, HintWriter
from stager.store.index import Index
from stager.util.errors import StagerError

T = TypeVar("T")

_CHUNK_SECONDS = 0.01


def _take_chunk(source: Iterator[T], chunk: list[T]) -> bool:
    """Append up to CHUNK items; False once the source has ended. A slow source gives a short chunk, and no stall."""
    deadline = time.monotonic() + _CHUNK_SECONDS
    for item in itertools.islice(source, CHUNK):
        chunk.append(item)
        if time.monotonic() > deadline and len(chunk) > 1:
            return True
    return len(chunk) == CHUNK


def read_ahead(index: Index, source: Iterator[T], paths_of: Callable[[list[T]], Iterable[object]]) -> Iterator[T]:
    """Yields the items, and sends their paths as prefetch hints up to LOOK_AHEAD items earlier."""
    hints = HintWriter(index)
    ahead: deque[T] = deque()
    failure: Exception | None = None
    more = True
    try:
        while ahead or more:
            if more and len(ahead) <= LOOK_AHEAD - CHUNK:
                chunk: list[T] = []
                try:
                    more = _take_chunk(source, chunk)
                except Exception as error:  # raised only after the earlier items have been yielded
                    failure, more = error, False
                hints.announce(paths_of(chunk))
                ahead.extend(chunk)
            hints.retry()
            if ahead:
                yield ahead.popleft()
    finally:
        hints.close(withdrawn=sum(1 for _ in paths_of(list(ahead))))
    if failure:
        raise failure


def prefetch(paths: Iterable[T]) -> Iterator[T]:
    """Yields the same paths in the same order, while the copier works ahead of them.

    In a staged job it takes up to 8,192 paths from `paths` before they are due; outside one it does nothing.
    """
    if isinstance(paths, str | bytes | os.PathLike):
        raise StagerError(f"stager.prefetch was given one path, {paths!r}", "give it a list or another iterable")
    index = job_index()
    return iter(paths) if index is None else read_ahead(index, iter(paths), iter)
