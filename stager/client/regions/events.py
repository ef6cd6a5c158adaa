"""DFTracer's events as a recording. A trace has one JSON object a line, and names files by hashes."""

import bisect
import contextlib
import json
import os
import stat
from collections import Counter, defaultdict
from collections.abc import Iterable
from typing import Any

import numpy as np

from stager.recording.rows import CALL, CALL_KINDS, FILE, SIZE_BIN_TOPS, Process, Recording
from stager.util.mounts import on_kernel_file_systems

_CALLS = {
    "open": "open open64 openat openat64 creat creat64 fopen fopen64",
    "read": "read pread pread64 readv preadv fread",
    "write": "write pwrite pwrite64 writev pwritev fwrite",
    "mmap": "mmap mmap64",
    "stat": "stat stat64 lstat lstat64 fstat fstat64 __xstat __xstat64 __lxstat __lxstat64 __fxstat __fxstat64",
    "seek": "lseek lseek64 fseek",
    "sync": "fsync fdatasync",
    "close": "close fclose",
}
_KINDS = {name: kind for kind, names in _CALLS.items() for name in names.split()}
_NUMBERS = {kind: number for number, kind in CALL_KINDS.items()}
_RANKS = ("RANK", "OMPI_COMM_WORLD_RANK", "PMIX_RANK", "PMI_RANK", "SLURM_PROCID")  # as in the recorder
_MAP_SHARED = 1

Event = dict[str, Any]


class _Tally:
    """The counters and calls of one file in one process."""

    def __init__(self) -> None:
        self.counts: Counter[str] = Counter()
        self.sizes: Counter[tuple[str, int]] = Counter()
        self.calls: list[tuple[int, int, int, int, int]] = []
        self.position = self.last_end = 0
        self.writable = False

    def add(self, kind: str, event: Event, counted: bool) -> None:
        """Events before the region are not `counted`, and only move the file position."""
        args, began, ns = event["args"], event["ts"] * 1000, event["dur"] * 1000
        offset, length, last_end = 0, 0, self.last_end
        if kind == "open":
            self.position = self.last_end = 0
            mode = args.get("mode") if event["name"].startswith("fopen") else None
            self.writable = bool(set(mode) & set("wa+") if mode else args.get("flags", os.O_WRONLY) & os.O_ACCMODE)
        elif kind == "seek":
            self.position = args["ret"] if event["name"] != "fseek" else args.get("offset", 0)
        elif kind == "mmap":
            offset, length = args.get("offset", 0), args.get("length", 0)
        elif kind in ("read", "write"):
            offset = args.get("offset", self.position)
            length = args["ret"] * (args.get("size", 1) if event["name"].startswith("f") else 1)
            self.last_end = offset + length
            self.position = self.position if "offset" in args else self.last_end
        if not counted:
            return
        self.calls.append((_NUMBERS[kind], offset, length, began, ns))
        counts = self.counts
        counts[f"{kind}s"] += 1
        counts[f"{kind}_ns" if kind in ("open", "read", "write") else "metadata_ns"] += ns
        counts[f"first_{kind}_ns"] = counts[f"first_{kind}_ns"] or began
        counts[f"last_{kind}_ns"] = began if kind == "open" else began + ns
        if kind == "open":
            counts["write_opens"] += self.writable
        elif kind == "mmap":
            counts["mapped_bytes"] += length
            counts["write_mmaps"] += self.writable and args.get("flags", 0) & _MAP_SHARED
        elif kind in ("read", "write"):
            counts["bytes_read" if kind == "read" else "bytes_written"] += length
            counts["empty_reads"] += kind == "read" and not length
            counts[f"sequential_{kind}s"] += offset >= last_end
            counts[f"consecutive_{kind}s"] += offset == last_end
            counts[f"{kind}_end"] = max(counts[f"{kind}_end"], offset + length if length else 0)
            self.sizes[f"{kind}_sizes", bisect.bisect_left(SIZE_BIN_TOPS, length)] += 1


