"""Darshan's MPI-IO and HDF5 records, which repeat bytes that POSIX records hold too."""

import numpy as np
from numpy.typing import NDArray

from stager.profiles.darshan.counters import H5D, H5F, MpiIo
from stager.profiles.darshan.logs import Log
from stager.profiles.table import Integers

LIBRARY_MODULES = ("MPI-IO", "H5F", "H5D")


def library_paths(log: Log, module: str, records: NDArray[np.void]) -> NDArray[np.object_]:
    """Each record's file. An H5D record is of one data set, and is named FILE:/DATASET."""
    paths = log.names[log.places(records["id"])]
    if module == "H5D":
        named = log.has(records["file_id"])  # not before version 2
        paths[named] = log.names_of(records["file_id"][named])
        paths[~named] = [path.partition(b":/")[0] for path in paths[~named]]
    return paths


def library_counts(module: str, records: NDArray[np.void]) -> dict[str, Integers]:
    """The same columns for each module, with -1 for what Darshan did not count."""
    counters = np.maximum(records["counters"], 0)
    columns = {name: np.zeros(len(records), np.int64) for name in MpiIo.COUNTS}
    if module == "H5F":
        return columns | {"opens": counters[:, H5F.OPENS], "syncs": np.maximum(records["counters"][:, H5F.FLUSHES], -1)}
    places = H5D.COUNTS if module == "H5D" else MpiIo.COUNTS
    columns |= {name: counters[:, list(each)].sum(axis=1) for name, each in places.items()}
    if module == "H5D":  # it notes only whether any transfer was collective
        for verb in ("reads", "writes"):
            columns[f"collective_{verb}"][(counters[:, H5D.USE_MPIIO_COLLECTIVE] > 0) & (columns[verb] > 0)] = -1
    return columns
