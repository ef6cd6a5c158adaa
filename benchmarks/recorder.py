"""What recording costs the training job, on local data."""

import tempfile
import time
from functools import partial

from benchmarks.harness import Arena, BenchmarkError, Trial, parser, race, ratio, report
from stager.installation import bundled
from stager.recording import read_recording

COMPUTE = ("--compute-ms", 1.5)


def recorded(trial: Trial, calls: int) -> float:
    folder = tempfile.mkdtemp(dir=trial.arena.scratch)
    preload = f"LD_PRELOAD={bundled('libstager-preload.so')}"
    seconds = _timed(trial, preload, f"STAGER_RECORD={folder}", f"STAGER_RECORD_CALLS={calls}")
    if read_recording(folder).files["bytes_read"].sum() < trial.arena.total_bytes:
        raise BenchmarkError("the recording lacks some of the job's reads")
    return seconds


def _timed(trial: Trial, *variables: str) -> float:
    started = time.perf_counter()
    trial.train(trial.arena.local_list, *COMPUTE, under=["env", *variables])
    return time.perf_counter() - started


def main(argv: list[str]) -> int:
    options = parser(__doc__, presets="pfs", repeats=5).parse_args(argv)
    arena = Arena("imagenet", options.files, options.keep_data)
    methods = {"plain": _timed, "recorded": partial(recorded, calls=0), "with-calls": partial(recorded, calls=1)}
    results = race(arena, options.presets[0], methods, options)
    target = ratio(results, "recorded", "plain", at_most=1.02)
    return 0 if report(f"Recording: {arena.description} on tmpfs", results, [target], options.json) else 1
