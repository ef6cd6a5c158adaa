"""Bytes over time, from the best evidence that a profile holds."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from stager.profiles.table import Floats

MOST_STEPS = 120
_FEWEST_STEPS = 8
_ENOUGH = 0.9  # the share of the bytes that must be placed in time


class Transfers(NamedTuple):
    rows: pd.DataFrame  # process, operation, bytes, start, seconds
    basis: str
    edges: Floats  # of steps no finer than the evidence

    def in_steps_of(self, step: float) -> "Transfers":
        return self._replace(edges=_edges(self.edges[-1], step))


def _edges(seconds: float, step: float) -> Floats:
    return np.arange(np.ceil(seconds / step - 1e-9) + 1, dtype=float) * step


def best_transfers(records: pd.DataFrame, calls: pd.DataFrame, heat: pd.DataFrame, seconds: float) -> Transfers | None:
    total = records["bytes_read"].sum() + records["bytes_written"].sum()
    candidates = {
        "single calls": calls[calls["operation"].isin(["read", "write"])],
        "each file's first and last call": _spans(records),
        "Darshan's heat map": heat,
    }
    best = None
    for basis, rows in candidates.items():
        if not total or not seconds or rows["bytes"].sum() < _ENOUGH * total:
            continue
        # When within a span the bytes moved is unknown, so a step must be as long as the spans of most bytes.
        by_length = rows.sort_values("seconds")
        covered = by_length["bytes"].to_numpy(float).cumsum()
        longest = by_length["seconds"].iloc[int(np.searchsorted(covered, _ENOUGH * covered[-1]))]
        if basis == "single calls" or longest * MOST_STEPS <= seconds:
            return Transfers(rows, basis, np.linspace(0, seconds, MOST_STEPS + 1))
        steps = int(seconds / longest)
        if steps >= _FEWEST_STEPS and (best is None or steps >= len(best.edges)):
            best = Transfers(rows, basis, _edges(seconds, longest))
    return best


def _spans(records: pd.DataFrame) -> pd.DataFrame:
    spans = [
        pd.DataFrame(
            {
                "process": records["process"],
                "operation": operation,
                "bytes": records[amount],
                "start": records[f"first_{operation}"],
                "seconds": (records[f"last_{operation}"] - records[f"first_{operation}"]).clip(lower=0),
            }
        ).dropna()
        for operation, amount in (("read", "bytes_read"), ("write", "bytes_written"))
    ]
    return pd.concat(spans, ignore_index=True)


def spread(rows: pd.DataFrame, edges: Floats) -> Floats:
    """The bytes in each step, with each row's shared evenly over its span."""
    steps = len(edges) - 1
    amount, start, length = (rows[name].to_numpy(float) for name in ("bytes", "start", "seconds"))
    begin, end = (np.clip(moment / edges[1], 0, steps) for moment in (start, start + length))
    first, last = (np.minimum(place.astype(np.int64), steps - 1) for place in (begin, end))
    short = first == last
    total: Floats = np.bincount(first[short], amount[short], steps).astype(float)
    amount, begin, end, first, last = (column[~short] for column in (amount, begin, end, first, last))
    rate = amount / (end - begin)
    total += np.bincount(first, rate * (first + 1 - begin), steps) + np.bincount(last, rate * (end - last), steps)
    rate[last == first + 1] = 0  # no whole step between them, and a rate large enough to spoil the sum
    total += (np.bincount(first + 1, rate, steps) - np.bincount(last, rate, steps)).cumsum()
    return np.maximum(total, 0)
