"""How people fill scratch without stager, each with the best settings found for it."""

import math
import os
import shutil
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from benchmarks.harness import BenchmarkError, Trial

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


@contextmanager
def rclone_mount(trial: Trial) -> Iterator[Path]:
    """Shows the data through rclone's cache on scratch, and gives the list of its files there."""
    arena = trial.arena
    (point := arena.work / "rclone").mkdir(exist_ok=True)
    (file_list := arena.work / "rclone.txt").write_text("".join(f"{point}/{name}\n" for name in arena.names))
    cache = ["--vfs-cache-mode=full", f"--cache-dir={arena.scratch}", "--dir-cache-time=1h", "--attr-timeout=1h"]
    no_extras = ["--read-only", "--no-checksum", "--no-modtime", "--buffer-size=0", f"--config={os.devnull}"]
    with subprocess.Popen(["rclone", "mount", *cache, *no_extras, arena.shared, point]) as server:
        try:
            while not point.is_mount():
                if server.poll() is not None:
                    raise BenchmarkError(f"rclone mount exited {server.returncode}")
                time.sleep(0.005)
            yield file_list
        finally:
            server.kill()
            subprocess.run(["fusermount3", "-u", "-z", point])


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
