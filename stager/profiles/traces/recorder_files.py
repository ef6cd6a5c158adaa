"""The files in which Recorder keeps one rank's calls. Each reader yields what it can, and then raises Damage."""

import codecs
import contextlib
import os
import re
import struct
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO, NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from stager.profiles.table import Integers
from stager.profiles.traces.calls import MISSING
from stager.profiles.traces.collector import BLOCK_BYTES, CHUNK_ROWS, Damage, Parsed, take
from stager.profiles.traces.grammar import Grammar
from stager.profiles.traces.recorder_arguments import FUNCTION_NUMBERS, Arguments, look_up
from stager.profiles.traces.words import Words

EXPORTED_LINE = re.compile(rb"(?:\xef\xbb\xbf)?\s*\d+\.\d+ \d+\.\d+ (?:\S+ \d+ \d|-?\d+ \w+) \(")

_KEY = 15  # bytes before a signature's arguments: thread, function, depth, their number and their length
_RUN_COLUMNS = {"function": "i2", "depth": "i2", "bytes": "i8"} | dict.fromkeys(
    ("name", "handle", "result", "flags"), "i4"
)
_RECORD = re.compile(rb".{14}[^\n]*\n", re.DOTALL)
_RECORD_HEAD = np.dtype([("status", "u1"), ("start", "<u4"), ("end", "<u4"), ("result", "<i4"), ("function", "u1")])
_MOST_ARGUMENTS = 7
_WINDOW = 16  # Recorder looks three records back
# By status, how many of the arguments before each the record holds itself.
_NEW_BEFORE = np.array([[((status or 127) % (1 << place)).bit_count() for place in range(8)] for status in range(256)])
_BACKWARDS = 2**32 - 2**26  # threads log out of order, and a step back wraps around


class Metadata(NamedTuple):
    version: tuple[int, int]
    ranks: int
    start: float
    tick: float
    merged: bool  # RECORDER_INTERPROCESS_COMPRESSION: the ranks share signatures and grammars
    functions: Integers  # for each of Recorder's numbers, a place in FUNCTIONS


def _open(folder: str, name: str) -> BinaryIO:
    if not Path(folder, name).is_file():
        raise Damage(f"{name} is missing")
    return open(os.path.join(folder, name), "rb")


class _Signatures(NamedTuple):
    """Most differ from the one before only in their offset, so the other columns have one row for each such run."""

    runs: NDArray[np.int32]
    offsets: Integers
    columns: Parsed  # row 0 stands for a signature that is not there

    def take(self, ids: Integers) -> Parsed:
        ids = np.minimum(ids, len(self.runs) - 1)
        return take(self.columns, self.runs[ids].astype(np.intp)) | {"offset": self.offsets[ids]}


