"""Time in a job's saves, and whole-job time: staged outputs against a local folder, direct writes and rsync."""

import shutil
from contextlib import AbstractContextManager
from pathlib import Path

from benchmarks import slowfs
from benchmarks.harness import STAGER, Arena, BenchmarkError, Method, Trial, parser, race, report
from benchmarks.harness.report import Target

SAVE = Path(__file__).with_name("workloads") / "save.py"
SHAPES = {"one file of 300 MB": (1, 300), "2,000 files of 20 kB": (2000, 40)}
IN_SAVES = "ms in saves"


class Destination(Arena):
    def mounted(self, preset: str | None, **options: int) -> AbstractContextManager[slowfs.Mount]:
        shutil.rmtree(self.store / "out", ignore_errors=True)  # the run before may have been stopped halfway
        return super().mounted(preset, **options)


def methods(shape: tuple[int, int]) -> dict[str, Method]:
    def save(trial: Trial, folder: object, *under: object) -> None:
        trial.train(folder, *shape, script=SAVE, under=under)
        trial.notes[IN_SAVES] = round(1000 * sum(trial.epoch_seconds))

    def staged(trial: Trial) -> None:
        options = ["--outputs", trial.arena.mountpoint / "out", "--dest", trial.arena.scratch]
        save(trial, "$STAGER_OUTPUTS", STAGER, "run", *options, "--")

    def rsync(trial: Trial) -> None:
        save(trial, trial.arena.scratch)
        trial.run("rsync", "-a", f"{trial.arena.scratch}/", trial.arena.mountpoint / "out")

    return {
        "local": lambda trial: save(trial, trial.arena.scratch),
        "stager": staged,
        "direct": lambda trial: save(trial, trial.arena.mountpoint / "out"),
        "rsync": rsync,
    }


def require_arrival(trial: Trial) -> None:
    folder = trial.arena.store / "out"
    sizes = [path.stat().st_size for path in (folder if folder.exists() else trial.arena.scratch).glob("step-*/*")]
    if sum(sizes) != 2 * (trial.checksum or 0):
        raise BenchmarkError(f"{len(sizes)} files of {sum(sizes)} bytes arrived, which is not the last two checkpoints")


def main(argv: list[str]) -> int:
    arguments = parser(__doc__, repeats=3)
    arguments.set_defaults(limit=90)
    options = arguments.parse_args(argv)
    arena, met = Destination("imagenet", 1, options.keep_data), True
    for preset in options.presets:
        for title, shape in SHAPES.items():
            results = race(arena, preset, methods(shape), options, require_arrival)
            saves = {name: result.notes.get(IN_SAVES) for name, result in results.items()}
            share = saves["stager"] / saves["local"] if saves.get("stager") else None
            targets = [Target("time in saves, stager / local", share, at_most=1.1)] if share else []
            met &= report(f"Three saves of {title} on {preset} (emulated)", results, targets, options.json)
    return 0 if met else 1
