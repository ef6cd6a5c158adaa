"""A place in which the manual's examples mean something. Their absolute paths are moved under its root."""

import os
import re
import shutil
import sys
import tarfile
from pathlib import Path

from tests.profiles.altered import renamed
from tests.profiles.logs import folder, read
from tests.support import CHECKOUT
from tests.support.commands import run

# A real job is long enough for the copier to get ahead; this one waits for it.
TRAIN = """
import os, pathlib, time
import stager
from stager.client.resolver import job_index

index = job_index()
while index and index.agent_state().name not in ("IDLE", "DEGRADED"):
    time.sleep(0.02)
for name in pathlib.Path(os.environ["SAMPLES"]).read_text().split():
    with (stager.open if "://" in name else open)(name, "rb") as file:
        file.read()
"""
# The OLD of a --remap is a name in a log, and stays.
_EXAMPLE_PATH = re.compile(r"(?<![\w/.~:])(?<!--remap )(?=/(?:lustre|scratch|local|mnt|tmp)\b)")


def make_data(root):
    """The files that one worker of a real run read, under every name that the manual gives its data."""
    log = max(folder("dataloader").glob("*.darshan"))
    (root / "log").write_bytes(renamed(log.read_bytes(), b"/lustre", os.fsencode(root / "lustre")))
    paths = [root / os.fsdecode(path).lstrip("/") for path in read(log).files.path if path.startswith(b"/lustre")]
    for path in paths:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(path.name)
    (root / "samples").write_text("\n".join(map(str, paths)))
    for name in ("lustre/me", "scratch", "local/scratch", "local/nvme", "mnt/optane", "tmp"):
        (root / name).mkdir(parents=True)
    (root / "lustre/imagenet").symlink_to("datasets/pets")
    (root / "scratch/datasets").symlink_to("../lustre/datasets")
    with tarfile.open(root / "lustre/train.tar", "w") as tar:
        tar.add(root / "lustre/imagenet/train", ".")
    return root


class Sandbox:
    def __init__(self, root, work):
        self.root, self.work = root, work
        path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
        self.env = {"PATH": path, "TMPDIR": root / "tmp", "USER": "me", "SAMPLES": root / "samples"}
        (work / "train.py").write_text(TRAIN)
        for name in ("last-run.darshan", "job.darshan", "LOG"):
            shutil.copy(root / "log", work / name)
        shutil.copy(CHECKOUT / "tests/formats/version-1.model.json", work / "model.json")
        shutil.copytree(folder("dataloader"), work / "darshan-logs")
        for name in ("job.manifest", "plan.txt"):
            (work / name).write_text("stager-manifest 1\n" + (root / "samples").read_text())

    def moved(self, text):
        return _EXAMPLE_PATH.sub(str(self.root), text)

    def shell(self, command):
        return run("bash", "-c", self.moved(command), cwd=self.work, env=self.env, timeout=90)
