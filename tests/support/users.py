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


def as_user(user):
    """Words to put before a command. It can read the checkout wherever that lies, and has no home folder."""
    need(os.geteuid() == 0, "root, to act as another user")
    ids = [f"--reuid={user}", f"--regid={user}", "--clear-groups"]
    reading = ["--inh-caps=+dac_read_search", "--ambient-caps=+dac_read_search"]
    return ["setpriv", *ids, *reading, "env", "-u", "XDG_STATE_HOME", "-u", "XDG_CONFIG_HOME", "HOME=/nonexistent"]
