"""Whole-job time with a new shuffle each epoch: order told, told with a quarter of the room, and not told."""

import argparse
import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from benchmarks.harness import Arena, Method, Result, Target, Trial, parser, race, ratio, report
from benchmarks.workloads import TRAIN, TRAIN_TOLD

Results = dict[str, Result]
ONE_EPOCH = ("--compute-ms", 1.5, "--shuffle", 1)
TWO_EPOCHS = (*ONE_EPOCH, "--epochs", 2)


def note_last_epoch(trial: Trial) -> None:
    trial.notes["last epoch s"] = trial.epoch_seconds[-1]


def local(job: tuple[object, ...]) -> Method:
    def method(trial: Trial) -> None:
        trial.train(trial.arena.local_list, *job)
        note_last_epoch(trial)

    return method


def staged(script: Path, job: tuple[object, ...], *options: object) -> Method:
    def method(trial: Trial) -> None:
        trial.train_staged(trial.arena.shared_list, *job, script=script, options=options)
        note_last_epoch(trial)

    return method


def held_bytes(folder: Path) -> int:
    """What is still there after a walk was all there at once, which a sum taken along the walk would not show."""
    found = [os.path.join(parent, name) for parent, folders, files in os.walk(folder) for name in folders + files]
    blocks = {}
    for path in found:
        with suppress(FileNotFoundError):
            status = os.lstat(path)
            blocks[status.st_ino] = status.st_blocks
    return sum(blocks.values()) * 512


@contextmanager
def watched(folder: Path) -> Iterator[list[int]]:
    """Gives what the folder held, as often as it can be measured."""
    samples: list[int] = []
    done = threading.Event()

    def watch() -> None:
        while not done.wait(0.005):
            samples.append(held_bytes(folder))

    thread = threading.Thread(target=watch)
    thread.start()
    try:
        yield samples
    finally:
        done.set()
        thread.join()


def with_peak(method: Method) -> Method:
    """Watching takes a core, so it has a run of its own."""

    def watched_method(trial: Trial) -> None:
        with watched(trial.arena.scratch) as samples:
            method(trial)
        trial.notes["peak MB"] = max(samples) / 1e6

    return watched_method


def note(results: Results, name: str, key: str, whole: float | None) -> float | None:
    return results[name].notes[key] / whole if name in results and not results[name].stopped and whole else None


def run(arena: Arena, preset: str, methods: dict[str, Method], options: argparse.Namespace, **mount: int) -> Results:
    only = options.only and [name for name in options.only if name in methods]
    chosen = argparse.Namespace(**vars(options) | {"only": only})
    return {} if only == [] else race(arena, preset, methods, chosen, None, (), **mount)


def one_epoch(arena: Arena, manifest: Path, preset: str, options: argparse.Namespace) -> tuple[Results, list[Target]]:
    methods = {
        "local": local(ONE_EPOCH),
        "told": staged(TRAIN_TOLD, ONE_EPOCH, "--manifest", manifest),
        "untold": staged(TRAIN, ONE_EPOCH, "--manifest", manifest),
    }
    results = run(arena, preset, methods, options)
    targets = [
        ratio(results, "told", "local", at_most=1.2),
        Target("told, share of hits", note(results, "told", "hits", len(arena.names)), at_least=0.95),
    ]
    return results, targets + [ratio(results, "untold", "local", at_most=1.5)] * (preset == "pfs")


def two_epochs(arena: Arena, manifest: Path, preset: str, options: argparse.Namespace) -> tuple[Results, list[Target]]:
    budget = arena.total_bytes // 4
    quarter = staged(TRAIN_TOLD, TWO_EPOCHS, "--manifest", manifest, "--budget", budget)
    methods = {
        "local": local(TWO_EPOCHS),
        "quarter": quarter,
        "untold-twice": staged(TRAIN, TWO_EPOCHS, "--manifest", manifest),
        "quarter-watched": with_peak(quarter),
    }
    results = run(arena, preset, methods, options)
    peak = None
    if "quarter-watched" in results:
        peak = max(notes.get("peak MB", 0) for notes in results["quarter-watched"].notes_by_run) * 1e6 / budget
    second = results and note(results, "untold-twice", "last epoch s", results["local"].notes["last epoch s"])
    return results, [
        ratio(results, "quarter", "local", at_most=1.3),
        Target("quarter, most held on the disk / budget", peak, at_most=1),
        Target("untold, second epoch / local", second or None, at_most=1.05),
    ]


def forgetful(arena: Arena, manifest: Path, preset: str, options: argparse.Namespace) -> tuple[Results, list[Target]]:
    """The client forgets a file's attributes long before the next epoch, as it does with a large data set."""
    job = (*ONE_EPOCH, "--epochs", 3)
    methods = {"local": local(job), "told-thrice": staged(TRAIN_TOLD, job, "--manifest", manifest)}
    results = run(arena, preset, methods, options, attr_ms=500)
    return results, [ratio(results, "told-thrice", "local", at_most=1.15)]


def main(argv: list[str]) -> int:
    options = parser(__doc__).parse_args(argv)
    arena = Arena("imagenet", options.files, options.keep_data)
    manifest = arena.plan()
    races = [("one epoch", one_epoch, preset) for preset in options.presets]
    races += [("two epochs", two_epochs, "pfs")] * ("pfs" in options.presets)
    races += [("three epochs, attributes held for 0.5 s", forgetful, preset) for preset in options.presets]
    met = True
    for length, measure, preset in races:
        results, targets = measure(arena, manifest, preset, options)
        if results:
            title = f"Whole job, shuffled, {length}: {arena.description} on {preset} (emulated)"
            met &= report(title, results, targets, options.json)
    return 0 if met else 1