def _checked(event: Event) -> Event:
    """Raises ValueError for a field that would not fit a recording's columns."""
    args = event.setdefault("args", {})
    numbers = [event.get(name, 0) for name in ("pid", "ts", "dur")]
    numbers += (args.get(name, 0) for name in ("ppid", "ret", "offset", "length", "size", "flags"))
    if not all(isinstance(number, int) and abs(number) < 2**53 for number in numbers):
        raise ValueError
    texts = (os.fsencode(args.get(name, "")) for name in ("name", "cwd", "cmd_hash", "fhash"))
    if b"\0" in b"".join(texts) or abs(args.get("ret", 0) * args.get("size", 1)) >= 2**53:
        raise ValueError
    return event


def recording_of(lines: Iterable[bytes], began_ns: int, ended_ns: int) -> Recording:
    names: dict[str, str] = {}
    starts: dict[int, Event] = {}
    folders: dict[int, tuple[str, ...]] = {}  # hashes, which joined give each process's working folder
    tallies: dict[tuple[int, tuple[str, ...]], _Tally] = defaultdict(_Tally)
    for line in lines:
        # A writer that was killed leaves part of a line, and the next may go on from there.
        with contextlib.suppress(ValueError, KeyError, TypeError, AttributeError, RecursionError):
            event = _checked(json.loads(os.fsdecode(line), strict=False))
            name, pid, args = event["name"], event["pid"], event["args"]
            if name in ("FH", "SH"):
                names[args["value"]] = args["name"]
            elif name == "start" and {"ppid", "cmd_hash"} <= args.keys() and "ts" in event:
                starts[pid], folders[pid] = event, (args["cwd"],)
            elif "fhash" not in args or args.get("ret", 0) < 0 or event["ts"] * 1000 > ended_ns:
                continue
            elif name in ("chdir", "fchdir"):
                folders[pid] = (*folders.get(pid, ()), args["fhash"])
            elif name in _KINDS:
                tally = tallies[pid, (*folders.get(pid, ()), args["fhash"])]
                tally.add(_KINDS[name], event, counted=event["ts"] * 1000 >= began_ns - 999)

    rank = next((int(os.environ[name]) for name in _RANKS if os.environ.get(name, "").isdecimal()), None)
    processes = {
        pid: Process(
            os.uname().nodename,
            pid,
            start["ts"] * 1000,
            start["args"]["ppid"],
            rank,
            tuple(names.get(start["args"]["cmd_hash"], "").split(";")),
        )
        for pid, start in starts.items()
    }
    named = [
        (pid, os.fsencode(os.path.normpath(os.path.join(*(names[each] for each in hashes)))), tally)
        for (pid, hashes), tally in tallies.items()
        if tally.calls and pid in processes and all(each in names for each in hashes)
    ]
    return _as_arrays(processes, named, ended_ns)


def _size(path: bytes, tally: _Tally) -> int | None:
    """The file's size; -1 if it is gone; None if it is no regular file.

    An event does not tell whether an open failed, nor what was opened.
    """
    try:
        status = os.stat(path)
    except OSError:
        return -1 if tally.counts["reads"] or tally.counts["writes"] or tally.counts["mmaps"] else None
    return status.st_size if stat.S_ISREG(status.st_mode) else None


def _as_arrays(processes: dict[int, Process], named: list[tuple[int, bytes, _Tally]], taken_ns: int) -> Recording:
    sizes = [_size(path, tally) for _, path, tally in named]
    for at in on_kernel_file_systems([path for _, path, _ in named]):
        sizes[at] = None
    named = [each for each, size in zip(named, sizes, strict=True) if size is not None]
    paths: dict[bytes, int] = {}
    numbers = {pid: number for number, pid in enumerate(processes)}
    files = np.zeros(len(named), FILE)
    for column in FILE.names or ():
        if not FILE[column].shape:
            files[column] = [tally.counts[column] for _, _, tally in named]
    files["path"] = [paths.setdefault(path, len(paths)) for _, path, _ in named]
    files["process"] = [numbers[pid] for pid, _, _ in named]
    files["size"] = [size for size in sizes if size is not None]
    for row, (_, _, tally) in enumerate(named):
        for (column, size_bin), calls in tally.sizes.items():
            files[column][row, size_bin] = calls
    every_call = np.array([(row, *call) for row, (_, _, tally) in enumerate(named) for call in tally.calls], CALL)
    return Recording(list(processes.values()), list(paths), files, every_call, taken_ns)
