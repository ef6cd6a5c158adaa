"""What last happened to each byte that was read or written: PrismIO's RAR, RAW, WAR and WAW."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from stager.profiles.table import Floats
from stager.report.parts import READ, WRITE, Columns, join, rows_in
from stager.report.rows import Rows
from stager.report.timeline import take

PATTERNS = ("first read", "read after read", "read after write", "first write", "write after read", "write after write")
MOST_PIECES = 250_000  # held at once
_TOLERANCE = 0.1  # by which a sample may miss the true number of bytes
_FARTHEST = 1 << 61
_SCATTER = 0x9E3779B97F4A7C15


def read_write_patterns(calls: Rows, total: int) -> "pd.Series[int]":
    """Bytes by pattern. Those of the `total` that no call with an offset accounts for are `unknown`."""
    count, amounts = 0, np.zeros(2)
    for rows in _ranges(calls):
        count += rows_in(rows)
        amounts += np.bincount(rows["write"], rows["bytes"], 2)
    found = _follow(calls, 1) if 0 < count <= MOST_PIECES else None
    sampled = bool(count) and found is None
    if sampled:
        # Odd, so as not to keep step with blocks. Half the limit leaves room for a sample that turns out large.
        found = _follow(calls, min(int(2 * amounts.sum() / MOST_PIECES), _FARTHEST) | 1)
    if found is not None and np.abs(found.sum(axis=1) - amounts).sum() <= _TOLERANCE * amounts.sum():
        found *= (amounts / np.maximum(found.sum(axis=1), 1))[:, None]
        values: list[int | None] = [min(round(each), _FARTHEST) for each in found.ravel()]
    else:
        values = [None if total else 0] * len(PATTERNS)
    unknown = max(total - round(amounts.sum()), 0) if values[0] is not None else total
    patterns = pd.Series([*values, min(unknown, _FARTHEST)], [*PATTERNS, "unknown"], "Int64", "bytes")
    patterns.attrs["sampled"] = sampled
    return patterns


def _ranges(calls: Rows) -> Iterator[Columns]:
    for rows in calls.batches("operation", "offset", "bytes", "start"):
        rows["write"] = rows["operation"] == WRITE
        wanted = (rows["write"] | (rows["operation"] == READ)) & (rows["offset"] >= 0) & (rows["bytes"] > 0)
        wanted &= np.maximum(rows["offset"], rows["bytes"]) < _FARTHEST
        yield take({name: rows[name] for name in ("file", "write", "offset", "bytes", "start")}, wanted)


def _follow(calls: Rows, stride: int) -> Floats | None:
    """Follows every `stride`th byte. Gives a row for reads and one for writes, or None for too many pieces."""
    tables, held = [], 0
    for rows in _ranges(calls):
        # Each file has a phase of its own, or every small file would have its first byte in the sample.
        offset = rows["offset"] + (rows["file"].astype(np.uint64) * np.uint64(_SCATTER) % np.uint64(stride)).astype(int)
        rows["begin"], rows["end"] = offset // stride, (offset + rows["bytes"]) // stride
        tables.append(take(rows, rows["end"] > rows["begin"]))
        if (held := held + rows_in(tables[-1])) > MOST_PIECES:
            return None
    if not held:
        return None
    rows = join(tables)
    del tables

    # The ends of all calls cut each file into pieces, which no call covers in part.
    offsets, places = np.unique(np.append(rows["begin"], rows["end"]), return_inverse=True)
    cuts, places = np.unique(np.tile(rows["file"], 2) << 32 | places, return_inverse=True)
    in_time = np.argsort(rows["start"], kind="stable")
    first, last = places[:held][in_time], places[held:][in_time]
    lengths = last - first
    if lengths.sum() > 2 * MOST_PIECES:
        return None
    pieces = np.arange(lengths.sum()) + (last - lengths.cumsum()).repeat(lengths)
    order = np.argsort(pieces, kind="stable")
    pieces, write = pieces[order], rows["write"][in_time].repeat(lengths)[order]
    before = np.where(np.diff(pieces, prepend=-1) == 0, 1 + np.roll(write, 1), 0)
    sizes = np.diff(offsets[cuts & 0xFFFFFFFF])[pieces] * float(stride)
    return np.bincount(3 * write + before, sizes, len(PATTERNS)).astype(float).reshape(2, 3)
