"""Unchanged PyTorch programs from examples/: all local, unstaged, and on their second `--name` run.

--only takes jobs (images, shuffled, shards, import) and methods (unstaged, staged, quarter).
"""

import argparse
import os
import shutil
import time
import zlib
from contextlib import AbstractContextManager
from pathlib import Path

from benchmarks import slowfs
from benchmarks.harness import STAGER, Arena, BenchmarkError, Method, Trial, parser, race, ratio, report
from benchmarks.harness.arena import workspace
from benchmarks.harness.trial import execute

EXAMPLES = Path(__file__).parents[1] / "examples"
# Each job's program, and the most that each staged method may take against all local.
JOBS = {
    "images": ("image_folder.py", {"staged": 1.15}),
    "shuffled": ("shuffled_loader.py", {"staged": 1.15, "quarter": 1.2}),
    "shards": ("token_shards.py", {"staged": 1.2}),
    "import": ("import_torch.py", {"staged": 1.5}),
}
METHODS = ("local", "unstaged", "staged", "quarter")
FIRST_RUN_SECONDS = 300
SETTLING_SECONDS = 2  # a newer file is not copied yet


class Job(Arena):
    """The mount shows the program's data, or for `import` a copy of the Python environment."""

    def __init__(self, name: str, options: argparse.Namespace) -> None:
        self.name, self.environment, self.program = name, options.environment, EXAMPLES / JOBS[name][0]
        self.lay_out(data := (options.keep_data or workspace()).resolve() / f"{name}-{options.files}")
        if not data.exists():
            draft = data.with_suffix(".part")
            if name == "import":  # conda makes hard links, whose cached pages the emulator drops at every open
                shutil.copytree(self.environment, draft, symlinks=True)
            else:
                execute([self.environment / "bin/python", self.program, draft / "data", "--generate", options.files])
            draft.rename(data)
            time.sleep(SETTLING_SECONDS)

    def mounted(self, preset: str | None, **options: int) -> AbstractContextManager[slowfs.Mount]:
        return super().mounted(preset, keep_cache=1, **options)

    def run(self, trial: Trial, root: Path, *under: object) -> None:
        python = (root if self.name == "import" else self.environment) / "bin/python"
        data = [] if self.name == "import" else [root / "data"]
        output = trial.run("env", "OMP_NUM_THREADS=1", *under, python, "-B", self.program, *data)
        trial.checksum = zlib.crc32(output.encode())
        counts = slowfs.Mount(self.mountpoint, self.store).counters()
        trial.notes["requests"] = sum(counts[kind] for kind in ("stats", "opens", "listings", "reads"))

    def run_named(self, trial: Trial, *options: object) -> None:
        self.run(trial, self.mountpoint, STAGER, "run", "--name", self.name, "--dest", self.scratch, *options, "--")

    def first_run(self, preset: str) -> None:
        self.scratch.mkdir()
        with self.mounted(preset):
            self.run_named(Trial(self, deadline=time.perf_counter() + FIRST_RUN_SECONDS))
        shutil.rmtree(self.scratch)
        shutil.copytree(self.work / "state", self.work / "first-state")

    def second_run(self, *options: object) -> Method:
        def method(trial: Trial) -> float:
            shutil.rmtree(self.work / "state")
            shutil.copytree(self.work / "first-state", self.work / "state")
            started = time.perf_counter()
            self.run_named(trial, *options)
            return time.perf_counter() - started

        return method

    def methods(self) -> dict[str, Method]:
        methods: dict[str, Method] = {
            "local": lambda trial: self.run(trial, self.store),
            "unstaged": lambda trial: self.run(trial, self.mountpoint),
            "staged": self.second_run(),
        }
        if "quarter" in JOBS[self.name][1]:
            size = sum(path.stat().st_size for path in self.local.rglob("*") if path.is_file())
            methods["quarter"] = self.second_run("--budget", size // 4)
        return methods


def measure(job: Job, wanted: set[str], options: argparse.Namespace) -> bool:
    methods = {name: method for name, method in job.methods().items() if name in wanted | {"local"}}
    limits = JOBS[job.name][1]
    if methods.keys() & limits.keys():
        job.first_run(options.presets[0])
    met = True
    for preset in options.presets:
        results = race(job, preset, methods, argparse.Namespace(**vars(options) | {"only": None}), once={"unstaged"})
        targets = [ratio(results, name, "local", at_most=limit) for name, limit in limits.items()]
        met &= report(f"examples/{job.program.name} on {preset} (emulated)", results, targets, options.json)
    return met


def main(argv: list[str]) -> int:
    arguments = parser(__doc__, files=5000, repeats=1)
    arguments.set_defaults(limit=40)
    arguments.add_argument(
        "--environment",
        type=lambda text: Path(text).resolve(),
        default=os.environ.get("STAGER_TEST_TOOLS", "/usr/local/lib/stager-ci/tools"),
        metavar="DIR",
        help="a conda prefix with torch and torchvision, as .ci/run makes",
    )
    options = arguments.parse_args(argv)
    only = set(options.only or [])
    if unknown := only - {*JOBS, *METHODS}:
        raise BenchmarkError(f"nothing is named {', '.join(sorted(unknown))}; there are {', '.join([*JOBS, *METHODS])}")
    if not (options.environment / "bin/python").exists():
        raise BenchmarkError(f"{options.environment} holds no Python; name a conda prefix with --environment")
    jobs = [name for name in JOBS if name in only] or list(JOBS)
    met = [measure(Job(name, options), only & set(METHODS) or set(METHODS), options) for name in jobs]
    return 0 if all(met) else 1
