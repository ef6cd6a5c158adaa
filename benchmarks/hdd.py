"""tf-Darshan's experiment: one reader on a hard disk, with the small files staged beforehand.

The preset is fitted to that paper's figures, so this checks stager and not the paper.
"""

from functools import partial

from benchmarks.harness import Arena, Trial, parser, race, ratio, report

ONE_READER = ("--workers", 1, "--compute-ms", 0)


def reading_time(trial: Trial) -> float:
    """As in the paper, the wait for the copies does not count."""
    (seconds,) = trial.epoch_seconds
    trial.notes["MB/s"] = trial.arena.total_bytes / seconds / 1e6
    return seconds


def unstaged(trial: Trial) -> float:
    trial.train(trial.arena.shared_list, *ONE_READER)
    return reading_time(trial)


def staged(trial: Trial, manifest: object) -> float:
    trial.train_staged(trial.arena.shared_list, *ONE_READER, options=["--manifest", manifest, "--wait", "all"])
    return reading_time(trial)


def main(argv: list[str]) -> int:
    options = parser(__doc__, files=500, presets="hdd").parse_args(argv)
    arena = Arena("malware", options.files, options.keep_data)
    methods = {"unstaged": unstaged, "stager": partial(staged, manifest=arena.plan("--policy", "small-files"))}
    met = True
    for preset in options.presets:
        results = race(arena, preset, methods, options)
        gain = ratio(results, "unstaged", "stager", at_least=1.15, at_most=1.25)
        title = f"Reading time after --wait all: {arena.description} on {preset} (emulated and fitted)"
        met &= report(title, results, [gain], options.json)
    return 0 if met else 1
