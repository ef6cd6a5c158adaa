"""The files in which Recorder keeps one rank's calls. Each reader yields what it can, and then raises Damage."""

import codecs
import os
import re
import struct
from collections import deque
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO, NamedTuple

import numpy as np

from stager.profiles.table import Floats, Integers
from stager.profiles.traces.calls import MISSING
from stager.profiles.traces.collector import BLOCK_BYTES, CHUNK_ROWS, Damage, Parsed, take
from stager.profiles.traces.grammar import Grammar
from stager.profiles.traces.recorder_arguments import FUNCTION_NUMBERS, Arguments, Words, look_up, numbers, split

EXPORTED_LINE = re.compile(rb"(?:\xef\xbb\xbf)?\s*\d+\.\d+ \d+\.\d+ (?:\S+ \d+ \d|-?\d+ \w+) \(")

_KEY = 15  # bytes before a signature's arguments: thread, function, depth, their number and their length
_NARROW = {"function": np.int16, "depth": np.int16, "name": np.int32, "flags": np.int32}
_RECORD = re.compile(rb"(.{14}) ?([^\n]*)\n", re.DOTALL)
_RECORD_HEAD = np.dtype([("status", "u1"), ("start", "<u4"), ("end", "<u4"), ("result", "<i4"), ("function", "u1")])
_CHANGED = [[place for place in range(7) if status >> place & 1] for status in range(256)]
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


