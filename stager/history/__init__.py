"""Where a user's earlier runs are kept, and for how long. See docs/formats.md.

Nothing here locks, since the folder lies on shared storage: each node of each run adds one file, which appears whole.
"""

import contextlib
import hashlib
import json
import os
import re
import time
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import BinaryIO, NamedTuple

from stager.settings.request import Request, history_root
from stager.util.atomic import private
from stager.util.errors import refuse_newer
from stager.util.limits import LimitError, read_small

VERSION = 1
KEPT_RUNS = 3
KEPT_DAYS = 90
JOB_BYTES = 250 * 10**6
TOTAL_BYTES = 500 * 10**6

STARTUP = "startup"
_ABOUT = "job.json"
_SWEPT = "swept"
_JOB = re.compile(r"[0-9a-f]{32}")
_PART = re.compile(r"(\d+)-([0-9a-f]+)-(\d*)-[0-9a-f]+-(\d+)-(full|brief)\.npz")
_DRAFT = re.compile(r"[0-9a-f]{16}\.draft")
_HOUR = 3600
_SMALLEST_PART, _USUAL_LARGEST_PART = 2**13, 2**24


class Part(NamedTuple):
    """What one node saw of one run."""

    path: str
    started_ns: int
    files: int
    size: int


class Run(NamedTuple):
    parts: list[Part]
    array_task: int | None
    brief: bool  # it ended early and read little, so it may have crashed

    @property
    def started(self) -> float:
        return max(part.started_ns for part in self.parts) / 1e9

    @property
    def size(self) -> int:
        return sum(part.size for part in self.parts)


def _digest(*words: str, size: int = 4) -> str:
    return hashlib.blake2b(os.fsencode("\0".join(words)), digest_size=size).hexdigest()


