"""The events of one .pfw or .pfw.gz file: a JSON object a line, perhaps between `[` and `]`."""

import codecs
import contextlib
import ctypes
import functools
import json
import os
import zlib
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import Any, BinaryIO, NamedTuple

import numpy as np
from numpy.typing import NDArray

from stager.installation import bundled
from stager.profiles.table import Floats
from stager.profiles.traces.collector import BLOCK_BYTES, Damage
from stager.util.limits import refuse_over
from stager.util.processes import affordable_threads

MAX_UNZIPPED_RATIO = 200  # real traces unzip 10 to 30 times
_SCANNED_BYTES = 4 * BLOCK_BYTES
# A dot leads a key inside "args".
_NUMBERS = ("pid", "ts", "dur", ".ret", ".offset", ".size", ".flags", ".whence", ".length", ".ret_len", ".ppid")
_TEXTS: tuple[str, ...] = ("name", "cat", ".hhash", ".hostname", ".fhash", ".fname", ".newpath_hash", ".newpath")
_TEXTS += (".pathname_hash", ".mode", ".name", ".value", ".cwd", ".cmd_hash")


class Events(NamedTuple):
    numbers: Floats
    codes: NDArray[np.int32]  # places in `texts`
    texts: list[bytes]  # the last is empty, and stands for a key that an event lacks

    def number(self, key: str) -> Floats:
        return self.numbers[:, _NUMBERS.index(key)].copy()

    def code(self, key: str) -> NDArray[np.intp]:
        return self.codes[:, _TEXTS.index(key)].astype(np.intp)

    def text(self, key: str, rows: Any) -> list[bytes]:
        return [self.texts[code] for code in self.codes[rows, _TEXTS.index(key)].tolist()]

    def row(self, row: int) -> dict[str, bytes]:
        return {key: self.texts[code] for key, code in zip(_TEXTS, self.codes[row].tolist(), strict=True)}

    def take(self, rows: Any) -> "Events":
        return Events(self.numbers[rows], self.codes[rows], self.texts)


def read_events(path: str) -> Iterator[Events]:
    """Raises Damage after the last event that could be read."""
    scanned, damaged = map(_scan, _blocks(path)), 0
    for block, numbers, codes, spans, bad in _ahead(scanned) if os.path.getsize(path) > BLOCK_BYTES else scanned:
        texts = [block[start:end] for start, end in spans.tolist()]
        if b"\\" in block:
            texts = list(map(_unescaped, texts))
        damaged += bad
        yield Events(numbers, codes, [*texts, b""])
    if damaged:
        raise Damage.of_lines(path, damaged)


def _ahead(items: Iterator[Any]) -> Iterator[Any]:
    """Unzipping and scanning release the interpreter's lock, so a thread does both for the next block."""
    if affordable_threads(2) < 2:
        yield from items
        return
    with ThreadPoolExecutor(1) as thread:
        coming = thread.submit(next, items, None)
        while item := coming.result():
            coming = thread.submit(next, items, None)
            yield item


@functools.cache
def _library() -> ctypes.CDLL:
    return ctypes.CDLL(bundled("libstager_events.so"))


def _scan(block: bytes) -> tuple[bytes, Floats, NDArray[np.int32], NDArray[np.int32], int]:
    keys = (ctypes.c_char_p * (len(_NUMBERS) + len(_TEXTS)))(*map(str.encode, _NUMBERS + _TEXTS))
    rows = min(block.count(b"\n"), len(block) // 8) + 2
    numbers, codes = np.empty((rows, len(_NUMBERS))), np.empty((rows, len(_TEXTS)), np.int32)
    spans, counts = np.empty((len(block) // 4 + 1, 2), np.int32), np.zeros(3, np.int32)
    arrays = (ctypes.c_void_p(array.ctypes.data) for array in (numbers, codes, spans, counts))
    _library().scan_events(block, len(block), keys, len(_NUMBERS), len(_TEXTS), *arrays)
    numbers, codes = np.asfortranarray(numbers[: counts[0]]), np.asfortranarray(codes[: counts[0]])  # read by column
    return block, numbers, codes, spans[: counts[1]], int(counts[2])


def _unescaped(text: bytes) -> bytes:
    if b"\\" in text:
        with contextlib.suppress(ValueError):
            return os.fsencode(json.loads(f'"{os.fsdecode(text)}"', strict=False))
    return text


def _blocks(path: str) -> Iterator[bytes]:
    """Whole lines, except at the end and where a line is longer than a block."""
    with open(path, "rb") as file:
        most = MAX_UNZIPPED_RATIO * os.fstat(file.fileno()).st_size + 16 * BLOCK_BYTES
        zipped, rest, total = file.peek(2)[:2] == b"\x1f\x8b", b"", 0
        try:
            for piece in _unzipped(file) if zipped else iter(functools.partial(file.read, _SCANNED_BYTES), b""):
                rest += piece if total else piece.removeprefix(codecs.BOM_UTF8)
                refuse_over(path, total := total + len(piece), most, "bytes unzipped, for a file of its size")
                if len(rest) >= BLOCK_BYTES:
                    end = rest.rfind(b"\n") + 1 or len(rest)
                    yield rest[:end]
                    rest = rest[end:]
        except (EOFError, zlib.error) as error:
            yield rest
            raise Damage(f"{os.path.basename(path)} is {'cut off' if type(error) is EOFError else 'damaged'}") from None
        yield rest
        if not total:
            raise Damage(f"{os.path.basename(path)} is empty")


def _unzipped(file: BinaryIO) -> Iterator[bytes]:
    """DFTracer writes a gzip member at each flush. The gzip module would read them 8 kB at a time."""
    stream, data = zlib.decompressobj(31), b""
    while data := data or file.read(BLOCK_BYTES // 4):
        if stream.eof:
            stream = zlib.decompressobj(31)
        yield stream.decompress(data, _SCANNED_BYTES)
        data = stream.unused_data if stream.eof else stream.unconsumed_tail
    yield stream.flush()
    if not stream.eof:
        raise EOFError
