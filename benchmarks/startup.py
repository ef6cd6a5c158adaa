"""The time from starting `stager run` until its command runs."""

import time
from pathlib import Path

from benchmarks.harness import STAGER, Arena, Method, Target, Trial, parser, race, report

DARSHAN_LOGS = Path(__file__).parents[1] / "tests/data/darshan"


def start_under(*wrapper: object) -> Method:
    def method(trial: Trial) -> float:
        started = time.time()
        return float(trial.run(*wrapper, "date", "+%s.%N")) - started

    return method


def main(argv: list[str]) -> int:
    options = parser(__doc__, presets="pfs", repeats=9).parse_args(argv)
    arena = Arena("imagenet", options.files, options.keep_data)
    largest_log = max(DARSHAN_LOGS.rglob("*.darshan"), key=lambda log: log.stat().st_size)
    plans = {
        "manifest": ("--manifest", arena.plan()),
        "profile-list": ("--profile", arena.shared_list),
        "profile-darshan": ("--profile", largest_log),
    }
    staged = {name: start_under(STAGER, "run", *plan, "--dest", arena.scratch, "--") for name, plan in plans.items()}
    met = True
    for preset in options.presets:
        results = race(arena, preset, {"bare": start_under(), **staged}, options)
        targets = [Target(f"{name}, seconds", results[name].seconds, at_most=0.05) for name in plans if name in results]
        log = largest_log.relative_to(DARSHAN_LOGS)
        title = f"Until the command starts: {arena.description} on {preset} (emulated), or the log {log}"
        met &= report(title, results, targets, options.json)
    return 0 if met else 1
