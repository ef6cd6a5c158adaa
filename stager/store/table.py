"""Filling an index's table from a plan."""

import contextlib
import itertools
import os
from array import array
from collections.abc import Iterable, Iterator

from stager.store.index import Index
from stager.store.manifest import Entry

_FOLDERS_ASKED = 24
_PART = 4096


def _aliases(folders: set[bytes]) -> Iterator[tuple[bytes, bytes]]:
    """Links among the plan's top folders. A relative path reaches the index with its links resolved."""
    split = [folder.split(b"/") for folder in folders if folder.startswith(b"/")]
    asked = 0
    for depth in range(2, max(map(len, split), default=0) + 1):
        level = {b"/".join(parts[:depth]) for parts in split if len(parts) >= depth}
        asked += len(level)
        if asked > _FOLDERS_ASKED:
            return
        yield from ((os.path.realpath(folder), folder) for folder in level if os.path.islink(folder))


def _expanded(path: str) -> str:
    return os.path.expanduser(os.path.expandvars(path))


def trust_mounts(index: Index, mounts: Iterable[str]) -> None:
    """One list serves a whole site, so a node may lack some of them."""
    devices = []
    for mount in mounts:
        with contextlib.suppress(OSError):
            devices.append(os.stat(os.path.join(_expanded(mount), ".")).st_dev)  # the dot wakes an automounter
    index.trust_devices(devices)


def _prefixes(folders: Iterable[str], aliases: Iterable[tuple[bytes, bytes]]) -> set[bytes]:
    """Each way in which a plan may spell these folders or URLs."""
    named = {os.fsencode(_expanded(folder)) for folder in folders}
    named |= {os.path.realpath(folder) for folder in named if folder.startswith(b"/")}
    prefixes = {(os.path.normpath(name) if name.startswith(b"/") else name).rstrip(b"/") + b"/" for name in named}
    for resolved, planned in aliases:
        prefixes |= {planned + prefix[len(resolved) :] for prefix in prefixes if prefix.startswith(resolved + b"/")}
        prefixes |= {planned + b"/" for prefix in prefixes if resolved.startswith(prefix)}
    return prefixes


class _Batch:
    """Entries as the index takes them."""

    def __init__(self) -> None:
        self.names, self.sizes = bytearray(), array("q")
        self.folders: set[bytes] = set()

    def add(self, entries: Iterable[Entry]) -> None:
        remaining = iter(entries)
        while part := list(itertools.islice(remaining, _PART)):
            self.names += b"\0".join([entry.path for entry in part]) + b"\0"
            self.sizes.extend([-1 if entry.size is None else entry.size for entry in part])
            if len(self.folders) < _PART:
                self.folders.update(entry.path.rpartition(b"/")[0] for entry in part)


def publish_start(index: Index, entries: Iterable[Entry], immutable: Iterable[str], spare: tuple[int, int]) -> None:
    """The first files of a plan, with `spare` space for the entries and path bytes that `publish_plan` will add."""
    (batch := _Batch()).add(entries)
    aliases = list(_aliases(batch.folders))
    index.agent.planned_files = len(batch.sizes)
    index.publish(batch.names, batch.sizes, aliases, _prefixes(immutable, aliases), spare)


def publish_plan(
    index: Index, chosen: Iterable[Entry], overflow: Iterable[Entry] = (), immutable: Iterable[str] = ()
) -> bool:
    """Files beyond the budget are entered too, since the job may ask for them. False if spare space ran out."""
    (batch := _Batch()).add(chosen)
    agent, fitted = index.agent, True
    agent.planned_bytes = 0 if -1 in batch.sizes else min(sum(batch.sizes), 2**63 - 1)
    if index.has_table():
        prefixes = _prefixes(immutable, list(_aliases(batch.folders)))
        fitted = index.append(batch.names, batch.sizes, prefixes)
        agent.planned_files = index.head.entry_count
        (batch := _Batch()).add(overflow)
        index.append(batch.names, batch.sizes, prefixes)
    else:
        agent.planned_files = len(batch.sizes)
        batch.add(overflow)
        aliases = list(_aliases(batch.folders))
        index.publish(batch.names, batch.sizes, aliases, _prefixes(immutable, aliases))
    index.complete()
    return fitted
