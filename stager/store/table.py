"""Filling an index's table from a plan."""

import contextlib
import os
from array import array
from collections.abc import Iterable, Iterator

from stager.store.index import Index
from stager.store.manifest import Entry

_FOLDERS_ASKED = 24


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


def publish_plan(
    index: Index, chosen: Iterable[Entry], overflow: Iterable[Entry] = (), immutable: Iterable[str] = ()
) -> None:
    """Files beyond the budget are entered too, since the job may ask for them."""
    names, sizes = bytearray(), array("q")
    folders: set[bytes] = set()

    def add(entries: Iterable[Entry]) -> None:
        for path, size in entries:
            names.extend(path + b"\0")
            sizes.append(-1 if size is None else size)
            if len(folders) < 4096:
                folders.add(path[: path.rfind(b"/")])

    add(chosen)
    index.agent.planned_files = len(sizes)
    index.agent.planned_bytes = 0 if -1 in sizes else min(sum(sizes), 2**63 - 1)
    add(overflow)
    aliases = list(_aliases(folders))
    index.publish(names, sizes, aliases, _prefixes(immutable, aliases))
