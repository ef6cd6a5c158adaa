"""Pairs of equal folders, one for a staged job and one for a plain one, and the processes that act in them."""

import contextlib
import os
import random
import socket
import subprocess
import sys
import time
from multiprocessing.connection import Connection

from stager.job.session import Job
from stager.store.index import Index, State
from stager.store.manifest import Entry, write_manifest
from tests.support import CHECKOUT
from tests.support.waiting import wait_until

SIZE = 5000  # all alike, and with one modification time, as when they come from an archive
MODIFIED = 1_500_000_000
FILES = ("a", "b", "sub/c", "other/c", "target", "aside/c")
PLANNED = ("a", "b", "sub/c", "other/c", "soft", "way/c", "detour/c")
SERVED = (State.READY, State.OTHER_NAME)
_WORLDS_PER_JOB = 50
_BUDGET = "1.6MB"  # the files would need 2.5 MB, and their folders 1 MB


def furnish(folder):
    for name in FILES:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(random.Random(name).randbytes(SIZE))
        os.utime(folder / name, (MODIFIED, MODIFIED))
    os.link(folder / "a", folder / "hard")
    (folder / "soft").symlink_to("target")
    (folder / "way").symlink_to("sub")
    (folder / "detour").symlink_to("aside")


class Actor:
    def __init__(self):
        mine, self.far_end = socket.socketpair()
        self.line = Connection(mine.detach())

    def __call__(self, *call):
        self.line.send(call)
        return self.line.recv()

    def fork(self):
        child = Actor()
        self.line.send(("fork",))
        with socket.socket(fileno=os.dup(self.line.fileno())) as carrier, child.far_end:
            socket.send_fds(carrier, [b"x"], [child.far_end.fileno()])
        child.job_folder = self.line.recv()
        return child


class Worlds:
    """Starting a job takes longer than a sequence does, so one job serves many."""

    def __init__(self, folder, scratch):
        self._folder, self._scratch = folder, scratch
        self._unused, self._jobs, self._started = [], [], 0
        self.hits = self.evictions = self.fully_copied = self.seconds_waited = 0
        self.index = None

    def _start(self):
        self.close()
        self._started += 1
        self._unused = [self._folder / f"{self._started}-{number}" for number in range(_WORLDS_PER_JOB)]
        for world in self._unused:
            furnish(world / "plain")
            furnish(world / "staged")
        plan = self._folder / "plan"
        paths = [world / "staged" / name for world in self._unused for name in PLANNED]
        write_manifest(plan, [Entry(os.fsencode(path), SIZE) for path in paths])
        staged = [sys.executable, "-m", "stager", "run", "--manifest", plan, "--dest", self._scratch]
        for prefix in ([], [*staged, "--budget", _BUDGET, "--"]):
            first, command = Actor(), [*prefix, sys.executable, "-m", "tests.native.model.actor"]
            with first.far_end:
                self._jobs.append((first, subprocess.Popen(command, stdin=first.far_end, cwd=CHECKOUT)))

    def enter(self):
        """A fresh plain folder, and a process in it and in its staged twin, whose files are being copied."""
        if not self._unused:
            self._start()
        world = self._unused.pop()
        plain, staged = (first.fork() for first, _ in self._jobs)
        if self.index:
            for number in self.numbers.values():  # the copier keeps what was announced until it has been opened
                self.index.count_miss(number)
        else:
            self.index = Index(staged.job_folder)
            wait_until(self.index.has_table)
            self._agent = wait_until(Job(staged.job_folder).locks.agent)
        plain("chdir", world / "plain")
        staged("chdir", world / "staged")
        self.numbers = {name: self.index.find(os.fsencode(world / "staged" / name)) for name in PLANNED}
        staged("announce", PLANNED)
        self.let_copier_work(0.3)
        self.fully_copied += all(self.index.state(number) in SERVED for number in self.numbers.values())
        return world / "plain", (plain, staged)

    def strangers(self, folder):
        """A process in the plain folder and one in its twin, neither of which belongs to the staged job."""
        pair = [self._jobs[0][0].fork() for _ in range(2)]
        for actor, name in zip(pair, ("plain", "staged"), strict=True):
            actor("chdir", folder.with_name(name))
        return tuple(pair)

    def let_copier_work(self, seconds):
        due, deadline = (State.PLANNED, State.NO_SPACE, State.COPYING), time.monotonic() + seconds
        while any(self.index.state(number) in due for number in self.numbers.values()) and time.monotonic() < deadline:
            self._hasten_copier()
            time.sleep(0.002)

    def _hasten_copier(self):
        """It yields to all other work, so a busy machine would leave little to test. Only root may change that."""
        with contextlib.suppress(OSError):
            for thread in map(int, os.listdir(f"/proc/{self._agent}/task")):
                os.sched_setscheduler(thread, os.SCHED_OTHER, os.sched_param(0))
                os.setpriority(os.PRIO_PROCESS, thread, 0)

    def close(self):
        if self.index:
            self.hits += self.index.head.hits
            self.evictions += self.index.agent.evicted_files
        for first, process in self._jobs:
            first.line.close()
            assert process.wait(60) == 0
        self._jobs, self.index = [], None
