"""Copying alone: `stager stage` against the tools that also copy file by file."""

from benchmarks import peers
from benchmarks.harness import STAGER, Arena, BenchmarkError, Trial, parser, race, ratio, report


def verify_copies(trial: Trial) -> None:
    """Every file must lie somewhere in scratch, with the right bytes."""
    arena = trial.arena
    copies = {f"{path.parent.name}/{path.name}": path for path in arena.scratch.rglob("*.bin")}
    for name in arena.names:
        if name not in copies or copies[name].read_bytes() != (arena.local / name).read_bytes():
            raise BenchmarkError(f"the copy of {name} is missing or wrong")


def main(argv: list[str]) -> int:
    options = parser(__doc__).parse_args(argv)
    arena = Arena("imagenet", options.files, options.keep_data)
    manifest = arena.plan()

    def stage(trial: Trial) -> None:
        trial.run(STAGER, "stage", manifest, "--dest", arena.scratch)

    rivals = peers.per_file()
    met = True
    for preset in options.presets:
        results = race(arena, preset, {**rivals, "stager": stage}, options, verify_copies)
        fastest = min((result.seconds, name) for name, result in results.items() if name in rivals)[1]
        targets = [ratio(results, "stager", fastest, at_most=1)]
        met &= report(f"Copying alone: {arena.description} on {preset} (emulated)", results, targets, options.json)
    return 0 if met else 1
