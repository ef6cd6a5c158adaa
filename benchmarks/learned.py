"""`--policy learned` against `small-files` under one budget, and its predicted gain against the measured one.

Each job is timed whole: start, planning from a recording, copying and clean-up. The model is a --quick one.
"""

import argparse
import json
import random
import sys
from functools import partial
from pathlib import Path
from typing import NamedTuple

from benchmarks.harness import STAGER, Arena, Target, Trial, parser, race, ratio, report
from benchmarks.harness.trial import execute

JOB = Path(__file__).with_name("learned_job.py")
BUDGET = "300MB"
LARGE_FILES = {"table.bin": 128_000_000, "shard0.bin": 100_000_000, "shard1.bin": 100_000_000}


class Workload(NamedTuple):
    about: str
    image_share: float
    arguments: tuple[object, ...]
    wait: str = "none"
    least_speed_up: float | None = None


WORKLOADS = {
    "images": Workload("small files that all fit", 0.5, ("--epochs", 4)),
    "too-many": Workload("small files of which about half fit", 1, ("--epochs", 2)),
    "mixed": Workload(
        "small files, many small reads of a large one, and two that are streamed once",
        0.25,
        ("--epochs", 3, "--look-ups", 3, "--stream"),
        least_speed_up=1.3,
    ),
    "held-open": Workload(
        "the same with the large file opened once, so both policies get --wait all",
        0.25,
        ("--epochs", 3, "--look-ups", 3, "--stream", "--hold"),
        wait="all",
    ),
}


def prepare(arena: Arena, preset: str) -> Path:
    """Write the large files, and give the model."""
    for name, size in LARGE_FILES.items():
        if not (arena.local / name).exists():
            (arena.local / name).write_bytes(random.Random(name).randbytes(size))
    model = arena.store / f"{preset}.model.json"
    if not model.exists():
        with arena.mounted(preset) as mount:
            execute([STAGER, "calibrate", "--quick", "--shared", mount.path, "--local", arena.work, "-o", model])
    return model


def compare(arena: Arena, preset: str, model: Path, name: str, options: argparse.Namespace) -> bool:
    workload = WORKLOADS[name]
    job = [arena.shared_list, "--images", round(workload.image_share * len(arena.names)), *workload.arguments]
    recording, planning = arena.work / f"{preset}-{name}.recording", ["--budget", BUDGET, "--model", model]
    with arena.mounted(None):  # the profile's own times must not tell the model the answer
        execute([STAGER, "record", "-o", recording, "--", sys.executable, JOB, *job])
        plan = json.loads(execute([STAGER, "plan", recording, "--policy", "learned", *planning, "--json"]))

    def staged(trial: Trial, policy: str) -> None:
        flags = ["--profile", recording, "--policy", policy, "--wait", workload.wait, *planning]
        trial.train_staged(*job, options=flags, script=JOB)

    methods = {
        "unstaged": lambda trial: trial.train(*job, script=JOB),
        **{policy: partial(staged, policy=policy) for policy in ("small-files", "learned")},
    }
    # The unstaged job is slow, and runs once. The two policies are close, and get the repeats.
    results = race(arena, preset, methods, argparse.Namespace(**vars(options) | {"repeats": 1}))
    del methods["unstaged"]
    again = race(arena, preset, methods, argparse.Namespace(**vars(options) | {"repeats": options.repeats - 1}))
    for policy in results.keys() & again.keys():
        results[policy].runs += again[policy].runs
    targets = [ratio(results, "learned", "small-files", at_most=1.03)]
    if workload.least_speed_up:
        targets.append(ratio(results, "small-files", "learned", at_least=workload.least_speed_up))
    if "learned" in results:
        predicted, measured = plan["predicted"]["net_seconds"], results["unstaged"].seconds - results["learned"].seconds
        what = f"predicted {predicted:.2f} s saved / measured {measured:.2f} s"
        targets.append(Target(what, predicted / measured, at_least=0.75, at_most=1.25))
    return report(f"{name}: {workload.about}; budget {BUDGET}, on {preset} (emulated)", results, targets, options.json)


def main(argv: list[str]) -> int:
    arguments = parser(__doc__, files=5000, presets="pfs")
    arguments.add_argument("--workload", action="append", choices=WORKLOADS, help="run only these")
    options = arguments.parse_args(argv)
    arena = Arena("imagenet", options.files, options.keep_data)
    met = True
    for preset in options.presets:
        model = prepare(arena, preset)
        for name in options.workload or WORKLOADS:
            met &= compare(arena, preset, model, name, options)
    return 0 if met else 1
