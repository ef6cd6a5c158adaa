"""Warnings about what a set of Darshan logs may be missing, each with its remedy."""

import contextlib
import os
import re
from collections.abc import Sequence

from stager.installation import bundled
from stager.profiles.darshan.logs import Log
from stager.profiles.table import Files
from stager.util.units import count

TRUNCATED = "the profile is truncated"

_FEW_FILES = 10
_JOB_IN_NAME = re.compile(r"_id(\d+)[-_].*\.darshan(\.gz)?$")


def log_warnings(logs: Sequence[Log], files: Files) -> list[str]:
    warnings = []
    if truncated := [log for log in logs if log.partial]:
        others = f" and {count(len(truncated) - 1, 'other log')}" if len(truncated) > 1 else ""
        warnings.append(
            f"{TRUNCATED}: Darshan ran out of records in {os.path.basename(truncated[0].path)}{others}; "
            f"to record every file, raise MAX_RECORDS with DARSHAN_CONFIG_PATH={bundled('configs/darshan.conf')}"
        )
    if any(log.metadata.get("lib_ver") == "3.2.0" for log in logs):
        warnings.append("Darshan 3.2.0 is known to corrupt its counters; record the job with another release")
    if left_out := _other_logs_of_the_job(logs):
        warnings.append(
            f"{count(len(left_out), 'more log')} of this job, such as its workers', "
            f"can be found in {os.path.dirname(left_out[0])}; give the folder, or all of the job's logs"
        )
    elif all("fork_parent" in log.metadata for log in logs):
        warnings.append("these are workers' logs, which do not show what their parent wrote; give all the job's logs")
    elif _may_lack_workers(logs, files):
        warnings.append(
            "the log shows hardly any data read, and each worker process writes a log of its own; give the folder "
            "with all the job's logs (those of killed workers stay in DARSHAN_MMAP_LOGPATH, by default the node's /tmp)"
        )
    return warnings


def _other_logs_of_the_job(logs: Sequence[Log]) -> list[str]:
    given = {os.path.abspath(log.path).removesuffix(".gz") for log in logs}
    jobs = {str(log.job) for log in logs}
    found = []
    for folder in sorted({os.path.dirname(path) for path in given}):
        with contextlib.suppress(OSError):
            for name in os.listdir(folder):
                match, path = _JOB_IN_NAME.search(name), os.path.join(folder, name)
                if match and match[1] in jobs and path.removesuffix(".gz") not in given:
                    found.append(path)
    return found


def _may_lack_workers(logs: Sequence[Log], files: Files) -> bool:
    """A log does not say whether its process forked, so this goes by how little it read."""
    if any(log.processes > 1 or log.partial or "fork_parent" in log.metadata for log in logs):
        return False
    data = (files.bytes_read > 0) & ~files.written & ~files.code
    return bool(data.sum() < _FEW_FILES and files.bytes_read[data].sum() < 64 << 20)
