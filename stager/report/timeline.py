"""Bytes over time, from the best evidence that a profile holds."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import NamedTuple

import numpy as np

from stager.profiles.table import Floats, Integers, Mask
from stager.report.parts import READ, WRITE, Columns
from stager.report.rows import Rows

MOST_STEPS = 120
_FEWEST_STEPS = 8
_ENOUGH = 0.9  # the share of the bytes that must be placed in time


class Transfers(NamedTuple):
    batches: Callable[[], Iterator[Columns]]  # process, operation, bytes, start, seconds
    basis: str
    edges: Floats  # of steps no finer than the evidence
    processes: Integers  # that moved bytes

    def in_steps_of(self, step: float) -> "Transfers":
        return self._replace(edges=_edges(self.edges[-1], step))


def _edges(seconds: float, step: float) -> Floats:
    return np.arange(np.ceil(seconds / step - 1e-9) + 1, dtype=float) * step


def best_transfers(records: Rows, calls: Rows, heat: Rows, total: float, seconds: float) -> Transfers | None:
    """`total` is the bytes that were read and written."""
    candidates = {
        "single calls": partial(_transfers, calls),
        "each file's first and last call": partial(_spans, records),
        "Darshan's heat map": partial(_transfers, heat),
    }
    best = None
    for basis, rows in candidates.items() if total > 0 and seconds else ():
        active = np.zeros(len(records.shifts), bool)
        placed, longest = _lengths(rows(), active)
        if placed < _ENOUGH * total:
            continue
        if basis == "single calls" or longest * MOST_STEPS <= seconds:
            return Transfers(rows, basis, np.linspace(0, seconds, MOST_STEPS + 1), np.flatnonzero(active))
        steps = int(seconds / longest)
        if steps >= _FEWEST_STEPS and (best is None or steps >= len(best.edges)):
            best = Transfers(rows, basis, _edges(seconds, longest), np.flatnonzero(active))
    return best


def _lengths(batches: Iterator[Columns], active: Mask) -> tuple[float, float]:
    """The bytes, and how long a step must be: as the spans of most bytes, since when within one they moved is unknown.

    Lengths within a hundredth of each other share a bin, which the longest stands for. Each process that moved
    bytes is marked `active`.
    """
    amounts, longest = np.zeros((2, 5000))
    for rows in batches:
        active[rows["process"]] = True
        bins = np.clip(np.log1p(rows["seconds"] * 1e9) * 100, 0, len(amounts) - 1).astype(np.int64)
        amounts += np.bincount(bins, rows["bytes"], len(amounts))
        np.maximum.at(longest, bins, rows["seconds"])
    covered = amounts.cumsum()
    return covered[-1], longest[np.searchsorted(covered, _ENOUGH * covered[-1])]


def _timed(rows: Columns) -> Columns:
    wanted = (rows["operation"] == READ) | (rows["operation"] == WRITE)
    wanted &= (rows["bytes"] > 0) & (rows["start"] + rows["seconds"] >= 0)
    return take(rows | {"seconds": np.maximum(rows["seconds"], 0)}, wanted)


def take(rows: Columns, wanted: Mask) -> Columns:
    return dict(rows) if wanted.all() else {name: column[wanted] for name, column in rows.items()}


def _transfers(rows: Rows) -> Iterator[Columns]:
    return map(_timed, rows.batches("operation", "bytes", "start", "seconds"))


def _spans(records: Rows) -> Iterator[Columns]:
    for operation, verb, amount in ((READ, "read", "bytes_read"), (WRITE, "write", "bytes_written")):
        for rows in records.batches(amount, f"first_{verb}", f"last_{verb}"):
            start = rows[f"first_{verb}"]
            spans = {"bytes": rows[amount], "start": start, "seconds": np.maximum(rows[f"last_{verb}"] - start, 0)}
            yield _timed(spans | {"process": rows["process"], "operation": np.full(len(start), operation)})


def rates(transfers: Transfers, lane_of: Integers | None = None) -> Floats:
    """Bytes a second, by lane, read or write, and step. Each process has a lane, by default the same one."""
    edges, lanes = transfers.edges, 1 if lane_of is None else int(lane_of.max()) + 1
    total = np.zeros(2 * lanes * (len(edges) - 1))
    for rows in transfers.batches():
        places = (rows["operation"] == WRITE) + (0 if lane_of is None else 2 * lane_of[rows["process"]])
        total += spread(rows, edges, places, 2 * lanes)
    found: Floats = total.reshape(lanes, 2, -1) / edges[1]
    return found


def spread(rows: Columns, edges: Floats, places: Integers | int = 0, series: int = 1) -> Floats:
    """The bytes in each step, with each row's shared evenly over its span.

    Several series lie end to end, and `places` gives each row's.
    """
    steps = len(edges) - 1
    amount, start, length = (rows[name].astype(float) for name in ("bytes", "start", "seconds"))
    begin, end = (np.clip(moment / edges[1], 0, steps) for moment in (start, start + length))
    first, last = (np.minimum(place.astype(np.int64), steps - 1) for place in (begin, end))
    head, tail, span = first + 1 - begin, end - last, end - begin
    first, last, size = first + places * steps, last + places * steps, series * steps
    short = first == last
    total: Floats = np.bincount(first[short], amount[short], size).astype(float)
    amount, head, tail, span, first, last = (column[~short] for column in (amount, head, tail, span, first, last))
    rate = amount / span
    total += np.bincount(first, rate * head, size) + np.bincount(last, rate * tail, size)
    rate[last == first + 1] = 0  # no whole step between them, and a rate large enough to spoil the sum
    changes = np.bincount(first + 1, rate, size) - np.bincount(last, rate, size)
    total += changes.reshape(series, steps).cumsum(axis=1).ravel()
    return np.maximum(total, 0)
