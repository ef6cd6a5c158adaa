"""Bytes over time, from the best evidence that a profile holds."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import NamedTuple

import numpy as np

from stager.profiles.table import Floats, Mask
from stager.report.parts import READ, WRITE, Columns
from stager.report.rows import Rows

MOST_STEPS = 120
_FEWEST_STEPS = 8
_ENOUGH = 0.9  # the share of the bytes that must be placed in time


class Transfers(NamedTuple):
    batches: Callable[[], Iterator[Columns]]  # process, operation, bytes, start, seconds
    basis: str
    edges: Floats  # of steps no finer than the evidence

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
        placed, longest = _lengths(rows())
        if placed < _ENOUGH * total:
            continue
        if basis == "single calls" or longest * MOST_STEPS <= seconds:
            return Transfers(rows, basis, np.linspace(0, seconds, MOST_STEPS + 1))
        steps = int(seconds / longest)
        if steps >= _FEWEST_STEPS and (best is None or steps >= len(best.edges)):
            best = Transfers(rows, basis, _edges(seconds, longest))
    return best


def _lengths(batches: Iterator[Columns]) -> tuple[float, float]:
    """The bytes, and how long a step must be: as the spans of most bytes, since when within one they moved is unknown.

    Lengths within a hundredth of each other share a bin, which the longest stands for.
    """
    amounts, longest = np.zeros((2, 5000))
    for rows in batches:
        bins = np.clip(np.log1p(rows["seconds"] * 1e9) * 100, 0, len(amounts) - 1).astype(np.int64)
        amounts += np.bincount(bins, rows["bytes"], len(amounts))
        np.maximum.at(longest, bins, rows["seconds"])
    covered = amounts.cumsum()
    return covered[-1], longest[np.searchsorted(covered, _ENOUGH * covered[-1])]


def _timed(rows: Columns) -> Columns:
    wanted = np.isin(rows["operation"], (READ, WRITE)) & (rows["bytes"] > 0) & (rows["start"] + rows["seconds"] >= 0)
    return take(rows | {"seconds": np.maximum(rows["seconds"], 0)}, wanted)


def take(rows: Columns, wanted: Mask) -> Columns:
    return {name: column[wanted] for name, column in rows.items()}


def _transfers(rows: Rows) -> Iterator[Columns]:
    return map(_timed, rows.batches("operation", "bytes", "start", "seconds"))


def _spans(records: Rows) -> Iterator[Columns]:
    for operation, verb, amount in ((READ, "read", "bytes_read"), (WRITE, "write", "bytes_written")):
        for rows in records.batches(amount, f"first_{verb}", f"last_{verb}"):
            start = rows[f"first_{verb}"]
            spans = {"bytes": rows[amount], "start": start, "seconds": np.maximum(rows[f"last_{verb}"] - start, 0)}
            yield _timed(spans | {"process": rows["process"], "operation": np.full(len(start), operation)})


def spread(rows: Columns, edges: Floats) -> Floats:
    """The bytes in each step, with each row's shared evenly over its span."""
    steps = len(edges) - 1
    amount, start, length = (rows[name].astype(float) for name in ("bytes", "start", "seconds"))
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
