"""What recording costs the benchmark's job on local data, with stager's own start and end."""

import shutil

from benchmarks.harness import STAGER, Arena, BenchmarkError, Method, Trial, parser, race, ratio, report
from benchmarks.job import COMPUTE, local
from stager.recording import read_recording


def recorded(*options: str) -> Method:
    def method(trial: Trial) -> None:
        under = [STAGER, "record", "-o", trial.arena.scratch, *options, "--"]
        trial.train(trial.arena.local_list, *COMPUTE, under=under)
        trial.notes["recording, MB"] = sum(path.stat().st_size for path in trial.arena.scratch.iterdir()) / 1e6

    return method


def learning(trial: Trial) -> None:
    """A first run, whose end also waits for the history to be written."""
    trial.train_staged(trial.arena.local_list, *COMPUTE, options=["--name", "benchmark"])
    shutil.rmtree(trial.arena.work / "state")


def verify(trial: Trial) -> None:
    if "recording, MB" not in trial.notes:
        return
    if read_recording(trial.arena.scratch).files["bytes_read"].sum() < trial.arena.total_bytes:
        raise BenchmarkError("the recording lacks some of the job's reads")


def main(argv: list[str]) -> int:
    options = parser(__doc__, presets="pfs").parse_args(argv)
    arena = Arena("imagenet", options.files, options.keep_data)
    methods = {"local": local, "record": recorded(), "record-calls": recorded("--calls"), "first-run": learning}
    results = race(arena, options.presets[0], methods, options, verify)
    targets = [ratio(results, name, "local", at_most=1.02) for name in ("record", "first-run")]
    return 0 if report(f"Recording: {arena.description} on tmpfs", results, targets, options.json) else 1
