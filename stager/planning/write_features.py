"""What a model knows of a written file: how one process writes it in one open, and who writes beside it.

MPI-IO and HDF5 act through the system calls that they make, so only those are counted.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np

from stager.planning.features import PAGE, Features, Inputs, logarithms

SMALL_WRITE = 1024  # a top of Darshan's bins
COUNTERS = ("opens", "writes", "small_writes", "consecutive_writes", "syncs", "bytes_written")
CONCURRENCY = ("writers", "sharers", "neighbours")  # side by side; of those, in this file; creating in its folder
_OF_AN_OPEN = ("write_size", "writes_per_open", "small", "aligned", "jumps", "syncs_per_open", "creates")
WRITE_FEATURES = (*_OF_AN_OPEN, *CONCURRENCY)
_TRAFFIC = ("opens", "writes", "split_writes", "bytes", "syncs")
WRITE_TERMS = (*_TRAFFIC, *(f"contended_{name}" for name in _TRAFFIC))
WRITE_TERMS += ("creates", "contended_creates", "synced_bytes", "synced_jumps")
WRITE_INPUT_COUNT = len(WRITE_FEATURES) + 2


def write_features(counters: Mapping[str, Any]) -> Features:
    """From each file's COUNTERS, summed over its processes, and its CONCURRENCY. NaN stands for unknown."""
    given = {name: np.asarray(counters[name], float) for name in (*COUNTERS, *CONCURRENCY)}
    opens, writes = np.fmax(given["opens"], given["sharers"]), np.fmax(given["writes"], 1)
    size = np.fmax(given["bytes_written"], 1) / writes
    # Profilers differ in whether an open's first write is consecutive, so one jump an open is excused.
    jumps = np.fmax(writes - given["consecutive_writes"] - opens, 0)
    return {
        "write_size": size,
        "writes_per_open": given["writes"] / opens,
        "small": np.where(np.isnan(given["small_writes"]), size <= SMALL_WRITE, given["small_writes"] / writes),
        "aligned": (size % PAGE == 0).astype(float),
        "jumps": jumps / writes,
        "syncs_per_open": np.fmax(given["syncs"], 0) / opens,
        "creates": 1 / opens,
        **{name: given[name] for name in CONCURRENCY},
    }


def write_inputs(known: Features) -> Inputs:
    writes, syncs, creates = known["writes_per_open"], known["syncs_per_open"], known["creates"]
    amount = writes * known["write_size"]
    small = writes * known["small"]
    small_bytes = np.minimum(small * SMALL_WRITE / 4, amount)
    # A write that starts inside a page and runs past its end may reach the storage as two requests.
    split = (small_bytes / PAGE + np.minimum((amount - small_bytes) / PAGE, writes - small)) * (1 - known["aligned"])
    traffic = [np.ones(len(writes)), writes, split, amount, syncs]
    # A file has one lock for its writers, and a folder one for those who create files in it.
    contended = [each * (known["sharers"] - 1) for each in traffic]
    synced = [amount * (syncs > 0), writes * known["jumps"] * (syncs > 0)]
    terms = np.column_stack([*traffic, *contended, creates, creates * (known["neighbours"] - 1), *synced])
    ratios = [amount, amount / (1 + writes + split + syncs)]
    return Inputs(known["writers"], terms, logarithms([*(known[name] for name in WRITE_FEATURES), *ratios]))
