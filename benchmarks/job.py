"""Whole-job time, copy and clean-up included: stager against local data and what people do today."""

from benchmarks import peers
from benchmarks.harness import Arena, Method, Trial, parser, race, ratio, report
from benchmarks.workloads import TRAIN_SIMPLECACHE

COMPUTE = ("--compute-ms", 1.5)


def local(trial: Trial) -> None:
    trial.train(trial.arena.local_list, *COMPUTE)


def unstaged(trial: Trial) -> None:
    trial.train(trial.arena.shared_list, *COMPUTE)


def staged(*options: object) -> Method:
    return lambda trial: trial.train_staged(trial.arena.shared_list, *COMPUTE, options=options)


def copy_first(copy: peers.Copier) -> Method:
    def method(trial: Trial) -> None:
        copy(trial)
        trial.train(trial.arena.scratch_list, *COMPUTE)
        trial.run("rm", "-r", trial.arena.scratch)

    return method


def simplecache(trial: Trial) -> None:
    trial.train(trial.arena.scratch, trial.arena.shared_list, *COMPUTE, script=TRAIN_SIMPLECACHE)
    trial.run("rm", "-r", trial.arena.scratch)


def main(argv: list[str]) -> int:
    options = parser(__doc__).parse_args(argv)
    arena = Arena("imagenet", options.files, options.keep_data)
    if not options.only or "untar" in options.only:
        arena.archive()
    rivals = {
        "unstaged": unstaged,
        **{name: copy_first(copy) for name, copy in peers.per_file().items()},
        "untar": copy_first(peers.untar),
        "simplecache": simplecache,
    }
    methods = {
        "local": local,
        "stager": staged("--manifest", arena.plan()),
        "stager-profile": staged("--profile", arena.shared_list),
        **rivals,
    }
    met = True
    for preset in options.presets:
        results = race(arena, preset, methods, options)
        targets = [ratio(results, "stager", "local", at_most=1.2)]
        targets += [ratio(results, rival, "stager", at_least=1.25) for rival in rivals]
        met &= report(f"Whole job: {arena.description} on {preset} (emulated)", results, targets, options.json)
    return 0 if met else 1
