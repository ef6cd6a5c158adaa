"""DFTracer's traces. An event names its file by a hash, which an earlier event, perhaps a parent's, explains."""

import os
import re
from collections import defaultdict
from collections.abc import Sequence
from itertools import compress, pairwise, repeat
from operator import attrgetter
from typing import Any, NamedTuple

import numpy as np

from stager.profiles.table import Floats, Integers
from stager.profiles.traces.calls import LAYER_OF, MISSING, NUMBERS, OPERATION_OF, Layer, Operation, is_among
from stager.profiles.traces.collector import MAX_NUMBER, Collector, Damage, Numbering, Parsed, open_flags
from stager.profiles.traces.dftracer_events import LAYERS, Arguments, Event, Hash, read_events
from stager.profiles.traces.trace import Process, Trace
from stager.recording.rows import MAX_PROCESSES
from stager.util.errors import StagerError
from stager.util.limits import MAX_FILES, MAX_LINE, refuse_over
from stager.util.units import count

_SECONDS = {"NS": 1e-9, "US": 1e-6, "MS": 1e-3, "SEC": 1.0}
_OWN, _CHDIR = -2, -3
_CATEGORIES: dict[str, int] = {**LAYERS, "dftracer": _OWN}
_FUNCTIONS = NUMBERS | {"chdir": _CHDIR, "fchdir": _CHDIR}
_OPENS_AT = [NUMBERS["openat"], NUMBERS["openat64"]]
_CREATES = [NUMBERS[name] for name in ("creat", "creat64", "H5Fcreate")]
_HINT = "trace with DFTRACER_INC_METADATA=1 and DFTRACER_DATA_DIR=all, and without aggregation"


class _Name(NamedTuple):
    """A name that is relative, or whose hash is not explained yet."""

    folder: int  # another name; MISSING if the trace does not give the working folder
    text: bytes | None
    hash: Hash


class _Process:
    def __init__(self, number: int, host: Hash, pid: int, rank: int) -> None:
        self.number, self.host, self.pid, self.rank = number, host, pid, rank
        self.parent: int | None = None
        self.command: Hash = None
        self.folder = MISSING
        self.tick = _SECONDS["US"]
        self.unfinished = ""  # the file with its start, until its end is seen


def read_dftracer(source: str, paths: Sequence[str]) -> Trace:
    """`paths` are the files of one run. A forked process relies on its parent's for names."""
    parser, damage = _Parser(source), []
    for path in sorted(paths, key=lambda path: re.sub(r"\d+", lambda digits: digits[0].zfill(9), path)):
        try:
            parser.read(path)
        except Damage as error:
            damage.append(str(error))
    unfinished = {each.unfinished for each in parser.processes.values()} - {"", *(each.split()[0] for each in damage)}
    damage += [f"{name} has no end, as when a process is killed" for name in sorted(unfinished)]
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
    if any(process.tick >= _SECONDS["MS"] for process in parser.processes.values()):
        trace.warn("DFTRACER_TIME_METRIC is so coarse that short calls seem to take no time")
    if parser.collisions:
        trace.warn(f"{count(parser.collisions, 'file')} cannot be told from another with the same hash")
    return trace


def _floats(items: Sequence[Any], name: str) -> Floats:
    return np.fromiter(map(attrgetter(name), items), float, len(items))


def _whole(numbers: Floats) -> Integers:
    return np.where(abs(numbers) < MAX_NUMBER, numbers, MISSING).astype(np.int64)


def _look_up(table: dict[str, int], events: list[Event], name: str) -> Integers:
    return np.fromiter(map(table.get, map(attrgetter(name), events), repeat(MISSING)), np.int64, len(events))


def _encoded(text: str) -> bytes:
    try:
        return b"" if "\0" in text or len(text) > MAX_LINE else os.fsencode(text)
    except UnicodeError:
        return b""


