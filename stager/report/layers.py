"""Which layers count in totals. One write may show in HDF5, again in MPI-IO, and again in POSIX."""

import numpy as np
from numpy.typing import NDArray

from stager.report.parts import HDF5, LIBC, MPI_IO, POSIX, STDIO
from stager.report.rows import Rows

SYSTEM = 1 << STDIO | 1 << POSIX | 1 << LIBC  # no call shows in two of these
_NEARLY = 0.9


def counted_layers(records: Rows) -> NDArray[np.uint8]:
    """For each file, a bit for each layer that counts: the lowest that saw its bytes move."""
    counted = np.full(len(records.files), SYSTEM, np.uint8)
    below = _moved(records.at(SYSTEM))
    for layer in (MPI_IO, HDF5):
        moved = _moved(records.at(1 << layer))
        alone = (moved > 0) & (below == 0)
        # A library may keep a file's bytes under other names, as HDF5's subfiling does. Then they are counted already.
        if below[moved == 0].sum() < _NEARLY * moved[alone].sum():
            counted[alone] = 1 << layer
            below[alone] = moved[alone]
    return counted


def _moved(records: Rows) -> NDArray[np.float64]:
    read, written = (records.sums(name, "file")[0].astype(float) for name in ("bytes_read", "bytes_written"))
    moved: NDArray[np.float64] = read + written
    return moved
