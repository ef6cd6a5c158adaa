"""Whole-job time with a warm node cache, clean-up included, against local data."""

import shutil
import tempfile
import time

from benchmarks.harness import Arena, Target, Trial, parser, race, ratio, report
from benchmarks.harness.trial import STAGER
from benchmarks.job import local, staged
from benchmarks.packs import counting_requests


def main(argv: list[str]) -> int:
    options = parser(__doc__).parse_args(argv)
    arena = Arena("imagenet", options.files, options.keep_data)
    manifest, met = arena.plan(), True
    with tempfile.TemporaryDirectory(prefix="stager-bench-", dir="/tmp") as elsewhere:
        caches = {"warm": arena.work / "cache", "warm-other-disk": elsewhere}
        methods = {"local": local}
        methods |= {name: counting_requests(staged("--manifest", manifest, "--cache", caches[name])) for name in caches}
        for name in set(caches) & set(options.only or caches):
            with arena.mounted(None):
                fill = ["--manifest", manifest, "--cache", caches[name], "--dest", arena.scratch, "--wait", "all"]
                Trial(arena, time.perf_counter() + options.limit).run(STAGER, "run", *fill, "--", "true")
            shutil.rmtree(arena.scratch)
        for preset in options.presets:
            results = race(arena, preset, methods, options)
            opens = results["warm"].notes["source opens"] if "warm" in results else None
            targets = [ratio(results, "warm", "local", at_most=1.1), Target("source opens", opens, at_most=0)]
            met &= report(f"Warm cache: {arena.description} on {preset} (emulated)", results, targets, options.json)
    return 0 if met else 1