class _Parser:
    def __init__(self, source: str) -> None:
        self.collector = Collector(source, "DFTracer")
        self.processes: dict[tuple[Hash, int], _Process] = {}
        self.origin: float | None = None
        self.aggregated = self.collisions = 0
        self._names = Numbering[bytes | _Name]()
        self._handles = Numbering[Hash]()
        self._folders: set[int] = set()  # the names that openat was given, under which its files then appear
        self._texts: dict[Hash, str] = {}  # of hosts and commands
        self._files: dict[Hash, bytes] = {}
        self._own_files: dict[Hash, bytes] = {}  # hashes once had 16 bits, and hold only in the file that gives them
        self._path, self._rank = "", MISSING
        self._host: Hash = None

    def read(self, path: str) -> None:
        self._path, self._own_files = path, {}
        named = re.search(r"-(\d{1,9})-of-\d", os.path.basename(path))  # as DLIO names the files
        self._rank = int(named[1]) if named else MISSING
        for events in read_events(path):
            for (host, pid), own in self._by_process(events).items():
                if (host, pid) not in self.processes:
                    refuse_over(path, len(self.processes) + 1, MAX_PROCESSES, "processes")
                    self.processes[host, pid] = _Process(len(self.processes), host, pid, self._rank)
                with np.errstate(invalid="ignore", over="ignore"):
                    self._add(self.processes[host, pid], own)
            refuse_over(path, max(len(self._files), len(self._texts), len(self._names)), MAX_FILES, "files")

    def _by_process(self, events: list[Event]) -> dict[tuple[Hash, int], list[Event]]:
        hosts = list(map(attrgetter("args.hhash"), events))
        if not any(hosts):
            hosts = list(map(attrgetter("args.hostname"), events))
        self._host = next(filter(None, hosts), self._host)
        pids = set(map(attrgetter("pid"), events))
        if len(pids) == 1 and set(hosts) <= {None, self._host}:
            return {(self._host, pids.pop()): events}
        groups, last = defaultdict(list), dict[int, Hash]()
        for host, event in zip(reversed(hosts), reversed(events), strict=True):  # metadata may lack the host
            last[event.pid] = host = host or last.get(event.pid, self._host)
            groups[host, event.pid].append(event)
        return {key: own[::-1] for key, own in reversed(groups.items())}

    def _add(self, process: _Process, events: list[Event]) -> None:
        categories, functions = _look_up(_CATEGORIES, events, "cat"), _look_up(_FUNCTIONS, events, "name")
        functions[categories < 0] = MISSING
        args: list[Arguments] = list(map(attrgetter("args"), events))
        results = _floats(args, "ret")
        functions[results < 0] = MISSING  # it failed
        folders = {0: process.folder}
        for row in np.flatnonzero((categories == _OWN) | (functions == _CHDIR)).tolist():
            before = process.folder
            self._note(process, events[row])
            if process.folder != before:
                folders[row] = process.folder
        start, seconds = _floats(events, "ts") * process.tick, _floats(events, "dur") * process.tick
        self.aggregated += int((np.isnan(seconds) & (functions >= 0)).sum())
        if self.origin is None and (timed := (start >= 0) & (start < 2**32)).any():
            self.origin = float(np.floor(start[timed][0]))
        start -= self.origin or 0
        functions[functions < 0] = MISSING
        calls = {"process": np.full(len(events), process.number), "depth": np.full(len(events), MISSING)}
        calls |= {"function": functions, "start": start, "end": start + seconds}
        self.collector.add(calls | _ranges(functions, args, results) | self._files_of(functions, args, folders))

    def _note(self, process: _Process, event: Event) -> None:
        args, kind = event.args, event.name
        if kind in ("FH", "SH", "HH") and isinstance(args.name, str) and isinstance(args.value, str | int):
            if kind == "FH":
                name = _encoded(args.name)
                self.collisions += self._own_files.get(args.value, name) != name
                self._own_files[args.value] = self._files[args.value] = name
            else:
                self._texts[args.value] = os.fsdecode(_encoded(args.name))
        elif kind == "CM" and args.name == "time_metric":
            process.tick = _SECONDS.get(str(args.value), process.tick)
        elif kind == "PR" and args.name == "rank" and re.fullmatch(r"[0-9]{1,9}", str(args.value)):
            process.rank = int(args.value)
        elif kind == "start":
            process.parent, process.command = args.ppid, args.cmd_hash
            process.folder, process.unfinished = self._name(MISSING, args.cwd), os.path.basename(self._path)
        elif kind == "end":
            process.unfinished = ""
        elif kind in ("chdir", "fchdir"):
            process.folder = self._name(process.folder, args.fhash, args.fname)

    def _name(self, folder: int, hashed: Hash, given: str | None = None) -> int:
        if hashed is None and given is None:
            return MISSING
        text = self._own_files.get(hashed) if given is None else _encoded(given)
        if text is None and isinstance(hashed, str):
            text = self._files.get(hashed)
        return self._names[text if text and text.startswith(b"/") else _Name(folder, text, None if text else hashed)]

    def _files_of(self, functions: Integers, args: list[Arguments], folders: dict[int, int]) -> Parsed:
        """`folders` has the working folder from each row on."""
        keys, hashed = list(map(attrgetter("fhash"), args)), True
        if not any(keys):
            keys, hashed = list(map(attrgetter("fname"), args)), False
        names, results, handles = np.full((3, len(args)), MISSING)
        for first, end in pairwise([*folders, len(args)]):
            folder, part = folders[first], keys[first:end]
            known = {key: self._name(folder, *((key,) if hashed else (None, key))) for key in dict.fromkeys(part)}
            names[first:end] = np.fromiter(map(known.__getitem__, part), np.int64, len(part))
            for row in (np.flatnonzero(functions[first:end] == NUMBERS["rename"]) + first).tolist():
                results[row] = self._name(folder, args[row].newpath_hash, args[row].newpath)
        inside = {row: args[row].pathname_hash for row in np.flatnonzero(np.isin(functions, _OPENS_AT)).tolist()}
        self._folders.update(int(names[row]) for row, name in inside.items() if name is not None)

        # A descriptor keeps the name that it was opened by, wherever the process goes later.
        movable = {key for key, name in known.items() if name in self._folders or self._is_relative(key, hashed)}
        if len(folders) > 1:
            movable = set(keys)
        if movable - {None}:
            wanted = np.fromiter(map((movable - {None}).__contains__, keys), bool, len(keys))
            handles[wanted] = self._handles.of(list(compress(keys, wanted.tolist())))
        for row, name in inside.items():
            if name is not None:
                names[row] = self._name(int(names[row]), name)
        operations = OPERATION_OF[functions]
        opens = (operations == Operation.OPEN) & (LAYER_OF[functions] <= Layer.STDIO)
        results[opens] = handles[opens]
        handles[is_among(operations, Operation.OPEN, Operation.STAT, Operation.RENAME, Operation.REMOVE)] = MISSING
        return {"name": names, "result": results, "handle": handles}

    def _is_relative(self, key: Any, hashed: bool) -> bool:
        return not (self._files.get(key, b"").startswith(b"/") if hashed else (key or "").startswith("/"))

    def paths(self) -> list[bytes]:
        """The path of each name; empty where a hash was never explained."""
        paths: list[bytes] = []
        for name in self._names:
            if isinstance(name, _Name):
                text = self._files.get(name.hash, b"") if name.text is None else name.text
                if text and name.folder >= 0:
                    text = os.path.normpath(os.path.join(paths[name.folder], text))
                name = text
            paths.append(name if len(name) <= MAX_LINE else b"")
        return paths

    def described(self) -> list[Process]:
        def rank(process: _Process) -> int:
            """A worker has the rank of the process that started it."""
            for _ in range(16):
                if process.rank >= 0 or (process.host, process.parent) not in self.processes:
                    break
                process = self.processes[process.host, process.parent or 0]
            return process.rank

        return [
            Process(
                rank(each),
                None if each.host is None else self._texts.get(each.host, os.fsdecode(_encoded(str(each.host)))),
                each.pid if 0 <= each.pid < 2**32 else MISSING,
                self._texts.get(each.command, "").replace(";", " ").strip(),
            )
            for each in self.processes.values()
        ]


