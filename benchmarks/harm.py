"""Where staging cannot help, against no staging: one pass over a single disk, and a job that fills the cores.

The disk serves about 75 files a second, so its job reads a tenth of the files.
"""

import os
from pathlib import Path

from benchmarks.harness import Arena, Method, parser, race, ratio, report
from benchmarks.workloads import TRAIN, TRAIN_BUSY, TRAIN_TOLD

JOB = ("--compute-ms", 1.5)
SHUFFLED = (*JOB, "--shuffle", 1)


def unstaged(script: Path, *job: object) -> Method:
    return lambda trial: trial.train(trial.arena.shared_list, *job, script=script)


def staged(manifest: Path, script: Path, *job: object) -> Method:
    return lambda trial: trial.train_staged(
        trial.arena.shared_list, *job, script=script, options=["--manifest", manifest]
    )


def single_disk(arena: Arena) -> dict[str, Method]:
    manifest = arena.plan()
    return {
        "unstaged": unstaged(TRAIN, *SHUFFLED),
        "untold": staged(manifest, TRAIN, *SHUFFLED),
        "told": staged(manifest, TRAIN_TOLD, *SHUFFLED),
    }


def full_cores(arena: Arena) -> dict[str, Method]:
    job = (*SHUFFLED, "--workers", 8 * len(os.sched_getaffinity(0)))
    return {"unstaged": unstaged(TRAIN_BUSY, *job), "untold": staged(arena.plan(), TRAIN_BUSY, *job)}


def main(argv: list[str]) -> int:
    options = parser(__doc__, presets="hdd,pfs").parse_args(argv)
    met = True
    for preset in options.presets:
        on_disk = preset == "hdd"
        arena = Arena("imagenet", max(options.files // 10, 1) if on_disk else options.files, options.keep_data)
        methods = single_disk(arena) if on_disk else full_cores(arena)
        results = race(arena, preset, methods, options)
        targets = [ratio(results, name, "unstaged", at_most=1.05) for name in methods if name != "unstaged"]
        case = "One pass over a single disk" if on_disk else "A job that fills the cores"
        met &= report(f"{case}: {arena.description} on {preset} (emulated)", results, targets, options.json)
    return 0 if met else 1