@dataclass(frozen=True)
class History:
    """The earlier runs of one job. A job is identified by its name and its working folder."""

    root: str
    name: str
    work_folder: str

    @classmethod
    def of(cls, request: Request) -> "History":
        return cls(request.history, request.name or "", os.path.realpath(request.work_folder))

    @property
    def folder(self) -> str:
        return os.path.join(self.root, _digest(self.name, self.work_folder, size=16))

    def all_runs(self) -> list[Run]:
        """Newest first."""
        grouped = defaultdict(list)
        for match in filter(None, map(_PART.fullmatch, _names(self.folder))):
            path = os.path.join(self.folder, match[0])
            with contextlib.suppress(OSError):
                part = Part(path, int(match[1]), int(match[4]), os.stat(path).st_size)
                grouped[match[2], match[3]].append((part, match[5] == "brief"))
        runs = [
            Run(sorted(part for part, _ in found), int(task) if task else None, all(brief for _, brief in found))
            for (_, task), found in grouped.items()
        ]
        return sorted(runs, key=lambda run: run.started, reverse=True)

    def runs(self, array_task: int | None = None) -> list[Run]:
        """The runs to plan from. The tasks of an array may each read other files, so a task's own runs come first."""
        runs = self.all_runs()
        return _latest([run for run in runs if run.array_task == array_task] or runs)

    def check_version(self) -> None:
        path = os.path.join(self.folder, _ABOUT)
        version = _read_about(path).get("version")
        if isinstance(version, int):
            refuse_newer(path, "history", version, VERSION)

    def _make(self) -> None:
        self.check_version()
        os.makedirs(self.root, 0o700, exist_ok=True)
        os.makedirs(self.folder, 0o700, exist_ok=True)
        with self.new_file(_ABOUT) as file:
            file.write(json.dumps({"version": VERSION, "name": self.name, "folder": self.work_folder}).encode())

    def check_room(self, recorded_bytes: int) -> None:
        """Raise the error that `add` would for a recording of this size, such as a full quota. Adds no run."""
        import tempfile  # takes 4 ms, and this module is on the path to a job's start

        self._make()
        with tempfile.TemporaryFile(dir=self.folder) as file:
            os.posix_fallocate(file.fileno(), 0, min(_SMALLEST_PART + recorded_bytes // 20, _USUAL_LARGEST_PART))

    @contextlib.contextmanager
    def add(self, run: str, array_task: int | None, started_ns: int, files: int, brief: bool) -> Iterator[BinaryIO]:
        """Open this node's part of a run for writing. All nodes pass the same `run`; adding it again replaces it."""
        self._make()
        task = "" if array_task is None else array_task
        name = f"{started_ns}-{_digest(run)}-{task}-{_digest(os.uname().nodename)}-{files}"
        with self.new_file(f"{name}-{'brief' if brief else 'full'}.npz") as file:
            yield file
            size = file.tell()
        self._trim()
        if size > 10**6 or _age(os.path.join(self.root, _SWEPT)) > _HOUR:
            sweep(self.root)

    @contextlib.contextmanager
    def new_file(self, name: str) -> Iterator[BinaryIO]:
        draft = os.path.join(self.folder, f"{os.urandom(8).hex()}.draft")
        try:
            with open(draft, "xb", opener=private) as file:
                yield file
            os.replace(draft, os.path.join(self.folder, name))
        finally:
            _remove([draft])

    def _trim(self) -> None:
        runs = self.all_runs()
        by_task = defaultdict(list)
        for run in runs:
            by_task[run.array_task].append(run)
        wanted = {run.parts[0] for same_task in by_task.values() for run in _latest(same_task)}
        capacity = JOB_BYTES
        for run in runs:
            for part in run.parts:
                capacity -= part.size if run.parts[0] in wanted else 0
                if capacity < 0 or run.parts[0] not in wanted:
                    _remove([part.path])
        drafts = (os.path.join(self.folder, name) for name in _names(self.folder) if _DRAFT.fullmatch(name))
        _remove(draft for draft in drafts if _age(draft) > _HOUR)

    def forget(self) -> None:
        names = [name for name in _names(self.folder) if _PART.fullmatch(name) or _DRAFT.fullmatch(name)]
        _remove(os.path.join(self.folder, name) for name in [*names, STARTUP, _ABOUT])
        with contextlib.suppress(OSError):  # it holds a file that is not stager's, or a run has just ended
            os.rmdir(self.folder)


def _latest(runs: list[Run]) -> list[Run]:
    """The newest runs. If all of them are brief, the newest full one is kept too."""
    runs = [run for run in runs if time.time() - run.started < KEPT_DAYS * 24 * _HOUR]
    if all(run.brief for run in runs[:KEPT_RUNS]):
        return runs[:KEPT_RUNS] + [run for run in runs if not run.brief][:1]
    return runs[:KEPT_RUNS]


def histories(*roots: str) -> list[History]:
    """Every job under the roots: by default those with and without XDG_STATE_HOME, which the plugin does not see."""
    found = []
    for root in dict.fromkeys(map(os.path.realpath, roots or (history_root(), history_root({})))):
        for name in filter(_JOB.fullmatch, _names(root)):
            about = _read_about(os.path.join(root, name, _ABOUT))
            history = History(root, str(about.get("name")), str(about.get("folder")))
            if about.get("version") == VERSION and os.path.basename(history.folder) == name:
                found.append(history)
    return sorted(found, key=lambda history: (history.work_folder, history.name))


def sweep(root: str) -> None:
    """Forget the least recently run jobs, until the rest fit KEPT_DAYS and TOTAL_BYTES."""
    with open(os.path.join(root, _SWEPT), "w"):
        pass
    capacity = TOTAL_BYTES
    for age, _, history in sorted((_age(each.folder), each.folder, each) for each in histories(root)):
        capacity -= sum(run.size for run in history.all_runs())
        if capacity < 0 or age > KEPT_DAYS * 24 * _HOUR:
            history.forget()


def _read_about(path: str) -> dict[str, object]:
    try:
        return dict(json.loads(read_small(path)))
    except (OSError, ValueError, TypeError, RecursionError, LimitError):
        return {}  # the next run writes it anew


def _names(folder: str) -> list[str]:
    try:
        return os.listdir(folder)
    except OSError:
        return []  # `add` reports the cause


def _age(path: str) -> float:
    try:
        return time.time() - os.stat(path).st_mtime
    except FileNotFoundError:
        return float("inf")


def _remove(paths: Iterable[str]) -> None:
    for path in paths:
        with contextlib.suppress(FileNotFoundError):  # another job removed it first
            os.unlink(path)
