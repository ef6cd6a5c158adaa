"""`stager record`: a command under the recorder, with nothing staged."""

import contextlib
import os
import shlex
from collections.abc import Sequence

from stager.job.environment import NOT_RECORDED, preload_variables, recorder_settings, share_recording
from stager.job.parent import parent
from stager.store.index import INCOMPLETE_MARK, JOB_VARIABLE, live_recording
from stager.util.errors import StagerError, say


def _recorded_bytes(folder: str) -> int:
    """On this node. The job's end should not wait for numpy, which reading the recording takes."""
    try:
        return os.stat(live_recording(folder)).st_size
    except OSError:
        return 0


def run_recorded(typed_folder: str, command: Sequence[str], calls: bool) -> int:
    folder = os.path.abspath(os.path.expanduser(typed_folder))
    try:
        os.makedirs(folder, exist_ok=True)
    except OSError as error:
        cause = "it is not a folder" if isinstance(error, FileExistsError) else error.strerror
        raise StagerError(f"cannot record in {typed_folder}: {cause}") from None
    if not os.access(folder, os.W_OK | os.X_OK):
        raise StagerError(f"cannot record in {typed_folder}: it is not writable")
    # The tasks of one step share the folder, and the first speaks for all.
    speaks = os.environ.get("SLURM_PROCID", "0") == "0"
    before = _recorded_bytes(folder)
    if before and os.environ.get("SLURM_STEP_NUM_TASKS", "1") == "1":
        say(f"{typed_folder} holds an earlier recording, to which this run is added")

    if job_folder := os.environ.get(JOB_VARIABLE):
        with contextlib.suppress(OSError):  # the job has ended, or is on another node
            share_recording(folder, job_folder)
    variables = preload_variables(os.environ, recorder_settings(folder, calls=calls), [folder])
    status = parent().run(command, variables, lambda: None)

    if speaks and os.path.exists(os.path.join(folder, INCOMPLETE_MARK)):
        say(f"warning: the recording in {typed_folder} is incomplete: the disk is nearly full, or a limit was reached")
    elif speaks and _recorded_bytes(folder) > before:
        say(f"recorded; see it with: stager report {shlex.quote(folder if typed_folder[:1] in '~-' else typed_folder)}")
    elif speaks and status == 0:
        say(f"warning: {NOT_RECORDED}")
    return 0
