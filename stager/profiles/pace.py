"""How many of a job's readers run concurrently, and for how long. This converts I/O wait into run time."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

# When a process first and last read, its opens and reads, and the seconds that they took.
_COLUMNS = {"start": np.minimum, "end": np.maximum, "calls": np.add, "waited": np.add}
Readers = NDArray[np.float64]


class Pace(NamedTuple):
    readers: float = 1  # running concurrently
    seconds: float = 0  # for which they ran; 0 if the profile has no times
    waiting: float = 0  # the part of those seconds that they spent in opens and reads


def by_process(process: NDArray[Any], start: Any, end: Any, calls: Any, waited: Any) -> Readers:
    """Reduce a row for each file and process to a column for each process, whose rows are _COLUMNS."""
    read = (calls > 0) & (start > 0)
    distinct, place = np.unique(process[read], return_inverse=True)
    readers = np.zeros((len(_COLUMNS), len(distinct)))
    readers[0] = np.inf
    for joined, join, values in zip(readers, _COLUMNS.values(), (start, end, calls, waited), strict=True):
        join.at(joined, place, values[read].astype(float))
    return readers


def pace_of(parts: Sequence[Readers]) -> Pace:
    readers = np.hstack([np.empty((len(_COLUMNS), 0)), *parts])
    start, end, calls, waited = readers[:, readers[1] > readers[0]]
    if not len(start):
        return Pace()
    span = end - start
    threads = np.maximum(waited / span, 1)  # a process that waited for longer than it ran has several
    # A parent that reads a list at the start and a file at the end is there all the while, but is hardly a reader.
    typical_rate = np.exp(np.average(np.log(calls / span), weights=calls))
    weight = threads * np.minimum(3 * calls / span / typical_rate, 1)

    # Integrate the number of active readers over time, to get the mean concurrency during each reader's life.
    moments = np.concatenate([start, end])
    order = np.argsort(moments)
    active = np.cumsum(np.concatenate([weight, -weight])[order])
    integral = np.empty(len(moments))
    integral[order] = np.cumsum(np.append(0, active[:-1] * np.diff(moments[order])))
    concurrency = (integral[len(start) :] - integral[: len(start)]) / span
    at_once = max(float(np.average(concurrency, weights=calls * span)), 1)
    return Pace(at_once, float(span @ weight) / at_once, float(waited.sum()) / at_once)
