"""Finding a job's earlier runs among the site's Darshan logs."""

import contextlib
import datetime
import os
import re
import time
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

from stager.profiles.darshan.logs import read_commands
from stager.slurm.command_lines import script_contains

DAYS = 14
RUNS = 3
_MAX_RUNS = 2000
_RUNS_PER_BATCH = 25
_PROBES = 4  # logs of one run whose command line is read
_NAME = re.compile(r"(.+)_id(\d+)(?:-(\d+))?_\d+-\d+-\d+-\d+_\d+\.darshan(?:\.gz)?")


class _Log(NamedTuple):
    path: str
    job: str
    program: str
    process: int
    size: int
    written: float


@dataclass
class Found:
    logs: list[str] = field(default_factory=list)
    jobs: list[str] = field(default_factory=list)
    damaged: list[str] = field(default_factory=list)


def find_logs(folder: str, user: str, script: str) -> Found:
    """All logs of the user's last runs whose main program the script starts with the same command line."""

    by_job = defaultdict(list)
    for log in sorted(_recent_logs(folder, user), key=lambda log: log.written, reverse=True):
        by_job[log.job].append(log)
    runs = list(by_job.values())[:_MAX_RUNS]
    found = Found()
    for start in range(0, len(runs), _RUNS_PER_BATCH):
        batch = runs[start : start + _RUNS_PER_BATCH]
        probed = [log.path for logs in batch for log in _probes(logs)]
        commands = read_commands(probed)
        found.damaged += [path for path in probed if path not in commands]
        for logs in batch:
            if any(script_contains(script, commands.get(log.path, "")) for log in _probes(logs)):
                found.jobs.append(logs[0].job)
                found.logs += sorted(log.path for log in logs if log.path not in found.damaged)
            if len(found.jobs) == RUNS:
                return found
    return found


def _probes(logs: list[_Log]) -> list[_Log]:
    """The logs whose command lines identify a run: those of its main program, which has the largest log.

    Helpers such as `date` leave logs too, and would match any script.
    """
    largest = max(logs, key=lambda log: log.size)
    # Spawned workers have command lines of their own, so the earliest processes are read too.
    first = sorted((log for log in logs if log.program == largest.program), key=lambda log: log.process)
    return list(dict.fromkeys([*first[: _PROBES - 1], largest]))


def _recent_logs(folder: str, user: str) -> Iterator[_Log]:
    """Darshan writes into FOLDER/year/month/day, or at some sites into the folder itself."""
    days = [datetime.date.today() - datetime.timedelta(back) for back in range(DAYS + 1)]
    oldest = time.time() - DAYS * 86400
    for place in [folder, *(f"{folder}/{day.year}/{day.month}/{day.day}" for day in days)]:
        try:
            names = os.listdir(place)
        except OSError:
            continue
        if len(names) > 500:  # too many to ask each for its owner
            names = [name for name in names if name.startswith((f"{user}_", f"{os.getuid()}_"))]
        for match in filter(None, map(_NAME.fullmatch, names)):
            path = os.path.join(place, match[0])
            with contextlib.suppress(OSError):
                info = os.lstat(path)
                # Anyone can write there, under any name.
                mine = info.st_uid == os.getuid() or (info.st_uid == 0 and match[0].startswith(f"{user}_"))
                if mine and info.st_mtime > oldest:
                    yield _Log(path, match[2], match[1], int(match[3] or 0), info.st_size, info.st_mtime)
