"""Darshan's DXT records and heat maps, whose lengths vary, as a row for each transfer."""

import numpy as np
from numpy.typing import NDArray

_SEGMENT = [("offset", "i8"), ("bytes", "i8"), ("start", "f8"), ("end", "f8")]
TRANSFER = np.dtype([("id", "u8"), ("rank", "i8"), ("host", "S64"), ("write", "?"), *_SEGMENT])
_DXT = np.dtype([("id", "u8"), ("rank", "i8"), ("shared", "i8"), ("host", "S64"), ("writes", "i8"), ("reads", "i8")])
_HEAT_MAP = np.dtype([("id", "u8"), ("rank", "i8"), ("width", "f8"), ("bins", "i8"), ("pointers", "V16")])


def calls(heads: bytes, tails: bytes) -> NDArray[np.void]:
    records, segments = np.frombuffer(heads, _DXT), np.frombuffer(tails, _SEGMENT)
    rows, owners, _ = _rows(records, records["writes"], records["reads"])
    rows["host"] = records["host"][owners]
    for name, _type in _SEGMENT:
        rows[name] = segments[name]
    return rows


def heat(heads: bytes, tails: bytes) -> NDArray[np.void]:
    """A row for each bin that holds bytes."""
    records = np.frombuffer(heads, _HEAT_MAP)
    rows, owners, places = _rows(records, records["bins"], records["bins"])
    rows["offset"] = -1
    rows["bytes"] = np.frombuffer(tails, np.int64)
    rows["start"] = places % records["bins"][owners] * records["width"][owners]
    rows["end"] = rows["start"] + records["width"][owners]
    used: NDArray[np.void] = rows[rows["bytes"] > 0]
    return used


def _rows(
    records: NDArray[np.void], writes: NDArray[np.int64], reads: NDArray[np.int64]
) -> tuple[NDArray[np.void], NDArray[np.int64], NDArray[np.int64]]:
    """The rows, each one's record, and its place in that record. Writes come first."""
    counts = writes + reads
    owners = np.repeat(np.arange(len(records)), counts)
    places = np.arange(len(owners)) - (counts.cumsum() - counts)[owners]
    rows = np.zeros(len(owners), TRANSFER)
    rows["id"], rows["rank"], rows["write"] = records["id"][owners], records["rank"][owners], places < writes[owners]
    return rows, owners, places
