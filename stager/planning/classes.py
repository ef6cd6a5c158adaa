"""Sorts files into classes by their size and the sizes of their reads."""

import numpy as np
from numpy.typing import NDArray

from stager.planning.policy import CLASSES
from stager.profiles.table import Files, Integers
from stager.recording.rows import SIZE_BIN_TOPS

SMALL_FILE = 2 << 20
SMALL_READ = 100 << 10
MANY_READS = 16
REREAD_PASSES = 1.5
BARELY_SHARE = 0.25

NUMBERS = {name: number for number, name in enumerate(CLASSES)}


def small_reads(files: Files) -> Integers:
    """Empty reads are not among them. Reads through stdio have no histogram, and go by the mean."""
    binned: Integers = files.read_sizes[:, : SIZE_BIN_TOPS.index(SMALL_READ) + 1].sum(axis=1)
    unbinned = np.maximum(files.data_reads - files.read_sizes.sum(axis=1), 0)
    return binned + np.where(files.mean_read_size <= SMALL_READ, unbinned, 0)


def classify(files: Files) -> NDArray[np.int8]:
    """Each file's number in NUMBERS: the first class here that fits."""
    large, small_read_count = files.size >= SMALL_FILE, small_reads(files)
    hardly_read = (files.reads == 0) | (files.bytes_read < BARELY_SHARE * files.size)
    tests = {
        "written": files.written,
        "small-reads": large & (small_read_count >= MANY_READS) & (2 * small_read_count >= files.data_reads),
        "reread": files.passes >= REREAD_PASSES,
        "barely-touched": hardly_read,
        "streamed": large,
    }
    return np.select(list(tests.values()), [NUMBERS[name] for name in tests], NUMBERS["small"]).astype(np.int8)
