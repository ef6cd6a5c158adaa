"""How much the Slurm plugin delays a job's start, on a private two-node cluster. Needs root."""

import argparse
import os
import sys
import tempfile
import time
from contextlib import ExitStack
from pathlib import Path

from benchmarks.harness import BenchmarkError, Result, Target, parser, report
from benchmarks.harness.trial import execute
from benchmarks.workloads import MAKE_DATASET
from stager.slurm.trust import closed_to_users
from tests.slurm import cluster as clusters

# Prints the time before srun and in the last task to start. srun allocates at once; sbatch waits for a scheduler tick.
CLOCKED = 'date +%s.%N; srun --nodes=2 "$@" date +%s.%N'


def seconds_to_start(cluster: clusters.Cluster, options: list[str]) -> float:
    result = cluster.user("bash", "-ec", CLOCKED, "-", *options)
    if clusters.warnings(result.stderr):
        raise BenchmarkError(f"the job was not staged:\n{result.stderr}")
    cluster.assert_clean()
    before, *tasks = map(float, result.stdout.split())
    return max(tasks) - before


def measure(folder: Path, options: argparse.Namespace) -> dict[str, Result]:
    names = execute([sys.executable, MAKE_DATASET, "tiny", options.files, folder / "data"]).splitlines()
    (folder / "files.txt").write_text("".join(f"{folder}/data/{name}\n" for name in names))
    with ExitStack() as stack:
        bare = stack.enter_context(clusters.started(folder / "bare", Path(sys.prefix), plugin=False))
        site = stack.enter_context(clusters.started(folder / "site", Path(sys.prefix)))
        methods = {
            "no-plugin": (bare, []),
            "not-asked": (site, []),
            "staged": (site, ["--stage-policy=small-files", f"--stage-profile={folder}/files.txt"]),
        }
        results = {name: Result() for name in methods}
        for method in methods.values():  # the controller is slow in its first seconds
            seconds_to_start(*method)
        for _ in range(options.repeats):
            for name, method in methods.items():
                time.sleep(0.1)
                results[name].runs.append(seconds_to_start(*method))
                results[name].notes_by_run.append({})
    return results


def main(argv: list[str]) -> int:
    options = parser(__doc__, repeats=15).parse_args(argv)
    if not clusters.available() or closed_to_users(sys.executable) or closed_to_users(__file__):
        print(f"plugin: not measured; it needs {clusters.REQUIREMENTS}, and a checkout that all can read")
        return 0
    os.umask(0o022)
    with tempfile.TemporaryDirectory(prefix="stager-bench-", dir="/tmp") as folder:
        os.chmod(folder, 0o755)
        results = measure(Path(folder), options)

    def delay(name: str) -> float:
        return results[name].seconds - results["no-plugin"].seconds

    targets = [
        Target("delay of a staged job, seconds", delay("staged"), at_most=0.5),
        Target("delay of another job, seconds", delay("not-asked"), at_most=0.02),
    ]
    title = f"From calling srun until both nodes run the command, staging {options.files:,} files"
    return 0 if report(title, results, targets, options.json) else 1
