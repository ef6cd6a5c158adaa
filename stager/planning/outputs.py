"""What a model says of the files that a job writes, and which folder of them may go to the node's disk."""

import os
from bisect import bisect_left
from typing import Any

import numpy as np
import pandas as pd

from stager.planning.features import PAGE, Features
from stager.planning.model import Timing, Writes
from stager.planning.prediction import BEYOND
from stager.planning.write_features import CONCURRENCY, COUNTERS, SMALL_WRITE, write_features, write_inputs
from stager.profiles.access import folders_of
from stager.profiles.table import Floats
from stager.util.units import count, format_size

READS_ONLY = "the model knows reads only, so it says nothing of writes; calibrate again"
_DRAINED_PIECE = 1 << 20


def predict_writes(model: Writes, outputs: pd.DataFrame) -> pd.DataFrame:
    """Seconds of the job's run time for each file, and of its drain. A file that crosses nodes has no local time."""
    counters = {name: outputs[name].to_numpy(float, na_value=np.nan) for name in (*COUNTERS, *CONCURRENCY)}
    # More writers than were measured are taken to get no more out of a tier.
    counters |= {name: np.minimum(counters[name], max(model.ranges["writers"][1], 1)) for name in CONCURRENCY}
    # An empty file is mostly a lock, and removing it takes as long as making it.
    weight = np.where(outputs["writes"] > 0, 1, 2) / outputs["nodes"].to_numpy(float)
    buffered = _through_buffer(counters)
    # A recording counts fwrite like write. The time that the calls took tells which they were.
    took = outputs["seconds"].to_numpy(float, na_value=np.nan) / counters["writers"]
    looks_buffered = took**2 < _seconds(model.shared, counters) * _seconds(model.shared, buffered)
    is_buffered = outputs["buffered"].fillna(pd.Series(looks_buffered, outputs.index)).to_numpy(bool)
    counters = {name: np.where(is_buffered, buffered[name], counters[name]) for name in counters}

    pieces = np.ceil(counters["bytes_written"] / _DRAINED_PIECE)
    drained = dict.fromkeys(counters, np.ones(len(outputs))) | {"writes": pieces, "consecutive_writes": pieces}
    drained |= {"bytes_written": counters["bytes_written"], "small_writes": np.full(len(outputs), np.nan)}
    seconds = {"shared_seconds": (model.shared, counters), "local_seconds": (model.local, counters)}
    seconds["copy_seconds"] = model.shared, drained
    frame = pd.DataFrame({name: _seconds(*each) * weight for name, each in seconds.items()}, outputs.index)
    frame.loc[outputs["crosses_nodes"], ["local_seconds", "copy_seconds"]] = np.nan
    return frame


def _seconds(timing: Timing, counters: Features) -> Floats:
    known = write_features(counters)
    return timing.seconds(write_inputs(known)) / known["creates"] / known["writers"]


def _through_buffer(counters: Features) -> Features:
    """What stdio passes on: small writes become whole pages."""
    writes, amount = counters["writes"], counters["bytes_written"]
    small = np.nan_to_num(counters["small_writes"])
    pages = np.ceil(amount / PAGE)
    passed = np.fmin(np.fmin(writes - small + np.ceil(small * SMALL_WRITE / 4 / PAGE), pages), writes)
    return counters | {
        "writes": passed,
        "small_writes": np.zeros(len(writes)),
        "consecutive_writes": np.maximum(passed - (writes - counters["consecutive_writes"]), 0),
        "bytes_written": np.where(passed == pages, pages * PAGE, amount),
    }


def write_warnings(model: Writes, outputs: pd.DataFrame) -> list[str]:
    size, calls, writers = (model.ranges[name][1] for name in ("write_size", "writes_per_open", "writers"))
    found = []
    if large := int((outputs["bytes_written"] > BEYOND * size * outputs["writes"]).sum()):
        found.append(f"{count(large, 'file')} written in pieces above {format_size(size)}")
    if busy := int((outputs["writes"] > BEYOND * calls * outputs["opens"].clip(lower=1)).sum()):
        found.append(f"{count(busy, 'file')} with over {calls:,.0f} writes an open")
    if (most := outputs["writers"].max()) > BEYOND * writers:
        found.append(f"{most:,.0f} writers at once, where {writers:,.0f} were measured")
    return [f"the model's times for writes are extrapolated: {'; '.join(found)}"] if found else []


def folder_sums(outputs: pd.DataFrame, columns: pd.DataFrame) -> pd.DataFrame:
    """For each folder that could be named as --stage-outputs, the sums over all files beneath it.

    Those folders are the deepest that holds all of a group, and the parent of several such. One that the job
    renames, or renames another to, gives way to its parent: a job cannot rename $STAGER_OUTPUTS itself.
    """
    absolute = outputs[outputs["path"].map(os.path.isabs).astype(bool) & (outputs["writes"] > 0)]
    common: dict[str, str] = {}
    for group, folder in set(zip(absolute["group"], folders_of(absolute["path"]), strict=True)):
        common[group] = os.path.commonpath([common.get(group, folder) or "/", folder or "/"])
    moved = outputs["path"][~outputs["empty"] & (outputs["writes"] == 0)]
    targets, beside = set(moved), set(folders_of(moved))

    def lasting(folder: str) -> str:
        path = folder
        while path != (parent := os.path.dirname(path)):
            # A recording has only a rename's new name. The old one is gone from beside it.
            if path in targets or (parent in beside and os.path.isdir(parent) and not os.path.isdir(path)):
                folder = parent
            path = parent
        return folder

    folders = set(map(lasting, set(common.values())))
    parents = pd.Series([os.path.dirname(folder) for folder in folders], dtype=object)
    folders |= set(parents[parents.duplicated()])
    # Deepest first, so that of two folders with the same sum the smaller is chosen.
    names = sorted(folders - {"/"}, key=lambda folder: (-len(folder), folder))

    order = np.argsort(outputs["path"].to_numpy(), kind="stable")
    paths: list[Any] = outputs["path"].to_numpy()[order].tolist()
    values = columns.to_numpy(float, na_value=0)[order]
    sums = [values[bisect_left(paths, f"{name}/") : bisect_left(paths, f"{name}0")].sum(axis=0) for name in names]
    return pd.DataFrame(sums, pd.Index(names, dtype=object), columns.columns, float)
