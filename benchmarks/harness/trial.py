"""One run of one method: the commands that it starts, and what they reported."""

import json
import os
import shlex
import signal
import subprocess
import sys
import sysconfig
import time
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING

from benchmarks.workloads import TRAIN

if TYPE_CHECKING:
    from benchmarks.harness.arena import Arena

STAGER = Path(sysconfig.get_path("scripts"), "stager")


class BenchmarkError(Exception):
    """A method failed or gave a wrong result, so its time means nothing."""


def execute(
    command: Sequence[object], timeout: float | None = None, cwd: Path | None = None, env: dict[str, str] | None = None
) -> str:
    """Give the command's output. When time is up, its children end with it."""
    words = [str(word) for word in command]
    pipe = subprocess.PIPE
    # A process group, not a session: the scheduler would give a session a CPU share of its own.
    with subprocess.Popen(
        words, stdin=subprocess.DEVNULL, stdout=pipe, stderr=pipe, text=True, cwd=cwd, env=env, preexec_fn=os.setpgrp
    ) as process:
        try:
            output, errors = process.communicate(timeout=timeout)
        except BaseException:
            os.killpg(process.pid, signal.SIGKILL)
            raise
    if process.returncode:
        raise BenchmarkError(f"{shlex.join(words)} exited {process.returncode}:\n{errors[-2000:]}")
    return output


@dataclass
class Trial:
    arena: "Arena"
    deadline: float
    checksum: int | None = None
    coherent: bool = True  # the emulated storage is in `coherent_mounts`, and so stands for Lustre or GPFS
    epoch_seconds: list[float] = field(default_factory=list)
    notes: dict[str, float] = field(default_factory=dict)  # further figures, shown beside the time

    def run(self, *command: object, cwd: Path | None = None) -> str:
        own_state = {"XDG_STATE_HOME": str(self.arena.work / "state")}  # keeps these jobs out of the user's history
        own_state["STAGER_CONFIG"] = str(self.arena.config if self.coherent else os.devnull)
        return execute(command, self.deadline - time.perf_counter(), cwd, os.environ | own_state)

    def train(self, *arguments: object, script: Path = TRAIN, under: Sequence[object] = ()) -> None:
        """Run the training job, perhaps under another command, and keep its checksum."""
        answer = json.loads(self.run(*under, sys.executable, script, *arguments))
        self.checksum, self.epoch_seconds = answer["checksum"], answer["epoch_seconds"]

    def train_staged(self, *arguments: object, options: Sequence[object], script: Path = TRAIN) -> None:
        """The same under `stager run OPTIONS`."""
        stats = self.arena.work / "stats.json"
        stats.unlink(missing_ok=True)
        stager = [STAGER, "run", *options, "--dest", self.arena.scratch, "--stats", stats, "--"]
        self.train(*arguments, script=script, under=stager)
        counts = json.loads(stats.read_text())
        self.notes |= {"hits": counts["hits"], "misses": counts["misses"]}
