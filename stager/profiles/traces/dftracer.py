"""DFTracer's traces. An event names its file by a hash, which an earlier event, perhaps a parent's, explains."""

import os
import re
from collections.abc import Callable, Iterator, Sequence
from itertools import pairwise, repeat
from typing import NamedTuple

import numpy as np

from stager.profiles.table import Integers, Rows
from stager.profiles.traces.calls import LAYER_OF, MISSING, NUMBERS, OPERATION_OF, Layer, Operation, is_among
from stager.profiles.traces.collector import Collector, Damage, Numbering, Parsed, open_flags
from stager.profiles.traces.dftracer_events import Events, read_events
from stager.profiles.traces.trace import Process, Trace, missing_ranks
from stager.profiles.traces.words import whole
from stager.recording.rows import MAX_PROCESSES
from stager.util.errors import StagerError
from stager.util.limits import MAX_FILES, MAX_LINE, refuse_over
from stager.util.units import count

_SECONDS = {b"NS": 1e-9, b"US": 1e-6, b"MS": 1e-3, b"SEC": 1.0}
_FILE_HASH, _NOTE, _CHDIR, _FORK = -2, -3, -4, -5
_CALL, _OWN = 0, 1  # a program's own events, which may be named read too, have other categories
_CATEGORIES = {**dict.fromkeys((b"POSIX", b"STDIO", b"MPIIO", b"HDF5"), _CALL), b"dftracer": _OWN}
_FUNCTIONS = {name.encode(): number for name, number in NUMBERS.items()} | {b"chdir": _CHDIR, b"fchdir": _CHDIR}
_FUNCTIONS |= {b"FH": _FILE_HASH, **dict.fromkeys((b"SH", b"HH", b"CM", b"PR", b"start", b"end"), _NOTE)}
_FUNCTIONS |= {b"fork": _FORK, b"vfork": _FORK}
_CREATES = [NUMBERS[name] for name in ("creat", "creat64", "H5Fcreate")]
_SHORT_HASH = 5  # digits. Hashes once had 16 bits.
_HINT = "trace with DFTRACER_INC_METADATA=1 and DFTRACER_DATA_DIR=all, and without aggregation"


class _Name(NamedTuple):
    """A name that is relative, or whose hash is not explained yet."""

    folder: int  # another name; MISSING if the trace does not give the working folder
    text: bytes
    hash: bytes


class _Process:
    def __init__(self, number: int, host: bytes, pid: int, rank: int) -> None:
        self.number, self.host, self.pid, self.rank = number, host, pid, rank
        self.parent = self.folder = MISSING
        self.command = b""
        self.tick = _SECONDS[b"US"]
        self.unfinished = ""  # the file with its start, until its end is seen


def read_dftracer(source: str, paths: Sequence[str]) -> Trace:
    """`paths` are the files of one run. A forked process relies on its parent's for names."""
    parser, damage = _Parser(source), []
    empty = {path for path in paths if "-fork.pfw" in path and not os.path.getsize(path)}
    for path in sorted(paths, key=lambda path: re.sub(r"\d+", lambda digits: digits[0].zfill(9), path)):
        try:
            if path not in empty:
                parser.read(path)
        except Damage as error:
            damage.append(str(error))
    # A child that calls exec leaves an empty file and begins another. One that is killed leaves only the empty one.
    if not parser.children or not parser.children <= parser.processes.keys():
        cause = "is empty, as when a process is killed or becomes an untraced program"
        damage += [f"{os.path.basename(path)} {cause}" for path in sorted(empty)]
    unfinished = {each.unfinished for each in parser.processes.values()} - {"", *(each.split()[0] for each in damage)}
    damage += [f"{name} has no end, as when a process is killed" for name in sorted(unfinished)]
    damage += missing_ranks(len(parser.ranks), parser.stated_ranks)
    parser.collector.flush()
    trace = Trace(parser.collector, parser.paths(), parser.described(), parser.origin)
    if not trace.paths:
        if damage and not parser.collector.rows:
            raise StagerError(f"{source}: the DFTracer trace holds no events: {damage[0]}")
        raise StagerError(f"{source}: no call in the DFTracer trace names its file", _HINT)
    trace.cut_off(damage)
    if parser.aggregated:
        trace.truncated = True
        trace.warn(f"left out {count(parser.aggregated, 'event')} that DFTracer aggregated; {_HINT}")
    if any(process.tick >= _SECONDS[b"MS"] for process in parser.processes.values()):
        trace.warn("DFTRACER_TIME_METRIC is so coarse that short calls seem to take no time")
    if parser.collisions:
        trace.warn(f"{count(parser.collisions, 'file')} cannot be told from another with the same hash")
    return trace


