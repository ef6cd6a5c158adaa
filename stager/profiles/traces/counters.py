"""Sums a trace's calls into the rows that a recording has: one for each file, process and layer in a chunk."""

from typing import NamedTuple

import numpy as np

from stager.profiles.table import Integers, Mask
from stager.profiles.traces.calls import Calls, Layer, Operation, is_among
from stager.profiles.traces.trace import Trace
from stager.recording.rows import FILE, SIZE_BIN_TOPS, Rows

_COUNTED = {"opens": Operation.OPEN, "reads": Operation.READ, "writes": Operation.WRITE, "mmaps": Operation.MMAP}
_COUNTED |= {"stats": Operation.STAT, "seeks": Operation.SEEK, "syncs": Operation.SYNC}
_CHANGES = [Operation.ALLOCATE, Operation.TRUNCATE, Operation.RENAME, Operation.REMOVE]
_BINS = len(SIZE_BIN_TOPS) + 1


class Counted(NamedTuple):
    rows: Rows  # of FILE. Moments are nanoseconds after the trace's start, plus one; `write_opens` counts any change.
    layer: Integers
    extra: dict[str, Integers]  # collective_reads, collective_writes, views, and changed (other than by writes)
    unsized: dict[str, Mask]  # by verb: some transfer's length is not known
    unplaced: dict[str, Mask]  # or its offset


class Counters:
    def __init__(self, trace: Trace) -> None:
        self._trace = trace
        self._ends: dict[str, dict[int, int]] = {"read": {}, "write": {}}  # of the last transfer on each open file

    def count(self, calls: Calls) -> Counted:
        keys = (calls.process * len(self._trace.paths) + calls.file) * len(Layer) + calls.layer
        order = np.argsort(keys, kind="stable")
        keys, operation, length, offset = keys[order], calls.operation[order], calls.bytes[order], calls.offset[order]
        start, end = ((moments[order] * 1e9).round().astype(np.int64) + 1 for moments in (calls.start, calls.end))
        new = np.diff(keys, prepend=-1) != 0
        group, firsts = np.cumsum(new) - 1, order[new]
        rows = np.zeros(len(firsts), FILE)

        def total(where: Mask | Integers, weights: Integers | Mask | None = None) -> Integers:
            return np.bincount(group[where], None if weights is None else weights[where], len(rows)).astype(np.int64)

        def by_operation(weights: Integers | None) -> Integers:
            sums = np.bincount(group * len(Operation) + operation, weights, len(rows) * len(Operation))
            return np.minimum(sums, 2**58).astype(np.int64).reshape(len(rows), -1)

        rows["path"], rows["process"] = calls.file[firsts], calls.process[firsts]
        rows["size"] = self._trace.sizes[calls.file[firsts]]
        counts, times, moved = by_operation(None), by_operation(end - start), by_operation(np.maximum(length, 0))
        for name, counted in _COUNTED.items():
            rows[name] = counts[:, counted]
        rows["bytes_read"], rows["bytes_written"] = moved[:, Operation.READ], moved[:, Operation.WRITE]
        rows["mapped_bytes"] = moved[:, Operation.MMAP]
        rows["write_opens"] = total(calls.changes[order] & (operation != Operation.WRITE))
        rows["empty_reads"] = total((operation == Operation.READ) & (length == 0))
        rows["metadata_ns"] = times[:, Operation.MMAP :].sum(axis=1)
        extra = {"views": counts[:, Operation.SET_VIEW], "changed": counts[:, _CHANGES].sum(axis=1)}
        found = Counted(rows, calls.layer[firsts], extra, {}, {})
        for verb, does in (("open", Operation.OPEN), ("read", Operation.READ), ("write", Operation.WRITE)):
            at = np.flatnonzero(operation == does)
            heads = np.flatnonzero(np.diff(group[at], prepend=-1))
            used = group[at[heads]]
            rows[f"{verb}_ns"] = times[:, does]
            rows[f"first_{verb}_ns"][used] = np.minimum.reduceat(start[at], heads)
            rows[f"last_{verb}_ns"][used] = np.maximum.reduceat((start if verb == "open" else end)[at], heads)
            if verb == "open":
                continue
            ends = np.where(operation == does, np.where(offset >= 0, offset + length, -2), 0)
            before = self._ends_before(verb, keys, ends, is_among(operation, does, Operation.OPEN, Operation.CLOSE))
            rows[f"consecutive_{verb}s"] = total(at, offset == before)
            rows[f"sequential_{verb}s"] = total(at, (offset >= before) & (offset >= 0))
            rows[f"{verb}_end"][used] = np.maximum.reduceat(np.where(length > 0, np.maximum(ends, 0), 0)[at], heads)
            sized = at[length[at] >= 0]
            bins = group[sized] * _BINS + np.searchsorted(SIZE_BIN_TOPS, length[sized])
            rows[f"{verb}_sizes"] = np.bincount(bins, minlength=len(rows) * _BINS).reshape(-1, _BINS)
            found.extra[f"collective_{verb}s"] = total(at, calls.collective[order])
            found.unsized[verb], found.unplaced[verb] = total(at, length < 0) > 0, total(at, offset < 0) > 0
        return found

    def _ends_before(self, verb: str, keys: Integers, ends: Integers, relevant: Mask) -> Integers:
        """Where the transfer before each ended, which is 0 after an open."""
        keys, ends, carried = keys[relevant], ends[relevant], self._ends[verb]
        heads = np.flatnonzero(np.diff(keys, prepend=-1))
        shifted = np.roll(ends, 1)
        shifted[heads] = [carried.pop(key, 0) for key in keys[heads].tolist()]
        lasts = np.roll(heads, -1) - 1
        lasts = lasts[ends[lasts] != 0]
        carried.update(zip(keys[lasts].tolist(), ends[lasts].tolist(), strict=True))
        before = np.zeros(len(relevant), np.int64)
        before[relevant] = shifted
        return before
