"""A job under `stager run` that a test can act on while it runs."""

import json
import os
import subprocess
import sys
import sysconfig
import zlib
from pathlib import Path

import pytest

from stager.job.session import Job
from tests.support.commands import run
from tests.support.needs import need

STAGER = Path(sysconfig.get_path("scripts"), "stager")

# Reads its arguments once for each line of input, and once more at the end.
READER = """
import os, sys, zlib
def read_all():
    print(zlib.crc32(b"".join(open(path, "rb").read() for path in sys.argv[1:])), flush=True)
print(os.environ.get("STAGER_JOB", ""), flush=True)
for _ in sys.stdin:
    read_all()
read_all()
"""


def checksum(paths):
    return zlib.crc32(b"".join(Path(path).read_bytes() for path in paths))


def children(process):
    found = [
        int(word) for task in Path(f"/proc/{process}/task").glob("*/children") for word in task.read_text().split()
    ]
    return [each for child in found for each in (child, *children(child))]


def warnings_in(text):
    assert "Traceback" not in text, text
    return [line for line in text.splitlines() if line.startswith("stager: warning:")]


class LiveJob:
    def __init__(self, paths, options, stats, env):
        self.stats_file = stats
        command = [
            sys.executable,
            "-m",
            "stager",
            "run",
            *options,
            "--stats",
            stats,
            "--",
            sys.executable,
            "-c",
            READER,
        ]
        pipe = subprocess.PIPE
        words = [str(word) for word in (*command, *paths)]
        self.process = subprocess.Popen(words, stdin=pipe, stdout=pipe, stderr=pipe, text=True, env=os.environ | env)
        folder = self.process.stdout.readline().strip()
        self.folder = Path(folder)
        self.job = Job(folder) if folder else None

    def agent(self):
        return self.job.locks.agent()

    def settled(self):
        index = self.job.index
        return index.agent.settled_generation == index.head.generation

    def read(self):
        print(file=self.process.stdin, flush=True)
        return int(self.process.stdout.readline())

    def finish(self):
        """Returns the checksum of a last reading."""
        output, self.errors = self.process.communicate(timeout=60)
        assert self.process.returncode == 0, self.errors
        self.stats = json.loads(self.stats_file.read_text())
        self.warnings = warnings_in(self.errors)
        return int(output)


@pytest.fixture
def dest(tmp_path):
    (tmp_path / "dest").mkdir()
    return tmp_path / "dest"


@pytest.fixture
def live_job(tmp_path):
    """`live_job(paths, *run_options, env={})` starts a job that reads the paths when told."""
    jobs = []

    def start(paths, *options, env=None):
        jobs.append(LiveJob(paths, options, tmp_path / f"stats{len(jobs)}.json", env or {}))
        return jobs[-1]

    yield start
    for job in jobs:
        job.process.kill()
        job.process.wait()


@pytest.fixture
def small_disk(tmp_path):
    """`small_disk("size=1m")` mounts a tmpfs with those options."""
    need(os.geteuid() == 0, "root, to mount a small file system")
    mounted = []

    def mount(options):
        folder = tmp_path / f"disk{len(mounted)}"
        folder.mkdir()
        run("mount", "-t", "tmpfs", "-o", options, "none", folder)
        mounted.append(folder)
        return folder

    yield mount
    for folder in mounted:
        run("umount", "--lazy", folder)
