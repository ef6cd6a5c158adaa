"""Measuring writes on both tiers, by one process and by several."""

import contextlib
import itertools
import json
import os
import select
import subprocess
import sys
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any, NamedTuple

from stager.calibration import writer
from stager.calibration.bench import Bench
from stager.calibration.interrupts import signals_held
from stager.calibration.pool import empty
from stager.calibration.write_cases import WriteCase, draw_write_cases
from stager.util.errors import StagerError

FEWEST_CASES = 20
_MOST_CASES = 600
_LONGEST_SHARE = 1 / 400  # of the time, for one run of a case
_HEAD_START = 5e-4  # for each writer, to read its job before all start
_PROBE = 8


class _Speeds(NamedTuple):
    """Seconds for each, well enough to choose cases that fit in the time."""

    open: float
    write: float
    byte: float
    sync: float


class Writers:
    """Processes that write test files side by side."""

    def __init__(self, processes: list[subprocess.Popen[bytes]], deadline: float) -> None:
        self._processes, self._deadline = processes, deadline

    def seconds(self, folder: str, case: WriteCase) -> float:
        """From the first open to the last close, for each open of one writer. Raises TimeoutError at the deadline."""
        top, processes = f"{folder}/writes", self._processes[: case.writers]
        unused = os.urandom(4).hex()  # a node remembers a name that it has removed
        jobs, made = [], set()
        for number in range(case.writers):
            paths = [f"{top}/{name}-{unused}" for name in case.names(number) for _ in range(case.opens)]
            made.update(paths)
            jobs.append({"paths": paths, "extents": case.extents(number) * case.files, "syncs": case.sync_every})
        try:
            for name in set(map(case.folder, range(case.writers))):
                os.makedirs(f"{top}/{name}", exist_ok=True)
            start = time.monotonic() + _HEAD_START * case.writers
            for process, job in zip(processes, jobs, strict=True):
                assert process.stdin
                process.stdin.write(json.dumps(job | {"start": start}).encode() + b"\n")
                process.stdin.flush()
            starts, ends = zip(*map(self._answer, processes), strict=True)
            with ThreadPoolExecutor(case.writers) as executor:
                list(executor.map(os.unlink, made))
        except TimeoutError:
            raise
        except OSError as error:
            cause = error.strerror or error
            raise StagerError(f"{os.path.dirname(folder)}: cannot write the test files: {cause}") from None
        return float(max(ends) - min(starts)) / case.files / case.opens

    def _answer(self, process: subprocess.Popen[bytes]) -> Any:
        assert process.stdout
        if not select.select([process.stdout], [], [], max(self._deadline - time.monotonic(), 0))[0]:
            raise TimeoutError
        answer = json.loads(process.stdout.readline() or '"a writer was killed"')
        if isinstance(answer, str):
            raise OSError(answer)
        return answer


@contextlib.contextmanager
def start_writers(count: int, deadline: float) -> Iterator[Writers]:
    def stop(process: subprocess.Popen[bytes]) -> None:
        with signals_held(), contextlib.suppress(BrokenPipeError), process:
            process.kill()

    command, pipe, processes = [sys.executable, "-I", "-S", writer.__file__], subprocess.PIPE, []
    with contextlib.ExitStack() as stack:
        for _ in range(count):
            with signals_held():  # an exception between the fork and Popen's return would leave it running
                processes.append(subprocess.Popen(command, stdin=pipe, stdout=pipe, stderr=subprocess.DEVNULL))
                stack.callback(stop, processes[-1])
        yield Writers(processes, deadline)


def measure_writes(bench: Bench, seconds: float) -> list[dict[str, Any]]:
    """The `write_cases` of a model file's measurements: as many as the time allows, or none if too few."""
    limits, cases = bench.limits, list[dict[str, Any]]()
    levels = sorted({min(level, limits.readers) for level in (1, 2, 4, 16, 64)})
    bench.show(f"writing, with up to {levels[-1]} at once")
    with start_writers(levels[-1], time.monotonic() + seconds) as writers, contextlib.suppress(TimeoutError):
        speeds = [_probe(writers, folder, levels[-1]) for folder in bench.folders.values()]
        guess, longest = (
            partial(_guess, speeds),
            max(seconds * _LONGEST_SHARE, 0.1, 16 * max(each.open for each in speeds)),
        )
        sources = {level: draw_write_cases(level, guess, longest, limits.space, seed=level) for level in levels}
        # One writer is the commonest job, and the cheapest case.
        drawn = itertools.chain.from_iterable(itertools.zip_longest(*map(sources.__getitem__, [1, *levels])))
        for case in itertools.islice(filter(None, drawn), _MOST_CASES):
            times: dict[str, list[float]] = {tier: [] for tier in bench.folders}
            for tier, folder in [*bench.folders.items()] * limits.repeats:  # in turn, so that a busy moment hits both
                times[tier].append(float(f"{writers.seconds(folder, case):.4g}"))
            cases.append({**case.counters(), "order": case.order, **times})
    for folder in bench.folders.values():  # what the deadline cut short
        empty(f"{folder}/writes", levels[-1])
    if len(cases) < FEWEST_CASES:
        bench.warnings.append("there was too little time to measure writes, so the model knows reads only")
        return []
    return cases


def _probe(writers: Writers, folder: str, count: int) -> _Speeds:
    writers.seconds(folder, WriteCase(1, 1, writers=count))  # until all have started
    cases = WriteCase(1, 1), WriteCase(1, 1 + _PROBE), WriteCase(2 << 20, 1), WriteCase(1, 1, sync_every=1)
    opened, written, large, synced = (min(writers.seconds(folder, case) for _ in range(2)) for case in cases)
    return _Speeds(opened, max(written - opened, 0) / _PROBE, large / (2 << 20), max(synced - opened, 0))


def _guess(speeds: list[_Speeds], case: WriteCase) -> float:
    """Seconds for one file of each writer, on the slower tier."""
    queue = case.writers if case.shared == "folder" else 1
    return case.opens * max(
        each.open * (1 + queue) / 2
        + ((case.writes + case.headers) * each.write + case.syncs * each.sync) * case.sharers
        + case.bytes_per_open * case.writers * each.byte
        for each in speeds
    )
