"""Which layers count in totals. One write may show in HDF5, again in MPI-IO, and again in POSIX.

A set of layers is a number with a bit for each.
"""

from collections.abc import Iterable

import numpy as np
from numpy.typing import NDArray

from stager.report.parts import HDF5, LAYERS, LIBC, MPI_IO, POSIX, STDIO
from stager.report.rows import Rows
from stager.util.errors import UsageError

SYSTEM = 1 << STDIO | 1 << POSIX | 1 << LIBC  # no call shows in two of these
LIBRARIES = 1 << HDF5 | 1 << MPI_IO
_NEARLY = 0.9


def held_layers(records: Rows) -> int:
    held = 0
    for batch in records.at(SYSTEM | LIBRARIES).batches():
        held |= int(np.bitwise_or.reduce(1 << batch["layer"]))
    return held


def layer_names(layers: int) -> list[str]:
    return [name for bit, name in enumerate(LAYERS) if layers >> bit & 1]


def chosen_layers(names: Iterable[str], held: int) -> int:
    """Refuses a choice that would show zeros for what the profiler may never have watched."""
    bits = {name.upper().replace("-", ""): 1 << bit for bit, name in enumerate(LAYERS)} | {"LIBC": SYSTEM}
    names, chosen = list(names), 0
    for name in names:
        if (key := str(name).upper().replace("-", "")) not in bits:
            raise UsageError(f"'{name}' is no layer", f"the layers are {', '.join(LAYERS)}")
        chosen |= bits[key]
    if not chosen & held:
        hint = f"it holds {', '.join(layer_names(held)) or 'no calls'}"
        raise UsageError(f"this profile holds no {' or '.join(names)} layer", hint)
    return chosen & held


def counted_layers(records: Rows, layers: int) -> NDArray[np.uint8]:
    """For each file, which of these layers count: the lowest that saw its bytes move."""
    lowest, *higher = [each for level in (SYSTEM, 1 << MPI_IO, 1 << HDF5) if (each := level & layers)] or [SYSTEM]
    counted = np.full(len(records.files), lowest, np.uint8)
    below = _moved(records.at(lowest)) if higher else np.zeros(0)
    for layer in higher:
        moved = _moved(records.at(layer))
        alone = (moved > 0) & (below == 0)
        # A library may keep a file's bytes under other names, as HDF5's subfiling does. Then they are counted already.
        if below[moved == 0].sum() < _NEARLY * moved[alone].sum():
            counted[alone] = layer
            below[alone] = moved[alone]
    return counted


def _moved(records: Rows) -> NDArray[np.float64]:
    read, written = (records.sums(name, "file")[0].astype(float) for name in ("bytes_read", "bytes_written"))
    moved: NDArray[np.float64] = read + written
    return moved
