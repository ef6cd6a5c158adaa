"""Timing cases with fio.

fio sleeps 0.1 s before each job and longer at its start, so one job per reader replays many cases from an I/O log,
and its latency log tells them apart.
"""

import contextlib
import os
import random
import shutil
import subprocess
import tempfile
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from stager.calibration.cases import Case
from stager.calibration.interrupts import signals_held
from stager.calibration.pool import MARKER_SIZE, Pool
from stager.profiles.table import Floats
from stager.util.errors import StagerError

_TICK = 1e-3
# Buffered reads without hints, as programs make them; the file's cached pages are dropped at each open.
_OPTIONS = ("ioengine=psync", "thread", "invalidate=1", "fadvise_hint=0", "disk_util=0", "replay_no_stall=1")


def fio_version() -> str:
    if not shutil.which("fio"):
        raise StagerError(
            "fio is not on the PATH, and calibration needs it",
            "try `module load fio`, `apt install fio` or `dnf install fio`; without root, "
            "`spack install fio`, or `./configure && make` in a copy of https://github.com/axboe/fio",
        )
    version = subprocess.run(["fio", "--version"], capture_output=True, text=True, errors="replace").stdout.strip()
    if not version.startswith("fio-"):
        raise StagerError(
            f"{shutil.which('fio')} is not the Flexible I/O Tester",
            "the Python package Fiona has a program of the same name; put the other first on the PATH",
        )
    return version


def time_cases(folder: str, pool: Pool, cases: Sequence[Case], seed: int, timeout: float) -> Floats:
    """Seconds per open for each case, as one reader sees it. The cases must agree in their number of readers."""
    # Readers drift apart, and some are then in a neighbouring case. So neighbours must load the tier alike.
    order = sorted(range(len(cases)), key=lambda number: cases[number].run_bytes, reverse=bool(seed % 2))
    ordered, readers = [cases[number] for number in order], range(cases[0].readers)
    with tempfile.TemporaryDirectory(prefix="stager-fio-") as temporary:
        work = Path(temporary)
        (work / "tier").symlink_to(folder)  # an I/O log cannot hold a path with blanks
        command, markers = ["fio", *(f"--{option}" for option in _OPTIONS)], []
        for reader in readers:
            script, places = _script(pool, ordered, reader, random.Random(f"{seed} {reader}"))
            (work / f"{reader}.iolog").write_text(script)
            markers.append(places)
            command += [f"--name={reader}", f"--read_iolog={reader}.iolog", f"--write_lat_log={reader}"]
            command += [f"--bs={max(MARKER_SIZE, *(case.read_size for case in cases))}"]
        _run(command, work, timeout, os.path.dirname(folder))
        opens = np.array([case.opens for case in ordered])
        times = [
            _split(_latencies(work, reader, markers[reader][-1] + 1), markers[reader], opens) for reader in readers
        ]
    seconds = np.empty(len(cases))
    seconds[order] = np.mean(times, axis=0) / opens
    return seconds


def _script(pool: Pool, cases: Sequence[Case], reader: int, rng: random.Random) -> tuple[str, list[int]]:
    """An I/O log with a marker, one small read, around each case; and the markers' places among the reads."""
    lines: list[str] = []
    used, markers, reads = set(), [], 0

    def visit(size: int, turn: int, extents: list[tuple[int, int]]) -> int:
        names = pool.names[size, reader]
        name = f"tier/{names[turn % len(names)]}"
        used.add(name)
        lines.extend((f"{name} open", *(f"{name} read {start} {length}" for start, length in extents), f"{name} close"))
        return len(extents)

    for case in (*cases, None):
        markers.append(reads)
        reads += visit(MARKER_SIZE, len(markers), [(0, MARKER_SIZE)])
        first = rng.randrange(1000)
        if case:
            reads += sum(visit(case.size, turn, extents) for turn, extents in enumerate(case.extents(), first))
    return "\n".join(("fio version 2 iolog", *(f"{name} add" for name in sorted(used)), *lines, "")), markers


def _run(command: list[str], work: Path, timeout: float, tier: str) -> None:
    nothing = subprocess.DEVNULL
    with contextlib.ExitStack() as stack:
        with signals_held():  # an exception between the fork and Popen's return would leave fio running
            fio = subprocess.Popen(command, cwd=work, stdin=nothing, stdout=nothing, stderr=subprocess.PIPE)
            stack.callback(_stop, fio)
        try:
            errors = fio.communicate(timeout=timeout)[1].decode(errors="replace")
        except subprocess.TimeoutExpired:
            raise TimeoutError from None
    if fio.returncode:
        cause = next(iter(errors.strip().splitlines()), f"exit status {fio.returncode}")
        raise StagerError(f"{tier}: fio failed: {cause}")


def _stop(fio: subprocess.Popen[bytes]) -> None:
    """On NFS or FUSE, a file that fio still has open keeps its folder from being removed."""
    with signals_held(), fio:
        fio.kill()


def _latencies(work: Path, reader: int, expected: int) -> Floats:
    """For each read, when it ended and how long it took, in seconds."""
    logs = [np.loadtxt(log, delimiter=",", usecols=(0, 1), ndmin=2) for log in work.glob(f"{reader}_clat.*log")]
    if (logged := sum(map(len, logs))) != expected:
        raise StagerError(f"fio logged {logged:,} of {expected:,} reads", "calibration needs fio 3 or later")
    return logs[0] * (_TICK, 1e-9)


def _split(log: Floats, markers: list[int], opens: Floats) -> Floats:
    ended, took = log.T
    starts, ends = np.array(markers[:-1]), np.array(markers[1:]) - 1
    by_clock, total = ended[ends] - ended[starts], np.cumsum(took)
    reading = total[ends] - total[starts]
    # fio times reads in nanoseconds, but opens only by its millisecond clock; so use their mean cost.
    per_open = max((by_clock - reading).sum() / opens.sum(), 1e-6)
    seconds: Floats = np.clip(reading + per_open * opens, by_clock - _TICK, by_clock + _TICK)
    # A marker that waits is held up by what the case left in flight: read-ahead, or its other readers.
    held_up = np.maximum(took[markers[1:]] - np.quantile(took[markers], 0.1), 0)
    seconds += held_up
    return seconds
