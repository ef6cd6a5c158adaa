"""Time to load a batch against the number of workers, for shared storage, local data and stager, as a plot.

The stand-in GPU takes 12 ms a batch however many workers feed it. What an epoch takes beyond that is loading.
"""

import math
from collections.abc import Mapping
from functools import partial
from pathlib import Path

from benchmarks.harness import Arena, Result, Trial, parser, race, report
from benchmarks.workloads import TRAIN_TOLD
from benchmarks.workloads.train import BATCH

WORKERS = (1, 2, 4, 8, 16)
GPU_MS_PER_FILE = 0.375
NOTE = "ms a batch"
LINES = {
    "shared": ("shared storage", "#d55e00", "s-"),
    "stager": ("stager, first epoch, order told", "#0072b2", "o-"),
    "local": ("local data", "#555555", "^--"),
}


def train(trial: Trial, method: str, workers: int, manifest: Path) -> None:
    arena = trial.arena
    job = ("--shuffle", 1, "--workers", workers, "--compute-ms", GPU_MS_PER_FILE * workers)
    if method == "stager":
        trial.train_staged(arena.shared_list, *job, script=TRAIN_TOLD, options=["--manifest", manifest])
    else:
        trial.train(arena.local_list if method == "local" else arena.shared_list, *job)
    loading_ms = trial.epoch_seconds[0] * 1000 - GPU_MS_PER_FILE * len(arena.names)
    trial.notes[NOTE] = loading_ms / math.ceil(len(arena.names) / BATCH)


def draw(results: Mapping[int, Mapping[str, Result]], title: str, path: Path) -> None:
    from matplotlib.figure import Figure
    from matplotlib.ticker import LogLocator, NullFormatter

    figure = Figure(figsize=(7, 4.2), layout="constrained")
    axes = figure.subplots()
    for method, (label, colour, style) in LINES.items():
        points = {workers: row[method].notes.get(NOTE) for workers, row in results.items() if method in row}
        if points:
            axes.plot(list(points), list(points.values()), style, color=colour, label=label)
    axes.set(xscale="log", yscale="log", xlabel="workers", ylabel=f"time to load a batch of {BATCH} files (ms)")
    axes.set_title(title, fontsize="medium")
    axes.set_xticks(WORKERS, map(str, WORKERS))
    axes.set_xticks([], minor=True)
    axes.yaxis.set(major_locator=LogLocator(subs=(1, 2, 5)), minor_formatter=NullFormatter())
    axes.yaxis.set_major_formatter("{x:g}")
    axes.grid(alpha=0.3)
    axes.legend()
    figure.savefig(path, dpi=110)


def main(argv: list[str]) -> int:
    arguments = parser(__doc__, files=3000, presets="pfs", repeats=1)
    arguments.add_argument(
        "--plot", type=Path, default="build/workers.png", metavar="FILE", help="default: %(default)s"
    )
    options = arguments.parse_args(argv)
    arena = Arena("imagenet", options.files, options.keep_data)
    manifest, preset = arena.plan(), options.presets[0]
    results = {}
    for workers in WORKERS:
        methods = {name: partial(train, method=name, workers=workers, manifest=manifest) for name in reversed(LINES)}
        results[workers] = race(arena, preset, methods, options)
    title = f"{arena.description} on {preset} (emulated)"
    rows = {f"{name}, {workers}": result for workers, row in results.items() for name, result in row.items()}
    report(f"Loading against workers: {title}", rows, [], options.json)
    options.plot.parent.mkdir(parents=True, exist_ok=True)
    draw(results, title, options.plot)
    print(f"drew {options.plot}")
    return 0