class Compressed:
    """From 2.3: a table of distinct calls (.cst), their order as a grammar (.cfg), and their times (.ts)."""

    def __init__(self, folder: str, metadata: Metadata, arguments: Arguments) -> None:
        self._folder, self._metadata, self._arguments = folder, metadata, arguments
        self._shared: Parsed = {}

    def calls(self, rank: int) -> Iterator[Parsed]:
        owner = rank
        if self._metadata.merged:
            with _open(self._folder, "ug.mt") as file:
                owner = int.from_bytes(os.pread(file.fileno(), 4, 4 * rank) or b"\xff", "little", signed=True)
            signatures = self._shared = self._shared or self._signatures("0.cst")
        else:
            signatures = self._signatures(f"{rank}.cst")
        with _open(self._folder, f"{rank}.ts") as times:
            timed, clock, lost = os.fstat(times.fileno()).st_size // 8, 0, 0
            try:
                with _open(self._folder, f"{owner}.cfg") as file:
                    grammar = Grammar(file.read(), timed)
            except ValueError as error:
                raise Damage(f"{owner}.cfg {error}") from None
            for first in range(0, total := min(timed, grammar.calls), CHUNK_ROWS):
                found = grammar.expand(np.arange(first, min(first + CHUNK_ROWS, total)))
                ticks = np.frombuffer(times.read(8 * len(found)), "<u4").reshape(-1, 2).astype(np.int64)
                ticks[ticks >= _BACKWARDS] -= 2**32
                starts = clock + np.cumsum(ticks[:, 0])
                calls = take(signatures, np.minimum(found, len(signatures["depth"]) - 1))
                calls["start"] = starts * self._metadata.tick
                calls["end"] = (starts - ticks[:, 0] + ticks[:, 1]) * self._metadata.tick
                clock, lost = int(starts[-1]), lost + int((calls["depth"] < 0).sum())
                yield calls
        if not grammar.complete or grammar.calls < timed:
            raise Damage(f"{owner}.cfg is cut off")
        if grammar.calls > timed:
            raise Damage(f"{rank}.ts is cut off")
        if lost:
            raise Damage(f"{0 if self._metadata.merged else rank}.cst is cut off")

    def _signatures(self, name: str) -> Parsed:
        """A row for each signature. The last row stands for those that are not there."""
        head = struct.Struct("<iI" if self._metadata.version < (2, 4) else "<i4xI4x")
        with _open(self._folder, name) as file:
            rows = min(int.from_bytes(file.read(4), "little"), os.fstat(file.fileno()).st_size // (head.size + _KEY))
            names = ("function", "depth", "name", "handle", "result", "offset", "bytes", "flags")
            table = {name: np.full(rows + 1, MISSING, _NARROW.get(name, np.int64)) for name in names}
            data = b""
            while len(data) < BLOCK_BYTES and (block := file.read(BLOCK_BYTES)):
                data += block
                ids, places, texts, at = _entries(data, head)
                if ids:
                    keys, known = np.frombuffer(data, np.uint8), np.array(ids)
                    calls = self._arguments.parse(self._metadata.functions[keys[np.add(places, 8)]], *split(texts))
                    calls["depth"] = keys[np.add(places, 9)]
                    valid = (known >= 0) & (known < rows)
                    for column, values in calls.items():
                        table[column][known[valid]] = values[valid]
                data = data[at:]
        return table


def _entries(data: bytes, head: struct.Struct) -> tuple[list[int], list[int], list[bytes], int]:
    """The id, the key's place and the arguments of each whole entry, and where the last one ends."""
    ids, places, texts = [], [], []
    at, unpack, size, end = 0, head.unpack_from, head.size, len(data)
    while (key := at + size) <= end:
        number, length = unpack(data, at)
        if length < _KEY or key + length > end:
            break
        at = key + length
        ids.append(number)
        places.append(key)
        texts.append(data[key + _KEY : at - 1])
    return ids, places, texts, at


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
    recent = deque[tuple[int, list[bytes]]](maxlen=256)
    data, total = b"", 0
    with _open(folder, f"{rank}.itf") as file:
        while len(data) < BLOCK_BYTES and (block := file.read(BLOCK_BYTES)):
            data += block
            found = _RECORD.findall(data, 0, data.rfind(b"\n") + 1)
            functions, words, counts, at = [], [], [], 0
            for head, text in found:
                function, given = head[13], text.split(b" ")
                if head[0]:
                    if function >= len(recent) or len(_CHANGED[head[0]]) > len(given):
                        break
                    changed, (function, earlier) = given, recent[function]
                    given = earlier[:7]
                    for place, word in zip(_CHANGED[head[0]], changed, strict=False):
                        given[place : place + 1] = (word,)
                recent.appendleft((function, given))
                functions.append(function)
                words += given
                counts.append(len(given))
                at += 15 + len(text) + (data[at + 14] == 32)
            heads = np.frombuffer(b"".join(head for head, _ in found), _RECORD_HEAD)[: len(counts)]
            sizes = np.array(counts, np.int64)
            calls = arguments.parse(
                metadata.functions[functions],
                np.fromiter(words, object, len(words)),
                np.cumsum(sizes) - sizes,
                sizes,
                heads["result"].astype(np.int64),
            )
            times = {name: heads[name] * metadata.tick for name in ("start", "end")}
            yield calls | times | {"depth": np.full(len(heads), MISSING)}
            if len(counts) < len(found):
                raise Damage(f"{rank}.itf is damaged")
            data, total = data[at:], total + len(heads)
    with _open(folder, f"{rank}.mt") as file:
        stated = file.read(24)[20:]
    if data or not stated or total < int.from_bytes(stated, "little"):
        raise Damage(f"{rank}.itf is cut off")


def exported(path: str, arguments: Arguments) -> Iterator[Parsed]:
    """recorder2text's lines: `start end function depth layer ( … )`, or in 2.2 `start end result function ( … )`."""
    bad = 0
    with open(path, "rb") as file:
        data = file.read(3).removeprefix(codecs.BOM_UTF8)
        while data := data + file.read(BLOCK_BYTES) + file.readline(BLOCK_BYTES):
            lines, data = list(filter(None, map(bytes.strip, data.splitlines()))), b""
            words, firsts, counts = split(lines)
            whole = (counts >= 6) & (words[firsts + counts - 1] == b")")
            firsts, counts = firsts[whole], counts[whole]
            old = words[firsts + 4] == b"("
            bad += len(lines) - len(firsts)
            for rows, is_old in ((old, True), (~old, False)):
                if len(at := firsts[rows]):
                    functions, skipped = look_up(FUNCTION_NUMBERS, words[at + 2 + is_old]), 6 - is_old
                    results = numbers(words[at + 2]) if is_old else None
                    calls = arguments.parse(functions, words, at + skipped, counts[rows] - skipped - 1, results)
                    calls["depth"] = np.full(len(at), MISSING) if is_old else numbers(words[at + 3])
                    calls["start"], calls["end"] = _seconds(words[at]), _seconds(words[at + 1])
                    bad += int(np.isnan(calls["start"] + calls["end"]).sum())
                    yield calls
    if bad:
        raise Damage.of_lines(path, bad)


def _seconds(words: Words) -> Floats:
    try:
        found = np.fromiter(map(float, words), float, len(words))
    except ValueError:
        found = np.array([float(word) if re.fullmatch(rb"\d+\.\d+", word) else np.nan for word in words])
    return np.where(abs(found) < 2**32, found, np.nan)
