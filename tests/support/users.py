"""What another user of the machine can read."""

import os
import shutil

from tests.support.commands import run
from tests.support.needs import need

OTHER = GROUP = 61002


def can_read(path):
    need(os.geteuid() == 0, "root, to act as another user")
    assert os.path.isfile(path)
    return not run(
        "setpriv", f"--reuid={OTHER}", f"--regid={GROUP}", "--clear-groups", "cat", path, check=False
    ).returncode


def setfacl(*arguments):
    need(shutil.which("setfacl"), "setfacl")
    run("setfacl", *arguments)