class Compressed:
    """From 2.3: a table of distinct calls (.cst), their order as a grammar (.cfg), and their times (.ts)."""

    def __init__(self, folder: str, metadata: Metadata, arguments: Arguments) -> None:
        self._folder, self._metadata, self._arguments = folder, metadata, arguments
        self._shared: _Signatures | None = None

    def calls(self, rank: int) -> Iterator[Parsed]:
        owner, table = rank, "0.cst" if self._metadata.merged else f"{rank}.cst"
        if self._metadata.merged:
            with _open(self._folder, "ug.mt") as file:
                owner = int.from_bytes(os.pread(file.fileno(), 4, 4 * rank) or b"\xff", "little", signed=True)
        with _open(self._folder, f"{rank}.ts") as times:
            timed, clock, lost = os.fstat(times.fileno()).st_size // 8, 0, 0
            try:
                with _open(self._folder, f"{owner}.cfg") as file:
                    grammar = Grammar(file.read(), timed)
            except ValueError as error:
                raise Damage(f"{owner}.cfg {error}") from None
            signatures = self._shared or self._signatures(table)
            self._shared = signatures if self._metadata.merged else None
            for first in range(0, total := min(timed, grammar.calls), CHUNK_ROWS):
                calls = signatures.take(grammar.expand(np.arange(first, min(first + CHUNK_ROWS, total))))
                ticks = np.frombuffer(times.read(8 * len(calls["depth"])), "<u4").reshape(-1, 2).astype(np.int64)
                ticks[ticks >= _BACKWARDS] -= 2**32
                starts = clock + np.cumsum(ticks[:, 0])
                calls["start"] = starts * self._metadata.tick
                calls["end"] = (starts - ticks[:, 0] + ticks[:, 1]) * self._metadata.tick
                clock, lost = int(starts[-1]), lost + int((calls["depth"] < 0).sum())
                yield calls
        if not grammar.complete or grammar.calls < timed:
            raise Damage(f"{owner}.cfg is cut off")
        if grammar.calls > timed:
            raise Damage(f"{rank}.ts is cut off")
        if lost:
            raise Damage(f"{table} is cut off")

    def _signatures(self, name: str) -> _Signatures:
        head = struct.Struct("<4xI" if self._metadata.version < (2, 4) else "<8xI4x")  # for the key's length
        parts = {column: [np.full(1, MISSING, dtype)] for column, dtype in _RUN_COLUMNS.items()}
        with _open(self._folder, name) as file:
            rows = min(int.from_bytes(file.read(4), "little"), os.fstat(file.fileno()).st_size // (head.size + _KEY))
            runs, offsets, data, known = np.zeros(rows + 1, np.int32), np.zeros(rows + 1, np.int64), b"", 0
            while len(data) < BLOCK_BYTES and (block := file.read(BLOCK_BYTES)):
                bounds = _entry_bounds(data := data + block, head)
                if len(bounds) > 1:
                    ids, calls = self._entries(data, bounds, head.size)
                    new = np.any([np.diff(calls[column], prepend=-2) != 0 for column in parts], axis=0)
                    ids = np.minimum(ids, rows)
                    runs[ids], offsets[ids], known = known + np.cumsum(new), calls["offset"], known + new.sum()
                    for column, dtype in _RUN_COLUMNS.items():
                        parts[column].append(calls[column][new].astype(dtype))
                data = data[bounds[-1] :]
        runs[rows] = 0
        return _Signatures(runs, offsets, {column: np.concatenate(parts.pop(column)) for column in _RUN_COLUMNS})

    def _entries(self, data: bytes, bounds: Integers, head_size: int) -> tuple[Integers, Parsed]:
        keys, raw = bounds[:-1] + head_size, np.frombuffer(data, np.uint8)
        words = Words.split(data, keys + _KEY - 1)
        firsts, lasts = (np.searchsorted(words.starts, places) for places in (keys + _KEY, bounds[1:]))
        calls = self._arguments.parse(self._metadata.functions[raw[keys + 8]], words, firsts, lasts - firsts)
        ids = sliding_window_view(raw, 4)[bounds[:-1]].view("<u4")[:, 0].astype(np.int64)
        return ids, calls | {"depth": raw[keys + 9].astype(np.int64)}


def _entry_bounds(data: bytes, head: struct.Struct) -> Integers:
    """Where each whole entry begins, and where the last one ends."""
    bounds, at, unpack, size = [0], 0, head.unpack_from, head.size
    with contextlib.suppress(struct.error):
        while (length := unpack(data, at)[0]) >= _KEY:
            bounds.append(at := at + size + length)
    return np.array(bounds[: len(bounds) - (at > len(data))])


def start_of_run(folder: str) -> float:
    """Up to 2.2, each rank has its own .mt, which is written as the job ends."""
    try:
        with _open(folder, "0.mt") as file:
            (start,) = struct.unpack("<d", file.read(8))
    except (Damage, struct.error):
        return 0
    return start if 0 <= start < 2**32 else 0


def records(folder: str, rank: int, metadata: Metadata, arguments: Arguments) -> Iterator[Parsed]:
    """Up to 2.2: a record for each call. It may hold only the arguments that differ from a recent call's."""
    data, recent, total = b"", list[bytes](), 0
    with _open(folder, f"{rank}.itf") as file:
        while len(data) < BLOCK_BYTES and (block := file.read(BLOCK_BYTES)):
            data = b"".join([*recent, data, block])
            bounds = np.cumsum([0, *map(len, _RECORD.findall(data, 0, data.rfind(b"\n") + 1))])
            if len(bounds) > 1:
                heads, words, counts = _expand_records(data, bounds)
                firsts = np.arange(len(heads)) * _MOST_ARGUMENTS
                functions, results = metadata.functions[heads["function"]], heads["result"].astype(np.int64)
                calls = arguments.parse(functions, words, firsts, counts, results)
                calls |= {name: heads[name] * metadata.tick for name in ("start", "end")}
                yield take(calls | {"depth": np.full(len(heads), MISSING)}, slice(len(recent), None))
                if len(heads) < len(bounds) - 1:
                    raise Damage(f"{rank}.itf is damaged")
                total += len(heads) - len(recent)
                recent = [  # written out in full, to lead the next block
                    b" ".join([heads[row].tobytes(), *map(words.word, range(firsts[row], firsts[row] + counts[row]))])
                    + b"\n"
                    for row in range(max(len(heads) - _WINDOW, 0), len(heads))
                ]
            data = data[bounds[-1] :]
    with _open(folder, f"{rank}.mt") as file:
        stated = file.read(24)[20:]
    if data or not stated or total < int.from_bytes(stated, "little"):
        raise Damage(f"{rank}.itf is cut off")


def _expand_records(data: bytes, bounds: Integers) -> tuple[NDArray[np.void], Words, Integers]:
    """The heads, _MOST_ARGUMENTS words for each, and how many of those are real. Ends before a damaged record.

    A record with a status gives, for its function, how far back the earlier record lies, and a bit for each new word.
    """
    heads = sliding_window_view(np.frombuffer(data, np.uint8), 14)[bounds[:-1]].view(_RECORD_HEAD)[:, 0]
    words = Words.split(data, bounds[1:] - 1)
    firsts, lasts = (np.searchsorted(words.starts, places) for places in (bounds[:-1] + 15, bounds[1:]))
    status, rows = heads["status"], np.arange(len(heads))
    earlier = np.where(status > 0, rows - 1 - heads["function"], rows)
    damaged = (earlier < np.maximum(rows - _WINDOW, 0)) | ((status > 0) & (_NEW_BEFORE[status, -1] > lasts - firsts))
    good = int(np.append(damaged, True).argmax())
    heads, status, rows, earlier, firsts = heads[:good], status[:good], rows[:good], earlier[:good], firsts[:good]
    whole = _roots(earlier)
    counts = np.minimum(lasts[whole] - firsts[whole], _MOST_ARGUMENTS)
    places = np.zeros((good, _MOST_ARGUMENTS), np.int64)
    for place in range(counts.max(initial=0)):
        sources = _roots(np.where((status >> place & 1 > 0) | (counts <= place), rows, earlier))
        places[:, place] = (firsts + _NEW_BEFORE[status, place])[sources]
    heads["function"], heads["status"] = heads["function"][whole], 0
    return heads, words[np.minimum(places.ravel(), len(words.starts) - 1)], counts


def _roots(parents: Integers) -> Integers:
    while ((further := parents[parents]) != parents).any():
        parents = further
    return parents


def exported(path: str, arguments: Arguments) -> Iterator[Parsed]:
    """recorder2text's lines: `start end function depth layer ( … )`, or in 2.2 `start end result function ( … )`."""
    bad = 0
    with open(path, "rb") as file:
        data = file.read(3).removeprefix(codecs.BOM_UTF8)
        while data := data + file.read(BLOCK_BYTES) + file.readline(BLOCK_BYTES):
            text = (data.replace(b"\r", b"\n") if b"\r" in data else data) + b"\n"
            if b" \n" in text or b"\t" in text:
                text = re.sub(rb"(?<![ \t])[ \t]+\n", b"\n", text)
            breaks, data = np.flatnonzero(np.frombuffer(text, np.uint8) == ord("\n")), b""
            words = Words.split(text, breaks)
            lasts = np.searchsorted(words.ends, breaks)
            firsts = np.append(0, lasts[:-1] + 1)
            whole = (lasts - firsts >= 5) & words[lasts].are(")")
            bad += int((~whole & (np.diff(breaks, prepend=-1) > 1)).sum())
            firsts, lasts = firsts[whole], lasts[whole]
            old = words[firsts + 4].are("(")
            for rows, is_old in ((old, True), (~old, False)):
                if len(at := firsts[rows]):
                    functions, given = look_up(FUNCTION_NUMBERS, words[at + 2 + is_old]), at + 6 - is_old
                    results = words[at + 2].integers() if is_old else None
                    calls = arguments.parse(functions, words, given, lasts[rows] - given, results)
                    calls["depth"] = np.full(len(at), MISSING) if is_old else words[at + 3].integers()
                    calls["start"], calls["end"] = words[at].floats(), words[at + 1].floats()
                    bad += int(np.isnan(calls["start"] + calls["end"]).sum())
                    yield calls
    if bad:
        raise Damage.of_lines(path, bad)
