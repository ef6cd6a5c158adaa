"""Whole-job time from a pack, against local data and untarring first, and what the source is asked."""

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from benchmarks import peers
from benchmarks.harness import Arena, Method, Target, Trial, parser, race, ratio, report
from benchmarks.harness.trial import STAGER, execute
from benchmarks.job import copy_first, local, staged
from benchmarks.slowfs import Mount


@contextmanager
def packed(arena: Arena) -> Iterator[Path]:
    """A ready pack on the shared storage."""
    manifest = arena.plan()
    with tempfile.TemporaryDirectory(prefix="pack-", dir=arena.store) as folder:
        with arena.mounted(None):
            execute([STAGER, "pack", manifest, "-o", folder])
        yield arena.mountpoint / Path(folder).name


def counting_requests(method: Method) -> Method:
    def counted(trial: Trial) -> None:
        method(trial)
        served = Mount(trial.arena.mountpoint, trial.arena.store).counters()
        trial.notes |= {"stats": served["stats"], "reads": served["reads"], "MB": round(served["read_bytes"] / 10**6)}

    return counted


def main(argv: list[str]) -> int:
    options = parser(__doc__).parse_args(argv)
    arena = Arena("imagenet", options.files, options.keep_data)
    if not options.only or "untar" in options.only:
        arena.archive()
    met = True
    with packed(arena) as pack:
        methods = {
            "local": local,
            "pack": counting_requests(staged("--manifest", pack)),
            "pack-unchecked": counting_requests(staged("--manifest", pack, "--check", "never")),
            "manifest": counting_requests(staged("--manifest", arena.plan())),
            "untar": copy_first(peers.untar),
        }
        for preset in options.presets:
            results = race(arena, preset, methods, options)
            share = results["pack"].notes["source opens"] / options.files if "pack" in results else None
            targets = [
                ratio(results, "pack", "local", at_most=1.15),
                ratio(results, "untar", "pack", at_least=1),
                Target("source opens / files", share, at_most=0.01),
            ]
            met &= report(f"From a pack: {arena.description} on {preset} (emulated)", results, targets, options.json)
    return 0 if met else 1
