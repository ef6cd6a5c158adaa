"""`stager.resolve` and `stager.open` for URLs. A client library is loaded only when the store must be asked."""

import builtins
import io
import os
import time
from typing import IO, Any

from stager.sources.objects.endpoints import means_same_store
from stager.store.index import Index, State, library
from stager.util.paths import normal_url


def _find(index: Index, url: bytes) -> int | None:
    """The entry, if it is planned. Otherwise, or if its copy may be out of date, the miss is counted."""
    number = index.find_url(url)
    if number is None:
        index.note_unmatched_open(url)
        return None
    # A copy that arrives after this look-up has not been checked, so it is not served.
    if index.state(number) == State.READY and _is_current(index, number, url):
        return number
    index.count_miss(number)
    return None


def _is_current(index: Index, number: int, url: bytes) -> bool:
    entry, generation, check = index.entries[number], index.head.generation, index.check_of(number)
    trusted = check == "never" or (check == "step" and entry.checked == generation)
    # The Slurm plugin's copier lacks the job's variables, and may have found another store's bucket of the same name.
    if trusted and means_same_store(url, entry.source.uid):
        index.object_seen(number, entry.status, generation, entry.source.size, entry.source.ctime_ns)
        return True
    from stager.sources.objects.checking import check_copy
    from stager.sources.objects.event_loop import wait_for

    started = time.monotonic_ns()
    confirmed = wait_for(check_copy(index, number))
    library().index_count_slow_check(index.handle, number, time.monotonic_ns() - started)
    return confirmed


def resolve_url(index: Index, url: bytes) -> bytes | None:
    number = _find(index, normal_url(url))
    copy = None if number is None else index.pin(number)
    if copy is None and number is not None:
        index.count_miss(number)
    return copy


def check_objects(index: Index) -> None:
    """Checks the copies in bulk, as the copier does at each job step, for a `Resolver` that has no copier."""
    if index.has_objects():
        from stager.sources.objects.checking import check_by_listing
        from stager.sources.objects.event_loop import wait_for

        wait_for(check_by_listing(index))


def open_url(
    index: Index | None,
    url: bytes,
    mode: str = "r",
    buffering: int = -1,
    encoding: str | None = None,
    errors: str | None = None,
    newline: str | None = None,
) -> IO[Any]:
    url, access = normal_url(url), mode.replace("b", "", 1) if "b" in mode else mode.replace("t", "", 1)
    if access not in ("r", "w", "a", "x"):
        raise ValueError(f"invalid mode for a URL: {mode!r}")
    if "b" in mode and (encoding, errors, newline) != (None, None, None):
        raise ValueError("binary mode takes no encoding, errors or newline argument")
    if index and access != "r":
        index.object_changes(url)
    elif index and (number := _find(index, url)) is not None:
        descriptor = index.open(number, os.O_RDONLY | os.O_CLOEXEC)
        if descriptor is not None:
            name = os.fsdecode(url)
            return builtins.open(name, mode, buffering, encoding, errors, newline, opener=lambda *_: descriptor)
    from stager.sources.objects.access import open_object

    file = open_object(os.fsdecode(url), access)
    return file if "b" in mode else io.TextIOWrapper(file, encoding, errors, newline)
