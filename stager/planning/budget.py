"""Which files to keep when not all fit: those that save the most for the space they take."""

import math

import numpy as np

from stager.profiles.table import Files, Floats, Integers, Mask, Rows

BLOCK = 4096
INDEX_BYTES_PER_FILE = 160  # beside its path

# A plain model of shared storage. Only the ratio of the two matters for the ranking.
_SECONDS_PER_REQUEST = 1e-3
_BYTES_PER_SECOND = 750e6


def seconds_saved(files: Files) -> Floats:
    """The time that the job spends on each file at the source. A mapped file counts as read once."""
    moved = np.where(files.reads > 0, files.bytes_read, np.maximum(files.size, 0))
    return (files.opens + files.data_reads) * _SECONDS_PER_REQUEST + moved / _BYTES_PER_SECOND


def space_needed(files: Files) -> Integers:
    """Whole blocks, and the file's part of the index. A file of unknown size takes at least one block."""
    blocks: Integers = np.where(files.size < 0, 1, -(-files.size // BLOCK))
    path_lengths: Integers = np.fromiter(map(len, files.path), np.int64, len(files))
    return blocks * BLOCK + path_lengths + INDEX_BYTES_PER_FILE


def fit(files: Files, rows: Rows, saving: Floats, budget: int | None, inodes: int | None) -> tuple[Rows, Rows]:
    """Split `rows` into those that fit, in their order, and the others, best first."""
    if budget is None and inodes is None:
        return rows, rows[:0]
    room, slots = (math.inf if limit is None else limit for limit in (budget, inodes))
    space = space_needed(files)[rows]
    # Where inodes run out first, it is the saving per file that counts.
    short_of_inodes = len(rows) > slots and len(rows) * room > space.sum() * slots
    best_first = np.argsort(-saving[rows] / (1 if short_of_inodes else space), kind="stable")
    kept = np.zeros(len(rows), bool)
    kept[best_first] = _fill(files.path[rows[best_first]].tolist(), space[best_first].tolist(), room, slots)
    return rows[kept], rows[best_first[~kept[best_first]]]


def _fill(paths: list[bytes], spaces: list[int], room: float, slots: float) -> Mask:
    """Take each file in turn that still fits, with the folders that the mirror needs for it."""
    taken = np.zeros(len(paths), bool)
    folders = {b""}
    for place, (path, space) in enumerate(zip(paths, spaces, strict=True)):
        if space > room or slots < 1:
            continue
        new = []
        while (path := path.rpartition(b"/")[0]) not in folders:
            new.append(path)
        if new:
            space += BLOCK * len(new)
            if space > room or len(new) >= slots:
                continue
            folders.update(new)
        room -= space
        slots -= 1 + len(new)
        taken[place] = True
    return taken
