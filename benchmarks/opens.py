"""What the preload library adds to an open that it does not redirect, in a job whose plan is staged."""

import ctypes
import os
import statistics
import sys
import tempfile
import time
from pathlib import Path

from benchmarks.harness import STAGER, Result, Target, parser, report
from benchmarks.harness.trial import execute
from stager.store.manifest import Entry, write_manifest

ROUNDS, CALLS = 40, 1000
BASELINE = "whole, without the library"


def _microseconds(libc: ctypes.CDLL, folder: int, path: bytes, flags: int) -> float:
    openat, close = libc.openat, libc.close
    started = time.perf_counter()
    for _ in range(CALLS):
        close(openat(folder, path, flags))
    return (time.perf_counter() - started) / CALLS * 1e6


def _measure(other: str) -> None:
    """Runs inside the job, where libc's own functions and the library's take turns."""
    wrapped, bare = ctypes.CDLL(None), ctypes.CDLL("libc.so.6")
    if len({ctypes.cast(libc.openat, ctypes.c_void_p).value for libc in (wrapped, bare)}) == 1:
        sys.exit("the preload library is not loaded")
    os.chdir(other)
    here, folder = -100, os.open(".", os.O_RDONLY)
    print(BASELINE, _microseconds(bare, here, os.path.abspath(b"unplanned"), os.O_RDONLY), sep="\t")
    # A file with a planned file's name is the worst case: only its whole path tells that it is another.
    for kind, name in (("", b"unplanned"), (", a planned name", b"0.bin")):
        for way, where, path in (
            ("absolute", here, os.path.abspath(name)),
            ("relative", here, name),
            ("dirfd", folder, name),
        ):
            _compare(way + kind, wrapped, bare, where, path, os.O_RDONLY)
    _compare("for writing", wrapped, bare, here, b"unplanned", os.O_WRONLY)


def _compare(name: str, wrapped: ctypes.CDLL, bare: ctypes.CDLL, folder: int, path: bytes, flags: int) -> None:
    extra = [
        _microseconds(wrapped, folder, path, flags) - _microseconds(bare, folder, path, flags) for _ in range(ROUNDS)
    ]
    print(name, statistics.median(extra), sep="\t")


def main(argv: list[str]) -> int:
    options = parser(__doc__, repeats=3).parse_args(argv)
    with tempfile.TemporaryDirectory(dir="/dev/shm") as work:
        data, other, scratch, manifest = (Path(work, name) for name in ("data", "other", "scratch", "manifest"))
        for folder in (data, other, scratch):
            folder.mkdir()
        planned = [data / f"{number}.bin" for number in range(options.files)]
        for path in (*planned, other / "unplanned", other / "0.bin"):
            path.write_bytes(b"x")
        write_manifest(manifest, [Entry(bytes(path), 1) for path in planned])
        staged = [STAGER, "run", "--manifest", manifest, "--dest", scratch, "--wait", "all", "--"]
        results: dict[str, Result] = {}
        for _ in range(options.repeats):
            for line in execute(
                [*staged, sys.executable, "-m", __name__, other], cwd=Path(__file__).parents[1]
            ).splitlines():
                name, extra = line.split("\t")
                results.setdefault(name, Result(notes_by_run=[{}])).runs.append(float(extra))
    targets = [Target(f"{name}, extra µs", results[name].seconds, at_most=3) for name in results if name != BASELINE]
    title = f"Extra seconds for a million opens and closes that are not redirected, with {options.files:,} files staged"
    return 0 if report(title, results, targets, options.json) else 1


if __name__ == "__main__":
    _measure(sys.argv[1])
