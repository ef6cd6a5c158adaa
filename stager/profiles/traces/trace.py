"""A parsed trace. Its calls are read back in chunks, each with its file and its offset."""

import os
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from stager.profiles.table import Integers
from stager.profiles.traces.calls import (
    FUNCTIONS,
    IS_COLLECTIVE,
    LAYER_OF,
    MISSING,
    OPERATION_OF,
    Calls,
    Layer,
    Operation,
    is_among,
)
from stager.profiles.traces.collector import MAX_BYTES, MAX_NUMBER, Collector, Parsed, take
from stager.profiles.traces.names import Renames, anchor, respell
from stager.sources.local import sizes_unchanged_since
from stager.util.units import count

_CHANGES = (Operation.WRITE, Operation.ALLOCATE, Operation.TRUNCATE, Operation.RENAME, Operation.REMOVE)
_SHARED_POINTER = np.array([name.endswith(("_shared", "_ordered", "_ordered_begin")) for name in FUNCTIONS])
# In a name, a tracer writes the second for each of the first.
_RESPELT = {"Recorder": (b" ", b"_"), "DFTracer": (b"\"\\'|" + bytes(range(1, 32)), b" ")}
_LOST = -(1 << 62)  # a file position that cannot be told, and that no transfer brings back to 0


class Process(NamedTuple):
    rank: int = MISSING
    host: str | None = None  # Recorder does not say
    pid: int = MISSING
    command: str = ""


def missing_ranks(found: int, stated: int) -> list[str]:
    """A cause for `Trace.cut_off`, if there is one."""
    return [f"it lacks {stated - found:,} of {stated:,} ranks"] * (found < stated)


class Trace:
    def __init__(
        self, collector: Collector, names: Sequence[bytes], processes: list[Process], origin: float | None
    ) -> None:
        """The collector's moments are seconds after `origin`, which a text export does not have."""
        self.source, self.tracer = collector.source, collector.tracer
        self.processes = processes
        self._collector = collector
        self._first = float(collector.first) if collector.first <= collector.last else 0.0
        self.start = 0.0 if origin is None else origin + self._first  # seconds since 1970
        self.seconds = max(float(collector.last) - self._first, 0)
        names, relative = anchor(names, os.path.abspath(self.source))
        self._renames = Renames(collector, respell(names, *_RESPELT[self.tracer]))
        self.paths = self._renames.paths  # a name that was renamed away has no calls
        # No trace has sizes. A file that has not changed since before the run tells its own, and where reads ended.
        self.sizes = np.array(sizes_unchanged_since(self.paths, self.start), np.int64)
        self.truncated = False  # it was cut off, or is damaged
        self.exact_bytes = self.tracer != "Recorder"  # if not, `bytes` is what a call asked for
        self.warnings: list[str] = []
        self.read_from: Sequence[str] = ()
        if relative:
            self.warn(relative)
        if collector.unnamed:
            self.warn(f"left out {count(collector.unnamed, 'transfer')} on files that the trace does not name")

    def warn(self, text: str) -> None:
        self.warnings.append(f"{self.source}: {text}")

    def cut_off(self, causes: Sequence[str]) -> None:
        if causes:
            self.truncated = True
            more = f", and {len(causes) - 1:,} more" * (len(causes) > 1)
            self.warn(f"the trace is incomplete ({causes[0]}{more}), so the figures cover only what it holds")

    def calls(self) -> Iterator[Calls]:
        ranks = np.array([process.rank for process in self.processes], np.int64)
        viewed = self._renames.files(np.array(sorted(self._collector.viewed), np.int64), self._first)
        held_twice = np.array(sorted(self._collector.held_twice), np.int64)
        positions: dict[int, int] = {}
        for chunk in self._collector.chunks():
            chunk["file"] = self._renames.files(chunk["name"], chunk["start"])
            if (chunk["file"] < 0).any():
                chunk = take(chunk, chunk["file"] >= 0)
            if len(chunk["file"]):
                yield self._calls(chunk, ranks, viewed, held_twice, positions)

    def _calls(
        self, chunk: Parsed, ranks: Integers, viewed: Integers, held_twice: Integers, positions: dict[int, int]
    ) -> Calls:
        function, file = chunk["function"], chunk["file"]
        layer, operation, size = LAYER_OF[function], OPERATION_OF[function], self.sizes[file]
        ranged = is_among(operation, Operation.READ, Operation.WRITE, Operation.MMAP)
        length = np.where(ranged & (chunk["bytes"] >= 0) & (chunk["bytes"] < MAX_BYTES), chunk["bytes"], MISSING)
        # fdopen makes a stream of a descriptor, so the two lowest layers share a position.
        streams = (chunk["process"] * len(self.paths) + file) * len(Layer) + np.maximum(layer, Layer.STDIO)
        offset = _offsets(chunk, operation, length, size, streams, positions)
        told = ranged & (offset >= 0) & (offset < MAX_NUMBER) & (layer != Layer.HDF5) & ~_SHARED_POINTER[function]
        if len(viewed):  # its offsets count elements of the view
            told &= (layer != Layer.MPIIO) | ~np.isin(file, viewed)
        if len(held_twice):  # which of its positions a call used is not known
            told &= (chunk["offset"] >= 0) | (layer > Layer.STDIO) | ~np.isin(chunk["name"], held_twice)
        offset = np.where(told, offset, MISSING)
        bounded = (
            (size >= 0) & (operation != Operation.WRITE) & ((operation == Operation.MMAP) | (not self.exact_bytes))
        )
        length = np.where(bounded, np.minimum(length, np.maximum(size - np.maximum(offset, 0), 0)), length)
        for_writing = (operation == Operation.OPEN) & (chunk["flags"] > 0) & (chunk["flags"] & os.O_ACCMODE > 0)
        start = chunk["start"] - self._first
        return Calls(
            process=chunk["process"],
            rank=ranks[chunk["process"]],
            layer=layer,
            function=function,
            operation=operation,
            collective=IS_COLLECTIVE[function],
            file=file,
            start=start,
            end=np.maximum(chunk["end"] - self._first, start),
            offset=offset,
            bytes=length,
            depth=chunk["depth"],
            changes=is_among(operation, *_CHANGES) | for_writing,
        )


