"""Filling an index's table from a plan."""

import os
from array import array
from collections.abc import Iterable, Iterator

from stager.manifest import Entry
from stager.mirror import Index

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


def publish_plan(index: Index, chosen: Iterable[Entry], overflow: Iterable[Entry] = ()) -> None:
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
    index.marks.planned_files = len(sizes)
    index.marks.planned_bytes = 0 if -1 in sizes else min(sum(sizes), 2**63 - 1)
    add(overflow)
    index.publish(names, sizes, _aliases(folders))
