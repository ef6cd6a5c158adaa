"""Time methods side by side: one at a time, taking turns, each on a cold mount and empty scratch."""

import argparse
import shutil
import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field

from benchmarks.harness.arena import Arena
from benchmarks.harness.trial import BenchmarkError, Trial

# A method is timed from call to return, unless it returns the seconds that count.
Method = Callable[[Trial], float | None]

RUN_ONCE_ABOVE_SECONDS = 30


@dataclass
class Result:
    runs: list[float] = field(default_factory=list)
    notes_by_run: list[dict[str, float]] = field(default_factory=list)
    stopped: bool = False  # at the time limit, so the time is a lower bound

    @property
    def seconds(self) -> float:
        return statistics.median(self.runs)

    @property
    def notes(self) -> dict[str, float]:
        notes = self.notes_by_run
        return {key: statistics.median(run[key] for run in notes if key in run) for key in notes[0]}


def race(
    arena: Arena,
    preset: str,
    methods: Mapping[str, Method],
    options: argparse.Namespace,
    verify: Callable[[Trial], None] | None = None,
    once: Collection[str] = (),
    **mount_options: int,
) -> dict[str, Result]:
    """The first method is the baseline: it always runs, and the others must give its checksum.

    `verify` looks at each finished trial, off the clock. The methods in `once` are not repeated.
    """
    baseline = next(iter(methods))
    if unknown := set(options.only or []) - set(methods):
        raise BenchmarkError(f"no method is named {', '.join(sorted(unknown))}; there are {', '.join(methods)}")
    results = {name: Result() for name in methods if name == baseline or name in (options.only or methods)}
    checksums = {}
    for _ in range(options.repeats):
        for name, result in results.items():
            if result.stopped or (result.runs and (name in once or result.runs[0] > RUN_ONCE_ABOVE_SECONDS)):
                continue
            trial = _run_once(arena, preset, methods[name], options.limit, result, verify, mount_options)
            if result.stopped and name == baseline:
                raise BenchmarkError(f"{name} did not end within {options.limit} s; raise --limit")
            checksums[name] = trial.checksum
            if not result.stopped and trial.checksum != checksums[baseline]:
                raise BenchmarkError(f"{name} gave the checksum {trial.checksum}, {baseline} {checksums[baseline]}")
            print(f"{preset}, {name}: {'over ' * result.stopped}{result.runs[-1]:.3f} s", file=sys.stderr)
    return results


def _run_once(
    arena: Arena,
    preset: str,
    method: Method,
    limit: float,
    result: Result,
    verify: Callable[[Trial], None] | None,
    mount_options: Mapping[str, int],
) -> Trial:
    arena.scratch.mkdir()
    with arena.mounted(preset, **mount_options) as mount:
        started = time.perf_counter()
        trial = Trial(arena, deadline=started + limit)
        try:
            seconds = method(trial)
        except subprocess.TimeoutExpired:
            seconds, result.stopped = limit, True
        result.runs.append(time.perf_counter() - started if seconds is None else seconds)
        result.notes_by_run.append({"source opens": mount.counters()["opens"], **trial.notes})
    if verify and not result.stopped:
        verify(trial)
    if arena.scratch.exists():
        shutil.rmtree(arena.scratch)
    return trial
