"""See stager work, from a Darshan log to a job that reads local copies.

It needs no root, Slurm or download, and removes the files that it makes.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

from rich.console import Console
from rich.text import Text

from stager.planning.display import print_plan
from stager.planning.plan import Plan, make_plan
from stager.planning.policy import load_policy
from stager.profiles import read_profile
from stager.profiles.darshan.logs import find_library
from stager.store.manifest import write_manifest
from stager.util.errors import StagerError
from stager.util.terminal import print_commands
from stager.util.units import count, format_size

HERE = Path(__file__).parent
LOGGED_ROOT = "/lustre/datasets/mixed"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    pass


def main(args: argparse.Namespace) -> int:
    console = Console(highlight=False)
    with tempfile.TemporaryDirectory(prefix="stager-demo-") as temporary:
        folder = Path(temporary)
        _step(console, "1. Make a data set")
        console.print(f"{count(make_files(folder / 'data'), 'file')}: images, labels, databases and shards.")
        plan = _plan(console, folder / "data")
        write_manifest(folder / "manifest", plan.entries())
        _run(console, folder)
    print_commands(
        console,
        "try it on a job of yours, from its Darshan log or just its data folder",
        ["stager plan LOG_OR_FOLDER", "stager run --profile LOG_OR_FOLDER -- python train.py"],
    )
    return 0


def make_files(root: Path) -> int:
    """The inputs of the logged job, at their true sizes. They are sparse past their first MiB."""
    lines = (HERE / "files.tsv").read_bytes().splitlines()
    for size, name in (line.split(b"\t") for line in lines):
        path = root / os.fsdecode(name)
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(os.urandom(min(int(size), 1 << 20)))
        os.truncate(path, int(size))
    (root / "current").symlink_to("v2")
    return len(lines)


def _step(console: Console, title: str) -> None:
    console.print(Text(title, "bold cyan"))


def _plan(console: Console, data: Path) -> Plan:
    if find_library():
        _step(console, "\n2. Plan from the Darshan log of an earlier run")
        profile = read_profile([str(HERE / "training.darshan")], [(LOGGED_ROOT, str(data))])
    else:
        _step(console, "\n2. Plan from the data folder")
        console.print("The Darshan log is not used: PyDarshan, which reads it, is not installed for this Python.")
        profile = read_profile([str(data)])
    plan = make_plan(profile, load_policy("small-files"))
    print_plan(plan, console)
    return plan


def _run(console: Console, folder: Path) -> None:
    _step(console, "\n3. Run an unchanged job, first as it is and then under `stager run`")
    (folder / "scratch").mkdir()
    job = [sys.executable, "-I", str(HERE / "job.py"), str(folder / "data")]
    options = [f"--manifest={folder}/manifest", f"--dest={folder}/scratch", f"--stats={folder}/stats"]
    plain = _output(job)
    staged = _output([sys.executable, "-m", "stager", "run", *options, "--wait=all", "--", *job])
    stats = json.loads((folder / "stats").read_text())
    console.print(f"Checksum without stager  {plain}\nChecksum with stager     {staged}")
    if plain != staged:
        raise StagerError("the job read other bytes under stager", "please report this as a bug")
    if not stats["hits"]:
        raise StagerError("no open was served from a copy", "`stager doctor` may tell why")
    console.print(
        f"The same result, with {count(stats['hits'], 'open')} served from "
        f"{count(stats['staged_files'], 'local file')} ({format_size(stats['staged_bytes'])}).",
        style="bold green",
    )
    console.print("The data and its copies share one disk here, so there is no speed-up to measure.")


def _output(command: list[str]) -> str:
    finished = subprocess.run(command, stdout=subprocess.PIPE, text=True)
    if finished.returncode:
        raise StagerError(f"the demo's job ended with status {finished.returncode}")
    return finished.stdout.strip()
