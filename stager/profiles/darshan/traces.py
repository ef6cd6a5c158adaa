"""Darshan's DXT records and heat maps, whose lengths vary, as a row for each transfer.

One record may hold millions of calls, so they are read piece by piece. Darshan's library would hold each one whole.
"""

import struct
from collections.abc import Iterator
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from stager.util.errors import StagerError

_SEGMENT = np.dtype([("offset", "i8"), ("bytes", "i8"), ("start", "f8"), ("end", "f8")])
TRANSFER = np.dtype([("id", "u8"), ("rank", "i8"), ("host", "S64"), ("write", "?"), *_SEGMENT.descr])
_DXT = np.dtype([("id", "u8"), ("rank", "i8"), ("shared", "i8"), ("host", "S64"), ("writes", "i8"), ("reads", "i8")])
_HEAT_MAP = np.dtype([("id", "u8"), ("rank", "i8"), ("width", "f8"), ("bins", "i8"), ("pointers", "V16")])

Array = NDArray[np.void]
ByteOrder = Literal["<", ">"]


def calls(path: str, pieces: Iterator[bytes], order: ByteOrder, with_offsets: bool) -> Iterator[Array]:
    for heads, places, segments in _items(path, pieces, order, _DXT, _SEGMENT, ("writes", "reads")):
        rows = _rows(heads, places < heads["writes"])
        rows["host"] = heads["host"]
        for name in _SEGMENT.names or ():
            rows[name] = segments[name]
        if not with_offsets:
            rows["offset"] = -1
        yield rows


def heat(path: str, pieces: Iterator[bytes], order: ByteOrder) -> Iterator[Array]:
    """A row for each bin that holds bytes."""
    for heads, places, amounts in _items(path, pieces, order, _HEAT_MAP, np.dtype("i8"), ("bins", "bins")):
        rows = _rows(heads, places < heads["bins"])
        rows["offset"], rows["bytes"] = -1, amounts
        rows["start"] = places % heads["bins"] * heads["width"]
        rows["end"] = rows["start"] + heads["width"]
        yield rows[rows["bytes"] > 0]


def _rows(heads: Array, write: NDArray[np.bool_]) -> Array:
    rows = np.zeros(len(heads), TRANSFER)
    rows["id"], rows["rank"], rows["write"] = heads["id"], heads["rank"], write
    return rows


def _items(
    path: str, pieces: Iterator[bytes], order: ByteOrder, head: np.dtype, item: np.dtype, counts: tuple[str, str]
) -> Iterator[tuple[Array, NDArray[np.int64], Array]]:
    """For the items in each piece: their record's head, their place in it, and themselves.

    A record is a head, then the items of its writes, then those of its reads. `counts` names their numbers in the head.
    """
    assert head.fields
    number, offsets = struct.Struct(order + "q"), [head.fields[name][1] for name in counts]
    rest, current, done, total = b"", b"", 0, 0
    for piece in pieces:
        data, at = rest + piece, 0
        heads, spans, items = [], [], []
        while len(data) - at >= (item if done < total else head).itemsize:
            if done == total:
                current, at = data[at : at + head.itemsize], at + head.itemsize
                writes, reads = (number.unpack_from(current, offset)[0] for offset in offsets)
                if min(writes, reads) < 0:
                    raise StagerError(f"{path}: the log is damaged")
                done, total = 0, writes + reads
            if taken := min(total - done, (len(data) - at) // item.itemsize):
                heads.append(current)
                spans.append((done, taken))
                items.append(data[at : at + taken * item.itemsize])
                done, at = done + taken, at + taken * item.itemsize
        rest = data[at:]
        if spans:
            firsts, lengths = np.array(spans).T
            yield (
                np.frombuffer(b"".join(heads), head.newbyteorder(order)).repeat(lengths),
                np.arange(lengths.sum()) + (firsts + lengths - lengths.cumsum()).repeat(lengths),
                np.frombuffer(b"".join(items), item.newbyteorder(order)),
            )
    if rest or done < total:
        raise StagerError(f"{path}: the log is damaged")
