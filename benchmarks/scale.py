"""Time and memory of planning, staging and clean-up, for 128,000 files and for ten times as many.

The files are real, 64 bytes each, and lie on tmpfs like their copies, so this measures stager and no storage. The
larger run needs 14 GB of memory.
"""

import json
import os
import sys
import tempfile
import time
from pathlib import Path

from benchmarks.harness import STAGER, BenchmarkError, Result, Target, parser, report
from benchmarks.harness.trial import execute
from benchmarks.planning import PEAK, measure

# Runs once all is local. Each of eight forked workers reads an eighth of the plan through the resolver.
JOB = """
import json, multiprocessing, os, sys, time
import stager
from stager.job.session import Job

def private_megabytes(process):
    with open(f"/proc/{process}/status") as file:
        return next(int(line.split()[1]) for line in file if line.startswith("RssAnon")) * 1024 / 1e6

def read(rank):
    with open(sys.argv[1]) as paths:
        for number, path in enumerate(paths):
            if number % 8 == rank:
                os.close(os.open(stager.resolve(path[:-1]), os.O_RDONLY))
    return private_megabytes("self")

started = time.time()
agent = private_megabytes(Job(os.environ["STAGER_JOB"]).locks.agent())
with multiprocessing.get_context("fork").Pool(8) as pool:
    worker = max(pool.map(read, range(8), 1))
print(json.dumps({"started": started, "ended": time.time(), "agent": agent, "worker": worker}))
"""

FIRST_COPY = """
import os, time
from stager.store.index import Index
head = Index(os.environ["STAGER_JOB"]).head
for field in ("ready_files", "is_complete"):
    while not getattr(head, field):
        time.sleep(0.005)
    print(time.time())
"""


def make_files(root: Path, count: int) -> Path:
    with open(root / "list", "w") as listing:
        for number in range(count):
            folder = f"{root}/data/class{number // 1280:04d}"
            if not number % 1280:
                os.makedirs(folder)
            with open(f"{folder}/sample{number:07d}.bin", "wb", buffering=0) as file:
                file.write(b"%64d" % number)
            print(file.name, file=listing)
    return root / "list"


def beside_the_job(listing: Path, environment: dict[str, str], repeats: int) -> dict[str, Result]:
    """From the start of `stager run` until the first copy is there, and until the plan is whole."""
    results = {"first copy": Result([], [{}]), "whole plan": Result([], [{}])}
    for _ in range(repeats):
        launched = time.time()
        times = execute([STAGER, "run", "--profile", listing, "--", sys.executable, "-c", FIRST_COPY], env=environment)
        for result, moment in zip(results.values(), times.split(), strict=True):
            result.runs.append(float(moment) - launched)
    return results


def life_cycle(count: int, repeats: int) -> dict[str, Result]:
    with tempfile.TemporaryDirectory(dir="/dev/shm", prefix="stager-bench-") as temporary:
        root = Path(temporary)
        listing = make_files(root, count)
        (root / "config.yaml").write_text(f"opens_per_second: 1000000\nscratch: {root}/scratch")
        planning = measure({"": [STAGER, "plan", listing, "-o", root / "manifest"]}, repeats)[""]

        options = ["--profile", listing, "--wait", "all", "--stats", root / "stats"]
        environment = os.environ | {"STAGER_CONFIG": str(root / "config.yaml")}
        beside = beside_the_job(listing, environment, repeats)
        launched = time.time()
        job = json.loads(execute([STAGER, "run", *options, "--", sys.executable, "-c", JOB, listing], env=environment))
        cleaned = time.time()
        if (hits := json.loads((root / "stats").read_text())["hits"]) != count:
            raise BenchmarkError(f"only {hits:,} of {count:,} files were served; is there enough memory?")
    memory = {"agent's private MB": job["agent"], "worker's private MB": job["worker"]}
    return {
        **beside,
        "planning": planning,
        "planning and staging": Result([job["started"] - launched], [memory]),
        "clean-up": Result([cleaned - job["ended"]], [{}]),
    }


def main(argv: list[str]) -> int:
    options = parser(__doc__, files=128_000).parse_args(argv)
    small, large = (life_cycle(count, options.repeats) for count in (options.files, 10 * options.files))
    before, after = small["planning and staging"].notes, large["planning and staging"].notes
    worker = "worker's private MB"
    targets = [
        *(
            Target(f"{phase}, growth in time", large[phase].seconds / small[phase].seconds, at_most=13)
            for phase in small
        ),
        Target("first copy, s", large["first copy"].seconds, at_most=1),
        Target("whole plan beside the job, s", large["whole plan"].seconds, at_most=10),
        Target("`stager plan`, s", large["planning"].seconds, at_most=10),
        Target("planning, growth in memory", large["planning"].notes[PEAK] / small["planning"].notes[PEAK], at_most=11),
        Target("planning, GB", large["planning"].notes[PEAK] / 1000, at_most=1.5),
        Target("agent's private MB", after["agent's private MB"], at_most=200),
        Target("worker's private memory, growth", after[worker] / before[worker], at_most=1.1),
    ]
    sized = ((options.files, small), (10 * options.files, large))
    results = {f"{phase}, {count:,}": result for count, phases in sized for phase, result in phases.items()}
    return 0 if report("Scale, on tmpfs", results, targets, options.json) else 1