def _ranges(functions: Integers, args: list[Arguments], results: Floats) -> Parsed:
    """The columns bytes, offset and flags."""
    operations, layers = OPERATION_OF[functions], LAYER_OF[functions]

    def of(rows: Any, name: str) -> Floats:
        return _floats([args[row] for row in np.flatnonzero(rows).tolist()], name)

    lengths, offsets, flags = results.copy(), _floats(args, "offset"), np.full(len(args), np.nan)
    streamed, lines = layers == Layer.STDIO, functions == NUMBERS["fgets"]
    lengths[streamed] *= of(streamed, "size")
    lengths[lines] = of(lines, "ret_len")
    lengths[operations == Operation.MMAP] = of(operations == Operation.MMAP, "length")
    lengths[layers > Layer.STDIO] = offsets[layers > Layer.STDIO] = np.nan  # their results are error codes
    seeks, opens = operations == Operation.SEEK, operations == Operation.OPEN
    flags[seeks], flags[opens] = of(seeks, "whence"), of(opens, "flags")
    landed = seeks & ~streamed & (layers == Layer.POSIX) & (results >= 0)
    offsets[landed], flags[landed] = results[landed], os.SEEK_SET
    flags[opens & streamed] = [open_flags(str(args[row].mode or "r")) for row in np.flatnonzero(opens & streamed)]
    flags[np.isin(functions, _CREATES)] = os.O_WRONLY
    return {"bytes": _whole(lengths), "offset": _whole(offsets), "flags": _whole(flags)}