def _offsets(
    chunk: Parsed, operation: Integers, length: Integers, size: Integers, streams: Integers, positions: dict[int, int]
) -> Integers:
    """Replays the file positions. `positions` carries those of open files from chunk to chunk."""
    given, flags = chunk["offset"], chunk["flags"]
    seeks = operation == Operation.SEEK
    implicit = is_among(operation, Operation.READ, Operation.WRITE) & (given < 0)
    relative = seeks & (flags == os.SEEK_CUR)
    step = np.where(implicit, np.maximum(length, 0), np.where(relative, given, 0))
    sets = is_among(operation, Operation.OPEN, Operation.CLOSE) | (seeks & ~relative) | (implicit & (length < 0))
    value = np.select(
        [
            seeks & (flags == os.SEEK_SET),
            seeks & (flags == os.SEEK_END) & (size >= 0),
            seeks | implicit | ((operation == Operation.OPEN) & (flags > 0) & (flags & os.O_APPEND > 0)),
        ],
        [given, size + given, _LOST],
    )

    order = np.argsort(streams, kind="stable")
    streams, step, sets, value = streams[order], step[order], sets[order], value[order]
    firsts = np.flatnonzero(np.diff(streams, prepend=-1))
    carried = np.array([positions.pop(stream, 0) for stream in streams[firsts].tolist()])
    value[firsts] = np.where(sets[firsts], value[firsts], carried + step[firsts])
    sets[firsts] = True
    anchors = np.maximum.accumulate(np.where(sets, np.arange(len(sets)), 0))
    moved = np.cumsum(step)
    after = value[anchors] + moved - moved[anchors]
    lasts = np.append(firsts[1:], len(streams)) - 1
    lasts = lasts[after[lasts] != 0]
    positions.update(zip(streams[lasts].tolist(), after[lasts].tolist(), strict=True))
    before = np.empty_like(after)
    before[order] = after - step
    return np.where(implicit, before, given)
