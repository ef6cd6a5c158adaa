"""Time in a job's saves, and whole-job time: staged outputs against a local folder, direct writes and rsync."""

import shutil
from collections.abc import Callable
from pathlib import Path

from benchmarks.harness import Arena, BenchmarkError, Method, Trial, parser, race, report
from benchmarks.harness.report import Target
from benchmarks.harness.trial import STAGER

SAVE = Path(__file__).with_name("workloads") / "save.py"
SHAPES = {"one file of 300 MB": (1, 300), "2,000 files of 20 kB": (2000, 40)}


def method(shape: tuple[int, int], save: Callable[[Trial, Path], None], delivers: bool = True) -> Method:
    def run(trial: Trial) -> None:
        save(trial, trial.arena.mountpoint / "out")
        trial.notes["in saves s"] = sum(trial.epoch_seconds)
        arrived = len(list((trial.arena.store / "out").glob("step-*/*")))
        if arrived != 2 * shape[0] * delivers:
            raise BenchmarkError(f"{arrived} files arrived")
        for folder in (trial.arena.store / "out", trial.arena.scratch):
            shutil.rmtree(folder, ignore_errors=True)

    return run


def methods(shape: tuple[int, int]) -> dict[str, Method]:
    def local(trial: Trial, _: Path) -> None:
        trial.train(trial.arena.scratch, *shape, script=SAVE)

    def staged(trial: Trial, destination: Path) -> None:
        stager = [STAGER, "run", "--outputs", destination, "--dest", trial.arena.scratch, "--"]
        trial.train("$STAGER_OUTPUTS", *shape, script=SAVE, under=stager)

    def direct(trial: Trial, destination: Path) -> None:
        trial.train(destination, *shape, script=SAVE)

    def rsync(trial: Trial, destination: Path) -> None:
        local(trial, destination)
        trial.run("rsync", "-a", f"{trial.arena.scratch}/", destination)

    named = {"stager": staged, "direct": direct, "rsync": rsync}
    return {"local": method(shape, local, delivers=False)} | {name: method(shape, save) for name, save in named.items()}


def main(argv: list[str]) -> int:
    options = parser(__doc__).parse_args(argv)
    arena, met = Arena("imagenet", 1, options.keep_data), True
    for preset in options.presets:
        for title, shape in SHAPES.items():
            results = race(arena, preset, methods(shape), options)
            saves = {name: result.notes.get("in saves s") for name, result in results.items()}
            share = saves["stager"] / saves["local"] if saves.get("stager") else None
            targets = [Target("time in saves, stager / local", share, at_most=1.1)] if share else []
            met &= report(f"Three saves of {title} on {preset} (emulated)", results, targets, options.json)
    return 0 if met else 1
