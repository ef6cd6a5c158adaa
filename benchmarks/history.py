"""The second run of a job that names no profile, under `stager run --name` and under the plugin.

The plugin's part needs root. Its time runs from the script's first line until the job has left the queue.
"""

import argparse
import json
import os
import shlex
import sys
import tempfile
import time
from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from pathlib import Path
from threading import Event

from benchmarks import slowfs
from benchmarks.harness import Arena, BenchmarkError, Result, Target, Trial, parser, race, ratio, report
from benchmarks.job import COMPUTE, unstaged
from benchmarks.workloads import TRAIN
from stager.slurm.trust import closed_to_users
from tests.slurm import cluster as clusters
from tests.support.waiting import wait_until

NAMED = ["--name", "benchmark"]
FIRST_COPY = "first copy, s"


@contextmanager
def time_of_first_copy(scratch: Path) -> Iterator[Future[float]]:
    ended = Event()

    def watch() -> float:
        while not any(names for folder in scratch.glob("stager-*/files") for _, _, names in os.walk(folder)):
            if ended.wait(0.02):
                return float("inf")
        return time.time()

    with ThreadPoolExecutor(1) as pool:
        try:
            yield pool.submit(watch)
        finally:
            ended.set()


def second_run(trial: Trial) -> None:
    started = time.time()
    with time_of_first_copy(trial.arena.scratch) as copied:
        trial.train_staged(trial.arena.shared_list, *COMPUTE, options=NAMED)
    trial.notes[FIRST_COPY] = copied.result() - started


def under_run(arena: Arena, preset: str, options: argparse.Namespace) -> dict[str, Result]:
    with arena.mounted(None):  # how long the first run takes does not matter here
        first = Trial(arena, deadline=time.perf_counter() + 600)
        first.train_staged(arena.shared_list, "--compute-ms", 0, options=NAMED)
    arena.scratch.rmdir()
    return race(arena, preset, {"unstaged": unstaged, "second-run": second_run}, options)


def under_plugin(arena: Arena, preset: str, options: argparse.Namespace) -> dict[str, Result]:
    policy = ["--stage-policy=small-files"]
    runs = [("first-run", None, policy), *[("unstaged", preset, []), ("second-run", preset, policy)] * options.repeats]
    results, checksums = {name: Result() for name, _, _ in runs}, set()
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="stager-bench-", dir="/tmp")))
        folder.chmod(0o755)
        scratch = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="stager-bench-", dir="/dev/shm")))
        scratch.chmod(0o1777)
        # The nodes see only mounts that are older than they are, so each run's cold mount is made now.
        mounts = [
            stack.enter_context(slowfs.mounted(speed, arena.store, folder / f"mount{number}"))
            for number, (_, speed, _) in enumerate(runs)
        ]
        cluster = stack.enter_context(clusters.started(folder / "site", Path(sys.prefix), nodes=1))
        cluster.configure(scratch=[{"path": str(scratch)}], coherent_mounts=[str(mount.path) for mount in mounts])
        work, shared = cluster.new_folder(), folder / "shared"
        (work / "files.txt").write_text("".join(f"{shared}/data/{name}\n" for name in arena.names))
        train = shlex.join(map(str, [sys.executable, TRAIN, "files.txt", *COMPUTE]))
        script = ["#!/bin/bash", "trap 'touch ended' EXIT", "date +%s.%N >started", f"{train} >answer", ""]
        (work / "job.sh").write_text("\n".join(script))
        for (name, _, directives), mount in zip(runs, mounts, strict=True):
            shared.unlink(missing_ok=True)
            shared.symlink_to(mount.path)
            with time_of_first_copy(scratch) as copied:
                submit = ["env", "-C", work, "sbatch", "--parsable", "-o", "out", *directives, "job.sh"]
                job = clusters.Job(cluster, cluster.user(*submit).stdout.strip(), work)
                # Asking Slurm takes a core from the job, so that begins only once the script has ended.
                wait_until((work / "ended").exists, 2 * options.limit)
                state, ended = job.wait(options.limit), time.time()
            if state != "COMPLETED" or clusters.warnings(job.output):
                raise BenchmarkError(f"{name} ended as {state}:\n{job.output}")
            started = float((work / "started").read_text())
            checksums.add(json.loads((work / "answer").read_text())["checksum"])
            (work / "ended").unlink()
            notes = {FIRST_COPY: copied.result() - started} if name == "second-run" else {}
            results[name].runs.append(ended - started)
            results[name].notes_by_run.append({"source opens": mount.counters()["opens"], **notes})
    if len(checksums) > 1:
        raise BenchmarkError(f"the runs gave different checksums: {checksums}")
    return {name: results[name] for name in ("unstaged", "second-run")}


def main(argv: list[str]) -> int:
    own = parser(__doc__, presets="pfs")
    own.add_argument("--under", choices=("run", "plugin"), help="measure only this")
    options = own.parse_args(argv)
    os.umask(0o022)
    arena = Arena("imagenet", options.files, options.keep_data)
    ways = {"run": under_run, "plugin": under_plugin}
    if not clusters.available() or closed_to_users(sys.executable) or closed_to_users(__file__):
        print(
            f"history: the plugin is not measured; it needs {clusters.REQUIREMENTS}, and a checkout that all can read"
        )
        del ways["plugin"]
    met = True
    for way, measure in ways.items():
        for preset in options.presets if options.under in (None, way) else ():
            results = measure(arena, preset, options)
            notes = results["second-run"].notes
            targets = [
                ratio(results, "unstaged", "second-run", at_least=2.5),
                Target("seconds to the first copy", notes[FIRST_COPY], at_most=1),
                Target("source opens for each file", notes["source opens"] / len(arena.names), at_most=1.25),
            ]
            title = f"Second run, {way}: {arena.description} on {preset} (emulated)"
            met &= report(title, results, targets, options.json)
    return 0 if met else 1
