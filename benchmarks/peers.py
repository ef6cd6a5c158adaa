"""How people fill scratch without stager, each with the best settings found for it."""

import math
import os
import shutil
import sys
from collections.abc import Callable

from benchmarks.harness import Trial

Copier = Callable[[Trial], None]

STREAMS = 64  # as many requests as the emulated servers take at once


def cp(trial: Trial) -> None:
    trial.run("cp", "-r", f"{trial.arena.shared}/.", trial.arena.scratch)


def xargs(trial: Trial) -> None:
    arena = trial.arena
    for folder in {os.path.dirname(name) for name in arena.names}:  # parallel cp --parents would race to make them
        (arena.scratch / folder).mkdir()
    share = math.ceil(len(arena.names) / STREAMS)
    copy = ["cp", "--parents", "-t", arena.scratch]
    trial.run("xargs", "-a", arena.name_list, f"-P{STREAMS}", f"-n{share}", *copy, cwd=arena.shared)


def rclone(trial: Trial) -> None:
    arena = trial.arena
    parallel = [f"--transfers={STREAMS}", f"--checkers={STREAMS}"]
    no_checks = ["--ignore-checksum", "--no-check-dest", "--local-no-check-updated"]
    no_extras = ["--local-no-set-modtime", "--local-no-preallocate", "--buffer-size=0", f"--config={os.devnull}"]
    no_listing = ["--no-traverse", "--files-from-raw", arena.name_list]
    trial.run("rclone", "copy", *parallel, *no_listing, *no_checks, *no_extras, arena.shared, arena.scratch)


def untar(trial: Trial) -> None:
    no_extras = ["--touch", "--no-same-owner", "--no-same-permissions"]
    trial.run("tar", "-xf", trial.arena.archive(), "--record-size=128K", *no_extras, "-C", trial.arena.scratch)


def per_file() -> dict[str, Copier]:
    """The installed ones among those that need no archive."""
    copiers: dict[str, Copier] = {"xargs": xargs, "cp": cp, "rclone": rclone}
    if not shutil.which("rclone"):
        print("rclone is not installed, so it is left out", file=sys.stderr)
        del copiers["rclone"]
    return copiers