def _map(events: Events, codes: Rows, function: Callable[[list[bytes]], Sequence[int] | Integers]) -> Integers:
    """Applies `function` to the distinct texts."""
    if len(codes) * 16 < len(events.texts):
        distinct, places = np.unique(codes, return_inverse=True)
        return np.array(function([events.texts[code] for code in distinct.tolist()]), np.int64)[places]
    found = np.zeros(len(events.texts), np.int64)
    found[codes] = 1
    distinct = np.flatnonzero(found)
    found[distinct] = function([events.texts[code] for code in distinct.tolist()])
    return found[codes]


def _look_up(events: Events, key: str, table: dict[bytes, int]) -> Integers:
    return _map(events, events.code(key), lambda texts: list(map(table.get, texts, repeat(MISSING))))


class _Parser:
    def __init__(self, source: str) -> None:
        self.collector = Collector(source, "DFTracer")
        self.processes: dict[tuple[bytes, int], _Process] = {}
        self.children: set[tuple[bytes, int]] = set()
        self.ranks: set[int] = set()  # by the files' names
        self.stated_ranks = 0  # likewise
        self.origin: float | None = None
        self.aggregated = self.collisions = 0
        self._names = Numbering[bytes | _Name]()
        self._handles = Numbering[bytes]()
        self._texts: dict[bytes, bytes] = {}  # of hosts and commands, by hash
        self._files: dict[bytes, bytes] = {}  # likewise
        self._fixed: dict[bytes, int] = {}  # the names of those hashes that mean the same to every call
        self._folders: set[bytes] = set()  # the hashes that openat was given, under which its files then appear
        self._short: dict[bytes, bytes] = {}  # in this file
        self._path, self._host = "", b""

    def read(self, path: str) -> None:
        self._path, self._short = path, {}
        if named := re.search(r"-([0-9]{1,9})-of-([0-9]{1,9})", os.path.basename(path)):  # as DLIO names its files
            self.ranks.add(int(named[1]))
            self.stated_ranks = max(self.stated_ranks, int(named[2]))
        for events in read_events(path):
            for key, own in self._by_process(events):
                if key not in self.processes:
                    refuse_over(path, len(self.processes) + 1, MAX_PROCESSES, "processes")
                    self.processes[key] = _Process(len(self.processes), *key, int(named[1]) if named else MISSING)
                self._add(self.processes[key], own)
            refuse_over(path, max(len(self._files), len(self._texts), len(self._names)), MAX_FILES, "files")

    def _by_process(self, events: Events) -> Iterator[tuple[tuple[bytes, int], Events]]:
        """Only a merged trace has several in one file."""
        hosts, pids = np.maximum(events.code(".hhash"), events.code(".hostname")), whole(events.number("pid"))
        if not len(pids):
            return
        if len(told := np.flatnonzero(hosts >= 0)) < len(hosts) and len(told):  # metadata may lack the host
            hosts = hosts[told[np.minimum(np.searchsorted(told, np.arange(len(hosts))), len(told) - 1)]]
        several = (hosts != hosts[0]).any() or (pids != pids[0]).any()
        order = np.lexsort((pids, hosts)) if several else np.arange(len(pids))
        groups = np.split(order, np.flatnonzero(np.diff(hosts[order]) | np.diff(pids[order])) + 1)
        for rows in sorted(groups, key=lambda rows: rows[0]):
            self._host = events.texts[hosts[rows[0]]] or self._host
            yield (self._host, int(pids[rows[0]])), events.take(rows) if several else events

    def _add(self, process: _Process, events: Events) -> None:
        categories, functions = _look_up(events, "cat", _CATEGORIES), _look_up(events, "name", _FUNCTIONS)
        own = (functions == _FILE_HASH) | (functions == _NOTE)
        functions[(categories != np.where(own, _OWN, _CALL)) | (events.number(".ret") < 0)] = MISSING  # or it failed
        self._explain(events.text(".value", rows := functions == _FILE_HASH), events.text(".name", rows))
        folders = {0: process.folder}
        for row in np.flatnonzero(functions <= _NOTE).tolist():
            before = process.folder
            self._note(process, events.row(row), events.take([row]))
            if process.folder != before:
                folders[row] = process.folder
        start, seconds = events.number("ts") * process.tick, events.number("dur") * process.tick
        self.aggregated += int((np.isnan(seconds) & (functions >= 0)).sum())
        if self.origin is None and (timed := (start >= 0) & (start < 2**32)).any():
            self.origin = float(np.floor(start[timed][0]))
        start -= self.origin or 0
        functions[functions < 0] = MISSING
        calls = {"process": np.full(len(start), process.number), "depth": np.full(len(start), MISSING)}
        calls |= {"function": functions, "start": start, "end": start + seconds}
        self.collector.add(calls | _ranges(functions, events) | self._files_of(functions, events, folders))

    def _explain(self, hashes: list[bytes], texts: list[bytes]) -> None:
        for hashed, text in zip(hashes, texts, strict=True):
            if len(hashed) <= _SHORT_HASH:
                self.collisions += self._short.setdefault(hashed, text) != text
            if hashed and self._files.get(hashed) != text:
                self._files[hashed] = text
                self._fixed.pop(hashed, None)

    def _note(self, process: _Process, texts: dict[str, bytes], event: Events) -> None:
        kind, name, value = texts["name"], texts[".name"], texts[".value"]
        if kind in (b"SH", b"HH"):
            self._texts[value] = name
        elif kind == b"CM" and name == b"time_metric":
            process.tick = _SECONDS.get(value, process.tick)
        elif kind == b"PR" and name == b"rank" and value.isdigit() and len(value) < 10:
            process.rank = int(value)
        elif kind == b"start":
            process.parent, process.command = int(whole(event.number(".ppid"))[0]), texts[".cmd_hash"]
            process.folder, process.unfinished = self._name(MISSING, texts[".cwd"]), os.path.basename(self._path)
        elif kind == b"end":
            process.unfinished = ""
        elif kind in (b"fork", b"vfork") and (child := int(whole(event.number(".ret"))[0])) > 0:
            self.children.add((process.host, child))
        elif kind in (b"chdir", b"fchdir"):
            process.folder = self._name(process.folder, texts[".fhash"], texts[".fname"])

    def _name(self, folder: int, hashed: bytes, given: bytes = b"") -> int:
        """Traces from before there were hashes have the name as `given`."""
        text = given or self._files.get(hashed, b"")
        if not text.startswith(b"/"):
            return self._names[_Name(folder, text, b"" if text else hashed)] if text or hashed else MISSING
        if (key := given or hashed) not in self._folders:
            self._fixed[key] = self._names[text]
        return self._names[text]

    def _files_of(self, functions: Integers, events: Events, folders: dict[int, int]) -> Parsed:
        """`folders` has the working folder from each row on."""
        operations, hashes = OPERATION_OF[functions], events.code(".fhash")
        keys = np.maximum(hashes, events.code(".fname"))
        inside = np.flatnonzero((events.code(".pathname_hash") >= 0) & (operations == Operation.OPEN))
        for hashed in events.text(".fhash", inside):
            self._folders.add(hashed)
            self._fixed.pop(hashed, None)
        names, results, handles = np.full((3, len(keys)), MISSING)
        hashed_names = bool((hashes >= 0).any())
        for first, end in pairwise([*folders, len(keys)]):

            def name_all(texts: list[bytes], folder: int = folders[first]) -> list[int]:
                found = list(map(self._fixed.get, texts))
                return [
                    self._name(folder, *((text,) if hashed_names else (b"", text))) if name is None else name
                    for text, name in zip(texts, found, strict=True)
                ]

            names[first:end] = _map(events, keys[first:end], name_all)
            for row in np.flatnonzero(functions[first:end] == NUMBERS["rename"]) + first:
                texts = events.row(int(row))
                results[row] = self._name(folders[first], texts[".newpath_hash"], texts[".newpath"])
        for row, hashed in zip(inside, events.text(".pathname_hash", inside), strict=True):
            names[row] = self._name(int(names[row]), hashed)

        # A descriptor keeps the name that it was opened by, wherever the process goes later.
        handles[:] = _map(
            events,
            keys,
            lambda texts: [MISSING if not key or key in self._fixed else self._handles[key] for key in texts],
        )
        opens = (operations == Operation.OPEN) & (LAYER_OF[functions] <= Layer.STDIO)
        results[opens] = handles[opens]
        handles[is_among(operations, Operation.OPEN, Operation.STAT, Operation.RENAME, Operation.REMOVE)] = MISSING
        return {"name": names, "result": results, "handle": handles}

    def paths(self) -> list[bytes]:
        """The path of each name; empty where a hash was never explained."""
        paths: list[bytes] = []
        for name in self._names:
            if isinstance(name, _Name):
                text = name.text or self._files.get(name.hash, b"")
                if text and name.folder >= 0:
                    text = os.path.normpath(os.path.join(paths[name.folder], text))
                name = text
            paths.append(name if len(name) <= MAX_LINE else b"")
        return paths

    def described(self) -> list[Process]:
        def rank(process: _Process) -> int:
            """A worker has the rank of the process that started it."""
            for _ in range(16):
                if process.rank < 0:
                    process = self.processes.get((process.host, process.parent), process)
            return process.rank

        return [
            Process(
                rank(each),
                os.fsdecode(self._texts.get(each.host, each.host)) or None,
                max(each.pid, MISSING),
                os.fsdecode(self._texts.get(each.command, b"")).replace(";", " ").strip(),
            )
            for each in self.processes.values()
        ]


def _ranges(functions: Integers, events: Events) -> Parsed:
    """The columns bytes, offset and flags."""
    operations, layers = OPERATION_OF[functions], LAYER_OF[functions]
    results, offsets, streamed = events.number(".ret"), events.number(".offset"), layers == Layer.STDIO
    seeks = operations == Operation.SEEK
    lengths = np.select(
        [functions == NUMBERS["fgets"], streamed, operations == Operation.MMAP],
        [events.number(".ret_len"), results * np.nan_to_num(events.number(".size"), nan=1), events.number(".length")],
        results,
    )
    lengths[layers > Layer.STDIO] = offsets[layers > Layer.STDIO] = np.nan  # their results are error codes
    flags = np.where(seeks, events.number(".whence"), events.number(".flags"))
    landed = seeks & (layers == Layer.POSIX) & (results >= 0)
    offsets[landed], flags[landed] = results[landed], os.SEEK_SET
    opened = streamed & (operations == Operation.OPEN)
    flags[opened] = [open_flags(mode.decode("latin-1") or "r") for mode in events.text(".mode", opened)]
    flags[np.isin(functions, _CREATES)] = os.O_WRONLY
    return {"bytes": whole(lengths), "offset": whole(offsets), "flags": whole(flags)}
