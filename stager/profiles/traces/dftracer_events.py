"""The events of one .pfw or .pfw.gz file: a JSON object a line, perhaps between `[` and `]`."""

import codecs
import gzip
import json
import math
import os
import zlib
from collections.abc import Iterator
from typing import Any

import msgspec

from stager.profiles.traces.calls import Layer
from stager.profiles.traces.collector import BLOCK_BYTES, Damage
from stager.util.limits import refuse_over

MAX_UNZIPPED_RATIO = 200  # real traces unzip 10 to 30 times
MAX_DAMAGED_LINES = 10_000
LAYERS = {"POSIX": Layer.POSIX, "STDIO": Layer.STDIO, "MPIIO": Layer.MPIIO, "HDF5": Layer.HDF5}

Hash = str | int | None


class Arguments(msgspec.Struct, gc=False, frozen=True):
    hhash: Hash = None
    ret: float = math.nan
    offset: float = math.nan
    fhash: Hash = None
    size: float = 1
    flags: float = math.nan
    whence: float = math.nan
    length: float = math.nan
    ret_len: float = math.nan
    mode: str | int | None = None
    hostname: str | None = None
    fname: str | None = None  # before there were hashes
    newpath: str | None = None
    newpath_hash: Hash = None
    pathname_hash: Hash = None
    name: Any = None
    value: Any = None
    cwd: Hash = None
    cmd_hash: Hash = None
    ppid: int | None = None


class Event(msgspec.Struct, gc=False):
    name: str
    cat: str = ""
    pid: int = 0
    ts: float = math.nan
    dur: float = math.nan
    args: Arguments = Arguments()


_DECODER = msgspec.json.Decoder(Event, strict=False)  # old traces quote their numbers


def read_events(path: str) -> Iterator[list[Event]]:
    """Raises Damage after the last event that could be read."""
    damaged = 0
    for block in _blocks(path):
        try:
            events = _DECODER.decode_lines(block.lstrip(b"[").rstrip(b"]\r\n"))
        except (ValueError, RecursionError):
            events = []
            for line in block.splitlines():
                try:
                    events += _decode_line(line.strip(b"[], \t\0"))
                except (ValueError, RecursionError):
                    if (damaged := damaged + 1) > MAX_DAMAGED_LINES:
                        yield events
                        raise Damage(f"{os.path.basename(path)} was given up after {damaged:,} damaged lines") from None
        yield events
    if damaged:
        raise Damage.of_lines(path, damaged)


def _decode_line(line: bytes) -> list[Event]:
    try:
        return [_DECODER.decode(line)] if line else []
    except ValueError:
        # DFTracer writes a name's bytes as they are, and a program's own events may hold anything.
        event = json.loads(os.fsdecode(line), strict=False)
        if isinstance(event, dict) and event.get("cat", "dftracer") not in ("dftracer", *LAYERS):
            return []
        return [msgspec.convert(event, Event, strict=False)]


def _blocks(path: str) -> Iterator[bytes]:
    """Whole lines, except at the end and where a line is longer than a block."""
    with open(path, "rb") as stored:
        most = MAX_UNZIPPED_RATIO * os.fstat(stored.fileno()).st_size + 16 * BLOCK_BYTES
        file = gzip.GzipFile(fileobj=stored) if stored.peek(2)[:2] == b"\x1f\x8b" else stored
        pending, total = bytearray(), 0
        try:
            while piece := file.read1(BLOCK_BYTES):
                pending += piece if total else piece.removeprefix(codecs.BOM_UTF8)
                refuse_over(path, total := total + len(piece), most, "bytes unzipped, for a file of its size")
                if len(pending) >= BLOCK_BYTES:
                    end = pending.rfind(b"\n") + 1 or len(pending)
                    yield bytes(pending[:end])
                    del pending[:end]
        except (EOFError, zlib.error, gzip.BadGzipFile) as error:
            yield bytes(pending)
            how = "cut off" if isinstance(error, EOFError) else "damaged"
            raise Damage(f"{os.path.basename(path)} is {how}") from None
        yield bytes(pending)
        if not total:
            raise Damage(f"{os.path.basename(path)} is empty")
