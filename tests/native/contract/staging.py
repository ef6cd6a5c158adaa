"""Run a job with and without staging."""

import json
import os
import shutil
import sys
from dataclasses import dataclass
from pathlib import Path

from stager.store.manifest import Entry, write_manifest
from tests.native.contract.jobs import cases
from tests.support import CHECKOUT
from tests.support.commands import run


@dataclass
class Stage:
    folder: Path
    scratch: str

    @property
    def stats(self):
        return self.folder / "stats.json"

    def run(self, files, command, flags=("--wait", "all"), env=None, **options):
        manifest = self.folder / "plan.manifest"
        write_manifest(manifest, [Entry(os.fsencode(file), os.path.getsize(file)) for file in files])
        stager = [sys.executable, "-m", "stager", "run", "--manifest", manifest, "--dest", self.scratch]
        env = {"HOME": self.folder} | (env or {})
        return run(*stager, "--stats", self.stats, *flags, "--", *command, env=env, **options)


def same_output(stage, files, command, flags=(), **options):
    plain = run(*command, **options)
    assert plain.stdout, "the job must print what it saw"
    staged = stage.run(files, command, ("--wait", "all", *flags), **options)
    assert staged.stdout == plain.stdout
    assert [line for line in staged.stderr.splitlines() if not line.startswith("stager")] == plain.stderr.splitlines()


def run_cases(stage, module):
    """Each case's outcome unstaged and staged. All run in one job, each in a fresh folder of its own."""
    root = stage.folder / "cases"
    root.mkdir(exist_ok=True)
    outcomes = []
    for staged in (False, True):
        for old in root.iterdir():
            shutil.rmtree(old)
        names = [f"{case}/{name}" for case in cases.of(module) for name in cases.furnish(root / case)]
        command = [sys.executable, "-m", cases.__name__, module.__name__, root]
        files = [root / name for name in names]
        job = stage.run(files, command, cwd=CHECKOUT) if staged else run(*command, cwd=CHECKOUT)
        outcomes.append(json.loads(job.stdout))
    return outcomes
