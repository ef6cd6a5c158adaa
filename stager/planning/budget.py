"""Which files to keep when not all fit: those that save the most for the space they take."""

import math

import numpy as np

from stager.profiles.table import Files, Floats, Integers, Mask, Rows
from stager.store.hint_queue import queue_size
from stager.store.index import INDEX_BYTES_PER_FILE, empty_index_size

BLOCK = 4096
_OWN_BLOCKS = 16  # a job's small files and folders, and folders that two threads of the copier make at once

# A plain model of shared storage. Only the ratio of the two matters for the ranking.
_SECONDS_PER_REQUEST = 1e-3
_BYTES_PER_SECOND = 750e6


def seconds_saved(files: Files) -> Floats:
    """The time that the job spends on each file at the source. A mapped file counts as read once."""
    moved = np.where(files.reads > 0, files.bytes_read, np.maximum(files.size, 0))
    return (files.opens + files.data_reads) * _SECONDS_PER_REQUEST + moved / _BYTES_PER_SECOND


def usable_budget(budget: int | None) -> int | None:
    """The budget, less the space that a job's empty store takes."""
    if budget is None:
        return None
    return max(budget - _OWN_BLOCKS * BLOCK - queue_size(budget) - empty_index_size(budget), 0)


def _index_space(files: Files, rows: Rows) -> Integers:
    return np.fromiter(map(len, files.path[rows]), np.int64, len(rows)) + INDEX_BYTES_PER_FILE


def _copy_space(files: Files, rows: Rows) -> Integers:
    """As the copier charges it: whole blocks, and a directory entry. An unknown size counts as one block."""
    blocks: Integers = np.where(files.size[rows] < 0, 1, -(-files.size[rows] // BLOCK))
    names: Integers = np.fromiter((len(path) - path.rfind(b"/") - 1 for path in files.path[rows]), np.int64, len(rows))
    return blocks * BLOCK + 2 * names + 16


def fit(
    files: Files, rows: Rows, saving: Floats, budget: int | None, inodes: int | None, list_others: bool = False
) -> tuple[Rows, Rows, int]:
    """Split `rows` into those that fit, in their order, and the others, best first.

    With `list_others` the index is to name those too. The number tells for how many of them it has space.
    """
    if budget is None and inodes is None:
        return rows, rows[:0], 0
    capacity, free_inodes = (math.inf if limit is None else limit for limit in (budget, inodes))
    listing, space = _index_space(files, rows), _copy_space(files, rows)
    others_capacity = 0.0
    if not list_others:
        space += listing
    elif listing.sum() <= capacity / 2:
        others_capacity = math.inf
        capacity -= listing.sum()
    else:
        space += listing
        others_capacity = capacity / 10
        capacity -= others_capacity
    # Where inodes run out first, it is the saving per file that counts.
    short_of_inodes = len(rows) > free_inodes and len(rows) * capacity > space.sum() * free_inodes
    best_first = np.argsort(-saving[rows] / (1 if short_of_inodes else space), kind="stable")
    kept = np.zeros(len(rows), bool)
    kept[best_first] = _fill(files.path[rows[best_first]].tolist(), space[best_first].tolist(), capacity, free_inodes)
    others = best_first[~kept[best_first]]
    return rows[kept], rows[others], int(np.searchsorted(np.cumsum(listing[others]), others_capacity, "right"))


def _fill(paths: list[bytes], spaces: list[int], capacity: float, free_inodes: float) -> Mask:
    """Take each file in turn that still fits, with the folders that the mirror needs for it."""
    taken = np.zeros(len(paths), bool)
    folders = {b""}
    for place, (path, space) in enumerate(zip(paths, spaces, strict=True)):
        if space > capacity or free_inodes < 1:
            continue
        new = []
        while (path := path.rpartition(b"/")[0]) not in folders:
            new.append(path)
        if new:
            space += BLOCK * len(new)
            if space > capacity or len(new) >= free_inodes:
                continue
            folders.update(new)
        capacity -= space
        free_inodes -= 1 + len(new)
        taken[place] = True
    return taken
