"""A job's folder in the user's home, through which its nodes share the plan and leave their summaries."""

import contextlib
import os
import re
import time
import zlib
from typing import NamedTuple

from stager.util.atomic import private

KEPT_DAYS = 30
_NAME = re.compile(r"([\w-]+)\.(\d+)\.(\d+)\.(\d+)")
_MARK = ".stager-board"


def _root() -> str:
    # Not XDG_STATE_HOME: the extern step and the epilog never see the user's environment.
    return os.path.expanduser("~/.local/state/stager/jobs")


class JobDirectory(NamedTuple):
    cluster: str
    job_id: str
    attempt: int
    submitted: int  # job ids come round again

    @property
    def name(self) -> str:
        return f"{self.cluster}.{self.job_id}.{self.attempt}.{self.submitted}"

    @property
    def folder(self) -> str:
        return os.path.join(_root(), self.name)

    @property
    def plan(self) -> str:
        return os.path.join(self.folder, "plan.manifest")

    def summary_file(self, node: str) -> str:
        return os.path.join(self.folder, f"{node}.json")

    def folder_link(self, node: str) -> str:
        """Points at the node's copies, so that they are found and removed even if the site file changes."""
        return os.path.join(self.folder, f"{node}.folder")

    def create(self) -> bool:
        """False where the home folder is missing, full or read-only. Each node then plans for itself."""
        try:
            os.makedirs(self.folder, 0o700, exist_ok=True)
            os.close(os.open(os.path.join(self.folder, _MARK), os.O_WRONLY | os.O_CREAT, 0o600))
        except OSError:
            return False
        return True

    def claim_planning(self, node: str) -> bool:
        """The first node to ask plans for all. A node that has no scratch never asks."""
        with contextlib.suppress(FileExistsError):
            os.symlink(node, os.path.join(self.folder, "planner"))
        return self.planner() == node

    def planner(self) -> str | None:
        try:
            return os.readlink(os.path.join(self.folder, "planner"))
        except OSError:
            return None

    def post(self, topic: str, message: str) -> bool:
        """True for the first node and step to raise this topic, which then tells the user."""
        name = f"{zlib.crc32(os.fsencode(topic)):08x}"
        try:
            with open(os.path.join(self.folder, f"{name}.said"), "xb", opener=private) as file:
                file.write(os.fsencode(message))
        except FileExistsError:
            return False
        return True

    def posts(self) -> list[str]:
        messages = []
        for path in sorted(self._files(".said"), key=os.path.getmtime):
            with open(path, "rb") as file:
                messages.append(os.fsdecode(file.read()))
        return messages

    def nodes(self) -> list[str]:
        names = [os.path.basename(path).removesuffix(".json") for path in self._files(".json")]
        return sorted(names, key=lambda name: re.sub(r"\d+", lambda digits: digits[0].zfill(12), name))

    def _files(self, suffix: str) -> list[str]:
        return [entry.path for entry in os.scandir(self.folder) if entry.name.endswith(suffix)]


def boards() -> list[JobDirectory]:
    """The user's jobs, oldest first."""
    found = []
    with contextlib.suppress(FileNotFoundError):
        for entry in os.scandir(_root()):
            if (match := _NAME.fullmatch(entry.name)) and entry.is_dir(follow_symlinks=False):
                with contextlib.suppress(FileNotFoundError):
                    made = os.lstat(os.path.join(entry.path, _MARK)).st_mtime
                    found.append((made, JobDirectory(match[1], match[2], int(match[3]), int(match[4]))))
    return [directory for _, directory in sorted(found, key=lambda pair: (pair[0], pair[1].attempt))]


def forget_old_jobs() -> None:
    import shutil

    for directory in boards():
        with contextlib.suppress(FileNotFoundError):  # another job is at it too
            if os.stat(directory.folder).st_mtime < time.time() - KEPT_DAYS * 86400:
                shutil.rmtree(directory.folder)
