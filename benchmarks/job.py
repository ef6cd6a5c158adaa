"""Whole-job time: stager, with its clean-up, against local data and what people do today, without theirs."""

import json
import shutil
import sys
import time
from collections.abc import Mapping
from pathlib import Path

from benchmarks import peers
from benchmarks.harness import Arena, Method, Result, Trial, parser, race, ratio, report
from benchmarks.harness.options import add_peers_environment
from benchmarks.harness.trial import execute
from benchmarks.workloads import TRAIN_LITDATA, TRAIN_SIMPLECACHE

COMPUTE = ("--compute-ms", 1.5)
AGAINST_LOCAL = {"stager": 1.08, "stager-profile": 1.10, "stager-never": 1.06}
FORCED_AGAINST_UNSTAGED = {"pfs": 0.5, "busy-pfs": 0.4}
LABELS = {
    "local": "data already local",
    "stager": "stager",
    "untar": "untar a ready archive first",
    "xargs": "xargs -P64 cp first",
    "rclone": "rclone first",
    "rclone-cache": "rclone's cache",
    "litdata": "LitData, already converted",
    "cp": "cp -r first",
    "simplecache": "fsspec simplecache",
    "unstaged": "no staging",
}


def local(trial: Trial) -> None:
    trial.train(trial.arena.local_list, *COMPUTE)


def unstaged(trial: Trial) -> None:
    trial.train(trial.arena.shared_list, *COMPUTE)


def staged(*options: object) -> Method:
    return lambda trial: trial.train_staged(trial.arena.shared_list, *COMPUTE, options=options)


def staged_on_unlisted_mount(*options: object) -> Method:
    """Each check must then ask the source, as on NFS."""

    def method(trial: Trial) -> None:
        trial.coherent = False
        staged(*options)(trial)

    return method


def copy_first(copy: peers.Copier) -> Method:
    def method(trial: Trial) -> None:
        copy(trial)
        trial.train(trial.arena.scratch_list, *COMPUTE)

    return method


def simplecache(trial: Trial) -> None:
    trial.train(trial.arena.scratch, trial.arena.shared_list, *COMPUTE, script=TRAIN_SIMPLECACHE)


def rclone_cache(trial: Trial) -> None:
    with peers.rclone_mount(trial) as file_list:
        trial.train(file_list, *COMPUTE)


def litdata(arena: Arena, python: Path) -> Method:
    """Its conversion, from local data, and its imports are given apart, and are not on the clock."""
    started = time.perf_counter()
    shutil.rmtree(arena.store / "chunks", ignore_errors=True)
    execute([python, TRAIN_LITDATA, "convert", arena.local_list, arena.store / "chunks"])
    conversion = time.perf_counter() - started

    def method(trial: Trial) -> float:
        started = time.perf_counter()
        output = trial.run(python, TRAIN_LITDATA, "train", arena.mountpoint / "chunks", arena.scratch, COMPUTE[1])
        answer = json.loads(output.splitlines()[-1])
        trial.checksum, (seconds,) = answer["checksum"], answer["epoch_seconds"]
        trial.notes |= {"conversion s": conversion, "imports s": time.perf_counter() - started - seconds}
        return float(seconds)

    return method


def draw(results: Mapping[str, Result], title: str, path: Path) -> None:
    from matplotlib.figure import Figure

    seconds = {name: results[name].seconds for name in LABELS if name in results}
    names = sorted(seconds, key=seconds.__getitem__, reverse=True)
    figure = Figure(figsize=(7, 3), layout="constrained")
    axes = figure.subplots()
    colours = ["#0072b2" if name == "stager" else "#aaaaaa" for name in names]
    bars = axes.barh([LABELS[name] for name in names], [seconds[name] for name in names], color=colours)
    axes.bar_label(bars, [f"{'over ' * results[name].stopped}{seconds[name]:.1f} s" for name in names], padding=3)
    axes.set_title(title, fontsize="medium")
    axes.set_xticks([])
    axes.margins(x=0.12)
    axes.spines[["top", "right", "bottom"]].set_visible(False)
    figure.savefig(path, dpi=110)


def main(argv: list[str]) -> int:
    arguments = parser(__doc__)
    arguments.add_argument("--plot", type=Path, metavar="FILE", help="draw the first preset's times there")
    add_peers_environment(arguments)
    options = arguments.parse_args(argv)
    arena = Arena("imagenet", options.files, options.keep_data)
    if not options.only or "untar" in options.only:
        arena.archive()
    rivals = {
        "unstaged": unstaged,
        **{name: copy_first(copy) for name, copy in peers.per_file().items()},
        "untar": copy_first(peers.untar),
        "simplecache": simplecache,
    }
    if "rclone" in rivals:
        rivals["rclone-cache"] = rclone_cache
    if not (options.peers / "bin/litdata").exists():
        print(f"{options.peers} holds no LitData, so it is left out", file=sys.stderr)
    elif not options.only or "litdata" in options.only:
        rivals["litdata"] = litdata(arena, options.peers / "bin/python")
    methods = {
        "local": local,
        "stager": staged("--manifest", arena.plan()),
        "stager-forced": staged_on_unlisted_mount("--manifest", arena.plan()),
        "stager-never": staged("--manifest", arena.plan(), "--check", "never"),
        "stager-profile": staged("--profile", arena.shared_list),
        **rivals,
    }
    met = True
    for preset in options.presets:
        results = race(arena, preset, methods, options)
        targets = [ratio(results, name, "local", at_most=most) for name, most in AGAINST_LOCAL.items()]
        targets.append(ratio(results, "stager-forced", "unstaged", at_most=FORCED_AGAINST_UNSTAGED.get(preset, 1)))
        targets += [ratio(results, rival, "stager", at_least=1) for rival in rivals]
        title = f"Whole job: {arena.description} on {preset} (emulated)"
        met &= report(title, results, targets, options.json)
        if options.plot and preset == options.presets[0]:
            draw(results, title, options.plot)
    return 0 if met else 1
