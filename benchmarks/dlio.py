"""DLIO, the code behind MLPerf Storage, unchanged: its own figure, accelerator utilisation.

--only takes workloads (unet3d, resnet50, cosmoflow).
"""

import argparse
import json
import os
import time
from pathlib import Path

from benchmarks.harness import STAGER, Arena, BenchmarkError, Target, Trial, parser, race, report
from benchmarks.harness.arena import workspace
from benchmarks.harness.options import add_peers_environment
from benchmarks.harness.trial import execute

UTILISATION = "utilisation %"
# DLIO's A100 workloads with 1 or 2 GB of data. unet3d's samples have a quarter of their size, to suit two cores.
WORKLOADS = {
    "unet3d": {
        "dataset.num_files_train": 56,
        "dataset.record_length": 146_600_628 // 4,
        "dataset.record_length_stdev": 68_341_808 // 4,
        "train.epochs": 2,
        "workflow.checkpoint": False,
    },
    "resnet50": {"dataset.num_files_train": 6, "train.epochs": 1},
    "cosmoflow": {"dataset.num_files_train": 400, "train.epochs": 2},
}


class Workload(Arena):
    def __init__(self, name: str, options: argparse.Namespace) -> None:
        self.name, self.program = name, options.peers / "bin/dlio_benchmark"
        self.lay_out((options.keep_data or workspace()).resolve() / f"dlio-{name}")
        if not self.local.exists():
            self.generate()

    def generate(self) -> None:
        """DLIO has DALI's `tfrecord2idx` index each TFRecord file. Only DALI reads an index, so `true` stands in."""
        (self.work / "tfrecord2idx").symlink_to("/bin/true")
        draft, environment = self.store / "draft", os.environ | {"PATH": f"{os.environ['PATH']}:{self.work}"}
        steps = "++workload.workflow.generate_data=True", "++workload.workflow.train=False"
        execute(self.command(draft, *steps), cwd=self.work, env=environment)
        draft.rename(self.local)
        time.sleep(2)  # a newer file is not copied yet

    def command(self, data: Path, *more: str) -> list[object]:
        settings = WORKLOADS[self.name] | {"dataset.data_folder": data, "output.folder": self.work / "output"}
        overrides = [f"++workload.{key}={value}" for key, value in settings.items()]
        return [self.program, f"workload={self.name}_a100", f"hydra.run.dir={self.work}/output", *overrides, *more]

    def run(self, trial: Trial, data: Path, *under: object) -> None:
        (summary := self.work / "output/summary.json").unlink(missing_ok=True)
        trial.run(*under, *self.command(data), cwd=self.work)
        trial.notes[UTILISATION] = json.loads(summary.read_text())["metric"]["train_au_mean_percentage"]

    def run_staged(self, trial: Trial) -> None:
        stats = self.work / "stats.json"
        options = ["--profile", self.shared, "--policy", "all", "--dest", self.scratch, "--stats", stats]
        self.run(trial, self.shared, STAGER, "run", *options, "--")
        trial.notes |= {key: json.loads(stats.read_text())[key] for key in ("hits", "misses")}
        if not trial.notes["hits"]:
            raise BenchmarkError(f"DLIO's {self.name} read no copy")


def measure(workload: Workload, preset: str, options: argparse.Namespace) -> bool:
    methods = {
        "local": lambda trial: workload.run(trial, workload.local),
        "unstaged": lambda trial: workload.run(trial, workload.shared),
        "stager": workload.run_staged,
    }
    results = race(workload, preset, methods, argparse.Namespace(**vars(options) | {"only": None}), once={"unstaged"})
    local, staged = (results[name].notes.get(UTILISATION, 0) for name in ("local", "stager"))
    targets = [Target("stager's utilisation, %", staged if local >= 90 else None, at_least=90)]
    return report(f"DLIO {workload.name} on {preset} (emulated)", results, targets, options.json)


def main(argv: list[str]) -> int:
    arguments = parser(__doc__)
    add_peers_environment(arguments)
    options = arguments.parse_args(argv)
    if unknown := set(options.only or []) - set(WORKLOADS):
        raise BenchmarkError(f"no workload is named {', '.join(sorted(unknown))}; there are {', '.join(WORKLOADS)}")
    if not (options.peers / "bin/dlio_benchmark").exists():
        raise BenchmarkError(f"{options.peers} holds no DLIO; docs/benchmarks.md says how to install it")
    met = True
    for name in options.only or WORKLOADS:
        workload = Workload(name, options)
        for preset in options.presets:
            met &= measure(workload, preset, options)
    return 0 if met else 1
