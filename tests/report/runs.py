"""Real recordings of small jobs, and the Darshan project's logs."""

import os
import sys
from pathlib import Path

from stager.installation import bundled
from stager.profiles.darshan.logs import find_library
from stager.report.report import make_report
from tests.support.commands import run
from tests.support.needs import need

READ_ALL = "import sys\nfor path in sys.argv[1:]: open(path, 'rb').read()"


def record(folder, script, *arguments, calls=False, before=(), env=None):
    """`before` is a command that starts the job."""
    folder.mkdir(exist_ok=True)
    settings = [f"STAGER_RECORD={folder}", f"STAGER_RECORD_CALLS={int(calls)}"]
    settings.append(f"LD_PRELOAD={bundled('libstager-preload.so')}")
    run(*before, "env", *settings, sys.executable, "-ISB", "-c", script, *arguments, env=env)
    return folder


def make_files(folder, count, size=1000):
    folder.mkdir(exist_ok=True)
    paths = [folder / f"{number}.jpg" for number in range(count)]
    for path in paths:
        path.write_bytes(bytes(size))
    return paths


def shared_logs(name):
    need(find_library(), "PyDarshan")
    need(os.environ.get("STAGER_TEST_LOGS"), "the Darshan logs that STAGER_TEST_LOGS names")
    return Path(os.environ["STAGER_TEST_LOGS"], name)


def findings(*sources):
    """By title, of the last run."""
    return {finding.title: finding for finding in make_report(list(map(str, sources))).subjects[-1].findings}
