"""Calls, bytes, time and bandwidth, summed by any of rank, process, file and layer, or by function."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import pandas as pd

from stager.profiles.table import Integers
from stager.report.parts import (
    ALL_RANKS,
    COUNTS,
    DURATIONS,
    LAYERS,
    LIBRARY_COUNTS,
    OPERATIONS,
    Columns,
    blank,
    is_missing,
)
from stager.report.rows import Rows, nullable
from stager.report.tables import Tables
from stager.util.errors import UsageError

_KEYS = ("rank", "process", "file", "layer")


def breakdown(tables: Tables, keys: Sequence[str]) -> pd.DataFrame:
    if not keys or not set(keys) <= set(_KEYS) or len(set(keys)) < len(keys):
        raise UsageError(f"cannot sum by {', '.join(map(str, keys)) or 'nothing'}", f"name some of {', '.join(_KEYS)}")
    records = tables.records.at(tables.layers) if "layer" in keys else tables.records
    processes = tables.processes.reindex(range(len(records.shifts)))
    rank_of, ranks = pd.factorize(processes["rank"], sort=True, use_na_sentinel=False)
    labels: dict[str, Any] = {"rank": ranks, "process": processes.index, "layer": pd.Index(LAYERS)}
    shape = [len(records.files if key == "file" else labels[key]) for key in keys]

    def group_of(batch: Columns) -> Any:
        return np.ravel_multi_index([rank_of[batch["process"]] if key == "rank" else batch[key] for key in keys], shape)

    found = [np.unique(group_of(batch)) for batch in records.batches()]
    groups = np.unique(np.concatenate([np.zeros(0, np.int64), *found]))
    places = dict(zip(keys, np.unravel_index(groups, shape), strict=True))
    if "file" in keys:
        labels["file"] = pd.Index(tables.files["path"].reindex(range(len(records.files))), dtype=object)
    levels = [labels[key][places[key]].rename(key) for key in keys]
    names = (*COUNTS, *LIBRARY_COUNTS, *DURATIONS)
    sums = _sums(records, names, lambda batch: np.searchsorted(groups, group_of(batch)), len(groups))
    table = pd.DataFrame(sums, pd.MultiIndex.from_arrays(levels) if len(keys) > 1 else levels[0], copy=False)

    all_ranks = max(
        int((ranks.dropna() != ALL_RANKS).sum()), int(tables.processes["members"].to_numpy().max(initial=1))
    )
    if "process" in keys:
        sharers = processes["members"].to_numpy(float)[places["process"]]
    elif "rank" in keys:
        sharers = np.where(ranks[places["rank"]].isin([ALL_RANKS]), all_ranks, 1)
    else:
        sharers = np.full(len(groups), all_ranks)
    table["seconds"] = table["read_seconds"] + table["write_seconds"] + table["metadata_seconds"]
    table["share_of_run"] = table["seconds"] / sharers / (tables.seconds or pd.NA)
    for verb, amount in (("read", "bytes_read"), ("write", "bytes_written")):
        table[f"{verb}_bandwidth"] = table[amount] / table[f"{verb}_seconds"].where(table[f"{verb}_seconds"] > 0)
        table[f"random_{verb}s"] = (table[f"{verb}s"] - table[f"sequential_{verb}s"]).clip(lower=0)
    return table


def function_sums(tables: Tables) -> pd.DataFrame:
    """Where the source names no function, the operation stands for it."""
    numbers = {name: number for number, name in enumerate(dict.fromkeys([*OPERATIONS, *tables.functions]))}
    renumbered = np.array([*(numbers[name] for name in tables.functions), -1], np.int64)
    size = len(LAYERS) * len(numbers)
    calls, amounts, seconds, sized = np.zeros((4, size))
    for batch in tables.calls.at(tables.layers).batches("function", "operation", "bytes", "seconds"):
        function = np.where(batch["function"] < 0, batch["operation"], renumbered[batch["function"]])
        group = batch["layer"] * len(numbers) + function
        calls += np.bincount(group, minlength=size)
        sized += np.bincount(group, batch["bytes"] >= 0, size)
        amounts += np.bincount(group, np.maximum(batch["bytes"], 0), size)
        seconds += np.bincount(group, batch["seconds"], size)
    columns = {
        "calls": calls.astype(np.int64),
        "bytes": nullable(np.minimum(amounts, 2**62).astype(np.int64), sized == 0),
        "seconds": nullable(seconds),
    }
    table = pd.DataFrame(columns, pd.MultiIndex.from_product([LAYERS, list(numbers)], names=["layer", "function"]))
    return table[calls > 0].sort_values("seconds", ascending=False)


def _sums(rows: Rows, names: Sequence[str], place_of: Callable[[Columns], Integers], size: int) -> dict[str, Any]:
    """A sum is missing if any part of it is."""
    sums = {name: np.zeros(size, blank(name, 0).dtype) for name in names}
    lacking = {name: np.zeros(size, bool) for name in names}
    for batch in rows.batches(*names):
        places = place_of(batch)
        for name in names:
            missing = is_missing(batch[name])
            lacking[name][places[missing]] = True
            np.add.at(sums[name], places[~missing], batch[name][~missing])
    return {name: nullable(sums[name], lacking[name]) for name in names}
